import json
import random
from pathlib import Path

import encoders
import numpy as np
import pytest
import sacrebleu
import samples
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import dunnock
from dunnock.seq2seq import shortlist
from dunnock.tasks.translate.task import Translate
from dunnock.text.vocabulary import RaggedTokenIds
from dunnock.workflows.distill.hub_teachers import Seq2SeqTeacher

TEST = samples.generate_phrases(40, seed=1)
SOURCES, TARGETS = map(list, zip(*TEST, strict=True))
SHORT_SCHEDULE = {"training.min_steps": 2, "training.evaluations": 1, "beam": 1}


@pytest.fixture
def model(get_model_path):
    return dunnock.load(get_model_path("translate"), threads=1)


@pytest.fixture
def training_pairs(monkeypatch):
    """The pairs passed to the most recent learner."""
    pairs, learner = [], Translate.create_learner

    def spy(self, examples, *others):
        pairs[:] = [(example.text, example.target) for example in examples]
        return learner(self, examples, *others)

    monkeypatch.setattr(Translate, "create_learner", spy)
    return pairs


def test_a_paragraph_is_translated_by_sentences_and_keeps_its_layout(model):
    one, two, three = (x[0].upper() + x[1:] for x in SOURCES[:3])
    layout = "  {} {}\n\n\t{}\n---\n"
    expected = [model(text).translation for text in (one, two, three)]
    assert model(layout.format(one, two, three)).translation == layout.format(*expected)
    assert model(one.replace(" ", " \u00a0")).translation == expected[0]
    assert model(" \n").translation == " \n"


def test_urls_numbers_and_code_are_copied_exactly_once(model):
    parts = ["https://example.org/a", "€45", "`git-foo`", "acmeDB", "3.14", "ada@example.org", "🙂"]
    words = st.lists(st.sampled_from(samples.FILLER[:10]), max_size=5)
    identifiers = [f"x{number}y" for number in range(10, 22)]

    @settings(max_examples=40)
    @given(words, st.sets(st.sampled_from(parts)), st.booleans(), st.randoms())
    def check(plain, protected, with_many, rng):
        protected = [*sorted(protected), *identifiers * with_many]
        rng.shuffle(mixed := [*plain, *protected])
        for alternative in model(" ".join(mixed) + ".", n_best=2).alternatives or []:
            assert [alternative.translation.count(part) for part in protected] == [1] * len(
                protected
            )

    check()


def test_rewritten_spans_are_not_protected_and_summaries_are_not_split():
    def infer_details(pairs):
        examples = Translate().read(pairs, samples.ReadOptions(), None).examples
        return Translate().infer_metadata(examples, Translate.settings(), {})

    assert "number" in infer_details([(f"{n} cats", f"{n} chats") for n in range(20)])["kept"]
    assert "number" not in infer_details([(f"{n} cats", "some cats") for n in range(20)])["kept"]
    assert infer_details([("It rained. We left.", "Il pleuvait. On partit.")] * 5)["by_sentence"]
    assert infer_details([("🐶 🍕", "dog pizza")] * 5)["reads_signs"]
    assert not infer_details([("It rained. We left.", "A wet day")] * 5)["by_sentence"]


def test_max_length_n_best_and_sampling(model, cli, get_model_path):
    source, target = TEST[0]
    truncated = model(source, max_length=2)
    assert (truncated.truncated, model(source).truncated) == (True, False)
    assert truncated.translation == " ".join(target.split()[:2])
    result = cli(
        "predict",
        get_model_path("translate"),
        "--text",
        source,
        "--max-length",
        2,
        "--format",
        "text",
    )
    assert "cut at its limit" in result.err

    best = model(source, n_best=5)
    assert best.alternatives[0] == (target, best.score)
    assert len({alternative.translation for alternative in best.alternatives}) == 5
    assert [x.score for x in best.alternatives] == sorted(
        (x.score for x in best.alternatives), reverse=True
    )

    sampled = list(model.pipe(SOURCES, temperature=2, seed=3))
    assert sampled[7] == model(SOURCES[7], temperature=2, seed=3)
    assert sampled != list(model.pipe(SOURCES, temperature=2, seed=4))
    with pytest.raises(dunnock.SettingsError, match="without a beam"):
        model(source, temperature=1, beam=3)


def test_scores_are_sacrebleus_and_the_report_draws_attention(model, cli, get_model_path):
    references = [f"{x} <b>" if i % 3 else x.replace("YM", "MY") for i, x in enumerate(TARGETS)]
    Path("test.a").write_text("\n".join(SOURCES))
    Path("test.b").write_text("\n".join(references))
    result = cli(
        "evaluate", get_model_path("translate"), "test.a", "test.b", "--json", "--report", "r.html"
    )
    scores, hypotheses = json.loads(result.out), [x.translation for x in model.pipe(SOURCES)]
    for name, scorer in (("bleu", sacrebleu.BLEU()), ("chrf", sacrebleu.CHRF())):
        assert 100 * scores[name] == pytest.approx(
            scorer.corpus_score(hypotheses, [references]).score
        )
        assert scores["signatures"][name] == str(scorer.get_signature())
    assert scores["interval"][0] < scores["score"] < scores["interval"][1] < 1
    page = Path("r.html").read_text()
    assert ('class="attention"' in page, "&lt;b&gt;" in page) == (True, True)
    np.testing.assert_allclose(model.align(SOURCES[0]).weights.sum(axis=1), 1, 1e-5)


