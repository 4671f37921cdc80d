"""Exact nearest-neighbour search by cosine similarity."""

import numpy as np

from dunnock.core.arrays import Array, Floats, Ints
from dunnock.core.jit import kernel, vector_kernel

QUERY_BLOCK_SIZE, ROW_BLOCK_SIZE = 512, 512
"""A score block of this shape fits in the CPU cache."""
MAX_DIRECT_QUERIES = 4
"""Up to this many queries, converting the rows to float32 costs more than the dot products."""


def l2_normalize(vectors: Floats) -> Floats:
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(norms > 0, norms, 1), np.float32)


def find_nearest(
    queries: Floats, rows: Array, count: int, norms: Floats | None = None
) -> tuple[Ints, Floats]:
    """Return the indices and cosines of the `count` nearest `rows` to each query, best first.

    `rows` may be int8. Precomputed `norms` save one pass over them.
    """
    row_norms: Array = np.linalg.norm(rows, axis=1) if norms is None else norms
    factors, queries = (
        (1 / np.where(row_norms > 0, row_norms, 1)).astype(np.float32),
        l2_normalize(queries),
    )
    indices = np.zeros((len(queries), min(count, len(rows))), np.int64)
    cosines = np.full(indices.shape, -np.inf, np.float32)
    block_size = len(rows) if len(queries) <= MAX_DIRECT_QUERIES else ROW_BLOCK_SIZE
    for start in range(0, len(rows), block_size):
        block, block_factors = rows[start : start + block_size], factors[start : start + block_size]
        if len(queries) <= MAX_DIRECT_QUERIES:
            _update_top_k(
                _compute_dot_products(queries, block) * block_factors, start, indices, cosines
            )
            continue
        block = np.multiply(block, block_factors[:, None], dtype=np.float32)
        for query_slice in (
            slice(offset, offset + QUERY_BLOCK_SIZE)
            for offset in range(0, len(queries), QUERY_BLOCK_SIZE)
        ):
            _update_top_k(
                queries[query_slice] @ block.T, start, indices[query_slice], cosines[query_slice]
            )
    order = np.lexsort((indices, -cosines))
    return np.take_along_axis(indices, order, 1), np.take_along_axis(cosines, order, 1)


@vector_kernel
def _compute_dot_products(queries: Floats, rows: Array) -> Floats:
    products = np.empty((len(queries), len(rows)), np.float32)
    for row in range(len(rows)):
        for query in range(len(queries)):
            total = np.float32(0)
            for column in range(rows.shape[1]):
                total += queries[query, column] * np.float32(rows[row, column])
            products[query, row] = total
    return products


@kernel
def _update_top_k(scores: Floats, start: int, indices: Ints, top_scores: Floats) -> None:
    """Merge `scores` into each query's min-heap in `top_scores` and `indices`."""
    count = top_scores.shape[1]
    for query in range(len(scores)):
        better_count, worst = 0, top_scores[query, 0]
        # Better scores are rare, and this counting loop vectorizes with SIMD.
        for row in range(scores.shape[1]):
            better_count += scores[query, row] > worst
        for row in range(scores.shape[1] if better_count else 0):
            score = scores[query, row]
            if score > top_scores[query, 0]:
                node = 0
                while 2 * node + 1 < count:
                    child = 2 * node + 1
                    child += (
                        child + 1 < count
                        and top_scores[query, child + 1] < top_scores[query, child]
                    )
                    if top_scores[query, child] >= score:
                        break
                    top_scores[query, node], indices[query, node] = (
                        top_scores[query, child],
                        indices[query, child],
                    )
                    node = child
                top_scores[query, node], indices[query, node] = score, start + row
