import random
from itertools import combinations
from xml.etree import ElementTree

import pytest
from doc_fixtures import SHOPPING_DOC, build_doc, build_doc_from_rows, generate_heads
from hypothesis import given
from hypothesis import strategies as st

from dunnock.text.doc import Doc
from dunnock.text.drawing import draw_spans


def find_elements(svg, name):
    return ElementTree.fromstring(svg.encode()).findall(f"{{*}}{name}")


def get_texts(svg):
    return [element.text for element in find_elements(svg, "text")]


def assert_no_overlap(svg):
    """Assert that no text overlaps another or exceeds the view box."""
    left, top, width, height = map(float, ElementTree.fromstring(svg).get("viewBox").split())
    boxes = []
    for text in find_elements(svg, "text"):
        x, y, size = (float(text.get(name)) for name in ("x", "y", "font-size"))
        half_width = (
            size * sum(0.99 if character > "\u3000" else 0.59 for character in text.text) / 2
        )
        boxes.append((x - half_width, x + half_width, y - size, y))
        assert left < x - half_width < x + half_width < left + width
        assert top < y - size < y < top + height
    for a, b in combinations(boxes, 2):
        assert a[1] <= b[0] or b[1] <= a[0] or a[3] <= b[2] or b[3] <= a[2]


def test_a_tree_has_an_arrow_and_three_texts_for_each_word():
    svg = SHOPPING_DOC._repr_svg_()
    assert get_texts(svg) == [
        text for word in SHOPPING_DOC for text in (word.dep, word.text, word.pos)
    ]
    assert len(find_elements(svg, "path")) == len(SHOPPING_DOC)
    assert get_texts(SHOPPING_DOC[3:5].svg()) == ["amod", "red", "ADJ", "obj", "apples", "NOUN"]


@pytest.mark.parametrize("seed", range(20))
def test_labels_do_not_overlap_in_random_trees(seed):
    rng = random.Random(seed)
    words = [
        f"{rng.choice(['a', '国会図書館'])}/X/{head and i + head}/{rng.choice(['cc', 'acl:relcl'])}"
        for i, head in enumerate(generate_heads(rng, 9), 1)
    ]
    doc = build_doc(" ".join(words), "Hi/INTJ/0/root")
    assert_no_overlap(doc.svg())
    assert_no_overlap(doc[2:7].svg())


def test_spans_wrap_and_overlap():
    text = "Bank of England " * 6 + "\n" + "北京" * 60
    svg = draw_spans(
        text, [(0, 15, "ORG", 0.9), (8, 15, "LOC"), (5, 7, "LONG-LABEL"), (64, 95, "X")]
    )
    assert_no_overlap(svg)
    labels = ("ORG", "LOC", "LONG-LABEL", "X")
    assert "".join(item for item in get_texts(svg) if item not in labels) == "".join(text.split())
    assert [get_texts(svg).count(label) for label in labels] == [1, 1, 1, 2]
    assert int(ElementTree.fromstring(svg).get("width")) < 780


def test_markup_is_escaped():
    assert get_texts(draw_spans("<script>&amp;", [(0, 13, '"/><b>')])) == [
        "<script>&amp;",
        '"/><b>',
    ]


@given(st.text(st.characters() | st.sampled_from("<&\x00\ud800\uffff"), min_size=1))
def test_any_text_gives_well_formed_xml(text):
    doc = build_doc_from_rows(text, [(0, len(text), 0, True, False, *[text] * 6)])
    assert len(get_texts(doc.svg())) == 3
    assert find_elements(draw_spans(text, [(0, len(text), text)]), "rect")


def test_truncation_is_reported():
    long_doc = Doc.join([SHOPPING_DOC] * 60, [" "] * 60)
    assert get_texts(long_doc.svg())[-1] == "Only the first 500 of 600 words are drawn."
    svg = draw_spans("a" * 10**6, [])
    assert get_texts(svg)[-1] == "Only the first 10,000 of 1,000,000 characters are drawn."
    assert get_texts(build_doc_from_rows("", []).svg()) == get_texts(draw_spans("", [])) == []
