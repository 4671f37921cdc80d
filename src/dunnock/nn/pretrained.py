"""A Hugging Face encoder as a layer."""

from collections.abc import Iterator
from typing import Any, Self

from torch import Tensor, nn

from dunnock.config.task_settings import PretrainedSettings
from dunnock.nn.dropout import Dropout

REFERENCE_WIDTH = 768


class PretrainedEncoder(nn.Module):
    """The subword embeddings are frozen: they are most of the weights, and few rows are used."""

    def __init__(self, model: Any, settings: PretrainedSettings, width: int) -> None:
        super().__init__()
        self.model, self.settings, self.width = model, settings, width
        for module in list(model.modules()):
            for name, child in module.named_children():
                if type(child) is nn.Dropout:
                    setattr(module, name, Dropout(child.p))
        model.requires_grad_(False)
        for weights, _ in self.get_parameter_groups():
            for weight in weights:
                weight.requires_grad_(True)

    def get_parameter_groups(self) -> Iterator[tuple[list[nn.Parameter], float]]:
        """Yield the parameters and peak learning rate of each trainable layer, top layer first."""
        settings, depth = self.settings, self.model.config.num_hidden_layers
        stacks = (m for m in self.model.modules() if isinstance(m, nn.ModuleList))
        layers = next((list(stack) for stack in stacks if len(stack) == depth), [self.model])
        tuned_count = 0 if settings.frozen else max(round(settings.tuned * len(layers)), 1)
        table = self.model.get_input_embeddings().weight
        for depth_from_top, layer in enumerate(layers[::-1][:tuned_count]):
            rate = settings.learning_rate * REFERENCE_WIDTH / self.width
            weights = [weight for weight in layer.parameters() if weight is not table]
            yield weights, rate * settings.lowest_rate ** (depth_from_top / max(len(layers) - 1, 1))

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.settings.frozen)

    def forward(self, subwords: Tensor, attended: Tensor) -> Tensor:
        """Map `subwords` [row, time] to [row, time, width]. `attended` is 0 on padding."""
        states: Tensor = self.model(input_ids=subwords, attention_mask=attended)[0]
        return states
