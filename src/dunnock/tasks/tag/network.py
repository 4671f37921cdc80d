"""The tagger's PyTorch network."""

from torch import Tensor, nn

from dunnock.core.arrays import Mask
from dunnock.nn.crf import CRF
from dunnock.nn.embeddings import WordEmbedding
from dunnock.nn.encoders import build_encoder
from dunnock.tasks.tag.settings import TagSettings


class TagNetwork(nn.Module):
    """Embeds and encodes pretokens into emission scores. The CRF adds transition scores."""

    def __init__(
        self, embedding: WordEmbedding, allowed_transitions: Mask, settings: TagSettings
    ) -> None:
        super().__init__()
        self.embedding = embedding
        self.encoder = build_encoder(self.embedding.width, settings.encoder)
        self.head = nn.Linear(self.encoder.width, len(allowed_transitions))
        self.crf = CRF(allowed_transitions)

    def forward(self, types: Tensor, **features: Tensor) -> dict[str, Tensor]:
        states = self.encoder(self.embedding(types, **features), types > 0)
        return {"emissions": self.head(states)}  # [batch, time, tag]
