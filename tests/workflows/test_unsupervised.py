import json
import math
import random
from collections import Counter
from itertools import count, pairwise, product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import samples
from servers import run_server

import dunnock
from dunnock.formats.options import ReadOptions
from dunnock.tasks.translate.unsupervised.bigrams import BigramModel
from dunnock.tasks.translate.unsupervised.learner import UnsupervisedLearner
from dunnock.tasks.translate.unsupervised.noise import add_noise
from dunnock.tasks.translate.unsupervised.round_trips import score_round_trips
from dunnock.tasks.translate.unsupervised.texts import infer_language_names, read_corpora
from dunnock.tasks.translate.unsupervised.word_by_word import WordByWordTranslator
from dunnock.tasks.translate.unsupervised.words import MonolingualCorpus, join_words, split_words
from dunnock.text.vocabulary import EOS_TOKEN_ID, RESERVED_COUNT, RaggedTokenIds
from dunnock.training.trainer import Trainer

TEXTS, PAIRS = samples.generate_monolingual_texts(), samples.generate_cognates(40, seed=1)
FIRST_TEXTS, SECOND_TEXTS = map(list, zip(*PAIRS, strict=True))
TINY_SETTINGS = samples.get_tiny_settings("translate", "unsupervised")
SHORT_RUN_SETTINGS = {"training.max_steps": 16, "training.evaluations": 1, "held_out": 0.002}


def train_unsupervised(*texts, settings=(), **options):
    options = {
        "preset": "unsupervised",
        "settings": TINY_SETTINGS | dict(settings),
        "threads": 1,
    } | options
    return dunnock.train("translate", *(texts or TEXTS), **options)


def write_lines(name, lines):
    Path(name).write_text("\n".join(lines) + "\n")
    return name


@pytest.fixture
def model_path(get_model_path):
    return get_model_path("translate", "unsupervised")


def test_translation_direction_is_detected(model_path):
    model = dunnock.load(model_path)
    results = list(model.pipe([text for pair in PAIRS for text in pair]))
    assert [result.into for result in results] == ["second", "first"] * len(PAIRS)
    expected = [text for pair in PAIRS for text in pair[::-1]]
    assert (
        np.mean(
            [result.translation == text for result, text in zip(results, expected, strict=True)]
        )
        > 0.8
    )
    mixed = [result.translation for result in model.pipe(PAIRS[0], into="second")]
    assert mixed == [results[0].translation, SECOND_TEXTS[0]]
    assert model("").into == "second"


def test_predict_reads_the_hubs_nested_pairs(model_path, cli):
    record = {"id": 7, "translation": {"xx": FIRST_TEXTS[0], "yy": SECOND_TEXTS[0]}}
    result = cli(
        "predict", model_path, write_lines("in.jsonl", [json.dumps(record)]), "--text-column", "yy"
    )
    expected = dunnock.load(model_path)(SECOND_TEXTS[0]).record()
    assert json.loads(result.out) == {"id": 7} | record["translation"] | expected


def test_direction_can_be_set_in_python_cli_and_server(model_path, cli):
    expected = [result.record() for result in dunnock.load(model_path).pipe(PAIRS[0], into="first")]
    result = cli("predict", model_path, write_lines("in.txt", PAIRS[0]), "--into", "first")
    assert list(map(json.loads, result.out.splitlines())) == expected
    with run_server({"both": dunnock.load(model_path)}) as client:
        request = {"texts": PAIRS[0], "into": "first"}
        assert client.post("/v1/models/both/predict", json=request).json()["results"] == expected
        response = client.post("/v1/models/both/predict", json=request | {"into": "de"})
        assert response.is_client_error
        assert "into first or second" in response.text
    files = write_lines("b.txt", SECOND_TEXTS), write_lines("a.txt", FIRST_TEXTS)
    default_score, correct_score, wrong_score = (
        json.loads(cli("evaluate", model_path, *files, "--json", *into).out)["score"]
        for into in ((), ("--into", "first"), ("--into", "second"))
    )
    assert wrong_score < 0.1 < 0.9 < correct_score == default_score


def test_separate_decoders_learn_both_ways_from_the_command_line(cli):
    files = write_lines("news.xx.txt", TEXTS[0]), write_lines("wiki.yy.txt", TEXTS[1])
    separate = {"unsupervised.separate_decoders": True, "training.min_steps": 500}
    settings = [*samples.to_set_flags(TINY_SETTINGS | separate), "--threads", 1]
    result = cli(
        "train", "translate", "--preset", "unsupervised", *files, "-o", "m.dunnock", *settings
    )
    assert "from round trips" in result.out
    assert "by translating word by word" in result.out
    model = dunnock.load("m.dunnock")
    assert model.languages == ["xx", "yy"]
    assert any(name.startswith("back_decoder.") for name in model.file.graphs["step_back"].weights)
    for pairs in (PAIRS, [pair[::-1] for pair in PAIRS]):
        assert dunnock.evaluate(model, pairs).score > 0.85


