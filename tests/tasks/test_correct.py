import json
import random
from pathlib import Path

import pytest
import samples
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

import dunnock
from dunnock.formats.examples import SourceLocation, TextPair
from dunnock.tasks.correct.edit_scripts import NEXT, derive_scripts, run_script
from dunnock.tasks.correct.edits import apply_edits, create_spaced_edit, extract_edits
from dunnock.tasks.correct.lexicon import Lexicon
from dunnock.tasks.correct.segments import split_correctable_segments
from dunnock.tasks.correct.words import split_words
from dunnock.text.vocabulary import Vocabulary
from dunnock.workflows.prefixes import generate_prefix_pairs, sample_aligned_prefix

KNOWN_WORDS = "a the in on goes go believe receive received recipe , . - it"
LEXICON = Lexicon(
    Vocabulary.from_tokens([*(f" {word}" for word in KNOWN_WORDS.split()), "'s", "s"])
)


@pytest.fixture
def model(get_model_path):
    return dunnock.load(get_model_path("correct"), threads=1)


def get_replacements(text, corrected, protected=()):
    edits = extract_edits(text, corrected, lambda *_: 1.0, lambda word: word.text in protected)
    return [(text[edit.start : edit.end], edit.replacement) for edit in edits]


@pytest.mark.parametrize(
    ("text", "corrected", "expected"),
    [
        (
            "She puts a lot of effort on.",
            "She puts in a lot of effort.",
            [("puts", "puts in"), ("effort on", "effort")],
        ),
        ("Dog barks", "A dog barks", [("Dog", "A dog")]),
        ("the the dog", "the dog", [("the the", "the")]),
        ("he go  home", "He goes  home", [("he", "He"), ("go", "goes")]),
        ("It always is so", "It is always so", [("always is", "is always")]),
        ("So, we left", "So we left", [("So,", "So")]),
        ("red and blue", "red, blue", [(" and", ",")]),
    ],
)
def test_suggestions_are_replacements_only(text, corrected, expected):
    assert get_replacements(text, corrected) == expected


def test_an_insertion_is_not_merged_with_a_protected_word():
    assert get_replacements("On acmeDB it runs", "On acmeDB, it runs", ["acmeDB"]) == [
        (" it", ", it")
    ]


@given(
    *[st.lists(st.sampled_from(["a", "b", "B", "cd", "é"]), min_size=1, max_size=8).map(" ".join)]
    * 2
)
def test_applying_the_suggestions_gives_the_correction(text, corrected):
    edits = extract_edits(text, corrected, lambda *_: 1.0, lambda word: False)
    assert apply_edits(text, edits) == corrected
    assert all(edit.start < edit.end and edit.replacement for edit in edits)


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("She go home.", "She goes home."),
        ("Dog ran , i think", "The dog ran , I think"),
        ("However we left", "However, we left"),
        ("It always is so", "It is always so"),
        ("some times a well known recipe", "sometimes a well-known recipe"),
        ("Its the the zorbl.", "It's the zorbls."),
        ("We went, we saw", "We went. We saw"),
        ("in 1999 Łódź nato", "In 1999, Łódź NATO"),
        ('a "the dog" ran', 'a "dog" ran'),
    ],
)
def test_running_the_derived_scripts_gives_the_target(text, target):
    scripts = derive_scripts(split_words(text), split_words(target), LEXICON)
    for index, script in sorted(scripts.items(), reverse=True):
        words, end = split_words(text), index + 1 + (NEXT in script)
        replacement = run_script(script, words[index].text, words[end - 1].text, LEXICON.vocabulary)
        text = apply_edits(text, [create_spaced_edit(text, words, index, end, replacement, 1.0)])
    assert text == target


