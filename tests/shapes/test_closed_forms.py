"""Closed-form integrals, against SciPy's quadrature in far tails and against finite differences."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from helpers.jets import assert_derivatives
from scipy import integrate

from bernhf.shapes import SHAPES
from bernhf.shapes.autodiff import Jet, plain
from bernhf.shapes.integration import fractions, log_norm

EDGES = np.array([100, 101, 117, 124.9, 125.1, 131, 159.9, 160])
PEAK = {"mean": 125.0, "sigma": 1.5}
CASES = [
    ("gaussian", PEAK),
    ("gaussian", {"mean": 80.0, "sigma": 2.5}),
    ("gaussian", {"mean": 20.0, "sigma": 5.0}),  # only quadrature can tell this from 0
    ("gaussian", {"mean": 130.0, "sigma": 1e7}),  # and this from a constant
    ("crystal_ball", PEAK | {"alpha_lo": 1.2, "n_lo": 0.5, "alpha_hi": 2.0, "n_hi": 1.0}),
    ("crystal_ball", PEAK | {"alpha_lo": 0.3, "n_lo": 40.0, "alpha_hi": 7.0, "n_hi": 1e6}),
    (
        "crystal_ball",
        {"mean": 170.0, "sigma": 2.0, "alpha_lo": 1, "n_lo": 3, "alpha_hi": 1, "n_hi": 3},
    ),
    ("crystal_ball_lo", PEAK | {"alpha": 1.0, "n": 1.0001}),
    ("double_gaussian", PEAK | {"shift2": -3.0, "sigma2": 4.0, "fraction2": 0.3}),
    ("exponential", {"slope": 0.0}),
    ("exponential", {"slope": 1e-3}),
    ("exponential", {"slope": -4.0}),
    ("exponential", {"slope": 2.0}),
    ("power_law", {"exponent": -1.0}),
    ("power_law", {"exponent": -200.0}),
]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(("kind", "arguments"), CASES)
def test_every_bin_keeps_its_digits(kind, arguments):
    shape, numbers = SHAPES[kind], {key: np.float64(value) for key, value in arguments.items()}
    norm = log_norm(shape, numbers, EDGES[None, [0, -1]]).value.item()

    def density(x):
        return np.exp(plain(shape.log_density(np.float64(x), **numbers)) - norm)

    joints = 125 + 1.5 * np.array([-1.2, -1, -0.3, 2, 7])
    wanted = [
        integrate.quad(density, lo, hi, points=joints.clip(lo, hi), epsabs=0, epsrel=1e-12)[0]
        for lo, hi in pairwise(EDGES)
    ]
    np.testing.assert_allclose(
        fractions(shape, numbers, EDGES).value[0], wanted, rtol=1e-9, atol=1e-100
    )


@pytest.mark.parametrize(("kind", "arguments"), CASES)
@pytest.mark.parametrize(
    "free", [slice(1), slice(1, 2), slice(2), slice(2, None), slice(None)], ids=str
)
def test_derivatives_are_those_of_the_quadrature(kind, arguments, free):
    jets = {key: np.float64(value) for key, value in arguments.items()}
    jets |= {key: Jet.variable(i, jets[key]) for i, key in enumerate(list(jets)[free])}
    ours = fractions(SHAPES[kind], jets, EDGES)
    theirs = fractions(replace(SHAPES[kind], integrals=None), jets, EDGES)
    for order in ("first", "second"):
        for key, wanted in getattr(theirs, order).items():
            np.testing.assert_allclose(getattr(ours, order)[key], wanted, rtol=1e-6, atol=1e-11)


def test_derivatives_of_a_peak_with_free_tails():
    shape, point = SHAPES["crystal_ball"], np.array([124.0, 1.5, 1.2, 1.0, 1.7, 5])

    def share(*values):
        return fractions(shape, dict(zip(shape.keys, values, strict=True)), EDGES).map(
            lambda y: y[0, 2]
        )

    jet = share(*(Jet.variable(i, value) for i, value in enumerate(point)))
    assert_derivatives(jet, lambda *values: share(*values).value, point)
