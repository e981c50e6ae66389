"""Bias and coverage, with seeded toys."""

import numpy as np
import pytest
from helpers.review_battery import sparse
from helpers.review_models import (
    CONTINUUM,
    background,
    least_squares,
    peak,
    put,
    spectrum,
    unbounded,
)

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.infer.toy_mc.toy_run import ToyRun

BETA = (1, 0.85, 1.15)
NOMINAL = 0.6827
GIVEN = {"default_truths": False}
IN_FULL = {**GIVEN, "early_stop": False}


@pytest.fixture(scope="module")
def matrix():
    how = {"models": [1, 2], "truths": [2], "signals": "nominal", "injections": [0, 1, 3]}
    return bernhf.bias(spectrum(), reviewed=1, toys=10_000, **how, **IN_FULL)


def test_there_is_no_bias_when_truth_and_fit_agree(matrix):
    cells = [cell for cell in matrix.cells if cell.model == "order 2"]
    assert [(cell.verdict, cell.failed) for cell in cells] == [("not tested", 0)] * 3
    for cell in cells:
        # The toys resolve the skew of a Poisson pull, which is of order 1/sqrt(5000 events).
        assert abs(cell.mean_pull) + 3 * cell.mean_pull_error < 5000**-0.5
        assert cell.pull_width == pytest.approx(1, abs=0.05)
    line = matrix.linearity[1]
    assert abs(line.slope - 1) + 3 * line.slope_error < 0.003
    assert abs(line.offset) + 3 * line.offset_error < 0.003


def test_too_low_an_order_has_the_bias_of_least_squares(matrix):
    fake, error = least_squares(background(BETA), 1, peak(0.6, 0.1, 100))
    assert fake / error < -0.5
    assert matrix.cells[0].mean_pull == pytest.approx(fake / error, abs=0.07)
    assert matrix.cells[0].bias == pytest.approx(fake / error, abs=0.07)
    assert matrix.verdict == "fail"
    assert "order 1 has a bias" in matrix.failures[0]
    assert matrix.toy_fits == 3 * 6 * 10_000


def test_a_bias_within_toy_error_of_its_threshold_is_undecided():
    def run(**how):
        how.update(reviewed=1, models=[1], truths=[2], signals="nominal", injections=[0], toys=200)
        return bernhf.bias(spectrum(), **how, **IN_FULL)

    cell = run().worst()
    thresholds = abs(cell.bias) + np.array([-2.1, -1.9, 1.9, 2.1]) * cell.bias_error
    results = [run(max_pull=threshold) for threshold in thresholds]
    assert [one.verdict for one in results] == ["fail", "undecided", "undecided", "pass"]
    assert [bool(one.failures) for one in results] == [True, False, False, False]


def test_a_truth_may_have_other_constraints_than_the_model():
    def normsys(name):
        return {"name": name, "type": "normsys", "data": {"hi": 1.2, "lo": 0.8}}

    workspace = spectrum().patch(put("/channels/0/samples/1/modifiers/-", normsys("efficiency")))
    truth = {"name": "scaled", "patch": put(f"{CONTINUUM}/modifiers/0", normsys("a_scale"))}
    how = {"reviewed": 2, "models": [2], "signals": "nominal", "injections": [10], "toys": 600}
    (cell,) = bernhf.bias(workspace, truths=[truth], **how, **IN_FULL).cells
    assert cell.verdict == "not tested"
    assert cell.pull_width == pytest.approx(1, abs=0.12)  # 0.4 if the efficiency were not drawn


def test_failed_toys_are_counted_and_shown():
    gap = np.where(np.arange(50) == 49, 0, background((1, 1)))
    holed = {"name": "holed", "patch": put(f"{CONTINUUM}/data", gap)}
    signal = {"name": "s", "data": np.where(gap, peak(0.6, 0.1, 100), 0).tolist()}
    signal["modifiers"] = [{"name": "mu", "type": "normfactor", "data": None}]
    workspace = spectrum().patch(
        [{"op": "replace", "path": "/channels/0/samples/1", "value": signal}]
    )
    workspace = workspace.with_observation("x", gap.tolist())
    found = bernhf.bias(
        workspace, reviewed=2, models=[holed], truths=[2], injections=[0], toys=30, **GIVEN
    )
    assert [(c.failed, c.mean_pull is None) for c in found.cells] == [(0, False), (30, True)]
    assert "undecided, 30 failed" in repr(found)


