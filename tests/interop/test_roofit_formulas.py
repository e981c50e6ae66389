"""ROOT's formulas have ROOT's values, are never executed, and are written back unchanged."""

import math

import numpy as np
import pytest

from bernhf import InputError
from bernhf.interop.roofit import formula
from bernhf.interop.roofit.terms import apply, parameter, term_of, total
from bernhf.interop.roofit.writing import Writer
from bernhf.shapes.quantities import closed, value_of

VALUES = {"a": np.float64(2), "b": np.float64(3)}


@pytest.mark.parametrize(
    ("text", "value"),
    {  # as RooFormulaVar gives them in ROOT 6.36, for a = 2 and b = 3
        "1/2*a": 0,
        "-7/2*a": -6,
        "7/2.*a": 7,
        "abs(-3)/2*a": 2,
        "a^(1/2)": 1,
        "2^3/3*a": 16 / 3,
        "-a^2": -4,
        "-2^2*a": -8,
        "a^b^2": 512,
        "@0**x[1]**2": 512,
        "a^-b*2": 0.25,
        "a^-b^2": 2**-9,
        "a*b^2*2": 36,
        "a>1?b:0.5": 3,
        "!a+b": 3,
        "a<b==1": 1,
        "sq(a)+pi+e": 4 + math.pi + math.e,
        "TMath::Sign(a,-b)": -2,
        "TMath::Gaus(a,b,2,1)": 0.17603266338214976,
    }.items(),
)
def test_a_formula_has_roots_value(text, value):
    assert value_of({"expr": formula(text, ["a", "b"])}, VALUES).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gSystem->Exec(a)", "'gSystem' is none of its arguments"),
        ("system(a)", "no function 'system'"),
        ("a;b", "expected an operator"),
        ("@2", "'@2' is none of its arguments"),
        ("(a>1)/2", "whole numbers"),
        ("010*a", "octal"),
        ("pow(a)", "does not take 1"),
        ("a+", "ends too soon"),
        ("a+log(0)", "no finite value"),
        ("(" * 5000 + "a" + ")" * 5000, "nested over"),
        ("-" * 5000 + "a", "nested over"),
        ("a+" * 200_000 + "a", "over the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        formula(text, ["a", "b"])


def test_mutated_formulas_are_read_or_refused():
    rng, pieces = np.random.default_rng(0), [*"ab012.e+-*/^()<>=!?:&|,@[] ", "exp(", "x[", "pow("]
    read = 0
    for _ in range(1500):
        text = list("(a>1&&b<9?pow(@0,2.5):-x[1]^2)/TMath::Max(a*1e-3,exp(-b))")
        for at in rng.integers(len(text), size=rng.integers(1, 4)):
            text[at] = rng.choice(pieces)
        try:
            read += bool(formula("".join(text), ["a", "b"]))
        except InputError:
            continue
    assert 30 < read < 1400


@pytest.mark.parametrize("seed", range(20))
def test_a_random_graph_of_terms_is_written_with_its_value(seed):
    """The graphs share terms and grow past the limits of one expression, and the names are odd."""
    rng, starts = np.random.default_rng(seed), {"a": 0.7, "x": 1.3, "b-1": -0.4, "part": 0.2}
    terms = [*(parameter(*pair) for pair in starts.items()), term_of(-1.5), term_of(2)]
    for _ in range(300):
        operation = str(rng.choice(["+", "-", "*", "/", "<", "negative", "where", "**"]))
        count = {"negative": 1, "where": 3}.get(operation, 2)
        term = apply(
            operation, *(terms[-rng.integers(1, min(len(terms), 9) + 1)] for _ in range(count))
        )
        terms.append(term if 1e-3 < abs(term.value) < 1e3 else terms[rng.integers(4)])
    whole, writer = total(terms), Writer(starts)
    quantity = closed(writer.derived(whole), writer.definitions)
    values = {name: np.float64(start) for name, start in starts.items()}
    with np.errstate(all="ignore"):
        assert value_of(quantity, values).value == pytest.approx(whole.value, rel=1e-9)
