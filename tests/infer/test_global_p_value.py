"""The global p-value, against closed forms and toys that do not use bernhf."""

import numpy as np
import pytest
from helpers import bumps
from scipy.special import ndtr, ndtri

import bernhf
from bernhf.infer.discovery.global_p_value import global_p, z_of
from bernhf.infer.discovery.peak_range import PeakRange, range_sizes
from bernhf.infer.profiling.profile import FitProfile


def known_background(total, bins, sigma, settings=()):
    """Return the fitter of a peak on a flat background, and its fit with no signal."""
    edges = np.linspace(0, 60, bins + 1)
    flat = {"name": "b", "data": [total / bins] * bins, "modifiers": []}
    samples, axes = [flat, bumps.peak(sigma=sigma)], [{"name": "x", "edges": edges.tolist()}]
    config = {"poi": "mu", "parameters": list(settings) or [{"name": "m", "inits": [30]}]}
    spec = {
        "version": "1.0.0",
        "channels": [{"name": "c", "axes": axes, "samples": samples}],
        "observations": [{"name": "c", "data": [round(total / bins)] * bins}],
        "measurements": [{"name": "m", "config": config}],
    }
    fitter = bernhf.fit(spec).fitter
    return fitter, fitter.profile({fitter.model.poi_index(): 0.0}).values[0]


def test_the_size_of_the_range_is_that_of_a_gaussian_scale_space():
    position = {"name": "m", "inits": [30], "bounds": [[15, 45]]}
    fitter, null = known_background(1e5, 600, 1.0, [position])
    sizes = range_sizes(fitter, null, fitter.signal_shape())
    assert sizes == pytest.approx([1, 30 / 2**0.5, 0], rel=0.01)

    # The metric is (dm^2 + dsigma^2) / (2 sigma^2).
    width = {"name": "w", "inits": [1], "bounds": [[0.5, 3]]}
    fitter, null = known_background(1e5, 600, "w", [position, width])
    sizes = range_sizes(fitter, null, fitter.signal_shape())
    half_perimeter = (15 * (1 / 0.5 + 1 / 3) + np.log(3 / 0.5)) / 2**0.5
    assert sizes == pytest.approx([1, half_perimeter, 15 * (1 / 0.5 - 1 / 3)], rel=0.05)


@pytest.mark.parametrize("total", [3, 3000])
def test_the_tail_agrees_with_brute_force_toys(total):
    edges = np.linspace(0, 60, 31)
    templates = np.diff(ndtr((edges - np.linspace(0, 60, 61)[:, None]) / 2))
    templates /= templates.sum(axis=1, keepdims=True)
    q0 = bumps.counted_q0(np.random.default_rng(1), np.full(30, total / 30), templates, 10_000)
    fitter, _ = known_background(total, 30, 2.0)
    searched = PeakRange(FitProfile(fitter, fitter.model.poi_index()), many_events=True)
    far = "toys and upcrossings" if total > 100 else "toys"  # a sparse tail is never extrapolated
    for p0, method in [(0.1, "toys"), (0.005, far)]:
        level = np.quantile(q0, 1 - p0)
        found = global_p(searched, level, toys=1000)
        assert found.method == method
        assert z_of(found.log_p0) == pytest.approx(-ndtri(p0), abs=0.15)
        if total > 100:
            assert z_of(found.log_asymptotic) == pytest.approx(-ndtri(p0), abs=0.1)


def test_significance_is_global_with_the_local_value_beside_it(cases):
    model = bernhf.Model(bernhf.load(cases / "global_p_value.json"))
    result = bernhf.significance(model)
    assert result.method == "toys"
    assert result.z == pytest.approx(-ndtri(0.022), abs=0.15)
    assert result.error < 0.06
    assert result.asymptotic.p0 == pytest.approx(0.022, rel=0.1)
    at_the_fit = bernhf.significance(model, fixed={"m0": bernhf.fit(model).values["m0"]})
    assert at_the_fit.local is None
    assert result.to_dict()["local"] == pytest.approx({"p0": at_the_fit.p0, "z": at_the_fit.z})
    assert "local" in str(result)


@pytest.mark.parametrize("asimov", [False, True])
def test_the_formula_is_global_too(cases, asimov):
    workspace = bernhf.load(cases / "floating_mass_unbinned.json")
    result = bernhf.significance(workspace, toys=0, asimov=asimov)
    # Rice's formula, for a narrow Gaussian that ranges over 50.
    upcrossings = 50 / (2**0.5 * 0.3) / (2 * np.pi) * np.exp(-result.q0 / 2)
    assert result.toys is None
    assert result.local.z == pytest.approx(result.q0**0.5)
    assert result.p0 == pytest.approx(result.local.p0 + upcrossings, rel=0.05)
