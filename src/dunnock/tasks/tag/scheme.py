"""BIOES encoding of spans. Tag 0 is outside; each label has begin, inside, end and single tags."""

import numpy as np

from dunnock.core.arrays import Ints, Mask

OUTSIDE = 0
BEGIN, INSIDE, END, SINGLE = range(4)


class BioesScheme:
    def __init__(self, label_count: int) -> None:
        roles = np.r_[-1, np.tile(np.arange(4), label_count)]
        self.tag_labels = np.r_[-1, np.repeat(np.arange(label_count), 4)]
        self.starts_span = np.isin(roles, (BEGIN, SINGLE))
        self.ends_span = np.isin(roles, (END, SINGLE))
        self.continues_span = np.isin(roles, (INSIDE, END))
        self.needs_continuation = np.isin(roles, (BEGIN, INSIDE))

    def get_allowed_transitions(self) -> Mask:
        """Return the mask [from, to] of valid transitions: exactly the open spans continue."""
        same_label = self.tag_labels[:, None] == self.tag_labels
        return np.where(
            self.needs_continuation[:, None], self.continues_span & same_label, ~self.continues_span
        )

    def encode(self, length: int, first_indices: Ints, last_indices: Ints, labels: Ints) -> Ints:
        path = np.full(length, OUTSIDE)
        for first, last, base in zip(first_indices, last_indices, 1 + 4 * labels, strict=True):
            path[first:last] = base + INSIDE
            path[first], path[last] = base + BEGIN, base + (END if first < last else SINGLE)
        return path

    def decode(self, path: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the first pretoken, last pretoken and label of each span on a valid `path`."""
        (first_indices,), (last_indices,) = (
            self.starts_span[path].nonzero(),
            self.ends_span[path].nonzero(),
        )
        return first_indices, last_indices, self.tag_labels[path[first_indices]]
