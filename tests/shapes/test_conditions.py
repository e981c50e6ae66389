"""Comparisons, choices, further functions and kinds of table, alone and in one program."""

import numpy as np
import pytest
from helpers.jets import assert_derivatives
from scipy import integrate, interpolate, special

from bernhf.shapes.autodiff import Jet
from bernhf.shapes.evaluation import evaluate, evaluate_log
from bernhf.shapes.expression import ExpressionError, parse, substitute
from bernhf.shapes.free_form import free_form
from bernhf.shapes.graph import Graph
from bernhf.shapes.integration import fractions
from bernhf.shapes.program import Derivatives, Program
from bernhf.shapes.quantities import closed, value_of
from bernhf.shapes.tables import Table

KNOWN = {
    "abs(a - b) + min(a, b, 1)**2 + max(a*b, 1)": lambda a, b: (
        abs(a - b) + min(a, b, 1) ** 2 + max(a * b, 1)
    ),
    "where(a > 1, log(a - 1)**2, b*b) + 1": lambda a, b: (
        (np.log(a - 1) ** 2 if a > 1 else b * b) + 1
    ),
    "1 + (a <= b)*a + (a >= b) + (a == b) + 2*(a != b)": lambda a, b: 3 + (a if a <= b else 1),
    "1 + sqrt(max(a - 1, 0)) + max(b - 1, 0)**1.5 + max(a - 1, 0)**b": lambda a, b: (
        1 + max(a - 1, 0) ** 0.5 + max(b - 1, 0) ** 1.5 + max(a - 1, 0) ** b
    ),
    "pow(a, b) + pow(2, a) + floor(a) + ceil(b) + sign(a - b)": lambda a, b: (
        a**b + 2**a + np.floor(a) + np.ceil(b) + np.sign(a - b)
    ),
    "4 + sin(a)*cos(a*b) + tan(a/2) + atan(a - b)": lambda a, b: (
        4 + np.sin(a) * np.cos(a * b) + np.tan(a / 2) + np.arctan(a - b)
    ),
    "asin(a/3) * acos(b/3) + sinh(a) * cosh(b) + tanh(a*b)": lambda a, b: (
        np.arcsin(a / 3) * np.arccos(b / 3) + np.sinh(a) * np.cosh(b) + np.tanh(a * b)
    ),
    "2 + log10(a) + log1p(b) + expm1(a*b) + lgamma(a + b)": lambda a, b: (
        2 + np.log10(a) + np.log1p(b) + np.expm1(a * b) + special.gammaln(a + b)
    ),
    "erfc(3*a*b)": lambda a, b: special.erfc(3 * a * b),
    "a*a*b/(a + b) + 3*(a - b)*(a - b) - -a": lambda a, b: (
        a * a * b / (a + b) + 3 * (a - b) ** 2 + a
    ),
}
POINTS = np.random.default_rng(1).uniform(0.3, 2, (8, 2))


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def variables(point):
    return {name: Jet.variable(i, point[i]) for i, name in enumerate("ab")}


@pytest.mark.parametrize("text", KNOWN)
def test_values_and_derivatives(text):
    for point in POINTS:
        assert_derivatives(evaluate(parse(text), variables(point)), KNOWN[text], point, 1e-5)
        logarithm = evaluate_log(parse(text), variables(point))
        assert_derivatives(logarithm, lambda *x: np.log(KNOWN[text](*x)), point, 1e-5)


def test_one_program_gives_what_each_expression_gives():
    table = {"of": "c", "at": [0, 1, 2, 5], "values": [1, 3, 2, 7], "interpolation": "monotone"}
    definitions = {"c": {"expr": "a*b"}, "d": table, "e": "b", "f": 2}
    quantities = [{"expr": text} for text in KNOWN] + [
        3,
        "a",
        {"of": "a", "at": [0, 3], "values": [1, 2]},
    ]
    quantities += [closed(q, definitions) for q in ({"expr": "c*d**f + e"}, "d", table)]
    graph = Graph({"a": 0, "b": 1})
    program = Program(graph, [graph.quantity(quantity) for quantity in quantities])
    derivatives, state = Derivatives(program, np.ones(2, bool)), program.at(POINTS)
    slopes = derivatives.slopes(state)
    for k, quantity in enumerate(quantities):
        terms = derivatives.curvature(state, slopes, np.eye(len(quantities))[[k] * len(POINTS)])
        for row, point in enumerate(POINTS):
            jet, half = value_of(quantity, variables(point)), np.zeros((2, 2))
            first = np.bincount(
                derivatives.parameter, slopes.outputs[row] * (derivatives.output == k)
            )
            np.add.at(half, tuple(derivatives.pairs), terms[row])
            second = [float(jet.second.get(pair, 0)) for pair in ((0, 0), (0, 1), (0, 1), (1, 1))]
            assert state.outputs[row, k] == pytest.approx(jet.value, rel=1e-12)
            assert first == pytest.approx([float(jet.first.get(i, 0)) for i in (0, 1)], rel=1e-10)
            assert (half + half.T).ravel() == pytest.approx(second, rel=1e-9)


