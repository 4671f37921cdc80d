"""A model's token vocabulary, trained on its data: subwords or whole words."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from dunnock.config.seq2seq import VocabularySettings
from dunnock.core.arrays import Array, Ints, lengths_to_offsets
from dunnock.text.ranges import expand_ranges
from dunnock.text.subwords import import_tokenizers, pack_config, replace_surrogates, unpack_config

EOS_TOKEN_ID, UNK_TOKEN_ID = 0, 1
"""`EOS_TOKEN_ID` is also the start token and the padding token."""
PLACEHOLDER_IDS = range(2, 10)
"""Each replaces a span that must be copied verbatim."""
RESERVED_COUNT = PLACEHOLDER_IDS.stop
MAX_LETTERS = 18
_RESERVED_TOKENS = [f" {token_id}" for token_id in range(RESERVED_COUNT)]
"""Byte-level encoding maps a space to "Ġ", so no text token can collide with these."""

_LETTERS = r"[\p{L}\p{M}]{1,40}"
_WORD = rf"<\w{{1,9}}>|['’]?{_LETTERS}(?:['’]{_LETTERS})?"
_PRETOKEN_PATTERN = rf" ?(?:{_WORD}|\p{{N}}{{1,4}}|[^\s\p{{L}}\p{{M}}\p{{N}}])|\s"
"""No token crosses a match. Each includes its leading space, so concatenation is lossless."""


class RaggedTokenIds(NamedTuple):
    """Text i has `ids[offsets[i]:offsets[i + 1]]`."""

    ids: Ints
    offsets: Ints

    @classmethod
    def from_sequences(cls, sequences: Sequence[Sequence[int]]) -> Self:
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        return cls(
            np.fromiter(chain.from_iterable(sequences), np.int64), lengths_to_offsets(lengths)
        )

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def to_padded(self, indices: Ints) -> tuple[Ints, Array]:
        """Return the texts `indices` as padded rows ending in `EOS_TOKEN_ID`, and their mask."""
        lengths = self.offsets[indices + 1] - self.offsets[indices]
        flat_indices, _ = expand_ranges(self.offsets[indices], lengths)
        steps = np.arange(lengths.max() + 1)
        rows = np.full((len(indices), len(steps)), EOS_TOKEN_ID)
        rows[steps < lengths[:, None]] = self.ids[flat_indices]
        return rows, steps <= lengths[:, None]


class Vocabulary:
    """A byte-level vocabulary, so that subwords can encode any text."""

    def __init__(self, packed: Array) -> None:
        self.packed = packed
        try:
            config_json = json.dumps(unpack_config(packed))
            self.tokenizer = import_tokenizers().Tokenizer.from_str(config_json)
        except Exception as error:  # The library raises no more specific class.
            raise ValueError(f"the vocabulary cannot be loaded: {error}") from None
        self.size: int = self.tokenizer.get_vocab_size()

    @classmethod
    def train(cls, texts: Iterable[str], settings: VocabularySettings) -> Self:
        library, tokenizer, is_word_level = (
            import_tokenizers(),
            _create_tokenizer(),
            settings.units == "words",
        )
        texts = (" " + replace_surrogates(text) for text in texts)
        if is_word_level:
            counts = Counter(word for text in texts for word in _pretokenize(tokenizer, text))
            frequent_words = counts.most_common(settings.size - RESERVED_COUNT)
            tokens = [word for word, count in frequent_words if count >= settings.least_count]
            model = {"type": "WordLevel", "unk_token": _RESERVED_TOKENS[UNK_TOKEN_ID]}
        else:
            trainer = library.trainers.BpeTrainer(
                vocab_size=settings.size - RESERVED_COUNT,
                min_frequency=settings.least_count,
                initial_alphabet=library.pre_tokenizers.ByteLevel.alphabet(),
                show_progress=False,
            )
            tokenizer.train_from_iterator(texts, trainer)
            model = json.loads(tokenizer.to_str())["model"]
            tokens = sorted(model["vocab"], key=model["vocab"].get)
        return cls._build_vocabulary(tokens, model)

    @classmethod
    def from_tokens(cls, tokens: Sequence[str]) -> Self:
        """Build from another model's `tokens`. Encoding is longest-match, with byte fallback."""
        byte_to_code_point = {byte: code for code, byte in _CODE_POINT_TO_BYTE.items()}
        byte_tokens = [
            token.encode().decode("latin-1").translate(byte_to_code_point) for token in tokens
        ]
        byte_tokens += sorted(import_tokenizers().pre_tokenizers.ByteLevel.alphabet())
        model = {"type": "WordPiece", "unk_token": _RESERVED_TOKENS[UNK_TOKEN_ID]}
        limits = {"continuing_subword_prefix": "", "max_input_chars_per_word": 1000}
        return cls._build_vocabulary(list(dict.fromkeys(byte_tokens)), model | limits)

    @classmethod
    def _build_vocabulary(cls, tokens: Sequence[str], model: dict[str, Any]) -> Self:
        model = model | {
            "vocab": {token: i for i, token in enumerate([*_RESERVED_TOKENS, *tokens])}
        }
        return cls(pack_config(json.loads(_create_tokenizer().to_str()) | {"model": model}))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the token ids of `texts`. Prefix a text with a space if it starts a new word."""
        encodings = self.tokenizer.encode_batch_fast(list(map(replace_surrogates, texts)), False)
        return [encoding.ids for encoding in encodings]

    def decode(self, ids: Iterable[int]) -> str:
        return b"".join(map(self.token_bytes.__getitem__, ids)).decode(errors="ignore")

    def pretokenize(self, text: str) -> list[bytes]:
        """Return the bytes of each pretoken of `text`, including out-of-vocabulary words."""
        return list(map(_token_to_bytes, _pretokenize(self.tokenizer, replace_surrogates(text))))

    @cached_property
    def token_bytes(self) -> list[bytes]:
        tokens = map(self.tokenizer.id_to_token, range(RESERVED_COUNT, self.size))
        return [b""] * RESERVED_COUNT + list(map(_token_to_bytes, tokens))

    @cached_property
    def continuation_mask(self) -> Array:
        """For each token, whether it starts with a letter rather than a space or a symbol."""
        return np.array([bool(re.match(rb"[\w\x80-\xff]", token)) for token in self.token_bytes])


def encode_letters(words: Sequence[bytes]) -> Ints:
    """Return [word, letter] ids: each byte plus 1, between a start and an end marker.

    A long word is truncated in the middle.
    """
    half = MAX_LETTERS // 2 - 1
    truncated = (word if len(word) <= 2 * half else word[:half] + word[-half:] for word in words)
    padded = b"".join((b"\xfd%b\xfe" % word).ljust(MAX_LETTERS, b"\xff") for word in truncated)
    return (np.frombuffer(padded, np.uint8) + np.uint8(1)).astype(np.int64).reshape(-1, MAX_LETTERS)


def _create_tokenizer() -> Any:
    library = import_tokenizers()
    tokenizer, pre_tokenizers = library.Tokenizer(library.models.BPE()), library.pre_tokenizers
    tokenizer.normalizer = library.normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(library.Regex(_PRETOKEN_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokenizer


def _pretokenize(tokenizer: Any, text: str) -> list[str]:
    normalized = tokenizer.normalizer.normalize_str(text)
    return [pretoken for pretoken, _ in tokenizer.pre_tokenizer.pre_tokenize_str(normalized)]


_UNPRINTABLE = [*range(33), *range(127, 161), 173]
_CODE_POINT_TO_BYTE = {256 + rank: byte for rank, byte in enumerate(_UNPRINTABLE)}


def _token_to_bytes(token: str) -> bytes:
    """Invert byte-level encoding: a byte is its code point, or above 255 if unprintable."""
    return token.translate(_CODE_POINT_TO_BYTE).encode("latin-1")
