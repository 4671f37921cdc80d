"""Generate docs/settings.md from the field descriptions of the settings classes."""

import json
from pathlib import Path

from dunnock.tasks.task import TASKS

OUTPUT_PATH = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

`--config FILE.toml` overrides the preset, and `--set KEY=VALUE` overrides both. In Python, pass
`settings={"training.epochs": 20}`. An unknown key raises an error that names the closest match.
`dunnock info MODEL` shows the settings that a model was trained with.

The tables give each setting's value under a task's `fast` preset. A key whose meaning depends on
the task has one row per meaning. `make docs` writes this page.
"""


def render_page():
    names = [name for name in TASKS.list_names() if TASKS[name].__module__.startswith("dunnock.")]
    lines = [INTRODUCTION]
    for section, keys in sorted(_collect_settings(names).items()):
        rows = [
            (key, description, values)
            for key, values_by_description in keys.items()
            for description, values in values_by_description.items()
        ]
        tasks = [name for name in names if any(name in values for _, _, values in rows)]
        lines += [f"## {section or 'General'}\n", _format_row("Setting", *tasks, "Meaning")]
        lines.append(_format_row(*["---"] * (len(tasks) + 2)))
        lines += (
            _format_row(f"`{key}`", *(values.get(name, "") for name in tasks), description)
            for key, description, values in rows
        )
        lines.append("")
    return "\n".join(lines)


def _collect_settings(task_names):
    """Return the formatted values, indexed by section, key, description and task name."""
    sections = {}
    for name in task_names:
        task = TASKS[name]()
        settings = task.settings.build(*task.presets.load_layers("fast", {})).model_dump(
            mode="json"
        )
        for key, field in task.settings.iter_fields():
            section, _, field_name = key.rpartition(".")
            values_by_description = sections.setdefault(section, {}).setdefault(key, {})
            values = values_by_description.setdefault(field.description, {})
            values[name] = f"`{json.dumps(settings.get(section, settings)[field_name])}`"
    return sections


def _format_row(*cells):
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_page())
