"""Writing a `Doc` as valid CoNLL-U, from which its text can be restored exactly."""

import re
from itertools import compress, pairwise
from unicodedata import combining, is_normalized, normalize
from urllib.parse import quote

from dunnock.formats.annotations.conllu_misc import add_misc_attribute, parse_raw_token
from dunnock.formats.annotations.conllu_rows import Sentence
from dunnock.text.doc import Doc

_MISC_BY_GAP = {" ": "_", "": "SpaceAfter=No"}
_SENTENCE_ID = re.compile(r"#\s*sent_id\b")
# U+FFFD is also invalid.
_UNWRITABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffd]")


def to_conllu(doc: Doc, name: str = "1") -> str:
    """Serialize `doc` with sentence ids `name`-1, `name`-2 and so on. Return "" if it is empty."""
    if not len(doc):
        return ""
    columns = [column.tolist() for column in doc.columns]
    starts, ends, heads, is_sentence_start, fused, forms, lemmas, upos, xpos, feats, deps = columns
    tokens = _Tokens(doc.text, starts, ends, fused, forms)
    multiword = [tokens.forms[first] for first in tokens.ranges]
    is_plain = is_normalized("NFC", doc.text) and _are_valid_forms(forms + lemmas + multiword)
    if not is_plain or " " in "".join(multiword):
        tokens.sanitize()
        forms, lemmas = list(map(_sanitize_form, forms)), list(map(_sanitize_form, lemmas))

    name = name if name.isdecimal() else quote(name, safe="", errors="replace")
    prefixes = [""] * len(forms)  # comment and range lines before each word
    ids: list[int] = []
    sentence_offsets = [
        *compress(range(len(is_sentence_start)), is_sentence_start),
        len(is_sentence_start),
    ]
    for sentence_number, (first, end) in enumerate(pairwise(sentence_offsets), 1):
        newpar = "# newpar\n" if not first or tokens.gaps[first - 1].count("\n") > 1 else ""
        text = tokens.join_text(first, end)
        comments = f"{newpar}# sent_id = {name}-{sentence_number}\n# text = {text}\n"
        prefixes[first] = f"\n{comments}" if first else comments
        ids += range(1, end - first + 1)
    miscs = tokens.miscs
    for first, last in tokens.ranges.items():
        blanks = "\t_" * 7
        prefixes[first] += (
            f"{ids[first]}-{ids[last]}\t{tokens.forms[first]}{blanks}\t{miscs[first]}\n"
        )
        miscs[first : last + 1] = "_" * (last + 1 - first)

    rows = zip(prefixes, ids, forms, lemmas, upos, xpos, feats, heads, deps, miscs, strict=True)
    lines = [
        f"{prefix}{i}\t{form}\t{lemma}\t{pos}\t{tag}\t{morph}\t"
        f"{head and i + head}\t{dep}\t_\t{misc}\n"
        for prefix, i, form, lemma, pos, tag, morph, head, dep, misc in rows
    ]
    return "".join([*lines, "\n"])


def replace_annotations(source: Sentence, doc: Doc, name: str) -> str:
    """Write `source` with the tags and tree of `doc`, keeping its comments, FORM and MISC.

    A missing `sent_id` becomes `name`-1. DEPS and empty nodes, of the old tree, are dropped.
    """
    lines = source.comments.copy()
    if not any(_SENTENCE_ID.match(line) for line in lines):
        lines.append(f"# sent_id = {name}-1")
    if source.text is None:
        lines.append(f"# text = {_sanitize_form(doc.text)}")
    columns = doc.columns
    tags = zip(columns.lemmas, columns.upos, columns.xpos, columns.feats, strict=True)
    words = zip(tags, columns.heads.tolist(), columns.deps, strict=True)
    for row_id, form, misc in source.source_rows:
        annotations = ["_"] * 6
        if "-" not in row_id:
            (lemma, *labels), distance, relation = next(words)
            head = distance and int(row_id) + distance
            annotations = [_sanitize_form(lemma), *labels, str(head), relation]
        lines.append("\t".join([row_id, form, *annotations, "_", misc]))
    return "\n".join(lines) + "\n\n"


def restore_text(conllu: str) -> str:
    """Return the text of the one `Doc` that `to_conllu` wrote as `conllu`."""
    parts: list[str | None] = []
    last_word_id = 0
    for line in conllu.split("\n"):
        if not line or line.startswith("#"):
            last_word_id = 0
            continue
        ids, form, *_, misc = line.split("\t")
        if (last := int(ids.rpartition("-")[2])) > last_word_id:
            parts += parse_raw_token(form, misc)
            last_word_id = last
    if parts and parts[-1] is None:
        parts.pop()
    return "".join(" " if part is None else part for part in parts)


class _Tokens:
    """Token data by word index. A multiword token is at its first word, and "" at the rest."""

    def __init__(
        self, text: str, starts: list[int], ends: list[int], fused: list[bool], forms: list[str]
    ) -> None:
        self.forms = forms.copy()
        self.gaps = [
            text[start:end] for start, end in zip(ends, [*starts[1:], len(text)], strict=True)
        ]
        self.spaced = self.gaps.copy()  # truthy where `# text` has a space
        self.miscs = [
            _MISC_BY_GAP.get(gap) or add_misc_attribute("_", "SpacesAfter", gap)
            for gap in self.gaps
        ]
        # Another text may follow, and SpaceAfter=No is not valid before its `# newpar`.
        self.miscs[-1] = (
            add_misc_attribute("_", "SpacesAfter", self.gaps[-1]) if self.gaps[-1] else "_"
        )
        self.ranges: dict[int, int] = {}  # from a multiword token's first word to its last
        for word in compress(range(len(fused)), fused):
            if not fused[word - 1]:
                first = word - 1
            self.ranges[first] = word
            self.forms[first], self.forms[word] = text[starts[first] : ends[word]], ""
            self.spaced[first], self.spaced[word] = self.gaps[word], ""
            self.miscs[first] = self.miscs[word]
        if starts[0]:
            self.miscs[0] = add_misc_attribute(self.miscs[0], "SpacesBefore", text[: starts[0]])

    def join_text(self, first: int, end: int) -> str:
        pairs = zip(self.forms[first:end], self.spaced[first:end], strict=True)
        return "".join([form + " " if spaced else form for form, spaced in pairs]).rstrip(" ")

    def sanitize(self) -> None:
        """Replace forms that are invalid in CoNLL-U, and record each original in MISC."""
        indices = [index for index, form in enumerate(self.forms) if form]
        for index in indices:
            original = self.forms[index]
            self.forms[index] = _sanitize_form(original, space="" if index in self.ranges else " ")
            if self.forms[index] != original:
                self.miscs[index] = add_misc_attribute(self.miscs[index], "Original", original)
        for index, next_index in pairwise(indices):
            left, right = self.forms[index][-1], self.forms[next_index]
            would_combine = combining(right[0]) or not is_normalized("NFC", left + right)
            if would_combine and not self.spaced[index]:
                self.spaced[index] = " "
                self.miscs[index] = self.miscs[index].replace("SpaceAfter=No", r"SpacesAfter=\e")


def _are_valid_forms(words: list[str]) -> bool:
    line = " ".join(["", *words, ""])
    is_writable = line.isprintable() and "\ufffd" not in line
    return is_writable and "  " not in line and is_normalized("NFC", line)


def _sanitize_form(word: str, space: str = " ") -> str:
    return normalize("NFC", _UNWRITABLE.sub("?", space.join(word.split()))) or "_"
