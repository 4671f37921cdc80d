"""Derive the tag set, the lexicon and the model's `details` from a treebank."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dunnock.core.arrays import Ints
from dunnock.formats.treebank import ParsedText
from dunnock.tasks.parse.doc_builder import FUSED_MARKER
from dunnock.tasks.parse.gold import align_gold_words, find_token_boundaries
from dunnock.tasks.parse.lexicon import Lexicon
from dunnock.tasks.parse.transitions import FIRST, LAST, MAX_PARTS, PART
from dunnock.text.doc import Doc
from dunnock.text.pretokenizer import pretokenize


def get_plain_tags(doc: Doc) -> list[str]:
    return list(
        map("\t".join, zip(doc.columns.upos, doc.columns.xpos, doc.columns.feats, strict=True))
    )


def get_full_tags(doc: Doc) -> list[str]:
    markers = [FUSED_MARKER if fused else "" for fused in doc.columns.fused.tolist()]
    return list(map("{}\t{}".format, get_plain_tags(doc), markers, strict=True))


def learn_lexicon(doc: Doc, gold: Ints, base_lexicon: Lexicon | None) -> Lexicon:
    columns, tokens = doc.columns, []
    token_starts = np.flatnonzero(find_token_boundaries(gold))
    for token in np.flatnonzero(np.diff(token_starts) > 1):
        start, end = token_starts[token : token + 2]
        text = doc.text[columns.starts[start] : columns.ends[end - 1]]
        tokens.append((text, tuple(columns.forms[start:end])))
    return Lexicon.learn(
        zip(columns.forms, get_plain_tags(doc), columns.lemmas, strict=True), tokens, base_lexicon
    )


def infer_word_metadata(
    examples: Sequence[ParsedText], base_details: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the word-level entries of the manifest's `details`.

    `compound_words` is true if many words span several pretokens, as in scripts without spaces.
    """
    doc = Doc.join([example.doc for example in examples], [example.gap for example in examples])
    pretokens = pretokenize([example.text + example.gap for example in examples])
    gold = align_gold_words(doc.columns, pretokens, np.zeros(len(doc), np.int64))
    has_spaces = any(" " in form for form in doc.columns.forms)
    is_compound = bool((gold[:, LAST] > gold[:, FIRST]).mean() > 0.1)
    return {
        "tags": sorted({*get_full_tags(doc), *base_details.get("tags", ())}),
        "most_parts": int(gold[:, PART].max().clip(base_details.get("most_parts", 1), MAX_PARTS)),
        "spaced_words": has_spaces or base_details.get("spaced_words", False),
        "compound_words": base_details.get("compound_words", is_compound),
    }
