"""Where several rising functions cross zero, found together with few evaluations.

Every evaluation is a fit, and the functions are square roots of likelihood ratios: nearly straight
lines. Inverse interpolation then needs three or four steps, and a bracket keeps it safe.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.profiling.settings import ENDLESS, MOST_ROOT_STEPS, NARROWEST_BRACKET


class Crossings(NamedTuple):
    """Where each search ended: at a root, at the end of its reach, or at the domain's edge."""

    t: Floats
    at_end: Bools
    at_edge: Bools


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def crossings(
    function: Callable[[Floats, Ints], Floats],
    at_zero: Floats,
    guess: Floats,
    reach: Floats,
    tolerance: float = 1e-5,
) -> Crossings:
    """Find t in (0, reach] where each function, negative at t = 0, crosses zero.

    `function(t, which)` evaluates some of them, and is infinite outside the domain. A function
    that stays negative however far it is followed ends at t = inf.
    """
    n = len(guess)
    t, low, high = np.minimum(guess, reach), np.zeros(n), np.full(n, np.inf)
    seen_t, seen_f = np.zeros((3, n)), np.tile(at_zero, (3, 1)).astype(float)
    outside, at_end, at_edge = np.zeros(n, bool), reach <= 0, np.zeros(n, bool)
    live = ~at_end
    for step in range(MOST_ROOT_STEPS):
        if not live.any():
            return Crossings(t, at_end, at_edge)
        f = np.zeros(n)
        f[live] = function(t[live], np.flatnonzero(live))
        low, high = np.where(f < 0, t, low), np.where(f > 0, t, high)
        outside = np.where(f > 0, np.isinf(f), outside)
        fresh = np.isfinite(f)
        seen_t = np.where(fresh, [*seen_t[1:], t], seen_t)
        seen_f = np.where(fresh, [*seen_f[1:], f], seen_f)
        aim = _interpolate(seen_t, seen_f)
        inside = (aim > low) & (aim < high) & fresh & ((step < 8) | (step % 2 == 0))
        middle = np.where(low > 0, np.sqrt(low * high), high / 4)
        fallback = np.where(np.isfinite(high), middle, 4 * t)
        following = np.minimum(np.where(inside, np.minimum(aim, 30 * t), fallback), reach)

        # A search ends in one of three ways.
        at_root = live & (np.abs(f) < tolerance)
        never_crosses = live & ~at_root & (f < 0) & ((t >= reach) | (t > ENDLESS * guess))
        # A poor guess must not close a bracket from 0, unless the domain itself ends there.
        scale = np.where(low > 0, low, guess * np.where(outside, 1, NARROWEST_BRACKET))
        bracket_closed = live & ~at_root & (high - low < NARROWEST_BRACKET * scale)
        at_end |= never_crosses
        at_edge |= bracket_closed & outside
        live &= ~(at_root | never_crosses | bracket_closed)

        t = np.where(live | (at_root & inside), following, t)  # a root gets one last correction
        t = np.where(never_crosses, np.where(t < reach, np.inf, reach), t)
        t = np.where(bracket_closed, low, t)
    raise ResultError("the search for a crossing of the profile likelihood did not converge")


def _interpolate(t: Floats, f: Floats) -> Floats:
    """Return the zero of the parabola t(f) through three points, or of the line through two."""
    slope = (t[2] - t[1]) / (f[2] - f[1])
    line = t[2] - f[2] * slope
    bend = (slope - (t[1] - t[0]) / (f[1] - f[0])) / (f[2] - f[0]) * f[2] * f[1]
    return np.where(np.abs(bend) < 0.5 * np.abs(line - t[2]), line + bend, line)
