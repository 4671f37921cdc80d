"""Read options, which override automatic format and column detection."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dunnock.core.errors import DataError, SettingsError
from dunnock.core.settings import Settings
from dunnock.formats.io.input_file import open_input

_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\\\": "\\"}
"""Error messages show separators with these escapes, which a shell passes on literally."""


def _validate_delimiter(delimiter: str) -> str:
    if delimiter in '"\r\n':
        raise ValueError("a quote or a line ending cannot delimit columns")
    return delimiter


Name = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
Names = Annotated[
    tuple[Name, ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, str | int) else () if value is None else value
    ),
]
Delimiter = Annotated[
    str,
    Field(min_length=1, max_length=1),
    BeforeValidator(lambda name: "\t" if name in ("tab", "\\t") else name),
    AfterValidator(_validate_delimiter),
]
LabelSeparator = Annotated[str, AfterValidator(lambda text: _ESCAPES.get(text, text))]

_COLUMNS = ("text_columns", "label_column", "group_column", "tag_column")
_LABEL_RULES = ("label_separator", "label_names", "label_map", "tag_scheme")


class ReadOptions(Settings):
    """A column is given by its name, in any letter case, or by its number, counted from 1."""

    text_columns: Names = Field(
        default=(), description="Columns with the text. Several are joined by a newline."
    )
    label_column: Names = Field(
        default=(), description="Column with the labels, or a column of 0s and 1s for each label."
    )
    group_column: Name | None = Field(
        default=None, description="Rows with the same value in this column stay in one split."
    )
    tag_column: Name | None = Field(default=None, description="Column with the tags or spans.")
    header: bool | None = Field(default=None, description="Whether the table has a header row.")
    delimiter: Delimiter | None = Field(default=None, description="Column delimiter of a CSV file.")
    encoding: str | None = Field(
        default=None, description="Text encoding, such as utf-8 or cp1252."
    )
    input_format: str | None = Field(
        default=None, description="Input format, such as csv, jsonl or conll."
    )
    sheet: Name | None = Field(default=None, description="Name or number of a workbook's sheet.")
    label_separator: LabelSeparator | None = Field(
        default=None, description="Separator between the labels in a cell; '' disables splitting."
    )
    label_names: Names = Field(default=(), description="Names of the labels 0, 1, 2 and so on.")
    label_map: tuple[tuple[Name, Name], ...] = Field(
        default=(), description="Pairs of a label, where * matches anything, and its group."
    )
    empty_lists: Literal["keep", "skip"] | None = Field(
        default=None, description="Whether an empty list of labels or spans is an example."
    )
    tag_scheme: Literal["chunks", "plain"] | None = Field(
        default=None, description="Whether tags mark spans of several tokens, or one token each."
    )
    offsets: Literal["code-points", "utf-16", "code-points-lf", "utf-16-lf"] | None = Field(
        default=None, description="The unit of span offsets. With -lf, CRLF is one character."
    )
    overlaps: Literal["refuse", "longest"] = Field(
        default="refuse", description="Whether overlapping spans are an error or the longest wins."
    )
    documents: bool = Field(default=False, description="Read each file as one text.")
    paragraphs: bool = Field(default=False, description="Join the lines of each paragraph.")
    tokenized: bool = Field(
        default=False, description="The text is already tokenized by whitespace."
    )

    def with_defaults(self, saved_options: ReadOptions | None) -> ReadOptions:
        """Return a copy whose unset columns and label rules come from `saved_options`."""
        unset = [key for key in _COLUMNS + _LABEL_RULES if getattr(self, key) in (None, ())]
        return self.model_copy(update={key: getattr(saved_options or self, key) for key in unset})

    def to_saved_options(self, **resolved: Any) -> ReadOptions:
        """Return the options to save in a model: the label rules and the `resolved` values."""
        return ReadOptions(**{key: getattr(self, key) for key in _LABEL_RULES} | resolved)


def build_read_options(**arguments: Any) -> ReadOptions:
    """Build options from keyword `arguments`, loading `label_names` and `label_map` files."""
    arguments = {key: value for key, value in arguments.items() if value is not None}
    if isinstance(arguments.get("label_names"), str | os.PathLike):
        arguments["label_names"] = _read_names(arguments["label_names"])
    if "label_map" in arguments:
        arguments["label_map"] = list(_parse_label_map(arguments["label_map"]))
    return ReadOptions.build(arguments)


def _read_names(path: str | os.PathLike[str]) -> Any:
    content = _read_json_or_lines(path)
    if isinstance(content, dict):
        raise DataError(f"{path}: label names must be a JSON list, or one name a line.")
    if "" in content:
        raise DataError(f"{path}:{content.index('') + 1}: this label has no name. Write one.")
    return content


def _parse_label_map(rules: Any) -> Iterator[Any]:
    if isinstance(rules, Mapping):
        for key, value in rules.items():
            is_group = isinstance(value, list | tuple | set)
            yield from ((label, key) for label in sorted(value)) if is_group else [(key, value)]
    elif isinstance(rules, str) and "=" in rules and not os.path.isfile(rules):  # noqa: PTH113
        yield _split_rule(rules, "label_map (--label-map)")
    elif isinstance(rules, str | os.PathLike):
        content = _read_json_or_lines(rules)
        if isinstance(content, list):
            lines = enumerate(map(str, content), 1)
            content = [
                _split_rule(line, f"{rules}:{line_number}") for line_number, line in lines if line
            ]
        yield from _parse_label_map(content)
    else:
        for rule in rules if isinstance(rules, Iterable) else [[rules]]:
            yield from [rule] if isinstance(rule, list | tuple) else _parse_label_map(rule)


def _split_rule(rule: str, location: str) -> tuple[str, str]:
    separator = next((delimiter for delimiter in "\t=;," if delimiter in rule), r"\s+")
    parts = [part.strip() for part in re.split(separator, rule)]
    if len(parts) != 2 or not all(parts) or parts[1].count("*") > parts[0].count("*"):
        raise SettingsError(
            f"{location}: cannot use {rule!r}. Write LABEL=GROUP, with no more stars in the group "
            "than in the label."
        )
    return parts[0], parts[1]


def _read_json_or_lines(path: str | os.PathLike[str]) -> Any:
    with open_input(path) as file:
        text = "\n".join(line.strip() for _, line in file.lines()).rstrip()
    if file.extension != "json" and not re.match(r'\s*[\[{]\s*"', text):
        return text.split("\n")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise file.error(error.lineno, f"this is not valid JSON: {error.msg}.") from None
    except ValueError, RecursionError:
        raise file.error(
            1, "this JSON nests too deep, or has a number that is too large. Correct the file."
        ) from None
