"""Sentence-by-sentence correction. With `typing=True`, each sentence's edits are cached."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import Field

from dunnock.core.settings import Settings
from dunnock.runtime.model import Model, Result
from dunnock.tasks.correct.edits import Edit, apply_edits
from dunnock.tasks.correct.iterative_corrector import EditThresholds, IterativeCorrector
from dunnock.tasks.correct.lexicon import Lexicon
from dunnock.tasks.correct.protected_spans import IgnoreList, get_ignore_list
from dunnock.tasks.correct.segments import Segment, split_correctable_segments
from dunnock.tasks.correct.settings import CorrectSettings
from dunnock.tasks.correct.words import is_finished
from dunnock.text.scripts import has_unspaced
from dunnock.text.vocabulary import Vocabulary

DEFAULT_MIN_SCORE = 0.5
FURTHER_MIN_SCORE = 0.35
"""The lower threshold for later passes. Errors cluster, and in a sentence that already has an edit
another one cannot cause a sentence-level false positive.
"""
BATCH_SIZE = 512
"""Sentences per batch, which bounds memory for a text of any size."""
MIN_TYPED_WORDS, CACHE_SIZE = 3, 4096


@dataclass(slots=True)
class Correction(Result):
    corrected: str
    edits: list[Edit]

    def record(self) -> dict[str, Any]:
        return Result.record(self) | {"edits": [edit._asdict() for edit in self.edits]}

    def line(self) -> str:
        return self.corrected


class CorrectionOptions(Settings):
    min_score: float | None = Field(
        default=None, ge=0, le=1, description="Drop edits that score below this."
    )
    ignore: list[str] = Field(default=[], description="Words or phrases that are never edited.")
    typing: bool = Field(
        default=False,
        description=(
            "Skip unfinished sentences of fewer than three words, and cache the edits of "
            "each sentence."
        ),
    )


class Corrector(Model[Correction]):
    Options = CorrectionOptions
    result_type = Correction

    def prepare(self) -> None:
        manifest, arrays = self.file.manifest, self.file.arrays
        self.lexicon = Lexicon(Vocabulary(arrays["vocabulary"]))
        if self.graph is None or self.lexicon.vocabulary.size != len(arrays["embedding.bias"]):
            raise ValueError(
                "the vocabulary size does not match the length of embedding.bias, or the "
                "graph is missing"
            )
        details, max_length = manifest.details, int(arrays["longest"][0])
        english_only = details.get("english", False) and not details.get("other_languages")
        self._corrector = IterativeCorrector(
            self.graph, self.lexicon, max_length, english_only=english_only
        )
        configured_min_score = CorrectSettings.from_manifest(manifest.settings).min_score
        self.min_score: float = configured_min_score or manifest.calibration.get(
            "min_score", DEFAULT_MIN_SCORE
        )
        self._cache = OrderedDict[tuple[Segment, EditThresholds, IgnoreList], list[Edit]]()
        self._lock = threading.Lock()

    def predict(self, texts: Sequence[str], options: CorrectionOptions) -> list[Correction]:
        edits: list[list[Edit]] = [[] for _ in texts]
        fits = self._corrector.fits_max_length
        indexed_segments = (
            (i, *located_segment)
            for i, text in enumerate(texts)
            for located_segment in split_correctable_segments(text, fits)
        )
        while batch := list(islice(indexed_segments, BATCH_SIZE)):
            segment_edits = self._correct_segments(
                list(dict.fromkeys(segment for _, _, segment in batch)), options
            )
            for text_index, start, segment in batch:
                edits[text_index] += (
                    edit._replace(start=start + edit.start, end=start + edit.end)
                    for edit in segment_edits[segment]
                )
        return [
            Correction(text, apply_edits(text, text_edits), text_edits)
            for text, text_edits in zip(texts, edits, strict=True)
        ]

    def _correct_segments(
        self, batch: list[Segment], options: CorrectionOptions
    ) -> dict[Segment, list[Edit]]:
        thresholds = EditThresholds(self.min_score, min(self.min_score, FURTHER_MIN_SCORE))
        thresholds = (
            thresholds if options.min_score is None else EditThresholds(*[options.min_score] * 2)
        )
        ignored = get_ignore_list(tuple(options.ignore))
        if not options.typing:
            return self._corrector.correct_segments(batch, thresholds, ignored)
        with self._lock:
            cached = (
                (segment, self._cache.get((segment, thresholds, ignored))) for segment in batch
            )
            segment_edits = {segment: edits for segment, edits in cached if edits is not None}
        segment_edits |= {segment: [] for segment in batch if _is_short_prefix(segment.text)}
        segment_edits |= self._corrector.correct_segments(
            [segment for segment in batch if segment not in segment_edits], thresholds, ignored
        )
        with self._lock:
            for segment, edits in segment_edits.items():
                self._cache[segment, thresholds, ignored] = edits
                self._cache.move_to_end((segment, thresholds, ignored))
            while len(self._cache) > CACHE_SIZE:
                self._cache.popitem(last=False)
        return segment_edits


def _is_short_prefix(text: str) -> bool:
    return len(text.split()) < MIN_TYPED_WORDS and not is_finished(text) and not has_unspaced(text)
