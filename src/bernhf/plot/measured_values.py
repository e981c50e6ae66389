"""Measured values side by side, each with its statistical and its systematic part."""

from collections.abc import Mapping
from math import floor, log10
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bernhf.arrays import Floats
from bernhf.errors import InputError
from bernhf.infer.hypotests.intervals import IntervalResult
from bernhf.infer.profiling.profile import Interval
from bernhf.plot.canvas import Target, figure_of, given_axes, named_rows, sheet, titles
from bernhf.plot.presentation import Reference, reference_points
from bernhf.plot.style import BLUE, GUIDE, RED, SMALL, YELLOW, drawing
from bernhf.plot.text import MINUS, number, percent, shown, visible_length, with_mathematics
from bernhf.studies.measurement.breakdown import Part

#: Two values share an axis if they are within this many errors, or this factor, of each other.
_NEAR_ERRORS, _NEAR_FACTOR = 10, 5
_MOST_ROWS, _MOST_PANELS = 60, 6
#: An error that is this many times the smallest, and above the median, may run off the axis.
_VAGUE = 30
_ROW_INCHES, _TICKS_INCHES, _MARGIN_INCHES = 0.36, 0.35, 0.7


class _Row(NamedTuple):
    label: str
    interval: Interval

    @property
    def parts(self) -> list[Part]:
        """The whole error and then, if it was broken down, its statistical and systematic part."""
        parts = getattr(self.interval, "breakdown", None)
        return [Part.of(self.interval), *([parts.stat, parts.syst] if parts else [])]


def _size(interval: Interval) -> float:
    whole = Part.of(interval)
    return max(whole.minus or 0, whole.plus or 0)


def _alike(one: Interval, other: Interval) -> bool:
    if abs(one.value - other.value) <= _NEAR_ERRORS * min(_size(one), _size(other)):
        return True
    # Strengths are alike however well they are measured. A mass is not, beside a yield.
    ratios = [one.value / other.value if other.value else np.inf, _size(one) / (_size(other) or 1)]
    overlap = abs(one.value - other.value) <= 3 * max(_size(one), _size(other))
    is_close = 1 / _NEAR_FACTOR < ratios[0] < _NEAR_FACTOR or overlap
    return is_close and 0.01 < ratios[1] < 100


def _on_common_axes(intervals: Mapping[str, Interval]) -> list[list[str]]:
    """Put together the quantities that one axis can show."""
    groups: list[list[str]] = []
    for name, interval in intervals.items():
        home = next((g for g in groups if any(_alike(interval, intervals[n]) for n in g)), None)
        if home is None:
            groups.append(home := [])
        home.append(name)
    return groups


def _errors(part: Part, places: int) -> str:
    minus, plus = (r"\infty" if s is None else f"{s:.{places}f}" for s in (part.minus, part.plus))
    return rf"$\pm\,{plus}$" if minus == plus else rf"$^{{+{plus}}}_{{-{minus}}}$"


def _write_numbers(ax: Axes, rows: list[_Row], first: float, headed: bool) -> None:
    """Write each value and its errors in columns, which start at a share of the width."""
    smallest = min((size for row in rows if (size := _size(row.interval))), default=1.0)
    heads = ["", "Total", "Stat.", "Syst."][: 1 + max(len(row.parts) for row in rows)]
    columns = first + (1 - first) * (np.arange(len(heads)) + 0.5) / (len(heads) + 0.15)
    look: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center", "ha": "center"}
    for x, head in zip(columns, heads if headed and len(heads) > 2 else [], strict=False):
        ax.text(x, -0.85, head, fontsize=SMALL, **look)
    for y, row in enumerate(rows):
        # Two digits of the smallest error, but no more than three of the row's.
        places = int(np.clip(1 - floor(log10(max(smallest, _size(row.interval) / 10))), 0, 9))
        value = f"{row.interval.value:z.{places}f}".replace("-", MINUS)
        texts = [value, *(_errors(part, places) for part in row.parts)]
        for x, text in zip(columns, texts, strict=False):
            ax.text(x, y, text, fontsize=12.5 if "^" in text else 10.5, **look)


