"""Arithmetic expressions from workspaces. They are parsed into steps, and never executed.

    sum     = product (("+" | "-") product)*
    product = signed (("*" | "/") signed)*
    signed  = ("+" | "-") signed | atom ("**" signed)?
    atom    = number | name | function "(" sum ")" | "(" sum ")"

So precedence is the usual one: -x**2 is -(x**2), and a**b**c is a**(b**c).
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn, TypeVar

from bernhf.errors import InputError, Problem, suggest

T = TypeVar("T")

FUNCTIONS = ("exp", "log", "sqrt", "erf")
MAX_LENGTH = 4000
MAX_DEPTH = 40

_TOKEN = re.compile(
    r"""(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)
      | (?P<name>[A-Za-z_][A-Za-z0-9_]*)
      | (?P<symbol>\*\*|[-+*/()])
      | (?P<other>\S)""",
    re.VERBOSE | re.ASCII,
)

#: What users of other tools type, and what to write here.
_HABITS = {
    "^": "Write a power as **.",
    ",": "A function takes one argument, and the decimal mark is a point.",
    "[": "Use round brackets.",
    "\N{MINUS SIGN}": "Use the plain minus sign, -.",
    "ln": "Write log, which is the natural logarithm.",
    "pow": "Write a power as a**b.",
    "log10": "Write log(x) / log(10).",
}

#: An error shows this many characters on each side of its place.
_CONTEXT = 30


class ExpressionError(InputError):
    """An expression that cannot be read. `position` counts characters from 0."""

    def __init__(self, text: str, position: int, cause: str, remedy: str = "") -> None:
        self.position, self._parts = position, (text, position, cause, remedy)
        before = text[max(position - _CONTEXT, 0) : position]
        marked = f"{before}>>>{text[position : position + _CONTEXT]}"
        super().__init__(Problem("", f"{cause}, at character {position + 1}: {marked!r}", remedy))

    def __reduce__(self) -> tuple[Any, ...]:
        return ExpressionError, self._parts


class Step(NamedTuple):
    """One step of a stack machine: push a "number" or a "name", or apply an operation.

    The operations are + - * / ** on two operands, and "negative" and the functions on one.
    """

    kind: str
    operand: Any = None


@dataclass(frozen=True)
class Expression:
    """A parsed expression. `names` gives the position at which each is first used."""

    text: str
    steps: tuple[Step, ...]
    names: Mapping[str, int]

    def fold(self, operations: Mapping[str, Callable[..., T]]) -> T:
        """Run the steps in any algebra, given a function for each kind of step."""
        stack: list[T] = []
        for kind, operand in self.steps:
            if kind in ("number", "name"):
                stack.append(operations[kind](operand))
            elif kind == "negative" or kind in FUNCTIONS:
                stack.append(operations[kind](stack.pop()))
            else:
                right = stack.pop()
                stack.append(operations[kind](stack.pop(), right))
        return stack[0]


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


class _Parser:
    """Recursive descent, with one method for each rule of the grammar."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.steps: list[Step] = []
        self.names: dict[str, int] = {}
        plain = re.sub(r"\s", " ", text)  # also the no-break spaces of pasted text
        found = (_Token(str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(plain))
        self._tokens = [_Token("end", "", len(text)), *reversed(list(found))]

    @property
    def next(self) -> _Token:
        return self._tokens[-1]

    def refuse(self, token: _Token, cause: str, remedy: str = "") -> NoReturn:
        raise ExpressionError(self.text, token.position, cause, _HABITS.get(token.text, remedy))

    def sum(self, depth: int) -> None:
        self.product(depth)
        while self.next.text in ("+", "-"):
            operator = self._tokens.pop()
            self.product(depth)
            self.steps.append(Step(operator.text))

    def product(self, depth: int) -> None:
        self.signed(depth)
        while self.next.text in ("*", "/"):
            operator = self._tokens.pop()
            self.signed(depth)
            self.steps.append(Step(operator.text))

    def signed(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            self.refuse(self.next, f"it is nested over {MAX_DEPTH} deep", "Simplify it.")
        if self.next.text in ("+", "-"):
            sign = self._tokens.pop()
            self.signed(depth + 1)
            if sign.text == "-":
                self.steps.append(Step("negative"))
            return
        self.atom(depth)
        if self.next.text == "**":
            self._tokens.pop()
            self.signed(depth + 1)
            self.steps.append(Step("**"))

    def atom(self, depth: int) -> None:
        token = self.next
        if token.text == "(":
            self.bracket(depth)
            return
        if token.kind not in ("number", "name"):
            found = repr(token.text) if token.text else "the end"
            self.refuse(token, f"expected a number, a name or a bracket, and found {found}")
        self._tokens.pop()
        if token.kind == "number":
            if math.isinf(number := float(token.text)):
                self.refuse(token, "the number is too large")
            self.steps.append(Step("number", number))
        elif self.next.text == "(":
            if token.text not in FUNCTIONS:
                self.refuse(token, f"{token.text!r} is no function", suggest(token.text, FUNCTIONS))
            self.bracket(depth)
            self.steps.append(Step(token.text))
        elif token.text in FUNCTIONS:
            self.refuse(token, f"{token.text} needs an argument", f"Write {token.text}(...).")
        else:
            self.names.setdefault(token.text, token.position)
            self.steps.append(Step("name", token.text))

    def bracket(self, depth: int) -> None:
        opening = self._tokens.pop()
        self.sum(depth + 1)
        if self.next.kind == "end":
            self.refuse(opening, "this bracket is never closed")
        self.close(")")

    def close(self, wanted: str) -> None:
        """Take what must follow a whole sum: a closing bracket, or the end."""
        if (token := self._tokens.pop()).text == wanted:
            return
        if token.text == ")":
            self.refuse(token, "this bracket was never opened")
        remedy = "" if token.kind == "other" else "Write a product with *."
        self.refuse(token, f"expected an operator, and found {token.text!r}", remedy)


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    """Return an expression's steps, or raise an `ExpressionError` that points at the fault."""
    if len(text) > MAX_LENGTH:
        cause = f"it has {len(text)} characters, and the limit is {MAX_LENGTH}"
        raise ExpressionError(text, MAX_LENGTH, cause, "Shorten it.")
    parser = _Parser(text)
    parser.sum(depth=0)
    parser.close("")
    return Expression(text, tuple(parser.steps), parser.names)


def substitute(text: str, new: Mapping[str, Any], reserved: Collection[str] = ()) -> str:
    """Return an expression with other names, or numbers, in place of some names."""

    def replace(token: re.Match[str]) -> str:
        if token.lastgroup != "name" or token[0] not in new:
            return token[0]
        if not isinstance(value := new[token[0]], str):
            return repr(float(value)) if value > 0 else f"({float(value)!r})"
        if not (value.isascii() and value.isidentifier()) or value in (*FUNCTIONS, *reserved):
            remedy = "Use letters, digits and _, and no name of a function or of the axis."
            cause = f"{value!r} cannot be a parameter's name in an expression"
            raise ExpressionError(text, token.start(), cause, remedy)
        return value

    return _TOKEN.sub(replace, text)
