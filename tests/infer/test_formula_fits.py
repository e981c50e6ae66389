"""Fits of formulas, binned and unbinned, against closed forms and iminuit's cost functions."""

import json

import numpy as np
import pytest
from helpers.counting import formula, modifier, one_channel, polynomial, sample, starts
from iminuit import Minuit, cost
from scipy import integrate, special, stats

import bernhf

GAUSSIAN = {"type": "gaussian", "mean": "mean", "sigma": "sigma"}


def gaussian(events):
    axes = [{"name": "x", "range": [-30, 30]}]
    settings = starts(mean=0.5, sigma=2)
    return one_channel([formula("g", GAUSSIAN, 1)], events, "", settings, axes=axes, extended=False)


def test_a_gaussian_in_closed_form():
    events = np.random.default_rng(0).normal(1, 1.5, 20_000)
    result, n = bernhf.fit(gaussian(events)), len(events)
    assert dict(result.values) == pytest.approx(
        {"mean": events.mean(), "sigma": events.std()}, rel=1e-7
    )
    assert dict(result.errors) == pytest.approx(
        {"mean": events.std() / n**0.5, "sigma": events.std() / (2 * n) ** 0.5}
    )
    assert result.twice_nll == pytest.approx(
        -2 * stats.norm.logpdf(events, events.mean(), events.std()).sum()
    )


def test_toys_show_the_variance_factor_and_the_bound():
    n, toys = 8, 4000
    found = bernhf.toys(
        gaussian(np.linspace(-1, 1, n)), toys, truth={"mean": 0, "sigma": 1}, errors=False
    )
    variances = np.asarray(found.values["sigma"]) ** 2
    assert found.failed == 0
    assert abs(variances.mean() - (n - 1) / n) < 4 * variances.std() / toys**0.5 < 0.5 / n
    assert found.parameters["mean"].bound == pytest.approx(n**-0.5)
    assert found.parameters["sigma"].bound == pytest.approx((2 * n) ** -0.5)
    assert found.parameters["mean"].spread == pytest.approx(n**-0.5, rel=0.04)


def exponential(x, slope, lo, hi):
    return slope * np.exp(slope * (x - lo)) / np.expm1(slope * (hi - lo))


def assert_like_iminuit(workspace, density, lo, hi, bins):
    """`density(x, *values)` is the expected number of events per unit x."""
    events = np.array(workspace["observations"][0]["events"])
    nodes, weights = np.polynomial.legendre.leggauss(20)

    def cumulative(edges, *values):
        half = np.diff(edges)[:, None] / 2
        return np.append(
            0, ((density(edges[:-1, None] + half * (1 + nodes), *values) * half) @ weights).cumsum()
        )

    model = bernhf.Model(workspace.bin_events(bins) if bins else workspace)
    if bins:
        function = cost.ExtendedBinnedNLL(*np.histogram(events, bins, (lo, hi)), cumulative)
    else:
        function = cost.ExtendedUnbinnedNLL(events, lambda x, *v: (v[0] + v[1], density(x, *v)))
    ours = bernhf.fit(model)
    minuit = Minuit(function, *(1.001 * ours.best.values), name=ours.names)
    minuit.tol = 1e-4
    minuit.migrad().hesse().minos()
    for name, found in bernhf.interval(model, ours.names).parameters.items():
        assert abs(ours.values[name] - minuit.values[name]) < 0.01 * minuit.errors[name]
        assert ours.errors[name] == pytest.approx(minuit.errors[name], rel=0.01)
        ends = minuit.merrors[name].lower, minuit.merrors[name].upper
        assert (found.lower - found.value, found.upper - found.value) == pytest.approx(
            ends, rel=0.01
        )


@pytest.mark.parametrize("bins", [None, 50])
def test_the_example_against_iminuit(examples, bins):
    def density(x, s, b, mean, sigma, slope):
        inside = special.ndtr((3.5 - mean) / sigma) - special.ndtr((2.5 - mean) / sigma)
        return s * stats.norm.pdf(x, mean, sigma) / inside + b * exponential(x, slope, 2.5, 3.5)

    assert_like_iminuit(bernhf.load(examples / "unbinned_peak.json"), density, 2.5, 3.5, bins)


