"""A logistic model of pairwise preferences between settings, which proposes the next trial."""

from collections.abc import Sequence

import numpy as np

from dunnock.core.arrays import Array
from dunnock.evaluation.calibration import sigmoid
from dunnock.workflows.tune.space import CategoricalDimension, FlatSettings, SearchSpace

CANDIDATE_COUNT = 200
STEP_STD = 0.25
"""The standard deviation of a perturbation, as a fraction of the range."""
PRIOR_PRECISION = 0.25
"""The precision of the Gaussian prior on each weight."""

PairwiseOutcome = tuple[FlatSettings, FlatSettings, float]
"""Two settings, and 1 if the first was better, 0 if the second was, or 0.5."""


class PreferenceModel:
    """P(a is better than b) = sigmoid(w . (f(a) - f(b))).

    f has each numeric setting's normalized position and its square, so that the optimum can be
    inside the range, and a one-hot encoding of each categorical setting.
    """

    def __init__(
        self, space: SearchSpace, comparisons: Sequence[PairwiseOutcome], reference: FlatSettings
    ) -> None:
        self._space, self._reference = space, reference
        feature_count = len(self._compute_features(reference))
        differences = np.reshape(
            [self._compute_features(a) - self._compute_features(b) for a, b, _ in comparisons],
            (-1, feature_count),
        )
        outcomes = np.array([outcome for _, _, outcome in comparisons])
        self._weights = np.zeros(feature_count)
        for _ in range(25):  # Newton's method.
            probabilities = sigmoid(differences @ self._weights)
            self._precision = (
                differences.T * probabilities * (1 - probabilities)
            ) @ differences + PRIOR_PRECISION * np.eye(feature_count)
            gradient = differences.T @ (outcomes - probabilities) - PRIOR_PRECISION * self._weights
            self._weights = self._weights + np.linalg.solve(self._precision, gradient)

    def predict_probability(self, first: FlatSettings, second: FlatSettings) -> float:
        return float(
            sigmoid(
                (self._compute_features(first) - self._compute_features(second)) @ self._weights
            )
        )

    def propose(self, rng: np.random.Generator) -> list[FlatSettings]:
        """Return random perturbations of the reference, ranked by one posterior weight sample.

        Sampling explores where the comparisons so far are uninformative (Thompson sampling).
        """
        weights = rng.multivariate_normal(self._weights, np.linalg.inv(self._precision))
        candidates = [self._perturb(rng) for _ in range(CANDIDATE_COUNT)]
        return sorted(
            candidates, key=lambda values: -float(self._compute_features(values) @ weights)
        )

    def _perturb(self, rng: np.random.Generator) -> FlatSettings:
        values, dimensions = dict(self._reference), self._space.dimensions
        # A preference is most informative when few settings change.
        for key in rng.permutation(list(dimensions))[: rng.integers(1, 4)].tolist():
            if isinstance(dimension := dimensions[key], CategoricalDimension):
                values[key] = dimension.options[rng.integers(len(dimension.options))]
            else:
                position = dimension.normalize(values.get(key) or dimension.low) + rng.normal(
                    0, STEP_STD
                )
                values[key] = dimension.denormalize(min(max(position, 0), 1))
        return values

    def _compute_features(self, values: FlatSettings) -> Array:
        features: list[float] = []
        for key, dimension in self._space.dimensions.items():
            if isinstance(dimension, CategoricalDimension):
                features += [option == values.get(key) for option in dimension.options]
            else:
                centred = 2 * dimension.normalize(values.get(key) or dimension.low) - 1
                features += [centred, centred**2]
        return np.array(features, float)
