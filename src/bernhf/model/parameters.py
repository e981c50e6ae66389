"""The parameters of a model: names, starts, bounds and constraints, with their defaults.

They are ordered so that each kind fills one slice: normfactors and lumi, normsys, histosys (the
last two overlap where a name has both), polynomial coefficients, shape parameters, those that
only factors and yields name, and last the per-bin parameters. All but the last are called global.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.bernstein import coefficient_names
from bernhf.errors import InputError, Problem, suggest
from bernhf.model.layout import Json, Layout, Sample
from bernhf.model.named_parameters import named_parameters
from bernhf.modifiers import PARAMETER_KINDS, PER_BIN
from bernhf.shapes.quantities import names_in

_COLUMNS = ("start", "lower", "upper", "fixed", "aux", "sigma", "sigma_below", "tau", "scale")
_ROW = {column: i for i, column in enumerate(_COLUMNS)}
_SETTINGS = {
    "inits": "start",
    "fixed": "fixed",
    "auxdata": "aux",
    "sigmas": "sigma",
    "sigmas_below": "sigma_below",
    "factors": "tau",
}
#: The scale of 1/n for a tail's power n. Usual powers are 3 or more.
_INVERSE_POWER_SCALE = 0.3
#: One step changes a coefficient in an exponent by no more than this, or than it has moved so far.
_EXPONENT_STEP = 3.0


@dataclass
class _Set:
    """The parameters of one modifier name while they are gathered: a column of `table` each."""

    name: str
    kind: str
    names: list[str]
    table: Floats = field(init=False)
    #: For a per-bin set: the first element that each channel uses.
    offsets: dict[str, int] = field(default_factory=dict)
    #: For a sparse per-bin set: which elements exist.
    present: Bools | None = None

    def __post_init__(self) -> None:
        facts = PARAMETER_KINDS[self.kind]
        defaults = {
            "start": facts.start,
            "lower": facts.bounds[0],
            "upper": facts.bounds[1],
            "fixed": False,
            "aux": facts.start if facts.constraint else np.nan,
            "sigma": facts.constraint == "gaussian",
            "sigma_below": 0.0,
            "tau": facts.constraint == "poisson",
            "scale": 1.0,
        }
        column = np.array([defaults[name] for name in _COLUMNS], dtype=float)
        self.table = column[:, None].repeat(len(self.names), axis=1)

    def apply(self, setting: Json, where: Any = slice(None)) -> None:
        for key, column in _SETTINGS.items():
            if key in setting:
                self.table[_ROW[column], where] = setting[key]
        if "covariance" in setting:
            self.table[_ROW["sigma"]] = np.sqrt(np.diagonal(setting["covariance"]))
        if setting.get("constraint") == "none":
            self.table[_ROW["sigma"]], self.table[_ROW["aux"]] = 0, np.nan
        elif setting.get("constraint") == "poisson":
            self.table[_ROW["lower"]] = self.table[_ROW["lower"]].clip(0)
        if "bounds" in setting:
            self.table[1:3, where] = np.transpose(setting["bounds"])


@dataclass(frozen=True)
class Parameters:
    """One entry per scalar parameter.

    `is_constrained` and `width` describe a constraint of any kind, and `aux` is its observed value.
    `sigma`, `sigma_below`, `tau` and `correlated` are for `Constraints`, which has the kinds.
    `scale` is a change over which the model stays roughly linear. `sets` gives the slice of each
    modifier name, and `bins[name, channel]` the parameter of each unmasked bin, or one past the
    last if the bin has none.
    """

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    start: Floats
    lower: Floats
    upper: Floats
    fixed: Bools
    aux: Floats
    sigma: Floats
    sigma_below: Floats
    tau: Floats
    scale: Floats
    sets: Mapping[str, slice]
    bins: Mapping[tuple[str, str], Ints]
    n_global: int
    #: The parameters whose entry in a vector is 1 over their value.
    inverted: tuple[int, ...] = ()
    #: The coefficients of polynomials that stand in an exponent.
    exponents: tuple[int, ...] = ()
    #: The members of each correlated constraint, and the Cholesky factor of their covariance.
    correlated: tuple[tuple[Ints, Floats], ...] = ()
    #: The members of each of the measurement's `groups` that has any in this model.
    groups: Mapping[str, Ints] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def positions(self) -> Mapping[str, int]:
        """The index of each name."""
        return {name: i for i, name in enumerate(self.names)}

    @cached_property
    def width(self) -> Floats:
        """The width of each parameter's constraint, or 0 if it has none.

        A two-sided one has the mean of its sides, and a correlated one its marginal width. That of
        a count is taken at the parameter's start or, for a per-bin factor, at 1.
        """
        width = np.where(self.sigma_below > 0, (self.sigma + self.sigma_below) / 2, self.sigma)
        counted = self.tau > 0
        tau, start = self.tau[counted], self.start[counted]
        mean = np.where(np.flatnonzero(counted) < self.n_global, np.maximum(start * tau, 1), tau)
        width[counted] = np.sqrt(mean) / tau
        return width

    @cached_property
    def is_constrained(self) -> Bools:
        """Which parameters have a constraint, of any kind."""
        return self.width > 0

    @cached_property
    def constrained(self) -> Ints:
        """The indices of those, in the order of the auxiliary data."""
        return np.flatnonzero(self.is_constrained)

    @cached_property
    def aux_positions(self) -> Mapping[str, int]:
        """The place of each of those names in the auxiliary data."""
        return {self.names[i]: k for k, i in enumerate(self.constrained)}

    @cached_property
    def linear(self) -> Bools:
        """Which parameters multiply yields directly."""
        return np.array([PARAMETER_KINDS[kind].linear for kind in self.kinds], dtype=bool)

    @cached_property
    def free_factors(self) -> Bools:
        """Which of those have no constraint."""
        return self.linear & ~self.is_constrained

    @cached_property
    def shapes(self) -> Bools:
        """Which parameters belong to formulas."""
        return np.array([kind == "shape" for kind in self.kinds], dtype=bool)

    @cached_property
    def longest_step(self) -> Floats:
        """How far one step from the start may take each parameter. Most have no limit."""
        step = np.where(self.shapes, 2 * self.scale, np.inf)
        step[list(self.exponents)] = _EXPONENT_STEP
        return step

    def with_inverses(self, which: Bools) -> "Parameters":
        """Return the parameters with 1/x in place of some, for which infinity is a value."""
        start, lower, scale = self.start.copy(), self.lower.copy(), self.scale.copy()
        start[which], lower[which], scale[which] = 1 / start[which], 0, _INVERSE_POWER_SCALE
        inverted = tuple(np.flatnonzero(which).tolist())
        return replace(self, start=start, lower=lower, scale=scale, inverted=inverted)

    def index(self, name: str) -> int:
        """Return a parameter's index. A set with one member may go by the set's name."""
        if name in self.positions:
            return self.positions[name]
        if (members := self.sets.get(name)) and members.stop - members.start == 1:
            return members.start
        raise InputError(
            Problem(f"parameter {name!r}", "the model has none", suggest(name, self.names))
        )


def _names(layout: Layout, kind: str) -> dict[str, None]:
    return dict.fromkeys(modifier["name"] for _, modifier in layout.uses[kind])


def _scalar_sets(layout: Layout) -> Iterator[_Set]:
    normsys, histosys = _names(layout, "normsys"), _names(layout, "histosys")
    groups = {
        "normfactor": list(_names(layout, "normfactor")),
        "lumi": list(_names(layout, "lumi")),
        "normsys": sorted(normsys, key=lambda name: name in histosys),
        "histosys": [name for name in histosys if name not in normsys],
    }
    return (_Set(name, kind, [name]) for kind, names in groups.items() for name in names)


def _polynomial_sets(layout: Layout) -> Iterator[_Set]:
    for name, data in {m["name"]: m["data"] for _, m in layout.uses["bernstein"]}.items():
        normalized = data.get("normalized", False)
        orders = [int(order) for order in np.atleast_1d(data["order"])]
        members = _Set(name, "bernstein", coefficient_names(name, orders, normalized))
        members.table[_ROW["start"]] = 0 if normalized or data.get("exponential") else 1
        yield members


def _named_sets(layout: Layout) -> tuple[list[_Set], list[_Set]]:
    """Return the parameters that are no modifier's: the global ones, and those of single bins."""
    named = named_parameters(layout)
    modifiers = {members.name for members in _scalar_sets(layout)} if named else set()
    sets: tuple[list[_Set], list[_Set]] = [], []
    for name, parameter in named.items():
        if name not in modifiers:
            members = _Set(name, parameter.kind, [name])
            members.apply({"bounds": [[parameter.lower, parameter.upper]], "fixed": parameter.idle})
            members.table[_ROW["scale"]] = parameter.scale
            sets[parameter.local].append(members)
    return sets


