"""Every reader either reads arbitrary bytes or rejects them with a message."""

import gzip
import io
import zipfile
from contextlib import suppress
from functools import cache

from dunnock.core.errors import DunnockError
from dunnock.formats.corrections import read_corrections
from dunnock.formats.dictionaries import read_dictionary
from dunnock.formats.gazetteer import read_gazetteer
from dunnock.formats.labelled import read_labelled
from dunnock.formats.options import ReadOptions, build_read_options
from dunnock.formats.pairs import read_pairs
from dunnock.formats.patterns import read_patterns
from dunnock.formats.tagged import read_tagged
from dunnock.formats.texts import read_texts
from dunnock.formats.treebank import read_treebank
from dunnock.formats.unlabelled import read_raw
from dunnock.formats.vector_benchmarks import read_questions
from dunnock.formats.word_vectors import read_vectors
from dunnock.formats.writers.records import write_records


def _wrap_reader(read, field, *saved_options):
    def read_examples(path):
        loaded = read(path, ReadOptions(), *saved_options).examples
        return [(example.text, getattr(example, field)) for example in loaded]

    return read_examples


def _read_corpus(path):
    batches = read_texts(path, ReadOptions(), split_long_lines=True)
    return [text for batch in batches for text in batch.texts if text.strip()]


def _pass_through(path):
    batches = read_texts(path, ReadOptions(), on_error="record")
    rows = [batch.columns or [] for batch in batches]
    for name in ("jsonl", "csv"):
        write_records(rows, io.BytesIO(), name)


READERS = {
    "labelled": _wrap_reader(read_labelled, "labels"),
    "tagged": _wrap_reader(read_tagged, "spans"),
    "treebank": _wrap_reader(read_treebank, "gap"),
    "pairs": _wrap_reader(read_pairs, "target", None),
    "corrections": _wrap_reader(read_corrections, "target", None),
    "raw": _wrap_reader(read_raw, "group", None),
    "questions": _wrap_reader(read_questions, "similarity"),
    "corpus": _read_corpus,
    "texts": _pass_through,
    "patterns": read_patterns,
    "names": read_gazetteer,
    "vectors": lambda path: [(word, vector.tolist()) for word, vector in read_vectors(path)],
    "label names": lambda path: build_read_options(label_names=path),
    "label map": lambda path: build_read_options(label_map=path),
    "dictionary": lambda path: read_dictionary(path, ReadOptions()),
}
EXTENSIONS = ["txt", "csv", "tsv", "jsonl", "conll", "m2", "xlsx", "parquet", "txt.gz"]
_SHEET = "xl/worksheets/sheet1.xml"
_TREE = "# text = Du pain\n1-2\tDu\t_\t_\t_\t_\t_\t_\t_\tSpacesAfter=\\s\n" + "".join(
    f"{n}\t{form}\t_\tX\t_\t_\t{head}\tdep\t_\t_\n"
    for n, form, head in [(1, "De", 3), (2, "le", 3), (3, "pain", 0)]
)
_SAMPLES = [
    ("labelled", "csv", "Title\n\ntext,label\n\"a, b\",x\nc d,\"['x', 'y']\"\n"),
    ("labelled", "tsv", "text\tx\ty\na b\t1\t0\nc d\t0\t1\n"),
    ("labelled", "txt", "__label__x a b\n__label__y c d\n"),
    ("labelled", "txt", "A:x a b\nB:y c d\n"),
    ("labelled", "jsonl", '[{"text": "a", "cats": {"x": 1}}, ["b", ["y"]]]'),
    ("tagged", "conll", "word tag\n-DOCSTART- O\n\nOslo B-LOC\nis O\n\n#a I-X\n"),
    ("tagged", "csv", 'token,tag\nOslo,B-LOC\n",",O\n,\nis,O\n'),
    ("tagged", "conll", _TREE),
    ("tagged", "jsonl", '{"text": "🙂 ab", "spans": [{"start": 3, "end": 5, "label": "X"}]}'),
    ("tagged", "jsonl", '{"tokens": ["a", "b"], "tags": ["B-X", "O"], "answer": "accept"}'),
    (
        "tagged",
        "jsonl",
        '[{"data": {"text": "ab"}, "annotations": [{"result": '
        '[{"value": {"start": 0, "end": 2, "labels": ["X"], "text": "ab"}}]}]}]',
    ),
    ("treebank", "conll", _TREE),
    ("pairs", "tsv", "de\ten\nein Hund\ta dog\n"),
    ("pairs", "jsonl", '{"translation": {"de": "ein Hund", "en": "a dog"}}'),
    ("corrections", "m2", "S He go .\nA 1 2|||R|||goes|||REQUIRED|||-NONE-|||0\n"),
    ("corrections", "jsonl", '{"text": "He go. I is.", "edits": [[0, [[3, 5, "goes", "R"]]]]}'),
    ("raw", "txt", "a b\n\nc d\n"),
    ("questions", "txt", ": s\na b c d\ne f g h\n"),
    ("questions", "csv", "word1;word2;score\na;b;1,5\n"),
    ("corpus", "txt", "id;text\n1;a b\n"),
    ("texts", "jsonl", '{"text": "a", "more": [1.5, {"b": null}]}\n"b"\n'),
    ("texts", "csv", 'sep=;\nid;text\n1;"a\nb"\n'),
    ("texts", "csv", 'id;text|x\r\n1;"a\r\n\tb"|0,5\r\n'),
    ("patterns", "csv", "pattern,label\na,x\n"),
    ("names", "tsv", "name\tkind\nOslo\tcity\n"),
    ("vectors", "txt", "2 2\na 0.5 1\nb c -1e3 2\n"),
    ("vectors", "txt", ",0,1\na,0.5,1\n"),
    ("vectors", "txt", "1 2\na \0\0\0?\0\0\0@\n"),
    ("dictionary", "txt", "dog Hund\nKatze @ cat\nbird Vogel 0.5\n"),
    ("label names", "txt", '["a", "b"]'),
    ("label map", "txt", '{"a": ["b", "c"], "d": "e"}'),
]


