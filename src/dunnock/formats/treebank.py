"""CoNLL-U treebank reader, which also reconstructs the raw text."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, zip_longest
from os import PathLike
from pathlib import Path
from unicodedata import is_normalized

import numpy as np

from dunnock.core.errors import DataError
from dunnock.core.messages import format_count, log
from dunnock.formats.annotations.conllu_rows import (
    DEPREL,
    FEATS,
    FORM,
    LEMMA,
    UPOS,
    XPOS,
    Sentence,
    parse_heads,
    read_sentences,
)
from dunnock.formats.examples import Dataset, SourceLocation, TextExample
from dunnock.formats.io.input_file import InputFile, open_input
from dunnock.formats.options import ReadOptions
from dunnock.formats.readers import Source, TableSource, open_table
from dunnock.formats.tables.rows import align_tokens
from dunnock.text.characters import is_unspaced
from dunnock.text.doc import Columns, Doc, get_word_offsets
from dunnock.text.tokens import Tokens

PARAGRAPH_BREAK = "\n\n"
_SPACING_NOTES = {
    "none": "; no spacing is given, so none is used",
    "usual": "; the spacing is guessed",
}
_FIRST_WORD = re.compile(r"1(\t[^\t]+){5}\t\d+(\t[^\t]+){3}")
_CLOSING = frozenset(".,;:!?)]%")


@dataclass(frozen=True, slots=True)
class ParsedText(TextExample):
    """One sentence. If it has no tree, each word's head is the previous word, with relation "_"."""

    doc: Doc
    gap: str
    """The raw text after the sentence: "", a space or `PARAGRAPH_BREAK`."""


def read_treebank(source: Source, options: ReadOptions) -> Dataset[ParsedText]:
    if not isinstance(source, str | PathLike | TableSource):
        raise DataError("A treebank is read from a file. Save it as CoNLL-U and give the path.")
    with open_table(source, ReadOptions(encoding=options.encoding), lambda _: "treebank") as table:
        sentences = [cells["sentence"] for _, cells in table.rows if isinstance(cells, dict)]
    if not sentences or not (file := table.file):
        raise DataError(f"{table.name} has no sentences. Check that it is a CoNLL-U file.")
    spacing = _infer_spacing(sentences)
    examples, document_count, group, digest = [], 0, None, hashlib.sha256()
    for sentence, next_sentence in zip(sentences, [*sentences[1:], None], strict=True):
        document_count += sentence.starts_document
        doc = _build_doc(file, sentence, spacing)
        gap = " " if sentence.tokens[-1].after != "" and spacing != "none" else ""
        gap = PARAGRAPH_BREAK if next_sentence is None or next_sentence.starts_paragraph else gap
        group = f"{file.name}:{sentence.line}" if sentence.starts_document else group
        examples.append(
            ParsedText(doc.text, SourceLocation(file.name, sentence.line), group, doc, gap)
        )
        digest.update(
            json.dumps(
                [doc.text, gap, document_count, *(column.tolist() for column in doc.columns)]
            ).encode()
        )
    word_count = sum(len(example.doc) for example in examples)
    summary = [
        file.encoding or "ascii",
        format_count(len(examples), "sentence"),
        format_count(word_count, "word"),
    ]
    if not table.is_continued:
        summary[1:1] = file.notes
        log.info(
            "Read %s: conllu, %s%s.", file.name, ", ".join(summary), _SPACING_NOTES.get(spacing, "")
        )
    return Dataset(file.name, examples, digest.hexdigest(), ReadOptions())


def is_conllu(source: object, options: ReadOptions) -> bool:
    """Detect CoNLL-U by format or extension. For .conll files, also inspect the first word rows."""
    if not isinstance(source, str):
        return False
    extension = source.lower().removesuffix(".gz").rpartition(".")[2]
    if extension != "conll" or options.input_format or not Path(source).is_file():
        return (options.input_format or extension).lower() == "conllu"
    with open_input(source, options.encoding) as file:
        return any(map(_FIRST_WORD.fullmatch, file.head))


def read_conllu(path: str | PathLike[str], encoding: str | None = None) -> Iterator[Doc]:
    """Yield each sentence of a CoNLL-U file as a `Doc`, as it is read."""
    with open_input(path, encoding) as file:
        yield from (example.doc for example in stream_treebank(file))


