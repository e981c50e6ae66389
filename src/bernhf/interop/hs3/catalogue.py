"""The components of an HS3 file by name, and its constraints and functions in our terms."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from bernhf.errors import InputError, suggest
from bernhf.interop.hs3.nodes import Node
from bernhf.shapes.expression import MAX_DEPTH, MAX_LENGTH, parse
from bernhf.spec.locations import quoted

_WHOLE_NUMBER = re.compile(r"(?<![\w.])(?<![\d.][eE][-+])\d+(?![\w.])")
_TMATH = re.compile(r"TMath::(Exp|Log|Sqrt|Erf)\b")
_POWER = re.compile(r"\b(?:TMath::Power|pow)\s*\(")


class Constraint(NamedTuple):
    """Normal(aux; parameter, width), or Poisson(aux; parameter x width). `name` may be empty."""

    kind: str
    aux: float
    width: float
    name: str = ""


class Catalogue:
    """Looks components up. Values are those of the point `default_values`, as in ROOT."""

    def __init__(self, root: Node) -> None:
        self.distributions = root.named("distributions", "distribution")
        self.functions = root.named("functions", "function")
        self.data = root.named("data", "data")
        self.likelihoods = root.named("likelihoods", "likelihood")
        self.domains = root.named("domains", "domain")
        self.points = root.named("parameter_points", "parameter point")
        default = self.points.get("default_values")
        self.variables = default.named("parameters", "parameter") if default else {}
        self._expressions: dict[str, str] = {}

    def value(self, name: str, default: float) -> float:
        """Return a variable's value, or a default if the file gives none."""
        return self.variables[name]["value"].number() if name in self.variables else default

    def _is_constant(self, term: Node) -> bool:
        if not isinstance(term.value, str):
            return True
        variable = self.variables.get(term.value)
        return variable is not None and variable.get("const", False).flag()

    def _constant(self, term: Node) -> float:
        if not self._is_constant(term):
            term.refuse(f"{quoted(term.value)} is not a constant, as bernhf's constraints need")
        return self.value(term.value, 0) if isinstance(term.value, str) else term.number()

    def constraint(self, reference: Node, parameters: set[str]) -> tuple[str, Constraint]:
        """Return which of some parameters a distribution constrains, and how."""
        node, name = resolved(reference, self.distributions, "distribution"), reference.text()
        kind = node["type"].text()
        if kind in ("gaussian_dist", "normal_dist"):
            parameter, other = _one_of(node, [node["x"], node["mean"]], parameters)
            # ROOT makes the auxiliary datum of a systematic if the file lacks it.
            made = other.value == f"nom_{parameter}" and other.value not in self.variables
            aux = 0.0 if made else self._constant(other)
            return parameter, Constraint("gaussian", aux, self._constant(node["sigma"]), name)
        if kind != "poisson_dist":
            node.refuse(f"bernhf has Gaussian and Poisson constraints, and no {quoted(kind)}")
        mean = resolved(node["mean"], self.functions, "function")
        if mean["type"].text() == "product":
            factors = list(mean["factors"])
        else:
            steps = parse(self.expression(node["mean"].text())).steps
            factors = [Node(step.operand, mean.place) for step in steps if step.kind != "*"]
        parameter, tau = _one_of(mean, factors, parameters)
        aux = self._constant(node["x"])
        if node.get("integer", True).flag():  # ROOT then rounds the count down
            aux //= 1
        return parameter, Constraint("poisson", aux, self._constant(tau), name)

    def expression(self, name: str, depth: int = 0) -> str:
        """Return a function of variables as one of our expressions, or a variable's name."""
        if name not in self.functions:
            return name
        if name not in self._expressions:
            node = self.functions[name]
            if depth > MAX_DEPTH:
                node.refuse(f"depends on itself, or on functions nested over {MAX_DEPTH} deep")
            text = _own_expression(node)
            try:
                names = parse(text).names
            except InputError as error:
                node.refuse(f"bernhf cannot hold its expression: {error}")
            if _divides_whole_numbers(text):
                cause = "it divides two whole numbers, which ROOT rounds down and others do not"
                node.refuse(cause, "Write the number that is meant.")
            inner = {n: f"({self.expression(n, depth + 1)})" for n in names if n in self.functions}
            text = re.sub(r"(?<![\w.])\w+", lambda word: inner.get(word[0], word[0]), text)
            if len(text) > MAX_LENGTH:
                node.refuse(f"written out, it is over the limit of {MAX_LENGTH:,} characters")
            self._expressions[name] = text
        return self._expressions[name]


def resolved(reference: Node, known: dict[str, Node], noun: str) -> Node:
    """Return the component that a string names."""
    name = reference.text()
    if name not in known:
        reference.refuse(f"there is no {noun} {quoted(name)}", suggest(name[:200], known))
    return known[name]


def _one_of(node: Node, pair: list[Node], parameters: set[str]) -> tuple[str, Node]:
    """Split two terms into the name of a parameter, and the other term."""
    is_parameter = [isinstance(term.value, str) and term.value in parameters for term in pair]
    if len(pair) != 2 or sum(is_parameter) != 1:
        node.refuse("does not constrain exactly one parameter of a modifier, as bernhf needs")
    return pair[is_parameter.index(True)].value, pair[is_parameter.index(False)]


def _own_expression(function: Node) -> str:
    kind = function["type"].text()
    if kind in ("product", "sum"):
        sign, key = ("*", "factors") if kind == "product" else ("+", "summands")
        return sign.join(map(_operand, function[key]))
    if kind != "generic_function":
        remedy = "It reads 'generic_function', 'product' and 'sum'."
        function.refuse(f"bernhf has no function of type {quoted(kind)}", remedy)
    text = function["expression"].text()
    if len(text) > MAX_LENGTH:
        function.refuse(f"its expression is over the limit of {MAX_LENGTH:,} characters")
    text = _TMATH.sub(lambda match: match[1].lower(), text).replace("^", "**")
    while call := _POWER.search(text):
        text = text[: call.start()] + _as_power(text[call.end() :])
    return text


def _divides_whole_numbers(text: str) -> bool:
    """Say whether ROOT would divide as C does somewhere, so that 1/2 is 0."""
    quotients: list[bool] = []
    is_whole: dict[str, Callable[..., Any]] = defaultdict(lambda: lambda *_: False)
    is_whole |= dict.fromkeys(("+", "-", "*", "negative"), lambda *whole: all(whole))
    is_whole |= {"name": "_".__eq__, "/": lambda *whole: quotients.append(all(whole))}
    parse(_WHOLE_NUMBER.sub("_", text)).fold(is_whole)
    return any(quotients)


def _operand(term: Node) -> str:
    if not isinstance(term.value, str):
        return f"({term.number()!r})"
    if not (term.value.isascii() and term.value.isidentifier()):
        term.refuse(f"{quoted(term.value)} cannot be a name in an expression")
    return term.value


def _as_power(rest: str) -> str:
    """Turn what follows `pow(` into a power. The parser reports what is malformed."""
    depth, out = 0, "(("
    for i, character in enumerate(rest):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            return f"{out})){rest[i + 1 :]}"
        out += ")**(" if character == "," and depth == 0 else character
    return out
