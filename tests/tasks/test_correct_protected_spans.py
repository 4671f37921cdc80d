"""Protected text: the bundled model would edit each of these inputs without the rules."""

import unicodedata

import pytest

import dunnock
from dunnock.formats.examples import SourceLocation, TextPair
from dunnock.tasks.correct.error_generation.generator import uses_english_rules
from dunnock.tasks.correct.protected_spans import (
    IgnoreList,
    count_complete_words,
    preserve_uppercase,
)
from dunnock.tasks.correct.segments import find_code_blocks
from dunnock.tasks.correct.settings import CorrectSettings
from dunnock.tasks.correct.task import Correct
from dunnock.tasks.correct.words import split_words

FRENCH = "Je pense que cet exemple est comme les autres dont nous avons parlé."


@pytest.fixture(scope="module")
def model():
    return dunnock.load("en-grammar", threads=1)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "marked",
    [
        "So:\n|```python\nfor i in x:\n\n    print(i)\n```|\nDone.",
        "|````\n```\nimport os\n````|\nDone.",
        "|```\nnever closed\n\nat all|",
        "|~~~ sh\ncd home\n~~~|\nTitle\n~~~~~\n~~~\nA divider",
        "Run:\n\n|    pip install it\n\tcd home\n|\nDone.",
        "1. So\n\n    Run:\n|    ```\n    a\n\n    ```|\nDone.",
        "Title\n\n    An essay that\n    goes on\n\n\tand ends.\n\n    - a list",
        "```a``` is inline,\n    and this runs on",
    ],
)
def test_blocks_of_code_are_found(marked, line_end):
    text = marked.replace("|", "").replace("\n", line_end)
    blocks = [text[start:end].split() for start, end in find_code_blocks(text)]
    assert blocks == [block.split() for block in marked.split("|")[1::2]]


@pytest.mark.parametrize(
    "text",
    [
        "```python\nfor i in range(10):\n    print(i)\n```",
        "Run this:\n\n    pip install it\n    cd my project",
        "Open src/recieve/teh now.",
        "Call recieve(a, b) now.",
        "Run ls -a -i now.",
        "x = recieve",
        "It costs $x^2 + i$ in $recieve now.",
        "See [the docs](../teh/recieve) or [x][recieve].",
        "Send it to john@exam",
        "\ud800 She goes home.",
        "I went to the store yesterday and it was some\ntimes closed.",
        "GOOGLE IS A NICE SEARCH ENGINE.",
        FRENCH,
        unicodedata.normalize("NFD", "con chó chạy tới nhà người bạn."),
    ],
)
def test_only_english_prose_is_corrected(model, text):
    assert model(f"{text}\n\nShe go home.").corrected == f"{text}\n\nShe goes home."


def test_prose_in_markdown_is_corrected(model):
    assert model("See [teh docs](a/b.md) now.").corrected == "See [the docs](a/b.md) now."


@pytest.mark.parametrize(
    "text", ["I beleive my freind is definately comming tommorow.", "Teh freind recieved leters."]
)
def test_misspelled_english_is_not_classified_as_foreign(model, text):
    assert model(text).edits


def test_an_english_model_fine_tuned_on_another_language_corrects_it(model):
    pairs = [TextPair(FRENCH.lower(), SourceLocation("", 1), None, FRENCH)]
    details = Correct().infer_metadata(pairs, CorrectSettings(), model.file.manifest.details)
    assert type(model)(model.file.replace_manifest(details=details), graph=model.graph)(
        FRENCH
    ).edits
    assert not uses_english_rules(details, [FRENCH])
    assert uses_english_rules(details, ["I think that this example is like all of the others."])


def test_uppercase_is_preserved_unless_the_model_lowercases_the_sentence():
    assert (
        preserve_uppercase("JOHN GO HOME.", "John goes HOME NOW, OK.") == "JOHN GOES HOME NOW, OK."
    )
    assert preserve_uppercase("JOHN GO HOME.", "John goes home.") == "John goes home."


@pytest.mark.parametrize(
    ("entry", "marked"),
    [
        ("Plan A", "a plan for |plan| |a|"),
        ("teh-store", "teh |Teh|-|store|"),
        ("let's", "|Let’s| let it"),
        ("Acme,", "|Acme's| and |ACME|"),
        ("fiancé", unicodedata.normalize("NFD", "my |fiancé|")),
    ],
)
def test_an_ignore_entry_matches_only_as_a_complete_phrase(entry, marked):
    protected = IgnoreList([entry]).find_protected_words(split_words(marked.replace("|", "")))
    assert [word.text for word in sorted(protected, key=lambda word: word.start)] == marked.split(
        "|"
    )[1::2]


def test_cached_edits_are_keyed_by_the_options(model):
    for _ in range(2):
        assert model("I have a apple.", typing=True, ignore=["Plan A"]).edits
        assert not model("I have a apple.", typing=True, ignore=["a"]).edits
        assert not model("I have a apple.", typing=True, min_score=1).edits


@pytest.mark.parametrize("text", ["It is no", "It is isn'", "It is well-", "It is ,", "It."])
def test_a_possibly_partial_last_word_is_not_counted_as_complete(text):
    assert count_complete_words(text, split_words(text)) == 2


def test_decomposed_accents_are_read_as_composed_ones(model):
    word = "résumés"
    neighbors = (
        model.lexicon.find_neighbors(unicodedata.normalize(form, word)) for form in ("NFC", "NFD")
    )
    assert next(neighbors).tolist() == next(neighbors).tolist()
