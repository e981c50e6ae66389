"""The yield table of a paper: each sample's yield in a whole channel, or in a window of its axis.

A total's error is propagated from the covariance, so it keeps the correlations between bins and
between samples. Adding the bins' errors in quadrature would not.
"""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.errors import InputError, Problem, suggest
from bernhf.model import Model
from bernhf.model.layout import Channel
from bernhf.results import Cell, Rounded, Table, spreadsheet_text, with_errors

STAGES = {"prefit": "before the fit", "postfit": "after the fit"}

Window = tuple[float, float]
#: The new name of each sum of samples, with the names, or patterns of names, that it adds up.
Merges = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Total:
    """A number of events. Its error is None if a flat direction changes it."""

    value: float
    error: float | None


@dataclass(frozen=True)
class SampleTotals:
    """The total of each sample, and of their sum."""

    total: Total
    samples: dict[str, Total]


@dataclass(frozen=True)
class ChannelTotals:
    """One channel's unmasked bins. With a window, `range` gives the ends of those that count."""

    observed: float
    prefit: SampleTotals
    postfit: SampleTotals
    range: Window | None = None


def merged_names(model: Model, merge: Merges) -> dict[str, str]:
    """Return the name under which each sample is listed."""
    names = {sample.name: sample.name for sample in model.layout.samples}
    merged: dict[str, str] = {}
    problems = []
    for new, patterns in merge.items():
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            matches = (
                [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
            )
            if not matches:
                cause = f"there is no sample {pattern!r}"
                problems.append(Problem(f"merge {new!r}", cause, suggest(pattern, names)))
            for name in (name for name in matches if merged.setdefault(name, new) != new):
                cause = f"the sample {name!r} is already part of {merged[name]!r}"
                problems.append(Problem(f"merge {new!r}", cause, "Put it in one of them."))
    for new in merge.keys() & (names.keys() - merged.keys()):
        problems.append(
            Problem(f"merge {new!r}", "another sample has this name", "Choose another.")
        )
    if problems:
        raise InputError(*problems)
    return names | merged


def checked_window(window: Sequence[float] | None) -> Window | None:
    """Return a window as two numbers, or refuse it."""
    if window is None:
        return None
    ends = np.asarray(window)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not ends[0] < ends[1]:
        raise InputError(Problem("window", f"is {window!r}", "Give two rising numbers."))
    return float(ends[0]), float(ends[1])


def bins_in(window: Window | None, channel: Channel, edges: Floats) -> tuple[Bools, Window | None]:
    """Mark the bins whose centre on the first axis lies in a window, and return their ends.

    The marks are for the bins of `sample_stacks`. A channel with no stated axis counts whole.
    """
    inside, ends = np.ones(len(edges) - 1, dtype=bool), None
    if window is not None and "axes" in channel.spec:
        centres = (edges[1:] + edges[:-1]) / 2
        inside = (centres >= window[0]) & (centres <= window[1])
        if inside.any():
            ends = float(edges[:-1][inside][0]), float(edges[1:][inside][-1])
    if channel.unbinned:
        return inside & channel.open_bins(edges), ends
    return inside.repeat(channel.size // len(inside))[channel.kept], ends


def _rows(totals: Mapping[str, ChannelTotals], stage: str) -> dict[str, list[Total | None]]:
    """Return each sample's total in each channel, which is None where the channel lacks it."""
    columns = [getattr(channel, stage).samples for channel in totals.values()]
    names = dict.fromkeys(name for column in columns for name in column)
    return {name: [column.get(name) for column in columns] for name in names}


def _rounded(total: Total | None) -> Rounded:
    return Rounded("-") if total is None else with_errors(total.value, total.error)


def totals_table(totals: Mapping[str, ChannelTotals], stage: str) -> Table:
    """Return one of the `STAGES`, with samples as rows and channels as columns."""
    rows: list[list[Cell]] = [[n, *map(_rounded, row)] for n, row in _rows(totals, stage).items()]
    rows.append(["Total", *(_rounded(getattr(one, stage).total) for one in totals.values())])
    observed = (one.observed for one in totals.values())
    rows.append(["Data", *(int(count) if count == int(count) else count for count in observed)])
    ranges = {name: one.range for name, one in totals.items() if one.range}
    title, notes = f"Yields {STAGES[stage]}", []
    if len(ranges) == len(totals) and len(shared := set(ranges.values())) == 1:
        title += ", from {:g} to {:g}".format(*shared.pop())
    else:
        notes = [f"{name} is counted from {lo:g} to {hi:g}." for name, (lo, hi) in ranges.items()]
    return Table(title, ["sample", *totals], rows, notes)


def totals_csv(totals: Mapping[str, ChannelTotals]) -> str:
    """Return both stages, unrounded, with a column of values and one of errors for each channel."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    heads = (spreadsheet_text(name) + ending for name in totals for ending in ("", " error"))
    writer.writerow(["stage", "sample", *heads])
    for stage in STAGES:
        rows = [*_rows(totals, stage).items()]
        rows.append(("Total", [getattr(one, stage).total for one in totals.values()]))
        rows.append(("Data", [Total(one.observed, None) for one in totals.values()]))
        for name, row in rows:
            cells = (cell for one in row for cell in ((one.value, one.error) if one else ("", "")))
            writer.writerow([stage, spreadsheet_text(name), *cells])
    return text.getvalue()
