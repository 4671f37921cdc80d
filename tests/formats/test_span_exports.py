"""Token tables and the span exports of annotation tools."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from dunnock.core.errors import DataError
from dunnock.formats.io.spool import Shard, SpillFile, SpooledSource
from dunnock.formats.options import ReadOptions, build_read_options
from dunnock.formats.tagged import read_tagged

SENTENCES = [
    [("Mira", "B-PER"), ("Okafor", "I-PER"), (",", "O"), ("of", "O"), ("Leeds", "B-LOC")],
    [("Tom", "B-PER"), ('"', "O"), ("saw", "O"), ("New", "B-LOC"), ("Delhi", "I-LOC")],
]
EXPECTED = [[("Mira Okafor", "PER"), ("Leeds", "LOC")], [("Tom", "PER"), ("New Delhi", "LOC")]]
TOKEN_ROWS = [(index, *row) for index, sentence in enumerate(SENTENCES) for row in sentence]
WEBANNO_HEADER = (
    "#FORMAT=WebAnno TSV 3.3\n"
    "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value\n"
)


def read_spans(source, **options):
    examples = read_tagged(source, build_read_options(**options)).examples
    return [[(e.text[start:end], label) for start, end, label in e.spans] for e in examples]


def format_table(rows, extension="csv"):
    if extension == "tsv":
        return "".join("\t".join(map(str, row)) + "\n" for row in rows)
    csv.writer(output := io.StringIO()).writerows(rows)
    return output.getvalue()


def format_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


TOKEN_TABLES = {
    "ids": [("sentence_id", "words", "labels"), *((f"m-{n}", w, t) for n, w, t in TOKEN_ROWS)],
    "numbers": [("sent", "token", "ner"), *TOKEN_ROWS],
    "empty row": [("sent", "token", "ner"), TOKEN_ROWS[0], ("", "", ""), *TOKEN_ROWS[1:]],
    "id last": [("word", "tag", "sentence_idx"), *((w, t, n) for n, w, t in TOKEN_ROWS)],
    "documents": [("doc_id", "sent_id", "token", "tag"), *((n, 0, w, t) for n, w, t in TOKEN_ROWS)],
    "pandas index": [
        ("", "sentence", "word", "tag"),
        *((index, *row) for index, row in enumerate(TOKEN_ROWS)),
    ],
    "no header": [(f"m-{n}", w, t) for n, w, t in TOKEN_ROWS],
    "numbers, no header": TOKEN_ROWS,
    "id in first row only": [
        ("Sentence #", "Word", "POS", "Tag"),
        *((f"Sentence: {n}" if w in ("Mira", "Tom") else "", w, "X", t) for n, w, t in TOKEN_ROWS),
    ],
}


@pytest.mark.parametrize("extension", ["csv", "tsv"])
@pytest.mark.parametrize("layout", TOKEN_TABLES)
def test_token_tables(layout, extension, write_file):
    path = write_file(f"t.{extension}", format_table(TOKEN_TABLES[layout], extension))
    assert read_spans(path) == EXPECTED


@pytest.mark.parametrize("layout", ["ids", "numbers", "documents", "id in first row only"])
def test_token_tables_in_data_frames_and_workbooks(layout, tmp_path):
    header, *rows = TOKEN_TABLES[layout]
    frame = pd.DataFrame(rows, columns=header)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    assert read_spans(frame) == read_spans(tmp_path / "t.xlsx") == EXPECTED


def test_token_table_with_plain_tags_and_groups(write_file):
    rows = [("doc", "sentence", "word", "pos"), ("a", 1, "Go", "VERB"), ("b", 1, "Oslo", "PROPN")]
    for extension in ("csv", "tsv"):
        path = write_file(f"t.{extension}", format_table(rows, extension))
        examples = read_tagged(
            path, build_read_options(tag_column="pos", group_column="doc")
        ).examples
        assert [(e.text, e.group, e.spans[0].label) for e in examples] == [
            ("Go", "a", "VERB"),
            ("Oslo", "b", "PROPN"),
        ]


def test_streamed_shards_do_not_split_sentences(write_file, tmp_path):
    records = [
        {"sentence_id": index, "word": word, "tag": tag}
        for index in range(100)
        for word, tag in SENTENCES[0]
    ]
    spooled = SpooledSource(
        write_file("t.jsonl", format_jsonl(records)), SpillFile(tmp_path), 2, 2000
    )
    assert read_spans(spooled) + read_spans(Shard(spooled, 1)) == [EXPECTED[0]] * 100


@pytest.mark.parametrize("extension", ["csv", "tsv"])
@pytest.mark.parametrize("container", [list, np.array])
def test_serialized_token_lists(container, extension, write_file):
    rows = [
        [str(container(column)) for column in zip(*sentence, strict=True)] for sentence in SENTENCES
    ]
    path = write_file(f"t.{extension}", format_table([("tokens", "ner_tags"), *rows], extension))
    assert read_spans(path) == EXPECTED


def test_label_studio_conll(write_file):
    lines = ["-DOCSTART- -X- O", "Mira -X- _ B-Full Name", "Okafor -X- _ I-Full Name", ""]
    path = write_file("t.conll", "\n".join([*lines, "Go -X- _ O"]))
    assert read_spans(path) == [[("Mira Okafor", "Full Name")], []]
    assert [example.group for example in read_tagged(path, ReadOptions()).examples] == [None] * 2


def test_tags_in_conllu_misc(write_file):
    attributes = ["SpaceAfter=No|NER=B-PER", "NER=I-PER", "_"]
    lines = [f"{n}\tw\t_\tX\t_\t_\t0\tdep\t_\t{misc}\n" for n, misc in enumerate(attributes, 1)]
    path = write_file("t.conllu", "".join(lines))
    for column in ("misc", "10", "ner"):
        assert read_spans(path, tag_column=column) == [[("w w", "PER")]]
    with pytest.raises(DataError, match="--tag-column from: 'NER', 'Chunk'"):
        read_spans(
            write_file("u.conllu", lines[0].replace("PER", "PER|Chunk=B-NP")), tag_column="misc"
        )


def test_webanno(write_file):
    rows = [
        "#Text=🙂 Ada Byron",
        "#Text=sang pre-war a_b",
        "1-1 100-102 🙂 _ _",
        "1-2 103-106 Ada *[1]|Q7[2] PER[1]|FIRST\\_NAME[2]",
        "1-3 107-112 Byron *[1] PER[1]",
        "1-4 113-117 sang _ _",
        "1-5 118-125 pre-war _ _",
        "1-5.1 122-125 war * EVENT\\|X",
        "1-6 126-129 a\\_b * ID",
    ]
    lines = [row if row.startswith("#") else row.replace(" ", "\t") + "\t" for row in rows]
    path = write_file("t.tsv", WEBANNO_HEADER + "\n\n" + "\n".join(lines))
    assert read_spans(path, overlaps="longest") == [
        [("Ada Byron", "PER"), ("war", "EVENT|X"), ("a_b", "ID")]
    ]
    with pytest.raises(DataError, match="spans overlap"):
        read_spans(path)


def test_webanno_with_custom_layers(write_file):
    header = "#FORMAT=WebAnno TSV 3.2\n#T_SP=webanno.custom.Drug|\n#T_SP=webanno.custom.Dose|unit\n"
    path = write_file(
        "t.tsv", header + "\n#Text=Aspirin 5\n1-1\t0-7\tAspirin\t*\t_\n1-2\t8-9\t5\t_\tmg"
    )
    with pytest.raises(DataError, match=r"--tag-column from: 'Drug', 'Dose\.unit'"):
        read_spans(path)
    assert read_spans(path, tag_column="drug") == [[("Aspirin", "Drug")]]


def test_ner_annotator(write_file):
    annotations = [["Ada sang\r", {"entities": [[0, 3, "PER"]]}], None, ["Go", {"entities": []}]]
    path = write_file("t.json", json.dumps({"classes": ["PER"], "annotations": annotations}))
    assert read_spans(path) == [[("Ada", "PER")], []]


def test_label_studio_region_without_a_label():
    values = [{"start": 0, "end": 3, "labels": ["PER"]}, {"start": 0, "end": 3, "text": ["note"]}]
    results = [{"value": value} for value in values]
    task = {"data": {"text": "Ada sang"}, "annotations": [{"result": results}]}
    assert read_spans([task]) == [[("Ada", "PER")]]
    results.append({"value": {"start": 4, "end": 8, "text": "sang"}})
    with pytest.raises(DataError, match="<data>:1: the span 4 to 8 has no label"):
        read_spans([task])


@pytest.mark.parametrize("extension", ["json", "csv", "tsv"])
def test_label_studio_flat_exports(extension, write_file):
    header = ("id", "annotation_id", "annotator", "text", "pii")
    spans = [[{"start": 0, "end": 3, "text": "Ada", "labels": [label]}] for label in ("PER", "ORG")]
    rows = [
        (1, 1, 1, "No name here", ""),
        (2, 2, 1, "Ada sang well", spans[0]),
        (2, 3, 2, "Ada sang well", spans[1]),
        (3, "", "", "Not annotated yet", ""),
    ]
    if extension == "json":
        records = [{k: v for k, v in zip(header, row, strict=True) if v} for row in rows]
        content = json.dumps(records)
    else:
        rows = [(*row[:-1], row[-1] and json.dumps(row[-1])) for row in rows]
        content = format_table([header, *rows], extension)
    assert read_spans(write_file(f"t.{extension}", content)) == [[], [("Ada", "PER")]]


def test_prodigy_binary_spans_are_merged():
    decisions = [(0, 3, "PER", "accept"), (4, 7, "ORG", "reject"), (8, 12, "LOC", "accept")]
    records = [
        {"text": "Ada saw Oslo", "_view_id": "ner", "answer": answer}
        | {"spans": [{"start": start, "end": end, "label": label, "score": 0.5}]}
        for start, end, label, answer in decisions
    ]
    assert read_spans(records) == [[("Ada", "PER"), ("Oslo", "LOC")]]


def test_unfinished_doccano_records_are_skipped():
    def create_records(span_counts):
        return [{"id": 1, "text": "Ada", "label": [[0, 3, "PER"]] * n} for n in span_counts]

    unfinished = create_records([1, 1, 0, 1] * 10 + [1] + [0] * 20)
    assert len(read_spans(unfinished)) == 41
    assert len(read_spans(unfinished, empty_lists="keep")) == 61
    assert len(read_spans(create_records([1, 0, 0] * 10 + [0] * 3))) == 33
    assert len(read_spans(create_records([0] * 30))) == 30


@pytest.mark.parametrize("is_quoted", [False, True])
@pytest.mark.parametrize("unit", ["code-points", "utf-16", "code-points-lf", "utf-16-lf"])
def test_offset_units_are_detected(unit, is_quoted, write_file):
    def create_record(prefix, entity, suffix):
        counted = prefix.replace("\r\n", "\n") if unit.endswith("lf") else prefix
        start = len(counted.encode("utf-16-le")) // 2 if "16" in unit else len(counted)
        span = [start, start + len(entity), "LOC"]
        if is_quoted:
            span = dict(zip(("start", "end", "label", "text"), [*span, entity], strict=True))
        return {"text": prefix + entity + suffix, "label": [span]}

    records = [
        create_record("😀😀\r\n我住在", "北京", "和上海很久"),
        create_record("Hi 😀\r\n\r\nI love ", "Oslo", " and Rome"),
    ]
    path = write_file("t.jsonl", format_jsonl(records))
    assert read_spans(path) == [[("北京", "LOC")], [("Oslo", "LOC")]]


def test_ambiguous_offsets_need_an_option(write_file):
    record = {"text": "😀😀我住在北京和上海很久", "label": [[7, 9, "LOC"]]}
    path = write_file("t.jsonl", format_jsonl([record]))
    with pytest.raises(DataError, match=r"t\.jsonl:1: .*--offsets"):
        read_spans(path)
    assert read_spans(path, offsets="utf-16") == [[("北京", "LOC")]]
    assert read_spans(path, offsets="code-points") == read_spans([record]) == [[("和上", "LOC")]]


def test_crlf_in_a_quoted_cell_keeps_offsets(write_file):
    rows = [("text", "label"), ("Hi,\r\n\r\nsend it to Oslo now", '[[18, 22, "LOC"]]')]
    assert read_spans(write_file("t.csv", format_table(rows))) == [[("Oslo", "LOC")]]
