"""Predicates on one word. Each returns its solutions, as the captures of each solution."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, product
from math import prod

from dunnock.core.errors import SettingsError
from dunnock.text.doc import Span, Token

MAX_SOLUTIONS = 10_000
Captures = tuple[tuple[str, Token], ...]
Solutions = Sequence[Captures]
Memo = dict[tuple[object, int], Solutions]
"""Results for one sentence by (condition, word index). Memoization keeps the time polynomial."""
Condition = Callable[[Token, Memo], Solutions]
_SUCCESS: Solutions = ((),)

ATTRIBUTES: dict[str, Callable[[Token], Iterable[str]]] = {
    "text": lambda word: [word.text],
    "lower": lambda word: [word.text.lower()],
    "lemma": lambda word: [word.lemma],
    "pos": lambda word: [word.pos],
    "tag": lambda word: [word.tag],
    "dep": lambda word: [word.dep, word.dep.partition(":")[0]],
}
RELATIONS: dict[str, Callable[[Token], Iterable[Token]]] = {
    ">": lambda word: word.children,
    "<": lambda word: [word.head] if word.head != word else [],
    ">>": lambda word: [other for other in word.subtree if other != word],
    "<<": lambda word: word.ancestors,
    "$": lambda word: _get_siblings(word),
    "$++": lambda word: [other for other in _get_siblings(word) if other.i > word.i],
    "$--": lambda word: [other for other in _get_siblings(word) if other.i < word.i],
    ".": lambda word: _get_following(word)[:1],
    "..": lambda word: _get_following(word),
    "-": lambda word: _get_preceding(word)[-1:],
    "--": lambda word: _get_preceding(word),
}


def match_attribute(key: str, values: Sequence[re.Pattern[str]]) -> Condition:
    """Match `key` against `values`. `key` is in `ATTRIBUTES` or is a morphological feature."""

    def get_feature_values(word: Token) -> list[str]:
        feature_value = f"|{word.morph}".partition(f"|{key}=")[2].partition("|")[0]
        return feature_value.split(",") if feature_value else []

    def evaluate_word(word: Token, memo: Memo) -> Solutions:
        for label in get_values(word):
            for value in values:
                if value.fullmatch(label):
                    return _SUCCESS
        return ()

    get_values = ATTRIBUTES.get(key, get_feature_values)
    return evaluate_word


def capture_word(name: str) -> Condition:
    return lambda word, memo: [((name, word),)]


def negate_condition(condition: Condition) -> Condition:
    return lambda word, memo: () if condition(word, memo) else _SUCCESS


def make_optional(condition: Condition) -> Condition:
    return lambda word, memo: condition(word, memo) or _SUCCESS


def match_any(conditions: Sequence[Condition]) -> Condition:
    return lambda word, memo: _merge_solutions(condition(word, memo) for condition in conditions)


def match_all(*conditions: Condition) -> Condition:
    def evaluate_word(word: Token, memo: Memo) -> Solutions:
        solution_lists = []
        for condition in conditions:
            if not (solutions := condition(word, memo)):
                return ()
            solution_lists.append(solutions)
        if prod(map(len, solution_lists)) > MAX_SOLUTIONS:
            raise SettingsError(
                f"The pattern has over {MAX_SOLUTIONS:,} matches at the word {word.text[:40]!r}. "
                "Capture fewer words, or add conditions to them."
            )
        return [sum(combination, ()) for combination in product(*solution_lists)]

    return conditions[0] if len(conditions) == 1 else evaluate_word


def match_relation(relation: str, target: Condition) -> Condition:
    def evaluate_cached(other: Token, memo: Memo) -> Solutions:
        if (target, other.i) not in memo:
            memo[target, other.i] = target(other, memo)
        return memo[target, other.i]

    return lambda word, memo: _merge_solutions(
        evaluate_cached(other, memo) for other in RELATIONS[relation](word)
    )


def _merge_solutions(solution_lists: Iterable[Solutions]) -> Solutions:
    return list(dict.fromkeys(chain.from_iterable(solution_lists)))


def _get_siblings(word: Token) -> list[Token]:
    return [other for other in word.head.children if other != word] if word.head != word else []


def _get_preceding(word: Token) -> Span:
    return word.doc[word.sent.start : word.i]


def _get_following(word: Token) -> Span:
    return word.doc[word.i + 1 : word.sent.end]
