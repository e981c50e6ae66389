"""A channel's data, and the binning that they set for its samples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.building.densities import observed_counts
from bernhf.building.histogram import Axis, EventList, Histogram, Window, check_bin_count
from bernhf.building.labelled_errors import IGNORE, OTHERS, Rules, parse_rules
from bernhf.building.options import PER_BIN, ChannelOptions
from bernhf.building.sources import Sources
from bernhf.shapes.evaluation import evaluate
from bernhf.shapes.expression import parse
from bernhf.spec.geometry import axis_variables, masked_ranges, points_in_bins
from bernhf.spec.problems import input_error, quote, within

_ROUGH_BINS = 40


@dataclass(frozen=True)
class ChannelData:
    """Counts and their mask. An unbinned channel has `events`, and rough counts for starts.

    `mask` has the blinded bins, and those that are `outside` the kinematic region. `is_weighted`
    speaks of the events that are not blinded.
    """

    counts: Histogram
    mask: Bools
    outside: Bools
    events: EventList | None
    options: ChannelOptions
    is_weighted: bool = False

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.counts.axes

    @property
    def axis_names(self) -> list[str]:
        return _axis_names(self.counts, self.options)

    @property
    def bin_position(self) -> tuple[float, ...]:
        """Where in a bin the coordinates are taken, on each axis. Empty means at the centres."""
        return () if self.events is not None else _bin_position(self.counts, self.options)

    def in_bins(self, expression: str) -> Floats:
        """Return an expression in the axes' names, in each bin."""
        return _in_bins(expression, self.counts, self.options)

    def kept_values(self, expression: str) -> Floats:
        """Return an expression in the axes' names, in the bins of the kinematic region.

        Without bins, the points are the ends of the range and many between them.
        """
        if self.events is not None:
            return _evaluated(expression, {self.axis_names[0]: self.axes[0].edges})
        return self.in_bins(expression)[~self.outside]

    def adapt(self, source: Histogram | EventList) -> Histogram:
        """Bring a sample to the binning of the data."""
        if self.events is not None:
            remedy = "Give a formula, or fit one to it with 'fit', or bin the data with bins."
            raise input_error("an unbinned channel cannot have a histogram as a sample", remedy)
        given = source
        if isinstance(source, EventList):
            if len(self.axes) > 1:
                raise input_error("events fill one axis only", "Fill a histogram, and give that.")
            source = source.binned(self.axes[0].edges)
        elif len(source.axes) == len(self.axes):
            edges = [axis.edges for axis in self.axes] if self.options.bins else []
            given = source = _closed(source, edges).in_order_of(self.counts)
            source = _rebinned(_on_edges(_cropped(source, self.options), edges), self.options)
            source.check_complete()
        source = source.in_order_of(self.counts)
        source.check_binning(self.counts, "the data")
        return replace(source, outside=_left_out(given, self.axes, masks=()))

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
        if self.events is not None:
            ranges = masked_ranges({"axes": axes, "mask": [ends for (ends,) in self.options.mask]})
            return {"axes": axes} | ({"mask": ranges} if ranges else {})
        masks = {"mask": self.mask, "kinematic_mask": self.outside}
        return {"axes": axes} | {key: m.ravel().tolist() for key, m in masks.items() if m.any()}

    def observation(self) -> dict[str, Any]:
        """Return the workspace's entry for these data, without its name."""
        if self.events is not None:
            has_weights = np.any(self.events.weights != 1)
            weights = {"weights": self.events.weights.tolist()} if has_weights else {}
            return {"events": self.events.values.tolist()} | weights
        values, variances = self.counts.values.ravel(), self.counts.variances.ravel()
        entry = {"data": [int(n) if n.is_integer() else n for n in values.tolist()]}
        return entry | (
            {"variances": variances.tolist()} if np.any(variances != np.abs(values)) else {}
        )


