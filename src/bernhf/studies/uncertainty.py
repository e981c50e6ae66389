"""`interval` and `limit`, with the option to put the choice of order inside the uncertainty."""

from collections.abc import Sequence
from typing import Unpack

from bernhf.errors import InputError, Problem
from bernhf.infer import hypotheses, profiles
from bernhf.infer.options import Options, Source


def interval(
    model: Source,
    parameters: str | Sequence[str] | None = None,
    *,
    cl: float = profiles.ONE_SIGMA,
    envelope: bool = False,
    **options: Unpack[Options],
) -> profiles.IntervalResult:
    """Return asymmetric intervals from the profile likelihood; by default, the POI's.

    A polynomial's name stands for all its coefficients. Without a POI the default is every free
    parameter that is not per-bin. With `envelope` the order is profiled too, as `bernhf.envelope`
    does by default, but the workspace's bounds are kept.
    """
    if not envelope:
        return profiles.interval(model, parameters, cl=cl, **options)
    from bernhf.studies.reviewing.enveloping import envelope_interval

    return envelope_interval(model, parameters, cl, options)


def limit(
    model: Source,
    *,
    cl: float = 0.95,
    test_stat: str = "qtilde",
    toys: int | None = None,
    envelope: bool = False,
    **options: Unpack[Options],
) -> hypotheses.LimitResult:
    """Return the observed and expected CLs upper limits on the POI. There is no range to give.

    With `toys`, CLs is computed from that many toys of each hypothesis at a dozen or two values.
    With `envelope` the order is profiled too, as `bernhf.envelope` does by default.
    """
    if not envelope:
        return hypotheses.limit(model, cl=cl, test_stat=test_stat, toys=toys, **options)
    if toys:
        raise InputError(Problem("toys", "the envelope's limit is asymptotic", "Drop one of them."))
    from bernhf.studies.reviewing.enveloping import envelope_limit

    return envelope_limit(model, cl, test_stat, options)
