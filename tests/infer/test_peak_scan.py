"""The quick ways to the lowest minimum of a peak in categories, against slow and plain ones."""

import numpy as np
import pytest
from helpers import diphoton
from helpers.expression_models import EDGES, modifier, sample, workspace

import bernhf
from bernhf.backends.newton.merged_events import merged_events
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.minimization.peak_scan import PeakScan
from bernhf.infer.options import Settings


def fitter_of(*sizes, **options):
    return make_fitter(diphoton.workspace(diphoton.numbers(*sizes, **options)), Settings())


@pytest.mark.parametrize("bins", [80, None])
def test_the_lowest_minimum_is_that_of_fits_at_every_mass(bins):
    fitter = fitter_of(3, 600, bins, order=3, masses=(110, 150))
    poi, mass = (fitter.model.parameters.index(name) for name in ("mu", "MH"))
    truth = np.where(np.arange(len(fitter.start)) == poi, 0.3, fitter.best.values)
    toys = fitter.model.sample(truth, 8, np.random.default_rng(1))
    at_masses = [
        fitter.solve(truth, {mass: value}, toys=toys).deviance
        for value in np.linspace(110, 150, 31)
    ]
    assert (fitter.search(truth, toys=toys).deviance < np.min(at_masses, axis=0) + 1e-5).all()


def test_a_polynomial_at_zero_in_the_tail_hides_no_peak_elsewhere():
    rng = np.random.default_rng(0)
    samples = [
        sample(
            {"type": "exponential", "slope": -0.133},
            5000,
            [modifier("p", "bernstein", {"order": 6})],
        ),
        sample({"type": "gaussian", "mean": "mass", "sigma": 2}, 1, [modifier("mu")], "signal"),
    ]
    counts = np.histogram(100 + rng.exponential(6, 5000), EDGES)[0]
    source = workspace(samples, counts, mass={"inits": [150], "bounds": [[110, 158]]})
    fitter = make_fitter(source, Settings())
    mass = fitter.model.parameters.index("mass")
    truth = fitter.solve(hold={fitter.model.poi_index(): 0.0, mass: 150.0}).values[0]
    toys = fitter.model.sample(truth, 30, rng)
    at_masses = [
        fitter.solve(truth, {mass: m}, toys=toys).deviance for m in np.linspace(110, 158, 25)
    ]
    assert (fitter.search(truth, toys=toys).deviance < np.min(at_masses, axis=0) + 1e-4).all()


@np.errstate(all="ignore")
def test_blocks_for_channels_give_the_response_of_one_matrix():
    source = diphoton.workspace(diphoton.numbers(4, 3000, 40, order=2))
    for k, channel in enumerate(source["channels"]):
        shifts = [(f"only{k}", 1.02), ("everywhere", 1.01 + 0.01 * k)]
        other = [modifier(name, "normsys", {"hi": hi, "lo": 1 / hi}) for name, hi in shifts]
        channel["samples"].append({"name": "other", "data": [90, 10] * 20, "modifiers": other})
    fitter = make_fitter(source, Settings())
    model, (peak,), point = fitter.model, fitter.peaks, fitter.start.copy()
    point[model.poi_index()] = 0
    scan = PeakScan(model, peak, point, fitter.fixed, fitter.lower, fitter.upper)
    response = scan.response(point, np.ones(scan.n_rows))

    free = np.flatnonzero(~peak.parameters)
    steps = 1e-6 * np.eye(len(point))[free]
    jacobian = (
        np.array([model.expected(point + h) - model.expected(point - h) for h in steps]) / 2e-6
    )
    weighted = jacobian / model.expected(point)
    information = weighted @ jacobian.T + np.diag(model.parameters.is_constrained[free] * 1.0)
    projection = weighted.T @ np.linalg.solve(information, weighted)
    assert response.modes @ response.modes.T == pytest.approx(projection, abs=1e-7)
    residuals = np.random.default_rng(2).normal(size=(2, scan.n_rows))
    shift = residuals @ projection * model.expected(point)
    assert response.shift(residuals) == pytest.approx(shift, abs=1e-4)
    templates = scan.templates(point, np.array([123.0, 128.0]))
    dense = np.zeros((2, scan.n_rows))
    np.add.at(dense, (np.arange(2)[:, None], templates.rows), templates.events)
    followed = np.vecdot(dense @ projection, dense)
    assert response.followed(templates, templates.events[None])[0] == pytest.approx(followed, 1e-4)


def test_a_first_fit_to_merged_events_changes_no_minimum():
    fitter = fitter_of(2, 8000)
    merged = merged_events(fitter.model, fitter.data, fitter.start[None])
    for rough, events in zip(merged.events, fitter.data.events, strict=True):
        assert rough.x.size < events.x.size / 10
        assert np.vdot(rough.x, rough.weight) == pytest.approx(events.x.sum())
    direct = fitter.solve(warm=True)  # a warm fit takes the events as they are
    assert fitter.best.deviance == pytest.approx(direct.deviance[0], abs=1e-7)
    assert fitter.best.values == pytest.approx(direct.values[0], abs=1e-4)


def test_a_factor_at_zero_does_not_hide_what_its_systematic_gains():
    """As it stands the sample only does harm, but its systematic can move it onto the excess."""
    shift = modifier("shift", "histosys", {"hi_data": [0, 10, 0], "lo_data": [20, -10, 0]})
    samples = [
        {"name": "fixed", "data": [100, 100, 100], "modifiers": []},
        {"name": "minor", "data": [10, 0, 0], "modifiers": [modifier("norm"), shift]},
        {"name": "signal", "data": [0, 0, 10], "modifiers": [modifier("mu")]},
    ]
    source = {
        "version": "1.0.0",
        "channels": [{"name": "c", "samples": samples}],
        "observations": [{"name": "c", "data": [95, 140, 110]}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
    }
    fitter = make_fitter(source, Settings())
    off = fitter.model.vector({"norm": 0})
    assert fitter.solve(off, warm=True).deviance[0] > 14
    profiled = fitter.profile({fitter.model.poi_index(): np.array([1.0])}, off)
    assert profiled.deviance[0] == pytest.approx(bernhf.fit(source).best.deviance, abs=1e-8)
    assert profiled.deviance[0] < 2
