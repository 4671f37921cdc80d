import csv
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ortho_group

import dunnock
from dunnock import DataError, SettingsError
from dunnock.runtime.word_table import Ngrams
from dunnock.tasks.vectors.mapping import matching
from dunnock.tasks.vectors.mapping.priors import (
    NEIGHBOUR_BONUS,
    NEIGHBOUR_COUNT,
    NeighbourPrior,
    OrthographicPrior,
)
from dunnock.tasks.vectors.mapping.spaces import Pairs, VectorSpace
from dunnock.tasks.vectors.predictor import WordVectors
from dunnock.text.pretokenizer import pretokenize
from dunnock.text.word_keys import hash_character_ngrams
from dunnock.workflows.align import load_dictionary

SIZE, WIDTH = 240, 24


def generate_words(letters, rng):
    return ["".join(rng.choice(list(letters), 8)) for _ in range(SIZE)]


@cache
def create_languages(width=WIDTH, noise=0.2):
    """The target is a noisy rotation of the source, in another script and a perturbed order."""
    rng = np.random.default_rng(0)
    latin, greek = generate_words("abcdefghik", rng), generate_words("αβγδεζηθικ", rng)
    rows = rng.normal(size=(SIZE, WIDTH)) / np.arange(1, WIDTH + 1) ** 0.3
    noisy = rows + noise * rows.std() * rng.normal(size=rows.shape)
    rotated = noisy @ ortho_group.rvs(width, random_state=0)[:WIDTH]
    order = np.argsort(np.log(np.arange(1, SIZE + 1)) + 0.4 * rng.normal(size=SIZE))
    target = WordVectors.from_arrays([greek[row] for row in order], rotated[order])
    return WordVectors.from_arrays(latin, rows), target, list(zip(latin, greek, strict=True))


@cache
def get_alignment():
    return dunnock.align(*create_languages()[:2])


def replace_words(model, words):
    return WordVectors.from_arrays(words, model.matrix())


