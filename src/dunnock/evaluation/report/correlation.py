"""Label co-occurrence correlations, and a clustering order for displaying them."""

from collections.abc import Sequence

import numpy as np

from dunnock.core.arrays import Array
from dunnock.evaluation.evaluation import Evaluation


def compute_label_correlations(evaluation: Evaluation, labels: Sequence[str]) -> Array:
    """Return the [label, label] correlation of "expected or predicted" across examples."""
    column: dict[str | None, int] = {label: i for i, label in enumerate(labels)}
    present = np.zeros((max(len(evaluation.examples), 1), len(labels)), np.float32)
    for decision in evaluation.decisions:
        for label in (decision.expected, decision.predicted):
            if label in column:
                present[decision.example, column[label]] = 1
    present -= present.mean(axis=0)
    # A label that occurs in every example stays all zeros, so its correlations are 0.
    present /= np.maximum(np.linalg.norm(present, axis=0), 1e-9)
    return present.T @ present


def compute_cluster_order(distances: Array) -> list[int]:
    """Order items as the leaves of their average-linkage tree."""
    clusters = [[item] for item in range(len(distances))]
    cluster_distances = distances.astype(np.float64)
    np.fill_diagonal(cluster_distances, np.inf)
    for _ in range(len(clusters) - 1):
        target, merged = sorted(
            np.unravel_index(cluster_distances.argmin(), cluster_distances.shape)
        )
        sizes = len(clusters[target]), len(clusters[merged])
        cluster_distances[target] = cluster_distances[:, target] = np.average(
            cluster_distances[[target, merged]], 0, sizes
        )
        cluster_distances[merged] = cluster_distances[:, merged] = np.inf
        clusters[target] += clusters[merged]
    return clusters[0] if clusters else []
