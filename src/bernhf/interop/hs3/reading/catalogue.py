"""The components of an HS3 file by name, and the values of its variables."""

import re
from collections.abc import Collection, Iterator

from bernhf.errors import suggest
from bernhf.interop.hs3.reading.nodes import Node
from bernhf.spec.locations import quoted

#: The versions of the standard whose keys are known. ROOT 6.30 wrote 0.1.90 for its draft of 0.2.
_VERSIONS = re.compile(r"0\.1\.90|0\.[23](\.\d+)?")
#: What ROOT notes of a variable besides its value, range and constness: its errors and its bins.
_OF_NO_EFFECT = ("err", "relErr", "nbins", "edges")
#: A name in a formula. It is neither part of a number nor a function.
_NAME = re.compile(r"(?<![\w.:])[A-Za-z_]\w*+(?!\s*\(|::)", re.ASCII)


class Catalogue:
    """Looks components up. Values are those of the point `default_values`, as in ROOT."""

    def __init__(self, root: Node) -> None:
        root.accept("metadata", "misc")
        # Neither of these can hold anything of the likelihood, so they may have any keys.
        metadata, misc = (Node(root.value.get(key) or {}, key) for key in ("metadata", "misc"))
        version = metadata.get("hs3_version", "0.2")
        self.version = str(version.value)
        if not _VERSIONS.fullmatch(self.version):
            version.refuse(f"bernhf reads versions 0.2 and 0.3, and not {quoted(self.version)}")
        self.distributions = root.named("distributions", "distribution")
        self.functions = root.named("functions", "function")
        self.data = root.named("data", "data")
        self.likelihoods = root.named("likelihoods", "likelihood")
        self.domains = root.named("domains", "domain")
        self.points = root.named("parameter_points", "parameter point")
        default = self.points.get("default_values")
        self.variables = variables_of(default) if default else {}
        self._attributes = misc.get("ROOT_internal", {}).get("attributes", {})

    def value(self, name: str, default: float) -> float:
        """Return a variable's value, or a default if the file gives none."""
        return self.variables[name]["value"].number() if name in self.variables else default

    def is_constant(self, name: str, variable: Node | None = None) -> bool:
        """Say whether a variable is constant, at some point or by default. ROOT may tag it so."""
        variable = variable or self.variables.get(name)
        if variable and variable.get("const", False).flag():
            return True
        tags = self._attributes.get(name, {}).get("tags", [])
        return variable is self.variables.get(name) and any(t.value == "Constant" for t in tags)

    def constant(self, term: Node) -> float:
        """Return the value of a number, or of the name of a constant."""
        if not isinstance(term.value, str):
            return term.number()
        if term.value not in self.variables or not self.is_constant(term.value):
            term.refuse(f"{quoted(term.value)} is not a constant, as bernhf's constraints need")
        return self.value(term.value, 0)

    def depends_on(self, name: str, variables: Collection[str]) -> bool:
        """Say whether a component names one of some variables, directly or through others."""
        seen, waiting = {name}, [name]
        while waiting:
            if (name := waiting.pop()) in variables:
                return True
            node = self.distributions.get(name) or self.functions.get(name)
            new = set(_references(node.value)) - seen if node else set()
            seen |= new
            waiting += new
        return False


def _references(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "expression" and isinstance(item, str):
                yield from names_in_formula(item)
            elif key != "type":
                yield from _references(item)


def names_in_formula(text: str) -> list[str]:
    """Return the names in a formula, each once."""
    return list(dict.fromkeys(_NAME.findall(text)))


def variables_of(point: Node) -> dict[str, Node]:
    """Return the variables of a parameter point, by name."""
    variables = point.named("parameters", "parameter")
    for variable in variables.values():
        variable.accept("value", "const", "min", "max", *_OF_NO_EFFECT)
    return variables


def resolved(reference: Node, known: dict[str, Node], noun: str) -> Node:
    """Return the component that a string names."""
    name = reference.text()
    if name not in known:
        reference.refuse(f"there is no {noun} {quoted(name)}", suggest(name[:200], known))
    return known[name]
