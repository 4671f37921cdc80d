import tomllib

import pytest

from dunnock import SettingsError
from dunnock.core.settings import format_toml_lines, parse_assignment
from dunnock.tasks.classify.settings import ClassifySettings
from dunnock.tasks.task import TASKS


def test_later_layers_override_single_keys():
    settings = ClassifySettings.build(
        {"training": {"epochs": 3, "warmup": 0.5}}, {"training.epochs": 4}, {"margin": 2}
    )
    assert (settings.training.epochs, settings.training.warmup, settings.margin) == (4, 0.5, 2)


@pytest.mark.parametrize(
    ("key", "expected_key"),
    [
        ("training.epoch", "training.epochs"),
        ("epochs", "training.epochs"),
        ("trainig.epochs", "training.epochs"),
        ("margn", "margin"),
    ],
)
def test_a_misspelt_key_gets_its_nearest_match(key, expected_key):
    with pytest.raises(SettingsError, match=f"no setting '{key}'. Did you mean '{expected_key}'"):
        ClassifySettings.build({key: 3})


@pytest.mark.parametrize("value", [0, "many", float("nan")])
def test_a_bad_value_names_its_key(value):
    with pytest.raises(SettingsError, match=r"training\.learning_rate cannot be"):
        ClassifySettings.build({"training.learning_rate": value})


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("a=1e-3", 0.001),
        ("a=true", True),
        ("a=lstm", "lstm"),
        ("a={x = 2}", {"x": 2}),
        ("a=b=c", "b=c"),
    ],
)
def test_assignments(assignment, value):
    assert parse_assignment(assignment) == ("a", value)


def test_settings_round_trip_through_toml():
    settings = ClassifySettings.build(
        {"class_weights": {'a.b "é" 🙂': 2.0}, "training.plan": [[1, 2]]}
    )
    text = "\n".join(format_toml_lines(settings.model_dump(mode="json")))
    assert ClassifySettings.build(tomllib.loads(text)) == settings


@pytest.mark.parametrize("name", ["classify", "tag", "parse"])
def test_every_setting_has_a_description(name):
    assert all(field.description for _, field in TASKS[name].settings.iter_fields())
