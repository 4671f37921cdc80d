import gzip
import io
import json
import re
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dunnock.core.errors import DataError
from dunnock.formats.corrections import read_corrections
from dunnock.formats.io.spool import Shard, SpillFile, SpooledSource
from dunnock.formats.options import build_read_options
from dunnock.formats.pairs import AlignedFiles, align_files
from dunnock.text.detokenizing import detokenize


def format_edit(span, correction, kind="R:OTHER", annotator=0):
    return f"A {span}|||{kind}|||{correction}|||REQUIRED|||-NONE-|||{annotator}\n"


M2 = "".join(
    [
        "S Jürgen do n't likes the the café .\n",
        format_edit("1 2", "did", annotator=1),
        format_edit("1 2", "does"),
        format_edit("3 4", "like||love"),
        format_edit("4 5", ""),
        "\nS Well the crème brûlée cost $ 5\n",
        format_edit("7 7", "."),
        format_edit("1 1", ","),
        "\nS The façade is très grand .\n",
        format_edit("-1 -1", "-NONE-", "noop"),
        format_edit("3 4", "very", annotator=1),
        "\nS Blue of walking naïvely .\n",
        format_edit("0 2", "", "Um"),
        format_edit("2 3", "?", "UNK"),
        "\nS Nobody marked this .\n",
    ]
)
PAIRS = [
    ("Jürgen don't likes the the café.", "Jürgen doesn't like the café."),
    ("Well the crème brûlée cost $5", "Well, the crème brûlée cost $5."),
    ("The façade is très grand.",) * 2,
    ("Blue of walking naïvely.",) * 2,
    ("Nobody marked this.",) * 2,
]


def read_examples(source, **options):
    return read_corrections(source, build_read_options(**options), None).examples


def read_text_pairs(source, **options):
    return [(example.text, example.target) for example in read_examples(source, **options)]


def create_record(marked, *, native_format=False):
    """Make a record from a text with edits such as {old>new}."""
    text, edits = "", []
    for plain, old, new in re.findall(r"([^{]*)(?:\{(.*?)>(.*?)\})?", marked, re.DOTALL):
        text += plain
        if old or new:
            edits.append([len(text), len(text + old), None if new == "NULL" else new, "X"])
        text += old
    if native_format:
        keys = ("start", "end", "replacement")
        return {"text": text, "edits": [dict(zip(keys, edit, strict=False)) for edit in edits]}
    return {"text": text, "edits": [[0, edits], [1, [[0, 1, "Ignored", "X"]]]]}


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ("I ca n't , and you 're not ...", "I can't, and you're not..."),
        ("I can not go , I do nt want to", "I cannot go, I dont want to"),
        ("Ann 's cat and the boys ' dogs ' bowls", "Ann's cat and the boys' dogs' bowls"),
        ('He said , " Go ! " and " stay " .', 'He said, "Go!" and "stay".'),
        ("I call ' cats ' my ' best friends ' .", "I call 'cats' my 'best friends'."),
        ("\" It 's ' odd ' , \" I said", "\"It's 'odd',\" I said"),
        ('Go home . " He left', 'Go home." He left'),
        ('He began , " Once there was', 'He began, "Once there was'),
        ("“ Yes ” , `` no ''", "“Yes”, ``no''"),
        ("a ( very [ sic ] ) well - known and / or", "a (very [sic]) well-known and/or"),
        ("- Stop , - she said -- twice", "- Stop, - she said -- twice"),
        ("US$ 5 or £ 4.50 , 20 % off", "US$5 or £4.50, 20% off"),
        ("", ""),
    ],
)
def test_detokenize(tokens, text):
    assert detokenize(tokens.split()) == text


@given(st.lists(st.sampled_from([*"\"'’`()-/$%.,5a", "n't", "'s", "cats", "''", "can", "not"])))
def test_detokenized_tokens_keep_their_offsets(tokens):
    text = detokenize(tokens)
    assert [text[start:end] for start, end in text.offsets] == tokens
    assert text.replace(" ", "") == "".join(tokens)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["a.m2", "a.txt"])
def test_m2_encodings_and_line_endings(write_file, name, encoding, end):
    assert read_text_pairs(write_file(name, M2.replace("\n", end).encode(encoding))) == PAIRS


