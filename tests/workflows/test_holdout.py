import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dunnock.formats.examples import LabelledText, SourceLocation
from dunnock.workflows.train.holdout import hold_out, split_folds


def split_rows(rows, fraction=0.1):
    examples = [
        LabelledText(text, SourceLocation("", 1), group, (label,)) for text, label, group in rows
    ]
    return hold_out(examples, lambda example: example.labels, fraction)


def test_each_label_is_held_out_proportionally_in_any_row_order():
    rows = [
        (f"{label} {index}", label, None)
        for label, size in [("a", 3000), ("b", 50), ("c", 1)]
        for index in range(size)
    ]
    _, dev = split_rows(rows)
    assert Counter(example.labels[0] for example in dev) == {"a": 300, "b": 5}
    random.Random(0).shuffle(rows)
    assert set(split_rows(rows)[1]) == set(dev)


def test_groups_stay_together():
    train, dev = split_rows(
        [(f"text {index}", "ab"[index % 2], f"author {index // 10}") for index in range(3000)]
    )
    assert len(dev) == 300
    assert {example.group for example in train}.isdisjoint(example.group for example in dev)


def test_a_single_document_is_split_with_a_warning(caplog):
    assert len(split_rows([(f"text {index}", "a", "the one") for index in range(100)])[1]) == 20
    assert "too few groups" in caplog.text


@given(
    st.lists(
        st.tuples(
            st.text("aA ", max_size=4), st.sampled_from("xyz"), st.sampled_from([None, *"pq"])
        ),
        min_size=1,
    )
)
def test_no_text_is_on_both_sides_and_none_is_lost(rows):
    train, dev = split_rows(rows, 0.3)
    assert len(train) + len(dev) == len(rows)
    assert train
    assert not any(
        train_example.text.lower().split() == dev_example.text.lower().split()
        for train_example in train
        for dev_example in dev
    )


@pytest.mark.parametrize("rare_size", [2, 4, 5, 6, 14])
def test_rare_labels_are_held_out_in_proportion(rare_size):
    rare = [
        (f"{label} {index}", f"rare{label}", None)
        for label in range(300)
        for index in range(rare_size)
    ]
    common = [(f"common {index}", "ab"[index % 2], None) for index in range(2000)]
    train, dev = split_rows([*rare, *common])
    counts = Counter(example.labels[0].startswith("rare") for example in dev)
    assert counts == {True: pytest.approx(len(rare) / 10, abs=1), False: pytest.approx(200, abs=1)}
    assert len({example.labels for example in train}) == 302


@given(st.lists(st.tuples(st.text("aAb ", max_size=3), st.sampled_from("xyz")), min_size=1))
def test_folds_score_each_example_once_and_never_train_on_its_text(rows):
    examples = [
        LabelledText(text, SourceLocation("", index), None, (label,))
        for index, (text, label) in enumerate(rows)
    ]
    folds = split_folds(examples, lambda example: example.labels, 5)
    for train, dev in folds:
        assert sorted(example.place.line for example in [*train, *dev]) == list(range(len(rows)))
        assert {example.compute_duplicate_key() for example in train}.isdisjoint(
            map(LabelledText.compute_duplicate_key, dev)
        )
    if len(set(map(LabelledText.compute_duplicate_key, examples))) > 1:
        assert sorted(example.place.line for _, dev in folds for example in dev) == list(
            range(len(rows))
        )