def _per_bin_set(name: str, kind: str, uses: list[tuple[Sample, Json]], setting: Json) -> _Set:
    sizes = {sample.channel.name: sample.channel.size for sample, _ in uses}
    offsets, size = dict.fromkeys(sizes, 0), max(sizes.values())
    if kind == "staterror":  # pyhf strings the channels together in the order of their names
        ends = np.cumsum([0] + [sizes[channel] for channel in sorted(sizes)]).tolist()
        offsets, size = dict(zip(sorted(sizes), ends, strict=False)), ends[-1]
    members = _Set(name, kind, [f"{name}[{i}]" for i in range(size)], offsets)
    if kind == "shapefactor":
        return members
    if PARAMETER_KINDS[kind].sparse:
        entries = np.max([modifier["data"] for _, modifier in uses], axis=0)
        members.present = entries > 0
        if kind == "bincount":
            members.table[[_ROW["tau"], _ROW["aux"]]] = entries
        return members
    total, variance = np.zeros(size), np.zeros(size)
    for sample, modifier in uses:
        first = offsets[sample.channel.name]
        total[first : first + sample.channel.size] += sample.nominal
        variance[first : first + sample.channel.size] += np.square(modifier["data"], dtype=float)
    with np.errstate(all="ignore"):
        relative = variance / total**2
    live = (total > 0) & (relative > 0) & np.isfinite(relative)
    relative = np.where(live, relative, 1)
    members.table[_ROW["fixed"]] = ~live
    if setting.get("constraint", PARAMETER_KINDS[kind].constraint) == "gaussian":
        members.table[_ROW["sigma"]] = np.sqrt(relative)
    else:
        members.table[_ROW["sigma"]] = 0
        members.table[[_ROW["tau"], _ROW["aux"]]] = 1 / relative
    return members


