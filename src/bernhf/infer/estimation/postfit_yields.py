"""Yields per sample and bin, before and after the fit, with propagated uncertainties."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bernhf import defaults
from bernhf.arrays import NO_YIELD, Floats
from bernhf.errors import InputError, Problem, ResultError
from bernhf.files import FilePath, write_atomic
from bernhf.infer.curvature.propagation import summed
from bernhf.infer.estimation.mle import FitResult, cautions
from bernhf.infer.estimation.settings import BINS_SHOWN
from bernhf.infer.estimation.yield_errors import errors_of, prefit_values, sample_stacks
from bernhf.infer.estimation.yield_totals import (
    STAGES,
    ChannelTotals,
    Merges,
    SampleTotals,
    Total,
    Window,
    bins_in,
    checked_window,
    merged_names,
    totals_csv,
    totals_table,
)
from bernhf.infer.goodness.goodness_of_fit import event_edges, histogram
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.keywords import public
from bernhf.model.layout import Channel
from bernhf.parallel import Scheduler
from bernhf.results import Cell, Result, Table, to_jsonable
from bernhf.spec.observed import effective_weights


@dataclass(frozen=True)
class Band:
    """Values and errors per bin, None in masked bins. An error is also None on a flat direction."""

    values: list[float | None]
    errors: list[float | None]


@dataclass(frozen=True)
class Prediction:
    """A channel's samples, and their sum."""

    samples: dict[str, Band]
    total: Band


@dataclass(frozen=True)
class ChannelYields:
    """One channel. `edges` has a list per axis; an unbinned channel is counted in equal bins."""

    edges: list[list[float]]
    observed: list[float | None]
    prefit: Prediction
    postfit: Prediction


@dataclass(frozen=True, repr=False)
class YieldsResult(Result):
    """Yields bin by bin in `channels`, and summed over each channel or a window in `totals`.

    Pre-fit errors come from the constraints alone.
    """

    channels: dict[str, ChannelYields]
    totals: dict[str, ChannelTotals]
    fit: FitResult = field(repr=False)

    @cached_property
    def count_weights(self) -> dict[str, Floats]:
        """The variance of each observed bin over its size: 1, unless the data are weighted."""
        return observed_weights(self.fit.fitter, event_edges(self.fit.model))

    @property
    def failures(self) -> tuple[str, ...]:
        """Those of the fit."""
        return self.fit.failures

    def tables(self) -> list[Table]:
        """Describe each channel's bins, and then the totals, before and after the fit."""
        tables = [
            _table(f"{name}, {stage}", channel.observed, prediction)
            for name, channel in self.channels.items()
            for stage, prediction in (("pre-fit", channel.prefit), ("post-fit", channel.postfit))
        ]
        tables += [totals_table(self.totals, stage) for stage in STAGES]
        if notes := cautions(self.fit):
            tables.append(Table("The fit", notes=notes))
        return tables

    def paper_tables(self) -> list[Table]:
        """Return the totals alone, with display labels."""
        return [totals_table(self.totals, stage).labelled(self.display_labels) for stage in STAGES]

    def to_csv(self, path: FilePath | None = None) -> str:
        """Return the totals as CSV, and write them to a file if one is named."""
        text = totals_csv(self.totals)
        if path is not None:
            write_atomic(path, text.encode())
        return text


def _table(title: str, observed: list[float | None], prediction: Prediction) -> Table:
    bands = [*prediction.samples.values(), prediction.total]
    columns = [head for name in [*prediction.samples, "total"] for head in (name, "+-")]
    rows: list[list[Cell]] = [
        [i, seen, *(cell for band in bands for cell in (band.values[i], band.errors[i]))]
        for i, seen in enumerate(observed[:BINS_SHOWN])
    ]
    notes = [f"All {len(observed)} bins are in the JSON."] if len(observed) > BINS_SHOWN else []
    return Table(title, ["bin", "observed", *columns], rows, notes)


class _Listed:
    """The yields that are listed: for each channel, its merged samples and then their sum."""

    def __init__(self, fitter: Fitter, merge: Merges) -> None:
        self.fitter, listed_as = fitter, merged_names(fitter.model, merge)
        in_channel: dict[str, list[str]] = {c.name: [] for c in fitter.model.layout.channels}
        for sample in fitter.model.layout.samples:
            in_channel[sample.channel.name].append(listed_as[sample.name])
        self.names = [list(dict.fromkeys(samples)) for samples in in_channel.values()]
        self._adding = [
            np.vstack([np.equal.outer(rows, samples), np.ones(len(samples))])
            for rows, samples in zip(self.names, in_channel.values(), strict=True)
        ]

    def at(self, points: Floats, edges: Mapping[str, Floats]) -> list[Floats]:
        """Return (points, rows, bins) for each channel."""
        stacks = sample_stacks(self.fitter, points, edges)
        return [adding @ stack for adding, stack in zip(self._adding, stacks, strict=True)]


def _filled(channel: Channel, edges: Floats, values: Floats) -> list[float | None]:
    if channel.unbinned:
        return to_jsonable(np.where(channel.open_bins(edges), values, np.nan))
    out = np.full(channel.size, np.nan)
    out[channel.kept] = values
    return to_jsonable(out)


def _tidied(values: Floats) -> Floats:
    """Remove what keeps an empty bin above 0, and the round-off of a total that is 0."""
    values = np.where(np.abs(values) < NO_YIELD, 0, values)
    values[-1] = np.where((values[-1] < 0) & (values[-1] > -1e-9), 0, values[-1])
    return values


