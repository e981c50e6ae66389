"""Formulas, expressions, factors and coordinates, against hand-written likelihoods."""

import numpy as np
import pytest
from helpers.expression_models import EDGES, factor, modifier, sample, workspace
from iminuit import Minuit
from scipy import integrate, optimize, special, stats
from scipy.interpolate import CubicSpline

import bernhf
from bernhf.model import Model


def shares(density, edges=EDGES, points=()):
    def integral(lo, hi):
        inside = [p for p in points if lo < p < hi]
        return integrate.quad(density, lo, hi, points=inside, epsabs=0, epsrel=1e-11, limit=200)[0]

    bins = np.array(list(map(integral, edges[:-1], edges[1:])))
    return bins / bins.sum()


def narrow(x):
    return np.exp(-0.5 * ((x - 131.7) / 0.002) ** 2)


@pytest.mark.parametrize(
    ("text", "density"),
    [
        ("2", lambda x: 2),
        ("(1 - m/13000)**9 * (x/100)**-200", lambda x: (1 - x / 13000) ** 9 * (x / 100) ** -200),
        (
            "exp(-x/30) + 50*exp(-0.5*((x - 131.7)/0.002)**2)",
            lambda x: np.exp(-x / 30) + 50 * narrow(x),
        ),
        ("1/((x**2 - 131.7**2)**2 + 1)", lambda x: 1 / ((x**2 - 131.7**2) ** 2 + 1)),
        ("(x - 100)**0.3 * sqrt(160 - x)", lambda x: (x - 100) ** 0.3 * (160 - x) ** 0.5),
        ("1.001 + erf((x - 131.7)/0.01)", lambda x: 1.001 + special.erf((x - 131.7) / 0.01)),
    ],
)
def test_a_formula_is_integrated_accurately(text, density):
    model = Model(workspace([sample({"type": "formula", "expr": text}, 1)]))
    points = 131.7 + np.array([-0.1, -0.02, 0, 0.02, 0.1])
    np.testing.assert_allclose(model.expected(), shares(density, points=points), rtol=1e-8)


def test_the_one_sided_crystal_ball_and_sums_of_gaussians():
    normal, core = stats.norm.pdf, {"mean": 125, "sigma": 1.5}
    two = core | {"shift2": -2, "sigma2": 4, "fraction2": 0.2}
    three = two | {"shift3": 9, "sigma3": 0.3, "fraction3": 0.1}
    cases = {
        "crystal_ball_lo": (core | {"alpha": 0.8, "n": 3}, stats.crystalball(0.8, 3, 125, 1.5).pdf),
        "double_gaussian": (two, lambda x: 0.8 * normal(x, 125, 1.5) + 0.2 * normal(x, 123, 4)),
        "triple_gaussian": (
            three,
            lambda x: (
                0.7 * normal(x, 125, 1.5) + 0.2 * normal(x, 123, 4) + 0.1 * normal(x, 134, 0.3)
            ),
        ),
    }
    for kind, (keys, density) in cases.items():
        found = Model(workspace([sample({"type": kind, **keys}, 1)])).expected()
        np.testing.assert_allclose(found, shares(density, points=[123.8]), rtol=1e-7, atol=1e-14)


def everything(unbinned):
    peak = {
        "type": "double_gaussian",
        "mean": {"expr": "MH * (1 + 0.003 * scale) + 0.1 * mu"},
        "sigma": {"of": "MH", "at": [120, 125, 130], "values": [1.5, 1.8, 1.9]},
        "shift2": "shift",
        "sigma2": {"expr": "4 * exp(0.1 * c)"},
        "fraction2": "share",
    }
    scale = modifier("scale", "normsys", {"lo": 0.9, "hi": 1.2})
    signal = [modifier("mu"), scale, factor("1 + 0.3*c*mu + 0.1*c**2 + 0.1*scale*p")]
    curved = [
        modifier("e", "bernstein", {"order": 2, "exponential": True}),
        modifier("b", "bernstein", {"order": 1, "coordinates": ["log(m)"]}),
        factor("1 + 0.1*p*c"),
    ]
    samples = [
        sample(peak, {"expr": "MH + 10*c"}, signal, "signal"),
        sample({"type": "formula", "expr": "x**p * (1 + erf((x - 90 - c)/20))"}, 900, curved),
    ]
    if not unbinned:
        shifted = modifier("h", "histosys", {"lo_data": [4] * 30, "hi_data": [7] * 30})
        more = [shifted, modifier("s", "staterror", [1] * 30), factor("exp(0.2*h*c)"), *curved[:2]]
        samples.append({"name": "template", "data": [5] * 30, "modifiers": more})
    rng = np.random.default_rng(1)
    data = rng.uniform(100, 160, 300) if unbinned else rng.poisson(40, 30)
    return workspace(samples, data, unbinned, MH=124, c=0.4, p=-2, shift=-1, share=0.2)


