"""Assemble the report page: the summary metrics, the label table and the other sections."""

from importlib.resources import files
from pathlib import Path

from dunnock.core.messages import format_count
from dunnock.core.metrics import get_metric
from dunnock.core.version import VERSION
from dunnock.evaluation.evaluation import Evaluation, LabelScore
from dunnock.evaluation.perplexity import PerplexityEvaluation
from dunnock.evaluation.report.curves import render_curve_sections
from dunnock.evaluation.report.generation import render_perplexity_sections, render_seq2seq_sections
from dunnock.evaluation.report.markup import (
    Html,
    render_label,
    render_section,
    render_table,
    render_tag,
)
from dunnock.evaluation.report.matrices import render_matrix_sections
from dunnock.evaluation.report.mistakes import render_mistakes_section
from dunnock.evaluation.report.vectors import render_word_vector_sections
from dunnock.evaluation.seq2seq import Seq2SeqEvaluation
from dunnock.evaluation.word_vectors import WordVectorEvaluation

PREAMBLE = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
    """style-src 'unsafe-inline'">"""
)


def render_report(evaluation: Evaluation, *, title: str) -> str:
    footer_note = "Intervals hold 95%, by resampling the examples."
    return render_page(
        title, _render_header(evaluation, title), _render_body(evaluation), footer_note=footer_note
    )


def render_page(title: str, *parts: Html, footer_note: str) -> str:
    """Return an HTML page with no scripts or external resources."""
    style = Html((files(__package__) / "style.css").read_text(encoding="utf-8"))
    head = render_tag("head", PREAMBLE, render_tag("title", title), render_tag("style", style))
    body = render_tag("body", *parts, render_tag("footer", f"dunnock {VERSION}. {footer_note}"))
    return f"<!doctype html>\n{render_tag('html', head, body, lang='en')}\n"


def is_html_file(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(14).lower() == b"<!doctype html"


def _render_header(evaluation: Evaluation, title: str) -> Html:
    summary_items = [format_count(len(evaluation.examples), "example")]
    if evaluation.labels:
        summary_items.append(format_count(len(evaluation.labels), "label"))
    if evaluation.condition:
        summary_items.append(f"from {evaluation.condition}")
    return render_tag(
        "header", render_tag("h1", title), render_tag("p.note", " · ".join(summary_items))
    )


def _render_body(evaluation: Evaluation) -> Html:
    if isinstance(evaluation, Seq2SeqEvaluation):
        return render_tag("main", _render_summary(evaluation), render_seq2seq_sections(evaluation))
    if isinstance(evaluation, PerplexityEvaluation):
        return render_tag(
            "main", _render_summary(evaluation), render_perplexity_sections(evaluation)
        )
    if isinstance(evaluation, WordVectorEvaluation):
        return render_tag(
            "main", _render_summary(evaluation), render_word_vector_sections(evaluation)
        )
    if not evaluation.labels:
        return render_section("Nothing to score", "No label was expected, and none was predicted.")
    confidence_renderers = [render_curve_sections, render_mistakes_section] * (
        "calibration_error" in evaluation.scores
    )
    renderers = (
        _render_summary,
        _render_label_section,
        render_matrix_sections,
        *confidence_renderers,
    )
    return render_tag("main", *(render(evaluation) for render in renderers))


def _render_summary(evaluation: Evaluation) -> Html:
    def render_metric(name: str, *children: str) -> Html:
        caption = get_metric(name).display_name
        caption = caption if name == "chrf" else caption[0].upper() + caption[1:]
        return render_tag(
            "div",
            render_tag("span", caption),
            render_tag("b", get_metric(name).format_score(evaluation.scores[name])),
            *children,
        )

    low, high = (get_metric(evaluation.metric).format_score(end) for end in evaluation.interval)
    main_metric = render_metric(
        evaluation.metric, render_tag("span", f"95% interval {low} to {high}")
    )
    other_metrics = (render_metric(name) for name in evaluation.scores if name != evaluation.metric)
    return render_tag("div.headline", main_metric, *other_metrics)


def _render_label_section(evaluation: Evaluation) -> Html:
    sorted_rows = sorted(evaluation.per_label, key=lambda row: (row.f1, -row.support))
    headings = [
        "Label",
        "F1 and its interval, from 0 to 100%",
        "F1",
        "Precision",
        "Recall",
        "Support",
    ]
    note = "All of them, the weakest first. A wide interval means too few examples to be sure."
    return render_section(
        "Labels", note, render_table("labels", headings, map(_render_label_row, sorted_rows))
    )


def _render_label_row(row: LabelScore) -> list[str]:
    low, high = (f"{bound:.1%}" for bound in row.interval)
    band, dot = render_tag("line", x1=low, x2=high), render_tag("circle", cx=f"{row.f1:.1%}", r=4.5)
    svg = render_tag("svg.interval", render_tag("title", f"{low} to {high}"), band, dot)
    rates = (f"{rate:.1%}" for rate in (row.f1, row.precision, row.recall))
    return [render_label(row.label), svg, *rates, f"{row.support:,}"]
