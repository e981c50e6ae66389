"""Discrete profiling (arXiv:1408.6865): the choice of model as one more nuisance parameter.

    E(x) = min over models k of [ D_k(x) + penalty * n_k ]

D_k is model k's profile deviance, and n_k its number of independent unconstrained parameters.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.special import chdtr, chdtri

from bernhf.arrays import Floats
from bernhf.infer.fitter import Fitter
from bernhf.infer.profile import FitProfile, Interval, ToyProfiles
from bernhf.model import Data, Model
from bernhf.model.model import translated

T = TypeVar("T")

#: A model this far above the envelope, in -2 ln L, would need a 5 sigma fluctuation to reach it.
OUT_OF_REACH = 25


@dataclass(frozen=True)
class Envelope:
    """A `Profile` over models with one dataset, given what each adds to its deviance.

    Toys and Asimov data come from the best model. The model that is lowest with no signal would
    not do: it is the one that best mimics any signal in the data.
    """

    names: list[str]
    profiles: list[FitProfile]
    penalties: Floats

    @property
    def floors(self) -> Floats:
        """Each model's lowest penalised deviance."""
        return np.array([profile.minimum for profile in self.profiles]) + self.penalties

    @property
    def best(self) -> FitProfile:
        """The model at the lowest point."""
        return self.profiles[self.floors.argmin()]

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
        """See `Profile`. Any model may be the lowest at a value, so none can skip a fit."""
        fitters = [(one.fitter.model, one.toy_fitter(values)) for one in self.profiles]
        return partial(_envelope_of_toys, self.fitter.model, fitters, self.penalties)


def _lower(interval: Interval) -> float:
    return -np.inf if interval.lower is None else interval.lower


def _upper(interval: Interval) -> float:
    return np.inf if interval.upper is None else interval.upper


def _envelope_of_toys(
    source: Model,
    fitters: list[tuple[Model, Callable[[Data], ToyProfiles]]],
    penalties: Floats,
    toys: Data,
) -> ToyProfiles:
    each = [fit(translated(toys, source, model)) for model, fit in fitters]
    fitted, minimum, deviance, converged = map(np.array, zip(*each, strict=True))
    floors = minimum + penalties[:, None]
    return ToyProfiles(
        fitted=fitted[floors.argmin(axis=0), np.arange(toys.size)],
        minimum=floors.min(axis=0),
        deviance=(deviance + penalties[:, None, None]).min(axis=0),
        converged=(converged | np.isinf(minimum)).all(axis=0) & converged.any(axis=0),
    )