def l2_normalize(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("scores_per_block", [2**22, 200])
def test_matches_equal_the_csls_formula(scores_per_block, monkeypatch):
    monkeypatch.setattr(matching, "SCORES_PER_BLOCK", scores_per_block)
    rng = np.random.default_rng(0)
    source, target = (
        l2_normalize(rng.normal(size=(size, 8)).astype(np.float32)) for size in (50, 70)
    )
    cosines = source @ target.T
    csls = 2 * cosines - np.sort(cosines, 1)[:, -10:].mean(1)[:, None]
    csls -= np.sort(cosines, 0)[-10:].mean(0)

    scorer = matching.CslsScorer(source, target)
    assert scorer.find_matches().targets.tolist() == csls.argmax(1).tolist()
    assert scorer.find_matches().sources.tolist() == csls.argmax(0).tolist()
    rows, values = scorer.find_top_targets(3)
    assert rows.tolist() == np.argsort(-csls, 1)[:, :3].tolist()
    deviation = np.sqrt(np.mean(cosines**2))
    assert values[:, 0] == pytest.approx(csls.max(1) / 2 / deviation, abs=1e-4)


def test_pairs_are_considered_with_keep_probability():
    rows = np.random.default_rng(0).normal(size=(1000, 32)).astype(np.float32)
    targets = matching.CslsScorer(rows, rows).find_matches(0.3, np.random.default_rng(0)).targets
    assert np.mean(targets == np.arange(1000)) == pytest.approx(0.3, abs=0.05)


def test_neighbour_prior_is_a_product_of_the_neighbour_graphs():
    spaces = [
        VectorSpace.from_vectors(model.words, model.matrix(), model.counts)
        for model in create_languages()[:2]
    ]

    def build_graph(rows):
        cosines = rows @ rows.T
        floor = np.sort(cosines, 1)[:, -NEIGHBOUR_COUNT - 1]
        return l2_normalize(np.maximum(cosines - floor[:, None], 0) * (1 - np.eye(SIZE)))

    targets = np.random.default_rng(0).permutation(SIZE)
    expected = (
        NEIGHBOUR_BONUS
        * build_graph(spaces[0].rows)
        @ np.eye(SIZE)[targets]
        @ build_graph(spaces[1].rows).T
    )
    prior = NeighbourPrior(*spaces, Pairs(np.arange(SIZE), targets))
    assert prior.compute_bonuses(slice(5, 20), 100) == pytest.approx(expected[5:20, :100], abs=1e-4)


def test_spelling_bonus_favours_punctuation_and_long_words():
    source, target = ["Museum", "a", "?", "dog"], ["musée", "à", "?", "chien"]
    spaces = (
        VectorSpace.from_vectors(words, np.eye(4, dtype=np.float32), np.ones(4))
        for words in (source, target)
    )
    museum, a, punctuation, dog = (
        OrthographicPrior(*spaces, spelling=True).compute_bonuses(slice(0, 4), 4).diagonal()
    )
    assert punctuation > museum > 2 * a > dog == 0


def test_a_rotated_copy_in_another_script_is_recovered_without_supervision():
    source, target, pairs = create_languages()
    alignment = get_alignment()
    assert alignment.verdict.succeeded
    assert [
        (word, translations[0].word) for word, translations in alignment.dictionary().items()
    ] == pairs
    backward = alignment.dictionary(7, reverse=True)
    assert [backward[greek][0].word for _, greek in pairs] == source.words
    assert all(
        sorted(translations, key=lambda translation: -translation.score) == translations
        for translations in backward.values()
    )
    nearest = (alignment.source.matrix() @ alignment.target.matrix().T).argmax(axis=1)
    assert np.mean(np.array(target.words)[nearest] == [greek for _, greek in pairs]) >= 0.99


def test_the_same_seed_gives_the_same_result():
    assert dunnock.align(*create_languages()[:2]).dictionary(2) == get_alignment().dictionary(2)


@pytest.mark.parametrize("decay", [0, 0.5])
def test_random_vectors_are_a_failure_even_with_the_same_words(decay, caplog):
    source, rng = create_languages()[0], np.random.default_rng(1)
    rows = rng.normal(size=(2, SIZE, WIDTH)) / np.arange(1, WIDTH + 1) ** decay
    assert not dunnock.align(
        *(WordVectors.from_arrays(source.words, vectors) for vectors in rows)
    ).verdict.succeeded
    assert "has failed" in caplog.text


def test_shared_space_has_the_smaller_width():
    source, target, pairs = create_languages(width=40)
    alignment = dunnock.align(target, source)
    assert alignment.source.width == alignment.target.width == WIDTH
    assert alignment.precision([pair[::-1] for pair in pairs]).at_1 >= 0.99


def test_initialization_from_identical_words():
    source, target, pairs = create_languages()
    with pytest.raises(DataError, match="no word in common"):
        dunnock.align(source, target, identical=True)
    loanwords = {greek: latin for latin, greek in pairs[::5]}
    target = replace_words(target, [loanwords.get(word, word) for word in target.words])
    alignment = dunnock.align(source, target, identical=True)
    precision = alignment.precision(
        [(latin, loanwords.get(greek, greek)) for latin, greek in pairs]
    )
    assert (alignment.start, precision.at_1, precision.by_copying) == ("identical words", 1, 0.2)


def test_seed_pairs_are_kept_and_excluded_from_precision():
    source, target, pairs = create_languages()
    wrong_pair = pairs[0][0], pairs[1][1]
    alignment = dunnock.align(source, target, dict([wrong_pair, *pairs[2:40]]))
    assert alignment.dictionary()[wrong_pair[0]][0].word == wrong_pair[1]
    assert alignment.precision(pairs)[-2:] == (SIZE - 39, SIZE - 39)
    with pytest.raises(DataError, match="Every test word"):
        alignment.precision(pairs[2:10])


def test_precision_counts_words_and_takes_any_of_their_translations(caplog):
    (a, target_a), (b, target_b), (c, _), (d, _) = create_languages()[2][:4]
    test = [(a, target_b), (a.upper(), target_a.upper()), (b, target_b), (c, target_a)]
    test += [(d, "unknown"), ("unknown", target_a)]
    precision = get_alignment().precision(test)
    assert (precision.at_1, precision.covered, precision.coverage) == (2 / 3, 3, 3 / 5)
    assert get_alignment().precision([pair[::-1] for pair in test]) == precision
    assert "columns are swapped" in caplog.text
    with pytest.raises(DataError, match="Check its languages"):
        get_alignment().precision([("dog", "chien")])


def test_words_beyond_those_matched_and_unseen_words_are_mapped_too():
    source, target, pairs = create_languages()
    pretokens = pretokenize(["xyz"])
    keys = np.unique(
        hash_character_ngrams(pretokens.characters, pretokens.starts, pretokens.ends, 3, 3)[0]
    )
    ngrams = Ngrams(keys, np.tile(source.matrix()[-1], (len(keys), 1)), (3, 3))
    source = WordVectors.from_arrays(source.words, source.matrix(), ngrams=ngrams)
    alignment = dunnock.align(source, target, pairs[:50], words=200)
    assert len(alignment.dictionary()) == 200
    results = alignment.target.nearest(alignment.source.vectors([pairs[-1][0], "xyz"]), 1)
    assert [neighbours[0].word for neighbours in results] == [pairs[-1][1]] * 2


@pytest.mark.parametrize("rows", [np.ones((1, 1)), np.zeros((5, 3)), np.ones((30, 4)), np.eye(3)])
def test_degenerate_vectors_fail_without_a_crash(rows):
    model = WordVectors.from_arrays(create_languages()[0].words[: len(rows)], rows)
    alignment = dunnock.align(model, model, identical=True)
    assert not alignment.verdict.succeeded
    assert np.isfinite(
        [translations[0].score for translations in alignment.dictionary().values()]
    ).all()
    assert np.isfinite(alignment.both.matrix()).all()


def test_classifier_transfers_across_languages():
    source, _, pairs = create_languages()
    get_alignment().both.save("both.dunnock")
    rng, signs = np.random.default_rng(0), source.matrix()[:, 1] > 0

    def generate_examples(side):
        for label in [True, False] * 100:
            rows = rng.choice(np.flatnonzero(signs == label), 5)
            yield " ".join(pairs[row][side] for row in rows), str(label)

    settings = {"vectors.file": "both.dunnock"}
    model = dunnock.train(
        "classify", list(generate_examples(0)), preset="bow", settings=settings, threads=1
    )
    assert dunnock.evaluate(model, list(generate_examples(1))).score > 0.9


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("muse.txt", "dog chien\nsummer  été\n\n"),
        ("xling.tsv", "dog\tchien\r\nsummer\tété\r\n"),
        ("hunalign.dict", "chien @ dog\nété @ summer\n"),
        ("typed.txt", "My list of words\ndog = chien\nsummer - été"),
        ("scored.txt", "dog chien 0.9\nsummer été 0.4\n"),
        ("commas.txt", "dog, chien\nsummer, été\n"),
        ("sheet.csv", "\ufeffEnglish;French\ndog;chien\n;\nsummer;été\n"),
        ("named.csv", "translation,word,note\nchien,dog,x\nété,summer,y\n"),
        ("rows.jsonl", '{"en": "dog", "fr": "chien"}\n{"en": "summer", "fr": "été"}\n'),
    ],
)
def test_dictionaries_are_read_in_common_formats(name, content):
    Path(name).write_bytes(content.encode())
    assert load_dictionary(name) == [("dog", "chien"), ("summer", "été")]


