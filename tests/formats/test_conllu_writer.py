import random
import subprocess
import sys
from pathlib import Path

import pytest
from doc_fixtures import build_doc, build_doc_from_rows, generate_heads
from hypothesis import given
from hypothesis import strategies as st

from dunnock.formats.conllu_writer import restore_text, to_conllu
from dunnock.text.doc import get_word_offsets

WORDS = [
    *("cat", "_", "#", "# text = no", "Hà Nội", "e\u0301", "e", "=", "\u0338", "\u0316", "a\u0301"),
    *("\u1100", "\u1161", "\u11a8", "\u0b47", "\u0b3e", "\u212b", "\ud83d", "\ude00", "x\x00y"),
    *("SpaceAfter=No\ud800", "|\\s\u0301", "👩\u200d💻", "中", "1-2", "a\tb", "a  b", "\ufeff"),
    *("\ufffd", "sent_id = 1", "newpar"),
]
GAPS = [
    *("", "", "", "", " ", " ", "  ", "\n", "\r\n\r\n", "\t", "\x00", "\x85", "\u2028", "\x1c"),
    *("\u200b", " \u0301", "\xa0", "\U000e0001"),
]


def build_random_doc(rng, tokens, gaps):
    """Interleave `tokens` and `gaps`, with random sentences, multiword tokens and trees."""
    text, sentences = gaps[0], []
    for token, gap in zip(tokens, gaps[1:], strict=True):
        if not sentences or rng.random() < 0.3:
            sentences.append([])
        split_forms = [token[0], token[1:]] if token[1:].strip() else [token]
        forms = rng.choice([[token], [token], [token], ["de", "le", "s"], split_forms])
        offsets = get_word_offsets(forms, token, len(text))
        sentences[-1] += [(*offsets[index], index > 0, form) for index, form in enumerate(forms)]
        text += token + gap
    rows = [
        (start, end, head, index == 0, fused, form, form, "X", "_", "_", "dep" if head else "root")
        for words in sentences
        for index, head in enumerate(generate_heads(rng, len(words)))
        for start, end, fused, form in [words[index]]
    ]
    return build_doc_from_rows(text, rows)


def test_ordinary_text():
    text = "Go du\nbas.\n\nHi"
    rows = [
        (0, 2, 0, True, False, "Go", "go", "VERB", "VB", "Mood=Imp", "root"),
        (3, 5, 2, False, False, "de", "de", "ADP", "_", "_", "case"),
        (3, 5, 1, False, True, "le", "le", "DET", "_", "_", "det"),
        (6, 9, -3, False, False, "bas", "bas", "NOUN", "_", "_", "obl"),
        (9, 10, -4, False, False, ".", ".", "PUNCT", "_", "_", "punct"),
        (12, 14, 0, True, False, "Hi", "hi", "INTJ", "_", "_", "root"),
    ]
    assert to_conllu(build_doc_from_rows(text, rows), "a/b c").replace("\t", " ").split("\n") == [
        "# newpar",
        "# sent_id = a%2Fb%20c-1",
        "# text = Go du bas.",
        "1 Go go VERB VB Mood=Imp 0 root _ _",
        r"2-3 du _ _ _ _ _ _ _ SpacesAfter=\n",
        "2 de de ADP _ _ 4 case _ _",
        "3 le le DET _ _ 4 det _ _",
        "4 bas bas NOUN _ _ 1 obl _ SpaceAfter=No",
        r"5 . . PUNCT _ _ 1 punct _ SpacesAfter=\n\n",
        "",
        "# newpar",
        "# sent_id = a%2Fb%20c-2",
        "# text = Hi",
        "1 Hi hi INTJ _ _ 0 root _ _",
        "",
        "",
    ]


def test_a_decomposed_form_is_composed_and_kept():
    line = to_conllu(build_doc("cafe\u0301/NOUN/0/root")).split("\n")[3]
    assert line == "1\tcaf\xe9\tcaf\xe9\tNOUN\tNO\t_\t0\troot\t_\tOriginal=cafe\\u0301"


def test_empty_doc_serializes_to_an_empty_string():
    assert to_conllu(build_doc_from_rows(" \n", [])) == restore_text("") == ""


def test_the_official_validator_passes_hostile_texts(write_file):
    pytest.importorskip("udtools")
    rng, outputs = random.Random(0), []
    for index in range(600):
        count = rng.randint(1, 6)
        doc = build_random_doc(rng, rng.choices(WORDS, k=count), rng.choices(GAPS, k=count + 1))
        outputs.append(to_conllu(doc, str(index)))
        assert restore_text(outputs[-1]) == doc.text
    path = write_file("hostile.conllu", "".join(outputs))
    command = [Path(sys.executable).with_name("udvalidate"), "--level", "2", "--lang", "ud", path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.strip()) == (0, "*** PASSED ***")


ANY_TEXT = st.text(st.characters() | st.sampled_from("\\|=_ \u0301\ud800"), max_size=4)


@given(st.lists(st.tuples(ANY_TEXT.filter(str.strip), ANY_TEXT), min_size=1), ANY_TEXT)
def test_any_text_is_restored(pairs, lead):
    tokens, gaps = zip(*pairs, strict=True)
    doc = build_random_doc(random.Random(0), [token.strip() for token in tokens], [lead, *gaps])
    assert restore_text(to_conllu(doc).encode().decode()) == doc.text
