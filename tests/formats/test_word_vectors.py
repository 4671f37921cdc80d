import gzip
import struct

import pytest

from dunnock.core.errors import DataError
from dunnock.formats.word_vectors import read_vectors

VECTORS = [("1", [0.5, -1.25]), ("Hà Nội", [2.0, 0.0]), ("Boeing 747", [0.25, 8.0])]
GLOVE = "".join(f"{token} {a} {b}\n" for token, (a, b) in VECTORS)
BINARY = b"2 2\nthe " + struct.pack("<2f", 0.5, 1) + "\ncafé ".encode() + struct.pack("<2f", 2, 3)


def read_vector_lists(path):
    return [(token, vector.tolist()) for token, vector in read_vectors(path)]


@pytest.mark.parametrize(
    "content",
    [GLOVE, "3 2\n" + GLOVE.replace("\n", " \r\n"), gzip.compress(GLOVE.encode(), mtime=0)],
)
def test_text(content, write_file):
    assert read_vector_lists(write_file("v", content)) == VECTORS


@pytest.mark.parametrize("content", [BINARY, gzip.compress(BINARY + b"\n", mtime=0)])
def test_binary(content, write_file):
    assert read_vector_lists(write_file("v", content)) == [("the", [0.5, 1]), ("café", [2, 3])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BINARY[:-2], "v:3: the header declares 2 vectors, but there are 1"),
        ("4 2\n" + GLOVE, "v:4: the header declares 4 vectors, but there are 3"),
        (GLOVE + "cut 0.5", "v:4: 'cut 0.5' is not a token and 2 numbers"),
        (GLOVE + "long 0.5 0.5 0.5", "v:4: .* is not a token and 2 numbers"),
        (GLOVE + "odd nan 0.5", "v:4: the vector of 'odd' is not finite"),
        ("just some words\n", "holds no word vectors"),
        ("", "holds no word vectors"),
    ],
)
def test_invalid_file_error_messages(content, message, write_file):
    with pytest.raises(DataError, match=message):
        read_vector_lists(write_file("v", content))
