"""`Doc` fixtures built without a model."""

import numpy as np

from dunnock.text.doc import Columns, Doc


def build_doc(*sentences):
    """Build a `Doc` from sentences of FORM/POS/HEAD/DEP words, with optional /LEMMA and /FEATS."""
    rows, start = [], 0
    for sentence in sentences:
        for i, word in enumerate(sentence.split(), 1):
            form, pos, head, dep, *optional_fields = word.split("/")
            lemma, feats = [*optional_fields, *[form.lower(), "_"][len(optional_fields) :]]
            structure = (start, start + len(form), int(head) and int(head) - i, i == 1, False)
            rows.append((*structure, form, lemma, pos, pos[:2], feats, dep))
            start += len(form) + 1
    return build_doc_from_rows(" ".join(row[5] for row in rows), rows)


def build_doc_from_rows(text, rows):
    dtypes = [int, int, int, bool, bool, *[object] * 6]
    return Doc(
        text,
        Columns(*(np.array([row[i] for row in rows], dtype) for i, dtype in enumerate(dtypes))),
    )


def generate_heads(rng, count):
    """Return a random tree, possibly non-projective, as each word's relative head index."""
    order = rng.sample(range(count), count)
    heads = {word: rng.choice(order[:rank] or [word]) for rank, word in enumerate(order)}
    return [heads[word] - word for word in range(count)]


SHOPPING_DOC = build_doc(
    "Ada/PROPN/2/nsubj/Ada bought/VERB/0/root/buy/Mood=Ind|Tense=Past big/ADJ/5/amod "
    "red/ADJ/5/amod apples/NOUN/2/obj/apple/Number=Plur today/NOUN/2/obl:tmod ./PUNCT/2/punct",
    "Who/PRON/2/nsubj/who/PronType=Int,Rel buys/VERB/0/root/buy/Tense=Pres ?/PUNCT/2/punct",
)
