"""Synthetic data that tiny models learn in a second, and helpers to train and run them."""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np

import dunnock
from dunnock.formats.options import ReadOptions
from dunnock.tasks.task import TASKS

EXAMPLES = Path(__file__).parent.parent / "examples"
_TEMP_DIRECTORY = tempfile.TemporaryDirectory()

EDGE_CASE_TEXTS = [
    *("", "   ", "good\nfilm", "🙂🙂", "zzyzx qwxz", "a\x00b", "to Oslo \ud800", "\u0301"),
    *("  to \u200c New  York.", "🙂🙂 to Rome.", "to Ha\u0300 No\u0323\u0302i", "a\u2028b\x85c"),
    *("<script>alert(1)</script>", "=1+1", ".".join(map(str, range(60)))),
]
TOPICS = {
    "billing": ["invoice", "refund", "charge", "payment", "receipt"],
    "delivery": ["parcel", "courier", "tracking", "package", "shipment"],
    "login": ["password", "username", "locked", "account", "captcha"],
}
FILLER = [
    "my",
    "the",
    "is",
    "not",
    "please",
    "help",
    "with",
    "a",
    "about",
    "today",
    "again",
    "why",
    "still",
    "this",
    "very",
    "bad",
    "good",
]
CITIES = ["Oslo", "Lima", "New York", "Hà Nội", "Cape Town", "Rome", "St. Louis"]
DAYS = ["monday", "tuesday", "next friday", "3 May"]

_TRAINING = {"refit_below": 0, "training.evaluations": 2, "training.precision": "float32"}
_NETWORK = {
    "embedding.width": 32,
    "encoder.width": 32,
    "training.epochs": 1,
    "training.min_steps": 120,
    "training.batch_pieces": 200,
    "training.learning_rate": 0.01,
    "training.embedding_rate": 0.05,
}


def generate_tickets(count=150, seed=0):
    rng = random.Random(seed)
    pairs = []
    for _ in range(count):
        label = rng.choice(sorted(TOPICS))
        words = [*rng.sample(FILLER, rng.randint(2, 7)), *rng.sample(TOPICS[label], 2)]
        rng.shuffle(words)
        pairs.append((" ".join(words), label))
    return pairs


def generate_trips(count=150, seed=0):
    rng = random.Random(seed)
    pairs = []
    for _ in range(count):
        text, spans = " ".join(rng.sample(FILLER, rng.randint(1, 4))), []
        parts = [("to", CITIES, "CITY"), ("on", DAYS, "DAY")]
        for word, names, label in rng.sample(parts, rng.randint(0, 2)):
            name = rng.choice(names)
            text += f" {word} {name}"
            spans.append((len(text) - len(name), len(text), label))
        pairs.append((text + rng.choice([".", " please", "?", ""]), spans))
    return pairs


def _generate_sentence(rng):
    """Return rows of (form, lemma, UPOS, head, relation).

    "de le" is the multiword token "du", and a trailing "who ..." is non-projective.
    """
    noun, verb = rng.choice(["dog", "cat", "ice cream", "e-mail"]), rng.choice(["sleep", "sing"])
    article = rng.choice(["The", "A"])
    rows = [(article, article.lower(), "DET", 2, "det"), (noun, noun, "NOUN", 3, "nsubj")]
    rows.append((f"{verb}s", verb, "VERB", 0, "root"))
    other_noun, other_verb = rng.choice(["dog", "cat"]), rng.choice(["sleep", "sing"])
    endings = [
        [],
        [
            ("de", "de", "ADP", 6, "case"),
            ("le", "le", "DET", 6, "det"),
            (f"{other_noun}s", other_noun, "NOUN", 3, "obl"),
        ],
        [("who", "who", "PRON", 5, "nsubj"), (f"{other_verb}s", other_verb, "VERB", 2, "acl")],
    ]
    return [*rows, *rng.choice(endings), (rng.choice(".!"), "_", "PUNCT", 3, "punct")]


def write_treebank(count=150, seed=0):
    rng, lines = random.Random(seed), []
    for rows in (_generate_sentence(rng) for _ in range(count)):
        for token_id, (form, lemma, upos, head, relation) in enumerate(rows, 1):
            lines += [f"{token_id}-{token_id + 1}\tdu" + "\t_" * 8] * (form == "de")
            misc = "SpaceAfter=No" if token_id == len(rows) - 1 else "_"
            lines.append(
                f"{token_id}\t{form}\t{lemma}\t{upos}\t_\t_\t{head}\t{relation}\t_\t{misc}"
            )
        lines.append("")
    path = Path(_TEMP_DIRECTORY.name) / f"made-up-{count}-{seed}.conllu"
    path.write_text("\n".join(lines) + "\n")
    return path


def read_treebank(path):
    return TASKS["parse"]().read(path, ReadOptions(), None).examples


