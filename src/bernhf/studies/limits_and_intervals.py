"""`interval`, `limit`, `cls` and `significance`: of one model, or of an envelope of many."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf

from bernhf import defaults
from bernhf.infer.discovery.significance import SignificanceResult, profile_significance
from bernhf.infer.hypotests.asymptotics import UpperTest
from bernhf.infer.hypotests.hypotest import (
    CLsResult,
    LimitResult,
    profile_cls,
    profile_limit,
    tested_profile,
)
from bernhf.infer.hypotests.intervals import IntervalResult, fit_intervals
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.infer.profiling.profile import FitProfile
from bernhf.keywords import public
from bernhf.model import Model
from bernhf.parallel import Scheduler, progress
from bernhf.studies.claim_checks import AnyClaim, judged


def _tested(
    model: Source, settings: Settings, envelope: bool, asimov_poi: float
) -> tuple[FitProfile, list[str]]:
    """Return the POI's profile, and notes on an envelope's candidates."""
    profile = tested_profile(model, settings, asimov_poi)
    if not envelope:
        return profile, []
    fitter, notes = _with_envelope(profile.fitter)
    return FitProfile(fitter, fitter.free_index()), notes


def _with_envelope(fitter: Fitter, parameters: Sequence[str] = ()) -> tuple[Fitter, list[str]]:
    """Return the fitter of the default envelope as a stored model, and notes on its candidates."""
    from bernhf.studies.backgrounds.envelope_model import default_envelope

    envelope = default_envelope(fitter, parameters)
    return envelope.fitter, envelope.notes


def _concerns_the_signal(result: IntervalResult, model: Model) -> bool:
    """Say whether the intervals include the POI, or a parameter of the signal's shape."""
    shaping = {
        model.parameters.names[i] for formula in model.signal.formulas for i in formula.indices
    }
    return not {model.poi, *shaping}.isdisjoint(result.parameters)


def _finished(result: AnyClaim, profile: FitProfile, notes: list[str]) -> AnyClaim:
    return judged(replace(result, notes=[*notes, *result.notes]), profile.fitter)


