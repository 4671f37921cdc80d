"""The step count and the learning rate schedule of a run."""

import math
from dataclasses import dataclass, field

from dunnock.config.task_settings import TrainingSettings

MAX_EPOCHS_FOR_MIN_STEPS = 300
_REPLAN_FRACTIONS = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
"""Fractions of the time limit at which the total step count is estimated again."""


@dataclass
class Schedule:
    """Elapsed time affects only `plan`, so `plan` alone reproduces a time-limited run."""

    settings: TrainingSettings
    max_steps: int
    plan: list[tuple[int, int]] = field(default_factory=list)
    _last_replan: tuple[int, float] | None = None

    @classmethod
    def from_settings(cls, settings: TrainingSettings, steps_per_epoch: int) -> Schedule:
        min_steps = min(settings.min_steps, MAX_EPOCHS_FOR_MIN_STEPS * steps_per_epoch)
        steps = max(settings.epochs * steps_per_epoch, min_steps)
        return cls(settings, min(steps, settings.max_steps or steps), list(settings.plan))

    def get_total_steps(self, step: int) -> int:
        """Return the total number of steps as planned at `step`."""
        return next(
            (total for start_step, total in self.plan[::-1] if start_step <= step), self.max_steps
        )

    def get_rate_factor(self, step: int) -> float:
        """Return the multiplier of the peak learning rates at the zero-based `step`."""
        total_steps = self.get_total_steps(step)
        warmup = max(self.settings.warmup * total_steps, 1)
        decay_factors = {
            "linear": 1 - step / total_steps,
            "cosine": (1 + math.cos(math.pi * step / total_steps)) / 2,
            "inverse-sqrt": math.sqrt(warmup / (step + 1)),
            "constant": 1.0,
        }
        return min((step + 1) / warmup, decay_factors[self.settings.schedule])

    def update_plan(self, step: int, seconds: float) -> None:
        """Fit `plan` to the time limit, given that `step` steps have taken `seconds`."""
        if self.settings.minutes is None or self.settings.plan:
            return
        time_limit = 60 * self.settings.minutes
        if seconds >= time_limit:
            self.plan.append((step, step))
        # Exclude the first step, which compiles kernels.
        elif self._last_replan is None:
            self._last_replan = step, seconds
        elif any(
            self._last_replan[1] < fraction * time_limit <= seconds
            for fraction in _REPLAN_FRACTIONS
        ):
            steps_per_second = (step - self._last_replan[0]) / (seconds - self._last_replan[1])
            total_steps = min(step + int(steps_per_second * (time_limit - seconds)), self.max_steps)
            if total_steps != self.get_total_steps(step):
                self.plan.append((step, total_steps))
            self._last_replan = step, seconds
