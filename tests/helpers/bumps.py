"""Bump hunts on a falling spectrum, and a brute-force scan of them that does not use bernhf."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

LO, HI, SLOPE = 100.0, 160.0, -0.025
EDGES = np.linspace(LO, HI, 121)


def factor(name):
    return [{"name": name, "type": "normfactor", "data": None}]


def peak(name="s", mean="m", sigma=1.0, size="mu"):
    shape = {"type": "gaussian", "mean": mean, "sigma": sigma}
    return {"name": name, "shape": shape, "yield": 1, "modifiers": factor(size)}


def channel(name, peaks, binned, background):
    shape = {"type": "exponential", "slope": "k"}
    falling = {"name": "b", "shape": shape, "yield": background, "modifiers": factor(f"b_{name}")}
    axis = {"edges": EDGES.tolist()} if binned else {"range": [LO, HI]}
    return {"name": name, "samples": [falling, *peaks], "axes": [{"name": "x", **axis}]}


def workspace(events, binned, peaks=None, settings=(), start=130.0, background=None):
    """`events` is one array, or a list with one for each channel."""
    every = events if isinstance(events, list) else [events]
    channels, observations = [], []
    for i, x in enumerate(every):
        channels.append(channel(f"c{i}", peaks or [peak()], binned, background or len(x)))
        seen = {"data": np.histogram(x, EDGES)[0].tolist()} if binned else {"events": x.tolist()}
        observations.append({"name": f"c{i}", **seen})
    given = {"k": {"name": "k", "inits": [SLOPE]}, "m": {"name": "m", "inits": [start]}}
    for setting in settings:
        given[setting["name"]] = given.get(setting["name"], {}) | setting
    config = {"poi": "mu", "parameters": list(given.values())}
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "hunt", "config": config}],
    }


def draw(rng, background, *bumps):
    """Return events. Each bump is (position, sigma, mean number)."""
    share = rng.random(rng.poisson(background)) * np.expm1(SLOPE * (HI - LO))
    parts = [rng.normal(mean, sigma, rng.poisson(size)) for mean, sigma, size in bumps]
    x = np.concatenate([LO + np.log1p(share) / SLOPE, *parts])
    return x[(x > LO) & (x < HI)]


def half_deviance(events, binned, mean, sigma, size=None):
    """Return -ln L, up to a constant, minimised at one position. `size` holds the signal."""
    counts = np.histogram(events, EDGES)[0] if binned else 1
    inside = ndtr((HI - mean) / sigma) - ndtr((LO - mean) / sigma)
    if binned:
        signal = np.diff(ndtr((EDGES - mean) / sigma)) / inside
    else:
        signal = np.exp(-0.5 * ((events - mean) / sigma) ** 2) / sigma / (2 * np.pi) ** 0.5 / inside
    n = len(events)

    def nll(p):
        s, b, k = p[0] * n**0.5, p[1] * n**0.5, p[2] / (HI - LO) / n**0.5
        falling = np.diff(np.exp(k * (EDGES - LO))) if binned else k * np.exp(k * (events - LO))
        rates = s * signal + b * falling / np.expm1(k * (HI - LO))
        return s + b - np.sum(counts * np.log(rates + 1e-300))

    own = (0, None) if size is None else (size / n**0.5,) * 2
    start = [own[0], n**0.5, SLOPE * (HI - LO) * n**0.5]
    bounds = [own, (1e-6, None), (None, None)]
    return minimize(nll, start, bounds=bounds, method="SLSQP", options={"ftol": 1e-9}).fun


def brute_force(events, binned, sigma, size=None):
    """Return the best position on a grid of half a sigma, and 2 ln L there over no signal."""
    grid = np.linspace(LO, HI, 1 + int(2 * (HI - LO) / sigma))
    values = [half_deviance(events, binned, mean, sigma, size) for mean in grid]
    null = half_deviance(events, binned, 130.0, sigma, size=0)
    return grid[np.argmin(values)], 2 * (null - min(values))


def hunt(seed, binned):
    """Return a workspace with a peak of about 7 sigma and a random start, its events and sigma."""
    rng = np.random.default_rng([seed, binned])
    sigma, background = rng.choice([0.5, 1.0, 2.0]), rng.choice([100, 500, 2000])
    mean, start = rng.uniform(LO + 1, HI - 1, 2)
    density = background * SLOPE * np.exp(SLOPE * (mean - LO)) / np.expm1(SLOPE * (HI - LO))
    events = draw(rng, background, (mean, sigma, 12 + 8 * (3.5 * sigma * density) ** 0.5))
    settings = [{"name": "m", "bounds": [[LO, HI]]}] if seed % 2 else []
    return workspace(events, binned, [peak(sigma=sigma)], settings, start), events, sigma


def counted_q0(rng, expected, templates, size):
    """Return the highest q0 among templates, (places, bins), in toys of a known background."""
    counts = rng.poisson(expected, (size, len(expected)))
    highest = np.zeros(size)
    for template in templates:
        near = template > 1e-6
        n, ratio = counts[:, near], template[near] / expected[near]
        low, high = np.zeros(size), n.sum(axis=1) + 1.0
        for _ in range(16):
            mu = (low + high) / 2
            rising = (n * ratio / (1 + mu[:, None] * ratio)).sum(axis=1) > 1
            low, high = np.where(rising, mu, low), np.where(rising, high, mu)
        highest = np.maximum(highest, 2 * ((n * np.log1p(mu[:, None] * ratio)).sum(axis=1) - mu))
    return highest
