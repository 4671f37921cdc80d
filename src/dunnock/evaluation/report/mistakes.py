"""The report section for the most confident errors."""

from heapq import nlargest

from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.evaluation.report.markup import (
    Html,
    join_html,
    render_label,
    render_section,
    render_table,
    render_tag,
    truncate_middle,
)
from dunnock.formats.examples import TextExample

MAX_MISTAKES = 25
CONTEXT_LENGTH = 90


def render_mistakes_section(evaluation: Evaluation) -> Html:
    heading = "Most confident mistakes"
    mistakes = [
        decision for decision in evaluation.decisions if decision.expected != decision.predicted
    ]
    if not mistakes:
        return render_section(heading, "There are no mistakes.")
    most_confident = nlargest(MAX_MISTAKES, mistakes, key=lambda decision: decision.score)
    rows = (
        _render_row(decision, evaluation.examples[decision.example]) for decision in most_confident
    )
    note = (
        f"{len(most_confident)} of {len(mistakes):,}. Read these first: often the data is "
        "what is wrong."
    )
    headings = ["Text", "Expected", "Predicted", "Score"]
    return render_section(heading, note, render_table("mistakes", headings, rows))


def _render_row(decision: Decision, example: TextExample) -> list[str]:
    text = render_tag("div", _render_excerpt(example.text, decision.span), dir="auto")
    score = "–" if decision.predicted is None else f"{decision.score:.3f}"
    location = render_tag("code", str(example.place))
    return [
        join_html(text, location),
        render_label(decision.expected),
        render_label(decision.predicted),
        score,
    ]


def _render_excerpt(text: str, span: tuple[int, int] | None) -> str:
    """Truncate `text`, around the highlighted `span` if there is one."""
    if span is None:
        return truncate_middle(text, 3 * CONTEXT_LENGTH)
    start, end = span
    context_start, context_end = max(start - CONTEXT_LENGTH, 0), end + CONTEXT_LENGTH
    return join_html(
        "…" if context_start > 0 else "",
        text[context_start:start],
        render_tag("mark", truncate_middle(text[start:end], CONTEXT_LENGTH)),
        text[end:context_end],
        "…" if context_end < len(text) else "",
    )
