"""CLs, upper limits and discovery significance, with pyhf's conventions."""

from dataclasses import dataclass, field
from functools import partial
from typing import Unpack

import numpy as np
from scipy.special import ndtr, ndtri

from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.asymptotics import UpperTest, expected_cls, log_tails
from bernhf.infer.covariance import at_bounds
from bernhf.infer.datasets import make_fitter
from bernhf.infer.fit_display import listed
from bernhf.infer.fitter import Fitter
from bernhf.infer.options import Options, Source, check_fraction
from bernhf.infer.rays import require_measurable
from bernhf.infer.toy_engine import ToyP, run_toys, too_many_failed
from bernhf.infer.toy_tests import ToyCLs, likelihood_ratios, toy_cls, toy_limits
from bernhf.results import Result, Table

_BAND = ["-2 sigma", "-1 sigma", "expected", "+1 sigma", "+2 sigma"]


@dataclass(frozen=True, repr=False)
class CLsResult(Result):
    """CLs at one value of the POI. `CLs_exp` runs from -2 to +2 sigma."""

    CLs_obs: float
    CLs_exp: list[float]
    CLsb: float
    CLb: float
    poi: str
    test_poi: float
    test_stat: str
    toys: int | None
    notes: list[str]

    def tables(self) -> list[Table]:
        """Describe the test for people."""
        title = f"CLs at {self.poi} = {self.test_poi:g} ({_method(self.test_stat, self.toys)})"
        return [Table(title, ["observed", *_BAND], [[self.CLs_obs, *self.CLs_exp]], self.notes)]


@dataclass(frozen=True, repr=False)
class LimitResult(Result):
    """Upper limits on the POI. `expected` runs from -2 to +2 sigma."""

    observed: float
    expected: list[float | None]
    poi: str
    cl: float
    test_stat: str
    toys: int | None
    notes: list[str]
    test: UpperTest = field(repr=False, compare=False)
    tested: list[CLsResult] = field(repr=False, compare=False)

    def curve(self, points: int = 25) -> list[CLsResult]:
        """Return CLs against the POI: where toys were run, or else over the range of the limits."""
        top = 1.25 * max(self.observed, *(value or 0 for value in self.expected))
        grid = np.linspace(0, top, points + 1)[1:].tolist()
        return self.tested or [_cls(self.test, value, None) for value in grid]

    def tables(self) -> list[Table]:
        """Describe the limits for people."""
        method = _method(self.test_stat, self.toys)
        title = f"Upper limit on {self.poi} at {100 * self.cl:.4g}% (CLs, {method})"
        return [Table(title, ["observed", *_BAND], [[self.observed, *self.expected]], self.notes)]


@dataclass(frozen=True, repr=False)
class SignificanceResult(Result):
    """The one-sided p-value of no signal, and its Gaussian equivalent `z`, which is at least 0."""

    p0: float
    z: float
    q0: float
    poi: str
    best: float
    toys: ToyP | None
    notes: list[str]

    def tables(self) -> list[Table]:
        """Describe the test for people."""
        title = (
            f"Significance of {self.poi} > 0 ({_method('q0', self.toys.n if self.toys else None)})"
        )
        row = [self.p0, self.z, self.q0, self.best]
        return [Table(title, ["p0", "z", "q0", f"fitted {self.poi}"], [row], self.notes)]


def _method(statistic: str, toys: int | None) -> str:
    return f"{statistic}, {toys} toys" if toys else f"{statistic}, asymptotic"


def _bound_notes(fitter: Fitter, poi: int) -> list[str]:
    bounded = at_bounds(fitter, fitter.best.values)
    bounded[poi] &= fitter.best.values[poi] > fitter.model.resolution[poi]
    names = [fitter.model.parameters.names[i] for i in np.flatnonzero(bounded)]
    return [f"On a bound in the free fit: {listed(names)}."] if names else []


def _past_bound(test: UpperTest, value: float) -> list[str]:
    bound = test.fitter.model.parameters.upper[test.poi]
    notes = [f"This goes past the POI's stated upper bound of {bound:g}."] * bool(value > bound)
    if test.fitter.best.values[test.poi] < min(test.fitter.model.parameters.lower[test.poi], 0):
        notes.append("The fitted POI is below its lower bound, as q needs; qtilde would hold it.")
    return notes


def _cls(test: UpperTest, value: float, toys: int | None) -> CLsResult:
    fitter = test.fitter
    notes = _past_bound(test, value)
    if toys:
        found = fitter.consistently(partial(toy_cls, test, value, toys))
        return _from_toys(test, value, toys, found, notes)
    q, q_asimov = fitter.consistently(partial(test.at, value))
    log_cls, log_clb = (
        float(tail) for tail in log_tails(np.array(q), np.array(q_asimov), test.tilde)
    )
    numbers = float(np.exp(log_cls)), expected_cls(q_asimov).tolist()
    return _result(test, value, None, *numbers, float(np.exp(log_clb)), notes)


