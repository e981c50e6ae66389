"""Discrete profiling (arXiv:1408.6865): the choice of model as one more nuisance parameter.

    E(x) = min over models k of [ D_k(x) + penalty * n_k ]

D_k is model k's profile deviance, and n_k its number of independent unconstrained parameters.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import chdtr, chdtri

from bernhf.arrays import Floats
from bernhf.backends import Minima
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.profiling.profile import INCONSISTENT, FitProfile, Interval, ToyProfiles
from bernhf.model import Data, Model
from bernhf.model.data import take
from bernhf.model.model import translated

T = TypeVar("T")

#: A model this far above the envelope, in -2 ln L, reaches it in under 1% of toys.
OUT_OF_REACH = 25

#: Takes a batch of toys to their profiles, and to the name of each one's best model.
NamedToyFitter = Callable[[Data], tuple[ToyProfiles, Any]]


@dataclass(frozen=True)
class Envelope:
    """A `Profile` over models with one dataset, given what each adds to its deviance.

    Toys and Asimov data come from the best model. The model that is lowest with no signal would
    not do: it is the one that best mimics any signal in the data.
    """

    names: list[str]
    profiles: list[FitProfile]
    penalties: list[float]

    @property
    def floors(self) -> Floats:
        """Each model's lowest penalised deviance."""
        return np.array([profile.minimum for profile in self.profiles]) + self.penalties

    @property
    def best(self) -> FitProfile:
        """The model at the lowest point."""
        return self.profiles[self.floors.argmin()]

    @property
    def best_name(self) -> str:
        """The name of that model."""
        return self.names[self.floors.argmin()]

    @property
    def fitter(self) -> Fitter:
        """See `Profile`."""
        return self.best.fitter

    @property
    def index(self) -> int:
        """See `Profile`."""
        return self.best.index

    @property
    def fitted(self) -> float:
        """See `Profile`."""
        return self.best.fitted

    @property
    def minimum(self) -> float:
        """See `Profile`."""
        return float(self.floors.min())

    @property
    def error(self) -> float:
        """See `Profile`."""
        return self.best.error

    @property
    def regular(self) -> bool:
        """See `Profile`."""
        return len(self.local_minima(OUT_OF_REACH)) == 1 and self.best.regular

    def local_minima(self, delta_twice_nll: float) -> list[float]:
        """See `Profile`."""
        near = self.floors - self.minimum < delta_twice_nll
        return [self.profiles[k].fitted for k in np.flatnonzero(near)]

    def explore(self, values: Floats) -> None:
        """Make sure of having the model that is lowest at each value. A plain envelope has all."""

    def curves(self, values: Floats, margin: float = 0) -> Floats:
        """Return the penalised profiles, (models, values).

        A model whose floor is over `margin` above the envelope everywhere is left infinite.
        """
        floors, out = self.floors, np.full((len(self.profiles), len(values)), np.inf)
        for k in np.argsort(floors, kind="stable"):
            if floors[k] <= out.min(axis=0).max() + margin:
                out[k] = self.profiles[k].deviance(values) + self.penalties[k]
        return out

    def deviance(self, values: Floats) -> Floats:
        """See `Profile`."""
        return self.curves(values).min(axis=0)

    def point(self, value: float) -> Floats:
        """See `Profile`."""
        return self.best.point(value)

    def _pieces(self, cl: float) -> list[Interval]:
        """Return each model's own interval, at the rise that is left to it, from the best on."""
        floors = self.floors
        left = chdtri(1, 1 - cl) + floors.min() - floors
        ranked = np.argsort(floors, kind="stable")
        return [self.profiles[k].interval(chdtr(1, left[k])) for k in ranked if left[k] > 1e-6]

    def interval(self, cl: float) -> Interval:
        """See `Profile`. It spans any gaps between the models' own intervals."""
        pieces = self.until_minimum_is_stable(partial(self._pieces, cl))
        low, high = min(pieces, key=_lower), max(pieces, key=_upper)
        return replace(
            pieces[0],
            lower=low.lower,
            upper=high.upper,
            lower_end=low.lower_end,
            upper_end=high.upper_end,
        )

    def has_gaps(self, cl: float) -> bool:
        """Say whether some values inside the interval are rejected."""
        pieces = sorted(self._pieces(cl), key=_lower)
        reached = np.maximum.accumulate([_upper(piece) for piece in pieces])
        return bool(([_lower(piece) for piece in pieces[1:]] > reached[:-1]).any())

    def bounded(self, lower: float, upper: float) -> "Envelope":
        """See `Profile`."""
        return replace(self, profiles=[one.bounded(lower, upper) for one in self.profiles])

    def at_best_forms(self) -> "Envelope":
        """See `Profile`."""
        return self

    def holding(self, values: Mapping[str, float]) -> "Envelope":
        """See `Profile`."""
        return replace(self, profiles=[one.holding(values) for one in self.profiles])

    def asimov(self, value: float) -> "Envelope":
        """See `Profile`."""
        data, profiles = self.fitter.expected_data(self.point(value)), []
        for one in self.profiles:
            own = translated(data, self.fitter.model, one.fitter.model)
            fitter = replace(one.fitter, data=own, start=one.fitter.valid_best_fit().values)
            profiles.append(FitProfile(fitter, one.index))
        return replace(self, profiles=profiles)

    def until_minimum_is_stable(self, work: Callable[[], T]) -> T:
        """See `Profile`."""
        for profile in self.profiles:
            work = partial(profile.until_minimum_is_stable, work)
        return work()

    def toy_fitter(
        self, values: Sequence[float], *, only_above_fit: bool = False
    ) -> Callable[[Data], ToyProfiles]:
        """See `Profile`."""
        return partial(_unnamed, self.named_toy_fitter(values, only_above_fit=only_above_fit))

    def named_toy_fitter(
        self, values: Sequence[float], *, only_above_fit: bool = False
    ) -> NamedToyFitter:
        """Like `toy_fitter`, with each toy's best model. Models out of reach are not fitted."""
        tested = np.array(values, dtype=float)
        curves = self.curves(tested, OUT_OF_REACH)
        near = self.floors < self.minimum + OUT_OF_REACH
        near |= (curves < curves.min(axis=0) + OUT_OF_REACH).any(axis=1)
        rivals = [
            _Rival.of(self.names[k], self.profiles[k], self.penalties[k], tested)
            for k in np.argsort(self.floors, kind="stable")
            if near[k]
        ]
        return partial(_profile_toys, self.fitter.model, rivals, tested, only_above_fit)


