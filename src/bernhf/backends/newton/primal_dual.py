"""The estimate of each row's n/nu, and the barrier that keeps empty rows above zero.

The Hessian is built from an estimate z of n/nu, which Newton's method on z nu = n updates
along with the parameters: a primal-dual method. It starts at z = 1, which is Fisher scoring, and a
step that leaves a narrow valley does not spoil the next Hessian. Near the minimum z is n/nu.

When a step runs into nu = 0 in an empty row, all empty rows get a small count. That is a
logarithmic barrier, and it shrinks each time the problem with it is nearly solved.

The rows of a polynomial s have the same barrier. Nothing else need stop s from growing, as in a
flat direction, so where s > 1 a linear term cancels the barrier's push.
"""

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton import settings
from bernhf.backends.newton.line_search import Move, Proposal
from bernhf.backends.newton.state import Linearization, SolverState, every, some
from bernhf.backends.newton.trust_region import Step


def barrier_tilt(rates: Floats, barrier: Floats, polynomial_rows: slice) -> Floats:
    """Return the slope of the linear term in each row, (batch, rows)."""
    tilt = np.zeros(rates.shape)
    tilt[:, polynomial_rows] = barrier[:, None] / np.maximum(rates[:, polynomial_rows], 1)
    return tilt


class Duals:
    """The rules for one run."""

    def __init__(self, linear: bool, tolerance: float) -> None:
        self._linear = linear
        self.least_barrier = max(settings.MIN_BARRIER, 3 * tolerance)

    def near(self, step: Step, move: Move, gain: Floats) -> Bools:
        """Say whether a step ended near enough to the minimum for n/nu itself to serve."""
        if self._linear:
            return gain < settings.NEAR_GAIN_LINEAR
        small = (gain < settings.NEAR_GAIN) & (step.length < settings.NEAR_LENGTH)
        return (small & (move.taken == 1)) | (gain < 1e-10)  # so small a gain is round-off

    def use_fisher_scoring(self, step: Step, gain: Floats) -> Bools:
        """Say whether a step was so long that scoring is the better guide for the next."""
        return (gain > settings.FAR_GAIN) & (step.length > settings.NEAR_LENGTH)

    def for_hessian(self, local: Linearization, state: SolverState) -> tuple[Floats, Bools]:
        """Return the n/nu to use, and whether that makes the Hessian of the final problem."""
        if state.dual is None:
            return local.count_ratio, state.near
        has_barrier, exact = state.barrier > 0, state.near.copy()
        dual = np.where((exact & ~has_barrier)[:, None], local.count_ratio, state.dual)
        if not self._linear and some(far := state.use_fisher_scoring & ~has_barrier):
            dual = np.where(far[:, None], local.observed.weights, dual)
        if some(has_barrier):
            exact &= state.barrier <= self.least_barrier
            if some(exact):  # the estimate must be within 20% of n/nu
                ratio = local.count_ratio
                exact &= (np.abs(dual - ratio) <= 0.2 * ratio).all(axis=1)
        return dual, exact

    def after(
        self,
        local: Linearization,
        used: Floats | None,
        proposal: Proposal,
        move: Move,
        near: Bools,
        barrier: Floats,
    ) -> tuple[Floats | None, Floats]:
        """Return the new estimate, or None if n/nu itself will do, and the new barrier."""
        if not proposal.change.size:
            return None, barrier
        has_barrier, gain = barrier > 0, np.abs(proposal.step.gain)
        if every(near) and not some(has_barrier | move.blocked):
            return None, barrier
        count_ratio = local.counts / move.point.rates
        before = 1.0 if used is None else used
        estimate = (local.counts - before * proposal.change) / local.point.rates
        if not every(whole := has_barrier | (move.taken == 1)):
            estimate = before + np.where(whole, 1, move.taken)[:, None] * (estimate - before)
        # Keep the estimate positive, and within a fixed factor of n/nu.
        estimate = np.minimum(np.maximum(estimate, 0.1 * count_ratio), 1e3 * count_ratio)
        if some(has_barrier):
            barrier = self._next_barrier(barrier, proposal.step, move, gain)
        if some(move.blocked):
            first = (0.01 * gain).clip(settings.MIN_FIRST_BARRIER, settings.FAINT_COUNT)
            barrier = np.where(move.blocked, first, barrier)
            fresh = move.blocked[:, None] & (local.counts < barrier[:, None])
            estimate = np.where(
                fresh, np.minimum(barrier[:, None] / move.point.rates, 1e3), estimate
            )
        return estimate, barrier

    def _next_barrier(self, barrier: Floats, step: Step, move: Move, gain: Floats) -> Floats:
        """Shrink the barrier, superlinearly, once the problem with it is solved to its size."""
        has_barrier = barrier > 0
        settled = ((step.edm < 10 * barrier) | (gain < 0.01 * barrier)) & (move.taken > 0.5)
        smaller = np.maximum(np.minimum(0.03 * barrier, barrier**1.5), self.least_barrier)
        barrier = np.where(has_barrier & settled, smaller, barrier)
        if self._linear:
            return barrier
        # Steps along a curved edge are short when close to it, so a cut step widens the barrier.
        wider = np.maximum(barrier, np.minimum(0.1 * gain, 1e-5))
        return np.where(has_barrier & move.cut, wider, barrier)
