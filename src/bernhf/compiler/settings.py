"""Carry a measurement's settings over to the compiled parameter sets, with finite bounds."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from bernhf.compiler.naming import Json
from bernhf.compiler.parameter_sets import CompiledSet
from bernhf.errors import InputError, Problem
from bernhf.modifiers import MODIFIERS

Bounds = Mapping[str, tuple[float, float]]

_FACTS = MODIFIERS | {"coefficient": MODIFIERS["bernstein"]}


def by_name(measurement: Json) -> dict[str, Json]:
    """Return a measurement's settings by the name of their parameter."""
    return {setting["name"]: setting for setting in measurement["config"]["parameters"]}


def poisson_names(settings: Mapping[str, Json]) -> set[str]:
    """Return the staterrors and normfactors to which their settings give Poisson constraints."""
    return {name for name, setting in settings.items() if setting.get("constraint") == "poisson"}


def stated(group: CompiledSet, settings: Mapping[str, Json]) -> Json:
    """Return the part of the settings that concerns one set, over that set's defaults."""
    entries = {
        key: [value[i] for i in group.indices] if isinstance(value, list) else value
        for key, value in settings.get(group.source, {}).items()
    }
    single = settings.get(group.members[0], {}) if group.kind == "coefficient" else {}
    return group.defaults | entries | single | {"name": group.name}


def poisson_constraint(group: CompiledSet, settings: Mapping[str, Json]) -> Json:
    """Return the `factors` (rates at gamma = 1) and `auxdata` of a Poisson constraint."""
    setting = stated(group, settings)
    return {key: setting.get(key, group.tau) for key in ("factors", "auxdata")}


def _finite(lo: float, hi: float, scale: float) -> list[float]:
    """Replace an open end by a power of ten, about a hundred times the parameter's scale."""
    largest = max(1, scale, *(abs(end) for end in (lo, hi) if math.isfinite(end)))
    reach = 10.0 ** (2 + round(math.log10(min(largest, 1e300))))
    return [-reach if math.isinf(lo) else lo, reach if math.isinf(hi) else hi]


def _starts(group: CompiledSet, setting: Json) -> list[float]:
    return setting.get("inits", [_FACTS[group.kind].start] * len(group.members))


def _bounds(group: CompiledSet, setting: Json, wanted: Bounds, scale: float) -> list[list[float]]:
    inits, usual = _starts(group, setting), _FACTS[group.kind].pyhf_bounds
    unstated = [
        (usual[0] if init >= usual[0] else -math.inf, usual[1] if init <= usual[1] else math.inf)
        for init in inits
    ]
    out = []
    for name, init, pair in zip(group.members, inits, setting.get("bounds", unstated), strict=True):
        lo, hi = map(float, wanted[name]) if name in wanted else pair
        if name in wanted and not lo <= init <= hi:
            cause = f"the bounds [{lo:g}, {hi:g}] leave out its start, {init:g}"
            raise InputError(Problem(f"parameter {name!r}", cause, "Widen them."))
        out.append(_finite(lo, hi, max(scale, abs(init))))
    return out


def _without(setting: Json, *keys: str) -> Json:
    return {key: value for key, value in setting.items() if key not in keys}


def _setting(
    group: CompiledSet, settings: Mapping[str, Json], wanted: Bounds, scale: float
) -> Json:
    setting: Json = {"name": group.name} | stated(group, settings)
    if group.tau is not None:
        setting = _without(setting, "auxdata", "factors")
    setting = _without(setting, "constraint")  # "none", on a parameter that has none anyway
    if "bounds" in setting:  # we move a default start inside them, and pyhf does not
        pairs = zip(_starts(group, setting), setting["bounds"], strict=True)
        if (inside := [min(max(x, lo), hi) for x, (lo, hi) in pairs]) != _starts(group, setting):
            setting["inits"] = inside
    bounds = _bounds(group, setting, wanted, scale)
    if "bounds" in setting or any(tuple(pair) != _FACTS[group.kind].pyhf_bounds for pair in bounds):
        setting["bounds"] = bounds
    return setting


def compile_settings(
    settings: Mapping[str, Json],
    sets: list[CompiledSet],
    gone: Collection[str],
    wanted: Bounds,
    scales: Mapping[str, float],
) -> Iterator[Json]:
    """Yield the compiled settings, in the order of the user's.

    Those for absent parameters stay, for a patch to use, unless their name is in `gone`. `wanted`
    replaces bounds, and `scales` says how large a polynomial's coefficients may have to be.
    """
    by_source = defaultdict(list)
    for group in sets:
        by_source[group.source].append(group)
    for name in dict.fromkeys([*settings, *by_source]):
        if name not in by_source and name not in gone:
            yield _without(settings[name], "constraint", "sigmas_below", "covariance")
        for group in by_source.get(name, ()):
            setting = _setting(group, settings, wanted, scales.get(name, 1))
            if name in settings or len(setting) > 1:
                yield setting
