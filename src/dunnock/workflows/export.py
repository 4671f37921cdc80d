"""Export a model's word vectors, or its network as standalone ONNX."""

from os import PathLike
from pathlib import Path
from typing import Any

from dunnock.core.errors import SettingsError, format_suggestion, require_modules
from dunnock.core.files import atomic_write, check_output
from dunnock.formats.word_vectors import has_binary_suffix, write_vectors
from dunnock.runtime.capabilities import WordVectorLookup
from dunnock.runtime.graph import StoredGraph
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import ModelFile
from dunnock.workflows.loading import ensure_model
from dunnock.workflows.output_kinds import EXPORT_KIND

FORMATS = ("word2vec", "glove", "onnx")


def export(
    model: Model[Any, Any] | str | PathLike[str],
    output: str | PathLike[str],
    *,
    to: str,
    force: bool = False,
) -> list[Path]:
    """Export `model` in the format `to`, and return the paths written.

    The word2vec format is binary if `output` ends in .bin. A network with several graphs gets one
    file per graph. An existing file that is not an export is replaced only with `force`.
    """
    if to not in FORMATS:
        raise SettingsError(f"There is no format {to!r}. {format_suggestion(to, FORMATS)}")
    loaded = ensure_model(model)
    file, output = loaded.file, Path(output)
    if str(output) == "-":
        raise SettingsError(
            "An export cannot be written to standard output. Set output (-o) to a file path."
        )
    if not force:
        file.manifest.check_not_training_data(output)
    if to == "onnx":
        paths = _get_graph_paths(file, output)
        _check_outputs(paths, model, force=force)
        for path, graph in zip(paths, file.graphs.values(), strict=True):
            with atomic_write(path) as stream:
                stream.write(_embed_weights(graph, file))
        return paths
    if not isinstance(loaded, WordVectorLookup):
        raise SettingsError(
            f"to={to!r} (--to {to}) is for word vectors, not a {file.manifest.task} model."
        )
    if to == "glove" and has_binary_suffix(output):
        raise SettingsError(
            "The GloVe format is text only. Set output (-o) to a .txt file, or set "
            "to='word2vec' (--to word2vec)."
        )
    _check_outputs([output], model, force=force)
    table = loaded.table
    write_vectors(
        output, table.iter_entries(), (table.size, table.width), has_header=to == "word2vec"
    )
    return [output]


def _check_outputs(paths: list[Path], model: object, *, force: bool) -> None:
    for path in paths:
        check_output(path, [model], EXPORT_KIND, force=force)
        if path.suffix.lower() == ".dunnock":
            raise SettingsError(
                f"An export is no model file. Change the .dunnock suffix of {path}."
            )


def _get_graph_paths(file: ModelFile, output: Path) -> list[Path]:
    if not file.graphs:
        subject = "A cascade" if file.members else "This model consists of lookup tables and"
        raise SettingsError(f"{subject} has no ONNX graph. Export one that has a network.")
    require_modules("onnx", extra="train", purpose="to='onnx' (--to onnx)")
    has_multiple_graphs = len(file.graphs) > 1
    return [
        output.with_stem(f"{output.stem}-{name}") if has_multiple_graphs else output
        for name in file.graphs
    ]


def _embed_weights(graph: StoredGraph, file: ModelFile) -> bytes:
    import onnx

    onnx_model = onnx.load_from_string(graph.onnx)
    for weight in onnx_model.graph.initializer:
        if weight.name in graph.weights:
            weight.CopyFrom(onnx.numpy_helper.from_array(file.arrays[weight.name], weight.name))
    return bytes(onnx_model.SerializeToString())
