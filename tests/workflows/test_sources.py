import pandas as pd
import pytest

from dunnock.core.errors import DataError
from dunnock.formats.options import build_read_options
from dunnock.tasks.task import TASKS
from dunnock.workflows.sources import collect_examples, normalize_sources, read_datasets


def read_label_lists(*label_lists, remembered=None, known=(), **options):
    sources = [[("some text", label) for label in labels] for labels in label_lists]
    task = TASKS["classify"]()
    return read_datasets(
        task, sources, build_read_options(**options), remembered, known_labels=known
    )


def read_labels(*label_lists, **options):
    return [
        label
        for example in collect_examples(read_label_lists(*label_lists, **options))
        for label in example.labels
    ]


def test_letter_case_is_folded_across_sources():
    assert read_labels(["Card"], ["card", ["card", "CARD"]]) == ["card"] * 3
    assert (
        read_label_lists(["Card"], ["card", "card"])[0].sha256
        == read_label_lists(["card"])[0].sha256
    )


def test_known_labels_keep_their_distinct_spellings():
    assert read_labels(["card", "us", "US"], known=["Card", "US", "us"]) == ["Card", "us", "US"]


def test_letter_case_is_folded_in_spans():
    sources = [[("Ada", [(0, 3, label)])] for label in ("per", "PER", "PER")]
    examples = collect_examples(read_datasets(TASKS["tag"](), sources, build_read_options()))
    assert {example.spans for example in examples} == {((0, 3, "PER"),)}


def test_disjoint_labels_are_rejected_unless_the_column_is_named(caplog):
    with pytest.raises(DataError, match=r"shares no label.*--label-column"):
        read_labels(["a", "b"], ["0", "1"])
    assert read_labels(["a"], ["b"], known=["a", "b"]) == ["a", "b"]
    assert read_labels(["a"], ["b"], label_column="label") == ["a", "b"]
    assert "shares no label" in caplog.text


@pytest.mark.parametrize(
    ("data_labels", "rules", "warning"),
    [
        (["card_lost", "fee"], {"label_map": "crad_*=card"}, "nearest is 'card_lost'"),
        (["1", "2"], {"label_names": ["a", "b", "c"]}, "off by one"),
        (["x", "y"], {"label_names": ["a", "b"]}, "No label was named"),
    ],
)
def test_an_unused_label_rule_is_reported_once(data_labels, rules, warning, caplog):
    (dataset,) = read_label_lists(data_labels, **rules)
    read_label_lists(data_labels, remembered=dataset.options)
    read_label_lists(data_labels, remembered=dataset.options, **rules)
    assert caplog.text.count(warning) == 1


def test_a_rule_may_match_in_any_source(caplog):
    rules = {"label_names": ["a", "b"], "label_map": "a=c"}
    assert read_labels(["1.0"], ["0.0", "1"], **rules) == ["b", "c", "b"]
    assert "--label" not in caplog.text


@pytest.mark.parametrize("container", [list, pd.Series])
def test_separate_texts_and_labels_are_rejected(container):
    with pytest.raises(DataError, match=r"zip\(texts, labels\)"):
        normalize_sources([container(["My card.", "hello"]), container([0, 1])])


def test_two_lists_of_files_or_pairs_are_sources():
    assert normalize_sources([["my data.csv"], ["b.csv"]]) == ["my data.csv", "b.csv"]
    assert normalize_sources([[("a", "x")], [("b", "x")]]) == [[("a", "x")], [("b", "x")]]


@pytest.mark.parametrize("name", ["banking77", "banking77/trian.csv"])
def test_a_catalogue_name_error_lists_the_files(name):
    with pytest.raises(DataError, match=r"banking77/train\.csv"):
        normalize_sources([name])
