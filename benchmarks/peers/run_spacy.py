"""spaCy from its `efficiency` config: the entity recognizer alone, or the parsing pipeline."""

import json
import time
from pathlib import Path

import spacy
from protocol import dispatch_job, measure_best_time, measure_throughput
from spacy.cli.init_config import init_config
from spacy.cli.train import train as run_training
from spacy.tokens import Doc, DocBin
from spacy.training.converters import conllu_to_docs

BATCH_SIZES = (4, 64)
SENTENCES_PER_DOC = 10  # As spaCy's own converter advises.


def save_docs(sentences, path):
    vocab, docs = spacy.blank("en").vocab, []
    for words, spans in sentences:
        docs.append(doc := Doc(vocab, words))
        doc.ents = [doc.char_span(*span) for span in spans]
    starts = range(0, len(docs), SENTENCES_PER_DOC)
    DocBin(
        docs=[Doc.from_docs(docs[start : start + SENTENCES_PER_DOC]) for start in starts]
    ).to_disk(path)


def fit(directory, pipeline, steps):
    """Train on train.spacy in `directory`, and return the seconds taken.

    history.json gets (seconds, dev LAS) for each evaluation.
    """
    config = init_config(lang="en", pipeline=pipeline, optimize="efficiency")
    config["training"]["logger"] = {"@loggers": "timed.v1"}
    config["training"]["max_steps"] = steps or config["training"]["max_steps"]
    config.to_disk(directory / "config.cfg")
    history, start = [], time.monotonic()

    def log_step(info):
        if info:
            history.append((time.monotonic() - start, info["other_scores"].get("dep_las")))
            (directory / "history.json").write_text(json.dumps(history))

    spacy.registry.loggers("timed.v1")(lambda: lambda *_: (log_step, lambda: None))
    paths = {f"paths.{split}": str(directory / f"{split}.spacy") for split in ("train", "dev")}
    run_training(directory / "config.cfg", directory, overrides=paths)
    return time.monotonic() - start


def train(train, dev, directory, steps):
    (directory := Path(directory)).mkdir(parents=True, exist_ok=True)
    save_docs(train, directory / "train.spacy")
    save_docs(dev, directory / "dev.spacy")
    return fit(directory, ["ner"], steps)


def train_parser(train, dev, directory, steps):
    """`train` and `dev` are CoNLL-U."""
    (directory := Path(directory)).mkdir(parents=True, exist_ok=True)
    for split, conllu in (("train", train), ("dev", dev)):
        docs = conllu_to_docs(conllu, n_sents=SENTENCES_PER_DOC, no_print=True)
        DocBin(docs=docs).to_disk(directory / f"{split}.spacy")
    return fit(directory, ["morphologizer", "trainable_lemmatizer", "parser"], steps)


def parse_texts(model, texts):
    """Return CoNLL-U for raw `texts`."""
    lines = []
    for sentence in (span for doc in spacy.load(model).pipe(texts) for span in doc.sents):
        words = [token for token in sentence if not token.is_space]
        word_ids = {token.i: word_id for word_id, token in enumerate(words, 1)}
        root = word_ids.get(sentence.root.i, 1)
        for word_id, token in enumerate(words, 1):
            head, label = (
                (0, "root") if word_id == root else (word_ids.get(token.head.i, root), token.dep_)
            )
            cells = (
                word_id,
                token.text,
                token.lemma_,
                token.pos_,
                "_",
                str(token.morph),
                head,
                label,
                "_",
                "_",
            )
            lines.append("\t".join(str(cell) or "_" for cell in cells))
        lines += [""] if words else []
    return "\n".join(lines) + "\n"


def predict_spans(model, sentences):
    nlp = spacy.load(model)
    docs = nlp.pipe(Doc(nlp.vocab, words) for words, _ in sentences)
    return [
        [(entity.start_char, entity.end_char, entity.label_) for entity in doc.ents] for doc in docs
    ]


def measure_speed(model, texts):
    """Measure throughput at the fastest of `BATCH_SIZES`."""
    nlp = spacy.load(model)
    seconds_by_size = {
        batch_size: measure_best_time(
            lambda batch_size=batch_size: list(nlp.pipe(texts[:150], batch_size=batch_size)), 0
        )
        for batch_size in BATCH_SIZES
    }
    size = min(seconds_by_size, key=seconds_by_size.get)
    return measure_throughput(
        texts,
        predict_batch=lambda batch: [doc.ents for doc in nlp.pipe(batch, batch_size=size)],
        predict_one=nlp,
    )


dispatch_job(
    train=train,
    train_parser=train_parser,
    parse=parse_texts,
    spans=predict_spans,
    time=measure_speed,
)
