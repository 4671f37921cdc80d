import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dunnock.core.errors import DataError
from dunnock.formats.options import ReadOptions, build_read_options
from dunnock.formats.tagged import read_tagged

TEXT = "Ada Byron saw Oslo"
SPANS = [(0, 9, "PER"), (14, 18, "LOC")]
EXPECTED = [[("Ada Byron", "PER"), ("Oslo", "LOC")]]


def read_spans(source, saved_options=None, **options):
    examples = read_tagged(source, build_read_options(**options), saved_options).examples
    return [
        [(example.text[start:end], label) for start, end, label in example.spans]
        for example in examples
    ]


def format_jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def create_label_studio_task(text, *values, **annotation):
    result = [{"type": "labels", "value": value} for value in values]
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": result, **annotation}]}


@settings(derandomize=True, deadline=None)
@given(
    chunks=st.lists(st.tuples(st.sampled_from("XYO"), st.integers(1, 3)), min_size=1),
    scheme=st.sampled_from(["IOB1", "BIIB", "BIES", "BILU"]),
)
def test_every_scheme_round_trips(chunks, scheme):
    tags, previous = [], None
    for label, length in chunks:
        first, inner, last, single = (
            scheme if scheme != "IOB1" else "BIIB" if label == previous else "IIII"
        )
        prefixes = single if length == 1 else first + inner * (length - 2) + last
        tags += ["O" if label == "O" else f"{prefix}-{label}" for prefix in prefixes]
        previous = label
    expected = [(" ".join("w" * length), label) for label, length in chunks if label != "O"]
    assert read_spans([(["w"] * len(tags), tags)]) == [expected]


def test_hashes_tabs_and_documents(write_file, log_messages):
    lines = "-DOCSTART-\tO\n\n# a note\n#Oslo\tB-LOC\n\t\n#\tO\n\n-DOCSTART-\tO\nAda\tB-PER"
    path = write_file("t.txt", lines)
    examples = read_tagged(path, ReadOptions()).examples
    assert [(example.text, example.place.line, example.spans) for example in examples] == [
        ("#Oslo", 4, ((0, 5, "LOC"),)),
        ("#", 6, ()),
        ("Ada", 9, ((0, 3, "PER"),)),
    ]
    assert [example.group for example in examples] == [f"{path}#1", f"{path}#1", f"{path}#2"]
    assert log_messages == ["Read t.txt: conll, ascii, 3 sentences; 2 spans; tags: column 2."]


def test_the_tag_column(write_file):
    path = write_file("eng.train", "# # I-NP O\nAda NNP I-NP I-PER\nsang VBD I-VP O\n")
    assert read_spans(path) == [[("Ada", "PER")]]
    assert read_spans(path, label_map="PER=person") == [[("Ada", "person")]]
    assert read_spans(path, tag_column=2) == [[("#", "#"), ("Ada", "NNP"), ("sang", "VBD")]]
    saved_options = read_tagged(path, build_read_options(tag_column=3)).options
    assert read_spans(path, saved_options) == [[("# Ada", "NP"), ("sang", "VP")]]
    assert read_spans(write_file("b.tsv", "word\ttag\nAda\tB-PER\n"), saved_options) == [
        [("Ada", "PER")]
    ]


def test_predicted_spans_are_not_used_as_gold():
    predicted = [{"start": 0, "end": 3, "label": "LOC", "score": 0.9}]
    records = [{"input_spans": [(0, 3, "PER")], "text": "Ada", "spans": predicted}]
    with pytest.raises(DataError, match="--tag-column from: 'spans', 'input_spans'"):
        read_spans(records)
    assert read_spans(records, tag_column="input_spans") == [[("Ada", "PER")]]


def test_index_first_files_keep_their_text(write_file):
    path = write_file(
        "t.iob2", "# text = Oslo,  now\n1\tOslo\tB-LOC\t-\n2\t,\tO\t-\n3\tnow\tO\t-\n"
    )
    (example,) = read_tagged(path, ReadOptions()).examples
    assert (example.text, example.spans) == ("Oslo,  now", ((0, 4, "LOC"),))
    assert example.text.offsets == [(0, 4), (4, 5), (7, 10)]


def test_conllu(write_file):
    rows = ["1-2 du _ _ _", "1 de _ ADP P", "2 le _ DET D", "2.1 x _ X X", "3 Hà~Nội _ PROPN N"]
    lines = [row.replace(" ", "\t").replace("~", " ") + "\t_" * 5 for row in rows]
    path = write_file("t.conllu", "\n".join(["# newdoc", "# text = du Hà Nội", *lines]))
    assert read_spans(path) == [[("de", "ADP"), ("le", "DET"), ("Hà Nội", "PROPN")]]
    assert read_spans(path, tag_column="XPOS") == [[("de", "P"), ("le", "D"), ("Hà Nội", "N")]]


