"""An embedding bag whose sparse gradient has one row per distinct index in the batch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from dunnock.core.arrays import Ints, lengths_to_offsets
from dunnock.core.jit import kernel
from dunnock.text.hashing import factorize_hashes


class SparseEmbeddingBag(nn.Module):
    """Like `nn.EmbeddingBag(sparse=True)`, but with one gradient row per distinct index."""

    def __init__(self, row_count: int, width: int, *, init_std: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(row_count, width))
        if init_std:
            nn.init.normal_(self.weight, std=init_std)

    def forward(self, rows: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
        """Return [bag, width] sums of the weighted `rows` between consecutive `offsets`."""
        sums: Tensor = _EmbeddingBagFunction.apply(self.weight, rows, weights, offsets)
        return sums


def sum_bags(table: Tensor, rows: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
    return embedding_bag(
        rows, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class _EmbeddingBagFunction(torch.autograd.Function):
    """The gradient is a transposed bag sum: each row sums the gradients of its bags."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weights, offsets)
        ctx.shape = table.shape
        return sum_bags(table.detach(), rows, weights, offsets)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        rows, weights, offsets = (tensor.numpy(force=True) for tensor in ctx.saved_tensors)
        row_ids, first_indices = factorize_hashes(rows.view(np.uint64))
        row_offsets = lengths_to_offsets(np.bincount(row_ids))
        bags, entry_indices = _group_by_row(row_ids, offsets, row_offsets[:-1].copy())
        unique_rows, *transposed = (
            torch.from_numpy(array).to(grad_outputs[0].device)
            for array in (rows[first_indices], bags, weights[entry_indices], row_offsets)
        )
        sums = sum_bags(grad_outputs[0].contiguous(), *transposed)
        with torch.sparse.check_sparse_tensor_invariants(False):  # type: ignore[no-untyped-call]
            return torch.sparse_coo_tensor(unique_rows[None], sums, ctx.shape), None, None, None


@kernel
def _group_by_row(row_ids: Ints, offsets: Ints, next_indices: Ints) -> tuple[Ints, Ints]:
    """Counting-sort the entries by row, and return their bag indices and original indices.

    `next_indices` holds each row's start in the output and is advanced in place.
    """
    bags, entry_indices = np.empty_like(row_ids), np.empty_like(row_ids)
    for bag in range(len(offsets) - 1):
        for entry in range(offsets[bag], offsets[bag + 1]):
            output_index = next_indices[row_ids[entry]]
            bags[output_index], entry_indices[output_index] = bag, entry
            next_indices[row_ids[entry]] += 1
    return bags, entry_indices
