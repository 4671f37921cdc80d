"""Convert a token classifier's subword tags to spans of whole words."""

from collections.abc import Iterable
from typing import NamedTuple

from dunnock.formats.annotations.tags import decode_chunk_tags
from dunnock.formats.examples import LabelledSpan
from dunnock.text.pretokenizer import pretokenize


class TaggedSubword(NamedTuple):
    start: int
    end: int
    tag: str
    """O, or a label with the prefix B- or I-."""


def decode_spans(text: str, subwords: Iterable[TaggedSubword]) -> list[LabelledSpan]:
    """Give each word the tag of its first subword, and return the spans that the tags mark.

    Byte-level and SentencePiece vocabularies mark only spaces, so word boundaries come from
    `text`: punctuation, and each character of a script without spaces, can start a word.
    """
    boundaries = {
        offset
        for offset in pretokenize([text]).starts.tolist()
        if not _is_inside_word(text, offset)
    }
    offsets: list[tuple[int, int]] = []
    tags: list[str] = []
    for start, end, tag in subwords:
        surface = text[start:end]
        if not surface.strip():
            continue
        start, end = end - len(surface.lstrip()), start + len(surface.rstrip())
        word_start, word_end = offsets[-1] if offsets else (0, 0)
        follows_space = any(map(str.isspace, text[word_end:start]))
        # The byte subwords of one character have the same offsets.
        if not offsets or follows_space or (start >= word_end and start in boundaries):
            offsets.append((start, end))
            tags.append(tag)
        else:
            offsets[-1] = word_start, max(end, word_end)
    return decode_chunk_tags(offsets, tags)


def _is_inside_word(text: str, index: int) -> bool:
    """`split` cuts "A380" and "won't" after a letter, where a teacher's training data does not."""
    pair = text[index - 1 : index + 1]
    return len(pair) == 2 and pair.isascii() and pair.isalnum()
