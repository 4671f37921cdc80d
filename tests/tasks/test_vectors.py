"""Querying, evaluating, storing and exporting word vectors."""

import json
import mmap
import os
import re
from pathlib import Path

import numpy as np
import pytest
import samples
from scipy.stats import spearmanr

import dunnock
from dunnock.evaluation.word_vectors import compute_spearman
from dunnock.runtime.weights import dequantize
from dunnock.tasks.vectors.nearest import find_nearest
from dunnock.tasks.vectors.predictor import WordVectors

WORDS = ["the", "Paris", "paris", "Hà Nội", "New_York", "e", "-", "mail", "<script>", "=1+1"]
WORDS += [f"w{index}" for index in range(40)]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 12)).astype(np.float32)
VECTORS_BY_WORD = dict(zip(WORDS, VECTORS, strict=True))


@pytest.fixture
def model():
    WordVectors.from_arrays(WORDS, VECTORS, int8=False).save("v.dunnock")
    return dunnock.load("v.dunnock")


def compute_cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def rank_words(query, excluded):
    others = [word for word in WORDS if word not in excluded]
    return sorted(others, key=lambda word: -compute_cosine(query, VECTORS_BY_WORD[word]))


def solve_analogy(*question):
    one, other, third = (
        VECTORS_BY_WORD[word] / np.linalg.norm(VECTORS_BY_WORD[word]) for word in question
    )
    return rank_words(other - one + third, question)


@pytest.mark.parametrize("query_count", [1, 4, 5, 600])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_the_search_is_exact(query_count, dtype):
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 30, (1300, 9)).clip(-127, 127).astype(dtype)
    rows[7], queries = 0, rng.normal(size=(query_count, 9)).astype(np.float32)
    cosines = queries @ rows.T / np.maximum(np.linalg.norm(rows.astype(float), axis=1), 1e-9)
    cosines /= np.linalg.norm(queries, axis=1, keepdims=True)
    indices, scores = find_nearest(queries, rows, 11)
    np.testing.assert_allclose(scores, -np.sort(-cosines)[:, :11], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(cosines, indices, 1), scores, atol=1e-5)


def test_neighbours_similarities_and_analogies(model):
    assert [neighbour.word for neighbour in model.neighbours("w3", 99)] == rank_words(
        VECTORS_BY_WORD["w3"], ["w3"]
    )
    assert [neighbour.word for neighbour in model.neighbours("PARIS")] == rank_words(
        VECTORS[1], WORDS[1:3]
    )[:10]
    assert model("w3", top_k=4).neighbours == model.neighbours("w3", 4)
    assert model.similarity("w1", "Hà Nội") == pytest.approx(
        compute_cosine(VECTORS_BY_WORD["w1"], VECTORS[3])
    )
    assert [neighbour.word for neighbour in model.analogy("w1", "w2", "w3", 5)] == solve_analogy(
        "w1", "w2", "w3"
    )[:5]


def test_phrase_queries_exclude_their_own_words(model):
    phrase_words = ["w1", "Paris", "paris"]
    assert [neighbour.word for neighbour in model.neighbours("W1 paris", 99)] == rank_words(
        model["w1 paris"], phrase_words
    )
    assert len(model.analogy("w2", "w3", "w1 paris", 99)) == len(WORDS) - 5
    assert len(model.neighbours("New_York", 99)) == len(WORDS) - 1


def test_invalid_arguments_are_coerced_or_rejected(model):
    assert np.array_equal(model.vectors("mail"), model.vectors(["mail"]))
    with pytest.raises(dunnock.DataError, match="one row for each"):
        WordVectors.from_arrays(WORDS[1:], VECTORS)
    with pytest.raises(dunnock.SettingsError, match="1 or more"):
        dunnock.load_vectors("v.txt", most=-1)
    model.save("v.dunnock")
    with pytest.raises(dunnock.SettingsError, match="loaded in full"):
        dunnock.load_vectors("v.dunnock", most=2)


def test_lookup_prefers_exact_spelling_then_normalized_forms(model):
    forms = {"paris": "paris", "Paris": "Paris", "PARIS": "Paris", "ha\u0300 nội": "Hà Nội"}
    for query, word in forms.items():
        assert query in model
        np.testing.assert_allclose(model[query], VECTORS_BY_WORD[word], rtol=1e-6)


@pytest.mark.parametrize("word", ["qwxz", "", " ", "qwxz-mail", "qwxz zzz"])
def test_unknown_word_error_names_the_word(model, cli, word):
    assert word not in model
    with pytest.raises(KeyError, match=f"no vector for '{word}'"):
        model[word]
    result = cli("vectors", "neighbours", "v.dunnock", word)
    assert (result.status, f"'{word}'" in result.err) == (2, True)


