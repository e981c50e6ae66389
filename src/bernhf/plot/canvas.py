"""Figures that pyplot does not know of, their panels, and legends that keep clear of the data."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, NullLocator, ScalarFormatter

from bernhf.arrays import Bools
from bernhf.errors import InputError, Problem, suggest
from bernhf.plot.style import PLAIN_POWERS, SMALL, styled
from bernhf.plot.text import literal, visible_length

#: Where to draw: the axes of each panel, or None for a new figure.
Target = Axes | Iterable[Axes] | None

MOST_ROWS = 40  # with more models than this, only some are named
SIZE = (6.0, 4.6)


class Sheet(Figure):
    """A figure that keeps its style whenever it is drawn, and shows itself in notebooks."""

    def draw(self, renderer: Any) -> None:
        """Draw in the style, as ticks are made only now."""
        with styled():
            _plain_numbers(self)
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png", dpi=110)
        return content.getvalue()


def _all_axes(figure: Figure) -> list[Axis]:
    return [axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)]


def _plain_numbers(figure: Figure) -> None:
    """Mathtext is slow, so only an axis with a power of ten uses it."""
    low, high = PLAIN_POWERS
    for axis in _all_axes(figure):
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            largest = np.abs(axis.get_view_interval()).max()
            formatter.set_useMathText(not 10.0 ** (low + 2) < largest < 10.0**high)


def _pin_titles(figure: Figure) -> None:
    """Spare matplotlib its search for a title's height, where nothing else is above the panel."""
    for ax in figure.axes:
        formatter, ticks = ax.yaxis.get_major_formatter(), ax.xaxis.get_tick_params()
        has_power = isinstance(formatter, ScalarFormatter) and formatter.get_useMathText()
        if not (has_power or ticks.get("labeltop") or ax.child_axes or ax.get_title("center")):
            above = ax.title.get_transform().transform((0, 1))[1] - ax.bbox.y1
            pad = round(above * 72 / figure.dpi, 6)
            ax.set_title("", loc="center", y=1, pad=pad)


@contextmanager
def laid_out(figure: Figure) -> Iterator[None]:
    """Place the panels for one drawing, and then put them back, or they would creep with each.

    Saving would otherwise draw the whole figure once just for its layout.
    """
    engine = figure.get_layout_engine()
    places = [(ax, ax.get_position(original=True), ax.get_in_layout()) for ax in figure.axes]
    if engine is not None:
        _plain_numbers(figure)
        _pin_titles(figure)
        bare = [a for a in _all_axes(figure) if isinstance(a.get_minor_formatter(), NullFormatter)]
        locators: list[Any] = [axis.minor.locator for axis in bare]
        for axis in bare:  # ticks without labels take no room
            axis.minor.locator = NullLocator()
        engine.execute(figure)
        for axis, locator in zip(bare, locators, strict=True):
            axis.minor.locator = locator
        figure.set_layout_engine(None)
    try:
        yield
    finally:
        figure.set_layout_engine(engine)
        for ax, place, in_layout in places:
            ax.set_position(place)
            ax.set_in_layout(in_layout)


def sheet(size: tuple[float, float] = SIZE) -> Figure:
    """Return an empty figure. Its size is in inches."""
    return Sheet(figsize=size, layout="constrained")


def given_axes(ax: Target, *counts: int) -> list[Axes]:
    """Return the caller's axes as a flat list, of one of the allowed lengths."""
    axes = list(np.ravel(np.array(ax, dtype=object)))
    if len(axes) not in counts or not all(isinstance(one, Axes) for one in axes):
        wanted = " or ".join(map(str, counts))
        raise InputError(Problem("ax", f"this figure needs {wanted} axes", "Or leave it out."))
    return axes


def panels(
    ax: Target, count: int = 1, size: tuple[float, float] = SIZE, columns: int = 3
) -> list[Axes]:
    """Return the caller's axes, or a new grid of panels that have this size each."""
    if ax is not None:
        return given_axes(ax, count)
    columns = ceil(count / ceil(count / columns))
    rows = ceil(count / columns)
    figure = sheet((size[0] * columns, size[1] * rows))
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def figure_of(ax: Axes) -> Figure:
    """Return the outermost figure that holds some axes."""
    return ax.figure.figure


