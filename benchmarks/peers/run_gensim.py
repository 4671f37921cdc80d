"""gensim, with `corpus_file` input, which is its fastest mode."""

from time import perf_counter

from gensim.models import FastText, KeyedVectors, Word2Vec
from protocol import dispatch_job, measure_best_time, measure_throughput

METHODS = {
    "skipgram": (Word2Vec, {"sg": 1}),
    "cbow": (Word2Vec, {"sg": 0}),
    "subword": (FastText, {"sg": 1, "alpha": 0.05, "sample": 1e-4}),
}


def train_vectors(corpus, preset, epochs, threads, output):
    model_class, settings = METHODS[preset]
    start_time = perf_counter()
    model = model_class(corpus_file=corpus, epochs=epochs, workers=threads, **settings)
    seconds = perf_counter() - start_time
    model.wv.save_word2vec_format(output, binary=True)
    return seconds


def find_neighbours(file, words):
    """Return the seconds for all the `words`, and each one's ten neighbours."""
    keyed_vectors = KeyedVectors.load_word2vec_format(file, binary=True)
    neighbour_lists = [[word for word, _ in keyed_vectors.most_similar(query)] for query in words]
    return measure_best_time(
        lambda: [keyed_vectors.most_similar(query) for query in words], 0
    ), neighbour_lists


def measure_speed(model, texts):
    """Time mean vectors of texts, which are lower-cased and tokenized outside the timing."""
    mean = KeyedVectors.load_word2vec_format(model, binary=True).get_mean_vector
    token_lists = [text.lower().split() for text in texts]
    return measure_throughput(
        token_lists, predict_batch=lambda batch: list(map(mean, batch)), predict_one=mean
    )


def score_vectors(file, pairs, analogies):
    keyed_vectors = KeyedVectors.load_word2vec_format(file, binary=True)
    correlations = [keyed_vectors.evaluate_word_pairs(path)[1][0] for path in pairs]
    return [*correlations, keyed_vectors.evaluate_word_analogies(analogies)[0]]


def copy_vectors(file, output, binary, no_header):
    """Read a file, and write it again in the same format."""
    keyed_vectors = KeyedVectors.load_word2vec_format(file, binary=binary, no_header=no_header)
    keyed_vectors.save_word2vec_format(output, binary=binary, write_header=not no_header)


dispatch_job(
    time=measure_speed,
    vectors=train_vectors,
    neighbours=find_neighbours,
    score=score_vectors,
    copy=copy_vectors,
)
