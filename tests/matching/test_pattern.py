import pickle
import random
import re
from contextlib import suppress
from itertools import product

import pytest
from doc_fixtures import SHOPPING_DOC, build_doc, generate_heads
from hypothesis import given
from hypothesis import strategies as st

from dunnock import DataError, Pattern, SettingsError


def find_texts(pattern, doc=SHOPPING_DOC):
    return [match.span.text for match in Pattern(pattern).find(doc)]


def build_chain_doc(length):
    return build_doc(" ".join(f"a/X/{i}/dep" for i in range(length)))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("{ lemma: buy; Tense: Past }", ["bought"]),
        ('{word:Ada|"?"|/b.*s/}', ["Ada", "buys", "?"]),
        ("{text:/ada/i} | {lower:who} | {text:/ppl/}", ["Ada", "Who"]),
        ("{text:.}", ["."]),
        ("{PronType:Rel}", ["Who"]),
        ("{Type:Rel} | {Number:/.*/}", ["apples"]),
        ("{pos:NOUN;Number!:Plur}", ["today"]),
        ("{dep:obl} | {dep:nsubj:pass}", ["today"]),
        ("{} >obl {}", ["bought"]),
        ("{} <obl:tmod|obj {}", ["apples", "today"]),
        ("{} >>amod {}", ["bought", "apples"]),
        ("{} >/.*subj/ !({pos:PROPN} | {pos:NOUN})", ["buys"]),
        ("{pos:VERB} !>obj {}", ["buys"]),
        ("{pos:PUNCT} . {}", []),
        ("{pos:PUNCT} {}", []),
        ("({pos:NOUN} >amod {})+ {}", ["apples today"]),
    ],
)
def test_examples(pattern, expected):
    assert find_texts(pattern) == expected


def test_a_tree_match():
    pattern = pickle.loads(pickle.dumps(Pattern("{lemma:buy}=verb >nsubj {}=who ?>obj {}=what")))
    first, second = pattern.find(SHOPPING_DOC)
    assert first.captures == {
        "verb": SHOPPING_DOC[1],
        "who": SHOPPING_DOC[0],
        "what": SHOPPING_DOC[4],
    }
    assert (first.span, first.sent) == (SHOPPING_DOC[:5], SHOPPING_DOC[:7])
    assert (second["who"].text, second["what"]) == ("Who", None)


def test_a_sequence_match():
    first, second = Pattern("{pos:ADJ}*=how {pos:NOUN}=thing < {}=verb").find(SHOPPING_DOC)
    assert first.captures == {
        "how": SHOPPING_DOC[2:4],
        "thing": SHOPPING_DOC[4],
        "verb": SHOPPING_DOC[1],
    }
    assert (first.span, second.span, second["how"]) == (SHOPPING_DOC[2:5], SHOPPING_DOC[5:6], None)


def test_branches_share_names():
    matches = Pattern("{} >obj {}=x | {Tense:Pres} >nsubj {}=x").find(SHOPPING_DOC)
    assert [match["x"].text for match in matches] == ["apples", "Who"]


def has_relation(relation, heads, a, b):
    def is_ancestor(upper, lower):
        return heads[lower] is not None and (
            heads[lower] == upper or is_ancestor(upper, heads[lower])
        )

    siblings = a != b and heads[a] == heads[b]
    return {
        ">": heads[b] == a,
        "<": heads[a] == b,
        ">>": is_ancestor(a, b),
        "<<": is_ancestor(b, a),
        "$": siblings,
        "$++": siblings and a < b,
        "$--": siblings and a > b,
        ".": b == a + 1,
        "..": a < b,
        "-": b == a - 1,
        "--": a > b,
    }[relation]


@pytest.mark.parametrize("seed", range(150))
def test_tree_matches_agree_with_brute_force(seed):
    rng, words, nodes = random.Random(seed), range(6), range(4)
    heads = [
        i + distance if distance else None
        for i, distance in enumerate(generate_heads(rng, len(words)))
    ]
    tags = rng.choices("AB", k=len(words))
    doc = build_doc(
        " ".join(
            f"w/{tags[i]}/{0 if head is None else head + 1}/dep" for i, head in enumerate(heads)
        )
    )
    operators = [">", "<", ">>", "<<", "$", "$++", "$--", ".", "..", "-", "--"]
    parents = {node: rng.randrange(node) for node in nodes[1:]}
    relations, negated_relations = (
        rng.choices(operators, k=4),
        rng.choices([None] * 60 + operators, k=4),
    )
    allowed_tags = rng.choices(["A", "A|B", "A|B"], k=4)
    captured_nodes = [node for node in nodes if rng.random() < 0.6]

    def format_pattern(node):
        child_patterns = [
            f"{relations[child]} ({format_pattern(child)})"
            for child in parents
            if parents[child] == node
        ]
        negation = [f"!{negated_relations[node]} {{pos:B}}"] if negated_relations[node] else []
        return " ".join(
            [
                f"{{pos:{allowed_tags[node]}}}" + f"=n{node}" * (node in captured_nodes),
                *negation,
                *child_patterns,
            ]
        )

    def satisfies_node(node, assignment):
        return (
            tags[assignment[node]] in allowed_tags[node]
            and (
                not node
                or has_relation(relations[node], heads, assignment[parents[node]], assignment[node])
            )
            and not any(
                negated_relations[node]
                and tags[b] == "B"
                and has_relation(negated_relations[node], heads, assignment[node], b)
                for b in words
            )
        )

    expected = {
        (assignment[0], *(assignment[node] for node in captured_nodes))
        for assignment in product(words, repeat=len(nodes))
        if all(satisfies_node(node, assignment) for node in nodes)
    }
    actual = [
        (match.span.start, match.span.end - 1, *(match[f"n{node}"].i for node in captured_nodes))
        for match in Pattern(format_pattern(0)).find(doc)
    ]
    assert sorted(actual) == sorted(
        (min(assignment), max(assignment), *assignment[1:]) for assignment in expected
    )


