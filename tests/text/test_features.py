from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dunnock.text.counting import count_values
from dunnock.text.gazetteer import Gazetteer, compile_gazetteer, hash_kinds
from dunnock.text.hashing import KeyTable, factorize_hashes
from dunnock.text.ngrams import NgramConfig, extract_ngrams
from dunnock.text.pretokenizer import pretokenize
from dunnock.text.ranges import batch_by_length, split_windows

HASHES = st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 5), max_size=40)
LENGTHS = st.lists(st.integers(0, 50), min_size=1, max_size=30)


def extract_reference_ngrams(text):
    words, features = text.split(), []
    for word in dict.fromkeys(words):
        marked = f"#{word}#"
        features.append(("word", word))
        spans = [(a, a + n) for a in range(len(marked)) for n in (2, 3, 4) if a + n <= len(marked)]
        features += [marked[a:b] for a, b in spans]
    padded = ["^", *words, "$"]
    for gap in (1, 2):
        features += dict.fromkeys(
            (padded[i], gap, padded[i + gap]) for i in range(len(padded) - gap)
        )
    return features


@given(
    st.lists(st.lists(st.text("abc", min_size=1, max_size=6), max_size=6).map(" ".join), max_size=4)
)
def test_hashed_ngrams_match_string_ngrams_one_to_one(texts):
    expected = [ngram for text in texts for ngram in extract_reference_ngrams(text)]
    keys = extract_ngrams(texts, NgramConfig(2, 4, 2)).keys.tolist()
    assert len(set(zip(keys, expected, strict=True))) == len(set(keys)) == len(set(expected))


@given(HASHES, HASHES)
def test_key_table_lookup_matches_list_index(keys, others):
    keys, queries = sorted(set(keys)), keys + others
    indices = KeyTable.from_keys(np.array(keys, np.uint64)).find_indices(
        np.array(queries, np.uint64)
    )
    assert indices.tolist() == [keys.index(key) if key in keys else -1 for key in queries]


@given(HASHES)
def test_factorize_hashes_numbers_by_first_occurrence(values):
    order = list(dict.fromkeys(values))
    ids, first_indices = factorize_hashes(np.array(values, np.uint64))
    assert ids.tolist() == [order.index(value) for value in values]
    assert first_indices.tolist() == [values.index(value) for value in order]


@given(st.lists(LENGTHS, min_size=1, max_size=4))
def test_count_values_matches_counter(chunks):
    values, counts = count_values(map(np.array, chunks))
    assert dict(zip(values, counts, strict=True)) == Counter(
        value for chunk in chunks for value in chunk
    )


@given(LENGTHS, st.integers(1, 20))
def test_windows_tile_each_sequence(lengths, size):
    sequence_indices, starts, sizes = split_windows(np.r_[0, np.cumsum(lengths)], size)
    assert sizes.max() <= size
    assert np.array_equal(starts, sizes.cumsum() - sizes)
    assert np.bincount(sequence_indices, sizes).tolist() == lengths


@given(LENGTHS, st.integers(1, 100), st.integers(1, 8))
def test_batches_respect_size_and_token_limits(lengths, pieces, most):
    batches = batch_by_length(np.array(lengths), pieces, most)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) <= most
        assert len(batch) == 1 or len(batch) * max(lengths[i] for i in batch) <= pieces


def test_a_gazetteer_takes_the_longest_name_within_one_text():
    names = [("York", "city"), ("New York", "city"), ("New York Times", "paper")]
    matches = Gazetteer(*compile_gazetteer(names)).match_pretokens(
        pretokenize(["the new york times in New", "York"])
    )
    city, paper = 4 * hash_kinds(["city"]), 4 * hash_kinds(["paper"])
    assert matches.tolist() == [0, paper + 2, paper, paper + 1, 0, 0, city + 3]
