"""What a user gets who states no order: a ladder as long as it need be, and an honest refusal."""

from pathlib import Path

import numpy as np
import pytest
from helpers import default_path, shared_wave
from helpers.counting import formula, modifier, one_channel, polynomial, sample, starts
from helpers.review_models import spectrum
from scipy.special import ndtr

import bernhf
from bernhf.bernstein import basis
from bernhf.infer.curvature.imitation import error_inflation

X = (np.arange(60) + 0.5) / 60
FALLING = 3000 * np.exp(-2 * X)


def wavy(periods, bins=60):
    x = (np.arange(bins) + 0.5) / bins
    counts = np.random.default_rng(0).poisson(5000 * (1 + 0.1 * np.sin(2 * np.pi * periods * x)))
    return one_channel([sample("b", [5000] * bins, polynomial(2))], counts)


def test_the_ladder_grows_and_selecting_again_changes_nothing():
    assert bernhf.select_order(wavy(2.5), max_order=6).failures
    first = bernhf.select_order(wavy(2.5))
    assert (first.failures, first.selected["shape"] > 6, first.max_order) == ((), True, 12)
    assert bernhf.select_order(first.workspace).workspace == first.workspace == first.best_attempt


def test_it_stops_at_half_the_bins_and_keeps_its_best_attempt():
    result = bernhf.select_order(wavy(5, bins=20))
    assert (result.max_order, result.used) == (9, None)
    assert result.best_attempt.polynomials["shape"].orders >= (2,)
    with pytest.raises(bernhf.ResultError, match="no order"):
        _ = result.workspace


def test_a_transfer_factor_starts_at_order_zero(shared):
    workspace = bernhf.load(shared / "faults/open/results/transfer_factor.json")
    result = bernhf.select_order(workspace, rule="f-test", toys=0)
    assert (result.selected, result.failures) == ({"shape_pass": [2, 0]}, ())


def test_a_ratio_that_the_template_holds_still_floats():
    free = modifier("bins", "shapefactor")
    workspace = one_channel([sample("b", FALLING / 50, polynomial(1), free)], FALLING / 50)
    workspace["channels"].append({"name": "fail", "samples": [sample("b", FALLING, free)]})
    workspace["observations"].append({"name": "fail", "data": FALLING.tolist()})
    assert bernhf.select_order(workspace).selected == {"shape": 0}


def test_a_polynomial_with_a_constraint_keeps_its_order():
    measured = {"name": "mc", "auxdata": [1, 1], "sigmas": [0.1, 0.1]}
    background = sample("b", FALLING, polynomial(2), polynomial(1, "mc"))
    result = bernhf.select_order(one_channel([background], FALLING, parameters=[measured]))
    assert result.modifiers == ("shape",)
    assert result.workspace.polynomials["mc"].orders == (1,)
    with pytest.raises(bernhf.InputError, match="a constraint on the coefficients"):
        result.workspace.with_order("mc", 2)


def test_an_overwhelming_step_draws_no_toys():
    counts = np.random.default_rng(0).poisson(np.where(X < 0.5, 8, 0.3))
    result = bernhf.select_order(one_channel([sample("b", [3] * 60, polynomial(1))], counts))
    overwhelming = [test for test in result.decisions if test.against and test.p < 1e-6]
    assert overwhelming
    assert not any(test.toys for test in overwhelming)


def peak_under(order, width, floating=False):
    shape = {"type": "gaussian", "mean": 0.6, "sigma": width}
    if floating:
        shape.update(mean="mass", sigma="width")
    signal = np.diff(ndtr((np.linspace(0, 1, 61) - 0.6) / width))
    samples = [sample("b", FALLING, polynomial(order)), formula("s", shape, 500, modifier("mu"))]
    axes = [{"name": "x", "edges": np.linspace(0, 1, 61).tolist()}]
    counts = FALLING + 5000 * signal / signal.sum()
    settings = starts(mass=0.6, width=width) if floating else []
    return one_channel(samples, counts, "mu", settings, axes=axes), signal, counts


@pytest.mark.parametrize(("order", "width"), [(2, 0.02), (5, 0.05), (7, 0.11)])
def test_the_inflation_is_that_of_least_squares(order, width):
    workspace, signal, counts = peak_under(order, width)
    fit = bernhf.fit(workspace, toys=0)
    design = np.vstack([signal, FALLING * basis(order, X)]) / counts**0.5
    wanted = (np.linalg.inv(design @ design.T)[0, 0] * design[0] @ design[0]) ** 0.5
    inflation = error_inflation(fit.fitter, fit.best.values, fit.model.poi_index())
    assert (inflation, fit.failures) == (pytest.approx(wanted, rel=0.01), ())


@pytest.mark.parametrize(("order", "width", "floating"), [(8, 0.11, True), (8, 0.15, False)])
def test_a_signal_that_the_polynomial_can_imitate_has_no_result(order, width, floating):
    workspace, *_ = peak_under(order, width, floating)
    workspace["channels"][0]["samples"][0]["modifiers"][0]["data"]["min_order"] = order - 3
    for result in (bernhf.fit(workspace, toys=0), bernhf.select_order(workspace, toys=0)):
        assert "range is too narrow" in result.failures[0]


def test_that_is_known_before_unblinding():
    workspace = spectrum(width=0.2, min_order=5, order=5)
    mask = np.abs((np.arange(50) + 0.5) / 50 - 0.6) < 0.25
    result = bernhf.select_order(workspace.with_mask("x", mask), toys=0)
    assert (result.poi_held, "imitate" in result.failures[0]) == (True, True)


def test_the_upsilon_is_found_or_refused(shared):
    built = bernhf.build(recipe=shared / "faults/open/results/upsilon.yaml")
    fit = bernhf.fit(built, toys=0)
    assert "imitate" in "".join(fit.failures) or abs(fit.values["m0"] - 9.45) < 0.04


@pytest.mark.slow
def test_a_slice_of_the_path_with_no_select_order():
    stated = default_path.outcome("two exponentials", 200_000, toys=12, seed=0, order=2)
    default = default_path.outcome("two exponentials", 200_000, toys=12, seed=0)
    assert stated.covered < 0.25 < 0.4 < default.covered


def test_selecting_again_changes_nothing_in_categories():
    first = bernhf.select_order(shared_wave.workspace(shared_wave.expected(3, 0.03)))
    assert first.shared_order
    assert bernhf.select_order(first.workspace).workspace == first.workspace


def test_a_bernstein_pdf_from_roofit_is_selected_and_reviewed():
    path = Path(__file__).parents[2] / "interop/hs3_files/bernstein_bins.json"
    plan = {"signals": "nominal", "skip": ["envelope", "coverage", "absorption"], "toys": 100}
    result = bernhf.review(bernhf.from_hs3(path), plan)
    assert (result.selection.selected, result.selection.used) == ({"b": 1}, {"b": 4})
    assert (result.spurious.verdict, result.failures) == ("pass", ())
