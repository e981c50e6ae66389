"""The formulas of `RooFormulaVar` and `RooGenericPdf`, parsed into terms and never executed.

ROOT compiles them as C++, but with `^` and `**` for powers. So 1/2 is 0 there, and is 0 here.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from bernhf.errors import InputError
from bernhf.interop.roofit import special_functions as special
from bernhf.interop.roofit.terms import Term, apply, exp, log, parameter, term_of, where
from bernhf.interop.roofit.writing import Writer
from bernhf.shapes.expression import parse

MAX_LENGTH = 200_000
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)
      | (?:@(?P<at>\d{1,9}) | x\[(?P<index>\d{1,9})\])
      | (?P<name>[A-Za-z_]\w*(::[A-Za-z_]\w*)*)
      | (?P<symbol>\*\*|&&|\|\||[<>=!]=|\S)""",
    re.VERBOSE | re.ASCII,
)
_CONDITION, _SIGN = 1, 8
_BINDING = {"?": _CONDITION, "||": 2, "&&": 3, "==": 4, "!=": 4, "<": 5, "<=": 5, ">": 5, ">=": 5}
_BINDING |= {"+": 6, "-": 6, "*": 7, "/": 7, "**": 9, "^": 9}
_CONTEXT = 30  # characters on each side of a fault that a message shows


def _same(name: str, arguments: int = 1) -> tuple[range, Callable[..., Term]]:
    return range(arguments, arguments + 1), lambda *terms: apply(name, *terms)


def _gaus(x: Term, mean: Term | float = 0, sigma: Term | float = 1, norm: Term | float = 0) -> Term:
    peak = exp(-0.5 * ((x - mean) / sigma) ** 2)
    return where(norm, peak / (math.sqrt(2 * math.pi) * sigma), peak)


def _landau(
    x: Term, mode: Term | float = 0, width: Term | float = 1, norm: Term | float = 0
) -> Term:
    return special.landau((x - mode) / width) / where(norm, width, 1)


def _breit_wigner(x: Term, mean: Term | float = 0, width: Term | float = 1) -> Term:
    return width / (2 * math.pi) / ((x - mean) ** 2 + width * width / 4)


