"""The search space, from a preset's or the user's `[search]` tables."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from dunnock.core.errors import SettingsError
from dunnock.core.settings import flatten_settings

FlatSettings = dict[str, Any]
"""Setting values by dotted key."""
_RANGE_KEYS = {"low", "high", "log", "step"}


@dataclass(frozen=True)
class CategoricalDimension:
    options: tuple[Any, ...]

    def to_distribution(self) -> BaseDistribution:
        return CategoricalDistribution(self.options)

    def contains(self, value: Any) -> bool:
        return value in self.options

    def round_value(self, value: Any) -> Any:
        return value


@dataclass(frozen=True)
class NumericDimension:
    """A numeric range. It is an integer range if `low`, `high` and `step` are integers."""

    low: Any
    high: Any
    log: bool = False
    step: Any = None

    @property
    def options(self) -> tuple[Any, ...]:
        return self.low, self.high

    @property
    def is_integer(self) -> bool:
        return all(isinstance(value, int) for value in (self.low, self.high, self.step or 1))

    def to_distribution(self) -> BaseDistribution:
        if self.is_integer:
            return IntDistribution(self.low, self.high, self.log, self.step or 1)
        return FloatDistribution(self.low, self.high, self.log, self.step)

    def contains(self, value: Any) -> bool:
        return isinstance(value, int | float) and math.isclose(value, self._snap_to_grid(value))

    def round_value(self, value: float) -> Any:
        """Round to the grid, or to three significant digits, the most that a search can resolve."""
        return self._snap_to_grid(value if self.is_integer or self.step else float(f"{value:.3g}"))

    def normalize(self, value: float) -> float:
        """Map `value` to [0, 1], where 0 is `low` and 1 is `high`."""
        scale = math.log if self.log else float
        return (scale(self._snap_to_grid(value)) - scale(self.low)) / (
            scale(self.high) - scale(self.low)
        )

    def denormalize(self, position: float) -> Any:
        if self.log:
            return self.round_value(self.low * (self.high / self.low) ** position)
        return self.round_value(self.low + (self.high - self.low) * position)

    def _snap_to_grid(self, value: float) -> Any:
        if step := self.step or self.is_integer:
            value = round(self.low + step * round((value - self.low) / step), 12)
        return min(max(value, self.low), self.high)


@dataclass(frozen=True)
class SearchSpace:
    dimensions: Mapping[str, CategoricalDimension | NumericDimension]
    initial_candidates: Sequence[FlatSettings] = ()
    """Candidates to try before any is sampled."""

    @classmethod
    def read(
        cls, tables: Sequence[Mapping[str, Any]], *, architecture: bool, fixed: Collection[str]
    ) -> SearchSpace:
        """Merge `tables`, later ones overriding by key. The keys in `fixed` are not searched."""
        specs: FlatSettings = {}
        initial_candidates: Any = []
        for table in tables:
            section = table.get("architecture", {}) if architecture else table
            if not isinstance(section, Mapping):
                raise SettingsError("search.architecture must be a table of settings.")
            initial_candidates = section.get("first", initial_candidates)
            specs |= _flatten_table(
                {
                    key: value
                    for key, value in section.items()
                    if key not in ("architecture", "first")
                }
            )
        if not isinstance(initial_candidates, list) or not all(
            isinstance(candidate, Mapping) for candidate in initial_candidates
        ):
            raise SettingsError("`first` must be a list of tables, as [[search.first]] makes.")
        candidates = [
            {key: value for key, value in flatten_settings(candidate) if key not in fixed}
            for candidate in initial_candidates
        ]
        if any("held_out" in keys for keys in (specs, *candidates)):
            raise SettingsError("held_out cannot be searched: trials must share their dev data.")
        searched = {key: value for key, value in specs.items() if value != [] and key not in fixed}
        return cls(
            {key: _parse_dimension(key, value) for key, value in searched.items()}, candidates
        )

    def generate_boundary_values(self) -> Iterator[FlatSettings]:
        """Yield the initial candidates, and every option and range endpoint, for validation."""
        yield from self.initial_candidates
        for key, dimension in self.dimensions.items():
            yield from ({key: option} for option in dimension.options)

    def with_defaults(self, default: FlatSettings) -> SearchSpace:
        """Add the default's value to each list of choices."""
        widened = {
            key: CategoricalDimension((*dimension.options, default[key]))
            for key, dimension in self.dimensions.items()
            if isinstance(dimension, CategoricalDimension)
            and key in default
            and not dimension.contains(default[key])
        }
        return SearchSpace({**self.dimensions, **widened}, self.initial_candidates)


def diff_settings(values: FlatSettings, default: FlatSettings) -> FlatSettings:
    return {key: value for key, value in values.items() if value != default.get(key)}


def _flatten_table(table: Mapping[str, Any], prefix: str = "") -> FlatSettings:
    specs: FlatSettings = {}
    for key, value in table.items():
        is_section = isinstance(value, Mapping) and _RANGE_KEYS.isdisjoint(value)
        specs |= _flatten_table(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return specs


def _parse_dimension(key: str, spec: Any) -> CategoricalDimension | NumericDimension:
    if isinstance(spec, list | tuple) and all(
        isinstance(value, str | int | float) for value in spec
    ):
        return CategoricalDimension(tuple(spec))
    if not isinstance(spec, Mapping) or not {"low", "high"} <= spec.keys() <= _RANGE_KEYS:
        raise SettingsError(
            f"Cannot search {key} over {spec!r}. Give a list of choices, or a range such as "
            "{ low = 1, high = 8 }, which may also have `step` or `log = true`."
        )
    dimension = NumericDimension(**spec)
    numbers = dimension.low, dimension.high, 1 if dimension.step is None else dimension.step
    if not all(type(value) in (int, float) and math.isfinite(value) for value in numbers):
        problem = "low, high and step must be numbers"
    elif dimension.low >= dimension.high:
        problem = "low must be below high"
    elif dimension.log and (dimension.low <= 0 or dimension.step is not None):
        problem = "a log range must start above 0, and have no step"
    elif numbers[2] <= 0 or (
        dimension.step
        and abs(math.remainder(dimension.high - dimension.low, dimension.step)) > 1e-9
    ):
        problem = "step must be positive and divide high - low"
    else:
        return dimension
    raise SettingsError(f"Cannot search {key} over {dict(spec)}: {problem}.")
