import random
import re
from xml.etree import ElementTree

import pytest
import samples
from seqeval.metrics import f1_score

import dunnock
from dunnock import Tokens
from dunnock.tasks.tag import predictor


@pytest.fixture
def model(get_model_path):
    return dunnock.load(get_model_path("tag"))


def join_sentences(pairs, separator=" "):
    text, spans = "", []
    for sentence, sentence_spans in pairs:
        spans += [
            (start + len(text), end + len(text), label) for start, end, label in sentence_spans
        ]
        text += sentence + separator
    return text, spans


def to_bio_tags(tokens, spans):
    covering_spans = [
        next((span for span in spans if span[0] <= start and end <= span[1]), None)
        for start, end in tokens.offsets
    ]
    starts = [start for start, _ in tokens.offsets]
    return [
        f"{'B' if span[0] == start else 'I'}-{span[2]}" if span else "O"
        for span, start in zip(covering_spans, starts, strict=True)
    ]


def test_scores_match_seqeval(model):
    rng, sentences, gold = random.Random(0), [], []
    for text, spans in samples.generate_trips(100, seed=2):
        tokens = Tokens(re.findall(r"St\.|\w+|\S", text), text)
        spans = [
            (start, end, rng.choice([label, label, "DAY"]))
            for start, end, label in spans[rng.random() < 0.2 :]
        ]
        sentences.append(tokens)
        gold.append(to_bio_tags(tokens, spans))
    predicted = [
        to_bio_tags(sentence, result.spans)
        for sentence, result in zip(sentences, model.pipe(sentences), strict=True)
    ]
    pairs = [
        ([sentence[start:end] for start, end in sentence.offsets], tags)
        for sentence, tags in zip(sentences, gold, strict=True)
    ]
    evaluation = dunnock.evaluate(model, pairs)
    assert 0.5 < evaluation.score == pytest.approx(f1_score(gold, predicted))
    assert evaluation.condition == "given tokens"
    assert dunnock.evaluate(model, pairs, raw_text=True).condition == "raw text"


def test_input_token_is_never_split(model):
    assert [span.text for span in model("this to Oslo? please").spans] == ["Oslo"]
    for tokens in (
        ["this", "to", "Oslo?", "please"],
        ["to Oslo on", "monday"],
        [" ", "to", "Lima"],
    ):
        text = Tokens(tokens)
        starts, ends = zip(*text.offsets, strict=True)
        assert all(span.start in starts and span.end in ends for span in model(text).spans)


def test_windowed_decoding_matches_a_single_pass(model, monkeypatch):
    text, _ = join_sentences(samples.generate_trips(700, seed=3))
    windowed = model(text).spans
    monkeypatch.setattr(predictor, "WINDOW", 10**6)
    single_pass = model(text).spans
    assert len(single_pass) > 500
    assert [span[:4] for span in windowed] == [span[:4] for span in single_pass]
    assert [span.score for span in windowed] == pytest.approx(
        [span.score for span in single_pass], abs=1e-3
    )


def test_documents_train_and_span_longer_than_a_window_is_not_truncated():
    def create_long_span_example(length, seed):
        rng = random.Random(seed)
        quote = " ".join(rng.choices(["la", "di", "da"], k=length))
        return f"he sang {quote} today.", [(8, 8 + len(quote), "SONG")]

    documents = [
        join_sentences(
            [*samples.generate_trips(30, seed), create_long_span_example(5 + 20 * seed, seed)], "\n"
        )
        for seed in range(10)
    ]
    model = samples.train("tag", documents, settings={"training.min_steps": 250})
    assert (
        dunnock.evaluate(model, [join_sentences(samples.generate_trips(300, 11), "\n")]).score
        > 0.95
    )
    text, spans = create_long_span_example(3 * predictor.WINDOW, 0)
    assert [span[:3] for span in model(text).spans] == spans


def test_plain_tags_cover_every_word(tmp_path):
    rng = random.Random(0)
    lexicon = {"DET": ["the", "a"], "NOUN": ["dog", "e-mail", "U.S."], "VERB": ["sees", "sent"]}
    order = ["DET", "NOUN", "NOUN", "VERB", "DET", "NOUN"]
    sentences = [
        "".join(f"{rng.choice(lexicon[tag])}\t{tag}\n" for tag in order[rng.randrange(3) :])
        for _ in range(200)
    ]
    (tmp_path / "pos.conll").write_text("\n".join(sentences))
    model = samples.train("tag", "pos.conll")
    text = "the dog e-mail sent a U.S."
    assert [span.label for span in model(text).spans] == order
    assert [span.text for span in model("zork the grue").spans] == ["zork", "the", "grue"]
    assert [span.text for span in model(Tokens(["a", "hot dog"])).spans] == ["a", "hot dog"]


def test_span_inside_a_word_is_reported_with_its_line(tmp_path, caplog):
    pairs = [
        *samples.generate_trips(),
        ("to Osloish", [(3, 7, "CITY")]),
        ("ab", [(0, 1, "DAY"), (1, 2, "DAY")]),
    ]
    samples.train("tag", samples.write_jsonl(tmp_path / "data.jsonl", "tag", pairs).name)
    assert re.search(r"widened.*'Oslo'.*data.jsonl:151", caplog.text)
    assert re.search("skipped.*'b'.*data.jsonl:152", caplog.text)


def test_a_gazetteer_finds_names_that_training_lacks(tmp_path):
    rng = random.Random(0)
    names = ["".join(rng.choices("abcdefghij", k=6)) for _ in range(800)]
    (tmp_path / "drugs.txt").write_text("\n".join(names[::2]))
    pairs = [
        (f"take {name} now", [] if i % 2 else [(5, 11, "DRUG")]) for i, name in enumerate(names)
    ]
    model = samples.train(
        "tag", pairs[:600], settings={"gazetteer": "drugs.txt", "training.min_steps": 500}
    )
    (tmp_path / "drugs.txt").unlink()
    assert dunnock.evaluate(model, pairs[600:]).score > 0.95


def test_a_result_draws_its_spans(model):
    svg = ElementTree.fromstring(model("<b> help to Oslo").svg())
    assert {"<b>", "Oslo", "CITY"} <= set(" ".join(svg.itertext()).split())


def test_data_without_spans_is_rejected():
    with pytest.raises(dunnock.DataError, match="0 labels"):
        dunnock.train("tag", [(["a", "b"], ["O", "O"])] * 3)


def test_three_rows_train():
    pairs = [("to Oslo", [(3, 7, "CITY")]), ("to Lima", [(3, 7, "CITY")]), ("to bed", [])]
    assert samples.train("tag", pairs)("to Oslo").spans[0].text == "Oslo"
