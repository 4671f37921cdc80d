"""Match a pattern against texts or a treebank, and stream the matches as records."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby, repeat
from typing import Any, NamedTuple

from dunnock.core.errors import SettingsError
from dunnock.core.messages import format_count, format_truncated_list, log
from dunnock.formats.io.input_file import open_input
from dunnock.formats.options import ReadOptions
from dunnock.formats.texts import read_texts
from dunnock.formats.treebank import is_conllu, stream_treebank
from dunnock.formats.writers.records import Record, merge_record
from dunnock.matching.pattern import Match, Pattern
from dunnock.runtime.capabilities import DependencyParser
from dunnock.runtime.model import Model
from dunnock.text.doc import Doc, Span, Token
from dunnock.workflows.loading import load

_NO_MATCH_HINT = "Values are case-sensitive, and a fused token such as du counts as its words."


class InputDoc(NamedTuple):
    """A `doc`, its line or row `number` (as `location_key` says) and the row's other cells."""

    doc: Doc
    location_key: str
    number: int
    columns: Record | None = None
    file: str | None = None  # Set only with several input files.


def read_input_docs(
    source: str | Sequence[str], read_options: ReadOptions, model: str, threads: int | None
) -> Iterator[InputDoc]:
    """Read a CoNLL-U file with its annotations, and parse any other source with `model`."""
    return _read_source(source, read_options, partial(_load_parser, model, threads))


def read_files(
    files: Sequence[str], read_options: ReadOptions, model: str, threads: int | None
) -> Iterator[InputDoc]:
    """Read each of `files` independently, and set `InputDoc.file`."""
    load_parser = cache(partial(_load_parser, model, threads))
    return (
        input_doc._replace(file=file)
        for file in files
        for input_doc in _read_source(file, read_options, load_parser)
    )


def generate_match_records(
    pattern: Pattern, input_docs: Iterator[InputDoc], format: str
) -> Iterator[list[Record]]:
    """Yield batches of records in the output `format`, one record per match, in input order."""
    format_match = {
        "text": _format_text_record,
        "jsonl": _format_jsonl_record,
        "csv": _format_csv_record,
    }[format]
    match_count, unmatched_tests = 0, pattern.tests
    for input_doc in input_docs:
        if records := [format_match(input_doc, match) for match in pattern.find(input_doc.doc)]:
            match_count += len(records)
            yield records
        elif not match_count:
            unmatched_tests = {
                name: test
                for name, test in unmatched_tests.items()
                if not any(map(test, input_doc.doc, repeat({})))
            }
    hint = (
        f" No word has {format_truncated_list(list(unmatched_tests))}. {_NO_MATCH_HINT}"
        if unmatched_tests and not match_count
        else ""
    )
    log.info("Matches: %s.%s", f"{match_count:,}", hint)


def _read_source(
    source: str | Sequence[str], read_options: ReadOptions, load_parser: Callable[[], Model[Any]]
) -> Iterator[InputDoc]:
    if is_conllu(source, read_options):
        return _read_treebank(str(source), read_options)
    return _parse_texts(source, read_options, load_parser())


def _load_parser(path: str, threads: int | None) -> Model[Any]:
    model = load(path, threads=threads)
    if not isinstance(model, DependencyParser):
        raise SettingsError(
            f"{path} is a {model.task} model. Set model (--model) to a parser, such as en."
        )
    log.info("Parsing with %s.", path)
    return model


def _read_treebank(path: str, read_options: ReadOptions) -> Iterator[InputDoc]:
    sentence_count = 0
    with open_input(path, read_options.encoding) as file:
        for example in stream_treebank(file):
            sentence_count += 1
            yield InputDoc(example.doc, "line", example.place.line)
    summary = f"{file.encoding or 'ascii'}, {format_count(sentence_count, 'sentence')}"
    log.info("Read %s: conllu, %s; searched as annotated.", file.name, summary)


def _parse_texts(
    source: str | Sequence[str], read_options: ReadOptions, model: Model[Any]
) -> Iterator[InputDoc]:
    text_count = 0
    for batch in read_texts(source, read_options):
        numbers = batch.lines or range(text_count + 1, text_count + len(batch.texts) + 1)
        text_count += len(batch.texts)
        rows = zip(model.pipe(batch.texts), numbers, batch.columns or repeat(None), strict=False)
        for doc, number, cells in rows:
            if cells and read_options.documents and "file" in cells:
                yield InputDoc(doc, "line", 1, file=cells["file"])
            else:
                yield InputDoc(doc, "line" if cells is None else "row", number, cells)


def _format_jsonl_record(input_doc: InputDoc, match: Match) -> Record:
    captures = {name: _describe_capture(tokens) for name, tokens in match.captures.items()}
    return merge_record(
        input_doc.columns, _get_location_fields(input_doc, match) | {"captures": captures}
    )


def _format_csv_record(input_doc: InputDoc, match: Match) -> Record:
    record = _get_location_fields(input_doc, match)
    for name, tokens in match.captures.items():
        record |= {
            f"{name}.{key}": value for key, value in (_describe_capture(tokens) or {}).items()
        }
    return merge_record(input_doc.columns, record)


def _format_text_record(input_doc: InputDoc, match: Match) -> Record:
    captures = [f"{name}={tokens.text}" for name, tokens in match.captures.items() if tokens]
    location = f"{input_doc.file}:{input_doc.number}" if input_doc.file else str(input_doc.number)
    return {"line": "\t".join([location, *(captures or [match.span.text]), match.sent.text])}


def _get_location_fields(input_doc: InputDoc, match: Match) -> Record:
    span = match.span
    span_fields = {"match": span.text, "start": span.start_char, "end": span.end_char}
    file = {"file": input_doc.file} if input_doc.file else {}
    return {
        **file,
        input_doc.location_key: input_doc.number,
        "sentence": match.sent.text,
        **span_fields,
    }


def _describe_capture(tokens: Token | Span | None) -> Record | None:
    if isinstance(tokens, Token):
        subtree = _join_tokens(tokens.subtree)
        return {"text": tokens.text, "start": tokens.start, "end": tokens.end, "subtree": subtree}
    return (
        {"text": tokens.text, "start": tokens.start_char, "end": tokens.end_char}
        if tokens
        else None
    )


def _join_tokens(tokens: Sequence[Token]) -> str:
    """Join `tokens`. Each gap in a non-projective subtree becomes one space."""
    runs = (list(run) for _, run in groupby(enumerate(tokens), lambda pair: pair[1].i - pair[0]))
    return " ".join(tokens[0].doc[run[0][1].i : run[-1][1].i + 1].text for run in runs)
