"""Where on the axis an expression has kinks and steps, and how those places move.

An expression changes its form where one of its switches passes through 0: the argument of `abs`,
or the difference of the two sides of `min`, `max` or a comparison. Integrals are cut there. Since
the cuts carry derivatives, so do the limits of integration, and a free kink or step is exact.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.shapes.autodiff import Jet, lift, plain, where
from bernhf.shapes.evaluation import OPERATIONS
from bernhf.shapes.expression import Expression
from bernhf.shapes.functions import SWITCHING
from bernhf.shapes.tables import Table

#: Switches are looked at on this grid. Two zeros of one switch within a step of it are left to the
#: adaptive knots, as are any beyond the first `_MOST_KINKS`.
_GRID = np.linspace(0, 1, 257)
_MOST_KINKS = 64
#: A zero is found when the switch has fallen to this share of its change over a step of the grid.
_ZERO = 1e-12
_MOST_STEPS = 12


def _switches(
    expression: Expression, values: Mapping[str, Any], x: Jet
) -> tuple[list[Jet], Floats]:
    """Return the switches, and the points of the tables that are functions of x itself."""
    switches: list[Jet] = []
    points = [np.empty(0)]

    def switching(kind: str, *operands: Jet) -> Jet:
        switches.append(operands[0] - operands[1] if len(operands) == 2 else operands[0])
        return OPERATIONS[kind](*operands)

    def in_table(table: Table, operand: Jet) -> Jet:
        if operand is x:
            points.append(table.at)
        elif len(table.at) <= _MOST_KINKS:
            switches.extend(operand - point for point in table.at)
        return table(operand)

    recording: dict[str, Callable[..., Jet]] = {k: partial(switching, k) for k in SWITCHING}
    recording |= {"name": lambda name: lift(values.get(name, x)), "table": in_table}
    expression.fold(OPERATIONS | recording)
    return switches, np.concatenate(points)


def _brackets(on_grid: Floats) -> tuple[Ints, Ints, Any]:
    """Return the switch and the grid step of each change of sign, and whether there is one.

    `on_grid` is (rows, switches, grid), and the results are (rows, most changes in a row).
    """
    before, after = on_grid[:, :, :-1], on_grid[:, :, 1:]
    changes = (((before <= 0) & (after > 0)) | ((before >= 0) & (after < 0))).reshape(
        len(before), -1
    )
    count = min(int(changes.sum(axis=1).max()), _MOST_KINKS)
    places = np.argsort(~changes, axis=1, kind="stable")[:, :count]
    switch, step = np.divmod(places, before.shape[2])
    return switch, step, np.take_along_axis(changes, places, axis=1)


def kinks(expression: Expression, lo: float, hi: float, arguments: Mapping[str, Any]) -> Jet:
    """Return the places, (rows, places), given arguments that are numbers or (rows, 1) columns.

    Any name that has no argument is x. Rows with fewer places are padded with `lo`.
    """
    numbers = {name: plain(value) for name, value in arguments.items()}
    grid = np.tile(lo + (hi - lo) * _GRID, (max(map(np.size, numbers.values()), default=1), 1))
    if sum(step.kind in SWITCHING for step in expression.steps) > 1 or expression.definitions:
        # A window such as abs(x - a) < b is narrower than any grid, but lies around a kink.
        inner = _kinks_on(grid, expression, numbers).value
        grid = np.sort(np.hstack([grid, inner]))
    return _kinks_on(grid, expression, arguments)


def _kinks_on(grid: Floats, expression: Expression, arguments: Mapping[str, Any]) -> Jet:
    numbers = {name: plain(value) for name, value in arguments.items()}
    rows, (lo, hi) = len(grid), grid[0, [0, -1]]
    switches, points = _switches(expression, numbers, lift(grid))
    points = np.tile(points.clip(lo, hi), (rows, 1))
    varying = [k for k, switch in enumerate(switches) if np.shape(switch.value) == grid.shape]
    if not varying:
        return lift(points)
    on_grid = np.stack([switches[k].value for k in varying], axis=1)
    switch, step, exists = _brackets(on_grid)

    def switch_at(x: Any, values: Mapping[str, Any]) -> Jet:
        every, chosen = _switches(expression, values, lift(x))[0], lift(0.0)
        for k in np.unique(switch):
            chosen = where(switch == k, every[varying[k]], chosen)
        return chosen

    row = np.arange(rows)[:, None]
    a, b, at_a, at_b = (
        grid[row, step],
        grid[row, step + 1],
        *(on_grid[row, switch, step + k] for k in (0, 1)),
    )
    small = _ZERO * np.abs(at_b - at_a) * (1 + max(abs(lo), abs(hi)) / (hi - lo))
    left, right = a, b
    for _ in range(_MOST_STEPS):  # the secant method, which needs one step for a straight line
        if not (moving := exists & ~(np.abs(at_b) <= small) & (at_a != at_b)).any():
            break
        better = np.where(moving, b - at_b * (b - a) / (at_b - at_a), b).clip(left, right)
        a, at_a, b, at_b = b, at_b, better, switch_at(better, numbers).value
    # A switch that jumps across 0 does so at another switch's zero, and has none of its own.
    exists &= np.abs(at_b) <= small
    place = lift(b)
    if exists.any() and any(lift(value).first for value in arguments.values()):
        slope = switch_at(Jet.variable(0, b), numbers).first.get(0, np.inf)
        for _ in range(2):  # each of Newton's steps makes one more order of derivatives exact
            move = switch_at(place, arguments) / np.where(slope != 0, slope, np.inf)
            place = place - Jet(0.0, move.first, move.second)
    place = where(exists, place, lo)

    def after(leading: Floats, part: Any) -> Floats:
        return np.hstack([leading, np.broadcast_to(part, switch.shape)])

    joined = place.map(partial(after, 0 * points))
    return Jet(after(points, place.value), joined.first, joined.second)