def test_m2_gives_plain_strings_and_their_lines(write_file, log_messages):
    parsed = read_examples(write_file("a.m2.gz", gzip.compress(M2.encode())))
    assert {type(side) for example in parsed for side in (example.text, example.target)} == {str}
    assert [example.place.line for example in parsed] == [1, 7, 11, 15, 19]
    assert log_messages == ["Read a.m2.gz: m2, utf-8, 5 sentences."]


def test_m2_by_option_and_from_a_pipe(write_file, monkeypatch):
    assert read_text_pairs(write_file("a.txt", "S Fine .\n"), input_format="m2") == [
        ("Fine.", "Fine.")
    ]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(M2.encode())))
    assert read_text_pairs("-") == PAIRS


def test_two_m2_files_are_not_paired(write_file):
    files = [write_file("a.txt", M2), write_file("b.txt", M2)]
    assert align_files(files, build_read_options()) == files


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_edit("0 1", "a"), r"a.m2:1: this edit has no sentence\. Put"),
        ("S a b\nc d\n", r"a.m2:2: 'c d' is not a line of M2\. Start"),
        ("S a b\nA 0 1|||R|||c\n", r"a.m2:2: cannot read the edit .* Write it as"),
        ("S a b\n" + format_edit("x 1", "c"), r"a.m2:2: cannot read the edit"),
        (
            "S a b\n" + format_edit("1 3", "c"),
            r"a.m2:2: .* from token 1 to 3, .* line 1 has 2\. Count",
        ),
        ("S a b\n" + format_edit("2 1", "c"), r"a.m2:2: .* put the start first"),
        ("\n", "a.m2 has no rows"),
    ],
)
def test_broken_m2(write_file, text, message):
    with pytest.raises(DataError, match=message):
        read_text_pairs(write_file("a.m2", text))


@pytest.mark.parametrize(
    ("marked", "source", "target"),
    [
        ("I have {>a} cat.", "I have cat.", "I have a cat."),
        ("I have {>a}cat.", "I have cat.", "I have a cat."),
        ("I have{>a} cat.", "I have cat.", "I have a cat."),
        ("I like {>it}, too.", "I like, too.", "I like it, too."),
        ("Well {>,} yes.", "Well yes.", "Well, yes."),
        ("Well {>,}yes.", "Well yes.", "Well, yes."),
        ("Tom {>'s} cat.", "Tom cat.", "Tom's cat."),
        ("I went {to>} home.", "I went to home.", "I went home."),
        ("I like it {much>}.", "I like it much.", "I like it."),
        ("Tea{,>} please.", "Tea, please.", "Tea please."),
        ("Tea{,>}please.", "Tea,please.", "Tea please."),
        ("Tea {and>,} milk.", "Tea and milk.", "Tea, milk."),
        ("Tea{,>and} milk.", "Tea, milk.", "Tea and milk."),
        ("A well{ >-}known man.", "A well known man.", "A well-known man."),
        ("Every{ >}one came.", "Every one came.", "Everyone came."),
        ("I {>really} {wnt>want} it.", "I wnt it.", "I really want it."),
        ("Two ca{>r}ts.", "Two cats.", "Two carts."),
        ("I do{>'}nt.", "I dont.", "I do'nt."),
        ("At 7{.>:}30.", "At 7.30.", "At 7:30."),
        ("An e{->}mail.", "An e-mail.", "An email."),
        ("It is {odd>NULL}.", "It is odd.", "It is odd."),
    ],
)
def test_spacing_is_inferred(marked, source, target):
    assert read_text_pairs([create_record(marked)]) == [(source, target)]


def test_native_edits_are_applied_exactly():
    record = create_record("Two cat{>s} {is>are} 🙂 here{ >}.", native_format=True)
    assert read_text_pairs([record]) == [("Two cat is 🙂 here .", "Two cats are 🙂 here.")]


