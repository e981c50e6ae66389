"""The two panels of a spectrum: data over the model, and below it how the two differ."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem, suggest
from bernhf.plot.binning import DENSE, fill, frame
from bernhf.plot.canvas import few_ticks, legend
from bernhf.plot.counts import (
    draw_counts,
    draw_points,
    draw_pulls,
    pull_reach,
    scale_counts,
)
from bernhf.plot.samples import Layer, Spectrum
from bernhf.plot.style import BLUE, GREEN, HATCHED, RED, YELLOW
from bernhf.plot.text import MINUS, SIGMA

#: A ratio is shown within the first of these distances from 1 that holds nine bins in ten.
_RATIO_REACHES = (0.015, 0.03, 0.075, 0.15, 0.3, 0.6, 1.0)


def _between(ax: Axes, spectrum: Spectrum, low: Any, high: Any, **look: Any) -> Any:
    return ax.fill_between(spectrum.x, low, high, rasterized=len(spectrum.data) > DENSE, **look)


def _pile(ax: Axes, spectrum: Spectrum, layers: list[Layer], level: Floats) -> list[Any]:
    """Pile up what is positive. What is negative is then cut from the top, and cross-hatched."""
    handles = {}
    for sign in (1, -1):
        for i, layer in enumerate(layers):
            step = sign * (sign * layer.heights).clip(0)
            if np.nansum(np.abs(step)) > 0:
                cut = {"facecolor": "white", "edgecolor": layer.colour, "hatch": "xxxxxx"}
                look = {"facecolor": layer.colour} if sign > 0 else cut
                drawn = _between(ax, spectrum, level, level + step, linewidth=0, **look)
                drawn.set_label(layer.label)
                if i not in handles or np.nansum(layer.values) < 0:
                    drawn.set_label(layer.label if sign > 0 else f"{layer.label} (negative)")
                    handles[i] = drawn
                level = level + np.nan_to_num(step)
    return [handles[i] for i in sorted(handles, reverse=True)]


def _draw_stack(ax: Axes, spectrum: Spectrum) -> list[Any]:
    """Signals are on top. Under them, each background must show its shape.

    On a logarithmic axis the small ones show only at the bottom. On a linear one they would lend
    their peaks to the large one from there.
    """
    backgrounds = [layer for layer in spectrum.layers if not layer.is_signal]
    signals = [layer for layer in spectrum.layers if layer.is_signal]
    layers = backgrounds[:: -1 if ax.get_yscale() == "log" else 1] + signals
    handles = _pile(ax, spectrum, layers, 0 * spectrum.x)
    thin = 1.2 if spectrum.is_smooth else float(np.clip(200 / len(spectrum.data), 0.1, 0.8))
    total = spectrum.heights(signal=False) + spectrum.heights(signal=True)
    ax.plot(spectrum.x, total, color="0.15", linewidth=thin, label="Total")
    if (spectrum.errors.total > 0).any():
        band = spectrum.band(spectrum.errors.total)
        handles.append(
            _between(ax, spectrum, total - band, total + band, label="Uncertainty", **HATCHED)
        )
    return handles


def _draw_background_bands(ax: Axes, spectrum: Spectrum, centre: Any, band: Floats) -> list[Any]:
    if not (band > 0).any():
        return []
    subject = "Background" if spectrum.has_templates or len(spectrum.layers) > 1 else "Fit"
    return [
        _between(
            ax,
            spectrum,
            centre - size * band,
            centre + size * band,
            color=colour,
            linewidth=0,
            zorder=1.2 - size / 10,
            label=f"{subject} ±{size}{SIGMA}",
        )
        for size, colour in ((1, GREEN), (2, YELLOW))
    ]


def _titled(layer: Layer) -> str:
    """Return a layer's label, or its role if the sample is named for nothing more than that."""
    is_generic = layer.label in ("signal", "background", "continuum")
    return ("Signal" if layer.is_signal else "Background") if is_generic else layer.label


def _draw_lines(ax: Axes, spectrum: Spectrum) -> list[Any]:
    """Draw one background as a dashed line within its bands, and the whole model over it.

    Several signals are told apart by filling the space between the two.
    """
    signals = [layer for layer in spectrum.layers if layer.is_signal]
    (alone,) = (layer for layer in spectrum.layers if not layer.is_signal)
    x, background = spectrum.x, alone.heights
    bands = _draw_background_bands(
        ax, spectrum, background, spectrum.band(spectrum.errors.background)
    )
    handles = ax.plot(x, background, "--" if signals else "-", color=BLUE, label=_titled(alone))
    if len(signals) == 1:
        label, total = f"{_titled(signals[0])} + background", background + signals[0].heights
        handles = [*ax.plot(x, total, color=RED, label=label, zorder=1.9), *handles]
    elif signals:
        total = background + spectrum.heights(signal=True)
        line = ax.plot(x, total, color="0.15", linewidth=1.2, label="Total")
        handles = [*line, *_pile(ax, spectrum, signals, background), *handles]
    return handles + bands