@pytest.mark.parametrize("word", ["recieved", "Goez", "beleive", "teh"])
def test_the_first_neighbor_has_the_lowest_edit_distance(word):
    nearest = LEXICON.vocabulary.decode(LEXICON.find_neighbors(word)[0, :1]).strip()
    assert OSA.distance(word.lower(), nearest) == min(
        OSA.distance(word.lower(), known_word) for known_word in KNOWN_WORDS.split()
    )


def test_a_text_is_corrected_with_its_layout_and_offsets_kept(model):
    text = "🙂🙂\n  my parcel  is very good.\r\n\r\nThe refund very bad.\tThe invoice is not bad.\n"
    result = model(text)
    assert result.corrected == text.replace("my", "My").replace("refund", "refund is")
    assert [text[edit.start : edit.end] for edit in result.edits] == ["my", "refund"]
    assert all(0.5 <= edit.score <= 1 for edit in result.edits)
    assert model(text, min_score=1).edits == []


def test_addresses_code_and_ignored_words_are_never_edited(model):
    parts = ["https://example.org/a", "`a a`", "acmeDB", "Parcel", "parcel"]

    @settings(max_examples=60)
    @given(st.lists(st.sampled_from([*parts, "my", "The", "is", "very", "a", "good"]), max_size=8))
    def check_protected_parts(words):
        text = " ".join(words) + "."
        result = model(text, ignore=["PARCEL"], min_score=0.05)
        assert [
            part
            for part in parts
            if any(part in text[start:end] for start, end, *_ in result.edits)
        ] == []

    check_protected_parts()
    assert model("my parcel is very good.", ignore=["my"]).edits == []


def test_typing_mode_skips_short_prefixes_and_caches_unchanged_sentences(model, monkeypatch):
    assert model("my parcel", typing=True).edits == []
    assert model("my parcel is", typing=True).corrected == "My parcel is"
    for unfinished in ("My parcel is very", "My parcel is very go", "My parcel is very good"):
        assert model(unfinished, typing=True).edits == []

    encoded, text = [], "The refund very bad. My invoice is not bad. My parcel is"
    first = model(text, typing=True)
    monkeypatch.setattr(
        model.lexicon,
        "encode_sentence",
        lambda words, encode=model.lexicon.encode_sentence: encoded.append(words) or encode(words),
    )
    assert model(text + " not", typing=True).edits == first.edits != []
    assert {words[1].text for words in encoded} == {"parcel"}


def test_a_hard_line_wrap_does_not_start_a_sentence(model):
    wrapped = "My parcel is very good and my invoice and\nmy parcel is very good."
    assert [start for start, _ in split_correctable_segments(wrapped, lambda _: True)] == [0]
    assert model("Hello\nmy parcel is very good.").corrected.endswith("\nMy parcel is very good.")


def test_the_score_is_f_half_over_changes(model):
    pairs = [
        ("my parcel is very good.", "My parcel is very good."),
        ("The refund very bad.", "The refund very bad."),
        ("The invoice is not bad.", "The invoice is still bad!"),
    ]
    scores = dunnock.evaluate(model, pairs).scores
    assert (scores["precision"], scores["recall"]) == pytest.approx((1 / 2, 1 / 3))
    assert scores["f0.5"] == pytest.approx(1.25 * (1 / 6) / (1 / 8 + 1 / 3))


def test_it_trains_on_clean_text_without_a_download_and_can_be_fine_tuned():
    Path("clean.txt").write_text(
        "\n".join(target for _, target in samples.generate_corrections(600))
    )
    overrides = {
        "pretrained.model": "",
        "encoder.width": 48,
        "encoder.depth": 1,
        "mistake_rate": 0.2,
    }
    base_model = samples.train("correct", "clean.txt", settings=overrides)
    assert base_model.file.manifest.scores["condition"] == "made-up mistakes"
    assert base_model.file.manifest.scores["score"] > 0.3
    fine_tuned = dunnock.train(
        "correct",
        samples.generate_corrections(),
        from_model=base_model,
        threads=1,
        settings={
            "training.learning_rate": 0.01,
            "training.batch_pieces": 300,
            "training.min_steps": 150,
        },
    )
    assert samples.compute_test_score(fine_tuned) > 0.8


