"""fastText. Its input is lower-cased and tokenized in advance, outside the timing."""

import re
from pathlib import Path
from time import perf_counter

import fasttext
from protocol import dispatch_job, measure_throughput


def preprocess_texts(texts):
    return [" ".join(re.findall(r"\w+|[^\w\s]", text.lower())) for text in texts]


def train(texts, labels, epochs, model, test):
    lines = (
        f"__label__{label} {text}\n"
        for text, (label,) in zip(preprocess_texts(texts), labels, strict=True)
    )
    data = Path(f"{model}.txt")
    data.write_text("".join(lines))
    classifier = fasttext.train_supervised(
        str(data), wordNgrams=2, lr=0.7, epoch=epochs, thread=1, verbose=0
    )
    classifier.save_model(model)
    return [
        label.removeprefix("__label__")
        for (label,) in classifier.predict(preprocess_texts(test))[0]
    ]


def measure_speed(model, texts):
    model = fasttext.load_model(model)
    return measure_throughput(
        preprocess_texts(texts), predict_batch=model.predict, predict_one=model.predict
    )


def train_vectors(corpus, preset, epochs, threads, output):
    """Return the training seconds. Presets without n-grams use gensim's hyperparameters."""
    gensim_settings = {"model": preset, "maxn": 0, "bucket": 0, "lr": 0.025, "t": 1e-3}
    settings = {} if preset == "subword" else gensim_settings
    start_time = perf_counter()
    model = fasttext.train_unsupervised(corpus, epoch=epochs, thread=threads, verbose=0, **settings)
    seconds = perf_counter() - start_time
    with Path(output).open("wb") as stream:
        stream.write(b"%d %d\n" % (len(model.words), model.get_dimension()))
        stream.writelines(
            b"%b %b\n" % (word.encode(), model[word].tobytes()) for word in model.words
        )
    return seconds


dispatch_job(train=train, time=measure_speed, vectors=train_vectors)
