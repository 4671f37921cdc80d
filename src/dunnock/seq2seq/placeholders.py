"""Placeholder masking of spans that must be copied verbatim, and their restoration."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from dunnock.text.scripts import has_unspaced
from dunnock.text.verbatim import KINDS, find_verbatim
from dunnock.text.vocabulary import PLACEHOLDER_IDS, Vocabulary

MaskedSpans = Sequence[re.Match[str]]
"""Masked spans of one text. The i-th span has the i-th placeholder."""
_TRAILING_PUNCTUATION = re.compile(r"[.!?。！？\"”»)\s]{0,9}$")


def find_preserved_kinds(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Return the span kinds that `pairs` mostly copy, rather than rewrite (as by spelling out
    numbers).
    """
    total_counts, preserved_counts = Counter[str | None](), Counter[str | None]()
    for source, target in pairs:
        for match in find_verbatim(source):
            total_counts[match.lastgroup] += 1
            preserved_counts[match.lastgroup] += find_standalone(target, match[0]) >= 0
    return [kind for kind in KINDS if preserved_counts[kind] + 5 >= 0.6 * (total_counts[kind] + 5)]


def count_standalone(text: str, substring: str) -> int:
    count, offset = 0, -len(substring)
    while (offset := find_standalone(text, substring, offset + len(substring))) >= 0:
        count += 1
    return count


def find_standalone(text: str, substring: str, start: int = 0) -> int:
    """Return the first offset of `substring` that is not inside a longer number, or -1."""
    while (start := text.find(substring, start)) >= 0:
        end = start + len(substring)
        before, after = text[max(start - 2, 0) : start], text[end : end + 2]
        if not (before.rstrip(".,")[-1:].isdigit() or after.lstrip(".,")[:1].isdigit()):
            break
        start += 1
    return start


def encode_with_placeholders(
    vocabulary: Vocabulary,
    texts: Sequence[str],
    text_spans: Sequence[Sequence[tuple[int, int, int]]],
) -> list[list[int]]:
    """Encode `texts`, replacing the sorted (start, end, placeholder) spans of each."""
    parts = []
    for text, spans in zip(texts, text_spans, strict=True):
        starts, ends = [0, *(span[1] for span in spans)], [*(span[0] for span in spans), len(text)]
        # Like a word token, a placeholder includes the preceding space.
        parts += [
            _normalize_whitespace(" " * (not start) + text[start:end])
            for start, end in zip(starts, ends, strict=True)
        ]
    encoded = iter(vocabulary.encode(parts))
    rows = []
    for spans in text_spans:
        rows.append(row := next(encoded))
        for _, _, placeholder in spans:
            row += [placeholder, *next(encoded)]
    return rows


def _normalize_whitespace(text: str) -> str:
    """Collapse each run of whitespace to one space, as in training."""
    words = text.split()
    return " " * bool(words and text[0].isspace()) + " ".join(words)


def assign_placeholders(masked_spans: MaskedSpans) -> list[tuple[int, int, int]]:
    return [
        (*match.span(), placeholder)
        for match, placeholder in zip(masked_spans, PLACEHOLDER_IDS, strict=False)
    ]


def decode_with_placeholders(
    vocabulary: Vocabulary, token_ids: Sequence[int], masked_spans: MaskedSpans
) -> str:
    """Decode, restoring each masked span once: at its first placeholder, or else at the end."""
    if not masked_spans:
        return vocabulary.decode(token_ids).strip()
    text, remaining = "", dict(zip(PLACEHOLDER_IDS, masked_spans, strict=False))
    for placeholder, run in groupby(
        token_ids, lambda token_id: token_id in PLACEHOLDER_IDS and token_id
    ):
        if not placeholder:
            text += vocabulary.decode(run)
        elif match := remaining.pop(placeholder, None):
            text += _add_leading_space(match, text)
    trailing = (
        _TRAILING_PUNCTUATION.search(text)
        if len(remaining) == len(masked_spans) or text[-1:] in ".!?。"
        else None
    )
    text, end = (text[: trailing.start()], trailing[0]) if trailing else (text, "")
    return " ".join([text, *(match[0] for match in remaining.values())]).strip() + end.rstrip()


def _add_leading_space(match: re.Match[str], output: str) -> str:
    """Keep the source's spacing after punctuation: "(a.txt)", but "see a.txt"."""
    before, last = match.string[match.start() - 1 : match.start()], output[-1:]
    is_joined = (before == last and before) or last in "([„“«¿¡" or has_unspaced(last)
    return match[0] if is_joined else " " + match[0]
