"""The named sets of parameters, and the ways in which one name can be used wrongly twice."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

from bernhf.bernstein import coefficient_names
from bernhf.errors import Problem
from bernhf.modifiers import MAY_SHARE_A_NAME, PER_BIN
from bernhf.spec.checks.formulas import Floor, floors
from bernhf.spec.checks.partial_workspace import PartialWorkspace
from bernhf.spec.forms import are_alternatives
from bernhf.spec.geometry import Polynomial, polynomial_of
from bernhf.spec.locations import counted, place_of, quoted
from bernhf.spec.nominal import parameters_in, shape_parameters
from bernhf.spec.size_limits import MAX_ORDER

SHAPE = "shape parameter"
#: A name in an expression or a table that is nothing else.
EXPRESSION = "parameter of an expression"


@dataclass
class DeclaredParameters:
    """The parameters under one name. `size` counts masked bins too, as lists of settings do."""

    types: list[str] = field(default_factory=list)
    size: int = 1
    polynomial: Polynomial | None = None
    floor: Floor | None = None

    @property
    def conflicted(self) -> bool:
        """Whether the name is used for types that cannot share a parameter."""
        return len(self.types) > 1 and set(self.types) != MAY_SHARE_A_NAME

    def coefficients(self) -> list[str]:
        """Return the names of a polynomial's coefficients. Other sets have none."""
        if self.polynomial is None or self.polynomial.orders is None or not self.size:
            return []
        name, orders = self.polynomial.name, self.polynomial.orders
        return coefficient_names(name, orders, self.polynomial.normalized)


def parameter_sets(parts: PartialWorkspace) -> dict[str, DeclaredParameters]:
    """Return the sets by name, sorted."""
    uses = set().union(*(summary.uses for c in parts.channels for _, summary in c.samples))
    uses = {(name, kind) for name, kind in uses if kind != "factor"}
    shape_floors = _shape_floors(parts)
    named = {
        name
        for channel in parts.channels
        for sample, summary in channel.samples
        if summary.format_2 and summary.readable
        for name in parameters_in(sample, channel.json)
    }
    uses |= {(name, EXPRESSION) for name in named - {n for n, _ in uses} - shape_floors.keys()}
    sets: dict[str, DeclaredParameters] = {}
    for name, kind in sorted(uses | {(name, SHAPE) for name in shape_floors}):
        sets.setdefault(name, DeclaredParameters(floor=shape_floors.get(name))).types.append(kind)
    sizes: Counter[str] = Counter()
    for channel in parts.channels:
        modifiers = [m for _, summary in channel.samples for m in summary.of_type(*PER_BIN)]
        for name, kind in {(m["name"], m["type"]) for m in modifiers}:
            sizes[name] = channel.n_bins + (sizes[name] if kind == "staterror" else 0)
            sets[name].size = sizes[name]
    for channel, _, modifier in parts.modifiers("bernstein"):
        entry = sets[modifier["name"]]
        if entry.polynomial is None:
            entry.polynomial = polynomial_of(channel.json, modifier)
            entry.size = coefficient_count(entry.polynomial)
    return sets


def coefficient_count(polynomial: Polynomial) -> int:
    """Count the parameters of a polynomial. One that is off, or over the limit, has none."""
    if polynomial.orders is None or max(polynomial.orders) > MAX_ORDER:
        return 0
    return prod(order + 1 for order in polynomial.orders) - polynomial.normalized


def _shape_floors(parts: PartialWorkspace) -> dict[str, Floor | None]:
    """Return the highest floor of each free shape parameter."""
    highest: dict[str, Floor | None] = {}
    for channel in parts.channels:
        for sample in (sample for sample, _ in channel.samples if "shape" in sample):
            by_key = floors(sample["shape"], channel)
            for key, name in shape_parameters(sample).items():
                highest[name] = max(
                    filter(None, [by_key.get(key), highest.get(name)]), default=None
                )
    return highest


def member_of(
    name: str, sets: dict[str, DeclaredParameters]
) -> tuple[DeclaredParameters, str] | None:
    """Split a name such as `shape[2]` into its set and its index, if that set is a vector."""
    stem, bracket, index = name.rpartition("[")
    entry = sets.get(stem) if bracket and index.endswith("]") else None
    if entry is None or entry.types[0] not in (*PER_BIN, "bernstein"):
        return None
    return entry, index[:-1]


def parameter_problems(
    parts: PartialWorkspace, sets: dict[str, DeclaredParameters]
) -> Iterator[Problem]:
    """Check the use of names across samples and channels."""
    for name, entry in sets.items():
        if entry.conflicted:
            uses = [f"a {kind} in {_first_use(parts, name, kind)}" for kind in entry.types]
            remedy = "Rename one: only a normsys and a histosys can share a parameter."
            if SHAPE in entry.types:
                remedy += ' A shape takes a modifier\'s parameter as {"expr": NAME}.'
            yield Problem(place_of(modifier=name), f"is {' and '.join(uses)}", remedy)
        if (member := member_of(name, sets)) and member[1].replace(",", "").isdigit():
            cause = f"{quoted(name)} is also how a {member[0].types[0]} names one of its parameters"
            yield Problem(_first_use(parts, name, entry.types[0]), cause, "Rename it.")
    yield from _sharing_problems(parts)


def _first_use(parts: PartialWorkspace, name: str, kind: str) -> str:
    return next(
        channel.place(sample)
        for channel in parts.channels
        for sample, summary in channel.samples
        if (name, kind) in summary.uses
        or (kind == SHAPE and name in shape_parameters(sample).values())
        or (kind == EXPRESSION and summary.readable and name in parameters_in(sample, channel.json))
    )


def _sharing_problems(parts: PartialWorkspace) -> Iterator[Problem]:
    first_uses = {}
    for channel, sample, modifier in parts.modifiers(*(set(PER_BIN) - {"staterror"})):
        key = _, kind = modifier["name"], modifier["type"]
        if key not in first_uses:
            first_uses[key] = channel, sample
            continue
        other, other_sample = first_uses[key]
        if other is channel and are_alternatives(sample, other_sample):
            continue
        if kind == "binshift" and other is not channel:
            cause = f"a binshift belongs to one channel, and {other.place()} has this one"
            yield Problem(channel.place(sample, modifier), cause, "Give each its own name.")
        elif kind in ("shapesys", "bincount") and not (other is channel and other_sample is sample):
            cause = f"a {kind} cannot be shared, and {other.place(other_sample)} has this one"
            remedy = "Give each its own name, or use a staterror, which samples can share."
            yield Problem(channel.place(sample, modifier), cause, remedy)
        elif other.n_bins != channel.n_bins:
            here, there = counted(channel.n_bins, "bin"), f"{other.n_bins:,} in {other.place()}"
            cause = f"a shapefactor is shared bin by bin, but has {here} here and {there}"
            remedy = "Give each channel's its own name, or bin the channels alike."
            yield Problem(channel.place(sample, modifier), cause, remedy)
