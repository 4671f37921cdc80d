"""Convert the decoder's integer word table to `Parse` documents."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dunnock.core.arrays import Ints
from dunnock.formats.conllu_writer import to_conllu
from dunnock.runtime.model_file import ModelFile
from dunnock.tasks.parse.decoder import TAG
from dunnock.tasks.parse.lexicon import Lexicon
from dunnock.tasks.parse.results import ParseRecord, Token
from dunnock.tasks.parse.transitions import FIRST, HEAD, LABEL, LAST, PART, SENTENCE_START
from dunnock.text.doc import Columns, Doc, get_word_offsets
from dunnock.text.pretokenizer import PreTokens
from dunnock.text.tokens import Tokens

FUSED_MARKER = "+"
"""A full tag is UPOS, XPOS, features and, if the word continues a multiword token, this marker."""
_TOKEN_FIELDS = tuple(Token.__annotations__)


class Parse(Doc):
    """The `Doc` that a parser returns."""

    record_type = ParseRecord

    @property
    def sentences(self) -> list[dict[str, Any]]:
        return self.get_sentence_records(0)

    def get_sentence_records(self, offset: int) -> list[dict[str, Any]]:
        """Return a JSON record per sentence, with `offset` added to the character offsets.

        As in CoNLL-U, `id` and `head` are 1-based within a sentence, and the root's head is 0.
        """
        columns = self.columns
        sentence_starts = np.flatnonzero(columns.opens_sentence)
        ids = np.arange(1, len(self) + 1) - sentence_starts[columns.opens_sentence.cumsum() - 1]
        heads = (ids + columns.heads) * (columns.heads != 0)
        offsets = columns.starts + offset, columns.ends + offset
        fields = (
            ids,
            columns.forms,
            *offsets,
            columns.lemmas,
            columns.upos,
            columns.xpos,
            columns.feats,
            heads,
            columns.deps,
        )
        words = [
            dict(zip(_TOKEN_FIELDS, row))  # noqa: B905
            for row in zip(*(field.tolist() for field in fields))  # noqa: B905
        ]
        sentences = (
            words[start:end] for start, end in pairwise([*sentence_starts.tolist(), len(self)])
        )
        return [
            {"start": sentence[0]["start"], "end": sentence[-1]["end"], "tokens": sentence}
            for sentence in sentences
        ]

    def record(self) -> dict[str, Any]:
        return {"text": self.text, "sentences": self.sentences}

    def conllu(self, name: str = "1") -> str:
        """Return CoNLL-U with the sentence ids `name`-1, `name`-2 and so on."""
        return to_conllu(self, name)

    def line(self) -> str:
        return " ".join(map("{}/{}".format, self.columns.forms, self.columns.upos, strict=True))


class DocBuilder:
    def __init__(self, file: ModelFile) -> None:
        tags = [tag.split("\t") for tag in file.manifest.details["tags"]]
        self._upos, self._xpos, self._feats, markers = np.array(tags, object).T
        self._fused = markers == FUSED_MARKER
        self._plain_tags = np.array(["\t".join(tag[:3]) for tag in tags], object)
        self._labels = np.array(file.manifest.labels, object)
        self._lexicon = Lexicon.unpack(file.arrays["lexicon"])

    def find_unknown_splits(
        self, texts: Sequence[str], pretokens: PreTokens, words: Ints
    ) -> list[int]:
        """Return the last pretoken index of each split token that matches no lexicon rule."""
        joined_text, unknown = "".join(texts), []
        for start, end in _find_split_tokens(words):
            token = joined_text[
                pretokens.starts[words[start, FIRST]] : pretokens.ends[words[start, LAST]]
            ]
            if not self._lexicon.expand_token(token, end - start):
                unknown.append(words[start, LAST])
        return unknown

    def __call__(self, texts: Sequence[str], pretokens: PreTokens, words: Ints) -> list[Parse]:
        doc_offsets = np.searchsorted(words[:, FIRST], pretokens.offsets)
        word_counts, tags, is_sentence_start = (
            np.diff(doc_offsets),
            words[:, TAG],
            words[:, SENTENCE_START] == 1,
        )
        starts, ends = pretokens.starts[words[:, FIRST]], pretokens.ends[words[:, LAST]]
        joined_text = "".join(texts)
        forms = list(
            map(joined_text.__getitem__, map(slice, starts.tolist(), ends.tolist(), strict=True))
        )

        fused = (
            self._fused[tags]
            & ~is_sentence_start
            & ~np.repeat([isinstance(text, Tokens) for text in texts], word_counts)
        )
        fused[1:] &= (starts[1:] == ends[:-1]) | (words[1:, PART] > 1)
        for start, end in _find_split_tokens(words):
            token = forms[start]
            forms[start:end] = part_forms = self._lexicon.expand_token(token, end - start)
            starts[start:end], ends[start:end] = np.array(
                get_word_offsets(part_forms, token, starts[start])
            ).T
            # Words that do not concatenate to the token form a separate multiword token.
            if "".join(part_forms) != token:
                fused[start : end + 1] = False
                fused[start + 1 : end] = True

        lemmas = map(self._lexicon.lemmatize, forms, self._plain_tags[tags].tolist(), strict=True)
        text_offsets = np.repeat(pretokens.text_starts[:-1], word_counts)
        columns = Columns(
            starts - text_offsets,
            ends - text_offsets,
            words[:, HEAD].copy(),
            is_sentence_start,
            fused,
            np.fromiter(forms, object, len(words)),
            np.fromiter(lemmas, object, len(words)),
            self._upos[tags],
            self._xpos[tags],
            self._feats[tags],
            self._labels[words[:, LABEL]],
        )
        return list(
            map(
                Parse,
                texts,
                (columns.get_slice(*word_range) for word_range in pairwise(doc_offsets.tolist())),
                strict=True,
            )
        )


def _find_split_tokens(words: Ints) -> Iterator[tuple[int, int]]:
    """Yield the [start, end) word range of each split token."""
    for start in np.flatnonzero(words[:, PART] == 1).tolist():
        end = start + 2
        while end < len(words) and words[end, PART] > 1:
            end += 1
        yield start, end
