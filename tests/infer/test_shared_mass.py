"""The significance of a signal whose free mass another signal shares, against Gaussian toys."""

import numpy as np
import pytest
from helpers import brute_force_scan as brute
from helpers import bumps
from scipy.special import ndtri

import bernhf

EDGES, SIGMA, BACKGROUND = np.linspace(0, 60, 31), 2.0, 10_000
PEAKS = np.array([brute.gaussian_peak(EDGES, mass, SIGMA) for mass in np.linspace(0, 60, 121)])
#: Peaks of one standard deviation, in units of a bin's noise.
UNIT_PEAKS = PEAKS / np.linalg.norm(PEAKS, axis=1, keepdims=True)
AT_30 = UNIT_PEAKS[60]


def two_signals(z, other_z):
    """Each signal has its own channel, with an excess of so many sigma at a mass of 30."""
    channels, observations = [], []
    for name, size in {"mu": z, "other": other_z}.items():
        flat = {"name": "b", "data": [BACKGROUND] * 30, "modifiers": []}
        peak = {**bumps.peak(name, sigma=SIGMA, size=name), "yield": 200}
        axes = [{"name": "x", "edges": EDGES.tolist()}]
        channels.append({"name": name, "axes": axes, "samples": [flat, peak]})
        counts = np.round(BACKGROUND + size * BACKGROUND**0.5 * AT_30)
        observations.append({"name": name, "data": counts.tolist()})
    settings = [{"name": "m", "inits": [30]}, {"name": "other", "bounds": [[0, 100]]}]
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": settings}}],
    }


def gaussian_z(q0, other_z, toys=40_000):
    """Return z from toys in which the other signal has this significance, or None if it is off."""
    noise = np.random.default_rng(0).normal(size=(2, toys, 30))
    own = (noise[0] @ UNIT_PEAKS.T).clip(0) ** 2
    other = np.zeros((1, 1))
    if other_z is not None:
        other = ((noise[1] + other_z * AT_30) @ UNIT_PEAKS.T).clip(0) ** 2
    return -ndtri(np.mean((own + other).max(axis=1) - other.max(axis=1) >= q0))


def test_a_signal_that_is_fixed_at_zero_pins_nothing():
    found = bernhf.significance(two_signals(2.5, 0), fixed={"other": 0}, toys=800)
    assert found.local.z == pytest.approx(2.5, abs=0.03)
    assert found.z == pytest.approx(gaussian_z(found.q0, None), abs=0.15)


def test_a_weak_signal_leaves_room_to_look_elsewhere():
    found = bernhf.significance(two_signals(2.5, 1))
    expected = gaussian_z(found.q0, 1)
    assert expected < found.q0**0.5 - 0.3
    assert found.z == pytest.approx(expected, abs=0.15)


@pytest.mark.slow
def test_toys_leave_out_what_the_other_signal_gained_by_chance():
    """With no other signal, the fit still finds one of 1.8 sigma in half of all experiments."""
    found = bernhf.significance(two_signals(2, 1.8))
    assert found.z == pytest.approx(gaussian_z(found.q0, 0), abs=0.15)


@pytest.mark.parametrize("fixed", [{}, {"other": 6.5}])
def test_a_strong_signal_pins_the_mass(fixed):
    found = bernhf.significance(two_signals(2.5, 7), fixed=fixed)
    assert (found.method, found.local) == ("asymptotic", None)
    assert found.z == pytest.approx(gaussian_z(found.q0, 7), abs=0.05)
