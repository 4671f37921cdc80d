"""The `classify` task."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, format_truncated_list, log
from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import Dataset, LabelledText, SoftLabeledText, TextExample
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.runtime.batching import batch_texts
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.classify.calibration import calibrate_multi_label, calibrate_single_label
from dunnock.tasks.classify.cascade import ClassifierCascade
from dunnock.tasks.classify.class_weights import compute_log_class_weights
from dunnock.tasks.classify.predictor import Classifier
from dunnock.tasks.classify.settings import ClassifySettings
from dunnock.tasks.task import PseudoLabel, Task

if TYPE_CHECKING:
    from dunnock.training.learner import Learner

MIN_MULTI_LABEL_FRACTION = 0.01
PSEUDO_LABEL_TOP_K = 16
"""The number of label probabilities stored in a pseudo-label."""
ScoredLabels = Sequence[tuple[str, float]]


class Classify(Task[LabelledText, ClassifySettings, Classifier[Any]]):
    settings = ClassifySettings
    model = Classifier
    pseudo_label_format = "labels"
    cascade = ClassifierCascade

    def read(
        self, source: Source, options: ReadOptions, remembered: ReadOptions | None
    ) -> Dataset[LabelledText]:
        return read_labelled(source, options, remembered)

    def get_labels(self, example: LabelledText) -> Sequence[str]:
        return example.labels

    def get_coverage_keys(self, example: LabelledText) -> Iterable[Hashable]:
        return *example.labels, min(len(example.labels), 2)

    def get_target_key(self, example: LabelledText) -> Hashable:
        return frozenset(example.labels)

    def infer_metadata(
        self,
        examples: Sequence[LabelledText],
        settings: ClassifySettings,
        base_details: Mapping[str, Any],
    ) -> dict[str, Any]:
        if base_details:
            return {
                "multi_label": _is_multi_label(
                    examples, settings.multi_label, base_details["multi_label"]
                )
            }
        source = examples[0].place.source
        if len(set(map(self.get_target_key, examples))) == 1:
            raise DataError(
                f"{source}: every example is labelled "
                f"{', '.join(examples[0].labels) or 'nothing'}, but classification requires "
                "at least 2 classes. Add examples with another label, or set label_column "
                "(--label-column) to the correct column."
            )
        return {"multi_label": _is_multi_label(examples, settings.multi_label, None)}

    def impute_annotations(
        self, base_model: Classifier[Any], examples: Sequence[LabelledText]
    ) -> Sequence[LabelledText]:
        """If multi-label, add the predictions of `base_model` for labels unused in `examples`.

        Such labels are treated as unannotated, not as absent. The learner's replay covers the rest.
        """
        if not base_model.multi_label:
            return examples
        annotated_labels = {label for example in examples for label in example.labels}
        results = base_model.pipe(example.text for example in examples)
        return [
            replace(
                example,
                labels=(
                    *example.labels,
                    *(label for label, _ in result.labels if label not in annotated_labels),
                ),
            )
            for example, result in zip(examples, results, strict=True)
        ]

    def lessons(self, teacher: Classifier[Any], texts: Sequence[str]) -> Iterator[PseudoLabel]:
        for result in teacher.pipe(texts, top_k=PSEUDO_LABEL_TOP_K):
            labels = (
                [label for label, _ in result.labels] if teacher.multi_label else [result.label]
            )
            yield {"labels": labels, "probabilities": dict(result.top)}

    def taught(
        self, raw_example: TextExample, pseudo_label: PseudoLabel, label_map: Mapping[str, str]
    ) -> Sequence[SoftLabeledText]:
        text = (
            _remove_spans(raw_example.text, pseudo_label["hidden"])
            if "hidden" in pseudo_label
            else raw_example.text
        )
        probabilities = defaultdict[str, float](float)
        for label, probability in pseudo_label["probabilities"].items():
            probabilities[label_map[label]] = min(probabilities[label_map[label]] + probability, 1)
        labels = tuple(dict.fromkeys(label_map[label] for label in pseudo_label["labels"]))
        return (
            [SoftLabeledText(text, raw_example.place, None, labels, probabilities)] if text else []
        )

    def create_learner(
        self,
        examples: Sequence[LabelledText],
        settings: ClassifySettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> Learner:
        from dunnock.tasks.classify.learner import NgramLearner, WordLearner

        # Reject an unknown label before training.
        compute_log_class_weights(settings, manifest)
        if settings.pretrained.model:
            from dunnock.tasks.classify.subword_learner import SubwordLearner

            return SubwordLearner(examples, settings, manifest, base_model)
        learner_class = NgramLearner if settings.model == "ngrams" else WordLearner
        return learner_class(examples, settings, manifest, base_model)

    def fit_calibration(
        self, model: Classifier, examples: Sequence[LabelledText]
    ) -> dict[str, Any]:
        batches = batch_texts((example.text for example in examples), model.batch_characters)
        logits = np.concatenate(list(map(model.compute_logits, batches)))
        label_ids = {label: index for index, label in enumerate(model.labels)}
        gold = np.zeros(logits.shape, bool)
        for row, example in enumerate(examples):
            gold[row, [label_ids[label] for label in example.labels if label in label_ids]] = True
        return (calibrate_multi_label if model.multi_label else calibrate_single_label)(
            logits, gold
        )

    def evaluate_annotated(
        self, model: Classifier, examples: Sequence[LabelledText], labels: Set[str]
    ) -> Evaluation:
        evaluation = self.evaluate(model, examples)
        return evaluation.restrict_to(labels) if model.multi_label else evaluation

    def create_unseen_label_examples(
        self, examples: Sequence[LabelledText], dev_size: int
    ) -> Sequence[LabelledText]:
        """The only example of a label would be misclassified if it were held out.

        Renaming its label gives that result while the model still learns it.
        """
        if any(len(example.labels) != 1 for example in examples):
            return ()
        counts = Counter(example.labels for example in examples)
        singletons = sorted(
            (example for example in examples if counts[example.labels] == 1),
            key=lambda example: example.labels,
        )
        fraction = dev_size / max(len(examples) - len(singletons), 1)
        return [
            replace(example, labels=(f"{example.labels[0]} (unseen)",))
            for example in singletons[: int(fraction * len(singletons))]
        ]

    def score_predictions(
        self, model: Classifier, examples: Sequence[LabelledText], results: Iterable[Any]
    ) -> Evaluation:
        predictions = (
            result.labels if model.multi_label else [(result.label, result.score)]
            for result in results
        )
        return _score_labels(model, examples, predictions)

    def evaluate_baseline(
        self, train: Sequence[LabelledText], dev: Sequence[LabelledText], model: Classifier
    ) -> tuple[str, Evaluation]:
        counts = Counter(label for example in train for label in example.labels)
        prediction = [(label, count / len(train)) for label, count in counts.most_common(1)]
        return "the commonest label", _score_labels(model, dev, [prediction] * len(dev))


def _remove_spans(text: str, spans: Sequence[Sequence[int]]) -> str:
    """Remove `spans` from `text` and collapse whitespace, so that their positions do not leak."""
    offsets = [0, *chain(*spans), len(text)]
    kept = (text[start:end] for start, end in zip(offsets[::2], offsets[1::2], strict=True))
    return " ".join(" ".join(kept).split())


def _is_multi_label(
    examples: Sequence[LabelledText], requested: bool | None, base_multi_label: bool | None
) -> bool:
    """Return whether the model is multi-label.

    Raise DataError if only a few outlier rows would change the model type and its result fields.
    """
    if base_multi_label or (base_multi_label is None and requested is not None):
        return bool(base_multi_label or requested)
    locations = [example.place for example in examples if len(example.labels) != 1]
    if (
        locations
        and requested is None
        and (
            base_multi_label is not None
            or len(locations) < MIN_MULTI_LABEL_FRACTION * len(examples)
        )
    ):
        raise DataError(
            f"{format_count(len(locations), 'example')} of {len(examples):,} with several "
            f"labels or none: {format_truncated_list(locations)}. Give each one label, or set "
            "multi_label with --set multi_label=false"
            + (
                " or true."
                if base_multi_label is None
                else ", because the base model is single-label."
            )
        )
    if locations and base_multi_label is None:
        log.info(
            "Multi-label: %s with several labels or none.", format_count(len(locations), "example")
        )
    return bool(locations) and base_multi_label is None


def _score_labels(
    model: Classifier, examples: Sequence[LabelledText], predictions: Iterable[ScoredLabels]
) -> Evaluation:
    decisions = [
        decision
        for index, (example, prediction) in enumerate(zip(examples, predictions, strict=True))
        for decision in _compare_labels(index, example.labels, prediction)
    ]
    return Evaluation("macro_f1" if model.multi_label else "accuracy", examples, decisions)


def _compare_labels(
    example_index: int, expected: Sequence[str], prediction: ScoredLabels
) -> Iterator[Decision]:
    """Yield decisions for one example, pairing wrong and missed labels as confusions."""
    scores = dict(prediction)
    yield from (
        Decision(example_index, label, label, scores[label])
        for label in expected
        if label in scores
    )
    missed = [label for label in expected if label not in scores]
    for missed_label, wrong_label in zip_longest(
        missed, [label for label in scores if label not in expected]
    ):
        yield Decision(example_index, missed_label, wrong_label, scores.get(wrong_label, 0.0))
