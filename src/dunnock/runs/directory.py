"""A run directory holds `run.json`, `settings.toml`, `metrics.jsonl` and the final model."""

import filecmp
import hashlib
import json
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dunnock.core.files import atomic_write, compute_sha256
from dunnock.core.messages import log
from dunnock.core.settings import format_toml_lines


def get_runs_root(runs: str | PathLike[str] | None, output: str | PathLike[str] | None) -> Path:
    """Return the parent of the run directories: `runs`, or `dunnock-runs` next to `output`."""
    return Path(runs) if runs else Path(output or "model").parent / "dunnock-runs"


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model_path = path / "model.dunnock"

    @property
    def is_finished(self) -> bool:
        with suppress(OSError, ValueError):
            return bool(self.read_record()["status"] == "finished")
        return False

    @property
    def is_in_use(self) -> bool:
        with suppress(Timeout), FileLock(self.path / ".lock", blocking=False):
            return False
        return True

    def get_checkpoint_path(self, stage: str, format: str = "safetensors") -> Path:
        return self.path / f"{stage}.{format}"

    def read_record(self) -> dict[str, Any]:
        return dict(json.loads((self.path / "run.json").read_bytes()))

    def archive_model(self, path: Path) -> None:
        """Copy the model at `path` into this run, unless a run beside it has the same file."""
        if not path.is_file() or not path.stat().st_size:
            return
        stored_models = self.path.parent.glob("*/*.dunnock")
        copies = (other for other in stored_models if not other.samefile(path))
        if any(filecmp.cmp(path, other, shallow=False) for other in copies):
            return
        backup_path = self.path / f"replaced-{compute_sha256(path)[:8]}.dunnock"
        with path.open("rb") as source, atomic_write(backup_path) as destination:
            shutil.copyfileobj(source, destination)
        log.info("The model that was at %s is kept as %s.", path, backup_path)

    def write_record(self, record: Mapping[str, Any]) -> None:
        """Write `run.json`, and a `settings.toml` that reproduces the run with `--config`."""
        with atomic_write(self.path / "settings.toml") as stream:
            stream.write(
                "\n".join([*format_toml_lines(record["settings"]), ""]).encode(errors="replace")
            )
        # Written last, so that its presence implies the other files.
        with atomic_write(self.path / "run.json") as stream:
            stream.write(json.dumps(record, indent=2).encode() + b"\n")

    def write_metrics(self, history: Sequence[Mapping[str, Any]]) -> None:
        with atomic_write(self.path / "metrics.jsonl") as stream:
            stream.writelines(json.dumps(metrics).encode() + b"\n" for metrics in history)

    def copy_to(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        for name in (self.model_path.name, "metrics.jsonl", "settings.toml", "run.json"):
            with atomic_write(directory / name) as stream:
                stream.write((self.path / name).read_bytes())

    def remove_checkpoints(self) -> None:
        for path in chain(*map(self.path.glob, ("*.safetensors", "*.npz", ".*.partial"))):
            path.unlink()


@contextmanager
def open_run(
    root: Path, task: str, identity: object, *, reuse: bool = False
) -> Iterator[RunDirectory]:
    """Lock an unfinished run with this `identity`, a finished one if `reuse`, or a new one."""
    fingerprint = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
    existing_paths = sorted(root.glob(f"*-{fingerprint}"), reverse=True)
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}-{task}-{fingerprint}"
    for run in map(RunDirectory, [*existing_paths, root / name]):
        run.path.mkdir(parents=True, exist_ok=True)
        # `is_in_use` holds the lock briefly.
        lock = FileLock(run.path / ".lock", timeout=0.2)
        with suppress(Timeout):
            lock.acquire()
        try:
            if lock.is_locked and run.is_finished:
                # The process may have been killed before its cleanup.
                run.remove_checkpoints()
            if lock.is_locked and (not run.is_finished or (reuse and run.model_path.exists())):
                yield run
                return
        except KeyboardInterrupt:
            log.warning("Interrupted. The same command resumes from the last checkpoint, if any.")
            raise
        finally:
            lock.release()
