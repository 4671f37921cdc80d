"""Any text compiles to a searchable pattern, or is rejected with a message."""

from contextlib import suppress
from functools import cache

from dunnock.core.errors import SettingsError
from dunnock.formats.treebank import read_conllu
from dunnock.matching.pattern import Pattern

_WORDS = [("The", 2, "det"), ("cat", 3, "nsubj"), ("saw", 0, "root"), ("us", 3, "obj")]


@cache
def _load_sentence(directory):
    rows = (
        f"{token_id}\t{word}\t{word}\tNOUN\tN\tNumber=Sing\t{head}\t{label}\t_\t_\n"
        for token_id, (word, head, label) in enumerate(_WORDS, 1)
    )
    (directory / "tree.conllu").write_text("".join(rows))
    return next(read_conllu(directory / "tree.conllu"))


def get_seeds():
    return [
        b"{lemma:saw}=verb >obj|nsubj {}=what ?>det {} !<< {pos!:X}",
        b'({pos:NOUN;Number:Sing}+?=a | {text:"The"}{1,2}=a) !{lower:/c.t/i}* {}?=b',
        b"({} $++ {} .. {} -- ({dep:det}|{tag:N}))=x (({}=y {}?){2,})=z",
    ]


def check_input(data, directory):
    doc = _load_sentence(directory)
    with suppress(SettingsError):
        for match in Pattern(data.decode(errors="replace")).find(doc):
            assert 0 <= match.span.start < match.span.end <= len(doc)
