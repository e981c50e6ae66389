"""Write terms as the quantities of a workspace, with the `definitions` that those name."""

import re
from collections.abc import Collection, Container
from typing import Any, NamedTuple

import numpy as np

from bernhf.errors import InputError
from bernhf.interop.roofit.components import Json
from bernhf.interop.roofit.densities import Curve
from bernhf.interop.roofit.terms import COMPARISONS, Term, upwards
from bernhf.shapes.expression import FUNCTIONS, MAX_DEPTH, MAX_LENGTH
from bernhf.shapes.quantities import Quantity

#: How tightly each operator binds. An operand that binds less tightly needs brackets.
_COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(6)
_BINDING = dict.fromkeys(COMPARISONS, _COMPARISON)
_BINDING |= {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "negative": _SIGN, "**": _POWER}
#: A function that the file names keeps that name if it is longer than this, to be readable.
_LONGEST_IN_PLACE = 80
#: Any longer or deeper term is named, so that an operation on three stays within the limits.
_LONGEST_OPERAND, _DEEPEST_OPERAND = MAX_LENGTH // 4, MAX_DEPTH - 4
AXIS = "x"


class _Text(NamedTuple):
    text: str
    binding: int = _ATOM
    depth: int = 0

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _number(value: float) -> float:
    if not np.isfinite(value):
        raise InputError("a part of it that is constant has no finite value")
    return value


def _operation(operation: str, operands: list[_Text]) -> _Text:
    depth = 1 + max(operand.depth for operand in operands)
    if operation not in _BINDING:
        return _Text(
            f"{operation}({', '.join(operand.text for operand in operands)})", _ATOM, depth
        )
    binding = _BINDING[operation]
    if operation == "negative":
        return _Text(f"-{operands[0].within(_POWER)}", binding, depth + 1)
    left, right = operands
    if operation == "**":
        return _Text(f"{left.within(_ATOM)}**{right.within(_ATOM)}", binding, depth + 1)
    sign = operation if binding == _PRODUCT else f" {operation} "
    text = f"{left.within(max(binding, _SUM))}{sign}{right.within(binding + 1)}"
    return _Text(text, binding, max(left.depth + (left.binding < binding), right.depth + 1))


class Writer:
    """Writes the quantities of one sample. No definition gets a name that is `taken`.

    `stem` begins the names that are made up, for definitions that will join those of other writers.
    """

    def __init__(self, taken: Container[str], axes: Collection[str] = (), stem: str = "") -> None:
        self._taken, self._reserved = taken, {AXIS, *axes, *FUNCTIONS}
        self._prefix = f"{stem}_" if stem else ""
        self._texts: dict[Term, _Text] = {}
        self._names: dict[Term, str] = {}
        self.definitions: Json = {}

    def quantity(self, term: Term) -> Quantity:
        """Return a number, a parameter's name, an expression or a table."""
        if term.is_number:
            return _number(term.value)
        return term.detail if term.operation == "parameter" else self.derived(term)

    def derived(self, term: Term) -> Json:
        """Return an expression or a table, even for a mere number or parameter."""
        if term.operation == "table":
            return {"of": self._name(term.operands[0]), **term.detail}
        return {"expr": self.expression(term)}

    def expression(self, top: Term) -> str:
        """Return the text of an expression."""
        for term in upwards(top, self._texts.__contains__):
            self._texts[term] = self._text(term)
        return self._texts[top].text

    def _text(self, term: Term) -> _Text:
        if term.is_number:
            text = repr(_number(term.value)).removesuffix(".0")
            return _Text(text, _COMPARISON if text.startswith("-") else _ATOM)
        if term.operation == "axis":
            return _Text(AXIS)
        if term.operation == "table":
            return _Text(
                self._define(term, term.label or f"{self._prefix}table", self.derived(term))
            )
        if term.operation != "parameter":
            return _operation(term.operation, list(map(self._operand, term.operands)))
        name = term.detail
        if name.isascii() and name.isidentifier() and name not in self._reserved:
            return _Text(name)
        return _Text(self._define(term, name, name))

    def _operand(self, term: Term) -> _Text:
        written = self._texts[term]
        longest = _LONGEST_IN_PLACE if term.label else _LONGEST_OPERAND
        if term.operands and (len(written.text) > longest or written.depth > _DEEPEST_OPERAND):
            return _Text(self._name(term))
        return written

    def _name(self, term: Term) -> str:
        """Return a name that has a term's value."""
        if term.operation == "parameter":
            return term.detail
        text = self.expression(term)
        if term.operation in ("axis", "table"):
            return text
        return self._define(term, term.label or f"{self._prefix}part", {"expr": text})

    def _define(self, term: Term, wish: str, quantity: Any) -> str:
        if term not in self._names:
            stem = re.sub(r"\W|^(?=\d)", "_", wish[-_LONGEST_IN_PLACE:], flags=re.ASCII)
            name, count = stem, len(self.definitions)
            while name in self._taken or name in self._reserved or name in self.definitions:
                name = f"{stem}_{(count := count + 1)}"
            self._names[term], self.definitions[name] = name, quantity
        return self._names[term]


def shape_of(curve: Curve | None, writer: Writer) -> Json:
    """Return a sample's `shape`. No curve at all is a level one."""
    if curve and curve.shape:
        arguments = curve.shape.arguments.items()
        return {"type": curve.shape.type, **{key: writer.quantity(term) for key, term in arguments}}
    if curve is None or curve.value is None or not curve.value.axes:
        return {"type": "uniform"}
    return {"type": "formula", "expr": writer.expression(curve.value)}
