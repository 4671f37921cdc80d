"""Calibration of activation ranges and SmoothQuant factors for int8 quantization."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dunnock.core.arrays import Arrays
from dunnock.nn.pretrained import PretrainedEncoder

RANGE_MARGIN = 1.1
"""Widens the calibrated range, because other texts slightly exceed that of the sample."""


def compute_column_factors(
    network: nn.Module, run_sample: Callable[[], object], width: int | None = None
) -> Arrays:
    """Return input column factors by weight name. `run_sample` runs the network on real inputs.

    A few columns of a pretrained encoder's states are twenty times larger than the rest, which
    would then quantize to almost zero. Half of that ratio, on a log scale, moves from the inputs to
    the weights (Xiao et al. 2023). The states have `width` columns, by default those of the
    `PretrainedEncoder` in `network`.
    """
    widths = (module.width for module in network.modules() if isinstance(module, PretrainedEncoder))
    if (width := width or next(widths, None)) is None:
        return {}
    # Skip the expanded feed-forward inputs: their outliers vary by text, so fixed factors hurt.
    peaks = {
        name: torch.maximum(-low, high)
        for name, (low, high) in _measure_input_extremes(network, run_sample).items()
        if width <= len(low) < 2 * width
    }
    peak_ratios = {name: peak / peak.median().clamp(min=1e-6) for name, peak in peaks.items()}
    return {
        name: ratio.clamp(min=1).rsqrt().numpy(force=True) for name, ratio in peak_ratios.items()
    }


def compute_input_ranges(
    network: nn.Module, run_sample: Callable[[], object]
) -> dict[str, tuple[float, float]]:
    """Return, by weight name, a range that contains the layer's inputs and 0."""
    return {
        name: (RANGE_MARGIN * min(low.min().item(), 0), RANGE_MARGIN * max(high.max().item(), 0))
        for name, (low, high) in _measure_input_extremes(network, run_sample).items()
    }


def _measure_input_extremes(
    network: nn.Module, run_sample: Callable[[], object]
) -> dict[str, tuple[Tensor, Tensor]]:
    """Return the per-column minimum and maximum input of each linear layer."""
    names = {id(weight): name for name, weight in network.named_parameters()}
    extremes: dict[str, tuple[Tensor, Tensor]] = {}

    class RangeObserver(TorchFunctionMode):
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if function is nn.functional.linear and (name := names.get(id(args[1]))):
                x = args[0].flatten(0, -2).float()
                low, high = x.amin(dim=0), x.amax(dim=0)
                lowest, highest = extremes.get(name, (low, high))
                extremes[name] = torch.minimum(low, lowest), torch.maximum(high, highest)
            return function(*args, **kwargs or {})

    with RangeObserver():
        run_sample()
    return extremes
