"""Intervals, scans and contours against MINOS and closed forms."""

import numpy as np
import pytest
from helpers.counting import counting_experiment
from scipy import optimize, stats

import bernhf

SBOTTOM = ["atlas-sbottom/BkgOnly.json.gz", "atlas-sbottom/patch.sbottom_1300_205_60.json.gz"]


def converged_minuit(model):
    minuit = bernhf.to_minuit(model)
    minuit.values, minuit.tol = bernhf.fit(model).best.values, 1e-3
    return minuit.migrad().hesse()


def assert_like_minos(model, names):
    minuit, errors = converged_minuit(model).minos(*names), bernhf.fit(model).errors
    for name, ours in bernhf.interval(model, names, toys=0).parameters.items():
        theirs = minuit.merrors[name]
        assert (ours.lower - ours.value, ours.upper - ours.value) == pytest.approx(
            (theirs.lower, theirs.upper), rel=0.01
        )
        assert errors[name] == pytest.approx(minuit.covariance[name, name] ** 0.5, rel=0.01)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("note_example", ["shape[1]"]),
        ("peak_search", ["mu", "shape[2]"]),
        ("multi_channel", ["mu", "jet_scale", "staterror_control[7]"]),
        ("transfer_factor", ["mu", "transfer[1,1]"]),
        ("unbinned_peak", ["s", "b", "sigma"]),
    ],
)
def test_examples_against_minos(examples, name, parameters):
    assert_like_minos(bernhf.Model(bernhf.load(examples / f"{name}.json")), parameters)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("atlas-sbottom/BkgOnly", "mu_ttbar"),
        ("atlas-2l-ewk", "mu_Discovery"),
        ("belle2-knunu", "mu"),
    ],
)
def test_published_likelihoods_against_minos(shared, name, parameter):
    assert_like_minos(bernhf.Model(bernhf.load(shared / "corpus" / f"{name}.json.gz")), [parameter])


def poisson_rise(rate, n):
    return 2 * (stats.poisson.logpmf(n, n) - stats.poisson.logpmf(n, rate))


@pytest.mark.parametrize("cl", [0.5, 0.9, 0.9999])
def test_a_poisson_mean_at_any_level(cl):
    found = bernhf.interval(counting_experiment(1, 0, 3), cl=cl, toys=0).parameters["mu"]
    ends = [
        optimize.brentq(lambda mu: poisson_rise(mu, 3) - stats.chi2.ppf(cl, 1), *b)
        for b in ((1e-6, 3), (3, 99))
    ]
    assert [found.lower, found.upper] == pytest.approx(ends, rel=1e-5)


def test_what_ends_an_interval_is_said(cases):
    bounded = bernhf.interval(counting_experiment(1, 10, 11, bounds=[[0, 2]]), toys=0)
    wanted = {"value": 1, "lower": 0, "upper": 2, "lower_end": "bound", "upper_end": "bound"}
    found = bounded.to_dict()["parameters"]["mu"]
    assert {key: found[key] for key in wanted} == pytest.approx(wanted)
    assert "ends at a bound" in repr(bounded)
    edge = bernhf.interval(bernhf.load(cases / "negative_yield_region.json"), toys=0).parameters[
        "k"
    ]
    assert (edge.lower, edge.lower_end, edge.upper_end) == (
        pytest.approx(-0.25),
        "edge",
        "crossing",
    )
    empty = bernhf.interval(counting_experiment(2, 0, 0), toys=0).parameters["mu"]
    assert (empty.lower, empty.upper) == pytest.approx((0, 0.25), abs=1e-5)


def test_a_scan_is_the_likelihood_and_marks_the_outside():
    found = bernhf.scan(counting_experiment(2, 4, 7, bounds=[[-5, 5]]), values=[-3, -1, 1.5, 9])
    assert found.delta[0] is None
    assert found.delta[1:] == pytest.approx(poisson_rise(np.array([2, 7, 22]), 7), abs=1e-8)


def test_a_scan_of_a_coefficient_equals_separate_fits(examples):
    model = bernhf.Model(bernhf.load(examples / "multi_channel.json"))
    found, best = bernhf.scan(model, "shape[1]", points=5), bernhf.fit(model).twice_nll
    rises = [
        bernhf.fit(model, fixed={"shape[1]": value}).twice_nll - best for value in found.values
    ]
    assert found.delta == pytest.approx(rises, abs=1e-6)
    assert (rises[0], rises[-1]) == pytest.approx((9, 9), abs=1e-3)


def test_contours_have_joint_coverage_by_default(examples):
    model = bernhf.Model(bernhf.load(examples / "peak_search.json"))
    best, pair = bernhf.fit(model).twice_nll, ("mu", "shape[1]")
    for line, rise in zip(
        bernhf.contour(model, *pair, points=8).contours, (2.2957, 6.1801), strict=True
    ):
        for point, clipped in zip(line.points, line.clipped, strict=True):
            held = bernhf.fit(model, fixed=dict(zip(pair, point, strict=True)))
            assert (
                point[0] == pytest.approx(model.parameters.lower[0])
                if clipped
                else held.twice_nll - best == pytest.approx(rise, abs=1e-3)
            )
    (line,) = bernhf.contour(model, *pair, cl=0.6827, joint=False, points=200).contours
    assert max(x for x, _ in line.points) == pytest.approx(
        bernhf.interval(model).parameters["mu"].upper, rel=1e-3
    )


def test_a_scan_of_a_position_is_measured_from_the_higher_peak():
    from helpers.counting import formula, modifier, one_channel, starts

    edges = np.linspace(0, 10, 41)
    seen = 50 + np.round(
        np.diff(60 * stats.norm.cdf(edges, 2, 0.3) + 150 * stats.norm.cdf(edges, 7, 0.3))
    )
    peak = formula("s", {"type": "gaussian", "mean": "m", "sigma": 0.3}, 100, modifier("mu"))
    samples = [peak, formula("b", {"type": "uniform"}, 2000)]
    workspace = one_channel(
        samples, seen, "mu", starts(m=2.1), axes=[{"name": "x", "edges": edges.tolist()}]
    )
    found = bernhf.scan(workspace, "m", values=[2, 6.9, 7])
    assert found.best == pytest.approx(7, abs=0.01)
    assert found.delta[0] > 10 > found.delta[1] > found.delta[2] >= 0
