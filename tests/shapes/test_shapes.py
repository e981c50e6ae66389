"""The basis and the formula shapes against SciPy."""

import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, interpolate, special, stats

from bernhf.bernstein import basis, basis_at_centres, elevation
from bernhf.modifiers import MODIFIERS
from bernhf.shapes import SHAPES, bin_fractions
from bernhf.spec.schema import schema_path

EDGES = np.array([1, 1.5, 3, 3.9, 4.2, 7, 20])


@given(st.integers(0, 20), st.integers(0, 5), st.integers(0, 99))
def test_the_basis_and_its_elevation(order, more, seed):
    rng = np.random.default_rng(seed)
    beta, x = rng.normal(size=order + 1), np.append(rng.random(9), [0, 1])
    curve = interpolate.BPoly(beta[:, None], [0, 1])(x)
    np.testing.assert_allclose(beta @ basis(order, x), curve, atol=1e-12)
    raised = elevation([order], [order + more]) @ beta
    np.testing.assert_allclose(raised @ basis(order + more, x), curve, atol=1e-12)


def test_two_axes_are_a_tensor_product_in_c_order():
    values = basis_at_centres([1, 1], [[0, 1, 2], [0, 2, 4, 8]], [(0, 2), (0, 8)])
    x, y = np.meshgrid([0.25, 0.75], [1 / 8, 3 / 8, 6 / 8], indexing="ij")
    np.testing.assert_allclose(values[1], ((1 - x) * y).ravel())


def crystal_ball(x, mean, sigma, alpha_lo, n_lo, alpha_hi, n_hi):
    t = (x - mean) / sigma
    side = stats.crystalball(alpha_lo, n_lo) if t < 0 else stats.crystalball(alpha_hi, n_hi)
    return side.pdf(-abs(t)) / side.pdf(0)


def dijet(x, sqrt_s, p1, p2, p3):
    return (1 - x / sqrt_s) ** p1 * (x / sqrt_s) ** (p2 + p3 * np.log(x / sqrt_s))


DENSITIES = {
    "uniform": lambda x: 1,
    "gaussian": lambda x, mean, sigma: stats.norm.pdf(x, mean, sigma),
    "exponential": lambda x, slope: np.exp(slope * x),
    "power_law": lambda x, exponent: x**exponent,
    "dijet": dijet,
    "voigtian": lambda x, mean, sigma, width: special.voigt_profile(x - mean, sigma, width / 2),
    "crystal_ball": crystal_ball,
}
TAILS = {"alpha_lo": 0.6, "n_lo": 1.5, "alpha_hi": 2.2, "n_hi": 9}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("uniform", {}),
        ("gaussian", {"mean": 4, "sigma": 2}),
        ("gaussian", {"mean": 4.19, "sigma": 0.02}),
        ("gaussian", {"mean": -2, "sigma": 0.3}),
        ("exponential", {"slope": -9}),
        ("exponential", {"slope": 0}),
        ("exponential", {"slope": 3}),
        ("power_law", {"exponent": -12}),
        ("dijet", {"sqrt_s": 21, "p1": 7.5, "p2": -5, "p3": -0.3}),
        ("voigtian", {"mean": 4, "sigma": 0.3, "width": 0.02}),
        ("voigtian", {"mean": 4, "sigma": 0.005, "width": 0.1}),
        ("crystal_ball", {"mean": 4, "sigma": 0.1, **TAILS}),
    ],
)
def test_bin_integrals(kind, values):
    def integral(lo, hi):
        points = [p for p in (3.94, 4, 4.19, 4.22, 4.3) if lo < p < hi]
        return integrate.quad(
            lambda x: DENSITIES[kind](x, **values),
            lo,
            hi,
            points=points,
            epsabs=0,
            epsrel=1e-11,
            limit=200,
        )[0]

    wanted = np.array([integral(*pair) for pair in pairwise(EDGES)])
    np.testing.assert_allclose(
        bin_fractions(kind, values, EDGES), wanted / wanted.sum(), rtol=1e-8, atol=1e-14
    )


def test_the_schema_has_the_same_shapes_keys_and_modifiers():
    definitions = json.loads(schema_path("workspace").read_bytes())["definitions"]
    assert set(definitions["modifier"]["properties"]["type"]["enum"]) == set(MODIFIERS)
    assert set(definitions["shape"]["properties"]["type"]["enum"]) == {*SHAPES, "formula"}
    cases = {c["if"]["properties"]["type"]["const"]: c for c in definitions["shape"]["allOf"]}
    for name, shape in SHAPES.items():
        assert cases[name]["then"] == {"$ref": f"#/definitions/{name}"}
        stated = definitions[name]
        assert set(stated["properties"]) == set(stated["required"]) == {"type", *shape.keys}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_shape_describes_its_own_arguments(shape):
    roles = (shape.positive, shape.beyond_axis, shape.widths, shape.slopes, shape.tail_powers)
    assert {key for role in (*roles, shape.flat(1, 2)) for key in role} <= set(shape.keys)
    assert bool(shape.location) == bool(shape.widths)
    if shape.location:
        here, there = shape.guess(5.0, 0.5), shape.guess(7.0, 0.5)
        assert set(here) == set(shape.keys)
        assert (here[shape.location], there[shape.location]) == (5, 7)
        x = np.linspace(2, 8, 13)
        moved = shape.log_density(x + 2, **there).value
        np.testing.assert_allclose(moved, shape.log_density(x, **here).value, atol=1e-12)
