"""Frequency-based rules for lemmatization and multiword token expansion."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from os.path import commonprefix
from typing import Any
from unicodedata import normalize

import numpy as np

from dunnock.core.arrays import Array

MAX_SUFFIX_LENGTH = 24
MIN_RULE_RATIO = 0.05
CACHE_SIZE = 2**16
LemmaEdit = tuple[bool, int, str]
"""Whether to lowercase, the number of trailing characters to strip, and the suffix to append."""
SplitRule = tuple[str, str, tuple[str, ...]]
"""A token's prefix and suffix, and its words, in which * stands for the text between the two."""


class Lexicon:
    def __init__(self, edits: dict[str, dict[str, Any]], split_rules: list[Any]) -> None:
        self.edits, self.split_rules = edits, split_rules
        self.lemmatize = lru_cache(CACHE_SIZE)(self._lemmatize)
        self.expand_token = lru_cache(CACHE_SIZE)(self._expand_token)

    @classmethod
    def learn(
        cls,
        words: Iterable[tuple[str, str, str]],
        tokens: Iterable[tuple[str, tuple[str, ...]]],
        base_lexicon: Lexicon | None = None,
    ) -> Lexicon:
        """Learn rules from (form, tag, lemma) `words` and (multiword token, its words) `tokens`.

        The rules of `base_lexicon` are kept, with an exception for each word that they get wrong.
        """
        edits = defaultdict[str, Counter[tuple[str, LemmaEdit]]](Counter)
        form_counts = Counter[str]()
        for (form, tag, lemma), count in Counter(words).items():
            form_counts[form.lower()] += count
            is_known = (
                base_lexicon
                and _get_rule_key(form, tag) in base_lexicon.edits
                and base_lexicon.lemmatize(form, tag) == lemma
            )
            if lemma != "_" and not is_known:
                edits[_get_rule_key(form, tag)][
                    _get_suffix_key(form), _compute_edit(form, lemma)
                ] += count
        split_counts = Counter[SplitRule]()
        for (token, parts), count in Counter(tokens).items():
            split_counts.update(
                dict.fromkeys(
                    _generate_split_rules(token.lower(), [part.lower() for part in parts]), count
                )
            )
        by_length = sorted(
            _filter_split_rules(split_counts, form_counts),
            key=lambda rule: (
                -len(rule[0] + rule[1]),
                "*" in "".join(rule[2]),
                -split_counts[rule],
            ),
        )
        rules = dict(base_lexicon.edits) if base_lexicon else {}
        for rule_key, edit_counts in edits.items():
            exceptions = dict(entry for entry, _ in edit_counts.most_common()[::-1])
            rules[rule_key] = (
                rules[rule_key] | exceptions
                if rule_key in rules
                else _learn_suffix_rules(edit_counts)
            )
        base_rules = (
            [(prefix, suffix, tuple(parts)) for prefix, suffix, parts in base_lexicon.split_rules]
            if base_lexicon
            else []
        )
        return cls(
            rules,
            sorted(dict.fromkeys(base_rules + by_length), key=lambda rule: -len(rule[0] + rule[1])),
        )

    @classmethod
    def unpack(cls, array: Array) -> Lexicon:
        return cls(*json.loads(array.tobytes()))

    def pack(self) -> Array:
        return np.frombuffer(json.dumps([self.edits, self.split_rules]).encode(), np.int8)

    def _lemmatize(self, form: str, tag: str) -> str:
        """Apply the edit of the longest known suffix of `form`."""
        if not self.edits:
            return "_"
        form = normalize("NFC", form)
        edits, suffix_key = self.edits.get(_get_rule_key(form, tag), {}), _get_suffix_key(form)
        for start in range(len(suffix_key) + 1):
            if edit := edits.get(suffix_key[start:]):
                lowercase, strip_count, suffix = edit
                stem = form.lower() if lowercase else form
                return (stem[: len(stem) - strip_count] + str(suffix)).strip() or form
        return form

    def _expand_token(self, token: str, word_count: int) -> Sequence[str]:
        """Split `token` into `word_count` words by the most specific rule, or return []."""
        lowercased = token.lower()
        for prefix, suffix, parts in self.split_rules:
            if (
                len(parts) == word_count
                and lowercased.startswith(prefix)
                and lowercased.endswith(suffix)
            ):
                stem = lowercased[len(prefix) : len(lowercased) - len(suffix)]
                if bool(stem) == any("*" in part for part in parts):
                    return _restore_case(token, [part.replace("*", stem) for part in parts])
        return []


