"""Fits find the lowest minimum wherever they start, against scans that do not use bernhf."""

import json

import numpy as np
import pytest
from helpers import bumps
from scipy.integrate import quad
from scipy.optimize import minimize

import bernhf

both = pytest.mark.parametrize("binned", [True, False], ids=["binned", "unbinned"])


def read(cases, name, **starts):
    spec = json.loads((cases / f"{name}.json").read_text())
    for setting in spec["measurements"][0]["config"]["parameters"]:
        if setting["name"] in starts:
            setting["inits"] = [starts[setting["name"]]]
    return spec


def rise(result):
    """Return 2 ln L of a fit over that with no signal."""
    return bernhf.fit(result.model, fixed={"mu": 0}).twice_nll - result.twice_nll


@pytest.mark.parametrize(
    ("name", "mass", "z"), [("floating_mass", 113.6, 5.7), ("floating_mass_unbinned", 138.4, 6.0)]
)
def test_a_distant_peak_is_found_and_not_excluded(cases, name, mass, z):
    result = bernhf.fit(read(cases, name))
    assert result.valid
    assert result.values["m0"] == pytest.approx(mass, abs=0.05)
    assert result.values["mu"] == pytest.approx(0.93, abs=0.005)
    assert rise(result) ** 0.5 == pytest.approx(z, abs=0.05)
    assert bernhf.limit(result.model, toys=0).observed > 0.93 + result.errors["mu"]


@both
@pytest.mark.parametrize("seed", range(4))
def test_a_peak_is_found_from_any_start(seed, binned):
    spec, events, sigma = bumps.hunt(seed, binned)
    position, q0 = bumps.brute_force(events, binned, sigma)
    result = bernhf.fit(spec)
    assert result.valid
    assert result.values["m"] == pytest.approx(position, abs=sigma / 2)
    assert rise(result) > q0 - 1e-4


@both
def test_toys_and_held_fits_look_over_the_whole_range(binned):
    rng = np.random.default_rng(2)
    samples = [bumps.draw(rng, 300) for _ in range(3)]
    peaks = [bumps.peak(sigma=2.0)]
    models = [bernhf.Model(bumps.workspace(x, binned, peaks, background=300)) for x in samples]
    fitter = bernhf.fit(models[0]).fitter
    poi = fitter.model.poi_index()
    for events, model in zip(samples, models, strict=True):
        null = fitter.search(hold={poi: 0.0}, toys=model.data).deviance[0]
        for size in (None, 25.0):
            found = fitter.search(hold={poi: size} if size else None, toys=model.data)
            assert null - found.deviance[0] > bumps.brute_force(events, binned, 2.0, size)[1] - 1e-3
    null, held = fitter.profile({poi: [0.0, 25.0]}).deviance
    assert null - held > bumps.brute_force(samples[0], binned, 2.0, 25.0)[1] - 1e-3


@both
@pytest.mark.parametrize("second_size", ["mu", "other"])
def test_two_peaks_find_their_own_places(binned, second_size):
    events = bumps.draw(np.random.default_rng(3), 2000, (110, 0.5, 150), (145, 2.0, 150))
    peaks = [bumps.peak(sigma=0.5), bumps.peak("t", "n", 2.0, second_size)]
    spec = bumps.workspace(events, binned, peaks, [{"name": "n", "inits": [111]}], start=144)
    values = bernhf.fit(spec).values
    assert [values["m"], values["n"]] == pytest.approx([110, 145], abs=0.7)


@both
def test_channels_that_share_a_position_add_their_evidence(binned):
    rng = np.random.default_rng(4)
    events = [bumps.draw(rng, 1000, (150, 1, 40), (decoy, 1, 70)) for decoy in (106, 114, 122)]
    assert bernhf.fit(bumps.workspace(events, binned)).values["m"] == pytest.approx(150, abs=0.5)


@both
def test_bounds_and_constraints_limit_the_search(binned):
    events = bumps.draw(np.random.default_rng(5), 2000, (110, 1, 400), (141, 1, 90))
    for setting in ({"bounds": [[125, 155]]}, {"auxdata": [135], "sigmas": [2]}):
        spec = bumps.workspace(events, binned, settings=[{"name": "m", **setting}])
        assert bernhf.fit(spec).values["m"] == pytest.approx(141, abs=0.7)


def test_a_blinded_peak_does_not_leave_for_an_excess_in_the_sidebands():
    spec = bumps.workspace(bumps.draw(np.random.default_rng(6), 2000, (110, 1, 400)), True)
    spec["channels"][0]["mask"] = (abs(bumps.EDGES[:-1] - 130) < 6).tolist()
    assert bernhf.fit(spec).values["m"] == pytest.approx(130, abs=6)


def test_a_peak_is_found_in_a_channel_that_is_not_extended():
    spec = bumps.workspace(bumps.draw(np.random.default_rng(7), 1000, (108, 1, 100)), False)
    spec["channels"][0]["extended"] = False
    spec["channels"][0]["samples"][0] |= {"modifiers": [], "yield": 1}
    assert bernhf.fit(spec).values["m"] == pytest.approx(108, abs=0.5)


