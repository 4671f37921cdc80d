"""The `correct` task."""

import random
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from rapidfuzz.distance import OSA

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count
from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.corrections import read_corrections
from dunnock.formats.examples import CleanText, Dataset, TextExample, TextPair
from dunnock.formats.options import ReadOptions
from dunnock.formats.pairs import align_files
from dunnock.formats.readers import Source
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.correct.edits import classify_edit, diff_words
from dunnock.tasks.correct.predictor import Correction, Corrector
from dunnock.tasks.correct.settings import CorrectSettings
from dunnock.tasks.correct.words import split_words
from dunnock.tasks.task import DataIssue, PseudoLabel, Task
from dunnock.text.language import is_english

if TYPE_CHECKING:
    from dunnock.training.learner import Learner

MIN_CANDIDATE_THRESHOLD, MIN_CALIBRATION_PAIRS = 0.25, 200


class Correct(Task[TextPair, CorrectSettings, Corrector]):
    settings = CorrectSettings
    model = Corrector
    pseudo_label_format = "text"
    has_unique_target = False

    def group_sources(self, sources: Sequence[Source], options: ReadOptions) -> Sequence[Source]:
        return align_files(sources, options, allow_unpaired=True)

    def read(
        self, source: Source, options: ReadOptions, remembered: ReadOptions | None
    ) -> Dataset[TextPair]:
        return read_corrections(source, options, remembered)

    def get_target_key(self, example: TextPair) -> Hashable:
        return example.target

    def validate_examples(self, examples: Sequence[TextPair]) -> Iterator[DataIssue]:
        locations = [example.place for example in examples if _is_rewritten(example)]
        if len(locations) > len(examples) / 20:
            pair_count = format_count(len(locations), "pair")
            message = f"{pair_count} whose source and target have low similarity."
            yield DataIssue("rewritten pairs", message, locations)

    def infer_metadata(
        self,
        examples: Sequence[TextPair],
        settings: CorrectSettings,
        base_details: Mapping[str, Any],
    ) -> dict[str, Any]:
        real_pairs = [example for example in examples if not isinstance(example, CleanText)]
        if real_pairs and sum(map(_is_rewritten, real_pairs)) > len(real_pairs) / 2:
            raise DataError(
                f"{real_pairs[0].place.source}: most pairs have a source and target with low "
                "similarity, so they are not corrections. Use the task translate; or, if "
                "both files are clean text, concatenate them."
            )
        if len(real_pairs) == len(examples) and all(
            example.text == example.target for example in real_pairs
        ):
            raise DataError(
                f"{real_pairs[0].place.source}: every source equals its target. Pass the text "
                "as a single column to train on synthetic errors."
            )
        english = is_english([example.target for example in examples])
        details = {"english": english, **base_details}
        # Disables the filter for non-English text.
        if details["english"] and not english:
            details["other_languages"] = True
        return details

    def lessons(self, teacher: Corrector, texts: Sequence[str]) -> Iterator[PseudoLabel]:
        return (result.corrected for result in teacher.pipe(texts))

    def taught(
        self, raw_example: TextExample, pseudo_label: PseudoLabel, label_map: Mapping[str, str]
    ) -> Sequence[TextPair]:
        text, target = (" ".join(side.split()) for side in (raw_example.text, pseudo_label))
        pair = TextPair(text, raw_example.place, None, target)
        return [] if _is_rewritten(pair) else [pair]

    def create_learner(
        self,
        examples: Sequence[TextPair],
        settings: CorrectSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> Learner:
        from dunnock.tasks.correct.learner import CorrectionLearner

        return CorrectionLearner(examples, settings, manifest, base_model)

    def fit_calibration(self, model: Corrector, examples: Sequence[TextPair]) -> dict[str, Any]:
        """Tune `min_score` for F0.5 on real pairs only, since synthetic errors are easier to
        correct.
        """
        real_pairs = [example for example in examples if not isinstance(example, CleanText)]
        if len(real_pairs) < MIN_CALIBRATION_PAIRS or model.file.manifest.settings.get("min_score"):
            return {}
        results = model.pipe(
            (example.text for example in real_pairs), min_score=MIN_CANDIDATE_THRESHOLD
        )
        decisions = self.score_predictions(model, real_pairs, results).decisions
        scores = np.array([decision.score for decision in decisions])
        is_correct = np.array([decision.expected == decision.predicted for decision in decisions])
        expected_count = sum(decision.expected is not None for decision in decisions)

        def compute_f_half(threshold: float) -> float:
            return float(
                is_correct[scores >= threshold].sum()
                / max((scores >= threshold).sum() + expected_count / 4, 1)
            )

        return {
            "min_score": max(
                np.arange(MIN_CANDIDATE_THRESHOLD, 0.9, 0.05).round(2).tolist(), key=compute_f_half
            )
        }

    def evaluate(self, model: Corrector, examples: Sequence[TextPair]) -> Evaluation:
        pairs, condition = _get_evaluation_pairs(model, examples)
        return replace(super().evaluate(model, pairs), condition=condition)

    def score_predictions(
        self, model: Corrector, examples: Sequence[TextPair], results: Iterable[Correction]
    ) -> Evaluation:
        """Score `results`. A change is correct if its span and replacement words match the
        target's.
        """
        decisions = []
        for index, (example, result) in enumerate(zip(examples, results, strict=True)):
            expected = _extract_changes(example.text, example.target)
            for change, kind in _extract_changes(example.text, result.corrected).items():
                start, end, _ = change
                scores = [
                    edit.score for edit in result.edits if edit.start <= end and start <= edit.end
                ]
                fields = expected.pop(change, None), kind, min(scores, default=0.0), (start, end)
                decisions.append(Decision(index, *fields))
            decisions += [
                Decision(index, kind, None, 0.0, change[:2]) for change, kind in expected.items()
            ]
        return Evaluation("f0.5", examples, decisions)

    def evaluate_baseline(
        self, train: Sequence[TextPair], dev: Sequence[TextPair], model: Corrector
    ) -> tuple[str, Evaluation]:
        return "changing nothing", self.score_predictions(
            model, dev, (Correction(example.text, example.text, []) for example in dev)
        )


def _is_rewritten(example: TextPair) -> bool:
    text, target = example.text[:500].lower(), example.target[:500].lower()
    return len(text) > 12 and OSA.normalized_similarity(text, target) < 0.5


def _get_evaluation_pairs(
    model: Corrector, examples: Sequence[TextPair]
) -> tuple[list[TextPair], str]:
    """Return the real pairs, or else the clean text with deterministic synthetic errors."""
    if real_pairs := [example for example in examples if not isinstance(example, CleanText)]:
        return real_pairs, ""
    from dunnock.tasks.correct.error_generation.generator import ErrorGenerator, uses_english_rules

    manifest, sentences = model.file.manifest, [example.target for example in examples]
    generator = ErrorGenerator(sentences, english=uses_english_rules(manifest.details, sentences))
    rate = CorrectSettings.from_manifest(manifest.settings).mistake_rate
    return [
        replace(
            example,
            text=generator.inject_errors(
                index, random.Random(example.target.encode(errors="replace")), rate
            ),
        )
        for index, example in enumerate(examples)
    ], "made-up mistakes"


def _extract_changes(text: str, target: str) -> dict[tuple[int, int, str], str]:
    """Map each change from `text` to `target`, as `(start, end, new_text)`, to its error type."""
    words, target_words = split_words(text), split_words(target)
    changes = {}
    for difference in diff_words(words, target_words) if text != target else ():
        old, new = (
            words[difference.source_start : difference.source_end],
            target_words[difference.target_start : difference.target_end],
        )
        end = words[difference.source_end - 1].end if difference.source_end else 0
        old_text, new_text = (" ".join(word.text for word in side) for side in (old, new))
        changes[old[0].start if old else end, end, new_text] = classify_edit(old_text, new_text)
    return changes