def test_resumed_run_equals_uninterrupted_run(monkeypatch):
    """Interrupt during back-translation. The uninterrupted run's dev lines are in another order."""
    options = {"settings": SHORT_RUN_SETTINGS | {"training.checkpoint_seconds": 0}, "seed": 1}
    uninterrupted = train_unsupervised(dev=[FIRST_TEXTS[:4], SECOND_TEXTS[:4][::-1]], **options)
    steps, original_step = [], Trainer._run_main_step

    def interrupt_once(trainer, batches):
        steps.append(trainer.state.step)
        if len(steps) == 11:
            raise KeyboardInterrupt
        original_step(trainer, batches)

    monkeypatch.setattr(Trainer, "_run_main_step", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train_unsupervised(dev=[FIRST_TEXTS[:4], SECOND_TEXTS[:4]], **options)
    resumed = train_unsupervised(dev=[FIRST_TEXTS[:4], SECOND_TEXTS[:4]], **options)
    assert steps == [*range(11), *range(10, 16)]
    for name, array in uninterrupted.file.arrays.items():
        assert np.array_equal(array, resumed.file.arrays[name]), name


def test_time_limited_run_reaches_back_translation_and_trains_all_weights(monkeypatch):
    without_gradient, original_loss = [], UnsupervisedLearner.compute_loss

    def record_gradients(learner, batch):
        batch_loss = original_loss(learner, batch)
        if learner.progress > 0.5 and not without_gradient:
            batch_loss.backward(retain_graph=True)
            without_gradient.append(
                [
                    name
                    for name, parameter in learner.network.named_parameters()
                    if parameter.grad is None
                ]
            )
        return batch_loss

    monkeypatch.setattr(UnsupervisedLearner, "compute_loss", record_gradients)
    for module, tick in (("tasks.translate.unsupervised.task", 10), ("training.trainer", 1)):
        clock = SimpleNamespace(monotonic=count(0, tick).__next__)
        monkeypatch.setattr(f"dunnock.{module}.time", clock)
    unlimited = {
        "training.max_steps": 0,
        "training.epochs": 10**5,
        "training.precision": "bfloat16",
    }
    model = train_unsupervised(
        settings=SHORT_RUN_SETTINGS | unlimited | {"unsupervised.denoising": 0}, minutes=0.5
    )
    assert without_gradient[0] in (["languages.0"], ["languages.1"])
    # Initialization took 10 of the 30 seconds.
    assert model.file.manifest.settings["training"]["plan"][-1][1] == 20


def generate_random_corpus(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("абвгдежз", k=4)) for _ in range(110)]
    return [" ".join(rng.choices(words, k=6)) for _ in range(800)]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ((TEXTS[0],), "takes two texts"),
        ((TEXTS[0], TEXTS[1][:30]), "text for second has only"),
        ((TEXTS[0], [" ", ""]), "has no text"),
        ((TEXTS[0], [pair[0] for pair in samples.generate_cognates(1200)]), "in one language"),
        ((TEXTS[0], generate_random_corpus(0)), "cannot be aligned"),
        ((TEXTS[0], [" ".join(TEXTS[1]).replace(".", ",")]), "one sentence on each line"),
    ],
)
def test_unusable_corpora_are_rejected(texts, message):
    with pytest.raises(dunnock.DataError, match=message):
        train_unsupervised(*texts, settings=SHORT_RUN_SETTINGS)


def test_incompatible_options_are_rejected(model_path):
    with pytest.raises(dunnock.SettingsError, match="Remove from_model"):
        dunnock.train("translate", *TEXTS, from_model=model_path)
    with pytest.raises(dunnock.SettingsError, match="two different names"):
        train_unsupervised(settings={"unsupervised.languages": ["en", "en"]})
    with pytest.raises(dunnock.SettingsError, match="not tuned"):
        dunnock.tune("translate", PAIRS, preset="unsupervised", trials=2)
    one_way = dunnock.load(Path(__file__).parents[1] / "stored/format-1-translate-fast.dunnock")
    with pytest.raises(dunnock.SettingsError, match="one way only"):
        one_way("the", into="en")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (("d/train.fr.gz", "d/train.en.gz"), ["fr", "en"]),
        (("A.txt", "B.csv"), ["A", "B"]),
        (("de/news.txt", "nl/news.txt"), ["de", "nl"]),
        (("a.txt", ["A text."]), ["first", "second"]),
    ],
)
def test_languages_are_named_after_their_files(paths, names):
    assert infer_language_names(paths, None) == names


