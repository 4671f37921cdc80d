"""Report sections for generative models: attention maps and examples ranked by score."""

import numpy as np

from dunnock.evaluation.perplexity import PerplexityEvaluation
from dunnock.evaluation.report.markup import (
    Html,
    join_html,
    render_section,
    render_table,
    render_tag,
    truncate_middle,
)
from dunnock.evaluation.seq2seq import AttentionMap, Seq2SeqEvaluation

CELL_SIZE, MARGIN = 22, 96
MAX_ROWS, MAX_TEXT_LENGTH = 15, 400


def render_seq2seq_sections(evaluation: Seq2SeqEvaluation) -> Html:
    heat_maps = render_tag(
        "div.beside",
        *(
            render_tag("div", _render_heat_map(attention_map))
            for attention_map in evaluation.attention_maps
        ),
    )
    scores = evaluation.compute_sentence_scores()
    order = np.argsort(scores, kind="stable").tolist()

    def render_examples(indices: list[int]) -> Html:
        rows = []
        for index in indices:
            example, decision = evaluation.examples[index], evaluation.decisions[index]
            texts = example.text, decision.expected or "", decision.predicted or ""
            cells = (render_tag("bdi", truncate_middle(text, MAX_TEXT_LENGTH)) for text in texts)
            rows.append([*cells, f"{100 * scores[index]:.0f}"])
        return render_table("rewritten", ["Source", "Reference", "Output", "chrF"], rows)

    sampled_indices = order[:: max(len(order) // MAX_ROWS, 1)][::-1][:MAX_ROWS]
    signatures = (
        render_tag("p", render_tag("code", f"{metric}: {signature}"))
        for metric, signature in evaluation.signatures.items()
    )
    return join_html(
        render_section(
            "Attention",
            "Each row is a unit that was written, and shows which units of the source the top "
            "layer was looking at. ¶ is the end.",
            heat_maps,
        ),
        render_section(
            "From best to worst",
            "Examples at even steps through the ranking.",
            render_examples(sampled_indices),
        ),
        render_section(
            "The worst", "A reference may be at fault, too.", render_examples(order[:MAX_ROWS])
        ),
        render_section(
            "Signatures", "sacreBLEU gives the same scores with these settings.", *signatures
        ),
    )


def render_perplexity_sections(evaluation: PerplexityEvaluation) -> Html:
    order = sorted(evaluation.decisions, key=lambda decision: decision.score)

    def render_ranking(heading: str, note: str, start: int, step: int) -> Html:
        rows = (
            [
                render_tag(
                    "bdi",
                    truncate_middle(evaluation.examples[decision.example].text, MAX_TEXT_LENGTH),
                ),
                f"{1 / max(decision.score, 1e-300):,.4g}",
            ]
            for decision in order[start::step][:MAX_ROWS]
        )
        return render_section(
            heading, note, render_table("rewritten", ["Text", "Perplexity"], rows)
        )

    return join_html(
        render_ranking("The least expected", "Noise and other languages turn up here.", 0, 1),
        render_ranking("The most expected", "Boilerplate, and copies of training texts.", -1, -1),
    )


def _render_heat_map(attention_map: AttentionMap) -> Html:
    source_tokens, output_tokens, weights = attention_map
    parts = [
        render_tag("text", token, transform=f"translate({CELL_SIZE * (i + 0.5)} -8) rotate(-55)")
        for i, token in enumerate(source_tokens)
    ]
    for row, token in enumerate(output_tokens):
        parts.append(render_tag("text", token, x=-8, y=CELL_SIZE * (row + 0.5), text_anchor="end"))
        for column, weight in enumerate(weights[row].tolist()):
            geometry = {
                "x": CELL_SIZE * column,
                "y": CELL_SIZE * row,
                "width": CELL_SIZE - 2,
                "height": CELL_SIZE - 2,
            }
            tooltip = render_tag("title", f"{token} ← {source_tokens[column]}: {weight:.0%}")
            parts.append(
                render_tag("rect.together", tooltip, rx=3, opacity=0.04 + 0.96 * weight, **geometry)
            )
    width, height = (
        CELL_SIZE * len(source_tokens) + MARGIN + 30,
        CELL_SIZE * len(output_tokens) + MARGIN,
    )
    return render_tag(
        "svg.attention", *parts, viewBox=f"{-MARGIN} {-MARGIN} {width} {height}", width=width
    )
