"""CLs and upper limits, with pyhf's conventions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.curvature.covariance import at_bounds
from bernhf.infer.hypotests.asymptotics import (
    MEDIAN,
    OBSERVED,
    UpperTest,
    expected_cls,
    log_tails,
    poi_profile,
)
from bernhf.infer.hypotests.claims import Claim, goodness_notes
from bernhf.infer.hypotests.settings import TEST_TOLERANCE
from bernhf.infer.hypotests.toy_cls import ToyCLs, toy_cls
from bernhf.infer.hypotests.toy_ensemble import Ensemble
from bernhf.infer.hypotests.toy_limits import toy_limits
from bernhf.infer.minimization.datasets import make_fitter, require_unblinded
from bernhf.infer.options import Settings, Source
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.toy_mc.formulae_or_toys import describe_method, needs_toys
from bernhf.results import Cell, Table, join_names, to_jsonable

BAND_TITLES = ["-2 sigma", "-1 sigma", "expected", "+1 sigma", "+2 sigma"]


@dataclass(frozen=True)
class AsymptoticCLs:
    """What the formulae give, under the names of `CLsResult`."""

    CLs_obs: float
    CLs_exp: list[float]
    CLsb: float
    CLb: float


@dataclass(frozen=True)
class AsymptoticLimit:
    """What the formulae give, under the names of `LimitResult`."""

    observed: float | None
    expected: list[float | None]


@dataclass(frozen=True, repr=False)
class CLsResult(Claim):
    """CLs at one value of the POI. `CLs_exp` runs from -2 to +2 sigma.

    `method` is "asymptotic", "toys" or "exact". With toys, `toys` is their number under each
    hypothesis. They leave an `error` on `CLs_obs`, and `expected_errors` on `CLs_exp`.
    """

    CLs_obs: float
    CLs_exp: list[float]
    CLsb: float
    CLb: float
    poi: str
    test_poi: float
    test_stat: str
    method: str
    toys: int | None
    error: float | None
    expected_errors: list[float | None] | None
    asymptotic: AsymptoticCLs

    def tables(self) -> list[Table]:
        """Describe the test for people."""
        rows: list[list[Cell]] = [[one.CLs_obs, *one.CLs_exp] for one in (self, self.asymptotic)]
        return [_band_table(f"CLs at {self.poi} = {self.test_poi:g} (", self, rows)]


@dataclass(frozen=True, repr=False)
class LimitResult(Claim):
    """Upper limits on the POI. `expected` runs from -2 to +2 sigma. A missing one is None.

    `method` is "asymptotic", "toys" or "exact". With toys, `toys` is their number with a signal
    and without. They leave an `error` on `observed`, and `expected_errors` on `expected`.
    """

    observed: float | None
    expected: list[float | None]
    poi: str
    cl: float
    test_stat: str
    method: str
    toys: int | None
    error: float | None
    expected_errors: list[float | None] | None
    asymptotic: AsymptoticLimit
    test: UpperTest = field(repr=False, compare=False)
    tested: list[CLsResult] = field(repr=False, compare=False)

    def curve(self, points: int = 25) -> list[CLsResult]:
        """Return CLs against the POI: where toys were run, or else over the range of the limits."""
        highest = max(value for value in (self.observed, *self.expected) if value is not None)
        grid = np.linspace(0, 1.25 * highest, points + 1)[1:].tolist()
        return self.tested or [_asymptotic_cls(self.test, value) for value in grid]

    def tables(self) -> list[Table]:
        """Describe the limits for people."""
        rows: list[list[Cell]] = [[one.observed, *one.expected] for one in (self, self.asymptotic)]
        return [
            _band_table(f"Upper limit on {self.poi} at {100 * self.cl:.4g}% (CLs, ", self, rows)
        ]


def _band_table(opening: str, result: CLsResult | LimitResult, rows: list[list[Cell]]) -> Table:
    """Show the answer and, unless it is the same, the asymptotic one."""
    title = f"{opening}{result.test_stat}, {describe_method(result.method, result.toys)})"
    notes = [*result.notes, *goodness_notes(result.goodness_of_fit)]
    if result.method == "asymptotic":
        return Table(title, ["observed", *BAND_TITLES], rows[:1], notes)
    named: list[list[Cell]] = [[result.method, *rows[0]], ["asymptotic", *rows[1]]]
    if result.toys and result.expected_errors:
        errors = (
            error and float(f"{error:.2g}") for error in (result.error, *result.expected_errors)
        )
        named.insert(1, ["toy error", *errors])
    return Table(title, ["", "observed", *BAND_TITLES], named, notes)


def bound_notes(profile: FitProfile) -> list[str]:
    """Name the parameters that the free fit leaves on a bound, but for a POI at 0."""
    fitter, poi = profile.fitter, profile.index
    bounded = at_bounds(fitter, fitter.best.values)
    bounded[poi] &= profile.fitted > fitter.model.resolution[poi]
    names = [fitter.model.parameters.names[i] for i in np.flatnonzero(bounded)]
    notes = [f"On a bound in the free fit: {join_names(names)}."] if names else []
    if profile.fitted < min(fitter.model.parameters.lower[poi], 0):
        notes.append("The fitted POI is below its lower bound, as q needs; qtilde would hold it.")
    return notes


def past_bound_notes(profile: FitProfile, value: float) -> list[str]:
    """Say if a value lies past the POI's stated upper bound."""
    bound = profile.fitter.model.parameters.upper[profile.index]
    return [f"This goes past the POI's stated upper bound of {bound:g}."] if value > bound else []