@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "label": SPANS},
        {"data": TEXT, "label": [(13, 18, "LOC"), (0, 10, "PER"), (0, 9, "PER")]},
        {
            "text": TEXT,
            "entities": [
                {"start_offset": start, "end_offset": end, "label": label}
                for start, end, label in SPANS
            ],
        },
        {
            "text": TEXT,
            "answer": "accept",
            "tokens": [{"text": "Ada"}],
            "spans": [{"start": start, "end": end, "label": label} for start, end, label in SPANS],
        },
        create_label_studio_task(
            TEXT, *({"start": start, "end": end, "labels": [label]} for start, end, label in SPANS)
        ),
        {"tokens": TEXT.split(), "ner_tags": ["B-PER", "I-PER", "O", "B-LOC"]},
        {"text": TEXT, "tokens": TEXT.split(), "tags": ["B-PER", "L-PER", "O", "U-LOC"]},
        (TEXT, SPANS),
        (TEXT, {"entities": SPANS}),
    ],
)
def test_exports(record, write_file):
    assert (
        read_spans([record])
        == read_spans(write_file("t.json", json.dumps([record], indent=1)))
        == EXPECTED
    )
    if isinstance(record, dict):
        assert read_spans(write_file("t.jsonl", format_jsonl(record))) == EXPECTED


def test_numbered_tags_need_names():
    data = [{"tokens": TEXT.split(), "ner_tags": [1, 2, 0, 3]}]
    assert read_spans(data, label_names=["O", "B-PER", "I-PER", "B-LOC"]) == EXPECTED
    with pytest.raises(DataError, match="--label-names"):
        read_spans(data)


def test_rejected_and_unannotated_records_are_counted(write_file, log_messages):
    records = format_jsonl(
        {"text": TEXT, "spans": [], "answer": "reject"},
        {"text": TEXT, "answer": "accept"},
        {"text": TEXT},
        create_label_studio_task(TEXT, was_cancelled=True),
        create_label_studio_task(TEXT),
    )
    assert read_spans(write_file("t.jsonl", records)) == [[], []]
    assert log_messages[1:] == [
        "t.jsonl: skipped 1 row that the annotator rejected (line 1).",
        "t.jsonl: skipped 2 rows with no annotation (lines 3, 4).",
    ]


def test_utf16_offsets_are_detected(log_messages):
    text = "🙂🙂 Ada sang"
    quoted = create_label_studio_task(
        text, {"start": 5, "end": 8, "text": "Ada", "labels": ["PER"]}
    )
    assert read_spans([quoted]) == read_spans([(text, [(5, 8, "PER")])]) == [[("Ada", "PER")]]
    assert "UTF-16" in log_messages[-1]
    assert read_spans([(text, [(3, 6, "PER")])]) == [[("Ada", "PER")]]
    assert "UTF-16" not in log_messages[-1]


def test_overlaps():
    data = [(TEXT, SPANS), (TEXT, [(0, 3, "NAME"), *SPANS, (4, 6, "X")])]
    with pytest.raises(DataError, match=r"<data>:2: spans overlap.*--overlaps longest"):
        read_spans(data)
    assert read_spans(data, overlaps="longest") == EXPECTED * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\nb B-X\nc\nd O\n", "t:3: 'c' has 1 column"),
        ("a O\nb B-X\nc I-X\nd PER\n", "t:4: the tag 'PER'"),
        ("a\nb\n", "no tags or spans"),
        (format_jsonl({"tokens": ["a", "b"], "tags": ["O"]}), "t:1: there are 2 tokens but 1 tag"),
        (format_jsonl({"text": "a", "spans": [[0, 5, "X"]]}), "t:1: the span 0 to 5 does not lie"),
        (format_jsonl({"text": "a", "spans": [{"start": 0}]}), "t:1: .* is not a span"),
        (
            format_jsonl(
                create_label_studio_task(
                    "a b", {"start": 0, "end": 1, "text": "b", "labels": ["X"]}
                )
            ),
            "not 'b'",
        ),
        (format_jsonl({"text": "a", "label": "pos"}), "no tags or spans"),
    ],
)
def test_invalid_file_error_messages(content, message, write_file):
    with pytest.raises(DataError, match=message):
        read_spans(write_file("t", content))
