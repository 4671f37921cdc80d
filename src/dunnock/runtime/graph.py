"""A network as a function from named arrays to named arrays, run by ONNX Runtime."""

import hashlib
import os
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from dunnock.core.arrays import Arrays
from dunnock.core.errors import ModelFileError
from dunnock.core.forking import fork_guard
from dunnock.runtime.graph_rewrite import rewrite_pooling

NETWORK = "network"
"""The name of a network's only graph. An autoregressive network has several named graphs."""


class Graph(Protocol):
    def __call__(self, inputs: Arrays, graph_name: str = NETWORK, /) -> Arrays: ...


class StoredGraph(NamedTuple):
    """An ONNX graph that holds no weights, and the names of the arrays that it refers to."""

    onnx: bytes
    weights: list[str]


def memoize_graph(graph: Graph, max_bytes: int = 2**26) -> Graph:
    """Wrap `graph` with a cache of outputs, keyed by input and limited to `max_bytes`."""
    cache: dict[bytes, Arrays] = {}

    def run(inputs: Arrays, part: str = NETWORK) -> Arrays:
        nonlocal max_bytes
        if part != NETWORK:
            return graph(inputs, part)
        digest = hashlib.blake2b()
        for array in inputs.values():
            digest.update(repr(array.shape).encode() + array.tobytes())
        if (outputs := cache.get(digest.digest())) is None:
            outputs = graph(inputs)
            if (max_bytes := max_bytes - sum(array.nbytes for array in outputs.values())) > 0:
                cache[digest.digest()] = outputs
        return {name: array.copy() for name, array in outputs.items()}

    return run


def open_graphs(stored: Mapping[str, StoredGraph], arrays: Arrays) -> Graph | None:
    graphs = {name: OnnxGraph(graph, arrays) for name, graph in stored.items()}

    def run(inputs: Arrays, part: str = NETWORK) -> Arrays:
        return graphs[part](inputs)

    return run if graphs else None


class OnnxGraph:
    """A single-threaded ONNX Runtime session that runs on the calling thread."""

    def __init__(self, graph: StoredGraph, arrays: Arrays) -> None:
        # ONNX Runtime sends telemetry unless it is disabled before the import.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime  # Slow to import, and not needed by the n-gram classifier.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # It would cache a memory plan per batch shape.
        options.enable_mem_pattern = False
        # An ONNX graph can reference external files. No file exists under this path.
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.devnull
        )
        self._weights = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(arrays[name]) for name in graph.weights
        }
        options.add_external_initializers(list(self._weights), list(self._weights.values()))
        try:
            self._session = onnxruntime.InferenceSession(
                rewrite_pooling(graph.onnx),
                options,
                ["CPUExecutionProvider"],
                enable_fallback=False,
            )
        # ONNX Runtime's errors have no narrower base class.
        except Exception as error:
            raise ValueError(f"its graph cannot be loaded: {error}") from None
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]

    def __call__(self, inputs: Arrays) -> Arrays:
        try:
            feed = {name: inputs[name] for name in self._inputs}
            with fork_guard.lock:
                outputs = self._session.run(self._outputs, feed)
        except Exception as error:
            if isinstance(error, MemoryError) or "alloc" in str(error):
                raise
            raise ModelFileError(
                f"The model's graph does not run ({error!r}). Copy the file, or train it, again."
            ) from None
        return dict(zip(self._outputs, outputs, strict=True))
