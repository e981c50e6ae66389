"""The estimate of each row's pull, n/nu, and the barrier that keeps empty rows above zero.

The Hessian is built from an estimate z of the pulls, which Newton's method on z nu = n updates
along with the parameters: a primal-dual method. It starts at z = 1, which is Fisher scoring, and a
step that leaves a narrow valley does not spoil the next Hessian. Near the minimum z is the pull.

When a step runs into nu = 0 in an empty row, all empty rows get a small count. That is a
logarithmic barrier, and it shrinks each time the problem with it is nearly solved.
"""

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton.line_search import Move, Proposal
from bernhf.backends.newton.state import Local, Progress, every, some
from bernhf.backends.newton.trust_region import Step


class Duals:
    """The rules for one run."""

    def __init__(self, linear: bool, tolerance: float) -> None:
        self._linear = linear
        self.least_barrier = max(1e-8, 3 * tolerance)

    def near(self, step: Step, move: Move, gain: Floats) -> Bools:
        """Say whether a step ended near enough to the minimum for the pulls to serve."""
        if self._linear:
            return gain < 10
        return (gain < 0.3) & (step.length < 0.5) & (move.taken == 1) | (gain < 1e-10)

    def rough(self, step: Step, gain: Floats) -> Bools:
        """Say whether a step was so long that scoring is the better guide for the next."""
        return (gain > 3) & (step.length > 0.5)

    def for_hessian(self, local: Local, progress: Progress) -> tuple[Floats, Bools]:
        """Return the pulls to use, and whether they make the Hessian of the final problem."""
        if progress.dual is None:
            return local.pull, progress.near
        inside, exact = progress.barrier > 0, progress.near.copy()
        dual = np.where((exact & ~inside)[:, None], local.pull, progress.dual)
        if not self._linear and some(rough := progress.rough & ~inside):
            dual = np.where(rough[:, None], local.observed.weights, dual)
        if some(inside):
            exact &= progress.barrier <= self.least_barrier
            if some(exact):
                exact &= (np.abs(dual - local.pull) <= 0.2 * local.pull).all(axis=1)
        return dual, exact

    def after(
        self,
        local: Local,
        used: Floats | None,
        proposal: Proposal,
        move: Move,
        near: Bools,
        barrier: Floats,
    ) -> tuple[Floats | None, Floats]:
        """Return the new estimate, or None if the pulls themselves will do, and the new barrier."""
        if not proposal.change.size:
            return None, barrier
        inside, gain = barrier > 0, np.abs(proposal.step.gain)
        if every(near) and not some(inside | move.blocked):
            return None, barrier
        pull = local.counts / move.point.rates
        before = 1.0 if used is None else used
        estimate = (local.counts - before * proposal.change) / local.point.rates
        if not every(whole := inside | (move.taken == 1)):
            estimate = before + np.where(whole, 1, move.taken)[:, None] * (estimate - before)
        estimate = np.minimum(np.maximum(estimate, 0.1 * pull), 1e3 * pull)
        if some(inside):
            barrier = self._next_barrier(barrier, proposal.step, move, gain)
        if some(move.blocked):
            barrier = np.where(move.blocked, (0.01 * gain).clip(1e-6, 0.01), barrier)
            fresh = move.blocked[:, None] & (local.counts < barrier[:, None])
            estimate = np.where(
                fresh, np.minimum(barrier[:, None] / move.point.rates, 1e3), estimate
            )
        return estimate, barrier

    def _next_barrier(self, barrier: Floats, step: Step, move: Move, gain: Floats) -> Floats:
        inside = barrier > 0
        settled = ((step.distance < 10 * barrier) | (gain < 0.01 * barrier)) & (move.taken > 0.5)
        smaller = np.maximum(np.minimum(0.03 * barrier, barrier**1.5), self.least_barrier)
        barrier = np.where(inside & settled, smaller, barrier)
        if self._linear:
            return barrier
        wider = np.maximum(barrier, np.minimum(0.1 * gain, 1e-5))
        return np.where(inside & move.cut, wider, barrier)  # a curved edge is slow from too close
