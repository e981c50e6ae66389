"""The significance of a positive POI, from the statistic q0."""

from dataclasses import dataclass
from functools import partial
from typing import Unpack

import numpy as np
from scipy.special import ndtr, ndtri

from bernhf.errors import ResultError
from bernhf.infer.datasets import require_unblinded
from bernhf.infer.ensemble import Ensemble, Estimate, ToySource, at_least
from bernhf.infer.hypotheses import bound_notes, failed_toy_notes, past_bound_notes, tested_profile
from bernhf.infer.method import describe_method, needs_toys
from bernhf.infer.options import Options, Source
from bernhf.infer.profile import Profile
from bernhf.infer.toy_engine import TIE, ToyP
from bernhf.results import Cell, Result, Table

#: Default toys go on until z has this error, a fifth of the 0.15 that it must keep to.
_Z_PRECISION = 0.03

#: Beyond this z, p-values and the weights of toys underflow. The formula's error, which falls as
#: the count grows, is no more than 0.03 there.
_HIGHEST_Z = 35.0


@dataclass(frozen=True)
class PValue:
    """A one-sided p-value, and its Gaussian equivalent `z`, which is at least 0."""

    p0: float
    z: float

    @classmethod
    def of(cls, p0: float) -> "PValue":
        """Return a p-value with its z."""
        return cls(p0, max(-float(ndtri(p0)), 0.0))


@dataclass(frozen=True, repr=False)
class SignificanceResult(Result):
    """The one-sided p-value of no signal, and its Gaussian equivalent `z`, which is at least 0.

    `method` is "asymptotic", "toys" or "exact". With toys, `error` is what they leave on z.
    """

    p0: float
    z: float
    q0: float
    poi: str
    best: float
    method: str
    toys: ToyP | None
    error: float | None
    asymptotic: PValue
    notes: list[str]

    def tables(self) -> list[Table]:
        """Describe the test for people."""
        method = describe_method(self.method, self.toys.n if self.toys else None)
        title = f"Significance of {self.poi} > 0 (q0, {method})"
        columns = ["p0", "z", "q0", f"fitted {self.poi}"]
        row: list[Cell] = [self.p0, self.z, self.q0, self.best]
        if self.method == "asymptotic":
            return [Table(title, columns, [row], self.notes)]
        rows = [
            [self.method, *row],
            ["asymptotic", self.asymptotic.p0, self.asymptotic.z, *row[2:]],
        ]
        error = [f"z has a toy error of {self.error:.2g}."] if self.toys else []
        return [Table(title, ["", *columns], rows, [*error, *self.notes])]


def _q0(profile: Profile) -> float:
    (null,) = profile.consistently(partial(profile.deviance, np.zeros(1)))
    if np.isinf(null):
        profile.point(0.0)  # raises, unless the cause is an event that only the signal explains
        raise ResultError(
            "an event lies where only the signal has a yield, so the significance is infinite. "
            "Give the background a yield there, however small, and an uncertainty"
        )
    return max(float(null) - profile.minimum, 0.0) if profile.fitted > 0 else 0.0


def _z_error(p0: Estimate) -> float:
    return PValue.of(p0.value).z - PValue.of(min(p0.value + p0.error, 1)).z


def _toy_p_value(profile: Profile, q0: float, toys: int | None) -> tuple[ToyP, float, Ensemble]:
    """Return p0 and the error of z. Toys from the best fit fill the tail, however far it is."""
    null, best = profile.point(0.0), profile.fitter.trusted().values
    sources = [
        ToySource(best, 0.5),
        ToySource(null, 0.3),
        ToySource(profile.point(profile.fitted / 2), 0.2),
    ]
    ensemble = Ensemble(profile, tested=[0.0], truths=[null, best], sources=sources, toys=toys)

    def tail() -> tuple[Estimate, int]:
        statistic, observed = ensemble.ratio[:, 0], q0
        if profile.fitter.settings.asimov:  # expected counts are not whole: take the median toy
            (observed,) = ensemble.quantiles(statistic, 1, np.array([0.5]))
        beyond = at_least(statistic, observed)
        if not beyond.any():
            raise ResultError("no toy reached the data. Use more")
        return Estimate(1.0, 0.0) if beyond.all() else ensemble.probability(beyond, 0), beyond.sum()

    ensemble.grow_until(lambda: _z_error(tail()[0]) <= _Z_PRECISION, toys)
    p0, above = tail()
    counted = ToyP(
        p=p0.value,
        lower=max(p0.value - p0.error, 0.0),
        upper=min(p0.value + p0.error, 1.0),
        n=len(ensemble.fitted),
        above=int(above),
        failed=ensemble.failed,
    )
    return counted, _z_error(p0), ensemble


def profile_significance(profile: Profile, toys: int | None) -> SignificanceResult:
    """Return the significance, from the formula or from toys. No upper bound caps the POI."""
    require_unblinded(profile.fitter)
    profile = profile.bounded(0, np.inf)
    q0 = _q0(profile)
    answer = asymptotic = PValue(float(ndtr(-(q0**0.5))), q0**0.5)
    method, counted, error = "asymptotic", None, None
    notes = [*past_bound_notes(profile, profile.fitted), *bound_notes(profile)]
    compared = [(profile.point(0.0), profile.fitter.trusted().values)] if q0 > TIE else []
    if needs_toys(toys, profile.fitter, compared) and asymptotic.z < _HIGHEST_Z:
        found, error, ensemble = _toy_p_value(profile, q0, toys)
        answer, method = PValue.of(found.p), ensemble.method
        counted = None if ensemble.exact else found
        notes += failed_toy_notes(ensemble)
    return SignificanceResult(
        p0=answer.p0,
        z=answer.z,
        q0=q0,
        poi=profile.fitter.model.parameters.names[profile.index],
        best=profile.fitted,
        method=method,
        toys=counted,
        error=error,
        asymptotic=asymptotic,
        notes=notes,
    )


def significance(
    model: Source, *, toys: int | None = None, **options: Unpack[Options]
) -> SignificanceResult:
    """Return the significance of a positive POI, from q0. With `asimov`, the expected one.

    Toys replace the asymptotic formula where that fails. `toys=0` never draws any, and a larger
    number draws that many.
    """
    return profile_significance(tested_profile(model, options, 1), toys)
