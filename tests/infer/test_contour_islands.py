"""Contours with islands, folds and holes, against the likelihood written out."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import xlogy

import bernhf


def counts_with(factors, observed, starts, bounds=None):
    """One bin of 400 events for each expression in c and d."""
    names = [f"bin{k}" for k in range(len(factors))]
    modifiers = [
        [{"name": n, "type": "factor", "data": {"expr": f}}]
        for n, f in zip(names, factors, strict=True)
    ]
    settings = [
        {"name": name, "inits": [start]} | ({"bounds": [bounds]} if bounds else {})
        for name, start in zip("cd", starts, strict=True)
    ]
    return {
        "version": "1.0.0",
        "channels": [
            {"name": name, "samples": [{"name": "s", "data": [400.0], "modifiers": used}]}
            for name, used in zip(names, modifiers, strict=True)
        ],
        "observations": [{"name": n, "data": [k]} for n, k in zip(names, observed, strict=True)],
        "measurements": [{"name": "m", "config": {"poi": "c", "parameters": settings}}],
    }


def rises(factors, observed, result, line):
    def deviance(c, d):
        rates = np.array([400 * eval(factor, {"c": c, "d": d}) for factor in factors]).T
        return 2 * (rates - xlogy(observed, rates)).sum(axis=-1)

    return deviance(*np.transpose(line.points)) - deviance(*result.best)


def centre(line):
    return (np.min(line.points, axis=0) + np.max(line.points, axis=0)) / 2


def test_an_equal_minimum_has_an_island_too():
    factors, observed = ["1-0.8*c+0.25*c**2", "1+0.3*d"], [380, 410]
    result = bernhf.contour(counts_with(factors, observed, [0, 0]), "c", "d")
    assert [round(line.cl, 2) for line in result.contours] == [0.68, 0.68, 0.95, 0.95]
    both = sorted(
        brentq(lambda c: 1 - 0.8 * c + 0.25 * c**2 - 0.95, *ends) for ends in [(0, 1), (2, 4)]
    )
    order = both if result.best[0] < 1 else both[::-1]
    assert [centre(line)[0] for line in result.contours[:2]] == pytest.approx(order, abs=0.01)
    for line in result.contours:
        assert rises(factors, observed, result, line) == pytest.approx(line.delta, abs=1e-3)


def test_two_curved_parameters_have_four_islands():
    factors, observed = ["0.5+c**2", "0.5+d**2"], [600, 800]
    result = bernhf.contour(counts_with(factors, observed, [0.5, 0.5]), "c", "d", cl=0.68)
    signs = {tuple(np.sign(centre(line))) for line in result.contours}
    assert (len(result.contours), len(signs)) == (4, 4)


def test_islands_that_meet_are_one_line():
    factors, observed = ["1+c**2", "1+0.3*d"], [436, 400]
    result = bernhf.contour(counts_with(factors, observed, [0.5, 0]), "c", "d")
    assert [round(line.cl, 2) for line in result.contours] == [0.68, 0.68, 0.95]
    joined = result.contours[-1]
    assert centre(joined)[0] == pytest.approx(0, abs=0.01)
    assert rises(factors, observed, result, joined) == pytest.approx(joined.delta, abs=1e-3)


def test_a_ring_has_a_hole():
    factors, observed = ["0.2+c**2+d**2", "1+0.01*c+0.003*d"], [480, 404]
    result = bernhf.contour(counts_with(factors, observed, [0.5, 0.5]), "c", "d", cl=0.95)
    radii = sorted(np.hypot(*np.transpose(line.points)).mean() for line in result.contours)
    assert len(radii) == 2
    assert radii[0] < 1 < radii[1]
    for line in result.contours:
        assert rises(factors, observed, result, line) == pytest.approx(line.delta, abs=1e-3)


def test_a_bound_clips_an_island():
    factors, observed = ["1-0.8*c+0.25*c**2", "1+0.3*d"], [380, 410]
    workspace = counts_with(factors, observed, [0, 0], bounds=[-1, 3.15])
    first, second = bernhf.contour(workspace, "c", "d", cl=0.68).contours
    clipped = second if first.points[0][0] < 1 else first
    assert np.array(clipped.points)[clipped.clipped, 0] == pytest.approx(3.15)
    assert np.sum(clipped.clipped) > 3


def test_a_peak_that_could_lie_at_two_masses_has_two_islands():
    edges = np.linspace(100, 160, 61)
    centres = (edges[1:] + edges[:-1]) / 2
    peaks = sum(n * np.exp(-0.5 * ((centres - m) / 1.5) ** 2) for n, m in [(50, 115), (49, 145)])
    signal = {
        "name": "s",
        "shape": {"type": "gaussian", "mean": "mass", "sigma": 1.5},
        "yield": 100,
    }
    signal["modifiers"] = [{"name": "mu", "type": "normfactor", "data": None}]
    samples = [signal, {"name": "b", "data": [100] * 60, "modifiers": []}]
    settings = [{"name": "mass", "inits": [130]}]
    workspace = {
        "version": "1.0.0",
        "channels": [{"name": "m", "axes": [{"edges": edges.tolist()}], "samples": samples}],
        "observations": [{"name": "m", "data": (100 + peaks).tolist()}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": settings}}],
    }
    result = bernhf.contour(workspace, "mass", "mu", cl=0.95)
    assert [centre(line)[0] for line in result.contours] == pytest.approx([115, 145], abs=0.02)
