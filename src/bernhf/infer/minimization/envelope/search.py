"""The search for the lowest combination of forms, in a batch of problems."""

from functools import cached_property

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.infer.minimization.envelope import settings
from bernhf.infer.minimization.envelope.combinations import Combinations, Fits, part_of
from bernhf.infer.minimization.envelope.sweep import NONE, Problems, Sweep, in_slots, marked
from bernhf.infer.minimization.local_fitter import Batch


def _to_beat(fits: Fits) -> Floats:
    """Return the deviance below which another fit replaces these.

    One that failed stays, as a failure, unless the other is clearly lower.
    """
    level = fits.deviance - np.where(fits.converged, settings.LOWER, settings.FAILED_MARGIN)
    return np.where(np.isnan(level), np.inf, level)


class Search(Combinations):
    """Fits the combinations that the parabolas propose, until none is left that could be lower."""

    def lowest(self, batch: Batch, best: Fits) -> Bools:
        """Search from the batch's starts, and overwrite the `best` fits, those of the first forms.

        Mark the problems that a quick sweeper could not do. They need the other one.
        """
        beyond_it = np.zeros(len(batch.start), dtype=bool)
        for piece in self.pieces(len(batch.start)):
            fits = best.part(piece)
            beyond_it[piece] = self._search(part_of(batch, piece), fits)
            best.update(piece, fits)
        return beyond_it

    @np.errstate(invalid="ignore")
    def _search(self, batch: Batch, best: Fits) -> Bools:
        sweeper, active = self.sweeper, np.arange(len(batch.start))
        many = len(active) >= settings.MANY_TOYS or not sweeper.is_quick
        listed = self._for_toys(batch) if batch.toys and many else self.every
        # The first forms need no second fit, unless their own has failed or has left choices open.
        is_final = sweeper.is_quick | best.converged & (
            sweeper.partition.choices == self.forms.free
        )
        tried = np.where(is_final, self.tags(self.first[:, None]).sum(), NONE)[:, None]
        if len(listed) == 1:  # nor are they part of any other combination
            listed = np.where(
                (is_final & best.converged)[:, None, None] & (listed == self.first), NONE, listed
            )
        problems = self.problems(batch, listed)
        sweep = sweeper.sweep(problems, settings.FIRST_SWEEP, _to_beat(best) + self.first_penalty)
        beyond_it = sweep.any_failed & sweeper.is_quick
        problems, sweep = self._contenders(problems, sweep)
        for _ in range(settings.MOST_COMBINATIONS):
            level = _to_beat(best.part(active))
            slots, gain, hopeful = self._proposal(
                problems, sweep, tried, level + self.first_penalty
            )
            if not len(going := np.flatnonzero(hopeful & ~beyond_it[active])):
                return beyond_it
            active, slots, gain, level = active[going], slots[going], gain[going], level[going]
            problems, sweep = problems.part(going), sweep.part(going)
            chosen = problems._replace(candidates=in_slots(problems.candidates, slots))
            tried = np.hstack([tried[going], self.tags(chosen.candidates).sum(axis=1)])
            fits = self.descend(chosen, sweep.slots(slots))
            lower = fits.deviance - settings.FAILED_MARGIN * ~fits.converged < level
            best.update(active[lower], fits.part(lower))

            # The parabolas are renewed if they were rough, or if the best fit has moved away.
            moved = lower & fits.converged & (gain > settings.STALE)
            rough = sweeper.is_quick & (sweep.error.max(axis=(1, 2)) > 2 * settings.LATER_SWEEP)
            if len(again := np.flatnonzero(moved | rough)):
                problems.points[moved] = fits.points[moved]
                fresh = sweeper.sweep(
                    problems._replace(states=sweep.states).part(again), settings.LATER_SWEEP
                )
                sweep.update(again, fresh)
                beyond_it[active[again]] |= fresh.any_failed & sweeper.is_quick
        best.converged[active] = False
        return beyond_it

    def _contenders(self, problems: Problems, sweep: Sweep) -> tuple[Problems, Sweep]:
        """Drop the candidates that cannot be part of the lowest combination."""
        kept = self.parabolas(problems, sweep).contenders()
        slots = np.argsort(~kept, axis=2, kind="stable")[:, :, : max(kept.sum(axis=2).max(), 1)]
        kept, sweep = in_slots(kept, slots), sweep.slots(slots)
        sweep = sweep._replace(
            value=np.where(kept, sweep.value, np.inf),
            score=np.where(kept, sweep.score, np.inf),
            error=sweep.error * kept,
            failed=sweep.failed & kept,
        )
        candidates = np.where(kept, in_slots(problems.candidates, slots), NONE)
        return problems._replace(candidates=candidates, states=sweep.states), sweep

    def _proposal(
        self, problems: Problems, sweep: Sweep, tried: Ints, level: Floats
    ) -> tuple[Ints, Floats, Bools]:
        """Propose the untried combination that is expected lowest, if it may get below a level.

        Return its slots, what it gains by moving from the point, and where there is such a one.
        The choice is among the promising combinations, and each change of one category in the best.
        """
        parabolas, each = self.parabolas(problems, sweep), np.arange(len(tried))
        tags, listed = self.tags(problems.candidates), parabolas.promising()
        of_listed = parabolas.of(listed)
        centre = listed[each, :, of_listed.deviance.argmin(axis=1)][..., None]
        deviance, doubt, _, gain = map(
            np.hstack, zip(of_listed, parabolas.of_swaps(centre), strict=True)
        )
        at_centre = in_slots(tags, centre)
        swapped = at_centre.sum(axis=1, keepdims=True) + tags - at_centre
        sums = np.hstack([in_slots(tags, listed).sum(axis=1), swapped.reshape(len(each), -1)])
        hopeful = (deviance - doubt < level[:, None]) & (sums[..., None] != tried[:, None]).all(
            axis=2
        )
        pick = np.where(hopeful, deviance, np.inf).argmin(axis=1)

        slots, is_swap = centre[..., 0].copy(), pick >= listed.shape[2]
        slots[~is_swap] = listed[each[~is_swap], :, pick[~is_swap]]
        category, slot = np.divmod(pick[is_swap] - listed.shape[2], tags.shape[2])
        slots[each[is_swap], category] = slot
        return slots[..., None], gain[each, pick], hopeful.any(axis=1)

    def _for_toys(self, batch: Batch) -> Ints:
        """List the candidates within reach on the data: at their fit, or at the held extremes."""
        best, extra = self.fitter.best_values(), batch.held & ~self.fitter.fixed
        held_values = np.where(extra, batch.start, 0)[:, extra.any(axis=0)]
        near = self._within_reach(best, self.fitter.fixed) | (self.every == self.first[:, None])
        for row in {*held_values.argmin(axis=0), *held_values.argmax(axis=0)}:
            near |= self._within_reach(
                np.where(extra[row], batch.start[row], best), batch.held[row]
            )
        return -np.sort(-np.where(near, self.every, NONE), axis=1)[:, : near.sum(axis=1).max()]

    def _within_reach(self, point: Floats, held: Bools) -> Bools:
        """Mark the candidates that come near the lowest on the data, (categories, slots)."""
        if (key := point.tobytes() + held.tobytes()) not in self._reaches:
            problems = self.problems(Batch(point[None], held[None], None))
            parabolas = self.parabolas(problems, self.sweeper.sweep(problems, settings.FIRST_SWEEP))
            self._reaches[key] = parabolas.contenders(settings.OUT_OF_REACH, helped=False)[0]
        return self._reaches[key]

    @cached_property
    def _reaches(self) -> dict[bytes, Bools]:
        return {}

    def forms_compete(self) -> bool:
        """Say whether any category has a second candidate within reach."""
        near = self._within_reach(self.fitter.best_values(), self.fitter.fixed)
        return bool(near.sum(axis=1).max() > 1)

    def separate_minima(self, index: int, below: float) -> Fits:
        """Fit the combinations whose minima in a parameter a rise to about `below` may cut off."""
        batch = Batch(self.fitter.best_values()[None], self.fitter.fixed[None], None)
        problems, level = self.problems(batch), below + self.first_penalty
        sweep = self.sweeper.sweep(problems, settings.LATER_SWEEP)
        parabolas, slots = self.parabolas(problems, sweep), sweep.score.argmin(axis=2)[..., None]
        if index in sweep.columns and len(self.every) > 1:
            slots = parabolas.beyond_rises(slots, list(sweep.columns).index(index), level)
        else:  # the parameter is one category's, whose changes alone can move it far
            acts = [
                marked(self.fitter.model, one.names)[index]
                for one in self.sweeper.partition.categories
            ]
            category = int(np.argmax(acts))
            swaps = parabolas.of_swaps(slots).deviance.reshape(self.every.shape)[category]
            near = np.flatnonzero(swaps < level + settings.NEAR_A_LEVEL)
            slots = slots.repeat(len(near), axis=2)
            slots[0, category] = near
        candidates = in_slots(problems.candidates, slots)[0].T
        return self.fit(part_of(batch, np.zeros(len(candidates), dtype=np.intp)), candidates)
