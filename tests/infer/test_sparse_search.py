"""Global p-values over a very sparse background, against a sum over the number of events."""

import numpy as np
import pytest
from helpers import brute_force_scan as brute
from helpers import bumps
from scipy.special import ndtri
from scipy.stats import poisson

import bernhf

EDGES, SIGMA = np.linspace(0, 60, 31), 2.0


def sparse_search(total, events, binned=True, free=True):
    flat = {"name": "b", "shape": {"type": "uniform"}, "yield": total, "modifiers": []}
    axis = {"name": "x", **({"edges": EDGES.tolist()} if binned else {"range": [0, 60]})}
    seen = {"data": np.histogram(events, EDGES)[0].tolist()} if binned else {"events": events}
    mass = {"name": "m", "inits": [30], "fixed": not free}
    return {
        "version": "1.0.0",
        "channels": [{"name": "c", "axes": [axis], "samples": [flat, bumps.peak(sigma=SIGMA)]}],
        "observations": [{"name": "c", **seen}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": [mass]}}],
    }


def brute_force_z(total, events, masses, edges=EDGES, draws=1500):
    """Scatter each number of events evenly, and weigh it by its Poisson probability."""
    rng, bins = np.random.default_rng(0), len(edges) - 1
    peaks, background = [brute.gaussian_peak(edges, m, SIGMA) for m in masses], total / bins

    def highest(counts):
        return brute.known_background_q0(counts, background, peaks).max(axis=1)

    (observed,) = highest(np.histogram(events, edges)[0][None])
    p = 0.0
    for number in range(1, len(events) + 3):
        counts = rng.multinomial(number, np.full(bins, 1 / bins), draws)
        p += poisson.pmf(number, total) * np.mean(highest(counts) >= observed - 1e-4)
    return -ndtri(p)


@pytest.mark.parametrize("events", [[29.0, 33.0], [21.0, 23.0, 27.0]])
@pytest.mark.slow
def test_a_free_peak_follows_the_steps_of_q0(events):
    found = bernhf.significance(sparse_search(0.3, events))
    assert found.z == pytest.approx(brute_force_z(0.3, events, np.arange(0, 61.0)), abs=0.1)
    assert found.method == "toys"


@pytest.mark.slow
def test_a_scan_follows_the_steps_of_q0():
    events, masses = [21.0, 23.0, 27.0], np.arange(4.0, 57, 4)
    found = bernhf.search(sparse_search(0.3, events, free=False), scan={"m": masses})
    answer = found.to_dict()["global"]
    assert answer["z"] == pytest.approx(brute_force_z(0.3, events, masses), abs=0.1)
    assert answer["method"] == "toys"


@pytest.mark.slow
def test_unbinned_events_follow_the_steps_of_q0():
    events, fine = [29.25, 33.25], np.linspace(0, 60, 121)
    found = bernhf.significance(sparse_search(0.3, events, binned=False))
    expected = brute_force_z(0.3, events, np.arange(0.25, 60), edges=fine, draws=500)
    assert found.z == pytest.approx(expected, abs=0.15)
    assert found.method == "toys"
