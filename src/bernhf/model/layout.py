"""One pass over a workspace, which lays its samples out as cells.

A cell is one sample in one unmasked bin. Rows are the unmasked bins of all binned channels.

Weighted counts are Poisson counts once each bin is divided by its `count_weights`. Cells, rates and
datasets are all in such effective counts, so nothing that draws toys or judges a fit needs to know.
Where some weights are negative, rates and datasets also hold a `pedestal`, which is in no cell.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import InputError, Problem
from bernhf.shapes import Shape
from bernhf.shapes.quantities import Quantity, names_in, parameters_behind
from bernhf.shapes.tables import TABLE_ROUND_OFF
from bernhf.spec import axis_edges
from bernhf.spec.geometry import masked_ranges
from bernhf.spec.nominal import (
    Starts,
    bin_functions,
    definitions_of,
    nominal_total,
    scale_functions,
    shape_of,
    table_ranges,
    yields_at_start,
)
from bernhf.spec.observed import CountScale, count_scale, seen_events

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Channel:
    """A channel's place in the arrays. `kept` lists its unmasked bins, which fill `rows`.

    An unbinned channel has its `masked` ranges, and the number of events outside them.
    """

    name: str
    spec: Json = field(repr=False)
    edges: list[Floats]
    unbinned: bool
    size: int
    kept: Ints
    rows: slice
    masked: list[tuple[float, float]]
    n_events: int = 0

    @property
    def extended(self) -> bool:
        """Whether the likelihood of an unbinned channel includes its number of events."""
        return bool(self.spec.get("extended", True))

    def event_bins(self, count: int) -> Floats:
        """Return the edges of about `count` equal bins for events. None straddles a mask's end."""
        lo, hi = self.edges[0]
        ends = np.union1d(self.masked, [lo, hi])
        pieces = [
            np.linspace(a, b, max(round(count * (b - a) / (hi - lo)), 1) + 1)[1:]
            for a, b in pairwise(ends)
        ]
        return np.concatenate([[lo], *pieces])

    def open_bins(self, edges: Floats) -> Bools:
        """Mark the bins between some edges that no masked range reaches."""
        is_open, slack = np.ones(len(edges) - 1, dtype=bool), 1e-9 * np.diff(edges)
        for lo, hi in self.masked:
            is_open &= (edges[1:] - slack <= lo) | (edges[:-1] + slack >= hi)
        return is_open


@dataclass(frozen=True)
class Sample:
    """A sample in one channel. `nominal` has all its bins, and the unmasked ones fill `cells`.

    `total` is a formula's nominal yield, and `functions` the expressions and tables that scale it.
    Each of its `bin_functions` has a quantity for each bin.
    """

    index: int
    name: str
    channel: Channel
    spec: Json = field(repr=False)
    nominal: Floats
    cells: slice
    total: float
    functions: list[Quantity] = field(repr=False)
    bin_functions: list[list[Quantity]] = field(repr=False)
    #: See `Stack.densities_at_centres`.
    last_at_centres: list[Any] = field(default_factory=list, repr=False, compare=False)

    @cached_property
    def stated_shape(self) -> tuple[Shape, dict[str, Quantity]]:
        """A formula's shape, and what the workspace gives for each of its arguments."""
        return shape_of(self.spec, self.channel.spec)

    @cached_property
    def names_in_shape(self) -> dict[str, list[str]]:
        """The parameters that each of a formula's arguments depends on."""
        return {key: names_in(quantity) for key, quantity in self.stated_shape[1].items()}

    @cached_property
    def names_in_functions(self) -> list[str]:
        """The parameters that the `functions` depend on."""
        return parameters_behind(self.functions, definitions_of(self.spec))

    @cached_property
    def names_in_bins(self) -> list[list[str]]:
        """The parameters that each bin's own functions depend on, if the bins have any."""
        by_bin = zip(*self.bin_functions, strict=True)
        return [parameters_behind(quantities, definitions_of(self.spec)) for quantities in by_bin]


@dataclass(frozen=True)
class Layout:
    """Channels, samples, the uses of each modifier type, and the measurement's settings."""

    channels: list[Channel]
    samples: list[Sample]
    uses: Mapping[str, list[tuple[Sample, Json]]]
    settings: Mapping[str, Json]
    starts: Starts
    cell_row: Ints
    cell_sample: Ints
    nominal: Floats
    n_rows: int
    n_cells: int
    #: What one effective count weighs in each row, or None if no counts are weighted.
    count_weights: Floats | None
    #: The effective counts that are added to each row, or None if no weight is negative.
    pedestal: Floats | None
    #: The scale of each weighted channel, by name.
    count_scales: Mapping[str, CountScale]
    #: The range of each parameter that has a table which refuses to go beyond its points.
    table_ranges: Mapping[str, tuple[float, float]]

    def weighted(self, counts: Floats, rows: slice = slice(None)) -> Floats:
        """Turn samples' effective counts, (..., rows), into sums of weights."""
        return counts if self.count_weights is None else counts * self.count_weights[rows]

    def effective(self, sums: Floats, rows: Any = slice(None)) -> Floats:
        """Turn samples' sums of weights, (..., rows), into effective counts."""
        return sums if self.count_weights is None else sums / self.count_weights[rows]

    def refuse_beyond_tables(self, name: str, values: ArrayLike) -> None:
        """Refuse values of a parameter at which one of its tables has none."""
        lo, hi = self.table_ranges.get(name, (-np.inf, np.inf))
        slack = TABLE_ROUND_OFF * (hi - lo)
        if len(outside := [v for v in np.ravel(values) if v < lo - slack or v > hi + slack]):
            cause = f"cannot be {outside[0]:g}: a table gives the model only from {lo:g} to {hi:g}"
            remedy = "Stay within that range, or make the table again over a wider one."
            raise InputError(Problem(f"parameter {name!r}", cause, remedy))

    def yields_between(self, sample: Sample, edges: Floats) -> Floats:
        """Return an unbinned sample's nominal yields in some bins, masked or not."""
        axis = {
            key: value for key, value in sample.channel.spec["axes"][0].items() if key != "range"
        }
        return yields_at_start(sample.spec, {"axes": [{**axis, "edges": edges}]}, self.starts)


