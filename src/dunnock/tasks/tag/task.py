"""The `tag` task."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, format_truncated_list
from dunnock.evaluation.calibration import fit_platt_scaling, logit
from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import Dataset, LabelledSpan, TaggedText, TextExample
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.formats.tagged import read_tagged
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.tag.alignment import align_spans
from dunnock.tasks.tag.baseline import match_training_spans
from dunnock.tasks.tag.cascade import TaggerCascade
from dunnock.tasks.tag.predictor import Span, Tagger, Tagging
from dunnock.tasks.tag.settings import TagSettings
from dunnock.tasks.task import DataIssue, PseudoLabel, Task
from dunnock.text.pretokenizer import pretokenize
from dunnock.text.tokens import Tokens

if TYPE_CHECKING:
    from dunnock.training.learner import Learner

MAX_LABELS = 250
"""The CRF's cost is quadratic in the label count."""


class Tag(Task[TaggedText, TagSettings, Tagger]):
    settings = TagSettings
    model = Tagger
    pseudo_label_format = "spans"
    cascade = TaggerCascade

    def read(
        self, source: Source, options: ReadOptions, remembered: ReadOptions | None
    ) -> Dataset[TaggedText]:
        return read_tagged(source, options, remembered)

    def get_labels(self, example: TaggedText) -> Sequence[str]:
        return [span.label for span in example.spans]

    def get_target_key(self, example: TaggedText) -> Hashable:
        return tuple(
            (example.text[span.start : span.end].casefold(), span.label) for span in example.spans
        )

    def validate_examples(self, examples: Sequence[TaggedText]) -> Iterator[DataIssue]:
        spans = [(example, span) for example in examples for span in example.spans]
        alignment = align_spans(
            examples, pretokenize([example.text for example in examples], at_tokens=True)
        )
        for kind, mask, consequence in (
            ("widened spans", alignment.usable & ~alignment.exact, "widened to whole words"),
            ("unusable spans", ~alignment.usable, "skipped, because they cover no separate word"),
        ):
            if affected := [spans[i] for i in np.flatnonzero(mask)]:
                samples = format_truncated_list(
                    [repr(example.text[span.start : span.end][:40]) for example, span in affected]
                )
                message = (
                    f"{format_count(len(affected), 'span')} beginning or ending inside a word "
                    f"will be {consequence}: {samples}. Check the offsets."
                )
                yield DataIssue(kind, message, [example.place for example, _ in affected])

    def infer_metadata(
        self, examples: Sequence[TaggedText], settings: TagSettings, base_details: Mapping[str, Any]
    ) -> dict[str, Any]:
        labels = {span.label for example in examples for span in example.spans}
        if not 0 < len(labels) <= MAX_LABELS:
            raise DataError(
                f"{examples[0].place.source} has {format_count(len(labels), 'label')}; a tagger "
                f"requires 1 to {MAX_LABELS}. Set tag_column (--tag-column) to the correct "
                "column, or merge labels with label_map (--label-map)."
            )
        pretokens = pretokenize([example.text for example in examples], at_tokens=True)
        first_indices, last_indices, _, usable = align_spans(examples, pretokens)
        if not usable.any():
            raise DataError(
                f"{examples[0].place.source}: no span covers a word. Check the offsets."
            )
        covers_all = bool((last_indices - first_indices + 1)[usable].sum() == len(pretokens.hashes))
        has_multiword_span = any(
            len(example.text[span.start : span.end].split()) > 1
            for example in examples
            for span in example.spans
        )
        details = {
            "tags_everything": covers_all,
            "word_by_word": covers_all and not has_multiword_span,
        }
        return {name: value and base_details.get(name, True) for name, value in details.items()}

    def impute_annotations(
        self, base_model: Tagger, examples: Sequence[TaggedText]
    ) -> Sequence[TaggedText]:
        """Add the spans that `base_model` predicts for labels that `examples` never use.

        Such labels are treated as unannotated, not as absent.
        """
        annotated_labels = {span.label for example in examples for span in example.spans}
        completed = []
        for example, result in zip(
            examples, base_model.pipe(example.text for example in examples), strict=True
        ):
            covered = {offset for span in example.spans for offset in range(span.start, span.end)}
            added = (
                LabelledSpan(*span[:3])
                for span in result.spans
                if span.label not in annotated_labels
                and covered.isdisjoint(range(span.start, span.end))
            )
            completed.append(replace(example, spans=tuple(sorted([*example.spans, *added]))))
        return completed

    def lessons(self, teacher: Tagger, texts: Sequence[str]) -> Iterator[PseudoLabel]:
        return ([span[:3] for span in result.spans] for result in teacher.pipe(texts))

    def taught(
        self, raw_example: TextExample, pseudo_label: PseudoLabel, label_map: Mapping[str, str]
    ) -> Sequence[TaggedText]:
        spans = (
            LabelledSpan(start, end, label_map[label])
            for start, end, label in pseudo_label
            if label in label_map
        )
        return [TaggedText(raw_example.text, raw_example.place, None, tuple(spans))]

    def create_learner(
        self,
        examples: Sequence[TaggedText],
        settings: TagSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> Learner:
        from dunnock.tasks.tag.learner import TagLearner

        return TagLearner(examples, settings, manifest, base_model)

    def fit_calibration(self, model: Tagger, examples: Sequence[TaggedText]) -> dict[str, Any]:
        """Raise the O-tag penalty while recall is low and F1 improves, then fit Platt scaling."""
        penalty, best = 0.0, self.evaluate(model, examples)
        while best.scores["recall"] < 0.9 * best.scores["precision"]:
            candidate = model.with_calibration({"boldness": penalty + 0.5})
            if (evaluation := self.evaluate(candidate, examples)).score < best.score + 0.005:
                break
            penalty, best = penalty + 0.5, evaluation
        predictions = [decision for decision in best.decisions if decision.predicted is not None]
        correct = np.array([decision.expected == decision.predicted for decision in predictions])
        scale, bias = fit_platt_scaling(
            logit(np.array([decision.score for decision in predictions])), correct
        )
        return {"boldness": penalty, "slope": scale, "shift": bias}

    def evaluate_annotated(
        self, model: Tagger, examples: Sequence[TaggedText], labels: Set[str]
    ) -> Evaluation:
        return self.evaluate(model, examples).restrict_to(labels)

    def score_predictions(
        self, model: Tagger, examples: Sequence[TaggedText], results: Iterable[Tagging]
    ) -> Evaluation:
        return _score_spans(examples, (result.spans for result in results))

    def evaluate_baseline(
        self, train: Sequence[TaggedText], dev: Sequence[TaggedText], model: Tagger
    ) -> tuple[str, Evaluation]:
        return "repeating the training spans", _score_spans(dev, match_training_spans(train, dev))


def _score_spans(
    examples: Sequence[TaggedText], predictions: Iterable[Sequence[Span]]
) -> Evaluation:
    """Score by exact match: a span is correct if its label and both offsets match."""
    decisions = []
    for index, (example, spans) in enumerate(zip(examples, predictions, strict=True)):
        expected = {(span.start, span.end): span.label for span in example.spans}
        for start, end, label, _, score in spans:
            decisions.append(
                Decision(index, expected.pop((start, end), None), label, score, (start, end))
            )
        decisions += [
            Decision(index, label, None, 0.0, offsets) for offsets, label in expected.items()
        ]
    is_pretokenized = any(isinstance(example.text, Tokens) for example in examples)
    return Evaluation("f1", examples, decisions, "given tokens" if is_pretokenized else "raw text")
