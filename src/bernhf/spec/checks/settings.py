"""A measurement's parameter settings. Those of absent parameters are valid, and ignored."""

from collections.abc import Iterator, Sequence

import numpy as np

from bernhf.errors import Problem
from bernhf.modifiers import MODIFIERS, SHAPE_PARAMETER
from bernhf.spec.checks.magnitudes import too_large, too_small
from bernhf.spec.checks.parameters import EXPRESSION, SHAPE, DeclaredParameters, member_of
from bernhf.spec.geometry import Json
from bernhf.spec.locations import counted, flagged, place_of

_Complaint = tuple[str, str]  # a cause and its remedy

_FACTS = MODIFIERS | {SHAPE: SHAPE_PARAMETER, EXPRESSION: MODIFIERS["factor"]}
_EXAMPLES = {
    "inits": "[start]",
    "bounds": "[[lo, hi]]",
    "auxdata": "[measured value]",
    "sigmas": "[uncertainty]",
}


def setting_problems(
    measurement: Json, sets: dict[str, DeclaredParameters], whole: bool
) -> Iterator[Problem]:
    """Check one measurement. Unless the workspace is `whole`, sizes and absences are not judged."""
    by_name: dict[str, Json] = {}
    complaints: list[tuple[str, _Complaint]] = []
    for setting in measurement["config"]["parameters"]:
        if by_name.setdefault(setting["name"], setting) != setting:
            complaints.append((setting["name"], ("is set twice, differently", "Merge the two.")))
    for name, complaint in [*complaints, *_complaints(by_name, sets, whole)]:
        yield Problem(place_of(measurement=measurement["name"], parameter=name), *complaint)
    for name, setting in by_name.items():
        if name in sets or member_of(name, sets):
            place = place_of(measurement=measurement["name"], parameter=name)
            yield from _magnitude_problems(setting, place)


def _magnitude_problems(setting: Json, place: str) -> Iterator[Problem]:
    """Bounds may be as wide as one likes, but must not push a start beyond the limit."""
    for key in ("inits", "auxdata", "sigmas", "factors"):
        yield from too_large(setting.get(key, ()), f"{place}, {key}", "item")
    for key in ("sigmas", "factors"):
        yield from too_small(setting.get(key, [1]), f"{place}, {key}")
    nearest = [max(lo, -hi, 0) for lo, hi in setting.get("bounds", ())]
    yield from too_large(nearest, f"{place}, bounds", "item")


def _complaints(
    by_name: dict[str, Json], sets: dict[str, DeclaredParameters], whole: bool
) -> Iterator[tuple[str, _Complaint]]:
    for name, setting in by_name.items():
        if name in sets:
            found = _set_complaints(setting, sets[name], by_name, whole)
        elif member := member_of(name, sets):
            found = _member_complaints(setting, member[0], by_name)
        else:
            continue
        yield from ((name, complaint) for complaint in found)
    for name, entry in sets.items() if whole else ():
        required = _FACTS[entry.types[0]].required_keys
        missing = [key for key in required if key not in by_name.get(name, ())]
        if missing and not entry.conflicted:
            cause = f"a {entry.types[0]} has no default for {', '.join(map(repr, missing))}"
            keys = ", ".join(f'"{key}": {_EXAMPLES[key]}' for key in missing)
            yield name, (cause, f"Give {keys} under its name in the measurement's 'parameters'.")


def _is_ignored(entry: DeclaredParameters) -> bool:
    return entry.conflicted or (entry.polynomial is not None and entry.polynomial.orders is None)


def _set_complaints(
    setting: Json, entry: DeclaredParameters, by_name: dict[str, Json], whole: bool
) -> Iterator[_Complaint]:
    if _is_ignored(entry):
        return
    kind = entry.types[0]
    if malformed := list(_form_complaints(setting, kind, entry.size)):
        yield from malformed if whole or kind != "staterror" else ()
        return
    yield from _constraint_complaints(setting, kind)
    own = [name in by_name for name in entry.coefficients()]
    yield from _range_complaints(setting, entry, entry.size, own)


