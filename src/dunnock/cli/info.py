"""`dunnock info`."""

import sys
from typing import Annotated

from typer import Option

from dunnock.cli.options import AsJson, ModelPath
from dunnock.cli.printing import build_score_rows, build_size_row, print_json, print_table


def info(
    model: ModelPath,
    as_json: AsJson = False,
    card: Annotated[bool, Option("--card", help="Print a model card, in Markdown.")] = False,
) -> None:
    """Show a model's task, labels, scores, settings, data and licence."""
    from dunnock.core.messages import format_truncated_list
    from dunnock.core.settings import format_toml_lines
    from dunnock.runtime.model_file import ModelFile
    from dunnock.workflows.loading import locate_model
    from dunnock.workflows.model_card import render_model_card

    path = locate_model(model)
    file, size = ModelFile.read(path, may_map=True), path.stat().st_size
    manifest = file.manifest
    if card:
        sys.stdout.buffer.write(render_model_card(file, path.name, size).encode(errors="replace"))
        return
    if as_json:
        print_json(manifest.model_dump() | {"size": size})
        return
    properties = [
        name.replace("_", " ") for name, value in manifest.details.items() if value is True
    ]
    if manifest.details.keys() >= {"words", "width"}:
        properties.append("{words:,} words of {width} numbers".format(**manifest.details))
    stages = manifest.details.get("cascade", {"models": [], "thresholds": []})
    exits = [
        f", which answers at a certainty of {threshold:.3f}" * (threshold <= 1)
        for threshold in stages["thresholds"]
    ]
    sections = {
        "Cascade": map(str.__add__, stages["models"], [*exits, ""], strict=False),
        "Data": [
            f"{record.name}: {record.role}, {_format_example_count(record.examples)}"
            f"sha256 {record.sha256[:12]}. {record.licence}"
            for record in manifest.data
        ],
        "Reading": format_toml_lines(manifest.reading),
        "Settings": format_toml_lines(manifest.settings),
    }
    print_table(
        [
            ("Task", ", ".join([manifest.task, *properties])),
            *[("Labels", f"{len(manifest.labels)}: {format_truncated_list(manifest.labels, 12)}")]
            * bool(manifest.labels),
            *build_score_rows(manifest.scores),
            build_size_row(size, manifest.kept_in_float),
            ("Licence", manifest.licence or "not stated"),
            ("Made", f"preset {manifest.preset}, seed {manifest.seed}, format {manifest.format}"),
            ("Versions", ", ".join(map(" ".join, manifest.versions.items()))),
            *(
                ("" if index else title, line)
                for title, lines in sections.items()
                for index, line in enumerate(lines)
            ),
        ]
    )


def _format_example_count(examples: int) -> str:
    return f"{examples:,} examples, " if examples else ""
