"""Retokenize corrected raw texts to match a corpus, and score them with ERRANT."""

import io
import sys
import tempfile
from contextlib import redirect_stdout
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path

import errant
import spacy
from errant.commands import compare_m2
from errant.commands.parallel_to_m2 import noop_edit
from protocol import dispatch_job
from spacy.tokens import Doc

ENGLISH_MODEL_PREFIX = Path(sys.prefix) / "english"


def score_corpora(corpora):
    """Return each corpus's corrected tokens and, if it has `gold` edits, ERRANT's metrics."""
    nlp = spacy.load(
        next(ENGLISH_MODEL_PREFIX.glob("lib/*/*/en_core_web_sm/en_*")), exclude=["ner"]
    )
    hyphen_preserving_tokenizer = spacy.blank("en").tokenizer
    infixes = [rule for rule in nlp.Defaults.infixes if "-|–|—" not in rule]
    hyphen_preserving_tokenizer.infix_finditer = spacy.util.compile_infix_regex(infixes).finditer
    results = {}
    for name, corpus in corpora.items():
        tokenizer = nlp.tokenizer if corpus["splits_hyphens"] else hyphen_preserving_tokenizer
        sources = [
            [text[start:end] for start, end in offsets] for text, offsets, _ in corpus["sentences"]
        ]
        outputs = [
            source if corrected == text else retokenize(text, offsets, corrected, tokenizer)
            for source, (text, offsets, corrected) in zip(sources, corpus["sentences"], strict=True)
        ]
        results[name] = {"tokens": outputs}
        if corpus["gold"]:
            results[name] |= compare_with_gold(to_m2(sources, outputs, nlp), corpus["gold"])
    return results


def retokenize(text, offsets, corrected, tokenizer):
    """Tokenize `corrected`, preserving the boundaries of each unchanged token of `text`."""
    old, new = tokenizer(text), tokenizer(corrected)
    matcher = SequenceMatcher(
        None, [token.text for token in old], [token.text for token in new], autojunk=False
    )
    shifts = {}  # Offset shift of each unchanged character.
    for i, j, size in matcher.get_matching_blocks():
        for before, after in zip(old[i : i + size], new[j : j + size], strict=True):
            character_offsets = range(before.idx, before.idx + len(before))
            shifts |= dict.fromkeys(character_offsets, after.idx - before.idx)
    boundaries = {0, len(corrected), *(token.idx for token in new)}
    for start, end in offsets:
        shift, *others = {shifts.get(offset) for offset in range(start, end)}
        if shift is not None and not others:
            boundaries -= set(range(start + shift, end + shift))
            boundaries |= {start + shift, end + shift}
    return [
        token
        for token_start, token_end in pairwise(sorted(boundaries))
        for token in corrected[token_start:token_end].split()
    ]


def to_m2(sources, outputs, nlp):
    """Return the output of `errant_parallel`, parsing only the changed sentences, in batches."""
    annotator, pairs = errant.load("en", nlp), list(zip(sources, outputs, strict=True))
    changed = (Doc(nlp.vocab, side) for pair in pairs if pair[0] != pair[1] for side in pair)
    parsed, blocks = nlp.pipe(changed, batch_size=64), []
    for source, output in pairs:
        edits = annotator.annotate(next(parsed), next(parsed)) if source != output else []
        lines = [edit.to_m2() for edit in edits] or [noop_edit()]
        blocks.append("\n".join([" ".join(["S", *source]), *lines]))
    return "\n\n".join(blocks)


def compare_with_gold(hypothesis, gold):
    """Run `errant_compare` in its default mode, span-based correction."""
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(io.StringIO()) as stdout:
        sys.argv[1:] = []
        for option, text in (("-hyp", hypothesis), ("-ref", gold)):
            (path := Path(directory, f"m2{option}")).write_text(text, encoding="utf-8")
            sys.argv += [option, str(path)]
        compare_m2.main()
    _, values = (line.split("\t") for line in stdout.getvalue().splitlines() if "\t" in line)
    names = ("tp", "fp", "fn", "precision", "recall", "f0.5")
    return dict(zip(names, map(float, values), strict=True))


dispatch_job(score=score_corpora)
