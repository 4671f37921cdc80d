"""Applying edits to a text, and expressing a correction as span replacements."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import OSA, Levenshtein

from dunnock.tasks.correct.words import Difference, Word, get_default_spacing, split_words

MAX_REORDERED_WORDS = 5


class Edit(NamedTuple):
    """A replacement of `text[start:end]`. In a suggestion, neither side is empty."""

    start: int
    end: int
    replacement: str
    score: float


def apply_edits(text: str, edits: Sequence[Edit]) -> str:
    parts, offset = [], 0
    for start, end, replacement, _ in edits:
        parts += [text[offset:start], replacement]
        offset = end
    return "".join([*parts, text[offset:]])


def create_spaced_edit(
    text: str,
    words: Sequence[Word],
    first_index: int,
    end_index: int,
    replacement: str,
    score: float,
) -> Edit:
    """Return the edit that replaces `words[first_index:end_index]` with `replacement`.

    The whitespace on both sides is kept unless `replacement` requires different spacing.
    """
    start, stop = words[first_index].start, words[end_index - 1].end
    left = words[first_index - 1] if first_index else Word("", start, start)
    right = words[end_index] if end_index < len(words) else Word("", stop, stop)
    left_space, right_space = text[left.end : start], text[stop : right.start]
    if not replacement:
        if left_space and right_space:
            whitespace = max(left_space, right_space, key=lambda space: "\n" in space)
        elif words[first_index].is_punctuation and left.text and right.text:
            whitespace = left_space or right_space or get_default_spacing(left.text, right.text)
        else:
            whitespace = ""
        return Edit(left.end, right.start, whitespace, score)
    if (
        words[first_index].is_punctuation == replacement[0].isalnum()
        and "\n" not in left_space
        and left.text
    ):
        start, replacement = left.end, get_default_spacing(left.text, replacement) + replacement
    needs_space = (
        not right_space and replacement[-1].isalnum() and words[end_index - 1].is_punctuation
    )
    if needs_space or (
        replacement[-1] == "-" and replacement[-2:-1].isalpha() and right_space == " "
    ):
        stop, replacement = right.start, replacement + get_default_spacing(replacement, right.text)
    return Edit(start, stop, replacement, score)


def diff_words(words: Sequence[Word], target_words: Sequence[Word]) -> Iterator[Difference]:
    """Yield the word-level Levenshtein differences between `words` and `target_words`.

    Adjacent differences are merged, except for one-to-one substitutions.
    """
    source, target = ([word.text for word in side] for side in (words, target_words))

    def is_reordering(difference: Difference) -> bool:
        sides = (
            source[difference.source_start : difference.source_end],
            target[difference.target_start : difference.target_end],
        )
        source_sorted, target_sorted = (
            sorted(map(str.lower, side[: MAX_REORDERED_WORDS + 1])) for side in sides
        )
        return (
            source_sorted == target_sorted
            and 1 < len(source_sorted) <= MAX_REORDERED_WORDS
            and sides[0][0].lower() != sides[1][0].lower()
        )

    runs: list[Difference] = []
    for opcode in Levenshtein.opcodes(source, target):
        if opcode.tag != "equal":
            difference = Difference(
                opcode.src_start, opcode.src_end, opcode.dest_start, opcode.dest_end
            )
            merged = runs and runs[-1]._replace(
                source_end=difference.source_end, target_end=difference.target_end
            )
            if merged and (runs[-1].source_end == difference.source_start or is_reordering(merged)):
                runs[-1] = merged
            else:
                runs.append(difference)
    for run in runs:
        shift = run.target_start - run.source_start
        if run.target_end - run.source_end == shift and not is_reordering(run):
            yield from (Difference(i, i + 1, i + shift, i + shift + 1) for i in range(*run[:2]))
        else:
            yield run


def classify_edit(old: str, new: str) -> str:
    """Return the error type of replacing `old` with `new`, ignoring shared words at both ends."""
    old_words, new_words = ([word.text for word in split_words(side)] for side in (old, new))
    for edge in (0, -1):
        while old_words and new_words and old_words[edge] == new_words[edge]:
            del old_words[edge], new_words[edge]
    old_words, new_words = ([word.lower() for word in side] for side in (old_words, new_words))
    if not any(word[0].isalnum() for word in (*old_words, *new_words)):
        return "punctuation"
    if not old_words or not new_words:
        return "missing word" if new_words else "extra word"
    if "".join(old_words) == "".join(new_words):
        return "case or spacing"
    if sorted(old_words) == sorted(new_words):
        return "word order"
    is_similar = OSA.normalized_similarity(" ".join(old_words), " ".join(new_words)) >= 0.5
    return "spelling or form" if is_similar else "other word"


def extract_edits(
    text: str,
    corrected: str,
    get_score: Callable[[int, int], float],
    is_protected: Callable[[Word], bool],
) -> list[Edit]:
    """Return the replacements that turn `text` into `corrected`, skipping protected words.

    An insertion or deletion is merged with the previous word, or else with the next one.
    """
    words, target_words = split_words(text), split_words(corrected)
    merged: list[Difference] = []
    for difference in diff_words(words, target_words):
        source_start, end, target_start, target_end = difference
        if any(map(is_protected, words[source_start:end])):
            continue
        if source_start == end or target_start == target_end:
            if source_start and target_start and not is_protected(words[source_start - 1]):
                difference = Difference(source_start - 1, end, target_start - 1, target_end)
            elif (
                end < len(words) and target_end < len(target_words) and not is_protected(words[end])
            ):
                difference = Difference(source_start, end + 1, target_start, target_end + 1)
            else:
                continue
        if merged and difference.source_start < merged[-1].source_end:
            difference = merged.pop()._replace(
                source_end=difference.source_end, target_end=difference.target_end
            )
        merged.append(difference)
    edits: list[Edit] = []
    for difference in merged:
        start, end, target_offset, target_end = _get_difference_offsets(
            text, words, corrected, target_words, difference
        )
        # The whitespace belongs to the previous edit.
        if edits and start < edits[-1].end:
            start, target_offset = (
                words[difference.source_start].start,
                target_words[difference.target_start].start,
            )
        edits.append(Edit(start, end, corrected[target_offset:target_end], get_score(start, end)))
    return edits


def _get_difference_offsets(
    text: str,
    words: Sequence[Word],
    corrected: str,
    target_words: Sequence[Word],
    difference: Difference,
) -> tuple[int, int, int, int]:
    """Return the character offsets of `difference` in `text` and in `corrected`.

    Adjacent whitespace is included only if it differs between the two.
    """

    def get_whitespace(side_text: str, side_words: Sequence[Word], index: int) -> str:
        return (
            side_text[side_words[index - 1].end : side_words[index].start]
            if 0 < index < len(side_words)
            else ""
        )

    start, end = words[difference.source_start].start, words[difference.source_end - 1].end
    target_start, target_end = (
        target_words[difference.target_start].start,
        target_words[difference.target_end - 1].end,
    )
    if (old := get_whitespace(text, words, difference.source_start)) != (
        new := get_whitespace(corrected, target_words, difference.target_start)
    ):
        start, target_start = start - len(old), target_start - len(new)
    if (old := get_whitespace(text, words, difference.source_end)) != (
        new := get_whitespace(corrected, target_words, difference.target_end)
    ):
        end, target_end = end + len(old), target_end + len(new)
    return start, end, target_start, target_end
