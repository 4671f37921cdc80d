"""An `lm` model as another task's encoder, as in ELMo (Peters and others 2018)."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from dunnock.config.task_settings import PretrainedSettings
from dunnock.nn.autoregressive import LanguageModelNetwork
from dunnock.nn.decoders import Decoder
from dunnock.nn.pretrained import REFERENCE_WIDTH, PretrainedEncoder
from dunnock.nn.reversing import create_reverser


class LanguageModelEncoder(PretrainedEncoder):
    """A learned scalar mix of the layers per direction: the top layer mostly encodes the next
    token.
    """

    inputs: Tensor

    def __init__(
        self, model: LanguageModelNetwork, settings: PretrainedSettings, inputs: Tensor
    ) -> None:
        """`inputs` maps each token id to the network's input."""
        super().__init__(model, settings, model.decoder.width * len(_get_decoders(model)))
        self.register_buffer("inputs", inputs)
        self.mix = nn.Parameter(torch.zeros(len(model.decoder.layers) + 1))

    def get_parameter_groups(self) -> Iterator[tuple[list[nn.Parameter], float]]:
        if not self.settings.frozen:
            weights = [
                parameter
                for decoder in _get_decoders(self.model)
                for parameter in decoder.layers.parameters()
            ]
            yield weights, self.settings.learning_rate * REFERENCE_WIDTH / self.model.decoder.width

    def forward(self, subwords: Tensor, attended: Tensor) -> Tensor:
        x = self.model.embed_tokens(self.inputs[subwords])
        forward, *backward = _get_decoders(self.model)
        if not backward:
            return self._mix_layers(forward, x)
        reverse = create_reverser(attended > 0)
        backwards = reverse(self._mix_layers(backward[0], reverse(x)))
        return torch.cat([self._mix_layers(forward, x), backwards], dim=-1)

    def _mix_layers(self, decoder: Decoder, x: Tensor) -> Tensor:
        layer_weights, layers = self.mix.softmax(dim=0), [x, *decoder(x).hidden_states]
        weighted = [
            layer_weights[i] * layer_norm(states, [decoder.width])
            for i, states in enumerate(layers)
        ]
        return sum(weighted[1:], weighted[0])


def _get_decoders(model: LanguageModelNetwork) -> list[Decoder]:
    return [model.decoder, *([model.backward_decoder] if model.backward_decoder else [])]