WORDS = dict(zip(FILLER, (word.upper()[::-1] for word in FILLER), strict=True))


def generate_phrases(count=300, seed=0):
    """Return pairs whose target spells each source word backwards in capitals."""
    rng = random.Random(seed)
    sentences = [rng.sample(FILLER[:10], rng.randint(4, 6)) for _ in range(count)]
    return [(" ".join(words) + ".", " ".join(map(WORDS.get, words)) + "!") for words in sentences]


def generate_cognates(count=300, seed=0):
    """Return pairs in two synthetic languages of 110 words, identifiable only by bigrams."""
    grammar, rng = random.Random(0), random.Random(seed)
    words = grammar.sample([a + b + c for a in "bdfgkmpstv" for b in "aeiu" for c in "lnr"], 110)
    followers = {word: [words[i - 1], *grammar.sample(words, 2)] for i, word in enumerate(words)}
    pairs = []
    for _ in range(count):
        sentence = [rng.choice(words)]
        for _ in range(rng.randint(3, 5)):
            sentence.append(rng.choice(followers[sentence[-1]]))
        pairs.append((" ".join(sentence) + ".", "o ".join(sentence) + "o."))
    return pairs


def generate_monolingual_texts(count=1200):
    """Return a non-parallel corpus in each language of `generate_cognates`."""
    return [[pair[side] for pair in generate_cognates(count, seed=2 + side)] for side in (0, 1)]


def generate_lm_texts(count=300, seed=0):
    """Return texts of eight tokens with the end token: one 3-way and two 5-way random choices."""
    rng = random.Random(seed)
    topics = [rng.choice(sorted(TOPICS)) for _ in range(count)]
    return [
        {
            "text": f"my {rng.choice(TOPICS[topic])} and {rng.choice(TOPICS[topic])} "
            f"are about {topic}"
        }
        for topic in topics
    ]


def generate_topic_texts(count=300, seed=0):
    """Return lines of one topic plus a random word, since GloVe ignores zero co-occurrences."""
    rng, all_words = random.Random(seed), [*FILLER[:3], *TOPIC_WORDS]
    topics = [TOPICS[rng.choice(sorted(TOPICS))] for _ in range(count)]
    return [
        {"text": " ".join([rng.choice(all_words), *rng.choices(topic_words, k=5)])}
        for topic_words in topics
    ]


def generate_corrections(count=300, seed=0):
    """Return pairs for sentences such as "My parcel is very good."; two in three have an error."""
    rng, pairs = random.Random(seed), []
    for _ in range(count):
        choices = (
            ["My", "The"],
            TOPICS[rng.choice(sorted(TOPICS))],
            ["is"],
            ["very", "not", "still"],
        )
        correct = " ".join(map(rng.choice, (*choices, ["good.", "bad."])))
        incorrect = [
            correct.lower(),
            *(correct.replace(" is ", x) for x in (" ", " is a ", " this ")),
        ]
        pairs.append((rng.choice([*incorrect, correct, correct]), correct))
    return pairs


MIN_PERPLEXITY = (3 * 5 * 5) ** (1 / 8)
LABELLING = {"classify": generate_tickets, "tag": generate_trips, "parse": write_treebank}
NETWORKS = LABELLING | {
    "translate": generate_phrases,
    "lm": generate_lm_texts,
    "correct": generate_corrections,
}
DATA = NETWORKS | {"vectors": generate_topic_texts}
TOPIC_WORDS = {word: topic for topic, words in TOPICS.items() for word in words}


def compute_test_score(model):
    """Return a score that is near 1 if the model has learned its synthetic data."""
    # The fraction of nearest neighbours with the same topic.
    if model.task == "vectors":
        neighbours = {
            x: [y for y, _ in model.neighbours(x, 30) if y in TOPIC_WORDS] for x in TOPIC_WORDS
        }
        return fmean(
            TOPIC_WORDS[x] == TOPIC_WORDS[y] for x in neighbours for y in neighbours[x][:4]
        )
    data = generate_cognates if model.file.manifest.preset == "unsupervised" else DATA[model.task]
    score = dunnock.evaluate(model, data(100, seed=1)).score
    return MIN_PERPLEXITY / score if model.task == "lm" else score


def generate_texts(task, count, seed):
    data = DATA[task](count, seed)
    if task == "parse":
        return [example.text for example in read_treebank(data)]
    return [item["text"] if isinstance(item, dict) else item[0] for item in data]


def write_data_file(task):
    return (
        write_treebank() if task == "parse" else write_jsonl(Path("data.jsonl"), task, DATA[task]())
    )


