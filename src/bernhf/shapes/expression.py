"""Arithmetic expressions from workspaces. They are parsed into steps, and never executed.

    test    = sum (("<" | "<=" | ">" | ">=" | "==" | "!=") sum)?
    sum     = product (("+" | "-") product)*
    product = signed (("*" | "/") signed)*
    signed  = ("+" | "-") signed | atom ("**" signed)?
    atom    = number | name | function "(" test ("," test)* ")" | "(" test ")"

So precedence is the usual one: -x**2 is -(x**2), and a**b**c is a**(b**c). A comparison is
worth 1 or 0, and where(condition, a, b) is a unless the condition is 0.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn, TypeVar

from bernhf.errors import InputError, Problem, suggest
from bernhf.shapes.functions import COMPARISONS, UNARY

T = TypeVar("T")

#: The number of operands of each function's step. `min` and `max` take more by repeating theirs.
FUNCTIONS = {**dict.fromkeys(UNARY, 1), "min": 2, "max": 2, "pow": 2, "where": 3}
#: The functions of format 2, which no parameter may be named after. Any later function's name is
#: a parameter's unless a bracket follows it, since workspaces may have such parameters.
RESERVED = ("exp", "log", "sqrt", "erf")
_FORMAT_2_STEPS = {"number", "name", "negative", "+", "-", "*", "/", "**", *RESERVED}
_OPERANDS = {**FUNCTIONS, "negative": 1}
MAX_LENGTH = 4000
MAX_DEPTH = 40

_TOKEN = re.compile(
    r"""(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)
      | (?P<name>[A-Za-z_][A-Za-z0-9_]*)
      | (?P<symbol>\*\*|[<>=!]=|[-+*/(),<>])
      | (?P<other>\S)""",
    re.VERBOSE | re.ASCII,
)
_CALL = re.compile(r"\s*\(")

#: What users of other tools type, and what to write here.
_HABITS = {
    "^": "Write a power as **.",
    ",": "A comma separates a function's arguments, and the decimal mark is a point.",
    "=": "Compare with ==.",
    "?": "Write a choice as where(condition, a, b).",
    "if": "Write a choice as where(condition, a, b).",
    "&": "Write 'a and b' as (a) * (b).",
    "|": "Write 'a or b' as max(a, b), and a magnitude as abs(a).",
    "!": "Write 'not a' as a == 0.",
    "[": "Use round brackets.",
    "\N{MINUS SIGN}": "Use the plain minus sign, -.",
    "ln": "Write log, which is the natural logarithm.",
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

    The operations are + - * / ** and the comparisons on two operands, "negative" on one, and the
    functions. A "table" step applies the table in its `operand` to one.
    """

    kind: str
    operand: Any = None