def _get_rule_key(form: str, tag: str) -> str:
    return tag + ("\tupper" if form != form.lower() else "")


def _get_suffix_key(form: str) -> str:
    return f"^{form.lower()}"[-MAX_SUFFIX_LENGTH:]


def _compute_edit(form: str, lemma: str) -> LemmaEdit:
    prefix_lengths = [len(commonprefix([stem, lemma])) for stem in (form, form.lower())]  # noqa: RUF071
    lowercase = prefix_lengths[1] > prefix_lengths[0]
    return (
        lowercase,
        len(form.lower() if lowercase else form) - prefix_lengths[lowercase],
        lemma[prefix_lengths[lowercase] :],
    )


def _learn_suffix_rules(edit_counts: Counter[tuple[str, LemmaEdit]]) -> dict[str, LemmaEdit]:
    """Map each suffix to its most frequent edit, unless a shorter suffix implies that edit."""
    votes = defaultdict[str, Counter[LemmaEdit]](Counter)
    for (suffix_key, edit), count in edit_counts.items():
        for start in range(len(suffix_key) - edit[1] + 1):
            votes[suffix_key[start:]][edit] += 1 if start else count
    rules: dict[str, LemmaEdit] = {}
    for suffix in sorted(votes, key=len):
        shorter_rules = (
            rules[suffix[start:]] for start in range(len(suffix) + 1) if suffix[start:] in rules
        )
        if (edit := votes[suffix].most_common(1)[0][0]) != next(shorter_rules, (False, 0, "")):
            rules[suffix] = edit
    return rules


def _generate_split_rules(token: str, parts: list[str]) -> Iterable[SplitRule]:
    """Yield an exact-match rule for `token`, and a generalized rule with a wildcard stem."""
    if "*" in token + "".join(parts):
        return
    yield token, "", tuple(parts)
    stem = max(parts, key=len)
    prefix, separator, suffix = token.partition(stem)
    if separator and prefix + suffix:
        yield (
            prefix,
            suffix,
            tuple("*" if index == parts.index(stem) else part for index, part in enumerate(parts)),
        )


def _filter_split_rules(
    rule_counts: Counter[SplitRule], form_counts: Counter[str]
) -> list[SplitRule]:
    """Drop rules that match far more unsplit than split tokens, as "dogs" mistyped for "dog's"."""

    @cache
    def count_affix_matches(prefix: str, suffix: str) -> int:
        return sum(
            count
            for form, count in form_counts.items()
            if form.startswith(prefix) and form.endswith(suffix)
        )

    def count_unsplit_matches(prefix: str, suffix: str, parts: tuple[str, ...]) -> int:
        return count_affix_matches(prefix, suffix) if "*" in parts else form_counts[prefix]

    return [
        rule
        for rule, count in rule_counts.items()
        if count >= MIN_RULE_RATIO * count_unsplit_matches(*rule)
    ]


def _restore_case(token: str, parts: list[str]) -> list[str]:
    parts = [part.strip() or token for part in parts]
    if "".join(parts) == token.lower() and len(token) == len(token.lower()):
        ends = np.cumsum(list(map(len, parts))).tolist()
        return [token[end - len(part) : end] for part, end in zip(parts, ends, strict=True)]
    if token.isupper() and len(token) > 1:
        return [part.upper() for part in parts]
    return [parts[0].capitalize() if token[0].isupper() else parts[0], *parts[1:]]
