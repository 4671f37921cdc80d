import re
import string
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dunnock import Tokens
from dunnock.text.pretokenizer import pretokenize

ANY_TEXT = st.text(st.characters(), max_size=30)


def get_pretoken_texts(text, **options):
    pretokens = pretokenize([text], **options)
    return [text[start:end] for start, end in zip(pretokens.starts, pretokens.ends, strict=True)]


def get_hashes(text):
    return pretokenize([text]).hashes.tolist()


@given(st.text(string.printable.replace("'", ""), max_size=60))
def test_ascii_splits_as_a_regular_expression_does(text):
    assert get_pretoken_texts(text) == re.findall(r"[A-Za-z]+|[0-9]+|\S", text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  I met \u200c Ada  Byron.", ["I", "met", "Ada", "Byron", "."]),
        ("🙂👍🏽 She", ["🙂", "👍🏽", "She"]),
        ("cafe\u0301s 5kg", ["cafe\u0301s", "5", "kg"]),
        ("我爱Python。", ["我", "爱", "Python", "。"]),
        ("น้ำดี", ["น้", "ำ", "ดี"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("a\x00b\ud800", ["a", "b", "\ud800"]),
    ],
)
def test_other_scripts(text, expected):
    assert get_pretoken_texts(text) == expected


@pytest.mark.parametrize(
    ("text", "variant"),
    [
        ("won't", "wo n't"),
        ("DON’T", "do n't"),
        ("John's", "John 's"),
        ("a，b。", "a, b."),
        ("Ｏｓｌｏ １２", "oslo 12"),
        ("co\u00adoperate\u00a0now", "cooperate now"),
        ("Hà Nội 한국 がぎ", unicodedata.normalize("NFD", "Hà Nội 한국 がぎ")),
    ],
)
def test_spelling_variants_have_equal_hashes(text, variant):
    assert get_hashes(text) == get_hashes(variant)


def test_different_words_have_different_hashes():
    syllables = [chr(code) for code in range(0xAC00, 0xD7A4)]
    accented = [
        a + mark for a in string.ascii_lowercase for mark in ["", *map(chr, range(0x300, 0x310))]
    ]
    distinct = [*map(str, range(100_000)), *syllables, *accented]
    assert len(set(get_hashes(" ".join(distinct)))) == len(distinct)


@given(st.lists(ANY_TEXT, max_size=5))
def test_pretokens_cover_visible_characters_and_are_batch_independent(texts):
    batched = pretokenize(texts)
    for i, text in enumerate(texts):
        single, text_slice = pretokenize([text]), slice(*batched.offsets[i : i + 2])
        assert np.array_equal(batched.hashes[text_slice], single.hashes)
        assert np.array_equal(batched.starts[text_slice] - batched.text_starts[i], single.starts)
        covered = "".join(get_pretoken_texts(text))
        assert not any(map(str.isspace, covered))
        assert re.sub("[^!-~]", "", covered) == re.sub("[^!-~]", "", text)


def test_user_tokens_split_a_word():
    assert get_pretoken_texts(Tokens(["gon", "na", "go"], "gonna go"), at_tokens=True) == [
        "gon",
        "na",
        "go",
    ]
