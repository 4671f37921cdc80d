"""Streams and validates a corpus of any size for word vector training."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count
from dunnock.formats.examples import Dataset
from dunnock.formats.io.directories import list_files
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.formats.tables import memory
from dunnock.formats.texts import read_texts
from dunnock.tasks.task import DataIssue
from dunnock.tasks.vectors.corpus import Corpus, Vocabulary
from dunnock.tasks.vectors.settings import VectorSettings
from dunnock.text.tokens import Tokens

SMALL_CORPUS_WORDS = 1_000_000
"""A corpus with fewer words gets a warning."""
_TOKEN_LIST_TYPES = (list, tuple, np.ndarray)


@dataclass
class CorpusSummary:
    corpus: Corpus
    datasets: list[tuple[Dataset[Any], int]] = field(default_factory=list)
    """Each source's name and hash, without examples, and its text count."""
    sample_texts: list[str] = field(default_factory=list)
    """Prefixes of the first texts."""

    @classmethod
    def from_sources(
        cls, sources: Sequence[Source], options: ReadOptions, scratch_directory: Path
    ) -> CorpusSummary:
        if not sources:
            raise DataError("There is no data. Pass a text file or a list of texts.")
        summary = cls(Corpus(scratch_directory))
        for source in sources:
            summary._read_source(source, options)
        return summary

    def _read_source(self, source: Source, options: ReadOptions) -> None:
        name = str(source) if isinstance(source, str | PathLike) else memory.SOURCE_NAME
        text_count, previous_word_count = 0, self.corpus.word_count
        for texts, tokenized in _read_batches(source, options):
            self.corpus.add_texts(texts, tokenized=tokenized)
            self.sample_texts = self.sample_texts or [text[:500] for text in texts]
            text_count += len(texts)
        if self.corpus.word_count == previous_word_count:
            raise DataError(f"{name} has no text. Check the path and the file's contents.")
        dataset = Dataset[Any](name, [], self.corpus.finish_source(), options)
        self.datasets.append((dataset, text_count))

    def build_vocabulary(self, settings: VectorSettings) -> Vocabulary:
        vocabulary = Vocabulary(
            self.corpus, settings.least_count, settings.most_words, settings.sample
        )
        if len(vocabulary.words) < 2 and settings.least_count > 1:
            raise DataError(
                f"The corpus has {format_count(self.corpus.word_count, 'word')}, and fewer "
                f"than two of them occur least_count={settings.least_count} times. Add text, "
                "or lower least_count (--set least_count=1)."
            )
        if len(vocabulary.words) < 2:
            raise DataError("The corpus has fewer than two distinct words. Pass running text.")
        if not self.corpus.has_word_pairs:
            raise DataError(
                "Each line has one word, so there are no context words. Pass running text, "
                "with one sentence or paragraph per line."
            )
        return vocabulary

    def find_issues(self) -> Iterator[DataIssue]:
        if self.corpus.word_count < SMALL_CORPUS_WORDS:
            message = (
                f"The corpus has only {format_count(self.corpus.word_count, 'word')}. "
                "Reliable vectors for all but the most frequent words require millions."
            )
            yield DataIssue("small corpus", message)


def _read_batches(source: Source, options: ReadOptions) -> Iterator[tuple[list[str], bool]]:
    """Yield batches of texts, and whether they are whitespace-tokenized, as token lists are."""
    tokenized, options = options.tokenized, options.model_copy(update={"tokenized": False})
    if isinstance(source, str | PathLike) and Path(source).is_dir():
        files: Sequence[Source] = list_files(Path(source))
    elif isinstance(source, str) or hasattr(source, "columns") or not isinstance(source, Iterable):
        files = [source]
    else:
        items = iter(source)
        first_item = next(items, "")
        tokenized = tokenized or isinstance(first_item, _TOKEN_LIST_TYPES)
        files = [map(_join_tokens, chain([first_item], items))]
    for file in files:
        for batch in read_texts(file, options, split_long_lines=True):
            yield batch.texts, tokenized


def _join_tokens(item: Any) -> Any:
    """Convert a list of tokens to a text. Return any other `item` unchanged for the reader."""
    if not isinstance(item, _TOKEN_LIST_TYPES):
        return item
    text = " ".join(map(str, item))
    # `Tokens` is slow to build, and a tuple that contains spaces is probably a (text, label) pair.
    has_phrases = text.count(" ") >= len(item) and not isinstance(item, tuple)
    return Tokens(map(str, item)) if has_phrases else text
