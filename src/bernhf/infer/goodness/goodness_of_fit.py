"""Goodness of fit: the likelihood ratio against the saturated model, and Pearson's statistic.

Both include the constraint terms. An unbinned channel is counted in equal bins for the purpose.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from bernhf.arrays import Bools, Floats
from bernhf.backends import Minima
from bernhf.infer.curvature.identifiability import generic_point
from bernhf.infer.goodness.settings import NEGLIGIBLE_YIELD
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.toy_mc.tail import Tail
from bernhf.linalg.scatter import scatter
from bernhf.model import Data, Model
from bernhf.model.data import Events
from bernhf.model.layout import Channel
from bernhf.model.poisson import poisson_terms, reciprocal
from bernhf.model.sample_yields import attainable_yields, event_yields

#: Below this p-value a model does not describe the data.
BAD_FIT = 0.01


@dataclass(frozen=True)
class GoodnessOfFit:
    """`p_value` is the deviance's, by the `method` "asymptotic", "moments" or "toys".

    `asymptotic` has both p-values from chi-square. Pearson's has no other method, so `p_pearson`
    is None with `low_counts`, unless chi-square was asked for.
    `event_bins` gives the number of equal bins in which each unbinned channel was counted.
    """

    deviance: float
    dof: int
    p_value: float | None
    pearson: float
    p_pearson: float | None
    low_counts: bool
    event_bins: dict[str, int]
    asymptotic: dict[str, float | None]
    method: str = "asymptotic"
    toys: Tail | None = None
    judge_channels: Callable[[], Mapping[str, Any]] = field(default=dict, repr=False, compare=False)

    @cached_property
    def channels(self) -> Mapping[str, Any]:
        """The `deviance`, `dof` and `p_value` of each channel, computed on first use."""
        return self.judge_channels()


class Counted(NamedTuple):
    """Observed and expected counts, (batch, bins), with those of unbinned channels last."""

    observed: Floats
    expected: Floats


def chi2_p(statistic: float, dof: int) -> float | None:
    """Return the chi-square tail probability, or None with no degrees of freedom."""
    return float(chdtrc(dof, max(statistic, 0))) if dof > 0 else None


def event_edges(model: Model) -> dict[str, Floats]:
    """Return the edges in which each unbinned channel is counted: about 2 N^0.4 equal bins."""
    edges = {}
    for channel, seen in zip(model.unbinned_channels, model.data.events, strict=True):
        power = np.clip(round(np.log2(2 * max(seen.x.size, 1) ** 0.4)), 3, 6)
        edges[channel.name] = channel.event_bins(2**power)
    return edges


def _open_event_bins(model: Model) -> dict[str, Bools]:
    edges = event_edges(model)
    return {c.name: c.open_bins(edges[c.name]) for c in model.unbinned_channels}


def bins_by_channel(model: Model) -> Iterator[tuple[Channel, slice]]:
    """Yield each channel, with its place among the bins of `counted`."""
    event_bins, first = _open_event_bins(model), model.layout.n_rows
    for channel in model.layout.channels:
        if channel.unbinned:
            yield channel, slice(first, first := first + int(event_bins[channel.name].sum()))
        else:
            yield channel, channel.rows


def histogram(events: Events, edges: Floats) -> Floats:
    """Return the weight in each bin, (batch, bins)."""
    bins = (np.searchsorted(edges, events.x, side="right") - 1).clip(0, len(edges) - 2)
    places = bins + (len(edges) - 1) * np.arange(len(bins))[:, None]
    flat = scatter(events.weight.reshape(1, -1), places.ravel(), len(bins) * (len(edges) - 1))
    return flat.reshape(len(bins), -1)


@np.errstate(all="ignore")
def possible_bins(fitter: Fitter) -> Bools:
    """Say which unmasked bins hold an event, or could at some values of the free parameters."""
    model, counts = fitter.model, fitter.data.counts[0]
    if counts.all():
        return counts > 0
    rates = attainable_yields(model, generic_point(fitter, fitter.start), fitter.fixed)
    return (counts > 0) | (rates > NEGLIGIBLE_YIELD * min(1, rates.sum() / max(counts.sum(), 1)))


def bin_count(fitter: Fitter) -> int:
    """Count the independent bins that can hold an event. A plain unbinned channel has one less."""
    model = fitter.model
    plain = sum(not channel.extended for channel in model.unbinned_channels)
    event_bins = sum(int(kept.sum()) for kept in _open_event_bins(model).values())
    return int(possible_bins(fitter).sum()) + event_bins - plain


@np.errstate(all="ignore")
def counted(fitter: Fitter, values: Floats, data: Data) -> Counted:
    """Return the counts that goodness of fit compares, for a batch of points."""
    observed, expected = [data.counts], [fitter.backend.expected(values)]
    edges = event_edges(fitter.model)
    stacks = event_yields(fitter.model, values, edges, like=data)
    for channel, events in zip(fitter.model.unbinned_channels, data.events, strict=True):
        own = edges[channel.name]
        kept = channel.open_bins(own)
        expected.append(stacks[channel.name].sum(axis=1)[:, kept])
        observed.append(histogram(events, own)[:, kept])
    return Counted(np.hstack(observed), np.hstack(expected).clip(0))


@np.errstate(all="ignore")
def saturated_deviance(fitter: Fitter, found: Minima, data: Data) -> Floats:
    """Return each fit's deviance against the saturated model."""
    if not data.events:
        return found.deviance.clip(0)
    observed, expected = counted(fitter, found.values, data)
    in_bins = 2 * poisson_terms(expected, observed, reciprocal(observed)).sum(axis=1)
    return (in_bins + fitter.model.constraint_deviance(found.values, data)).clip(0)


def goodness_of_fit(fitter: Fitter, found: Minima, rank: int) -> GoodnessOfFit:
    """Judge by chi-square one fit, whose free unconstrained parameters have this rank."""
    model, data = fitter.model, fitter.data
    observed, expected = (part[0] for part in counted(fitter, found.values, data))
    mean = model.expected_aux(found.values)[0]
    aux_variance = model.aux_variance(found.values)[0]
    pearson = (observed - expected) ** 2 @ reciprocal(expected)
    pearson += (data.aux[0] - mean) ** 2 @ reciprocal(aux_variance)
    deviance = float(saturated_deviance(fitter, found, data)[0])
    dof = max(bin_count(fitter) - rank, 0)
    p_value, p_pearson = chi2_p(deviance, dof), chi2_p(pearson, dof)
    rates = np.delete(expected, np.flatnonzero(~possible_bins(fitter)))
    return GoodnessOfFit(
        deviance=deviance,
        dof=dof,
        p_value=p_value,
        pearson=float(pearson),
        p_pearson=p_pearson,
        low_counts=bool(5 * (rates < 5).sum() >= max(len(rates), 1)),
        event_bins={name: int(kept.sum()) for name, kept in _open_event_bins(model).items()},
        asymptotic={"p_value": p_value, "p_pearson": p_pearson},
    )
