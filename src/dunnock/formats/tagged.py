"""Reader for texts with spans, used to train and evaluate taggers."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from functools import partial

from dunnock.core.errors import DataError, format_suggestion
from dunnock.core.messages import format_count, format_truncated_list
from dunnock.formats.annotations import doccano, label_studio, prodigy
from dunnock.formats.annotations.conll import looks_like_conll
from dunnock.formats.annotations.misc_tags import extract_misc_tags
from dunnock.formats.annotations.ner_annotator import expand_annotations
from dunnock.formats.annotations.span_cells import (
    AnnotatedRow,
    SpanReader,
    are_scalars,
    parse_items,
)
from dunnock.formats.annotations.token_table import group_token_rows
from dunnock.formats.annotations.webanno import is_webanno
from dunnock.formats.examples import Dataset, LabelledSpan, TaggedText, compute_content_hash
from dunnock.formats.io.input_file import InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import (
    Source,
    Table,
    describe_columns,
    detect_format_by_extension,
    open_table,
)
from dunnock.formats.tables.columns import ColumnResolver, find_column, format_choices
from dunnock.formats.tables.jsonl import looks_like_json
from dunnock.formats.tables.list_cells import parse_collection
from dunnock.formats.tables.rows import (
    Cells,
    Row,
    align_tokens,
    join_text_columns,
    to_string,
    to_text,
)
from dunnock.text.tokens import Tokens

_TAG_COLUMN_NAMES = (
    *("spans", "entities", "tags", "ner_tags", "label", "labels", "annotations", "ner"),
    *("tag", "ner_tag"),
)
# The start of [[0, 4, "LOC"]], [{"start": 0}] or ['Oslo', 'is'], with or without doubled quotes.
_SERIALIZED_LIST = re.compile(r"""\[\[\d+, ?\d+,|\[\{["']+\w+["']+:|\[["']+\w+["']+,? ["']""")


def read_tagged(
    source: Source, options: ReadOptions, saved_options: ReadOptions | None = None
) -> Dataset[TaggedText]:
    """Read `source`. `saved_options` from a model supply the defaults for unset `options`."""
    merged_options = options.with_defaults(saved_options)
    convert_rows = partial(_convert_exports, options=options)
    with open_table(source, merged_options, _choose_format, convert_rows=convert_rows) as table:
        rows = table.read_all()
    records = [cells for _, cells in rows]
    extract_misc_tags(table.name, records, merged_options.tag_column)
    tag_column = _find_tag_column(
        table.name, records, options.tag_column, merged_options.tag_column
    )
    column_options = options.model_copy(update={"label_column": (tag_column,)})
    columns = ColumnResolver(
        table.name,
        records,
        column_options,
        None if table.format == "conll" else saved_options,
        table.get_sheet_hint(),
    )
    text_columns = columns.resolve_text_columns()
    table.check_keys(
        rows, [*text_columns, tag_column], columns.find_conflicting_keys(_TAG_COLUMN_NAMES)
    )
    group_column = columns.group_column or ("document" if table.format == "conll" else None)

    examples, overlapping = [], []
    annotated_rows = list(_select_annotated(table, rows, text_columns, tag_column, options))
    reader = SpanReader(table, merged_options, annotated_rows)
    for row in annotated_rows:
        spans = reader.read_spans(row)
        if len(kept := _keep_longest_spans(spans)) < len(spans):
            overlapping.append(row.line)
            table.warn(row.line, "kept only the longest of overlapping spans in {}")
        group = to_string(row.cells.get(group_column or "")) or None
        examples.append(TaggedText(row.text, table.get_location(row.line), group, kept))
    if overlapping and options.overlaps == "refuse":
        raise DataError(
            f"{table.get_location(overlapping[0])}: spans overlap, in "
            f"{format_count(len(overlapping), 'text')} (lines "
            f"{format_truncated_list(overlapping)}). Correct them, or keep the longest with "
            "overlaps='longest' (--overlaps longest)."
        )

    details = [format_count(sum(len(example.spans) for example in examples), "span")]
    if table.format != "conll":
        details += describe_columns(
            text=text_columns,
            spans=[tag_column],
            groups=[columns.group_column],
            unused=columns.get_unused_columns(),
        )
    elif tag_column != "tags":
        details += describe_columns(tags=[tag_column])
    elif table.file:
        details.append(_describe_default_column(records[0]))
    table.report(len(examples), details)
    if not examples and not table.is_continued:
        raise DataError(f"{table.name} has no annotated text. Export the finished records.")
    resolved = merged_options.to_saved_options(
        text_columns=text_columns, tag_column=tag_column, group_column=columns.group_column
    )
    return Dataset(
        table.name, examples, compute_content_hash(examples), resolved, *reader.labels.get_usage()
    )


def _convert_exports(
    rows: Iterator[tuple[int, Cells]], table: Table, options: ReadOptions
) -> Iterable[Row]:
    if table.format in ("conll", "webanno"):
        return rows
    rows = expand_annotations(rows)
    rows = ((line, label_studio.flatten_spans(cells)) for line, cells in rows)
    rows = label_studio.select_flat_annotations(rows, options, table.warn)
    rows = prodigy.merge_span_decisions(rows, table.warn)
    return group_token_rows(rows, options, table.warn)


def _select_annotated(
    table: Table,
    rows: list[tuple[int, Cells]],
    text_columns: list[str],
    tag_column: str,
    options: ReadOptions,
) -> Iterator[AnnotatedRow]:
    """Yield the rows that are examples, and count the others in warnings."""
    records = [cells for _, cells in rows]
    item_lists = [parse_items(cells.get(tag_column)) for cells in records]
    unfinished = (
        set() if options.empty_lists else doccano.find_unfinished_spans(records, item_lists)
    )
    for index, ((line, cells), items) in enumerate(zip(rows, item_lists, strict=True)):
        if label_studio.is_flat_annotation(cells) and not to_string(cells.get(tag_column)):
            items = []
        if prodigy.is_rejected(cells):
            table.warn(line, "skipped {} that the annotator rejected")
        elif index in unfinished:
            table.warn(line, doccano.UNFINISHED_WARNING)
        elif items is None or (not items and options.empty_lists == "skip"):
            table.warn(line, "skipped {} with no annotation")
        elif text := _get_text(cells, text_columns, items, options.tokenized):
            yield AnnotatedRow(line, cells, text, items)
        else:
            table.warn(line, "skipped {} with no text")


def _choose_format(file: InputFile) -> str:
    extension_format = detect_format_by_extension(file)
    if extension_format and extension_format not in ("csv", "tsv"):
        return extension_format
    if is_webanno(file.head):
        return "webanno"
    if extension_format != "csv" and looks_like_json(file.head):
        return "jsonl"
    has_lists = any(_SERIALIZED_LIST.search(line) for line in file.head)
    is_table = (extension_format == "csv" or has_lists) and not looks_like_conll(file.head)
    return (extension_format or "tsv") if is_table else "conll"


def _find_tag_column(
    source: str, records: list[Cells], requested: str | None, saved_name: str | None
) -> str:
    names = list(dict.fromkeys(name for cells in records for name in cells))
    preferred_names = [requested] if requested else [saved_name, *_TAG_COLUMN_NAMES, "input_spans"]
    candidates = [
        name
        for name in dict.fromkeys(find_column(name, names) for name in preferred_names)
        if name and any(parse_items(cells.get(name)) is not None for cells in records)
    ]
    if len(candidates) > 1 and _have_scores(records, candidates[0]):
        problem = f"{candidates[0]!r} comes with scores, so it may hold predictions"
        raise DataError(
            f"{source}: {problem}. {format_choices('tag_column/--tag-column', candidates)}"
        )
    if not candidates and not requested:
        candidates = [
            name for name in names if any(_has_offsets(cells.get(name)) for cells in records)
        ]
        if len(candidates) > 1:
            choice = format_choices("tag_column/--tag-column", candidates)
            raise DataError(f"{source}: several columns hold spans. {choice}")
    if candidates:
        return candidates[0]
    problem = f"no tags or spans in a column {requested!r}" if requested else "no tags or spans"
    raise DataError(
        f"{source} has {problem}. Write a token and its tag on each line, export annotated "
        "records as JSON, or set tag_column (--tag-column). "
        f"{format_suggestion(requested or '', names)}"
    )


def _has_offsets(cell: object) -> bool:
    match parse_items(cell):
        case [{"start": _, "end": _, "label": _} | {"start": _, "end": _, "labels": _}, *_]:
            return True
    return False


def _have_scores(records: list[Cells], column: str) -> bool:
    spans = (span for cells in records for span in parse_items(cells.get(column)) or ())
    return any(isinstance(span, dict) and "score" in span for span in spans)


def _describe_default_column(cells: Cells) -> str:
    return f"tags: column {next(name for name in cells if cells[name] is cells['tags'])}"


def _get_text(cells: Cells, columns: list[str], items: list[object], tokenized: bool) -> str:
    """Return `Tokens` if `items` are tags or the text is `tokenized`."""
    has_tags = are_scalars(items)
    if has_tags and len(columns) == 1 and not isinstance(cells.get(columns[0]), Tokens):
        tokens = parse_collection(cells.get(columns[0]))
        if isinstance(tokens, list) and len(tokens) == len(items):
            return to_text(tokens)
    tokenized = tokenized or has_tags
    tokens = parse_collection(cells.get("tokens")) if tokenized else None
    if "tokens" not in columns and isinstance(tokens, list) and are_scalars(tokens):
        return align_tokens(to_text(cells.get(columns[0])), map(to_string, tokens))
    return join_text_columns(cells, columns, tokenized)


def _keep_longest_spans(spans: Iterable[LabelledSpan]) -> tuple[LabelledSpan, ...]:
    """Return `spans` sorted, without those that overlap a longer span."""
    kept: list[LabelledSpan] = []
    for span in sorted(spans, key=lambda span: (span.start - span.end, span)):
        index = bisect(kept, span)
        neighbours = kept[max(index - 1, 0) : index + 1]
        if all(other.end <= span.start or span.end <= other.start for other in neighbours):
            kept.insert(index, span)
    return tuple(kept)
