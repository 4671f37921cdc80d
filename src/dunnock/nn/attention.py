"""Alternatives to multi-head `CrossAttention`, with the same interface."""

from torch import Tensor, nn

from dunnock.config.seq2seq import DecoderSettings
from dunnock.nn.transformer import CrossAttention


class AdditiveAttention(nn.Module):
    """score(x, s) = v . tanh(x W_q + s W_k) (Bahdanau and others 2015)"""

    def __init__(self, width: int, source_width: int) -> None:
        super().__init__()
        # Halved, since it is computed for each pair of positions.
        hidden_size = -(-width // 2)
        self.query = nn.Linear(width, hidden_size)
        self.key = nn.Linear(source_width, hidden_size, bias=False)
        self.value = nn.Linear(source_width, width)
        self.score = nn.Parameter(nn.Linear(hidden_size, 1).weight.detach()[0])

    def project_source(self, source: Tensor) -> tuple[Tensor, Tensor]:
        return self.key(source).unsqueeze(1), self.value(source)

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        pairs = (self.query(x).unsqueeze(2) + keys).tanh()  # [batch, query, key, hidden]
        scores = (pairs * self.score.to(pairs.dtype)).sum(dim=-1)
        weights = (scores + mask[:, 0]).softmax(dim=-1)
        return weights @ values, weights.unsqueeze(1)


class NoAttention(nn.Module):
    """Give every position the same context vector: the mean of the source."""

    def __init__(self, width: int, source_width: int) -> None:
        super().__init__()
        self.value = nn.Linear(source_width, width)

    def project_source(self, source: Tensor) -> tuple[Tensor, Tensor]:
        return source[:, :, :0], self.value(source)

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        weights = (0 * x[:, :, :1] + mask[:, 0]).softmax(dim=-1)  # [batch, query, key]
        return weights @ values, weights.unsqueeze(1)


Attention = CrossAttention | AdditiveAttention | NoAttention


def build_attention(source_width: int, settings: DecoderSettings) -> Attention:
    if settings.attention == "multiplicative":
        return CrossAttention(settings.width, source_width, settings.heads)
    attention_class = AdditiveAttention if settings.attention == "additive" else NoAttention
    return attention_class(settings.width, source_width)
