import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

import dunnock
from dunnock.formats.options import build_read_options
from dunnock.tasks.translate.task import Translate
from dunnock.workflows.sources import collect_examples, normalize_sources, read_datasets

PAIRS = [
    ("Grüße aus Köln, schön hier.", "Greetings from Cologne, nice here."),
    ('Er sagt "süß".', 'He says "sweet".'),
    ("Zwei Bären müssen essen.", "Two bears must eat."),
] * 4
SOURCES, TARGETS = ("".join(f"{text}\n" for text in side) for side in zip(*PAIRS, strict=True))


def read_text_pairs(*data, **options):
    datasets = read_datasets(Translate(), normalize_sources(data), build_read_options(**options))
    return [(example.text, example.target) for example in collect_examples(datasets)]


def write_text(name, text, encoding="utf-8"):
    data = text.encode(encoding)
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return name


def format_table(*header, **options):
    return pd.DataFrame(PAIRS, columns=header or None).to_csv(
        index=False, header=bool(header), **options
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_aligned_file_encodings_and_line_endings(encoding, end):
    source = write_text("a.de.gz", SOURCES.replace("\n", end) + end * 2, encoding)
    assert read_text_pairs(source, write_text("a.en", TARGETS.rstrip())) == PAIRS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", format_table()),
        ("a.csv", format_table("de", "en")),
        ("a.csv", format_table("German", "English", sep=";")),
        ("a.csv", "My phrases\n\n" + format_table("Source", "Target").replace("\n", "\n,\n", 2)),
        ("a.csv", "My phrases\n\n" + format_table("Deutsch", "Englisch")),
        (
            "a.csv",
            pd.DataFrame(PAIRS, columns=["src", "tgt"]).iloc[:, ::-1].to_csv(index_label="id"),
        ),
        ("a.txt", "".join(f"{source}\t{target}\n" for source, target in PAIRS)),
        (
            "a.jsonl",
            "\n".join(
                json.dumps({"translation": {"de": source, "en": target}})
                for source, target in PAIRS
            ),
        ),
    ],
)
def test_table_formats(name, text):
    assert read_text_pairs(write_text(name, text)) == PAIRS


def test_in_memory_pairs_multiple_sources_and_explicit_columns():
    files = (
        write_text("a.de", SOURCES),
        write_text("a.en", TARGETS),
        write_text("b.csv", format_table("de", "en")),
    )
    assert read_text_pairs(PAIRS) == PAIRS
    assert read_text_pairs(*files) == PAIRS * 2
    assert read_text_pairs("b.csv", text_columns="EN") == [
        (target, source) for source, target in PAIRS
    ]


def test_a_first_row_of_short_words_is_no_header():
    assert read_text_pairs(write_text("a.tsv", "ja\tyes\nguten Tag\tgood day\n"))[0] == (
        "ja",
        "yes",
    )
    assert read_text_pairs(write_text("a.csv", "de,en\nHund,dog\n")) == [("Hund", "dog")]


def test_only_line_feeds_end_lines_and_empty_sides_are_reported(caplog):
    files = (
        write_text("a.de", "eins\u2028zwei\x85drei\n\nvier\n\n5\n"),
        write_text("a.en", "one\ntwo\n\n\nV\n"),
    )
    assert read_text_pairs(*files) == [("eins zwei drei", "one"), ("5", "V")]
    assert "1 line with an empty source (line 2)" in caplog.text
    assert "1 line with an empty target (line 3)" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.de": SOURCES, "a.en": TARGETS + "more\n"}, "a.de has 12 lines, and a.en has 13"),
        ({"a.de": SOURCES, "a.en": ""}, "a.de has 12 lines, and a.en has 0"),
        ({"a.de": SOURCES}, "a.de has only one side"),
        ({"a.de": SOURCES, "a.en": TARGETS, "b.de": SOURCES}, "b.de has only one side"),
        (
            {"a.csv": "de,en,fr\nein Hund,a dog,un chien\n"},
            "--target-column from: 'de', 'en', 'fr'",
        ),
    ],
)
def test_pairing_error_messages(files, message):
    with pytest.raises(dunnock.DataError, match=message):
        read_text_pairs(*(write_text(*item) for item in files.items()))


def test_check_locates_misalignment():
    texts = [f"{index} " + "wort " * (1 + index * 7919 % 23) for index in range(600)]
    shifted = texts[:300] + texts[305:] + texts[300:305]
    assert not dunnock.check("translate", [(text, text.upper()) for text in texts]).findings
    findings = dunnock.check("translate", list(zip(texts, shifted, strict=True))).findings
    assert (findings[0].kind, [location.line for location in findings[0].places]) == (
        "out of step",
        [301],
    )


@pytest.mark.parametrize("name", ["a.txt", "a.tsv"])
@pytest.mark.parametrize(
    "template",
    [
        "{0}\t{1}\tCC-BY 2.0 (France) Attribution: example.org #{2} (ann) & #5{2} (bob)\n",
        "https://example.org/{2}\t{0}\t{1}\n",
        "deu\teng\t{0}\t{1}\n",
        "{2}\t{0}\t5{2}\t{1}\n",
    ],
)
def test_metadata_columns_are_not_source_or_target(name, template):
    text = "".join(template.format(*pair, index) for index, pair in enumerate(PAIRS))
    assert read_text_pairs(write_text(name, text)) == PAIRS


def test_an_attribution_is_not_a_target():
    text = "".join(f"{source}\tCC-BY 2.0 (France)\n" for source, _ in PAIRS)
    with pytest.raises(dunnock.DataError, match="cannot tell which columns"):
        read_text_pairs(write_text("a.txt", text))


def test_the_delimiter_option_makes_text_files_tables():
    files = [write_text(name, format_table("de", "en", sep=";")) for name in ("a.txt", "b.txt")]
    with pytest.raises(dunnock.DataError, match="--delimiter"):
        read_text_pairs(files[0])
    aligned_files = write_text("a.de", SOURCES), write_text("a.en", TARGETS)
    assert read_text_pairs(*files, *aligned_files, delimiter=";") == PAIRS * 3
