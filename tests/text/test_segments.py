import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dunnock.config.seq2seq import VocabularySettings
from dunnock.text.segments import bisect_segment, bisect_until_fits, split_segments
from dunnock.text.verbatim import find_verbatim
from dunnock.text.vocabulary import RESERVED_COUNT, Vocabulary

TEXTS = st.lists(
    st.text(max_size=6) | st.sampled_from([". ", "A", "\n", "`", "。", ", ", "Dr"])
).map("".join)


@pytest.mark.parametrize(
    "marked",
    [
        "Ein Hund.| Eine Katze!| Wirklich?",
        "Dr. Meier kam am 3. Mai, z. B. mit J. Kuhn.| Es regnete.",
        'He said "Stop."| Then he left... and came back.',
        "It cost 3.50 in 1999.| See www.example.org.| Run `a. B` now.",
        "你好。|再见！|好",
        "यह कुत्ता है।| هل أنت بخير؟| 네.| 그는 온다.",
        "He said no.| So did I.| See Fig. 3 here.",
        "all is in lower case.| so this is split",
        "A title|\n\n  and a line",
    ],
)
def test_a_paragraph_is_split_into_sentences(marked):
    text = marked.replace("|", "")
    assert [text[start:end] for start, end in split_segments(text)] == [
        sentence.strip() for sentence in marked.split("|")
    ]


@given(TEXTS, st.booleans())
def test_splitting_drops_only_whitespace(text, by_sentence):
    parts = [text[start:end] for start, end in split_segments(text, by_sentence=by_sentence)]
    assert "".join("".join(parts).split()) == "".join(text.split())
    for part in parts:
        assert part == part.strip() != ""
        verbatim_matches = find_verbatim(part)
        split_parts = [
            part[start:end]
            for start, end in bisect_segment(part, [match.span() for match in verbatim_matches])
        ]
        assert all(split_parts)
        assert "".join("".join(split_parts).split()) == "".join(part.split())
        assert all(any(match[0] in half for half in split_parts) for match in verbatim_matches)


def test_a_text_is_bisected_until_each_part_fits_or_is_protected():
    text = "one two three, four https://example.org/long five six"
    parts = list(bisect_until_fits(lambda part, verbatim_matches: len(part) < 10, text, 100))
    assert " ".join(part for _, part, _ in parts) == text
    assert all(text.startswith(part, offset - 100) for offset, part, _ in parts)
    assert [verbatim_matches[0][0] for _, part, verbatim_matches in parts if len(part) >= 10] == [
        text.split()[4]
    ]


@pytest.mark.parametrize(
    "marked",
    [
        "Pay |€45| at |https://example.org/a?b=1|.",
        "Run |`git-foo`| on |acmeDB|, with |--dry-run| and |max_size|.",
        "(See |https://example.org/wiki/Wren_(bird)|) or |www.a.de/x|, or |ada.b@example.org|!",
        "Open |/etc/hosts|, |notes.txt| or |main()| for |@ada| and/or |#help|.",
        "Hi |{name}|, |<b>|take|</b>| |3,5%| of |1.000| on |2024-05-03| at |10:30| |👍🏽|",
        "请发邮件到|ada@example.org|或访问|https://example.org/a|了解！",
        "|README.md| has |-5| or |1 000 000| of |%1$s| |⭐| |٣|",
        "The |A380| is well-known, e.g. to McDonald's.",
    ],
)
def test_verbatim_spans_are_found(marked):
    assert [match[0] for match in find_verbatim(marked.replace("|", ""))] == marked.split("|")[1::2]


VOCABULARY = Vocabulary.train(["the cat's café, नमस्ते 12345"] * 30, VocabularySettings())


@given(st.text() | st.sampled_from([" 0", " 1 2", " the cat's café"]))
def test_subwords_round_trip_any_text_without_reserved_ids(text):
    (token_ids,) = VOCABULARY.encode([text])
    assert min(token_ids, default=RESERVED_COUNT) >= RESERVED_COUNT
    assert unicodedata.normalize("NFC", VOCABULARY.decode(token_ids)) == unicodedata.normalize(
        "NFC", text
    )


def test_frequent_words_with_combining_marks_are_single_tokens():
    assert len(VOCABULARY.encode([" the cat's cafe\u0301 नमस्ते"])[0]) == 4