def test_text_embedding_is_the_inverse_frequency_weighted_mean(model):
    frequencies = 1 / np.arange(1, len(WORDS) + 1)
    weights = 1e-3 / (1e-3 + frequencies / frequencies.sum())
    rows = [WORDS.index(word) for word in ("the", "New_York", "e", "-", "mail", "the")]
    expected = np.average(VECTORS[rows], axis=0, weights=weights[rows])
    np.testing.assert_allclose(model("The new_york qwxz e-mail, the").vector, expected, atol=1e-6)
    assert not model("qwxz").vector.any()


def test_ngrams_give_an_unseen_word_a_vector():
    stems = {"billing": "invoic", "delivery": "parcel", "login": "passw"}
    lines = [
        f"{topic} {stem}{end} {stem}{other} {topic}"
        for topic, stem in stems.items()
        for end in ("ed", "ing", "s")
        for other in ("er", "ly")
    ]
    model = samples.train("vectors", lines * 10, preset="subword")
    for stem in stems.values():
        assert f"{stem}ation" not in model
        assert model.neighbours(f"{stem}ation", 1)[0].word.startswith(stem)
    with pytest.raises(dunnock.DataError, match="no vector"):
        model["qqqq"]


def test_int8_vectors_are_memory_mapped_accurate_and_checksummed():
    WordVectors.from_arrays(WORDS, VECTORS).save("v.dunnock")
    model = dunnock.load("v.dunnock", may_map=True)
    stored = model.table.stored
    assert (stored.dtype, type(stored.base.base.obj)) == (np.int8, mmap.mmap)
    assert min(map(compute_cosine, model.matrix(), VECTORS, strict=True)) > 0.9999
    # A loaded model is unaffected.
    WordVectors.from_arrays(WORDS, -VECTORS).save("v.dunnock")
    assert compute_cosine(model["the"], VECTORS[0]) > 0.9999
    model.save("v.dunnock")
    corrupted = Path("v.dunnock").read_bytes().replace(stored[5].tobytes(), bytes(12))
    Path("spoilt.dunnock").write_bytes(corrupted)
    for may_map in (False, True):
        with pytest.raises(dunnock.ModelFileError, match="damaged"):
            dunnock.load("spoilt.dunnock", may_map=may_map)


@pytest.mark.parametrize(
    ("to", "name"),
    [("word2vec", "v.txt"), ("word2vec", "v.bin"), ("word2vec", "v.bin.gz"), ("glove", "v.vec")],
)
def test_export_and_import_round_trip(model, cli, to, name):
    assert cli("export", "v.dunnock", "--to", to, "-o", name).status == 0
    assert cli("vectors", "import", name, "--float32", "-o", "back.dunnock").status == 0
    for loaded in map(dunnock.load_vectors, (name, "back.dunnock")):
        assert loaded.words == WORDS
        assert np.array_equal(loaded.matrix(), VECTORS)
    Path(name).write_bytes(Path(name).read_bytes()[:-30])
    assert "cut short" in cli("vectors", "import", name, "-o", "back.dunnock").err


def test_exported_files_have_the_word2vec_layout(model):
    for name in ("v.txt", "v.bin"):
        dunnock.export(model, name, to="word2vec")
    header, *lines = Path("v.txt").read_text().splitlines()
    assert header == "50 12"
    assert np.array_equal(np.array([line.split(" ")[1:] for line in lines], np.float32), VECTORS)
    assert (
        Path("v.bin").read_bytes().startswith(b"50 12\nthe " + VECTORS[0].tobytes() + b"\nParis ")
    )


def test_export_rejects_model_overwrite_and_wrong_task(model, cli, get_model_path):
    assert "not replaced" in cli("export", "v.dunnock", "--to", "glove", "-o", "v.dunnock").err
    assert "no ONNX graph" in cli("export", "v.dunnock", "--to", "onnx", "-o", "v.onnx").err
    assert "for word vectors" in cli("export", "en", "--to", "glove", "-o", "v.txt").err


def test_export_rejects_misleading_output_names(model, cli):
    for name in ("-", "new.dunnock", "v.bin"):
        assert cli("export", "v.dunnock", "--to", "glove", "-o", name).status == 2
        assert not Path(name).exists()
    assert cli("export", "v.dunnock", "--to", "glove", "-o", "v.txt")[:2] == (0, "")