@pytest.mark.parametrize("content", ["", "\n\n", "dog\ncat\n", "This is only some prose here.\n"])
def test_a_file_without_pairs_is_rejected(content):
    Path("pairs.txt").write_text(content)
    with pytest.raises(DataError, match=r"pairs\.txt"):
        load_dictionary("pairs.txt")


def test_invalid_arguments_are_rejected():
    source, target, pairs = create_languages()
    for arguments in ({"words": 1}, {"seed": -1}, {"identical": True, "dictionary": pairs}):
        with pytest.raises(SettingsError):
            dunnock.align(source, target, **arguments)


def test_the_command_writes_vectors_and_a_dictionary_that_can_be_read_again(cli):
    source, target, pairs = create_languages()
    source.save("a.dunnock")
    dunnock.export(target, "b.vec", to="word2vec")
    Path("test.txt").write_text("".join(f"{latin} {greek}\n" for latin, greek in pairs), "utf-8")
    result = cli("vectors", "align", "a.dunnock", "b.vec", "-o", "out", "--test", "test.txt")
    assert result.status == 0
    assert "100.0% at 1" in result.out
    assert f"{SIZE} of {SIZE} test words" in result.out
    with Path("out/dictionary.csv").open(encoding="utf-8-sig") as file:
        assert [(row["source"], row["target"]) for row in csv.DictReader(file)] == pairs
    assert load_dictionary("out/dictionary.csv") == pairs
    assert dunnock.load("out/both.dunnock").neighbours(pairs[3][0], 1)[0].word == pairs[3][1]

    for output, message in (("out", "is an input"), ("a.dunnock", "Name a folder")):
        result = cli("vectors", "align", "out/source.dunnock", "b.vec", "-o", output)
        assert (result.status, message in result.err) == (2, True)


def test_the_command_exits_with_status_1_on_failure(cli):
    source = create_languages()[0]
    source.save("a.dunnock")
    WordVectors.from_arrays(source.words, np.random.default_rng(1).normal(size=(SIZE, 9))).save(
        "b.dunnock"
    )
    result = cli("vectors", "align", "a.dunnock", "b.dunnock", "--identical", "-o", "out", "--json")
    assert (result.status, json.loads(result.out)["succeeded"]) == (1, False)
