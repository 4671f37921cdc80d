"""Parsed words as linked objects, which are much faster to access than the views of a `Doc`."""

from collections.abc import Iterator
from itertools import pairwise

from dunnock.tasks.correct.error_generation.edits import ErrorEdit, capitalize_first
from dunnock.text.doc import Doc

Edits = Iterator[ErrorEdit]
SUBJECTS = ("nsubj", "nsubj:pass", "expl")
AUXILIARIES = ("aux", "aux:pass", "cop")


class ParsedWord:
    """A word in a dependency tree. A missing neighbor, head or child is `NULL_WORD`, never None."""

    __slots__ = (
        *("next", "previous", "children", "dep", "end", "head", "is_standalone", "lemma"),
        *("lower", "is_sentence_start", "pos", "sentence", "start", "tag", "text"),
    )
    previous: ParsedWord
    next: ParsedWord
    head: ParsedWord

    def __init__(
        self, sentence: str, start: int, end: int, lemma: str, pos: str, tag: str, dep: str
    ) -> None:
        self.sentence, self.start, self.end = sentence, start, end
        self.text = sentence[start:end]
        self.lower = self.text.lower().replace("’", "'")
        self.lemma, self.pos, self.tag, self.dep = lemma, pos, tag, dep
        self.children: list[ParsedWord] = []
        self.is_standalone = True
        """False for a part of a contraction or of a hyphenated word."""
        self.is_sentence_start = False

    def __bool__(self) -> bool:
        return self is not NULL_WORD

    def find_child(self, *deps: str) -> ParsedWord:
        for child in self.children:
            if child.dep in deps:
                return child
        return NULL_WORD

    @property
    def leftmost(self) -> ParsedWord:
        word = self
        while word.children and word.children[0].start < word.start:
            word = word.children[0]
        return word

    @property
    def clause(self) -> ParsedWord:
        """The head of an auxiliary, to which its subject attaches; otherwise the word itself."""
        return self.head if self.dep in AUXILIARIES else self

    @property
    def has_trailing_space(self) -> bool:
        return self.sentence[self.end : self.next.start] == " "

    def replace(
        self, kind: str, weight: float, *replacements: str, through: ParsedWord | None = None
    ) -> ErrorEdit:
        if self.text[:1].isupper() and (self.is_sentence_start or self.text != "I"):
            replacements = tuple(map(capitalize_first, replacements))
        return ErrorEdit(self.start, (through or self).end, replacements, kind, weight)

    def delete(self, kind: str, weight: float) -> Edits:
        if not self.is_standalone:
            return
        if not self.has_trailing_space:
            if self.previous.has_trailing_space:
                yield ErrorEdit(self.previous.end, self.end, ("",), kind, weight)
        elif self.is_sentence_start:
            yield self.replace(kind, weight, self.next.text, through=self.next)
        else:
            yield ErrorEdit(self.start, self.next.start, ("",), kind, weight)

    def insert_before(self, kind: str, weight: float, *insertions: str) -> Edits:
        if self.is_sentence_start:
            yield self.replace(
                kind, weight, *(f"{word} {self.mid_sentence_text}" for word in insertions)
            )
        elif self.previous.has_trailing_space:
            yield ErrorEdit(
                self.start, self.start, tuple(f"{word} " for word in insertions), kind, weight
            )

    def swap_with_next(self, weight: float) -> Edits:
        next_word = self.next
        if self.is_standalone and next_word.is_standalone and self.has_trailing_space:
            yield self.replace(
                "order", weight, f"{next_word.text} {self.mid_sentence_text}", through=next_word
            )

    @property
    def mid_sentence_text(self) -> str:
        """The text without sentence-initial capitalization."""
        should_lowercase = (
            self.is_sentence_start
            and self.pos != "PROPN"
            and self.lemma.islower()
            and self.text != "I"
        )
        return self.lower if should_lowercase else self.text


NULL_WORD = ParsedWord("", 0, 0, "", "", "", "")
NULL_WORD.previous = NULL_WORD.next = NULL_WORD.head = NULL_WORD
NULL_WORD.is_standalone = False


def build_parsed_words(doc: Doc) -> list[ParsedWord]:
    table = doc.columns
    columns = (table.starts, table.ends, table.lemmas, table.upos, table.xpos, table.deps)
    words = [
        ParsedWord(doc.text, *row)
        for row in zip(*(column.tolist() for column in columns), strict=True)
    ]
    if not words:
        return words
    for index, (word, distance) in enumerate(zip(words, table.heads.tolist(), strict=True)):
        word.head = words[index + distance] if distance else NULL_WORD
        if distance:
            word.head.children.append(word)
    words[0].previous = words[-1].next = NULL_WORD
    for word, next_word in pairwise(words):
        word.next, next_word.previous = next_word, word
        if word.end >= next_word.start and _is_word_part(word) and _is_word_part(next_word):
            word.is_standalone = next_word.is_standalone = False
    next((word for word in words if word.pos != "PUNCT"), words[0]).is_sentence_start = True
    return words


def _is_word_part(word: ParsedWord) -> bool:
    return word.pos != "PUNCT" or word.text == "-"