def test_the_bundled_model_corrects_simple_errors_and_keeps_correct_text():
    model = dunnock.load("en-grammar", threads=1)
    assert model("🙂 She go to school and recieved an letter.").corrected == (
        "🙂 She goes to school and received a letter."
    )
    correct_texts = [
        "She puts a lot of",
        "We sell in ten U.S. states, i.e. most",
        "I have recie",
        "It works",
    ]
    assert [result.edits for result in model.pipe(correct_texts)] == [[]] * 4


def test_unrelated_files_are_rejected():
    with pytest.raises(dunnock.DataError, match="Use the task translate"):
        samples.train("correct", samples.generate_phrases())


def test_a_prefix_keeps_its_correction_only_if_its_completion_is_still_wrong(
    model, get_model_path, cli
):
    def create_pair(text, target):
        return TextPair(text, SourceLocation("", 1), None, target)

    prefixes = {
        sample_aligned_prefix(
            create_pair("So he go to a school.", "So, he goes to school."), random.Random(i)
        )
        for i in range(30)
    }
    assert prefixes == {
        ("So he go to", "So, he goes to"),
        ("So he go to a school", "So, he goes to school"),
    }

    pairs = [
        create_pair("my parcel is.", "My parcel is."),
        create_pair("The parcel is.", "My parcel is."),
    ]
    (batch,) = generate_prefix_pairs(
        pairs, lambda prefixes: [" very good. my"] * len(prefixes), model
    )
    assert batch == [("my parcel is", "My parcel is"), ("The parcel is", "The parcel is")]

    data = samples.write_data_file("correct")
    result = cli(
        "prefixes", data, "--completer", get_model_path("lm"), "--judge", get_model_path("correct")
    )
    records = list(map(json.loads, result.out.splitlines()))
    assert 0 < sum(record["source"] != record["target"] for record in records) < len(records)


def test_prefixes_of_error_free_text_are_rejected(model):
    clean = [TextPair("My parcel is good.", SourceLocation("", 1), None, "My parcel is good.")]
    with pytest.raises(dunnock.DataError, match="dunnock corrupt"):
        list(generate_prefix_pairs(clean, list, model))


def test_fine_tuning_keeps_the_threshold_without_enough_real_pairs_to_calibrate(get_model_path):
    base_model = dunnock.load(get_model_path("correct"))
    stored_settings = base_model.file.manifest.settings | {"min_score": 0.97}
    base_model = type(base_model)(base_model.file.replace_manifest(settings=stored_settings))

    def train_and_get_threshold(pair_count):
        options = {
            "settings": {"training.max_steps": 1},
            "dev": samples.generate_corrections(pair_count, seed=1),
        }
        return dunnock.train(
            "correct", samples.generate_corrections(20), from_model=base_model, **options
        ).min_score

    assert train_and_get_threshold(20) == 0.97
    assert train_and_get_threshold(250) < 0.9


def test_a_confident_edit_lowers_the_threshold_for_its_sentence():
    model, text = (
        dunnock.load("en-grammar"),
        "The figures in the second table doesn't match our records, and their is a error.",
    )
    scores = [edit.score for edit in model(text).edits]
    assert 0.35 <= min(scores) < model.min_score <= max(scores)
    assert len(model(text, min_score=model.min_score).edits) < len(scores)


def test_a_document_keeps_its_line_breaks_as_text_and_other_texts_take_a_line(
    get_model_path, cli, tmp_path
):
    (tmp_path / "letter.md").write_text(letter := "My parcel is very good.\n\n```\nx  y\n```\n")
    predict = "predict", get_model_path("correct"), "--format", "text", "--min-score", 1
    assert cli(*predict, "letter.md", "--documents").out == letter
    assert cli(*predict, "--text", letter).out.count("\n") == 1