def read_with_sources(path: str, encoding: str | None) -> Iterator[tuple[Doc, Sentence]]:
    """Yield each `Doc` of a CoNLL-U file with the rows and comments that it was built from."""
    with open_input(path, encoding) as file:
        for sentence in read_sentences(file):
            yield _build_doc(file, sentence, "given"), sentence


def stream_treebank(file: InputFile) -> Iterator[ParsedText]:
    """Yield each sentence as it is read, using only its explicit spacing annotations."""
    for sentence in read_sentences(file):
        doc = _build_doc(file, sentence, "given")
        yield ParsedText(doc.text, SourceLocation(file.name, sentence.line), None, doc, " ")


def join_paragraphs(examples: Sequence[ParsedText]) -> Iterator[tuple[int, Doc]]:
    """Join `examples` into paragraphs. Yield the index of each first sentence, and the `Doc`."""
    paragraph_ids = np.cumsum([0, *(example.gap == PARAGRAPH_BREAK for example in examples)])
    for _, group in groupby(range(len(examples)), paragraph_ids.__getitem__):
        indices = list(group)
        gaps = [examples[index].gap for index in indices[:-1]]
        yield indices[0], Doc.join([examples[index].doc for index in indices], [*gaps, ""])


def split_paragraph(paragraph: Doc, location: SourceLocation) -> Iterator[ParsedText]:
    """Split `paragraph` into sentences. This is the inverse of `join_paragraphs`."""
    sentences = paragraph.sents
    for sentence, next_sentence in zip_longest(sentences, sentences[1:]):
        part, start = paragraph.columns.get_slice(sentence.start, sentence.end), sentence.start_char
        doc = Doc(sentence.text, part._replace(starts=part.starts - start, ends=part.ends - start))
        gap = (
            paragraph.text[sentence.end_char : next_sentence.start_char]
            if next_sentence
            else PARAGRAPH_BREAK
        )
        yield ParsedText(doc.text, location, None, doc, gap)


def _infer_spacing(sentences: Sequence[Sentence]) -> str:
    """Return the spacing mode, inferred from the script if `sentences` have no spacing data."""
    if any(
        sentence.text is not None or any(token.after is not None for token in sentence.tokens)
        for sentence in sentences
    ):
        return "given"
    initials = [token.text[0] for sentence in sentences[:200] for token in sentence.tokens]
    return "none" if 2 * sum(map(is_unspaced, initials)) > len(initials) else "usual"


def _reconstruct_text(sentence: Sentence, spacing: str) -> Tokens:
    forms, text = [token.text for token in sentence.tokens], sentence.text
    gaps = [token.after for token in sentence.tokens[:-1]]
    # `# text` cannot hold a line end, and may have a space where SpacesAfter says otherwise.
    is_exact = any(gaps) or not is_normalized("NFC", "".join(forms))
    if text and not is_exact and "".join(text.split()) == "".join("".join(forms).split()):
        return align_tokens(text, forms)
    if spacing == "usual":
        gaps = ["" if left == "(" or right in _CLOSING else " " for left, right in pairwise(forms)]
    default = "" if spacing == "none" else " "
    spaced = (
        form + (default if gap is None else gap) for form, gap in zip(forms, gaps, strict=False)
    )
    return Tokens(forms, "".join([*spaced, forms[-1]]))


def _build_doc(file: InputFile, sentence: Sentence, spacing: str) -> Doc:
    heads, text = parse_heads(file, sentence), _reconstruct_text(sentence, spacing)
    strings = np.array(sentence.words, object).T
    offsets: list[tuple[int, int]] = []
    fused: list[bool] = []
    for word_count, (start, end) in zip(sentence.word_counts, text.offsets, strict=True):
        forms = strings[FORM, len(fused) : len(fused) + word_count].tolist()
        offsets += get_word_offsets(forms, text[start:end], start)
        fused += [False] + [True] * (word_count - 1)
    word_indices = np.arange(len(heads))
    starts, ends = np.array(offsets).T
    distances = np.where(heads, np.array(heads) - 1 - word_indices, 0)
    labels = strings[[FORM, LEMMA, UPOS, XPOS, FEATS, DEPREL]]
    return Doc(
        str(text), Columns(starts, ends, distances, word_indices == 0, np.array(fused), *labels)
    )
