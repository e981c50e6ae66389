"""Starts outside the domain, where some yield is negative, are brought inside it."""

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton.solver import Descent
from bernhf.backends.newton.state import Box, some
from bernhf.model.constraints import reciprocal
from bernhf.model.data import Events
from bernhf.model.likelihood import Likelihood, Observed

_ROUNDS = 12
_STEPS = 30


def into_domain(
    likelihood: Likelihood, box: Box, observed: Observed, x: Floats, fixed: Bools
) -> Floats:
    """Return better starts; those that cannot be mended stay outside.

    Each offending row is lifted above zero and given a count that pulls it further up. A fit to
    that moves the true yield towards the domain, and the next round needs less of a lift. Events
    are set aside meanwhile, and their channels' guards stand in for them.
    """
    guards = observed.weights == 0
    no_events = tuple(term.prepare(Events(*np.empty((2, 1, 0)))) for term in likelihood.unbinned)
    shapes = likelihood.parameters.shapes
    for attempt in range(_ROUNDS):
        point = likelihood.at(x, observed)
        empty = (
            ~(point.rates > 1e-70)
            & np.isinf(point.value)[:, None]
            & ((point.rates < 0) | (observed.counts > 0))
        )
        if not some(empty):
            break
        lift = 2 * empty * np.maximum(np.abs(point.rates), 1e-3 * np.maximum(observed.counts, 1))
        counts = (
            np.where(guards, point.rates.clip(0), observed.counts)
            + empty * (2 * lift + 1) * 4.0**attempt
        )
        eased = observed._replace(
            weights=np.ones(guards.shape),
            counts=counts,
            inverse=reciprocal(counts),
            lift=lift + (0 if observed.lift is None else observed.lift),
            events=no_events,
        )
        held = fixed | shapes & (2 * attempt < _ROUNDS)  # shapes move only if nothing else helps
        moved = Descent(likelihood, box, 1e-3, eased, x, held).run(warm=True, steps=_STEPS).values
        x = np.where(empty.any(axis=1, keepdims=True), moved, x)
    return x