def generate_regex(rng, depth):
    """Return a random regular expression over letters, with no repetition of an empty match."""
    if not depth:
        return rng.choice("AB.")
    left, right = generate_regex(rng, depth - 1), generate_regex(rng, rng.randrange(depth))
    quantifier = rng.choice(["", "?", "*", "+", "??", "*?", "+?", "{2}", "{0,2}", "{2,}", "{1,3}?"])
    return rng.choice(
        [f"({left}|{right})", f"({left}){quantifier}{right}", f"{left}({right}){quantifier}"]
    )


@pytest.mark.parametrize("seed", range(150))
def test_sequences_agree_with_regular_expressions(seed):
    rng = random.Random(seed)
    letters, parts = "".join(rng.choices("AB", k=14)), [generate_regex(rng, 2) for _ in range(2)]
    doc = build_doc(" ".join(f"w/{letter}/{i}/dep" for i, letter in enumerate(letters)))
    pattern = re.sub("[AB.]", r"{pos:/\g<0>/}", f"(({parts[0]}){{1,2}})=x ({parts[1]})")
    expected = re.finditer(f"((?:{parts[0]}){{1,2}})(?:{parts[1]})", letters)
    assert [
        (match.span.start, match.span.end, match["x"].end) for match in Pattern(pattern).find(doc)
    ] == [(*match.span(), match.end(1)) for match in expected]


def test_hard_patterns_take_polynomial_time():
    assert find_texts("(({}*)* {}+)+ {pos:NOUN}", build_chain_doc(2000)) == []
    assert find_texts("{} .. (" * 15 + "{pos:NOUN}" + ")" * 15, build_chain_doc(60)) == []
    assert find_texts("{pos:NOUN}*", build_chain_doc(3)) == []
    with pytest.raises(SettingsError, match="over 10,000 matches"):
        find_texts("{} .. {}=a .. {}=b .. {}=c .. {}=d .. {}=e .. {}=f", build_chain_doc(60))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("", "1: expected a word"),
        ("buy", "1: expected a word"),
        ("{lema:buy}", "2: unknown attribute 'lema'. Did you mean 'lemma'"),
        ("{POS:X}", "2: unknown attribute 'POS'. Did you mean 'pos'"),
        ("{lemma=buy}", "7: expected ':'"),
        ("{lemma:}", "8: expected a value"),
        ("{text:New York}", "11: expected ';' or '}'"),
        ("{text:/(/}", "7: missing ), unterminated subpattern"),
        ("{} >obj", "8: expected a word"),
        ("{} >>> {}", "4: unknown relation '>>>'"),
        ("({} {}", "7: expected ')'"),
        ("{} {})", "6: expected a word like {}, a relation like >obj, or the end"),
        ("{}=a > {}=a", "11: duplicate capture name 'a'"),
        ("{} !> {}=a", "10: a negated item cannot be captured"),
        ("{}+ > {}", "5: relations and ! require single words"),
        ("{}{3,2}", "3: invalid repetition count"),
        ("({}{999}){999}", "10: the pattern expands to over 5,000 steps"),
        ("{}{4000}|{}{4000}", "12: the pattern expands to over 5,000 steps"),
        ("{text:/(?a)(?u)/}", "7: ASCII and UNICODE flags are incompatible"),
        ("(" * 99, "21: parentheses are nested over 20 levels deep"),
        pytest.param("{} " * 4000, "1: the pattern is longer than 10,000 characters", id="long"),
    ],
)
def test_an_invalid_pattern_reports_the_error_position(pattern, message):
    with pytest.raises(SettingsError, match=re.escape(f"at character {message}")):
        Pattern(pattern)


def test_a_caret_marks_the_error_position():
    with pytest.raises(SettingsError) as error:
        Pattern("{} >obj what")
    assert str(error.value).split("\n")[1:] == ["  {} >obj what", "          ^"]


def test_find_rejects_a_string():
    with pytest.raises(DataError, match="Parse the text first"):
        find_texts("{}", "raw text")


@given(st.lists(st.sampled_from(["{}", "{}", "{pos:", "=a", "{2}", *'(){}|!?*+<>$.-/"\\; X'])))
def test_any_pattern_runs_or_raises_settings_error(pieces):
    with suppress(SettingsError):
        assert all(find_texts("".join(pieces)))
