"""Column role detection. Precedence: explicit options, saved options, column names, values."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise

from dunnock.core.errors import DataError, format_suggestion
from dunnock.core.messages import format_count, log
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables import memory
from dunnock.formats.tables.rows import NUMBER, Cells, check_decoded, format_quoted_list, to_string

# The first name in each tuple takes precedence over the others.
TEXT_NAMES = (
    *("text", "sentence", "content", "body", "message", "review", "comment", "description"),
    *("document", "question", "query", "utterance", "tweet", "phrase", "feedback", "tokens"),
)
LABEL_NAMES = (
    *("label", "labels", "category", "categories", "class", "intent", "target", "sentiment"),
    *("topic", "topics", "tag", "tags", "emotion", "cats", "accept"),
)
BOOLEAN_VALUES = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
MIN_CONFLICT_VALUES = 10  # Fewer values are no evidence against a column's name.
MIN_ROWS_FOR_UNIQUENESS = 51
_CLASS_NAME = re.compile(r"[^\W\d]+([-./ ][^\W\d]+){0,3}")
_LABEL_LIST = re.compile(r"^[\[{(]|[,;|#]")
_REPEATED_NAME = re.compile(r"(?P<name>.+)(?P<mark>[_.])(?P<number>[0-9]{1,6})")
_SCORE_KEY = re.compile("[\"']score[\"']:")


def split_name_words(name: str) -> list[str]:
    """Split "Ticket text", "ticket_text" or "ticketText" into the same words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def find_column(
    requested: str | None, names: Iterable[str], *, allow_number: bool = False
) -> str | None:
    """Return the entry of `names` that matches `requested`, ignoring case and punctuation."""
    names = list(names)
    if requested is None or requested in names:
        return requested
    if allow_number and requested.isdecimal() and 0 < int(requested) <= len(names):
        return names[int(requested) - 1]
    words = split_name_words(requested)
    return next((name for name in names if words and split_name_words(name) == words), None)


