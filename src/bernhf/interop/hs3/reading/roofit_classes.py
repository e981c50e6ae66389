"""HS3's functions and distributions as the classes of RooFit that ROOT makes of them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bernhf.arrays import Floats
from bernhf.errors import suggest
from bernhf.interop.hs3.reading.catalogue import Catalogue, names_in_formula
from bernhf.interop.hs3.reading.datasets import histogram_of
from bernhf.interop.hs3.reading.nodes import Node
from bernhf.interop.roofit.components import Component, Histogram, Variable
from bernhf.spec.locations import quoted


class _Class(NamedTuple):
    """A class, the key that holds each of its members, and the values of its other members."""

    kind: str
    keys: Mapping[str, str]
    constants: Mapping[str, float] = {}


def _same(*members: str) -> dict[str, str]:
    return {member: member for member in members}


_SERIES = {"_x": "x", "_coefList": "coefficients"}
_FORMULA = {"_formExpr": "expression"}
_WEIGHTED = {"_funcList": "samples", "_coefList": "coefficients"}
#: Readers disagree on whether 1/2 is 0, so a formula that asks is refused.
_NO_QUOTIENTS = {"truncates": 0}
_FROM_0 = {"_lowestOrder": 0}
_FUNCTIONS = {
    "generic_function": _Class("RooFormulaVar", _FORMULA, _NO_QUOTIENTS),
    "product": _Class("RooProduct", {"_compRSet": "factors"}),
    "sum": _Class("RooAddition", {"_set": "summands"}),
    "polynomial": _Class("RooPolyVar", _SERIES, _FROM_0),
    "weighted_sum": _Class("RooRealSumFunc", _WEIGHTED),
    "histogram": _Class("RooHistFunc", {"_dataHist": "data"}, {"_intOrder": 0}),
}
_ARGUS = _Class("RooArgusBG", {"m": "mass", "m0": "resonance", "c": "slope", "p": "power"})
_DISTRIBUTIONS = {
    **dict.fromkeys(
        ("gaussian_dist", "normal_dist"), _Class("RooGaussian", _same("x", "mean", "sigma"))
    ),
    **dict.fromkeys(("argus_dist", "ARGUS_dist"), _ARGUS),
    "bifurkated_gaussian_dist": _Class("RooBifurGauss", _same("x", "mean", "sigmaL", "sigmaR")),
    "crystalball_dist": _Class("RooCBShape", _same("m", "m0", "sigma", "alpha", "n")),
    "crystalball_doublesided_dist": _Class(
        "RooCrystalBall",
        {"x_": "m", "x0_": "m0"}
        | {f"{key}{side}_": f"{key}_{side}" for key in ("sigma", "alpha", "n") for side in "LR"},
    ),
    "landau_dist": _Class("RooLandau", _same("x", "mean", "sigma")),
    "gamma_dist": _Class("RooGamma", _same("x", "gamma", "beta", "mu")),
    "lognormal_dist": _Class(
        "RooLognormal", {"x": "x", "m0": "mu", "k": "sigma"}, {"_useStandardParametrization": 1}
    ),
    "uniform_dist": _Class("RooUniform", _same("x")),
    "exponential_dist": _Class("RooExponential", _same("x", "c"), {"_negateCoefficient": 1}),
    "power_sum_dist": _Class("RooPowerSum", _SERIES | {"_expList": "exponents"}),
    "polynomial_dist": _Class("RooPolynomial", _SERIES, _FROM_0),
    "legacy_exp_poly_dist": _Class("RooLegacyExpPoly", _SERIES, _FROM_0),
    "chebychev_dist": _Class("RooChebychev", _SERIES),
    "bernstein_poly_dist": _Class("RooBernstein", _SERIES),
    "generic_dist": _Class("RooGenericPdf", _FORMULA, _NO_QUOTIENTS),
    "histogram_dist": _Class("RooHistPdf", {"_dataHist": "data"}, {"_intOrder": 0}),
    "mixture_dist": _Class(
        "RooAddPdf", {"_pdfList": "summands", "_coefList": "coefficients"}, {"normalises": 1}
    ),
    "product_dist": _Class("RooProdPdf", {"_pdfList": "factors"}),
    "weighted_sum_dist": _Class("RooRealSumPdf", _WEIGHTED | {"_extended": "extended"}),
    "efficiency_product_pdf_dist": _Class("RooEffProd", {"_pdf": "pdf", "_eff": "eff"}),
    "extend_pdf": _Class("RooExtendPdf", {"_pdf": "pdf", "_n": "norm"}),
    **dict.fromkeys(
        ("binsampling", "binsampling_dist"),
        _Class("RooBinSamplingPdf", {"_pdf": "pdf", "_observable": "observable"}),
    ),
}
#: The members that list a histogram's observables, which HS3 has only as its axes.
_OBSERVABLES = ("_histObsList", "_pdfObsList", "_depList")


class FileComponent(Component):
    """What a name or a number in the file stands for. `node` may stand in for its definition."""

    def __init__(self, catalogue: Catalogue, reference: Node, node: Node | None = None) -> None:
        self._catalogue, self._reference, self.place = catalogue, reference, reference.place
        self._class = _Class("RooRealVar", {})
        if not isinstance(reference.value, str):
            self._class = _Class("RooConstVar", {}, {"_value": reference.number()})
        self.name, self.identity = str(reference.value), reference.value
        self._is_pdf = self.name in catalogue.distributions
        definition = (
            node or catalogue.distributions.get(self.name) or catalogue.functions.get(self.name)
        )
        if definition and isinstance(reference.value, str):
            self._node, self.place = definition, definition.place
            self._class = self._class_of(definition)
        self.kind = self._class.kind

    def _class_of(self, node: Node) -> _Class:
        kind = node["type"].text()
        classes, noun = (
            (_DISTRIBUTIONS, "distribution") if self._is_pdf else (_FUNCTIONS, "function")
        )
        if kind not in classes:
            node.refuse(
                f"bernhf cannot hold a {noun} of type {quoted(kind)} here",
                suggest(kind[:200], classes),
            )
        if self._is_pdf and self._catalogue.version.startswith("0.1"):
            node.refuse("before version 0.2, distributions had other conventions")
        if classes[kind].kind in ("RooAddPdf", "RooRealSumPdf"):
            node.accept("extended")  # it matters only for a channel's whole distribution
        if classes[kind].kind == "RooBinSamplingPdf":
            node.accept("epsilon")  # the precision of ROOT's integrals
        return classes[kind]

    def _member(self, member: str) -> Node | None:
        key = self._class.keys.get(member)
        return self._node[key] if key and key in self._node else None

    def _required(self, member: str) -> Node:
        return self._node[self._class.keys[member]]

    def _named(self, value: Any) -> Component:
        return FileComponent(self._catalogue, Node(value, self.place))

    @property
    def is_pdf(self) -> bool:
        """Whether it is one of the file's distributions."""
        return self._is_pdf

    def argument(self, member: str) -> Component:
        """Return what a key names."""
        return FileComponent(self._catalogue, self._required(member))

    def optional(self, member: str) -> Component | None:
        """Return what a key names, if it is there."""
        return self.argument(member) if self._member(member) else None

    def arguments(self, member: str) -> list[Component]:
        """Return what a list names. A formula's arguments are the names in it."""
        if member == "_actualVars":
            catalogue, names = self._catalogue, names_in_formula(self.text("_formExpr"))
            known = (catalogue.variables, catalogue.functions, catalogue.distributions)
            return [
                self._named(n) for n in names if n not in ("pi", "e") or any(n in k for k in known)
            ]
        if member in _OBSERVABLES:
            return [self._named(axis.name) for axis in self.histogram("_dataHist").observables]
        if member not in self._class.keys:
            return []
        listed = self._required(member)
        items = [listed] if isinstance(listed.value, str) else list(listed)
        return [FileComponent(self._catalogue, item) for item in items]

    def number(self, member: str, default: float | None = None) -> float:
        """Return a flag, or a value that the type implies."""
        if flag := self._member(member):
            return float(flag.flag())
        return self._class.constants.get(member, default or 0)

    def numbers(self, member: str) -> Floats:
        """Return a list of numbers."""
        return self._required(member).numbers()

    def text(self, member: str) -> str:
        """Return a string. HS3 has no named ranges."""
        return self._required(member).text() if member in self._class.keys else ""

    def histogram(self, member: str) -> Histogram:
        """Return a histogram's `data`."""
        return histogram_of(self._required(member))

    def variable(self) -> Variable:
        """Return a variable's start. Each analysis has its own range and constness for it."""
        if self.name not in self._catalogue.variables:
            self.refuse(f"it names {quoted(self.name)}, which has no value")
        return Variable(self._catalogue.value(self.name, 0))
