"""Reads and validates the two monolingual corpora, and infers their language names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from dunnock.core.errors import DataError, SettingsError
from dunnock.core.messages import format_count, log
from dunnock.formats.examples import Dataset, TextPair
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.formats.unlabelled import read_raw
from dunnock.tasks.translate.unsupervised.words import MonolingualCorpus
from dunnock.text.segments import split_segments

MIN_WORDS, SMALL_CORPUS_WORDS = 2000, 100_000
MIN_FREQUENT_WORDS, FREQUENT_COUNT = 100, 5
"""At least `MIN_FREQUENT_WORDS` distinct words must occur `FREQUENT_COUNT` times or more."""
MIN_EXCLUSIVE_FRACTION = 0.05
"""The minimum fraction of a corpus made up of frequent words that are rare in the other."""
_IGNORED_PATH_PARTS = {"", "gz", "txt", "text", "csv", "tsv", "json", "jsonl", "parquet", "xlsx"}


@dataclass(frozen=True, slots=True)
class Sentence(TextPair):
    """A sentence whose target is its own text: the expected result of a round trip."""

    language: int


def read_corpora(sources: Sequence[Source], options: ReadOptions) -> list[Dataset[Sentence]]:
    match sources:
        case [[list(), list()] as both]:  # The form of `dev` in the Python API.
            sources = both
    if len(sources) != 2:
        raise DataError(
            f"The preset unsupervised takes two texts, one per language; got {len(sources)}. "
            "Pass two plain text files, and dev (--dev), if any, once per language."
        )
    return [_read_sentences(source, language, options) for language, source in enumerate(sources)]


def _read_sentences(source: Source, language: int, options: ReadOptions) -> Dataset[Sentence]:
    raw = read_raw(source, options, None)
    sentences = [
        Sentence(text := " ".join(line.text[start:end].split()), line.place, None, text, language)
        for line in raw.examples
        for start, end in split_segments(line.text)
    ]
    return Dataset(raw.name, sentences, raw.sha256, raw.options)


def group_by_language(sentences: Sequence[Sentence]) -> list[list[Sentence]]:
    return [
        [sentence for sentence in sentences if sentence.language == language] for language in (0, 1)
    ]


def infer_language_names(
    sources: Sequence[Source], configured_names: Sequence[str] | None
) -> list[str]:
    """Return `configured_names`, or else the last part of each path that the other path lacks.

    For example, "fr" in "a.fr.gz".
    """
    if configured_names:
        if not all(configured_names) or configured_names[0] == configured_names[1]:
            raise SettingsError('unsupervised.languages needs two different names: ["fr", "en"].')
        return list(configured_names)
    paths = [str(source) if isinstance(source, str | PathLike) else "" for source in sources]
    first_parts, second_parts = (
        [part for part in re.split(r"[\W_]", path) if part not in _IGNORED_PATH_PARTS]
        for path in paths
    )
    first_only, second_only = (
        [part for part in first_parts if part not in second_parts],
        [part for part in second_parts if part not in first_parts],
    )
    return [first_only[-1], second_only[-1]] if first_only and second_only else ["first", "second"]


def validate_corpora(languages: Sequence[MonolingualCorpus], names: Sequence[str]) -> None:
    for language, name in zip(languages, names, strict=True):
        word_count, frequent_count = (
            len(language.encoded_lines.ids),
            int((language.counts >= FREQUENT_COUNT).sum()),
        )
        size_message = f"The text for {name} has only {format_count(word_count, 'word')}"
        requirement = (
            f"Unsupervised translation requires {SMALL_CORPUS_WORDS:,} words or more per language"
        )
        if word_count < MIN_WORDS or frequent_count < MIN_FREQUENT_WORDS:
            raise DataError(
                f"{size_message}; {frequent_count} occur {FREQUENT_COUNT} times or more. "
                f"{requirement}. Add text."
            )
        if word_count < SMALL_CORPUS_WORDS:
            log.warning("%s. %s, unless the languages are very similar.", size_message, requirement)
    if (
        max(_get_exclusive_fraction(*pair) for pair in (languages, languages[::-1]))
        < MIN_EXCLUSIVE_FRACTION
    ):
        raise DataError(
            f"The texts for {names[0]} and {names[1]} have nearly the same vocabulary, so "
            "they seem to be in one language. Check the two paths."
        )


def _get_exclusive_fraction(language: MonolingualCorpus, other: MonolingualCorpus) -> float:
    frequent_words = (
        word
        for word, count in zip(language.surface_forms, language.counts, strict=True)
        if count >= FREQUENT_COUNT
    )
    return sum(
        language.get_frequency(word)
        for word in frequent_words
        if language.is_exclusive(word, other)
    )
