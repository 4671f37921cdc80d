"""Conversion of a model's results to an output format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dunnock.core.messages import format_truncated_list, log
from dunnock.formats.texts import TextBatch
from dunnock.formats.writers.records import (
    Batch,
    Record,
    encode_batch,
    merge_record,
    rename_conflicts,
)
from dunnock.workflows.predict.inputs import ValueBatch


@dataclass(frozen=True)
class ResultWriter:
    """Serializes results in `format`, together with the columns and errors of their input rows."""

    format: str
    sentence_ids: Iterator[str]
    is_document_input: bool = False
    """Whether each input is a whole file, whose line breaks the text format keeps."""

    def write_batch(self, results: Iterable[Any], batch: TextBatch | ValueBatch) -> Batch:
        """Return the output for `batch`: bytes, or records if `format` needs a global header."""
        if isinstance(batch, ValueBatch):
            records = self._create_value_records(results, batch)
        else:
            records = self._create_text_records(results, batch)
        return encode_batch(records, self.format)

    def _create_text_records(self, results: Iterable[Any], batch: TextBatch) -> list[Record]:
        if self.format == "conllu":
            return [{"conllu": doc.conllu(next(self.sentence_ids))} for doc in results]
        records = format_results(results, self.format)
        if self.format == "text":
            key = "document" if self.is_document_input else "line"
            return [
                {key: "" if index in batch.errors else record["line"]}
                for index, record in enumerate(records)
            ]
        if self.format == "csv":  # A prediction for an empty text would be misleading.
            records = [
                record if text.strip() else dict.fromkeys(record) | {"text": text}
                for record, text in zip(records, batch.texts, strict=True)
            ]
        return merge_columns_and_errors(records, batch)

    def _create_value_records(self, results: Iterable[Any], batch: ValueBatch) -> list[Record]:
        predictions = format_results(results, self.format)
        # `merge_columns_and_errors` needs the predicted field names for a failed row too.
        placeholder = {"line": ""} if self.format == "text" else next(iter(predictions), {})
        remaining = iter(predictions)
        records = [
            placeholder if index in batch.errors else next(remaining)
            for index in range(len(batch.columns))
        ]
        return records if self.format == "text" else merge_columns_and_errors(records, batch)


def format_results(results: Iterable[Any], format: str) -> list[Record]:
    if format != "text":
        return [result.record() for result in results]
    results = list(results)
    if truncated_texts := [
        repr((result.text if hasattr(result, "text") else result.line())[:40])
        for result in results
        if getattr(result, "truncated", False)
    ]:
        log.warning(
            "The output for %s is cut at its limit. Raise max_length (--max-length).",
            format_truncated_list(truncated_texts, 3),
        )
    return [{"line": result.line()} for result in results]


def merge_columns_and_errors(records: list[Record], batch: TextBatch | ValueBatch) -> list[Record]:
    columns = list(batch.columns or ())
    for index, message in batch.errors.items():
        if columns:  # The input row's `label` must not look like a prediction.
            columns[index] = rename_conflicts(columns[index], records[index].keys() - {"text"})
        records[index] = {"error": message}
    return list(map(merge_record, columns, records, strict=True)) if columns else records
