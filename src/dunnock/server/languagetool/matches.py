"""Formats a corrector's edits as a LanguageTool response."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from dunnock.core.version import VERSION
from dunnock.formats.writers.records import Record, to_json
from dunnock.server.languagetool.document import Document
from dunnock.server.languagetool.languages import get_language_name
from dunnock.server.languagetool.rules import RULES, Rule
from dunnock.server.worker import ResponseLayout
from dunnock.tasks.correct.edits import classify_edit
from dunnock.text.segments import split_segments

CONTEXT_LENGTH, MAX_SENTENCE_CONTEXT = 40, 500
"""Characters on each side of a match. Each match repeats its sentence, so that is limited too."""
_SOFTWARE = {
    "name": "dunnock",
    "version": VERSION,
    "buildDate": "",
    "apiVersion": 1,
    "premium": False,
    "premiumHint": "",
    "status": "",
}
_WHITESPACE_TO_SPACE = str.maketrans("\n\r\t", "   ")


class MatchesLayout(ResponseLayout):
    """The request's texts are the sections of the document's prose at the offsets `starts`."""

    def __init__(
        self, document: Document, starts: Sequence[int], rules: Mapping[str, Rule], code: str
    ) -> None:
        self._document, self._starts, self._rules = document, starts, rules
        language = {"name": get_language_name(code), "code": code}
        head = {
            "software": _SOFTWARE,
            "warnings": {"incompleteResults": False},
            "language": language | {"detectedLanguage": language | {"confidence": 0.0}},
        }
        self.head = to_json(head)[:-1] + b',"matches":['

    def build_items(self, records: list[Record], first_index: int) -> list[Record]:
        indexed_records = (
            (index, record) for index, record in enumerate(records, first_index) if record["edits"]
        )
        return [
            match
            for index, record in indexed_records
            for match in self._create_matches(record, self._starts[index])
        ]

    def _create_matches(self, record: Record, offset: int) -> Iterator[Record]:
        text = record["text"]
        starts, ends = zip(*split_segments(text), strict=True)
        for edit in record["edits"]:
            start, end, replacement = edit["start"], edit["end"], edit["replacement"]
            kind = classify_edit(text[start:end], replacement)
            source_edit = self._document.map_edit_to_source(
                offset + start, offset + end, replacement
            )
            if source_edit and kind in self._rules:
                first, last = (
                    max(bisect_right(starts, edit_offset) - 1, 0)
                    for edit_offset in (start, end - 1)
                )
                left = max(starts[first], start - MAX_SENTENCE_CONTEXT)
                sentence = text[left : min(ends[last], end + MAX_SENTENCE_CONTEXT)]
                message = f"{RULES[kind].message} Try “{' '.join(replacement.split())}”."
                yield {"message": message, "sentence": sentence} | self._format_match(
                    RULES[kind], *source_edit
                )

    def _format_match(self, rule: Rule, start: int, end: int, replacement: str) -> Record:
        source, count_units = self._document.source, self._document.count_utf16_units
        left, right = max(start - CONTEXT_LENGTH, 0), end + CONTEXT_LENGTH
        prefix, suffix = "..." * (left > 0), "..." * (right < len(source))
        return {
            "shortMessage": rule.title,
            "replacements": [{"value": replacement}],
            "offset": count_units(0, start),
            "length": count_units(start, end),
            "context": {
                "text": prefix + source[left:right].translate(_WHITESPACE_TO_SPACE) + suffix,
                "offset": len(prefix) + count_units(left, start),
                "length": count_units(start, end),
            },
            "type": {"typeName": "Other"},
            "rule": rule.to_dict(),
            "ignoreForIncompleteSentence": False,
            "contextForSureMatch": -1,
        }
