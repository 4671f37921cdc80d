"""Generating pairs of sentence prefixes, which train a corrector not to flag incomplete input.

A prefix is correct if it has a correct completion. A language model therefore completes it, and a
full-sentence corrector checks the result.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from os import PathLike
from typing import Any

from dunnock.core.errors import DataError, SettingsError, require_modules
from dunnock.formats.examples import TextPair
from dunnock.runtime.capabilities import TextGenerator, is_corrector
from dunnock.runtime.model import Model
from dunnock.runtime.model_file import is_model_name
from dunnock.tasks.correct.words import find_lcs_differences, is_finished, split_words
from dunnock.text.segments import split_segments
from dunnock.workflows.loading import ensure_model

Completer = Callable[[Sequence[str]], list[str]]
MIN_PREFIX_WORDS, MAX_COMPLETION_TOKENS, BATCH_SIZE = 3, 24, 256


def generate_prefix_pairs(
    pairs: Sequence[TextPair], complete: Completer, judge: Model[Any], seed: int = 0
) -> Iterator[list[tuple[str, str]]]:
    """Yield batches of `(prefix, target)`, one for each of `pairs` that is long enough."""
    if not is_corrector(judge):
        raise SettingsError(
            f"judge (--judge) must be a model for the task correct; got a {judge.task} model."
        )
    if all(pair.text == pair.target for pair in pairs):
        raise DataError(
            "Every source equals its target, so there are no errors to check. Pass original "
            "and corrected sentences; `dunnock corrupt` generates such pairs from clean text."
        )
    rng = random.Random(seed)
    prefixes = filter(None, (sample_aligned_prefix(pair, rng) for pair in pairs))
    while batch := list(islice(prefixes, BATCH_SIZE)):
        candidates = [prefix for prefix, corrected in batch if prefix != corrected]
        sentences = [
            _complete_sentence(*parts)
            for parts in zip(candidates, complete(candidates), strict=True)
        ]
        incorrect = {
            prefix
            for prefix, result in zip(candidates, judge.pipe(sentences), strict=True)
            if result.edits
        }
        yield [
            (prefix, corrected if prefix in incorrect else prefix) for prefix, corrected in batch
        ]


def sample_aligned_prefix(pair: TextPair, rng: random.Random) -> tuple[str, str] | None:
    """Truncate both sides of `pair` after a random common word, or return None if there is none."""
    words, target_words = split_words(pair.text), split_words(pair.target)
    aligned_indices, i, j = [], 0, 0
    word_differences = find_lcs_differences(
        [word.text for word in words], [word.text for word in target_words]
    )
    for start, end, _, target_end in (*word_differences, (len(words) - 1, 0, 0, 0)):
        aligned_indices += [
            (index, index - i + j) for index in range(max(i, MIN_PREFIX_WORDS - 1), start)
        ]
        i, j = end, target_end
    cuts = [
        (words[source_index].end, target_words[target_index].end)
        for source_index, target_index in aligned_indices
    ]
    if not (unfinished := [cut for cut in cuts if not is_finished(pair.text[: cut[0]])]):
        return None
    end, target_end = rng.choice(unfinished)
    return pair.text[:end], pair.target[:target_end]


def load_completer(name: Model[Any] | str | PathLike[str], threads: int | None) -> Completer:
    """Load `name`, a dunnock `lm` model or a Hugging Face language model, as a completer."""
    if not isinstance(name, Model) and not is_model_name(name):
        require_modules("torch", "transformers", extra="train", purpose="A Hugging Face model")
        from dunnock.pretrained.completion import load_hub_completer

        return load_hub_completer(str(name), MAX_COMPLETION_TOKENS, threads)
    model = ensure_model(name, threads)
    if not isinstance(model, TextGenerator):
        raise SettingsError(
            f"completer (--completer) must be a model for the task lm; got a {model.task} model."
        )

    def complete(prefixes: Sequence[str]) -> list[str]:
        spaced = (prefix + " " for prefix in prefixes)
        results = model.pipe(spaced, complete=True, beam=1, max_length=MAX_COMPLETION_TOKENS)
        return [" " + result.completion for result in results]

    return complete


def _complete_sentence(prefix: str, completion: str) -> str:
    text = prefix + completion
    return text[: next((end for _, end in split_segments(text) if end > len(prefix)), len(prefix))]
