"""The description of a network to export, whether it was trained here or is pretrained."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from dunnock.core.arrays import Arrays
from dunnock.runtime.graph import NETWORK, Graph


@dataclass(frozen=True)
class GraphSpec:
    """The inputs of one graph. Their names are the keyword arguments of the network's method."""

    sample_inputs: Arrays
    """The inputs for tracing. Avoid size 1 on a dynamic axis: broadcasting may specialize it."""
    dynamic_axes: Mapping[str, Collection[int]] = field(default_factory=dict)
    """The axes that may vary in size, by input name. All axes of an unlisted input may vary."""

    def __post_init__(self) -> None:
        for name, axes in self.dynamic_axes.items():
            if name not in self.sample_inputs:
                raise ValueError(f"dynamic_axes names {name!r}, which is not in sample_inputs.")
            rank = self.sample_inputs[name].ndim
            if not all(0 <= axis < rank for axis in axes):
                raise ValueError(f"dynamic_axes[{name!r}] is {axes}, but its rank is {rank}.")


@dataclass(frozen=True)
class ExportSpec:
    """A network on the CPU, and what tracing, calibration and the parity check need."""

    network: nn.Module
    graphs: Mapping[str, GraphSpec]
    """By graph name: `NETWORK` is `forward`, and any other name is a method of `network`. Each
    takes named tensors and returns a dict of tensors."""
    feed_calibration_inputs: Callable[[Graph], object] | None = None
    """Calls the given graph on representative inputs, for calibration and the parity check. It is
    a function because a decoder's inputs depend on its earlier outputs. If None, the sample inputs
    are used."""
    uses_static_quantization: bool = False
    """Whether layer inputs have bounded ranges, so that int8 can use fixed activation scales."""
    smoothing_width: int | None = None
    """The hidden size of a transformer whose states have outlier columns, to apply SmoothQuant.
    It is inferred for a `PretrainedEncoder`. Static quantization does not use it."""
    stores_unused_arrays: bool = False
    """Whether to store the arrays that no graph refers to, for kernels and for fine-tuning."""

    def run_samples(self, graph: Graph) -> None:
        """Call `graph` on the sample inputs of each graph."""
        for graph_name, graph_spec in self.graphs.items():
            graph(graph_spec.sample_inputs, graph_name)

    def run_calibration(self, graph: Graph) -> None:
        """Call `graph` on the calibration inputs."""
        (self.feed_calibration_inputs or self.run_samples)(graph)


def get_graph_function(network: nn.Module, graph_name: str) -> Callable[..., dict[str, Tensor]]:
    return network if graph_name == NETWORK else getattr(network, graph_name)


def run_as_graph(network: nn.Module, inputs: Arrays, graph_name: str = NETWORK) -> Arrays:
    """Run `network` through the `Graph` interface of a loaded model."""
    device = next((parameter.device for parameter in network.parameters()), None)
    tensors = {name: torch.as_tensor(array, device=device) for name, array in inputs.items()}
    with torch.no_grad():
        outputs = get_graph_function(network, graph_name)(**tensors)
    return {
        name: (output.float() if output.is_floating_point() else output)
        .contiguous()
        .numpy(force=True)
        for name, output in outputs.items()
    }


def get_state_arrays(network: nn.Module) -> Arrays:
    """Return the weights and buffers as arrays, keyed by their `state_dict` names."""
    return {name: value.numpy(force=True) for name, value in network.state_dict().items()}
