"""The distributions that constrain a parameter."""

from collections.abc import Container
from typing import NamedTuple

from bernhf.interop.hs3.reading.catalogue import Catalogue, resolved
from bernhf.interop.hs3.reading.nodes import Node
from bernhf.interop.hs3.reading.roofit_classes import FileComponent
from bernhf.interop.roofit.channels import CLASSES
from bernhf.interop.roofit.terms import Term, parts_of
from bernhf.interop.roofit.translator import Parameters, Translator
from bernhf.spec.locations import quoted


class Constraint(NamedTuple):
    """Normal(aux; parameter, width), or Poisson(aux; parameter x width). `name` may be empty."""

    kind: str
    aux: float
    width: float
    name: str = ""


def constraint_of(
    catalogue: Catalogue, reference: Node, parameters: Container[str]
) -> tuple[str, Constraint]:
    """Return which of some parameters a distribution constrains, and how."""
    node, name = resolved(reference, catalogue.distributions, "distribution"), reference.text()
    kind = node["type"].text()
    if kind in ("gaussian_dist", "normal_dist"):
        parameter, other = _one_of(node, [node["x"], node["mean"]], parameters)
        # ROOT makes the auxiliary datum of a systematic if the file lacks it.
        is_made = other.value == f"nom_{parameter}" and other.value not in catalogue.variables
        aux = 0.0 if is_made else catalogue.constant(other)
        return parameter, Constraint("gaussian", aux, catalogue.constant(node["sigma"]), name)
    if kind != "poisson_dist":
        node.refuse(f"bernhf has Gaussian and Poisson constraints, and no {quoted(kind)}")
    parameter, tau = _one_of(node, _factors(catalogue, node["mean"]), parameters)
    aux = catalogue.constant(node["x"])
    if node.get("integer", True).flag():  # ROOT then rounds the count down
        aux //= 1
    return parameter, Constraint("poisson", aux, catalogue.constant(tau), name)


def _factors(catalogue: Catalogue, mean: Node) -> list[Node]:
    """Return the two factors of a Poisson mean, as names or numbers."""
    function = catalogue.functions.get(mean.text())
    if function is None:
        return [mean, Node(1.0)]
    if function["type"].text() == "product":
        return list(function["factors"])
    term = Translator(CLASSES, Parameters()).term(FileComponent(catalogue, mean))
    factors: list[Term] = parts_of(term, "*", 2) or []
    return [
        Node(f.value if f.is_number else f.detail, function.place)
        for f in factors
        if not f.operands
    ]


def _one_of(node: Node, pair: list[Node], parameters: Container[str]) -> tuple[str, Node]:
    """Split two terms into the name of a parameter, and the other term."""
    is_parameter = [isinstance(term.value, str) and term.value in parameters for term in pair]
    if len(pair) != 2 or sum(is_parameter) != 1:
        node.refuse("does not constrain exactly one parameter of the model, as bernhf needs")
    return pair[is_parameter.index(True)].value, pair[is_parameter.index(False)]
