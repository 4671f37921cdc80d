"""The word vector training loop: threading, scheduling and checkpoints."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dunnock.core.errors import TrainingError
from dunnock.core.files import atomic_write
from dunnock.core.messages import log
from dunnock.core.progress import progress_bar
from dunnock.runtime.threads import map_in_order
from dunnock.tasks.vectors.glove import Glove
from dunnock.tasks.vectors.method import VectorMethod
from dunnock.tasks.vectors.ppmi import Ppmi
from dunnock.tasks.vectors.word2vec import Word2Vec

METHODS: dict[str, type[VectorMethod]] = {
    "skipgram": Word2Vec,
    "cbow": Word2Vec,
    "glove": Glove,
    "ppmi": Ppmi,
}
TARGET_WORD_COUNT, EPOCH_RANGE = 10_000_000, (5, 50)
"""The default epoch count processes `TARGET_WORD_COUNT` words, clipped to `EPOCH_RANGE`."""
JOBS_PER_ROUND = 32
"""Jobs per thread in a round. No thread runs between rounds, so a checkpoint can be saved."""
History = list[dict[str, Any]]


class VectorTrainer:
    def __init__(self, method: VectorMethod, checkpoint_path: Path) -> None:
        self._method, self._checkpoint_path = method, checkpoint_path
        self._settings = settings = method.settings.training
        default_epochs = int(
            np.clip(TARGET_WORD_COUNT // method.vocabulary.corpus.word_count, *EPOCH_RANGE)
        )
        self._total_steps = (settings.epochs or default_epochs) * method.job_count
        self.step, self.history, self._resumed_seconds = 0, History(), 0.0
        if checkpoint_path.exists():
            self._load_checkpoint()
        self._start_time = self._last_save_time = time.monotonic()

    def run(self, on_epoch_end: Callable[[History], None]) -> None:
        """Train, calling `on_epoch_end` with the history after each epoch."""
        method, losses = self._method, np.zeros(2)
        with progress_bar("Training") as update_progress:
            while self._get_progress(self.step) < 1 or not self._can_stop():
                epoch, completed_jobs = divmod(self.step, method.job_count)
                order = np.random.default_rng([method.seed, epoch]).permutation(method.job_count)
                jobs = order[
                    completed_jobs : completed_jobs + JOBS_PER_ROUND * method.threads
                ].tolist()
                steps = enumerate(jobs, self.step)
                losses += np.sum(list(map_in_order(self._run_job, steps, method.threads)), axis=0)
                self.step += len(jobs)
                if self.step % method.job_count == 0:
                    method.end_epoch()
                    self._check_finite()
                    loss = {"loss": float(losses[0] / losses[1])} if losses[1] else {}
                    self.history.append(
                        {"step": self.step, "seconds": self._get_elapsed_seconds()} | loss
                    )
                    on_epoch_end(self.history)
                    losses[:] = 0
                if time.monotonic() - self._last_save_time >= self._settings.checkpoint_seconds:
                    self._save_checkpoint()
                update_progress(self._get_progress(self.step), 1, f"epoch {epoch + 1}")
        self._check_finite()

    def _run_job(self, step_and_job: tuple[int, int]) -> tuple[float, int]:
        (step, job), method = step_and_job, self._method
        if (progress := self._get_progress(step)) >= 1 and step and method.can_stop_mid_epoch:
            return 0.0, 0
        return method.run_job(job, progress, np.random.default_rng([method.seed, step, job]))

    def _can_stop(self) -> bool:
        is_stop_allowed = self._method.can_stop_mid_epoch or self.step % self._method.job_count == 0
        return self.step > 0 and is_stop_allowed

    def _get_progress(self, step: int) -> float:
        minutes = self._settings.minutes
        return max(
            step / self._total_steps, self._get_elapsed_seconds() / 60 / minutes if minutes else 0
        )

    def _get_elapsed_seconds(self) -> float:
        return self._resumed_seconds + time.monotonic() - self._start_time

    def _check_finite(self) -> None:
        # Any infinity or NaN propagates to the sum, which needs no copy of the arrays.
        with np.errstate(over="ignore", invalid="ignore"):
            squared_norm = sum(np.vdot(array, array) for array in self._method.state.values())
        if not np.isfinite(squared_norm):
            raise TrainingError(
                "Training diverged: the vectors are not finite. Lower "
                f"training.learning_rate, which is {self._settings.learning_rate:g}."
            )

    def _save_checkpoint(self) -> None:
        self._check_finite()
        trainer_state = json.dumps([self.step, self.history, self._get_elapsed_seconds()])
        with atomic_write(self._checkpoint_path) as stream:
            np.savez(stream, position=trainer_state, **self._method.state)  # type: ignore[arg-type]
        self._last_save_time = time.monotonic()

    def _load_checkpoint(self) -> None:
        with np.load(self._checkpoint_path) as arrays:
            for name, array in self._method.state.items():
                array[:] = arrays[name]
            trainer_state = json.loads(str(arrays["position"]))
        self.step, self.history, self._resumed_seconds = trainer_state
        log.info("Resuming from step %s of %s.", f"{self.step:,}", f"{self._total_steps:,}")
