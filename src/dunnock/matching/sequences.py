"""Token sequence patterns, compiled to programs for a backtracking regex matcher."""

from collections.abc import Iterator
from typing import NamedTuple

from dunnock.matching.conditions import Condition, Memo
from dunnock.text.doc import Span, Token


class CaptureBoundary(NamedTuple):
    """The start or end of a captured span."""

    name: str
    is_start: bool


Program = list[Condition | CaptureBoundary | list[int]]
"""A condition consumes one word. A list holds relative jumps, in order of priority."""
RawMatch = tuple[Span, dict[str, Token | Span]]


def get_single_condition(program: Program) -> Condition | None:
    """Return the condition if `program` consists of exactly one, else None."""
    return program[0] if len(program) == 1 and callable(program[0]) else None


def compile_alternation(first: Program, second: Program) -> Program:
    return [[1, len(first) + 2], *first, [len(second) + 1], *second]


def compile_repetition(
    body: Program, min_count: int, max_count: int | None, *, greedy: bool
) -> Program:
    direction = 1 if greedy else -1
    if max_count is None:
        return [*body * min_count, [1, len(body) + 2][::direction], *body, [-len(body) - 1]]
    program = body * min_count
    for remaining in range(max_count - min_count, 0, -1):
        program += [[1, remaining * (len(body) + 1)][::direction], *body]
    return program


def find_sequence_matches(program: Program, sentence: Span) -> Iterator[RawMatch]:
    """Yield the non-empty, non-overlapping matches from left to right."""
    doc, start = sentence.doc, sentence.start
    memo: Memo = {}
    # A state that failed once would fail again from any start.
    visited: set[tuple[int, int]] = set()
    while start < sentence.end:
        stack: list[tuple[int, int, dict[str, Token | Span]]] = [(0, start, {})]
        while stack:
            program_counter, word_index, captures = stack.pop()
            if (program_counter, word_index) in visited:
                continue
            visited.add((program_counter, word_index))
            if program_counter == len(program):
                if word_index > start:
                    yield doc[start:word_index], captures
                    start, stack, visited = word_index - 1, [], set()
            elif isinstance(instruction := program[program_counter], list):
                stack += [
                    (program_counter + jump, word_index, captures) for jump in reversed(instruction)
                ]
            elif isinstance(instruction, CaptureBoundary):
                span = doc[
                    word_index
                    if instruction.is_start
                    else captures[instruction.name].start : word_index
                ]
                stack.append((program_counter + 1, word_index, captures | {instruction.name: span}))
            elif word_index < sentence.end and (
                solutions := instruction(Token(doc, word_index), memo)
            ):
                stack.append((program_counter + 1, word_index + 1, captures | dict(solutions[0])))
        start += 1
