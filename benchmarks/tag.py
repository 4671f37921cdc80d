"""Named entity recognition, compared with spaCy."""

from itertools import groupby

from benchmarks.common import (
    Corpus,
    compare_throughput,
    evaluate_on_test,
    format_mean_and_range,
    print_row,
    print_table_header,
    run_peer_job,
    train_cached_spacy,
    train_temporary_model,
)
from benchmarks.presets import compare_presets

CONLL = Corpus(
    "CoNLL-2003", "tag", "conll2003/eng.train", "conll2003/eng.testa", "conll2003/eng.testb"
)
WNUT = Corpus(
    "WNUT17",
    "tag",
    "wnut17/wnut17train.conll",
    "wnut17/emerging.dev.conll",
    "wnut17/emerging.test.annotated",
)
WEB_TEXT = "uner-en-ewt/en_ewt-ud-test.iob2"
SEEDS = range(3)


def read_sentences(corpus, split):
    return [
        ([example.text[start:end] for start, end in example.text.offsets], example.spans)
        for example in corpus.read_examples(split)
    ]


def train_spacy_model(corpus, steps=None):
    train, dev = (read_sentences(corpus, split) for split in (corpus.train, corpus.dev))
    return train_cached_spacy(corpus.name, "train", train, dev, steps)


def compute_spacy_f1(corpus):
    test = read_sentences(corpus, corpus.test)
    predictions = run_peer_job("spacy", "spans", model=train_spacy_model(corpus), sentences=test)
    predicted = {(index, *span) for index, spans in enumerate(predictions) for span in spans}
    gold = {(index, *span) for index, (_, spans) in enumerate(test) for span in spans}
    return 2 * len(predicted & gold) / (len(predicted) + len(gold))


def benchmark_accuracy():
    print_table_header(
        "Data", "Gold tokens", "Raw text", "spaCy, gold tokens", "Calibration error", "File"
    )
    for corpus in (CONLL, WNUT):
        with_gold_tokens, with_raw_text = (
            [evaluate_on_test(corpus, seed=seed, raw_text=raw_text) for seed in SEEDS]
            for raw_text in (False, True)
        )
        print_row(
            corpus.name,
            *(
                format_mean_and_range(evaluation.score for evaluation in runs)
                for runs in (with_gold_tokens, with_raw_text)
            ),
            f"{100 * compute_spacy_f1(corpus):.1f}",
            f"{100 * with_gold_tokens[0].scores['calibration_error']:.1f}",
            f"{train_temporary_model(corpus, 'fast', 0).stat().st_size / 1e6:.1f} MB",
        )


def benchmark_speed():
    news = CONLL.read_examples(CONLL.test)
    documents = [
        "\n".join(example.text for example in group)
        for _, group in groupby(news, lambda example: example.group)
    ]
    models = {"dunnock": train_temporary_model(CONLL, "fast", 0), "spacy": train_spacy_model(CONLL)}
    print_table_header("Texts", "Mode", "dunnock", "spaCy", "Ratio")
    for name, texts in (
        ("CoNLL-2003 sentences", [example.text for example in news]),
        ("CoNLL-2003 documents", documents),
        ("Web sentences", [example.text for example in CONLL.read_examples(WEB_TEXT)]),
    ):
        for mode, (rate, peer_rate) in compare_throughput(models, texts).items():
            timed_texts = texts if mode == "batched" else texts[:500]
            words_per_text = sum(len(text.split()) for text in timed_texts) / len(timed_texts)
            print_row(
                name,
                mode,
                f"{rate * words_per_text:,.0f}",
                f"{peer_rate * words_per_text:,.0f}",
                f"{rate / peer_rate:.1f}x",
            )


def benchmark_presets():
    compare_presets([CONLL], ["ma-hovy"])
