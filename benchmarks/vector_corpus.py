"""The English corpus for word vectors: the GCIDE dictionary, and prose from NLTK's data.

It is lower-cased and tokenized in advance, so that every library reads the same tokens.
"""

import gzip
import os
import random
import re
import subprocess
from functools import cache
from pathlib import Path

from benchmarks.common import CACHE_DIRECTORY, TEMP_DIRECTORY

PROSE_CORPORA = (
    *("abc", "brown", "europarl_raw/english", "gutenberg", "inaugural", "movie_reviews"),
    *("reuters", "state_union", "webtext"),
)
MAX_LINE_WORDS = 1000
"""gensim truncates lines at 10,000 words."""


def build_corpus():
    if not (path := CACHE_DIRECTORY / "english-words.txt").exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        lines = []
        for paragraph in (*_read_dictionary(), *_read_prose()):
            words = re.findall(r"[a-z]+", paragraph.lower())
            starts = range(0, len(words) - 1, MAX_LINE_WORDS)
            lines += (" ".join(words[start : start + MAX_LINE_WORDS]) + "\n" for start in starts)
        # The peers do not shuffle, and score lower on sorted text.
        random.Random(0).shuffle(lines)
        path.write_text("".join(lines))
    return path


def _read_dictionary():
    subprocess.run(["apt-get", "download", "dict-gcide"], cwd=TEMP_DIRECTORY, check=True)
    subprocess.run(
        ["dpkg-deb", "-x", *TEMP_DIRECTORY.glob("dict-gcide*.deb"), TEMP_DIRECTORY], check=True
    )
    text = gzip.decompress((TEMP_DIRECTORY / "usr/share/dictd/gcide.dict.dz").read_bytes())
    without_notes = re.sub(r"\\[^\\\n]*\\|\[[^\[\]]*\]", " ", text.decode("latin-1"))
    return re.split(r"\n\s*\n", without_notes)


@cache
def locate_nltk_corpora():
    """Return the corpora directory under NLTK_DATA, or install the data from conda-forge."""
    if not (root := os.environ.get("NLTK_DATA")):
        install = "micromamba create --quiet --yes --no-deps --channel conda-forge nltk_data"
        subprocess.run([*install.split(), "--prefix", TEMP_DIRECTORY / "nltk"], check=True)
        root = TEMP_DIRECTORY / "nltk/lib/nltk_data"
    return Path(root) / "corpora"


def _read_prose():
    for name in PROSE_CORPORA:
        for file in sorted((locate_nltk_corpora() / name).rglob("*")):
            if file.is_file() and file.stem.lower() not in ("readme", "cats", "contents"):
                text = file.read_text("latin-1")
                # Strip Brown's POS tags.
                text = re.sub(r"/[^\s/]+(?=\s)", "", text) if name == "brown" else text
                yield from re.split(r"\n\s*\n", text)