def _per_bin_sets(layout: Layout) -> Iterator[_Set]:
    for kind in PER_BIN:
        by_name = defaultdict(list)
        for use in layout.uses[kind]:
            by_name[use[1]["name"]].append(use)
        for name, uses in by_name.items():
            yield _per_bin_set(name, kind, uses, layout.settings.get(name, {}))


def _drop_masked(members: _Set, kept: Mapping[str, Ints], first: int) -> dict[Any, Ints]:
    """Remove the parameters that touch masked bins alone, and those that a sparse set lacks.

    Return the parameter of each channel's bins, or -1.
    """
    used = {channel: offset + kept[channel] for channel, offset in members.offsets.items()}
    alive = np.unique(np.concatenate(list(used.values())))
    if members.present is not None:
        alive = alive[members.present[alive]]
    place = np.full(len(members.names), -1)
    place[alive] = first + np.arange(len(alive))
    if len(alive) < len(members.names):
        members.names, members.table = [members.names[i] for i in alive], members.table[:, alive]
    return {(members.name, channel): place[at] for channel, at in used.items()}


def _correlated(layout: Layout, sets: Mapping[str, slice]) -> Iterator[tuple[Ints, Floats]]:
    for name, setting in layout.settings.items():
        if "covariance" in setting and name in sets:
            cholesky = np.linalg.cholesky(np.array(setting["covariance"], dtype=float))
            yield np.arange(sets[name].start, sets[name].stop), cholesky


def _group_members(
    layout: Layout, groups: Mapping[str, list[str]], names: list[str], sets: Mapping[str, slice]
) -> Iterator[tuple[str, Ints]]:
    """Yield each group's parameters. A `factor` modifier stands for those of its function."""
    if not groups:
        return
    meanings: dict[str, set[int]] = defaultdict(set)
    for i, name in enumerate(names):
        meanings[name].add(i)
    for name, span in sets.items():
        meanings[name].update(range(span.start, span.stop))
    for _, modifier in layout.uses["factor"]:
        if modifier["name"] not in sets:
            named = (sets[name].start for name in names_in(modifier["data"]) if name in sets)
            meanings[modifier["name"]].update(named)
    for group, members in groups.items():
        if indices := set().union(*(meanings[name] for name in members)):
            yield group, np.array(sorted(indices), dtype=np.intp)


def gather_parameters(layout: Layout, groups: Mapping[str, list[str]] | None = None) -> Parameters:
    """Collect the parameters, and apply the measurement's settings and `groups`."""
    kept = {channel.name: channel.kept for channel in layout.channels}
    names: list[str] = []
    kinds: list[str] = []
    tables, sets, bins = [np.empty((len(_COLUMNS), 0))], {}, {}
    named, local = _named_sets(layout)
    for members in chain(
        _scalar_sets(layout), _polynomial_sets(layout), named, local, _per_bin_sets(layout)
    ):
        members.apply(layout.settings.get(members.name, {}))
        if ends := layout.table_ranges.get(members.name):
            members.table[1:3] = members.table[1:3].clip(*ends)
        if members.kind == "bernstein":
            for i, name in enumerate(members.names):
                members.apply(layout.settings.get(name, {}), slice(i, i + 1))
        if members.offsets:
            bins.update(_drop_masked(members, kept, len(names)))
        sets[members.name] = slice(len(names), len(names) + len(members.names))
        names += members.names
        kinds += [members.kind] * len(members.names)
        tables.append(members.table)
    table = np.concatenate(tables, axis=1)
    table[0] = np.clip(*table[:3])
    columns: dict[str, Any] = dict(zip(_COLUMNS, table, strict=True))
    columns["fixed"] = (columns["fixed"] > 0) | (columns["lower"] == columns["upper"])
    for column in columns.values():
        column.setflags(write=False)
    n_global = sum(kind not in PER_BIN for kind in kinds) - len(local)
    spans = {m["name"] for _, m in layout.uses["bernstein"] if m["data"].get("exponential")}
    exponents = tuple(i for name in spans for i in range(sets[name].start, sets[name].stop))
    return Parameters(
        tuple(names),
        tuple(kinds),
        **columns,
        sets=sets,
        bins={key: np.where(at < 0, len(names), at) for key, at in bins.items()},
        n_global=n_global,
        exponents=exponents,
        correlated=tuple(_correlated(layout, sets)),
        groups=dict(_group_members(layout, groups or {}, names, sets)),
    )
