"""A small spectrum for the review's studies, and its linear least-squares theory."""

import numpy as np
from scipy.special import comb, ndtr

import bernhf

EDGES = np.linspace(0, 1, 51)
X = (EDGES[1:] + EDGES[:-1]) / 2
CONTINUUM = "/channels/0/samples/0"


def peak(mean, width, total):
    shares = np.diff(ndtr((EDGES - mean) / width))
    return total * shares / shares.sum()


TEMPLATE = peak(0.4, 0.3, 5000)


def basis(order):
    k = np.arange(order + 1)[:, None]
    return comb(order, k) * X**k * (1 - X) ** (order - k)


def background(beta):
    return TEMPLATE * (np.array(beta) @ basis(len(beta) - 1))


def spectrum(beta=(1, 0.85, 1.15), *, width=0.1, mu=0, seed=None, order=2, **polynomial):
    """Return a workspace whose data are the expected ones or, with a seed, a toy."""
    data = background(beta) + mu * peak(0.6, width, 100)
    if seed is not None:
        data = np.random.default_rng(seed).poisson(data)
    shape = {"name": "shape", "type": "bernstein", "data": {"order": order, **polynomial}}
    signal = {
        "name": "signal",
        "shape": {"type": "gaussian", "mean": 0.6, "sigma": width},
        "yield": 100,
        "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
    }
    samples = [{"name": "continuum", "data": TEMPLATE, "modifiers": [shape]}, signal]
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": [
                {"name": "x", "axes": [{"name": "x", "edges": EDGES}], "samples": samples}
            ],
            "observations": [{"name": "x", "data": data}],
            "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
        }
    )


def put(path, value):
    return [{"op": "add", "path": path, "value": np.asarray(value).tolist()}]


def unbounded(workspace):
    setting = {"name": "mu", "bounds": [[-50, 50]]}
    return workspace.patch(put("/measurements/0/config/parameters/-", setting))


def least_squares(truth, order, signal):
    """Return the signal that a polynomial of some order fits in a truth, and its error."""
    design = np.vstack([signal, TEMPLATE * basis(order)]).T / np.sqrt(truth)[:, None]
    covariance = np.linalg.inv(design.T @ design)
    return (covariance @ design.T @ np.sqrt(truth))[0], covariance[0, 0] ** 0.5
