"""A channel's data, and the binning that they set for its samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.building.densities import observed_counts
from bernhf.building.histogram import Axis, EventList, Histogram, check_bin_count
from bernhf.building.options import ChannelOptions
from bernhf.building.sources import Sources
from bernhf.shapes.evaluation import evaluate
from bernhf.shapes.expression import parse
from bernhf.spec.problems import input_error, quote, within

_ROUGH_BINS = 40


@dataclass(frozen=True)
class ChannelData:
    """Counts and their mask. An unbinned channel has `events`, and rough counts for starts.

    `mask` has the blinded bins, and those that are `outside` the kinematic region.
    """

    counts: Histogram
    mask: Bools
    outside: Bools
    events: EventList | None
    options: ChannelOptions

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.counts.axes

    @property
    def axis_names(self) -> list[str]:
        return _axis_names(self.counts, self.options)

    def at_centres(self, expression: str) -> Floats:
        """Return an expression in the axes' names, at the centre of each bin."""
        return _at_centres(expression, self.counts, self.options)

    def kept_values(self, expression: str) -> Floats:
        """Return an expression in the axes' names, at the centres of the kinematic region's bins.

        Without bins, the points are the ends of the range and many between them.
        """
        if self.events is not None:
            return _evaluated(expression, {self.axis_names[0]: self.axes[0].edges})
        return self.at_centres(expression)[~self.outside]

    def adapt(self, source: Histogram | EventList) -> Histogram:
        """Bring a sample to the binning of the data."""
        if self.events is not None:
            remedy = "Give a formula, or fit one to it with 'fit', or bin the data with bins."
            raise input_error("an unbinned channel cannot have a histogram as a sample", remedy)
        if isinstance(source, EventList):
            if len(self.axes) > 1:
                raise input_error("events fill one axis only", "Fill a histogram, and give that.")
            source = source.binned(self.axes[0].edges)
        elif len(source.axes) == len(self.axes):
            source = _cropped(source, self.options)
            if self.options.bins:
                source = _on_edges(source, [axis.edges for axis in self.axes])
            source = _rebinned(source, self.options)
        source.check_binning(self.counts, "the data")
        return source

    def layout(self) -> dict[str, Any]:
        """Return the channel's `axes` and `mask`. More than two axes become one, of bin numbers."""
        axes: list[dict[str, Any]] = []
        for i, (name, axis) in enumerate(zip(self.axis_names, self.axes, strict=True)):
            unit = (*self.options.unit[i:], axis.unit)[0]
            axes.append({"name": name, **({"unit": unit} if unit else {})})
            if self.events is None:
                axes[-1]["edges"] = axis.edges.tolist()
            else:
                axes[-1]["range"] = axis.edges[[0, -1]].tolist()
        if len(axes) > 2:
            axes = [{"name": "bin", "edges": list(range(self.mask.size + 1))}]
        masks = {"mask": self.mask, "kinematic_mask": self.outside}
        return {"axes": axes} | {key: m.ravel().tolist() for key, m in masks.items() if m.any()}

    def observation(self) -> dict[str, Any]:
        """Return the workspace's entry for these data, without its name."""
        if self.events is not None:
            return {"events": self.events.values.tolist()}
        return {
            "data": [int(n) if n.is_integer() else n for n in self.counts.values.ravel().tolist()]
        }


def read_observed(sources: Sources, options: ChannelOptions) -> ChannelData:
    """Read the data, and apply the range, the binning and the mask."""
    with within("data"):
        data = sources.read(options.data, per=options.per)
    n_axes = len(data.axes) if isinstance(data, Histogram) else 1
    _check_axis_count(options, n_axes)
    if isinstance(data, EventList):
        if not options.bins:
            return _unbinned(data, options)
        data = data.binned(_event_edges(data, options))
    elif isinstance(options.bins, int):
        raise input_error(
            "a number of bins is for events", "Merge bins with rebin, or list the edges."
        )
    edges = [] if isinstance(options.bins, int) else list(options.bins)
    with within("data"):
        data = _cropped(data, options)
        data = _on_edges(data, edges, ends_only=True)
        data = observed_counts(data, options.fractional, options.per is not None)
        data = _rebinned(_on_edges(data, edges), options)
    with within("keep"):
        outside = _outside(data, options)
    return ChannelData(data, _mask(data, options, outside), outside, None, options)


def _axis_names(data: Histogram, options: ChannelOptions) -> list[str]:
    own = [axis.name or ("x", "y")[i % 2] for i, axis in enumerate(data.axes)]
    return [*options.axis, *own[len(options.axis) :]]