@pytest.mark.parametrize("unbinned", [False, True])
def test_derivatives_agree_with_finite_differences(unbinned):
    model = Model(everything(unbinned))
    x = model.vector() + np.random.default_rng(2).uniform(0.05, 0.2, len(model.parameters))
    steps = 1e-5 * np.eye(len(x))
    slopes = [(model.twice_nll(x + h) - model.twice_nll(x - h)) / 2e-5 for h in steps]
    np.testing.assert_allclose(model.gradient(x), slopes, rtol=1e-6, atol=1e-5)
    likelihood, n = model.likelihood, model.parameters.n_global
    observed = likelihood.observe(model.data)
    with np.errstate(all="ignore"):
        point = likelihood.at(x[None], observed)
        first = likelihood.first_derivatives(point)
        hessian, _ = likelihood.hessian(point, first, observed, observed.counts / point.rates)
    bends = np.array([(model.gradient(x + h) - model.gradient(x - h)) / 4e-5 for h in steps[:n]])
    np.testing.assert_allclose(hessian.dense[0], bends[:, :n], rtol=1e-6, atol=1e-5)


def assert_same_fit(result, twice_nll, **starts):
    minuit = Minuit(twice_nll, **starts)
    minuit.tol, minuit.strategy = 1e-4, 2
    minuit.migrad().hesse()
    assert result.converged
    for name in starts:
        error = minuit.errors[name]
        assert result.values[name] == pytest.approx(minuit.values[name], abs=0.01 * error)
        assert result.errors[name] == pytest.approx(error, rel=0.01)


@pytest.mark.parametrize("unbinned", [False, True])
def test_a_mass_with_a_scale_and_tables_agrees_with_iminuit(unbinned):
    rng, at = np.random.default_rng(3), [110, 125, 140, 150]
    widths, totals = [1.4, 1.8, 2.0, 2.1], [170, 200, 180, 150]
    events = np.append(100 * (1 - rng.random(9000)) ** (-1 / 3), rng.normal(141, 2, 220))
    events = events[events < 160]
    counts = np.histogram(events, EDGES)[0]
    width, total = (CubicSpline(at, own, bc_type="natural") for own in (widths, totals))

    def twice_nll(mu, MH, scale, N, p):
        peak, size = stats.norm(MH * (1 + 0.003 * scale), width(MH)), mu * total(MH) * 1.05**scale
        norm = 160 ** (p + 1) - 100 ** (p + 1)
        if unbinned:
            f = size * peak.pdf(events) + N * (p + 1) * events**p / norm
            return 2 * (size + N - np.log(f).sum()) + scale**2
        rates = size * np.diff(peak.cdf(EDGES)) + N * np.diff(EDGES ** (p + 1)) / norm
        return 2 * (rates - counts * np.log(rates)).sum() + scale**2

    peak = {
        "type": "gaussian",
        "mean": {"expr": "MH * (1 + 0.003 * scale)"},
        "sigma": {"of": "MH", "at": at, "values": widths},
    }
    scaled = [modifier("mu"), modifier("scale", "normsys", {"lo": 1 / 1.05, "hi": 1.05})]
    samples = [
        sample(peak, {"of": "MH", "at": at, "values": totals}, scaled, "signal"),
        sample({"type": "formula", "expr": "m**p"}, {"expr": "N"}),
    ]
    spec = workspace(samples, events if unbinned else counts, unbinned, MH=140, N=100, p=3)
    assert_same_fit(bernhf.fit(spec), twice_nll, mu=1, MH=141, scale=0, N=7000, p=-4)


@pytest.mark.parametrize("size", [1e-4, 1, 1e4])
def test_an_exponential_of_a_polynomial_in_ln_x_is_a_power_law(size):
    centres = (EDGES[1:] + EDGES[:-1]) / 2
    data = {"order": 1, "exponential": True, "coordinates": ["log(m)"]}
    modifiers = [modifier("e", "bernstein", data)]
    counts = 1e4 * (centres / 101) ** -9.0
    result = bernhf.fit(
        workspace([{"name": "b", "data": [size] * 30, "modifiers": modifiers}], counts)
    )
    found = [result.values["e[0]"], result.values["e[1]"]]
    np.testing.assert_allclose(found, np.log(counts[[0, -1]] / size), atol=1e-6)


