"""Newton's method on a batch of problems, each leaving the batch when it is done.

Four things make it quick and safe:

- The Hessian uses an estimate of each row's pull, n/nu, that is updated along with x (a
  primal-dual method). The first step is then Fisher scoring, and a step that leaves a narrow
  valley does not spoil the next Hessian.
- A step that fails is bent back by a second-order correction before it is shortened.
- When a step runs into nu = 0 in an empty row, those rows get a small count, a logarithmic
  barrier, which shrinks to `LEAST_BARRIER`.
- Close to the minimum the last factorisation is used again.

A problem has converged only if the exact Hessian is positive definite over the parameters that no
bound holds, and the distance to the minimum that it implies is within tolerance.
"""

from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends.newton.subproblem import Region, Step, dot, newton_step
from bernhf.backends.protocol import Minima
from bernhf.model.arrow import Factorisation
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, Observed, Point

LEAST_BARRIER = 1e-8
_MAX_STEPS = 400
_NEAR = 0.02  # a Hessian this close to the minimum, in -ln L, may vouch for it
_STALLED = 1e-6  # where round-off stops all progress, this distance is close enough


class Progress(NamedTuple):
    """What each live problem carries from step to step."""

    member: Ints
    fixed: Bools
    scale: Floats  # of each parameter, in the trust region
    radius: Floats
    distance: Floats  # to the minimum, as last estimated
    barrier: Floats
    dual: Floats | None  # the estimate of the pulls
    vouched: Bools  # the last factorisation can certify this minimum
    pinned: Bools  # in the last factorisation


class Local(NamedTuple):
    """First-order information at the current point."""

    counts: Floats
    pull: Floats
    slopes: Any
    gradient: Floats
    held: Bools


