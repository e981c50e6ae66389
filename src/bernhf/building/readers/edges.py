"""Bin edges from what a table gives: both ends of each bin, or one point and maybe a width."""

from collections.abc import Sequence

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.spec.problems import input_error

_ROUNDING = 0.02  # printed positions may be off by this share of a bin


def from_ends(low: Floats, high: Floats, places: Sequence[str]) -> Floats:
    """Join bins, in rising order, that must meet. `places` names each bin's row."""
    widths = high - low
    for i in np.flatnonzero(widths <= 0)[:1]:
        cause = f"the bin from {low[i]:g} to {high[i]:g} has no width"
        raise input_error(cause, "Give the lower edge, then the upper.", places[i])
    for i in np.flatnonzero(np.abs(low[1:] - high[:-1]) > _slack(widths))[:1]:
        cause = f"this bin starts at {low[i + 1]:g}, but the one before ends at {high[i]:g}"
        raise input_error(cause, "List every bin once, the empty ones too.", places[i + 1])
    return np.array([float(f"{edge:.14g}") for edge in (*low, high[-1])])


def with_gaps(low: Floats, high: Floats, places: Sequence[str]) -> tuple[Floats, Ints]:
    """Join bins in rising order, with a bin for each gap. Also return where each bin went."""
    widths = high - low
    is_gap = low[1:] - high[:-1] > _slack(widths)
    after = np.flatnonzero(is_gap) + 1
    joined = from_ends(
        np.insert(low, after, high[after - 1]),
        np.insert(high, after, low[after]),
        np.insert(np.array(places), after, "").tolist(),
    )
    return joined, np.arange(len(low)) + np.append(0, np.cumsum(is_gap))


def _slack(widths: Floats) -> Floats:
    """How far apart neighbouring bins may be printed, and still meet."""
    return _ROUNDING * np.nan_to_num(np.minimum(widths[:-1], widths[1:]), posinf=0)


def even_widths(points: Floats, noun: str, places: Sequence[str]) -> tuple[Floats, Floats]:
    """Return rising points put back on their even grid, and the widths of their bins."""
    remedy = "Add a column of widths, or of low and high edges, and list the empty bins too."
    if len(points) < 2:
        raise input_error(f"one of the {noun} does not give a width", remedy, places[0])
    steps = np.diff(points)
    for i in np.flatnonzero(steps == 0)[:1]:
        cause = f"{points[i]:g} is listed twice among the {noun}"
        raise input_error(
            cause, "List each bin once; a list of events needs --events.", places[i + 1]
        )
    grid, step = np.linspace(points[0], points[-1], len(points), retstep=True)
    if np.abs(points - grid).max() > _ROUNDING * step:
        usual = np.median(steps[:3])
        i = int(np.argmax(np.abs(steps - usual) >= min(np.abs(steps - usual).max(), 0.05 * usual)))
        jump = f"{points[i + 1]:g} is {steps[i]:g} from the one before, not {usual:g}"
        cause = f"the {noun} are uneven ({jump}), so they do not give the widths"
        raise input_error(cause, remedy, places[i + 1])
    return grid, np.full(len(points), step)


def from_points(
    points: Floats, widths: Floats | None, places: Sequence[str], centres: bool = True
) -> Floats:
    """Return the edges of bins with these rising centres or lower edges."""
    if widths is None:
        points, widths = even_widths(points, "centres" if centres else "lower edges", places)
    low = points - widths / 2 if centres else points
    return from_ends(low, low + widths, places)
