"""Fault injection: commands are killed at random times or run out of disk space, then rerun.

Set SMALL_DISK to an empty file system of 32 to 256 MB to really fill it. Otherwise a file size
limit simulates a full disk.
"""

import errno
import gc
import json
import os
import random
import resource
import shutil
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dunnock
from benchmarks.common import BENCHMARK_DIRECTORY, TEMP_DIRECTORY, print_row, print_table_header
from dunnock.cli.main import main
from dunnock.runtime.model_file import ModelFile

KILL_COUNT, DISK_FULL_COUNT = 50, 20
CLASSIFIER = BENCHMARK_DIRECTORY.parent / "tests/stored/format-1-classify-fast.dunnock"
SMALL_DISK = os.environ.get("SMALL_DISK")
MAX_DISK_BYTES = 2**28
LOG = TEMP_DIRECTORY / "faults.log"


class Job(NamedTuple):
    """Both run in the current directory. `setup` writes different contents to `outputs`."""

    setup: Callable[[], object]
    run: Callable[[], object]
    outputs: str


def create_command(*arguments):
    return partial(main, list(map(str, arguments)))


def write_random_lines(name, count):
    rng, path = random.Random(name), TEMP_DIRECTORY / name
    words = ["".join(rng.choices("aeiklmnost", k=5)) for _ in range(300)]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(" ".join(rng.choices(words, k=8)) + "\n" for _ in range(count)))
    return path


def create_training_job(task, data, *settings):
    flags = [
        x for setting in (*settings, "training.checkpoint_seconds=0") for x in ("--set", setting)
    ]
    train = partial(
        create_command, "train", task, data, "-o", "model.dunnock", "--threads", 1, *flags
    )
    return Job(train("--seed", 1), train(), "model.dunnock")


def create_tagging_job():
    shape = "embedding.width=16", "encoder.width=16", "encoder.depth=1"
    steps = "training.max_steps=24", "training.batch_pieces=200", "training.evaluations=2"
    data = TEMP_DIRECTORY / "trips.jsonl"
    trips = (
        (BENCHMARK_DIRECTORY.parent / "examples/trips.jsonl").read_bytes().splitlines(keepends=True)
    )
    data.write_bytes(b"".join(trips[:80]))
    return create_training_job("tag", data, *shape, *steps)


def create_vectors_job():
    return create_training_job(
        "vectors", write_random_lines("corpus.txt", 1000), "width=16", "training.epochs=10"
    )


def create_save_job():
    old, new = (partial(dunnock.load(x).save, "model.dunnock") for x in (CLASSIFIER, "en"))
    return Job(old, new, "model.dunnock")


def create_predict_job(data, output, outputs):
    predict = partial(create_command, "predict", CLASSIFIER, data, "-o", output, "--threads", 1)
    return Job(predict("--top-k", 1), predict(), outputs)


def create_file_output_job():
    return create_predict_job(write_random_lines("texts.txt", 10_000), "out.jsonl", "out.jsonl")


def create_directory_output_job():
    parts = [write_random_lines(f"parts/{index}.txt", 2000) for index in range(5)]
    return create_predict_job(parts[0].parent, "out/", "out/*.jsonl")


JOBS = {
    "`train tag`": create_tagging_job,
    "`train vectors`": create_vectors_job,
    "`model.save`": create_save_job,
    "`predict` to a file": create_file_output_job,
    "`predict` to a directory": create_directory_output_job,
}


def run_in_child(run, directory, *, kill_after=None, max_file_bytes=None):
    """Return the exit status and output. A fork inherits the imports and compiled kernels."""
    sys.stdout.flush()
    read_fd, write_fd = os.pipe()
    if not (child := os.fork()):
        status = 1
        try:
            os.chdir(directory)
            for descriptor in (1, 2):
                os.dup2(write_fd, descriptor)
            if max_file_bytes is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
            status = get_exit_status(run)
            gc.collect()  # Errors in finalizers are visible to users too.
        finally:
            os._exit(status)
    os.close(write_fd)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    with os.fdopen(read_fd) as pipe:
        text = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), text


def get_exit_status(run):
    try:
        run()
    except SystemExit as exit_request:
        return exit_request.code or 0
    except OSError as error:  # The Python API raises it unwrapped.
        print(error, file=sys.stderr)
        return 2
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def read_contents(directory, pattern="**/*"):
    return {
        p.relative_to(directory): p.read_bytes() for p in directory.glob(pattern) if p.is_file()
    }


def is_complete(path):
    readers = {
        ".dunnock": ModelFile.read,
        ".json": lambda path: json.loads(path.read_bytes()),
        ".jsonl": lambda path: list(map(json.loads, path.read_bytes().splitlines())),
        ".npz": lambda path: dict(np.load(path)),
        ".safetensors": lambda path: sys.modules["safetensors.torch"].load(path.read_bytes()),
    }
    with suppress(Exception):
        readers.get(path.suffix, str)(path)
        return True
    return False