def _prediction(
    channel: Channel, names: list[str], edges: Floats, values: Floats, errors: Floats
) -> Prediction:
    *bands, total = (
        Band(_filled(channel, edges, row), _filled(channel, edges, row_errors))
        for row, row_errors in zip(_tidied(values), errors, strict=True)
    )
    return Prediction(dict(zip(names, bands, strict=True)), total)


def _sample_totals(names: list[str], values: Floats, errors: Floats) -> SampleTotals:
    values, errors = _tidied(values)[:, 0], errors[:, 0]
    errors = np.where(errors < 1e-10 * np.abs(values) + NO_YIELD, 0, errors)  # that is round-off
    *samples, total = map(Total, values.tolist(), to_jsonable(errors))
    return SampleTotals(total, dict(zip(names, samples, strict=True)))


def _observed(fitter: Fitter, edges: Mapping[str, Floats]) -> dict[str, Floats]:
    layout = fitter.model.layout
    counts = fitter.model.sums_of_weights(fitter.data.counts[0])
    seen = {channel.name: counts[channel.rows] for channel in layout.channels}
    for (name, bins), events in zip(edges.items(), fitter.data.events, strict=True):
        seen[name] = histogram(events, bins)[0]
    return seen


def observed_weights(fitter: Fitter, edges: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return sum w^2 / |sum w| in all bins of each channel, with events counted between `edges`."""
    layout, weights = fitter.model.layout, {}
    for channel in layout.channels:
        weights[channel.name] = in_bins = np.ones(channel.size)
        in_bins[channel.kept] = layout.weighted(in_bins[channel.kept], channel.rows)
    for (name, bins), events in zip(edges.items(), fitter.data.events, strict=True):
        weights[name] = np.ones(len(bins) - 1)
        if events.weighted:
            sums, squares = (
                np.histogram(events.x, bins, weights=events.weight**k)[0] for k in (1, 2)
            )
            weights[name] = effective_weights(np.abs(sums), squares, squares <= 0)
    return weights


def _cut_at(window: Window | None, edges: Floats) -> Floats:
    """Return the edges of an unbinned channel's bins, with the window's ends among them."""
    return edges if window is None else np.union1d(edges, np.clip(window, edges[0], edges[-1]))


def fitted_yields(
    fit: FitResult, window: Window | None = None, merge: Merges | None = None
) -> YieldsResult:
    """Return the yields that go with a fit."""
    fitter, channels = fit.fitter, fit.model.layout.channels
    if not fit.converged:
        raise ResultError(*fit.failures)
    listed, shown = _Listed(fitter, merge or {}), event_edges(fit.model)
    summed_over = {name: _cut_at(window, edges) for name, edges in shown.items()}
    counted = [bins_in(window, c, summed_over.get(c.name, c.edges[0])) for c in channels]
    if window is not None and not any(ends for _, ends in counted):
        cause = f"no channel has an axis with a bin from {window[0]:g} to {window[1]:g}"
        raise InputError(Problem("window", cause, "Give it in the units of the axis."))

    def for_bins_and_totals(points: Floats) -> list[Floats]:
        stacks = listed.at(points, shown)
        return stacks + (listed.at(points, summed_over) if window and shown else stacks)

    sums = [None] * len(channels) + [inside[:, None].astype(float) for inside, _ in counted]
    both = for_bins_and_totals(np.array([prefit_values(fitter), fit.best.values]))
    values = [summed(*pair) for pair in zip(both, sums, strict=True)]
    errors = [errors_of(fit, for_bins_and_totals, sums, prefit=prefit) for prefit in (True, False)]
    observed, observed_for_totals = _observed(fitter, shown), _observed(fitter, summed_over)
    in_bins, totals = {}, {}
    for k, (channel, names) in enumerate(zip(channels, listed.names, strict=True)):
        edges = [shown[channel.name]] if channel.unbinned else channel.edges
        prefit, postfit = (
            _prediction(channel, names, edges[0], values[k][stage], errors[stage][k])
            for stage in (0, 1)
        )
        seen = _filled(channel, edges[0], observed[channel.name])
        in_bins[channel.name] = ChannelYields(to_jsonable(edges), seen, prefit, postfit)
        (inside, ends), total = counted[k], len(channels) + k
        if inside.any():
            before, after = (
                _sample_totals(names, values[total][stage], errors[stage][total])
                for stage in (0, 1)
            )
            count = float(observed_for_totals[channel.name][inside].sum())
            totals[channel.name] = ChannelTotals(count, before, after, ends)
    return YieldsResult(in_bins, totals, fit)


@public
def yields(
    model: Source,
    *,
    window: Sequence[float] | None = None,
    merge: Mapping[str, Sequence[str]] | None = None,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> YieldsResult:
    """Return the yields of each sample, by bin and by channel, before and after the fit.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    window
        (lo, hi) on the first axis. The totals then count the bins whose centres lie in it, or the
        events in it. A channel with no stated axis counts whole.
    merge
        Samples to list as one, such as `{"top": ["ttbar", "single_top*"]}`.

    Returns
    -------
    YieldsResult
        `.channels` has each bin and `.totals` each channel. Errors are propagated linearly from
        the covariance, with all correlations.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> list(bernhf.yields(w).channels)
    ['spectrum']
    """
    fitter = make_fitter(model, Settings.of(locals()), weighted_events=True)
    ends = checked_window(window)
    return fitted_yields(FitResult(fitter, fitter.valid_best_fit()), ends, merge)
