"""Random models of formulas in several channels, with all that stacks must handle."""

import numpy as np

from helpers.expression_models import modifier

UNIT = {"inits": [0], "auxdata": [0], "sigmas": [1]}
TAILS = {"alpha_lo": 1.2, "n_lo": "power", "alpha_hi": {"expr": "1.5 + 0.1*scale"}, "n_hi": 1}
BACKGROUNDS = [
    {"type": "uniform"},
    {"type": "exponential", "slope": "slope"},
    {"type": "power_law", "exponent": -3},
    {"type": "power_law", "exponent": {"expr": "100*slope"}},
    {"type": "formula", "expr": "exp(slope*x) + 0.02*exp(slope*(x - 100)/3)"},
    {"type": "dijet", "sqrt_s": 900, "p1": "power", "p2": -2, "p3": 0},
]
PEAKS = [
    {"type": "gaussian"},
    {"type": "crystal_ball", **TAILS},
    {"type": "crystal_ball_lo", "alpha": 1, "n": 4},
    {"type": "voigtian", "width": 2},
    {"type": "double_gaussian", "shift2": -1, "sigma2": 5, "fraction2": {"expr": "0.3 + scale/20"}},
]
POLYNOMIALS = [{}, {"normalized": True}, {"exponential": True}, {"coordinates": ["log(x)"]}]


def _polynomials(rng, name, most):
    kinds = rng.choice(POLYNOMIALS, rng.integers(most + 1), replace=False)
    return [
        modifier(f"{name}_{i}", "bernstein", {"order": int(rng.integers(1, 4)), **kind})
        for i, kind in enumerate(kinds)
    ]


def _samples(rng, k):
    peak = {"mean": {"expr": "MH * (1 + 0.01*scale)"}, "sigma": "width", **rng.choice(PEAKS)}
    normsys = modifier("lumi_error", "normsys", {"hi": 1.1, "lo": 0.85})
    signal = {
        "name": "signal",
        "shape": peak,
        "yield": {"of": "MH", "at": [110, 124, 140], "values": [20, 30 + k, 25]},
        "definitions": {"width": {"expr": f"{2 + k / 4} * 1.1**res{k}"}},
        "modifiers": [
            modifier("mu"),
            normsys,
            modifier("theory", "normsys", {"hi": 1.2, "lo": 0.9}),
            modifier("efficiency", "factor", {"expr": f"exp(0.1*res{k}*mu)"}),
            *_polynomials(rng, f"on_peak{k}", 1),
        ],
    }
    modifiers = _polynomials(rng, f"p{k}", 2) + [normsys] * int(rng.integers(2))
    shape = rng.choice(BACKGROUNDS)
    return [{"name": "background", "shape": shape, "yield": 200, "modifiers": modifiers}, signal]


def random_model(seed, unbinned=(), channels=3, centres=False):
    """Channels whose number is in `unbinned` have events."""
    rng = np.random.default_rng(seed)
    specs, observations = [], []
    for k in range(channels):
        events, hi = rng.uniform(100, 140, rng.integers(1, 300)), 150 + 10 * int(rng.integers(2))
        channel = {"name": f"c{k}", "samples": _samples(rng, k)}
        if k in unbinned:
            channel |= {"axes": [{"range": [100, hi]}], "extended": bool(rng.random() < 0.7)}
            channel |= {"mask": [[142, 145]]} if rng.random() < 0.5 else {}
            observations.append({"name": f"c{k}", "events": events.tolist()})
        else:
            edges = np.linspace(100, hi, rng.integers(5, 30))
            channel["axes"] = [{"edges": edges.tolist()}]
            channel |= {"mask": (edges[1:] > 145).tolist()} if rng.random() < 0.5 else {}
            for sample in channel["samples"] if centres else ():
                sample["in_bins"] = "centre"
            observations.append({"name": f"c{k}", "data": np.histogram(events, edges)[0].tolist()})
        specs.append(channel)
    settings = {"MH": {"inits": [125]}, "slope": {"inits": [-0.03]}, "power": {"inits": [3]}}
    settings |= dict.fromkeys(("scale", *(f"res{k}" for k in range(channels))), UNIT)
    parameters = [{"name": n, **s} for n, s in settings.items() if f"{n}" in str(specs)]
    return {
        "version": "1.0.0",
        "channels": specs,
        "observations": observations,
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": parameters}}],
    }


def near_start(model, seed, size=None):
    """Return a point, or a batch of them, at which nothing is special."""
    parameters = model.parameters
    moves = np.random.default_rng(seed).uniform(-0.1, 0.1, (size or 1, len(parameters)))
    points = parameters.start + moves * np.minimum(parameters.scale, 1)
    return points if size else points[0]