@pytest.mark.parametrize("bins", [None, 60])
def test_the_z_peak_against_iminuit(shared, bins):
    t = np.genfromtxt(shared / "spectra" / "cms-zmumu-events.csv", delimiter=",", names=True)
    mass = np.sqrt(
        2 * t["pt1"] * t["pt2"] * (np.cosh(t["eta1"] - t["eta2"]) - np.cos(t["phi1"] - t["phi2"]))
    )
    peak = {"type": "voigtian", "mean": "mean", "sigma": "sigma", "width": 2.495}
    samples = [
        formula("z", peak, 1, modifier("s")),
        formula("b", {"type": "exponential", "slope": "slope"}, 1, modifier("b")),
    ]
    axes, settings = [{"name": "m", "range": [61, 119]}], starts(mean=88, sigma=3, slope=-0.01)
    workspace = bernhf.Workspace(
        one_channel(samples, mass[(mass > 61) & (mass < 119)], "s", settings, axes=axes)
    )
    grid = np.linspace(61, 119, 1001)

    def density(x, s, b, mean, sigma, slope):
        inside = integrate.simpson(special.voigt_profile(grid - mean, sigma, 2.495 / 2), x=grid)
        return s * special.voigt_profile(x - mean, sigma, 2.495 / 2) / inside + b * exponential(
            x, slope, 61, 119
        )

    assert_like_iminuit(workspace, density, 61, 119, bins)


def test_fine_bins_converge_to_the_unbinned_fit(examples):
    workspace = bernhf.load(examples / "unbinned_peak.json").freeze_shapes({"slope": -1})
    workspace = workspace.remove_modifier("b").add_polynomial("shape", ["background"], 2)
    exact = bernhf.fit(workspace)
    gaps = [
        np.abs(
            (bernhf.fit(workspace.bin_events(n)).best.values - exact.best.values)
            / exact.error_vector
        ).max()
        for n in (40, 400, 8000)
    ]
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[2] < 0.005


def test_binned_and_unbinned_channels_share_parameters():
    events = np.random.default_rng(1).uniform(0, 2, 30)
    flat = formula("u", {"type": "uniform"}, 10, modifier("k"))
    workspace = one_channel([flat], events, "k", axes=[{"name": "x", "range": [0, 2]}])
    workspace["channels"].append({"name": "d", "samples": [sample("t", [4, 6], modifier("k"))]})
    workspace["observations"].append({"name": "d", "data": [9, 11]})
    result = bernhf.fit(workspace)
    assert (result.values["k"], result.errors["k"]) == pytest.approx((50 / 20, 50**0.5 / 20))
    terms = stats.poisson.logpmf([30, 9, 11], [25, 10, 15]).sum() + 30 * np.log(1 / 2)
    assert result.twice_nll == pytest.approx(-2 * terms)


def test_the_density_stays_positive_where_there_are_no_events():
    events = np.random.default_rng(2).uniform(0, 0.4, 60)
    flat = formula("u", {"type": "uniform"}, 60, polynomial(1))
    result = bernhf.fit(one_channel([flat], events, axes=[{"name": "x", "range": [0, 1]}]))
    assert result.valid
    assert list(result.values.values()) == pytest.approx([2, 0], abs=1e-6)
    assert result.on_edge == ["c at 1"]


def trijet(shared, order, **start):
    table = np.genfromtxt(shared / "spectra" / "cms-trijet.csv", delimiter=",", names=True)
    widths = table["bin_widths_1d"]
    edges = np.append(table["x"] - widths / 2, table["x"][-1] + widths[-1] / 2)
    shape = {"type": "dijet", "sqrt_s": 13_000, "p1": "p1", "p2": "p2", "p3": "p3"}
    samples, axes = (
        [formula("qcd", shape, 1e6, polynomial(order))],
        [{"name": "m", "edges": edges.tolist()}],
    )
    return one_channel(samples, table["y"], "", starts(**start), axes=axes)


@pytest.mark.parametrize("order", [0, 1, 2, 4])
def test_five_orders_of_magnitude_from_rough_starts(shared, order):
    rough = [(10, -5, 0), (1, -1, 0), (20, -10, -1), (5, 2, 0.5)]
    fits = [bernhf.fit(trijet(shared, order, p1=p1, p2=p2, p3=p3), toys=0) for p1, p2, p3 in rough]
    assert all(fit.valid and fit.goodness_of_fit.p_value > 0.01 for fit in fits)
    assert np.ptp([fit.twice_nll for fit in fits]) < 1e-3


