"""Directory input, with one text per file."""

from collections.abc import Iterator
from pathlib import Path

from dunnock.core.errors import DataError
from dunnock.formats.io.input_file import open_input
from dunnock.formats.tables.rows import Row

_SYSTEM_FILES = {"Thumbs.db", "desktop.ini", "__MACOSX"}


def list_files(directory: Path) -> list[Path]:
    """List the files in `directory` recursively, excluding hidden and system files."""

    def is_hidden(file: Path) -> bool:
        parts = file.relative_to(directory).parts
        return any(part.startswith(".") or part in _SYSTEM_FILES for part in parts)

    files = sorted(file for file in directory.rglob("*") if file.is_file() and not is_hidden(file))
    if not files:
        raise DataError(f"{directory} is a directory with no files in it. Check the path.")
    return files


def read_documents(files: list[Path], encoding: str | None) -> Iterator[Row]:
    for row_number, path in enumerate(files, 1):
        try:
            with open_input(path, encoding) as file:
                text = file.text()
        except DataError as error:
            yield row_number, error
        else:
            yield row_number, {"file": file.name, "text": text}


def read_label_directories(
    directory: Path, files: list[Path], encoding: str | None
) -> Iterator[Row]:
    """Label each file with its top-level subdirectory. Files directly in `directory` get none."""
    if all(file.parent == directory for file in files):
        raise DataError(
            f"{directory} is a directory with no subdirectories. Specify a file in it, or put "
            "the texts of each label in a subdirectory named after the label."
        )
    for path, (row_number, cells) in zip(files, read_documents(files, encoding), strict=True):
        if path.parent == directory:
            yield row_number, {}
        elif isinstance(cells, DataError):
            yield row_number, cells
        else:
            yield row_number, {"text": cells["text"], "label": path.relative_to(directory).parts[0]}
