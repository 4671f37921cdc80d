"""A disk cache of pseudo-labels: no text is labelled twice, and labelling can resume.

Each teacher has one file. Each line holds a text's hash and its pseudo-label.
"""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from dunnock.core.files import attach_error_path
from dunnock.core.messages import format_count, log
from dunnock.core.progress import progress_bar
from dunnock.tasks.task import PseudoLabel
from dunnock.workflows.distill.teachers import Teacher

FIRST_BATCH_SIZE, MAX_BATCH_SIZE = 64, 16_384
TARGET_BATCH_SECONDS = 20
CACHE_VERSION = 2
"""Part of each file's name. Increment it when a code change alters any teacher's output."""


def get_pseudo_labels(teacher: Teacher, texts: Sequence[str], directory: Path) -> list[PseudoLabel]:
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{_hash_json([CACHE_VERSION, teacher.identity])}.jsonl"
    keys = [_hash_json([text, getattr(text, "offsets", None)]) for text in texts]
    with FileLock(path.with_suffix(".lock")):
        pseudo_labels = dict(_read_cache(path, set(keys)))
        uncached = [
            (key, text) for key, text in zip(keys, texts, strict=True) if key not in pseudo_labels
        ]
        cache_note = (
            f"; {len(pseudo_labels):,} more are cached in {directory}" if pseudo_labels else ""
        )
        log.info("%s labels %s%s.", teacher.name, format_count(len(uncached), "text"), cache_note)
        with attach_error_path(path), path.open("ab") as stream:
            for lines in _label_in_batches(teacher, uncached):
                # The leading line break ends a line that an interrupted write left incomplete.
                stream.write(b"".join(b"\n" + line for line in lines))
                stream.flush()
                pseudo_labels.update(map(json.loads, lines))
    return [pseudo_labels[key] for key in keys]


def _label_in_batches(
    teacher: Teacher, keyed_texts: Sequence[tuple[str, str]]
) -> Iterator[list[bytes]]:
    labelled_count, batch_size = 0, FIRST_BATCH_SIZE
    with progress_bar("Labelling") as update_progress:
        while labelled_count < len(keyed_texts):
            started, (keys, texts) = (
                time.monotonic(),
                zip(*keyed_texts[labelled_count : labelled_count + batch_size], strict=True),
            )
            pairs = zip(keys, teacher.predict_pseudo_labels(texts), strict=True)
            yield [json.dumps(pair, separators=(",", ":")).encode() for pair in pairs]
            update_progress(labelled_count := labelled_count + len(keys), len(keyed_texts), "")
            if time.monotonic() - started < TARGET_BATCH_SECONDS / 2:
                batch_size = min(2 * batch_size, MAX_BATCH_SIZE)


def _read_cache(path: Path, requested_keys: set[str]) -> Iterator[tuple[str, PseudoLabel]]:
    with suppress(FileNotFoundError), path.open("rb") as stream:
        for line in stream:
            with suppress(ValueError):
                key, pseudo_label = json.loads(line)
                if key in requested_keys:
                    yield key, pseudo_label


def _hash_json(value: object) -> str:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=12).hexdigest()
