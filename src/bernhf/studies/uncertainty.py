"""`interval` and `limit`, with the option to put the choice of order inside the uncertainty."""

from collections.abc import Sequence
from typing import Unpack

from bernhf.infer import hypotest, intervals
from bernhf.infer.options import ONE_SIGMA, Options, Source


def interval(
    model: Source,
    parameters: str | Sequence[str] | None = None,
    *,
    cl: float = ONE_SIGMA,
    toys: int | None = None,
    envelope: bool = False,
    **options: Unpack[Options],
) -> intervals.IntervalResult:
    """Return asymmetric intervals from the profile likelihood; by default, the POI's.

    A polynomial's name stands for all its coefficients. Without a POI the default is every free
    parameter that is not per-bin. With `envelope` the order is profiled too, as `bernhf.envelope`
    does by default, but the workspace's bounds are kept.

    Where the chi-square quantile fails, the interval is Feldman and Cousins'. `toys=0` keeps the
    quantile, as MINOS does, and a larger number draws that many toys for each end.
    """
    if not envelope:
        return intervals.interval(model, parameters, cl=cl, toys=toys, **options)
    from bernhf.studies.discrete_profiling import envelope_interval

    return envelope_interval(model, parameters, cl, toys, options)


def limit(
    model: Source,
    *,
    cl: float = 0.95,
    test_stat: str = "qtilde",
    toys: int | None = None,
    envelope: bool = False,
    **options: Unpack[Options],
) -> hypotest.LimitResult:
    """Return the observed and expected CLs upper limits on the POI. There is no range to give.

    Toys replace the asymptotic formulae where those fail. `toys=0` never draws any, and a larger
    number draws that many with a signal and as many without.
    With `envelope` the order is profiled too, as `bernhf.envelope` does by default.
    """
    if not envelope:
        return hypotest.limit(model, cl=cl, test_stat=test_stat, toys=toys, **options)
    from bernhf.studies.discrete_profiling import envelope_limit

    return envelope_limit(model, cl, test_stat, toys, options)
