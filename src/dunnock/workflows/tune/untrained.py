"""Build an int8 model with random weights, to estimate its cost. Requires PyTorch."""

from collections.abc import Sequence
from typing import Any

from dunnock.config.task_settings import TaskSettings
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import TextExample
from dunnock.runtime.graph import Graph
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.capabilities import GradientTrainable
from dunnock.tasks.task import Task
from dunnock.training.export import Exporter
from dunnock.training.hardware import limit_threads, use_seed


def build_untrained_model(
    task: Task[Any, Any, Any],
    settings: TaskSettings,
    base_manifest: Manifest,
    examples: Sequence[TextExample],
) -> ModelFile:
    """`base_manifest` is the manifest of another model trained on `examples`."""

    def evaluate(file: ModelFile, graph: Graph | None) -> Evaluation:
        return task.evaluate(task.model(file, threads=1, graph=graph), examples[:8])

    manifest = base_manifest.model_copy(update={"settings": settings.model_dump(mode="json")})
    assert isinstance(task, GradientTrainable)
    with limit_threads(1), use_seed(manifest.seed):
        learner = task.create_learner(task.filter_examples(examples), settings, manifest, None)
        learner.network.eval()
        learner.finalize()
        return Exporter(learner, manifest, evaluate).build_file([])