class ColumnResolver:
    """Assigns the text, label and group roles to the columns of `rows`, at most one per column."""

    def __init__(
        self,
        source: str,
        rows: Sequence[Cells],
        options: ReadOptions,
        saved_options: ReadOptions | None,
        sheet_hint: str = "",
    ) -> None:
        """`sheet_hint` is appended to errors about a missing column."""
        self._source, self._rows, self._sheet_hint = source, rows, sheet_hint
        self._names = list(dict.fromkeys(name for cells in rows for name in cells))
        saved_options = (
            saved_options
            if saved_options and not self._are_roles_swapped(saved_options)
            else ReadOptions()
        )
        self._label_is_explicit = bool(options.label_column)
        self._label_is_numbered = any(map(str.isdecimal, options.label_column))
        self._saved_options = saved_options = saved_options.model_copy(
            update={"label_column": tuple(_drop_duplicate_names(saved_options.label_column))}
        )
        self._text_columns = self._resolve_named(options.text_columns, saved_options.text_columns)
        self._label_columns = self._resolve_named(options.label_column, saved_options.label_column)
        self.group_column = next(
            iter(self._resolve_named([options.group_column], [saved_options.group_column])), None
        )
        if options.text_columns and not options.label_column:
            self._label_columns = [
                name for name in self._label_columns if name not in self._text_columns
            ]
        if options.label_column and not options.text_columns:
            self._text_columns = [
                name for name in self._text_columns if name not in self._label_columns
            ]

    def resolve_text_columns(self) -> list[str]:
        self._text_columns = (
            self._text_columns
            or self._find_substitute(
                self._saved_options.text_columns, TEXT_NAMES, "text_columns/--text-column"
            )
            or self._require_single(
                self._find_text_by_name() or self._find_text_by_values(),
                "text",
                "text_columns/--text-column",
            )
        )
        return self._text_columns

    def resolve_label_columns(self) -> list[str]:
        """Return the label column and its duplicates, or one 0/1 indicator column per label."""
        self.resolve_text_columns()
        self._label_columns = (
            self._label_columns
            or self._find_substitute(
                self._saved_options.label_column, LABEL_NAMES, "label_column/--label-column"
            )
            or self._find_indicator_columns()
            or self._require_single(
                self._drop_repeated_columns(
                    self._find_labels_by_name() or self._find_labels_by_values()
                ),
                "labels",
                "label_column/--label-column",
            )
        )
        if not self._label_is_numbered:
            self._label_columns += [
                name
                for name in self.get_unused_columns()
                if self._is_duplicate_name(name, self._label_columns)
            ]
        for name in self._label_columns:
            for cells in self._rows:
                check_decoded(cells.get(name))
        if not self._label_is_explicit:
            self._check_not_predicted(self._label_columns[0])
        return self._label_columns

    def get_unused_columns(self) -> list[str]:
        used = {*self._text_columns, *self._label_columns, self.group_column}
        return [name for name in self._names if name not in used]

    def find_conflicting_keys(self, standard_names: Sequence[str] = LABEL_NAMES) -> list[str]:
        """Return unused keys with a standard text or label name that replace a selected key.

        Such a key never occurs in the same record as the selected one. `standard_names` are the
        standard label names.
        """
        return [
            name
            for used, names in (
                (self._text_columns, TEXT_NAMES),
                (self._label_columns, standard_names),
            )
            for name in self.get_unused_columns()
            if name.lower() in names
            and not any(name in cells and cells.keys() & used for cells in self._rows)
        ]

    def _resolve_named(
        self, requested: Sequence[str | None], saved_names: Sequence[str | None]
    ) -> list[str]:
        if any(requested):
            return [self._require_column(name) for name in requested if name]
        matches = [
            name for saved_name in saved_names if (name := find_column(saved_name, self._names))
        ]
        return matches if len(matches) == len(saved_names) else []

    def _find_substitute(
        self, saved_names: Sequence[str], standard_names: Sequence[str], flag: str
    ) -> list[str]:
        """Replace a saved column that is missing with one that has one of `standard_names`.

        Values alone are not sufficient evidence, because any column might match.
        """
        if all(map(str.isdecimal, saved_names)) or all(map(str.isdecimal, self._names)):
            if len(saved_names) > 1 and len(self._names) > 1 and standard_names is TEXT_NAMES:
                log.warning(
                    "%s: one column is the text, as %s is not set. Join more with --text-column.",
                    self._source,
                    flag,
                )
            return []  # Without a header, there are no names to compare.
        matches = [find_column(saved_name, self.get_unused_columns()) for saved_name in saved_names]
        missing = [
            saved_name for saved_name, name in zip(saved_names, matches, strict=True) if not name
        ]
        candidates = self._match_standard_names(standard_names, excluded=matches, exact=True)
        missing_names = format_quoted_list(missing)
        problem = f"{self._source} has no column {missing_names}, which the training data has"
        if (
            standard_names is TEXT_NAMES
            and not any(matches)
            and (prose := self._find_text_by_values())
        ):
            # Only prose can replace the text column.
            candidates = [name for name in candidates if name in prose]
        if len(candidates) != 1 or (
            any(matches) and (len(missing) > 1 or standard_names is LABEL_NAMES)
        ):
            raise DataError(
                f"{problem}. {format_choices(flag, self.get_unused_columns() or self._names)}"
                f"{self._sheet_hint}"
            )
        # In-memory pairs have default column names, so they need no warning.
        if self._source != memory.SOURCE_NAME or candidates[0] != standard_names[0]:
            log.warning("%s, so %r is used. %s overrides that.", problem, candidates[0], flag)
        return [name or candidates[0] for name in matches] if any(matches) else candidates

    def _check_not_predicted(self, name: str) -> None:
        """Detect `predict` output: `label` and `score` columns, or `labels` with scores."""
        in_cells = name == "labels" and any(map(_SCORE_KEY.search, self._get_values(name)))
        if not in_cells and not (name == "label" and "score" in self._names):
            return
        problem = f"{self._source}: {name!r} comes with a score, so it may hold predictions"
        if others := self._match_standard_names(LABEL_NAMES):
            raise DataError(
                f"{problem}. {format_choices('label_column/--label-column', [*others, name])}"
            )
        if in_cells or ("label", "score") in pairwise(self._names):
            log.warning(
                ("%s. It is used as the gold label; set label_column (--label-column) to confirm."),
                problem,
            )

    def _require_column(self, requested: str) -> str:
        if name := find_column(requested, self._names, allow_number=True):
            return name
        raise DataError(
            f"{self._source} has no column {requested!r}. "
            f"{format_suggestion(requested, self._names)}{self._sheet_hint}"
        )

    def _are_roles_swapped(self, saved_options: ReadOptions) -> bool:
        """Whether the column numbers in `saved_options` would select the labels as the text."""
        text, label = (
            "".join(saved_options.text_columns[:1]),
            "".join(saved_options.label_column[:1]),
        )
        return text.isdecimal() and self._count_distinct_characters(
            text
        ) < self._count_distinct_characters(label)

    def _require_single(self, candidates: list[str], role: str, flag: str) -> list[str]:
        if len(candidates) == 1:
            return candidates
        problem = "several columns could hold" if candidates else "no column seems to hold"
        choice = format_choices(flag, candidates or self._names)
        raise DataError(f"{self._source}: {problem} the {role}. {choice}{self._sheet_hint}")

    def _match_standard_names(
        self,
        standard_names: Sequence[str],
        excluded: Sequence[str | None] = (),
        exact: bool = False,
    ) -> list[str]:
        words = {
            name: split_name_words(name) or [""]
            for name in self.get_unused_columns()
            if name not in excluded
        }
        return (
            [name for name in words if words[name] == [standard_names[0]]]
            or [name for name in words if " ".join(words[name]) in standard_names]
            or [name for name in words if words[name][-1] in standard_names and not exact]
        )

    def _find_text_by_name(self) -> list[str]:
        """Match `TEXT_NAMES`. Raise if the match holds codes or repeats and another has prose."""
        names = self._match_standard_names(TEXT_NAMES)
        if len(names) != 1 or len(self._names) == 1:
            return names
        values = set(self._get_values(name := names[0]))
        is_prose = _is_majority(_is_prose, values)
        if is_prose and split_name_words(name) == ["text"]:
            return names
        are_codes = not is_prose and _is_majority(re.compile(r"\d").search, values)
        template_count = _count_templates(values)
        is_boilerplate = is_prose and len(values) >= MIN_CONFLICT_VALUES * max(template_count, 1)
        if not are_codes and not is_boilerplate and 2 * len(values) > len(self._rows):
            return names
        min_character_count = 2 * self._count_distinct_characters(name)
        candidates = [
            other
            for other in self._find_text_by_values()
            if other != name
            and len(other_values := set(self._get_values(other))) >= MIN_CONFLICT_VALUES
            and (
                are_codes
                or len(other_values) >= 2 * len(values)
                or (is_boilerplate and _count_templates(other_values) >= MIN_CONFLICT_VALUES)
            )
            and _is_majority(lambda value: _is_prose(value) and value[0] not in "[{", other_values)
            and (
                self._count_distinct_characters(other) > min_character_count
                or ((are_codes or is_boilerplate) and _is_majority(_is_sentence, other_values))
            )
        ]
        if candidates:
            content = format_count(len(values), "distinct value")
            if are_codes or is_boilerplate:
                content = "numbers or codes" if are_codes else "boilerplate with varying numbers"
            raise DataError(
                f"{self._source}: {name!r} is named like the text column, but "
                f"holds only {content}. "
                f"{format_choices('text_columns/--text-column', [*candidates, name])}"
            )
        return names

    def _find_labels_by_name(self) -> list[str]:
        """Match `LABEL_NAMES`. Raise if the match is nearly unique and another column repeats."""
        names = self._match_standard_names(LABEL_NAMES)
        if len(names) != 1:
            return names
        values = self._get_values(name := names[0])
        distinct = set(values)
        is_unique = len(values) >= MIN_CONFLICT_VALUES and len(distinct) > 0.9 * len(values)
        if not is_unique or _is_majority(_LABEL_LIST.search, distinct):
            return names
        # A tiny file may have one example per class.
        if len(values) < MIN_ROWS_FOR_UNIQUENESS and _is_majority(_CLASS_NAME.fullmatch, distinct):
            return names
        if candidates := [
            other
            for other in self._find_labels_by_values()
            if 1 < len(set(self._get_values(other))) <= len(values) / 2
        ]:
            raise DataError(
                f"{self._source}: {name!r} is named like the label column, but holds "
                f"{len(distinct):,} distinct values in {format_count(len(values), 'row')}. "
                f"{format_choices('label_column/--label-column', [*candidates, name])}"
            )
        return names

    def _is_duplicate_name(self, name: str, originals: Sequence[str]) -> bool:
        """Whether `name` is one of `originals`, as `make_names_unique` or pandas renames it."""
        match = _REPEATED_NAME.fullmatch(name)
        if not match or match["name"] not in originals:
            return False
        return match["mark"] == "." or int(match["number"]) == self._names.index(name) + 1

    def _drop_repeated_columns(self, names: list[str]) -> list[str]:
        return [name for name in names if not self._is_duplicate_name(name, names)]

    def _find_text_by_values(self) -> list[str]:
        if len(self._names) == 1:
            return self.get_unused_columns()
        labels = self._match_standard_names(LABEL_NAMES)
        names = [
            name for name in self.get_unused_columns() if name not in labels and not _is_id(name)
        ]
        values = {name: set(self._get_values(name)) for name in names}
        names = [name for name in names if not _is_majority(NUMBER.fullmatch, values[name])]
        names = [name for name in names if _is_majority(_is_prose, values[name])] or names
        max_distinct_count = max((len(values[name]) for name in names), default=0)
        names = [name for name in names if len(values[name]) >= 0.7 * max_distinct_count]
        max_character_count = max(map(self._count_distinct_characters, names), default=0)
        return [
            name
            for name in names
            if 2 * self._count_distinct_characters(name) >= max_character_count
        ]

    def _find_labels_by_values(self) -> list[str]:
        values = {name: self._get_values(name) for name in self.get_unused_columns()}
        names = [name for name in values if values[name] and not _is_id(name)]
        distinct_counts = {name: len(set(values[name])) for name in names}
        return (
            [name for name in names if 1 < distinct_counts[name] <= len(values[name]) / 2]
            or [name for name in names if distinct_counts[name] < len(values[name])]
            or (names if len(self._rows) < 10 else [])
        )

    def _find_indicator_columns(self) -> list[str]:
        if any(name.lower() in LABEL_NAMES for name in self.get_unused_columns()):
            return []
        indicators = [name for name in self.get_unused_columns() if self._is_indicator_column(name)]
        return (
            indicators
            if len(indicators) > 1 and set(self._find_labels_by_values()) <= set(indicators)
            else []
        )

    def _is_indicator_column(self, name: str) -> bool:
        values = {value.lower() for value in self._get_values(name)}
        return bool(values) and values <= BOOLEAN_VALUES.keys() and not name.isdecimal()

    def _get_values(self, name: str) -> list[str]:
        return [value for cells in self._rows if (value := to_string(cells.get(name)).strip())]

    def _count_distinct_characters(self, name: str) -> int:
        """Return the total length of the distinct values in column `name`."""
        return sum(map(len, set(self._get_values(name))))


