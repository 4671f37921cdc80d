"""Reader for labelled texts, used to train and evaluate classifiers."""

from collections.abc import Iterable, Iterator
from functools import partial

from dunnock.core.errors import DataError
from dunnock.formats.annotations import doccano, label_studio, prodigy
from dunnock.formats.annotations.label_cells import (
    LabelCell,
    decode_multi_hot,
    merge_label_cells,
    read_label_cells,
)
from dunnock.formats.examples import Dataset, LabelledText, compute_content_hash
from dunnock.formats.io.directories import read_label_directories
from dunnock.formats.io.input_file import InputFile
from dunnock.formats.labels import LabelRules, detect_label_separator
from dunnock.formats.options import ReadOptions
from dunnock.formats.plain_lines import FASTTEXT_LABEL, starts_with_labels
from dunnock.formats.readers import (
    Source,
    Table,
    describe_columns,
    detect_format_by_extension,
    open_table,
)
from dunnock.formats.tables.columns import ColumnResolver, find_column, format_choices
from dunnock.formats.tables.dialect import detect_layout
from dunnock.formats.tables.jsonl import looks_like_json
from dunnock.formats.tables.rows import Cells, Row, join_text_columns, to_string
from dunnock.formats.validation import validate_labels
from dunnock.text.tokens import Tokens


def read_labelled(
    source: Source, options: ReadOptions, saved_options: ReadOptions | None = None
) -> Dataset[LabelledText]:
    """Read `source`. `saved_options` from a model supply the defaults for unset `options`."""
    merged_options = options.with_defaults(saved_options)
    convert_rows = partial(_convert_exports, options=merged_options)
    with open_table(
        source, merged_options, _choose_format, read_label_directories, convert_rows
    ) as table:
        lines, raw_records = zip(*table.read_all(), strict=True)
    records, controls = label_studio.flatten_choices(raw_records)
    if controls and not options.label_column:
        control = _choose_control(table.name, controls, merged_options)
        options = options.model_copy(update={"label_column": (control,)})
    columns = ColumnResolver(table.name, records, options, saved_options, table.get_sheet_hint())
    text_columns, label_columns = columns.resolve_text_columns(), columns.resolve_label_columns()
    rows = list(zip(lines, records, strict=True))
    table.check_keys(rows, [*text_columns, *label_columns], columns.find_conflicting_keys())

    label_cells = read_label_cells(
        records, label_columns, list(map(table.get_location, lines)), merged_options
    )
    separator = _choose_separator(table.name, records[0], label_cells, merged_options)
    label_lists = [merge_label_cells(row, separator) for row in label_cells]
    if len(label_columns) == 1:
        # The string "1,0" lists two indices, but the list [1, 0] is a vector.
        min_length = 3 if separator else 2
        label_lists = decode_multi_hot(
            label_lists, table.name, merged_options.label_names, min_length
        )
    unfinished = (
        set()
        if merged_options.empty_lists
        else doccano.find_unfinished_labels(records, label_lists)
    )

    examples, label_rules = [], LabelRules(merged_options)
    for index, ((line, cells), labels) in enumerate(zip(rows, label_lists, strict=True)):
        text, location = (
            _normalize_text(join_text_columns(cells, text_columns, options.tokenized)),
            table.get_location(line),
        )
        if "answer" not in label_columns and prodigy.is_rejected(cells):
            table.warn(line, "skipped {} that the annotator rejected")
        elif index in unfinished:
            table.warn(line, doccano.UNFINISHED_WARNING)
        elif labels == [] and merged_options.empty_lists == "skip":
            table.warn(line, "skipped {} with no label")
        elif labels is None or not text:
            table.warn(line, f"skipped {{}} with no {'label' if labels is None else 'text'}")
        else:
            labels = [
                label_rules.map_label(label_rules.resolve_name(label, location)) for label in labels
            ]
            group = to_string(cells.get(columns.group_column or "")).strip() or None
            examples.append(LabelledText(text, location, group, tuple(dict.fromkeys(labels))))

    details = describe_columns(
        text=text_columns,
        labels=label_columns,
        groups=[columns.group_column],
        unused=columns.get_unused_columns(),
    )
    if separator:
        details.append(f"labels split at {separator!r}")
    table.report(len(examples), details)
    if not examples and not table.is_continued:
        raise DataError(
            f"{table.name}: no row has both a text and a label. Check text_columns "
            "(--text-column) and label_column (--label-column)."
        )
    validate_labels(table.name, examples, merged_options)
    resolved = merged_options.to_saved_options(
        text_columns=text_columns,
        label_column=label_columns,
        group_column=columns.group_column,
        label_separator=separator,
    )
    return Dataset(
        table.name, examples, compute_content_hash(examples), resolved, *label_rules.get_usage()
    )


def _convert_exports(
    rows: Iterator[tuple[int, Cells]], table: Table, options: ReadOptions
) -> Iterable[Row]:
    rows = label_studio.select_flat_annotations(rows, options, table.warn)
    return (
        rows if find_column("answer", options.label_column) else prodigy.merge_label_decisions(rows)
    )


def _choose_control(source: str, controls: list[str], options: ReadOptions) -> str:
    """Choose among Label Studio's controls. A task's own data may have a label column too."""
    candidates = [name for name in controls if name in options.label_column] or controls
    if len(candidates) > 1:
        choice = format_choices("label_column/--label-column", candidates)
        raise DataError(f"{source}: the annotations have several sets of labels. {choice}")
    return candidates[0]


def _choose_separator(
    source: str, first_record: Cells, label_cells: list[list[LabelCell]], options: ReadOptions
) -> str | None:
    if options.label_separator is not None:
        return options.label_separator
    strings = [cell for row in label_cells for cell in row if isinstance(cell, str)]
    if doccano.has_joined_labels(first_record, strings):
        return doccano.LABEL_SEPARATOR
    return detect_label_separator(source, strings, has_label_ids=bool(options.label_names))


def _choose_format(file: InputFile) -> str:
    extension_format = detect_format_by_extension(file)
    if extension_format and extension_format not in ("csv", "tsv"):
        return extension_format
    if looks_like_json(file.head):
        return "jsonl"
    if 2 * sum(bool(FASTTEXT_LABEL.match(line.lstrip('"'))) for line in file.head) > sum(
        map(bool, file.head)
    ):
        return "fasttext"
    layout = detect_layout(file.head, "\t")
    if extension_format or layout.is_consistent:
        return extension_format or ("tsv" if layout.separator == "\t" else "csv")
    if starts_with_labels(file.head):
        return "label-first"
    raise DataError(
        f"{file.name}: cannot tell the labels from the texts. Write each line as "
        "LABEL<tab>TEXT, or set input_format (--input-format FORMAT) to csv, tsv, jsonl, "
        "label-first or fasttext."
    )


def _normalize_text(text: str) -> str:
    """Normalize surrounding whitespace and line endings, which vary between file formats."""
    return text if isinstance(text, Tokens) else text.strip().replace("\r\n", "\n")
