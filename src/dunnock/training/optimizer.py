"""Optimizers: AdamW or Muon for dense weights, and sparse row updates for embedding tables."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dunnock.config.task_settings import TrainingSettings
from dunnock.nn.bags import SparseEmbeddingBag
from dunnock.nn.pretrained import PretrainedEncoder
from dunnock.training.distributed import ProcessGroup
from dunnock.training.hardware import choose_precision, use_mixed_precision
from dunnock.training.muon import Muon

_ACCUMULATOR_DECAY = 0.99


class RowwiseAdagrad(torch.optim.Optimizer):
    """Sparse optimizer with one accumulator per row, where Adam has two per element.

    If `adaptive`, the step is divided by the root of a decaying sum of squared gradients.
    """

    def __init__(self, tables: list[Tensor], *, learning_rate: float, adaptive: bool) -> None:
        super().__init__([{"params": tables}], {"lr": learning_rate, "peak": learning_rate})
        self.adaptive = adaptive

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for table in (table for table in group["params"] if table.grad is not None):
            rows, gradient = table.grad._indices()[0], table.grad._values()
            if self.adaptive:
                if not self.state[table]:
                    self.state[table]["squares"] = table.new_zeros(len(table))
                squares = self.state[table]["squares"]
                squares[rows] = accumulator = _ACCUMULATOR_DECAY * squares[
                    rows
                ] + gradient.square().mean(dim=1)
                gradient /= (accumulator.sqrt() + 1e-5)[:, None]
            table.index_add_(0, rows, gradient.mul_(-group["lr"]))


class Optimizer:
    """Combines mixed precision, loss scaling, gradient clipping, and dense and sparse updates."""

    def __init__(
        self, network: nn.Module, settings: TrainingSettings, processes: ProcessGroup
    ) -> None:
        self._settings, self._processes = settings, processes
        self._device = next(network.parameters()).device
        self.precision = choose_precision(settings, self._device)
        self._scaler = torch.GradScaler(self._device.type, enabled=self.precision == "float16")
        tables: list[Tensor] = [
            module.weight for module in network.modules() if isinstance(module, SparseEmbeddingBag)
        ]
        self._dense = [
            parameter
            for parameter in network.parameters()
            if parameter.requires_grad and parameter not in set(tables)
        ]
        self._tables = tables
        encoders = (module for module in network.modules() if isinstance(module, PretrainedEncoder))
        groups = [
            (weights, learning_rate)
            for encoder in encoders
            for weights, learning_rate in encoder.get_parameter_groups()
        ]
        pretrained = {weight for weights, _ in groups for weight in weights}
        non_pretrained = [parameter for parameter in self._dense if parameter not in pretrained]
        embedding_weights = {
            module.weight for module in network.modules() if isinstance(module, nn.Embedding)
        }
        hidden_matrices = (
            parameter
            for parameter in non_pretrained
            if parameter.ndim == 2
            and min(parameter.shape) > 1
            and parameter not in embedding_weights
        )
        matrices: list[Tensor] = list(hidden_matrices) if settings.optimizer == "muon" else []
        groups.insert(
            0,
            (
                [parameter for parameter in non_pretrained if parameter not in set(matrices)],
                settings.learning_rate,
            ),
        )
        adaptive = settings.embedding_update == "adaptive"
        self._optimizers: dict[str, torch.optim.Optimizer] = {
            "dense": torch.optim.AdamW(
                [{"params": weights, "peak": learning_rate} for weights, learning_rate in groups],
                betas=(0.9, 0.98),
                weight_decay=settings.weight_decay,
                fused=True,
            ),
        }
        if matrices:
            self._optimizers["matrices"] = Muon(
                matrices,
                learning_rate=settings.learning_rate,
                weight_decay=settings.weight_decay,
                dtype=torch.bfloat16 if self.precision == "bfloat16" else torch.float32,
            )
        if tables:
            self._optimizers["rows"] = RowwiseAdagrad(
                tables, learning_rate=settings.embedding_rate, adaptive=adaptive
            )

    def compute_gradients(self, losses: Sequence[Callable[[], Tensor]]) -> Tensor:
        """Backpropagate the mean of some batches' `losses`, and return it on the device."""
        values = []
        for compute_loss in losses:
            with use_mixed_precision(self._device, self.precision):
                loss = compute_loss()
            loss = loss / len(losses) if len(losses) > 1 else loss
            self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            values.append(loss.detach().double())
        for table in self._tables if len(losses) > 1 else ():
            table.grad = None if table.grad is None else table.grad.coalesce()
        return self._processes.average_gradients(
            self._dense, self._tables, sum(values[1:], values[0])
        )

    def update_weights(self, rate_factor: float) -> None:
        """Apply the gradients at `rate_factor` times the peak learning rates, and clear them."""
        for name in self._optimizers.keys() - {"rows"}:
            self._scaler.unscale_(self._optimizers[name])
        norm = nn.utils.clip_grad_norm_(self._dense, self._settings.clip)
        # The scaler checks AdamW and Muon separately, but clipping spreads a NaN to both.
        has_nan = (
            self._scaler.is_enabled() and "matrices" in self._optimizers and bool(norm.isnan())
        )
        for name, optimizer in self._optimizers.items():
            for group in optimizer.param_groups:
                group["lr"] = rate_factor * group["peak"]
            if name == "rows" or not has_nan:
                self._scaler.step(optimizer)
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    parameter.grad = None
        self._scaler.update()

    def state_dict(self) -> dict[str, Any]:
        states = {
            name: optimizer.state_dict()["state"] for name, optimizer in self._optimizers.items()
        }
        return states | {"scaler": self._scaler.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._scaler.load_state_dict(saved["scaler"])
        for name, optimizer in self._optimizers.items():
            state = {int(index): values for index, values in saved[name].items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
