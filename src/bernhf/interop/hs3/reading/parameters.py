"""Give the parameters of an HS3 model our types and names, and each analysis its settings."""

import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from bernhf.compiler.naming import Namer
from bernhf.interop.hs3.reading.catalogue import Catalogue, resolved, variables_of
from bernhf.interop.hs3.reading.constraints import Constraint
from bernhf.interop.hs3.reading.histfactory import ChannelReader, Use
from bernhf.interop.hs3.reading.nodes import Node
from bernhf.interop.roofit.components import OPEN_END, Json
from bernhf.interop.roofit.terms import parameter
from bernhf.interop.roofit.translator import placed
from bernhf.interop.roofit.writing import Writer
from bernhf.spec.locations import quoted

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
        #: Single parameters that the file has as per-bin ones.
        self._once_per_bin: set[str] = set()
        scalars: dict[str, list[Use]] = defaultdict(list)
        per_bin = self._per_bin_sets()
        for use in (use for use in reader.uses if use.kind != "bins"):
            for name in use.parameters:
                scalars[name].append(use)
        self._free_name = Namer([*scalars, "lumi"])
        self._lumi: str | None = None
        for name, uses in scalars.items():
            self._scalar(name, uses, scalars)
        for members, uses in per_bin.items():
            self._per_bin(members, uses)
        taken = {*scalars, *(group.name for group in self._sets)}
        for sample, uses in reader.samples:
            writer = Writer(taken, reader.axis_names)
            for i, use in enumerate(uses):
                self._fill(use, writer, (sample["name"], i))
            if writer.definitions:
                sample["definitions"] = writer.definitions

    def _per_bin_sets(self) -> dict[tuple[str, ...], list[Use]]:
        """Return the uses of each set of per-bin parameters that one of our modifiers can hold.

        Any other set becomes single parameters, each of which is a function for its bin.
        """
        sets: dict[tuple[str, ...], list[Use]] = defaultdict(list)
        for use in (use for use in self._reader.uses if use.kind == "bins"):
            sets[use.parameters].append(use)
        others = {name for u in self._reader.uses if u.kind != "bins" for name in u.parameters}
        counts = Counter([*others, *(name for members in sets for name in members)])
        for members, uses in list(sets.items()):
            constraints = self._reader.constraints
            kinds = {constraints[name].kind for name in members if name in constraints}
            loose = (name for name in members if name not in constraints)
            is_mixed = len(kinds) > 1 or (kinds and not all(map(self._is_held, loose)))
            is_shared = kinds and len({use.channel for use in uses}) > 1
            if is_mixed or is_shared or any(counts[name] > 1 for name in members):
                self._once_per_bin.update(members)
                for use in sets.pop(members):
                    use.kind, use.terms = "function", [parameter(name, 1) for name in members]
        return sets

    def _is_held(self, name: str) -> bool:
        if name in self._catalogue.variables:
            return self._catalogue.is_constant(name)
        return name in self._reader.held

    def _scalar(self, theirs: str, uses: list[Use], scalars: dict[str, list[Use]]) -> None:
        constraint, kinds = self._reader.constraints.get(theirs), {use.kind for use in uses}
        name, role = theirs, "bins" if theirs in self._once_per_bin else "factor"
        settings: Json = {}
        is_lumi = theirs == "lumi" or (theirs == "Lumi" and "lumi" not in scalars)
        if constraint and constraint.kind == "poisson":
            settings = {
                "constraint": "poisson",
                "auxdata": [constraint.aux],
                "factors": [constraint.width],
            }
        elif constraint:
            settings = {"auxdata": [constraint.aux], "sigmas": [constraint.width]}
        if theirs in self._reader.systematics:
            role = "systematic"
        if kinds & {"normsys", "histosys"}:
            if not constraint:
                settings = {"constraint": "none"}
            elif constraint.kind == "gaussian" and constraint.width == 1:
                settings = {"auxdata": [constraint.aux]} if constraint.aux else {}
            short = theirs.removeprefix("alpha_")  # as `pyhf xml2json` has it
            if short != theirs and short and not kinds & {"function", "pdf"}:
                name = theirs if short in scalars else self._free_name(short, theirs)
        elif "sigmas" in settings and kinds == {"normfactor"} and is_lumi:
            name, self._lumi = "lumi", theirs
        self.names[theirs] = name
        self._sets.append(_Set(name, role, (theirs,), settings))

    def _fill(self, use: Use, writer: Writer, key: Hashable) -> None:
        if use.kind in ("normsys", "histosys"):
            use.modifier["name"] = self.names[use.parameters[0]]
        elif use.kind == "normfactor" and use.parameters[0] == self._lumi:
            use.modifier |= {"name": "lumi", "type": "lumi", "data": None}
        elif use.kind == "normfactor":
            (theirs,) = use.parameters
            if theirs in self._reader.constraints or theirs in self._reader.systematics:
                data = writer.derived(parameter(self.names[theirs], 1))
                use.modifier |= {
                    "name": self._free_name(f"{theirs}_factor"),
                    "type": "factor",
                    "data": data,
                }
            else:
                use.modifier |= {"name": theirs, "type": "normfactor", "data": None}
        elif use.kind == "function":
            with placed(use.node.place):
                first, *more = use.terms
                data = (
                    {"bins": list(map(writer.quantity, use.terms))}
                    if more
                    else writer.derived(first)
                )
            name = (
                self._free_name(use.label)
                if use.label
                else self._free_name("systematics", use.channel, key)
            )
            use.modifier |= {"name": name, "type": "factor", "data": data}

    def _per_bin(self, members: tuple[str, ...], uses: list[Use]) -> None:
        name = self._free_name(uses[0].label or members[0], members[0])
        self.names |= {member: f"{name}[{i}]" for i, member in enumerate(members)}
        stated = [self._reader.constraints.get(member) for member in members]
        kinds = {constraint.kind for constraint in stated if constraint}
        if not kinds:
            self._sets.append(_Set(name, "bins", members, {}))
            for use in uses:
                use.modifier |= {"name": name, "type": "shapefactor", "data": None}
            return
        # A bin with no constraint must be constant, and any constraint on it is then a constant.
        constraints = [constraint or Constraint("", 1, 1) for constraint in stated]
        aux, widths = [c.aux for c in constraints], [c.width for c in constraints]
        poisson = "poisson" in kinds
        kind = "shapesys" if poisson and len(uses) == 1 and uses[0].errors is None else "staterror"
        settings: Json = {"auxdata": aux, "factors" if poisson else "sigmas": widths}
        if poisson and kind == "staterror":
            settings["constraint"] = "poisson"
        self._sets.append(_Set(name, "bins", members, settings))
        relative = np.abs(widths) ** (-0.5 if poisson else 1) * [c is not None for c in stated]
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
            values |= variables_of(point)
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
            for name, axis in domain.named("axes", "axis").items():
                axis.accept("min", "max", "nbins", "edges")
                ranges[name] = axis
        pois = [poi.text() for poi in analysis.get("parameters_of_interest", [])]
        settings = [self._setting(group, values, ranges) for group in self._sets]
        poi = self.names.get(pois[0], pois[0]) if pois else ""
        return {"name": analysis["name"].text(), "config": {"poi": poi, "parameters": settings}}

    def _states(
        self, group: _Set, values: dict[str, Node], ranges: dict[str, Node]
    ) -> Iterator[tuple[float, list[float], bool]]:
        """Yield each member's start, its bounds, and whether it is constant."""
        for name in group.members:
            start, lo, hi = _DEFAULTS[group.role]
            bounds = [lo, self._reader.ceilings.get(name, hi)]
            fixed, node = name in self._reader.held, Node({}, f"parameter {quoted(name)}")
            if name in values:
                node = values[name]
                start, fixed = node["value"].number(), self._catalogue.is_constant(name, node)
            if name in values or name in ranges:
                stated = self._catalogue.variables.get(name, node)
                ends = (
                    ranges.get(name, stated).get(*end)
                    for end in (("min", -OPEN_END), ("max", OPEN_END))
                )
                bounds = [
                    min(max(end.number(sys.float_info.max), -OPEN_END), OPEN_END) for end in ends
                ]
            if (
                len(group.members) > 1
                and group.constraint
                and not fixed
                and name not in self._reader.constraints
            ):
                node.refuse("is free and has no constraint, unlike the other bins of its modifier")
            if name not in values and not fixed:
                start = min(max(start, bounds[0]), bounds[1])
            if fixed:
                bounds = [min(bounds[0], start), max(bounds[1], start)]
            yield start, bounds, fixed

    def _setting(self, group: _Set, values: dict[str, Node], ranges: dict[str, Node]) -> Json:
        states = list(self._states(group, values, ranges))
        whole = all(fixed for *_, fixed in states)
        # `fixed` holds for a whole set, so one constant bin gets equal bounds.
        bounds = [[x, x] if fixed and not whole else ends for x, ends, fixed in states]
        starts = [start for start, *_ in states]
        return {
            "name": group.name,
            "inits": starts,
            "bounds": bounds,
            "fixed": whole,
        } | group.constraint