@cache
def _build_tables():
    import openpyxl
    import pyarrow.parquet

    workbook, saved, parquet_buffer = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [("text", "label"), ("a b", 1)]:
        workbook.active.append(row)
    workbook.save(saved)
    pyarrow.parquet.write_table(pyarrow.table({"text": ["a b"], "label": [1]}), parquet_buffer)
    return zipfile.ZipFile(saved), parquet_buffer.getvalue()


def _build_workbook(sheet):
    """Zip `sheet` into a workbook, since checksums would reject a sheet mutated in place."""
    workbook, saved = _build_tables()[0], io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        for name in workbook.namelist():
            archive.writestr(name, sheet if name == _SHEET else workbook.read(name))
    return saved.getvalue()


def get_seeds():
    samples = [(reader, extension, text.encode()) for reader, extension, text in _SAMPLES]
    workbook, parquet = _build_tables()
    samples += [("labelled", "xlsx", workbook.read(_SHEET)), ("labelled", "parquet", parquet)]
    samples += [("raw", "txt.gz", gzip.compress(b"a b\n", mtime=0))]
    return [bytes([[*READERS].index(a), EXTENSIONS.index(b)]) + data for a, b, data in samples]


def check_input(data, directory):
    """The first two bytes select the reader and the file extension."""
    reader, extension = data[:2].ljust(2)
    path = directory / f"data.{EXTENSIONS[extension % len(EXTENSIONS)]}"
    path.unlink(missing_ok=True)  # Writing over a file waits for the disk.
    path.write_bytes(_build_workbook(data[2:]) if data[2:].startswith(b"<worksheet") else data[2:])
    with suppress(DunnockError):
        [*READERS.values()][reader % len(READERS)](path)
