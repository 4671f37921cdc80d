"""Batch prediction. Reading and inference are separate steps, so that Ray can distribute them."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, Literal, NamedTuple, TypeGuard

from dunnock.core.errors import SettingsError
from dunnock.core.messages import log
from dunnock.formats.annotations.conllu_rows import Sentence
from dunnock.formats.conllu_writer import replace_annotations
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.formats.texts import BATCH_TEXTS, TextBatch, read_texts
from dunnock.formats.treebank import is_conllu, read_with_sources
from dunnock.formats.writers.records import Batch, Record, encode_columns_jsonl
from dunnock.runtime.capabilities import DependencyParser, LazyPredictor
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model import Model
from dunnock.text.doc import Doc
from dunnock.text.modality import TEXT
from dunnock.workflows.loading import get_model_class
from dunnock.workflows.predict.inputs import ValueBatch, read_values
from dunnock.workflows.predict.writer import ResultWriter, merge_columns_and_errors

LAZY_RECORD_THRESHOLD = 100_000

PredictionBatches = Generator[Batch | None]
"""Batches in order, with None at the end of each source."""


class InputChunk(NamedTuple):
    """A part of one source that can be predicted independently."""

    content: TextBatch | ValueBatch | list[tuple[Doc, Sentence]]
    source_index: int
    first_text_number: int
    """The 1-based position of the chunk's first text in its source."""


@dataclass(frozen=True)
class PredictionJob:
    """The read options, the model's call `options` and the output `format` of a batch job."""

    manifest: Manifest
    read_options: ReadOptions
    options: dict[str, Any]
    format: str = "jsonl"
    on_error: Literal["stop", "record"] = "stop"
    has_shared_output: bool = False
    """Whether several sources go to one output, where their sentence ids must differ."""

    def __post_init__(self) -> None:
        task = self.manifest.task
        if self.format == "conllu" and not issubclass(get_model_class(task), DependencyParser):
            raise SettingsError(
                f"format='conllu' (--format conllu) is for parsers, but this is a {task} model."
            )

    def run(self, model: Model[Any, Any], sources: Sequence[Source]) -> PredictionBatches:
        """Yield one record for each input, in this process."""
        for index, source in enumerate(sources):
            for chunk in self.read_batches(source, index):
                yield from self.predict_chunk(model, chunk)
            yield None

    def read_batches(self, source: Source, index: int) -> Iterator[InputChunk]:
        model_class, first_text_number = get_model_class(self.manifest.task), 1
        if issubclass(model_class, DependencyParser) and is_conllu(source, self.read_options):
            sentences = read_with_sources(str(source), self.read_options.encoding)
            while sentence_batch := list(islice(sentences, BATCH_TEXTS // 4)):
                yield InputChunk(sentence_batch, index, first_text_number)
                first_text_number += len(sentence_batch)
            return
        options = self.read_options, ReadOptions.build(self.manifest.reading)
        batches: Iterator[TextBatch | ValueBatch]
        if model_class.input_modality is TEXT:
            batches = read_texts(source, *options, on_error=self.on_error)
        else:
            batches = read_values(source, model_class.input_modality, *options, self.on_error)
        for batch in batches:
            for message in batch.errors.values() if self.format in ("text", "conllu") else ():
                log.warning("%s", message)
            yield InputChunk(batch, index, first_text_number)
            first_text_number += len(_get_inputs(batch))

    def predict_chunk(self, model: Model[Any, Any], chunk: InputChunk) -> Iterator[Batch]:
        batch = chunk.content
        prefix = f"{chunk.source_index + 1}-" if self.has_shared_output else ""
        sentence_ids = (f"{prefix}{number}" for number in count(chunk.first_text_number))
        if isinstance(batch, list):
            yield from _reparse_sentences(model, batch, self.format, sentence_ids)
        elif isinstance(batch, TextBatch) and (
            output := self._predict_without_results(model, batch, sentence_ids)
        ):
            yield from output
        else:
            results = model.pipe(_get_inputs(batch), **self.options)
            writer = ResultWriter(self.format, sentence_ids, self.read_options.documents)
            yield writer.write_batch(results, batch)

    def _predict_without_results(
        self, model: Model[Any, Any], batch: TextBatch, sentence_ids: Iterator[str]
    ) -> Iterator[Batch] | None:
        """Return the output if a result object per text would cost too much memory or time."""
        texts, options = batch.texts, self.options
        if self.format == "conllu" and needs_lazy_records(model, texts):
            return _parse_sections(model, texts, options, sentence_ids)
        if self.format != "jsonl":
            return None
        if needs_lazy_records(model, texts):
            records = [model.create_lazy_record(text, **options) for text in texts]
            return iter([merge_columns_and_errors(records, batch)])
        predict_columns = model.get_columnar_predictor(model.resolve_options(**options))
        if predict_columns is None or batch.columns or batch.errors:
            return None
        return model.map_batches(lambda part: encode_columns_jsonl(predict_columns(part)), texts)


def _get_inputs(batch: TextBatch | ValueBatch) -> list[Any]:
    return batch.texts if isinstance(batch, TextBatch) else batch.values


def _reparse_sentences(
    parser: Any, sentences: list[tuple[Doc, Sentence]], format: str, sentence_ids: Iterator[str]
) -> Iterator[list[Record]]:
    docs, sources = zip(*sentences, strict=True)
    for doc, source in zip(parser.annotate(docs), sources, strict=True):
        if format == "conllu":
            yield [{"conllu": replace_annotations(source, doc, next(sentence_ids))}]
        else:
            yield [{"line": doc.line()} if format == "text" else doc.record()]


def needs_lazy_records(model: object, texts: Sequence[str]) -> TypeGuard[LazyPredictor]:
    """A parse or a span list takes many times the memory of its text."""
    return isinstance(model, LazyPredictor) and any(
        len(text) > LAZY_RECORD_THRESHOLD for text in texts
    )


def _parse_sections(
    parser: Any, texts: list[str], options: dict[str, Any], sentence_ids: Iterator[str]
) -> Iterator[list[Record]]:
    for text, sentence_id in zip(texts, sentence_ids, strict=False):
        for offset, doc in parser.sections(text, **options):
            conllu = doc.conllu(f"{sentence_id}.{offset}" if offset else sentence_id)
            yield [{"conllu": conllu.removeprefix("# newpar\n") if offset else conllu}]
