import numpy as np
import pytest

from dunnock.tasks.translate.alignment import BLOCK_SIZE, find_misaligned_ranges


def sample_log_lengths(pair_count, seed=0):
    rng = np.random.default_rng(seed)
    content_lengths = rng.normal(4.2, 0.4, (pair_count, 1))
    return np.log(np.exp(content_lengths + rng.normal(0, 0.1, (pair_count, 2))).round())


@pytest.mark.parametrize("pair_count", [1, 8, 12, 40, 120, 3000, 30_000])
def test_aligned_corpora_have_no_ranges(pair_count):
    lengths = sample_log_lengths(pair_count)
    assert not find_misaligned_ranges(lengths)
    assert not find_misaligned_ranges(np.ones_like(lengths))


def test_outliers_and_sorting_by_length_are_not_misalignment():
    lengths = sample_log_lengths(3000)
    lengths[100::400] = 9, 2
    lengths[1000:2500] = lengths[1000:2500][lengths[1000:2500, 0].argsort()]
    assert not find_misaligned_ranges(lengths)


@pytest.mark.parametrize("offset", [1, -1, 7])
@pytest.mark.parametrize(
    ("pair_count", "start", "end"), [(40, 0, 40), (3000, 0, 3000), (3000, 1234, 1334)]
)
def test_a_shift_is_located(pair_count, start, end, offset):
    lengths = sample_log_lengths(pair_count)
    lengths[start:end, 1] = np.roll(lengths[start:end, 1], offset)
    (misaligned,) = find_misaligned_ranges(lengths)
    assert misaligned.offset == offset
    assert misaligned[:2] == pytest.approx((start, end), abs=BLOCK_SIZE)


def test_a_shuffled_range_is_located():
    lengths = sample_log_lengths(3000)
    np.random.default_rng(1).shuffle(lengths[500:900, 1])
    assert find_misaligned_ranges(lengths) == [(500, 900, 0)]
