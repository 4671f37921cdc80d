"""Shared modules do not know the tasks or their presets by name."""

import ast
from importlib.metadata import entry_points
from pathlib import Path

import dunnock
from dunnock.tasks.task import TASKS

PACKAGE_DIRECTORY = Path(dunnock.__file__).parent
TASK_NAMES = {
    entry.name for entry in entry_points(group="dunnock.tasks") if entry.dist.name == "dunnock"
}
NAMES = TASK_NAMES | {preset for name in TASK_NAMES for preset in TASKS[name]().presets.paths}
EXCEPTIONS = {
    # These validate a model file of one task that another task takes as an input.
    ("training/static_vectors.py", "vectors"),
    ("training/encoders.py", "lm"),
    # The stored record of an unfinished run names its task, but not its metric.
    ("runs/leaderboard.py", "lm"),
}


def find_tested_names(tree):
    """Yield the names that are compared with a task or a preset, or that key a table of tasks."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            keys = {key.value for key in node.keys if isinstance(key, ast.Constant)} & TASK_NAMES
            yield from keys if len(keys) > 1 else ()
        elif isinstance(node, ast.Compare | ast.Match):
            subject = ast.unparse(node.subject if isinstance(node, ast.Match) else node)
            if "task" in subject or "preset" in subject:
                constants = (child for child in ast.walk(node) if isinstance(child, ast.Constant))
                yield from {constant.value for constant in constants} & NAMES


def test_no_shared_module_tests_the_name_of_a_task_or_preset():
    paths = (path.relative_to(PACKAGE_DIRECTORY) for path in PACKAGE_DIRECTORY.rglob("*.py"))
    violations = {
        (path.as_posix(), name)
        for path in paths
        if not (path.parts[0] == "tasks" and len(path.parts) > 2)
        for name in find_tested_names(ast.parse((PACKAGE_DIRECTORY / path).read_text()))
    }
    assert violations == EXCEPTIONS
