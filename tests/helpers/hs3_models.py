"""Small workspaces that between them have every shape and function, in bins and as events."""

import numpy as np

TAILS = {"alpha_lo": "a_lo", "n_lo": "N", "alpha_hi": 1.8, "n_hi": 1}
PEAK = {"mean": "m0", "sigma": "gamma"}
SECOND = {"shift2": -1, "sigma2": "wide", "fraction2": "share"}
TABLE = {"of": "m0", "at": [120, 124, 125.2, 130], "values": [1.5, 1.6, 1.8, 1.7]}
SHAPES = {
    "uniform": {},
    "gaussian": {"mean": {"expr": "m0 * (1 + 0.003 * scale)"}, "sigma": TABLE},
    "exponential": {"slope": "flat"},
    "power_law": {"exponent": "p2"},
    "dijet": {"sqrt_s": 1000, "p1": "p1", "p2": "p2", "p3": -0.1},
    "voigtian": PEAK | {"width": "wide"},
    "crystal_ball": PEAK | TAILS,
    "crystal_ball_lo": PEAK | {"alpha": "a_lo", "n": "N"},
    "double_gaussian": PEAK | SECOND,
    "triple_gaussian": PEAK | SECOND | {"shift3": 2, "sigma3": 6, "fraction3": 0.1},
    "formula": {"expr": "1/2 * (1 + erf((x - m0) / 9)) * x**p2 + 1e-7 * exp(-(m - 140)**2 / 8)"},
}
STARTS = {"m0": 125, "gamma": 1.5, "wide": 3, "share": 0.3, "a_lo": 1.2, "N": 3, "flat": 0}
STARTS |= {"p1": 8, "p2": -3, "slope": -0.03, "c": 0.1}
POLYNOMIALS = {
    "plain": {"order": 3},
    "normalized": {"order": 2, "normalized": True, "domain": [[90, 170]]},
    "exponential": {"order": 2, "exponential": True},
    "coordinates": {"order": 2, "coordinates": ["log(m)"]},
}


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def spectrum(kind="gaussian", polynomial=None, *, binned=True, **keys):
    """A signal of some shape on an exponential. Loose constraints keep its fit well defined."""
    rng = np.random.default_rng(1)
    events = np.append(100 + rng.exponential(33, 500), rng.normal(125, 2, 50)).round(2)
    events, edges = events[events < 160], [100, 108, 115, 120, 123, 125, 127, 130, 138, 150, 160]
    signal = {
        "name": "signal, 1",
        "shape": {"type": kind, **SHAPES[kind]},
        "yield": TABLE | {"values": [40, 44, 45, 43]} if kind == "gaussian" else 40,
        "modifiers": [
            modifier("mu", "normfactor"),
            modifier("scale", "normsys", {"lo": 0.8, "hi": 1.1}),
            modifier("eft", "factor", {"expr": "1 + 0.3*c - -c**2/10"}),
        ],
    }
    extra = modifier("shape", "bernstein", POLYNOMIALS[polynomial]) if polynomial else None
    background = {
        "name": "continuum",
        "shape": {"type": "exponential", "slope": -0.03 if extra else "slope"},
        "yield": 420,
        "modifiers": [extra or modifier("2 norm", "normfactor")],
    }
    axis = {"name": "m", "edges": edges} if binned else {"name": "m", "range": [100, 160]}
    seen = (
        {"data": np.histogram(events, edges)[0].tolist()} if binned else {"events": events.tolist()}
    )
    settings = [
        {"name": name, "inits": [x], "auxdata": [x], "sigmas": [min(abs(x) / 10, 0.5) or 0.02]}
        for name, x in STARTS.items()
    ]
    return {
        "version": "1.0.0",
        "channels": [{"name": "mass", "axes": [axis], "samples": [signal, background], **keys}],
        "observations": [{"name": "mass", **seen}],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": settings}}],
    }


def spectra(binned):
    form = "bins" if binned else "events"
    found = {f"{kind}_{form}": spectrum(kind, binned=binned) for kind in SHAPES}
    found |= {f"{p}_polynomial_{form}": spectrum(polynomial=p, binned=binned) for p in POLYNOMIALS}
    return found


def masked_and_weighted():
    """Spectra with masks, with weights, and without the extended term."""
    rng, ranges = np.random.default_rng(2), [[100, 104], [130, 141]]
    found = {
        "masked_bins": spectrum(polynomial="plain", mask=[i in (0, 7, 8) for i in range(10)]),
        "masked_events": spectrum(polynomial="normalized", binned=False, mask=ranges),
        "not_extended": spectrum(binned=False, extended=False),
        "not_extended_masked": spectrum(binned=False, extended=False, mask=ranges),
        "weighted_bins": spectrum(polynomial="plain"),
        "weighted_events": spectrum(binned=False, mask=ranges),
    }
    (seen,) = found["weighted_bins"]["observations"]
    seen["variances"] = (seen["data"] * rng.uniform(0.5, 3, len(seen["data"]))).tolist()
    (seen,) = found["weighted_events"]["observations"]
    seen["weights"] = rng.uniform(0.5, 1.5, len(seen["events"])).tolist()
    return found
