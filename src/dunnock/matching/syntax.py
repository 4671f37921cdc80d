"""A recursive descent parser that compiles a pattern's source to a program.

choice   = sequence ("|" sequence)*
sequence = (item relation*)+
item     = ["!"] ("{" tests "}" | "(" choice ")") [name] [quantifier [name]]
relation = ["!" | "?"] operator [labels] item
"""

import re
from functools import reduce

from dunnock.core.errors import SettingsError, format_suggestion
from dunnock.matching import conditions
from dunnock.matching.conditions import (
    ATTRIBUTES,
    RELATIONS,
    Condition,
    match_all,
    match_attribute,
    match_relation,
)
from dunnock.matching.sequences import (
    CaptureBoundary,
    Program,
    compile_alternation,
    compile_repetition,
    get_single_condition,
)

MAX_LENGTH, MAX_DEPTH, MAX_STEPS = 10_000, 20, 5_000
_KEY_ALIASES = {"word": "text", "form": "text", "upos": "pos", "xpos": "tag", "deprel": "dep"}
_QUANTIFIERS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_QUANTIFIER = r"([*+]|\?(?![<>$.-])|\{(\d{1,9})(,?)(\d{0,9})\})(\??)"
_VALUE = r'/((?:\\.|[^\\/])*)/(i?)|"((?:\\.|[^\\"])*)"|([^\s{}();|/"]+)'