def _lower(interval: Interval) -> float:
    return -np.inf if interval.lower is None else interval.lower


def _upper(interval: Interval) -> float:
    return np.inf if interval.upper is None else interval.upper


def _unnamed(fit: NamedToyFitter, toys: Data) -> ToyProfiles:
    return fit(toys)[0]


def settled(found: Minima) -> Floats:
    """Return the deviance: infinite if the data are impossible, and NaN if the fit failed."""
    return np.where(found.converged | np.isinf(found.deviance), found.deviance, np.nan)


class _Rival(NamedTuple):
    """A model that toys are fitted with. Fits start at `best`, and at each value's `starts`."""

    name: str
    fitter: Fitter
    poi: int
    penalty: float
    best: Floats
    starts: Floats

    @classmethod
    def of(cls, name: str, profile: FitProfile, penalty: float, values: Floats) -> "_Rival":
        best, possible = profile.fitter.valid_best_fit().values, profile.deviance(values) < np.inf
        pairs = zip(values.tolist(), possible, strict=True)
        starts = np.array([profile.point(value) if ok else best for value, ok in pairs])
        return cls(name, profile.fitter, profile.index, penalty, best, starts)


@np.errstate(invalid="ignore", divide="ignore")
def _profile_toys(
    source: Model, rivals: list[_Rival], values: Floats, only_above_fit: bool, toys: Data
) -> tuple[ToyProfiles, Any]:
    """Fit each toy freely with each model, and at each value with those that may be lowest there.

    A profile is convex, so it stays above the line through its minimum and a point nearer to it.
    Values are taken outwards, and at each the models in the order of that bound.
    """
    data = [translated(toys, source, rival.fitter.model) for rival in rivals]
    free = [one.fitter.search(one.best, toys=own) for one, own in zip(rivals, data, strict=True)]
    floors = np.array([settled(f) + one.penalty for one, f in zip(rivals, free, strict=True)])
    places = np.array([f.values[:, one.poi] for one, f in zip(rivals, free, strict=True)])
    converged = ~np.isnan(floors).any(axis=0) & np.isfinite(floors).any(axis=0)
    best, each = floors.argmin(axis=0), np.arange(toys.size)
    minimum, fitted = floors[best, each], places[best, each]
    deviance = np.tile(minimum[:, None], len(values))
    convex = not any(rival.fitter.signal_shape() for rival in rivals)
    reached, rise = np.zeros_like(floors), np.zeros_like(floors)  # of each model's last held fit
    for v in np.argsort(np.abs(values - np.median(fitted))):
        distance = values[v] - places
        beyond = np.where(convex & (reached != 0), distance / reached, 0)
        bounds = floors + np.where(beyond >= 1, rise * beyond, 0)
        wanted = converged & (fitted < values[v] if only_above_fit else fitted != values[v])
        lowest = np.full(toys.size, np.inf)
        for k in np.argsort(np.median(bounds, axis=1)):
            if len(which := np.flatnonzero(wanted & (bounds[k] < lowest))):
                rival, hold = rivals[k], {rivals[k].poi: values[v]}
                held = rival.fitter.search(rival.starts[v], hold, toys=take(data[k], which))
                found = settled(held) + rival.penalty
                reached[k, which], rise[k, which] = distance[k, which], found - floors[k, which]
                lowest[which] = np.minimum(lowest[which], found)
        deviance[wanted, v] = lowest[wanted]
    converged &= deviance.min(axis=1) > minimum - INCONSISTENT
    names = np.array([rival.name for rival in rivals], dtype=object)[best]
    return ToyProfiles(fitted, minimum, deviance, converged), names
