"""Train a small, fast language model on your own text. Get one file that runs on any CPU.

model = dunnock.train("classify", "tickets.csv")
model.save("tickets.dunnock")
dunnock.load("tickets.dunnock")("My card has not arrived").label
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dunnock.core.version import VERSION

if TYPE_CHECKING:
    from dunnock.core.errors import (
        DataError,
        DunnockError,
        ModelFileError,
        SettingsError,
        TrainingError,
    )
    from dunnock.core.registry import load_plugin
    from dunnock.formats.conllu_writer import to_conllu
    from dunnock.formats.treebank import read_conllu
    from dunnock.matching.pattern import Pattern
    from dunnock.runtime.model import Model
    from dunnock.tasks.classify.predictor import Classifier
    from dunnock.tasks.classify.results import MultiClassification
    from dunnock.tasks.correct.predictor import Corrector
    from dunnock.tasks.lm.predictor import LanguageModel
    from dunnock.tasks.parse.predictor import Parser
    from dunnock.tasks.tag.predictor import Tagger
    from dunnock.tasks.translate.predictor import Translator
    from dunnock.tasks.vectors.predictor import WordVectors
    from dunnock.text.doc import Doc
    from dunnock.text.tokens import Tokens
    from dunnock.workflows.align import align
    from dunnock.workflows.cascade.api import cascade
    from dunnock.workflows.check import check
    from dunnock.workflows.evaluate import compare, evaluate
    from dunnock.workflows.export import export
    from dunnock.workflows.loading import load
    from dunnock.workflows.train.api import train
    from dunnock.workflows.tune.api import tune
    from dunnock.workflows.vector_files import load_vectors

__version__ = VERSION
__all__ = [
    "Classifier",
    "Corrector",
    "DataError",
    "Doc",
    "DunnockError",
    "LanguageModel",
    "Model",
    "ModelFileError",
    "MultiClassification",
    "Parser",
    "Pattern",
    "SettingsError",
    "Tagger",
    "Tokens",
    "TrainingError",
    "Translator",
    "WordVectors",
    "align",
    "cascade",
    "check",
    "compare",
    "evaluate",
    "export",
    "load",
    "load_plugin",
    "load_vectors",
    "read_conllu",
    "to_conllu",
    "train",
    "tune",
]

# Names are imported lazily, so that `dunnock --help` starts quickly.
_EXPORT_MODULES = {
    **{name: "core.errors" for name in __all__ if name.endswith("Error")},
    "load_plugin": "core.registry",
    "to_conllu": "formats.conllu_writer",
    "read_conllu": "formats.treebank",
    "Pattern": "matching.pattern",
    "Model": "runtime.model",
    "Classifier": "tasks.classify.predictor",
    "MultiClassification": "tasks.classify.results",
    "Corrector": "tasks.correct.predictor",
    "LanguageModel": "tasks.lm.predictor",
    "Parser": "tasks.parse.predictor",
    "Tagger": "tasks.tag.predictor",
    "Translator": "tasks.translate.predictor",
    "WordVectors": "tasks.vectors.predictor",
    "Doc": "text.doc",
    "Tokens": "text.tokens",
    "align": "workflows.align",
    "cascade": "workflows.cascade.api",
    "check": "workflows.check",
    "compare": "workflows.evaluate",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "load_vectors": "workflows.vector_files",
    "load": "workflows.loading",
    "train": "workflows.train.api",
    "tune": "workflows.tune.api",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'dunnock' has no attribute {name!r}")
    from dunnock.core.forking import fork_guard

    with fork_guard.lock:
        globals()[name] = getattr(import_module(f"dunnock.{_EXPORT_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
