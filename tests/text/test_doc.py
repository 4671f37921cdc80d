import pickle

import pytest
from doc_fixtures import SHOPPING_DOC, build_doc, build_doc_from_rows

from dunnock.text.doc import Doc, get_word_offsets


def join_texts(words):
    return " ".join(word.text for word in words)


def test_token_attributes_read_the_columns():
    word = SHOPPING_DOC[4]
    assert (word.text, word.lemma, word.pos, word.tag) == ("apples", "apple", "NOUN", "NO")
    assert (word.morph, word.dep, word.start, word.end) == ("Number=Plur", "obj", 19, 25)


def test_token_tree_navigation():
    bought, red, apples = SHOPPING_DOC[1], SHOPPING_DOC[3], SHOPPING_DOC[4]
    assert (apples.head, bought.head) == (bought, bought)
    assert (join_texts(bought.lefts), join_texts(bought.rights)) == ("Ada", "apples today .")
    assert bought.children == bought.lefts + bought.rights
    assert (red.ancestors, bought.ancestors) == ([apples, bought], [])
    assert join_texts(apples.subtree) == "big red apples"


def test_sentences_cover_the_words():
    first, second = SHOPPING_DOC.sents
    assert (second.text, second.start, second.start_char) == ("Who buys ?", 7, 34)
    assert [word.sent for word in SHOPPING_DOC] == [first] * 7 + [second] * 3


def test_slicing_follows_list_semantics():
    assert (SHOPPING_DOC[-1].text, SHOPPING_DOC[2:5][1:].text) == ("?", "red apples")
    assert (SHOPPING_DOC[8:99].text, SHOPPING_DOC[5:2].text, len(SHOPPING_DOC[5:2])) == (
        "buys ?",
        "",
        0,
    )
    assert (SHOPPING_DOC[2:6].root, SHOPPING_DOC[0:3].root) == (SHOPPING_DOC[4], SHOPPING_DOC[1])
    with pytest.raises(IndexError):
        SHOPPING_DOC[2:5][3]
    with pytest.raises(ValueError, match="step must be 1, not 2"):
        SHOPPING_DOC[::2]


def test_docs_compare_by_value_and_views_by_doc_and_index():
    copy = pickle.loads(pickle.dumps(SHOPPING_DOC))
    assert copy == SHOPPING_DOC != build_doc("Hi/INTJ/0/root")
    assert (
        len(
            {
                SHOPPING_DOC[0],
                SHOPPING_DOC[0],
                copy[0],
                SHOPPING_DOC[:2],
                SHOPPING_DOC[:2],
                copy[:2],
            }
        )
        == 4
    )


def test_join_shifts_the_offsets():
    joined = Doc.join([build_doc("Hi/INTJ/0/root"), SHOPPING_DOC], ["\n\n", ""])
    assert [joined.text[word.start : word.end] for word in joined] == [
        other.text for other in joined
    ]
    assert (len(joined.sents), joined[1].start, joined[1].head.text) == (3, 4, "bought")


def test_a_doc_may_have_no_words():
    doc = build_doc_from_rows(" ", [])
    assert (len(doc), list(doc), doc.sents, doc[:].text) == (0, [], [], "")


def test_multiword_token_offsets_are_split_or_shared():
    assert get_word_offsets(["do", "n't"], "don't", 3) == [(3, 5), (5, 8)]
    assert get_word_offsets(["de", "le"], "du", 3) == [(3, 5), (3, 5)]


def test_a_very_deep_tree_needs_no_recursion():
    doc = build_doc(" ".join(f"a/X/{i}/dep" for i in range(3000)))
    assert (len(doc[0].subtree), len(doc[-1].ancestors)) == (3000, 2999)
