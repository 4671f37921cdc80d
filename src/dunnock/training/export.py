"""Export of a trained network to an int8 model file, with a parity check."""

from collections.abc import Callable, Collection
from functools import cache, partial
from itertools import chain

from dunnock.core.messages import log
from dunnock.evaluation.evaluation import Evaluation
from dunnock.quantization.exporter import NetworkExporter
from dunnock.quantization.parity import create_parity_error
from dunnock.runtime.graph import Graph
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.training.learner import Learner

DECISION_TOLERANCE = 1e-3
"""The maximum mean difference in probability between PyTorch and a kernel with float weights."""
MAX_SCORE_DROP = 0.005

MAX_MATRIX_GROUPS = 16
"""The maximum number of matrix groups in the search for quantization-sensitive layers."""

Evaluator = Callable[[ModelFile, Graph | None], Evaluation]
"""Evaluates a model file with the given graph, or with its stored graph if that is None."""


class Exporter:
    def __init__(self, learner: Learner, manifest: Manifest, evaluate_sample: Evaluator) -> None:
        """`evaluate_sample` evaluates on a small sample of examples."""
        self._manifest, self._evaluate_sample = manifest, evaluate_sample
        evaluate_graph = partial(evaluate_sample, ModelFile(manifest, learner.get_arrays()))
        self._evaluate_reference = cache(partial(evaluate_graph, learner.run_as_graph))
        self._exporter = NetworkExporter(learner.create_export_spec(evaluate_graph))
        self.matrix_names = self._exporter.matrix_names

    def build_file(self, kept_in_float: Collection[str]) -> ModelFile:
        """Return the model file with all large matrices in int8, except `kept_in_float`."""
        arrays, graphs = self._exporter.quantize_network(kept_in_float)
        return ModelFile(self._manifest, arrays, graphs).replace_manifest(
            kept_in_float=list(kept_in_float)
        )

    def choose_float_layers(self, evaluate_dev: Evaluator, score: float | None) -> list[str]:
        """Check export parity, and return the matrices whose quantization lowers the score too
        much.

        `score` is the dev score from training. It may come from 16-bit precision, so it is used
        only to skip the search.
        """
        self._check_parity()
        int8_evaluation = evaluate_dev(self.build_file([]), None)
        tolerance = MAX_SCORE_DROP * int8_evaluation.full_scale
        if score is not None and int8_evaluation.objective >= score - tolerance:
            return []
        threshold = evaluate_dev(self.build_file(self.matrix_names), None).objective - tolerance
        if int8_evaluation.objective >= threshold:
            return []

        def meets_threshold(float_names: list[str]) -> bool:
            return evaluate_dev(self.build_file(float_names), None).objective >= threshold

        def measure_quantization_error(group: list[str]) -> float:
            return self._compare_decisions(
                [name for name in self.matrix_names if name not in group]
            )

        log.info(
            "int8 lowers the score by more than half a point. Searching for layers to keep "
            "in float."
        )
        size = -(-len(self.matrix_names) // MAX_MATRIX_GROUPS)
        groups = [self.matrix_names[i : i + size] for i in range(0, len(self.matrix_names), size)]
        groups.sort(key=measure_quantization_error, reverse=True)
        counts = (2**power for power in range((len(groups) - 1).bit_length()))
        candidates = (list(chain(*groups[:count])) for count in counts)
        return next(filter(meets_threshold, candidates), self.matrix_names)

    def _check_parity(self) -> None:
        """Compare output arrays, or decisions if inference uses a kernel instead of a graph."""
        if self._exporter.spec.graphs:
            self._exporter.check_parity()
        elif (difference := self._compare_decisions(self.matrix_names)) > DECISION_TOLERANCE:
            raise create_parity_error(f"probabilities differ by {difference:.2g} on average")

    def _compare_decisions(self, kept_in_float: Collection[str]) -> float:
        """Return the mean score difference between PyTorch and the export, on the sample."""
        exported = self._evaluate_sample(self.build_file(kept_in_float), None)
        return _compute_mean_difference(self._evaluate_reference(), exported)


def _compute_mean_difference(left: Evaluation, right: Evaluation) -> float:
    """Return the mean score difference over the union of predictions; a missing one scores 0."""
    first, second = (
        {
            (decision.example, decision.predicted, decision.span): decision.score
            for decision in evaluation.decisions
        }
        for evaluation in (left, right)
    )
    differences = [abs(first.get(key, 0) - second.get(key, 0)) for key in first | second]
    return sum(differences) / max(len(differences), 1)