def channel_sources(folder: Path, options: ChannelOptions) -> Sources:
    """Return the reader of a channel's sources, which knows what part of them is used."""
    window = options.range
    if not window and not isinstance(options.bins, int):
        window = tuple((edges[0], edges[-1]) for edges in options.bins)
    return Sources(folder, options.decimal, window=window, data_per=options.per)


def read_observed(sources: Sources, options: ChannelOptions) -> ChannelData:
    """Read the data, and apply the range, the binning and the mask."""
    sources = replace(sources, is_data=True, masks=options.mask)
    described = options.data if isinstance(options.data, Mapping) else {}
    with within("data"):
        data = given = sources.read(options.data, per=options.per)
    rules = parse_rules(described.get("errors") or {})
    n_axes = len(data.axes) if isinstance(data, Histogram) else 1
    _check_axis_count(options, n_axes)
    if isinstance(data, EventList):
        if not options.bins:
            return _unbinned(data, options)
        event_edges = _event_edges(data, options)
        origins = _subset(data, ~_is_masked(data, options.mask)).binned(event_edges).origins
        data = replace(data.binned(event_edges), origins=origins)
    elif isinstance(options.bins, int):
        raise input_error(
            "a number of bins is for events", "Merge bins with rebin, or list the edges."
        )
    edges = [] if isinstance(options.bins, int) else list(options.bins)
    with within("data"):
        data = _on_edges(_cropped(_closed(data, edges), options), edges, ends_only=True)
        data.check_complete(options.mask)
        seen = sources.used(data)
        is_weighted = _is_weighted(data, seen, options.fractional, rules)
        was_density = described.get("per", options.per) not in (None, PER_BIN)
        if _ignores_errors(rules):
            data = replace(data, variances=np.abs(data.values))
        data = observed_counts(
            data, seen, weighted=is_weighted, fractional=options.fractional, was_density=was_density
        )
        data = _rebinned(_on_edges(data, edges), options)
    given = given if isinstance(given, EventList) else _closed(given, edges)
    data = replace(data, outside=_left_out(given, data.axes, options.mask))
    with within("keep"):
        outside = _outside(data, options)
    return ChannelData(data, _mask(data, options, outside), outside, None, options, is_weighted)


def _ignores_errors(rules: Rules) -> bool:
    return dict(rules) == {OTHERS: IGNORE}


def _is_weighted(data: Histogram, seen: Bools, fractional: bool, rules: Rules) -> bool:
    """Say whether the errors of the data are not sqrt(N), and are to be used."""
    if _ignores_errors(rules):
        return False
    if np.allclose(data.variances[seen], np.abs(data.values[seen]), rtol=1e-9, atol=0):
        return False
    if not fractional or rules:
        return True
    if all(label == "counts" or fate == "absent" for label, fate in data.origins):
        return False  # scaled counts, as in a projection
    raise input_error(
        "the errors are not sqrt(N), so these may be weighted data or an Asimov template",
        "For weights say --errors data=independent, and for Asimov data --errors data=ignore. "
        "In a recipe: {source: ..., errors: HOW}.",
    )


def _left_out(
    source: Histogram | EventList, axes: tuple[Axis, ...], masks: tuple[Window, ...]
) -> float:
    """Add up what lies outside some axes, apart from what is blinded."""
    if isinstance(source, EventList):
        lo, hi = axes[0].edges[[0, -1]]
        out = (source.values < lo) | (source.values > hi)
        return float(source.weights[out & ~_is_masked(source, masks)].sum())
    out = ~source.overlaps(tuple((axis.edges[0], axis.edges[-1]) for axis in axes))
    flow = source.outside
    for window in masks:
        out &= ~source.overlaps(window)
        ends = zip(source.axes, window, strict=False)
        if len(axes) > 1 or any(lo < a.edges[0] or hi > a.edges[-1] for a, (lo, hi) in ends):
            flow = 0  # it may hold blinded events
    return float(source.values[out].sum() + flow)


