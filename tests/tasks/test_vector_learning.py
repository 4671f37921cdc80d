"""Word vector algorithms against reference implementations, and their training workflow."""

import gzip
import json
import random
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import samples

import dunnock
from dunnock.core.simd import as_matrix, as_table, create_table
from dunnock.tasks.vectors import cooccurrence
from dunnock.tasks.vectors.corpus import Corpus, Vocabulary
from dunnock.tasks.vectors.glove import SATURATION_COUNT, WEIGHT_EXPONENT
from dunnock.tasks.vectors.settings import VectorSettings
from dunnock.tasks.vectors.trainer import METHODS
from dunnock.tasks.vectors.windows import ThreadBuffers, Weights, train_block

PRESETS = ["skipgram", "cbow", "subword", "glove", "ppmi"]
STORIES = [story["text"] for story in samples.generate_topic_texts()]


def train_vectors(data=STORIES, **options):
    return samples.train("vectors", data, **options)


def generate_lines(line_count=400, word_count=40):
    rng, names = (
        random.Random(0),
        [chr(97 + index // 26) + chr(97 + index % 26) for index in range(word_count)],
    )
    starts = (rng.randrange(word_count) for _ in range(line_count))
    return [rng.choices(names[start : start + 9], k=rng.randint(1, 12)) for start in starts]


def build_vocabulary(lines, min_count=1, sample=0):
    corpus = Corpus(Path())
    for start in range(0, len(lines), 50):
        corpus.add_texts([" ".join(line) for line in lines[start : start + 50]], tokenized=False)
    corpus.finish_source()
    return Vocabulary(corpus, min_count, 10**6, sample)


def count_pairs(lines, words, weights):
    counts = np.zeros((len(words), len(words)))
    for line in ([words.index(word) for word in line if word in words] for line in lines):
        for i, word in enumerate(line):
            for j, other in enumerate(line):
                if 0 < abs(i - j) <= len(weights):
                    counts[word, other] += weights[abs(i - j) - 1]
    return counts


def train_method(method, lines, epochs, **settings):
    vector_settings = VectorSettings.build({"method": method, "width": 16, "sample": 0}, settings)
    algorithm = METHODS[method](build_vocabulary(lines), vector_settings, 0, 2)
    for epoch in range(epochs):
        for job in range(algorithm.job_count):
            algorithm.run_job(job, 0, np.random.default_rng(epoch))
        algorithm.end_epoch()
    return algorithm


@pytest.mark.parametrize("is_cbow", [False, True])
def test_window_kernel_matches_reference_updates(is_cbow):
    """No two words share an input row, so deferring the updates does not change the result."""
    rng, window, learning_rate = np.random.default_rng(0), 3, 0.1
    words, line_offsets = rng.permutation(20).astype(np.int32), np.array([0, 7, 8, 8, 20], np.int32)
    window_sizes = rng.integers(1, window + 1, 20, np.int32)
    negatives = np.array([rng.permutation(20)[:4] for _ in words], np.int32)
    inputs, outputs = rng.normal(0, 0.4, (40, 16)), rng.normal(0, 0.4, (20, 16))
    parts = np.arange(40, dtype=np.int32)
    weights = Weights(as_table(inputs), as_table(outputs), parts, np.arange(0, 41, 2))
    buffers = ThreadBuffers(
        *(create_table(8, 16), create_table(8, 16), np.zeros(8, np.int32), np.zeros(5, np.int32)),
        *(create_table(5, 16), np.zeros((8, 5), np.float32), np.float32(0.5)),
    )
    train_block(
        words,
        line_offsets,
        window_sizes,
        negatives,
        weights,
        buffers,
        window,
        learning_rate,
        is_cbow,
    )

    by_word, line_indices = inputs.reshape(20, 2, 16), np.repeat(range(4), np.diff(line_offsets))
    for position, word in enumerate(words):
        context = [
            i
            for i in range(20)
            if 0 < abs(i - position) <= window_sizes[position]
            and line_indices[i] == line_indices[position]
        ]
        if context:
            targets = [word, *(other for other in negatives[position] if other != word)]
            hidden = by_word[words[context]].mean(axis=1)
            hidden = hidden.mean(axis=0, keepdims=True) if is_cbow else hidden
            errors = np.equal(targets, word) - 1 / (1 + np.exp(-hidden @ outputs[targets].T))
            errors[:, 1:] /= 2
            by_word[words[context]] += (learning_rate * errors @ outputs[targets])[:, None]
            outputs[targets] += learning_rate * errors.T @ hidden
    np.testing.assert_allclose(as_matrix(weights.inputs, 16), inputs, atol=2e-3)
    np.testing.assert_allclose(as_matrix(weights.outputs, 16), outputs, atol=2e-3)


def test_corpus_preserves_word_counts_and_lines():
    lines = generate_lines(1500, word_count=600)
    vocabulary, counts = (
        build_vocabulary(lines, 9),
        Counter(word for line in lines for word in line),
    )
    kept = {word: count for word, count in counts.most_common() if count >= 9}
    assert list(zip(vocabulary.words, vocabulary.counts, strict=True)) == list(kept.items())
    words, line_offsets = vocabulary.sample_block(0, np.random.default_rng(0))
    actual = [
        [vocabulary.words[row] for row in line] for line in np.split(words, line_offsets[1:-2])
    ]
    assert actual == [[word for word in line if word in kept] for line in lines]


def test_frequent_words_are_subsampled_as_in_word2vec():
    vocabulary = build_vocabulary([["a"] * 99 + ["b"]] * 300, sample=0.01)
    kept = np.bincount(vocabulary.sample_block(0, np.random.default_rng(0)).words)
    keep_probability = (0.01 / 0.99) ** 0.5 + 0.01 / 0.99
    assert list(kept) == [pytest.approx(29_700 * keep_probability, rel=0.05), 300]


def test_pairs_are_counted_as_by_brute_force(monkeypatch):
    monkeypatch.setattr(cooccurrence, "SORT_BATCH_SIZE", 1)
    monkeypatch.setattr(cooccurrence, "SHARD_SIZE", 2**14)
    lines = [line[:3] + ["zz"] * (3 - len(line)) for line in generate_lines(20_000)]
    vocabulary, weights = build_vocabulary(lines), np.array([1, 0.25], np.float32)
    assert len(vocabulary.corpus.blocks) == 3  # Each block ends at a line boundary.
    actual = np.zeros((41, 41))
    for words, contexts, counts in cooccurrence.Cooccurrences(vocabulary, weights, 0, 2):
        assert not actual[words, contexts].any()
        actual[words, contexts] = counts
    np.testing.assert_allclose(actual, count_pairs(lines, vocabulary.words, weights))


def test_ppmi_gives_the_svd_of_the_whole_matrix():
    algorithm = train_method("ppmi", lines := generate_lines(), 12, window=2)
    counts = count_pairs(lines, algorithm.vocabulary.words, [1, 0.5])
    contexts = counts.sum(axis=0) ** 0.75
    ratios = counts / counts.sum(axis=1, keepdims=True) / (contexts / contexts.sum())
    left, singular_values, _ = np.linalg.svd(np.log(np.maximum(ratios, 1)))
    expected, (actual, _) = left[:, :16] * np.sqrt(singular_values[:16]), algorithm.get_vectors()
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=0.02)


def test_glove_fits_the_logarithms_of_the_counts():
    algorithm = train_method(
        "glove", lines := generate_lines(), 150, **{"training.learning_rate": 0.05}
    )
    counts = count_pairs(lines, algorithm.vocabulary.words, 1 / np.arange(1, 6))
    (words, contexts), (left, right) = (
        np.split(algorithm.state[name], 2) for name in ("vectors", "biases")
    )
    log_counts, weights = (
        np.log(counts + 1e-9),
        np.minimum(counts / SATURATION_COUNT, 1) ** WEIGHT_EXPONENT,
    )
    residuals = words @ contexts.T + left[:, None] + right - log_counts
    deviations = log_counts - np.average(log_counts, weights=weights)
    assert np.average(residuals**2, weights=weights) < 0.05 * np.average(
        deviations**2, weights=weights
    )


@pytest.mark.parametrize("preset", PRESETS)
def test_interrupted_run_resumes_to_the_same_model(preset):
    def interrupt(metrics):
        history.append(metrics)
        if len(history) == 3:
            raise KeyboardInterrupt

    history, options = [], {"preset": preset, "settings": {"training.checkpoint_seconds": 0}}
    with pytest.raises(KeyboardInterrupt):
        train_vectors(**options, watch=interrupt)
    (checkpoint,) = Path().glob("dunnock-runs/*/fit.npz")
    resumed = train_vectors(**options)
    metrics = list(map(json.loads, (resumed.run / "metrics.jsonl").read_text().splitlines()))
    assert metrics[:2] == history[:2]
    assert (
        resumed.file.compute_fingerprint()
        == train_vectors(**options, runs="other").file.compute_fingerprint()
    )
    assert (
        resumed.file.compute_fingerprint()
        != train_vectors(**options, seed=1).file.compute_fingerprint()
    )
    assert not checkpoint.exists()


@pytest.mark.parametrize("preset", PRESETS)
def test_training_on_two_threads_keeps_accuracy(preset, monkeypatch):
    monkeypatch.setattr("dunnock.tasks.vectors.training.SMALL_CORPUS_WORDS", 0)
    settings = samples.get_tiny_settings("vectors") | {"training.epochs": 10}
    model = dunnock.train("vectors", STORIES * 40, preset=preset, settings=settings, threads=2)
    assert samples.compute_test_score(model) > 0.9


@pytest.mark.parametrize("preset", ["skipgram", "cbow", "subword"])
def test_repeated_words_do_not_cause_divergence(preset):
    repetitive = ["ha " * 3000, "= - " * 3000, *STORIES * 10]
    assert (
        samples.compute_test_score(
            train_vectors(repetitive, preset=preset, settings={"training.epochs": 5})
        )
        > 0.9
    )


@pytest.mark.parametrize("preset", ["skipgram", "cbow", "glove"])
def test_divergence_names_learning_rate_and_saves_nothing(preset):
    with pytest.raises(dunnock.TrainingError, match="learning_rate"):
        train_vectors(preset=preset, settings={"training.learning_rate": 1e6}, output="m.dunnock")
    assert not list(Path().rglob("*.dunnock"))


@pytest.mark.parametrize("preset", ["skipgram", "ppmi"])
def test_time_limit_shortens_the_schedule(preset):
    model = train_vectors(preset=preset, minutes=0.002, settings={"training.epochs": 10**9})
    assert np.isfinite(model.matrix()).all()
    assert model.matrix().any(axis=1).all()


def test_model_is_independent_of_corpus_format():
    Path("folder").mkdir()
    contents = {
        "plain.txt": "\n".join(STORIES).encode(),
        "windows.txt": "\r\n\r\n".join(STORIES).title().encode("utf-16"),
        "packed.gz": gzip.compress("\n".join(STORIES).encode()),
        "table.csv": "\n".join(["id;text", *(f"7;{story}" for story in STORIES)]).encode(),
        "folder/1.txt": "\n".join(STORIES[:100]).encode(),
        "folder/2.txt": "\n".join(STORIES[100:]).encode(),
    }
    for name, content in contents.items():
        Path(name).write_bytes(content)
    sources = [*list(contents)[:4], "folder", iter(STORIES), [story.split() for story in STORIES]]
    assert {train_vectors(source).file.compute_fingerprint() for source in sources} == {
        train_vectors().file.compute_fingerprint()
    }


def test_pretokenized_input_is_not_split():
    lines = ["I love New_York and e-mail 北京"] * 5
    assert train_vectors(lines, tokenized=True).words == lines[0].lower().split()
    assert {"new", "_", "-", "北"} < set(train_vectors(lines).words)


@pytest.mark.parametrize("container", [list, np.array])
def test_token_lists_allow_spaces_and_missing_values(container):
    model = train_vectors([container(["Hà Nội", "is", "big"]), None, "big city"] * 5)
    assert model.words == ["big", "hà nội", "is", "city"]
    assert "Hà Nội" in model


def test_invalid_or_degenerate_corpus_is_rejected():
    with pytest.raises(dunnock.DataError, match="from int"):
        train_vectors(5)
    with pytest.raises(dunnock.DataError, match="two distinct words"):
        train_vectors(["a a"], settings={"least_count": 1})
    with pytest.raises(dunnock.DataError, match="every vector is zero"):
        train_vectors(["a b"] * 5, preset="ppmi", settings={"sample": 1e-12})


def test_wide_window_keeps_vector_norms_bounded():
    model = train_vectors([" ".join(STORIES)], settings={"window": 100})
    assert np.linalg.norm(model.matrix(), axis=1).max() < 5


def test_uncovered_dev_questions_omit_the_score_but_keep_the_model(caplog):
    unknown = [("qq", "zz", 1), ("qq", "yy", 2)]
    assert not train_vectors(dev=unknown).file.manifest.scores
    assert "has no score" in caplog.text
    train_vectors(dev=[*unknown, ("invoice", "refund", 9), ("invoice", "parcel", 1)])
    assert "Only 50.0% of the dev questions" in caplog.text


def test_a_line_of_any_length_is_read_in_constant_memory(monkeypatch):
    monkeypatch.setattr("dunnock.formats.io.input_file.BLOCK_BYTES", 2**12)
    monkeypatch.setattr("dunnock.formats.io.line_endings.SAMPLE_CHARACTERS", 2**14)
    monkeypatch.setattr("dunnock.formats.io.input_file.MAX_CHARACTERS", 2**14)

    def measure_peak_memory(repeats):
        Path("line.txt").write_text(" ".join(STORIES * repeats))
        tracemalloc.start()
        model = train_vectors("line.txt", settings={"training.epochs": 1, "negatives": 1})
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        counts = Counter(" ".join(STORIES * repeats).split())
        assert dict(zip(model.words, model.counts, strict=True)) == counts
        return peak_bytes

    measure_peak_memory(1)
    assert measure_peak_memory(400) < 1.3 * measure_peak_memory(40)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no text"),
        (" \n\n", "has no text"),
        ("just a few words", "least_count=1"),
        ("x" * 500_000, "least_count=1"),
        ("cat\ndog\n" * 9, "no context words"),
    ],
    ids=["empty", "blank", "few", "one word", "a list"],
)
def test_unusable_corpus_is_rejected(cli, text, message):
    Path("corpus.txt").write_text(text)
    result = cli("train", "vectors", "corpus.txt", "-o", "m.dunnock")
    assert (result.status, message in result.err) == (2, True)
    assert message in "".join(cli("check", "vectors", "corpus.txt")[1:])


def test_the_command_scores_on_dev_and_its_run_can_be_repeated(cli):
    Path("corpus.txt").write_text("\n".join(STORIES))
    Path("pairs.tsv").write_text("invoice\trefund\t9\ninvoice\tparcel\t1\n")
    flags = samples.to_set_flags(samples.get_tiny_settings("vectors"))
    result = cli("train", "vectors", "corpus.txt", "--dev", "pairs.tsv", "-o", "m.dunnock", *flags)
    assert "Spearman 100.00" in result.out
    assert "vectors" in cli("runs").out
    (run,) = Path("dunnock-runs").iterdir()
    assert cli("runs", run.name, "--repeat").status == 0
    assert "Spearman" in cli("info", "m.dunnock", "--card").out


def test_it_trains_without_pytorch():
    code = """if True:
        import sys, dunnock
        sys.modules.update(dict.fromkeys(["torch", "onnx", "safetensors", "scipy"]))
        print(dunnock.train("vectors", ["a b c"] * 9, settings={"width": 16}).words)
    """
    assert samples.run_python(code) == "['a', 'b', 'c']\n"
