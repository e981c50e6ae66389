"""Several categories as one spectrum, each weighted by S/(S+B).

S and B are counted in the narrowest window that holds 68.3% of a category's signal. They come from
the fitted model with the strengths at their starts, so an excess does not choose its own weights.
The weights are scaled to leave the total signal as it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.curvature.propagation import summed
from bernhf.infer.estimation.yield_errors import errors_of
from bernhf.plot.binning import on_axis
from bernhf.plot.display import Display, Errors, event_bin_count, merge_factor, merging_matrix
from bernhf.plot.observed import Observed
from bernhf.plot.samples import Layer, Spectrum, points_in, smooth_heights
from bernhf.plot.style import BLUE, RED

_SAME_EDGE = 1e-9  # as a share of the axis


def categories(display: Display) -> list[str]:
    """Return the channels that have signal, and the same one axis as the first that has."""
    axes = {
        name: [(axis.get("name"), axis.get("unit")) for axis in channel.spec.get("axes", ())]
        for name, channel in display.channels.items()
        if display.is_signal[name].any()
    }
    spectra = [name for name in axes if len(axes[name]) == 1]
    return [name for name in spectra if axes[name] == axes[spectra[0]]]


def shared_edges(display: Display, names: Sequence[str]) -> Floats:
    """Return the edges that all binned channels have, within the range of the unbinned ones.

    If none is binned, they are the ends of equal bins.
    """
    channels = [display.channels[name] for name in names]
    low = max(channel.edges[0][0] for channel in channels)
    high = min(channel.edges[0][-1] for channel in channels)
    slack = _SAME_EDGE * abs(high - low)

    def common(ours: Floats, theirs: Floats) -> Floats:
        nearest = np.searchsorted(theirs, ours - slack).clip(max=len(theirs) - 1)
        return ours[np.abs(theirs[nearest] - ours) <= slack]

    if low >= high:
        return np.empty(0)
    if binned := [channel.edges[0] for channel in channels if not channel.unbinned]:
        edges = reduce(common, binned)
        return edges[(low - slack <= edges) & (edges <= high + slack)]
    usual = max(len(display.event_edges[name]) - 1 for name in names)
    count = display.event_bins or event_bin_count(high - low, usual, np.inf)
    return np.linspace(low, high, count + 1)


def category_weights(display: Display, names: Sequence[str]) -> dict[str, float]:
    """Return each category's weight."""
    _, signal, background = np.transpose([display.core(name) for name in names])
    if not signal.any():
        raise InputError(Problem(f"the channels {', '.join(names)}", "have no signal"))
    purity = signal / (signal + background)
    return dict(zip(names, (purity * signal.sum() / (purity @ signal)).tolist(), strict=True))


def weighted_spectrum(display: Display, names: Sequence[str]) -> Spectrum:
    """Add up some categories after the fit. A bin that any of them masks is masked."""
    weights, edges = category_weights(display, names), shared_edges(display, names)
    if len(edges) < 2:
        raise InputError(Problem(f"the channels {', '.join(names)}", "have no bins in common"))
    counted = {name: edges for name in names if display.channels[name].unbinned}
    narrowest = min(map(display.narrowest_signal, names))
    factor = 1 if len(counted) == len(names) else display.rebin or merge_factor(edges, narrowest)
    drawn_edges = np.append(edges[:-1:factor], edges[-1])
    merging = merging_matrix(np.arange(len(edges) - 1) // factor, len(drawn_edges) - 1)

    def in_shared_bins(name: str, values: Floats) -> Floats:
        if name in counted:
            return values
        cuts = np.searchsorted(display.channels[name].edges[0], edges - _SAME_EDGE * np.ptp(edges))
        return np.add.reduceat(values[..., : cuts[-1]], cuts[:-1], axis=-1)

    def added(values: Mapping[str, Floats], power: int = 1) -> Floats:
        return np.sum([w**power * in_shared_bins(n, values[n]) for n, w in weights.items()], axis=0)

    def yields_at(points: Floats) -> list[Floats]:
        stacks = display.stacks(points, counted)
        return [added({name: display.total_and_background(name, stacks[name]) for name in names})]

    each = {name: one for name, one in display.observed(counted).items() if name in weights}
    data = summed(added({name: one.sums for name, one in each.items()}), merging)
    observed = Observed.added(
        data,
        summed(added({name: one.variances for name, one in each.items()}, power=2), merging),
        summed(added({name: one.pedestal for name, one in each.items()}), merging),
        max(weights[name] * float(np.median(one.weights)) for name, one in each.items()),
    )
    bins = on_axis(display.counted[names[0]], drawn_edges)
    title = "1 category" if len(names) == 1 else f"{len(names)} categories"
    bins = replace(
        bins, title=title, y_title=bins.y_title.replace("Events", "S/(S+B) weighted events")
    )
    stacks = display.stacks(display.point(prefit=False)[None], counted)
    values = {n: summed(in_shared_bins(n, stacks[n][0]), merging) + 0 * data for n in names}
    curves = {n: smooth_heights(display, n, bins, values[n], prefit=False) for n in names}
    heights = {name: one for name, one in curves.items() if one is not None}
    if not (is_smooth := len(heights) == len(names)):
        heights = {name: (values[name] / bins.widths).repeat(2, axis=1) for name in names}

    def layer(label: str, colour: str, is_signal: bool) -> Layer:
        chosen = {name: w * (display.is_signal[name] == is_signal) for name, w in weights.items()}
        sums = (np.sum([chosen[n] @ part[n] for n in names], axis=0) for part in (values, heights))
        return Layer(label, colour, is_signal, *sums)

    return Spectrum(
        bins,
        observed,
        [layer("Background", BLUE, False), layer("Signal", RED, True)],
        Errors(*errors_of(display.fit, yields_at, [merging])[0] + 0 * data),
        points_in(bins, is_smooth),
        is_smooth=is_smooth,
        has_templates=False,
    )
