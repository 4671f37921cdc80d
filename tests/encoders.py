"""Tiny Hugging Face models with random weights, built at test time."""

import string
import tempfile
from functools import cache
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from dunnock.pretrained.loading import suppress_logging

_TEMP_DIRECTORY = tempfile.TemporaryDirectory()
SPECIAL_TOKENS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
SIZES = {
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 96,
    "max_position_embeddings": 66,
}


def build_tokenizer(kind):
    """Return an uncased WordPiece tokenizer like BERT's, or byte-level BPE like RoBERTa's."""
    import samples

    words = [
        *samples.FILLER,
        *(word for topic_words in samples.TOPICS.values() for word in topic_words),
    ]
    words += " ".join([*samples.CITIES, *samples.DAYS]).lower().split()
    if kind == "wordpiece":
        characters = string.ascii_lowercase + string.digits + string.punctuation
        tokens = dict.fromkeys(
            [*SPECIAL_TOKENS, *words, *characters, *(f"##{character}" for character in characters)]
        )
        backend = Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}))
        backend.normalizer, backend.decoder = normalizers.BertNormalizer(), decoders.WordPiece()
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    else:
        merges = [("Ġ", letter) for letter in string.ascii_letters] + [("'", "t"), ("o", "n")]
        tokens = [
            *SPECIAL_TOKENS,
            *sorted(pre_tokenizers.ByteLevel.alphabet()),
            *map("".join, merges),
        ]
        backend = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    names = dict(
        zip(["cls_token", "pad_token", "sep_token", "unk_token"], SPECIAL_TOKENS, strict=True)
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **names)


def build_model(
    architecture="bert", tokenizer_kind="wordpiece", loader=transformers.AutoModel, **settings
):
    fast_tokenizer = build_tokenizer(tokenizer_kind)
    sizes = SIZES | {"vocab_size": len(fast_tokenizer), "pad_token_id": 1} | settings
    with torch.random.fork_rng([]), suppress_logging():
        torch.manual_seed(0)
        return loader.from_config(
            transformers.AutoConfig.for_model(architecture, **sizes)
        ), fast_tokenizer


def save_model(name, *parts):
    path = Path(_TEMP_DIRECTORY.name) / name
    with suppress_logging():
        for part in parts:
            part.save_pretrained(path)
    return str(path)


@cache
def get_model_directory(architecture="bert", tokenizer_kind="wordpiece", **settings):
    return save_model(
        f"{architecture}-{tokenizer_kind}", *build_model(architecture, tokenizer_kind, **settings)
    )
