"""Directory input and output: records go to one stream, or to one file per input."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dunnock.cli.output_index import OutputIndex
from dunnock.cli.streams import Destination, is_stdout, resolve_format
from dunnock.core.errors import DataError, SettingsError
from dunnock.formats.io.directories import list_files
from dunnock.runtime.model import Model
from dunnock.workflows.output_kinds import get_prediction_kind
from dunnock.workflows.predict.job import PredictionBatches

FORMATS = ("jsonl", "csv", "conllu")
SUCCESS_MARKER = "_SUCCESS"
_MARKERS = (SUCCESS_MARKER, "_metadata", "_common_metadata")  # Spark and Dask leave these.


def list_inputs(directory: Path, *, skip_empty: bool = False) -> list[str]:
    """With `skip_empty`, `dunnock predict DIR | tee DIR/out.jsonl` does not read its output."""
    files = [file for file in list_files(directory) if file.name not in _MARKERS]
    if not files:
        raise DataError(f"{directory} is a directory with no data in it. Check the path.")
    selected = [file for file in files if file.stat().st_size] if skip_empty else files
    return list(map(str, selected or files[:1]))


def is_directory_output(output: str | None) -> bool:
    return output is not None and (Path(output).is_dir() or output.endswith(("/", os.sep)))


class Outputs:
    """The destinations of a prediction job, validated before any inference runs."""

    def __init__(
        self,
        output: str | None,
        format: str | None,
        input_path: str | None,
        inputs: list[str],
        model: Model[Any],
        *,
        force: bool,
    ) -> None:
        """`inputs` are the files under `input_path` if it is a directory, or else that one file."""
        path = None if output is None else Path(output)
        self._directory = path if is_directory_output(output) else None
        self._input_root, self._inputs = Path(input_path or ""), inputs
        if path and not is_stdout(path) and input_path and Path(input_path).is_dir():
            check_outside(path, Path(input_path))
        self.is_concatenated = self._directory is None and len(inputs) > 1
        self.format = resolve_format(None if self._directory else path, format, FORMATS)
        kind = get_prediction_kind(model, self.format)
        targets: Sequence[tuple[Path | None, Sequence[str]]]
        if self._directory is None:
            targets = [(path, [*inputs, input_path] if input_path else [])]
        elif input_path is None:
            raise SettingsError(f"{path} is a directory. Name a file to write.")
        else:
            targets = _plan_outputs(self._directory, self.format, Path(input_path), inputs)
        self._paths = [target for target, _ in targets if target]
        self._destinations = [
            Destination(target, self.format, FORMATS, protected_inputs, kind, force=force)
            for target, protected_inputs in targets
        ]

    def write(self, batches: PredictionBatches) -> None:
        if self._directory is None:
            self._destinations[0].write(batch for batch in batches if batch is not None)
            return
        (self._directory / SUCCESS_MARKER).unlink(missing_ok=True)
        is_directory_input = self._input_root.is_dir()
        index = OutputIndex(self._directory, self._input_root) if is_directory_input else None
        for destination, path, source in zip(
            self._destinations, self._paths, self._inputs, strict=True
        ):
            destination.write(iter(batches.__next__, None))
            if index:
                index.add_output(path, Path(source))
        if index:
            index.remove_stale_outputs()
        (self._directory / SUCCESS_MARKER).touch()


def check_outside(output: Path, directory: Path) -> None:
    if output.resolve().is_relative_to(directory.resolve()):
        raise SettingsError(
            f"{output} is in the input directory, so a later run would read it. Choose "
            "another output path."
        )


def _plan_outputs(
    directory: Path, format: str, input_path: Path, inputs: list[str]
) -> list[tuple[Path, list[str]]]:
    """Return each input's output path, with the input that is the same file, if there is one.

    An input keeps its own extension, so that a.txt and a.parquet cannot share an output.
    """
    by_inode = {Path(file).stat().st_ino: file for file in inputs}
    targets = []
    for file in map(Path, inputs):
        name = file.absolute().name if file == input_path else file.relative_to(input_path)
        path = directory / f"{name}.{'txt' if format == 'text' else format}"
        if input_path.is_dir():
            check_outside(path, input_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        same_input = by_inode.get(path.stat().st_ino) if path.exists() else None
        targets.append((path, [same_input] if same_input else []))
    return targets