@pytest.mark.parametrize(
    "command",
    [
        "fit --toys 20",
        "interval",
        "scan --points 3",
        "contour s b --points 4",
        "cls --test-poi 200 --toys 0",
        "limit --toys 0",
        "limit --asimov --toys 0",
        "significance --toys 0",
        "significance --toys 20",
        "cls --test-poi 200 --toys 20",
        "toys --toys 20",
        "ranking",
        "yields",
    ],
)
def test_every_verb_takes_events(cli, examples, command):
    verb, *rest = command.split()
    run = cli(verb, examples / "unbinned_peak.json", *rest, "--json")
    assert run.exit_code == 0, run.stderr
    assert json.loads(run.stdout)


def test_unbinned_limits_are_those_of_fine_bins(examples):
    workspace = bernhf.load(examples / "unbinned_peak.json").freeze_shapes(
        {"mean": 2.8, "sigma": 0.04}
    )
    unbinned, binned = bernhf.limit(workspace), bernhf.limit(workspace.bin_events(2000))
    assert [unbinned.observed, *unbinned.expected] == pytest.approx(
        [binned.observed, *binned.expected], rel=0.005
    )


def test_a_negative_signal_cannot_dig_below_zero_between_events():
    events = np.append(np.linspace(0, 0.3, 20), np.linspace(0.7, 1, 20))
    peak = formula("s", {"type": "gaussian", "mean": 0.5, "sigma": 0.02}, 1, modifier("s"))
    samples = [peak, formula("b", {"type": "uniform"}, 40)]
    workspace = one_channel(samples, events, "s", axes=[{"name": "x", "range": [0, 1]}])
    floor = -40 * 0.02 * (2 * np.pi) ** 0.5
    found = bernhf.scan(workspace, values=[1.01 * floor, 0.99 * floor])
    assert found.best == pytest.approx(floor, rel=1e-3)
    assert found.delta == [None, pytest.approx(-0.02 * floor, abs=1e-3)]


@pytest.mark.parametrize("events", [[], [0.3]])
def test_hardly_any_events_still_give_a_limit(events):
    peak = formula("s", {"type": "gaussian", "mean": 0.5, "sigma": 0.1}, 3, modifier("mu"))
    samples = [peak, formula("b", {"type": "uniform"}, 5, modifier("k"))]
    workspace = bernhf.Workspace(
        one_channel(samples, events, "mu", axes=[{"name": "x", "range": [0, 1]}])
    )
    assert bernhf.fit(workspace).valid
    wanted = bernhf.limit(workspace.bin_events(1001), toys=0).observed
    assert bernhf.limit(workspace, toys=0).observed == pytest.approx(wanted, rel=0.01)


def test_a_start_with_a_negative_density_is_mended():
    peak = formula("s", {"type": "gaussian", "mean": 0.9, "sigma": 0.03}, 10, modifier("mu"))
    smooth = formula("b", {"type": "exponential", "slope": -1}, 400, polynomial(2))
    events = np.random.default_rng(5).beta(1, 1.6, 400)
    workspace = bernhf.Workspace(
        one_channel([peak, smooth], events, "mu", axes=[{"name": "x", "range": [0, 1]}])
    )
    assert bernhf.Model(workspace).twice_nll({"mu": -4}) == np.inf
    unbinned, binned = (
        bernhf.fit(w, fixed={"mu": -4}) for w in (workspace, workspace.bin_events(20_000))
    )
    assert unbinned.valid
    assert dict(unbinned.values) == pytest.approx(dict(binned.values), rel=0.01)


@pytest.mark.parametrize("start", [1e-12, 1e-7, 1e-4, 0.3])
def test_a_squared_coefficient_leaves_a_start_near_zero(start):
    """RooFit's users square coefficients, and store them as an earlier fit left them."""
    line = {"type": "formula", "expr": "1 - x + c*c*x"}
    axes = [{"name": "x", "edges": [0, 0.5, 1]}]
    samples = [formula("line", line, 100, modifier("size"))]
    result = bernhf.fit(one_channel(samples, [60, 40], "", starts(c=start), axes=axes), toys=0)
    # The first bin holds (3 + c^2) / (4 + 4 c^2) of the line.
    assert result.valid
    assert result.values["c"] ** 2 == pytest.approx(3 / 7, rel=1e-4)
