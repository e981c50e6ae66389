"""The bias study: its matrix of biases, and its linearity."""

from collections import Counter, defaultdict
from itertools import cycle
from math import ceil

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from bernhf.plot.canvas import (
    Target,
    annotate_cells,
    choose,
    colour_bar,
    figure_of,
    legend,
    panels,
    titles,
)
from bernhf.plot.style import COLOURS, GUIDE, MARKERS, SMALL, drawing
from bernhf.plot.text import MINUS, cell_label, literal, shown
from bernhf.studies.reviewing.bias_study import BiasCell, BiasResult
from bernhf.studies.reviewing.verdicts import SEVERITY, Verdict


def _worst_cells(result: BiasResult, signal: str | None) -> list[tuple[str, list[BiasCell]]]:
    """Return a label for each truth and injection, and every model's worst cell over the signals.

    Injections are matched by their place, as their values may depend on the signal.
    """
    seen: Counter[tuple[str, str, str]] = Counter()
    groups: dict[tuple[str, int], list[BiasCell]] = defaultdict(list)
    for cell in result.cells:
        if signal in (None, cell.signal):
            seen[key := (cell.signal, cell.truth, cell.model)] += 1
            groups[cell.truth, seen[key]].append(cell)
    rows = []
    for (truth, _), cells in groups.items():
        cells.sort(key=lambda cell: (SEVERITY[cell.verdict], abs(cell.bias or 0)))
        worst = {cell.model: cell for cell in cells}
        label = cell_label(result.poi, truth, *(cell.injected for cell in cells))
        rows.append((label, [worst[model] for model in result.models]))
    return rows


def _cell_text(cell: BiasCell) -> str:
    if cell.bias is None:
        return "no fit"
    mark = "" if cell.verdict == Verdict.PASS else f"\n{cell.verdict}"
    return f"{cell.bias:+.2f} ± {cell.bias_error:.2f}{mark}".replace("-", MINUS)


@drawing
def bias(result: BiasResult, signal: str | None = None, *, ax: Target = None) -> Figure:
    """Draw the bias for each truth and injection (rows) and fitted model (columns).

    Cells that fail are outlined.

    Parameters
    ----------
    result
        The result of `bernhf.bias`.
    signal
        The signal hypothesis; by default the worst in each cell.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.bias(w, reviewed=2, truths=[3], signals="nominal", toys=20)
    >>> figure = bernhf.plot.bias(result)
    """
    signal = signal and choose("signal", signal, result.signals)
    labels, rows = zip(*_worst_cells(result, signal), strict=True)
    biases = np.array([[cell.bias for cell in row] for row in rows], dtype=float)
    height, width = 0.42 * min(max(len(rows), 4), 30), 1.05 * min(max(len(result.models), 3), 10)
    (one,) = panels(ax, size=(3.2 + width, 1.5 + height))
    reach = 3 * result.max_pull
    one.set_facecolor("0.7")
    image = one.imshow(
        biases, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="none"
    )
    bar = colour_bar(one, image, "Bias, in errors", "both")
    bar.set_ticks(result.max_pull * np.array([-3, -1, 0, 1, 3]))
    if len(rows) <= 30 and len(result.models) <= 10:
        texts = [[_cell_text(cell) for cell in row] for row in rows]
        annotate_cells(one, texts, np.abs(biases) > 0.6 * reach, 9)
    for i, row in enumerate(rows):
        for j in (j for j, cell in enumerate(row) if cell.verdict == Verdict.FAIL):
            one.add_patch(Rectangle((j - 0.5, i - 0.5), 1, 1, fill=False, linewidth=1.5))
    every = ceil(len(rows) / 60)
    one.set_yticks(range(0, len(rows), every), labels[::every], fontsize=SMALL)
    names = [literal(name, 32) for name in result.models]
    upright = len(names) > 10 or max(map(len, names)) > 15
    one.set_xticks(range(len(names)), names, fontsize=SMALL, rotation=90 * upright)
    one.get_xticklabels()[result.models.index(result.reviewed)].set_fontweight("bold")
    one.tick_params(which="both", length=0)
    one.set(xlabel="Fitted model", ylabel="Truth")
    several = signal is None and len(result.signals) > 1
    which = f"Worst of {len(result.signals)} signals" if several else signal or result.signals[0]
    titles(one, literal(which, 24), f"Up to {result.toys} toys per cell")
    return figure_of(one)


@drawing
def linearity(result: BiasResult, signal: str | None = None, *, ax: Target = None) -> Figure:
    """Draw the reviewed model's mean fitted POI less the injected one.

    Parameters
    ----------
    result
        The result of `bernhf.bias`.
    signal
        The signal hypothesis; by default the worst.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.bias(w, reviewed=2, truths=[3], signals="nominal", toys=20)
    >>> figure = bernhf.plot.linearity(result)
    """
    signal = choose("signal", signal or result.worst().signal, result.signals)
    cells = [c for c in result.cells if (c.model, c.signal) == (result.reviewed, signal)]
    (one,) = panels(ax)
    for truth, colour, marker in zip(result.truths, cycle(COLOURS), cycle(MARKERS), strict=False):
        rows = [(c.injected, c.mean_fit, c.mean_fit_error) for c in cells if c.truth == truth]
        x, mean, error = np.array(rows, dtype=float).reshape(-1, 3).T
        label = f"Truth: {literal(truth, 28)}"
        one.errorbar(x, mean - x, error, fmt=marker, color=colour, capsize=2, label=label)
    one.axhline(0, **GUIDE)
    poi = shown(result.poi, 24)
    one.set(xlabel=f"Injected {poi}", ylabel=f"Mean fitted {MINUS} injected {poi}")
    titles(one, literal(result.reviewed, 28), shown(signal, 24))
    legend(one)
    return figure_of(one)