@pytest.mark.parametrize(
    "starts",
    [{}, {"k": -1}, {"k": 2}, {"m": 5790, "s": 3}, {"m": 5010, "s": 150, "k": -0.3}, {"m": 7000}],
    ids=str,
)
@pytest.mark.parametrize("name", ["peak_start_off", "slope_start_steep"])
def test_rough_starts_converge(cases, name, starts):
    result = bernhf.fit(read(cases, name, **starts))
    assert result.valid
    assert result.twice_nll == pytest.approx(4694.94, abs=0.005)
    assert result.values["mu"] == pytest.approx(69.86, abs=0.01)
    assert result.errors["mu"] == pytest.approx(10.7, abs=0.05)


@pytest.mark.slow
def test_a_tail_may_turn_exponential(cases):
    spec = read(cases, "cb_exponential_tail")
    result = bernhf.fit(spec)
    assert result.valid
    assert result.twice_nll == pytest.approx(2616.4975, abs=1e-4)
    assert result.values["m"] == pytest.approx(124.920, abs=5e-4)
    assert result.errors["m"] == pytest.approx(0.097, abs=5e-4)
    assert result.exponential_tails == ["nh"]
    assert result.errors["nh"] is None
    assert "exponential" in str(result)
    held = bernhf.fit(spec, fixed={"nh": 1e9})
    for name in ("s", "al", "nl", "ah"):
        assert result.errors[name] == pytest.approx(held.errors[name], rel=1e-3)


@pytest.mark.slow
def test_toys_of_an_exponential_tail_converge_and_may_leave_it(cases):
    best = bernhf.fit(read(cases, "cb_exponential_tail"))
    toys = best.model.sample(best.values, 12, np.random.default_rng(0))
    found = best.fitter.search(best.best.values, toys=toys)
    power = found.values[:, best.names.index("nh")]
    assert found.converged.all()
    assert power.min() < 100 < 1e4 < power.max()


@pytest.mark.parametrize("mass", [145.8, 100.5, 123.456])
def test_the_density_stays_positive_wherever_the_peak_is(cases, mass):
    spec = read(cases, "negative_density")
    seen = spec["observations"][0]
    seen["events"] = [x for x in seen["events"] if abs(x - mass) > 0.1]
    result = bernhf.fit(spec, fixed={"m0": mass})
    top = result.values["mu"] / (0.03 * (2 * np.pi) ** 0.5)
    assert result.valid
    assert result.on_edge
    assert -top == pytest.approx(300 * result.values["nb"] / 60, rel=1e-4)


def test_a_dip_that_floats_ends_on_the_edge_at_the_best_place():
    events = bumps.draw(np.random.default_rng(8), 600)
    events = events[abs(events - 112) > 2.5]
    spec = bumps.workspace(events, False, settings=[{"name": "mu", "bounds": [[-500, 500]]}])
    result = bernhf.fit(spec)

    def density(x, mu, b, k, m):
        falling = b * k * np.exp(k * (x - 100)) / np.expm1(60 * k)
        return falling + mu * np.exp(-0.5 * (x - m) ** 2) / (2 * np.pi) ** 0.5

    def nll(p):
        p = p * scale
        return (
            quad(density, 100, 160, tuple(p), points=[p[3]])[0] - np.log(density(events, *p)).sum()
        )

    scale, fine = np.array([5, 25, 0.003, 0.3]), np.linspace(109, 115, 3001)
    positive = {"type": "ineq", "fun": lambda p: density(fine, *p * scale).min()}
    start = np.array([-20, 600, -0.025, 112]) / scale
    mu, *_, m = minimize(nll, start, constraints=positive, options={"ftol": 1e-10}).x * scale
    assert result.valid
    assert [result.values["mu"], result.values["m"]] == pytest.approx([mu, m], abs=0.01)


@both
@pytest.mark.parametrize("offset", [1e9, -1e7])
def test_a_distant_axis_changes_nothing(cases, offset, binned):
    def fitted(lo):
        spec = read(cases, "axis_offset", m=lo + 5.1)
        seen = spec["observations"][0]
        seen["events"] = (np.array(seen["events"]) - 1e9 + lo).tolist()
        spec["channels"][0]["axes"][0]["range"] = [lo, lo + 10]
        workspace = bernhf.Workspace(spec)
        if binned:
            workspace = workspace.bin_events((lo + np.arange(81) / 8).tolist())
        return bernhf.fit(workspace)

    far, near = fitted(offset), fitted(0.0)
    assert far.valid
    assert far.twice_nll == pytest.approx(near.twice_nll, abs=1e-6)
    moved = dict(far.values) | {"m": far.values["m"] - offset}
    assert moved == pytest.approx(dict(near.values), abs=1e-5)
    assert dict(far.errors) == pytest.approx(dict(near.errors), rel=1e-4)