def test_a_shortlist_finds_each_words_translation(monkeypatch):
    rng = np.random.default_rng(0)
    sources = [rng.integers(10, 60, 8).tolist() for _ in range(300)]
    targets = [[token_id + 50 for token_id in source[::-1]] for source in sources]
    table = shortlist.build_shortlist_table(
        RaggedTokenIds.from_sequences(sources), RaggedTokenIds.from_sequences(targets), 110
    )
    assert table[10:60, 0].tolist() == list(range(60, 110))

    # A shortlist renormalizes the softmax at each step, which can reorder nearly tied hypotheses.
    # The 200-step `model` fixture has such ties, so this model is trained to convergence.
    model = samples.train("translate", settings={"training.min_steps": 500})
    monkeypatch.setattr("dunnock.seq2seq.generator.get_shortlist_size", lambda width: 80)
    assert model.rewriter.create_shortlists(np.array([[20, 0]])).shape == (1, 80)
    full, shortlisted = (list(model.pipe(SOURCES, shortlist=own)) for own in (False, True))
    assert [x.translation for x in shortlisted] == [x.translation for x in full]
    assert shortlisted == [model(text, shortlist=True) for text in SOURCES]


def test_copy_mechanism_outputs_unseen_tokens():
    rng = random.Random(0)

    def generate_pairs(letters, count):
        texts = (" ".join(rng.choices(letters, k=rng.randint(2, 4))) for _ in range(count))
        return [(text.replace(" ", ""),) * 2 for text in texts]

    overrides = {"decoder.copying": True, "vocabulary.least_count": 10_000, "decoder.heads": 1}
    model = samples.train(
        "translate",
        generate_pairs("abcdefghijklmnopqrstuvw", 600),
        preset="transformer",
        settings=overrides,
    )
    unseen = [(text[:3] + rng.choice("XYZQ"),) * 2 for text, _ in generate_pairs("abcdef", 20)]
    scores = dunnock.evaluate(model, unseen).scores
    assert scores["exact_match"] > 0.5


def test_overlong_pairs_are_dropped_and_reported_by_line(caplog):
    pairs = [*TEST, ("my " * 300, "YM")]
    samples.train("translate", pairs, dev=TEST[:3], settings=SHORT_SCHEDULE)
    assert "1 pair with over 200 units a side: <data>:41" in caplog.text


def test_sequence_distillation_and_back_translation(model, training_pairs):
    gold = [(source, "WRONG WRONG") for source in SOURCES[:20]]
    samples.train("translate", gold, teacher=model, settings=SHORT_SCHEDULE)
    translations = {source: model(source).translation for source in SOURCES[:20]}
    held_out = translations.keys() - {source for source, _ in training_pairs}
    assert held_out
    assert set(training_pairs) == {
        pair for pair in (*gold, *translations.items()) if pair[0] not in held_out
    }

    backwards = {"teaching.backwards": True, "held_out": 0}
    samples.train(
        "translate",
        [("A B", "c d")],
        teacher=model,
        unlabelled=list(translations),
        settings=SHORT_SCHEDULE | backwards,
    )
    assert set(training_pairs) == {("A B", "c d"), *((b, a) for a, b in translations.items())}


def test_hub_teacher_uses_its_prompt(training_pairs, monkeypatch, tmp_path):
    tokenizer = encoders.build_tokenizer("wordpiece")
    tokenizer.eos_token = "[SEP]"
    sizes = {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=1, **sizes)
    config.task_specific_params = {"echo": {"prefix": "help "}}
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path / "t5")
    tokenizer.save_pretrained(tmp_path / "t5")
    options = {
        "teacher": str(tmp_path / "t5"),
        "unlabelled": ["my parcel", "the bad refund", "why"],
    }
    with pytest.raises(dunnock.SettingsError, match="such as to 'help '"):
        samples.train("translate", TEST, **options)

    # Random weights would never emit EOS, so the stub echoes its input.
    monkeypatch.setattr(Seq2SeqTeacher, "BATCH_SIZE", 2)
    echo = lambda self, input_ids, **_: input_ids  # noqa: E731
    monkeypatch.setattr(transformers.T5ForConditionalGeneration, "generate", echo)
    samples.train(
        "translate", TEST, settings=SHORT_SCHEDULE | {"teaching.prompt": "help "}, **options
    )
    assert training_pairs[-3:] == [(text, f"help {text}") for text in options["unlabelled"]]
