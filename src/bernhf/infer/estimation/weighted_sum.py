"""Data, signal and background of one channel, or of several categories weighted by S/(S+B).

S and B are counted in the narrowest window that holds 68.3% of a category's signal. They come from
the fitted model with the POI at its starting value, so an excess does not choose its own weights.
The weights are scaled to leave the total signal as it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.estimation.goodness_of_fit import event_edges, histogram
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.estimation.postfit_yields import observed_weights, postfit_errors
from bernhf.model import Data, Model
from bernhf.model.layout import Channel
from bernhf.model.sample_yields import binned_yields, event_yields

_CORE = 0.6827
_FINE_BINS = 1000  # in which an unbinned category's window is found
_BINS_PER_WINDOW, _FEWEST_BINS, _MOST_BINS = 3, 20, 80  # of a sum of unbinned categories
_SAME_EDGE = 1e-9  # as a share of the axis


@dataclass(frozen=True)
class Components:
    """Values per bin, NaN where any category is masked. `variance` is that of the `data`."""

    data: Floats
    variance: Floats
    signal: Floats
    background: Floats
    background_error: Floats


def _channels(model: Model) -> dict[str, Channel]:
    return {channel.name: channel for channel in model.layout.channels}


def _with_masked(channel: Channel, values: Floats) -> Floats:
    out = np.full((*values.shape[:-1], channel.size), np.nan)
    out[..., channel.kept] = values
    return out


@np.errstate(all="ignore")
def _split(
    model: Model, points: Floats, edges: Mapping[str, Floats], like: Data
) -> dict[str, Floats]:
    """Return each channel's background and signal, (points, 2, bins)."""
    signal = {(sample.channel.name, sample.name) for sample in model.signal.samples}
    stacks: dict[str, list[Floats]] = {name: [] for name in _channels(model)}
    for sample, values in zip(model.layout.samples, binned_yields(model, points), strict=True):
        sums = model.layout.weighted(values, sample.channel.rows)
        stacks[sample.channel.name].append(_with_masked(sample.channel, sums))
    for name, stack in event_yields(model, points, edges, like).items():
        kept = _channels(model)[name].open_bins(edges[name])
        stacks[name] = list(np.where(kept, stack, np.nan).swapaxes(0, 1))
    out = {}
    for name, channel in _channels(model).items():
        is_signal = np.array([(name, one["name"]) in signal for one in channel.spec["samples"]])
        out[name] = np.einsum("ks,spb->pkb", np.array([~is_signal, is_signal], float), stacks[name])
    return out


def _window(edges: Floats, background: Floats, signal: Floats) -> tuple[float, float, float]:
    """Return the narrowest window's width, and its signal and background. Bins count as flat."""
    below = np.append(0, signal.clip(0).cumsum())
    if below[-1] <= 0:
        return np.inf, 0.0, 1.0
    starts = np.linspace(0, 1 - _CORE, 401)[1:-1]
    low, high = (np.interp(starts + shift, below / below[-1], edges) for shift in (0, _CORE))
    best = (high - low).argmin()
    ends = np.interp([low[best], high[best]], edges, np.append(0, background.cumsum()))
    return float(high[best] - low[best]), _CORE * below[-1], float(max(ends[1] - ends[0], 0))


def categories(model: Model) -> list[str]:
    """Return the channels that have signal, and the same one axis as the first that has."""
    channels = {s.channel.name: s.channel for s in model.signal.samples}
    axes = {
        name: [(axis.get("name"), axis.get("unit")) for axis in channel.spec.get("axes", ())]
        for name, channel in channels.items()
    }
    spectra = [name for name in _channels(model) if len(axes.get(name, ())) == 1]
    return [name for name in spectra if axes[name] == axes[spectra[0]]]


