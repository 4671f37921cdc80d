import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import samples
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dunnock
from dunnock import Tokens
from dunnock.formats.conllu_writer import restore_text
from dunnock.nn.embeddings import WordEmbedding
from dunnock.tasks.parse import predictor
from dunnock.tasks.parse.lexicon import Lexicon
from dunnock.tasks.parse.network import ParseNetwork
from dunnock.tasks.parse.settings import ParseSettings
from dunnock.tasks.parse.step import CATEGORICAL_FEATURES, MOVE_SLOTS, compute_hidden

BIN_DIRECTORY = Path(sys.executable).parent


@pytest.fixture
def model(get_model_path):
    return dunnock.load(get_model_path("parse"))


@pytest.fixture(scope="module")
def english():
    return dunnock.load("en")


def get_words(doc):
    return [token.text for token in doc]


@pytest.mark.parametrize("joint", [True, False])
def test_words_are_merged_and_split_and_arcs_cross(get_model_path, joint):
    model = (
        dunnock.load(get_model_path("parse"))
        if joint
        else samples.train("parse", settings={"parser.joint": False})
    )
    doc = model("The ice cream sings du cats. A dog sleeps who sings.")
    first, second = doc.sents
    assert get_words(first) == ["The", "ice cream", "sings", "de", "le", "cats", "."]
    assert [token.lemma for token in first][:3] == ["the", "ice cream", "sing"]
    assert (first[3].start, first[3].end) == (first[4].start, first[4].end) == (20, 22)
    assert "4-5\tdu\t" in doc.conllu()
    assert [(token.head.text, token.dep) for token in second[1:5]] == [
        ("sleeps", "nsubj"),
        ("sleeps", "root"),
        ("sings", "nsubj"),
        ("dog", "acl"),
    ]


def test_kernel_matches_the_networks_hidden_layer(model):
    manifest = model.file.manifest
    settings = ParseSettings.from_manifest(manifest.settings)
    tables = {"keys": np.zeros(1, np.int64)}
    network = ParseNetwork(
        WordEmbedding(settings.embedding, tables), np.zeros(1, np.int8), settings, manifest
    ).eval()
    rng, facts = np.random.default_rng(0), network.facts.weight.numpy(force=True)
    slots, hidden = (
        rng.normal(size=(50, network.hidden)).astype(np.float32),
        np.empty_like(facts[0]),
    )
    for _ in range(20):
        rows = (
            rng.integers(-1, 50, MOVE_SLOTS),
            rng.choice(len(facts), CATEGORICAL_FEATURES, replace=False),
        )
        features = np.concatenate(rows)
        compute_hidden(features, MOVE_SLOTS, slots, facts, hidden)
        expected = network.compute_hidden(
            torch.tensor(slots), torch.tensor(features[None]), MOVE_SLOTS
        )
        np.testing.assert_allclose(hidden, expected.detach()[0], atol=1e-5)


def test_a_script_without_spaces_or_spacing_marks(tmp_path):
    nouns, verbs = ["小猫", "狗", "大学生", "学生"], ["看见", "爱"]
    rows = "1\t{}\t_\tNOUN\t_\t_\t2\tnsubj\t_\t_\n2\t{}\t_\tVERB\t_\t_\t0\troot\t_\t_\n"
    rows += "3\t{}\t_\tNOUN\t_\t_\t2\tobj\t_\t_\n4\t.\t_\tPUNCT\t_\t_\t2\tpunct\t_\t_\n\n"
    text = "".join(
        rows.format(subject, verb, obj) for subject in nouns for verb in verbs for obj in nouns
    )
    (tmp_path / "zh.conllu").write_text(text * 3)
    doc = samples.train("parse", "zh.conllu")("大学生看见狗。小猫爱学生。")
    assert list(map(get_words, doc.sents)) == [
        ["大学生", "看见", "狗", "。"],
        ["小猫", "爱", "学生", "。"],
    ]
    assert doc[0].lemma == "_"


