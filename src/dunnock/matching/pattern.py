"""Patterns and their matches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from dunnock.core.errors import DataError
from dunnock.matching.conditions import Condition, Memo
from dunnock.matching.sequences import RawMatch, find_sequence_matches, get_single_condition
from dunnock.matching.syntax import Parser
from dunnock.text.doc import Doc, Span, Token


@dataclass(frozen=True, slots=True)
class Match:
    span: Span
    captures: dict[str, Token | Span | None]
    """One entry per capture name in the pattern; None if the capture matched no word."""

    @property
    def sent(self) -> Span:
        return self.span[0].sent

    def __getitem__(self, name: str) -> Token | Span | None:
        return self.captures[name]


class Pattern:
    """A query such as `{lemma:buy}=verb >obj {}=what` or `{pos:ADJ}+ {pos:NOUN}=thing`."""

    def __init__(self, source: str) -> None:
        parser = Parser(source)
        self.source, self.names, self._program = source, parser.names, parser.program
        self.tests = parser.tests
        """Attribute tests by source, such as `pos:NOUN`, to diagnose a pattern that never matches.
        """

    def find(self, doc: Doc) -> Iterator[Match]:
        """Yield the matches in order. Each lies within one sentence."""
        if not isinstance(doc, Doc):
            raise DataError(
                f"doc must be a Doc, not {type(doc).__name__}. Parse the text first: "
                "find(model(text))."
            )
        tree_condition = get_single_condition(self._program)
        for sentence in doc.sents:
            matches = (
                _find_tree_matches(tree_condition, sentence)
                if tree_condition
                else find_sequence_matches(self._program, sentence)
            )
            for span, captures in matches:
                yield Match(span, {name: captures.get(name) or None for name in self.names})

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.source,)

    def __repr__(self) -> str:
        return f"Pattern({self.source!r})"


def _find_tree_matches(condition: Condition, sentence: Span) -> Iterator[RawMatch]:
    memo: Memo = {}
    for word in sentence:
        for solution in condition(word, memo):
            indices = [word.i, *(captured.i for _, captured in solution)]
            yield sentence.doc[min(indices) : max(indices) + 1], dict(solution)
