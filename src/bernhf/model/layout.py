"""One pass over a workspace, which lays its samples out as cells.

A cell is one sample in one unmasked bin. Rows are the unmasked bins of all binned channels.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.shapes.quantities import Quantity
from bernhf.spec import Workspace, axis_edges
from bernhf.spec.nominal import Starts, nominal_total, scale_functions, yields_at_start

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Channel:
    """A channel's place in the arrays. `kept` lists its unmasked bins, which fill `rows`."""

    name: str
    spec: Json = field(repr=False)
    edges: list[Floats]
    unbinned: bool
    size: int
    kept: Ints
    rows: slice

    @property
    def extended(self) -> bool:
        """Whether the likelihood of an unbinned channel includes its number of events."""
        return bool(self.spec.get("extended", True))


@dataclass(frozen=True)
class Sample:
    """A sample in one channel. `nominal` has all its bins, and the unmasked ones fill `cells`.

    `total` is a formula's nominal yield, and `functions` the expressions and tables that scale it.
    """

    index: int
    name: str
    channel: Channel
    spec: Json = field(repr=False)
    nominal: Floats
    cells: slice
    total: float
    functions: list[Quantity] = field(repr=False)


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


def _channel(spec: Json, first_row: int, use_mask: bool) -> Channel:
    edges = list(axis_edges(spec))
    unbinned = any("range" in axis for axis in spec.get("axes", ()))
    size = 0 if unbinned else int(np.prod([len(axis) - 1 for axis in edges]))
    kept = np.arange(size)
    if mask := spec.get("mask" if use_mask else "kinematic_mask"):
        kept = kept[~np.array(mask, dtype=bool)]
    rows = slice(first_row, first_row + len(kept))
    return Channel(spec["name"], spec, edges, unbinned, size, kept, rows)


def lay_out(workspace: Workspace, measurement: Json, use_masks: bool) -> Layout:
    """Walk the workspace once."""
    settings: dict[str, Json] = {}
    for entry in measurement["config"]["parameters"]:
        settings[entry["name"]] = {**settings.get(entry["name"], {}), **entry}
    starts = Starts(workspace["channels"], settings.values())
    samples: list[Sample] = []
    channels, uses = [], defaultdict(list)
    n_rows = n_cells = 0
    for channel_spec in workspace["channels"]:
        channel = _channel(channel_spec, n_rows, use_masks)
        channels.append(channel)
        n_rows = channel.rows.stop
        for spec in channel_spec["samples"]:
            cells = slice(n_cells, n_cells + len(channel.kept))
            nominal = (
                np.empty(0) if channel.unbinned else yields_at_start(spec, channel_spec, starts)
            )
            total = nominal_total(spec, starts) if "shape" in spec else 0.0
            functions = scale_functions(spec) if workspace.get("bernhf", 1) > 1 else []
            sample = Sample(
                len(samples), spec["name"], channel, spec, nominal, cells, total, functions
            )
            samples.append(sample)
            n_cells = cells.stop
            for modifier in spec["modifiers"]:
                uses[modifier["type"]].append((sample, modifier))
    uses["bernstein"] = [use for use in uses["bernstein"] if use[1]["data"]["order"] is not None]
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
    )


def _width(sample: Sample) -> int:
    return len(sample.channel.kept)
