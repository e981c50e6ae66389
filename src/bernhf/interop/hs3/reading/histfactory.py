"""Read `histfactory_dist`s as channels, with the meanings that ROOT gives them.

The channels first keep the file's names. Which of our types a parameter has depends on its
constraint and on all its uses, so `parameters` settles that afterwards.
"""

from dataclasses import dataclass, field

import numpy as np

from bernhf.arrays import Floats
from bernhf.interop.hs3.reading import interpolations
from bernhf.interop.hs3.reading.catalogue import Catalogue, resolved
from bernhf.interop.hs3.reading.constraints import Constraint, constraint_of
from bernhf.interop.hs3.reading.datasets import axes_of, data_of
from bernhf.interop.hs3.reading.nodes import Node
from bernhf.interop.hs3.reading.roofit_classes import FileComponent
from bernhf.interop.hs3.reading.split_formulas import joined_formulas
from bernhf.interop.roofit.channels import CLASSES
from bernhf.interop.roofit.components import Axis, Events, Histogram, Json
from bernhf.interop.roofit.observations import counted
from bernhf.interop.roofit.terms import Term, parameter, parameters_in
from bernhf.interop.roofit.translator import Parameters, Translator, placed
from bernhf.spec.locations import quoted

_ONE_PARAMETER = ("normfactor", "normsys", "histosys")
_MOST_CELLS = 2_000_000
_KINDS = {"Gauss": "gaussian", "Poisson": "poisson"}
#: What `constraint` may say in place of a distribution's name.
_TYPES = (*_KINDS, "Const")


@dataclass
class Use:
    """One modifier on one sample, and the `modifier` of ours that it becomes.

    `kind` is "normfactor", "normsys", "histosys", "bins" (a parameter for each bin), "function"
    (one of `terms`, or one for each bin) or "pdf" (the parameters of a channel of pdfs).
    """

    node: Node
    kind: str
    parameters: tuple[str, ...]
    channel: str
    terms: list[Term] = field(default_factory=list)
    label: str = ""
    nominal: Floats = field(default_factory=lambda: np.empty(0))
    errors: Floats | None = None
    modifier: Json = field(default_factory=dict)
    #: The interpolation of a systematic.
    code: int = 0


def _function_use(node: Node, channel: str, label: str, terms: list[Term]) -> Use:
    names = sorted({name for term in terms for name in parameters_in(term)})
    return Use(node, "function", tuple(names), channel, terms, label)


