"""The tagging baseline: dictionary lookup of the training spans."""

from collections import Counter
from collections.abc import Sequence

from dunnock.formats.examples import TaggedText
from dunnock.tasks.tag.predictor import Span
from dunnock.text.gazetteer import PhraseMatcher


def match_training_spans(
    train: Sequence[TaggedText], dev: Sequence[TaggedText]
) -> list[list[Span]]:
    """Find training span texts in `dev`, ignoring case, each with its most frequent label."""
    counts = Counter(
        (example.text[span.start : span.end].lower(), span.label)
        for example in train
        for span in example.spans
    )
    label_by_name = dict(reversed([entry for entry, _ in counts.most_common()]))
    texts = [example.text for example in dev]
    matches_per_text = PhraseMatcher(list(label_by_name.items())).find_matches(texts)
    return [
        [Span(start, end, labels[0], text[start:end], 1.0) for start, end, labels in matches]
        for text, matches in zip(texts, matches_per_text, strict=True)
    ]