def assert_valid_result(result, text):
    """Assert exact offsets, scores in [0, 1], and parse trees that cover the text."""
    assert result.text == text
    if isinstance(result, dunnock.Doc):
        for sentence in result.sents:
            (root,) = (token for token in sentence if token.head == token)
            assert root.subtree == list(sentence)
            assert [token.dep == "root" for token in sentence] == [t == root for t in sentence]
        spans = sorted({(token.start, token.end) for token in result})
        assert all(a < b <= c for (a, b), (c, _) in pairwise([*spans, (len(text), 0)]))
        covered = "".join(text[start:end] for start, end in spans)
        assert re.sub("[^!-~]", "", covered) == re.sub("[^!-~]", "", text)
        return
    if hasattr(result, "edits"):
        for start, end, replacement, _ in result.edits[::-1]:
            assert start < end and replacement not in ("", text[start:end])  # noqa: PT018
            text = text[:start] + replacement + text[end:]
        assert text == result.corrected
        return
    if hasattr(result, "vector"):
        assert np.isfinite(result.vector).all()
        return
    if hasattr(result, "log_prob"):
        assert result.log_prob <= 0 < 1 <= result.perplexity
        return
    end = 0
    for span in getattr(result, "spans", []):
        assert end <= span.start < span.end <= len(text)
        assert span.text == text[span.start : span.end] == span.text.strip()
        end = span.end
    assert all(0 <= prediction.score <= 1 for prediction in getattr(result, "spans", [result]))


_DECODER = {
    "vocabulary.least_count": 5,
    "decoder.width": 48,
    "decoder.depth": 1,
    "decoder.heads": 2,
    "decoder.dropout": 0,
    "embedding.width": 48,
    "embedding.dropout": 0,
    "embedding.word_dropout": 0,
    "held_out": 0.1,
    "training.epochs": 1,
    "training.min_steps": 100,
    "training.batch_pieces": 200,
    "training.learning_rate": 0.02,
}
_PAIRS = {"encoder.width": 48, "encoder.depth": 1, "encoder.dropout": 0, "training.min_steps": 200}


@cache
def get_language_model_path():
    directory = Path(_TEMP_DIRECTORY.name)
    raw = [text for task in LABELLING for text in generate_texts(task, 150, seed=7)]
    train("lm", [{"text": x} for x in raw], preset="elmo", output=directory / "lm.dunnock")
    return str(directory / "lm.dunnock")


def get_tiny_settings(task, preset="fast"):
    if task == "vectors":
        return {"width": 16, "sample": 0, "training.epochs": 30}
    if task == "correct":
        encoder = _get_encoder_settings("best") | {
            "pretrained.tuned": 1.0,
            "training.learning_rate": 0.01,
        }
        return _TRAINING | _DECODER | encoder | {"training.min_steps": 200}
    if preset == "unsupervised":
        start = {"unsupervised.vector_width": 16, "unsupervised.shuffling": 0, "held_out": 0.01}
        return get_tiny_settings(task) | start | {"training.min_steps": 300}
    if task not in LABELLING:
        deeper = {"decoder.depth": 2} if preset == "convs2s" else {}
        return _TRAINING | _DECODER | (_PAIRS | deeper if task == "translate" else {"joining": 0})
    is_linear = task == "classify" and preset in ("fast", "bow", "embed")
    parser = (
        {"parser.hidden": 32, "encoder.depth": 1, "training.min_steps": 200}
        if task == "parse"
        else {}
    )
    return (
        _TRAINING
        | ({"training.min_steps": 60} if is_linear else _NETWORK)
        | parser
        | _get_encoder_settings(preset)
    )


def _get_encoder_settings(preset):
    if preset == "elmo":
        return {"pretrained.model": get_language_model_path(), "pretrained.learning_rate": 3e-4}
    if preset not in ("best", "embed"):
        return {}
    import encoders

    if preset == "embed":
        return {"vectors.encoder": encoders.get_model_directory()}
    return {
        "pretrained.model": encoders.get_model_directory(),
        "pretrained.learning_rate": 2e-4,
        "held_out": 0.1,
    }


def train(task, data=None, *, preset="fast", settings=(), **options):
    default_data = generate_monolingual_texts() if preset == "unsupervised" else [DATA[task]()]
    data = default_data if data is None else [data]
    settings = get_tiny_settings(task, preset) | dict(settings)
    return dunnock.train(task, *data, preset=preset, settings=settings, threads=1, **options)


def to_set_flags(settings):
    return [
        part for key, value in settings.items() for part in ("--set", f"{key}={json.dumps(value)}")
    ]


def write_jsonl(path, task, pairs):
    key = {"classify": "label", "tag": "spans", "translate": "target", "correct": "target"}.get(
        task
    )
    records = [{"text": text, key: target} for text, target in pairs] if key else pairs
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def run_python(code, *arguments, **environment):
    """Run `code` in a new process, and return what it printed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert process.returncode == 0, process.stderr
    return process.stdout
