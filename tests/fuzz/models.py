"""A stored model with one mutated entry predicts, or is rejected with a message.

Checksums would reject random bytes, so most mutations edit an entry and rebuild the archive.
"""

import json
import random
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

import dunnock

STORED = sorted((Path(__file__).parent.parent / "stored").glob("*.dunnock"))
TEXTS = ["", "My parcel from Oslo has n't arrived. Zebras, 3 of them!"]
_OPTIONS = {"classify": {"top_k": 2}, "vectors": {"top_k": 2}}
_VALUES = [None, True, -1, 0, 1, 2, 99, 10**9, 10**30, 0.5, "", "x", [], [0], ["x"], {}]


@cache
def _read_entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _mutate_value(tree, rng):
    if not tree:
        return
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if isinstance(tree[key], dict | list) and rng.random() < 0.8:
        _mutate_value(tree[key], rng)
    elif rng.random() < 0.25:
        del tree[key]
    else:
        tree[key] = rng.choice(_VALUES)


def _mutate_array(spec, data, rng):
    """Return the mutated bytes, and update the manifest's `spec` (dtype, shape) to match."""
    array = np.frombuffer(data, spec[0]).reshape(spec[1]).copy()
    strategy = rng.randrange(5) if array.size and array.ndim else 0
    if strategy == 0:
        array = array.astype(rng.choice(["int8", "int64", "float32"]))
    elif strategy == 1:
        array = rng.choice([array.T, array[None], array.ravel(), array[0, ...]])
    elif strategy == 2:
        axis = rng.randrange(array.ndim)
        size = array.shape[axis]
        array = array.take(range(rng.choice([0, 1, size - 1, size + 1])), axis, mode="wrap")
    else:
        edge_values = [np.nan, np.inf, 1e30] if spec[0] == "float32" else [-1, 0, 127, 2**40 + 120]
        index = rng.randrange(array.size) if strategy == 3 else slice(None)
        array.reshape(-1)[index] = np.array(rng.choice(edge_values)).astype(array.dtype)
    spec[:] = array.dtype.name, array.shape
    return array.tobytes()


def _flip_bits(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3) if data else 0):
        index = rng.randrange(-min(len(data), 2000), len(data))  # A zip's index is at its end.
        data[index] ^= 1 << rng.randrange(8)
    return bytes(data)


def write_mutated_model(source, path, rng):
    """Return the name of the mutated part."""
    entries, strategy = dict(_read_entries(source)), rng.random()
    if strategy < 0.05:
        path.write_bytes(_flip_bits(source.read_bytes(), rng))
        return "the zip"
    name = rng.choice([name for name in entries if name.endswith("manifest.json")])
    manifest, prefix = json.loads(entries[name]), name.removesuffix("manifest.json")
    if strategy < 0.5 or not manifest["arrays"]:
        part = rng.choice(["", "settings", "settings", "details", "calibration", "labels"])
        _mutate_value(manifest.get(part, manifest), rng)
    elif strategy < 0.95 or not manifest["graphs"]:
        # ONNX Runtime validates graph weights. The other arrays go to the Numba kernels.
        weights = {name for names in manifest["graphs"].values() for name in names}
        names = [name for name in manifest["arrays"] if name not in weights or strategy < 0.6]
        array_name = rng.choice(names or list(manifest["arrays"]))
        part = f"{prefix}arrays/{array_name}"
        entries[part] = _mutate_array(manifest["arrays"][array_name], entries[part], rng)
    else:
        part = f"{prefix}graphs/{rng.choice(list(manifest['graphs']))}.onnx"
        entries[part] = _flip_bits(entries[part], rng)
    entries[name] = json.dumps(manifest)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return part


def get_seeds():
    return [bytes([index, 0, 0]) for index in range(len(STORED))]


def check_input(data, directory):
    """The first byte selects the model, and all of `data` seeds the mutation."""
    path = directory / "changed.dunnock"
    path.unlink(missing_ok=True)  # The previous file may still be memory-mapped.
    with np.errstate(all="ignore"):
        write_mutated_model(STORED[sum(data[:1]) % len(STORED)], path, random.Random(data))
        try:
            model = dunnock.load(path, threads=1)
        except dunnock.DunnockError as error:
            # With NUMBA_BOUNDSCHECK=1, an out-of-bounds index in a kernel raises this.
            if "index is out of bounds" in str(error):
                raise
            return
        # Graphs and mapped vectors are validated only on use.
        with suppress(dunnock.DunnockError):
            for result in model.pipe(TEXTS, **_OPTIONS.get(model.task, {})):
                result.record()
