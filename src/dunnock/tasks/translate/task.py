"""The `translate` task."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dunnock.core.messages import format_count
from dunnock.evaluation.evaluation import Evaluation
from dunnock.evaluation.seq2seq import evaluate_seq2seq
from dunnock.formats.examples import Dataset, TextExample, TextPair
from dunnock.formats.options import ReadOptions
from dunnock.formats.pairs import align_files, read_pairs
from dunnock.formats.readers import Source
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.seq2seq.placeholders import find_preserved_kinds
from dunnock.seq2seq.settings import Seq2SeqSettings
from dunnock.tasks.task import DataIssue, PseudoLabel, Task
from dunnock.tasks.translate.alignment import describe_misalignment, find_misaligned_ranges
from dunnock.tasks.translate.predictor import WORDLIKE, Translation, Translator
from dunnock.text.segments import split_segments
from dunnock.text.verbatim import KINDS

if TYPE_CHECKING:
    from dunnock.training.learner import Learner

SAMPLE_SIZE = 20_000
"""The number of pairs sampled to infer metadata."""
ATTENTION_PLOT_COUNT = 3
MIN_SHORTLIST_COVERAGE = 0.95
"""The fraction of reference tokens. Most others are rare, and a model would miss them anyway."""


class Translate(Task[TextPair, Seq2SeqSettings, Translator]):
    settings = Seq2SeqSettings
    model = Translator
    pseudo_label_format = "text"
    has_unique_target = False

    def group_sources(self, sources: Sequence[Source], options: ReadOptions) -> Sequence[Source]:
        return align_files(sources, options)

    def read(
        self, source: Source, options: ReadOptions, remembered: ReadOptions | None
    ) -> Dataset[TextPair]:
        return read_pairs(source, options, remembered)

    def get_target_key(self, example: TextPair) -> Hashable:
        return example.target

    def validate_examples(self, examples: Sequence[TextPair]) -> Iterator[DataIssue]:
        """Report copied pairs, misaligned ranges and outliers of the length ratio."""
        if len(
            copies := [example.place for example in examples if example.text == example.target]
        ) > 0.9 * len(examples):
            yield DataIssue(
                "copies", f"{format_count(len(copies), 'pair')} with identical sides.", copies
            )
        lengths = np.log(
            [(len(example.text) + 10, len(example.target) + 10) for example in examples]
        )
        if ranges := find_misaligned_ranges(lengths):
            locations = [examples[misaligned.start].place for misaligned in ranges]
            yield DataIssue("out of step", describe_misalignment(ranges), locations)
        ratios = lengths[:, 0] - lengths[:, 1]
        if (
            outliers := np.flatnonzero(abs(ratios - np.median(ratios)) > max(1.1, 5 * ratios.std()))
        ).size:
            message = f"{format_count(len(outliers), 'pair')} with an outlying length ratio."
            yield DataIssue("uneven pairs", message, [examples[i].place for i in outliers.tolist()])

    def infer_metadata(
        self,
        examples: Sequence[TextPair],
        settings: Seq2SeqSettings,
        base_details: Mapping[str, Any],
    ) -> dict[str, Any]:
        sample = examples[:: -(-len(examples) // SAMPLE_SIZE)]
        counts = [
            [len(list(split_segments(side))) for side in (example.text, example.target)]
            for example in sample
        ]
        # Summarization and title generation need the unsplit paragraph.
        by_sentence = sum(
            1 < source_count != target_count for source_count, target_count in counts
        ) < 0.2 * len(sample)
        protected_kinds = find_preserved_kinds((example.text, example.target) for example in sample)
        has_symbol_inputs = (
            sum(not WORDLIKE.search(example.text) for example in sample) > len(sample) / 5
        )
        details = {
            "by_sentence": by_sentence and base_details.get("by_sentence", True),
            "kept": [kind for kind in protected_kinds if kind in base_details.get("kept", KINDS)],
            "reads_signs": has_symbol_inputs or base_details.get("reads_signs", False),
        }
        if settings.by_sentence is not None:
            details["by_sentence"] = settings.by_sentence
        if settings.keep is not None:
            details["kept"] = list(KINDS) * settings.keep
        return details

    def lessons(self, teacher: Translator, texts: Sequence[str]) -> Iterator[PseudoLabel]:
        return (None if result.truncated else result.translation for result in teacher.pipe(texts))

    def taught(
        self, raw_example: TextExample, pseudo_label: PseudoLabel, label_map: Mapping[str, str]
    ) -> Sequence[TextPair]:
        text, target = (" ".join(side.split()) for side in (raw_example.text, pseudo_label))
        return [TextPair(text, raw_example.place, None, target)] if target else []

    def reverse_example(self, example: TextPair) -> TextPair:
        return replace(example, text=example.target, target=example.text)

    def create_learner(
        self,
        examples: Sequence[TextPair],
        settings: Seq2SeqSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> Learner:
        from dunnock.seq2seq.pair_learner import PairLearner

        return PairLearner(examples, settings, manifest, base_model)

    def fit_calibration(self, model: Translator, examples: Sequence[TextPair]) -> dict[str, Any]:
        if not Seq2SeqSettings.from_manifest(model.file.manifest.settings).shortlist:
            return {}
        sides = (
            [" " + example.text for example in examples],
            [" " + example.target for example in examples],
        )
        coverage = model.rewriter.compute_shortlist_coverage(*map(model.vocabulary.encode, sides))
        return {"coverage": coverage, "shortlist": coverage >= MIN_SHORTLIST_COVERAGE}

    def score_predictions(
        self, model: Translator, examples: Sequence[TextPair], results: Iterable[Translation]
    ) -> Evaluation:
        short_texts = [example.text for example in examples[:200] if 30 <= len(example.text) <= 90]
        alignments = [
            model.align(text)
            for text in short_texts[:ATTENTION_PLOT_COUNT] or [examples[0].text[:90]]
        ]
        return evaluate_seq2seq(
            examples, [(result.translation, result.score) for result in results], alignments
        )

    def evaluate_baseline(
        self, train: Sequence[TextPair], dev: Sequence[TextPair], model: Translator
    ) -> tuple[str, Evaluation]:
        return "copying the source", evaluate_seq2seq(dev, [(example.text, 1.0) for example in dev])
