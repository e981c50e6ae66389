"""Arithmetic on parameters, kept as a graph until it is written as our expressions.

A term without parameters is a number at once. So the translation of a class can be written as its
formula, and what a file holds constant costs a fit nothing.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bernhf.shapes.quantities import value_of

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "negative": operator.neg,
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_OPERANDS = ("a", "b", "c")


@dataclass(eq=False)
class Term:
    """An `operation` on `operands`, or a leaf: a "number", a "parameter" or the "axis".

    `value` is that at the parameters' starts. `detail` is a leaf's name, or the keys of a "table".
    `label` is what the file calls the term, if anything.
    """

    operation: str
    value: float
    operands: tuple["Term", ...] = ()
    detail: Any = None
    label: str = ""
    #: The observables that it depends on.
    axes: frozenset[str] = field(default=frozenset())

    @property
    def is_number(self) -> bool:
        """Whether it depends on nothing."""
        return self.operation == "number"

    def __add__(self, other: "Operand") -> "Term":
        return apply("+", self, other)

    def __radd__(self, other: float) -> "Term":
        return apply("+", other, self)

    def __sub__(self, other: "Operand") -> "Term":
        return apply("-", self, other)

    def __rsub__(self, other: float) -> "Term":
        return apply("-", other, self)

    def __mul__(self, other: "Operand") -> "Term":
        return apply("*", self, other)

    def __rmul__(self, other: float) -> "Term":
        return apply("*", other, self)

    def __truediv__(self, other: "Operand") -> "Term":
        return apply("/", self, other)

    def __rtruediv__(self, other: float) -> "Term":
        return apply("/", other, self)

    def __pow__(self, other: "Operand") -> "Term":
        return apply("**", self, other)

    def __rpow__(self, other: float) -> "Term":
        return apply("**", other, self)

    def __neg__(self) -> "Term":
        return apply("negative", self)

    def __abs__(self) -> "Term":
        return apply("abs", self)

    def __lt__(self, other: "Operand") -> "Term":
        return apply("<", self, other)

    def __gt__(self, other: "Operand") -> "Term":
        return apply(">", self, other)


Operand = Term | float


def term_of(operand: Operand) -> Term:
    """Return a number as a term, and a term as it is."""
    return operand if isinstance(operand, Term) else Term("number", float(operand))


def parameter(name: str, start: float) -> Term:
    """Return the term of a parameter."""
    return Term("parameter", start, detail=name)


def observable(name: str) -> Term:
    """Return the term of an observable, which has no value."""
    return Term("axis", np.nan, detail=name, axes=frozenset([name]))


@np.errstate(all="ignore")
def _value(operation: str, values: list[float]) -> float:
    if operation in _ARITHMETIC:
        return float(_ARITHMETIC[operation](*map(np.float64, values)))
    names = _OPERANDS[: len(values)]
    text = operation.join(names) if operation in COMPARISONS else f"{operation}({','.join(names)})"
    return float(
        value_of({"expr": text}, dict(zip(names, map(np.float64, values), strict=True))).value
    )


def _shortened(operation: str, terms: tuple[Term, ...]) -> Term | None:
    """Return the term that an operation comes to because one operand is a number, if any."""
    first, last = terms[0], terms[-1]
    if operation == first.operation == "negative":
        return first.operands[0]
    if operation == "where" and first.is_number:
        return terms[1] if first.value else last
    if last.is_number and (operation, last.value) in _RIGHT_IDENTITIES:
        return first
    if first.is_number and (operation, first.value) in (("+", 0), ("*", 1)):
        return last
    # A parameter is never dropped, so that it keeps its name and its constraint.
    if operation == "*" and {first.operation, last.operation} == {"number", "axis"}:
        return term_of(0) if 0 in (first.value, last.value) else None
    if operation == "**" and last.is_number and not last.value and first.axes:
        return term_of(1)
    return None


_RIGHT_IDENTITIES = {("+", 0), ("-", 0), ("*", 1), ("/", 1), ("**", 1)}


def apply(operation: str, *operands: Operand) -> Term:
    """Return the term for an operator or a function of our expressions."""
    terms = tuple(map(term_of, operands))
    if all(term.is_number for term in terms):
        return term_of(_value(operation, [term.value for term in terms]))
    if shorter := _shortened(operation, terms):
        return shorter
    if axes := frozenset().union(*(term.axes for term in terms)):
        return Term(operation, np.nan, terms, axes=axes)
    return Term(operation, _value(operation, [term.value for term in terms]), terms)


exp, log, sqrt = (partial(apply, name) for name in ("exp", "log", "sqrt"))
erf, where = partial(apply, "erf"), partial(apply, "where")
minimum, maximum = partial(apply, "min"), partial(apply, "max")


def table(of: Term, at: Iterable[float], values: Iterable[float], **keys: str) -> Term:
    """Return the interpolation through some points. `keys` are those of a table in a workspace."""
    detail = {"at": list(map(float, at)), "values": list(map(float, values)), **keys}
    if of.axes:
        return Term("table", np.nan, (of,), detail, axes=of.axes)
    value = float(value_of({"of": "a", **detail}, {"a": np.float64(of.value)}).value)
    return term_of(value) if of.is_number else Term("table", value, (of,), detail)


def _balanced(operation: str, terms: Sequence[Operand], neutral: float) -> Term:
    """Combine terms in pairs, so that thousands of them are nested only a few levels deep."""
    if len(terms) <= 1:
        return term_of(terms[0] if terms else neutral)
    halves = terms[: (len(terms) + 1) // 2], terms[(len(terms) + 1) // 2 :]
    return apply(operation, *(_balanced(operation, half, neutral) for half in halves))


def total(terms: Iterable[Operand]) -> Term:
    """Return a sum."""
    return _balanced("+", list(terms), 0)


def product(terms: Iterable[Operand]) -> Term:
    """Return a product."""
    return _balanced("*", list(terms), 1)


def upwards(top: Term, known: Callable[[Term], bool] = lambda _: False) -> Iterator[Term]:
    """Yield each term below and including `top` once, after its operands. Skip `known` ones."""
    seen: set[Term] = set()
    waiting = [(top, False)]
    while waiting:
        term, is_ready = waiting.pop()
        if is_ready:
            yield term
        elif term not in seen and not known(term):
            seen.add(term)
            waiting += [(term, True), *((operand, False) for operand in reversed(term.operands))]


def at_point(curve: Term, x: float) -> Term:
    """Return a function of one observable at a value of it."""
    new: dict[Term, Term] = {}
    for term in upwards(curve, lambda term: not term.axes):
        operands = [new.get(operand, operand) for operand in term.operands]
        if term.operation == "table":
            new[term] = table(operands[0], **term.detail)
        else:
            new[term] = apply(term.operation, *operands) if operands else term_of(x)
    return new.get(curve, curve)


def parts_of(whole: Term, operation: str, most: int) -> list[Term] | None:
    """Return the terms of a sum or the factors of a product, or None if there are over `most`."""
    parts: list[Term] = []
    waiting = [whole]
    while waiting and len(parts) + len(waiting) <= most:
        term = waiting.pop()
        if term.operation == operation:
            waiting += reversed(term.operands)
        else:
            parts.append(term)
    return None if waiting else parts


def parameters_in(term: Term) -> set[str]:
    """Return the names of the parameters that a term depends on."""
    return {leaf.detail for leaf in upwards(term) if leaf.operation == "parameter"}
