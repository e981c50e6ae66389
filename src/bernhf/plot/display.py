"""A fit's data and yields in the bins that figures show.

Those are the fitted bins, unless there are too many to read. Then neighbours are merged, and the
model's error is propagated to the merged bins. Events are counted in bins that suit the signal.
None of this changes the fit.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import InputError, ResultError
from bernhf.infer.curvature.propagation import summed
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.estimation.postfit_yields import YieldsResult, observed_weights
from bernhf.infer.estimation.yield_errors import errors_of, prefit_values, sample_stacks
from bernhf.infer.goodness.goodness_of_fit import event_edges
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model.layout import Channel
from bernhf.model.measured import measured_parameters
from bernhf.options import Count
from bernhf.plot.observed import Observed
from bernhf.spec.size_limits import MAX_DRAWN_BINS
from bernhf.studies.order_selection.result import SelectionResult

#: Up to this many bins are drawn as they are. More are merged, to at most the second number.
_READABLE_BINS, _MERGED_BINS = 100, 80
CORE = 0.6827  # the share of a signal that lies in its core
#: Merging leaves a signal's core this many bins, and events are counted to give it the second.
_MERGED_PER_CORE, _EVENT_BINS_PER_CORE = 2, 3
_FINE_BINS = 1000  # in which the core of an unbinned signal is found
_ROUND_WIDTHS = np.array([1, 2, 2.5, 4, 5, 10])
BIN_COUNT = Count(1, MAX_DRAWN_BINS)


@dataclass(frozen=True, eq=False)
class Counted:
    """A channel's data as they are drawn.

    `axes` are the indices of the channel's axes that remain, and `edges` are theirs. `merging`
    takes the channel's bins to these.
    """

    channel: Channel
    axes: tuple[int, ...]
    edges: list[Floats]
    merging: Any
    observed: Observed

    @property
    def masked(self) -> Bools:
        """The bins that are blinded, or outside the kinematic region."""
        return np.isnan(self.observed.sums)

    def of(self, values: Floats) -> Floats:
        """Bring values in the channel's bins to these."""
        return np.where(self.masked, np.nan, summed(values, self.merging))


class Errors(NamedTuple):
    """The errors in each bin of the whole model, and of its background alone."""

    total: Floats
    background: Floats


class Core(NamedTuple):
    """The narrowest window that holds 68.3% of a signal, and the yields in it."""

    width: float
    signal: float
    background: float


def core_of(edges: Floats, background: Floats, signal: Floats) -> Core:
    """Find a signal's core. Each bin counts as flat."""
    below = np.append(0, signal.clip(0).cumsum())
    if not below[-1] > 0:
        return Core(np.inf, 0.0, 1.0)
    starts = np.linspace(0, 1 - CORE, 401)[1:-1]
    low, high = (np.interp(starts + shift, below / below[-1], edges) for shift in (0, CORE))
    best = (high - low).argmin()
    ends = np.interp([low[best], high[best]], edges, np.append(0, background.cumsum()))
    return Core(float(high[best] - low[best]), CORE * below[-1], float(max(ends[1] - ends[0], 0)))


def merging_matrix(targets: Ints, size: int) -> Any:
    """Return the matrix that adds each bin to its target, of `size`. A target of -1 is none."""
    (bins,) = np.nonzero(targets >= 0)
    return csr_array((np.ones(len(bins)), (bins, targets[bins])), shape=(len(targets), size))


def merge_factor(edges: Floats, core_width: float) -> int:
    """Return how many bins to merge: enough to read them, and too few to blur the signal."""
    if (count := len(edges) - 1) <= _READABLE_BINS:
        return 1
    wanted = ceil(count / _MERGED_BINS)
    most = int(np.clip(core_width / np.median(np.diff(edges)) / _MERGED_PER_CORE, 1, 2 * wanted))
    even = [k for k in range(1, most + 1) if count % k == 0 and 2 * k > min(wanted, most)]
    return min(even, key=lambda k: (k < wanted, abs(k - wanted)), default=min(wanted, most))