def failed_toy_notes(ensemble: Ensemble) -> list[str]:
    """Count the toys that were left out."""
    if ensemble.failed and not ensemble.exact:
        return [f"The fits of {ensemble.failed} of the {ensemble.size} toys failed."]
    return []


def _leaves_out_rivals(profile: FitProfile) -> bool:
    """Say whether rival forms are the only reason for toys, and make those too costly.

    The formulae's observed limit does choose among the forms, and covers.
    """
    return not profile.fitter.signal_shape() and profile.fitter.has_costly_rivals


def _rival_notes(profile: FitProfile) -> list[str]:
    """Say what the formulae leave out for a large envelope."""
    if not _leaves_out_rivals(profile):
        return []
    return [
        "The expected values are those of Asimov data, which no rival form can follow, so they "
        "may be too strong. `--toys 1000` measures them, slowly for a model of this size."
    ]


def _needs_toys(test: UpperTest, toys: int | None, expected: float, observed: float) -> bool:
    """Apply the rule to a test: of `expected` against no signal, and `observed` against the fit."""
    profile = test.profile

    def compared() -> Iterator[tuple[Floats, Floats]]:
        yield profile.point(0.0), profile.point(expected)
        if observed > profile.fitted:
            yield profile.fitter.valid_best_fit().values, profile.point(observed)

    regular = toys is not None or profile.regular or _leaves_out_rivals(profile)
    return needs_toys(toys, profile.fitter, compared(), regular=regular)


def _asymptotic_cls(test: UpperTest, value: float) -> CLsResult:
    q, q_asimov = test.profile.until_minimum_is_stable(partial(test.at, value))
    cls, clb = np.exp(log_tails(np.array(q), np.array(q_asimov), test.tilde)).tolist()
    numbers = AsymptoticCLs(cls, expected_cls(q_asimov).tolist(), CLsb=cls * clb, CLb=clb)
    return CLsResult(
        **vars(numbers),
        poi=test.poi,
        test_poi=value,
        test_stat=test.statistic,
        method="asymptotic",
        toys=None,
        error=None,
        expected_errors=None,
        asymptotic=numbers,
        notes=[*past_bound_notes(test.profile, value), *bound_notes(test.profile)],
    )


