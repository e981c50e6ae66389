"""Each sample's density: its events per unit of the axis, at any x.

A formula is a smooth curve, with its polynomials taken at x itself. A template is constant across
each bin, as is any factor that has a value for each bin. Weighted events count with their weights.
"""

import numpy as np
from numpy.typing import ArrayLike

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem, suggest
from bernhf.model.data import Data
from bernhf.model.formula import Formula
from bernhf.model.layout import Channel
from bernhf.model.model import Model


@np.errstate(all="ignore")
def densities(
    model: Model, points: Floats, channel: str, x: ArrayLike, like: Data | None = None
) -> Floats:
    """Return the density of each of a channel's samples, (points, samples, x).

    `points` is (points, parameters). The density is 0 outside the axis and in bins that are masked
    as unphysical. In blinded bins and ranges it is the model's prediction. A channel that is not
    extended has as many events as in `like`, or as observed.
    """
    x, chosen = np.ravel(np.asarray(x, dtype=float)), _channel(model, channel)
    lo, hi = chosen.edges[0][[0, -1]]
    if np.isnan(x).any():
        raise InputError(Problem("x", "must be numbers, and has NaN"))
    if chosen.unbinned:
        values = _of_events(model, points, chosen, x.clip(lo, hi), like or model.data)
    elif len(chosen.kept) == chosen.size or (whole := model.unmasked) is model:
        values = _of_bins(model, points, chosen, x.clip(lo, hi))
    else:
        # The parameters of blinded bins are no part of the fit, and stay at their starts.
        extended = np.tile(whole.parameters.start, (len(points), 1))
        extended[:, [whole.parameters.positions[name] for name in model.parameters.names]] = points
        values = _of_bins(whole, extended, _channel(whole, channel), x.clip(lo, hi))
    return np.where((x >= lo) & (x <= hi), values, 0.0)


def _channel(model: Model, name: str) -> Channel:
    channels = {channel.name: channel for channel in model.layout.channels}
    if name not in channels:
        raise InputError(
            Problem(f"channel {name!r}", "the model has none", suggest(name, channels))
        )
    if len(channels[name].edges) > 1:
        cause = "a density needs one axis, and this channel has two"
        raise InputError(Problem(f"channel {name!r}", cause, "Use its yields in bins."))
    return channels[name]


def _of_events(model: Model, points: Floats, channel: Channel, x: Floats, like: Data) -> Floats:
    place = [other.name for other in model.unbinned_channels].index(channel.name)
    density = model.likelihood.unbinned[place].density
    values = density.values(points, np.tile(x, (len(points), 1)))
    if channel.extended:
        return values
    total = density.integrals(points, channel.edges[0]).sum(axis=(1, 2))
    return values * (like.events[place].weight.sum(axis=1) / total)[:, None, None]


def _of_bins(model: Model, points: Floats, channel: Channel, x: Floats) -> Floats:
    layout, cells, edges = model.layout, model.likelihood.cells, channel.edges[0]
    state = cells.at(points)
    factors = state.outer * state.parts[1] if cells.functions else state.outer
    in_bin = np.searchsorted(edges[1:-1], x, side="right")

    def at_x(by_cell: Floats) -> Floats:
        by_bin = np.zeros((len(points), channel.size))
        by_bin[:, channel.kept] = layout.weighted(by_cell, channel.rows)
        return by_bin[:, in_bin]

    curves = []
    for sample in (sample for sample in layout.samples if sample.channel is channel):
        if "shape" not in sample.spec:
            curves.append(at_x(state.cells[:, sample.cells]) / np.diff(edges)[in_bin])
            continue
        polynomials = [factor for factor in model.factors if factor.sample is sample]
        curve = Formula(sample, model.parameters).density(points, x[None], polynomials)
        curves.append(curve * sample.total * at_x(factors[:, sample.cells]))
    return np.stack(curves, axis=1)
