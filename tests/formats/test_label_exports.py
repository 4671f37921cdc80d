"""Multi-label cells and the classification exports of annotation tools."""

import csv
import io
import json

import numpy as np
import pytest

from dunnock.core.errors import DataError
from dunnock.formats.io.spool import Shard, SpillFile, SpooledSource
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions, build_read_options

NAMES = ["billing", "login", "shipping"]
EXAMPLES = [
    ("The invoice shows the wrong amount", ["billing"]),
    ("The box arrived three weeks late", ["shipping"]),
    ("I cannot sign in any more", ["login"]),
    ("I paid for express, and it came late", ["billing", "shipping"]),
    ("I cannot sign in to see my invoice", ["billing", "login"]),
]


def read_examples(source, saved_options=None, **options):
    dataset = read_labelled(source, build_read_options(**options), saved_options)
    return [(example.text, list(example.labels)) for example in dataset.examples]


def format_csv(rows):
    csv.writer(output := io.StringIO()).writerows(rows)
    return output.getvalue()


def create_task(text, *results, **data):
    return {"id": 1, "data": {"text": text, **data}, "annotations": [{"result": list(results)}]}


def create_result(control, **value):
    return {"from_name": control, "value": value}


def create_decision(text, label, answer):
    return {"text": text, "label": label, "score": 0.5, "answer": answer, "_input_hash": 1}


CELL_FORMATTERS = {
    "python": str,
    "json": json.dumps,
    "tuple": lambda labels: str(tuple(labels)),
    "set": lambda labels: "{" + str(labels)[1:-1] + "}",
    "numpy": lambda labels: str(np.array(labels)),
    "wrapped numpy": lambda labels: np.array2string(np.array(labels), max_line_width=12),
    "numpy scalars": lambda labels: str(list(np.array(labels))),
    "spark": lambda labels: f"[{', '.join(labels)}]",
    "sql": lambda labels: "{" + ",".join(labels) + "}",
    "doccano": "#".join,
    "label studio": lambda labels: json.dumps({"choices": labels}) if labels[1:] else labels[0],
    "taxonomy": lambda labels: json.dumps([{"taxonomy": [[label] for label in labels]}]),
    "indices": lambda labels: str([NAMES.index(label) for label in labels]),
    "numpy indices": lambda labels: str(np.array([NAMES.index(label) for label in labels])),
    "multi-hot": lambda labels: str([int(name in labels) for name in NAMES]),
    "numpy multi-hot": lambda labels: str(np.array([float(name in labels) for name in NAMES])),
    "boolean multi-hot": lambda labels: str([name in labels for name in NAMES]),
    "joined multi-hot": lambda labels: ",".join(str(int(name in labels)) for name in NAMES),
}


@pytest.mark.parametrize("style", CELL_FORMATTERS)
def test_serialized_label_lists(style, write_file):
    rows = [(text, CELL_FORMATTERS[style](labels)) for text, labels in EXAMPLES]
    path = write_file("t.csv", format_csv([("text", "labels"), *rows]))
    assert read_examples(path, label_names=NAMES) == EXAMPLES


def test_multi_hot_vectors_need_one_value_per_label():
    assert read_examples([("a", [1, 0]), ("b", [0, 0])]) == [("a", ["0"]), ("b", [])]
    assert read_examples([("a", [0, 1]), ("b", [1])]) == [("a", ["0", "1"]), ("b", ["1"])]
    with pytest.raises(DataError, match="length 4, and --label-names has 3"):
        read_examples([("a", [1, 0, 0, 1])], label_names=NAMES)
    with pytest.raises(DataError, match="length 2 or 3"):
        read_examples([("a", [1, 0, 0]), ("b", [0, 1])])


def test_several_columns_of_label_names(write_file):
    rows = [(text, f"SHOP-{len(text)}", *[*labels, ""][:2]) for text, labels in EXAMPLES]
    jira = write_file("a.csv", format_csv([("Summary", "Issue key", "Labels", "Labels"), *rows]))
    assert read_examples(jira) == EXAMPLES
    named = write_file("b.csv", format_csv([("text", "key", "primary", "secondary"), *rows]))
    assert read_examples(named, label_column=["primary", "secondary"]) == EXAMPLES


@pytest.mark.parametrize("values", [("yes", "no"), ("4", "2")])
def test_answers_in_several_columns_are_not_label_names(values):
    records = [{"text": "a", "rude": values[0], "spam": values[1]}]
    with pytest.raises(DataError, match="must all hold 0 or 1"):
        read_examples(records, label_column=["rude", "spam"])