class ChannelReader:
    """Gathers the `uses` of modifiers, and the `constraints` that they imply."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._cells = 0
        self._translator = Translator(CLASSES, Parameters())
        self.uses: list[Use] = []
        #: Each sample, with the uses on it.
        self.samples: list[tuple[Json, list[Use]]] = []
        self.constraints: dict[str, Constraint] = {}
        #: The parameters of systematics, whatever modifiers they become.
        self.systematics: set[str] = set()
        #: Per-bin parameters that ROOT holds constant, unless the file says otherwise.
        self.held: set[str] = set()
        #: The upper bound that ROOT gives a per-bin parameter, likewise.
        self.ceilings: dict[str, float] = {}
        self.axis_names: set[str] = set()
        self.notes: list[str] = []

    def constrain(self, node: Node, name: str, constraint: Constraint) -> None:
        """Record a constraint, which is one term however often it is named."""
        if self.constraints.setdefault(name, constraint) != constraint:
            node.refuse(f"{quoted(name)} has two constraints, and bernhf holds one")

    def channel(self, node: Node, name: str, data: Node) -> tuple[Json, Json]:
        """Return a channel, whose modifiers are still to be filled in, and its observation."""
        observed = self._observed(node, data)
        axes, size = observed.observables, len(observed.counts)
        self._translator = Translator(CLASSES, self._translator.parameters, axes)
        self.axis_names.update(axis.name for axis in axes)
        first = len(self.uses)
        samples = [self._sample(s, node, name, size) for s in node.each("samples", "sample")]
        per_bin = [use for use in self.uses[first:] if use.kind == "bins" or len(use.terms) > 1]
        if len(axes) > 1 and (listed := [use for use in per_bin if use.label]):
            listed[0].node.refuse(
                "on several axes, ROOT numbers parameters and bins in different orders"
            )
        self._staterror(node, [use for use in per_bin if use.errors is not None])
        channel = {"name": name, "samples": samples}
        keys = {"axes": observed.axes} if len(axes) < 3 else {}
        return channel | keys, {"name": name, "data": observed.counts.tolist()}

    def _observed(self, node: Node, data: Node) -> Histogram:
        """Return the data in the model's bins. ROOT writes those on several axes as entries."""
        observed = data_of(data, node)
        axes = axes_of(node, len(observed.counts) if isinstance(observed, Histogram) else None)
        if isinstance(observed, Histogram):
            if len(axes) != len(observed.observables) or not all(
                map(Axis.has_bins_of, axes, observed.observables)
            ):
                data.refuse(f"its axes are not those of {node.place}")
            return Histogram(axes, observed.counts, observed.variances)
        columns = {a.name: x for a, x in zip(observed.observables, observed.values, strict=True)}
        if columns.keys() != {axis.name for axis in axes}:
            data.refuse(f"its axes are not those of {node.place}")
        with placed(data.place):
            return counted(
                Events(axes, tuple(columns[a.name] for a in axes), observed.weights), axes
            )

    def _sample(self, node: Node, distribution: Node, channel: str, size: int) -> Json:
        node["data"].accept("errors")  # only a staterror reads them
        nominal = node["data"]["contents"].numbers(size)
        listed = list(node.each("modifiers", "modifier"))
        # A per-bin modifier need not list its parameters, so a small file can imply very many.
        self._cells += size * sum(m["type"].text() not in _ONE_PARAMETER for m in listed)
        if self._cells > _MOST_CELLS:
            node.refuse(f"the per-bin modifiers so far have over {_MOST_CELLS:,} bins in all")
        uses = []
        for name, formula, pieces in joined_formulas(self._catalogue, listed):
            listed = [m for m in listed if m.get("name", "").text() not in pieces]
            uses.append(
                _function_use(formula, channel, name, [self._term(Node(pieces[0]), formula)])
            )
            text = formula["expression"].text()
            self.notes.append(f"ROOT has split the formula {quoted(name)}. It is read as {text}.")
        uses += [self._use(m, node, distribution, channel, nominal) for m in listed]
        sample = {"name": node["name"].text(), "data": nominal.tolist()}
        uses = _with_other_interpolations(sample, uses)
        self.uses += uses
        self.samples.append((sample, uses))
        sample["modifiers"] = [use.modifier for use in uses]
        return sample

    def _term(self, reference: Node, definition: Node | None = None) -> Term:
        term = self._translator.term(FileComponent(self._catalogue, reference, definition))
        if term.axes:
            (definition or reference).refuse("depends on an observable, which bernhf cannot hold")
        return term

    def _use(
        self, node: Node, sample: Node, distribution: Node, channel: str, nominal: Floats
    ) -> Use:
        kind = node["type"].text()
        name = node.get("name", "").text() or node.get("parameter", "").text()
        if kind in ("normsys", "histosys"):
            return self._systematic(node, name, distribution, channel, len(nominal))
        if kind == "staterror":
            names = _members(node, f"stat_{channel}", len(nominal))
            # ROOT takes a histogram without errors for one of unweighted events.
            errors = sample["data"].get("errors", np.sqrt(np.abs(nominal)).tolist())
            label, sizes = f"staterror_{channel}", np.abs(errors.numbers(len(nominal)))
            return Use(node, "bins", names, channel, label=label, nominal=nominal, errors=sizes)
        if kind == "custom":
            function = resolved(node["name"], self._catalogue.functions, "function")
            if function["type"].text() == "step":
                function.accept("variables", "axes")  # it has a parameter for each bin
                return self._free_bins(function, name, channel, nominal)
        if kind in ("normfactor", "custom"):
            return self._factor(node, name, channel)
        if kind not in ("shapesys", "shapefactor"):
            node.refuse(f"bernhf has no modifier of type {quoted(kind)}")
        use = self._free_bins(node, name, channel, nominal)
        stated = _stated_types(node)
        if self._listed_constraints(node, use.parameters):
            node.get("data", {}).accept("vals")  # the listed distributions have the widths
        elif kind == "shapesys" or stated:
            if use.kind != "bins":
                node.refuse("it constrains functions, and bernhf constrains parameters")
            widths = node["data"]["vals"].numbers(len(nominal))
            self._gammas(use, _agreed(stated), widths)
        elif "data" in node and node["data"]["vals"].numbers(len(nominal)).any():
            node.refuse("it has uncertainties, but no constraint", "Give its 'constraint_type'.")
        return use

    def _free_bins(self, node: Node, name: str, channel: str, nominal: Floats) -> Use:
        names = _members(node, name, len(nominal))
        if len(set(names)) == len(names) and self._catalogue.functions.keys().isdisjoint(names):
            return Use(node, "bins", names, channel, label=name, nominal=nominal)
        terms = [self._term(Node(member, node.place)) for member in names]
        return _function_use(node, channel, name, terms)

    def _listed_constraints(self, node: Node, parameters: tuple[str, ...]) -> bool:
        """Record the distributions that a modifier names. Say whether it names or denies any."""
        references = []
        if "constraints" in node:
            references = list(node["constraints"])
            if len(references) != len(parameters):
                node["constraints"].refuse("must have one entry for each parameter")
        elif "constraint_name" in node or _names_a_distribution(node):
            references = [node["constraint_name" if "constraint_name" in node else "constraint"]]
            if len(parameters) > 1:
                references[0].refuse("is one constraint for several parameters")
        for reference, name in zip(references, parameters, strict=False):
            if reference.value is not None:
                self.constrain(node, *constraint_of(self._catalogue, reference, {name}))
        if references:
            _stated_types(node)  # the distributions say it again, and they decide
        return bool(references)

    def _factor(self, node: Node, name: str, channel: str) -> Use:
        if (stated := _parameter(node, name)) != name and "parameters" not in node:
            cause = "ROOT takes the parameter from 'name', and other readers from 'parameter'"
            node.refuse(cause, "Make them the same.")
        if not self._listed_constraints(node, (stated,)) and _stated_types(node):
            node.refuse("its constraint has no width", "Name a Gaussian in 'constraint_name'.")
        if stated not in self._catalogue.functions:
            return Use(node, "normfactor", (stated,), channel)
        return _function_use(node, channel, name, [self._term(Node(stated, node.place))])

    def _systematic(
        self, node: Node, name: str, distribution: Node, channel: str, size: int
    ) -> Use:
        kind, data = node["type"].text(), node["data"]
        pull = _parameter(node, f"alpha_{name}")
        if pull in self._catalogue.functions:
            node.refuse(f"its parameter {quoted(pull)} is a function")
        stated = [part["interpolation"] for part in (node, data) if "interpolation" in part]
        default = distribution.get("default_interpolation", None)
        codes = {interpolations.code_of(code, kind) for code in stated}
        if default.value is not None and not stated:
            codes = {interpolations.code_of(default, kind)}
        if len(codes) > 1:
            node.refuse("it states two interpolations")
        if not self._listed_constraints(node, (pull,)):
            if any(stated_type.text() != "Gauss" for stated_type in _stated_types(node)):
                node.refuse(f"bernhf's {kind} has a Gaussian constraint alone")
            aux = self._catalogue.value(f"nom_{pull}", 0)
            self.constrain(node, pull, Constraint("gaussian", aux, 1, f"{pull}Constraint"))
        self.systematics.add(pull)
        ends: Json = {}
        for side in ("lo", "hi"):
            if kind == "normsys":
                ends[side] = data[side].number()
            else:
                data[side].accept("errors")
                ends[f"{side}_data"] = data[side]["contents"].numbers(size).tolist()
        code = codes.pop() if codes else interpolations.OURS[kind]
        return Use(node, kind, (pull,), channel, modifier={"type": kind, "data": ends}, code=code)

    def _gammas(self, use: Use, kind: Node, relative: Floats, threshold: float = 0) -> None:
        """Constrain each bin's parameter. One with no uncertainty has no constraint."""
        if kind.text() == "Const":
            self.held.update(use.parameters)
            return
        if kind.text() not in _KINDS:
            kind.refuse(
                f"bernhf has Gaussian and Poisson constraints, and no {quoted(kind.text())}"
            )
        for name, sigma in zip(use.parameters, relative.tolist(), strict=True):
            if sigma <= 0 or sigma < threshold:
                self.held.add(name)
            if sigma > 0:
                self.ceilings[name] = 1 + 5 * sigma
                poisson = kind.text() == "Poisson"
                width = max(sigma, 1e-100) ** -2 if poisson else sigma
                aux = self._catalogue.value(f"nom_{name}", width if poisson else 1)
                self.constrain(use.node, name, Constraint(_KINDS[kind.text()], aux, width))

    def _staterror(self, channel: Node, uses: list[Use]) -> None:
        """ROOT has one for each channel, and takes its parameters from the first sample."""
        settings = channel.get("staterror", {})
        threshold = settings.get("relThreshold", 0).number()
        stated = [
            kind for node in (*(u.node for u in uses), settings) for kind in _stated_types(node)
        ]
        channel.accept("default_interpolation")  # of no effect if there is no systematic
        for use in uses:
            if use.parameters != uses[0].parameters:
                use.node.refuse("ROOT has one staterror in a channel, and this is a second")
        if not uses or [use for use in uses if self._listed_constraints(use.node, use.parameters)]:
            return
        total = np.sum([use.nominal for use in uses], axis=0)
        errors = np.linalg.norm(np.array([use.errors for use in uses]), axis=0)
        relative = np.divide(errors, total, out=np.zeros(len(total)), where=total > 0)
        self._gammas(uses[0], _agreed(stated), relative, threshold)


