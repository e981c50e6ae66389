"""Read `histfactory_dist`s as channels, with the meanings that ROOT gives them.

The channels first keep the file's names. Which of our types a parameter has depends on its
constraint and on all its uses, so `parameters` settles that afterwards.
"""

from dataclasses import dataclass, field
from math import prod

import numpy as np

from bernhf.arrays import Floats
from bernhf.interop.hs3.catalogue import Catalogue, Constraint, resolved
from bernhf.interop.hs3.components import Json
from bernhf.interop.hs3.nodes import Node
from bernhf.shapes.expression import parse
from bernhf.spec.locations import quoted

#: ROOT's codes and pyhf's names for our interpolations. For a normsys, 4 and 5 are the same.
_INTERPOLATIONS = {"normsys": (4, 5, "code4"), "histosys": (4, "code4p")}
_ONE_PARAMETER = ("normfactor", "normsys", "histosys")
_MOST_CELLS = 2_000_000
_KINDS = {"Gauss": "gaussian", "Poisson": "poisson"}


@dataclass
class Use:
    """One modifier on one sample, and the `modifier` of ours that it becomes.

    `kind` is "factor", "normsys", "histosys" or "bins". A factor's expression is in `text`.
    """

    node: Node
    kind: str
    parameters: tuple[str, ...]
    channel: str
    text: str = ""
    label: str = ""
    nominal: Floats = field(default_factory=lambda: np.empty(0))
    errors: Floats | None = None
    modifier: Json = field(default_factory=dict)


