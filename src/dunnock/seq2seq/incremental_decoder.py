"""An incremental decoder over a network's exported `start`, `step` and `head` graphs."""

import numpy as np

from dunnock.core.arrays import Arrays, Floats, Ints
from dunnock.core.jit import kernel
from dunnock.runtime.graph import Graph


class GraphIncrementalDecoder:
    def __init__(self, graph: Graph, inputs: Arrays) -> None:
        self._graph = graph
        initial_state = graph(inputs, "start")
        self.constants = {
            name: array for name, array in initial_state.items() if name.startswith("source.")
        }
        """Arrays with one row per active sentence, constant across steps."""
        self._cache = {
            name: array for name, array in initial_state.items() if name.startswith("past.")
        }
        self._next_names = {name: name.replace("past", "next") for name in self._cache}
        self._position = np.zeros(1, np.int64)
        self.outputs: Arrays = {}
        """The outputs of the last step."""

    def to_input_ids(self, token_ids: Ints) -> Ints:
        """Map the search's `token_ids` to the network's input. The default is the identity."""
        return token_ids

    def step(self, token_ids: Ints) -> Floats:
        inputs = {"units": self.to_input_ids(token_ids), "position": self._position}
        self.outputs = self._graph(inputs | self.constants | self._cache, "step")
        self._position = self._position + 1
        return self.score_states(self.outputs["states"])

    def score_states(self, states: Floats) -> Floats:
        return self._graph({"states": states}, "head")["log_probabilities"]

    def reorder(self, active_rows: Ints, parent_beams: Ints) -> None:
        sentence_count, beam = self.outputs["states"].shape[:2]
        is_same_size = beam == parent_beams.shape[1]
        for name, next_name in self._next_names.items():
            cache = self.outputs[next_name]
            if is_same_size:
                _reorder_cache(cache.reshape(sentence_count, beam, -1), active_rows, parent_beams)
            self._cache[name] = (
                cache[: len(active_rows)]
                if is_same_size
                else cache[active_rows[:, None], parent_beams]
            )
        if len(active_rows) < sentence_count:
            moved = np.flatnonzero(active_rows != np.arange(len(active_rows)))
            for name, array in self.constants.items():
                array[moved] = array[active_rows[moved]]
                self.constants[name] = array[: len(active_rows)]


@kernel
def _reorder_cache(cache: Floats, active_rows: Ints, parent_beams: Ints) -> None:
    """Set `cache[row, beam] = cache[active_rows[row], parent_beams[row, beam]]` in place.

    No buffer is needed: the search keeps each surviving parent at its index, so no source entry is
    overwritten before it is read.
    """
    for row in range(len(active_rows)):
        for beam in range(parent_beams.shape[1]):
            if (active_rows[row], parent_beams[row, beam]) != (row, beam):
                destination, source = (
                    cache[row, beam],
                    cache[active_rows[row], parent_beams[row, beam]],
                )
                for i in range(len(destination)):
                    destination[i] = source[i]
