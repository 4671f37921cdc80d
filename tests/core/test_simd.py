import numpy as np
import pytest

from dunnock.core.jit import inner_kernel
from dunnock.core.simd import as_matrix, as_table, dot, load, prefetch, store, zeros


@inner_kernel
def combine_rows(table):
    prefetch(table, 2)
    left, right = load(table, 0), load(table, 1)
    store(table, 2, (zeros(table) + left * right - right) * dot(left, right) + left * 3)


@pytest.mark.parametrize("width", [1, 16, 100])
def test_row_operations_match_numpy(width):
    left, right, _, last = rows = np.random.default_rng(0).normal(size=(4, width))
    combine_rows(table := as_table(rows))
    expected = [left, right, (left * right - right) * (left @ right) + 3 * left, last]
    np.testing.assert_allclose(as_matrix(table, width), expected, rtol=1e-3, atol=1e-5)
    assert not table["row"][:, width:].any()
    assert table.ctypes.data % 64 == 0
