"""Tag scheme detection, and decoding of per-token tags into spans."""

import re
from collections.abc import Collection, Sequence
from enum import Enum
from functools import lru_cache

from dunnock.formats.examples import LabelledSpan

CHUNK_TAG = re.compile(r"(?P<position>[BIESLUM])[-_](?P<label>.+)", re.IGNORECASE)
OUTSIDE = frozenset({"O", "o", "_", ""})
DEFAULT_LABEL = "ENTITY"
"""The label of spans whose tags are only B and I."""


class TagScheme(Enum):
    """The location of the position marker in a tag: B-LOC, LOC-B, B, or none (NOUN)."""

    PREFIX = CHUNK_TAG
    SUFFIX = re.compile(r"(?P<label>.+)[-_](?P<position>[BIESLUM])")
    BARE = re.compile(r"(?P<position>[BIESLUM])(?P<label>)")
    PLAIN = re.compile(r"(?P<position>)(?P<label>.+)", re.DOTALL)

    def matches(self, tag: str) -> bool:
        return bool(self.value.fullmatch(tag))


def are_chunk_tags(tags: Sequence[str]) -> bool:
    """Whether most of a column's `tags` are O or like B-LOC."""
    return 2 * sum(tag in ("O", "o") or bool(CHUNK_TAG.fullmatch(tag)) for tag in tags) > len(tags)


def detect_scheme(tags: Collection[str]) -> TagScheme:
    """Return the scheme of most of the distinct `tags`."""
    inside = {tag for tag in tags if tag not in OUTSIDE}
    if 2 * sum(map(TagScheme.PREFIX.matches, inside)) >= len(inside):
        return TagScheme.PREFIX
    # Plain tag sets have names such as `S` and `NOUN-M` too, so a B or an I is required.
    suffixed = list(filter(TagScheme.SUFFIX.matches, inside))
    if 2 * len(suffixed) > len(inside) and any(tag[-1] in "BI" for tag in suffixed):
        return TagScheme.SUFFIX
    if all(map(TagScheme.BARE.matches, inside)) and inside & {"B", "I"}:
        return TagScheme.BARE
    return TagScheme.PLAIN


def find_chunk_tags(tags: Collection[str]) -> list[str]:
    """Return those of `tags` that certainly mark chunks, unlike `E-mail`, `Class-B` or `B`."""
    tag_set = set(tags)
    has_bare_chunks = {"B", "I"} <= tag_set and any(len(tag) > 2 for tag in tag_set)
    has_bare_chunks &= sum(len(tag) == 1 and not TagScheme.BARE.matches(tag) for tag in tags) == 0
    return [
        tag
        for tag in tags
        if tag.startswith(("B-", "I-"))
        or (tag.endswith(("-B", "-I")) and (tag[:-2] in tag_set or _swap_suffix(tag) in tag_set))
        or (has_bare_chunks and tag in ("B", "I"))
    ]


def _swap_suffix(tag: str) -> str:
    return tag[:-1] + ("I" if tag[-1] == "B" else "B")


def decode_plain_tags(
    offsets: Sequence[tuple[int, int]], tags: Sequence[str]
) -> list[LabelledSpan]:
    tokens = zip(offsets, tags, strict=True)
    return [LabelledSpan(start, end, tag) for (start, end), tag in tokens if tag not in OUTSIDE]


def decode_chunk_tags(
    offsets: Sequence[tuple[int, int]], tags: Sequence[str], scheme: TagScheme = TagScheme.PREFIX
) -> list[LabelledSpan]:
    """Read IOB1, IOB2, BIOES and BILOU alike: a span continues until a tag ends it."""
    spans: list[LabelledSpan] = []
    open_label = None
    for (start, end), tag in zip(offsets, tags, strict=True):
        if tag in OUTSIDE:
            open_label = None
            continue
        position, label = _parse_tag(tag, scheme)
        if label == open_label and position in "IMEL":
            start = spans.pop().start
        spans.append(LabelledSpan(start, end, label))
        open_label = label if position in "BIM" else None
    return spans


@lru_cache(maxsize=4096)
def _parse_tag(tag: str, preferred_scheme: TagScheme) -> tuple[str, str]:
    """Return the position and the label. A plain tag continues a span, as in the IO scheme."""
    schemes = (scheme for scheme in (preferred_scheme, *TagScheme) if scheme is not TagScheme.PLAIN)
    match = next(filter(None, (scheme.value.fullmatch(tag) for scheme in schemes)), None)
    return (match["position"].upper(), match["label"] or DEFAULT_LABEL) if match else ("I", tag)