def test_sentences_stay_together_where_an_edit_crosses(write_file):
    records = [
        create_record(
            "Hi Al {>,}\n\nI left{. Because>, because} it rained. So it goes. {>A} Dog barked."
        ),
        create_record("I ran{. >, }Tom sat. Fine.", native_format=True),
        {"text": "No mistakes.", "edits": []},
    ]
    path = write_file("a.json", "".join(f"{json.dumps(record)}\n" for record in records))
    assert [
        (example.text, example.target, example.place.line) for example in read_examples(path)
    ] == [
        ("Hi Al", "Hi Al,", 1),
        ("I left. Because it rained.", "I left, because it rained.", 1),
        ("So it goes.", "So it goes.", 1),
        ("Dog barked.", "A Dog barked.", 1),
        ("I ran. Tom sat.", "I ran, Tom sat.", 2),
        ("Fine.", "Fine.", 2),
        ("No mistakes.", "No mistakes.", 3),
    ]
    assert len({(example.group, example.place) for example in read_examples(path)}) == 3
    assert len({example.group for example in read_examples(path)}) == 3


@given(st.lists(st.tuples(*[st.text("aB. \n", max_size=5)] * 3), max_size=5))
def test_sentence_splitting_loses_no_edit(parts):
    marked = "".join(f"{plain}X{{{old}>{new}}}X" for plain, old, new in parts) + "X"
    expected = "".join(f"{plain}X{new}X" for plain, _, new in parts) + "X"
    record = create_record(marked, native_format=True)
    sources, targets = zip(*read_text_pairs([record]), strict=True)
    assert " ".join(sources).split() == record["text"].split()
    assert " ".join(targets).split() == expected.split()


def test_overlapping_edits_are_reported(log_messages):
    record = {"text": "He go home.", "edits": [[0, [[3, 10, "left", "X"], [3, 5, "goes", "X"]]]]}
    assert read_text_pairs([record]) == [("He go home.", "He goes home.")]
    assert "overlap" in log_messages[-1]


def test_edits_in_a_cell_and_groups_by_column(write_file):
    record = create_record("He {go>goes}.", native_format=True)
    frame = pd.DataFrame([{**record, "edits": json.dumps(record["edits"]), "writer": "Al"}])
    [example] = read_examples(write_file("a.csv", frame.to_csv(index=False)), group_column="writer")
    assert (example.target, example.group) == ("He goes.", "Al")
    with pytest.raises(DataError, match="has no column 'author'"):
        read_examples([record], group_column="author")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "Hi."}, "no list of 'edits'"),
        ({"edits": []}, "has no text"),
        ({"text": "Hi.", "edits": [{"start": 0, "end": 1}]}, "cannot read the edit"),
        ({"text": "Hi.", "edits": [[0, [["0", 1, "a"]]]]}, "cannot read the edit"),
        ({"text": "Hi.", "edits": [[0, [[2, 4, "a"]]]]}, "from 2 to 4, and the text has 3"),
    ],
)
def test_broken_records(write_file, record, message):
    path = write_file("a.jsonl", f'{{"text": "Fine.", "edits": []}}\n{json.dumps(record)}\n')
    with pytest.raises(DataError, match=f"a.jsonl:2: .*{message}"):
        read_text_pairs(path)


@pytest.mark.parametrize("header", [("wrong", "right"), ("text", "corrected"), ("src", "tgt")])
@pytest.mark.parametrize("order", [1, -1])
def test_tables(write_file, header, order):
    frame = pd.DataFrame(PAIRS, columns=header)[list(header[::order])]
    assert read_text_pairs(write_file("a.csv", frame.to_csv(index=False))) == PAIRS


def test_aligned_files_and_pairs_in_memory(write_file):
    sources, targets = ("\n".join(side) for side in zip(*PAIRS, strict=True))
    files = AlignedFiles(str(write_file("a.src", sources)), str(write_file("a.ref", targets)), None)
    assert read_text_pairs(files) == read_text_pairs(PAIRS) == PAIRS


@pytest.mark.parametrize("text", [M2, json.dumps(create_record("He {go>goes}. Fine."))])
def test_streamed_shards_contain_all_examples(write_file, tmp_path, text):
    path = write_file("a.txt", f"{text}\n" * 30)
    spooled = SpooledSource(path, SpillFile(tmp_path), 3, 1000)
    sharded_examples = (
        read_examples(spooled) + read_examples(Shard(spooled, 1)) + read_examples(Shard(spooled, 2))
    )
    assert sorted(sharded_examples, key=lambda example: example.place) == read_examples(path)