def _with_toys(asymptotic: CLsResult, point: ToyCLs, ensemble: Ensemble) -> CLsResult:
    *expected, observed = point.cls.tolist()
    *expected_errors, error = point.total_errors.tolist()
    return replace(
        asymptotic,
        CLs_obs=observed,
        CLs_exp=expected,
        CLsb=observed * point.clb,
        CLb=point.clb,
        method=ensemble.method,
        toys=ensemble.size and ensemble.size // 2,
        error=error,
        expected_errors=expected_errors,
        notes=[*asymptotic.notes, *failed_toy_notes(ensemble)],
    )


def profile_cls(
    profile: FitProfile, value: float, statistic: str, toys: int | None, alpha: float | None = None
) -> CLsResult:
    """Return CLs at one value, from the formulae or from toys. `alpha` is as in `toy_cls`."""
    if not 0 <= value < np.inf:
        raise InputError(Problem("test_poi", f"is {value}", "Give a finite value of 0 or more."))
    require_unblinded(profile.fitter)
    test = UpperTest(profile, statistic)
    asymptotic = _asymptotic_cls(test, value)
    if not _needs_toys(test, toys, expected=value, observed=value):
        rivals = _rival_notes(profile) if toys is None else []
        return replace(asymptotic, notes=[*asymptotic.notes, *rivals])
    drawn = test.profile.until_minimum_is_stable(partial(toy_cls, test, value, toys, alpha))
    return _with_toys(asymptotic, drawn.points()[0], drawn.ensemble)


def _missing_notes(limits: Floats, poi: str, alpha: float) -> list[str]:
    """Name the limits that do not exist."""
    titles = np.array([*BAND_TITLES, "observed"])[np.isinf(limits)].tolist()
    why = f"CLs stays above {alpha:.3g} at every possible {poi}"
    return [f"There is no limit for {', '.join(titles)}: {why}."] if titles else []


def profile_limit(profile: FitProfile, cl: float, statistic: str, toys: int | None) -> LimitResult:
    """Return the upper limits, from the formulae or from toys."""
    require_unblinded(profile.fitter)
    test = UpperTest(profile, statistic)
    limits = test.profile.until_minimum_is_stable(partial(test.limits, 1 - cl))
    *expected, observed = to_jsonable(limits)
    asymptotic = AsymptoticLimit(observed, expected)
    method, size, errors, tested, notes = "asymptotic", None, None, [], []
    compared = limits.clip(max=limits[limits < np.inf].max())[[MEDIAN, OBSERVED]].tolist()
    if _needs_toys(test, toys, *compared):
        search = partial(toy_limits, test, 1 - cl, limits, toys)
        limits, toy_errors, drawn = test.profile.until_minimum_is_stable(search)
        ensemble, errors, points = drawn.ensemble, to_jsonable(toy_errors), drawn.points()
        if np.isinf(limits).all():
            raise ResultError(f"CLs stays above {1 - cl:.3g} however large {test.poi} is")
        # The farthest value only shows that a limit is missing, and would flatten a figure.
        points = points[: len(points) - bool(np.isinf(limits).any())] or points
        tested = [_with_toys(_asymptotic_cls(test, p.value), p, ensemble) for p in points]
        method, size, notes = ensemble.method, tested[0].toys, failed_toy_notes(ensemble)
        *expected, observed = to_jsonable(limits)
    elif toys is None:
        notes = _rival_notes(profile)
    notes += _missing_notes(limits, test.poi, 1 - cl)
    notes += past_bound_notes(test.profile, limits[limits < np.inf].max())
    return LimitResult(
        observed=observed,
        expected=expected,
        poi=test.poi,
        cl=cl,
        test_stat=statistic,
        method=method,
        toys=size,
        error=errors[OBSERVED] if errors else None,
        expected_errors=errors[:OBSERVED] if errors else None,
        asymptotic=asymptotic,
        notes=[*notes, *bound_notes(test.profile)],
        test=test,
        tested=tested,
    )


def tested_profile(model: Source, settings: Settings, asimov_poi: float) -> FitProfile:
    """Return the POI's profile for a verb that gives an observed or an expected result."""
    fitter = make_fitter(model, settings, asimov_poi, tolerance=TEST_TOLERANCE)
    fitter.free_index()
    require_unblinded(fitter)
    return poi_profile(fitter)
