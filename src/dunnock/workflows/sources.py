"""Resolve and read data sources: paths, data set names, data frames or lists of pairs."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from dunnock.core.errors import DataError
from dunnock.core.messages import format_truncated_list, log
from dunnock.datasets.catalogue import catalogue
from dunnock.datasets.download import locate_source
from dunnock.formats.annotations.prodigy import NEGATIVE_PREFIX
from dunnock.formats.examples import Dataset
from dunnock.formats.labels import fold_case, warn_unused_label_rules
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source
from dunnock.runtime.manifest import DataRecord
from dunnock.tasks.task import Task


def normalize_sources(data: Iterable[Source | None]) -> list[Source]:
    """A list of paths is several sources. Any other list is one source of examples."""
    data = list(data)
    if len(data) == 2 and _are_texts_and_labels(*data):
        raise DataError(
            "Texts and labels were passed as separate arguments. Pass pairs: zip(texts, labels)."
        )
    sources: list[Source] = []
    for item in data:
        if isinstance(item, list | tuple) and item and isinstance(item[0], str | PathLike):
            sources += item
        elif item is not None:
            sources.append(item)
    return [_resolve_source(source) if isinstance(source, str) else source for source in sources]


def normalize_text_sources(texts: Source | None) -> list[Source]:
    """Treat a list of strings as texts, unless at least half of them look like paths."""
    if isinstance(texts, list | tuple) and 2 * sum(map(_is_path_like, texts)) < len(texts):
        return [texts]
    return normalize_sources([texts])


def _are_texts_and_labels(*columns: Any) -> bool:
    are_columns = all(
        isinstance(column, Collection)
        and not isinstance(column, str)
        and not hasattr(column, "columns")
        for column in columns
    )
    if not are_columns or not isinstance(next(iter(columns[0]), None), str):
        return False
    return not all(map(_is_path_like, columns[0]))


def _is_path_like(item: object) -> bool:
    if isinstance(item, PathLike):
        return True
    name = str(item)
    has_path_syntax = re.search(r"\.\w+$", name) or name.partition("/")[0] in ("-", *catalogue())
    return bool(has_path_syntax) or os.path.exists(name)  # noqa: PTH110


def _resolve_source(source: str) -> Source:
    path, catalogue_entry = locate_source(source), catalogue().get(source.partition("/")[0])
    if catalogue_entry and not os.path.exists(path):  # noqa: PTH110
        files = [f"{catalogue_entry.name}/{file.name}" for file in catalogue_entry.files]
        raise DataError(
            f"{source} is not a file. The files of that data set are: "
            f"{format_truncated_list(files, 20)}."
        )
    return path


def read_datasets(
    task: Task[Any, Any, Any],
    sources: Sequence[Source],
    options: ReadOptions,
    saved_options: ReadOptions | None = None,
    *,
    known_labels: Sequence[str] = (),
) -> list[Dataset[Any]]:
    """Read `sources`. The first one's columns and label rules are defaults for the others.

    Labels that differ only in letter case are merged, with the spelling in `known_labels` if any.
    """
    if not sources:
        raise DataError("There is no data. Pass a file path, a data frame or a list of pairs.")
    sources = task.group_sources(sources, options)
    first_dataset = task.read(sources[0], options, saved_options)
    other_datasets = [
        task.read(other, options, saved_options or first_dataset.options) for other in sources[1:]
    ]
    warn_unused_label_rules(
        [first_dataset, *other_datasets], options, saved_options or ReadOptions()
    )
    datasets = fold_case([first_dataset, *other_datasets], known_labels)
    if other_datasets or known_labels:
        label_lists = [
            sorted({label for example in dataset.examples for label in task.get_labels(example)})
            for dataset in datasets
        ]
        if not options.label_column:
            _check_negative_classes(datasets, label_lists, known_labels)
        _check_shared_labels(datasets, label_lists, options, set(known_labels))
    return datasets


def _check_negative_classes(
    datasets: list[Dataset[Any]], label_lists: list[list[str]], known_labels: Sequence[str]
) -> None:
    """Reject the `NOT_` class of a one-label Prodigy file if it would overlap other classes."""
    all_labels = set(known_labels).union(*label_lists)
    for dataset, labels in zip(datasets, label_lists, strict=True):
        for negative in labels if len(labels) <= 2 else ():
            positive = negative.removeprefix(NEGATIVE_PREFIX)
            pair = {positive.lower(), negative.lower()}
            others = sorted(label for label in all_labels if label.lower() not in pair)
            is_new_negative = positive != negative and negative not in known_labels
            if is_new_negative and others and set(labels).isdisjoint(others):
                raise DataError(
                    f"{dataset.name}: rejections of {positive!r} form the class {negative!r}, "
                    f"which overlaps {format_truncated_list(others)}. Remove the rejected records, "
                    f"or assign their class with label_map (--label-map '{negative}=LABEL'). "
                    "To add the class anyway, set label_column (--label-column)."
                )


def _check_shared_labels(
    datasets: list[Dataset[Any]],
    label_lists: list[list[str]],
    options: ReadOptions,
    known_labels: set[str],
) -> None:
    """Disjoint labels usually mean a wrong column, so they require an explicit column name."""
    first_labels, *other_labels = label_lists
    for dataset, labels in zip(datasets[1:], other_labels, strict=True):
        if first_labels and labels and known_labels.union(first_labels).isdisjoint(labels):
            problem = (
                f"{dataset.name} shares no label with {datasets[0].name}: it has "
                f"{format_truncated_list(labels)}, and that has "
                f"{format_truncated_list(first_labels)}."
            )
            if not (options.label_column or options.tag_column):
                option = (
                    "tag_column (--tag-column)"
                    if dataset.options.tag_column
                    else "label_column (--label-column)"
                )
                raise DataError(
                    f"{problem} Translate the labels with label_names (--label-names) or "
                    "label_map (--label-map), or, if they are meant to differ, name their "
                    f"column with {option}."
                )
            log.warning("%s", problem)


def normalize_training_sources(task: Task[Any, Any, Any], data: Sequence[Source]) -> list[Source]:
    if not task.trains_on_raw_text:
        return normalize_sources(data)
    return [source for argument in data for source in normalize_text_sources(argument)]


def collect_examples(datasets: Iterable[Dataset[Any]]) -> list[Any]:
    return [example for dataset in datasets for example in dataset.examples]


def create_data_record(dataset: Dataset[Any], role: str) -> DataRecord:
    """Store only the file name, since its directory path may be private."""
    path = Path(dataset.name)
    catalogue_entry = catalogue().get(path.parent.name)
    is_in_catalogue = catalogue_entry is not None and catalogue_entry.folder == path.parent
    return DataRecord(
        name=path.name,
        role=role,
        examples=len(dataset.examples),
        sha256=dataset.sha256,
        licence=f"{catalogue_entry.licence}. {catalogue_entry.credit}"
        if catalogue_entry and is_in_catalogue
        else "",
    )
