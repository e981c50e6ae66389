"""Seeded models that are hard to fit, and MINUIT's verdict on a fit."""

import numpy as np

import bernhf
from bernhf.bernstein import basis
from helpers.counting import modifier


def hard_workspace(seed):
    """Sparse or huge counts, one-sided systematics, near-degenerate factors, orders up to 20."""
    rng = np.random.default_rng([7, seed])
    order = int(rng.choice([0, 1, 2, 3, 4, 6, 8, 12, 16, 20]))
    size = 10 ** rng.choice([-0.5, 0.5, 1.5, 3, 5, 7])
    traits = rng.random(5) < [0.6, 0.4, 0.3, 0.2, 0.5]
    channels, observations = [], []
    for name in "abc"[: rng.integers(1, 4)]:
        samples, rates = _channel(rng, name, order, size, *traits)
        channels.append({"name": name, "samples": samples})
        observations.append({"name": name, "data": rng.poisson(rates).tolist()})
    bounds = [[-20, 50]] if rng.random() < 0.3 else [[0, 50]]
    # Unbounded, a factor that a polynomial can cancel may have its best value at infinity.
    twins = [{"name": name, "bounds": [[0, 10]]} for name in ("k_twin", "k_minor")]
    config = {"poi": "mu", "parameters": [{"name": "mu", "bounds": bounds}, *twins]}
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "fit", "config": config}],
    }


def _channel(rng, name, order, size, systematics, staterror, twin, shapesys, one_sided):
    n = int(rng.integers(order + 5, order + 30))
    x = (np.arange(n) + 0.5) / n
    main = size * np.exp(-rng.uniform(0, 8) * x)
    minor = size * rng.uniform(0.02, 0.4) * np.exp(-rng.uniform(0, 9) * x**2)
    signal = np.sqrt(size + 1) * np.exp(-0.5 * ((x - rng.uniform(0.2, 0.8)) / 0.06) ** 2)
    templates = {"main": main, "minor": minor, "signal": signal}
    modifiers = {
        "main": [modifier("shape", "bernstein", {"order": order})],
        "minor": [],
        "signal": [modifier("mu", "normfactor")],
    }
    if twin:  # nearly the same shape as the minor sample, and both float
        templates["twin"] = minor * (1 + 10 ** rng.uniform(-3, -1) * np.sin(9 * x))
        modifiers["twin"] = [modifier("k_twin", "normfactor")]
        modifiers["minor"].append(modifier("k_minor", "normfactor"))
    for sample, nominal in templates.items():
        own = modifiers[sample]
        for k in range(4 * systematics):
            effect = rng.uniform(0.01, 0.3)
            back = rng.choice([-1, 0, 1]) if one_sided else -rng.uniform(0.7, 1.3)
            if rng.random() < 0.5:
                data = {"hi": 1 + effect, "lo": 1 + back * effect}
                own.append(modifier(f"syst{k}", "normsys", data))
            if rng.random() < 0.5:
                shift = nominal * effect * np.cos(rng.uniform(0, 12) * x + rng.uniform(0, 6))
                hi, lo = (nominal + shift).tolist(), (nominal + back * shift).tolist()
                own.append(modifier(f"syst{k}", "histosys", {"hi_data": hi, "lo_data": lo}))
        if staterror and sample != "signal":
            own.append(modifier(f"stat_{name}", "staterror", (0.05 * nominal).tolist()))
    if shapesys:
        modifiers["minor"].append(modifier(f"mc_{name}", "shapesys", (0.3 * minor).tolist()))
    distortion = rng.uniform(0.6, 1.4, min(order, 3) + 1) @ basis(min(order, 3), x)
    rates = sum(templates.values()) + main * (distortion - 1) + signal * rng.choice([-1, 0, 1])
    samples = [
        {"name": key, "data": nominal.tolist(), "modifiers": modifiers[key]}
        for key, nominal in templates.items()
    ]
    return samples, rates


def minuit_gain(result):
    """How much lower MINUIT gets in -2 ln L, started at a fit's end and kept to yields >= 0."""
    minuit = bernhf.to_minuit(result.model, data=result.fitter.data)
    minuit.values = result.best.values
    minuit.errors = np.where(np.isfinite(result.error_vector), 0.1 * result.error_vector, 1e-3)
    minuit.strategy, minuit.tol = 0, 1e-3
    minuit.migrad(ncall=3000, iterate=1)
    return result.twice_nll - minuit.fval