def test_what_expressions_share_is_one_node():
    graph = Graph({"a": 0, "b": 1})
    graph.node(graph.quantity({"expr": "exp(a*b)"}))
    size = len(graph.nodes)
    graph.node(graph.quantity(closed({"expr": "exp(p)"}, {"p": {"expr": "b * a"}})))
    assert len(graph.nodes) == size


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0 < a < 1", "cannot be chained"),
        ("min(a)", "takes 2 or more arguments"),
        ("exp(1,5)", "decimal mark"),
        ("where(a, b)", "takes 3 arguments"),
        ("a > 0 ? 1 : 2", "where(condition"),
        ("a = 1", "Compare with =="),
    ],
)
def test_errors_say_what_to_write(text, words):
    with pytest.raises(ExpressionError) as caught:
        parse(text)
    assert words in str(caught.value)


def test_a_parameter_may_still_have_a_new_functions_name():
    assert parse("max * 2 + sign").format == 2
    assert [parse(text).format for text in ("max(max, 1)", "pow(a, 2)", "a < 1")] == [3, 3, 3]
    assert substitute("max (max, 1)", {"max": "top"}) == "max (top, 1)"


@pytest.mark.parametrize("size", [2, 3, 4, 12])
def test_a_monotone_table_is_pchip(size):
    rng = np.random.default_rng(size)
    for _ in range(20):
        at, values = np.cumsum(rng.uniform(0.1, 3, size)), rng.normal(size=size).round(1)
        x = np.linspace(at[0], at[-1], 41)[:-1]
        jet = Table(at, values, "monotone")(Jet.variable(0, x))
        for order, ours in enumerate([jet.value, jet.first[0], jet.second[0, 0]]):
            assert ours == pytest.approx(
                interpolate.PchipInterpolator(at, values)(x, order), abs=1e-9
            )


def test_a_narrow_window_is_found():
    shape = free_form("1 + 1000 * (abs(x - 1.2345) < 0.0005)", ("x",), 0.0, 4.0)
    assert fractions(shape, {}, np.array([0.0, 1, 2, 4])).value[0] == pytest.approx([0.2, 0.4, 0.4])


def test_tables_between_and_beyond_their_points():
    x, points = np.array([-1, 0, 0.5, 1, 3, 4]), ([0, 1, 3], [2, 4, 3])
    assert Table(*points, "linear")(x).value.tolist() == [0, 2, 3, 4, 3, 2.5]
    assert Table(*points, "linear", "hold")(x).value.tolist() == [2, 2, 3, 4, 3, 3]
    assert Table(*points, "step")(x).value.tolist() == [2, 2, 2, 4, 3, 3]
    np.testing.assert_equal(
        Table(*points, "linear", "refuse")(x).value, [np.nan, 2, 3, 4, 3, np.nan]
    )


@pytest.mark.parametrize(
    ("text", "density"),
    [
        (
            "exp(-b*min(x, a) - 0.3*max(x - a, 0))",
            lambda x, a, b: np.exp(-b * min(x, a) - 0.3 * max(x - a, 0)),
        ),
        ("where(x < a, b*x, 2)", lambda x, a, b: b * x if x < a else 2),
        ("b + abs(x*x - a*a)", lambda x, a, b: b + abs(x * x - a * a)),
        ("max(x - a, 0)**2 * exp(-b*x)", lambda x, a, b: max(x - a, 0) ** 2 * np.exp(-b * x)),
    ],
)
def test_a_free_kink_or_step_is_integrated_exactly(text, density):
    edges, point = np.array([0.0, 1, 2.5, 4]), np.array([1.7, 0.8])
    jet = fractions(free_form(text, ("x",), 0.0, 4.0), variables(point), edges)

    def share(a, b):
        inside = integrate.quad(density, 1, 2.5, (a, b), points=[a])[0]
        return inside / integrate.quad(density, 0, 4, (a, b), points=[a])[0]

    assert_derivatives(jet.map(lambda part: part[0, 1]), share, point)