def test_treebank_without_trees_trains_segmentation_and_tagging(tmp_path, caplog):
    rows = [line.split("\t") for line in samples.write_treebank(100).read_text().split("\n")]
    treeless_rows = [
        "\t".join([*row[:6], "_", "_", *row[8:]] if len(row) == 10 else row) for row in rows
    ]
    (tmp_path / "bare.conllu").write_text("\n".join(treeless_rows))
    model = samples.train("parse", "bare.conllu")
    assert model.file.manifest.scores["metric"] == "upos"
    doc = model("The dog sleeps.")
    assert [token.pos for token in doc] == ["DET", "NOUN", "VERB", "PUNCT"]
    assert "without heads" in caplog.text


def test_pretokenized_words_and_sentences_are_preserved(english):
    tokens = ["I", "can't", "see", "New York", "gon", "na", "."]
    assert get_words(english(Tokens(tokens))) == tokens
    assert get_words(english(Tokens(["gon", "na"], "gonna"))) == ["gon", "na"]
    text = "It rains. We stay in.\n\nWhy not"
    assert [len(english(text, sentences=is_sentence).sents) for is_sentence in (False, True)] == [
        3,
        1,
    ]


@pytest.mark.parametrize("token", ["", " ", "\u200b"])
def test_blank_input_token_is_rejected(english, token):
    with pytest.raises(dunnock.DataError, match="blank or invisible"):
        english(Tokens(["I", token, "go"]))


def test_long_text_in_the_batch_does_not_override_pretokenization(cli, monkeypatch):
    monkeypatch.setattr("dunnock.workflows.predict.job.LAZY_RECORD_THRESHOLD", 20)
    result = cli("predict", "en", "--tokenized", "--text", "I don't", "--text", "so " * 20)
    assert len(json.loads(result.out.splitlines()[0])["sentences"][0]["tokens"]) == 2


def test_a_treebank_to_predict_on_keeps_its_text_tokens_and_sentences(cli):
    gold = samples.write_treebank(30)
    assert cli("predict", "en", gold, "-o", "out.conllu").status == 0
    for expected, parsed in zip(*map(dunnock.read_conllu, (gold, "out.conllu")), strict=True):
        assert (parsed.text, get_words(parsed)) == (expected.text, get_words(expected))
        assert parsed.columns.fused.tolist() == expected.columns.fused.tolist()


def test_sentence_with_an_invisible_word_is_reported(tmp_path):
    (tmp_path / "odd.conllu").write_text(
        samples.write_treebank(9).read_text().replace("The\t", "\u200b\t", 1)
    )
    assert "invisible words" in [
        finding.kind for finding in dunnock.check("parse", "odd.conllu").findings
    ]


def test_treebank_typo_does_not_become_a_split_rule(english):
    assert get_words(english("Dogs bark. I cannot sleep.")) == [
        "Dogs",
        "bark",
        ".",
        "I",
        "can",
        "not",
        "sleep",
        ".",
    ]


def test_a_long_paragraph_is_parsed_as_its_sentences_are(model):
    sentences = [
        example.text for example in samples.read_treebank(samples.write_treebank(800, seed=3))
    ]
    doc = model(" ".join(sentences))
    assert len(doc) > predictor.BLOCK_SIZE
    matches = [
        get_words(sentence) == get_words(expected)
        for sentence, expected in zip(doc.sents, model.pipe(sentences), strict=True)
    ]
    assert all(matches)


@pytest.mark.parametrize("format", ["jsonl", "conllu"])
def test_long_text_is_written_section_by_section(get_model_path, model, cli, monkeypatch, format):
    monkeypatch.setattr(predictor, "SECTION", 200)
    monkeypatch.setattr("dunnock.workflows.predict.job.LAZY_RECORD_THRESHOLD", 200)
    text = " ".join(samples.generate_texts("parse", 60, seed=3))
    out = cli(
        "predict", get_model_path("parse"), "--text", text, "--text", "", "--format", format
    ).out
    if format == "jsonl":
        assert list(map(json.loads, out.splitlines())) == [model(text).record(), model("").record()]
    else:
        assert (restore_text(out), out.count("# newpar"), out.count("# text")) == (text, 1, 60)


