"""Unsupervised test of whether an alignment succeeded.

Self-learning finds close matches for all words from any initialization, even among random vectors.
Their similarity is therefore meaningful only relative to what random initializations reach on the
same words.
"""

from typing import NamedTuple

MIN_GAIN = 0.06
"""Separates the gains of wrong and correct maps on small corpora. Large corpora gain far more."""
EARLY_STOP_GAIN = 0.09
"""At this gain, the genetic search is skipped."""
MIN_WORDS = 100
"""With fewer words, a large gain may be due to chance."""


class Verdict(NamedTuple):
    closeness: float
    """The mean cosine of frequent words with their nearest cross-lingual neighbours."""
    by_chance: float
    """`closeness` after self-learning from a random initialization."""
    words: int
    """The size of the smaller vocabulary."""

    @property
    def gain(self) -> float:
        """The fraction of the gap between `by_chance` and a perfect fit that `closeness` covers."""
        return (self.closeness - self.by_chance) / max(1 - self.by_chance, 0.01)

    @property
    def succeeded(self) -> bool:
        return self.gain >= MIN_GAIN and self.words >= MIN_WORDS
