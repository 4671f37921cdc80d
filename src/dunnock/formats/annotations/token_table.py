"""Tables with a token in each row, and usually a column that identifies the sentence."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, pairwise

from dunnock.formats.annotations.tags import are_chunk_tags
from dunnock.formats.io.input_file import HEAD_LINES
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.columns import find_column, split_name_words
from dunnock.formats.tables.list_cells import parse_collection
from dunnock.formats.tables.rows import Cells, to_string

_ID_SUFFIX = r"( ?(id|idx|index|no|nr|num|number))?"
_SENTENCE_NAME = re.compile(rf"(sentence|sent|s(?= ?id)|utterance|seq|sequence){_ID_SUFFIX}")
_DOCUMENT_NAME = re.compile(rf"(document|doc|file|example|record|text(?= ?id)){_ID_SUFFIX}")
_TOKEN_NAME = re.compile(r"(word|token|form)s?( text)?")
_TEXT_NAME = re.compile("text")
_NUMBERED_ID = re.compile(r"[\w.:-]*\d")
_POSITION = re.compile("[0-9]{1,9}")


def find_token_column(names: Sequence[str]) -> int | None:
    """Return the index of the column with the tokens, by its name."""
    index = _find_name(_TOKEN_NAME, names)
    return _find_name(_TEXT_NAME, names) if index is None else index


def find_id_columns(names: Sequence[str]) -> list[int]:
    """Return the indices of the columns in which a new value starts a sentence."""
    indices = (_find_name(pattern, names) for pattern in (_DOCUMENT_NAME, _SENTENCE_NAME))
    return [index for index in indices if index is not None]


def has_sentence_column(names: Sequence[str]) -> bool:
    """Without such a column, an empty row ends a sentence."""
    return _find_name(_SENTENCE_NAME, names) is not None


def is_id_column(values: Sequence[str]) -> bool:
    """Whether `values` are long runs of one value, which tokens and token indices never are."""
    run_count = sum(1 for _ in groupby(filter(None, values)))
    return bool(values) and bool(values[0]) and len(values) >= 3 * run_count


def find_sentence_id_column(columns: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the last column of numbered ids, each of which has exactly one run."""
    for index, values in reversed(list(enumerate(columns))):
        ids = [value for value, _ in groupby(values)]
        are_ids = all(map(_NUMBERED_ID.fullmatch, ids)) and 1 < len(ids) == len(set(ids))
        if are_ids and is_id_column(values):
            return index
    return None


def find_position_column(columns: Sequence[Sequence[str]]) -> int | None:
    """Return the index of a column that counts tokens from 0 or 1, and restarts at least once."""
    for index, values in enumerate(columns):
        if values and values[0] in ("0", "1") and all(map(_POSITION.fullmatch, values)):
            breaks = [
                value for previous, value in pairwise(values) if int(value) != int(previous) + 1
            ]
            if set(breaks) == {values[0]} and 2 * len(breaks) < len(values):
                return index
    return None


class SentenceTracker:
    """Detects sentence boundaries from id cells. An empty cell repeats the one above it."""

    def __init__(self) -> None:
        self._previous_ids: dict[int, str] = {}
        self._first_position: str | None = None

    def is_restart(self, position: str) -> bool:
        """Whether the token `position` equals that of the first token in the file."""
        self._first_position = self._first_position or position
        return position == self._first_position

    def is_boundary(self, ids: Iterable[str]) -> bool:
        previous_ids = self._previous_ids
        self._previous_ids = previous_ids | {index: id_ for index, id_ in enumerate(ids) if id_}
        return self._previous_ids != previous_ids


def group_token_rows(
    rows: Iterable[tuple[int, Cells]], options: ReadOptions, warn: Callable[[int, str], None]
) -> Iterator[tuple[int, Cells]]:
    """Yield a record of lists for each sentence, if `rows` are tokens; otherwise yield `rows`."""
    rows = iter(rows)
    if (first_row := next(rows, None)) is None:
        return
    rows, names = chain([first_row], rows), list(first_row[1])
    token_index = find_token_column(names)
    token_column = find_column(next(iter(options.text_columns), None), names, allow_number=True)
    if token_column is None and token_index is not None:
        token_column = names[token_index]
    id_columns = [names[index] for index in find_id_columns(names) if names[index] != token_column]
    if token_column is None or not _is_token_row(first_row[1], token_column):
        yield from rows
        return
    group_column = find_column(options.group_column, names, allow_number=True)
    for line, sentence in _split_sentences(rows, token_column, id_columns, warn):
        record: Cells = {
            name: [to_string(cells.get(name)).strip() for cells in sentence] for name in names
        }
        record |= {name: sentence[0].get(name) for name in (*id_columns, group_column) if name}
        if not options.text_columns:  # `Sentence #` would otherwise pass for the text.
            record["text"] = record.pop(token_column)
        yield line, record


def _is_token_row(cells: Cells, token_column: str) -> bool:
    values = [
        cell if name == token_column else parse_collection(cell) for name, cell in cells.items()
    ]
    if any(isinstance(value, list | tuple | dict) for value in values):
        return False
    has_chunk_tag = any(are_chunk_tags([to_string(value)]) for value in values)
    has_token_name = _find_name(_TOKEN_NAME, [token_column]) is not None
    return len(to_string(cells[token_column]).split()) == 1 and (has_token_name or has_chunk_tag)


def _split_sentences(
    rows: Iterable[tuple[int, Cells]],
    token_column: str,
    id_columns: list[str],
    warn: Callable[[int, str], None],
) -> Iterator[tuple[int, list[Cells]]]:
    ignores_empty_rows = has_sentence_column(id_columns)
    tracker, first_line, previous_line = SentenceTracker(), 0, 0
    sentence: list[Cells] = []
    rows = iter(rows)
    head = list(islice(rows, HEAD_LINES))
    names = [name for name in head[0][1] if name != token_column]
    columns = [[to_string(cells.get(name)) for _, cells in head] for name in names]
    position_index = None if ignores_empty_rows else find_position_column(columns)
    for line, cells in chain(head, rows):
        is_boundary = tracker.is_boundary(to_string(cells.get(name)) for name in id_columns)
        is_boundary |= line > previous_line + 1 and not ignores_empty_rows
        if position_index is not None:
            is_boundary |= tracker.is_restart(to_string(cells.get(names[position_index])))
        if is_boundary and sentence:
            yield first_line, sentence
            sentence = []
        previous_line = line
        if to_string(cells.get(token_column)).strip():
            first_line = first_line if sentence else line
            sentence.append(cells)
        else:
            warn(line, "skipped {} with no token")
    if sentence:
        yield first_line, sentence


def _find_name(pattern: re.Pattern[str], names: Sequence[str]) -> int | None:
    matches = (pattern.fullmatch(" ".join(split_name_words(name))) for name in names)
    return next((index for index, match in enumerate(matches) if match), None)