def event_bin_count(span: float, usual: int, core_width: float) -> int:
    """Return the `usual` number of bins, or more for the signal, at a round width if any fits."""
    count = max(usual, min(_EVENT_BINS_PER_CORE * span / core_width, _READABLE_BINS))
    counts = span / (_ROUND_WIDTHS * 10 ** np.floor(np.log10(span / count)))
    fitting = counts[np.isclose(counts, np.rint(counts)) & (np.abs(np.log(counts / count)) < 0.5)]
    return round(min(fitting, key=lambda n: abs(np.log(n / count)), default=count))


def _in_all_bins(fitter: Fitter, points: Floats, edges: dict[str, Floats]) -> dict[str, Floats]:
    """Return (points, samples, bins) by channel, with masked bins too. `edges` are for events."""
    stacks = {}
    for channel, stack in zip(
        fitter.model.layout.channels, sample_stacks(fitter, points, edges), strict=True
    ):
        stacks[channel.name] = stack
        if not channel.unbinned and len(channel.kept) < channel.size:
            stacks[channel.name] = np.zeros((*stack.shape[:2], channel.size))
            stacks[channel.name][..., channel.kept] = stack
    return stacks


class Display:
    """What figures draw of one fit. Yields and errors are computed once, when first needed."""

    def __init__(
        self, fit: FitResult, rebin: int | None = None, event_bins: int | None = None
    ) -> None:
        if not fit.converged:
            raise ResultError(*fit.failures)
        self.fit, self.channels = fit, {c.name: c for c in fit.model.layout.channels}
        self.rebin = None if rebin is None else BIN_COUNT("rebin", rebin)
        self.event_bins = None if event_bins is None else BIN_COUNT("event_bins", event_bins)
        samples = (fit.model.layout.samples[i] for i in fit.model.signal.with_other_signals)
        signals = {(sample.channel.name, sample.name) for sample in samples}
        #: For each channel, which of its samples are signals.
        self.is_signal: dict[str, Bools] = {
            name: np.array([(name, sample["name"]) in signals for sample in c.spec["samples"]])
            for name, c in self.channels.items()
        }
        self._errors: dict[bool, dict[Counted, Errors]] = {}

    def point(self, prefit: bool) -> Floats:
        """Return the parameters before or after the fit."""
        return prefit_values(self.fit.fitter) if prefit else self.fit.best.values

    def stacks(self, points: Floats, edges: dict[str, Floats] | None = None) -> dict[str, Floats]:
        """Return (points, samples, bins) by channel. `edges` replace those of unbinned ones."""
        return _in_all_bins(self.fit.fitter, points, self.event_edges | (edges or {}))

    @cached_property
    def _unmasked_signals(self) -> dict[str, tuple[Floats, Floats]]:
        """Each one-axis channel's edges and (samples, bins), with the signals at nominal strength.

        So no excess chooses its own bins or weights.
        """
        model = self.fit.model.unmasked
        point = model.vector(dict(self.fit.values))
        for index in map(model.parameters.index, measured_parameters(model).strengths):
            point[index] = start if (start := model.parameters.start[index]) > 0 else 1.0
        fine = {
            c.name: np.linspace(c.edges[0][0], c.edges[0][-1], _FINE_BINS + 1)
            for c in model.unbinned_channels
        }
        fitter = self.fit.fitter
        whole = fitter if model is fitter.model else Fitter.of(model, model.data, fitter.settings)
        stacks = _in_all_bins(whole, point[None], fine)
        return {
            name: (fine.get(name, channel.edges[0]), stacks[name][0])
            for name, channel in self.channels.items()
            if len(channel.edges) == 1
        }

    def core(self, name: str) -> Core:
        """Return the core of all the signals of a one-axis channel."""
        (edges, stack), is_signal = self._unmasked_signals[name], self.is_signal[name]
        return core_of(edges, stack[~is_signal].sum(axis=0), stack[is_signal].sum(axis=0))

    def narrowest_signal(self, name: str) -> float:
        """Return the width of the narrowest signal's core. It is infinite if there is none."""
        if not self.is_signal[name].any():
            return np.inf
        edges, stack = self._unmasked_signals[name]
        return min(core_of(edges, signal, signal).width for signal in stack[self.is_signal[name]])

    @cached_property
    def event_edges(self) -> dict[str, Floats]:
        """The bins of each unbinned channel."""
        return {
            name: self.channels[name].event_bins(
                self.event_bins
                or event_bin_count(np.ptp(usual), len(usual) - 1, self.narrowest_signal(name))
            )
            for name, usual in event_edges(self.fit.model).items()
        }

    def observed(self, edges: dict[str, Floats] | None = None) -> dict[str, Observed]:
        """Return each channel's data in its fitted bins. `edges` replace those of unbinned ones."""
        fitter, counted = self.fit.fitter, self.event_edges | (edges or {})
        model, weights = fitter.model, observed_weights(fitter, counted)
        sums = model.sums_of_weights(fitter.data.counts[0])
        pedestal = (
            0 * sums
            if model.layout.pedestal is None
            else model.layout.weighted(model.layout.pedestal)
        )
        observed = {}
        for name, channel in self.channels.items():
            in_bins, below = np.full(channel.size, np.nan), np.zeros(channel.size)
            in_bins[channel.kept], below[channel.kept] = sums[channel.rows], pedestal[channel.rows]
            observed[name] = Observed(in_bins, weights[name], below)
        for (name, bins), events in zip(counted.items(), fitter.data.events, strict=True):
            in_bins = np.histogram(events.x, bins, weights=events.weight)[0]
            in_bins = np.where(self.channels[name].open_bins(bins), in_bins, np.nan)
            observed[name] = Observed(in_bins, weights[name], np.zeros(len(in_bins)))
        return observed

    @cached_property
    def _observed(self) -> dict[str, Observed]:
        return self.observed()

    def _counted(
        self, name: str, axes: tuple[int, ...], edges: list[Floats], targets: Ints | None
    ) -> Counted:
        observed, merging = self._observed[name], None
        if targets is not None:
            merging = merging_matrix(targets, len(edges[0]) - 1)
            observed = observed.merged(partial(summed, matrix=merging))
        return Counted(self.channels[name], axes, edges, merging, observed)

    @cached_property
    def counted(self) -> dict[str, Counted]:
        """Each channel on all of its axes."""
        counted = {}
        for name, channel in self.channels.items():
            edges = [self.event_edges[name]] if channel.unbinned else list(channel.edges)
            targets = None
            if len(edges) == 1 and "axes" in channel.spec and not channel.unbinned:
                narrowest = self.narrowest_signal(name) if channel.size > _READABLE_BINS else np.inf
                if (factor := self.rebin or merge_factor(edges[0], narrowest)) > 1:
                    targets = np.arange(channel.size) // factor
                    edges = [np.append(edges[0][:-1:factor], edges[0][-1])]
            counted[name] = self._counted(name, tuple(range(len(edges))), edges, targets)
        return counted

    @cached_property
    def projections(self) -> dict[str, tuple[Counted, ...]]:
        """Each two-axis channel along its first axis and along its second, summed over the other.

        Bins outside the kinematic region are left out, and a sum that has a blinded bin is masked.
        """
        projections = {}
        for name, channel in self.channels.items():
            if len(channel.edges) == 2:
                outside = np.array(channel.spec.get("kinematic_mask", False))
                indices = np.indices([len(edges) - 1 for edges in channel.edges]).reshape(2, -1)
                projections[name] = tuple(
                    self._counted(name, (axis,), [edges], np.where(outside, -1, indices[axis]))
                    for axis, edges in enumerate(channel.edges)
                )
        return projections

    @cached_property
    def _yields(self) -> dict[str, Floats]:
        """By channel, (post-fit and pre-fit, samples, bins)."""
        stacks = self.stacks(np.array([self.point(prefit=False), self.point(prefit=True)]))
        return {name: np.where(np.abs(stack) < 1e-80, 0, stack) for name, stack in stacks.items()}

    def samples(self, counted: Counted, prefit: bool) -> dict[str, Floats]:
        """Return the yields of each sample."""
        names = [sample["name"] for sample in counted.channel.spec["samples"]]
        stack = counted.of(self._yields[counted.channel.name][int(prefit)])
        return dict(zip(names, stack, strict=True))

    def total(self, counted: Counted, prefit: bool) -> Floats:
        """Return the yields of all samples together."""
        return counted.of(self._yields[counted.channel.name][int(prefit)].sum(axis=0))

    def totals_of(self, other: FitResult, counted: Sequence[Counted]) -> list[Floats]:
        """Return the yields of another fit to the same data, in some of these channels' bins."""
        stacks = _in_all_bins(other.fitter, other.best.values[None], self.event_edges)
        return [one.of(stacks[one.channel.name][0].sum(axis=0)) for one in counted]

    def ranked(self, names: list[str]) -> list[str]:
        """Return the samples, largest first by their shares of some channels, pre- and post-fit."""
        shares: Counter[str] = Counter()
        for name in names:
            for sizes in np.abs(self._yields[name]).sum(axis=2):
                pairs = zip(self.channels[name].spec["samples"], sizes, strict=True)
                shares.update(
                    {sample["name"]: size / sizes.sum() for sample, size in pairs if size}
                )
        return [name for name, _ in shares.most_common()]

    @cached_property
    def ranked_everywhere(self) -> list[str]:
        """The samples of all channels, largest first."""
        return self.ranked(list(self.channels))

    def total_and_background(self, name: str, stack: Floats) -> Floats:
        """Turn a channel's (points, samples, bins) into (points, total and background, bins)."""
        return np.stack([stack.sum(axis=1), stack[:, ~self.is_signal[name]].sum(axis=1)], axis=1)

    def errors(self, counted: Counted, prefit: bool) -> Errors:
        """Return the errors in a channel. Those of all channels come from the same evaluations."""
        if prefit not in self._errors:
            every = [*self.counted.values(), *(c for two in self.projections.values() for c in two)]

            def yields_at(points: Floats) -> list[Floats]:
                stacks = self.stacks(points)
                names = (one.channel.name for one in every)
                return [self.total_and_background(name, stacks[name]) for name in names]

            errors = errors_of(self.fit, yields_at, [one.merging for one in every], prefit=prefit)
            self._errors[prefit] = {
                one: Errors(*np.where(one.masked, np.nan, pair))
                for one, pair in zip(every, errors, strict=True)
            }
        return self._errors[prefit][counted]


#: A result that holds one fit. Of an order selection, that is the one that results use.
Fitted = FitResult | YieldsResult | SelectionResult | Display


def fit_of(result: Fitted) -> FitResult:
    """Return the fit that a result holds."""
    if isinstance(result, SelectionResult):
        if (order_row := result.in_use or result.chosen) is None:
            raise InputError("no order was selected: draw one of `result.ladder[i].fit`")
        return order_row.fit
    if not isinstance(result, FitResult | YieldsResult | Display):
        raise InputError(f"this figure needs the result of a fit, not a {type(result).__name__}")
    return result if isinstance(result, FitResult) else result.fit


def display_of(result: Fitted, rebin: int | None = None, event_bins: int | None = None) -> Display:
    """Return what is drawn of a result. Figures that share a `Display` share its work."""
    return result if isinstance(result, Display) else Display(fit_of(result), rebin, event_bins)


def data_label(fit: FitResult) -> str:
    """Say what was fitted."""
    return "Asimov data" if fit.fitter.settings.asimov else "Data"


def stage_label(fit: FitResult, prefit: bool) -> str:
    """Say which yields are drawn, and whether to trust them."""
    return "Pre-fit" if prefit else "Post-fit" if fit.valid else "Post-fit, NOT VALID"
