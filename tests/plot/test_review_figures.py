"""The review's figures, from results with known numbers and with gaps."""

import numpy as np
import pytest
from helpers.figures import bars, extent, labelled, legend_texts, tick_texts

import bernhf
from bernhf import plot
from bernhf.defaults import INTERVAL_CL
from bernhf.infer.profiling.profile import Interval
from bernhf.studies.reviewing.bias_study import BiasCell, BiasResult
from bernhf.studies.reviewing.coverage_study import CoverageCell, CoverageResult
from bernhf.studies.reviewing.discrete_profiling import EnvelopeModel, EnvelopeResult
from bernhf.studies.reviewing.signal_absorption import AbsorptionResult, AbsorptionRow
from bernhf.studies.reviewing.spurious_signal import SpuriousCurve, SpuriousModel, SpuriousResult
from bernhf.studies.reviewing.verdicts import Verdict


def drawn(figure):
    figure.draw_without_rendering()
    return figure.axes


def test_the_envelope_with_its_models_and_an_open_interval():
    x = [0.0, 1.0, 2.0, 3.0]
    models = [
        EnvelopeModel("order 1", 2, 1, 0, [0.5, 0, 1, 4]),
        EnvelopeModel("$a", 3, 2, 0.5, [None, 1, 0.5, 1]),
        EnvelopeModel("far", 0, 9, 500, [None] * 4),
    ]
    interval, lowest = Interval(1, None, 3, "none", "crossing"), [0.5, 0, 0.5, 1]
    result = EnvelopeResult(
        "mu",
        1,
        "order 1",
        INTERVAL_CL,
        interval,
        0.95,
        x,
        lowest,
        [],
        models,
        [],
        interval,
        None,
        None,
        envelope=None,
    )
    (ax,) = drawn(plot.envelope(result))
    assert labelled(ax, "Envelope").get_ydata().tolist() == lowest
    assert labelled(ax, r"\$a").get_ydata() == pytest.approx([np.nan, 1, 0.5, 1], nan_ok=True)
    assert extent(labelled(ax, "68.3% CL"), [0, 3])[1] == pytest.approx(1)
    assert ax.get_title("right") == "1 higher not shown"


@pytest.mark.parametrize("values", [[130.0, 120.0, 125.0], None])
def test_spurious_signal_against_its_thresholds(values):
    models = [
        SpuriousModel("low", 1, 0.6, 0.3, 0.6, "a", "t", 1, Verdict.FAIL),
        SpuriousModel("high", 2, None, None, None, None, None, 0, Verdict.NOT_TESTED),
    ]
    curves = [SpuriousCurve("low", "t", True, [0.6, None, -0.1], [2, 1, 3])]
    head = "mu", "low", Verdict.FAIL, None, None, 0.2, 0.1, 1.0, ["a", "b", "c"], values and "mass"
    left, right = drawn(
        plot.spurious(SpuriousResult(*head, values, [0] * 3, models, curves, [], print, "fit"))
    )
    places = values or [0, 1, 2]
    curve = dict(labelled(left, "Truth: t").get_xydata())
    assert [curve[x] for x in places] == pytest.approx([0.6, np.nan, -0.1], nan_ok=True)
    assert extent(labelled(left, "±0.2 of the error"), places)[1] == pytest.approx([0.4, 0.2, 0.6])
    assert labelled(right, "0.2 of the error").get_xdata()[0] == pytest.approx(1.5)
    assert labelled(right, "0.1 of the expected").get_xdata()[0] == pytest.approx(6)
    assert tick_texts(right.yaxis) == ["low: fail", "high: not tested"]


def test_the_bias_matrix_shows_the_worst_signal():
    pulls = {
        ("s1", 0): [(0.05, Verdict.PASS), (None, Verdict.FAIL)],
        ("s1", 2): [(0.3, Verdict.FAIL), (0.01, Verdict.NOT_TESTED)],
        ("s2", 0): [(-0.08, Verdict.PASS), (0.0, Verdict.PASS)],
        ("s2", 3): [(0.1, Verdict.PASS), (0.02, Verdict.NOT_TESTED)],
    }
    cells = [
        BiasCell(
            signal,
            "t",
            mu,
            model,
            9,
            0,
            word,
            pull,
            0.03,
            mean_fit=pull and mu + pull / 2,
            mean_fit_error=0.01,
        )
        for (signal, mu), row in pulls.items()
        for model, (pull, word) in zip("ab", row, strict=True)
    ]
    result = BiasResult(
        "mu", "a", Verdict.FAIL, 0.14, 9, 0, 9, ["s1", "s2"], None, ["t"], ["a", "b"], cells, [], []
    )
    ax = drawn(plot.bias(result))[0]
    assert ax.images[0].get_array().tolist() == [[-0.08, None], [0.3, 0.02]]
    assert [patch.get_center().tolist() for patch in ax.patches] == [[1, 0], [0, 1]]
    assert tick_texts(ax.yaxis) == ["t, mu = 0", "t, mu = 2 to 3"]
    assert plot.bias(result, "s2").axes[0].images[0].get_array().tolist() == [
        [-0.08, 0],
        [0.1, 0.02],
    ]
    x, y, _, high = bars(labelled(drawn(plot.linearity(result))[0], "Truth: t"))
    assert [*x, *y, *high] == pytest.approx([0, 2, 0.025, 0.15, 0.035, 0.16])


def test_coverage_by_method():
    rows = [
        ("selected", 0.58, 0.02, Verdict.FAIL),
        ("fixed", None, None, Verdict.FAIL),
        ("envelope", 0.66, 0.01, Verdict.PASS),
    ]
    cells = [CoverageCell("t", 0, m, c, e, 500, {}, 0, 0, verdict) for m, c, e, verdict in rows]
    result = CoverageResult("mu", "a", "selected", Verdict.FAIL, 0.68, 0.02, 500, 0, 9, cells, [])
    (ax,) = drawn(plot.coverage(result))
    x, _, low, _ = bars(labelled(ax, "Selected (judged)"), "x")
    assert [*x, *low] == pytest.approx([0.58, 0.56])
    assert labelled(ax, "Nominal").get_xdata()[0] == 0.68
    assert len(legend_texts(ax)) == 4


def test_absorption_leaves_a_gap_for_a_model_with_no_result():
    rows = [
        AbsorptionRow("a", 1, 0.4, 0.25, [1, 2, 3, 4, 5]),
        AbsorptionRow("b", 2, None, None, None),
    ]
    left, right = drawn(plot.absorption(AbsorptionResult("mu", "a", 0.95, rows, [])))
    band = extent(labelled(left, "Expected ±1"), [0, 1], axis=1).T.ravel()
    assert band == pytest.approx([2, 4, np.nan, np.nan], nan_ok=True)
    assert right.containers[0][0].get_width() == 25


@pytest.mark.slow
def test_a_review_has_the_figures_of_all_its_studies(peak):
    result = bernhf.review(peak, {"toys": 20, "signals": "nominal", "selection": {"max_order": 3}})
    figures = plot.figures(result)
    assert next(iter(figures)) == "Order selection"
    assert {"Envelope", "Spurious signal", "Coverage", "Absorption"} < figures.keys()
    pulls = figures["Bias"].axes[0].images[0].get_array().ravel().tolist()
    assert pulls == [cell.bias for cell in result.bias.cells]
