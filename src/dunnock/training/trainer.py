"""The training loop shared by all tasks."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dunnock.config.task_settings import TrainingSettings
from dunnock.core.errors import TrainingError
from dunnock.core.messages import log
from dunnock.core.progress import progress_bar
from dunnock.training.batch_scheduler import BatchScheduler, ShardLoader
from dunnock.training.checkpoint import save_checkpoint, unpack_checkpoint
from dunnock.training.distributed import ProcessGroup
from dunnock.training.hardware import choose_device, retain_freed_memory, use_mixed_precision
from dunnock.training.learner import Learner
from dunnock.training.optimizer import Optimizer
from dunnock.training.schedule import Schedule

AVERAGING_INTERVAL = 8
LOSS_LOG_COUNT = 50
"""The number of loss entries logged per run. They are flushed at most once a second."""
DIVERGENCE_RATIO = 200
"""Training has diverged when the mean loss exceeds this multiple of the first loss."""
MAX_PENDING_LOSSES = 32
"""Reading a loss synchronizes with the GPU, so there the losses of this many steps are queued."""


@dataclass
class TrainerState:
    """The progress of a run, as stored in checkpoints."""

    step: int = 0
    epoch: int = 0
    """The pass index (an epoch unless data is sharded). `batch` counts its completed steps."""
    batch: int = 0
    seconds: float = 0.0
    first_loss: float = 0.0
    loss: float = 0.0
    """A running mean."""
    evaluations: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    best_score: float = -1.0
    best_step: int = 0
    since_best: int = 0


class Trainer:
    """Trains a learner's network. An interrupted run resumes from its checkpoint exactly."""

    def __init__(
        self,
        learner: Learner,
        settings: TrainingSettings,
        *,
        seed: int,
        checkpoint_path: Path,
        shards: ShardLoader | None = None,
    ) -> None:
        self._learner, self._settings = learner, settings
        self._seed, self._checkpoint_path = seed, checkpoint_path
        self.device = choose_device(settings)
        weights = learner.network.to(self.device).named_parameters()
        self._weights = {name: weight for name, weight in weights if weight.requires_grad}
        self._process_group = process_group = ProcessGroup()
        self.optimizer = Optimizer(learner.network, settings, process_group)
        self._batch_scheduler = BatchScheduler(
            learner, seed, settings.accumulate * process_group.world_size, shards
        )
        self.schedule = Schedule.from_settings(
            settings, self._batch_scheduler.count_steps_per_epoch()
        )
        self.state = TrainerState(seconds=learner.setup_seconds)
        self._pending_losses: list[Tensor] = []
        self._averaged_weights = _clone_weights(self._weights) if settings.average else {}
        self._best_weights: dict[str, Tensor] = {}
        has_checkpoint = process_group.is_main_process and checkpoint_path.exists()
        if checkpoint_data := process_group.broadcast_bytes(
            checkpoint_path.read_bytes() if has_checkpoint else b""
        ):
            self._restore_checkpoint(unpack_checkpoint(checkpoint_data))
        for weight in self._weights.values() if process_group.world_size > 1 else ():
            # Initialization may round differently per host.
            process_group.broadcast_weight(weight)

    def run_worker(self) -> None:
        """On worker ranks, run each step that rank 0 broadcasts until it stops."""
        batches = self._iterate_steps()
        self._learner.network.train()
        with retain_freed_memory():
            while (step_arguments := self._process_group.broadcast()) is not None:
                self._run_step(next(batches), *step_arguments)

    def run(
        self,
        evaluate: Callable[[], float] | None,
        log_metrics: Callable[[list[dict[str, Any]]], None],
        stop_fraction: float = 1.0,
    ) -> None:
        """Train for `stop_fraction` of the schedule, then load the best weights into the network.

        `evaluate` returns the dev score. `log_metrics` receives all metrics so far.
        """
        state, batches = self.state, self._iterate_steps()
        start, last_saved, last_logged = (
            time.monotonic() - state.seconds,
            state.seconds,
            state.seconds,
        )
        self._learner.network.train()
        with progress_bar("Training") as update_progress, retain_freed_memory():
            while (
                state.step < stop_fraction * self.schedule.get_total_steps(state.step)
                and not self._should_stop_early()
            ):
                self._run_main_step(next(batches))
                state.seconds = time.monotonic() - start
                self.schedule.update_plan(state.step, state.seconds)
                total_steps = self.schedule.get_total_steps(state.step)
                update_progress(state.step, stop_fraction * total_steps, f"loss {state.loss:.3f}")
                due_count = state.step * self._settings.evaluations // total_steps
                is_due, state.evaluations = (
                    due_count > state.evaluations,
                    max(due_count, state.evaluations),
                )
                if is_due or state.step % max(total_steps // LOSS_LOG_COUNT, 1) == 0:
                    state.history.append(self._compute_metrics(evaluate if is_due else None))
                    if is_due or state.seconds - last_logged >= 1:
                        log_metrics(state.history)
                        last_logged = state.seconds
                if state.seconds - last_saved >= self._settings.checkpoint_seconds:
                    self._save_checkpoint()
                    last_saved = state.seconds
        self._process_group.broadcast(None)
        self._read_losses()
        self._check_weights()
        _assign_weights(self._weights, self._best_weights or self._averaged_weights)
        self._learner.network.eval().cpu()

    def _iterate_steps(self) -> Iterator[Any]:
        state = self.state
        for state.epoch in count(state.epoch):  # noqa: B020
            batches = self._batch_scheduler.create_steps(state.epoch)
            while state.batch < len(batches):
                state.batch += 1
                yield batches[state.batch - 1]
            state.batch = 0

    def _run_step(self, batches: list[Any], rate_factor: float, progress: float) -> Tensor:
        def compute_loss(index: int) -> Tensor:
            # Seed per batch, so dropout is independent of the rank.
            if len(batches) > 1:
                entropy = [self._seed, self.state.step, index]
                self._get_generator().manual_seed(
                    int(np.random.default_rng(entropy).integers(2**63))
                )
            return self._learner.compute_loss(batches[index])

        self._learner.progress = progress
        batch_indices = range(
            self._process_group.rank, len(batches), self._process_group.world_size
        )
        mean_loss = self.optimizer.compute_gradients(
            [partial(compute_loss, index) for index in batch_indices]
        )
        self.optimizer.update_weights(rate_factor)
        self.state.step += 1
        return mean_loss

    def _run_main_step(self, batches: list[Any]) -> None:
        state = self.state
        step_arguments = (
            self.schedule.get_rate_factor(state.step),
            state.step / self.schedule.get_total_steps(state.step),
        )
        self._pending_losses.append(
            self._run_step(batches, *self._process_group.broadcast(step_arguments))
        )
        if self.device.type == "cpu" or len(self._pending_losses) >= MAX_PENDING_LOSSES:
            self._read_losses()
        if self._averaged_weights:
            self._update_average()

    def _read_losses(self) -> None:
        """Add the pending losses to the running mean, and raise an error if they diverge."""
        state, losses, self._pending_losses = self.state, self._pending_losses, []
        for step, loss in enumerate(map(float, losses), state.step - len(losses) + 1):
            state.first_loss = state.first_loss or loss
            state.loss += (loss - state.loss) / min(step, 50)
            if not math.isfinite(loss) or state.loss > DIVERGENCE_RATIO * max(state.first_loss, 1):
                raise self._create_divergence_error(f"the loss is {loss:.3g}")

    def _update_average(self) -> None:
        """Update the moving average of weights, only every few steps because tables are large."""
        step, length = self.state.step, self.schedule.get_total_steps(self.state.step)
        if step % AVERAGING_INTERVAL == 0 or step >= length:
            window = min(self._settings.average * length, step / 2)
            weights = [weight.detach() for weight in self._weights.values()]
            averages = list(self._averaged_weights.values())
            torch._foreach_lerp_(averages, weights, min(AVERAGING_INTERVAL / window, 1))

    def _compute_metrics(self, evaluate: Callable[[], float] | None) -> dict[str, Any]:
        self._read_losses()
        state = self.state
        epoch = self._batch_scheduler.get_epoch(state.epoch) + 1
        metrics = {"step": state.step, "epoch": epoch, "seconds": state.seconds, "loss": state.loss}
        if evaluate is None:
            return metrics
        self._check_weights()
        with self._use_inference_weights():
            dev_score = evaluate()
            state.since_best += 1
            if dev_score >= state.best_score:
                state.best_score, state.best_step, state.since_best = dev_score, state.step, 0
                self._best_weights = _clone_weights(self._weights)
        formatted_score = self._learner.format_score(dev_score)
        log.info(
            "Step %d, epoch %d: loss %.3f, dev %s", state.step, epoch, state.loss, formatted_score
        )
        return metrics | {"dev": dev_score}

    @contextmanager
    def _use_inference_weights(self) -> Iterator[None]:
        """Temporarily load the averaged weights and switch to eval mode."""
        training_weights = _clone_weights(self._weights) if self._averaged_weights else {}
        _assign_weights(self._weights, self._averaged_weights)
        self._learner.network.eval()
        precision = self.optimizer.precision if self._learner.is_large else "float32"
        with use_mixed_precision(self.device, precision):
            yield
        self._learner.network.train()
        _assign_weights(self._weights, training_weights)

    def _should_stop_early(self) -> bool:
        return 0 < self._settings.patience <= self.state.since_best

    def _check_weights(self) -> None:
        if not all(weight.detach().sum().isfinite() for weight in self._weights.values()):
            raise self._create_divergence_error("some weights are not finite")

    def _create_divergence_error(self, reason: str) -> TrainingError:
        checkpoint_hint = (
            f" The last good checkpoint is {self._checkpoint_path}."
            * self._checkpoint_path.exists()
        )
        return TrainingError(
            f"Training diverged at step {self.state.step}: {reason}. Lower "
            f"training.learning_rate (now {self._settings.learning_rate:g}) or "
            f"training.embedding_rate (now {self._settings.embedding_rate:g}).{checkpoint_hint}"
        )

    def _save_checkpoint(self) -> None:
        self._read_losses()
        self._check_weights()
        state = {
            "position": asdict(self.state),
            "plan": self.schedule.plan,
            "weights": self._weights,
            "average": self._averaged_weights,
            "best": self._best_weights,
            "optimizer": self.optimizer.state_dict(),
            "random": self._get_generator().get_state(),
        }
        save_checkpoint(self._checkpoint_path, state)

    def _restore_checkpoint(self, state: dict[str, Any]) -> None:
        self.state = TrainerState(**state["position"])
        self.schedule.plan = [(start_step, total) for start_step, total in state["plan"]]
        _assign_weights(self._weights, state["weights"])
        _assign_weights(self._averaged_weights, state["average"])
        self._best_weights = state["best"]
        self.optimizer.load_state_dict(state["optimizer"])
        self._get_generator().set_state(state["random"])
        log.info("Resuming from step %d of %s.", self.state.step, self._checkpoint_path.parent)

    def _get_generator(self) -> torch.Generator:
        if self.device.type == "cpu":
            return torch.default_generator
        return torch.cuda.default_generators[self.device.index or 0]


def _clone_weights(weights: dict[str, Any]) -> dict[str, Tensor]:
    return {name: weight.detach().clone() for name, weight in weights.items()}


def _assign_weights(weights: dict[str, Any], values: dict[str, Tensor]) -> None:
    for name, value in values.items():
        weights[name].detach().copy_(value)
