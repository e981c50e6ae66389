"""`bernstein` modifiers: each against its channel, and those of one name against each other."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from bernhf.errors import Problem, suggest
from bernhf.shapes.expression import parse
from bernhf.spec.checks.channels import interval_problems
from bernhf.spec.checks.partial_workspace import ChannelView, PartialWorkspace
from bernhf.spec.checks.quantities import at_name, syntax_problems
from bernhf.spec.geometry import (
    Json,
    Polynomial,
    axis_edges,
    axis_variables,
    coordinates_in_use,
    polynomial_domain,
    polynomial_of,
)
from bernhf.spec.locations import counted, flagged, quoted
from bernhf.spec.size_limits import MAX_ORDER


def polynomial_problems(parts: PartialWorkspace) -> Iterator[Problem]:
    """Check every polynomial. Of one that is off, all that matters is that it is off everywhere."""
    first_uses: dict[str, tuple[str, dict[str, Any]]] = {}
    for channel, sample, modifier in parts.modifiers("bernstein"):
        place, polynomial = channel.place(sample, modifier), polynomial_of(channel.json, modifier)
        traits: dict[str, Any] = {"order": polynomial.orders, "min_order": polynomial.min_order}
        if polynomial.orders is not None:
            if problems := list(_problems_of_use(polynomial, modifier, channel, place)):
                yield from problems
                continue
            domain = polynomial_domain(channel.json, modifier)
            traits |= {"domain": domain, "normalized": polynomial.normalized}
            traits["exponential"] = polynomial.exponential
        other, expected = first_uses.setdefault(polynomial.name, (channel.place(sample), traits))
        for key, value in traits.items():
            here, there = _written(value), _written(expected.get(key, value))
            if here != there and value != expected[key]:
                cause = f"{key!r} is {here} here, but {there} in {other}"
                remedy = f"State the same {key!r} wherever the name is used, or use two names."
                yield Problem(place, cause, remedy)


def _written(value: Any) -> str:
    return json.dumps(value[0] if isinstance(value, tuple) and len(value) == 1 else value)


def _problems_of_use(
    polynomial: Polynomial, modifier: Json, channel: ChannelView, place: str
) -> Iterator[Problem]:
    orders, n_axes = polynomial.orders or (), polynomial.n_axes
    axes = "one axis" if n_axes == 1 else "two axes"
    if len(orders) != n_axes:
        cause = f"has {counted(len(orders), 'order')}, but the channel has {axes}"
        yield Problem(place, cause, "Give one for each axis: 2, or [2, 1].")
    if (positions := len(modifier["data"].get("bin_position", range(n_axes)))) != n_axes:
        cause = f"'bin_position' has {counted(positions, 'value')}, but the channel has {axes}"
        yield Problem(place, cause, "Give one for each axis.")
        return
    if max(orders) > MAX_ORDER:
        cause = f"order {max(orders):g} is over the limit of {MAX_ORDER}"
        yield Problem(place, cause, "Lower it, or use a shapefactor to free every bin.")
    if polynomial.normalized and polynomial.exponential:
        cause = "an exponential of a polynomial cannot be normalized"
        yield Problem(place, cause, "Remove 'normalized': its coefficients set the total too.")
    has_coordinates = "coordinates" in modifier["data"]
    if has_coordinates and (problems := list(_coordinate_problems(modifier, channel, place))):
        yield from problems
        return
    if "domain" not in modifier["data"] and not has_coordinates:
        return
    domain = polynomial_domain(channel.json, modifier)
    if len(domain) != n_axes:
        cause = f"the domain has {counted(len(domain), 'interval')}, but the channel has {axes}"
        yield Problem(place, cause, "Give one [lo, hi] for each axis.")
    elif problems := [p for ends in domain for p in interval_problems(*ends, f"{place}, domain")]:
        yield from problems
    elif has_coordinates:
        values, kept = coordinates_in_use(channel.json, modifier)
        for text, coordinate, (lo, hi) in zip(
            modifier["data"]["coordinates"], values, domain, strict=True
        ):
            slack = 1e-12 * (hi - lo)
            if (outside := kept & ((coordinate < lo - slack) | (coordinate > hi + slack))).any():
                where = f"{place}, {flagged(outside)}" if channel.n_bins else place
                value = coordinate[outside.argmax()]
                cause = f"{quoted(text)} is {value:g}, outside the domain [{lo:g}, {hi:g}]"
                yield Problem(where, cause, "Widen or remove the domain, or mask the bin.")
    else:
        yield from _coverage_problems(domain, channel, place)


def _coordinate_problems(modifier: Json, channel: ChannelView, place: str) -> Iterator[Problem]:
    texts, variables = modifier["data"]["coordinates"], axis_variables(channel.json)
    place, known = f"{place}, coordinates", [name for names in variables for name in names]
    if len(texts) != len(variables):
        cause = f"there must be one for each axis, which makes {len(variables)}, not {len(texts)}"
        yield Problem(place, cause, "Give an axis that does not matter the order 0.")
        return
    problems = [problem for text in texts for problem in syntax_problems(text, place)]
    for text in () if problems else texts:
        for name in parse(text).names:
            if name not in known:
                cause = at_name(text, name, f"{quoted(name)} is no axis")
                problems.append(Problem(place, cause, suggest(name[:200], known)))
    yield from problems
    if problems or (not channel.n_bins and len(variables) > 1):
        return
    values, kept = coordinates_in_use(channel.json, modifier)
    for text, coordinate in zip(texts, values, strict=True):
        if (bad := kept & ~np.isfinite(coordinate)).any():
            where = f"{place}, {flagged(bad)}" if channel.n_bins else place
            remedy = "Change it, or mask the bin." if channel.n_bins else "Change it, or the range."
            yield Problem(where, f"{quoted(text)} has no finite value", remedy)
        elif "domain" not in modifier["data"] and not np.ptp(coordinate[kept]):
            yield Problem(place, f"{quoted(text)} has one value only", "State the 'domain'.")


def _coverage_problems(
    domain: tuple[tuple[float, float], ...], channel: ChannelView, place: str
) -> Iterator[Problem]:
    for i, ((lo, hi), edges) in enumerate(zip(domain, axis_edges(channel.json), strict=True)):
        points = (edges[:-1] + edges[1:]) / 2 if channel.n_bins else edges
        slack = 1e-12 * (hi - lo)  # a domain may end at a centre, which is subject to rounding
        if (outside := (points < lo - slack) | (points > hi + slack)).any():
            axis = f", axis {i}" if len(domain) > 1 else ""
            where = f"{place}{axis}, {flagged(outside)}" if channel.n_bins else place
            what = "the bin centre" if channel.n_bins else "the end of the range"
            cause = f"{what}, {points[outside.argmax()]:g}, is outside the domain [{lo:g}, {hi:g}]"
            yield Problem(where, cause, "Widen the domain, or remove it to use the axis range.")