_UNARY = ["exp", "log", "log10", "log1p", "expm1", "sqrt", "erf", "erfc", "abs", "floor", "ceil"]
_UNARY += ["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "lgamma"]
#: By name in lower case, without `TMath::` or `std::`: the numbers of arguments, and the term.
_FUNCTIONS: dict[str, tuple[range, Callable[..., Term]]] = {
    **{name: _same(name) for name in _UNARY},
    **dict.fromkeys(("pow", "power"), _same("**", 2)),
    **dict.fromkeys(("min", "fmin"), _same("min", 2)),
    **dict.fromkeys(("max", "fmax"), _same("max", 2)),
    **dict.fromkeys(("gamma", "tgamma"), (range(1, 2), lambda x: exp(apply("lgamma", x)))),
    "fabs": _same("abs"),
    "lngamma": _same("lgamma"),
    "sq": (range(1, 2), lambda x: x * x),
    "log2": (range(1, 2), lambda x: log(x) / math.log(2)),
    "sign": (range(2, 3), lambda size, sign: where(sign < 0, -abs(size), abs(size))),
    "gaus": (range(1, 5), _gaus),
    "landau": (range(1, 5), _landau),
    "breitwigner": (range(1, 4), _breit_wigner),
    "pi": (range(1), lambda: term_of(math.pi)),
    "twopi": (range(1), lambda: term_of(2 * math.pi)),
    "e": (range(1), lambda: term_of(math.e)),
    "sqrt2": (range(1), lambda: term_of(math.sqrt(2))),
}
_CONSTANTS = {"pi": math.pi, "e": math.e, "sqrt2": math.sqrt(2), "ln10": math.log(10)}
_CONSTANTS |= {"true": 1, "false": 0, "kTRUE": 1, "kFALSE": 0}


class _Value(NamedTuple):
    """A term, and whether C++ takes it for an integer."""

    term: Term
    whole: bool = False


def _is_true(value: _Value) -> Term:
    return apply("!=", value.term, 0)


class _Parser:
    """Precedence climbing. `lookup` gives the term for a position or a name, or None."""

    def __init__(self, text: str, lookup: Callable[[int | str], Term | None], truncate: bool):
        self._text, self._lookup, self._truncate = text, lookup, truncate
        self._tokens = list(_TOKEN.finditer(text))[::-1]
        self._position = 0

    def _refuse(self, cause: str) -> NoReturn:
        at, text = self._position, self._text
        marked = f"{text[max(at - _CONTEXT, 0) : at]}>>>{text[at : at + _CONTEXT]}"
        raise InputError(f"{cause}, at character {at + 1} of its formula: {marked!r}")

    @property
    def _next(self) -> str:
        return self._tokens[-1][0] if self._tokens else ""

    def _take(self) -> re.Match[str]:
        self._position = self._tokens[-1].start() if self._tokens else len(self._text)
        if not self._tokens:
            self._refuse("it ends too soon")
        return self._tokens.pop()

    def _expect(self, symbol: str) -> None:
        if self._take()[0] != symbol:
            self._refuse(f"expected {symbol!r}")

    def whole_formula(self) -> Term:
        value = self._expression(0, 0)
        if self._tokens:
            self._take()
            self._refuse("expected an operator")
        return value.term

    def _expression(self, weakest: int, depth: int) -> _Value:
        if depth > MAX_DEPTH:
            self._refuse(f"it is nested over {MAX_DEPTH} deep")
        left = self._operand(depth + 1)
        while (binding := _BINDING.get(self._next, -1)) >= weakest:
            symbol = self._take()[0]
            if symbol == "?":
                chosen = self._expression(0, depth + 1)
                self._expect(":")
                other = self._expression(_CONDITION, depth + 1)
                left = _Value(
                    where(left.term, chosen.term, other.term), chosen.whole and other.whole
                )
            elif symbol in ("**", "^"):
                left = _Value(left.term ** self._expression(_SIGN, depth + 1).term)
            else:
                left = self._binary(symbol, left, self._expression(binding + 1, depth + 1))
        return left

    def _binary(self, symbol: str, left: _Value, right: _Value) -> _Value:
        if symbol in ("&&", "||"):
            return _Value(
                apply("*" if symbol == "&&" else "max", *map(_is_true, (left, right))), True
            )
        term, whole = apply(symbol, left.term, right.term), left.whole and right.whole
        if symbol == "/" and whole:
            if not (self._truncate and term.is_number and math.isfinite(term.value)):
                self._refuse(
                    "it divides two whole numbers, which ROOT rounds down and others do not"
                )
            term = term_of(math.trunc(term.value))
        return _Value(term, whole or symbol not in ("+", "-", "*", "/"))

    def _operand(self, depth: int) -> _Value:
        token = self._take()
        word = token[0]
        if token["number"]:
            if word.isdigit() and word.startswith("0") and word.strip("0"):
                self._refuse("a whole number that starts with 0 is octal to ROOT")
            return _Value(term_of(float(word)), word.isdigit())
        if word in ("+", "-", "!"):
            term, whole = self._expression(_SIGN, depth)
            if word == "!":
                return _Value(apply("==", term, 0), True)
            return _Value(-term if word == "-" else term, whole)
        if word == "(":
            value = self._expression(0, depth)
            self._expect(")")
            return value
        if token["symbol"]:
            self._refuse("expected a number, a name or a bracket")
        if token["name"] and self._next == "(":
            return self._call(word, depth)
        if argument := self._lookup(token["name"] or int(token["at"] or token["index"])):
            return _Value(argument)
        if word not in _CONSTANTS:
            self._refuse(f"{word!r} is none of its arguments")
        return _Value(term_of(_CONSTANTS[word]), isinstance(_CONSTANTS[word], int))

    def _call(self, word: str, depth: int) -> _Value:
        name = word.removeprefix("TMath::").removeprefix("std::").lower()
        if name not in _FUNCTIONS:
            self._refuse(f"bernhf has no function {word!r}")
        self._take()
        values: list[_Value] = []
        while self._next != ")":
            if values:
                self._expect(",")
            values.append(self._expression(0, depth))
        self._take()
        counts, function = _FUNCTIONS[name]
        if len(values) not in counts:
            self._refuse(f"{word!r} does not take {len(values)} arguments")
        whole = name in ("abs", "min", "max") and all(value.whole for value in values)
        return _Value(function(*(value.term for value in values)), whole)


def parse_formula(
    text: str, lookup: Callable[[int | str], Term | None], *, truncate: bool = True
) -> Term:
    """Return a formula's term. Without `truncate`, a quotient of whole numbers is refused."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"its formula is over the limit of {MAX_LENGTH:,} characters")
    return _Parser(text, lookup, truncate).whole_formula()


def formula(text: str, arguments: Sequence[str]) -> str:
    """Return one of ROOT's formulas as one of our expressions.

    `arguments` are our expressions for `@0`, `@1` and so on. One that is a name goes by that too.
    """
    stand_ins = [parameter(f"_{i}_", 1.0) for i in range(len(arguments))]
    known: dict[int | str, Term] = dict(enumerate(stand_ins))
    known |= dict(zip(arguments, stand_ins, strict=True))
    writer = Writer(())
    written = writer.expression(parse_formula(text, known.get))
    if writer.definitions:
        raise InputError("its formula is too long, or nested too deep")
    written = re.sub(r"\b_(\d+)_\b", lambda match: arguments[int(match[1])], written)
    return parse(written).text
