"""A bidirectional translation network: a shared encoder, and one or two decoders."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from dunnock.config.seq2seq import DecoderTaskSettings
from dunnock.config.task_settings import EncoderSettings
from dunnock.core.arrays import Arrays
from dunnock.nn.autoregressive import EncoderDecoder, Tensors
from dunnock.nn.decoders import Decoder


class BidirectionalEncoderDecoder(EncoderDecoder):
    """Generates language 1, except in the `_back` graphs and in `use_target_language(0)`."""

    def __init__(
        self,
        vocabulary_size: int,
        settings: DecoderTaskSettings,
        encoder: EncoderSettings,
        tables: Arrays,
        *,
        separate_decoders: bool,
    ) -> None:
        super().__init__(vocabulary_size, settings, encoder, tables)
        self.back_decoder = (
            Decoder(settings.decoder, self.encoder.width) if separate_decoders else None
        )
        self.languages = nn.ParameterList(torch.randn(settings.decoder.width) / 2 for _ in range(2))
        self._language = 1

    @contextmanager
    def use_target_language(self, language: int) -> Iterator[None]:
        previous_language, self._language = self._language, language
        try:
            yield
        finally:
            self._language = previous_language

    @property
    def active_decoder(self) -> Decoder:
        return self.decoder if self._language else self.back_decoder or self.decoder

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        """Add the language embedding at every position, so that it conditions the whole output."""
        vectors = super().embed_tokens(token_ids)
        conditioned: Tensor = vectors + self.languages[self._language].to(vectors.dtype)
        return conditioned

    def start_back(self, **inputs: Tensor) -> Tensors:
        with self.use_target_language(0):
            return self.start(**inputs)

    def step_back(self, **inputs: Tensor) -> Tensors:
        with self.use_target_language(0):
            return self.step(**inputs)
