"""Expressions and tables, against Python's arithmetic, SciPy and finite differences."""

import pickle

import numpy as np
import pytest
from helpers.jets import assert_derivatives
from scipy import interpolate, special

from bernhf.shapes.autodiff import Jet
from bernhf.shapes.evaluation import evaluate, evaluate_log
from bernhf.shapes.expression import MAX_DEPTH, MAX_LENGTH, ExpressionError, parse
from bernhf.shapes.tables import Table

KNOWN = {
    "-a**2 + 9": lambda a, b: -(a**2) + 9,
    "a**b**2": lambda a, b: a ** (b**2),
    "2**-a*b": lambda a, b: 2**-a * b,
    "a/b/2 - a - -b + 1.5e1": lambda a, b: a / b / 2 - a + b + 15,
    "(a - 3)**2 * (b - 5) * (a - 4)": lambda a, b: (a - 3) ** 2 * (b - 5) * (a - 4),
    "exp(-a) + .5*exp(a*b) + b": lambda a, b: np.exp(-a) + 0.5 * np.exp(a * b) + b,
    "sqrt(a) * log(1 + b)": lambda a, b: np.sqrt(a) * np.log1p(b),
    "(1 + erf(a - b)) / exp(b)**3": lambda a, b: (1 + special.erf(a - b)) / np.exp(b) ** 3,
    "a**0 + b**1 + a**(b + 0.3*log(a))": lambda a, b: 1 + b + a ** (b + 0.3 * np.log(a)),
}


@pytest.mark.parametrize("text", KNOWN)
def test_values_and_derivatives(text):
    for point in np.random.default_rng(0).uniform(0.3, 2, (5, 2)):
        jets = {name: Jet.variable(i, point[i]) for i, name in enumerate("ab")}
        assert_derivatives(evaluate(parse(text), jets), KNOWN[text], point)
        logarithm = evaluate_log(parse(text), jets)
        assert_derivatives(logarithm, lambda *x: np.log(KNOWN[text](*x)), point)


def test_a_whole_power_has_derivatives_at_zero():
    found = evaluate(parse("1 + 3*c**1 + 5*c**2 + c**3"), {"c": Jet.variable(0, np.float64(0))})
    assert (found.value, found.first[0], found.second[0, 0]) == (1, 3, 10)


def test_a_logarithm_survives_overflow():
    found = evaluate_log(parse("x**-200.5 * (exp(9*x) + exp(8*x))"), {"x": 1000})
    assert found.value == pytest.approx(9000 - 200.5 * np.log(1000))


@pytest.mark.parametrize(
    ("text", "position", "words"),
    [
        ("x^2", 1, "as **"),
        ("2 x", 2, "product with *"),
        ("1 + (a * (b)", 4, "never closed"),
        ("a + b)", 5, "never opened"),
        ("a *", 3, "found the end"),
        ("", 0, "found the end"),
        ("ln(x)", 0, "Write log"),
        ("1 + epx(x)", 4, "Did you mean 'exp'"),
        ("exp + 1", 0, "needs an argument"),
        ("1,5 * x", 1, "decimal mark"),
        ("1e999", 0, "too large"),
        ("__import__('os')", 0, "no function"),
        ("a.b", 1, "expected an operator"),
        ("(" * 1000 + "x" + ")" * 1000, MAX_DEPTH + 1, "nested"),
        ("-" * 1000 + "x", MAX_DEPTH + 1, "nested"),
        ("x+" * 10**6, MAX_LENGTH, "the limit is"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_errors_point_at_the_character(text, position, words):
    with pytest.raises(ExpressionError) as caught:
        parse(text)
    assert caught.value.position == position
    assert f"character {position + 1}" in str(caught.value)
    assert words in str(pickle.loads(pickle.dumps(caught.value)))


def test_a_long_sum_needs_no_recursion():
    assert evaluate(parse("+".join("x" * 1999)), {"x": 2}).value == 3998


@pytest.mark.parametrize("size", [2, 3, 4, 9])
def test_a_table_is_the_natural_spline(size):
    rng = np.random.default_rng(size)
    at, values = np.cumsum(rng.uniform(0.5, 2, size)), rng.normal(size=size)
    ours, theirs = Table(at, values), interpolate.CubicSpline(at, values, bc_type="natural")
    x = np.linspace(at[0], at[-1], 41)
    found = ours(Jet.variable(0, x))
    for order, own in enumerate([found.value, found.first[0], found.second[0, 0]]):
        assert own == pytest.approx(theirs(x, order), abs=1e-12)
    for end, step in ((at[0], -3), (at[-1], 3)):
        assert ours(end + step).value == pytest.approx(theirs(end) + step * theirs(end, 1))