def shared_edges(model: Model, names: Sequence[str]) -> Floats:
    """Return the edges that all binned channels have, within the range of the unbinned ones."""
    channels = [_channels(model)[name] for name in names]
    low = max(channel.edges[0][0] for channel in channels)
    high = min(channel.edges[0][-1] for channel in channels)
    slack = _SAME_EDGE * abs(high - low)

    def common(ours: Floats, theirs: Floats) -> Floats:
        nearest = np.searchsorted(theirs, ours - slack).clip(max=len(theirs) - 1)
        return ours[np.abs(theirs[nearest] - ours) <= slack]

    binned = [np.array(channel.edges[0], float) for channel in channels if not channel.unbinned]
    edges = reduce(common, binned) if binned else np.array([low, high], float)
    return edges[(low - slack <= edges) & (edges <= high + slack)]


def category_weights(fit: FitResult, names: Sequence[str]) -> tuple[dict[str, float], Floats]:
    """Return each category's weight, and the edges in which to add them up."""
    model, point = fit.model.unmasked, fit.best.values.copy()
    poi = model.poi_index()
    point[poi] = model.parameters.start[poi] if model.parameters.start[poi] > 0 else 1.0
    fine = {
        c.name: np.linspace(c.edges[0][0], c.edges[0][-1], _FINE_BINS + 1)
        for c in model.unbinned_channels
    }
    parts, channels = _split(model, point[None], fine, fit.fitter.data), _channels(model)
    widths, signal, background = np.transpose(
        [_window(fine.get(n, np.array(channels[n].edges[0])), *parts[n][0]) for n in names]
    )
    edges = shared_edges(model, names)
    if len(edges) < 2 or not signal.any():
        cause = "have no bins in common" if len(edges) < 2 else "have no signal"
        raise InputError(Problem(f"the channels {', '.join(names)}", cause))
    if all(name in fine for name in names):
        count = np.clip(_BINS_PER_WINDOW * np.ptp(edges) / widths.min(), _FEWEST_BINS, _MOST_BINS)
        edges = np.linspace(edges[0], edges[-1], 10 * round(count / 10) + 1)
    purity = signal / (signal + background)
    weights = purity * signal.sum() / (purity @ signal)
    return dict(zip(names, weights.tolist(), strict=True)), edges


def _rebinned(channel: Channel, values: Floats, edges: Floats | None) -> Floats:
    if edges is None or channel.unbinned:
        return values
    cuts = np.searchsorted(channel.edges[0], edges - _SAME_EDGE * np.ptp(edges))
    return np.add.reduceat(values[..., : cuts[-1]], cuts[:-1], axis=-1)


def components(
    fit: FitResult, weights: Mapping[str, float], edges: Floats | None = None
) -> Components:
    """Add up channels after a fit. Without `edges`, one channel keeps its own bins."""
    model, data, channels = fit.model, fit.fitter.data, _channels(fit.model)
    counted = event_edges(model)
    if edges is not None:
        counted |= {name: edges for name in weights if name in counted}

    def added(values: Mapping[str, Floats], power: int = 1) -> Floats:
        each = [w**power * _rebinned(channels[n], values[n], edges) for n, w in weights.items()]
        return np.sum(each, axis=0)

    def predicted(points: Floats) -> Floats:
        return added(_split(model, points, counted, data))

    seen = {
        name: _with_masked(channel, model.layout.weighted(data.counts[0])[channel.rows])
        for name, channel in channels.items()
        if not channel.unbinned
    }
    for (name, own), events in zip(counted.items(), data.events, strict=True):
        outside = np.concatenate([[-np.inf], own[:-1], [np.nextafter(own[-1], np.inf), np.inf]])
        seen[name] = histogram(events, outside)[0, 1:-1]
        seen[name][~channels[name].open_bins(own)] = np.nan
    weighs = observed_weights(fit.fitter, counted)
    variances = {name: np.abs(own) * weighs[name] for name, own in seen.items()}
    background, signal = predicted(fit.best.values[None])[0]
    (error,) = postfit_errors(fit, lambda points: [predicted(points)[:, 0]])
    return Components(added(seen), added(variances, power=2), signal, background, error)
