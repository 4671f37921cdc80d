"""Structure-aware mutations, which reach deeper code paths than random bytes do."""

import re

_TOKEN = re.compile(rb'"[^"\n]*"|\[[^][]*\]|\{[^{}]*\}|\w+|.', re.DOTALL)
_EDGE_CASE_TOKENS = [
    *b"""null true -1 0 1.5 1e999 NaN "" "x" "0" [] [[]] [null] [0,1,null] [1,"x",{}] {} {"a":[]}
    _ O B- 1-2 1.1 text label spans edits data answer tokens translation sep= (?i) /( /""".split(),
    *(character.encode() for character in "\n\r\t\0 \"',;|:#=*+?!()[]{}\\é²٣\u2028\ufeff"),
    *(b"", b"\n\n", b"\xff", b'"\\ud800"', b"9" * 5000, b"[" * 2000, b"[" * 400 + b"]" * 400),
]


def mutate_bytes(data, rng):
    """Replace, insert or repeat a few words, values or punctuation characters."""
    tokens = _TOKEN.findall(data) or [b""]
    for _ in range(rng.randint(1, 3)):
        index, replacement = (
            rng.randrange(len(tokens)),
            rng.choice(_EDGE_CASE_TOKENS if rng.random() < 0.8 else tokens),
        )
        if len(tokens[index]) > 2 and tokens[index][:1] in b'[{"' and rng.random() < 0.7:
            replacement = (
                tokens[index][:1] + mutate_bytes(tokens[index][1:-1], rng) + tokens[index][-1:]
            )
        tokens[index] = replacement if rng.random() < 0.7 else tokens[index] + replacement
    return b"".join(tokens)
