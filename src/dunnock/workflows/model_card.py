"""A model card: Markdown with the front matter that the Hugging Face hub reads."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from dunnock.core.errors import SettingsError
from dunnock.core.metrics import get_metric
from dunnock.runtime.manifest import Manifest
from dunnock.runtime.model_file import ModelFile
from dunnock.workflows.loading import get_model_class

MAX_LISTED_LABELS = 100


def render_model_card(file: ModelFile, name: str, size: int) -> str:
    manifest = file.manifest
    front_matter = {"library_name": "dunnock", "pipeline_tag": _get_pipeline_tag(manifest.task)}
    front_matter |= _get_licence_fields(manifest.licence.lower())
    parts = [
        "\n".join(
            [
                "---",
                *(f"{key}: {json.dumps(value)}" for key, value in front_matter.items() if value),
                "---",
            ]
        ),
        f"# {_escape_markdown(name)}",
        f"A model for `{manifest.task}`, made with dunnock's preset "
        f"{_escape_markdown(manifest.preset)}. It is one file of {size / 1e6:.1f} MB, "
        "and runs on any CPU without PyTorch.",
        f'```python\nimport dunnock\n\nmodel = dunnock.load({name!r})\nmodel("Your text")\n```',
        *_render_scores(manifest),
        *(_render_labels(manifest) if manifest.labels else ()),
        "## Data",
        _render_table(
            ["Name", "Role", "Examples", "SHA-256", "Licence and credit"],
            dict.fromkeys(
                (
                    record.name,
                    record.role,
                    f"{record.examples:,}" if record.examples else "",
                    record.sha256[:12],
                    record.licence,
                )
                for model_file in (file, *file.members)
                for record in model_file.manifest.data
            ),
        ),
        "## Licence",
        _escape_markdown(manifest.licence) or "None was stated.",
        "## Limits",
        "The scores hold for text like this data. Expect less on other subjects, styles and "
        "languages, and expect the data's own biases.",
    ]
    return "\n\n".join(parts) + "\n"


def _render_scores(manifest: Manifest) -> Iterator[str]:
    if scores := manifest.scores:
        baseline, baseline_score = scores["baseline"]
        values = scores["score"], *scores["interval"], baseline_score
        score, low, high, baseline_score = (
            get_metric(scores["metric"]).format_score(value) for value in values
        )
        yield "## Score"
        yield (
            f"{score} {get_metric(scores['metric']).display_name} (95% interval {low} to "
            f"{high}) on {scores['examples']:,} {scores['on']} examples, which also guided "
            f"training. For comparison, {_escape_markdown(baseline)} gives {baseline_score}."
        )
        if scores.get("refit"):
            yield "That is the score of a first fit. This model then learned those examples too."


def _render_labels(manifest: Manifest) -> Iterator[str]:
    label_counts = sorted(
        zip(manifest.labels, manifest.label_counts, strict=True), key=lambda pair: -pair[1]
    )
    yield "## Labels"
    yield _render_table(
        ["Label", "Times in the data"],
        ((label, f"{count:,}") for label, count in label_counts[:MAX_LISTED_LABELS]),
    )
    if len(label_counts) > MAX_LISTED_LABELS:
        yield f"There are {len(label_counts) - MAX_LISTED_LABELS:,} rarer ones."


def _render_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *(map(_escape_markdown, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escape_markdown(text: str) -> str:
    """Escape `text`, so that it cannot create markup, links or table rows."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"[\\`*_\[\]<>|&~$#!:]", r"\\\g<0>", printable)


def _get_pipeline_tag(task: str) -> str | None:
    try:
        return get_model_class(task).pipeline_tag
    except SettingsError:  # The task's plug-in is not installed.
        return None


def _get_licence_fields(licence: str) -> dict[str, str]:
    """Treat a single word as a hub licence identifier, such as apache-2.0."""
    slug = "-".join(re.findall(r"[a-z0-9.]+", licence))[:60]
    return {"license": slug} if slug == licence else {"license": "other", "license_name": slug}
