import json
import pickle
import random
from pathlib import Path

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from typer.testing import CliRunner

from dunnock.cli.corrupt import corrupt
from dunnock.core.errors import SettingsError
from dunnock.tasks.correct.error_generation.english.inflection import get_verb_forms
from dunnock.tasks.correct.error_generation.english.rules import find_english_edits
from dunnock.tasks.correct.error_generation.generator import ErrorGenerator
from dunnock.tasks.correct.error_generation.spelling import Misspeller
from dunnock.text.verbatim import find_verbatim

ENGLISH = [
    "However, my sister doesn't think that the new teacher is better than the old one.",
    "When we arrived at the station yesterday, the last train had already left for London.",
    "I am interested in learning English because it will help me to find a good job.",
    "Many people believe that their children spend too much time on the internet these days.",
]
FRENCH = ["Les élèves sont arrivés à la gare, mais le train était déjà parti pour la ville."]


def sample_noisy_texts(generator: ErrorGenerator, index: int = 0, rate: float = 0.1) -> list[str]:
    rng = random.Random(0)
    return [generator.inject_errors(index, rng, rate) for _ in range(2000)]


def get_single_error_variants(text: str) -> set[str]:
    (edits,) = find_english_edits([text])
    return {
        text[: edit.start] + replacement + text[edit.end :]
        for edit in edits
        for replacement in edit.replacements
    }


@pytest.fixture(scope="module")
def generator() -> ErrorGenerator:
    return ErrorGenerator(ENGLISH, english=True)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("However, it is late.", "However it is late."),
        ("I think that he is right.", "I think, that he is right."),
        ("I don't know.", "I dont know."),
        ("She is a teacher.", "She is teacher."),
        ("The man left.", "Man left."),
        ("It depends on the weather.", "It depends of the weather."),
        ("We discussed the plan.", "We discussed about the plan."),
        ("He doesn't like it.", "He don't like it."),
        ("They went home.", "They goed home."),
        ("I did not see him.", "I did not saw him."),
        ("You must leave now.", "You must to leave now."),
        ("I enjoy reading books.", "I enjoy to read books."),
        ("We need more information.", "We need more informations."),
        ("I have two brothers.", "I have two brother."),
        ("She drives carefully.", "She drives careful."),
        ("I know the man who called.", "I know the man which called."),
        ("I don't know where he is.", "I don't know where is he."),
        ("We speak English here.", "We speak english here."),
        ("Thanks a lot.", "Thanks alot."),
        ("You could have asked.", "You could of asked."),
        ("I made a mistake.", "I did a mistake."),
    ],
)
def test_a_typical_error_can_be_generated(right: str, wrong: str) -> None:
    assert wrong in get_single_error_variants(right)


@pytest.mark.parametrize(
    ("right", "also_right"),
    [
        ("I think that he is right.", "I think he is right."),
        ("We bought apples, pears, and plums.", "We bought apples, pears and plums."),
        ("In 1990, we moved.", "In 1990 we moved."),
        ("I saw the dog.", "I saw a dog."),
        ("I saw the dogs.", "I saw the dog."),
        ("I saw the dogs.", "I saw dogs."),
        ("They liked it.", "They like it."),
        ("The team is ready.", "The team are ready."),
        ("It helps to know.", "It helps know."),
    ],
)
def test_a_correct_variant_is_not_generated_as_an_error(right: str, also_right: str) -> None:
    assert also_right not in get_single_error_variants(right)


@pytest.mark.parametrize(
    "forms",
    [
        "stop stops stopped stopped stopping",
        "study studies studied studied studying",
        "write writes wrote written writing",
        "agree agrees agreed agreed agreeing",
        "visit visits visited visited visiting",
    ],
)
def test_verbs_are_inflected(forms: str) -> None:
    assert get_verb_forms(forms.split()[0]) == tuple(forms.split())


