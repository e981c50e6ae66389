"""Expressions and tables in each measurement: what they name, and their values at the start."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bernhf.errors import Problem, suggest
from bernhf.modifiers import PER_BIN
from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.graph import Graph
from bernhf.shapes.program import Derivatives, Program
from bernhf.shapes.quadrature import knots, quadrature
from bernhf.shapes.quantities import (
    Quantity,
    closed,
    direct_names,
    is_derived,
    parameters_behind,
    reached,
    sensitivities,
    value_of,
)
from bernhf.spec.checks.formulas import floors, formula_problems
from bernhf.spec.checks.parameters import EXPRESSION, DeclaredParameters
from bernhf.spec.checks.partial_workspace import ChannelView, PartialWorkspace
from bernhf.spec.checks.quantities import at_name
from bernhf.spec.geometry import Json, axis_ranges, axis_variables
from bernhf.spec.locations import place_of, quoted
from bernhf.spec.nominal import (
    Starts,
    definitions_of,
    parameters_in,
    quantities_in_yields,
    shape_of,
    start_arguments,
    table_ranges,
)
from bernhf.spec.size_limits import MAX_EXPRESSION_NAMES, MAX_MAGNITUDE, MIN_SCALE

_Sets = Mapping[str, DeclaredParameters]
#: A place within a sample, a cause and a remedy.
_Fault = tuple[str, str, str]
_OTHER_STARTS = "Change it, or the 'inits' of its parameters."


def expression_problems(parts: PartialWorkspace, sets: _Sets) -> Iterator[Problem]:
    """Check the samples that may have expressions, and report each problem once."""
    problems: dict[Problem, None] = {}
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
            faults = list(_name_problems(sample, channel, sets, starts))
            for key, cause, remedy in faults or _start_problems(sample, channel, starts):
                problems[Problem(f"{channel.place(sample)}{key}{within}", cause, remedy)] = None
    return iter(problems)


def _at_name(quantity: Quantity, name: str, cause: str) -> str:
    has_text = is_derived(quantity) and "expr" in quantity and name in direct_names(quantity)
    return at_name(quantity["expr"], name, cause) if has_text else cause


def _uses(sample: Json, channel: ChannelView) -> Iterator[tuple[str, Quantity, str]]:
    """Yield each place, quantity and name of a parameter, for all that a sample's yields need."""
    definitions, shape = definitions_of(sample), sample.get("shape", {})
    variables, seen = axis_variables(channel.json)[0], set[str]()
    for place, quantity in quantities_in_yields(sample):
        if quantity is not shape:
            names = reached(direct_names(quantity), definitions, known=seen)
            seen.update(name for name in names if name in definitions)
            yield from ((place, quantity, name) for name in names if name not in definitions)
    for name in parameters_behind([shape], definitions) if "expr" in shape else ():
        if name not in variables:
            yield "shape, expr", shape, name


def _name_problems(
    sample: Json, channel: ChannelView, sets: _Sets, starts: Starts
) -> Iterator[_Fault]:
    variables = axis_variables(channel.json)[0]
    if "expr" in sample.get("shape", {}):
        if taken := [name for name in variables if name in definitions_of(sample)]:
            yield f", definition {quoted(taken[0])}", "has the name of the axis", "Rename it."
            return
        if (count := len(shape_of(sample, channel.json)[0].keys)) > MAX_EXPRESSION_NAMES:
            cause = f"it has {count} parameters, over the limit of {MAX_EXPRESSION_NAMES}"
            remedy = "Move the parts that have no x into the sample's 'definitions'."
            yield ", shape, expr", cause, remedy
            return
    for place, quantity, name in _uses(sample, channel):
        kind = sets[name].types[0]
        if kind in (*PER_BIN, "bernstein") and not sets[name].conflicted:
            cause = f"{quoted(name)} is a {kind}, which has many parameters"
            yield f", {place}", _at_name(quantity, name, cause), "Use another name."
        elif kind == EXPRESSION and name not in starts:
            known = [n for n, declared in sets.items() if declared.types[0] != EXPRESSION]
            choices = dict.fromkeys([*starts, *known, *variables, *definitions_of(sample)])
            hint = suggest(name[:200], choices)
            if name in variables:
                hint = 'Only a shape of the type "formula" can depend on the axis.'
            remedy = f'{hint} A new parameter needs "inits" in the measurement\'s parameters.'
            cause = f"{quoted(name)} is no modifier, and has no 'inits'"
            yield f", {place}", _at_name(quantity, name, cause), remedy.strip()


def _is_smooth(jet: Jet) -> Any:
    return np.isfinite(sum(jet.first.values()) + sum(jet.second.values()))


def _value_problem(place: str, value: float, smooth: bool) -> Iterator[_Fault]:
    if not abs(value) <= MAX_MAGNITUDE:
        yield f", {place}", f"is {value:g} at the start", _OTHER_STARTS
    elif not smooth:
        yield f", {place}", "has no derivative at the start", _OTHER_STARTS


def _bin_problems(sample: Json, names: list[str], starts: Starts) -> Iterator[_Fault]:
    """Evaluate all bins at once, since there may be thousands."""
    for modifier in sample["modifiers"]:
        if modifier["type"] != "factor" or "bins" not in modifier["data"]:
            continue
        graph = Graph({name: index for index, name in enumerate(names)})
        bins = (closed(quantity, definitions_of(sample)) for quantity in modifier["data"]["bins"])
        program = Program(graph, [graph.quantity(quantity) for quantity in bins])
        state = program.at(np.array([[starts[name] for name in names]], dtype=float))
        derivatives = Derivatives(program, np.ones(len(names), dtype=bool))
        rough = set(derivatives.output[~np.isfinite(derivatives.slopes(state).outputs[0])].tolist())
        place = place_of(modifier=modifier["name"])
        for k, value in enumerate(state.outputs[0].tolist()):
            yield from _value_problem(f"{place}, bin {k}", value, k not in rough)


def _start_problems(sample: Json, channel: ChannelView, starts: Starts) -> Iterator[_Fault]:
    names = parameters_in(sample, channel.json)
    if any(np.isnan(starts[name]) for name in names):
        return  # the check of the settings reports a plain name that has no start
    for name, (lo, hi) in table_ranges([sample]).items():
        if name in names and not lo <= starts[name] <= hi:
            cause = (
                f"{quoted(name)} starts at {starts[name]:g}, and its table covers {lo:g} to {hi:g}"
            )
            yield "", cause, "Change its 'inits', or extend the table."
            return
    shape, problems = sample.get("shape", {}), list(_bin_problems(sample, names, starts))
    for place, stated in quantities_in_yields(sample, bins=False):
        if stated is not shape and is_derived(quantity := closed(stated, definitions_of(sample))):
            at_start = sensitivities(quantity, starts)
            smooth = np.isfinite(at_start.slopes + at_start.bends).all()
            problems += _value_problem(place, at_start.value, bool(smooth))
    for key, floor in floors(shape, channel).items() if shape else ():
        argument = closed(shape[key], definitions_of(sample))
        start = value_of(argument, starts).value
        if is_derived(argument) and start <= floor.value + MIN_SCALE:
            cause = f"is {start:g} at the start, which is not above {floor.words}"
            problems.append((f", shape, {key}", cause, _OTHER_STARTS))
    yield from problems or (_density_problems(sample, channel, starts) if shape else ())


def _density_problems(sample: Json, channel: ChannelView, starts: Starts) -> Iterator[_Fault]:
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
