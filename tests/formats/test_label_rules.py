import pytest

from dunnock.core.errors import DataError, SettingsError
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions, build_read_options


def apply_label_rules(labels, **options):
    return read_labelled([("text", labels)], build_read_options(**options)).examples[0].labels


@pytest.mark.parametrize(
    "content",
    ['{"low": ["fear", "grief"]}', '{"fear": "low", "grief": "low"}', "fear\tlow\n\ngrief, low\n"],
)
def test_a_map_file_becomes_values(content, write_file):
    options = build_read_options(label_map=[str(write_file("map.txt", content))], encoding=None)
    assert options == ReadOptions(label_map=(("fear", "low"), ("grief", "low")))
    assert ReadOptions.model_validate_json(options.model_dump_json()) == options


@pytest.mark.parametrize("content", ["\ufeffjoy\r\nfear\r\n\r\n", '["joy", "fear"]'])
def test_a_names_file_becomes_values(content, write_file):
    assert build_read_options(label_names=write_file("names", content)).label_names == (
        "joy",
        "fear",
    )


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("DESC:*=DESC", ("DESC", "HUM:ind")),
        ("*:*=*", ("DESC", "HUM")),
        (["*:*=*/*", "HUM:ind=person"], ("DESC/def", "DESC/why", "person")),
        ({"HUM:ind": "DESC:def"}, ("DESC:def", "DESC:why")),
    ],
)
def test_patterns(rules, expected):
    assert apply_label_rules(["DESC:def", "DESC:why", "HUM:ind"], label_map=rules) == expected


def test_names_come_before_the_map_and_groups_pass_through():
    rules = {"label_names": ["joy", "fear"], "label_map": ["joy=high", "*=other"]}
    assert (
        apply_label_rules(["0", "1"], **rules)
        == apply_label_rules(["high", "fear"], **rules)
        == ("high", "other")
    )


def test_a_separator_can_be_given_or_turned_off():
    assert apply_label_rules("a#b", label_separator="#") == ("a", "b")
    assert apply_label_rules("0,1", label_names=["a", "b"]) == ("a", "b")
    assert apply_label_rules("0,1", label_names=["a", "b"], label_separator="") == ("0,1",)


def test_invalid_rule_error_messages():
    with pytest.raises(DataError, match="<data>:1: the label 2 has no name"):
        apply_label_rules("2", label_names=["a", "b"])
    with pytest.raises(SettingsError, match="LABEL=GROUP"):
        build_read_options(label_map="a=*")
    with pytest.raises(SettingsError, match="Did you mean 'text_columns'"):
        build_read_options(text_column="body")
