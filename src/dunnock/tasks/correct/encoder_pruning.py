"""Compressing a pretrained encoder by vocabulary pruning and embedding factorization."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from dunnock.core.arrays import Array
from dunnock.core.errors import SettingsError
from dunnock.nn.pretrained import PretrainedEncoder
from dunnock.tasks.correct.lexicon import BOS_TOKEN_ID, VERBATIM_TOKEN_ID
from dunnock.tasks.correct.settings import CorrectSettings
from dunnock.text.subwords import pack_config, unpack_config
from dunnock.text.vocabulary import EOS_TOKEN_ID, Vocabulary
from dunnock.training.encoders import describe_encoder, load_encoder

CLITICS = ("'", "'s", "'t", "'m", "'re", "'ve", "'ll", "'d")
"""Words keep their apostrophes here, whereas most pretrained tokenizers split them into three."""


class PrunedEncoder(NamedTuple):
    encoder: PretrainedEncoder
    description: Array
    vocabulary: Vocabulary
    embeddings: Tensor
    """The pretrained embedding of each token in `vocabulary`."""


def prune_encoder(settings: CorrectSettings, word_counts: Mapping[str, int]) -> PrunedEncoder:
    """Keep the tokens needed for `word_counts`, then the encoder's most frequent (lowest) ids."""
    description = unpack_config(describe_encoder(settings.pretrained))
    if "config" not in description:
        raise SettingsError(
            f"pretrained.model={settings.pretrained.model!r} is not a Hugging Face model, "
            "which the correct task requires. Set encoder (--encoder) to one."
        )
    encoder = load_encoder(settings.pretrained)
    table = encoder.model.get_input_embeddings().weight.detach()
    tokenizer = Tokenizer.from_str(description["tokenizer"])
    spellings = _get_token_spellings(tokenizer, json.loads(description["tokenizer"]))

    def encode_text(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    token_counts = Counter[int]()
    for word, count in word_counts.items():
        token_counts.update(dict.fromkeys(encode_text(" " + word), count))
    ranked = sorted(
        spellings,
        key=lambda i: (-token_counts[i] * (token_counts[i] > 1), not spellings[i].isascii(), i),
    )
    source_ids = {clitic: encode_text(clitic) for clitic in CLITICS}
    source_ids |= {spellings[i]: [i] for i in ranked[: settings.vocabulary.size - 300]}
    vocabulary = Vocabulary.from_tokens(list(source_ids))

    by_bytes = {token.encode(): token_ids for token, token_ids in source_ids.items()}
    embeddings = table.mean(dim=0) + table.std() * torch.randn(vocabulary.size, table.shape[1])
    special_ids = {
        EOS_TOKEN_ID: description["closing"],
        BOS_TOKEN_ID: description["opening"],
        VERBATIM_TOKEN_ID: encode_text(" something"),
    }
    for token_id, spelling in enumerate(vocabulary.token_bytes):
        if token_ids := special_ids.get(token_id) or by_bytes.get(spelling):
            embeddings[token_id] = table[token_ids].mean(dim=0)
    encoder.model.set_input_embeddings(nn.Embedding(1, table.shape[1]).requires_grad_(False))
    pruned_description = {"config": description["config"], "window": description["window"]}
    return PrunedEncoder(encoder, pack_config(pruned_description), vocabulary, embeddings)


def rebuild_encoder(settings: CorrectSettings, description: Array) -> PretrainedEncoder:
    encoder = load_encoder(settings.pretrained, description)
    width = encoder.model.get_input_embeddings().weight.shape[1]
    encoder.model.set_input_embeddings(nn.Embedding(1, width).requires_grad_(False))
    return encoder


def factorize_embeddings(embeddings: Tensor, table: nn.Embedding, projection: nn.Linear) -> None:
    """Initialize `projection(table)` to the best low-rank approximation of `embeddings`.

    The error is weighted towards frequent tokens.
    """
    rank = min(table.embedding_dim, embeddings.shape[1])
    weights = (torch.arange(len(embeddings)) + 200.0).rsqrt()[:, None]
    mean = (weights * embeddings).sum(dim=0) / weights.sum()
    centred = embeddings - mean
    directions = torch.linalg.eigh(centred.T @ (weights * centred)).eigenvectors[:, -rank:]
    projected = centred @ directions
    # Equal scales suit both int8 and the decoder.
    scale = projected.std(dim=0) * rank**0.5
    table.weight.data[:, :rank], projection.bias.data[:] = projected / scale, mean
    projection.weight.data.zero_()[:, :rank] = directions * scale


def _get_token_spellings(tokenizer: Any, config: dict[str, Any]) -> dict[int, str]:
    """Map the id of each lowercase token to its text, with a leading space if it starts a word."""
    continuation_prefix = config["model"].get("continuing_subword_prefix")
    special_ids, spellings = {added_token["id"] for added_token in config["added_tokens"]}, {}
    for token, token_id in tokenizer.get_vocab().items():
        if continuation_prefix:
            text = (
                token.removeprefix(continuation_prefix)
                if token.startswith(continuation_prefix)
                else " " + token
            )
        else:
            text = " " * token.startswith(("▁", "Ġ")) + tokenizer.decode([token_id]).strip()
        is_unusable = token_id in special_ids or text.startswith(" [unused") or "\ufffd" in text
        if text.strip() and text == text.lower() and not is_unusable:
            spellings[token_id] = text
    return spellings