def _channel(spec: Json, first_row: int, use_mask: bool, observation: Json) -> Channel:
    edges = list(axis_edges(spec))
    unbinned = any("range" in axis for axis in spec.get("axes", ()))
    size = 0 if unbinned else int(np.prod([len(axis) - 1 for axis in edges]))
    kept = np.arange(size)
    if not unbinned and (mask := spec.get("mask" if use_mask else "kinematic_mask")):
        kept = kept[~np.array(mask, dtype=bool)]
    rows = slice(first_row, first_row + len(kept))
    masked = masked_ranges(spec) if use_mask and unbinned else []
    n_events = len(observation.get("events", ()))
    if unbinned and "mask" in spec:
        n_events = len(seen_events(spec, observation)[0])
    return Channel(spec["name"], spec, edges, unbinned, size, kept, rows, masked, n_events)


def _count_scales(workspace: Json, channels: list[Channel]) -> dict[str, CountScale]:
    observations = {o["name"]: o for o in workspace["observations"] if "variances" in o}
    weighted = (channel for channel in channels if channel.name in observations)
    scales = {c.name: count_scale(c.spec, observations[c.name]) for c in weighted}
    return {name: scale for name, scale in scales.items() if scale}


def _in_rows(
    scales: Mapping[str, CountScale], channels: list[Channel]
) -> tuple[Floats | None, Floats | None]:
    """Return each row's count weight and pedestal."""
    if not scales:
        return None, None
    weights, pedestal = np.ones(channels[-1].rows.stop), np.zeros(channels[-1].rows.stop)
    for channel in (channel for channel in channels if channel.name in scales):
        scale = scales[channel.name]
        weights[channel.rows] = scale.weights[channel.kept]
        if scale.pedestal is not None:
            pedestal[channel.rows] = (scale.pedestal / scale.weights)[channel.kept]
    return weights, pedestal if pedestal.any() else None


def lay_out(workspace: Json, measurement: Json, use_masks: bool) -> Layout:
    """Walk the workspace once."""
    settings: dict[str, Json] = {}
    for entry in measurement["config"]["parameters"]:
        settings[entry["name"]] = {**settings.get(entry["name"], {}), **entry}
    starts = Starts(workspace["channels"], settings.values())
    samples: list[Sample] = []
    channels, uses = [], defaultdict(list)
    observations = {seen["name"]: seen for seen in workspace["observations"]}
    n_rows = n_cells = 0
    version = workspace.get("bernhf", 1)
    for channel_spec in workspace["channels"]:
        channel = _channel(channel_spec, n_rows, use_masks, observations[channel_spec["name"]])
        channels.append(channel)
        n_rows = channel.rows.stop
        for spec in channel_spec["samples"]:
            cells = slice(n_cells, n_cells + len(channel.kept))
            nominal = (
                np.empty(0) if channel.unbinned else yields_at_start(spec, channel_spec, starts)
            )
            total = nominal_total(spec, starts) if "shape" in spec else 0.0
            functions = scale_functions(spec) if version > 1 else []
            in_bins = bin_functions(spec) if version > 2 else []
            sample = Sample(
                len(samples), spec["name"], channel, spec, nominal, cells, total, functions, in_bins
            )
            samples.append(sample)
            n_cells = cells.stop
            for modifier in spec["modifiers"]:
                uses[modifier["type"]].append((sample, modifier))
    uses["bernstein"] = [use for use in uses["bernstein"] if use[1]["data"]["order"] is not None]
    scales = _count_scales(workspace, channels)
    count_weights, pedestal = _in_rows(scales, channels)
    return Layout(
        channels,
        samples,
        uses,
        settings,
        starts,
        cell_row=np.concatenate([s.channel.rows.start + np.arange(_width(s)) for s in samples]),
        cell_sample=np.repeat(np.arange(len(samples)), [_width(s) for s in samples]),
        nominal=np.concatenate([s.nominal[s.channel.kept] for s in samples]),
        n_rows=n_rows,
        n_cells=n_cells,
        count_weights=count_weights,
        pedestal=pedestal,
        count_scales=scales,
        table_ranges=table_ranges(s.spec for s in samples) if version > 1 else {},
    )


def _width(sample: Sample) -> int:
    return len(sample.channel.kept)