def _is_masked(events: EventList, masks: tuple[Window, ...]) -> Bools:
    masked = np.zeros(len(events.values), dtype=bool)
    for ((lo, hi),) in masks:
        masked |= (events.values >= lo) & (events.values <= hi)
    return masked


def _closed(data: Histogram, edges: list[Floats]) -> Histogram:
    axes = [axis.closed(wanted) for axis, wanted in zip(data.axes, edges, strict=False)]
    return replace(data, axes=(*axes, *data.axes[len(axes) :]))


def _axis_names(data: Histogram, options: ChannelOptions) -> list[str]:
    names = [axis.name or ("x", "y")[i % 2] for i, axis in enumerate(data.axes)]
    return [*options.axis, *names[len(options.axis) :]]


def _bin_position(data: Histogram, options: ChannelOptions) -> tuple[float, ...]:
    if set(options.bin_position) <= {0.5}:
        return ()
    return (*options.bin_position, *[0.5] * len(data.axes))[: len(data.axes)]


def _in_bins(text: str, data: Histogram, options: ChannelOptions) -> Floats:
    points = points_in_bins([axis.edges for axis in data.axes], _bin_position(data, options))
    values = _evaluated(text, dict(zip(_axis_names(data, options), points, strict=True)))
    return values.reshape(data.values.shape)


def _evaluated(text: str, points: dict[str, Floats]) -> Floats:
    """Evaluate an expression in the axes' names, or in x and y as a workspace allows."""
    names = list(points)
    variables = axis_variables({"axes": [{"name": name} for name in names]})
    pairs = zip(variables, points.values(), strict=False)
    points = points | {alias: values for aliases, values in pairs for alias in aliases}
    with within(quote(text)):
        expression = parse(text)
        for name in (name for name in expression.names if name not in points):
            remedy = f"The axes are {', '.join(map(quote, names))}: name them with 'axis'."
            raise input_error(f"there is no axis {quote(name)}", remedy)
    with np.errstate(all="ignore"):
        values = evaluate(expression, points).value
    return np.broadcast_to(values, points[names[0]].shape)


def _outside(data: Histogram, options: ChannelOptions) -> Bools:
    """Mark the bins in which an expression is out of its range, or has no value."""
    outside = np.zeros(data.values.shape, dtype=bool)
    for text, (lo, hi) in options.keep.items():
        values = _in_bins(text, data, options)
        outside |= ~((values >= lo) & (values <= hi))
        if outside.all():
            finite = values[np.isfinite(values)]
            remedy = f"It runs from {finite.min():g} to {finite.max():g}." if finite.size else ""
            raise input_error(f"the range {lo:g}:{hi:g} leaves no bin", remedy, quote(text))
    return outside


def _check_axis_count(options: ChannelOptions, n_axes: int) -> None:
    per_axis: list[tuple[str, Any]] = [("mask", window) for window in options.mask]
    keys = ("range", "rebin", "bins", "axis", "unit", "order", "bin_position")
    per_axis += [(key, getattr(options, key)) for key in keys]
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
    kept = [axis.find(wanted) for axis, wanted in zip(data.axes, edges, strict=False)]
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
    if options.keep or options.rebin:
        cause = "an unbinned channel has no bins to keep or to merge"
        raise input_error(cause, "Bin the events, with --bins.")
    inside = (events.values >= lo) & (events.values <= hi)
    seen = _subset(events, ~_is_masked(events, options.mask))
    counts = seen.binned(np.linspace(lo, hi, _ROUGH_BINS + 1))
    counts = replace(counts, outside=_left_out(seen, counts.axes, masks=()))
    none = np.zeros(_ROUGH_BINS, dtype=bool)
    is_weighted = bool(np.any(events.weights[inside & ~_is_masked(events, options.mask)] != 1))
    events = _subset(events, inside)
    return ChannelData(counts, _mask(counts, options, none), none, events, options, is_weighted)


def _subset(events: EventList, kept: Bools) -> EventList:
    return replace(events, values=events.values[kept], weights=events.weights[kept])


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
