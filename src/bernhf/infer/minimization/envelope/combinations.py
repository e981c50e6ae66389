"""Fits of given combinations of forms, by Newton's method on what the categories share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.infer.minimization.envelope import settings
from bernhf.infer.minimization.envelope.parabolas import Parabolas, Room
from bernhf.infer.minimization.envelope.searcher import Searcher, common_places
from bernhf.infer.minimization.envelope.sweep import NONE, Problems, Sweep, Sweeper, every_candidate
from bernhf.infer.minimization.local_fitter import Batch
from bernhf.model.data import take
from bernhf.model.forms import Forms
from bernhf.model.model import restricted
from bernhf.spec.forms import Indices


class Fits(NamedTuple):
    """Fits of combinations: `points` of the fitter's model, and the `indices` of every choice.

    `deviance` counts from the penalty of the model's own forms.
    """

    points: Floats
    deviance: Floats
    converged: Bools
    indices: Ints

    def part(self, which: Ints | Bools) -> "Fits":
        """Return copies of some members."""
        points, deviance, converged, indices = self
        return Fits(points[which], deviance[which], converged[which], indices[which])

    def update(self, which: Ints, others: "Fits") -> None:
        """Overwrite some members, in place."""
        for whole, part in zip(self, others, strict=True):
            whole[which] = part


class Combinations:
    """The combinations of a sweeper's candidates, for the fitter of one of them.

    `every` lists all candidates, (categories, slots). The fitter's model has the `first` ones,
    whose penalty is `first_penalty`.
    """

    def __init__(self, fitter: Searcher, forms: Forms, sweeper: Sweeper) -> None:
        self.fitter, self.forms, self.sweeper = fitter, forms, sweeper
        self.every = every_candidate(sweeper.partition)
        self.first = self.candidates_of([forms.indices])[0]
        self.first_penalty = forms.penalty_without(sweeper.partition.settled)
        self._tags = np.random.default_rng(0).integers(2**50, size=self.every.shape)

    def candidates_of(self, combinations: Sequence[Indices]) -> Ints:
        """Return each category's candidate in some combinations, (combinations, categories)."""
        categories = self.sweeper.partition.categories
        return np.array([[one.place_of(indices) for one in categories] for indices in combinations])

    def tags(self, candidates: Ints) -> Ints:
        """Return a random number for each candidate. Their sum tells combinations apart."""
        return self._tags[np.arange(len(self._tags))[:, None], candidates]

    def problems(self, batch: Batch, candidates: Ints | None = None) -> Problems:
        """Return problems with some candidates, (..., categories, slots): by default all."""
        listed = self.every if candidates is None else candidates
        listed = np.broadcast_to(listed, (len(batch.start), *listed.shape[-2:]))
        states = self.sweeper.starts[np.arange(len(self.every))[:, None], listed]
        moving = np.flatnonzero(~batch.held.all(axis=0))
        return Problems(batch.start.copy(), batch.held, batch.toys, listed, states, moving)

    def parabolas(self, problems: Problems, sweep: Sweep) -> Parabolas:
        """Return a sweep's parabolas, within the fitter's bounds."""
        return Parabolas(sweep, Room.of(self.fitter, problems, sweep.columns))

    def pieces(self, size: int, copies: int = 1) -> list[Ints]:
        """Split some problems into pieces that bound the memory."""
        step = max(1, settings.NUMBERS_IN_A_SWEEP // (self.sweeper.size * copies))
        return [np.arange(first, min(first + step, size)) for first in range(0, size, step)]

    def unfitted(self, points: Floats) -> Fits:
        """Return fits that have not converged, to be filled in."""
        indices = np.zeros((len(points), len(self.forms.choices)), dtype=np.intp)
        return Fits(
            points.copy(), np.full(len(points), np.inf), np.zeros(len(points), bool), indices
        )

    def fit(self, batch: Batch, candidates: Ints) -> Fits:
        """Fit one combination, (problems, categories), for each problem."""
        fits = self.unfitted(batch.start)
        for piece in self.pieces(len(candidates)):
            problems = self.problems(part_of(batch, piece), candidates[piece, :, None])
            sweep = self.sweeper.sweep(problems, settings.LATER_SWEEP)
            fits.update(piece, self.descend(problems, sweep))
        return fits

    def curves(self, batch: Batch, combinations: Sequence[Indices]) -> Floats:
        """Return the deviances of some combinations, (problems, combinations), for drawing.

        They come from the parabolas at the starts, and from fits where those are in doubt.
        """
        chosen = self.candidates_of(combinations)
        listed = np.where((self.every == chosen[..., None]).any(axis=0), self.every, NONE)
        deviance, doubt = np.empty((2, len(batch.start), len(chosen)))
        for piece in self.pieces(len(deviance), 1 + len(chosen) // self.every.shape[1]):
            problems = self.problems(part_of(batch, piece), listed)
            sweep = self.sweeper.sweep(problems, settings.LATER_SWEEP)
            slots = np.broadcast_to(chosen.T, (len(piece), *chosen.T.shape))
            prediction = self.parabolas(problems, sweep).of(slots)
            deviance[piece], doubt[piece] = (
                prediction.deviance - self.first_penalty,
                prediction.doubt,
            )
        near = deviance < deviance.min(axis=1, keepdims=True) + settings.OUT_OF_REACH
        problem, combination = np.nonzero(near & (doubt > settings.DOUBT_OF_A_CURVE))
        fits = self.fit(part_of(batch, problem), chosen[combination])
        deviance[problem, combination] = np.where(fits.converged, fits.deviance, np.inf)
        return deviance

    def descend(self, problems: Problems, sweep: Sweep) -> Fits:
        """Fit problems that have one slot, given their sweep at their points."""
        problems = problems._replace(states=sweep.states)
        fits = self._by_newton(problems, sweep)
        left = np.flatnonzero(~fits.converged)
        tags = self.tags(problems.candidates[left]).sum(axis=(1, 2))
        for alike in (left[tags == tag] for tag in np.unique(tags)):
            fits.update(alike, self._as_a_model(problems.part(alike)))
        return fits

    @np.errstate(invalid="ignore")
    def _by_newton(self, problems: Problems, sweep: Sweep) -> Fits:
        """Step to the parabola's minimum and sweep again. A step that goes up is halved."""
        goal = settings.CONVERGED_GAIN if problems.toys is None else settings.CONVERGED_GAIN_OF_TOYS
        tolerance, fits = goal * settings.CANDIDATE_SHARE, self.unfitted(problems.points)
        active, length = np.arange(len(problems.points)), np.ones(len(problems.points))
        for _ in range(settings.MOST_STEPS):
            only_slot = np.zeros(problems.candidates.shape, dtype=np.intp)
            prediction = self.parabolas(problems, sweep).of(only_slot)
            deviance, gain = prediction.deviance[:, 0], prediction.gain[:, 0]
            trial = self._moved(problems, sweep, prediction.step[:, 0], length)
            usable = np.isfinite(deviance) & ~sweep.any_failed
            done = usable & (gain < goal) & (sweep.error.max(axis=(1, 2)) <= 2 * tolerance)
            if len(ended := np.flatnonzero(done)):
                points, indices = self.sweeper.solution(trial.part(ended))
                lowest = deviance[ended] - self.first_penalty
                fits.update(active[ended], Fits(points, lowest, self._in_domain(points), indices))
            going = np.flatnonzero(usable & ~done & (length >= 0.5**settings.MOST_HALVINGS))
            if not len(going):
                break
            active, length, trial = active[going], length[going], trial.part(going)
            problems, sweep = problems.part(going), sweep.part(going)
            fresh = self.sweeper.sweep(trial, tolerance)
            slack = sweep.error.sum(axis=(1, 2)) + goal
            descends = (fresh.total < sweep.total + slack) & ~fresh.any_failed
            length = np.where(descends, np.minimum(2 * length, 1), length / 2)
            taken = np.flatnonzero(descends)
            sweep.update(taken, fresh.part(taken))
            problems.points[taken] = trial.points[taken]
            problems.states[taken] = fresh.states[taken]
        return fits

    def _in_domain(self, points: Floats) -> Bools:
        """Say where no polynomial outside the forms is negative. The steps do not see those."""
        model = self.fitter.model
        others = np.where(self.fitter.common_parameters, points, model.parameters.start)
        return ~model.positive_polynomials.negative(others)

    def _moved(self, problems: Problems, sweep: Sweep, step: Floats, length: Floats) -> Problems:
        """Return the problems after a share of a Newton step."""
        fitter, points, states = self.fitter, problems.points.copy(), problems.states.copy()
        shares = np.hstack([np.ones((len(step), 1)), step]) * length[:, None]
        moves = np.matvec(sweep.moves[:, :, 0], shares[:, None])
        points[:, sweep.columns] += shares[:, 1:]
        real, count = sweep.local != NONE, sweep.local.shape[1]
        points[:, sweep.local[real]] += moves[:, :, :count][:, real]
        if moves.shape[2] > count:
            states[:, :, 0] += moves[:, :, count:]
        points = np.where(problems.held, problems.points, points.clip(fitter.lower, fitter.upper))
        return problems._replace(points=points, states=states)

    def _as_a_model(self, problems: Problems) -> Fits:
        """Build one combination's model and fit it, where Newton's method has not converged."""
        whole, (points, indices) = self.fitter.model, self.sweeper.solution(problems)
        chosen = dict(zip(self.forms.choices, indices[0].tolist(), strict=True))
        model = whole.with_forms({n: chosen[n] for n in self.sweeper.partition.choices}, held=True)
        fitter, (places, sources) = self.fitter.for_model(model), common_places(model, whole)
        start, held = (
            np.tile(fitter.start, (len(points), 1)),
            np.tile(fitter.fixed, (len(points), 1)),
        )
        start[:, places], held[:, places] = points[:, sources], problems.held[:, sources]
        toys = problems.toys and restricted(problems.toys, whole, model)
        minima, indices = fitter.search_forms(Batch(start, held, toys))
        points[:, sources] = minima.values[:, places]
        deviance = minima.deviance + model.forms.penalty - whole.forms.penalty
        return Fits(points, deviance, minima.converged, indices)


def part_of(batch: Batch, which: Ints) -> Batch:
    """Return some problems of a batch."""
    return Batch(batch.start[which], batch.held[which], batch.toys and take(batch.toys, which))
