"""`bernstein` modifiers: each against its channel, and those of one name against each other."""

import json
from collections.abc import Iterator
from typing import Any

from bernhf.errors import Problem
from bernhf.spec.checks.channels import interval_problems
from bernhf.spec.checks.partial_workspace import ChannelView, PartialWorkspace
from bernhf.spec.geometry import Json, Polynomial, axis_edges, polynomial_domain, polynomial_of
from bernhf.spec.locations import counted, flagged
from bernhf.spec.size_limits import MAX_ORDER


def polynomial_problems(parts: PartialWorkspace) -> Iterator[Problem]:
    """Check every polynomial. Of one that is off, all that matters is that it is off everywhere."""
    first_uses: dict[str, tuple[str, dict[str, Any]]] = {}
    for channel, sample, modifier in parts.modifiers("bernstein"):
        place, polynomial = channel.place(sample, modifier), polynomial_of(channel.json, modifier)
        traits: dict[str, Any] = {"order": polynomial.orders, "min_order": polynomial.min_order}
        if polynomial.orders is not None:
            if problems := list(_own_problems(polynomial, modifier, channel, place)):
                yield from problems
                continue
            domain = polynomial_domain(channel.json, modifier)
            traits |= {"domain": domain, "normalized": polynomial.normalized}
        other, expected = first_uses.setdefault(polynomial.name, (channel.place(sample), traits))
        for key, value in traits.items():
            here, there = _written(value), _written(expected.get(key, value))
            if here != there and value != expected[key]:
                cause = f"{key!r} is {here} here, but {there} in {other}"
                remedy = f"State the same {key!r} wherever the name is used, or use two names."
                yield Problem(place, cause, remedy)


def _written(value: Any) -> str:
    return json.dumps(value[0] if isinstance(value, tuple) and len(value) == 1 else value)


def _own_problems(
    polynomial: Polynomial, modifier: Json, channel: ChannelView, place: str
) -> Iterator[Problem]:
    orders, n_axes = polynomial.orders or (), polynomial.n_axes
    axes = "one axis" if n_axes == 1 else "two axes"
    if len(orders) != n_axes:
        cause = f"has {counted(len(orders), 'order')}, but the channel has {axes}"
        yield Problem(place, cause, "Give one for each axis: 2, or [2, 1].")
    if max(orders) > MAX_ORDER:
        cause = f"order {max(orders):g} is over the limit of {MAX_ORDER}"
        yield Problem(place, cause, "Lower it, or use a shapefactor to free every bin.")
    if "domain" not in modifier["data"]:
        return
    domain = polynomial_domain(channel.json, modifier)
    if len(domain) != n_axes:
        cause = f"the domain has {counted(len(domain), 'interval')}, but the channel has {axes}"
        yield Problem(place, cause, "Give one [lo, hi] for each axis.")
    elif problems := [p for ends in domain for p in interval_problems(*ends, f"{place}, domain")]:
        yield from problems
    else:
        yield from _coverage_problems(domain, channel, place)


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
