"""Label normalization: separators, case folding, names for label ids, and label mapping."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

from dunnock.core.errors import DataError
from dunnock.core.messages import format_truncated_list, log
from dunnock.formats.annotations import doccano
from dunnock.formats.examples import (
    Dataset,
    LabelledText,
    SourceLocation,
    TaggedText,
    compute_content_hash,
)
from dunnock.formats.options import ReadOptions

_INTEGER_LABEL = re.compile(r"(\d{1,18})(\.0+)?")  # pandas saves a 1 as 1.0
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?")
_SHAREPOINT_SEPARATOR = ";#"


class LabelRules:
    """Applies `label_names` to numeric labels, and then `label_map`."""

    def __init__(self, options: ReadOptions) -> None:
        self._names = options.label_names
        self._exact = dict(options.label_map)
        # A label that equals a group name is unchanged, unless a rule matches it exactly.
        rules = [
            *options.label_map,
            *((group, group) for _, group in options.label_map if "*" not in group),
        ]
        rules.sort(key=lambda rule: "*" in rule[0])
        self._patterns = [(_compile_wildcard(label), group) for label, group in rules]
        self._label_ids: set[int] = set()
        self._groups: dict[str, str] = {}

    def resolve_name(self, label: str, location: SourceLocation) -> str:
        if not (self._names and (match := _INTEGER_LABEL.fullmatch(label))) or label in self._names:
            return label
        if (label_id := int(match[1])) >= len(self._names):
            raise DataError(
                f"{location}: the label {label} has no name, as label_names (--label-names) "
                f"covers 0 to {len(self._names) - 1}. Give a name for every number, counting "
                "from 0."
            )
        self._label_ids.add(label_id)
        return self._names[label_id]

    def map_label(self, label: str) -> str:
        if label not in self._groups:
            self._groups[label] = self._exact.get(label) or self._match_patterns(label)
        return self._groups[label]

    def get_usage(self) -> tuple[frozenset[int], frozenset[str]]:
        """Return the label ids that were resolved to names, and the labels before mapping."""
        return frozenset(self._label_ids), frozenset(self._groups)

    def _match_patterns(self, label: str) -> str:
        for pattern, group in self._patterns:
            if match := pattern.fullmatch(label):
                first, *rest = group.split("*")
                captures = match.groups() + ("*",) * len(rest)
                return first + "".join(map(str.__add__, captures, rest, strict=False))
        return label


def _compile_wildcard(label: str) -> re.Pattern[str]:
    return re.compile("(.*?)".join(map(re.escape, label.split("*"))), re.I | re.S)


def warn_unused_label_rules(
    datasets: Sequence[Dataset[Any]], options: ReadOptions, saved_options: ReadOptions
) -> None:
    """Warn about label rules that match no label. Rules in `saved_options` are exempt."""
    label_ids = {label_id for dataset in datasets for label_id in dataset.named_label_ids}
    labels = sorted({label for dataset in datasets for label in dataset.ungrouped_labels})
    if not labels:
        return
    if options.label_names not in ((), saved_options.label_names) and 0 not in label_ids:
        log.warning(
            "label_names (--label-names) counts from 0, but no label is 0, so %r is unused. %s",
            options.label_names[0],
            "If the labels count from 1, every name is off by one: add a first name."
            if label_ids
            else f"No label was named: the data has {format_truncated_list(labels)}.",
        )
    unused_rules = [
        f"{label!r} (the nearest is {get_close_matches(label, labels, 1, 0)[0]!r})"
        for label, group in options.label_map
        if (label, group) not in saved_options.label_map
        and not any(map(_compile_wildcard(label).fullmatch, labels))
    ]
    if unused_rules:
        log.warning(
            "label_map (--label-map): no label matches %s.", format_truncated_list(unused_rules)
        )


def split_labels(cell: str, separator: str | None) -> list[str]:
    if separator == doccano.LABEL_SEPARATOR:
        parts = doccano.LABEL_BOUNDARY.split(cell)
    else:
        parts = cell.split(separator) if separator else [cell]
    if separator == _SHAREPOINT_SEPARATOR and len(parts) % 2 == 0:
        has_ids = all(map(str.isdecimal, parts[::2])) and not all(map(str.isdecimal, parts))
        parts = parts[1::2] if has_ids else parts  # A lookup column has `ID;#LABEL` pairs.
    return [label for part in parts if (label := part.strip())]


def detect_label_separator(source: str, cells: Iterable[str], has_label_ids: bool) -> str | None:
    """Return the label separator, "" if the candidates are part of names, or None if none occur.

    A separator is possible if the parts recur, and certain if they also occur as single labels.
    With `has_label_ids`, a list of integers is sufficient evidence.
    """
    spellings = {cell.strip().casefold(): cell.strip() for cell in cells if cell.strip()}
    has_hashtags = any(cell.startswith("#") for cell in spellings)
    if not has_hashtags and any(_SHAREPOINT_SEPARATOR in cell for cell in spellings):
        return _SHAREPOINT_SEPARATOR
    separators = [separator for separator in ",;|" if any(separator in cell for cell in spellings)]
    for separator in separators:
        lists = {frozenset(split_labels(cell, separator)): spellings[cell] for cell in spellings}
        multi_label_sets = [labels for labels in lists if len(labels) > 1]
        if (
            has_label_ids
            and multi_label_sets
            and all(part.isdecimal() for parts in multi_label_sets for part in parts)
        ):
            return separator
        label_counts = Counter(label for labels in lists for label in labels)
        recurring = [
            labels
            for labels in multi_label_sets
            if all(label_counts[label] > 1 for label in labels)
        ]
        if not recurring or (len(recurring) < 3 and 2 * len(recurring) < len(multi_label_sets)):
            continue
        confirmed_count = sum(labels <= spellings.keys() for labels in multi_label_sets)
        if 2 * confirmed_count > len(multi_label_sets) and not all(
            map(_DECIMAL_COMMA.fullmatch, spellings)
        ):
            return separator
        raise DataError(
            f"{source}: {lists[recurring[0]]!r} could be one label or several. Set "
            f"label_separator (--label-separator {separator!r}) to split such cells, or "
            "disable splitting (--label-separator '')."
        )
    return "" if separators else None


def fold_case(datasets: Sequence[Dataset[Any]], known_labels: Sequence[str]) -> list[Dataset[Any]]:
    """Unify labels that differ only in case to the `known_labels` or most frequent spelling."""
    counts = Counter(
        label
        for dataset in datasets
        for example in dataset.examples
        for label in _get_labels(example)
    )
    if not (replacements := build_case_map(counts, known_labels)):
        return list(datasets)
    folded = (
        [_replace_labels(example, replacements) for example in dataset.examples]
        for dataset in datasets
    )
    return [
        replace(dataset, examples=examples, sha256=compute_content_hash(examples))
        for dataset, examples in zip(datasets, folded, strict=True)
    ]


def build_case_map(counts: Counter[str], known_labels: Sequence[str] = ()) -> dict[str, str]:
    """Map label variants to a canonical spelling, comparing them in lowercase NFC.

    NFC is needed because macOS stores accents in directory names as combining characters.
    """
    keys = {label: normalize("NFC", label.lower()) for label in (*known_labels, *counts)}
    canonical: dict[str, str] = {}
    for label in (*known_labels, *dict(counts.most_common())):
        canonical.setdefault(keys[label], label)
    kept = {*known_labels, *canonical.values()}
    if replacements := {label: canonical[keys[label]] for label in counts if label not in kept}:
        changes = [f"{old!r} as {new!r}" for old, new in replacements.items()]
        log.info("Letter case is ignored in labels: %s.", format_truncated_list(changes))
    return replacements


def _get_labels(example: object) -> Sequence[str]:
    if isinstance(example, TaggedText):
        return [span.label for span in example.spans]
    return example.labels if isinstance(example, LabelledText) else ()


def _replace_labels(
    example: LabelledText | TaggedText, replacements: dict[str, str]
) -> LabelledText | TaggedText:
    if isinstance(example, TaggedText):
        spans = (
            span._replace(label=replacements.get(span.label, span.label)) for span in example.spans
        )
        return replace(example, spans=tuple(spans))
    return replace(
        example,
        labels=tuple(dict.fromkeys(replacements.get(label, label) for label in example.labels)),
    )
