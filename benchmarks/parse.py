"""Parsing of raw text, compared with spaCy and UDPipe and scored by the official `udeval`."""

import gzip
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import dunnock
from benchmarks.common import (
    CACHE_DIRECTORY,
    TEMP_DIRECTORY,
    Corpus,
    compare_throughput,
    print_row,
    print_table_header,
    run_peer_job,
    train_cached_model,
    train_cached_spacy,
)
from benchmarks.process import print_command_row, write_repeated_text
from dunnock.datasets.catalogue import data_folder
from dunnock.datasets.download import locate_source
from dunnock.formats.treebank import join_paragraphs


def create_treebank(name, stem, train="train"):
    return Corpus(
        name, "parse", *(f"{name}/{stem}-{split}.conllu" for split in (train, "dev", "test"))
    )


EWT = create_treebank("ud-en-ewt", "en_ewt-ud")
VIETNAMESE = create_treebank("ud-vi-vtb", "vi-ud")
OTHER_TREEBANKS = [
    create_treebank("ud-en-ewt-r2.1", "en-ud"),
    VIETNAMESE,
    create_treebank("ud-zh-gsd-r1.4", "zh-ud"),
    create_treebank("ud-ja-gsd", "ja_gsd-ud", "train.converted"),
    create_treebank("ud-fr-sequoia", "fr_sequoia-ud"),
]
METRICS = ("Words", "Sentences", "UPOS", "UFeats", "Lemmas", "UAS", "LAS")
NEW_GENRE = "email"


def get_source_path(source):
    """The Japanese training file is not in the catalogue: put it in the data directory."""
    return (
        Path(locate_source(source)) if "converted" not in source else data_folder() / f"{source}.gz"
    )


