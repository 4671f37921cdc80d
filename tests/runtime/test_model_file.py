import json
import random
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import dunnock
from dunnock import ModelFileError
from dunnock.runtime.model_file import ModelFile


def rewrite_archive(source, path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old:
        entries = {name: old.read(name) for name in old.namelist()}
    manifest = json.loads(entries["manifest.json"])
    change(manifest, entries)
    entries["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, data in entries.items():
            new.writestr(name, data)
    return path


def test_weights_are_stored_once_aligned_and_in_8_bits(get_model_path):
    path = get_model_path("tag")
    file, content = ModelFile.read(path), path.read_bytes()
    weight = file.arrays["encoder.filters.1.weight"]
    assert weight.dtype == np.int8
    assert abs(weight).max() == 64
    assert content.count(weight.tobytes()) == 1
    assert content.index(weight.tobytes()) % 64 == 0
    graph = onnx.load_from_string(file.graphs["network"].onnx).graph
    assert not any(tensor.raw_data for tensor in graph.initializer)


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_file_contains_no_training_text_or_local_path(get_model_path, task):
    content = get_model_path(task).read_bytes()
    for private in (b"invoice", b"Cape Town", bytes(get_model_path(task).parent), b"site-packages"):
        assert private not in content


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, entries: manifest.update(format=99), "newer dunnock.*format 99"),
        (lambda manifest, entries: manifest.pop("task"), "damaged"),
        (lambda manifest, entries: entries.pop("arrays/bias"), "damaged"),
        (lambda manifest, entries: manifest["arrays"].update(bias=["object", [3]]), "damaged"),
        (
            lambda manifest, entries: manifest["arrays"].update(bias=["float32", [10**12]]),
            "damaged",
        ),
        (
            lambda manifest, entries: manifest["arrays"]["table.weight"][1].reverse(),
            "damaged.*differ in size",
        ),
        (lambda manifest, entries: manifest["labels"].pop(), "damaged"),
        (
            lambda manifest, entries: entries.update(
                {"arrays/bias": b"\xff" * len(entries["arrays/bias"])}
            ),
            "out of range",
        ),
        (lambda manifest, entries: manifest["calibration"].update(rivalry=[]), "damaged"),
    ],
)
def test_inconsistent_entries_are_rejected(get_model_path, tmp_path, change, message):
    with pytest.raises(ModelFileError, match=message):
        dunnock.load(rewrite_archive(get_model_path("classify"), tmp_path / "odd", change))


@pytest.mark.parametrize("name", ["key_rows", "ngram_keys", "lengths"])
def test_mapped_vectors_require_integer_indices(name, tmp_path):
    def convert_to_float(manifest, entries):
        manifest["arrays"][name][0] = "float32"
        entries[f"arrays/{name}"] = np.ones(manifest["arrays"][name][1], np.float32).tobytes()

    stored = Path(__file__).parent.parent / "stored/format-1-vectors-subword.dunnock"
    with pytest.raises(ModelFileError, match="do not fit"):
        dunnock.load(rewrite_archive(stored, tmp_path / "odd", convert_to_float))


def test_network_without_its_graph_is_rejected(get_model_path, tmp_path):
    with pytest.raises(ModelFileError, match="a part is missing"):
        dunnock.load(
            rewrite_archive(
                get_model_path("tag"),
                tmp_path / "odd",
                lambda manifest, entries: manifest["graphs"].clear(),
            )
        )


def test_compressed_archive_is_rejected_before_reading(get_model_path, tmp_path):
    def inflate(manifest, entries):
        entries["arrays/bias"] = bytes(10**7)

    with pytest.raises(ModelFileError, match="compressed"):
        dunnock.load(
            rewrite_archive(
                get_model_path("classify"), tmp_path / "big", inflate, zipfile.ZIP_DEFLATED
            )
        )


def test_missing_foreign_and_truncated_files(get_model_path, tmp_path):
    (tmp_path / "cut").write_bytes(get_model_path("tag").read_bytes()[:-100])
    (tmp_path / "text").write_text("text,label\n")
    (tmp_path / "empty").touch()
    np.savez(tmp_path / "other.npz", a=[1])
    causes = {"cut": "truncated", "gone": "no model file"}
    for name in ("cut", "gone", "text", "empty", "other.npz"):
        with pytest.raises(ModelFileError, match=causes.get(name, "not a dunnock model")):
            dunnock.load(name)


def test_flipped_byte_is_rejected_or_has_no_effect(get_model_path, tmp_path):
    content, rng = get_model_path("classify").read_bytes(), random.Random(0)
    expected, results = dunnock.load(get_model_path("classify"))("my parcel"), []
    for position in [*rng.sample(range(len(content)), 60), *range(-400, 0, 3)]:
        flipped = bytearray(content)
        flipped[position] ^= 0x55
        (tmp_path / "flipped").write_bytes(flipped)
        try:
            results.append(dunnock.load("flipped")("my parcel"))
        except ModelFileError:
            results.append(None)
    assert None in results
    assert all(answer in (None, expected) for answer in results)


def test_a_graph_cannot_read_another_file(get_model_path, tmp_path):
    def point_outside(manifest, entries):
        manifest["graphs"]["network"].remove("head.bias")
        (tmp_path / "arrays").mkdir()
        (tmp_path / "arrays/head.bias").write_bytes(entries["arrays/head.bias"])

    with pytest.raises(ModelFileError, match="graph cannot be loaded"):
        dunnock.load(rewrite_archive(get_model_path("tag"), tmp_path / "prying", point_outside))
