"""Edit scripts: the short token sequence that the decoder generates to rewrite or copy a word.

"go" -> goes       "dog" -> a COPY       "However" -> COPY ,       "i" -> CAPITAL COPY
"always is" -> NEXT COPY       "some times" -> COPY GLUE NEXT       an extra word -> nothing
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from rapidfuzz.distance import OSA

from dunnock.tasks.correct.lexicon import Lexicon, normalize_word
from dunnock.tasks.correct.words import Difference, Word, find_lcs_differences, get_default_spacing
from dunnock.text.vocabulary import PLACEHOLDER_IDS, Vocabulary

COPY, NEXT, GLUE, CAPITAL, UPPER, LOWER = PLACEHOLDER_IDS[:6]
"""NEXT copies and consumes the next word. The last three set the case of the word that follows."""
MAX_SCRIPT_LENGTH = 8
_CASE_TRANSFORMS = {
    CAPITAL: lambda text: text[:1].upper() + text[1:].lower(),
    UPPER: str.upper,
    LOWER: str.lower,
}

EditScript = list[int]


def derive_scripts(
    words: Sequence[Word], target_words: Sequence[Word], lexicon: Lexicon
) -> dict[int, EditScript | None]:
    """Map the index of each word that must change to give `target_words` to its script.

    The value is None if no script can express the change.
    """
    normalized, normalized_target = (
        [normalize_word(word.text) for word in side] for side in (words, target_words)
    )
    word_differences = list(find_lcs_differences(normalized, normalized_target))
    alignment = _align_unchanged_words(word_differences, len(words))
    two_word_scripts = _extract_two_word_scripts(word_differences, words, target_words)
    for difference in word_differences:
        if difference.source_start == difference.source_end and words:
            _attach_insertion(difference, alignment, target_words)
        elif words:
            source, target = (
                normalized[difference.source_start : difference.source_end],
                normalized_target[difference.target_start : difference.target_end],
            )
            for j, i in enumerate(
                _align_words(tuple(source), tuple(target)), difference.target_start
            ):
                alignment[difference.source_start + i].append(j)
    scripts: dict[int, EditScript | None] = {}
    for i, (word, target_indices) in enumerate(zip(words, alignment, strict=True)):
        if i in two_word_scripts:
            scripts[i] = two_word_scripts[i]
        elif i - 1 not in two_word_scripts:
            targets = [target_words[j] for j in sorted(target_indices)]
            if [word.text.replace("’", "'") for word in targets] != [word.text.replace("’", "'")]:
                scripts[i] = _build_script(word, targets, lexicon)
    return scripts


def run_script(script: EditScript, word: str, next_word: str, vocabulary: Vocabulary) -> str:
    """Return the replacement for `word`, and also for `next_word` if `script` contains NEXT."""
    parts: list[list[bytes]] = []
    cases, space_flags = [], []
    case, is_glued = None, False
    for token_id in script:
        if token_id in _CASE_TRANSFORMS:
            case = _CASE_TRANSFORMS[token_id]
        elif token_id == GLUE:
            is_glued = True
        else:
            copied = {COPY: word, NEXT: next_word}.get(token_id)
            spelling = (
                vocabulary.token_bytes[token_id]
                if copied is None
                else f" {copied}".encode(errors="replace")
            )
            if spelling.startswith(b" ") or not parts:
                parts.append([])
                cases.append(case)
                space_flags.append(not is_glued)
            parts[-1].append(spelling)
            case, is_glued = None, False
    text = ""
    for part, transform, allows_space in zip(parts, cases, space_flags, strict=True):
        decoded = b"".join(part).decode(errors="ignore").strip()
        decoded = transform(decoded) if transform else decoded
        text += (get_default_spacing(text, decoded) if text and allows_space else "") + decoded
    return text


def _align_unchanged_words(
    word_differences: Sequence[Difference], word_count: int
) -> list[list[int]]:
    """Return, per source word, the index of its case-insensitive target match, if any."""
    alignment: list[list[int]] = []
    shift = 0
    for difference in (*word_differences, Difference(word_count, word_count, 0, 0)):
        alignment += [[i + shift] for i in range(len(alignment), difference.source_start)]
        alignment += [[] for _ in range(difference.source_start, difference.source_end)]
        shift = difference.target_end - difference.source_end
    return alignment


def _extract_two_word_scripts(
    word_differences: list[Difference], words: Sequence[Word], target_words: Sequence[Word]
) -> dict[int, EditScript]:
    """Remove swaps and joins from `word_differences` and return their scripts.

    As two separate edits, one could be applied without the other.
    """
    scripts = {}
    for left, right in list(pairwise(word_differences)):
        if (
            left in word_differences
            and right.source_end - left.source_start == 2 == right.target_end - left.target_start
        ):
            source_first, source_second, target_first, target_second = (
                word.text
                for word in (
                    *words[left.source_start : right.source_end],
                    *target_words[left.target_start : right.target_end],
                )
            )
            if (normalize_word(source_first), normalize_word(source_second)) == (
                normalize_word(target_second),
                normalize_word(target_first),
            ):
                scripts[left.source_start] = [
                    *_get_case_tokens(source_second, target_first),
                    NEXT,
                    *_get_case_tokens(source_first, target_second),
                    COPY,
                ]
                word_differences[:] = [
                    difference for difference in word_differences if difference not in (left, right)
                ]
    for difference in list(word_differences):
        old, new = (
            words[difference.source_start : difference.source_end],
            target_words[difference.target_start : difference.target_end],
        )
        if len(old) == 2 and [old[0].text + old[1].text] == [word.text for word in new]:
            scripts[difference.source_start] = [COPY, GLUE, NEXT]
            word_differences.remove(difference)
    return scripts


def _attach_insertion(
    difference: Difference, alignment: list[list[int]], target_words: Sequence[Word]
) -> None:
    """Align inserted punctuation to the previous word, and an inserted word to the next one."""
    source_index = difference.source_start - 1
    for j in range(difference.target_start, difference.target_end):
        if source_index < 0 or (
            not target_words[j].is_punctuation and difference.source_start < len(alignment)
        ):
            source_index = difference.source_start
        alignment[source_index].append(j)


def _align_words(source: tuple[str, ...], target: tuple[str, ...]) -> list[int]:
    """Return a `source` index for each `target` word: the monotonic alignment of highest
    similarity.
    """
    if len(source) == 1 or max(len(source), len(target)) > MAX_SCRIPT_LENGTH:
        return [min(j, len(source) - 1) for j in range(len(target))]

    @cache
    def find_best_alignment(i: int, j: int) -> tuple[float, tuple[int, ...]]:
        if i == len(source) or j == len(target):
            return 0.0, (len(source) - 1,) * (len(target) - j)
        is_same_type = source[i][0].isalnum() == target[j][0].isalnum()
        similarity = OSA.normalized_similarity(source[i], target[j]) + 0.3 * is_same_type
        (match_score, match_indices), (insert_score, insert_indices) = (
            find_best_alignment(i + 1, j + 1),
            find_best_alignment(i, j + 1),
        )
        choices = (
            (match_score + similarity, (i, *match_indices)),
            (insert_score, (i, *insert_indices)),
            find_best_alignment(i + 1, j),
        )
        return max(choices, key=lambda choice: choice[0])

    return list(find_best_alignment(0, 0)[1])


def _build_script(word: Word, targets: Sequence[Word], lexicon: Lexicon) -> EditScript | None:
    script: EditScript = []
    for target in targets:
        token_ids, suffix = lexicon.encode_word(target.text), target.text.removeprefix(word.text)
        if normalize_word(target.text) == normalize_word(word.text):
            script += [*_get_case_tokens(word.text, target.text), COPY]
        elif target.kind:
            return None
        elif len(token_ids) > 1 and len(suffix) <= 3 and suffix != target.text:
            script += [COPY, *lexicon.vocabulary.encode([normalize_word(suffix)])[0]]
        else:
            script += [*_get_case_tokens(target.text.lower(), target.text), *token_ids]
    return (
        script if len(script) <= MAX_SCRIPT_LENGTH and (COPY in script or not word.kind) else None
    )


def _get_case_tokens(word: str, target: str) -> EditScript:
    cases = (
        token_id for token_id, transform in _CASE_TRANSFORMS.items() if transform(target) == target
    )
    return [] if word.replace("’", "'") == target.replace("’", "'") else [next(cases, CAPITAL)]
