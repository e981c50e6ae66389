"""Starts outside the domain, where some yield is negative, are brought inside it."""

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton.descent import Descent
from bernhf.backends.newton.state import Box
from bernhf.model.likelihood import Likelihood, Observed

_ROUNDS = 12


def into_domain(
    likelihood: Likelihood, box: Box, observed: Observed, x: Floats, fixed: Bools
) -> Floats:
    """Return better starts; those that cannot be mended stay outside.

    Each offending row is lifted above zero and given a count that pulls it further up. A fit to
    that moves the true yield towards the domain, and the next round needs less of a lift.
    """
    for attempt in range(_ROUNDS):
        point = likelihood.at(x, observed)
        outside = np.isinf(point.value)
        if not outside.any():
            break
        empty = ~(point.rates > 1e-90)
        if not empty.any():
            break
        margin = np.maximum(np.abs(point.rates), 1e-3 * np.maximum(observed.counts, 1))
        lift = np.where(empty, 2 * margin, 0)
        counts = observed.counts + np.where(empty, (2 * lift + 1) * 4.0**attempt, 0)
        eased = observed._replace(
            counts=counts,
            inverse=np.where(counts > 0, 1 / counts, 0),
            lift=lift + (0 if observed.lift is None else observed.lift),
        )
        moved = Descent(likelihood, box, 1e-3, eased, x, fixed).run(warm=True).values
        if np.array_equal(moved, x):
            break
        x = np.where(outside[:, None], moved, x)
    return x
