import itertools
import json
import pickle
import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import samples
from samples import EDGE_CASE_TEXTS, assert_valid_result

import dunnock
from dunnock.evaluation.frontier import find_pareto_frontier
from dunnock.runtime.cascade import UNREACHABLE_THRESHOLD
from dunnock.tasks.task import TASKS
from dunnock.workflows.cascade import api
from dunnock.workflows.cascade.api import select_cascade
from dunnock.workflows.cascade.search import EnsembleStats, generate_plans, shrink_score

DEV = {task: samples.DATA[task](300, seed=5) for task in ("classify", "tag")}


@pytest.fixture(scope="module")
def get_model_pair(get_model_path, tmp_path_factory):
    """Return a function from a task to a weak model, trained on 7 examples, and a strong one."""

    @cache
    def get_pair(task):
        settings = {"held_out": 0, "training.min_steps": 40}
        runs = tmp_path_factory.mktemp("runs")
        weak = samples.train(task, samples.DATA[task](7, seed=3), settings=settings, runs=runs)
        return weak, dunnock.load(get_model_path(task), threads=1)

    return get_pair


@pytest.fixture
def fixed_times(monkeypatch):
    """Set the latencies to 1, 10, 100 ... ms in model order, so that tests are deterministic."""

    def init(self, *arguments):
        original_init(self, *arguments)
        self.latencies = [10.0**i for i in range(len(self.latencies))]

    original_init = api.CascadeProfiler.__init__
    monkeypatch.setattr(api.CascadeProfiler, "__init__", init)


def build_cascade(models, *thresholds):
    names = list("abcd")[: len(models)]
    file = api.create_cascade_file([model.file for model in models], names, thresholds)
    return TASKS[models[0].task]().load_model(file, threads=1)


def get_probabilities(model, text):
    top = dict(model(text, top_k=99).top)
    return np.array([top[label] for label in model.labels])


def test_probabilities_are_averaged_until_the_confidence_threshold_is_reached(
    get_model_pair, get_model_path
):
    models = [*get_model_pair("classify"), dunnock.load(get_model_path("classify", "bow"))]
    texts, thresholds = [*EDGE_CASE_TEXTS, *(text for text, _ in DEV["classify"])], (0.9, 0.8, 0)
    depths = set()
    for text, result in zip(texts, build_cascade(models, *thresholds[:2]).pipe(texts), strict=True):
        for depth, threshold in enumerate(thresholds, 1):
            mean = np.mean([get_probabilities(model, text) for model in models[:depth]], axis=0)
            if mean.max() - np.sort(mean)[-2] >= threshold:
                break
        depths.add(depth)
        assert result.score == pytest.approx(mean.max(), abs=1e-4)
        assert mean[models[0].labels.index(result.label)] == pytest.approx(mean.max(), abs=1e-4)
    assert depths == {1, 2, 3}


def test_multi_label_confidence_uses_the_label_nearest_its_threshold():
    rng, topics = random.Random(0), samples.TOPICS
    label_sets = (rng.sample(sorted(topics), rng.randint(1, 2)) for _ in range(200))
    data = [
        (" ".join(rng.choice(topics[label]) for label in labels), labels) for labels in label_sets
    ]
    weak, strong = samples.train("classify", data[:8]), samples.train("classify", data)
    scores = [
        dunnock.evaluate(build_cascade([weak, strong], threshold), data).score
        for threshold in (0, 0.95, UNREACHABLE_THRESHOLD)
    ]
    assert scores[0] < scores[1] == pytest.approx(scores[2], abs=0.02)
    cascade = build_cascade([weak, strong], UNREACHABLE_THRESHOLD)
    mean = (
        get_probabilities(weak, "refund parcel") + get_probabilities(strong, "refund parcel")
    ) / 2
    assert get_probabilities(cascade, "refund parcel") == pytest.approx(mean, abs=1e-4)