@public
def interval(
    model: Source,
    parameters: str | Sequence[str] | None = None,
    *,
    cl: float = defaults.INTERVAL_CL,
    toys: int | None = None,
    envelope: bool = False,
    breakdown: bool = False,
    groups: Mapping[str, Sequence[str]] | None = None,
    derived: Mapping[str, str] | None = None,
    per_channel: bool = False,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> IntervalResult:
    """Return asymmetric intervals from the profile likelihood.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    parameters
        One name or several; a polynomial's stands for all its coefficients. The default is the POI
        or, without one, every free parameter that is not per-bin.
    cl
        The confidence level; by default one sigma.
    toys
        By default the interval is Feldman and Cousins' where the chi-square quantile fails. 0 keeps
        the quantile, as MINOS does, and a larger number draws that many toys for each end.
    envelope
        Profile the choice of continuum too, over the default candidates of `bernhf.envelope`, but
        within the workspace's bounds.
    breakdown
        Give each interval a `breakdown`. Its `stat` is the interval with every constrained
        parameter held at its best fit, `syst` is the rest in quadrature, and `groups` has what the
        interval loses when each of the workspace's groups is held.
    groups
        More groups for that, as in `ranking`. They imply `breakdown`.
    derived
        Functions of the parameters, by name, such as `{"ratio": "n1 / n2"}`. Each gets an interval.
    per_channel
        Also give the POI a value of its own in each channel, with all else shared.

    Returns
    -------
    IntervalResult
        The value and the end points of each parameter. With any of the last four options it is a
        `MeasurementResult`, which has `channels` and `compatibility` too.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> mu = bernhf.interval(w).parameters["mu"]
    >>> round(mu.lower, 1), round(mu.upper, 1)
    (0.5, 1.3)
    """
    settings = Settings.of(locals())
    with progress("interval"):
        fitter, notes = make_fitter(model, settings), list[str]()
        if envelope:
            names = [parameters] if isinstance(parameters, str) else parameters
            fitter, notes = _with_envelope(fitter, names or ())
        plain = replace(fit_intervals(fitter, parameters, cl, toys), notes=notes)
        plain = judged(plain, fitter, concerns_the_signal=_concerns_the_signal(plain, fitter.model))
        if not (breakdown or groups or derived or per_channel):
            return plain
        from bernhf.studies.measurement.run import measure

        return measure(
            fitter,
            plain,
            toys=toys,
            breakdown=breakdown,
            groups=groups or {},
            derived=derived or {},
            per_channel=per_channel,
        )


@public
def limit(
    model: Source,
    *,
    cl: float = defaults.LIMIT_CL,
    test_stat: str = defaults.TEST_STAT,
    toys: int | None = None,
    envelope: bool = False,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> LimitResult:
    """Return the observed and expected CLs upper limits on the POI. There is no range to give.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    cl
        The confidence level.
    test_stat
        The test statistic, "qtilde" or "q".
    toys
        By default toys replace the asymptotic formulae where those fail. 0 never draws any, and a
        larger number draws that many with a signal and as many without.
    envelope
        Profile the choice of continuum too, over the default candidates of `bernhf.envelope`.

    Returns
    -------
    LimitResult
        `observed`, and the five `expected` limits from -2 to +2 sigma. One that does not exist is
        None. Check `.failures`: a model that does not describe the data supports no limit.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> round(bernhf.limit(w).observed, 1)
    1.5
    """
    settings = Settings.of(locals())
    with progress("limit"):
        profile, notes = _tested(model, settings, envelope, asimov_poi=0)
        result = profile_limit(profile, cl, test_stat, toys)
        return _finished(result, result.test.profile, notes)


@public
def cls(
    model: Source,
    test_poi: float = 1.0,
    *,
    test_stat: str = defaults.TEST_STAT,
    toys: int | None = None,
    envelope: bool = False,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> CLsResult:
    """Return the observed and expected CLs at one value of the POI.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    test_poi
        The value to test.
    test_stat
        The test statistic, "qtilde" or "q".
    toys
        By default toys replace the asymptotic formulae where those fail. 0 never draws any, and a
        larger number draws that many with a signal and as many without.
    envelope
        Profile the choice of continuum too, over the default candidates of `bernhf.envelope`.

    Returns
    -------
    CLsResult
        `CLs_obs`, and the five values of `CLs_exp` in pyhf's order.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> round(bernhf.cls(w, 2.0).CLs_obs, 3)
    0.001
    """
    settings = Settings.of(locals())
    return exclusion_test(model, settings, test_poi, test_stat, toys=toys, envelope=envelope)


def exclusion_test(
    model: Source,
    settings: Settings,
    test_poi: float,
    test_stat: str,
    *,
    toys: int | None,
    envelope: bool,
    alpha: float | None = None,
) -> CLsResult:
    """Return `cls`. Given the `alpha` of an exclusion, default toys stop early far from it."""
    with progress("CLs"):
        profile, notes = _tested(model, settings, envelope, asimov_poi=0)
        profile = UpperTest(profile, test_stat).profile  # within the bounds of the statistic
        result = profile_cls(profile, float(test_poi), test_stat, toys, alpha)
        return _finished(result, profile, notes)


@public
def significance(
    model: Source,
    *,
    toys: int | None = None,
    envelope: bool = False,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> SignificanceResult:
    """Return the significance of a positive POI, from q0. With `asimov`, the expected one.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    toys
        By default toys replace the asymptotic formulae where those fail. 0 never draws any, and a
        larger number draws that many.
    envelope
        Profile the choice of continuum too, over the default candidates of `bernhf.envelope`.

    Returns
    -------
    SignificanceResult
        `p0` and `z`. If the signal has a free shape, such as a peak's position, they are global,
        and `local` holds the test with that shape fixed at its fit.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> round(bernhf.significance(w).z, 1)
    2.4
    """
    settings = Settings.of(locals())
    with progress("significance"):
        profile, notes = _tested(model, settings, envelope, asimov_poi=1)
        profile = profile.bounded(0, inf).at_best_forms()
        return _finished(profile_significance(profile, toys), profile, notes)
