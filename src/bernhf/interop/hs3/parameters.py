"""Give the parameters of an HS3 model our types and names, and each analysis its settings."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bernhf.compiler.naming import Namer
from bernhf.interop.hs3.catalogue import Catalogue, Constraint, resolved
from bernhf.interop.hs3.components import Json
from bernhf.interop.hs3.histfactory import ChannelReader, Use
from bernhf.interop.hs3.nodes import Node
from bernhf.shapes.expression import substitute
from bernhf.spec.locations import quoted

#: Stands for an open end of a domain, since our bounds are finite. It is ROOT's own infinity.
_OPEN = 1e30
#: ROOT's start and bounds for a parameter that the file does not describe.
_DEFAULTS: dict[str, tuple[float, float, float]] = {
    "factor": (1, -3, 5),
    "systematic": (0, -5, 5),
    "bins": (1, 0, 1000),
}


@dataclass(frozen=True)
class _Set:
    """The file's parameters `members`, under our `name`, with the settings of their constraints."""

    name: str
    role: str
    members: tuple[str, ...]
    constraint: Json


class ImportedParameters:
    """Fills in the modifier of each use. `names` takes the file's names to ours."""

    def __init__(self, catalogue: Catalogue, reader: ChannelReader) -> None:
        self._catalogue, self._reader = catalogue, reader
        self._sets: list[_Set] = []
        self.names: dict[str, str] = {}
        scalars: dict[str, list[Use]] = defaultdict(list)
        per_bin: dict[tuple[str, ...], list[Use]] = defaultdict(list)
        for use in reader.uses:
            if use.kind == "bins":
                per_bin[use.parameters].append(use)
            else:
                for name in use.parameters:
                    scalars[name].append(use)
        self._free_name = Namer([*scalars, "lumi"])
        self._lumi: str | None = None
        for name, uses in scalars.items():
            self._scalar(name, uses, scalars)
        for members, uses in per_bin.items():
            self._per_bin(members, uses)
        for use in reader.uses:
            if use.kind == "factor":
                self._factor(use)
            elif use.kind != "bins":
                use.modifier["name"] = self.names[use.parameters[0]]

    def _scalar(self, theirs: str, uses: list[Use], scalars: dict[str, list[Use]]) -> None:
        constraint, node = self._reader.constraints.get(theirs), uses[0].node
        name, role, settings = theirs, "factor", {}
        if theirs not in self._catalogue.variables and all(use.text for use in uses):
            node.refuse(f"its function names {quoted(theirs)}, which has no value")
        if constraint and constraint.kind != "gaussian":
            node.refuse(
                f"{quoted(theirs)} has a Poisson constraint, which needs a per-bin modifier"
            )
        if constraint and any(use.kind != "factor" for use in uses):
            if constraint.width != 1:
                node.refuse(f"the constraint of {quoted(theirs)} has a width other than 1")
            role, settings = "systematic", {"auxdata": [constraint.aux]} if constraint.aux else {}
            short = theirs.removeprefix("alpha_")  # as `pyhf xml2json` has it
            if short != theirs and short and not any(use.text for use in uses):
                name = theirs if short in scalars else self._free_name(short, theirs)
        elif constraint:
            settings = {"auxdata": [constraint.aux], "sigmas": [constraint.width]}
            if theirs == "lumi" or (theirs == "Lumi" and "lumi" not in scalars):
                name, self._lumi = "lumi", theirs
        self.names[theirs] = name
        self._sets.append(_Set(name, role, (theirs,), settings))

    def _factor(self, use: Use) -> None:
        theirs = use.parameters[0] if not use.text else ""
        if theirs and theirs == self._lumi:
            use.modifier |= {"name": "lumi", "type": "lumi", "data": None}
        elif theirs and theirs not in self._reader.constraints:
            use.modifier |= {"name": theirs, "type": "normfactor", "data": None}
        else:  # only the parameter of an expression can have any Gaussian constraint
            text = use.text or theirs
            if not (use.text or (theirs.isascii() and theirs.isidentifier())):
                use.node.refuse("with a constraint, its name must be letters, digits and _")
            text = substitute(text, {name: self.names[name] for name in use.parameters})
            name = self._free_name(use.label or f"{theirs}_factor", "function")
            use.modifier |= {"name": name, "type": "factor", "data": {"expr": text}}

    def _per_bin(self, members: tuple[str, ...], uses: list[Use]) -> None:
        node, name = uses[0].node, self._free_name(uses[0].label or members[0], members[0])
        if shared := next((member for member in members if member in self.names), None):
            node.refuse(f"{quoted(shared)} is also in another modifier, or in another bin")
        self.names |= {member: f"{name}[{i}]" for i, member in enumerate(members)}
        found = [self._reader.constraints.get(member) for member in members]
        kinds = {constraint.kind for constraint in found if constraint}
        if not kinds:
            self._sets.append(_Set(name, "bins", members, {}))
            for use in uses:
                use.modifier |= {"name": name, "type": "shapefactor", "data": None}
            return
        if len(kinds) > 1:
            node.refuse("its bins mix Gaussian and Poisson constraints")
        if len({use.channel for use in uses}) > 1:
            node.refuse("its constrained parameters are shared between channels")
        # A bin with no constraint must be constant, and any constraint on it is then a constant.
        constraints = [own or Constraint("", 1, 1) for own in found]
        aux, widths = [own.aux for own in constraints], [own.width for own in constraints]
        poisson = "poisson" in kinds
        kind = "shapesys" if poisson and len(uses) == 1 and uses[0].errors is None else "staterror"
        settings: Json = {"auxdata": aux, "factors" if poisson else "sigmas": widths}
        if poisson and kind == "staterror":
            settings["constraint"] = "poisson"
        self._sets.append(_Set(name, "bins", members, settings))
        relative = np.abs(widths) ** (-0.5 if poisson else 1) * [own is not None for own in found]
        total = np.sum([use.nominal for use in uses], axis=0)
        for use in uses:
            share = np.sqrt(np.abs(use.nominal * total))
            errors = relative * share if use.errors is None else use.errors
            data = np.where(total > 0, errors, 0).tolist()
            use.modifier |= {"name": name, "type": kind, "data": data}

    def measurement(self, analysis: Node) -> Json:
        """Return an analysis as a measurement. The first parameter of interest is its POI."""
        catalogue = self._catalogue
        values = dict(catalogue.variables)
        ranges: dict[str, Node] = {}
        if "init" in analysis:
            point = resolved(analysis["init"], catalogue.points, "parameter point")
            values |= point.named("parameters", "parameter")
        if "prior" in analysis:
            analysis["prior"].refuse("bernhf has no priors")
        listed = analysis.get(
            "domains", [analysis["domain"].text()] if "domain" in analysis else []
        )
        domains = (
            [catalogue.domains["default_domain"]] if "default_domain" in catalogue.domains else []
        )
        for domain in [*domains, *(resolved(name, catalogue.domains, "domain") for name in listed)]:
            if domain["type"].text() != "product_domain":
                domain.refuse("bernhf reads a 'product_domain' alone")
            ranges |= domain.named("axes", "axis")
        pois = [poi.text() for poi in analysis.get("parameters_of_interest", [])]
        settings = [self._setting(own, values, ranges) for own in self._sets]
        poi = self.names.get(pois[0], pois[0]) if pois else ""
        return {"name": analysis["name"].text(), "config": {"poi": poi, "parameters": settings}}

    def _states(
        self, own: _Set, values: dict[str, Node], ranges: dict[str, Node]
    ) -> Iterator[tuple[float, list[float], bool]]:
        """Yield each member's start, its bounds, and whether it is constant."""
        for name in own.members:
            start, lo, hi = _DEFAULTS[own.role]
            bounds = [lo, self._reader.ceilings.get(name, hi)]
            fixed, node = name in self._reader.held, Node({}, f"parameter {quoted(name)}")
            if name in values:
                node = values[name]
                start, fixed = node["value"].number(), node.get("const", False).flag()
            if name in values or name in ranges:
                ends = (
                    ranges.get(name, node).get(*end) for end in (("min", -_OPEN), ("max", _OPEN))
                )
                bounds = [min(max(end.number(sys.float_info.max), -_OPEN), _OPEN) for end in ends]
            if own.constraint and not fixed and name not in self._reader.constraints:
                node.refuse("is free and has no constraint, unlike the other bins of its modifier")
            if name not in values and not fixed:
                start = min(max(start, bounds[0]), bounds[1])
            if fixed:
                bounds = [min(bounds[0], start), max(bounds[1], start)]
            yield start, bounds, fixed

    def _setting(self, own: _Set, values: dict[str, Node], ranges: dict[str, Node]) -> Json:
        states = list(self._states(own, values, ranges))
        whole = all(fixed for *_, fixed in states)
        # `fixed` holds for a whole set, so one constant bin gets equal bounds.
        bounds = [[x, x] if fixed and not whole else ends for x, ends, fixed in states]
        starts = [start for start, *_ in states]
        return {
            "name": own.name,
            "inits": starts,
            "bounds": bounds,
            "fixed": whole,
        } | own.constraint
