"""A falling spectrum whose background has hundreds of systematics."""

import numpy as np

import bernhf


def many_nuisances(count, *, seed=0, bins=40):
    """Return a workspace with `count` small systematics, half of shape and half of rate."""
    rng, x = np.random.default_rng(seed), (np.arange(bins) + 0.5) / bins
    background, modifiers = 1000 * np.exp(-2 * x), []
    for k in range(count // 2):
        shift = background * rng.normal(0, 0.004, bins)
        ends = {
            "hi_data": background + shift,
            "lo_data": background - rng.uniform(0.7, 1.3) * shift,
        }
        rates = {"hi": 1 + rng.uniform(0.001, 0.01), "lo": 1 - rng.uniform(0.001, 0.01)}
        modifiers.append({"name": f"shape{k}", "type": "histosys", "data": ends})
        modifiers.append({"name": f"rate{k}", "type": "normsys", "data": rates})
    signal = 40 * np.exp(-0.5 * ((x - 0.5) / 0.05) ** 2)
    strength = {"name": "mu", "type": "normfactor", "data": None}
    samples = [
        {"name": "background", "data": background, "modifiers": modifiers},
        {"name": "signal", "data": signal, "modifiers": [strength]},
    ]
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": [{"name": "spectrum", "samples": samples}],
            "observations": [{"name": "spectrum", "data": rng.poisson(background + 2 * signal)}],
            "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
        }
    )