def test_a_misspelling_is_neither_a_known_word_nor_a_regional_spelling() -> None:
    misspeller, rng = Misspeller({"colour", "clour", "travelled"}, english=True), random.Random(0)
    misspellings = {misspeller.misspell(word, rng) for word in ["colour", "travelled"] * 1000}
    assert len(misspellings) > 20
    assert misspellings.isdisjoint({"color", "clour", "traveled"})


def test_a_quarter_stays_correct_and_the_rest_varies(generator: ErrorGenerator) -> None:
    noisy = sample_noisy_texts(generator)
    assert noisy.count(ENGLISH[0]) / len(noisy) == pytest.approx(0.25, abs=0.04)
    assert len(set(noisy)) > 500


@pytest.mark.parametrize("rate", [0, 0.02, 0.1])
def test_the_rate_is_errors_per_word(generator: ErrorGenerator, rate: float) -> None:
    words = ENGLISH[1].split()
    distances = [
        Levenshtein.distance(words, text.split()) for text in sample_noisy_texts(generator, 1, rate)
    ]
    assert sum(distances) / len(distances) / len(words) == pytest.approx(rate, rel=0.25)


def test_a_seed_gives_the_same_errors_after_pickling(generator: ErrorGenerator) -> None:
    assert sample_noisy_texts(pickle.loads(pickle.dumps(generator))) == sample_noisy_texts(
        generator
    )


def test_other_languages_lose_accents_commas_and_function_words() -> None:
    noisy = "\n".join(sample_noisy_texts(ErrorGenerator(FRENCH, english=False)))
    assert all(part in noisy for part in ("eleves", "gare mais", "à gare", "les élèves"))


def test_errors_are_learned_from_pairs_with_their_context() -> None:
    pairs = [("Ich warte für dich.", "Ich warte auf dich.")] * 3
    clean = ["Wir sagen, ich warte auf den Bus.", "Das Buch liegt auf dem Tisch."]
    generator = ErrorGenerator(clean, pairs, english=False)
    assert "Wir sagen, ich warte für den Bus." in sample_noisy_texts(generator, 0)
    assert not any("für" in text for text in sample_noisy_texts(generator, 1))


FRAGMENTS = " ".join(ENGLISH).replace(".", "").split()
FRAGMENTS += [
    "www.example.org/a",
    "`the cat`",
    "$1,000",
    "a_b",
    "🙂",
    "İ",
    "日本語",
    "-",
    '"',
    "\t",
]


@pytest.mark.parametrize("english", [True, False])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=15), max_size=8),
    st.sampled_from([".", " today"]),
)
def test_verbatim_spans_and_the_sentence_ending_are_preserved(
    english: bool, sentences: list[list[str]], ending: str
) -> None:
    texts = [" ".join(words) + ending for words in sentences]
    pairs = [("of teh cat", "of the cat."), ("the 2 today.", "the $1,000 today")]
    generator, rng = ErrorGenerator([*texts, ""], pairs, english=english), random.Random(0)
    for index, text in enumerate(texts * 10):
        noisy = generator.inject_errors(index % len(texts), rng, 0.5)
        assert noisy.endswith(ending)
        assert all(match[0] in noisy for match in find_verbatim(text))
    assert generator.inject_errors(len(texts), rng, 0.5) == ""


def run_corrupt(*arguments: object) -> None:
    app = typer.Typer()
    app.command()(corrupt)
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0


def test_the_command_writes_pairs(tmp_path: Path) -> None:
    clean, like, output = (tmp_path / name for name in ("clean.txt", "like.jsonl", "out.jsonl"))
    clean.write_text("\n".join(ENGLISH * 50))
    like.write_text(json.dumps({"source": "Call my systir now.", "target": "Call my sister now."}))
    run_corrupt(clean, "--like", like, "--seed", 1, "-o", output)
    records = [json.loads(line) for line in output.read_text().splitlines()]
    assert [record["target"] for record in records] == ENGLISH * 50
    assert any("my systir" in record["source"] for record in records)
    with pytest.raises(SettingsError, match="from 0 to 1"):
        run_corrupt(clean, "--rate", 10)
    with pytest.raises(SettingsError, match="no corrections"):
        run_corrupt(clean, "--like", clean)
