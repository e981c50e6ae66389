"""Starts outside the domain, where some yield is negative, are brought inside it."""

import numpy as np

from bernhf.arrays import NO_YIELD, Bools, Floats
from bernhf.backends.newton.solver import Solver
from bernhf.backends.newton.state import Box, some
from bernhf.model.likelihood import Likelihood, PreparedData
from bernhf.model.poisson import reciprocal

_ROUNDS = 12
#: Each round needs only a rough fit, since the next one starts where it ends.
_STEPS, _TOLERANCE = 30, 1e-3


def into_domain(
    likelihood: Likelihood, box: Box, observed: PreparedData, x: Floats, fixed: Bools
) -> Floats:
    """Return better starts; those that cannot be mended stay outside.

    Each offending row is lifted above zero and given a count that drives it further up. A fit to
    that moves the true yield towards the domain, and the next round needs less of a lift. Events
    are set aside meanwhile, and their channels' positivity points stand in for them.
    """
    is_point = observed.weights == 0
    no_events = likelihood.terms.prepare(None) if likelihood.terms else ()
    shapes = likelihood.parameters.shapes
    for attempt in range(_ROUNDS):
        point = likelihood.at(x, observed)
        impossible = (point.rates < 0) | (observed.counts > 0)
        offending = ~(point.rates > NO_YIELD) & impossible & np.isinf(point.value)[:, None]
        if not some(offending):
            break
        least = 1e-3 * np.maximum(observed.counts, 1)
        lift = 2 * offending * np.maximum(np.abs(point.rates), least)
        counts = np.where(is_point, point.rates.clip(0), observed.counts)
        counts = counts + offending * (2 * lift + 1) * 4.0**attempt
        eased = observed._replace(
            weights=np.ones(is_point.shape),
            counts=counts,
            inverse=reciprocal(counts),
            lift=lift + (0 if observed.lift is None else observed.lift),
            events=no_events,
        )
        held = fixed | shapes if attempt < _ROUNDS / 2 else fixed  # shapes are a last resort
        moved = Solver(likelihood, box, _TOLERANCE, eased, x, held).run(warm=True, steps=_STEPS)
        x = np.where(offending.any(axis=1, keepdims=True), moved.values, x)
    return x
