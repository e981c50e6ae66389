"""`interval` and `limit`, with the option to put the choice of order inside the uncertainty."""

from collections.abc import Mapping, Sequence

from bernhf import defaults
from bernhf.infer.datasets import make_fitter
from bernhf.infer.hypotest import LimitResult, profile_limit, tested_profile
from bernhf.infer.intervals import IntervalResult, fit_intervals
from bernhf.infer.options import Counts, Settings, Source
from bernhf.keywords import public


@public
def interval(
    model: Source,
    parameters: str | Sequence[str] | None = None,
    *,
    cl: float = defaults.INTERVAL_CL,
    toys: int | None = None,
    envelope: bool = False,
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
        Profile the order too, as `bernhf.envelope` does by default, but within the workspace's
        bounds.

    Returns
    -------
    IntervalResult
        The value and the end points of each parameter.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> mu = bernhf.interval(w).parameters["mu"]
    >>> round(mu.lower, 1), round(mu.upper, 1)
    (0.5, 1.3)
    """
    settings = Settings.of(locals())
    if not envelope:
        return fit_intervals(make_fitter(model, settings), parameters, cl, toys)
    from bernhf.studies.discrete_profiling import envelope_interval

    return envelope_interval(model, parameters, cl, toys, settings)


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
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: str | None = None,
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
        Profile the order too, as `bernhf.envelope` does by default.

    Returns
    -------
    LimitResult
        `observed`, and the five `expected` limits from -2 to +2 sigma.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> round(bernhf.limit(w).observed, 1)
    1.5
    """
    settings = Settings.of(locals())
    if not envelope:
        return profile_limit(tested_profile(model, settings, 0), cl, test_stat, toys)
    from bernhf.studies.discrete_profiling import envelope_limit

    return envelope_limit(model, cl, test_stat, toys, settings)
