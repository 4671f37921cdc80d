"""Arguments that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dunnock.core.errors import SettingsError

Task = Annotated[
    str,
    Argument(
        metavar="TASK",
        help="classify, tag, parse, translate, correct, lm, vectors, or a plug-in's.",
    ),
]
ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="A .dunnock file, hf://OWNER/REPO/FILE, en or en-grammar.")
]
Data = Annotated[
    list[str], Argument(metavar="DATA...", help="Files, or names from `dunnock data` as SET/FILE.")
]
Threads = Annotated[
    int | None, Option(metavar="N", help="Number of threads. Default: one per CPU.")
]
Into = Annotated[
    str | None, Option(metavar="LANGUAGE", help="Target language, for a bidirectional translator.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

Command = Callable[..., None]

# Fields of `ReadOptions`: (type, flag, metavar, help).
_READ_OPTIONS: dict[str, tuple[Any, str, str | None, str]] = {
    "text_columns": (
        list[str],
        "--text-column",
        "NAME",
        "Text column name or number. Repeat to concatenate.",
    ),
    "label_column": (
        list[str],
        "--label-column --target-column",
        "NAME",
        "Label or target column. Repeat for several columns.",
    ),
    "tag_column": (str, "--tag-column", "NAME", "The column with the tags or spans."),
    "group_column": (
        str,
        "--group-column",
        "NAME",
        "Split by group: rows with the same value are held out together.",
    ),
    "label_names": (str, "--label-names", "FILE", "Names for the labels 0, 1, 2 and so on."),
    "label_separator": (
        str,
        "--label-separator",
        "TEXT",
        "Delimiter between multiple labels in a cell.",
    ),
    "label_map": (
        list[str],
        "--label-map",
        "RULE",
        "Rename or merge labels: 'DESC:*=DESC', or a file.",
    ),
    "empty_lists": (str, "--empty-lists", "keep|skip", "Whether a row with [] is an example."),
    "tag_scheme": (str, "--tag-scheme", "chunks|plain", "Whether a span can have several tokens."),
    "offsets": (
        str,
        "--offsets",
        "UNIT",
        "Span offset unit: code-points or utf-16; add -lf if CRLF counts as one.",
    ),
    "overlaps": (str, "--overlaps", "refuse|longest", "How to handle overlapping spans."),
    "documents": (bool, "--documents", None, "Read each file as one text."),
    "paragraphs": (bool, "--paragraphs", None, "Join hard-wrapped lines into paragraphs."),
    "tokenized": (bool, "--tokenized", None, "The input is pre-tokenized by whitespace."),
    "header": (bool, "--header/--no-header", None, "Whether the table has a header row."),
    "delimiter": (str, "--delimiter", "CHARACTER", "Column delimiter, such as ';' or tab."),
    "encoding": (str, "--encoding", "NAME", "Character encoding, such as utf-8 or cp1252."),
    "input_format": (
        str,
        "--input-format",
        "NAME",
        "Input format, such as csv, tsv, jsonl, conll or text.",
    ),
    "sheet": (str, "--sheet", "NAME", "A workbook's sheet, by name or number."),
}
# The same, for the fields of `GenerationOptions`.
_GENERATION_OPTIONS: dict[str, tuple[Any, str, str | None, str]] = {
    "beam": (int, "--beam", "N", "Beam search size; 1 is greedy decoding."),
    "length_penalty": (float, "--length-penalty", "X", "Above 1 favours longer output."),
    "max_length": (int, "--max-length", "N", "Maximum output tokens per sentence."),
    "temperature": (float, "--temperature", "T", "Sampling temperature; higher is more random."),
    "top_p": (float, "--top-p", "P", "Nucleus sampling: the probability mass to sample from."),
    "seed": (int, "--seed", "N", "Random seed for sampling."),
}
GENERATION_OPTION_NAMES = tuple(_GENERATION_OPTIONS)
_COMMON_OPTION_NAMES = ("text_columns", "header", "delimiter", "encoding", "input_format", "sheet")
LABELLED_OPTION_NAMES = tuple(name for name in _READ_OPTIONS if name != "documents")
UNLABELLED_OPTION_NAMES = (*_COMMON_OPTION_NAMES, "documents", "paragraphs", "tokenized")


def with_shared_options(option_names: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add `--plugin` and `option_names` to a command, which receives the latter as keywords."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(plugin: list[str] | None, **arguments: Any) -> None:
            for path in plugin or ():
                from dunnock.core.registry import load_plugin

                load_plugin(path)
            command(**arguments)

        declared = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.kind != parameter.VAR_KEYWORD
        ]
        added = [
            _create_parameter(name, *(_READ_OPTIONS | _GENERATION_OPTIONS)[name])
            for name in option_names
        ]
        added.append(
            _create_parameter(
                "plugin", list[str], "--plugin", "FILE.py", "Load this plug-in file first."
            )
        )
        run.__signature__ = inspect.Signature([*declared, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {
            parameter.name: parameter.annotation for parameter in (*declared, *added)
        }
        return run

    return decorate


def validate_options(model: Any, user_options: dict[str, Any]) -> dict[str, Any]:
    """Return the `user_options` that are set, validated before any input is read."""
    options = {name: value for name, value in user_options.items() if value is not None}
    for name in options.keys() - model.Options.model_fields.keys():
        raise SettingsError(f"--{name.replace('_', '-')} is not for a {model.task} model.")
    model.resolve_options(**options)
    return options


def _create_parameter(
    name: str, value_type: Any, flag: str, metavar: str | None, help_text: str
) -> inspect.Parameter:
    annotation = Annotated[
        value_type | None,
        Option(*flag.split(), metavar=metavar, help=help_text, show_default=False),
    ]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