class ChannelReader:
    """Gathers the `uses` of modifiers, and the `constraints` that they imply."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._cells = 0
        self.uses: list[Use] = []
        self.constraints: dict[str, Constraint] = {}
        #: Per-bin parameters that ROOT holds constant, unless the file says otherwise.
        self.held: set[str] = set()
        #: The upper bound that ROOT gives a per-bin parameter, likewise.
        self.ceilings: dict[str, float] = {}

    def constrain(self, node: Node, parameter: str, constraint: Constraint) -> None:
        """Record a constraint, which is one term however often it is named."""
        if self.constraints.setdefault(parameter, constraint) != constraint:
            node.refuse(f"{quoted(parameter)} has two constraints, and bernhf holds one")

    def channel(self, node: Node, data: Node) -> tuple[Json, Json]:
        """Return a channel, whose modifiers are still to be filled in, and its observation."""
        if (kind := node["type"].text()) != "histfactory_dist":
            remedy = "It reads 'histfactory_dist', and its own exports as they were written."
            node.refuse(f"bernhf cannot hold a {quoted(kind)} exactly", remedy)
        if (kind := data["type"].text()) != "binned":
            data.refuse(f"a histfactory_dist needs 'binned' data, and these are {quoted(kind)}")
        counts = data["contents"].numbers()
        axes = _axes(node, len(counts))
        if "axes" in data and not _same(axes, _axes(data, len(counts))):
            data.refuse(f"its axes are not those of {node.place}")
        name = node["name"].text().removeprefix("model_") or node["name"].text()
        first, nodes = len(self.uses), list(node.each("samples", "sample"))
        samples = [self._sample(sample, name, len(counts)) for sample in nodes]
        own = [use for use in self.uses[first:] if use.kind == "bins"]
        if own and len(axes) > 1:
            own[0].node.refuse(
                "on several axes, ROOT numbers parameters and bins in different orders"
            )
        self._staterror(node, [use for use in own if use.errors is not None])
        channel = {"name": name, "samples": samples} | ({"axes": axes} if len(axes) < 3 else {})
        return channel, {"name": name, "data": counts.tolist()}

    def _sample(self, node: Node, channel: str, size: int) -> Json:
        nominal = node["data"]["contents"].numbers(size)
        listed = list(node.each("modifiers", "modifier"))
        # A per-bin modifier need not list its parameters, so a small file can imply very many.
        self._cells += size * sum(m["type"].text() not in _ONE_PARAMETER for m in listed)
        if self._cells > _MOST_CELLS:
            node.refuse(f"the per-bin modifiers so far have over {_MOST_CELLS:,} bins in all")
        uses = [self._use(modifier, node, channel, nominal) for modifier in listed]
        self.uses += uses
        modifiers = [use.modifier for use in uses]
        return {"name": node["name"].text(), "data": nominal.tolist(), "modifiers": modifiers}

    def _use(self, node: Node, sample: Node, channel: str, nominal: Floats) -> Use:
        kind = node["type"].text()
        name = node.get("name", node.get("parameter", "").value).text()
        if kind in ("normsys", "histosys"):
            return self._systematic(node, name, channel, len(nominal))
        if kind == "staterror":
            names = _members(node, f"stat_{channel}", len(nominal))
            # ROOT takes a histogram without errors for one of unweighted events.
            errors = sample["data"].get("errors", np.sqrt(np.abs(nominal)).tolist())
            label, sizes = f"staterror_{channel}", np.abs(errors.numbers(len(nominal)))
            return Use(node, "bins", names, channel, label=label, nominal=nominal, errors=sizes)
        if kind == "custom":
            function = resolved(node["name"], self._catalogue.functions, "function")
            if function["type"].text() == "step":
                return self._free_bins(function, name, channel, nominal)
        if kind in ("normfactor", "custom"):
            return self._factor(node, name, channel)
        if kind not in ("shapesys", "shapefactor"):
            node.refuse(f"bernhf has no modifier of type {quoted(kind)}")
        use = self._free_bins(node, name, channel, nominal)
        if kind == "shapesys":
            constraint = node.get("constraint_type", node.get("constraint", "Poisson").value)
            self._gammas(use, constraint, node["data"]["vals"].numbers(len(nominal)))
        return use

    def _free_bins(self, node: Node, name: str, channel: str, nominal: Floats) -> Use:
        names = _members(node, name, len(nominal))
        if function := next((n for n in names if n in self._catalogue.functions), None):
            node.refuse(f"bernhf cannot hold the function {quoted(function)} in one bin")
        return Use(node, "bins", names, channel, label=name, nominal=nominal)

    def _named_constraint(self, node: Node, parameter: str) -> None:
        self.constrain(node, *self._catalogue.constraint(node["constraint_name"], {parameter}))

    def _factor(self, node: Node, name: str, channel: str) -> Use:
        if node.get("parameter", name).text() != name:
            cause = "ROOT takes the parameter from 'name', and other readers from 'parameter'"
            node.refuse(cause, "Make them the same.")
        if "constraint_name" in node:
            self._named_constraint(node, name)
        elif "constraint_type" in node or "constraint" in node:
            node.refuse("its constraint has no width", "Name a Gaussian in 'constraint_name'.")
        if name not in self._catalogue.functions:
            return Use(node, "factor", (name,), channel)
        text = self._catalogue.expression(name)
        names = tuple(parse(text).names)
        return Use(node, "factor", names, channel, text=text, label=name)

    def _systematic(self, node: Node, name: str, channel: str, size: int) -> Use:
        kind, data = node["type"].text(), node["data"]
        parameter = node.get("parameter", f"alpha_{name}").text()
        if parameter in self._catalogue.functions:
            node.refuse(f"its parameter {quoted(parameter)} is a function")
        for code in (own["interpolation"] for own in (node, data) if "interpolation" in own):
            if code.value not in _INTERPOLATIONS[kind]:
                code.refuse(f"bernhf interpolates a {kind} by ROOT's code 4 alone")
        if "constraint_name" in node:
            self._named_constraint(node, parameter)
        elif node.get("constraint_type", node.get("constraint", "Gauss").value).text() == "Gauss":
            aux = self._catalogue.value(f"nom_{parameter}", 0)
            self.constrain(
                node, parameter, Constraint("gaussian", aux, 1, f"{parameter}Constraint")
            )
        else:
            node.refuse(f"bernhf's {kind} has a Gaussian constraint alone")
        if kind == "normsys":
            own: Json = {side: data[side].number() for side in ("lo", "hi")}
        else:
            own = {f"{s}_data": data[s]["contents"].numbers(size).tolist() for s in ("lo", "hi")}
        return Use(node, kind, (parameter,), channel, modifier={"type": kind, "data": own})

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
        if not uses:
            return
        first, settings = uses[0], channel.get("staterror", {})
        kind = first.node.get("constraint_type", settings.get("constraint_type", "Poisson").value)
        for use in uses:
            if use.parameters != first.parameters:
                use.node.refuse("ROOT has one staterror in a channel, and this is a second")
            for stated in (use.node, settings):
                for key in (key for key in ("constraint", "constraint_type") if key in stated):
                    if stated[key].text() != kind.text():
                        cause = f"is not the {quoted(kind.text())} that ROOT takes here"
                        stated[key].refuse(
                            cause, "Give each staterror the 'constraint_type' meant."
                        )
        total = np.sum([use.nominal for use in uses], axis=0)
        errors = np.linalg.norm(np.array([use.errors for use in uses]), axis=0)
        relative = np.divide(errors, total, out=np.zeros(len(total)), where=total > 0)
        self._gammas(first, kind, relative, settings.get("relThreshold", 0).number())


def _members(node: Node, stem: str, size: int) -> tuple[str, ...]:
    if "parameters" not in node:
        return tuple(f"gamma_{stem}_bin_{i}" for i in range(size))
    names = tuple(item.text() for item in node["parameters"])
    if not len(names) == len(set(names)) == size:
        node["parameters"].refuse(f"must be {size:,} different names, one for each bin")
    return names


def _axes(node: Node, size: int) -> list[Json]:
    found = []
    for axis in node.each("axes", "axis"):
        if "edges" in axis:
            edges = axis["edges"].numbers()
        elif not 1 <= (count := axis["nbins"].number()) <= size or count % 1:
            axis["nbins"].refuse(f"does not fit the {size:,} counts of the data")
        else:
            edges = np.linspace(axis["min"].number(), axis["max"].number(), int(count) + 1)
        found.append({"name": axis["name"].text(), "edges": edges.tolist()})
        if prod(len(own["edges"]) - 1 for own in found) > size:
            break
    if not found or not size or prod(len(axis["edges"]) - 1 for axis in found) != size:
        node.refuse(f"its axes do not have the {size:,} bins of the data")
    return found


def _same(axes: list[Json], others: list[Json]) -> bool:
    return len(axes) == len(others) and all(
        len(a["edges"]) == len(b["edges"]) and np.allclose(a["edges"], b["edges"], atol=0)
        for a, b in zip(axes, others, strict=True)
    )
