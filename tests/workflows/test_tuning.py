import io
import json
import math
import tomllib
from pathlib import Path

import numpy as np
import pytest
import samples
from sklearn.linear_model import LogisticRegression

import dunnock
from dunnock.core.settings import flatten_settings
from dunnock.runs.leaderboard import read_runs
from dunnock.tasks.task import TASKS
from dunnock.workflows.tune import api, preferences, trial_runner
from dunnock.workflows.tune.costs import Cost, Limit, Limits
from dunnock.workflows.tune.preferences import PreferenceModel
from dunnock.workflows.tune.score_search import ScoreSearch, compute_short_fraction
from dunnock.workflows.tune.space import CategoricalDimension, NumericDimension, SearchSpace
from dunnock.workflows.tune.trial_store import Trial, TrialStore, open_trial_store

TRAIN, DEV = samples.generate_tickets(60), samples.generate_tickets(60, seed=1)
FAST_SETTINGS = {"training.min_steps": 20, "training.epochs": 1}
# With so few features, the default trial is easy to beat.
WEAK_SETTINGS = FAST_SETTINGS | {"ngrams.longest": 0, "ngrams.reach": 0}
RATE_SPACE = {"training.embedding_rate": {"low": 1.0, "high": 100.0, "log": True}}
SIZE_SPACE = {"ngrams.most": [2, 4, 8, 30]}
PRESETS = [
    (task, preset)
    for task in ("classify", "tag", "parse", "translate", "lm")
    for preset in TASKS[task]().presets.paths
]


def run_tuning(**options):
    defaults = {
        "dev": DEV,
        "settings": FAST_SETTINGS,
        "space": RATE_SPACE,
        "trials": 3,
        "threads": 1,
    }
    return dunnock.tune("classify", TRAIN, **defaults | options)


@pytest.fixture(autouse=True)
def _shorten_timing_rounds(monkeypatch):
    monkeypatch.setattr("dunnock.workflows.tune.costs.ROUND_SECONDS", 0.002)


@pytest.fixture
def training_calls(monkeypatch):
    """The settings of each training that is started."""
    calls = []

    def train(*data, **options):
        calls.append(options["settings"])
        return dunnock.train(*data, **options)

    monkeypatch.setattr(api, "train", train)
    return calls


@pytest.mark.parametrize("architecture", [False, True])
@pytest.mark.parametrize(("name", "preset"), PRESETS)
def test_every_preset_has_a_valid_space(name, preset, architecture):
    task = TASKS[name]()
    space = SearchSpace.read(
        task.presets.load_search_tables(preset), architecture=architecture, fixed=()
    )
    assert space.dimensions
    for values in space.generate_boundary_values():
        task.settings.build(*task.presets.load_layers(preset, {}), values)


def test_a_space_is_inherited_key_by_key():
    parent = {"a": {"x": [1, 2], "y": [3, 4], "z": [5, 6]}, "first": [{"a": {"x": 2, "z": 6}}]}
    child = {"a.y": [], "b": {"low": 1, "high": 9, "step": 2}, "architecture": {"c": [7]}}
    space = SearchSpace.read([parent, child], architecture=False, fixed={"a.z"})
    assert space == SearchSpace(
        {"a.x": CategoricalDimension((1, 2)), "b": NumericDimension(1, 9, step=2)}, [{"a.x": 2}]
    )
    assert space.with_defaults({"a.x": 0}).dimensions["a.x"] == CategoricalDimension((1, 2, 0))


def test_the_best_model_is_saved_with_a_config_that_reproduces_it():
    tuning = run_tuning(output="m.dunnock", test=samples.generate_tickets(40, seed=2), trials=4)
    assert tuning.trials[0].changes == {}
    assert len({json.dumps(trial.changes) for trial in tuning.trials}) == 4
    assert tuning.best.trial.score == max(trial.score for trial in tuning.trials)
    assert len(tuning.test.new.examples) == 40
    retrained = dunnock.train("classify", TRAIN, dev=DEV, config="m.toml", runs="other", threads=1)
    assert (
        retrained.file.compute_fingerprint() == dunnock.load("m.dunnock").file.compute_fingerprint()
    )
    assert [run.path for run in read_runs(Path("dunnock-runs"))] == [tuning.model.run]
    retained_runs = {path.name for path in tuning.directory.iterdir() if path.is_dir()}
    assert retained_runs == {tuning.default.trial.run, tuning.best.trial.run}


