"""Each reader returns the same data for any encoding, line ending, delimiter or compression."""

import csv
import gzip
import io

import pytest
from fuzz.readers import READERS

from dunnock.core.errors import DataError
from dunnock.formats.annotations.conll import looks_like_conll

WORDS = ["Bäume", "Straße", "Häuser", "Müller", "Vögel", "Brücke", "Gemüse", "Käse", "Tür", "Größe"]
SENTENCES = [f"Wir sehen {a}, und über uns hängt {b}." for a in WORDS[:6] for b in WORDS[6:]]
TOKENS = [["Jürgen", "B-PER"], ["wäscht", "O"], [",", "O"], ['"', "O"], ["Köln", "B-LOC"], []] * 4
TABLES = {  # the header and the rows, by reader
    "labelled": (
        ["text", "label"],
        [[sentence, "ab"[index % 2]] for index, sentence in enumerate(SENTENCES)],
    ),
    "corpus": (
        ["id", "text"],
        [[str(index), sentence] for index, sentence in enumerate(SENTENCES)],
    ),
    "pairs": (["de", "en"], [[sentence, sentence.upper()] for sentence in SENTENCES]),
    "dictionary": (["de", "en"], [[word, f"thing{index}"] for index, word in enumerate(WORDS)]),
    "patterns": (
        ["pattern", "label"],
        [[word, "ab"[index % 2]] for index, word in enumerate(WORDS)],
    ),
    "names": (["name", "kind"], [[f"Bad {word}", "town"] for word in WORDS]),
    "tagged": (["token", "tag"], TOKENS),
    "questions": (["word1", "word2", "score"], [[word, "Haus", "7.5"] for word in WORDS]),
    "vectors": (["word", "0", "1", "2"], [[word, "0.5", "-1.25", "2.0"] for word in WORDS]),
}
LINES = {
    "labelled": "".join(
        f"TOPIC:{'ab'[index % 2]} {sentence}\n" for index, sentence in enumerate(SENTENCES)
    ),
    "corpus": "\n".join(SENTENCES),
    "dictionary": "Käse cheese\nTür door\nBäume trees\n",
    "raw": "\n".join(SENTENCES),
    "names": "Müller, Zoë\nKöln\nSão Paulo\n",
    "tagged": "".join(" ".join(row) + "\n" for row in TOKENS),
    "treebank": "# text = Zoë lächelt\n1\tZoë\t_\tX\t_\t_\t2\tnsubj\t_\t_\n"
    "2\tlächelt\t_\tX\t_\t_\t0\troot\t_\t_\n",
    "corrections": "S Zoë smile .\nA 1 2|||R|||smiles|||REQUIRED|||-NONE-|||0\n",
    "questions": ": cities\nKöln Rhein Paris Seine\nWien Donau Köln Rhein\n",
    "vectors": "10 2\n" + "".join(f"{word} 0.5 -1.25\n" for word in WORDS),
}
FILE_VARIANTS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "empty lines": lambda text: f"\n{text}\n\n \n",
}


