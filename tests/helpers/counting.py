"""Small workspaces, written in a line each."""

import numpy as np


def modifier(name, kind="normfactor", data=None):
    return {"name": name, "type": kind, "data": data}


def polynomial(order, name="shape", **more):
    return modifier(name, "bernstein", {"order": order, **more})


def sample(name, data, *modifiers):
    return {"name": name, "data": np.asarray(data).tolist(), "modifiers": list(modifiers)}


def formula(name, shape, size, *modifiers):
    return {"name": name, "shape": shape, "yield": size, "modifiers": list(modifiers)}


def one_channel(samples, observed, poi="", parameters=(), **channel):
    """`observed` holds counts or, if the axis has a range, events."""
    key = "events" if "range" in channel.get("axes", [{}])[0] else "data"
    return {
        "version": "1.0.0",
        "channels": [{"name": "c", "samples": samples, **channel}],
        "observations": [{"name": "c", key: np.asarray(observed).tolist()}],
        "measurements": [{"name": "m", "config": {"poi": poi, "parameters": list(parameters)}}],
    }


def counting_experiment(signal, background, observed, **settings):
    samples = [sample("s", [signal], modifier("mu")), sample("b", [background])]
    parameters = [{"name": "mu", **settings}] if settings else []
    return one_channel(samples, [observed], "mu", parameters)


def starts(**values):
    return [{"name": name, "inits": [value]} for name, value in values.items()]
