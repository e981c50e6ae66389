"""Fits against published minima, closed forms and MINUIT."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers.counting import counting_experiment, modifier, one_channel, polynomial, sample
from helpers.dstar_model import dstar_workspace
from helpers.hard_models import hard_workspace, minuit_gain
from scipy import optimize, stats

import bernhf
from bernhf.bernstein import basis

REFERENCE = Path(__file__).parents[3] / "shared" / "corpus" / "reference.json"
CORPUS = json.loads(REFERENCE.read_text()) if REFERENCE.exists() else {"missing": {}}


@pytest.mark.parametrize("name", CORPUS)
def test_published_likelihoods_reach_the_lowest_known_point(shared, name):
    result = bernhf.fit(bernhf.load(shared / "corpus" / name))
    assert result.valid
    # The references have pyhf's bound of 10 on per-bin parameters, which holds one of the fits.
    per_bin = range(result.model.parameters.n_global, len(result.names))
    if beyond := {result.names[i]: 10 for i in per_bin if result.best.values[i] > 10}:
        assert result.twice_nll < CORPUS[name]["twice_nll_best_known"]
        result = bernhf.fit(result.model, fixed=beyond)
    assert result.twice_nll == pytest.approx(CORPUS[name]["twice_nll_best_known"], abs=1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_minuit_cannot_improve_on_hard_models(seed):
    result = bernhf.fit(hard_workspace(seed))
    assert result.converged
    assert minuit_gain(result) < 1e-3


def test_minuit_does_improve_on_a_point_that_is_no_minimum():
    result = bernhf.fit(hard_workspace(0))
    moved = result.best._replace(values=result.model.parameters.start)
    honest = moved._replace(deviance=moved.deviance + result.model.twice_nll() - result.twice_nll)
    assert minuit_gain(bernhf.FitResult(result.fitter, honest)) > 0.1


def test_large_counts(cases):
    result = bernhf.fit(bernhf.load(cases / "large_counts_false_minimum.json"))
    assert result.values["k"] == pytest.approx(2.5, abs=1e-4)


def test_the_edge_of_the_domain(cases):
    result = bernhf.fit(bernhf.load(cases / "negative_yield_region.json"))
    assert result.valid
    assert result.values["k"] == pytest.approx(-0.25, abs=1e-7)
    assert result.on_edge == ["sr[0]"]


def test_the_implicit_bound_of_ten_is_lifted_and_a_stated_one_kept(cases):
    workspace = bernhf.load(cases / "nuisance_at_default_bound.json")
    assert dict(bernhf.fit(workspace).values) == pytest.approx({"norm": 14, "k": 0}, abs=1e-5)
    bounded = bernhf.fit(workspace.with_parameter("norm", bounds=[[0, 10]]))
    assert (bounded.values["norm"], bounded.at_bound) == (10, ["norm"])


def test_a_poi_on_a_flat_direction_has_no_result(cases, cli):
    path = cases / "bernstein_redundant_norm.json"
    result = bernhf.fit(bernhf.load(path))
    products = [result.values["k"] * result.values[f"c{i}"] for i in range(3)]
    assert products == pytest.approx([1.3003, 0.7954, 1.1027], abs=1e-4)
    assert [sorted(names) for names in result.flat_directions] == [["c0", "c1", "c2", "k"]]
    assert result.goodness_of_fit.dof == 5
    run = cli("fit", path, "--json")
    assert (run.exit_code, json.loads(run.stdout)["valid"]) == (1, False)
    assert json.loads(run.stdout)["parameters"]["k"]["error"] is None
    assert "normalized" in run.stderr
    for verb in ("interval", "cls", "limit", "significance", "ranking", "scan", "toys"):
        assert cli(verb, path).exit_code == 1


@pytest.mark.parametrize("redundant", [modifier("k"), modifier("k", "shapefactor")])
def test_a_flat_direction_beside_the_poi_leaves_its_error(redundant):
    def channels(*extra):
        workspace = one_channel([sample("b", [50, 40, 30], *extra)], [55, 38, 33], "mu")
        signal = [sample("s", [1, 9, 2], modifier("mu")), sample("b", [20, 20, 20], *extra)]
        workspace["channels"].append({"name": "sr", "samples": signal})
        workspace["observations"].append({"name": "sr", "data": [22, 31, 25]})
        return bernhf.fit(workspace)

    simple = channels(polynomial(1) if redundant["type"] == "normfactor" else redundant)
    flat = channels(polynomial(1), redundant)
    assert flat.valid
    assert flat.errors["mu"] == pytest.approx(simple.errors["mu"], rel=1e-5)
    assert flat.errors["shape[0]"] is None
    assert flat.goodness_of_fit.dof == simple.goodness_of_fit.dof
    assert flat.covariance.mask[flat.names.index("shape[0]")].all()


def test_a_counting_experiment_in_closed_form():
    result = bernhf.fit(counting_experiment(4, 10, 18))
    assert result.values["mu"] == pytest.approx(2)
    assert result.errors["mu"] == pytest.approx(18**0.5 / 4)
    assert result.twice_nll == pytest.approx(-2 * stats.poisson.logpmf(18, 18))
    assert result.goodness_of_fit.p_value is None


def test_goodness_of_fit_against_scipy(examples):
    model = bernhf.Model(bernhf.load(examples / "note_example.json"))
    result = bernhf.fit(model)
    seen, rates, found = model.data.counts[0], model.expected(result.values), result.goodness_of_fit
    rates *= seen.sum() / rates.sum()  # equal already, but to fewer digits than SciPy demands
    ratio, pearson = (stats.power_divergence(seen, rates, ddof=2, lambda_=kind) for kind in (0, 1))
    assert (found.deviance, found.p_value) == pytest.approx(tuple(ratio))
    assert (found.pearson, found.p_pearson) == pytest.approx(tuple(pearson))


@pytest.mark.parametrize(
    "name", ["note_example", "multi_channel", "transfer_factor", "unbinned_peak"]
)
def test_covariance_against_hesse(examples, name):
    model = bernhf.Model(bernhf.load(examples / f"{name}.json"))
    result, minuit = bernhf.fit(model), bernhf.to_minuit(model)
    minuit.tol, minuit.strategy = 1e-4, 2
    minuit.migrad().hesse()
    assert result.twice_nll == pytest.approx(minuit.fval, abs=1e-4)
    free = np.ix_(*[~model.parameters.fixed] * 2)
    # Not `minuit.errors`, which it stretches through its transformation of the bounds.
    np.testing.assert_allclose(
        np.diag(result.covariance) ** 0.5, np.diag(minuit.covariance) ** 0.5, rtol=0.01
    )
    np.testing.assert_allclose(
        result.correlation[free], np.array(minuit.covariance.correlation())[free], atol=0.01
    )


@pytest.mark.parametrize("order", [8, 20, 30])
def test_high_orders_against_an_orthogonal_basis(order):
    x = (np.arange(80) + 0.5) / 80
    template = 1e5 * np.exp(-7 * x)
    seen = np.random.default_rng(order).poisson(template * (1 + 0.3 * np.sin(9 * x)))
    result = bernhf.fit(one_channel([sample("b", template, polynomial(order))], seen))
    design, rates = np.polynomial.legendre.legvander(2 * x - 1, order) * template[:, None], template
    for _ in range(30):  # iteratively reweighted least squares
        rates = design @ np.linalg.lstsq(design / rates[:, None] ** 0.5, seen / rates**0.5)[0]
    assert result.twice_nll == pytest.approx(-2 * stats.poisson.logpmf(seen, rates).sum(), abs=1e-4)
    assert (result.valid, result.goodness_of_fit.dof) == (True, 79 - order)


def test_more_coefficients_than_bins_gain_nothing_from_round_off():
    seen = np.random.default_rng(0).poisson(100, 24)
    axes = [{"name": "x", "edges": list(range(7))}, {"name": "y", "edges": [0, 1, 2, 4, 5]}]
    fits = [
        bernhf.fit(one_channel([sample("b", [100] * 24, polynomial([1, m]))], seen, axes=axes))
        for m in (3, 4, 7)
    ]
    assert [fit.twice_nll for fit in fits] == pytest.approx([fits[0].twice_nll] * 3, abs=1e-7)
    assert [fit.goodness_of_fit.dof for fit in fits] == [16] * 3


def test_empty_bins_against_a_constrained_minimiser():
    x = (np.arange(30) + 0.5) / 30
    template, seen = 20 * np.exp(-4 * x), np.round(20 * np.exp(-9 * x)) * (x < 0.3)
    design = (basis(3, x) * template).T
    other = optimize.minimize(
        lambda b: -2 * stats.poisson.logpmf(seen, (design @ b).clip(1e-300)).sum(),
        np.ones(4),
        constraints=optimize.LinearConstraint(design, 0),
        method="SLSQP",
        tol=1e-12,
    )
    result = bernhf.fit(one_channel([sample("b", template, polynomial(3))], seen))
    assert result.on_edge
    assert result.twice_nll == pytest.approx(other.fun, abs=1e-5)


def test_a_start_outside_the_domain_is_mended():
    samples = [sample("b", [30, 20, 10], polynomial(1)), sample("s", [0, 5, 30], modifier("mu"))]
    result = bernhf.fit(one_channel(samples, [28, 20, 3]), fixed={"mu": -2})
    assert result.valid
    assert result.model.expected(result.values).min() > 0


def test_impossible_data_fail(cli, tmp_path):
    bernhf.save(counting_experiment(3, 0, 2), path := tmp_path / "w.json")
    run = cli("fit", path, "--fix", "mu=0", "--json")
    assert (run.exit_code, json.loads(run.stdout)["valid"]) == (1, False)
    assert "no values were found" in run.stderr
    assert cli("significance", path).exit_code == 1


def one_sided(**settings):
    shift = {"hi_data": [110, 106], "lo_data": [114, 100]}
    background = sample("b", [100, 100], modifier("j", "histosys", shift))
    return one_channel([background], [135, 118], parameters=[{"name": "j", **settings}])


@pytest.mark.parametrize("start", [-1, 0, 1])
def test_the_lower_of_two_dips_is_found_from_either(start):
    model = bernhf.Model(one_sided(inits=[start]))
    curve = np.array([model.twice_nll([j]) for j in np.linspace(-3, 3, 601)])
    assert ((curve[1:-1] < curve[2:]) & (curve[1:-1] < curve[:-2])).sum() == 2
    assert bernhf.fit(model).twice_nll == pytest.approx(curve.min(), abs=1e-3)


def test_a_saddle_is_left():
    both = modifier("j", "normsys", {"hi": 1.2, "lo": 1.2})
    result = bernhf.fit(one_channel([sample("b", [100], both)], [130]))
    assert result.valid
    assert abs(result.values["j"]) > 1


def test_a_wide_model_fits_with_errors(shared):
    result = bernhf.fit(dstar_workspace(shared))
    assert result.valid
    assert len(result.names) > 5120
    assert 0 < result.errors[result.model.poi] < np.inf
    assert len(result.to_dict()["covariance"]["names"]) < 20


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_results_do_not_depend_on_the_signals_unit(unit):
    usual, scaled = counting_experiment(2, 5, 9), counting_experiment(2 * unit, 5, 9)
    assert bernhf.fit(scaled).at_bound == []
    assert bernhf.fit(scaled).errors["mu"] * unit == pytest.approx(1.5)
    assert bernhf.limit(scaled).observed * unit == pytest.approx(bernhf.limit(usual).observed)


@pytest.mark.parametrize("backend", ["newton", "pyhf"])
@pytest.mark.parametrize("value", [-1.5, 0.0, 7.0])
def test_a_value_fixed_outside_the_bounds_is_kept(backend, value):
    samples = [sample("s", [2, 0], modifier("mu")), sample("b", [9, 20], modifier("k"))]
    workspace = one_channel(samples, [12, 18], "mu", [{"name": "mu", "bounds": [[0.5, 2]]}])
    result = bernhf.fit(workspace, fixed={"mu": value}, backend=backend)
    other = optimize.minimize_scalar(
        lambda k: -2 * stats.poisson.logpmf([12, 18], [2 * value + 9 * k, 20 * k]).sum(),
        bounds=(0.4, 3),
    )
    assert (result.values["mu"], result.twice_nll) == (value, pytest.approx(other.fun))
    expected = bernhf.fit(workspace, asimov=True, asimov_poi=value, backend=backend).fitter.data
    assert expected.counts[0] == pytest.approx([2 * value + 9 * other.x, 20 * other.x], rel=1e-4)