def format_table(rows, separator=",", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("reader", LINES)
def test_lines(reader, variant, write_file):
    read, text = READERS[reader], LINES[reader]
    assert (
        read(write_file("saved.txt", FILE_VARIANTS[variant](text)))
        == read(write_file("clean.txt", text))
        != []
    )


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("reader", TABLES)
def test_tables(reader, separator, write_file, log_messages):
    read, (header, rows) = READERS[reader], TABLES[reader]
    expected = read(write_file("clean.csv", format_table([header, *rows])))
    assert len(expected) == (4 if reader == "tagged" else len(rows))
    empty, padded = [""] * len(header), [row or [""] * len(header) for row in rows]
    title = [["Export of May 2024", *empty[1:]], empty]
    for text in (
        format_table([header, *rows], separator),
        format_table([header, *rows], separator, csv.QUOTE_ALL),
        format_table([list(map(str.upper, header)), *padded, empty, empty], separator),
        format_table([*title, header, *padded], separator),
    ):
        name = "saved.tsv" if separator == "\t" else "saved.csv"
        assert read(write_file(name, text)) == expected, text
    try:
        legacy = read(
            write_file("old.csv", format_table([header, *rows], separator).encode("cp1252"))
        )
    except DataError as error:
        log_messages.append(str(error))
        legacy = None
    assert legacy == expected or "--encoding" in log_messages[-1]


@pytest.mark.parametrize(
    ("reader", "title"),
    [
        ("labelled", "Questions by topic\n\n"),
        ("dictionary", "German English\n"),
        ("dictionary", "My words\n\nde en\n"),
        ("dictionary", "# Words\n"),
        ("questions", "Analogies for German cities\n"),
    ],
)
def test_a_title_above_lines(reader, title, write_file):
    read, text = READERS[reader], LINES[reader]
    assert read(write_file("titled.txt", title + text)) == read(write_file("clean.txt", text))


def test_a_title_or_a_header_that_is_shaped_like_a_word_pair(write_file):
    pairs = "cat,tiger,7.5\ncat,car,1\n"
    expected = READERS["questions"](write_file("clean.csv", pairs))
    for title in ("Ratings from 2002\n", "Word 1,Word 2,Mean,1,2\n"):
        assert READERS["questions"](write_file("saved.csv", title + pairs)) == expected


def test_tags_may_come_before_their_tokens(write_file):
    swapped = "".join("\t".join(reversed(row)) + "\n" for row in TOKENS)
    assert READERS["tagged"](write_file("a", swapped)) == READERS["tagged"](
        write_file("b", LINES["tagged"])
    )


def test_spreadsheet_quoted_punctuation_in_a_treebank(write_file):
    row = "1\t{}\t_\tPUNCT\t_\t_\t0\troot\t_\t_\n"
    assert READERS["treebank"](write_file("a", row.format('""""')))[0][0] == '"'


def test_labels_are_unified_across_case_and_unicode_normalization(write_file):
    path = write_file("p.csv", "pattern,label\na,café\nb,café\nc,CAFÉ\nd,cafe\u0301\n")
    assert {label for _, label in READERS["patterns"](path)} == {"café"}


@pytest.mark.parametrize(
    "lines",
    [
        ["THE CAT SAT", "", "A DOG RAN", "", "MY CARD BROKE"],
        ["WHERE IS IT?", "SEND IT BACK", "", "CALL ME NOW", ""],
        [line for n in range(30) for line in (f"Order AB{n}", "")],
    ],
)
def test_uppercase_prose_is_not_conll(lines):
    assert not looks_like_conll(lines)
    assert looks_like_conll(["The DET", "cat NOUN", "", "I PRON", "ran VERB"])


@pytest.mark.parametrize(
    "text",
    [
        "a;0,5;-1,25\nb;2,0;0,0\n",
        "a\t0,5\t-1,25\nb\t2,0\t0,0\n",
        ",0,1\na,0.5,-1.25\nb,2.0,0.0\n",
        "word x y\na 0.5 -1.25\nb 2 0\n",
    ],
)
def test_vectors_from_a_spreadsheet(text, write_file):
    assert READERS["vectors"](write_file("v", text)) == [("a", [0.5, -1.25]), ("b", [2, 0])]


def test_vectors_that_could_be_misread(write_file):
    read = READERS["vectors"]
    assert read(write_file("v", "2 2\n\x01 0.5 1.0\nb 0.5 1.0\n"))[0] == ("\x01", [0.5, 1])
    assert len(read(write_file("v", "cat 1 2 3\ndog 4 5 6\n"))) == 2
    with pytest.raises(DataError, match="numbers, but no words"):
        read(write_file("v", "0.5\t-1.25\t1.0\n0.25\t2.0\t1.0\n"))
    with pytest.raises(DataError, match="more after the 1 vectors"):
        read(write_file("v", b"1 1\na \0\0\0\0\nb \0\0\0\0\n"))
