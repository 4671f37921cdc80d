"""Generating correction training pairs by injecting errors into clean text."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

from dunnock.core.errors import SettingsError
from dunnock.core.messages import format_count, log
from dunnock.formats.corrections import read_corrections
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.formats.unlabelled import read_raw
from dunnock.tasks.correct.error_generation.generator import ErrorGenerator
from dunnock.text.language import is_english
from dunnock.workflows.sources import collect_examples, normalize_sources

_BATCH_SIZE = 4096


def generate_error_pairs(
    texts: Sequence[Source], options: ReadOptions, *, like: Sequence[Source], rate: float, seed: int
) -> Iterator[list[dict[str, Any]]]:
    """Return batches of records in the order of `texts`. `options` do not apply to `like`."""
    if not 0 <= rate <= 1:
        raise SettingsError(
            "rate (--rate) is the number of errors per word and must be from 0 to 1; got "
            f"{rate}. Try 0.1."
        )
    clean = collect_examples(read_raw(source, options, None) for source in normalize_sources(texts))
    real_pairs = collect_examples(
        read_corrections(source, ReadOptions(), None) for source in normalize_sources(like)
    )
    pairs = [(pair.text, pair.target) for pair in real_pairs]
    if like and all(source == target for source, target in pairs):
        raise SettingsError(
            "like (--like) has no corrections: every source equals its target. Pass a file "
            "of original and corrected sentences."
        )
    sentences = [example.text for example in clean]
    english = is_english(sentences)
    rules = "English" if english else "any language"
    log.info(
        "Injecting errors into %s with the rules for %s.", format_count(len(clean), "text"), rules
    )
    generator, rng = ErrorGenerator(sentences, pairs, english=english), random.Random(seed)
    return (
        [
            {"source": generator.inject_errors(index, rng, rate), "target": text}
            for index, text in enumerate(sentences[start : start + _BATCH_SIZE], start)
        ]
        for start in range(0, len(sentences), _BATCH_SIZE)
    )
