"""Expressions and tables: that they can be read, what they name, and their values at the start."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bernhf.errors import Problem, suggest
from bernhf.modifiers import PER_BIN
from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.quadrature import knots, quadrature
from bernhf.shapes.quantities import Quantity, is_derived, names_in, value_of
from bernhf.spec.checks.formulas import floors, formula_problems
from bernhf.spec.checks.parameters import EXPRESSION, DeclaredParameters
from bernhf.spec.checks.partial_workspace import ChannelView, PartialWorkspace
from bernhf.spec.checks.samples import at_name, derived_quantities
from bernhf.spec.geometry import Json, axis_ranges, axis_variables
from bernhf.spec.locations import place_of, quoted
from bernhf.spec.nominal import Starts, parameters_in, start_arguments
from bernhf.spec.size_limits import MAX_EXPRESSION_NAMES, MAX_MAGNITUDE, MIN_SCALE

_Sets = Mapping[str, DeclaredParameters]
_OTHER_STARTS = "Change it, or the 'inits' of its parameters."


def expression_problems(parts: PartialWorkspace, sets: _Sets) -> Iterator[Problem]:
    """Check the samples of format 2 in each measurement, and report each problem once."""
    found: dict[Problem, None] = {}
    readable = [
        (channel, sample)
        for channel in parts.channels
        if any(summary.format_2 for _, summary in channel.samples)
        and not any(formula_problems(channel))
        for sample, summary in channel.samples
        if summary.format_2 and not summary.problems
    ]
    measurements = parts.document["measurements"] if readable and parts.whole else []
    several = len(measurements) > 1
    for measurement in measurements:
        starts = Starts(parts.document["channels"], measurement["config"]["parameters"])
        within = f", in {place_of(measurement=measurement['name'])}" if several else ""
        for channel, sample in readable:
            problems = list(_name_problems(sample, channel, sets, starts))
            for key, cause, remedy in problems or _start_problems(sample, channel, starts):
                found[Problem(f"{channel.place(sample)}{key}{within}", cause, remedy)] = None
    return iter(found)


def _at_name(quantity: Quantity, name: str, cause: str) -> str:
    return at_name(quantity["expr"], name, cause) if "expr" in quantity else cause


def _name_problems(
    sample: Json, channel: ChannelView, sets: _Sets, starts: Starts
) -> Iterator[tuple[str, str, str]]:
    if (count := len(parameters_in(sample, channel.json))) > MAX_EXPRESSION_NAMES:
        cause = f"its expressions have {count} parameters, over the limit of {MAX_EXPRESSION_NAMES}"
        yield "", cause, "Use fewer, or split the sample."
        return
    variables = axis_variables(channel.json)[0]
    for key, quantity in derived_quantities(sample):
        for name in names_in(quantity):
            if name in variables and quantity is sample.get("shape"):
                continue
            kind = sets[name].types[0]
            if kind in (*PER_BIN, "bernstein"):
                cause = f"{quoted(name)} is a {kind}, which has many parameters"
                yield f", {key}", _at_name(quantity, name, cause), "Use another name."
            elif kind == EXPRESSION and name not in starts:
                known = [n for n, own in sets.items() if own.types[0] != EXPRESSION]
                hint = suggest(name[:200], dict.fromkeys([*starts, *known, *variables]))
                if name in variables:
                    hint = 'Only a shape of the type "formula" can depend on the axis.'
                remedy = f'{hint} A new parameter needs "inits" in the measurement\'s parameters.'
                cause = f"{quoted(name)} is no modifier, and has no 'inits'"
                yield f", {key}", _at_name(quantity, name, cause), remedy.strip()


def _is_smooth(jet: Jet) -> Any:
    return np.isfinite(sum(jet.first.values()) + sum(jet.second.values()))


def _start_problems(
    sample: Json, channel: ChannelView, starts: Starts
) -> Iterator[tuple[str, str, str]]:
    names = parameters_in(sample, channel.json)
    values = {name: Jet.variable(name, np.float64(starts[name])) for name in names}
    if any(np.isnan(jet.value) for jet in values.values()):
        return  # the check of the settings reports a plain name that has no start
    shape, problems = sample.get("shape", {}), []
    for key, quantity in derived_quantities(sample):
        if quantity is not shape:
            jet = value_of(quantity, values)
            if not abs(jet.value) <= MAX_MAGNITUDE:
                problems.append((f", {key}", f"is {jet.value:g} at the start", _OTHER_STARTS))
            elif not _is_smooth(jet):
                problems.append((f", {key}", "has no derivative at the start", _OTHER_STARTS))
    for key, floor in floors(shape, channel).items() if shape else ():
        start = value_of(shape[key], starts).value
        if is_derived(shape[key]) and start <= floor.value + MIN_SCALE:
            cause = f"is {start:g} at the start, which is not above {floor.words}"
            problems.append((f", shape, {key}", cause, _OTHER_STARTS))
    yield from problems or (_density_problems(sample, channel, starts) if shape else ())


def _density_problems(
    sample: Json, channel: ChannelView, starts: Starts
) -> Iterator[tuple[str, str, str]]:
    shape, arguments = start_arguments(sample, channel.json, starts)
    if any(not arguments[key] > 0 for key in shape.positive):
        return  # the check of the settings reports this
    shares = [arguments[key] for key in shape.fractions]
    if min(shares, default=0) < 0 or sum(shares) > 1 + 1e-12:
        cause = f"the fractions are {', '.join(f'{share:g}' for share in shares)} at the start"
        yield ", shape", cause, "Each must be 0 or more, and their sum at most 1."
    if not shape.free_form:
        return
    lo, hi = axis_ranges(channel.json)[0]
    (x,), (weight,), _ = quadrature(np.array([lo, hi]), knots(shape, lo, hi, arguments), 1)
    jets = {key: Jet.variable(key, value) for key, value in arguments.items()}
    log = lift(shape.log_density(x, **jets))
    if (bad := ~((log.value < np.inf) & _is_smooth(log))).any():
        cause = f"the density is negative or not finite at x = {x[bad.argmax()]:.6g}, at the start"
        yield ", shape, expr", cause, _OTHER_STARTS
    elif log.value.max() == -np.inf:
        yield ", shape, expr", "the density is 0 everywhere at the start", _OTHER_STARTS
    else:
        mass = weight * np.exp(log.value - log.value.max())
        unresolved = weight < 1e-12 * (hi - lo)
        if mass[unresolved].sum() > 1e-3 * mass.sum():
            cause = f"the density has no finite integral near x = {x[log.value.argmax()]:.6g}"
            yield ", shape, expr", f"{cause}, at the start", _OTHER_STARTS
