"""That one sample's expressions, tables and definitions can be read, whatever they name."""

from collections.abc import Iterator
from itertools import pairwise

from bernhf.errors import Problem
from bernhf.shapes.expression import ExpressionError, parse
from bernhf.shapes.quantities import CircularDefinition, Quantity, reached
from bernhf.spec.checks.magnitudes import too_large
from bernhf.spec.geometry import Json
from bernhf.spec.locations import counted, place_of, quoted
from bernhf.spec.nominal import definitions_of, stated_quantities
from bernhf.spec.size_limits import MIN_SCALE


def quantity_problems(sample: Json, n_bins: int) -> Iterator[Problem]:
    """Report what keeps a sample from being evaluated. An unbinned channel has 0 bins."""
    problems: list[Problem] = []
    for place, quantity in stated_quantities(sample):
        if "expr" in quantity:
            problems += syntax_problems(quantity["expr"], place)
        elif "bins" in quantity:
            remedy = "Put it into a factor modifier of its own."
            problems.append(Problem(place, "has 'bins', and needs a single value", remedy))
        else:
            problems += _table_problems(quantity, place)
    yield from problems or _definition_problems(sample)
    for modifier in sample["modifiers"]:
        if modifier["type"] == "factor" and "bins" in modifier["data"]:
            yield from _bin_problems(modifier, n_bins)


def _table_problems(table: Quantity, place: str) -> Iterator[Problem]:
    at, values = table["at"], table["values"]
    if len(at) != len(values):
        cause = f"the table has {counted(len(at), 'point')} and {counted(len(values), 'value')}"
        yield Problem(place, cause, "Give one value for each point of 'at'.")
    if falls := [(a, b) for a, b in pairwise(at) if not b - a >= MIN_SCALE]:
        cause = f"'at' does not rise: {falls[0][0]:g} is followed by {falls[0][1]:g}"
        yield Problem(place, cause, "Sort the table, and remove repeats.")
    yield from too_large(at, f"{place}, at", "item")
    yield from too_large(values, f"{place}, values", "item")


def _definition_problems(sample: Json) -> Iterator[Problem]:
    definitions = definitions_of(sample)
    try:
        reached(definitions, definitions)
    except CircularDefinition as circle:
        place = f"definition {quoted(circle.args[0])}"
        yield Problem(place, "depends on itself", "Give a parameter and a definition two names.")


def _bin_problems(modifier: Json, n_bins: int) -> Iterator[Problem]:
    place, count = place_of(modifier=modifier["name"]), len(modifier["data"]["bins"])
    if not n_bins:
        cause = "has a value for each bin, and this channel is unbinned"
        yield Problem(place, cause, "Give one 'expr', or give the axis edges.")
    elif count != n_bins:
        cause = f"has {counted(count, 'value')}, but the channel has {counted(n_bins, 'bin')}"
        yield Problem(f"{place}, bins", cause, "Give one for each bin.")


def syntax_problems(text: str, place: str) -> Iterator[Problem]:
    """Report an expression that cannot be parsed."""
    try:
        parse(text)
    except ExpressionError as error:
        yield from (Problem(place, problem.cause, problem.remedy) for problem in error.problems)


def at_name(text: str, name: str, cause: str) -> str:
    """Add to a cause where a name stands in an expression."""
    return ExpressionError(text, parse(text).names[name], cause).problems[0].cause