def test_only_low_confidence_sentences_reach_the_second_tagger(get_model_pair, monkeypatch):
    _, strong = get_model_pair("tag")
    cascade, calls = build_cascade([strong, strong], 0.999), []
    sentences = ["Help today to Oslo please. ", "Qqq zzz to Xq Yq Rome 3 please. "]
    confidence = cascade.compute_confidence(
        segments := cascade.split_inputs(sentences),
        cascade.predict_member(strong, segments, np.arange(2)),
    )
    cascade.thresholds = [confidence.mean()]

    def spy(texts, text_indices, starts, lengths):
        calls.extend(zip(starts.tolist(), lengths.tolist(), strict=True))
        return strong.predict_marginals(texts, text_indices, starts, lengths)

    monkeypatch.setattr(cascade.members[1], "predict_marginals", spy)
    list(cascade.pipe([sentences[0], "".join(sentences * 2)]))
    assert calls == [(6, 9), (21, 9)]


def test_a_cascade_of_one_tagger_twice_predicts_the_same_spans(get_model_pair):
    _, strong = get_model_pair("tag")
    long_text = "this is to New York very good " * 200
    texts = [
        long_text,
        dunnock.Tokens(["to", "St. Louis", "."]),
        *(text for text, _ in DEV["tag"][:50]),
    ]
    for actual, expected in zip(
        build_cascade([strong, strong], UNREACHABLE_THRESHOLD).pipe(texts),
        strong.pipe(texts),
        strict=True,
    ):
        assert [span[:4] for span in actual.spans] == [span[:4] for span in expected.spans]


@pytest.mark.parametrize("task", DEV)
def test_a_cascade_is_an_ordinary_model(task, get_model_pair, cli):
    build_cascade(get_model_pair(task), 0.9).save("both.dunnock")
    model, texts = (
        dunnock.load("both.dunnock", threads=2),
        [*EDGE_CASE_TEXTS, *samples.generate_texts(task, 40, 1)],
    )
    individual_results = [model(text) for text in texts]
    for result, text in zip(individual_results, texts, strict=True):
        assert_valid_result(result, text)
    assert (
        list(pickle.loads(pickle.dumps(model)).pipe(["to Oslo. " * 9000, *texts]))[1:]
        == individual_results
    )
    assert (
        json.loads(cli("predict", "both.dunnock", "--text", texts[-1]).out)
        == individual_results[-1].record()
    )
    assert "a, which answers at a certainty of 0.900" in cli("info", "both.dunnock").out
    settings = samples.get_tiny_settings(task)
    student = dunnock.train(task, teacher=model, unlabelled=texts[-40:], settings=settings)
    assert student.labels == model.labels
    with pytest.raises(dunnock.SettingsError, match="cascade cannot be trained on"):
        dunnock.train(task, DEV[task], from_model=model)


@pytest.mark.parametrize("seed", range(3))
def test_plans_match_a_per_segment_simulation(seed):
    rng, latencies = np.random.default_rng(seed), [1.0, 3.0, 9.0]
    groups = (
        frozenset(members)
        for size in (1, 2, 3)
        for members in itertools.combinations(range(3), size)
    )
    ensemble_stats = {
        group: EnsembleStats(
            len(group) / 10 + rng.random() / 20, rng.random(50).round(1), rng.integers(2, size=50)
        )
        for group in groups
    }
    segment_fractions = rng.dirichlet(np.ones(50))
    candidates = list(generate_plans(ensemble_stats, latencies, segment_fractions))
    assert len({plan.order for plan in candidates}) == 15
    for plan in candidates:
        stages = [ensemble_stats[frozenset(plan.order[: i + 1])] for i in range(len(plan.order))]
        time, score = 0, stages[-1].score
        for segment_index in range(50):
            for model, stage, threshold in zip(
                plan.order, stages, [*plan.thresholds, 0], strict=True
            ):
                time += segment_fractions[segment_index] * latencies[model]
                if stage.confidence[segment_index] >= threshold:
                    break
            if (changed := stage.prediction_ids != stages[-1].prediction_ids)[segment_index]:
                score -= (stages[-1].score - stage.score) / changed.sum()
        assert (plan.latency, plan.score) == pytest.approx((time, score))


