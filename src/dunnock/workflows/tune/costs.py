"""Model latency and size, and the user's limits on them."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from dunnock.core.errors import SettingsError
from dunnock.runtime.model import Model

ROUND_SECONDS = 0.05
"""The approximate time for which each model is measured per round."""


class Cost(NamedTuple):
    latency: float
    """Milliseconds per text."""
    size: float
    """Megabytes."""


class Limit(NamedTuple):
    amount: float
    is_relative: bool

    @classmethod
    def parse(cls, value: float | str | None, option: str, unit: str) -> Limit | None:
        if value is None:
            return None
        text = str(value).strip().lower()
        try:
            amount = float(text[:-1] if text.endswith("x") else text.removesuffix(unit.lower()))
        except ValueError:
            amount = math.nan
        if not 0 < amount < math.inf:
            raise SettingsError(
                f"{option} cannot be {value!r}. Use a number of {unit} above 0, or a multiple "
                "of the default model's value, such as 0.5x."
            )
        return cls(amount, text.endswith("x"))


class Limits(NamedTuple):
    latency: Limit | None
    size: Limit | None

    def resolve(self, default_cost: Cost) -> Cost:
        amounts = (
            limit.amount * (default_amount if limit.is_relative else 1) if limit else math.inf
            for limit, default_amount in zip(self, default_cost, strict=True)
        )
        return Cost(*amounts)


def compute_limit_ratio(cost: Cost, max_cost: Cost) -> float:
    """Return the largest ratio of `cost` to `max_cost`. Above 1, a limit is exceeded."""
    return max(amount / limit for amount, limit in zip(cost, max_cost, strict=True))


def measure_latencies(
    models: Sequence[Model[Any]], texts: Sequence[str], *, batched: bool, round_count: int = 5
) -> list[float]:
    """Return each single-threaded model's milliseconds per text, in its fastest round.

    Models are interleaved and timed by thread CPU time, so that system load affects them equally.
    """

    def measure_round(model: Model[Any]) -> float:
        start_time, pass_count = time.thread_time(), 0
        while (seconds := time.thread_time() - start_time) < ROUND_SECONDS / 2:
            list(model.pipe(texts) if batched else map(model, texts))
            pass_count += 1
        return 1000 * seconds / (pass_count * len(texts))

    round_latencies = [[measure_round(model) for model in models] for _ in range(round_count)]
    return [min(model_latencies) for model_latencies in zip(*round_latencies, strict=True)]


def choose_timing_sample_size(model: Model[Any], texts: Sequence[str]) -> int:
    """Return the number of leading `texts` that fill a timing round."""
    model(texts[0])
    start_time = time.thread_time()
    for count, text in enumerate(texts, 1):
        model(text)
        if count >= 10 and time.thread_time() - start_time > 2 * ROUND_SECONDS:
            break
    return count
