"""The record of a `Parse`."""

from typing import TypedDict


class Token(TypedDict):
    id: int
    text: str
    start: int
    end: int
    lemma: str
    pos: str
    tag: str
    morph: str
    head: int
    dep: str


class Sentence(TypedDict):
    start: int
    end: int
    tokens: list[Token]


class ParseRecord(TypedDict):
    text: str
    sentences: list[Sentence]
