"""A model's gradient and Hessian against finite differences."""

import numpy as np

from bernhf.backends import make_backend
from helpers.matrices import to_dense


def assert_derivatives_match_differences(model, x, step=1e-5):
    steps = step * np.eye(len(x))
    slopes = np.array([model.twice_nll(x + h) - model.twice_nll(x - h) for h in steps]) / (2 * step)
    bends = np.array([model.gradient(x + h) - model.gradient(x - h) for h in steps]) / (2 * step)
    held = np.ones(len(x), dtype=bool)  # nothing is mixed, so the coordinates are the parameters
    curvature = make_backend(model, "newton").curvature(x[None], model.data, held)
    scale = np.sqrt(np.abs(bends.diagonal())) + 1
    np.testing.assert_allclose(model.gradient(x) / scale, slopes / scale, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(
        2 * to_dense(curvature.matrix)[0] / np.outer(scale, scale),
        bends / np.outer(scale, scale),
        atol=1e-6,
    )
