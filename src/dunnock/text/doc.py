"""An annotated text. `Doc` owns the arrays; `Token` and `Span` are views of them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, overload

import numpy as np

from dunnock.core.arrays import Array, Ints, Mask, lengths_to_offsets
from dunnock.text.drawing import draw_tree


class Columns(NamedTuple):
    """Annotation arrays with one entry per word. The last six hold strings, with "_" for none."""

    starts: Ints
    ends: Ints
    """Words that are not substrings of their token, like "de" and "le" in "du", use its offsets."""
    heads: Ints
    """The head's index relative to the word's; 0 for a sentence's root."""
    opens_sentence: Mask
    fused: Mask
    """True for a word that belongs to the same multiword token as the previous word."""
    forms: Array
    lemmas: Array
    upos: Array
    xpos: Array
    feats: Array
    deps: Array

    def get_slice(self, start: int, end: int) -> Columns:
        return Columns._make([column[start:end] for column in self])


class Doc:
    """A sequence of `Token`s, which are syntactic words."""

    def __init__(self, text: str, columns: Columns) -> None:
        self.text, self.columns = text, columns

    @staticmethod
    def join(docs: Sequence[Doc], gaps: Sequence[str]) -> Doc:
        """Concatenate `docs`, appending the corresponding string of `gaps` to each text."""
        texts = [doc.text + gap for doc, gap in zip(docs, gaps, strict=True)]
        columns = Columns._make(
            map(np.concatenate, zip(*(doc.columns for doc in docs), strict=True))
        )
        shifts = np.repeat(
            lengths_to_offsets(np.array(list(map(len, texts))))[:-1], list(map(len, docs))
        )
        shifted = columns._replace(starts=columns.starts + shifts, ends=columns.ends + shifts)
        return Doc("".join(texts), shifted)

    def __len__(self) -> int:
        return len(self.columns.starts)

    def __iter__(self) -> Iterator[Token]:
        return (Token(self, i) for i in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Token: ...
    @overload
    def __getitem__(self, index: slice) -> Span: ...
    def __getitem__(self, index: int | slice) -> Token | Span:
        return Span(self, 0, len(self))[index]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Doc):
            return NotImplemented
        return self.text == other.text and all(
            map(np.array_equal, self.columns, other.columns, strict=True)
        )

    def __repr__(self) -> str:
        return self.text

    @property
    def sents(self) -> list[Span]:
        return [Span(self, start, end) for start, end in pairwise(self._sentence_offsets.tolist())]

    def svg(self) -> str:
        return draw_tree(self)

    _repr_svg_ = svg

    @cached_property
    def _sentence_offsets(self) -> Ints:
        return np.append(np.flatnonzero(self.columns.opens_sentence), len(self))

    @cached_property
    def _children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in range(len(self))]
        for i, distance in enumerate(self.columns.heads.tolist()):
            if distance:
                children[i + distance].append(i)
        return children


class _ColumnDescriptor:
    """A descriptor that reads a token's entry in one of its document's string columns."""

    def __init__(self, column: str) -> None:
        self._column = column

    def __get__(self, token: Token, owner: type) -> str:
        return getattr(token.doc.columns, self._column)[token.i]  # type: ignore[no-any-return]


class Token:
    """Word `i` of `doc`. Attribute names follow spaCy's, but all labels are strings."""

    __slots__ = ("doc", "i")

    def __init__(self, doc: Doc, i: int) -> None:
        self.doc, self.i = doc, i

    text = _ColumnDescriptor("forms")
    lemma = _ColumnDescriptor("lemmas")
    pos = _ColumnDescriptor("upos")
    tag = _ColumnDescriptor("xpos")
    morph = _ColumnDescriptor("feats")
    dep = _ColumnDescriptor("deps")

    @property
    def start(self) -> int:
        return int(self.doc.columns.starts[self.i])

    @property
    def end(self) -> int:
        return int(self.doc.columns.ends[self.i])

    @property
    def head(self) -> Token:
        """The syntactic head. A sentence's root is its own head."""
        return Token(self.doc, self.i + int(self.doc.columns.heads[self.i]))

    @property
    def children(self) -> list[Token]:
        return [Token(self.doc, i) for i in self.doc._children[self.i]]

    @property
    def lefts(self) -> list[Token]:
        return [child for child in self.children if child.i < self.i]

    @property
    def rights(self) -> list[Token]:
        return [child for child in self.children if child.i > self.i]

    @property
    def ancestors(self) -> list[Token]:
        """The ancestors, ordered from the head to the root."""
        path = [self]
        while (head := path[-1].head) != path[-1]:
            path.append(head)
        return path[1:]

    @property
    def subtree(self) -> list[Token]:
        """This word and all its descendants, in text order."""
        indices = [self.i]
        for i in indices:
            indices += self.doc._children[i]
        return [Token(self.doc, i) for i in sorted(indices)]

    @property
    def sent(self) -> Span:
        offsets = self.doc._sentence_offsets
        end_index = int(np.searchsorted(offsets, self.i, "right"))
        return Span(self.doc, *offsets[end_index - 1 : end_index + 1].tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Token) and other.doc is self.doc and other.i == self.i

    def __hash__(self) -> int:
        return hash((id(self.doc), self.i))

    def __repr__(self) -> str:
        return self.text


class Span:
    """The words `doc[start:end]`."""

    __slots__ = ("doc", "end", "start")

    def __init__(self, doc: Doc, start: int, end: int) -> None:
        self.doc, self.start, self.end = doc, start, max(start, end)

    @property
    def start_char(self) -> int:
        return self[0].start if self else 0

    @property
    def end_char(self) -> int:
        return self[-1].end if self else 0

    @property
    def text(self) -> str:
        return self.doc.text[self.start_char : self.end_char]

    @property
    def root(self) -> Token:
        """The word with the shortest path to its sentence's root."""
        candidates = (
            token
            for token in self
            if token.head == token or not self.start <= token.head.i < self.end
        )
        return min(candidates, key=lambda token: len(token.ancestors))

    def svg(self) -> str:
        return draw_tree(self)

    _repr_svg_ = svg

    def __len__(self) -> int:
        return self.end - self.start

    def __iter__(self) -> Iterator[Token]:
        return (Token(self.doc, i) for i in range(self.start, self.end))

    @overload
    def __getitem__(self, index: int) -> Token: ...
    @overload
    def __getitem__(self, index: slice) -> Span: ...
    def __getitem__(self, index: int | slice) -> Token | Span:
        selection = range(self.start, self.end)[index]
        if isinstance(selection, int):
            return Token(self.doc, selection)
        if selection.step != 1:
            raise ValueError(
                f"A Span is contiguous, so the slice step must be 1, not {selection.step}. Slice "
                "a list instead: list(doc)[::2]."
            )
        return Span(self.doc, selection.start, selection.stop)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Span) and list(other) == list(self)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return self.text


def get_word_offsets(forms: Sequence[str], token: str, start: int) -> list[tuple[int, int]]:
    """Return the character offsets of the words `forms` of a multiword `token` at `start`.

    If `forms` do not concatenate to `token`, each word gets the offsets of the whole token.
    """
    if "".join(forms) != token:
        return [(start, start + len(token))] * len(forms)
    return list(pairwise(accumulate(map(len, forms), initial=start)))