def _member_complaints(
    setting: Json, entry: DeclaredParameters, by_name: dict[str, Json]
) -> Iterator[_Complaint]:
    if _is_ignored(entry):
        return
    if entry.polynomial is None:
        cause = f"one bin of a {entry.types[0]} cannot be set by itself, and pyhf would ignore this"
        yield cause, "Set the whole modifier, with one value for each bin."
        return
    names = entry.coefficients()
    if setting["name"] not in names:
        span = f"Its coefficients are {names[0]} to {names[-1]}." if names else "It has none."
        yield "the polynomial has no such coefficient", span
    elif malformed := list(_form_complaints(setting, "bernstein", 1)):
        yield from malformed
    else:
        k, of_set = names.index(setting["name"]), by_name.get(entry.polynomial.name, {})
        lists = [key for key in ("inits", "bounds") if len(of_set.get(key, ())) == len(names)]
        inherited = {key: of_set[key][k : k + 1] for key in lists}
        yield from _range_complaints(
            {"fixed": of_set.get("fixed"), **inherited, **setting}, entry, 1
        )


def _form_complaints(setting: Json, kind: str, size: int) -> Iterator[_Complaint]:
    constraint_keys = _FACTS[kind].constraint_keys
    if "constraint" in setting and kind == "staterror":
        kind, constraint_keys = "Poisson staterror", _FACTS["shapesys"].constraint_keys
    elif "constraint" in setting:
        yield f"'constraint' does not apply to a {kind}", "Remove it: only a staterror takes it."
    lists = ("inits", "bounds", *constraint_keys)
    for key, values in setting.items():
        if key in lists and len(values) != size:
            cause = f"{key!r} has {counted(len(values), 'item')} for {counted(size, 'parameter')}"
            yield cause, "Give one for each." if size else "Remove it."
        elif key not in lists and key in ("auxdata", "sigmas", "factors"):
            keys = ", ".join(map(repr, lists))
            yield f"{key!r} does not apply to a {kind}", f"Remove it: it takes {keys} and 'fixed'."


def _constraint_complaints(setting: Json, kind: str) -> Iterator[_Complaint]:
    for key in ("sigmas", "factors"):
        if key in setting and min(setting[key]) <= 0:
            where = _where(np.array(setting[key], dtype=float) <= 0)
            yield f"{key!r} must be above 0{where}", 'For no uncertainty, set "fixed": true.'
    counted_aux = kind == "shapesys" or "constraint" in setting
    if counted_aux and min(setting.get("auxdata", [0])) < 0:
        yield "'auxdata' holds a negative count", "Give counts of 0 or more."
    if kind in (SHAPE, EXPRESSION) and ("auxdata" in setting) != ("sigmas" in setting):
        yield "a constraint needs both 'auxdata' and 'sigmas'", "Give both, or neither."


def _range_complaints(
    setting: Json, entry: DeclaredParameters, size: int, overridden: Sequence[bool] = ()
) -> Iterator[_Complaint]:
    """Check bounds and starts. A default start is moved into stated bounds, unless it is fixed."""
    if "inits" not in setting and "bounds" not in setting:
        return
    facts = _FACTS[entry.types[0]]
    default = entry.polynomial.neutral if entry.polynomial else facts.start
    if "inits" in facts.required_keys or entry.types[0] == EXPRESSION:
        default = np.nan  # it has none, and the absence of a start is reported elsewhere
    starts = setting.get("inits") or [default] * size
    bounds = setting.get("bounds") or [facts.bounds] * size
    if any(inverted := [lo > hi for lo, hi in bounds]):
        lo, hi = bounds[inverted.index(True)]
        yield f"the bounds [{lo:g}, {hi:g}] are inverted{_where(inverted)}", "Write [lo, hi]."
        return
    outside = [x < lo or x > hi for x, (lo, hi) in zip(starts, bounds, strict=True)]
    if overridden:
        outside = [out and not own for out, own in zip(outside, overridden, strict=True)]
    if any(outside) and ("inits" in setting or setting.get("fixed")):
        start, (lo, hi) = starts[outside.index(True)], bounds[outside.index(True)]
        whose = {key: "the" if key in setting else "the default" for key in ("inits", "bounds")}
        cause = f"{whose['inits']} start {start:g} is outside {whose['bounds']} bounds"
        yield f"{cause} [{lo:g}, {hi:g}]{_where(outside)}", "State 'inits' and 'bounds' that agree."
    if entry.floor and starts[0] <= entry.floor.value:
        cause = f"the start {starts[0]:g} is not above {entry.floor.words}, as its shape needs"
        yield cause, "Give a larger start."


def _where(flags: Sequence[bool] | np.ndarray) -> str:
    return f" ({flagged(flags, 'item')})" if len(flags) > 1 else ""
