"""The `parse` task."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count
from dunnock.evaluation.evaluation import Evaluation
from dunnock.formats.examples import Dataset, TextExample
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.formats.treebank import ParsedText, join_paragraphs, read_treebank, split_paragraph
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.parse.metrics import find_absent_columns, score_parses
from dunnock.tasks.parse.predictor import Parser
from dunnock.tasks.parse.settings import ParseSettings
from dunnock.tasks.task import DataIssue, PseudoLabel, Task
from dunnock.text.doc import Columns, Doc
from dunnock.text.pretokenizer import pretokenize

if TYPE_CHECKING:
    from dunnock.training.learner import Learner


class ParseTask(Task[ParsedText, ParseSettings, Parser]):
    settings = ParseSettings
    model = Parser
    allows_label_mismatch = True

    def read(
        self, source: Source, options: ReadOptions, remembered: ReadOptions | None
    ) -> Dataset[ParsedText]:
        return read_treebank(source, options)

    def get_labels(self, example: ParsedText) -> Sequence[str]:
        """Return the relations. Without a tree, return those of the placeholder chain of words."""
        deps = example.doc.columns.deps.tolist()
        return ["root"] + ["dep"] * (len(deps) - 1) if deps[0] == "_" else deps

    def get_coverage_keys(self, example: ParsedText) -> Iterable[Hashable]:
        from dunnock.tasks.parse.tagset import get_full_tags

        columns = example.doc.columns
        max_token_words = max(np.diff([*np.flatnonzero(~columns.fused), len(columns.fused)]))
        space_key = ("spaced", any(" " in form for form in columns.forms))
        return (
            *self.get_labels(example),
            *get_full_tags(example.doc),
            int(max_token_words),
            space_key,
        )

    def get_target_key(self, example: ParsedText) -> Hashable:
        columns = example.doc.columns
        return tuple(columns.heads), tuple(columns.deps)

    def validate_examples(self, examples: Sequence[ParsedText]) -> Iterator[DataIssue]:
        if invisible_locations := [
            example.place for example in examples if not _has_visible_words(example)
        ]:
            message = (
                f"{format_count(len(invisible_locations), 'sentence')} with an invisible word "
                "will be skipped."
            )
            yield DataIssue("invisible words", message, invisible_locations)
        if treeless_locations := [example.place for example in examples if not _has_tree(example)]:
            consequence = (
                "will be skipped"
                if len(treeless_locations) < len(examples)
                else "will train only segmentation and tagging"
            )
            yield DataIssue(
                "no trees",
                f"{format_count(len(treeless_locations), 'sentence')} without heads {consequence}.",
                treeless_locations,
            )

    def infer_metadata(
        self,
        examples: Sequence[ParsedText],
        settings: ParseSettings,
        base_details: Mapping[str, Any],
    ) -> dict[str, Any]:
        from dunnock.tasks.parse.tagset import infer_word_metadata

        examples = _filter_trainable(examples)
        roots = Counter(
            self.get_labels(example)[int(np.argmin(example.doc.columns.heads != 0))]
            for example in examples
        )
        if (
            not base_details
            and len({label for example in examples for label in self.get_labels(example)}) < 2
        ):
            raise DataError(
                f"{examples[0].place.source} has only one dependency relation; at least 2 are "
                "required. Add sentences of several words, with the root's relation named "
                "root."
            )
        return {"root": base_details.get("root", roots.most_common(1)[0][0])} | infer_word_metadata(
            examples, base_details
        )

    def impute_annotations(
        self, base_model: Parser, examples: Sequence[ParsedText]
    ) -> Sequence[ParsedText]:
        """Impute missing trees and columns with `base_model`, and adopt its root relation."""
        visible = list(filter(_has_visible_words, examples))
        empty_columns = find_absent_columns([example.doc for example in visible])
        root, predictions = (
            base_model.file.manifest.details["root"],
            base_model.annotate(example.doc for example in visible),
        )

        def impute_example(example: ParsedText) -> ParsedText:
            columns, predicted_columns = example.doc.columns, next(predictions).columns
            missing = [*empty_columns, *([] if _has_tree(example) else ["heads", "deps"])]
            columns = columns._replace(
                **{name: getattr(predicted_columns, name) for name in missing}
            )
            return _rename_root(replace(example, doc=Doc(example.text, columns)), root)

        return [
            impute_example(example) if _has_visible_words(example) else example
            for example in examples
        ]

    def create_replay_examples(
        self, base_model: Parser, examples: Sequence[ParsedText]
    ) -> Sequence[ParsedText]:
        docs = base_model.pipe((example.text for example in examples), sentences=True)
        return [
            replace(example, doc=doc)
            for example, doc in zip(examples, docs, strict=True)
            if len(doc)
        ]

    def lessons(self, teacher: Parser, texts: Sequence[str]) -> Iterator[PseudoLabel]:
        return ([column.tolist() for column in doc.columns] for doc in teacher.pipe(texts))

    def taught(
        self, raw_example: TextExample, pseudo_label: PseudoLabel, label_map: Mapping[str, str]
    ) -> Sequence[ParsedText]:
        *other_columns, deps = pseudo_label
        string_columns = np.array(
            [*other_columns[5:], [label_map[label] for label in deps]], object
        )
        doc = Doc(raw_example.text, Columns(*map(np.array, other_columns[:5]), *string_columns))
        return list(split_paragraph(doc, raw_example.place))

    def create_learner(
        self,
        examples: Sequence[ParsedText],
        settings: ParseSettings,
        manifest: Manifest,
        base_model: ModelFile | None,
    ) -> Learner:
        from dunnock.tasks.parse.learner import ParseLearner

        return ParseLearner(examples, self.get_labels, settings, manifest, base_model)

    def filter_examples(self, examples: Sequence[ParsedText]) -> Sequence[ParsedText]:
        return _filter_trainable(examples)

    def evaluate(self, model: Parser, examples: Sequence[ParsedText]) -> Evaluation:
        """Evaluate `model` on the raw text of each paragraph."""
        examples = list(filter(_has_tree, examples)) or examples
        golds = list(join_paragraphs(examples))
        predictions = model.pipe(gold.text for _, gold in golds)
        return score_parses(
            examples,
            ((*gold, doc) for gold, doc in zip(golds, predictions, strict=True)),
            "raw text",
        )

    def evaluate_annotated(
        self, model: Parser, examples: Sequence[ParsedText], labels: Set[str]
    ) -> Evaluation:
        """`evaluate` skips empty columns. Only the name of the root relation must be unified."""
        root = model.file.manifest.details["root"]
        return self.evaluate(
            model,
            [
                _rename_root(example, root) if _has_tree(example) else example
                for example in examples
            ],
        )

    def evaluate_baseline(
        self, train: Sequence[ParsedText], dev: Sequence[ParsedText], model: Parser
    ) -> tuple[str, Evaluation]:
        arcs = Counter(
            (head, label)
            for example in train
            for head, label in zip(example.doc.columns.heads, self.get_labels(example), strict=True)
        )
        (head_offset, label), _ = arcs.most_common(1)[0]

        def predict_baseline(gold: Doc) -> Doc:
            indices = np.arange(len(gold))
            heads = (indices + head_offset).clip(0, len(gold) - 1) - indices
            return Doc(
                gold.text,
                gold.columns._replace(heads=heads, deps=np.full(len(gold), label, object)),
            )

        pairs = (
            (first_example, gold, predict_baseline(gold))
            for first_example, gold in join_paragraphs(dev)
        )
        return "the commonest arc for every word", score_parses(dev, pairs, "given tokens")


def _rename_root(example: ParsedText, relation: str) -> ParsedText:
    columns = example.doc.columns
    deps = np.where(columns.heads == 0, relation, columns.deps)
    return replace(example, doc=Doc(example.text, columns._replace(deps=deps)))


def _has_tree(example: ParsedText) -> bool:
    return bool(example.doc.columns.deps[0] != "_")


def _has_visible_words(example: ParsedText) -> bool:
    """Return whether every word has a pretoken. A zero-width space, for example, has none."""
    if example.text.isascii() and example.text.isprintable():
        return True
    return bool(np.diff(pretokenize(example.doc.columns.forms.tolist()).offsets).all())


def _filter_trainable(examples: Sequence[ParsedText]) -> Sequence[ParsedText]:
    if not (visible := list(filter(_has_visible_words, examples))):
        raise DataError(
            f"{examples[0].place}: every sentence has an invisible word. Check the FORM column."
        )
    return list(filter(_has_tree, visible)) or visible
