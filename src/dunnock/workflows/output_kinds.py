"""What each command accepts as its own earlier output, which it replaces without `--force`."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from dunnock.core.files import OutputKind
from dunnock.formats.writers.output_signatures import FileHead
from dunnock.formats.writers.records import Record
from dunnock.runtime.model import Model
from dunnock.text.modality import TEXT

_PREDICTED_FIELDS = (
    {"label", "score"},
    {"labels"},
    {"spans"},
    {"sentences"},
    {"translation", "score"},
    {"corrected", "edits"},
    {"log_prob"},
    {"vector"},
)
_MATCH_FIELDS = {"sentence", "match", "start", "end"}
_MATCH_LINE = re.compile(r"([^\t]+:)?[0-9]+\t[^\t]*\t.*")
_PAIR_FIELDS = ["source", "target"]
_ANNOTATION_FIELDS = {"_input_hash", "_task_hash", "annotator", "annotation_id"}
_SPACED_JSON = re.compile(rb'\s*\{\s*"[^"]*":\s')
_PROBABILITY = re.compile(r"0\.[0-9]+|1\.0+|[1-9](\.[0-9]+)?e-[0-9]+")


def get_prediction_kind(model: Model[Any, Any], output_format: str) -> OutputKind:
    """Match the JSONL or CSV records of any built-in task or of `model`.

    Text and CoNLL-U never match, because their content does not show who wrote or edited them.
    Only a recorded digest identifies them.
    """

    def is_prediction_file(head: FileHead) -> bool:
        records = head.parse_jsonl() or head.parse_csv()
        if not records or _SPACED_JSON.match(head.data) or any(map(_is_annotated, records)):
            return False
        if model.input_modality is not TEXT:
            fields = model(model.input_modality.create_warmup_values()[0]).record().keys()
            predictions = [record for record in records if not record.get("error")]
            return bool(fields) and all(record.keys() >= fields for record in predictions)
        return _has_predictions(records, _PREDICTED_FIELDS) or _has_predictions(
            records, [model("a").record().keys() - {"text"}]
        )

    has_signature = output_format in ("jsonl", "csv")
    name = "a file of predictions" if has_signature else "a recorded, unmodified prediction file"
    return _create_kind(name, is_prediction_file)


def _is_annotated(record: Record) -> bool:
    """Whether `record` has an annotation tool's fields, or a label with a rating as its score."""
    is_decision = record.get("answer") in ("accept", "reject", "ignore")
    if is_decision or not _ANNOTATION_FIELDS.isdisjoint(record):
        return True
    score = record.get("score")
    return (
        record.get("label") not in (None, "")
        and record.keys().isdisjoint(("translation", "corrected", "labels", "spans", "vector"))
        and score not in (None, "")
        and not _PROBABILITY.fullmatch(str(score))
    )


def _has_predictions(records: list[Record], field_sets: Iterable[set[str]]) -> bool:
    predictions = [record for record in records if "text" in record or "error" not in record]
    return all(map(_has_scores, predictions)) and any(
        fields and all(record.keys() >= {"text", *fields} for record in predictions)
        for fields in field_sets
    )


def _has_scores(record: Record) -> bool:
    """Annotated data has `labels` and `spans` too, but without a score for each item."""
    lists = [record[name] for name in ("labels", "spans") if record.get(name)]
    return all(
        isinstance(items, list)
        and all(isinstance(item, dict) and "score" in item for item in items)
        for items in lists
    )


def _is_match_file(head: FileHead) -> bool:
    if records := head.parse_jsonl() or head.parse_csv():
        return records[0].keys() >= _MATCH_FIELDS
    return all(map(_MATCH_LINE.fullmatch, head.get_lines()))


def _is_pair_file(head: FileHead) -> bool:
    """Real pairs may have the same fields, so the serialization must be dunnock's too."""
    records = head.parse_jsonl() if head.is_compact_jsonl() else head.parse_csv()
    return bool(records) and list(records[0]) == _PAIR_FIELDS


def _is_dictionary_file(head: FileHead) -> bool:
    return head.data.startswith("\ufeffsource,target,score\r\n".encode())


def _is_report_file(head: FileHead) -> bool:
    from dunnock.evaluation.report.page import PREAMBLE

    return PREAMBLE.encode() in head.data[:1024]


def _create_kind(name: str, predicate: Callable[[FileHead], bool]) -> OutputKind:
    def matches(path: Path) -> bool:
        head = FileHead.read(path)
        return not head.data or predicate(head)  # The gzip of no records is not an empty file.

    return name, matches


MATCHES_KIND = _create_kind("a file of matches", _is_match_file)
PAIRS_KIND = _create_kind("a file of generated pairs", _is_pair_file)
DICTIONARY_KIND = _create_kind("a dictionary from `vectors align`", _is_dictionary_file)
REPORT_KIND = _create_kind("a page that dunnock wrote", _is_report_file)
EXPORT_KIND = _create_kind("an export", lambda head: head.is_word_vectors() or head.is_onnx())
