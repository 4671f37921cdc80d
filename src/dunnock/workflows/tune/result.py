"""The result of a search: comparison with the default, config file and HTML report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dunnock.core.messages import format_count
from dunnock.core.metrics import get_metric
from dunnock.core.settings import format_toml_lines
from dunnock.evaluation.frontier import find_pareto_frontier
from dunnock.evaluation.report.frontier import render_frontier_plot
from dunnock.evaluation.report.markup import Html, render_section, render_table, render_tag
from dunnock.evaluation.report.page import render_page
from dunnock.runs.directory import RunDirectory
from dunnock.runtime.model import Model
from dunnock.workflows.evaluate import Comparison
from dunnock.workflows.tune.costs import Cost, Limits, compute_limit_ratio
from dunnock.workflows.tune.trial_store import Trial, TrialStore, format_changes, format_score

CONFIG_HEADER = "# Found by `dunnock tune`."
_AXIS_LABELS = "Milliseconds a text", "Megabytes"


class TrialResult(NamedTuple):
    trial: Trial
    model: Model[Any]
    cost: Cost
    """The cost measured at the end of the search, interleaved with the other model."""


@dataclass(frozen=True)
class Tuning:
    best: TrialResult
    default: TrialResult
    store: TrialStore
    limits: Limits
    dev: Comparison | None
    """None if a model was refitted on its held-out split."""
    test: Comparison | None
    directory: Path
    saved_paths: list[Path] = field(default_factory=list)

    @property
    def model(self) -> Model[Any]:
        return self.best.model

    @property
    def changes(self) -> dict[str, Any]:
        return self.best.trial.changes

    @property
    def trials(self) -> Sequence[Trial]:
        return self.store.trials

    @property
    def axes(self) -> list[int]:
        """The indices of the `Cost` fields that have a limit, or else that of latency."""
        return [axis for axis, limit in enumerate(self.limits) if limit] or [0]

    def frontier(self, axis: int = 0) -> list[Trial]:
        """Return the Pareto-optimal trials of one schedule, by latency (0) or size (1)."""
        comparable_trials = self._get_comparable_trials()
        costs = np.array([_get_point(trial, axis)[0] for trial in comparable_trials])
        return [
            comparable_trials[index]
            for index in find_pareto_frontier(
                costs, np.array(list(map(self.store.get_objective, comparable_trials)))
            )
        ]

    def verdict(self) -> str:
        """Summarize the change from the default and its statistical reliability."""
        tried = format_count(
            len({format_changes(trial.changes) for trial in self.trials}) - 1, "setting"
        )
        if not self.changes:
            if any(
                other.changes and other.score is not None and not other.is_short
                for other in self.trials
            ):
                return f"The default is kept: of {tried} tried, none did better."
            return f"The default is kept: of {tried} tried, none was trained in full."
        metric, sentences = self.store.metric, []
        for name, comparison in (("dev", self.dev), ("test", self.test)):
            if comparison:
                low, high = (format_score(bound, metric, "+") for bound in comparison.interval)
                is_noise = comparison.interval[0] <= 0 <= comparison.interval[1]
                sentences.append(
                    f"On {name} the change is {format_score(comparison.change, metric, '+')} (95% "
                    f"interval {low} to {high}){', which may be noise' * is_noise}."
                )
        if any(trial.verdict for trial in self.trials):
            sentences.append("The choice went by your answers, not by the score.")
        else:
            advice = "" if self.test else ": set test (--test) for a fair figure"
            sentences.append(f"It was chosen on dev from {tried}, so dev flatters it{advice}.")
        if (
            excess := compute_limit_ratio(self.best.cost, self.limits.resolve(self.default.cost))
            - 1
        ) > 0.01:
            sentences.append(f"Timed again at the end, it was {excess:.0%} over the limit.")
        return " ".join(sentences)

    def render_config(self) -> str:
        """Return all settings as TOML for `train --config`."""
        manifest = self.model.file.manifest
        lines = list(
            format_toml_lines(
                RunDirectory(self.directory / self.best.trial.run).read_record()["settings"]
            )
        )
        changed_lines = [line for line in lines if line.partition(" = ")[0] in self.changes]
        command = f"dunnock train {manifest.task} DATA --preset {manifest.preset}"
        return "\n".join(
            [
                CONFIG_HEADER,
                f"# {command} --seed {manifest.seed} --config THIS_FILE -o MODEL",
                *changed_lines,
                "\n# These are as in the default.",
                *(line for line in lines if line not in changed_lines),
                "",
            ]
        )

    def render_page(self, title: str) -> str:
        """Plot the frontier and list the trials, as HTML."""
        metric = self.store.metric
        rows = [
            (
                str(trial.number),
                "short" if trial.is_short else "full",
                trial.state if trial.score is None else format_score(trial.score, metric),
                *([f"{amount:.3g}" for amount in trial.cost] if trial.cost else ["", ""]),
                format_changes(trial.changes),
            )
            for trial in self.trials
        ]
        headings = "Trial", "Schedule", get_metric(metric).display_name, *_AXIS_LABELS, "Settings"
        trial_section = render_section(
            "Trials", "In the order of trying.", render_table("trials", headings, rows)
        )
        body = render_tag("main", *map(self._render_plot, self.axes), trial_section)
        return render_page(
            title, render_tag("header", render_tag("h1", title)), body, footer_note=self.verdict()
        )

    def _get_comparable_trials(self) -> list[Trial]:
        scored = [trial for trial in self.trials if trial.score is not None]
        return [trial for trial in scored if trial.is_short] or scored

    def _render_plot(self, axis: int) -> Html:
        comparable_trials, metric = self._get_comparable_trials(), self.store.metric
        note = (
            "The line joins the trials that nothing cheaper beats, on one thread of this machine."
        )
        if comparable_trials[0].is_short:
            note += " They had a short schedule; the grey and green ones were trained in full."
        full_trials = (
            trial
            for trial in self.trials
            if trial.score is not None and trial.is_short != comparable_trials[0].is_short
        )
        labelled_trials = {f"{trial.number}": trial for trial in full_trials if trial.changes}
        labelled_trials["default"] = self.default.trial
        plot = render_frontier_plot(
            get_metric(metric).display_name,
            [_get_point(trial, axis) for trial in self.frontier(axis)],
            {
                name: _get_point(trial, axis)
                for name, trial in labelled_trials.items()
                if trial is not self.best.trial
            },
            _get_point(self.best.trial, axis),
            x_label=_AXIS_LABELS[axis],
            other_points={
                f"Trial {trial.number}": _get_point(trial, axis) for trial in comparable_trials
            },
            max_cost=self.limits.resolve(self.default.trial.cost or self.default.cost)[axis],
            is_fraction=get_metric(metric).to_display_scale(1) == 100,
        )
        return render_section(f"Score against {('time', 'size')[axis]}", note, plot)


def is_tuning_config(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(CONFIG_HEADER)) == CONFIG_HEADER.encode()


def _get_point(trial: Trial, axis: int) -> tuple[float, float]:
    assert trial.cost is not None
    assert trial.score is not None
    return trial.cost[axis], trial.score