class Descent:
    """One run. Starts must lie inside the domain, or they fail at once."""

    def __init__(
        self, likelihood: Likelihood, lower: Floats, upper: Floats, tolerance: float
    ) -> None:
        self.likelihood, self.lower, self.upper = likelihood, lower, upper
        self.tolerance = tolerance
        self.factor: Factorisation | None = None

    def run(self, observed: Observed, start: Floats, fixed: Bools, warm: bool) -> Minima:
        """Minimise from `start`, (batch, parameters)."""
        batch = len(start)
        self.out = Minima(start.copy(), np.full(batch, np.inf), np.zeros(batch, dtype=bool))
        self.observed, self.point = observed, self.likelihood.at(start, observed)
        self.noise = 1e-11 + 1e-14 * sum(events.x.shape[1] for events in observed.events)
        self.progress = Progress(
            member=np.arange(batch),
            fixed=fixed,
            scale=self.likelihood.parameters.scale[None],
            radius=np.full(batch, np.inf),
            distance=np.full(batch, 0.0 if warm else np.inf),
            barrier=np.zeros(batch),
            dual=None,
            vouched=np.zeros(batch, dtype=bool),
            pinned=fixed,
        )
        self.first, self.warm = True, warm
        self._retire(np.isinf(self.point.value), False)
        for _ in range(_MAX_STEPS):
            if not len(self.progress.member):
                return self.out
            local = self._reuse(self._local()) if self.factor else self._local()
            if local is not None:
                self._advance(local)
        self._retire(np.ones(len(self.progress.member), dtype=bool), False)
        return self.out

    def _retire(self, done: Bools, converged: Any) -> Ints | None:
        """Record the problems that are done, and drop them. Return the rest, if any were."""
        if not done.any():
            return None
        member = self.progress.member[done]
        self.out.values[member] = self.point.x[done]
        self.out.deviance[member] = 2 * self.point.value[done]
        self.out.converged[member] = (done & converged)[done]
        rest = np.flatnonzero(~done)
        if len(rest):
            self.observed, self.point, self.progress = take(
                (self.observed, self.point, self.progress), rest
            )
            if self.factor:
                self.factor.keep(rest)
        else:
            self.progress = self.progress._replace(member=rest)
        return rest

    def _local(self) -> Local:
        point, barrier, counts = self.point, self.progress.barrier, self.observed.counts
        if barrier.any():
            counts = np.maximum(counts, barrier[:, None])
        pull = counts / point.rates
        slopes = self.likelihood.slopes(point)
        gradient = self.likelihood.gradient(point, slopes, self.observed, pull)
        held = np.where(gradient > 0, point.x <= self.lower, point.x >= self.upper)
        return Local(counts, pull, slopes, gradient, held | self.progress.fixed)

    def _reuse(self, local: Local) -> Local | None:
        """Finish, or step, with the last factorisation. Return what still needs a new one."""
        assert self.factor is not None
        progress = self.progress
        gradient = np.where(progress.pinned, 0, local.gradient)
        direction = np.where(progress.pinned, 0, self.factor.solve(-gradient))
        distance = dot(gradient, direction) / -2
        usable = progress.vouched & (local.held == progress.pinned).all(axis=1)
        quick = usable & (distance < 0.02 * progress.distance)
        rest = self._retire(usable & (distance < self.tolerance), True)
        if rest is not None:
            if not len(rest):
                return None
            local, direction, distance, quick = take((local, direction, distance, quick), rest)
        if quick.all():
            x = (self.point.x + direction).clip(self.lower, self.upper)
            trial = self.likelihood.at(x, self.observed)
            if (trial.value <= self.point.value + self._noise()).all():
                self.point, self.progress = trial, self.progress._replace(distance=distance)
                return None
        return local

    def _noise(self) -> Floats:
        return self.noise + 1e-14 * np.abs(self.point.value)

    def _dual(self, local: Local) -> tuple[Floats | None, Bools]:
        """Return the pulls for the Hessian, and whether they make it the exact one."""
        progress = self.progress
        exact = progress.distance < (10 if self.likelihood.linear else 0.3)
        if self.first or (exact.all() and not progress.barrier.any()):
            return (local.pull if self.warm or not self.first else None), exact
        dual = local.pull if progress.dual is None else progress.dual
        inside = progress.barrier > 0
        dual = np.where((exact & ~inside)[:, None], local.pull, dual)
        if inside.any():
            close = (np.abs(dual - local.pull) <= 0.1 * local.pull).all(axis=1)
            exact &= close & (progress.barrier <= LEAST_BARRIER)
        return dual, exact

    def _advance(self, local: Local) -> None:
        """Take one step with a new Hessian."""
        likelihood, point = self.likelihood, self.point
        dual, exact = self._dual(local)
        rough = self.progress.distance > 30 if point.channels else None
        hessian, jacobian = likelihood.hessian(point, local.slopes, self.observed, dual, rough)
        if self.first:
            self._set_scale(hessian.diagonal())
        progress = self.progress
        metric = np.maximum(np.abs(point.x) * likelihood.parameters.linear, progress.scale) ** -2
        region = Region(self.lower - point.x, self.upper - point.x, metric, progress.radius)
        first_damping = np.sqrt(progress.distance).clip(1e-6, 0.3)
        step, self.factor = newton_step(hessian, local.gradient, local.held, region, first_damping)
        self.first = False

        change = likelihood.change(point, local.slopes, jacobian, step.direction)
        relative = np.where(local.counts > 0, change, 0) if self._sparse() else change.copy()
        relative /= point.rates
        calm = exact & (np.abs(relative).max(axis=1, initial=0) < 0.5)
        distance = np.where(calm, step.distance, np.inf)
        done = distance < self.tolerance
        if done.all():
            self._retire(done, True)
            return
        taken = self._search(local, step, change, relative, done)
        self._update(local, step, dual, change, taken, metric, point, distance)
        stuck = (taken == 0) & ((distance < _STALLED) | ~(self.progress.radius > 1e-12))
        self._retire(done | stuck, distance < _STALLED)
        if not self.progress.vouched.any():
            self.factor = None

    def _sparse(self) -> bool:
        return self.observed.lift is not None

    def _set_scale(self, diagonal: Floats) -> None:
        """A factor that the data barely measure moves on the scale of its error, not of 1."""
        weak = self.likelihood.parameters.linear & (diagonal > 1e-40) & (diagonal < 1)
        if weak.any():
            scale = np.where(weak, diagonal**-0.5, self.progress.scale)
            self.progress = self.progress._replace(scale=scale)

    def _merit(self, point: Point, observed: Observed, counts: Floats) -> Floats:
        """Return the value with the barrier."""
        if not self.progress.barrier.any():
            return point.value
        barrier = dot(counts - observed.counts, np.log(point.rates))
        return np.where(np.isfinite(point.value), point.value - barrier, np.inf)

    def _search(
        self, local: Local, step: Step, change: Floats, relative: Floats, done: Bools
    ) -> Floats:
        """Move along the step as far as pays. Return the fraction taken, 0 if none."""
        likelihood, observed, start, barrier = (
            self.likelihood,
            self.observed,
            self.point,
            self.progress.barrier,
        )
        margin = np.where(barrier > 0, np.minimum(0.02, np.sqrt(barrier)), 0.05)
        fraction = np.minimum(1, (1 - margin) / np.maximum(-relative.min(axis=1, initial=0), 1e-9))
        fraction[done] = 0
        slope = np.minimum(dot(local.gradient, step.direction), 0)
        ceiling = self._merit(start, observed, local.counts) + self._noise()
        x = self._moved(start.x, step.direction, fraction)
        trial = likelihood.at(x, observed)
        failed = ~(self._merit(trial, observed, local.counts) <= ceiling + 0.05 * fraction * slope)
        self.full_fraction, self.blocked = fraction.copy(), np.zeros(len(x), dtype=bool)
        if self._sparse() or (fraction < 1).any():
            faint = observed.counts < 0.01
            hit = (trial.rates <= 0) | (relative < -0.9)
            self.blocked = (faint & hit).any(axis=1) & (barrier == 0) & ~done
        if not failed.any():
            self.point = trial
            return fraction

        bend = self._correction(local, step, change, fraction, trial)
        if self.blocked.any():  # stop halfway to the first empty row that the step exhausts
            reach = (-change / start.rates).max(axis=1)
            fraction = np.where(
                self.blocked & failed, np.minimum(fraction, 0.7 / reach.clip(1)), fraction
            )
        shorten = ~(bend.any(axis=1) | self.blocked)
        which = np.flatnonzero(failed)
        for _ in range(12):
            fraction[which] *= np.where(shorten[which], 0.35, 1)
            shorten[:] = True
            part, some = fraction[which], take(observed, which)
            direction = step.direction[which] + part[:, None] * bend[which]
            x[which] = self._moved(start.x[which], direction, part)
            trial = likelihood.at(x[which], some)
            merit = self._merit(trial, some, take(local.counts, which))
            whole = len(which) == len(x)
            which = which[~(merit <= ceiling[which] + 0.05 * part * slope[which])]
            if not len(which):
                break
        x[which], fraction[which] = start.x[which], 0
        self.point = trial if whole and not len(which) else likelihood.at(x, observed)
        return fraction

    def _moved(self, x: Floats, direction: Floats, fraction: Floats) -> Floats:
        """Step, and land exactly on any bound that is reached."""
        move = direction * fraction[:, None]
        out = np.where(move <= self.lower - x, self.lower, x + move)
        return np.where(move == 0, x, np.where(move >= self.upper - x, self.upper, out))

    def _correction(
        self, local: Local, step: Step, change: Floats, fraction: Floats, trial: Point
    ) -> Floats:
        """Return b such that x + t d + t^2 b keeps the rates nearest to their linear prediction."""
        assert self.factor is not None
        if self.likelihood.linear or not change.size:
            return np.zeros(step.direction.shape)
        start, part = self.point, fraction[:, None]
        missed = (trial.rates - start.rates - part * change) / part**2
        dual = local.pull if self.progress.dual is None else self.progress.dual
        force = self.likelihood.pull_back(start, local.slopes, missed * dual / start.rates)
        bend = np.where(step.pinned, 0, self.factor.solve(np.where(step.pinned, 0, -force)))
        return np.where(np.isfinite(bend).all(axis=1, keepdims=True), bend, 0)

    def _update(
        self,
        local: Local,
        step: Step,
        dual: Floats | None,
        change: Floats,
        taken: Floats,
        metric: Floats,
        before: Point,
        certified: Floats,
    ) -> None:
        """Adjust the radius, the pulls and the barrier after a step."""
        progress, rates = self.progress, self.point.rates
        gain = np.abs(dot(local.gradient, step.direction)) / 2
        cut = (taken < self.full_fraction) & ~self.blocked
        radius = progress.radius * 3
        if cut.any():
            length = np.sqrt(dot(metric * step.direction, step.direction))
            radius = np.where(
                cut, np.minimum(length, progress.radius) * np.maximum(1.5 * taken, 0.02), radius
            )
        distance = np.where(taken == 1, gain, np.maximum(gain, 1e-6))
        barrier, estimate = progress.barrier, None
        inside = barrier > 0
        if (
            inside.any()
            or self.blocked.any()
            or (distance >= (10 if self.likelihood.linear else 0.3)).any()
        ):
            pull = local.counts / rates
            used = np.minimum(local.counts, 1e300) * 0 + 1 if dual is None else dual
            aimed = (local.counts - used * change) / before.rates
            estimate = np.where(inside[:, None], aimed, used + taken[:, None] * (aimed - used))
            estimate = estimate.clip(0.1 * pull, 1e3 * pull)
            if inside.any():
                settled = (gain < 3 * barrier) & (taken > 0.5)
                smaller = np.maximum(np.minimum(0.03 * barrier, barrier**1.5), LEAST_BARRIER)
                barrier = np.where(inside & settled, smaller, barrier)
            if self.blocked.any():
                barrier = np.where(self.blocked, (0.01 * gain).clip(1e-6, 0.01), barrier)
                fresh = self.blocked[:, None] & (local.counts < barrier[:, None])
                estimate = np.where(fresh, np.minimum(barrier[:, None] / rates, 1e3), estimate)
        vouched = (certified < _NEAR) & (taken == 1) & (barrier == 0) & (step.damping <= 1e-5)
        self.progress = progress._replace(
            radius=radius,
            distance=distance,
            barrier=barrier,
            dual=estimate,
            vouched=vouched,
            pinned=step.pinned,
        )