def test_a_resumed_search_equals_an_uninterrupted_one(monkeypatch, training_calls):
    uninterrupted, train = run_tuning(runs="whole", trials=4), api.train

    def train_with_interrupt(*data, watch, **options):
        def interrupt(metrics):
            raise KeyboardInterrupt

        return train(*data, watch=interrupt if len(training_calls) == 6 else watch, **options)

    monkeypatch.setattr(api, "train", train_with_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_tuning(trials=4)
    resumed = run_tuning(trials=4)
    assert len(training_calls) == 4 + 4 + 1
    assert [(trial.changes, trial.score) for trial in resumed.trials] == [
        (trial.changes, trial.score) for trial in uninterrupted.trials
    ]


def test_a_failed_trial_is_recorded_and_its_directory_deleted():
    tuning = run_tuning(space={"vectors.file": ["missing.vec"]}, trials=5, output="m.dunnock")
    assert [trial.state for trial in tuning.trials] == ["finished", "failed"]
    assert "missing.vec" in tuning.trials[1].note
    assert "default is kept" in tuning.verdict()
    assert sum(path.is_dir() for path in tuning.directory.iterdir()) == 1


def test_a_low_scoring_trial_is_pruned():
    initial_candidates = [{"margin": margin} for margin in (3.0, 4.0, 5.0)] + [{"ngrams.most": 2}]
    settings = FAST_SETTINGS | {"training.evaluations": 4}
    tuning = run_tuning(
        space=SIZE_SPACE | {"first": initial_candidates}, settings=settings, trials=5
    )
    assert (tuning.trials[4].state, len(tuning.trials[4].curve)) == ("pruned", 1)


def test_a_size_limit_is_enforced_and_plotted(cli):
    data = samples.write_jsonl(Path("data.jsonl"), "classify", TRAIN)
    Path("space.toml").write_text("[search.architecture]\nngrams.most = [20, 40, 100_000]")
    options = "--trials", 9, "--max-size", "0.7x", "--space", "space.toml", "--threads", 1
    result = cli(
        "tune", "classify", data, *options, *samples.to_set_flags(FAST_SETTINGS), "-o", "m.dunnock"
    )
    assert result.status == 0, result.err
    assert "flatters" in result.out
    assert "The frontier" in result.out
    (store_path,) = Path("dunnock-runs").glob("searches/*/search.json")
    default = TrialStore.model_validate_json(store_path.read_bytes()).trials[0]
    assert Path("m.dunnock").stat().st_size <= 0.7e6 * default.cost.size
    assert dict(flatten_settings(tomllib.loads(Path("m.toml").read_text())))["ngrams.most"] in (
        20,
        40,
    )
    assert "Score against size" in Path("m.html").read_text()


def test_a_limit_that_nothing_meets_is_an_error():
    with pytest.raises(dunnock.TrainingError, match="nearest trial takes"):
        run_tuning(
            max_latency=1e-9, space={"architecture": SIZE_SPACE}, trials=2, output="m.dunnock"
        )
    assert not Path("m.dunnock").exists()


def test_a_slow_network_is_not_trained_and_a_finalist_is(monkeypatch, training_calls):
    monkeypatch.setattr(trial_runner, "MIN_SECONDS_FOR_COST_ESTIMATE", 0)
    monkeypatch.setattr(api, "compute_short_fraction", lambda *_: 0.25)
    initial_candidates = [{"encoder.width": 1024}, {"encoder.width": 16}]
    tuning = dunnock.tune(
        "tag",
        samples.generate_trips(40),
        settings={"training.epochs": 8, "training.min_steps": 0, "encoder.depth": 2}
        | {"training.evaluations": 1, "refit_below": 0},
        space={"architecture": {"encoder.width": [16, 1024], "first": initial_candidates}},
        max_latency="2x",
        batched=True,
        trials=3,
        threads=1,
    )
    assert tuning.trials[2].state == "over the limit"
    schedules = [
        (settings.get("encoder.width"), settings["training.epochs"]) for settings in training_calls
    ]
    assert schedules == [(None, 8), (None, 2), (16, 2), (16, 8)]


class SimulatedRunner(trial_runner.TrialRunner):
    """Trials take simulated time, proportional to `width`. Perplexity is minimal at width 60."""

    default_settings = {"width": 100}  # noqa: RUF012
    remaining_seconds = property(lambda self: self.budget_seconds - self.store.seconds)

    def run_trial(self, changes, *, short=False, should_prune=None):
        width = (self.default_settings | changes)["width"]
        seconds, number = width * (self.store.share if short else 1), len(self.store.trials)
        if seconds > self.remaining_seconds:
            return Trial(
                number=number, changes=changes, state="out of time", seconds=self.remaining_seconds
            )
        return Trial(
            number=number,
            changes=changes,
            is_short=short,
            score=50 + abs(width - 60) + 30 * short,
            cost=Cost(width, 1),
            seconds=seconds,
            work=seconds,
        )

    def record_trial(self, trial):
        self.store.trials.append(trial)


@pytest.mark.parametrize(("max_latency", "expected_width"), [(None, 60), ("0.4x", 40)])
def test_the_budget_is_split_between_screening_and_finalists(max_latency, expected_width):
    store = TrialStore(metric="perplexity", share=compute_short_fraction(800, 100, None))
    limits = Limits(Limit.parse(max_latency, "", "ms"), None)
    runner = SimulatedRunner(None, None, None, [], [], limits, False, 900, Path(), store)
    runner.record_trial(runner.run_trial({}))
    best_trial = ScoreSearch(
        runner, SearchSpace({"width": NumericDimension(10, 200)}), 0, None
    ).run()
    assert 800 < store.seconds < 900.01
    assert not best_trial.is_short
    assert (
        expected_width - 5
        <= best_trial.changes["width"]
        <= (expected_width if max_latency else expected_width + 5)
    )
    assert sum(trial.is_short for trial in store.trials) > 15


def test_preferences_are_a_logistic_regression():
    rng, space = np.random.default_rng(0), SearchSpace({"x": NumericDimension(0.0, 2.0)})
    pairs = rng.uniform(0, 2, (40, 2))
    outcomes = (abs(pairs[:, 0] - 1.2) < abs(pairs[:, 1] - 1.2)).astype(float)
    comparisons = [
        ({"x": a}, {"x": b}, outcome) for (a, b), outcome in zip(pairs, outcomes, strict=True)
    ]
    differences = np.stack([(pairs - 1) @ [1, -1], (pairs - 1) ** 2 @ [1, -1]], axis=1)
    reference = LogisticRegression(
        C=1 / preferences.PRIOR_PRECISION, fit_intercept=False, tol=1e-9
    ).fit(differences, outcomes)
    model = PreferenceModel(space, comparisons, {"x": 1.0})
    probabilities = [model.predict_probability(a, b) for a, b, _ in comparisons]
    np.testing.assert_allclose(probabilities, reference.predict_proba(differences)[:, 1], atol=1e-4)


def test_preference_search_minimizes_a_hidden_loss():
    space = SearchSpace(
        {
            "x": NumericDimension(0.0, 1.0),
            "y": NumericDimension(1.0, 100.0, log=True),
            "z": CategoricalDimension((0, 1, 2)),
        }
    )

    def compute_loss(values):
        return abs(values["x"] - 0.7) + abs(math.log10(values["y"]) - 0.5) / 2 + (values["z"] != 2)

    final_losses = []
    for rng in map(np.random.default_rng, range(3)):
        reference, comparisons = {"x": 0.1, "y": 90.0, "z": 0}, []
        for _ in range(25):
            proposals = PreferenceModel(space, comparisons, reference).propose(rng)
            trial = next(values for values in proposals if values != reference)
            comparisons.append(
                (trial, reference, float(compute_loss(trial) < compute_loss(reference)))
            )
            reference = min(reference, trial, key=compute_loss)
        final_losses.append(compute_loss(reference))
    assert np.mean(final_losses) < 0.25  # The initial loss is 2.3.


def test_user_preferences_override_the_score(training_calls):
    gold, queries = dict(DEV), []

    def prefer_worse(differences):
        queries.append(differences)
        error_counts = [
            sum(difference[side] != gold[difference.text] for difference in differences)
            for side in (1, 2)
        ]
        return "a" if error_counts[0] > error_counts[1] else "b"

    search = {"space": SIZE_SPACE, "trials": 4, "settings": WEAK_SETTINGS}
    assert run_tuning(ask=lambda _: "stop", **search).changes == {}
    tuning = run_tuning(ask=prefer_worse, **search)
    assert len(training_calls) == 4
    assert all(
        difference.a != difference.b for differences in queries for difference in differences
    )
    assert tuning.best.trial.score == min(trial.score for trial in tuning.trials)
    assert tuning.best.trial.score < tuning.default.trial.score
    assert "your answers" in tuning.verdict()


def test_the_command_prompts_until_the_input_is_valid(cli, monkeypatch):
    data = samples.write_jsonl(Path("data.jsonl"), "classify", TRAIN)
    Path("space.toml").write_text("[search]\nngrams.most = [2, 4]")
    Path("texts.txt").write_text("".join(f"{text} zebra\n" for text, _ in DEV))
    monkeypatch.setattr("sys.stdin", io.StringIO("what\nm\ns\n"))
    options = "--ask", "--space", "space.toml", "--texts", "texts.txt", "--threads", 1
    result = cli(
        "tune", "classify", data, *options, *samples.to_set_flags(WEAK_SETTINGS), "-o", "m.dunnock"
    )
    assert result.status == 0, result.err
    assert result.out.count("Which is better?") == 4
    assert result.out.count("zebra") == 15
    assert "default is kept" in result.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": None}, "add --minutes"),
        ({"minutes": 0}, "above 0"),
        ({"minutes": 1e-9}, "ran out before the default"),
        ({"trials": 1}, "2 or more"),
        ({"max_latency": "quick"}, "number of ms"),
        ({"max_size": "-1x"}, "number of MB"),
        ({"max_size": 1}, r"\[search.architecture\]"),
        ({"ask": True}, "is a function"),
        ({"texts": ["a text"]}, "Add --ask"),
        ({"preset": "fats"}, "Did you mean 'fast'"),
        ({"space": {"margn": [1]}}, "Did you mean 'margin'"),
        ({"space": {"margin": 3}}, "list of choices"),
        ({"space": {"margin": {"low": 3, "high": 1}}}, "below high"),
        ({"space": {"margin": {"low": 0, "high": 1, "log": True}}}, "above 0"),
        ({"space": {"margin": {"low": 0, "high": 5, "step": 2}}}, "divide high - low"),
        ({"space": {"ngrams.dropout": {"low": 0.0, "high": 2.0}}}, "cannot be 2.0"),
        ({"space": {"held_out": [0.1, 0.2]}}, "share their dev"),
        ({"space": {"training.epochs": [1, 2]}}, "beside your own settings"),
        ({"dev": "-"}, "not a pipe"),
        ({"dev": None, "settings": {"held_out": 0}}, "Add --dev"),
        ({"output": "m.toml"}, "must be different paths"),
        ({"output": "mine.dunnock"}, "mine.toml is not from a search"),
    ],
)
def test_invalid_options_raise_descriptive_errors(options, message):
    Path("mine.toml").write_text("margin = 1")
    with pytest.raises(dunnock.DunnockError, match=message):
        run_tuning(**options)


def test_a_running_search_is_locked():
    with (
        open_trial_store(Path("search")),
        pytest.raises(dunnock.SettingsError, match="already running"),
    ):
        open_trial_store(Path("search")).__enter__()
