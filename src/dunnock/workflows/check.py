"""Data validation before training."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, format_truncated_list, log
from dunnock.formats.examples import Dataset, Example
from dunnock.formats.options import build_read_options
from dunnock.formats.readers import Source
from dunnock.tasks.capabilities import CustomTrainable
from dunnock.tasks.task import TASKS, DataIssue, Task
from dunnock.workflows.sources import (
    collect_examples,
    normalize_training_sources,
    read_datasets,
)

MIN_LABEL_COUNT = 5


@dataclass(frozen=True)
class ValidationReport:
    examples: int
    labels: dict[str, int]
    """The count of each label, most frequent first."""
    findings: list[DataIssue]


def check(task: str, *data: Source, **reading: Any) -> ValidationReport:
    """Look for duplicates, conflicts, rare labels, overlap between the sources, and more."""
    task_instance, options = TASKS[task](), build_read_options(**reading)
    sources = normalize_training_sources(task_instance, data)
    if isinstance(task_instance, CustomTrainable):
        example_count, issues = task_instance.check_sources(sources, options)
        return ValidationReport(example_count, {}, issues)
    datasets = read_datasets(task_instance, sources, options)
    examples = collect_examples(datasets)
    counts = Counter(label for example in examples for label in task_instance.get_labels(example))
    findings = [
        *_find_training_errors(task_instance, examples),
        *task_instance.validate_examples(examples),
        *_find_blank_texts(examples),
        *_find_duplicates(task_instance, datasets),
        *_find_rare_labels(task_instance, examples, counts),
        *_find_similar_labels(counts),
    ]
    for first, second in combinations(datasets, 2):
        findings += _find_overlap(first.name, first.examples, second.name, second.examples)
    for other in datasets[1:]:
        findings += _find_unseen_labels(
            task_instance,
            datasets[0].name,
            _collect_labels(task_instance, datasets[0]),
            other.examples,
        )
    return ValidationReport(len(examples), dict(counts.most_common()), findings)


def warn_before_training(
    task: Task[Any, Any, Any],
    datasets: Sequence[Dataset[Any]],
    dev: Sequence[Example[Any]],
    labels: Sequence[str],
) -> None:
    """Log the findings of `check` that affect training or evaluation."""
    examples = collect_examples(datasets)
    duplicates = _find_duplicates(task, datasets)
    conflicts = (
        finding
        for finding in duplicates
        if finding.kind == "conflicts" and len(finding.places) > len(examples) / 50
    )
    overlap = _find_overlap("the training data", examples, "Dev", dev)
    for finding in (*task.validate_examples(examples), *conflicts, *overlap):
        log.warning("%s", finding)
    check_labels_known(task, "The training data", labels, dev)


def check_labels_known(
    task: Task[Any, Any, Any], name: str, known: Sequence[str], examples: Sequence[Example[Any]]
) -> None:
    """Warn of labels that are not `known`, and fail if none is."""
    labels = sorted({label for example in examples for label in task.get_labels(example)})
    if labels and set(labels).isdisjoint(known):
        raise DataError(
            f"{name} knows none of the labels in {examples[0].place.source}: it has "
            f"{format_truncated_list(known)}, and that has {format_truncated_list(labels)}. "
            "Set label_column (--label-column), or map the labels with label_names "
            "(--label-names) or label_map (--label-map)."
        )
    for finding in _find_unseen_labels(task, name, set(known), examples):
        log.warning("%s", finding)


def _find_overlap(
    name: str,
    examples: Sequence[Example[Any]],
    other_name: str,
    others: Sequence[Example[Any]],
) -> Iterator[DataIssue]:
    known = set(map(Example.compute_duplicate_key, examples))
    if shared := [example.place for example in others if example.compute_duplicate_key() in known]:
        message = (
            f"{other_name} shares {format_count(len(shared), 'text')} with {name}. A model "
            "trained on one gets an inflated score on the other."
        )
        yield DataIssue("overlap", message, shared)


def _find_unseen_labels(
    task: Task[Any, Any, Any], name: str, known: set[str], examples: Sequence[Example[Any]]
) -> Iterator[DataIssue]:
    unseen = {
        label: example.place
        for example in examples[::-1]
        for label in task.get_labels(example)
        if label not in known
    }
    if unseen:
        message = (
            f"{name} lacks {format_count(len(unseen), 'label')}: "
            f"{format_truncated_list(list(map(repr, sorted(unseen))))}."
        )
        yield DataIssue("unseen labels", message, sorted(set(unseen.values())))


def _collect_labels(task: Task[Any, Any, Any], dataset: Dataset[Any]) -> set[str]:
    return {label for example in dataset.examples for label in task.get_labels(example)}


def _find_training_errors(
    task: Task[Any, Any, Any], examples: Sequence[Example[Any]]
) -> Iterator[DataIssue]:
    try:
        task.infer_metadata(examples, task.settings(), {})
    except DataError as error:
        yield DataIssue("cannot train", str(error))


def _find_blank_texts(examples: Sequence[Example[Any]]) -> Iterator[DataIssue]:
    if blank := [example.place for example in examples if not example.compute_duplicate_key()]:
        yield DataIssue(
            "blank texts", f"{format_count(len(blank), 'example')} without text.", blank
        )


def _find_duplicates(
    task: Task[Any, Any, Any], datasets: Sequence[Dataset[Any]]
) -> Iterator[DataIssue]:
    by_text = defaultdict(list)
    for example in collect_examples(datasets):
        by_text[example.compute_duplicate_key()].append(example)
    repeated = [group for group in by_text.values() if len(group) > 1]

    conflicts = [group for group in repeated if len(set(map(task.get_target_key, group))) > 1]
    if conflicts and task.has_unique_target:
        message = (
            f"{format_count(len(conflicts), 'text')} labelled in more than one way, such as "
            f"{str(conflicts[0][0].get_input())[:60]!r}. Give each text once, with all its "
            "annotations."
        )
        yield DataIssue(
            "conflicts", message, [example.place for group in conflicts for example in group]
        )

    copies = []
    for group in repeated:
        first_occurrences = {
            (example.place.source, task.get_target_key(example)): example for example in group[::-1]
        }
        copies += [
            example
            for example in group
            if first_occurrences[example.place.source, task.get_target_key(example)] is not example
        ]
    if copies:
        message = (
            f"{format_count(len(copies), 'example')} repeating an earlier one, such as "
            f"{str(copies[0].get_input())[:60]!r}. Each copy counts again in training and in "
            "scores."
        )
        yield DataIssue("duplicates", message, sorted(example.place for example in copies))


def _find_similar_labels(counts: Counter[str]) -> Iterator[DataIssue]:
    by_letters = defaultdict(list)
    for label, count in counts.most_common():
        letters = re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|\.$", "", label.casefold())
        by_letters[letters].append(f"{label!r} ({count})")
    if similar := [" and ".join(group) for group in by_letters.values() if len(group) > 1]:
        label_list = format_truncated_list(similar)
        message = (
            f"Labels that may be one: {label_list}. If so, merge them with label_map (--label-map)."
        )
        yield DataIssue("similar labels", message)


def _find_rare_labels(
    task: Task[Any, Any, Any], examples: Sequence[Example[Any]], counts: Counter[str]
) -> Iterator[DataIssue]:
    if rare := {label: count for label, count in counts.items() if count < MIN_LABEL_COUNT}:
        label_list = format_truncated_list(
            [f"{label!r} ({count})" for label, count in rare.items()], 10
        )
        message = (
            f"{format_count(len(rare), 'label')} with fewer than {MIN_LABEL_COUNT} examples: "
            f"{label_list}. Check the spelling, add examples, or group labels with label_map "
            "(--label-map)."
        )
        locations = [
            example.place
            for example in examples
            if not rare.keys().isdisjoint(task.get_labels(example))
        ]
        yield DataIssue("rare labels", message, locations)
