"""The input and output of the commands that stream records."""

import gzip
import os
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from dunnock.cli.output_index import apply_recorded_digest, record_digest
from dunnock.core.errors import SettingsError
from dunnock.core.files import OutputKind, atomic_write, check_output

Texts = Annotated[
    list[str] | None, Option("--text", metavar="TEXT", help="An input text, instead of a file.")
]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Output file. The extension sets the format; .gz compresses.",
    ),
]
Force = Annotated[
    bool, Option("--force", help="Overwrite an existing file that is not this kind of output.")
]

_KNOWN_EXTENSIONS = ("conllu", "xlsx", "xls", "ods", "parquet", "dunnock")


def resolve_input(file: str | None, texts: list[str] | None) -> str | list[str]:
    if texts and file:
        raise SettingsError("Give either a file or --text, not both.")
    if not texts and not file and sys.stdin.isatty():
        raise SettingsError(
            "There is no input. Give a file, --text TEXT, or - to read standard input."
        )
    if (
        file
        and " " in file
        and not Path(file).suffix.strip(".").isalnum()
        and not Path(file[:200]).exists()
    ):
        raise SettingsError(
            f"There is no file {file[:60]!r}. If that is a text, put --text before it."
        )
    if file and file != "-" and not os.path.exists(file):  # noqa: PTH110
        from dunnock.datasets.download import locate_source

        return str(locate_source(file))
    return texts or file or "-"


def is_stdout(path: Path | str | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout")


def resolve_format(path: Path | None, format: str | None, formats: Sequence[str]) -> str:
    """Return `format`, or else the extension of `path`, or else the first of `formats`."""
    extension = Path(str(path).lower().removesuffix(".gz")).suffix[1:]
    if extension in _KNOWN_EXTENSIONS and extension not in formats:
        raise SettingsError(f"Records cannot be written as .{extension}. Try .csv or .jsonl.")
    return format or (extension if extension in formats else formats[0])


def _check_stdout(inputs: Sequence[object]) -> None:
    """Reject a shell redirection to an input, which would be read endlessly as it grows."""
    if sys.stdout is None:
        raise SettingsError("Standard output is closed. Name an output file with -o.")
    with suppress(OSError):  # A replaced `sys.stdout` may have no descriptor.
        status = os.fstat(sys.stdout.fileno())
        for path in _list_input_files(inputs) if stat.S_ISREG(status.st_mode) else ():
            if os.path.samestat(status, path.stat()):
                raise SettingsError(
                    f"Standard output is redirected to {path}, which is an input, so the command "
                    "would read its own output. Redirect it to a file outside the input."
                )


def _list_input_files(inputs: Sequence[object]) -> list[Path]:
    from dunnock.formats.io.directories import list_files

    paths = [Path(item) for item in inputs if isinstance(item, str | os.PathLike)]
    files = (list_files(path) if path.is_dir() else [path] for path in paths)
    return [file for file in chain.from_iterable(files) if file.is_file()]


class Destination:
    """Standard output, or a file that is written atomically."""

    def __init__(
        self,
        path: Path | None,
        format: str | None,
        formats: Sequence[str],
        inputs: Sequence[object],
        kind: OutputKind,
        *,
        force: bool,
    ) -> None:
        """`formats[0]` is the default. Only `force` overwrites a file of another `kind`."""
        self._path = None if is_stdout(path) else path
        self.format = resolve_format(path, format, formats)
        self._kind = kind
        if self._path:
            kind = kind if force else apply_recorded_digest(self._path, kind)
            check_output(self._path, [*inputs, "/dev/stdin"], kind, force=force)
        else:
            _check_stdout([*inputs, "/dev/stdin"])

    def write(self, batches: Iterable[list[dict[str, Any]] | bytes]) -> None:
        from dunnock.formats.writers.records import write_records

        with ExitStack() as stack:
            if self._path is None:
                stream: Any = sys.stdout.buffer
            else:
                stream = stack.enter_context(atomic_write(self._path))
                if self._path.suffix.lower() == ".gz":
                    stream = stack.enter_context(gzip.GzipFile("", "wb", 1, stream))
            write_records(batches, stream, self.format)
        if self._path:
            record_digest(self._path, self._kind)