class Parser:
    def __init__(self, source: str) -> None:
        self._source, self._position, self._token_start = source, 0, 0
        self.names: list[str] = []
        self.tests: dict[str, Condition] = {}
        if len(source) > MAX_LENGTH:
            raise self._create_error(
                f"the pattern is longer than {MAX_LENGTH:,} characters. Split it."
            )
        self.program = self._parse_choice(depth=0)
        self._expect(r"\Z", "expected a word like {}, a relation like >obj, or the end.")

    def _parse_choice(self, depth: int) -> Program:
        if depth > MAX_DEPTH:
            raise self._create_error(
                f"parentheses are nested over {MAX_DEPTH} levels deep. Reduce the nesting."
            )
        outer_names, branch_names = self.names, []
        branches: list[Program] = []
        while not branches or self._accept(r"\|"):
            self.names = outer_names.copy()  # Each branch may use the same names.
            branches.append(self._parse_sequence(depth))
            self._check_size(sum(map(len, branches)))
            branch_names += self.names
        self.names = list(dict.fromkeys(branch_names))
        if len(branches) > 1 and all(map(get_single_condition, branches)):
            return [conditions.match_any(list(map(self._require_word, branches)))]
        return reduce(compile_alternation, branches)

    def _parse_sequence(self, depth: int) -> Program:
        program: Program = []
        while not program or self._accept(r"(?=!?[{(])"):
            item, relations = self._parse_item(depth), []
            while match := self._accept(r"([!?]?)([<>$.-][<>$.+-]*)"):
                self._require_word(item)
                relations.append(self._parse_relation(match[1], match[2], depth))
            program += [match_all(self._require_word(item), *relations)] if relations else item
            self._check_size(len(program))
        return program

    def _parse_item(self, depth: int) -> Program:
        name_count = len(self.names)
        opening = self._expect(
            r"(!?)([{(])", "expected a word like {pos:NOUN}, or {} for any word."
        )
        item: Program = (
            [self._parse_tests()] if opening[2] == "{" else self._parse_choice(depth + 1)
        )
        if opening[2] == "(":
            self._expect(r"\)", "expected ')'.")
        item = self._parse_capture(
            [self._negate_condition(self._require_word(item), name_count)] if opening[1] else item
        )
        if not (match := self._accept(_QUANTIFIER)):
            return item
        symbol, low, comma, high, lazy = match.groups()
        min_count, max_count = _QUANTIFIERS.get(symbol) or (int(low), int(high or low))
        max_count = None if comma and not high else max_count
        if max_count is not None and max_count < max(min_count, 1):
            raise self._create_error("invalid repetition count. Write {2}, {2,} or {2,5}.")
        self._check_size(len(item) * (max_count or min_count))
        return self._parse_capture(compile_repetition(item, min_count, max_count, greedy=not lazy))

    def _parse_capture(self, item: Program) -> Program:
        if not self._accept("="):
            return item
        name = self._expect(r"[^\W\d]\w*", "expected a capture name, as in {}=verb.")[0]
        if name in self.names:
            raise self._create_error(
                f"duplicate capture name {name!r}. Use a unique name for each capture."
            )
        self.names.append(name)
        if word := get_single_condition(item):
            return [match_all(word, conditions.capture_word(name))]
        return [CaptureBoundary(name, is_start=True), *item, CaptureBoundary(name, is_start=False)]

    def _parse_relation(self, modifier: str, operator: str, depth: int) -> Condition:
        if operator not in RELATIONS:
            raise self._create_error(
                f"unknown relation {operator!r}. Use one of {' '.join(RELATIONS)}"
            )
        name_count, label = len(self.names), []
        if self._accept(r"(?<=[<>])(?=[\w/])"):
            label = [self._parse_test("dep")]
        target = self._require_word(self._parse_item(depth))
        if operator.startswith("<"):  # The label always applies to the dependent.
            relation = match_all(*label, match_relation(operator, target))
        else:
            relation = match_relation(operator, match_all(*label, target))
        if modifier == "!":
            return self._negate_condition(relation, name_count)
        return conditions.make_optional(relation) if modifier else relation

    def _parse_tests(self) -> Condition:
        tests = []
        while not self._accept(r"\}"):
            key = self._expect(r"[\w\[\]]+", "expected a test like pos:NOUN, or '}'.")[0]
            key = _KEY_ALIASES.get(key, key)
            is_feature = key[0].isupper() and not key.isupper() and key.lower() not in ATTRIBUTES
            if key not in ATTRIBUTES and not is_feature:
                hint = (
                    f"{format_suggestion(key.lower(), ATTRIBUTES)} Features look like Number:Plur."
                )
                raise self._create_error(f"unknown attribute {key!r}. {hint}")
            operator = self._expect("!?:", f"expected ':', as in {key}:VALUE or {key}!:VALUE.")[0]
            test = self._parse_test(key)
            tests.append(test if operator == ":" else conditions.negate_condition(test))
            self._expect(
                r";|(?=\})",
                "expected ';' or '}'. Put a value with spaces or symbols in \"quotes\".",
            )
        return match_all(*tests)

    def _parse_test(self, key: str) -> Condition:
        start, test = self._position, match_attribute(key, self._parse_values())
        self.tests[f"{key}:{self._source[start : self._position].strip()}"] = test
        return test

    def _parse_values(self) -> list[re.Pattern[str]]:
        values: list[re.Pattern[str]] = []
        while not values or self._accept(r"\|"):
            match = self._expect(_VALUE, 'expected a value: buy, "New York" or /regex/.')
            regex, ignores_case, quoted, bare = match.groups()
            if regex is None:
                regex = re.escape(bare or re.sub(r"\\(.)", r"\1", quoted))
            try:
                values.append(re.compile(regex, re.IGNORECASE if ignores_case else 0))
            except (re.error, ValueError, OverflowError, RecursionError) as error:
                raise self._create_error(
                    f"{error}. Fix the regular expression, or use quotes."
                ) from None
        return values

    def _require_word(self, item: Program) -> Condition:
        if word := get_single_condition(item):
            return word
        raise self._create_error(
            "relations and ! require single words. Repeat a group: ({} >det {})+"
        )

    def _negate_condition(self, condition: Condition, name_count: int) -> Condition:
        if len(self.names) > name_count:
            raise self._create_error(
                f"a negated item cannot be captured. Remove ={self.names[-1]}."
            )
        return conditions.negate_condition(condition)

    def _check_size(self, step_count: int) -> None:
        if step_count > MAX_STEPS:
            raise self._create_error(
                f"the pattern expands to over {MAX_STEPS:,} steps. Use + instead of a count."
            )

    def _accept(self, regex: str) -> re.Match[str] | None:
        start = len(self._source) - len(self._source[self._position :].lstrip())
        if match := re.compile(regex).match(self._source, start):
            self._token_start, self._position = start, match.end()
        return match

    def _expect(self, regex: str, message: str) -> re.Match[str]:
        if match := self._accept(regex):
            return match
        self._accept("")
        raise self._create_error(message)

    def _create_error(self, message: str) -> SettingsError:
        excerpt_start = max(0, self._token_start - 50)
        excerpt = re.sub(r"\s", " ", self._source[excerpt_start : excerpt_start + 80])
        caret = " " * (self._token_start - excerpt_start) + "^"
        location = f"In the pattern, at character {self._token_start + 1}"
        return SettingsError(f"{location}: {message}\n  {excerpt}\n  {caret}")
