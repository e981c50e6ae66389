"""The search for the lowest combination of forms, in a batch of problems."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima
from bernhf.infer.minimization.envelope import settings
from bernhf.infer.minimization.envelope.categories import Partition, partition
from bernhf.infer.minimization.envelope.fitted_sweep import FittedSweeper
from bernhf.infer.minimization.envelope.linear_forms import linear_forms
from bernhf.infer.minimization.envelope.linear_sweep import LinearSweeper
from bernhf.infer.minimization.envelope.parabolas import Parabolas, Room
from bernhf.infer.minimization.envelope.searcher import Searcher
from bernhf.infer.minimization.envelope.sweep import (
    NONE,
    Problems,
    Sweep,
    Sweeper,
    every_candidate,
    in_slots,
)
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

    def update(self, which: Ints, others: "Fits", among: Bools | slice = slice(None)) -> None:
        """Overwrite some members, in place."""
        for whole, part in zip(self, others, strict=True):
            whole[which[among]] = part[among]


def _partition(fitter: Searcher, forms: Forms, one_remainder: bool) -> tuple[Partition, object]:
    """Return the categories, and the key of what related fitters have prepared for them."""
    settled = [forms.indices[name] for name in forms.choices if name not in forms.free]
    key = (fitter.model.masks, one_remainder, *forms.free, *settled)
    if ("partition", key) not in forms.prepared:
        forms.prepared["partition", key] = partition(
            fitter.model, forms, one_remainder=one_remainder
        )
    return forms.prepared["partition", key], key


def linear_sweeper(fitter: Searcher, forms: Forms) -> Sweeper | None:
    """Return the quick sweeper, if it applies."""
    if fitter.settings.backend != "newton":
        return None
    categories, key = _partition(fitter, forms, one_remainder=False)
    if ("linear", key) not in forms.prepared:
        forms.prepared["linear", key] = linear_forms(fitter.model, forms, categories)
    linear = forms.prepared["linear", key]
    stated = {name.partition("[")[0] for name in fitter.settings.fixed or {}}
    if linear is None or not linear.coefficients.isdisjoint(stated):
        return None
    return LinearSweeper(fitter, forms, categories, linear)


def fitted_sweeper(fitter: Searcher, forms: Forms) -> Sweeper:
    """Return the sweeper that takes any forms."""
    return FittedSweeper(fitter, forms, _partition(fitter, forms, one_remainder=True)[0])


class Search:
    """Searches among the combinations of a sweeper's candidates, for a fitter of one of them."""

    def __init__(self, fitter: Searcher, forms: Forms, sweeper: Sweeper) -> None:
        self._fitter, self._forms, self.sweeper = fitter, forms, sweeper
        self._every = every_candidate(sweeper.partition)
        self._first = self.candidates_of([forms.indices])[0]
        made = (name for name in forms.active if name not in sweeper.partition.settled)
        self._penalty = sum(forms.choices[name].forms[forms.indices[name]].penalty for name in made)
        #: A combination goes by the sum of its candidates' tags.
        self._tags = np.random.default_rng(0).integers(2**50, size=self._every.shape)
        self._within_reach: dict[bytes, Bools] = {}

    def _tags_of(self, candidates: Ints) -> Ints:
        return self._tags[np.arange(len(self._tags))[:, None], candidates]

    def problems(self, batch: Batch, candidates: Ints | None = None) -> Problems:
        """Return problems with some candidates, (problems, categories, slots): by default all."""
        if candidates is None:
            candidates = np.broadcast_to(self._every, (len(batch.start), *self._every.shape))
        states = self.sweeper.starts[np.arange(len(self._every))[:, None], candidates]
        return Problems(batch.start.copy(), batch.held, batch.toys, candidates, states)

    def parabolas(self, problems: Problems, sweep: Sweep) -> Parabolas:
        """Return a sweep's parabolas, within the fitter's bounds."""
        return Parabolas(sweep, Room.of(self._fitter, problems, sweep.columns))

    def pieces(self, size: int, copies: int = 1) -> list[Ints]:
        """Split some problems into pieces that bound the memory."""
        step = max(1, settings.NUMBERS_IN_A_SWEEP // (self.sweeper.size * copies))
        return [np.arange(first, min(first + step, size)) for first in range(0, size, step)]

    def _candidates_for_toys(self, batch: Batch) -> Ints:
        """Leave out what is out of reach on the data: at their fit, and at the held extremes."""
        extra = batch.held & ~self._fitter.fixed
        varied = np.where(extra, batch.start, 0)[:, extra.any(axis=0)]
        near = self._reach(self._fitter.best_values(), self._fitter.fixed)
        for row in np.unique([varied.argmin(axis=0), varied.argmax(axis=0)]).astype(int):
            start = np.where(extra[row], batch.start[row], self._fitter.best_values())
            near = near | self._reach(start, batch.held[row])
        near[np.arange(len(near)), self._first] = True
        listed = -np.sort(-np.where(near, self._every, NONE), axis=1)[:, : near.sum(axis=1).max()]
        return np.broadcast_to(listed, (len(extra), *listed.shape))

    def _reach(self, point: Floats, held: Bools) -> Bools:
        """Mark the candidates that come near the lowest on the data, (categories, slots)."""
        if (key := point.tobytes() + held.tobytes()) not in self._within_reach:
            problems = self.problems(Batch(point[None], held[None], None))
            sweep = self.sweeper.sweep(problems, settings.LATER_SWEEP)
            near = self.parabolas(problems, sweep).contenders(settings.OUT_OF_REACH, helped=False)
            self._within_reach[key] = near[0]
        return self._within_reach[key].copy()

    def forms_compete(self) -> bool:
        """Say whether any category has a second candidate within reach."""
        near = self._reach(self._fitter.best_values(), self._fitter.fixed)
        return bool(near.sum(axis=1).max() > 1)

    def lowest(self, batch: Batch, own: Minima) -> tuple[Fits, Bools]:
        """Search from the batch's starts, given the fits with the model's `own` forms.

        Also mark the problems in which the quick sweeper failed on some candidate.
        """
        indices = np.tile(list(self._forms.indices.values()), (len(own.values), 1))
        best = Fits(own.values.copy(), own.deviance.copy(), own.converged.copy(), indices)
        failed = np.zeros(len(indices), dtype=bool)
        for piece in self.pieces(len(indices)):
            toys = batch.toys and take(batch.toys, piece)
            part = Fits(*(array[piece] for array in best))
            failed[piece] = self._search(Batch(batch.start[piece], batch.held[piece], toys), part)
            best.update(piece, part)
        return best, failed

    @np.errstate(invalid="ignore")
    def _search(self, batch: Batch, best: Fits) -> Bools:
        sweeper, size = self.sweeper, len(batch.start)
        prune = batch.toys is not None and (size >= settings.MANY_TOYS or not sweeper.is_quick)
        problems = self.problems(batch, self._candidates_for_toys(batch) if prune else None)
        # A fit that failed is the answer unless another is clearly lower.
        level = np.where(best.converged, best.deviance, best.deviance - settings.FAILED_MARGIN)
        level = np.where(np.isnan(level), np.inf, level)
        sweep = sweeper.sweep(problems, settings.FIRST_SWEEP, level + self._penalty)
        failed = sweep.failed.any(axis=(1, 2)) & sweeper.is_quick
        problems, sweep = self._contenders(problems, sweep)
        tried = self._tags_of(self._first[:, None]).sum() + np.zeros((size, 1), dtype=np.int64)
        if not sweeper.is_quick:  # its fit of the model's own forms may do better, or choose more
            tried = np.where(best.converged[:, None] & self._makes_all_choices, tried, -1)
        active = np.arange(size)
        for _ in range(settings.MOST_COMBINATIONS):
            slots, hope = self._next(problems, sweep, tried)
            going = np.flatnonzero(
                (hope - self._penalty < level[active] - settings.LOWER) & ~failed[active]
            )
            if not len(going):
                return failed
            active, slots, tried = active[going], slots[going], tried[going]
            problems, sweep = problems.part(going), sweep.part(going)
            chosen = problems._replace(candidates=in_slots(problems.candidates, slots))
            fits, moved = self.descend(chosen, sweep.slots(slots))
            tried = np.hstack([tried, self._tags_of(chosen.candidates).sum(axis=1)])
            reached = np.where(
                fits.converged, fits.deviance, fits.deviance - settings.FAILED_MARGIN
            )
            lower = reached < level[active] - settings.LOWER
            best.update(active, fits, lower)
            level[active[lower]] = reached[lower]
            if sweeper.is_quick or len(sweep.columns):
                rough = sweep.error.max(axis=(1, 2)) > settings.LATER_SWEEP
                stale = lower & fits.converged & (moved > settings.STALE) | rough & sweeper.is_quick
                if len(again := np.flatnonzero(stale)):
                    moving = (lower & fits.converged)[again, None]
                    problems.points[again] = np.where(
                        moving, fits.points[again], problems.points[again]
                    )
                    failed[active[again]] |= self._sweep_again(problems, sweep, again)
        best.converged[active] = False
        return failed

    @cached_property
    def _makes_all_choices(self) -> bool:
        return set(self._forms.free) <= set(self.sweeper.partition.choices)

    def _sweep_again(self, problems: Problems, sweep: Sweep, which: Ints) -> Bools:
        """Renew some problems' part of a sweep in place, at their points."""
        part = problems._replace(states=sweep.states).part(which)
        fresh = self.sweeper.sweep(part, settings.LATER_SWEEP, moving=sweep.moving)
        sweep.update(which, fresh)
        return fresh.failed.any(axis=(1, 2)) & self.sweeper.is_quick

    def _contenders(self, problems: Problems, sweep: Sweep) -> tuple[Problems, Sweep]:
        """Drop the candidates that cannot be part of the lowest combination."""
        kept = self.parabolas(problems, sweep).contenders()
        slots = np.argsort(~kept, axis=2, kind="stable")[:, :, : max(kept.sum(axis=2).max(), 1)]
        kept, sweep = in_slots(kept, slots), sweep.slots(slots)
        sweep = sweep._replace(
            value=np.where(kept, sweep.value, np.inf),
            score=np.where(kept, sweep.score, np.inf),
            error=sweep.error * kept,
        )
        candidates = np.where(kept, in_slots(problems.candidates, slots), NONE)
        return problems._replace(candidates=candidates, states=sweep.states), sweep

    def _next(self, problems: Problems, sweep: Sweep, tried: Ints) -> tuple[Ints, Floats]:
        """Return the untried combination that may be lowest, and how low it may be."""
        parabolas, each = self.parabolas(problems, sweep), np.arange(len(tried))
        tags = self._tags_of(problems.candidates)
        listed = parabolas.promising()
        predicted = parabolas.of(listed)
        centre = listed[each, :, predicted.deviance.argmin(axis=1)][..., None]
        swaps = parabolas.of_swaps(centre)
        at_centre = in_slots(tags, centre)
        swapped_tags = (at_centre.sum(axis=1, keepdims=True) + tags - at_centre).reshape(
            len(each), -1
        )
        all_tags = np.hstack([in_slots(tags, listed).sum(axis=1), swapped_tags])
        deviance = np.hstack([predicted.deviance, swaps.deviance])
        hope = deviance - np.hstack([predicted.doubt, swaps.doubt])
        hope[(all_tags[..., None] == tried[:, None]).any(axis=2) | ~np.isfinite(deviance)] = np.inf
        # Fitting the one that is expected to be lowest first spares the fits of most others.
        pick = np.where(hope < np.inf, deviance, np.inf).argmin(axis=1)
        count = listed.shape[2]
        slots = np.where(
            (pick < count)[:, None], listed[each, :, np.minimum(pick, count - 1)], centre[..., 0]
        )
        category, slot = np.divmod(pick - count, tags.shape[2])
        is_swap = pick >= count
        slots[each[is_swap], category[is_swap]] = slot[is_swap]
        return slots[..., None], hope.min(axis=1)

    @np.errstate(invalid="ignore")
    def descend(self, problems: Problems, sweep: Sweep) -> tuple[Fits, Floats]:
        """Fit combinations from their sweep at the points. Also return the first step's gain."""
        fitter, size = self._fitter, len(problems.points)
        goal = settings.CONVERGED_GAIN if problems.toys is None else settings.CONVERGED_GAIN_OF_TOYS
        tolerance = goal * settings.CANDIDATE_SHARE
        problems = problems._replace(states=sweep.states).part(active := np.arange(size))
        whole, sweep = problems, sweep.part(active)
        out = Fits(*self._unfitted(problems))
        length, first_gain = np.ones(size), None
        for _ in range(settings.MOST_STEPS):
            slots = np.zeros(problems.candidates.shape, dtype=np.intp)
            deviance, _, step, gain = (
                part[:, 0] for part in self.parabolas(problems, sweep).of(slots)
            )
            first_gain = gain if first_gain is None else first_gain
            trial = self._moved(problems, sweep, step, length)
            exact = (sweep.error <= 2 * tolerance).all(axis=(1, 2))
            done = (gain < goal) & exact & ~sweep.failed.any(axis=(1, 2)) | np.isinf(deviance)
            if len(ended := np.flatnonzero(done)):
                points, indices = self.sweeper.solution(trial.part(ended))
                inside = np.isfinite(deviance[ended]) & ~fitter.model.positive_polynomials.negative(
                    self._own_forms_neutral(points)
                )
                out.update(
                    active[ended], Fits(points, deviance[ended] - self._penalty, inside, indices)
                )
            hopeless = (length < 0.5**settings.MOST_HALVINGS) | sweep.failed.any(axis=(1, 2))
            if not len(going := np.flatnonzero(~done & ~hopeless)):
                break
            active, length, trial = active[going], length[going], trial.part(going)
            problems, sweep = problems.part(going), sweep.part(going)
            fresh = self.sweeper.sweep(trial, tolerance, moving=sweep.moving)
            slack = sweep.error.sum(axis=(1, 2)) + goal
            better = (_total(fresh) < _total(sweep) + slack) & ~fresh.failed.any(axis=(1, 2))
            length = np.where(better, np.minimum(2 * length, 1), length / 2)
            taken = np.flatnonzero(better)
            sweep.update(taken, fresh.part(taken))
            problems.points[taken], problems.states[taken] = (
                trial.points[taken],
                fresh.states[taken],
            )
        left = np.flatnonzero(~out.converged)
        tags = self._tags_of(whole.candidates[left]).sum(axis=(1, 2))
        for alike in (left[tags == tag] for tag in np.unique(tags)):
            out.update(alike, self._fit_as_a_model(whole.part(alike)))
        return out, first_gain  # type: ignore[return-value]

    def _own_forms_neutral(self, points: Floats) -> Floats:
        return np.where(self._fitter.common_parameters, points, self._fitter.model.parameters.start)

    def _unfitted(self, problems: Problems) -> tuple[Floats, Floats, Bools, Ints]:
        size = len(problems.points)
        indices = np.zeros((size, len(self._forms.choices)), dtype=np.intp)
        return problems.points.copy(), np.full(size, np.inf), np.zeros(size, dtype=bool), indices

    def _moved(self, problems: Problems, sweep: Sweep, step: Floats, length: Floats) -> Problems:
        """Return the problems after a share of a Newton step."""
        fitter, points, states = self._fitter, problems.points.copy(), problems.states.copy()
        whole_step = np.hstack([np.ones((len(step), 1)), step]) * length[:, None]
        moves = np.matvec(sweep.moves[:, :, 0], whole_step[:, None])
        points[:, sweep.columns] += whole_step[:, 1:]
        real, count = sweep.local != NONE, sweep.local.shape[1]
        points[:, sweep.local[real]] += moves[:, :, :count][:, real]
        if moves.shape[2] > count:
            states[:, :, 0] += moves[:, :, count:]
        points = np.where(problems.held, problems.points, points.clip(fitter.lower, fitter.upper))
        return problems._replace(points=points, states=states)

    def _fit_as_a_model(self, problem: Problems) -> Fits:
        """Build one combination's model and fit it, where Newton's method has not converged."""
        fitter, (points, indices) = self._fitter, self.sweeper.solution(problem)
        chosen = dict(zip(self._forms.choices, indices[0].tolist(), strict=True))
        model = fitter.model.with_forms(
            {name: chosen[name] for name in self.sweeper.partition.choices}, held=True
        )
        other, known = fitter.for_model(model), fitter.model.parameters.positions
        pairs = [(i, known[name]) for i, name in enumerate(model.parameters.names) if name in known]
        places, sources = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        start, held = (np.tile(row, (len(points), 1)) for row in (other.start, other.fixed))
        start[:, places], held[:, places] = points[:, sources], problem.held[:, sources]
        toys = problem.toys and restricted(problem.toys, fitter.model, model)
        fits, indices = other.search_forms(Batch(start, held, toys))
        points[:, sources] = fits.values[:, places]
        deviance = fits.deviance + model.forms.penalty - fitter.model.forms.penalty
        return Fits(points, deviance, fits.converged, indices)

    def candidates_of(self, combinations: Sequence[Indices]) -> Ints:
        """Return each category's candidate in some combinations, (combinations, categories)."""
        categories = self.sweeper.partition.categories
        return np.array([[one.place_of(indices) for one in categories] for indices in combinations])

    def predicted(self, batch: Batch, combinations: Sequence[Indices]) -> Floats:
        """Return the deviances of some combinations, (problems, combinations), for drawing.

        They come from the parabolas at the starts, and from fits where those are in doubt.
        """
        places = self.candidates_of(combinations).T
        wanted = (self._every[:, :, None] == places[:, None]).any(axis=2)
        out, doubt = np.empty((2, len(batch.start), len(combinations)))
        for piece in self.pieces(len(out), 1 + len(combinations) // self._every.shape[1]):
            listed = np.broadcast_to(
                np.where(wanted, self._every, NONE), (len(piece), *wanted.shape)
            )
            problems = self.problems(Batch(batch.start[piece], batch.held[piece], None), listed)
            sweep = self.sweeper.sweep(problems, settings.LATER_SWEEP)
            slots = np.broadcast_to(places, (len(piece), *places.shape))
            prediction = self.parabolas(problems, sweep).of(slots)
            out[piece], doubt[piece] = prediction.deviance - self._penalty, prediction.doubt
        near = out < out.min(axis=1, keepdims=True) + settings.OUT_OF_REACH
        rough = np.argwhere(near & (doubt > settings.DOUBT_OF_A_CURVE))
        for problem, combination in (rough[piece].T for piece in self.pieces(len(rough))):
            again = Batch(batch.start[problem], batch.held[problem], None)
            fits = self.fitted(again, places.T[combination])
            out[problem, combination] = np.where(fits.converged, fits.deviance, np.inf)
        return out

    def fitted(self, batch: Batch, candidates: Ints) -> Fits:
        """Fit one combination, (problems, categories), for each problem."""
        problems = self.problems(batch, candidates[..., None])
        return self.descend(problems, self.sweeper.sweep(problems, settings.LATER_SWEEP))[0]

    def separate_minima(self, index: int, below: float) -> Fits:
        """Fit the combinations whose minima in a parameter a rise to about `below` may cut off."""
        fitter = self._fitter
        batch = Batch(fitter.best_values()[None], fitter.fixed[None], None)
        problems = self.problems(batch)
        sweep = self.sweeper.sweep(problems, settings.LATER_SWEEP)
        parabolas, level = self.parabolas(problems, sweep), below + self._penalty
        slots = sweep.score.argmin(axis=2)[..., None]
        if index in sweep.columns:
            slots = parabolas.beyond_rises(slots, list(sweep.columns).index(index), level)
        elif len(self._every) == 1:
            slots = np.flatnonzero(parabolas.of_swaps(slots).deviance[0] < level + 1)[None, None]
        else:
            slots = slots[:, :, :0]
        candidates = in_slots(problems.candidates, slots)[0].T
        copies = np.zeros(len(candidates), dtype=np.intp)
        if not len(copies):
            return Fits(*self._unfitted(problems.part(copies)))
        return self.fitted(Batch(batch.start[copies], batch.held[copies], None), candidates)


def _total(sweep: Sweep) -> Floats:
    return sweep.base[0] + sweep.value.sum(axis=(1, 2))
