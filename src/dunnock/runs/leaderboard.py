"""Read and rank run directories. Other processes may be writing them concurrently."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from dunnock.core.errors import SettingsError
from dunnock.core.messages import format_truncated_list
from dunnock.core.metrics import get_metric
from dunnock.core.settings import flatten_settings


@dataclass(frozen=True)
class Run:
    path: Path
    record: Mapping[str, Any]

    @property
    def name(self) -> str:
        """The directory name through its random suffix, which is enough for `find_run`."""
        return "-".join(self.path.name.split("-")[:3])

    @property
    def metric(self) -> str:
        """An unfinished run has no scores yet."""
        return str(
            self.record["scores"].get("metric", "perplexity" * (self.record["task"] == "lm"))
        )

    @property
    def split_scores(self) -> Mapping[str, Any]:
        """The scores on the dev split, which runs share whether or not they are cross-validated."""
        return {**self.record["scores"], **self.record["scores"].get("held_out", {})}

    @property
    def score(self) -> float | None:
        return self.split_scores.get("score") if self.record["status"] == "finished" else None

    @property
    def model_path(self) -> Path:
        return self.path / "model.dunnock"

    def read_history(self) -> list[dict[str, Any]]:
        with suppress(OSError, ValueError):
            return list(map(json.loads, (self.path / "metrics.jsonl").read_bytes().splitlines()))
        return []

    def get_comparison_key(self) -> tuple[str, ...]:
        """Return a key that is equal for runs with the same labelled data and evaluation."""
        data = self.record["data"]
        labelled_hashes = (
            record["role"] + record["sha256"]
            for record in data
            if record["role"] in ("train", "dev")
        )
        scored_on = [self.split_scores.get(key) for key in ("on", "metric", "examples")]
        if self.split_scores.get("on") != "dev" and self.record["labels"]:
            scored_on.append(self.record["settings"].get("split_version", 1))
        teacher_hashes = (
            record["sha256"] for record in data if record["role"] in ("teacher", "unlabelled")
        )
        return self.record["task"], str(scored_on), *(list(labelled_hashes) or teacher_hashes)

    def get_configuration(self) -> dict[str, Any]:
        """Return the preset, inputs and settings by dotted key, without the seed."""
        inputs = defaultdict(list)
        for data in self.record["data"]:
            inputs[data["role"]].append(f"{data['name']} ({data['sha256'][:6]})")
        input_names = {role: ", ".join(names) for role, names in inputs.items()}
        settings = dict(flatten_settings(self.record["settings"])) | self.record.get(
            "departures", {}
        )
        return {"preset": self.record["preset"], **input_names, **settings}

    def format_configuration(self) -> str:
        """Format the preset, the teacher, unlabelled and replay inputs, and the overrides."""
        inputs = {
            key: value
            for key, value in self.get_configuration().items()
            if key in ("teacher", "unlabelled", "rehearse")
        }
        items = (inputs | self.record.get("departures", {})).items()
        assignments = (
            f"{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in items
        )
        return " ".join([self.record["preset"], *assignments])

    def get_seed_group_key(self) -> str:
        """Return a key that is equal for runs that differ only in their seed."""
        settings = dict(flatten_settings(self.record["settings"]))
        # Each time-limited run has a different plan.
        if "training.minutes" in self.record.get("departures", {}):
            settings["training.plan"] = None
        return json.dumps(
            [
                self.format_configuration(),
                settings,
                [data["sha256"] for data in self.record["data"]],
            ]
        )


class LeaderboardRow(NamedTuple):
    """Runs that differ only in their seed. `spread` is the standard deviation of their scores."""

    task: str
    data: str
    metric: str
    recipe: str
    score: float
    spread: float | None
    seeds: int
    megabytes: float
    texts_per_second: float
    best_run: str


def read_runs(root: Path) -> list[Run]:
    """Return the runs under `root`, oldest first. Invalid directories are skipped."""
    runs = []
    for path in sorted(root.glob("*/run.json")):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            run = Run(path.parent, json.loads(path.read_bytes()))
            _ = run.get_comparison_key(), run.get_seed_group_key(), run.score
            runs.append(run)
    return runs


def find_run(root: Path, name: str) -> Run:
    """Find a run by its directory path, or by a unique substring of its directory name."""
    directory = Path(name).resolve()
    is_directory = (directory / "run.json").is_file()
    runs = read_runs(directory.parent if is_directory else root)
    matches = [
        run for run in runs if (run.path == directory if is_directory else name in run.path.name)
    ]
    if not matches:
        raise SettingsError(f"There is no run {name!r} in {root}. `dunnock runs` lists them.")
    if len(matches) > 1:
        raise SettingsError(
            f"{name!r} could be {format_truncated_list([run.name for run in matches])}. Use a "
            "longer name."
        )
    return matches[0]


def build_leaderboard(runs: Sequence[Run]) -> list[LeaderboardRow]:
    """Rank the scored runs that share a comparison key. For a repeated seed, use the latest run."""
    comparison_groups: dict[object, dict[str, dict[int, Run]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    for run in runs:
        if run.score is not None:
            comparison_groups[run.get_comparison_key()][run.get_seed_group_key()][
                run.record["seed"]
            ] = run
    rows: list[LeaderboardRow] = []
    titles: list[str] = []
    for groups in comparison_groups.values():
        seed_groups = [list(by_seed.values()) for by_seed in groups.values()]
        scores = seed_groups[0][0].split_scores
        titles.append(
            title
            := f"{describe_data(seed_groups[0][0])}; {scores['examples']:,} {scores['on']} examples"
        )
        if (title_count := titles.count(title)) > 1:
            title += f" ({title_count})"
        group_rows = (_create_row(group, title) for group in seed_groups)
        rows += sorted(group_rows, key=lambda row: -get_metric(row.metric).to_objective(row.score))
    return rows


def diff_runs(first_run: Run, second_run: Run) -> list[tuple[str, Any, Any]]:
    first_values, second_values = (
        run.get_configuration()
        | {"seed": run.record["seed"]}
        | dict(flatten_settings(_get_environment(run)))
        for run in (first_run, second_run)
    )
    pairs = (
        (key, first_values.get(key), second_values.get(key)) for key in first_values | second_values
    )
    return [row for row in pairs if row[1] != row[2]]


def _get_environment(run: Run) -> dict[str, Any]:
    keys = "task", "reading", "versions", "device", "precision", "threads"
    return {key: run.record.get(key) for key in keys}


def describe_data(run: Run) -> str:
    def join_names(*roles: str) -> str:
        return format_truncated_list(
            [data["name"] for data in run.record["data"] if data["role"] in roles], 3
        )

    training_names = join_names("train") or join_names("unlabelled")
    return f"{training_names}, dev {join_names('dev')}" if join_names("dev") else training_names


def _create_row(group: Sequence[Run], data: str) -> LeaderboardRow:
    scores = [run.split_scores["score"] for run in group]
    best = max(
        group, key=lambda run: get_metric(run.metric).to_objective(run.split_scores["score"])
    )
    return LeaderboardRow(
        best.record["task"],
        data,
        best.split_scores["metric"],
        best.format_configuration(),
        fmean(scores),
        stdev(scores) if len(scores) > 1 else None,
        len(group),
        best.record.get("size", best.model_path.stat().st_size if best.model_path.is_file() else 0)
        / 1e6,
        fmean(run.record["texts_per_second"] for run in group),
        best.name,
    )