def choose(kind: str, name: str | None, choices: Sequence[str]) -> str:
    """Return the name that the caller chose, by default the first."""
    if not choices:
        raise InputError(Problem("", f"this result has no {kind} to draw"))
    if name is not None and name not in choices:
        raise InputError(Problem(f"{kind} {name!r}", "cannot be drawn", suggest(name, choices)))
    return choices[0] if name is None else name


def titles(ax: Axes, left: str, right: str = "") -> None:
    """Write above a panel, at both ends."""
    ax.set_title(left, loc="left")
    ax.set_title(right, loc="right")


def few_ticks(axis: Any, most: int = 4) -> None:
    """Keep the numbers on a short axis apart."""
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))


def points(ax: Axes) -> tuple[float, float]:
    """Return about how wide and high a panel will be, in points."""
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def _legend_shape(labels: Sequence[str], width: float, height: float) -> tuple[float, int]:
    """Return the largest font, and columns, with which a legend takes under 40% of a panel."""
    lengths = np.array([max(map(visible_length, label.split("\n"))) for label in labels])
    for size in (SMALL, 8.5, 7.5):
        spans = {
            count: sum(3.2 + 0.54 * column.max() for column in np.array_split(lengths, count))
            for count in range(2, min(ceil(len(labels) / 2), 6) + 1)
        }
        columns = max((count for count, span in spans.items() if span * size < width), default=1)
        if 1.35 * size * ceil(len(labels) / columns) < 0.4 * height:
            break
    return size, columns


def legend(ax: Axes, handles: Sequence[Any] | None = None, one_row: bool = False) -> None:
    """Put a legend at the top, and raise the upper limit so that all that is drawn is below it."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    labels, (width, height) = [str(handle.get_label()) for handle in handles], points(ax)
    size, columns = (8.5, len(labels)) if one_row else _legend_shape(labels, width, height)
    box = ax.legend(handles, [" "] * len(labels), loc="upper right", ncols=columns, fontsize=size)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)  # given directly, one that starts with "_" may be dropped
    box.set_in_layout(False)
    rows = ceil(len(labels) / columns) + "".join(labels).count("\n")
    share = min(size * (1.4 * rows + 1.8) / height, 0.7)
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(*scale.inverted().transform(np.array([low, low + (high - low) / (1 - share)])))


def legend_above(ax: Axes, columns: int) -> None:
    """Put the legend over a panel that has no room for it."""
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.2)


def annotate_cells(ax: Axes, texts: Sequence[Sequence[str]], dark: Bools, size: float) -> None:
    """Write in the cells of a matrix, in white on the dark ones."""
    for (row, column), on_dark in np.ndenumerate(dark):
        if words := texts[row][column]:
            text = ax.text(column, row, words, ha="center", va="center", fontsize=size)
            text.set(color="white" if on_dark else "black", in_layout=False)


def colour_bar(ax: Axes, drawn: Any, label: str, extend: str = "neither") -> Any:
    """Put the scale of some colours beside a panel."""
    bar = ax.figure.colorbar(drawn, ax=ax, pad=0.02, aspect=25, extend=extend)
    bar.set_label(label, loc="center")
    bar.ax.tick_params(which="both", direction="out", length=2)
    return bar


def named_rows(ax: Axes, labels: Sequence[str], slots: int = 0, every: int = 1) -> None:
    """Give a panel a row per label from the top, at y = 0, 1, ..., with every other one shaded.

    There is room for `slots` rows, if that is more. Only one row in `every` is named.
    """
    ax.set_yticks(range(0, len(labels), every), labels[::every], fontsize=SMALL)
    ax.set_ylim(max(slots, len(labels)) - 0.5, -0.5)
    ax.tick_params(axis="y", which="both", left=False, right=False)
    for row in range(1, len(labels), 2) if len(labels) <= 100 else ():
        ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.09, linewidth=0, zorder=1.2)


def model_rows(ax: Axes, names: list[str], reviewed: str, notes: list[str] | None = None) -> None:
    """Name a row for each model, the reviewed one in bold."""
    every = ceil(len(names) / MOST_ROWS)
    labels = [literal(n, 32) + note for n, note in zip(names, notes or cycle([""]), strict=False)]
    named_rows(ax, labels, every=every)
    for name, label in zip(names[::every], ax.get_yticklabels(), strict=True):
        label.set_fontweight("bold" if name == reviewed else "normal")