@dataclass(frozen=True)
class Expression:
    """A parsed expression. `names` gives the position at which each is first used.

    `format` is the first version of the workspace format that has all of its syntax. Its steps may
    also name `definitions`, each of which names only earlier ones.
    """

    text: str
    steps: tuple[Step, ...]
    names: Mapping[str, int]
    format: int = 2
    definitions: tuple[tuple[str, "Expression"], ...] = ()

    def fold(self, operations: Mapping[str, Callable[..., T]]) -> T:
        """Run the steps in any algebra, given a function for each kind of step."""
        defined: dict[str, T] = {}
        for name, expression in self.definitions:
            defined[name] = expression.run(operations, defined)
        return self.run(operations, defined)

    def run(self, operations: Mapping[str, Callable[..., T]], defined: Mapping[str, T]) -> T:
        """Run its own steps alone, given the values of the definitions that they name."""
        stack: list[T] = []
        for kind, operand in self.steps:
            if kind == "name" and operand in defined:
                stack.append(defined[operand])
            elif kind in ("number", "name"):
                stack.append(operations[kind](operand))
            elif kind == "table":
                stack.append(operations[kind](operand, stack.pop()))
            else:
                count = _OPERANDS.get(kind, 2)
                stack[-count:] = [operations[kind](*stack[-count:])]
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
        tokens = [_Token(str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(plain)]
        self._tokens = [_Token("end", "", len(text)), *reversed(tokens)]
        self.calls_pow = False

    @property
    def next(self) -> _Token:
        return self._tokens[-1]

    def refuse(self, token: _Token, cause: str, remedy: str = "") -> NoReturn:
        raise ExpressionError(self.text, token.position, cause, _HABITS.get(token.text, remedy))

    def test(self, depth: int) -> None:
        self.sum(depth)
        if self.next.text in COMPARISONS:
            operator = self._tokens.pop()
            self.sum(depth)
            self.steps.append(Step(operator.text))
        if self.next.text in COMPARISONS:
            remedy = "Write a < b < c as (a < b) * (b < c)."
            self.refuse(self.next, "comparisons cannot be chained", remedy)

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
            seen = repr(token.text) if token.text else "the end"
            self.refuse(token, f"expected a number, a name or a bracket, and found {seen}")
        self._tokens.pop()
        if token.kind == "number":
            if math.isinf(number := float(token.text)):
                self.refuse(token, "the number is too large")
            self.steps.append(Step("number", number))
        elif self.next.text == "(":
            self.call(token, depth)
        elif token.text in RESERVED:
            self.refuse(token, f"{token.text} needs an argument", f"Write {token.text}(...).")
        else:
            self.names.setdefault(token.text, token.position)
            self.steps.append(Step("name", token.text))

    def call(self, function: _Token, depth: int) -> None:
        if (name := function.text) not in FUNCTIONS:
            self.refuse(function, f"{name!r} is no function", suggest(name, FUNCTIONS))
        given, wanted = self.bracket(depth, commas=True), FUNCTIONS[name]
        repeats = name in ("min", "max")
        if given < wanted or (given > wanted and not repeats):
            takes = f"{wanted}{' or more' * repeats} argument{'s' * (wanted > 1)}"
            remedy = _HABITS[","] if given > wanted else ""
            self.refuse(function, f"{name} takes {takes}, and has {given}", remedy)
        self.calls_pow |= name == "pow"
        self.steps += [Step("**" if name == "pow" else name)] * (given - wanted + 1)

    def bracket(self, depth: int, commas: bool = False) -> int:
        """Read a bracket, and return how many arguments it has."""
        opening, count = self._tokens.pop(), 1
        self.test(depth + 1)
        while commas and self.next.text == ",":
            self._tokens.pop()
            self.test(depth + 1)
            count += 1
        if self.next.kind == "end":
            self.refuse(opening, "this bracket is never closed")
        self.close(")")
        return count

    def close(self, wanted: str) -> None:
        """Take what must follow a whole sum: a closing bracket, or the end."""
        if (token := self._tokens.pop()).text == wanted:
            return
        if token.text == ")":
            self.refuse(token, "this bracket was never opened")
        remedy = "" if token.kind == "other" else "Write a product with *."
        self.refuse(token, f"expected an operator, and found {token.text!r}", remedy)


@lru_cache(maxsize=2**15)
def parse(text: str) -> Expression:
    """Return an expression's steps, or raise an `ExpressionError` that points at the fault."""
    if len(text) > MAX_LENGTH:
        cause = f"it has {len(text)} characters, and the limit is {MAX_LENGTH}"
        raise ExpressionError(text, MAX_LENGTH, cause, "Shorten it.")
    parser = _Parser(text)
    parser.test(depth=0)
    parser.close("")
    newer = parser.calls_pow or any(step.kind not in _FORMAT_2_STEPS for step in parser.steps)
    return Expression(text, tuple(parser.steps), parser.names, format=3 if newer else 2)


def format_of(text: str) -> int:
    """Return the first version of the workspace format that has all of an expression's syntax."""
    try:
        return parse(text).format
    except ExpressionError:  # the checks report an expression that cannot be read
        return 2


def substitute(text: str, new: Mapping[str, Any], reserved: Collection[str] = ()) -> str:
    """Return an expression with other names, or numbers, in place of some names."""

    def replace(token: re.Match[str]) -> str:
        if token.lastgroup != "name" or token[0] not in new:
            return token[0]
        if _CALL.match(text, token.end()):
            return token[0]
        if not isinstance(value := new[token[0]], str):
            return repr(float(value)) if value > 0 else f"({float(value)!r})"
        if not (value.isascii() and value.isidentifier()) or value in (*RESERVED, *reserved):
            remedy = "Use letters, digits and _, and no name of a function or of the axis."
            cause = f"{value!r} cannot be a parameter's name in an expression"
            raise ExpressionError(text, token.start(), cause, remedy)
        return value

    return _TOKEN.sub(replace, text)