@pytest.mark.slow
def test_selection_under_covers_for_a_wide_signal_and_the_envelope_helps():
    how = {
        "truths": [2],
        "injections": [0],
        "rule": "sequential",
        "toys": 6000,
        "method": "selected",
        **IN_FULL,
    }
    found = bernhf.coverage(spectrum(min_order=0), reviewed=2, margin=0, **how)
    selected, fixed, envelope = found.cells
    assert selected.coverage == pytest.approx(0.585, abs=0.03)
    assert envelope.coverage == pytest.approx(0.642, abs=0.03)
    assert envelope.coverage > selected.coverage + 0.03
    assert fixed.coverage == pytest.approx(NOMINAL, abs=3 * fixed.error)
    assert (selected.verdict, fixed.verdict, found.verdict) == ("fail", "not tested", "fail")
    assert sum(selected.chosen.values()) + selected.unselected + selected.failed == 6000
    with_margin = bernhf.coverage(spectrum(min_order=0), reviewed=2, **how).cells[0]
    assert with_margin.coverage == pytest.approx(NOMINAL, abs=3 * with_margin.error)


def test_a_narrow_signal_covers_but_few_toys_cannot_show_it():
    how = {"truths": [2], "injections": [0], **GIVEN}
    assert bernhf.coverage(spectrum(width=0.01), toys=1000, **how).verdict == "pass"
    assert bernhf.coverage(spectrum(width=0.01), toys=30, **how).verdict == "undecided"


@pytest.mark.slow
def test_coverage_is_that_of_the_verbs_run_on_each_toy():
    workspace, size = unbounded(spectrum()), 8
    how = {"reviewed": 1, "truths": [2], "injections": [0], "max_order": 3, **IN_FULL}
    found = bernhf.coverage(workspace, toys=size, **how)
    fitter = make_fitter(workspace, Settings())
    truth = fitter.model.vector({f"shape[{k}]": beta for k, beta in enumerate(BETA)} | {"mu": 0})
    drawn = ToyRun(fitter, truth, lambda t: {"counts": t.counts}, stream=[1002, 0, 0]).grow(size)
    covered = [[], [], []]
    for counts in drawn["counts"]:
        toy = workspace.with_observation("x", counts.tolist())
        selected = bernhf.select_order(toy, max_order=3, toys=0).used
        orders = [selected["shape"] if selected else 3, 1]
        intervals = [bernhf.interval(toy.with_order("shape", m)).parameters["mu"] for m in orders]
        intervals.append(bernhf.envelope(toy, max_order=3, points=2, toys=0).interval)
        for k in range(0 if selected else 1, 3):
            covered[k].append(intervals[k].lower <= 0 <= intervals[k].upper)
    assert [cell.coverage for cell in found.cells] == pytest.approx(list(map(np.mean, covered)))


def test_least_squares_cover_as_fits_in_full_do():
    how = {"truths": [2], "injections": [1], "toys": 400, "compare": False, **GIVEN}
    for method in ("selected", "fixed"):
        quick, in_full = (
            bernhf.coverage(spectrum(), reviewed=5, method=method, early_stop=early, **how)
            for early in (True, False)
        )
        assert ["least squares" in "".join(one.notes) for one in (quick, in_full)] == [True, False]
        assert quick.cells[0].coverage == pytest.approx(in_full.cells[0].coverage, abs=0.015)


def test_few_events_are_fitted_in_full():
    how = {"truths": [1], "injections": [1], "toys": 10, "compare": False, **GIVEN}
    assert "least squares" not in "".join(bernhf.coverage(sparse(0), **how).notes)


def test_the_bias_of_few_toys_is_that_of_many(matrix):
    how = {"models": [1, 2], "truths": [2], "signals": "nominal", "injections": [0, 1, 3]}
    few = bernhf.bias(spectrum(), reviewed=1, toys=20, seed=1, **how, **GIVEN)
    for cell, wanted in zip(few.cells[::2], matrix.cells[::2], strict=True):
        assert abs(cell.bias - wanted.bias) < 3.5 * cell.bias_error < 0.03
