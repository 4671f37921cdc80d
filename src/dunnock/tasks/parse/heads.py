"""Load the output layers and validate their shapes, which the kernels do not check."""

import numpy as np

from dunnock.core.arrays import Arrays, lengths_to_offsets
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.weights import dequantize
from dunnock.tasks.parse.decoder import TagHeads
from dunnock.tasks.parse.step import CHILD_FEATURES, FIRST_LABEL_ROW, LinearWeights, ParserWeights
from dunnock.tasks.parse.transitions import MAX_PARTS, MOVE_COUNT


def count_categorical_rows(label_count: int) -> int:
    return FIRST_LABEL_ROW + (label_count + 1) * CHILD_FEATURES


def index_upos(tags: list[str]) -> tuple[list[str], list[int]]:
    """Return the parts of speech in the sorted `tags`, and each tag's index into that list."""
    upos_per_tag = [tag.partition("\t")[0] for tag in tags]
    names = list(dict.fromkeys(upos_per_tag))
    return names, list(map(names.index, upos_per_tag))


def load_heads(arrays: Arrays, manifest: Manifest) -> tuple[ParserWeights, TagHeads]:
    labels, details = manifest.labels, manifest.details
    categorical_table = dequantize(arrays, "facts.weight")

    def load_layer(name: str, class_count: int) -> LinearWeights:
        layer = LinearWeights(dequantize(arrays, f"{name}.weight"), arrays[f"{name}.bias"].copy())
        if (layer.weight.shape, layer.bias.shape) != (
            (class_count, categorical_table.shape[1]),
            (class_count,),
        ):
            raise ValueError(
                f"layer {name!r} has weight shape {layer.weight.shape} and bias shape "
                f"{layer.bias.shape}; expected {(class_count, categorical_table.shape[1])} "
                f"and {(class_count,)}"
            )
        return layer

    max_parts = details["most_parts"]
    if (
        len(categorical_table) != count_categorical_rows(len(labels))
        or len(labels) < 2
        or not 1 <= max_parts <= MAX_PARTS
    ):
        raise ValueError(
            f"inconsistent parser: facts.weight has {len(categorical_table)} rows (expected "
            f"{count_categorical_rows(len(labels))}), there are {len(labels)} labels "
            f"(expected at least 2), and details.most_parts is {max_parts} (expected 1 to "
            f"{MAX_PARTS})"
        )
    names, upos_ids = index_upos(details["tags"])
    move_layer, label_layer = load_layer("moves", MOVE_COUNT), load_layer("labels", 2 * len(labels))
    tag_layers = (
        load_layer("upos", len(names)),
        load_layer("tags", len(upos_ids)),
        lengths_to_offsets(np.bincount(upos_ids)),
    )
    return ParserWeights(
        categorical_table, move_layer, label_layer, labels.index(details["root"]), max_parts
    ), TagHeads(*tag_layers)
