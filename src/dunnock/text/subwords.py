"""Subword tokenization and input construction for a pretrained encoder."""

import json
import os
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from dunnock.core.arrays import Array, Arrays, Ints, lengths_to_offsets
from dunnock.text.pretokenizer import PreTokens
from dunnock.text.ranges import Windows, expand_ranges, split_overlapping_windows

CHUNK_LENGTH = 20_000
"""In characters. The tokenizer uses about 100 bytes per character, so long texts are chunked."""
MAX_SUBWORDS_PER_PRETOKEN = 12
"""Further subwords of a very long word, or of the whitespace after it, add no useful context."""


class Subwords(NamedTuple):
    """Text i has `ids[offsets[i]:offsets[i + 1]]`. `starts` and `ends` index the joined texts."""

    ids: Ints
    offsets: Ints
    starts: Ints
    ends: Ints


class SubwordAlignment(NamedTuple):
    """Pretoken i overlaps the subwords `ids[starts[i]:ends[i]]`, which others may overlap too."""

    ids: Ints
    starts: Ints
    ends: Ints

    def map_ranges(self, starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
        """Map non-empty pretoken ranges to the starts and lengths of subword ranges."""
        return self.starts[starts], self.ends[starts + lengths - 1] - self.starts[starts]


def import_tokenizers() -> Any:
    """Import `tokenizers` lazily, since only some models need it."""
    # Its thread pool would ignore the thread limit and is not fork-safe.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    return import_module("tokenizers")


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which the tokenizer rejects, with "?". Offsets are preserved."""
    return text.encode(errors="replace").decode()


def pack_config(config: dict[str, Any]) -> Array:
    return np.frombuffer(json.dumps(config, ensure_ascii=False).encode(), np.int8)


def unpack_config(packed: Array) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(packed.tobytes())
    return config


class SubwordTokenizer:
    """A pretrained encoder's tokenizer, built from the config that `training.encoders` writes."""

    def __init__(self, packed: Array) -> None:
        library, config = import_tokenizers(), unpack_config(packed)
        try:
            self._tokenizer = library.Tokenizer.from_str(config["tokenizer"])
        except Exception as error:  # The library raises no more specific class.
            raise ValueError(f"the encoder's tokenizer cannot be loaded: {error}") from None
        # Tokenize "[SEP]" in user input as plain text.
        self._tokenizer.encode_special_tokens = True
        self._prefix_ids, self._suffix_ids = config["opening"], config["closing"]
        self._pad_token_id = config["padding"]
        self.max_length = config["window"] - len(self._prefix_ids) - len(self._suffix_ids)

    def decode_vocabulary(self, max_count: int) -> list[str]:
        """Decode the first `max_count` subwords of the vocabulary, which are the most frequent."""
        count = min(self._tokenizer.get_vocab_size(), max_count)
        return [self._tokenizer.decode([token_id]).strip() for token_id in range(count)]

    def tokenize(self, texts: Sequence[str]) -> Subwords:
        ids, spans = [np.empty(0, np.int64)], [np.empty((0, 2), np.int64)]
        counts, text_start = np.zeros(len(texts), np.int64), 0
        for text_index, text in enumerate(texts):
            # A leading space makes the first word tokenize as it would in mid-text.
            prefixed = " " + replace_surrogates(text)
            for start, chunk in split_chunks(prefixed.rstrip()):
                encoding = self._tokenizer.encode(chunk, add_special_tokens=False)
                ids.append(np.array(encoding.ids, np.int64))
                chunk_spans = np.array(encoding.offsets, np.int64).reshape(-1, 2) + (start - 1)
                spans.append(np.maximum(chunk_spans, 0) + text_start)
                counts[text_index] += len(encoding)
            text_start += len(text)
        starts, ends = np.maximum.accumulate(np.concatenate(spans)).T
        return Subwords(np.concatenate(ids), lengths_to_offsets(counts), starts, ends)

    def align(self, texts: Sequence[str], pretokens: PreTokens) -> SubwordAlignment:
        """Align `pretokens` to subwords. The concatenated `texts` must match their characters."""
        ids, offsets, starts, ends = self.tokenize(texts)
        pretoken_indices = pretokens.starts.searchsorted(ends - 1, "right")
        keep_mask = (
            np.arange(len(ids)) - pretoken_indices.searchsorted(pretoken_indices)
            < MAX_SUBWORDS_PER_PRETOKEN
        )
        text_starts = lengths_to_offsets(np.array(list(map(len, texts))))
        text_indices = text_starts.searchsorted(pretokens.starts, "right") - 1
        low, high = offsets[text_indices], offsets[text_indices + 1]
        first_subwords = ends.searchsorted(pretokens.starts, "right").clip(low, high)
        end_subwords = starts.searchsorted(pretokens.ends).clip(first_subwords, high)
        kept_offsets = lengths_to_offsets(keep_mask)
        return SubwordAlignment(
            ids[keep_mask], kept_offsets[first_subwords], kept_offsets[end_subwords]
        )

    def split_windows(self, starts: Ints, lengths: Ints) -> Windows:
        """Split subword ranges into overlapping windows that fit the encoder's maximum length."""
        return split_overlapping_windows(
            starts, lengths, self.max_length, margin=self.max_length // 8
        )

    def build_inputs(self, ids: Ints, starts: Ints, lengths: Ints) -> Arrays:
        """Return padded encoder inputs for windows of `ids`, with special tokens added."""
        prefix_length, suffix_length = len(self._prefix_ids), len(self._suffix_ids)
        sizes = np.maximum(prefix_length + lengths + suffix_length, 1)
        attention_mask = np.arange(sizes.max()) < sizes[:, None]
        rows = np.full(attention_mask.shape, self._pad_token_id)
        rows[:, :prefix_length] = self._prefix_ids
        row, position = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
        rows[row, prefix_length + position] = ids[starts[row] + position]
        suffix_positions = prefix_length + lengths[:, None] + np.arange(suffix_length)
        rows[np.arange(len(rows))[:, None], suffix_positions] = self._suffix_ids
        return {"subwords": rows, "attended": attention_mask.astype(np.int64)}

    def build_pretoken_inputs(
        self, alignment: SubwordAlignment, starts: Ints, lengths: Ints
    ) -> Arrays:
        """Return the encoder inputs, plus two [range, pretoken] arrays.

        `places` is the index of each pretoken's first subword in the flattened rows, and `shared`
        is whether that subword also overlaps the previous pretoken.
        """
        windows = self.split_windows(*alignment.map_ranges(starts, lengths))
        inputs = self.build_inputs(alignment.ids, windows.starts, windows.lengths)
        indices, mask = expand_ranges(starts, lengths)
        range_indices, first_subwords = mask.nonzero()[0], alignment.starts[indices]
        # Ranges may overlap, so give each a disjoint search interval.
        stride = len(alignment.ids) + 1
        core_starts = windows.sequence_indices * stride + windows.core_starts
        window = core_starts.searchsorted(range_indices * stride + first_subwords, "right") - 1
        position = len(self._prefix_ids) + first_subwords - windows.starts[window]
        flat_positions, shared = np.zeros((2, *mask.shape), np.int64)
        sizes, width = inputs["attended"].sum(axis=1), inputs["attended"].shape[1]
        flat_positions[mask] = window * width + np.minimum(position, sizes[window] - 1)
        shared[mask] = (indices > starts[range_indices]) & (
            first_subwords < alignment.ends[indices - 1]
        )
        return inputs | {"places": flat_positions, "shared": shared}


def split_chunks(text: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and text of each chunk of `text`, splitting at spaces where possible."""
    start = 0
    while start < len(text):
        end = start + CHUNK_LENGTH
        if end < len(text) and (space := text.rfind(" ", start + CHUNK_LENGTH // 2, end)) > 0:
            end = space
        yield start, text[start:end]
        start = end
