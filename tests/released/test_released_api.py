"""The import paths and the example plug-in of the first release's manual keep working."""

import json
import pkgutil
import shutil
from pathlib import Path

import pytest
import samples

DATA_DIRECTORY = Path(__file__).parent / "data"
DOCUMENTED_NAMES = {
    "dunnock": (
        "train load evaluate compare check export cascade tune align load_vectors load_plugin "
        "Pattern Tokens read_conllu to_conllu Doc Model "
        "DunnockError DataError ModelFileError SettingsError TrainingError"
    ),
    "dunnock.datasets.catalogue": "catalogue data_folder is_present DataSet",
    "dunnock.datasets.download": "fetch resolve",
    "dunnock.estimator": "TextClassifier",
    "dunnock.formats.conllu_writer": "restore_text",
    "dunnock.formats.examples": "LabelledSpan TaggedText",
    "dunnock.formats.readers": "READERS.register",
    "dunnock.formats.unlabelled": "read_raw",
    "dunnock.nn.encoders": "LAYERS.register Encoder",
    "dunnock.nn.mixers": "MIXERS.register Mixer",
    "dunnock.runtime.model": "Model.prepare Model.predict Model.pipe Model.save",
    "dunnock.tasks.tag.predictor": "Tagger Tagging.line Tagging.record",
    "dunnock.tasks.tag.task": "Tag.read Tag.lessons Tag.taught",
    "dunnock.tasks.task": "TASKS.register Task",
    "dunnock.text.drawing": "draw_spans",
    "dunnock.training.learner": "Learner.study",
}
# Registers what the package's entry points name, in a process of its own.
REGISTRATION = """
from dunnock.formats.readers import READERS
from dunnock.tasks.task import TASKS
READERS.register("srt")(read_subtitles)
TASKS.register("punctuate")(Punctuate)
"""
PLUGIN_PROGRAM = """
import json, sys, dunnock
from dunnock.cli.main import main
dunnock.load_plugin("punctuate.py")
dunnock.train("punctuate", "edited.txt", settings=json.loads(sys.argv[1]), output="m.dunnock")
main(["predict", "m.dunnock", "talk.srt"])
"""


@pytest.mark.parametrize(("module", "names"), DOCUMENTED_NAMES.items(), ids=DOCUMENTED_NAMES)
def test_documented_names_can_be_imported(module, names):
    for name in names.split():
        assert callable(pkgutil.resolve_name(f"{module}:{name}")), name


def test_the_released_example_plugin_trains_and_predicts():
    plugin_path = Path(shutil.copy(DATA_DIRECTORY / "dunnock_punctuate.py.txt", "punctuate.py"))
    plugin_path.write_text(plugin_path.read_text() + REGISTRATION)
    lines = (DATA_DIRECTORY / "correct.jsonl").read_text().splitlines()
    targets = [json.loads(line)["target"].replace(" is ", ", please, is ") for line in lines]
    Path("edited.txt").write_text("\n".join(targets))
    timing = "00:00:01,000 --> 00:00:02,500"
    Path("talk.srt").write_text(f"1\n{timing}\nmy parcel please\nis not good\n")
    settings = json.loads(next(DATA_DIRECTORY.parent.glob("runs/*-tag-*/run.json")).read_text())
    output = samples.run_python(
        PLUGIN_PROGRAM, json.dumps(settings["departures"]), DUNNOCK_THREADS="1"
    )
    assert json.loads(output) == {
        "time": timing,
        "text": "my parcel please is not good",
        "punctuated": "My parcel, please, is not good.",
    }
