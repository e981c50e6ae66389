"""What one panel shows: the data, and the samples as steps or smooth curves, in their colours."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from bernhf.arrays import Floats
from bernhf.model.densities import densities
from bernhf.plot.binning import Bins
from bernhf.plot.display import Display, Errors
from bernhf.plot.observed import Observed
from bernhf.plot.style import COLOURS, RED
from bernhf.plot.text import shown

_MOST = 9
_PALETTE = (*COLOURS, *(to_hex(0.55 + 0.45 * np.array(to_rgb(colour))) for colour in COLOURS))
_CURVE_POINTS = 600
#: A formula is drawn in steps if its curve would rise above its bins by this share of the highest.
_UNRESOLVED = 0.3


class Layer(NamedTuple):
    """One sample, or the sum of the smallest: its yields in the bins, and its drawn `heights`."""

    label: str
    colour: str
    is_signal: bool
    values: Floats
    heights: Floats


@dataclass(frozen=True)
class Spectrum:
    """Data and model in some `bins`. The layers' heights are at `x`, where each bin has as many.

    They follow the formulas if the spectrum `is_smooth`. The largest layer is first.
    """

    bins: Bins
    observed: Observed
    layers: list[Layer]
    errors: Errors
    x: Floats
    is_smooth: bool = False
    has_templates: bool = True

    @property
    def data(self) -> Floats:
        """The sum of weights in each bin, NaN where it is masked."""
        return self.observed.sums

    @cached_property
    def total(self) -> Floats:
        """The model's yield in each bin."""
        return sum((layer.values for layer in self.layers), 0 * self.data)

    @cached_property
    def background(self) -> Floats:
        """The same without the signals."""
        return sum((layer.values for layer in self.layers if not layer.is_signal), 0 * self.data)

    def heights(self, *, signal: bool) -> Floats:
        """Return the sum of the signals, or of the backgrounds, at `x`."""
        chosen = (layer.heights for layer in self.layers if layer.is_signal == signal)
        return sum(chosen, self.stepped(0 * self.data))

    def stepped(self, values: Floats) -> Floats:
        """Return one value per bin at `x`."""
        return values.repeat(len(self.x) // len(values))

    def band(self, errors: Floats) -> Floats:
        """Return some errors as heights at `x`. Beside smooth curves they are smooth too."""
        heights, known = errors / self.bins.widths, np.isfinite(errors)
        if not (self.is_smooth and known.any()):
            return self.stepped(heights)
        return np.interp(self.x, self.bins.centres[known], heights[known]) + self.stepped(
            0 * errors
        )


def points_in(bins: Bins, smooth: bool) -> Floats:
    """Return the places at which to draw: each bin's two edges, and for curves some between."""
    count = max(2, ceil(_CURVE_POINTS / len(bins.order))) if smooth else 2
    return np.linspace(bins.edges[:-1], bins.edges[1:], count, axis=1).ravel()


def smooth_heights(
    display: Display, name: str, bins: Bins, values: Floats, prefit: bool
) -> Floats | None:
    """Return a channel's samples as curves, (samples, points), unless its bins are too wide.

    `values` are their yields in the bins. Templates stay steps.
    """
    is_formula = np.array(["shape" in sample for sample in display.channels[name].spec["samples"]])
    if not is_formula.any():
        return None
    x, fit = points_in(bins, smooth=True).reshape(len(bins.order), -1), display.fit
    inside = x + 1e-9 * (x.mean(axis=1, keepdims=True) - x)  # an edge belongs to the next bin
    per_unit = densities(fit.model, display.point(prefit)[None], name, inside, fit.fitter.data)
    steps = (values / bins.widths)[..., None]
    curves = per_unit.reshape(-1, *x.shape) * (np.diff(bins.edges) / bins.widths)[:, None]
    curves = np.where(is_formula[:, None, None], curves, steps) + 0 * steps  # NaN where masked
    rise, highest = (np.nan_to_num(part.sum(axis=0)).max() for part in (curves - steps, steps))
    return curves.reshape(len(curves), -1) if rise <= _UNRESOLVED * highest else None


def _colours(display: Display, names: list[str], signals: set[str]) -> dict[str, str]:
    """Give a sample one colour in every channel, unless two in this stack would then share it."""
    everywhere, model = display.ranked_everywhere, display.fit.model
    measured = {sample.name for sample in model.signal.samples} or signals
    red = next((name for name in everywhere if name in measured), None)
    colours = {name: RED for name in names if name == red}
    others = sorted((name for name in everywhere if name != red), key=signals.__contains__)
    for rank, name in enumerate(others):
        if name in names:
            wishes = (_PALETTE[rank % len(_PALETTE)], *_PALETTE)
            colours[name] = next(c for c in wishes if c not in colours.values())
    return colours


def _layers(
    display: Display, bins: Bins, values: dict[str, Floats], heights: dict[str, Floats]
) -> list[Layer]:
    """Return the largest samples, and then the sum of the other backgrounds and signals."""
    model = display.fit.model
    signals = {model.layout.samples[index].name for index in model.signal.with_other_signals}
    ranked = display.ranked([counted.channel.name for counted in bins.counted])
    first = [name for name in ranked if name in signals][: _MOST // 2]
    by_priority = first + [name for name in ranked if name not in first]
    kept = by_priority if len(ranked) <= _MOST else by_priority[: _MOST - 1]
    colours = _colours(display, kept, signals)
    layers = [
        Layer(shown(name, 32), colours[name], name in signals, values[name], heights[name])
        for name in ranked
        if name in kept
    ]
    for is_signal, noun, colour in ((False, "others", "0.8"), (True, "other signals", "0.4")):
        if rest := [name for name in ranked if name not in kept and (name in signals) == is_signal]:
            sums = (np.sum([part[name] for name in rest], axis=0) for part in (values, heights))
            label = f"{len(rest)} {noun}" if len(rest) > 1 else shown(rest[0], 32)
            layers.append(Layer(label, colour, is_signal, *sums))
    return layers


def spectrum_in(display: Display, bins: Bins, prefit: bool) -> Spectrum:
    """Return what a panel shows of some bins."""
    parts = [display.samples(counted, prefit) for counted in bins.counted]
    pairs = list(zip(parts, bins.counted, strict=True))
    values = {
        name: bins.gather([part.get(name, 0 * counted.observed.sums) for part, counted in pairs])
        for name in dict.fromkeys(name for part in parts for name in part)
    }
    channel, curves = bins.counted[0].channel, None
    if len(bins.counted) == len(channel.edges) == 1 and "axes" in channel.spec:
        curves = smooth_heights(display, channel.name, bins, np.array([*values.values()]), prefit)
    steps = ((part / bins.widths).repeat(2) for part in values.values())
    heights = dict(zip(values, steps if curves is None else curves, strict=True))
    errors = zip(*(display.errors(counted, prefit) for counted in bins.counted), strict=True)
    return Spectrum(
        bins,
        bins.observed,
        _layers(display, bins, values, heights),
        Errors(*map(bins.gather, errors)),
        points_in(bins, smooth=curves is not None),
        is_smooth=curves is not None,
        has_templates=any("data" in s for c in bins.counted for s in c.channel.spec["samples"]),
    )