def _at_centres(text: str, data: Histogram, options: ChannelOptions) -> Floats:
    names = _axis_names(data, options)
    centres = np.meshgrid(*((a.edges[:-1] + a.edges[1:]) / 2 for a in data.axes), indexing="ij")
    return _evaluated(text, dict(zip(names, centres, strict=True)))


def _evaluated(text: str, points: dict[str, Floats]) -> Floats:
    names = list(points)
    with within(quote(text)):
        expression = parse(text)
        for name in (name for name in expression.names if name not in names):
            remedy = f"The axes are {', '.join(map(quote, names))}: name them with 'axis'."
            raise input_error(f"there is no axis {quote(name)}", remedy)
    with np.errstate(all="ignore"):
        values = evaluate(expression, points).value
    return np.broadcast_to(values, points[names[0]].shape)


def _outside(data: Histogram, options: ChannelOptions) -> Bools:
    """Mark the bins at whose centre an expression is out of its range, or has no value."""
    outside = np.zeros(data.values.shape, dtype=bool)
    for text, (lo, hi) in options.keep.items():
        values = _at_centres(text, data, options)
        outside |= ~((values >= lo) & (values <= hi))
        if outside.all():
            finite = values[np.isfinite(values)]
            remedy = f"It runs from {finite.min():g} to {finite.max():g}." if finite.size else ""
            raise input_error(f"the range {lo:g}:{hi:g} leaves no bin", remedy, quote(text))
    return outside


def _check_axis_count(options: ChannelOptions, n_axes: int) -> None:
    per_axis: list[tuple[str, Any]] = [("mask", window) for window in options.mask]
    per_axis += [
        (k, getattr(options, k)) for k in ("range", "rebin", "bins", "axis", "unit", "order")
    ]
    for key, value in per_axis:
        if isinstance(value, tuple) and len(value) > n_axes:
            raise input_error(
                f"{len(value)} axes are described, but the data have {n_axes}", "", key
            )


def _cropped(data: Histogram, options: ChannelOptions) -> Histogram:
    return data.merged([a.inside(*ends) for a, ends in zip(data.axes, options.range, strict=False)])


def _rebinned(data: Histogram, options: ChannelOptions) -> Histogram:
    return data.merged([a.every(step) for a, step in zip(data.axes, options.rebin, strict=False)])


def _on_edges(data: Histogram, edges: list[Any], ends_only: bool = False) -> Histogram:
    """Merge bins to the given edges, or just drop those outside them."""
    kept = [axis.find(own) for axis, own in zip(data.axes, edges, strict=False)]
    return data.merged([np.arange(k[0], k[-1] + 1) for k in kept] if ends_only else kept)


def _event_range(events: EventList, options: ChannelOptions) -> tuple[float, float]:
    if not options.range or not np.isfinite(options.range[0]).all():
        remedy = "Give one, as --range LO:HI."
        if len(events.values):
            remedy += f" They lie in {events.values.min():g}:{events.values.max():g}."
        raise input_error("events need a range with two ends", remedy)
    return options.range[0]


def _event_edges(events: EventList, options: ChannelOptions) -> Any:
    if not isinstance(options.bins, int):
        return options.bins[0]
    check_bin_count(options.bins)
    return np.linspace(*_event_range(events, options), options.bins + 1)


def _unbinned(events: EventList, options: ChannelOptions) -> ChannelData:
    lo, hi = _event_range(events, options)
    if options.mask or options.keep or options.rebin or np.any(events.weights != 1):
        cause = "an unbinned channel cannot have a mask, rebinning, weights or a scale"
        raise input_error(cause, "Bin the events, with --bins.")
    inside = (events.values >= lo) & (events.values <= hi)
    events = replace(events, values=events.values[inside], weights=events.weights[inside])
    counts = events.binned(np.linspace(lo, hi, _ROUGH_BINS + 1))
    none = np.zeros(_ROUGH_BINS, dtype=bool)
    return ChannelData(counts, none, none, events, options)


def _mask(data: Histogram, options: ChannelOptions, outside: Bools) -> Bools:
    mask = outside.copy()
    for window in options.mask:
        hidden = data.overlaps(window)
        if not hidden.any():
            ranges = ",".join(f"{lo:g}:{hi:g}" for lo, hi in window)
            raise input_error(
                f"{ranges} touches none of the {data.binning}", "Check its unit.", "mask"
            )
        mask |= hidden
    if mask.all():
        raise input_error("every bin is masked", "Narrow the mask.", "mask")
    return mask