@pytest.mark.parametrize(
    "command",
    [
        "info v.bin",
        "predict v.bin --text w1",
        "evaluate v.bin v.bin",
        "export v.bin --to glove -o x",
    ],
)
def test_word2vec_file_given_as_model_suggests_import(model, cli, command):
    dunnock.export(model, "v.bin", to="word2vec")
    assert "dunnock vectors import v.bin -o" in cli(*command.split()).err


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="Requires /dev/fd.")
def test_vectors_in_a_pipe_are_rejected():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"a 1 2\nb 3 4\n")
    os.close(write_descriptor)
    with pytest.raises(dunnock.DataError, match="is a pipe"):
        dunnock.load_vectors(f"/dev/fd/{read_descriptor}")
    os.close(read_descriptor)


def test_exported_onnx_graph_is_standalone_and_equivalent():
    import onnxruntime

    def run_graph(inputs, part="network"):
        names = [node.name for node in session.get_outputs()]
        feed = {node.name: inputs[node.name] for node in session.get_inputs()}
        return dict(zip(names, session.run(names, feed), strict=True))

    parser = dunnock.load("en")
    (path,) = dunnock.export(parser, "en.onnx", to="onnx")
    session, text = onnxruntime.InferenceSession(path), "She didn't buy the red cars."
    assert type(parser)(parser.file, graph=run_graph)(text).record() == parser(text).record()


@pytest.mark.parametrize("seed", range(5))
def test_weighted_spearman_is_scipys_on_repeated_rows(seed):
    first, second, repeats = np.random.default_rng(seed).integers(5, size=(3, 30))
    expected = spearmanr(first.repeat(repeats), second.repeat(repeats)).statistic
    assert compute_spearman(first, second, repeats) == pytest.approx(expected)


PAIRS = [(f"w{n}", f"w{n + 1}", n % 7 + 0.5) for n in range(20)] + [("w1", "qwxz", 3.5)]


@pytest.mark.parametrize(
    "serialize",
    [
        lambda rows: "# A, B, C\n" + "\n".join("\t".join(row) for row in rows),
        lambda rows: "My pairs\n\nWord 1,Word 2,Human (mean)\n" + "\r\n".join(map(",".join, rows)),
        lambda rows: "\n;;\n".join(";".join(row).replace(".", ",").upper() for row in rows),
        lambda rows: "\n".join(f"{a} {b} N {score} 1.0" for a, b, score in rows),
        lambda rows: (
            ",a,b,c\n"
            + "\n".join(f'{index},"{row[0]}",{row[1]},{row[2]}' for index, row in enumerate(rows))
        ),
    ],
)
def test_similarity_pairs_are_scored_in_any_file_format(model, serialize):
    Path("pairs.csv").write_text(serialize([(a, b, str(score)) for a, b, score in PAIRS]))
    cosines = [compute_cosine(VECTORS_BY_WORD[a], VECTORS_BY_WORD[b]) for a, b, _ in PAIRS[:-1]]
    expected = spearmanr(cosines, [score for *_, score in PAIRS[:-1]]).statistic
    for data in ("pairs.csv", PAIRS):
        scores = dunnock.evaluate(model, data).scores
        assert scores == pytest.approx({"spearman": expected, "coverage": 20 / 21})


def test_analogies_are_scored_by_section_with_their_coverage(model, cli):
    best, second, *_ = solve_analogy("w1", "w2", "w3")
    lines = [
        "A title of four",
        ": easy",
        f"W1 W2 W3 {best.upper()}",
        ": hard",
        f"w1 w2 w3 {second}",
    ]
    Path("q.txt").write_text("\n".join([*lines, f"w1 w2 w3 {second}", "w1 w2 qwxz w4"]))
    Path("p.txt").write_text("w1 w1 9\nw1 w2 1")
    response = json.loads(cli("evaluate", "v.dunnock", "q.txt", "p.txt", "--json").out)
    assert [tuple(part.values()) for part in response["parts"]] == [
        ("q.txt", "accuracy", pytest.approx(1 / 3), 3, 4),
        ("q.txt: easy", "accuracy", 1, 1, 1),
        ("q.txt: hard", "accuracy", 0, 2, 3),
        ("p.txt", "spearman", pytest.approx(1), 2, 2),
    ]
    assert (response["score"], response["coverage"]) == pytest.approx((2 / 3, 5 / 6))
    assert "q.txt: hard" in cli("evaluate", "v.dunnock", "q.txt", "--report", "r.html").out
    assert "3 of 4" in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Just some running text, and nothing else.", "no word pairs or analogies"),
        ("w5 w6 1\nw5 w7\nw6 w7 2\nw8 w9 3", "q.txt:2"),
        ("qq zz 1\nqq yy 2", "No question in q.txt"),
    ],
)
def test_invalid_evaluation_file_is_rejected(model, text, message):
    Path("q.txt").write_text(text)
    with pytest.raises(dunnock.DataError, match=message):
        dunnock.evaluate(model, "q.txt")


