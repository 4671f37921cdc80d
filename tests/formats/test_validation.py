"""Misread labels and tags stop the run, an option overrides that, and ordinary data passes."""

import pytest

from dunnock.core.errors import DataError
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions, build_read_options
from dunnock.formats.tagged import read_tagged

NAMES = ["billing", "shipping", "lost card"]


def read_labels(labels, saved_options=None, **options):
    pairs = [(f"text number {index}", label) for index, label in enumerate(labels)]
    dataset = read_labelled(pairs, build_read_options(**options), saved_options)
    return [label for example in dataset.examples for label in example.labels]


def read_spans(tags, **options):
    (example,) = read_tagged([(["w"] * len(tags), tags)], build_read_options(**options)).examples
    return [(len(example.text[start:end].split()), label) for start, end, label in example.spans]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("__label__billing", "fastText's prefix"),
        ("[0, 2]", "looks like a list"),
        ("[0 2]", "looks like a list"),
        ("[billing, shipping]", "looks like a list"),
        ("['billing' ... 'shipping']", "looks like a list"),
        ("['billing', 'shipp", "looks like a list"),
        ('c("billing")', "looks like a list"),
        ("billing+shipping", "consists of other labels"),
    ],
)
def test_misread_label_is_refused(label, message):
    labels = [*NAMES, label]
    with pytest.raises(DataError, match=f"<data>:4: .*{message}.*--label-separator ''"):
        read_labels(labels)
    assert read_labels(labels, label_separator="") == labels


@pytest.mark.parametrize("separator", [" ", "/", " & ", "\n", "_", "-", " and ", "::", "、", ""])
def test_joined_labels_are_refused(separator):
    labels = [*NAMES, separator.join(NAMES[:2]), separator.join(NAMES[1:])]
    with pytest.raises(DataError, match="consists of other labels"):
        read_labels(labels)
    assert read_labels(labels, label_separator="") == labels


def test_label_map_removes_the_fasttext_prefix():
    assert read_labels(["__label__a", "__label__b"], label_map="__label__*=*") == ["a", "b"]


def test_nearly_unique_labels_are_refused_in_training_data_only():
    labels = [f"A{index}" for index in range(95)] + ["A0"] * 5
    with pytest.raises(DataError, match=r"95 different labels.*--label-column"):
        read_labels(labels)
    assert read_labels(labels, label_column="label") == labels
    assert read_labels(labels, ReadOptions(label_column="label")) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["Refund", "Refund (partial)", "(none)", "partial"],
        ["C", "C#", "C++", "F#", "F", "Objective-C", "Issue #1", "Issue #2"],
        ["FOOD#QUALITY", "FOOD#PRICES", "DRINKS#QUALITY", "DRINKS#PRICES"],
        ["[deleted]", "[Bug]", "[Bug] login"],
        ["[0, 10]", "(10, 20]", "(20, 30]"],
        ["A", "B", "AB", "BA", "O"],
        ["en", "fr", "de", "en-fr", "de-en"],
        ["1", "2", "3", "12", "23", "1-2", "2-3", "1.2"],
        ["positive", "very positive", "negative", "very negative", "settings"],
        [f"label{index}" for index in range(40)],
        [f"intent_{index}" for index in range(1000)] * 5,
        [str(index) for index in range(1000)] * 2,
    ],
    ids=lambda labels: labels[1],
)
def test_ordinary_labels_are_read_unchanged(labels):
    assert read_labels(labels) == labels


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B I O B B", [(2, "ENTITY"), (1, "ENTITY"), (1, "ENTITY")]),
        ("B M E S", [(3, "ENTITY"), (1, "ENTITY")]),
        ("PER-B PER-I O LOC_B", [(2, "PER"), (1, "LOC")]),
        ("B-Type-I I-Type-I", [(2, "Type-I")]),
        ("PER PER O", [(1, "PER"), (1, "PER")]),
        ("N V B I", [(1, "N"), (1, "V"), (1, "B"), (1, "I")]),
        ("E-mail Class-B NOUN VERB", [(1, "E-mail"), (1, "Class-B"), (1, "NOUN"), (1, "VERB")]),
    ],
)
def test_tag_schemes(tags, expected):
    assert read_spans(tags.split()) == expected


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER LOC-B LOC-I",
        "B-PER I-PER B I",
        "B-PER I-PER LOC LOC",
        "PER-B PER-I LOC LOC",
        "B-PER I-PER LOC LOC ORG ORG GPE GPE",
        "PER-B PER-I LOC LOC ORG ORG GPE GPE",
        "B I LOC LOC",
    ],
)
def test_mixed_tag_schemes_are_refused(tags):
    tags = tags.split()
    with pytest.raises(DataError, match=r"another scheme.*--tag-scheme"):
        read_spans(tags)
    assert read_spans(tags, tag_scheme="plain") == [(1, tag) for tag in tags]
    assert [length for length, _ in read_spans(tags, tag_scheme="chunks")] == [2] * (len(tags) // 2)
