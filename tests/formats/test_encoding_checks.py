import pytest

from dunnock.core.errors import DataError
from dunnock.formats.io.input_file import open_input
from dunnock.formats.options import ReadOptions
from dunnock.formats.texts import read_texts
from dunnock.formats.word_vectors import read_vectors

ENGLISH = "My parcel has not arrived yet, please help.\n" * 30
GERMAN = "Grüße aus Köln, die Lieferung ist spät\n"
RUSSIAN = "Привет, как дела? Моя посылка ещё не пришла.\n"
CHINESE = "我的包裹还没有到，请帮我查一下。\n"


def read_text(path, encoding=None):
    with open_input(path, encoding) as file:
        return "".join(line for _, line in file.lines(keep_ends=True))


@pytest.mark.parametrize(
    ("content", "line_number"),
    [
        (GERMAN.encode() * 60 + b"it\x92s late\n", 61),
        (GERMAN.replace("\n", "\r").encode() * 60 + b"it\x92s late\r", 61),
        (f"{ENGLISH}café\n".encode() + b"it\x92s late\n", 32),
        (GERMAN.encode() + GERMAN.encode("cp1252") * 3, 2),
        (CHINESE.encode() + CHINESE.encode()[:10] + b"\n" + CHINESE.encode(), 2),
        (f"{ENGLISH}{RUSSIAN}".encode("cp1251"), 31),
        (f"{ENGLISH}{CHINESE}".encode("gbk"), 31),
        ("ok\nnaïve\n".encode("cp1252"), 2),
    ],
    ids=range(8),
)
def test_an_unreliable_encoding_is_refused(write_file, content, line_number):
    with pytest.raises(DataError, match=rf"t\.txt:{line_number}: .* --encoding"):
        read_text(write_file("t.txt", content))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("café\n", "cp1252"),
        (GERMAN, "cp1252"),
        (f"{ENGLISH}„Spaß“ for £5………… ¡¡¡¡Hola!\n", "cp1252"),
        (GERMAN, "utf-16"),
        (GERMAN, "utf-16-le"),
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "koi8-r"),
        (CHINESE, "gbk"),
        ("荷物がまだ届いていません。\n", "shift_jis"),
    ],
    ids=range(9),
)
def test_ordinary_files_are_read(write_file, text, encoding):
    assert read_text(write_file("t.txt", text.encode(encoding))) == text


def test_the_encoding_option_overrides_a_refusal(write_file):
    assert read_text(write_file("t.txt", "naïve\n".encode("cp1252")), "cp1252") == "naïve\n"


def test_a_stray_byte_fails_one_record(write_file):
    path = write_file("t.txt", GERMAN.encode() + b"it\x92s late\n" + GERMAN.encode())
    (batch,) = read_texts(path, ReadOptions(), on_error="record")
    assert (batch.texts, list(batch.errors)) == ([GERMAN.strip(), "", GERMAN.strip()], [1])


def test_word2vec_text_may_truncate_a_word_inside_a_character(write_file):
    valid = "3 2\nпривет 0.1 0.2\nмир 0.3 0.4\n".encode()
    path = write_file("v.txt", valid + "яяя".encode()[:-1] + b" 0.5 0.6\n")
    assert [token for token, _ in read_vectors(path)] == ["привет", "мир", "яя\ufffd"]
    with pytest.raises(DataError, match=r"v\.txt:4: this line is not valid utf-8"):
        list(read_vectors(write_file("v.txt", valid + b"it\x92s 0.5 0.6\n")))