def test_the_frontier_is_the_non_dominated_set():
    costs, scores = np.random.default_rng(0).integers(12, size=(2, 60))
    points = set(zip(costs, scores, strict=True))
    non_dominated = [
        point
        for point in points
        if not any(cost <= point[0] and score >= point[1] for cost, score in points - {point})
    ]
    assert [(costs[i], scores[i]) for i in find_pareto_frontier(costs, scores)] == sorted(
        non_dominated
    )


def test_a_gain_within_the_standard_error_is_ignored():
    assert [shrink_score(score, 0.9, 0.01) for score in (0.905, 0.885, 0.93)] == pytest.approx(
        [0.9, 0.9, 0.92]
    )


@pytest.mark.usefixtures("fixed_times")
def test_constraints_determine_the_selected_plan(get_model_pair):
    def select(**constraints):
        return select_cascade(*get_model_pair("classify"), dev=DEV["classify"], **constraints)

    accurate = select(max_drop=1, test=samples.generate_tickets(500, seed=6))
    (actual, _), (best_single, _) = accurate.test_results.values()
    assert (accurate.plan.order, accurate.plan.latency < 10) == ((0, 1), True)
    assert actual.score >= best_single.score - 0.03

    budgeted = select(budget=3)
    assert budgeted.plan.latency <= 3
    assert (
        budgeted.single_plans[0].score < budgeted.model.file.manifest.scores["score"] < actual.score
    )
    assert select(worst_case=9).plan.order == (0,)
    assert select(worst_case=10.5).plan.order == (1,)
    assert select(ensemble=True).model.thresholds == [UNREACHABLE_THRESHOLD]
    with pytest.raises(dunnock.SettingsError, match="the fastest model takes 1 ms"):
        select(budget=0.5)


@pytest.mark.usefixtures("fixed_times")
@pytest.mark.parametrize("task", DEV)
def test_the_command_prints_and_plots_the_frontier(task, get_model_pair, cli):
    for model, name in zip(get_model_pair(task), ("<weak>", "strong"), strict=True):
        model.save(f"{name}.dunnock")
    dev = samples.write_jsonl(Path("dev.jsonl"), task, DEV[task])
    options = (
        "--dev",
        dev,
        "--test",
        dev,
        "--budget",
        6,
        "--plot",
        "plot.html",
        "-o",
        "both.dunnock",
    )
    result = cli("cascade", "<weak>.dunnock", "strong.dunnock", *options)
    (selected_line,) = (line for line in result.out.splitlines() if line.startswith("*"))
    assert "<weak>, strong for" in selected_line
    assert f"{100 * dunnock.evaluate('both.dunnock', dev).score:.2f}" in result.out.split("Test")[1]
    assert "&lt;weak&gt;" in Path("plot.html").read_text()


def test_incompatible_models_are_rejected(get_model_pair, get_model_path):
    weak, strong = get_model_pair("classify")
    other = samples.train("classify", [("a b", "x"), ("c d", "y")])
    for models, message in (
        ([weak], "from 2 to 6"),
        ([weak, get_model_path("tag")], "must have the same task"),
        ([weak, other], "differ in their labels"),
        ([get_model_path("parse")] * 2, "for classify and tag"),
        ([weak, build_cascade([weak, strong], 0.5)], "cascade already"),
    ):
        with pytest.raises(dunnock.SettingsError, match=message):
            dunnock.cascade(*models, dev=DEV["classify"])
    with pytest.raises(dunnock.DataError, match="model 2 was trained on"):
        dunnock.cascade(weak, strong, dev=samples.generate_tickets())