def find_group_column(source: str, names: Sequence[str], options: ReadOptions) -> str | None:
    """Return the column selected by `options.group_column`, or None if it is unset."""
    group_column = find_column(options.group_column, names, allow_number=True)
    if options.group_column and not group_column:
        fix = format_choices("group_column/--group-column", names)
        raise DataError(f"{source} has no column {options.group_column!r}. {fix}")
    return group_column


def format_choices(flag: str, names: Sequence[str]) -> str:
    return f"Choose with {flag} from: {format_quoted_list(names, 20)}."


def _drop_duplicate_names(saved_names: Sequence[str]) -> Sequence[str]:
    """Reduce the saved columns of a repeated name to the first, as their count varies by file."""
    matches = [_REPEATED_NAME.fullmatch(name) for name in saved_names[1:]]
    is_repeated = all(match and match["name"] == saved_names[0] for match in matches)
    return saved_names[:1] if is_repeated else saved_names


def _is_majority(predicate: Callable[[str], object], values: Collection[str]) -> bool:
    return 2 * sum(bool(predicate(value)) for value in values) > len(values)


def _count_templates(values: Iterable[str]) -> int:
    """Return the number of distinct `values`, ignoring the numbers in them."""
    return len({re.sub(r"\d+", "0", value) for value in values})


def _is_sentence(value: str) -> bool:
    return len(value.split(None, 3)) > 3


def _is_id(name: str) -> bool:
    return split_name_words(name)[-1:] == ["id"]


def _is_prose(value: str) -> bool:
    return (" " in value or not value.isascii()) and any(map(str.isalpha, value))
