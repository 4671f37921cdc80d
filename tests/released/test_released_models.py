"""Format 1 model files can be fine-tuned, and none of their settings is lost.

The tests in this directory use only documented names. Never regenerate their fixtures.
"""

import json
import zipfile
from pathlib import Path

import pytest

import dunnock
from dunnock.tasks.task import TASKS

DATA_DIRECTORY = Path(__file__).parent / "data"
STORED_MODELS = sorted((Path(__file__).parent.parent / "stored").glob("format-1-*.dunnock"))
SHIPPED_MODELS = sorted((Path(dunnock.__file__).parent / "models").glob("*.dunnock"))
NOT_FINE_TUNABLE = (
    "format-1-classify-cascade",
    "format-1-translate-unsupervised",
    "format-1-vectors-subword",
)
ONE_NEGLIGIBLE_STEP = {
    "training.learning_rate": 1e-9,
    "training.embedding_rate": 1e-9,
    "training.max_steps": 1,
    "training.precision": "float32",
    "refit_below": 0,
}


def read_manifests(path):
    """Return the manifest of the model at `path`, followed by those of its members."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith("manifest.json")]
        return [json.loads(archive.read(name)) for name in names]


def flatten_settings(settings, prefix=""):
    flattened = {}
    for key, value in settings.items():
        is_section = isinstance(value, dict)
        flattened |= (
            flatten_settings(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
        )
    return flattened


@pytest.mark.parametrize("path", STORED_MODELS + SHIPPED_MODELS, ids=lambda path: path.stem)
def test_every_stored_setting_is_loaded_with_its_value(path):
    for manifest in read_manifests(path):
        settings = TASKS[manifest["task"]].settings.model_validate(
            manifest["settings"], extra="ignore"
        )
        loaded = flatten_settings(settings.model_dump(mode="json"))
        expected = flatten_settings(manifest["settings"])
        assert {key: loaded.get(key, "no such setting") for key in expected} == expected


@pytest.mark.parametrize(
    "path",
    [path for path in STORED_MODELS if path.stem not in NOT_FINE_TUNABLE],
    ids=lambda path: path.stem,
)
def test_fine_tuning_starts_from_the_stored_weights(path):
    task = read_manifests(path)[0]["task"]
    (data_path,) = DATA_DIRECTORY.glob(f"{task}.*")
    options = {"dev": data_path, "settings": ONE_NEGLIGIBLE_STEP, "threads": 1}
    dunnock.train(task, data_path, from_model=path, output="tuned.dunnock", **options)
    scores = read_manifests("tuned.dunnock")[0]["scores"]
    assert scores["score"] == pytest.approx(scores["before"], rel=0.03, abs=0.03)


@pytest.mark.parametrize("name", NOT_FINE_TUNABLE)
def test_unsupported_fine_tuning_is_refused(name):
    (path,) = (path for path in STORED_MODELS if path.stem == name)
    task = read_manifests(path)[0]["task"]
    with pytest.raises(dunnock.SettingsError):
        dunnock.train(task, DATA_DIRECTORY / "classify.csv", from_model=path)
