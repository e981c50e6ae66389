"""Falling spectra in several categories, with a shared signal and a shared systematic."""

import numpy as np
from scipy.special import ndtr

import bernhf

EDGES = np.linspace(100, 180, 41)
X = (EDGES[1:] + EDGES[:-1]) / 2
PEAK = np.diff(ndtr((EDGES - 130) / 4))


def falling(k, events):
    """Return a category's true continuum: power laws and exponentials take turns."""
    shape = X**-4.0 if k % 2 else np.exp(-X / 28)
    return events * shape / shape.sum()


def categories(count, *, seed=0, events=4000, systematic=True, mu=1):
    """Return a workspace whose templates are all exp(-x/35), each under its own polynomial."""
    rng, channels, observations = np.random.default_rng(seed), [], []
    template = events * np.exp(-X / 35) / np.exp(-X / 35).sum()
    for k in range(count):
        signal = [{"name": "mu", "type": "normfactor", "data": None}]
        if systematic:
            up = 1.3 if k % 2 else 0.8
            signal.append(
                {"name": "migration", "type": "normsys", "data": {"hi": up, "lo": 1 / up}}
            )
        shape = {"name": f"shape{k}", "type": "bernstein", "data": {"order": 2}}
        samples = [
            {"name": "continuum", "data": template, "modifiers": [shape]},
            {"name": "signal", "data": 80 * PEAK, "modifiers": signal},
        ]
        axes = [{"name": "m", "edges": EDGES}]
        channels.append({"name": f"cat{k}", "axes": axes, "samples": samples})
        counts = rng.poisson(falling(k, events) + mu * 80 * PEAK)
        observations.append({"name": f"cat{k}", "data": counts})
    config = {"poi": "mu", "parameters": [{"name": "mu", "bounds": [[-20, 20]]}]}
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": channels,
            "observations": observations,
            "measurements": [{"name": "fit", "config": config}],
        }
    )
