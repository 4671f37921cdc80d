"""The interface between a task and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dunnock.config.task_settings import TrainingSettings
from dunnock.core.arrays import Array, Arrays, Ints
from dunnock.core.errors import TrainingError
from dunnock.nn.pretrained import PretrainedEncoder
from dunnock.quantization.export_spec import (
    ExportSpec,
    GraphSpec,
    get_graph_function,
    get_state_arrays,
    run_as_graph,
)
from dunnock.runtime.graph import NETWORK, Graph
from dunnock.text.ranges import batch_by_length


class Learner(ABC):
    """A network and its training examples.

    Like its exported graph, the network takes named tensors and returns a dict of tensors.
    """

    network: nn.Module
    uses_static_quantization = False
    """See `ExportSpec.uses_static_quantization`."""
    setup_seconds = 0.0
    """Training time before the first step. It counts towards `training.minutes`."""
    progress = 0.0
    """The fraction of steps completed, for learners whose objective changes during training."""

    def study(self, examples: Sequence[Any]) -> None:
        """Replace the training examples with `examples`, keeping the features and the network."""
        raise TrainingError(
            "This task does not support streaming. Increase the setting stream_above."
        )

    @abstractmethod
    def create_batches(self, rng: np.random.Generator) -> Sequence[Any]:
        """Return the batches of one epoch. Each is passed to `compute_loss` in order."""

    @abstractmethod
    def compute_loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def get_sample_inputs(self) -> Arrays | None:
        """Return inputs for tracing, or None if inference uses a kernel instead of a graph."""

    def get_export_inputs(self) -> dict[str, Arrays]:
        """Return tracing inputs by graph name. Extra graphs are named after network methods."""
        inputs = self.get_sample_inputs()
        return {} if inputs is None else {NETWORK: inputs}

    def create_export_spec(self, feed_calibration_inputs: Callable[[Graph], object]) -> ExportSpec:
        return ExportSpec(
            self.network,
            {name: GraphSpec(inputs) for name, inputs in self.get_export_inputs().items()},
            feed_calibration_inputs,
            uses_static_quantization=self.uses_static_quantization,
            stores_unused_arrays=True,
        )

    def format_score(self, objective: float) -> str:
        return f"{objective:.2%}"

    def finalize(self) -> None:  # noqa: B027
        """Convert the trained network to the form that is saved."""

    @property
    def is_large(self) -> bool:
        """Whether the network is large enough to benefit from evaluation in 16-bit precision."""
        return any(isinstance(module, PretrainedEncoder) for module in self.network.modules())

    def to_tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=next(self.network.parameters()).device)

    def to_tensors(self, arrays: Arrays) -> dict[str, Tensor]:
        return {name: self.to_tensor(array) for name, array in arrays.items()}

    def run_network(self, inputs: Arrays, graph_name: str = NETWORK) -> dict[str, Tensor]:
        return get_graph_function(self.network, graph_name)(**self.to_tensors(inputs))

    def run_as_graph(self, inputs: Arrays, graph_name: str = NETWORK) -> Arrays:
        return run_as_graph(self.network, inputs, graph_name)

    def get_arrays(self) -> Arrays:
        return get_state_arrays(self.network)


def create_shuffled_batches(
    lengths: Ints,
    settings: TrainingSettings,
    rng: np.random.Generator,
    tie_breakers: Array | None = None,
) -> list[Ints]:
    """Return random batches of indices, bucketed by approximate length.

    With `tie_breakers` in [-1/4, 1/4], sort by exact length and then approximately by them.
    """
    noise = rng.uniform(0.9, 1.1, len(lengths))
    order = np.argsort(lengths * noise if tie_breakers is None else lengths + tie_breakers + noise)
    groups = batch_by_length(lengths, settings.batch_pieces, settings.batch_size, order)
    return [groups[i] for i in rng.permutation(len(groups))]
