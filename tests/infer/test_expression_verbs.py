"""Peak searches through expressions, and a POI in a curved factor."""

import numpy as np
import pytest
from helpers.expression_models import EDGES, factor, modifier, sample, workspace
from scipy import optimize, stats

import bernhf
from bernhf.infer.minimization.datasets import blind_values
from bernhf.studies.signal_hypotheses import default_signals, read_signals

SLOPE = sample({"type": "exponential", "slope": -0.03}, 6000, [modifier("norm")])
SCALE = {"inits": [0], "auxdata": [0], "sigmas": [1]}
WIDTH = {"of": "MH", "at": [110, 130, 150], "values": [1.1, 1.5, 2.4]}
TOTAL = {"of": "MH", "at": [110, 130, 150], "values": [220, 200, 150]}
PEAKS = {
    "plain": {"type": "gaussian", "mean": "MH", "sigma": 2},
    "scaled": {"type": "gaussian", "mean": {"expr": "MH * (1 + 0.003 * scale)"}, "sigma": 2},
    "tabled": {"type": "gaussian", "mean": {"expr": "MH * (1 + 0.003 * scale)"}, "sigma": WIDTH},
    "formula": {"type": "formula", "expr": "exp(-(m - MH)**2 / 8)"},
}


def search(peak, unbinned=False, size=200, **settings):
    rng = np.random.default_rng(5)
    events = np.append(100 + rng.exponential(1 / 0.03, 7000), rng.normal(146, 2, size))
    events = events[events < 160]
    data = events if unbinned else np.histogram(events, EDGES)[0]
    samples = [SLOPE, sample(peak, TOTAL, [modifier("mu")], "signal")]
    return workspace(samples, data, unbinned, **{"MH": 115, "scale": SCALE, **settings})


@pytest.mark.parametrize("unbinned", [False, True])
@pytest.mark.parametrize("kind", PEAKS)
def test_a_distant_peak_is_found(kind, unbinned):
    far, near = (bernhf.fit(search(PEAKS[kind], unbinned, MH=start)) for start in (115, 146))
    assert far.converged
    assert far.values["MH"] == pytest.approx(146, abs=1)
    assert far.twice_nll == pytest.approx(near.twice_nll, abs=1e-6)


def test_the_trials_factor_does_not_depend_on_how_the_position_is_written():
    in_tev = {**PEAKS["plain"], "mean": {"expr": "1000 * M"}}
    plain, *others = (
        bernhf.significance(search(peak, size=100, M=0.115), toys=0)
        for peak in (PEAKS["plain"], PEAKS["scaled"], PEAKS["formula"])
    )
    other = search(in_tev, size=100, M=0.115, MH={"inits": [146], "fixed": True})
    assert plain.p0 > 5 * plain.local.p0
    for result in (*others, bernhf.significance(other, toys=0)):
        assert result.p0 == pytest.approx(plain.p0, rel=0.03)


def test_a_blinded_fit_holds_the_mass_and_the_review_scans_it():
    spec = search(PEAKS["tabled"], MH=125)
    fitter = bernhf.fit(spec).fitter
    scan = read_signals(default_signals(fitter, 9), fitter.model)
    # It ends within a step of three widths from the axis's ends. Those widths are 1.0 and 2.5.
    step = scan.values[1] - scan.values[0]
    assert scan.parameter == "MH"
    assert 103 < scan.values[0] < 103.3 + step
    assert 152.3 - step < scan.values[-1] < 152.6
    assert 125 in scan.values
    spec["channels"][0]["mask"] = [120 <= lo < 130 for lo in EDGES[:-1].tolist()]
    assert blind_values(bernhf.fit(spec).fitter) == {"MH": 125, "mu": 0}


RISING, FLAT = np.linspace(2, 20, 30), np.full(30, 10.0)


def quadratic(text, counts, start=0.0):
    """A curved factor on one sample, and a weak linear one that tells its minima apart."""
    samples = [
        {"name": "a", "data": RISING.tolist(), "modifiers": [factor(text)]},
        {"name": "b", "data": FLAT.tolist(), "modifiers": [factor("1 + 0.002*c")]},
    ]
    return workspace(samples, counts, poi="c", c=start)


def rates(c):
    return RISING * (1 + 0.3 * c + 0.1 * c**2) + FLAT * (1 + 0.002 * c)


def rise(c, truth):
    return 2 * (rates(c) - rates(truth) + rates(truth) * np.log(rates(truth) / rates(c))).sum()


@pytest.mark.parametrize(("truth", "start"), [(-5, 0), (-5, 30), (2, -6), (2, -1.5)])
def test_the_lower_of_two_minima_is_kept(truth, start):
    result = bernhf.fit(quadratic("1 + 0.3*c + 0.1*c**2", rates(truth), start))
    assert result.values["c"] == pytest.approx(truth, abs=1e-5)


def test_an_interval_spans_both_minima_and_names_the_gap():
    result = bernhf.interval(quadratic("1 + 0.3*c + 0.1*c**2", rates(2)), cl=0.95, toys=0)
    brackets = [(-9, -5), (-5, -1.5), (-1.5, 2), (2, 9)]
    level = stats.chi2.ppf(0.95, 1)
    ends = [optimize.brentq(lambda c: rise(c, 2) - level, *pair) for pair in brackets]
    found = result.parameters["c"]
    np.testing.assert_allclose([found.lower, *result.gaps["c"][0], found.upper], ends, rtol=1e-5)


def test_tests_of_a_square_are_those_of_its_value():
    def spec(own, poi):
        signal = {"name": "s", "data": RISING.tolist(), "modifiers": [own]}
        background = {"name": "b", "data": [300] * 30, "modifiers": [modifier("norm")]}
        return workspace([signal, background], 300 + 0.8 * RISING, poi=poi, c=0)

    squared, linear = spec(factor("c**2"), "c"), spec(modifier("mu"), "mu")
    ours, wanted = (bernhf.limit(one, toys=0) for one in (squared, linear))
    np.testing.assert_allclose(
        np.square([ours.observed, *ours.expected]), [wanted.observed, *wanted.expected], rtol=1e-4
    )
    assert bernhf.significance(squared, toys=0).z == pytest.approx(
        bernhf.significance(linear, toys=0).z, abs=1e-5
    )


@pytest.mark.parametrize("verb", [bernhf.cls, bernhf.limit, bernhf.significance])
def test_one_sided_tests_are_refused_if_the_yields_turn_back(verb):
    with pytest.raises(bernhf.InputError, match="turn back"):
        verb(quadratic("1 - 0.3*c + 0.1*c**2", rates(0)))


def test_toys_keep_the_minimum_that_a_brute_force_scan_finds():
    spec = quadratic("1 + 0.3*c + 0.1*c**2", rates(2))
    spec["channels"][0]["samples"][1]["modifiers"] = [factor("1 + 0.1*c")]
    fitter = bernhf.fit(spec).fitter
    toys = fitter.model.sample({"c": -5}, 50, np.random.default_rng(0))
    found = fitter.search(np.array([2.0]), toys=toys)
    assert found.converged.all()
    c = np.linspace(-9, 9, 18001)[:, None]
    means = RISING * (1 + 0.3 * c + 0.1 * c**2) + FLAT * (1 + 0.1 * c)
    best = c[(toys.counts @ np.log(means).T - means.sum(axis=1)).argmax(axis=1)]
    np.testing.assert_allclose(found.values, best, atol=1e-3)