def _result(
    test: UpperTest,
    value: float,
    toys: int | None,
    observed: float,
    expected: list[float],
    clb: float,
    notes: list[str],
) -> CLsResult:
    name, statistic = str(test.fitter.model.poi), "qtilde" if test.tilde else "q"
    notes = [*notes, *_bound_notes(test.fitter, test.poi)]
    return CLsResult(observed, expected, observed * clb, clb, name, value, statistic, toys, notes)


def _from_toys(
    test: UpperTest, value: float, toys: int, found: ToyCLs, notes: list[str]
) -> CLsResult:
    counted = f"CLs+b = {found.signal}; CLb = {found.background}; CLs is good to {found.error:.2g}."
    band = np.minimum.accumulate(found.expected[::-1])[::-1]  # CLs falls as q rises
    if (band < found.expected).any():
        counted += " The lowest expected values are upper bounds: they need more toys."
    return _result(
        test,
        value,
        toys,
        found.observed,
        band.tolist(),
        found.background.p,
        [*notes, counted],
    )


def cls(
    model: Source,
    test_poi: float = 1.0,
    *,
    test_stat: str = "qtilde",
    toys: int | None = None,
    **options: Unpack[Options],
) -> CLsResult:
    """Return the observed and expected CLs at one value of the POI.

    With `toys`, that many toys of each hypothesis replace the asymptotic formulae.
    """
    if not 0 <= test_poi < np.inf:
        raise InputError(Problem("test_poi", f"is {test_poi}", "Give a finite value of 0 or more."))
    return _cls(UpperTest(make_fitter(model, options, 0), test_stat), float(test_poi), toys)


def limit(
    model: Source,
    *,
    cl: float = 0.95,
    test_stat: str = "qtilde",
    toys: int | None = None,
    **options: Unpack[Options],
) -> LimitResult:
    """Return the observed and expected CLs upper limits on the POI. There is no range to give.

    With `toys`, CLs is computed from that many toys of each hypothesis at a dozen or two values.
    """
    check_fraction("cl", cl)
    test = UpperTest(make_fitter(model, options, 0), test_stat)
    fitter, tested, notes = test.fitter, [], []
    if toys:
        (*expected, observed), points = fitter.consistently(partial(toy_limits, test, 1 - cl, toys))
        tested = [_from_toys(test, value, toys, found, []) for value, found in points.items()]
        if observed is None:
            raise ResultError(f"{toys} toys are too few to reach CLs = {1 - cl:.3g}. Use more")
        near = list(points.values())[np.abs(np.array(list(points)) - observed).argmin()]
        failed = sum(point.signal.failed + point.background.failed for point in points.values())
        notes.append(
            f"CLs at the observed limit is good to {near.error:.2g}; {failed} toys failed."
        )
        notes += ["A dash marks a limit that needs more toys."] * (None in expected)
    else:
        *expected, observed = fitter.consistently(partial(test.limits, 1 - cl)).tolist()
    assert observed is not None
    notes += _past_bound(test, max(observed, *(value or 0 for value in expected)))
    notes += _bound_notes(fitter, test.poi)
    return LimitResult(
        observed, expected, str(fitter.model.poi), cl, test_stat, toys or None, notes, test, tested
    )


def _local_notes(fitter: Fitter) -> list[str]:
    """Warn of shape parameters that only the signal has: Wilks' theorem does not cover them."""
    free = [fitter.model.parameters.names[i] for i in fitter.signal_shape()]
    if not free:
        return []
    return [
        f"The signal's {listed(free)} float, so this p-value is local and too small. "
        "Fix them, or use --toys."
    ]


def significance(
    model: Source, *, toys: int | None = None, **options: Unpack[Options]
) -> SignificanceResult:
    """Return the significance of a positive POI, from q0. With `asimov`, the expected one."""
    fitter = make_fitter(model, options)
    poi = fitter.free_index()
    require_measurable(fitter, poi)
    fitter = fitter.bounded(poi, 0, fitter.upper[poi])
    null = fitter.consistently(partial(fitter.profile, {poi: 0.0}))
    if not null.converged[0]:
        raise ResultError(f"the fit with {fitter.model.poi} = 0 failed: {fitter.failure(np.inf)}")
    best = float(fitter.best.values[poi])
    q0 = max(float(null.deviance[0]) - fitter.best.deviance, 0) if best > 0 else 0.0
    p0, z, toy_p, notes = float(ndtr(-(q0**0.5))), q0**0.5, None, _bound_notes(fitter, poi)
    if toys:
        work = partial(likelihood_ratios, fitter, poi, 0.0, null.values[0])
        drawn = run_toys(fitter, null.values[0], toys, work)
        toy_p = ToyP.of(drawn["ratio"], drawn["converged"], q0)
        if failure := too_many_failed(toy_p.failed, toys):
            raise ResultError(*failure)
        p0, z = toy_p.p, max(-float(ndtri(toy_p.p)), 0)
        notes.append(
            f"p0 = {toy_p}." + " No toy reached the data: z is a lower bound." * (not toy_p.above)
        )
    else:
        notes += _local_notes(fitter)
    return SignificanceResult(p0, z, q0, str(fitter.model.poi), best, toy_p, notes)