def test_factors_and_coordinates_compile_exactly():
    polynomial = modifier("b", "bernstein", {"order": 2, "coordinates": ["log(x)"]})
    shifted = modifier("h", "histosys", {"lo_data": [4] * 30, "hi_data": [7] * 30})
    errors = [modifier("s", "staterror", [1] * 30), modifier("t", "shapesys", [1] * 30)]
    peak = {"type": "gaussian", "mean": {"expr": "k * 62"}, "sigma": 3}
    samples = [
        sample(peak, {"expr": "20 * a * k"}, [modifier("mu")], "signal"),
        sample({"type": "formula", "expr": "x**-k"}, 900, [polynomial, factor("1 + a*mu/k - a/9")]),
        {"name": "t", "data": [5] * 30, "modifiers": [shifted, *errors, factor("sqrt(k) * a")]},
    ]
    spec = workspace(samples, [40] * 30, a=0.5, k={"inits": [2], "fixed": True})
    compiled, ours = bernhf.compile_workspace(spec), Model(spec)
    pdf, data = compiled.pyhf_model_and_data()
    values, theirs = {}, np.array(pdf.config.suggested_init())
    for k, (name, (group, index)) in enumerate(compiled.names.items()):
        values[name] = theirs[pdf.config.par_slice(group).start + index] = 0.8 + 0.007 * k
    assert ours.twice_nll(values) == pytest.approx(-2 * pdf.logpdf(theirs, data)[0], rel=1e-11)


@pytest.mark.parametrize("exponential", [False, True])
def test_two_coordinates_with_a_kinematic_mask(exponential):
    pt, m = np.meshgrid([500, 700, 900], np.arange(50.0, 200, 20), indexing="ij")
    rho = 2 * np.log(m / pt).ravel()
    s = 2 + 0.2 * rho + 1e-4 * pt.ravel()
    data = {"order": [1, 1], "coordinates": ["pt", "2 * log(m / pt)"], "exponential": exponential}
    template = {"name": "b", "data": [100] * 24, "modifiers": [modifier("b", "bernstein", data)]}
    counts = 100 * (np.exp(s) if exponential else s)
    spec = workspace([template], counts, poi="")
    spec["channels"][0] |= {
        "axes": [
            {"name": "pt", "edges": [400, 600, 800, 1000]},
            {"name": "m", "edges": list(range(40, 201, 20))},
        ],
        "mask": (rho < -5).tolist(),
    }
    result = bernhf.fit(spec)
    np.testing.assert_allclose(result.model.expected(result.values), counts[rho >= -5], rtol=1e-6)


def test_an_exponential_of_a_polynomial_on_events_has_the_closed_form_slope():
    events = 100 + np.random.default_rng(4).exponential(3, 500)
    line = modifier("e", "bernstein", {"order": 1, "exponential": True})
    result = bernhf.fit(workspace([sample({"type": "uniform"}, 60, [line])], events, True))
    slope = optimize.brentq(
        lambda k: 60 / -np.expm1(-60 * k) - 1 / k - (events - 100).mean(), -9, -0.01
    )
    assert (result.values["e[1]"] - result.values["e[0]"]) / 60 == pytest.approx(slope, rel=1e-6)


def test_exponents_on_one_sample_may_be_large_and_cancel():
    def exponent(name):
        return modifier(name, "bernstein", {"order": 1, "exponential": True})

    flat = sample({"type": "uniform"}, 300, [exponent("a"), exponent("b"), modifier("mu")])
    model = bernhf.Model(workspace([flat]))
    values = {"a[0]": 800, "a[1]": -800, "b[0]": -799, "b[1]": 801}
    assert model.expected(values) == pytest.approx(np.full(30, 10 * np.e))
    assert np.isfinite(model.gradient(values)).all()


def test_holding_a_mass_changes_no_other_derivative():
    peak = {"type": "gaussian", "mean": {"expr": "mass * (1 + shift)"}, "sigma": "width"}
    samples = [sample({"type": "uniform"}, 300), sample(peak, 40, [modifier("mu")], "signal")]
    model = bernhf.Model(workspace(samples, [10] * 30, mass=125, shift=0.01, width=3))
    x, is_mass = model.parameters.start[None], np.array([model.parameters.names]) == "mass"
    found = []
    for likelihood in (model.likelihood, model.likelihood.specialised(x, is_mass)):
        observed = likelihood.observe(model.data)
        point = likelihood.at(x, observed)
        first, ratio = likelihood.first_derivatives(point), observed.counts / point.rates
        hessian = likelihood.hessian(point, first, observed, ratio)[0].dense[0]
        found.append(np.vstack([hessian, likelihood.gradient(point, first, observed, ratio)]))
    free = ~is_mass[0]
    np.testing.assert_allclose(*(own[np.append(free, True)][:, free] for own in found), rtol=1e-12)
    assert found[1][-1, ~free] == 0 != found[0][-1, ~free]
