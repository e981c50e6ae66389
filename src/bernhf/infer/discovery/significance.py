"""The significance of a positive POI, from the statistic q0."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from bernhf.errors import ResultError
from bernhf.infer.discovery import settings
from bernhf.infer.discovery.global_p_value import GlobalP, global_p, z_error, z_of
from bernhf.infer.discovery.peak_range import PeakRange, searched_shape
from bernhf.infer.hypotests.claims import Claim, goodness_notes
from bernhf.infer.hypotests.hypotest import bound_notes, failed_toy_notes, past_bound_notes
from bernhf.infer.hypotests.toy_ensemble import Ensemble
from bernhf.infer.minimization.datasets import require_unblinded
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.toy_mc.formulae_or_toys import describe_method, needs_toys
from bernhf.infer.toy_mc.settings import TIE
from bernhf.infer.toy_mc.tail import Tail
from bernhf.infer.toy_mc.toy_run import ToySource
from bernhf.results import Cell, Table


@dataclass(frozen=True)
class PValue:
    """A one-sided p-value, and its Gaussian equivalent `z`, which is at least 0."""

    p0: float
    z: float

    @classmethod
    def of_log(cls, log_p0: float) -> "PValue":
        """Return a p-value from its logarithm, which gives z even where p0 underflows."""
        return cls(float(np.exp(log_p0)), z_of(log_p0))


@dataclass(frozen=True, repr=False)
class SignificanceResult(Claim):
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
    toys: Tail | None
    error: float | None
    asymptotic: PValue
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
        notes = [*self.notes, *goodness_notes(self.goodness_of_fit)]
        if not others:
            return [Table(title, columns, [row], notes)]
        rows: list[list[Cell]] = [["global" if self.local else self.method, *row]]
        rows += [[name, other.p0, other.z, *row[2:]] for name, other in others.items()]
        error = [f"z has a toy error of {self.error:.2g}."] if self.toys else []
        return [Table(title, ["", *columns], rows, [*error, *notes])]


def _q0(profile: FitProfile) -> float:
    (null,) = profile.until_minimum_is_stable(partial(profile.deviance, np.zeros(1)))
    if np.isinf(null):
        profile.point(0.0)  # raises, unless the cause is an event that only the signal explains
        raise ResultError(
            "an event lies where only the signal has a yield, so the significance is infinite. "
            "Give the background a yield there, however small, and an uncertainty"
        )
    return max(float(null) - profile.minimum, 0.0) if profile.fitted > 0 else 0.0


def _toy_p_value(profile: FitProfile, q0: float, toys: int | None) -> tuple[Tail, Ensemble]:
    """Return p0. Toys from the best fit fill the tail, however far it is."""
    null, best = profile.point(0.0), profile.fitter.valid_best_fit().values
    halfway = profile.point(profile.fitted / 2)
    sources = [ToySource(best, 0.5), ToySource(null, 0.3), ToySource(halfway, 0.2)]
    ensemble = Ensemble(profile, tested=[0.0], truths=[null, best], sources=sources, toys=toys)

    def tail() -> Tail:
        statistics, observed = ensemble.ratio[:, 0], q0
        if profile.fitter.settings.asimov:  # expected counts are not whole: take the median toy
            observed = ensemble.median(statistics, truth=1)
        return ensemble.tail(statistics, observed, ensemble.log_weights[:, 0])

    def precise() -> bool:
        so_far = tail()
        return z_error(so_far.log_p, so_far.relative_error) <= settings.Z_PRECISION

    ensemble.grow_until(precise, toys)
    if not (p0 := tail()).above:
        raise ResultError("no toy reached the data. Use more")
    return p0, ensemble


def _local_significance(profile: FitProfile, toys: int | None) -> SignificanceResult:
    """Return the significance of a signal of known shape, from the formula or from toys."""
    q0 = _q0(profile)
    answer = asymptotic = PValue(float(ndtr(-(q0**0.5))), q0**0.5)
    method, counted, error = "asymptotic", None, None
    notes = [*past_bound_notes(profile, profile.fitted), *bound_notes(profile)]
    compared = [(profile.point(0.0), profile.fitter.valid_best_fit().values)] if q0 > TIE else []
    if needs_toys(toys, profile.fitter, compared) and asymptotic.z < settings.HIGHEST_Z:
        tail, ensemble = _toy_p_value(profile, q0, toys)
        answer, error = PValue.of_log(tail.log_p), z_error(tail.log_p, tail.relative_error)
        method, counted = ensemble.method, None if ensemble.exact else tail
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


def global_answer(overall: GlobalP, local: PValue) -> tuple[PValue, float | None]:
    """Return a global p-value, and the error that toys leave on its z."""
    answer = PValue.of_log(overall.log_p0)
    error = z_error(overall.log_p0, overall.relative_error)
    if answer.p0 < local.p0:  # toy noise: looking in more places cannot make an excess rarer
        answer = local
    return answer, error if overall.toys else None


def _global_significance(
    profile: FitProfile, searched: list[int], toys: int | None
) -> SignificanceResult:
    """Return the significance of the highest excess over the range of the signal's free shape."""
    q0, fitter = _q0(profile), profile.fitter
    names, best = fitter.model.parameters.names, fitter.valid_best_fit().values
    fitted = {names[i]: float(best[i]) for i in searched}
    local = _local_significance(profile.holding(fitted), toys)
    overall = global_p(PeakRange(profile, many_events=local.method == "asymptotic"), q0, toys)
    answer, error = global_answer(overall, PValue(local.p0, local.z))
    notes = [*past_bound_notes(profile, profile.fitted), *bound_notes(profile)]
    if overall.toys and overall.toys.failed:
        notes.append(f"The fits of {overall.toys.failed} toys failed, and are left out.")
    return replace(
        local,
        p0=answer.p0,
        z=answer.z,
        q0=q0,
        method=overall.method,
        toys=overall.toys,
        error=error,
        asymptotic=PValue.of_log(overall.log_asymptotic),
        notes=notes,
        local=PValue(local.p0, local.z),
    )


def profile_significance(profile: FitProfile, toys: int | None) -> SignificanceResult:
    """Return the significance, which is global if the signal's shape floats and nothing pins it.

    No upper bound caps the POI.
    """
    require_unblinded(profile.fitter)
    profile = profile.bounded(0, np.inf).at_best_forms()
    _q0(profile)  # settles the lowest fit, and so which model an envelope has there
    if searched := searched_shape(profile.fitter, profile.point(0.0)):
        return _global_significance(profile, searched, toys)
    return _local_significance(profile, toys)
