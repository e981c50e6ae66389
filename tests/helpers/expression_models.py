"""One-channel workspaces on the axis m, from 100 to 160, for the tests of expressions."""

import numpy as np

EDGES = np.linspace(100, 160, 31)


def modifier(name, kind="normfactor", data=None):
    return {"name": name, "type": kind, "data": data}


def factor(text):
    return modifier("function", "factor", {"expr": text})


def sample(shape, total, modifiers=(), name="background"):
    return {"name": name, "shape": shape, "yield": total, "modifiers": list(modifiers)}


def workspace(samples, data=(1,) * 30, unbinned=False, poi="mu", **settings):
    """A setting is a start, or all its keys."""
    axis = {"range": [100, 160]} if unbinned else {"edges": EDGES.tolist()}
    parameters = [
        {"name": name, **(own if isinstance(own, dict) else {"inits": [own]})}
        for name, own in settings.items()
    ]
    return {
        "version": "1.0.0",
        "bernhf": 2,
        "channels": [{"name": "c", "axes": [{"name": "m", **axis}], "samples": samples}],
        "observations": [{"name": "c", "events" if unbinned else "data": np.array(data).tolist()}],
        "measurements": [{"name": "fit", "config": {"poi": poi, "parameters": parameters}}],
    }
