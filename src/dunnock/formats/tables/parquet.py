"""Parquet reader that decodes one batch of rows at a time."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

from dunnock.core.errors import DataError, SettingsError, require_modules
from dunnock.formats.io.input_file import MAX_EXPANSION, InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.rows import Cells, Row, decode_bytes, make_names_unique

UNLABELLED = -1  # in a `ClassLabel` column of Hugging Face Datasets
BATCH_ROWS = 1024


def read_parquet(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    require_modules("pyarrow", extra="parquet", purpose="Reading Parquet")
    import pyarrow.parquet

    try:
        # Spark's INT96 timestamps overflow in nanoseconds after the year 2262.
        table = pyarrow.parquet.ParquetFile(
            file.get_seekable_stream(), coerce_int96_timestamp_unit="us"
        )
        class_names = _read_class_names(file, table.schema_arrow)
        batches = (
            _convert_batch(batch, class_names, options) for batch in _read_batches(file, table)
        )
        yield from enumerate(chain.from_iterable(batches), 1)
    except pyarrow.ArrowException as error:
        raise DataError(f"{file.name} is not readable Parquet ({error}). Copy it again.") from None


def _read_batches(file: InputFile, table: Any) -> Iterator[Any]:
    """Yield batches, checking their decoded size.

    Repeated values are stored once, so the size in the metadata is only a lower bound.
    """
    import pyarrow

    metadata = table.metadata
    sizes = [metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)]
    file.check_expansion(sum(sizes) + 8 * metadata.num_rows)
    # One cell may be as large as its group, and every row of a batch may repeat it.
    max_batch_rows = MAX_EXPANSION * file.size // max([1, *sizes]) + 1 if file.size else BATCH_ROWS
    decoded_schema = pyarrow.schema(
        field.with_type(field.type.value_type) if pyarrow.types.is_dictionary(field.type) else field
        for field in table.schema_arrow
    )
    decoded_bytes = 0
    for batch in table.iter_batches(batch_size=min(max_batch_rows, BATCH_ROWS), use_threads=False):
        batch = batch if batch.schema == decoded_schema else batch.cast(decoded_schema)
        file.check_expansion(decoded_bytes := decoded_bytes + batch.nbytes)
        yield batch


def _read_class_names(file: InputFile, schema: Any) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel` column, or column of `ClassLabel` lists."""
    class_names = {}
    try:
        metadata = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
        for column, feature in (metadata.get("info", {}).get("features") or {}).items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(item, dict) and item.get("_type") == "ClassLabel":
                class_names[column] = list(map(str, item.get("names") or ()))
    except ValueError, LookupError, AttributeError, TypeError, RecursionError:
        raise DataError(
            f"{file.name}: the 'huggingface' schema metadata is not valid. Export the file again."
        ) from None
    return class_names


def _convert_batch(
    batch: Any, class_names: dict[str, list[str]], options: ReadOptions
) -> Iterator[Cells]:
    columns = []
    for field, column in zip(batch.schema, batch.columns, strict=True):
        try:
            values = column.to_pylist()
        except OverflowError, ValueError:
            values = list(map(_convert_scalar, column))
        if "binary" in str(field.type):  # Impala and Hive write strings without an annotation.
            values = decode_bytes(values, _get_encoding(options))
        if field.name in class_names:
            label_names = [] if options.label_names else class_names[field.name]
            values = [_name_classes(value, label_names) for value in values]
        columns.append(values)
    names = make_names_unique(batch.schema.names)
    return (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _convert_scalar(scalar: Any) -> Any:
    """Return the Python value, with a string for each date or time that `datetime` cannot hold."""
    import pyarrow

    try:
        return scalar.as_py()
    except OverflowError, ValueError:
        if isinstance(scalar, pyarrow.StructScalar):
            return {name: _convert_scalar(value) for name, value in scalar.items()}
        if isinstance(scalar, pyarrow.ListScalar):
            return list(map(_convert_scalar, scalar.values))
        text = scalar.cast(pyarrow.string())
        text.validate(full=True)
        return text.as_py()


def _get_encoding(options: ReadOptions) -> str:
    encoding = options.encoding or "utf-8"
    try:
        "a".encode(encoding)
    except LookupError, UnicodeError:
        raise SettingsError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    return encoding


def _name_classes(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        labels = [_name_classes(item, names) for item in value]
        return None if labels and all(label is None for label in labels) else labels
    if value == UNLABELLED:
        return None
    return names[value] if type(value) is int and 0 <= value < len(names) else value
