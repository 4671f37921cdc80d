"""Detects labels and tags that result from misreading a file. An option overrides each error."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set

from dunnock.core.errors import DataError
from dunnock.formats.annotations.tags import OUTSIDE, TagScheme, find_chunk_tags
from dunnock.formats.examples import LabelledText, SourceLocation
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.columns import MIN_ROWS_FOR_UNIQUENESS
from dunnock.formats.tables.list_cells import parse_collection
from dunnock.formats.tables.rows import format_quoted_list

MAX_UNIQUE_FRACTION = 0.9
MAX_LABEL_LENGTH = 200  # Longer labels are not searched for joins, which takes quadratic time.

# Each separator has the number of joined labels that is evidence: `Sci/Tech` alone is a name.
_MIN_JOIN_COUNTS = {
    **dict.fromkeys(("\n", "\t", "+", "#"), 1),
    **dict.fromkeys((*",;|/\\&:~^、，；", "::", "||", " and ", "-", "_", " ", ""), 2),
}
_SCALE_WORD = (
    r"((north|south|east|west)(ern)?|central|(low|high)(er)?|upper|medium|mid|middle|moderate"
    r"|small|large|left|right|top|bottom|cent(er|re))"
)
_COMPOUND_NAME = re.compile(
    rf"(?i:{_SCALE_WORD}([-_/ ]?{_SCALE_WORD}){{1,2}})|[^\W\d_]+-[^\W\d_]+|[A-Z][a-z]+ [A-Z][a-z]+"
)
"""One class named after two others: `northeast`, `folk-rock` or `Credit Card`."""
_LIST_SYNTAX = re.compile(r"""[\[({]\s*["'].*|\[.*,.*\]|\{.*,.*\}|(array|c|list)\([\["'].*""", re.S)
_HALF_OPEN_INTERVAL = re.compile(r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)")
_KEEP_LABELS = "label_separator='' (--label-separator '') to keep the labels as they are"


def validate_labels(source: str, examples: Sequence[LabelledText], options: ReadOptions) -> None:
    """`options` are those given or saved in a model, without what was inferred from `source`."""
    locations: dict[str, SourceLocation] = {}
    for example in examples:
        for label in example.labels:
            locations.setdefault(label, example.place)
    if options.label_separator is None:
        _validate_syntax(locations)
        if not options.label_names:
            _validate_not_joined(locations)
            _validate_not_tag_lists(locations)
    if not options.label_column:
        _validate_not_unique(source, examples)


def validate_tags(locations: Mapping[str, SourceLocation], scheme: TagScheme) -> None:
    """`locations` has the first occurrence of each tag, and `scheme` is the predominant one."""
    tags = [tag for tag in locations if tag not in OUTSIDE]
    if scheme is TagScheme.PLAIN:
        outliers = find_chunk_tags(tags)
    else:
        outliers = [tag for tag in tags if not scheme.matches(tag)]
    if "0" in outliers:
        raise DataError(
            f"{locations['0']}: the tag '0' is the digit zero. Replace it with the letter 'O', "
            "which marks a token outside any span."
        )
    if outliers:
        others = format_quoted_list([tag[:40] for tag in tags if tag not in outliers], 3)
        raise DataError(
            f"{locations[outliers[0]]}: the tag {outliers[0][:40]!r} uses another scheme than "
            f"{others or 'the other tags'}. Use one scheme, or set tag_scheme (--tag-scheme) "
            "to chunks to read all tags as parts of spans, or to plain to make each token a "
            "span."
        )


def _validate_syntax(locations: Mapping[str, SourceLocation]) -> None:
    has_intervals = any(map(_HALF_OPEN_INTERVAL.fullmatch, locations))  # as `pandas.cut` writes
    for label, location in locations.items():
        if "__label__" in label:
            raise DataError(
                f"{location}: the label {label[:60]!r} contains fastText's prefix. Set "
                "input_format (--input-format fasttext), label_map (--label-map "
                f"'__label__*=*'), or {_KEEP_LABELS}."
            )
        is_list = _LIST_SYNTAX.fullmatch(label) or not isinstance(parse_collection(label), str)
        if is_list and not has_intervals:
            raise DataError(
                f"{location}: the label {label[:60]!r} looks like a list. Write every cell of the "
                f'column as a JSON list, such as ["a", "b"], or give {_KEEP_LABELS}.'
            )


def _validate_not_joined(locations: Mapping[str, SourceLocation]) -> None:
    spellings = {label.casefold(): label for label in locations if len(label) <= MAX_LABEL_LENGTH}
    for separator, min_count in _MIN_JOIN_COUNTS.items():
        candidates = [label for label in spellings if separator in label]
        joined = [label for label in candidates if _is_joined(label, separator, spellings.keys())]
        # Among many compound names, a few consist of other labels by chance.
        if len(joined) < max(min_count, len(candidates) / 5):
            continue
        for label in map(spellings.__getitem__, joined):
            # A list occurs in both orders, but a compound name does not.
            reverse = separator.join(label.casefold().split(separator or None)[::-1])
            if _COMPOUND_NAME.fullmatch(label) and not (separator and reverse in joined):
                continue
            fix = (
                f"label_separator (--label-separator {separator!r}) to split them"
                if separator
                else "lists"
            )
            raise DataError(
                f"{locations[label]}: the label {label!r} consists of other labels. Give {fix}, "
                f"or {_KEEP_LABELS}."
            )


def _validate_not_tag_lists(locations: Mapping[str, SourceLocation]) -> None:
    """Detect space-separated tags that never occur alone, by their order or their underscores."""
    tag_sets = {label: frozenset(label.split()) for label in locations if " " in label}
    tag_counts = Counter(tag for label in locations for tag in set(label.split()))
    lists = [
        label
        for label, tags in tag_sets.items()
        if all(tag_counts[tag] > 1 and re.fullmatch(r"\w[\w:-]+", tag) for tag in tags)
    ]
    permutation_count = len(lists) - len({tag_sets[label] for label in lists})
    has_evidence = permutation_count > 1 or sum("_" in label for label in lists) > 1
    if has_evidence and 2 * len(lists) > len(tag_sets):
        raise DataError(
            f"{locations[lists[0]]}: the label {lists[0][:60]!r} looks like space-separated "
            "tags. Set label_separator=' ' (--label-separator ' ') to split them, or "
            f"{_KEEP_LABELS}."
        )


def _is_joined(label: str, separator: str, labels: Set[str]) -> bool:
    """Short and numeric codes, such as `AB` and `1-2`, consist of other codes by design."""
    for parts in _enumerate_splits(label, separator):
        if labels >= set(parts) and len(set(parts)) == len(parts):
            is_code = any(len(part) < 3 or part.isdecimal() for part in parts)
            if not (is_code and separator in ("", "-", "_", "/", ":")):
                return True
    return False


def _enumerate_splits(label: str, separator: str) -> Iterator[list[str]]:
    """Yield the split at every `separator`, then at each one: a label may itself contain it."""
    if separator:
        yield [part.strip() for part in label.split(separator)]
    for match in re.finditer(re.escape(separator), label):
        yield [label[: match.start()].strip(), label[match.end() :].strip()]


def _validate_not_unique(source: str, examples: Sequence[LabelledText]) -> None:
    counts = Counter(label for example in examples for label in example.labels)
    is_large = len(examples) >= MIN_ROWS_FOR_UNIQUENESS and counts.total() >= len(examples) / 2
    if is_large and len(counts) > MAX_UNIQUE_FRACTION * counts.total():
        raise DataError(
            f"{source}: {len(examples):,} examples have {len(counts):,} different labels, "
            f"such as {format_quoted_list([label[:40] for label in counts], 2)}, so the "
            "column seems to hold ids or texts. Set label_column (--label-column), which "
            "also overrides this check."
        )