def _reach(rows: list[_Row], references: list[float]) -> tuple[float, float]:
    """Return the ends of the axis. Rows that measure little must not squeeze the others."""
    sizes = [size for row in rows if (size := _size(row.interval))] or [1.0]
    widest = max(_VAGUE * min(sizes), float(np.median(sizes)))
    precise = [row.interval for row in rows if _size(row.interval) <= widest]
    ends = [end for one in precise for end in (one.lower, one.value, one.upper) if end is not None]
    span = np.ptp(ends) or 1.0
    ends += [x for x in references if min(ends) - 2 * span < x < max(ends) + 2 * span]
    margin = 0.08 * (np.ptp(ends) or 1.0)
    return min(ends) - margin, max(ends) + margin


def _draw_bars(ax: Axes, rows: list[_Row], left: float, right: float) -> list[Any]:
    """Draw the errors and their parts. An arrow marks one that runs off the axis, or has no end."""
    values, y = np.array([row.interval.value for row in rows]), np.arange(len(rows))

    def ends(k: int) -> Floats:
        parts = [row.parts[k] if k < len(row.parts) else Part(0, 0) for row in rows]
        minus, plus = np.array([(part.minus, part.plus) for part in parts], dtype=float).T
        return np.array([np.fmax(values - minus, left), np.fmin(values + plus, right)]).clip(
            left, right
        )

    whole = ends(0)
    look: dict[str, Any] = {"color": "black", "zorder": 3}
    shown_at = np.where((values > left) & (values < right), values, np.nan)
    ax.hlines(y, *whole, linewidth=1.2, label="Total", **look)
    ax.plot(shown_at, y, "o", markersize=5, label="Value", **look)
    for side, edge, arrow in zip(whole, (left, right), "<>", strict=True):
        ax.plot(side[side == edge], y[side == edge], arrow, markersize=5, **look)
        ax.plot(side[side != edge], y[side != edge], "|", markersize=8, markeredgewidth=1.2, **look)
    handles: list[Any] = [Line2D([], [], marker="o", linewidth=1.2, label="Total", **look)]
    if any(len(row.parts) > 1 for row in rows):
        for k, label, colour, height in ((1, "Stat.", YELLOW, 0.56), (2, "Syst.", BLUE, 0.3)):
            low, high = ends(k)
            box: dict[str, Any] = {"color": colour, "label": label, "zorder": 1.5 + k / 10}
            handles.append(ax.barh(y, high - low, height, low, **box))
    return handles


def _draw_rows(ax: Axes, rows: list[_Row], references: Mapping[str, float], is_first: bool) -> None:
    """Draw the rows on the left of a panel, and write their numbers on its right."""
    left, right = _reach(rows, list(references.values()))
    drawn_share = 0.56 if any(len(row.parts) > 1 for row in rows) else 0.72
    handles = _draw_bars(ax, rows, left, right)
    handles = handles if is_first else []
    for name, x in references.items():
        if left < x < right:
            handles += ax.plot([x, x], [-0.5, len(rows) - 0.5], color=RED, linewidth=1, label=name)
    named_rows(ax, [row.label for row in rows])
    top = -1.45 if handles else -0.7
    ax.set(xlim=(left, left + (right - left) / drawn_share), ylim=(len(rows) - 0.4, top))
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(left, right)
    ax.set_xticks([x for x in ticks if left <= x <= right])
    ax.tick_params(axis="y", labelsize=11)
    ax.tick_params(axis="x", which="both", top=False)
    ax.tick_params(axis="x", which="minor", length=0)
    ax.xaxis.label.set_x(drawn_share)
    _write_numbers(ax, rows, drawn_share, headed=is_first)
    if handles:
        place: dict[str, Any] = {
            "bbox_to_anchor": (0, -0.9),
            "bbox_transform": ax.get_yaxis_transform(),
        }
        ax.legend(handles=handles, ncols=4, handlelength=1.3, loc="center left", **place)