def test_the_commands_agree_with_python(model, cli):
    response = json.loads(cli("vectors", "neighbours", "v.dunnock", "w1", "--json").out)
    assert response == {"w1": [neighbour._asdict() for neighbour in model.neighbours("w1")]}
    output = cli("vectors", "similarity", "v.dunnock", "w1", "the mail").out
    assert float(output) == round(model.similarity("w1", "the mail"), 4)
    output = cli("vectors", "analogy", "v.dunnock", "w1", "w2", "w3", "--top-k", 1).out
    assert solve_analogy("w1", "w2", "w3")[0] in output
    output = cli("vectors", "sentences", "v.dunnock", "--text", "the mail").out
    assert json.loads(output) == model("the mail").record()


def test_plot_clusters_similar_words_and_escapes_html(cli):
    vectors = np.repeat(np.eye(3, 12), 2, axis=0) + 0.05 * VECTORS[:6]
    WordVectors.from_arrays(["a", "<script>", "b", "bb", "c", "cc"], vectors).save("v.dunnock")
    assert cli("vectors", "plot", "v.dunnock", *"abc", "--top-k", 1, "-o", "p.html").status == 0
    page = Path("p.html").read_text()
    dots = re.findall(r'cx="(.*?)" cy="(.*?)".*?<title>(.*?)<', page)
    assert [word for *_, word in dots] == ["a", "b", "c", "&lt;script&gt;", "bb", "cc"]
    coordinates = np.array([dot[:2] for dot in dots], float)
    assert np.linalg.norm(coordinates[:3, None] - coordinates[3:], axis=2).argmin(
        axis=1
    ).tolist() == [
        0,
        1,
        2,
    ]


def test_dense_plot_labels_all_query_words_and_avoids_overlap(cli):
    words = [f"word{index}" for index in range(400)]
    WordVectors.from_arrays(words, np.random.default_rng(0).normal(size=(400, 12))).save(
        "v.dunnock"
    )
    cli("vectors", "plot", "v.dunnock", *words[:9], "--top-k", 60, "-o", "p.html")
    page = Path("p.html").read_text()
    dots = np.array(re.findall(r'cx="(.*?)" cy="(.*?)"', page), float)
    labels = re.findall(r'<text x="(.*?)" y="(.*?)".*?>(.*?)<', page)
    assert [word for *_, word in labels[:9]] == words[:9]
    assert 100 < len(labels) < len(dots)
    for x, y, word in labels[9:]:
        assert not (abs(dots - (float(x), float(y))) < (3 * len(word), 6)).all(axis=1).any()


def test_model_and_its_export_initialize_a_tagger_identically(get_model_path):
    dunnock.export(get_model_path("vectors"), "v.txt", to="glove")
    settings = (
        {"vectors.file": str(path), "training.min_steps": 1}
        for path in (get_model_path("vectors"), "v.txt")
    )
    from_model, from_export = (
        samples.train("tag", settings=overrides).file.arrays for overrides in settings
    )
    assert len(from_model["embedding.vectors"]) == len(dunnock.load(get_model_path("vectors"))) + 1
    assert np.array_equal(from_model["embedding.vectors"], from_export["embedding.vectors"])


def test_vectors_initialize_language_model_token_embeddings(get_model_path):
    frozen = {"training.min_steps": 1, "training.learning_rate": 1e-9}
    settings = frozen | {"vectors.file": str(get_model_path("vectors"))}
    model = samples.train("lm", samples.generate_topic_texts(), settings=settings)
    token_ids = [
        model.vocabulary.token_bytes.index(f" {word}".encode()) for word in samples.TOPIC_WORDS
    ]
    rows = dequantize(model.file.arrays, "embedding.table.weight")[token_ids]
    assert (
        samples.compute_test_score(WordVectors.from_arrays(list(samples.TOPIC_WORDS), rows)) > 0.9
    )


def test_unknown_words_in_a_phrase_are_logged(model, caplog):
    model.similarity("w1, w2", "w3")
    assert not caplog.messages
    model.similarity("w1 qwxz", "w1 zzz!")
    assert caplog.messages == ["Ignored out-of-vocabulary words: 'qwxz', 'zzz'."]


@pytest.mark.parametrize("load", [dunnock.load, dunnock.load_vectors])
def test_loaded_vectors_survive_truncation_of_their_file(model, load):
    model.save("v.dunnock")
    loaded = load("v.dunnock")
    Path("v.dunnock").write_bytes(b"")
    assert loaded.neighbours("w3") == model.neighbours("w3")