def test_copying_and_reversing_score_low_on_round_trips():
    datasets = read_corpora([FIRST_TEXTS, SECOND_TEXTS], ReadOptions())
    sentences = [sentence for dataset in datasets for sentence in dataset.examples]

    def score_translator(fraction, order=1):
        """Score a translator that translates `fraction` of the words and copies the rest."""

        def translate(texts, into):
            for words in (text.removesuffix(".").split() for text in texts):
                translated_count = round(fraction * len(words))
                changed = [word[:3] + "o" * into for word in words[:translated_count]]
                yield " ".join((changed + words[translated_count:])[::order]) + ".", 1.0

        return score_round_trips(sentences, translate, list(map(MonolingualCorpus, TEXTS))).score

    assert score_translator(0) == 0 < score_translator(0.7) < 0.8 < 0.95 < score_translator(1)
    assert score_translator(1, order=-1) < 0.1


def test_a_word_is_attested_by_any_trigram_that_covers_it():
    language = MonolingualCorpus(["a b c d", "x y"])
    lines = split_words(["q b c d q a", "a b q x y", "x", "d x", ""])
    actual = ["".join(map(str, language.get_attested_mask(line).astype(int))) for line in lines]
    assert actual == ["011100", "11011", "0", "00", ""]


@pytest.mark.parametrize("seed", range(10))
def test_bigram_model_chooses_the_most_probable_path(seed):
    rng, boundary = np.random.default_rng(seed), 6
    lines = [rng.integers(boundary, size=rng.integers(1, 5)).tolist() for _ in range(12)]
    counts = Counter(pair for line in lines for pair in pairwise([boundary, *line, boundary]))
    continuation_counts = [
        max(sum(b == word for _, b in counts), 1) for word in range(boundary + 2)
    ]

    def get_probability(a, b):
        successor_counts = [frequency for (first, _), frequency in counts.items() if first == a]
        continuation = continuation_counts[b] / sum(continuation_counts)
        return (
            (max(counts[a, b] - 0.75, 0) + 0.75 * len(successor_counts) * continuation)
            / sum(successor_counts)
            if successor_counts
            else continuation
        )

    candidates = np.array([rng.permutation([*range(boundary), boundary + 1])[:3] for _ in range(4)])
    scores = rng.normal(size=candidates.shape)

    def score_path(path):
        line = [boundary, *candidates[range(4), path].tolist(), boundary]
        return scores[range(4), path].sum() + sum(
            math.log(get_probability(*bigram)) for bigram in pairwise(line)
        )

    best = max(product(range(3), repeat=4), key=score_path)
    assert (
        tuple(
            BigramModel.from_corpus(
                RaggedTokenIds.from_sequences(lines), boundary
            ).choose_candidates(candidates, scores)
        )
        == best
    )


def test_word_by_word_uses_context_and_target_surface_forms():
    english = MonolingualCorpus(["The water, the dog."])
    french = MonolingualCorpus(["Voici l'eau, et le chien.", "Il boit l'eau."] * 5)
    dictionary = {"the": [("le", 1.0), ("l'", 0.9)], "water": [("eau", 1)], "dog": [("chien", 1)]}
    actual = WordByWordTranslator(english, french, dictionary).translate(
        ["The water, the dog Rex.", ""]
    )
    assert list(actual) == ["L'eau, le chien Rex.", ""]


def test_split_and_join_words_round_trip():
    (words,) = split_words(["L'eau, a man's t-shirt - (3.5)"])
    assert " ".join(word.key for word in words) == "l' eau , a man 's t-shirt - ( 3 . 5 )"
    for text, text_words in zip(
        samples.EDGE_CASE_TEXTS, split_words(samples.EDGE_CASE_TEXTS), strict=True
    ):
        assert all(word.spelling in text for word in text_words)
    assert join_words(words) == "L'eau, a man's t-shirt - (3.5)"


def test_noise_keeps_whole_words_placeholders_and_bounded_shifts():
    row, placeholder = list(range(RESERVED_COUNT, RESERVED_COUNT + 40)), 2
    is_continuation = (np.arange(RESERVED_COUNT + 40) % 2 == 1) & (
        np.arange(RESERVED_COUNT + 40) > RESERVED_COUNT
    )
    rows, _ = RaggedTokenIds.from_sequences([[*row, placeholder]] * 200).to_padded(np.arange(200))
    shuffled, _ = add_noise(rows, is_continuation, 0, 3, np.random.default_rng(0))
    distances = [
        (token_ids.index(token_id) - index) / 2
        for token_ids in shuffled.tolist()
        for index, token_id in enumerate(row)
    ]
    assert max(map(abs, distances)) == 3
    dropped, mask = add_noise(rows, is_continuation, 0.25, 3, np.random.default_rng(0))
    assert (mask.sum(axis=1) - 2).mean() == pytest.approx(30, abs=1)
    for token_ids, length in zip(dropped.tolist(), mask.sum(axis=1), strict=True):
        assert token_ids.index(EOS_TOKEN_ID) == length - 1
        token_ids.remove(placeholder)
        assert [token_id + 1 for token_id in token_ids[: length - 2 : 2]] == token_ids[
            1 : length - 2 : 2
        ]
