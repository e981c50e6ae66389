"""The significance of a positive POI, from the statistic q0."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from bernhf.errors import ResultError
from bernhf.infer.discovery.look_elsewhere import GlobalP, global_p, searched_shape, z_of
from bernhf.infer.hypotests.hypotest import bound_notes, failed_toy_notes, past_bound_notes
from bernhf.infer.hypotests.toy_ensemble import Ensemble, Estimate, ToySource, at_least
from bernhf.infer.minimization.datasets import require_unblinded
from bernhf.infer.profiling.profile import Profile
from bernhf.infer.toy_mc.formulae_or_toys import describe_method, needs_toys
from bernhf.infer.toy_mc.toy_engine import TIE, ToyP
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

    @classmethod
    def of_log(cls, log_p0: float) -> "PValue":
        """Return a p-value from its logarithm, which gives z even where p0 underflows."""
        return cls(float(np.exp(log_p0)), z_of(log_p0))


@dataclass(frozen=True, repr=False)
class SignificanceResult(Result):
    """The one-sided p-value of no signal, and its Gaussian equivalent `z`, which is at least 0.

    `method` is "asymptotic", "toys" or "exact". With toys, `error` is what they leave on z.

    If the signal has a free shape, such as a peak's position, `p0`, `z` and `asymptotic` are global
    and `local` is the test with that shape fixed at its fit. The method may then also be "toys and
    upcrossings".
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
    local: PValue | None = None

    def tables(self) -> list[Table]:
        """Describe the test for people."""
        method = describe_method(self.method, self.toys.n if self.toys else None)
        kind = "Global significance" if self.local else "Significance"
        title = f"{kind} of {self.poi} > 0 (q0, {method})"
        columns = ["p0", "z", "q0", f"fitted {self.poi}"]
        row: list[Cell] = [self.p0, self.z, self.q0, self.best]
        others = {} if self.method == "asymptotic" else {"asymptotic": self.asymptotic}
        if self.local:
            others["local"] = self.local
        if not others:
            return [Table(title, columns, [row], self.notes)]
        rows: list[list[Cell]] = [["global" if self.local else self.method, *row]]
        rows += [[name, other.p0, other.z, *row[2:]] for name, other in others.items()]
        error = [f"z has a toy error of {self.error:.2g}."] if self.toys else []
        return [Table(title, ["", *columns], rows, [*error, *self.notes])]


def _q0(profile: Profile) -> float:
    (null,) = profile.until_minimum_is_stable(partial(profile.deviance, np.zeros(1)))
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
    null, best = profile.point(0.0), profile.fitter.valid_best_fit().values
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


def _local_significance(profile: Profile, toys: int | None) -> SignificanceResult:
    """Return the significance of a signal of known shape, from the formula or from toys."""
    q0 = _q0(profile)
    answer = asymptotic = PValue(float(ndtr(-(q0**0.5))), q0**0.5)
    method, counted, error = "asymptotic", None, None
    notes = [*past_bound_notes(profile, profile.fitted), *bound_notes(profile)]
    compared = [(profile.point(0.0), profile.fitter.valid_best_fit().values)] if q0 > TIE else []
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


def global_answer(found: GlobalP, local: PValue) -> tuple[PValue, float | None]:
    """Return a global p-value, and the error that toys leave on its z."""
    answer = PValue.of_log(found.log_p0)
    error = answer.z - z_of(min(found.log_p0 + np.log1p(found.relative_error), 0))
    if answer.p0 < local.p0:  # toy noise: looking in more places cannot make an excess rarer
        answer = local
    return answer, error if found.toys else None


def _global_significance(
    profile: Profile, searched: list[int], toys: int | None
) -> SignificanceResult:
    """Return the significance of the highest excess over the range of the signal's free shape."""
    q0, fitter = _q0(profile), profile.fitter
    names, best = fitter.model.parameters.names, fitter.valid_best_fit().values
    fitted = {names[i]: float(best[i]) for i in searched}
    local = _local_significance(profile.holding(fitted), toys)
    if toys is None and q0 <= TIE:  # there is no excess anywhere, so none to calibrate
        toys = 0
    found = global_p(fitter, profile.point(0.0), q0, toys, many_events=local.method == "asymptotic")
    answer, error = global_answer(found, PValue(local.p0, local.z))
    notes = [*past_bound_notes(profile, profile.fitted), *bound_notes(profile)]
    if found.toys and found.toys.failed:
        notes.append(f"The fits of {found.toys.failed} toys failed, and are left out.")
    return replace(
        local,
        p0=answer.p0,
        z=answer.z,
        q0=q0,
        method=found.method,
        toys=found.toys,
        error=error,
        asymptotic=PValue.of_log(found.log_asymptotic),
        notes=notes,
        local=PValue(local.p0, local.z),
    )


def profile_significance(profile: Profile, toys: int | None) -> SignificanceResult:
    """Return the significance, which is global if the signal's shape floats and nothing pins it.

    No upper bound caps the POI.
    """
    require_unblinded(profile.fitter)
    profile = profile.bounded(0, np.inf)
    _q0(profile)  # settles the lowest fit, and so which model an envelope has there
    if searched := searched_shape(profile.fitter, profile.point(0.0)):
        return _global_significance(profile, searched, toys)
    return _local_significance(profile, toys)