def _draw_pulls(ax: Axes, spectrum: Spectrum, upper: Axes) -> None:
    """The band is the pull that data would have at the edges of the model's own band."""
    total, error, observed = spectrum.total, spectrum.errors.total, spectrum.observed
    pulls = observed.pulls(total)
    reach = pull_reach(pulls)
    draw_pulls(ax, spectrum.bins, pulls, reach, "0.6")
    band = (replace(observed, sums=(total + s * error).clip(0)).pulls(total) for s in (-1, 1))
    low, high = (edge.clip(-reach, reach) for edge in band)
    fill(ax, spectrum.bins, low, high, label="Uncertainty", **HATCHED)
    ax.set_ylabel("Pull", loc="center")


def _draw_ratio(ax: Axes, spectrum: Spectrum, upper: Axes) -> None:
    """Draw the data over the model. A triangle marks each ratio that is beyond the axis."""
    bins, total = spectrum.bins, np.where(spectrum.total > 0, spectrum.total, np.nan)
    ratio, low, high = (part / total for part in (spectrum.data, *spectrum.observed.bars))
    known, band = np.isfinite(ratio), spectrum.errors.total / total
    distances = np.maximum(np.abs(ratio - 1) + (ratio - low) / 2, np.nan_to_num(band))[known]
    needed = np.quantile(distances, 0.9, method="higher") if known.any() else 1
    reach = next((reach for reach in _RATIO_REACHES if reach >= needed), 1.0)
    fill(ax, bins, 1 - band, 1 + band, label="Uncertainty", **HATCHED)
    ax.axhline(1, color="black", linewidth=0.6)
    draw_points(ax, bins, ratio, low, high, known, "Ratio")
    beyond = np.where(known, ratio - 1, np.where(spectrum.data > 0, np.inf, 0))
    for sign, marker in ((1, "^"), (-1, "v")):
        if len(x := bins.centres[sign * beyond > reach]):
            ax.plot(x, np.full(len(x), 1 + sign * 0.88 * reach), marker, color=RED, markersize=3.5)
    tick = 0.5 if reach == 1 else reach / 1.5
    ax.set(ylim=(1 - reach, 1 + reach), yticks=[1 - tick, 1, 1 + tick])
    ax.tick_params(axis="y", which="minor", length=0)
    ax.set_ylabel("Data / model", loc="center", fontsize=10.5)


def _draw_difference(ax: Axes, spectrum: Spectrum, upper: Axes) -> None:
    """On a steep spectrum the first bins would hide the rest, so each is divided by its error."""
    bins, data, background = spectrum.bins, spectrum.data, spectrum.background
    bars, steep = spectrum.observed.bars, upper.get_yscale() == "log"
    band, signal = spectrum.band(spectrum.errors.background), spectrum.heights(signal=True)
    unit = bins.widths
    if steep:
        unit = np.where(data > background, data - bars[0], bars[1] - data)
        band = spectrum.stepped(spectrum.errors.background / unit)
        signal = spectrum.stepped((spectrum.total - background) / unit)
    handles = _draw_background_bands(ax, spectrum, 0, band)
    ax.axhline(0, color=BLUE, linestyle="--", linewidth=1.2)
    handles = [*ax.plot(spectrum.x, signal, color=RED, label="Signal"), *handles]
    heights, low, high = ((part - background) / unit for part in (data, *bars))
    draw_points(ax, bins, heights, low, high, ~np.isnan(data), "Data less background")
    difference = f"Data {MINUS} bkg."
    ax.set_ylabel(f"({difference}) / {SIGMA}" if steep else difference, loc="center", fontsize=10.5)
    if not _as_lines(spectrum):  # otherwise the upper panel's legend has them
        legend(ax, handles, one_row=True)
    few_ticks(ax.yaxis)


LOWER_PANELS: dict[str, Callable[[Axes, Spectrum, Axes], None]] = {
    "pull": _draw_pulls,
    "ratio": _draw_ratio,
    "difference": _draw_difference,
}


def check_lower_panel(kind: str | None) -> None:
    """Refuse a name that is not that of a lower panel."""
    if kind is not None and kind not in LOWER_PANELS:
        raise InputError(Problem("lower_panel", f"is {kind!r}", suggest(str(kind), LOWER_PANELS)))


def _as_lines(spectrum: Spectrum) -> bool:
    return not spectrum.has_templates and sum(not one.is_signal for one in spectrum.layers) == 1


def draw_spectrum(
    axes: Sequence[Axes], spectrum: Spectrum, data_label: str, log: bool | None, lower: str | None
) -> None:
    """Draw data over the model in the first panel, and a `lower` panel in any other.

    By default that is the ratio if there are templates, and otherwise the pulls.
    """
    check_lower_panel(lower)
    ax, bins, total = axes[0], spectrum.bins, spectrum.total
    masks = frame(bins, axes, np.isnan(spectrum.data))
    piled = sum((layer.heights.clip(0) for layer in spectrum.layers), 0 * spectrum.x)
    highest = piled.reshape(len(total), -1).max(axis=1) * bins.widths
    ceiling = np.fmax(highest, total + spectrum.errors.total.clip(max=total))
    scale_counts(ax, bins, spectrum.observed, total, ceiling, log)
    handles = _draw_lines(ax, spectrum) if _as_lines(spectrum) else _draw_stack(ax, spectrum)
    data = draw_counts(ax, bins, spectrum.observed, data_label)
    legend(ax, [data, *handles, *masks])
    for below in axes[1:]:
        LOWER_PANELS[lower or ("ratio" if spectrum.has_templates else "pull")](below, spectrum, ax)