def _panels(ax: Target, panels: list[list[_Row]]) -> list[Axes]:
    if ax is not None:
        return given_axes(ax, len(panels))
    heights = [_ROW_INCHES * (len(rows) + (0.3 if i else 1)) for i, rows in enumerate(panels)]
    longest = max(visible_length(row.label) for rows in panels for row in rows)
    figure = sheet(
        (6.2 + 0.08 * longest, sum(heights) + _MARGIN_INCHES + _TICKS_INCHES * len(panels))
    )
    return list(figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0])


def _references(reference: Reference | None) -> dict[str, float]:
    return {with_mathematics(name): at[0] for name, at in reference_points(reference).items()}


@drawing
def intervals(
    result: IntervalResult, *, reference: Reference | None = None, ax: Target = None
) -> Figure:
    """Draw each parameter's interval, with its statistical and systematic part if it has them.

    Parameters of a different scale, such as a mass among strengths, get a panel of their own.

    Parameters
    ----------
    result
        The result of `bernhf.interval`.
    reference
        A value to mark, such as 1, or {label: value}.
    ax
        Axes for each panel; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bernhf.interval(bernhf.load("workspaces/multi_channel.json"), breakdown=True)
    >>> figure = bernhf.plot.intervals(result, reference={"SM": 1})
    """
    listed = dict(list(result.parameters.items())[:_MOST_ROWS])
    if not (groups := _on_common_axes(listed)[:_MOST_PANELS]):
        raise InputError("this result has no interval to draw")
    panels = [[_Row(shown(name), listed[name]) for name in names] for names in groups]
    axes = _panels(ax, panels)
    for one, rows in zip(axes, panels, strict=True):
        _draw_rows(one, rows, _references(reference), is_first=one is axes[0])
    axes[-1].xaxis.label.set_text("Measured value")
    count, total = sum(map(len, groups)), len(result.parameters)
    titles(
        axes[0],
        f"{count} of {total} parameters" if count < total else "",
        f"{percent(result.cl)} CL",
    )
    return figure_of(axes[0])


@drawing
def by_channel(
    result: IntervalResult, *, reference: Reference | None = None, ax: Target = None
) -> Figure:
    """Draw the POI as each channel measures it, and below them the combined value.

    Parameters
    ----------
    result
        The result of `bernhf.interval` with `per_channel`.
    reference
        A value to mark, such as 1, or {label: value}.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bernhf.interval(bernhf.load("workspaces/multi_channel.json"), per_channel=True)
    >>> figure = bernhf.plot.by_channel(result)
    """
    if not (channels := getattr(result, "channels", None)):
        raise InputError("this result has no values by channel: ask `interval` for per_channel")
    poi, test = str(getattr(result, "poi", "")), getattr(result, "compatibility", None)
    rows = [_Row(shown(name), one) for name, one in list(channels.items())[:_MOST_ROWS]]
    some = f"{len(rows)} of {len(channels)} channels" if len(rows) < len(channels) else ""
    if combined := result.parameters.get(poi):
        rows.append(_Row("Combined", combined))
    (one,) = _panels(ax, [rows])
    _draw_rows(one, rows, _references(reference), is_first=True)
    one.xaxis.label.set_text(shown(poi))
    if combined:
        one.axhline(len(rows) - 1.5, color="black", linewidth=0.6)
        one.plot([combined.value] * 2, [-0.5, len(rows) - 1], zorder=1.4, **GUIDE)
    p_value = (
        ""
        if test is None or test.p_value is None
        else f"Compatibility: p = {number(test.p_value, 2)}"
    )
    titles(one, ", ".join(filter(None, [some, p_value])), f"{percent(result.cl)} CL")
    return figure_of(one)