@settings(max_examples=150)
@given(
    st.lists(
        st.text(st.characters())
        | st.sampled_from(["don't ", "cannot", " du ", ". ", "\n\n", "It is"])
    ).map("".join)
)
def test_any_string_gives_trees_that_cover_it(english, text):
    doc = english(text)
    samples.assert_valid_result(doc, text)
    assert restore_text(doc.conllu()) == (text if len(doc) else "")


def test_output_passes_the_official_validator(english, cli, tmp_path):
    texts = [
        *samples.EDGE_CASE_TEXTS,
        "I cannot go, Im sure it's John's. Gonna rain?",
        "DONT! wanna's",
    ]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    assert cli("predict", "en", "in.jsonl", "-o", "out.conllu").status == 0
    command = [BIN_DIRECTORY / "udvalidate", "--level", "2", "--lang", "ud", "out.conllu"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_scores_match_udeval(english, tmp_path):
    """The English model makes every kind of error on the synthetic language."""
    gold = samples.write_treebank(80, seed=2)
    text = " ".join(example.text for example in samples.read_treebank(gold))
    (tmp_path / "system.conllu").write_text(english(text).conllu())
    output = subprocess.check_output(
        [BIN_DIRECTORY / "udeval", "-v", gold, "system.conllu"], text=True
    )
    udeval_scores = {
        cells[0].strip().lower(): float(cells[3])
        for cells in (line.split("|") for line in output.splitlines()[2:])
    }
    scores = dunnock.evaluate(english, gold).scores
    assert 0.1 < scores["las"] < scores["words"] < 1
    for name, score in scores.items():
        assert 100 * score == pytest.approx(
            udeval_scores[name.replace("feats", "ufeats")], abs=0.006
        ), name


@pytest.mark.parametrize("text", ["She didn't buy the red cars.", "she didn't buy the red cars"])
def test_bundled_model_parses_english(english, text):
    doc = english(text)
    assert [
        (token.text.lower(), token.lemma, token.pos, token.dep, token.head.i) for token in doc[:7]
    ] == [
        ("she", "she", "PRON", "nsubj", 3),
        ("did", "do", "AUX", "aux", 3),
        ("n't", "not", "PART", "advmod", 3),
        ("buy", "buy", "VERB", "root", 3),
        ("the", "the", "DET", "det", 6),
        ("red", "red", "ADJ", "amod", 6),
        ("cars", "car", "NOUN", "obj", 3),
    ]


def test_bundled_model_is_small_and_includes_attribution(cli):
    info = json.loads(cli("info", "en", "--json").out)
    assert info["size"] < 10**7
    assert "CC BY-SA 4.0" in info["licence"]
    assert "Silveira" in info["data"][0]["licence"]


def test_match_uses_the_bundled_model(cli):
    result = cli("match", "{lemma:buy} >obj {}=what", "--text", "We bought a boat.")
    assert result.out == "1\twhat=boat\tWe bought a boat.\n"


def test_lemmatizer_uses_the_longest_known_suffix():
    known = [
        ("cats", "cat"),
        ("dogs", "dog"),
        ("hats", "hat"),
        ("cities", "city"),
        ("mice", "mouse"),
        ("Birds", "bird"),
    ]
    lexicon = Lexicon.unpack(
        Lexicon.learn([(form, "N", lemma) for form, lemma in known], []).pack()
    )
    new = [("rats", "rat"), ("parties", "party"), ("Words", "word")]
    assert [lexicon.lemmatize(form, "N") for form, _ in known + new] == [
        lemma for _, lemma in known + new
    ]


def test_multiword_token_rules_generalize():
    lexicon = Lexicon.learn([], [("du", ("de", "le")), ("verlo", ("ver", "lo"))])
    expansions = [lexicon.expand_token(token, 2) for token in ("Du", "DU", "Comerlo", "xyzw")]
    assert expansions == [["De", "le"], ["DE", "LE"], ["Comer", "lo"], []]
