"""The Pareto frontier of score against cost."""

import numpy as np

from dunnock.core.arrays import Array, Ints


def find_pareto_frontier(costs: Array, scores: Array) -> Ints:
    """Return the indices of the non-dominated points, in order of increasing cost."""
    order = np.lexsort((-scores, costs))
    running_max = np.maximum.accumulate(scores[order])
    return order[np.r_[True, running_max[1:] > running_max[:-1]]]