def read_source(source):
    path = get_source_path(source)
    return (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()


def read_paragraphs(corpus, source):
    return [doc.text for _, doc in join_paragraphs(corpus.read_examples(source))]


def train_cached_parser(name, train, dev, settings=None):
    return dunnock.load(train_cached_model(name, "parse", train, dev=dev, settings=settings))


def load_parser(corpus, variant="", settings=None):
    if corpus == EWT and not variant:
        return dunnock.load("en")
    return train_cached_parser(
        corpus.name + variant, get_source_path(corpus.train), corpus.dev, settings
    )


def train_spacy_model(steps=None):
    return train_cached_spacy(
        EWT.name, "train_parser", read_source(EWT.train), read_source(EWT.dev), steps
    )


def run_udeval(gold, system):
    (TEMP_DIRECTORY / "gold.conllu").write_text(gold)
    (TEMP_DIRECTORY / "system.conllu").write_text(system)
    command = [Path(sys.executable).with_name("udeval"), "-v", "gold.conllu", "system.conllu"]
    process = subprocess.run(
        command, cwd=TEMP_DIRECTORY, stdout=subprocess.PIPE, text=True, check=True
    )
    cells = [line.split("|") for line in process.stdout.splitlines()[2:]]
    return {name.strip(): float(f1) for name, _, _, f1, *_ in cells}


def score_parser(model, corpus, source):
    docs = model.pipe(read_paragraphs(corpus, source))
    return run_udeval(
        read_source(source), "".join(doc.conllu(str(index)) for index, doc in enumerate(docs))
    )


def score_spacy(source):
    return run_udeval(
        read_source(source),
        run_peer_job(
            "spacy", "parse", model=train_spacy_model(), texts=read_paragraphs(EWT, source)
        ),
    )


def benchmark_accuracy():
    print_table_header("Treebank", *METRICS)
    for corpus in (*OTHER_TREEBANKS, EWT):
        scores = score_parser(load_parser(corpus), corpus, corpus.test)
        print_row(f"`{corpus.name}`", *(f"{scores[name]:.1f}" for name in METRICS))
    forms = re.compile(r"^([\d-]+\t[^\t]*|# text = .*)", re.M)
    lowercase_path = TEMP_DIRECTORY / "lower.conllu"
    lowercase_path.write_text(forms.sub(lambda match: match[0].lower(), read_source(EWT.test)))
    scores = score_parser(load_parser(EWT), EWT, str(lowercase_path))
    print_row("The same, in lower case", *(f"{scores[name]:.1f}" for name in METRICS))
    scores = score_spacy(EWT.test)
    print_row(f"spaCy on `{EWT.name}`", *(f"{scores[name]:.1f}" for name in METRICS))


def benchmark_variants():
    """Ablations of the default settings, scored on dev."""
    print_table_header("Treebank", "Variant", "Words", "Sentences", "LAS")
    pipeline, cnn = {"parser.joint": False}, {"encoder.layer": "cnn", "encoder.depth": 5}
    for corpus in OTHER_TREEBANKS:
        models = {
            "joint": load_parser(corpus),
            "pipeline": load_parser(corpus, "-pipeline", pipeline),
        }
        models |= {"CNN": load_parser(corpus, "-cnn", cnn)} if corpus == OTHER_TREEBANKS[0] else {}
        for name, model in models.items():
            scores = score_parser(model, corpus, corpus.dev)
            print_row(
                f"`{corpus.name}`",
                name,
                *(f"{scores[metric]:.1f}" for metric in ("Words", "Sentences", "LAS")),
            )


def write_genre_files(split):
    """Write EWT's `split` as two files: the four base genres, and `NEW_GENRE`."""
    paths = [TEMP_DIRECTORY / f"{genre_group}-{split}.conllu" for genre_group in ("old", "new")]
    documents = re.split(r"(?=# newdoc id)", read_source(getattr(EWT, split)))
    for path, expects_new in zip(paths, (False, True), strict=True):
        is_new = (document.startswith(f"# newdoc id = {NEW_GENRE}") for document in documents)
        path.write_text(
            "".join(
                document
                for document, new in zip(documents, is_new, strict=True)
                if new == expects_new
            )
        )
    return paths


def benchmark_adaptation():
    (old, new), (old_dev, new_dev), tests = map(write_genre_files, ("train", "dev", "test"))
    base = train_cached_parser("four-genres", old, old_dev)
    print_table_header("Model", "LAS, the four old genres", f"LAS, {NEW_GENRE}")
    fine_tuning_options = {"dev": new_dev, "from_model": base, "runs": TEMP_DIRECTORY, "threads": 1}
    for name, create_model in (
        ("Trained on four genres", lambda: base),
        ("`--from`", lambda: dunnock.train("parse", new, **fine_tuning_options)),
        (
            "`--from --rehearse`",
            lambda: dunnock.train("parse", new, rehearse=old, **fine_tuning_options),
        ),
    ):
        model = create_model()
        print_row(name, *(f"{score_parser(model, EWT, str(test))['LAS']:.1f}" for test in tests))


def benchmark_training_time():
    """Compare spaCy's time to its best checkpoint with a full dunnock run on one CPU thread."""
    history = json.loads((train_spacy_model().parent / "history.json").read_text())
    seconds, _ = max(history, key=lambda entry: entry[1])
    start, cpu_settings = time.monotonic(), {"training.device": "cpu", "training.evaluations": 1}
    model = dunnock.train(
        "parse",
        EWT.train,
        dev=EWT.dev,
        minutes=2,
        settings=cpu_settings,
        runs=TEMP_DIRECTORY,
        threads=1,
    )
    print_table_header("", "Seconds", "Dev LAS")
    print_row(
        "dunnock, `--minutes 2`",
        f"{time.monotonic() - start:.0f}",
        f"{score_parser(model, EWT, EWT.dev)['LAS']:.1f}",
    )
    print_row("spaCy", f"{seconds:.0f}", f"{score_spacy(EWT.dev)['LAS']:.1f}")


def train_udpipe_model():
    if not (path := CACHE_DIRECTORY / "ewt.udpipe").exists():
        run_peer_job("udpipe", "train", train=read_source(EWT.train), model=path)
    return path


def benchmark_speed():
    models = {"dunnock": "en", "spacy": train_spacy_model(), "udpipe": train_udpipe_model()}
    sentences = EWT.read_examples(EWT.test)
    print_table_header("Texts", "dunnock", "spaCy", "UDPipe", "Ratio to spaCy")
    for name, texts, mode in (
        ("Paragraphs, batched", read_paragraphs(EWT, EWT.test), "batched"),
        ("Sentences, single call", [example.text for example in sentences[:500]], "single call"),
    ):
        words_per_text = sum(
            len(example.doc) for example in sentences[: 500 if mode == "single call" else None]
        ) / len(texts)
        speeds = compare_throughput(models, texts)[mode]
        print_row(
            name,
            *(f"{speed * words_per_text:,.0f}" for speed in speeds),
            f"{speeds[0] / speeds[1]:.1f}x",
        )


def benchmark_threads_and_conllu():
    texts, option_sets = read_paragraphs(EWT, EWT.test) * 5, ({}, {"threads": 2}, {"conllu": True})
    rounds = [
        [
            run_peer_job("dunnock", "time", model="en", texts=texts, **options)["batched"]
            for options in option_sets
        ]
        for _ in range(4)
    ]
    one_thread_rate, two_thread_rate, conllu_rate = map(max, zip(*rounds, strict=True))
    print(
        f"A second thread: {two_thread_rate / one_thread_rate:.2f}x. Writing CoNLL-U adds "
        f"{one_thread_rate / conllu_rate - 1:.0%}."
    )


def benchmark_commands():
    print_table_header("Command", "Seconds", "Peak MB")
    predict = "predict", "en", "--text", "My card has not arrived."
    print_command_row("First prediction", *predict, repeats=5)
    print_command_row("The same, cold cache", *predict, cold_cache=True)
    text = write_repeated_text("text.txt", " ".join(read_paragraphs(EWT, EWT.test)) + " ", 50)
    print_command_row("One text of 50 MB, to CoNLL-U", "predict", "en", text, "--format", "conllu")
