import random

import pytest

from dunnock.formats.io import input_file
from dunnock.formats.io.input_file import open_input


def read_lines(path, *, keep_ends=False, peek=False):
    with open_input(path) as file:
        head = file.head if peek else []
        assert not any(line.endswith(("\r", "\n")) for line in head)
        lines = [line for _, line in file.lines(keep_ends=keep_ends)]
        assert file.lines_read == len(lines)
        return lines


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("We like\rtea.\nClose the door.\n", ["We like\rtea.", "Close the door."]),
        ("a\r\nb\rc\r\n", ["a", "b\rc"]),
        ("a\rb\n", ["a\rb"]),
        ("0%\r" * 50 + "done\nnext\n", ["0%\r" * 50 + "done", "next"]),
        ("a\r\r\nb\r\r\n", ["a", "b"]),
        ("a\nb\r", ["a", "b"]),
        ("a\rb\r\rc", ["a", "b", "", "c"]),
        ("a\rb\r", ["a", "b"]),
        ("a\rb\rc\rd\re\n", ["a", "b", "c", "d", "e"]),
        ('id,text\r1,"a\nb"\r2,c', ["id,text", '1,"a', 'b"', "2,c"]),
        ("a\x0bb\x0cc\x1cd\n", ["a\x0bb\x0cc\x1cd"]),
    ],
)
def test_lone_cr_ends_a_line_only_in_a_cr_file(tmp_path, content, expected):
    (path := tmp_path / "input.txt").write_bytes(content.encode())
    assert read_lines(path) == expected
    assert "".join(read_lines(path, keep_ends=True)) == content


@pytest.mark.parametrize("peek", [False, True])
@pytest.mark.parametrize("block_bytes", [1, 2, 7, 1 << 20])
@pytest.mark.parametrize("endings", [["\n"], ["\r\n"], ["\n", "\r\n"], ["\r"]])
def test_block_boundaries_do_not_change_lines(tmp_path, monkeypatch, endings, block_bytes, peek):
    monkeypatch.setattr(input_file, "BLOCK_BYTES", block_bytes)
    rng = random.Random(0)
    choices = ["", "a", "two words"] + ["stray\rcr"] * (endings != ["\r"])
    lines = rng.choices(choices, k=300)
    terminated = [line + rng.choice(endings) for line in lines]
    (path := tmp_path / "input.txt").write_bytes("".join([*terminated, "last"]).encode())
    assert read_lines(path, peek=peek) == [*lines, "last"]
    assert read_lines(path, keep_ends=True, peek=peek) == [*terminated, "last"]