@pytest.mark.parametrize(
    ("separator", "template"),
    [
        (", ", "{} {}"),
        (",", "{} {}"),
        ("", "{} {}"),
        (" ", "{},{}"),
        (",", '{},"{}"'),
        (" ", '"{}","{}"'),
        (" ", "{};{}"),
    ],
)
def test_fasttext_with_commas(separator, template, write_file):
    lines = [
        template.format(separator.join(f"__label__{label}" for label in labels), text)
        for text, labels in EXAMPLES
    ]
    assert read_examples(write_file("t.txt", "\n".join(lines))) == EXAMPLES


def test_doccano_separator_leaves_c_sharp_whole():
    cells = ["C#", "Java", "C##Java", "Java#C#"]
    labels = [labels for _, labels in read_examples([("a", cell) for cell in cells])]
    assert labels == [["C#"], ["Java"], ["C#", "Java"], ["Java", "C#"]]


def test_delimiter_makes_a_text_file_a_table(write_file):
    path = write_file("t.txt", "text~label\nlate box~shipping\nwrong sum~billing\n")
    expected = [("late box", ["shipping"]), ("wrong sum", ["billing"])]
    assert read_examples(path, delimiter="~") == expected


def test_label_studio_annotations_override_task_data(log_messages):
    tasks = [
        create_task(text, create_result("queue", choices=labels), label="imported")
        for text, labels in EXAMPLES
    ]
    unannotated = {"data": {"text": "x", "label": "imported"}, "annotations": []}
    assert read_examples([unannotated, *tasks]) == EXAMPLES
    assert "skipped 1 row with no label" in log_messages[-1]


def test_label_studio_with_several_controls():
    results = create_result("queue", choices=["billing"]), create_result("stars", rating=4)
    tasks = [create_task("a", *results)]
    with pytest.raises(DataError, match="--label-column from: 'queue', 'stars'"):
        read_examples(tasks)
    assert read_examples(tasks, label_column="stars") == [("a", ["4"])]
    assert read_examples(tasks, ReadOptions(label_column="queue")) == [("a", ["billing"])]


def test_label_studio_flat_export_keeps_the_first_annotation(log_messages):
    records = [
        {"id": index // 2, "annotation_id": index, "annotator": index % 2, "lead_time": 1.5}
        | {"text": f"text {index // 2}", "queue": NAMES[index % 2 + index // 2 % 2]}
        for index in range(8)
    ]
    assert read_examples(records) == [(f"text {index}", [NAMES[index % 2]]) for index in range(4)]
    assert "skipped 4 rows with a further annotation" in log_messages[-1]


def test_prodigy_rejection_is_the_negative_class(log_messages):
    answers = {"a": "accept", "b": "reject", "c": "ignore"}
    records = [create_decision(text, "SPAM", answer) for text, answer in answers.items()]
    assert read_examples(records) == [("a", ["SPAM"]), ("b", ["NOT_SPAM"])]
    assert read_examples([records[0], records[1] | {"label": "spam "}])[1] == ("b", ["NOT_SPAM"])
    assert not any("predictions" in message for message in log_messages)
    assert read_examples(records[:2], label_column="answer") == [
        ("a", ["accept"]),
        ("b", ["reject"]),
    ]


def test_prodigy_decisions_on_several_labels_are_merged():
    decisions = ["a X accept", "b X reject", "c X reject", "a Y accept", "b Y reject"]
    records = [create_decision(*decision.split()) for decision in decisions]
    assert read_examples(records) == [("a", ["X", "Y"]), ("b", [])]


def test_prodigy_decisions_are_merged_across_streamed_shards(write_file, tmp_path, log_messages):
    records = [create_decision(f"t{n}", label, "accept") for label in "XY" for n in range(200)]
    path = write_file("t.jsonl", "\n".join(map(json.dumps, records)))
    spooled = SpooledSource(path, SpillFile(tmp_path), shard_count=3, shard_bytes=2000)
    first = read_labelled(spooled, ReadOptions())
    examples = first.examples + [
        example
        for index in (1, 2)
        for example in read_labelled(Shard(spooled, index), ReadOptions(), first.options).examples
    ]
    assert [example.labels for example in examples] == [("X", "Y")] * 200


def test_unfinished_doccano_records_are_skipped(log_messages):
    pairs = [*EXAMPLES, ("not done", [])]
    records = [{"id": 1, "text": text, "label": labels, "Comments": []} for text, labels in pairs]
    assert read_examples(records) == EXAMPLES
    assert "skipped 1 row left unfinished" in log_messages[-1]
    assert read_examples(records, empty_lists="keep") == read_examples(pairs) == pairs
    assert read_examples(pairs, empty_lists="skip") == EXAMPLES
    assert read_examples([records[0], records[-1]]) == [pairs[0], pairs[-1]]
