"""Run provenance: the inputs of a training call and the settings that it overrode."""

import hashlib
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from dunnock.config.task_settings import TaskSettings
from dunnock.core.files import compute_sha256
from dunnock.core.settings import flatten_settings
from dunnock.formats.io.directories import list_files
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import find_model


def create_call_record(inputs: Mapping[str, Sequence[Any]], **options: Any) -> dict[str, Any]:
    """Record the inputs needed to reproduce a run. In-memory and piped inputs are None."""
    present_inputs = {
        role: [source for source in sources if source is not None]
        for role, sources in inputs.items()
    }
    input_names = {
        role: list(map(_get_source_name, sources))
        for role, sources in present_inputs.items()
        if sources
    }
    paths = (Path(name) for names in input_names.values() for name in names if name)
    files = {str(path): hash_path(path) for path in paths if path.exists()}
    return {"inputs": input_names, "files": files, "options": options, "folder": str(Path.cwd())}


def hash_path(path: Path) -> str:
    if path.is_file():
        return compute_sha256(path)
    file_hashes = [(str(file.relative_to(path)), compute_sha256(file)) for file in list_files(path)]
    return hashlib.sha256(ascii(file_hashes).encode()).hexdigest()


def get_overrides(
    settings: TaskSettings,
    default_settings: TaskSettings,
    base_model: Model[Any] | None,
    from_model: object,
) -> dict[str, Any]:
    """Return the `settings` that differ from `default_settings`, by dotted key."""
    values, defaults = (
        dict(flatten_settings(task_settings.model_dump(mode="json")))
        for task_settings in (settings, default_settings)
    )
    overrides = {key: value for key, value in values.items() if value != defaults.get(key)}
    if base_model:
        name = Path(from_model).name if isinstance(from_model, str | PathLike) else "a model"
        overrides["from"] = f"{name} ({base_model.file.compute_fingerprint()[:6]})"
    return overrides


def _get_source_name(source: object) -> str | None:
    if not isinstance(source, str | PathLike) or str(source) == "-":
        return None
    path = find_model(source)
    if path.is_file() or path.is_dir():
        return str(path.absolute())
    return None if path.exists() else str(source)  # A pipe cannot be read twice.