def _names_a_distribution(node: Node) -> bool:
    """`constraint` holds a type or, in newer files, the name of a distribution."""
    return "constraint" in node and node["constraint"].text() not in _TYPES


def _stated_types(node: Node) -> list[Node]:
    keys = ["constraint_type"] if _names_a_distribution(node) else ["constraint_type", "constraint"]
    return [node[key] for key in keys if key in node]


def _agreed(stated: list[Node]) -> Node:
    """Return the type of a per-bin constraint, which ROOT takes for Poisson if none is stated."""
    for kind in stated[1:]:
        if kind.text() != stated[0].text():
            kind.refuse(f"is not the {quoted(stated[0].text())} of {stated[0].place}")
    return stated[0] if stated else Node("Poisson")


def _parameter(node: Node, default: str) -> str:
    """Return the parameter of a modifier that has one. Version 0.3 gives it in a list."""
    if "parameters" not in node:
        return node.get("parameter", default).text()
    names = [item.text() for item in node["parameters"]]
    if len(names) != 1 or node.get("parameter", names[0]).text() != names[0]:
        node["parameters"].refuse("must name the modifier's one parameter")
    return names[0]


def _members(node: Node, stem: str, size: int) -> tuple[str, ...]:
    if "parameters" not in node:
        return tuple(f"gamma_{stem}_bin_{i}" for i in range(size))
    names = tuple(item.text() for item in node["parameters"])
    if len(names) != size:
        node["parameters"].refuse(f"must be {size:,} names, one for each bin")
    return names


def _with_other_interpolations(sample: Json, uses: list[Use]) -> list[Use]:
    """Write a sample's normsys, or its histosys, as expressions if one interpolates unlike ours."""
    for kind, ours in interpolations.OURS.items():
        systematics = [use for use in uses if use.kind == kind]
        if all(use.code == ours for use in systematics):
            continue
        nominal = [1.0] if kind == "normsys" else sample["data"]
        rows = [
            (
                u,
                parameter(u.parameters[0], 0),
                np.reshape(list(u.modifier["data"].values()), (2, -1)),
            )
            for u in systematics
        ]
        terms = []
        for i, level in enumerate(nominal):
            variations = (
                interpolations.Variation(use.node, use.code, pull, *ends[:, i].tolist())
                for use, pull, ends in rows
            )
            terms.append(
                interpolations.interpolated(level, variations) / (level if level > 0 else 1)
            )
        if kind == "histosys":
            sample["data"] = [level if level > 0 else 1.0 for level in nominal]
        names = tuple(use.parameters[0] for use in systematics)
        first = systematics[0]
        uses = [
            *(use for use in uses if use.kind != kind),
            Use(first.node, "function", names, first.channel, terms),
        ]
    return uses
