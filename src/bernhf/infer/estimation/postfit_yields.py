"""Yields per sample and bin, before and after the fit, with propagated uncertainties."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.backends import Curvature
from bernhf.errors import ResultError
from bernhf.infer.estimation.covariance import Covariance
from bernhf.infer.estimation.goodness_of_fit import event_edges, histogram
from bernhf.infer.estimation.mle import FitResult, cautions
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.keywords import public
from bernhf.model import Model
from bernhf.model.layout import Channel
from bernhf.model.sample_yields import binned_yields, event_yields
from bernhf.results import Cell, Result, Table, to_jsonable
from bernhf.spec.observed import effective_weights

_STEP = 1e-4  # of central differences, in units of one error
_MOST_ROWS = 100

#: Takes points, (batch, parameters), to some arrays of yields, each (batch, ...).
Yields = Callable[[Floats], list[Floats]]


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
    """Yields by channel. Pre-fit errors come from the constraints alone."""

    channels: dict[str, ChannelYields]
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
        """Describe each channel before and after the fit."""
        tables = [
            _table(f"{name}, {stage}", channel.observed, prediction)
            for name, channel in self.channels.items()
            for stage, prediction in (("pre-fit", channel.prefit), ("post-fit", channel.postfit))
        ]
        notes = cautions(self.fit)
        if notes:
            tables.append(Table("The fit", notes=notes))
        return tables


def _table(title: str, observed: list[float | None], prediction: Prediction) -> Table:
    bands = [*prediction.samples.values(), prediction.total]
    columns = [head for name in [*prediction.samples, "total"] for head in (name, "+-")]
    rows: list[list[Cell]] = [
        [i, seen, *(cell for band in bands for cell in (band.values[i], band.errors[i]))]
        for i, seen in enumerate(observed[:_MOST_ROWS])
    ]
    notes = [f"All {len(observed)} bins are in the JSON."] if len(observed) > _MOST_ROWS else []
    return Table(title, ["bin", "observed", *columns], rows, notes)


@np.errstate(all="ignore")
def _stacks(fitter: Fitter, x: Floats) -> list[Floats]:
    """Return, for each channel, (batch, samples and then their sum, unmasked bins)."""
    model = fitter.model
    own: dict[str, list[Floats]] = {channel.name: [] for channel in model.layout.channels}
    for sample, in_bins in zip(model.layout.samples, binned_yields(model, x), strict=True):
        own[sample.channel.name].append(model.layout.weighted(in_bins, sample.channel.rows))
    stacks = {name: np.stack(samples, axis=1) for name, samples in own.items()}
    stacks |= event_yields(model, x, event_edges(model), like=fitter.data)
    return [np.hstack([stack, stack.sum(axis=1, keepdims=True)]) for stack in stacks.values()]


def _variances(fitter: Fitter, yields_at: Yields, x: Floats, modes: Floats) -> list[Floats]:
    """Return the sum over modes, (parameters, modes), of each yield's squared derivative."""
    out = [np.zeros(stack.shape[1:]) for stack in yields_at(x[None])]
    size = max(1, 10**6 // (fitter.model.layout.n_cells + 10**4))
    for first in range(0, modes.shape[1], size):
        step = _STEP * modes[:, first : first + size].T
        for total, up, down in zip(out, yields_at(x + step), yields_at(x - step), strict=True):
            total += (((up - down) / (2 * _STEP)) ** 2).sum(axis=0)
    return out


def _modes(covariance: Covariance) -> Floats:
    modes = np.hstack([covariance.modes[0], covariance.local_modes()])
    return modes[:, np.abs(modes).max(axis=0, initial=0) > 1e-30]


def _prior(fitter: Fitter, start: Floats) -> Covariance:
    """Return the covariance that the constraints alone give."""
    parameters = fitter.model.parameters
    precision = np.where(parameters.sigma > 0, parameters.sigma, np.inf) ** -2.0 + parameters.tau
    matrix = fitter.model.information(start, fitter.fixed)[0].emptied()
    matrix.add_diagonal(precision[None])
    return Covariance(Curvature(matrix), fitter.fixed | (precision == 0))


def postfit_errors(fit: FitResult, yields_at: Yields) -> list[Floats]:
    """Propagate a fit's covariance to some yields. NaN marks one on a flat direction."""
    variances = partial(_variances, fit.fitter, yields_at, fit.best.values)
    errors = [np.sqrt(variance) for variance in variances(_modes(fit.covariance_operator))]
    if not fit.covariance_operator.ok[0]:
        return [error * np.nan for error in errors]
    for error, drift in zip(errors, variances(fit.flatness.vectors.T), strict=True):
        error[np.sqrt(drift) > 1e-3 * error + 1e-9] = np.nan
    return errors


def _filled(channel: Channel, edges: Floats, values: Floats) -> list[float | None]:
    if channel.unbinned:
        return to_jsonable(np.where(channel.open_bins(edges), values, np.nan))
    out = np.full(channel.size, np.nan)
    out[channel.kept] = values
    return to_jsonable(out)


def _prediction(channel: Channel, edges: Floats, values: Floats, errors: Floats) -> Prediction:
    values = np.where(np.abs(values) < 1e-80, 0, values)
    values[-1] = np.where((values[-1] < 0) & (values[-1] > -1e-9), 0, values[-1])
    *bands, total = (
        Band(_filled(channel, edges, v), _filled(channel, edges, e))
        for v, e in zip(values, errors, strict=True)
    )
    return Prediction(
        {s["name"]: band for s, band in zip(channel.spec["samples"], bands, strict=True)}, total
    )


def _observed(model: Model, fitter: Fitter) -> dict[str, Floats]:
    counts = model.layout.weighted(fitter.data.counts[0])
    seen = {channel.name: counts[channel.rows] for channel in model.layout.channels}
    for (name, edges), events in zip(event_edges(model).items(), fitter.data.events, strict=True):
        seen[name] = histogram(events, edges)[0]
    return seen


def observed_weights(fitter: Fitter, edges: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return sum w^2 / |sum w| in all bins of each channel, with events counted between `edges`."""
    layout, found = fitter.model.layout, {}
    for channel in layout.channels:
        found[channel.name] = own = np.ones(channel.size)
        own[channel.kept] = layout.weighted(own[channel.kept], channel.rows)
    for (name, bins), events in zip(edges.items(), fitter.data.events, strict=True):
        found[name] = np.ones(len(bins) - 1)
        if events.weighted:
            sums, squares = (
                np.histogram(events.x, bins, weights=events.weight**k)[0] for k in (1, 2)
            )
            found[name] = effective_weights(np.abs(sums), squares, squares <= 0)
    return found


def fitted_yields(fit: FitResult) -> YieldsResult:
    """Return the yields that go with a fit."""
    fitter, model = fit.fitter, fit.model
    if not fit.converged:
        raise ResultError(*fit.failures)
    start = np.where(fitter.fixed, fitter.start, model.parameters.start)
    yields_at, prior = partial(_stacks, fitter), _modes(_prior(fitter, start))
    before = [np.sqrt(variance) for variance in _variances(fitter, yields_at, start, prior)]
    after = postfit_errors(fit, yields_at)
    stacks = _stacks(fitter, np.array([start, fit.best.values]))
    seen, counted = _observed(model, fitter), event_edges(model)
    channels = {}
    for channel, stack, *errors in zip(model.layout.channels, stacks, before, after, strict=True):
        edges = [counted[channel.name]] if channel.unbinned else channel.edges
        prefit, postfit = (
            _prediction(channel, edges[0], *pair) for pair in zip(stack, errors, strict=True)
        )
        channels[channel.name] = ChannelYields(
            to_jsonable(edges), _filled(channel, edges[0], seen[channel.name]), prefit, postfit
        )
    return YieldsResult(channels, fit)


@public
def yields(
    model: Source,
    *,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: str | None = None,
) -> YieldsResult:
    """Return the yields per sample and bin, before and after the fit.

    Parameters
    ----------
    model
        A workspace, or a `Model`.

    Returns
    -------
    YieldsResult
        The yields of each channel, with errors propagated linearly from the covariance.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> list(bernhf.yields(w).channels)
    ['spectrum']
    """
    fitter = make_fitter(model, Settings.of(locals()), weighted_events=True)
    return fitted_yields(FitResult(fitter, fitter.valid_best_fit()))