class FaultInjector:
    """Each attempt starts from a copy of the files that `job.setup` wrote."""

    def __init__(self, job, name):
        self.job, self.snapshot = job, TEMP_DIRECTORY / f"before {name}"
        self.directory = Path(SMALL_DISK or TEMP_DIRECTORY) / "faults"
        self.snapshot.mkdir()
        with chdir(self.snapshot), LOG.open("w") as log, redirect_stdout(log), redirect_stderr(log):
            assert get_exit_status(job.setup) == 0, LOG.read_text()
        gc.freeze()
        self.before, self.counts = read_contents(self.snapshot), Counter()
        self.reset()
        started = time.monotonic()
        status, output = run_in_child(job.run, self.directory)
        assert status == 0, output
        self.seconds, self.expected_outputs = (
            time.monotonic() - started,
            read_contents(self.directory, job.outputs),
        )
        assert all(self.before[path] != data for path, data in self.expected_outputs.items())

    def reset(self):
        shutil.rmtree(self.directory, ignore_errors=True)
        shutil.copytree(self.snapshot, self.directory)

    def inject_kill(self, rng):
        """Return whether the process was still running when it was killed."""
        self.reset()
        status, _ = run_in_child(
            self.job.run, self.directory, kill_after=rng.uniform(0, self.seconds)
        )
        if status == -signal.SIGKILL:
            self.counts["in a write"] += any(self.directory.rglob("*.partial"))
            self.verify_recovery()
        return status == -signal.SIGKILL

    def run_with_free_space(self, free_bytes):
        self.reset()
        if not SMALL_DISK:
            return run_in_child(self.job.run, self.directory, max_file_bytes=free_bytes)
        filler = self.directory.with_name("ballast")
        try:
            # The disk may already have less free space.
            with filler.open("wb") as stream, suppress(OSError):
                os.posix_fallocate(
                    stream.fileno(), 0, shutil.disk_usage(SMALL_DISK).free - free_bytes
                )
            return run_in_child(self.job.run, self.directory)
        finally:
            filler.unlink()

    def inject_disk_full(self, rng, sufficient_bytes):
        """Return whether the job ran out of disk space."""
        status, output = self.run_with_free_space(rng.randrange(sufficient_bytes))
        if status:
            cause = os.strerror(errno.ENOSPC if SMALL_DISK else errno.EFBIG)
            last = output.splitlines()[-1] if output else ""
            names_a_path = any(x in last for x in ("model.dunnock", "dunnock-runs", "out"))
            if status != 2 or cause not in last or not names_a_path or "Traceback" in output:
                self.record_failure("message", output)
            self.verify_recovery()
        return bool(status)

    def verify_recovery(self):
        """Validate the remaining files, rerun the job, and validate them again."""
        directory, current = self.directory, read_contents(self.directory)
        for path, data in self.before.items():
            if path.name not in ("_SUCCESS", ".dunnock-outputs") and current.get(path) not in (
                data,
                self.expected_outputs.get(path, data),
            ):
                self.record_failure("lost", path)
        is_mixed = (
            len({current.get(path) == data for path, data in self.expected_outputs.items()}) > 1
        )
        if is_mixed and any(directory.rglob("_SUCCESS")):
            self.record_failure("half", "_SUCCESS")
        for path in current.keys() - self.before.keys():
            if not is_complete(directory / path):
                self.record_failure("half", path)

        status, output = run_in_child(self.job.run, directory)
        self.counts["resumed"] += "from step" in output
        if status or read_contents(directory, self.job.outputs) != self.expected_outputs:
            self.record_failure("differs", output)
        for path in read_contents(directory):
            if path.suffix in (".partial", ".safetensors", ".npz"):
                self.record_failure("left over", path)

    def record_failure(self, kind, detail):
        self.counts[kind] += 1
        print(f"{kind}: {detail}", file=sys.stderr)


FAILURES = {
    "lost": "Earlier files lost",
    "half": "Half files that look whole",
    "differs": "Other result when repeated",
    "left over": "Left over after that",
    "message": "Unclear messages",
}


def run_fault_injection(jobs=JOBS, kill_count=KILL_COUNT, disk_full_count=DISK_FULL_COUNT):
    """Return the number of failures."""
    if SMALL_DISK and shutil.disk_usage(SMALL_DISK).total > MAX_DISK_BYTES:
        sys.exit(f"{SMALL_DISK} is too large to fill. Mount a tmpfs of 32 MB, or unset SMALL_DISK.")
    print_table_header(
        "Job", "Kills", "Of them, in a write", "Full disks", "Resumed", *FAILURES.values()
    )
    rng, failures = random.Random(0), 0
    for name in jobs:
        injector, sufficient_bytes = FaultInjector(JOBS[name](), JOBS[name].__name__), 2**14
        while (
            injector.run_with_free_space(sufficient_bytes)[0] and sufficient_bytes < MAX_DISK_BYTES
        ):
            sufficient_bytes *= 2
        for attempt, remaining in (
            (injector.inject_kill, kill_count),
            (
                partial(injector.inject_disk_full, sufficient_bytes=sufficient_bytes),
                disk_full_count,
            ),
        ):
            while remaining:
                remaining -= attempt(rng)
        counts = injector.counts
        print_row(
            name,
            kill_count,
            counts["in a write"],
            disk_full_count,
            counts["resumed"],
            *(counts[x] for x in FAILURES),
        )
        failures += sum(counts[kind] for kind in FAILURES)
        shutil.rmtree(injector.directory)
    return failures
