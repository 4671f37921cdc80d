"""Parse the report as strict XML, and compare its statistics with NumPy and SciPy."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import pdist, squareform

from dunnock.evaluation.decisions import Decision
from dunnock.evaluation.evaluation import Evaluation
from dunnock.evaluation.report.correlation import compute_cluster_order, compute_label_correlations
from dunnock.evaluation.report.curves import compute_coverage_curve
from dunnock.evaluation.report.page import render_report
from dunnock.formats.examples import SourceLocation, TextExample

TRIP_TEXT = "From Oslo to Rome on Friday"
DECISIONS = [
    Decision(0, "CITY", "CITY", 0.95, (5, 9)),
    Decision(0, "DATE", None, span=(21, 27)),
    Decision(1, "CITY", "DATE", 0.6, (13, 17)),
    Decision(2, "CITY", "DATE", 0.4, (5, 9)),
    Decision(2, None, "CITY", 0.8, (0, 4)),
]


def build_evaluation(
    decisions: Sequence[Decision], text: str = TRIP_TEXT, size: int = 3
) -> Evaluation:
    examples = [
        TextExample(text, SourceLocation("trips.jsonl", line + 1), None) for line in range(size)
    ]
    return Evaluation("f1", examples, decisions, "raw text")


def parse_report(evaluation: Evaluation, title: str = "Trips") -> Element:
    """Parse the report as XML, without its preamble, so that an unescaped `<` or NUL fails."""
    page = render_report(evaluation, title=title)
    return ElementTree.fromstring(re.sub("<!doctype html>|<meta .*?>", "", page).encode())


def get_text(element: Element | None) -> str:
    assert element is not None
    return " ".join(element.itertext())


def get_rows(page: Element, css_class: str) -> list[list[str]]:
    return [
        list(map(get_text, row))
        for row in page.iterfind(f".//table[@class='{css_class}']/tbody/tr")
    ]


def test_summary_metrics_and_label_table() -> None:
    page = parse_report(build_evaluation(DECISIONS))
    assert get_text(page.find(".//header")) == "Trips 3 examples · 2 labels · from raw text"
    assert "F1 25.0% 95% interval 1.8% to 68.5%" in get_text(page)
    assert [[label, *values] for label, _, *values in get_rows(page, "labels")] == [
        ["DATE", "0.0%", "0.0%", "0.0%", "1"],
        ["CITY", "40.0%", "50.0%", "33.3%", "3"],
    ]


def test_confusions_include_false_negatives_and_false_positives() -> None:
    page = parse_report(build_evaluation(DECISIONS))
    assert get_rows(page, "pairs")[0] == ["CITY", "DATE", "2"]
    assert set(map(get_text, page.iterfind(".//section[h2='Confusions']//rect"))) == {
        "CITY → CITY: 1",
        "CITY → DATE: 2",
        "DATE → nothing: 1",
        "nothing → CITY: 1",
    }


def test_thresholds_with_nonzero_coverage_are_listed() -> None:
    assert get_rows(parse_report(build_evaluation(DECISIONS)), "figures") == [
        ["Coverage", "100.0%", "100.0%", "75.0%", "50.0%", "25.0%"],
        ["Precision", "25.0%", "25.0%", "33.3%", "50.0%", "100.0%"],
    ]


def test_most_confident_errors_come_first_with_location_and_span() -> None:
    page = parse_report(build_evaluation(DECISIONS))
    assert [row[-1] for row in get_rows(page, "mistakes")] == ["0.800", "0.600", "0.400", "–"]
    assert list(map(get_text, page.iter("mark"))) == ["From", "Rome", "Oslo", "Friday"]
    assert list(map(get_text, page.iter("code"))) == [
        f"trips.jsonl:{line}" for line in (3, 2, 3, 1)
    ]


@pytest.mark.parametrize("span", [None, (500_000, 500_004), (5, 1_000_000)])
def test_long_texts_are_truncated(span: tuple[int, int] | None) -> None:
    text = "🙂" * 500_000 + "Oslo" + "x" * 500_000
    [[rendered, *_]] = get_rows(
        parse_report(build_evaluation([Decision(0, "a", "b", 0.9, span)], text)), "mistakes"
    )
    assert len(rendered) < 300
    assert "…" in rendered
    assert ("Oslo" in rendered) == (span == (500_000, 500_004))


def test_user_text_is_escaped() -> None:
    unsafe_text, rendered = "<script>\"'&amp;\0\ud800</title>", "<script>\"'&amp;␀�</title>"
    decisions = [Decision(0, unsafe_text, "b", 0.9), Decision(0, "b", unsafe_text, 0.8, (0, 8))]
    page = parse_report(
        Evaluation(
            "f1",
            [TextExample(unsafe_text, SourceLocation(unsafe_text, 1), None)],
            decisions,
            unsafe_text,
        ),
        unsafe_text,
    )
    assert page.find(".//script") is None
    assert page.findtext("head/title") == page.findtext(".//h1") == rendered
    assert get_rows(page, "mistakes")[0] == [f"{rendered} {rendered}:1", rendered, "b", "0.900"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("decisions", "expected_text"),
    [
        ([], "Nothing to score"),
        ([Decision(i, "a", "a", 1.0) for i in range(3)], "There are no mistakes."),
        ([Decision(0, "a", None)], "The model predicted nothing."),
        ([Decision(0, None, "", 0.0)], "1 of 1."),
        ([Decision(i, "a", "b", 0.5) for i in range(3)], "3 of 3."),
    ],
)
def test_degenerate_evaluations_render(decisions: list[Decision], expected_text: str) -> None:
    page = parse_report(build_evaluation(decisions))
    assert expected_text in get_text(page)
    assert not re.search(r"\b(nan|inf)\b", ElementTree.tostring(page, "unicode"))


def test_many_labels_give_a_small_page_that_keeps_the_worst_confusion() -> None:
    pairs = np.random.default_rng(0).integers(500, size=(5000, 2)).tolist() + [[499, 498]] * 20
    decisions = [Decision(i, f"L{a}", f"L{b}", 0.5) for i, (a, b) in enumerate(pairs)]
    page = render_report(build_evaluation(decisions, size=len(pairs)), title="Many")
    assert "Of 500 labels, the 80 in the commonest confusions are drawn." in page
    assert "L499 → L498: 20" in page
    assert len(page) < 400_000
    assert not re.search(r"src=|href=|url\(|@import", page)


def test_correlations_match_numpy() -> None:
    pairs = np.random.default_rng(0).integers(5, size=(200, 2))
    decisions = [Decision(i, str(a), str(b)) for i, (a, b) in enumerate(pairs)]
    reference = np.corrcoef([(pairs == label).any(axis=1) for label in (3, 0, 1)])
    actual = compute_label_correlations(build_evaluation(decisions, size=200), ["3", "0", "1"])
    np.testing.assert_allclose(actual, reference, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [2, 7, 40])
def test_cluster_order_matches_scipy(size: int, seed: int) -> None:
    distances = pdist(np.random.default_rng(seed).normal(size=(size, 4)))
    _, nodes = to_tree(linkage(distances, "average"), rd=True)
    # Child order is arbitrary; `compute_cluster_order` puts the lowest leaf first.
    for node in nodes[size:]:
        node.left, node.right = sorted((node.left, node.right), key=lambda n: min(n.pre_order()))
    assert compute_cluster_order(squareform(distances)) == nodes[-1].pre_order()


def test_coverage_matches_filtering_even_with_tied_scores() -> None:
    rng = np.random.default_rng(0)
    scores = rng.random(300).round(1)
    correct, thresholds = rng.random(300) < scores, np.array([0, 0.3, 0.55, 1])
    reference = [
        (threshold, (scores >= threshold).mean(), correct[scores >= threshold].mean())
        for threshold in thresholds
    ]
    np.testing.assert_allclose(compute_coverage_curve(scores, correct, thresholds), reference)
