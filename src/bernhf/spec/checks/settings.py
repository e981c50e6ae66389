"""A measurement's parameter settings. Those of absent parameters are valid, and ignored."""

from collections.abc import Iterator, Sequence

import numpy as np

from bernhf.errors import Problem
from bernhf.modifiers import CONSTRAINTS, MODIFIERS, SHAPE_PARAMETER, constraint_of
from bernhf.spec.checks.magnitudes import too_large, too_small
from bernhf.spec.checks.parameters import EXPRESSION, SHAPE, DeclaredParameters, member_of
from bernhf.spec.geometry import Json
from bernhf.spec.locations import counted, flagged, place_of
from bernhf.spec.size_limits import MAX_MAGNITUDE, MIN_SCALE

_Complaint = tuple[str, str]  # a cause and its remedy

_FACTS = MODIFIERS | {SHAPE: SHAPE_PARAMETER, EXPRESSION: MODIFIERS["factor"]}
_EXAMPLES = {
    "inits": "[start]",
    "bounds": "[[lo, hi]]",
    "auxdata": "[measured value]",
    "sigmas": "[uncertainty]",
}
_CONSTRAINT_KEYS = tuple(dict.fromkeys(key for keys in CONSTRAINTS.values() for key in keys))
_SCALES = ("sigmas", "sigmas_below", "factors")
#: The key that chooses each kind of constraint.
_CHOSEN_BY = {
    "none": "constraint",
    "poisson": "constraint",
    "two-sided": "sigmas_below",
    "correlated": "covariance",
}
#: A correlation matrix with an eigenvalue below this is singular within round-off.
_LEAST_EIGENVALUE = 1e-13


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
    for key in ("inits", "auxdata", *_SCALES):
        yield from too_large(setting.get(key, ()), f"{place}, {key}", "item")
    for key in _SCALES:
        yield from too_small(setting.get(key, [1]), f"{place}, {key}")
    nearest = [max(lo, -hi, 0) for lo, hi in setting.get("bounds", ())]
    yield from too_large(nearest, f"{place}, bounds", "item")


def _complaints(
    by_name: dict[str, Json], sets: dict[str, DeclaredParameters], whole: bool
) -> Iterator[tuple[str, _Complaint]]:
    for name, setting in by_name.items():
        if name in sets:
            of_name = _set_complaints(setting, sets[name], by_name, whole)
        elif member := member_of(name, sets):
            of_name = _member_complaints(setting, member[0], by_name)
        else:
            continue
        yield from ((name, complaint) for complaint in of_name)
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
    set_apart = [name in by_name for name in entry.coefficients()]
    yield from _range_complaints(setting, entry, entry.size, set_apart)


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
        yield from _constraint_complaints(setting, "bernstein")
        if "covariance" in setting or ("covariance" in of_set and "sigmas" in setting):
            cause = "a covariance is a constraint on the whole polynomial"
            yield cause, "State it under the polynomial's name alone."
        lists = [key for key in ("inits", "bounds") if len(of_set.get(key, ())) == len(names)]
        inherited = {key: of_set[key][k : k + 1] for key in lists}
        yield from _range_complaints(
            {"fixed": of_set.get("fixed"), **inherited, **setting}, entry, 1
        )


def _form_complaints(setting: Json, kind: str, size: int) -> Iterator[_Complaint]:
    facts = _FACTS[kind]
    constraint, usual = constraint_of(setting, facts), facts.constraint or "none"
    if constraint != usual and constraint not in facts.other_constraints:
        if key := _CHOSEN_BY.get(constraint):
            yield f"{key!r} does not apply to a {kind}", f"Remove it: {_choices(kind)}."
            setting = {other: value for other, value in setting.items() if other != key}
        constraint = usual
    elif "constraint" in setting:
        kind = f"Poisson {kind}" if constraint == "poisson" else f"{kind} with no constraint"
    lists = ("inits", "bounds", *CONSTRAINTS[constraint])
    for key, values in setting.items():
        if key in lists and len(values) != size:
            cause = f"{key!r} has {counted(len(values), 'item')} for {counted(size, 'parameter')}"
            yield cause, "Give one for each." if size else "Remove it."
        elif key not in lists and key in _CONSTRAINT_KEYS:
            keys = ", ".join(map(repr, lists))
            yield f"{key!r} does not apply to a {kind}", f"Remove it: it takes {keys} and 'fixed'."


def _choices(kind: str) -> str:
    facts = _FACTS[kind]
    kinds = [facts.constraint or "none", *facts.other_constraints]
    return f"its constraint can be {' or '.join(kinds)}"


def _constraint_complaints(setting: Json, kind: str) -> Iterator[_Complaint]:
    for key in _SCALES:
        if key in setting and min(setting[key]) <= 0:
            where = _where(np.array(setting[key], dtype=float) <= 0)
            yield f"{key!r} must be above 0{where}", 'For no uncertainty, set "fixed": true.'
    facts = _FACTS[kind]
    constraint = constraint_of(setting, facts)
    if constraint == "poisson" and min(setting.get("auxdata", [0])) < 0:
        yield "'auxdata' holds a negative count", "Give counts of 0 or more."
    lowest = min(setting.get("inits", [0])[0], setting.get("bounds", [[0]])[0][0])
    if constraint == "poisson" and not facts.per_bin and lowest < 0:
        yield "a Poisson mean cannot be negative", "Keep 'inits' and 'bounds' at 0 or above."
    keys = CONSTRAINTS[constraint]
    if facts.constraint is None and not setting.keys() >= set(keys):
        needed = f"{', '.join(map(repr, keys[:-1]))} and {keys[-1]!r}"
        if len(keys) == 2:
            yield f"a constraint needs both {needed}", "Give both, or neither."
        else:
            yield f"a {constraint} constraint needs {needed}", "Give them all."
    if "covariance" in setting:
        yield from _covariance_complaints(setting["covariance"])


def _covariance_complaints(rows: list[list[float]]) -> Iterator[_Complaint]:
    if any(len(row) != len(rows) for row in rows):
        yield "'covariance' is not square", f"Give {counted(len(rows), 'item')} in each row."
        return
    covariance = np.array(rows, dtype=float)
    widths = np.sqrt(covariance.diagonal().clip(0))
    if not ((widths >= MIN_SCALE) & (widths <= MAX_MAGNITUDE)).all():
        cause = f"'covariance' needs widths from {MIN_SCALE:g} to {MAX_MAGNITUDE:g} on its diagonal"
        yield cause, 'For no uncertainty, set "fixed": true.'
        return
    correlation = (covariance / widths / widths[:, None]).clip(-2, 2)
    if np.abs(correlation - correlation.T).max() > 1e-8:
        yield "'covariance' is not symmetric", "Average it with its transpose."
    elif np.linalg.eigvalsh(correlation)[0] < _LEAST_EIGENVALUE:
        yield "'covariance' is not positive definite", "Give all its digits, or lower the order."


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
        outside = [out and not apart for out, apart in zip(outside, overridden, strict=True)]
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
