"""Data-parallel training across processes started by `torchrun` or `accelerate launch`.

Each rank computes gradients for its batches, and all ranks apply the mean. Only rank 0 measures
time, evaluates and writes files, so no shared file system is needed.
"""

import atexit
import json
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from dunnock.runtime.threads import get_world_size_and_rank

COLLECTIVE_TIMEOUT = timedelta(hours=24)
"""Worker ranks block in `broadcast` while rank 0 evaluates and exports. If rank 0 exits, the closed
connection raises an error before this timeout.
"""


class ProcessGroup:
    def __init__(self) -> None:
        self.world_size, self.rank = get_world_size_and_rank()
        self.is_main_process = self.rank == 0
        if self.world_size > 1 and not distributed.is_initialized():
            backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
            distributed.init_process_group(backend, timeout=COLLECTIVE_TIMEOUT)
            atexit.register(distributed.destroy_process_group)

    def broadcast_bytes(self, data: bytes = b"") -> bytes:
        """Return `data` of rank 0. Every rank must call this."""
        if self.world_size == 1:
            return data
        distributed.broadcast(size := torch.tensor([len(data)]), 0)
        buffer = bytearray(data) if self.is_main_process else bytearray(int(size))
        if buffer:
            distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
        return bytes(buffer)

    def broadcast(self, value: Any = None) -> Any:
        return (
            value
            if self.world_size == 1
            else json.loads(self.broadcast_bytes(json.dumps(value).encode()))
        )

    def broadcast_weight(self, weight: Tensor) -> None:
        distributed.broadcast(weight.detach(), 0)

    def average_gradients(
        self, dense: Sequence[Tensor], tables: Sequence[Tensor], loss: Tensor
    ) -> Tensor:
        """Average the gradients of `dense` and `tables` over all ranks. Return the mean loss."""
        if self.world_size == 1:
            return loss
        device = [*dense, *tables][0].device
        gradients = [
            torch.zeros_like(tensor) if tensor.grad is None else tensor.grad for tensor in dense
        ]
        loss_and_flags = torch.tensor(
            [loss.item(), *(tensor.grad is not None for tensor in dense)], device=device
        )
        distributed.all_reduce(
            flat := torch.cat([loss_and_flags, *(tensor.flatten() for tensor in gradients)])
        )
        loss_and_flags, *means = torch.split(
            flat.div_(self.world_size), [len(loss_and_flags), *(tensor.numel() for tensor in dense)]
        )
        for weight, mean, is_used in zip(dense, means, loss_and_flags[1:].tolist(), strict=True):
            weight.grad = mean.view_as(weight) if is_used else None
        for table in tables:
            self._average_rows(table)
        return loss_and_flags[0].double()

    def _average_rows(self, table: Tensor) -> None:
        """Average the sparse gradient of `table`, sending only its nonzero rows."""
        gradient = table.grad
        rows = table.new_zeros(0, dtype=torch.int64) if gradient is None else gradient._indices()[0]
        values = table.detach()[:0] if gradient is None else gradient._values()
        counts = self._all_gather(rows.new_tensor([len(rows)]), [1] * self.world_size).tolist()
        rows, values = (
            self._all_gather(rows, counts),
            self._all_gather(values, counts) / self.world_size,
        )
        table.grad = torch.sparse_coo_tensor(
            rows[None], values, table.shape, check_invariants=False
        ).coalesce()

    def _all_gather(self, tensor: Tensor, counts: list[int]) -> Tensor:
        padded = tensor.new_zeros(max(*counts, 1), *tensor.shape[1:])
        padded[: len(tensor)] = tensor
        distributed.all_gather(parts := [torch.empty_like(padded) for _ in counts], padded)
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])
