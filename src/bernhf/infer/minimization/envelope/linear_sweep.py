"""A sweep of linear candidates: one evaluation of the model, and one batch of small fits.

The rest of each bin's yield is the model's less that of its own forms. A category's other
parameters, such as its signal's resolution, are held in those fits and follow by a Newton step.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.infer.minimization.envelope import settings
from bernhf.infer.minimization.envelope.categories import Partition, partition
from bernhf.infer.minimization.envelope.linear_fits import Candidates, LinearFits, fit_linear
from bernhf.infer.minimization.envelope.linear_forms import LinearForms, linear_forms
from bernhf.infer.minimization.envelope.parabolas import RIDGE, Room, lowest_points
from bernhf.infer.minimization.envelope.searcher import Searcher
from bernhf.infer.minimization.envelope.sweep import NONE, Problems, Sweep, every_candidate, marked
from bernhf.linalg.scatter import diagonal
from bernhf.model.forms import Forms
from bernhf.model.linear_response import ConstraintTerms, constraint_terms, yields_and_slopes
from bernhf.spec.editing.parameters import set_name

#: The rest is a difference of two yields. Below this share of them it is round-off.
_ROUND_OFF = 1e-12


class LinearSweeper:
    """See `Sweeper`. A state is a candidate's coefficients, in its orthonormal basis."""

    is_quick = True

    def __init__(
        self, fitter: Searcher, forms: Forms, partition: Partition, linear: LinearForms
    ) -> None:
        self._fitter, self._forms, self.partition, self._linear = fitter, forms, partition, linear
        model, categories = fitter.model, partition.categories
        self._coefficients = marked(model, linear.coefficients)
        # With one category, nothing is gained by eliminating its parameters first.
        shared = partition.shared if len(categories) > 1 else categories[0].names
        self._shared = marked(model, shared - linear.coefficients)
        others = shared | linear.coefficients
        self._local = [np.flatnonzero(marked(model, one.names - others)) for one in categories]
        places = [category.place_of(forms.indices) for category in categories]
        self._own_yields = linear.start_yields[np.arange(len(places)), places]

    @property
    def size(self) -> int:
        """See `Sweeper`."""
        categories, candidates, width = self._linear.starts.shape
        columns = int(self._shared.sum()) + max(map(len, self._local)) + 1
        return categories * columns * (candidates * (columns + width) + self._linear.rows.shape[1])

    @cached_property
    def starts(self) -> Floats:
        """See `Sweeper`."""
        points, stated = self._fitter.start[None], self._linear.starts
        candidates = every_candidate(self.partition)[None]
        held, none = np.ones(points.shape, dtype=bool), np.empty(0, dtype=np.intp)
        problems = Problems(points, held, None, candidates, stated[None], none)
        fits = self.sweep(problems, settings.FIRST_SWEEP)
        return np.where(
            (np.isfinite(fits.value) & ~fits.failed)[0, ..., None], fits.states[0], stated
        )

    def _columns(self, moving: Bools) -> tuple[Ints, Ints, Floats]:
        """Return the shared and each category's parameters that move, and their directions.

        One direction moves one parameter in every category, since none reaches another's bins.
        """
        columns = np.flatnonzero(self._shared & moving)
        lists = [members[moving[members]] for members in self._local]
        local = np.full((len(lists), max(map(len, lists))), NONE)
        directions = np.zeros((len(columns) + local.shape[1], len(moving)))
        directions[np.arange(len(columns)), columns] = 1
        for c, members in enumerate(lists):
            local[c, : len(members)] = members
            directions[len(columns) + np.arange(len(members)), members] = 1
        return columns, local, directions

    @np.errstate(all="ignore")
    def sweep(self, problems: Problems, tolerance: float, ceiling: Floats | None = None) -> Sweep:
        """See `Sweeper`."""
        model, data = self._fitter.model, problems.toys or self._fitter.data
        points = np.where(self._coefficients, model.parameters.start, problems.points)
        columns, local, directions = self._columns(
            np.isin(np.arange(points.shape[1]), problems.moving)
        )
        yields, slopes = yields_and_slopes(model, points, directions)
        fits = self._fit(problems, yields, slopes, data.counts, tolerance)
        terms = constraint_terms(model, points, data, ~self._coefficients)
        size = len(columns)

        moves, gain = self._eliminate(problems, local, fits, terms)
        border = fits.hessian[..., size:, :size]
        follow = fits.follow[..., size:] @ moves
        follow[..., 1:] += fits.follow[..., :size]

        failed = np.isnan(fits.deviance)
        penalties = np.zeros(self._linear.widths.shape)
        for c, category in enumerate(self.partition.categories):
            penalties[c, : len(category.penalties)] = category.penalties
        categories = np.arange(len(penalties))[:, None]
        value = np.where(failed, np.inf, fits.deviance) + penalties[categories, problems.candidates]
        return Sweep(
            value=value,
            score=value - gain,
            error=fits.error,
            failed=failed,
            gradient=fits.gradient[..., :size] + np.vecmat(moves[..., 0], border),
            hessian=fits.hessian[..., :size, :size] + border.mT @ moves[..., 1:],
            states=fits.beta,
            moves=np.concatenate([moves, follow], axis=-2),
            base=terms.parabola(columns),
            columns=columns,
            local=local,
        )

    def _eliminate(
        self, problems: Problems, local: Ints, fits: LinearFits, terms: ConstraintTerms
    ) -> tuple[Floats, Floats]:
        """Return the `moves` of each category's other parameters, and what they gain."""
        size, shape = fits.gradient.shape[-1] - local.shape[1], fits.deviance.shape
        if not local.shape[1]:
            return np.zeros((*shape, 0, 1 + size)), np.zeros(shape)
        room = Room.of(self._fitter, problems, local)
        slope = fits.gradient[..., size:] + terms.gradient[:, local][:, :, None]
        block = fits.hessian[..., size:, size:].copy()
        diagonal(block)[...] += terms.curvature[:, local][:, :, None]
        step, gain = lowest_points(slope, block, room)
        free = (step > room.down[:, :, None]) & (step < room.up[:, :, None])
        block = np.where(free[..., None] & free[..., None, :], block, 0)
        diagonal(block)[...] += RIDGE * (np.abs(diagonal(block)) + room.scale[:, None] ** -2)
        follow = -np.linalg.solve(block, fits.hessian[..., size:, :size] * free[..., None])
        return np.concatenate([step[..., None], follow], axis=-1), gain

    def _fit(
        self, problems: Problems, yields: Floats, slopes: Floats, counts: Floats, tolerance: float
    ) -> LinearFits:
        """Fit every slot."""
        linear, shape, size = self._linear, problems.candidates.shape, slopes.shape[1]

        def by_category(array: Floats, padding: float) -> Floats:
            beyond = np.full((*array.shape[:-1], 1), padding)
            return np.concatenate([array, beyond], axis=-1)[..., linear.rows]

        # A masked bin has one count and a yield of 1, which add nothing.
        rest = by_category(yields, 1) - self._own_yields
        rest[np.abs(rest) < _ROUND_OFF * np.abs(self._own_yields) + 1e-70] = 0
        slopes, counts = by_category(slopes, 0).swapaxes(1, 2), by_category(counts, 1)
        width = problems.states.shape[-1]
        out = LinearFits(
            beta=problems.states.copy(),
            deviance=np.full(shape, np.inf),
            error=np.zeros(shape),
            gradient=np.zeros((*shape, size)),
            hessian=np.zeros((*shape, size, size)),
            follow=np.zeros((*shape, width, size)),
        )
        slots = np.nonzero(problems.candidates != NONE)
        chosen = slots[1], problems.candidates[slots]
        step = max(1, settings.NUMBERS_IN_LINEAR_FITS // (rest.shape[2] * max(width, size, 4)))
        for piece, (own_c, k) in self._batches(*chosen, step):
            p, c, slot = (index[piece] for index in slots)
            used = slice(linear.widths[own_c, k].max())
            template, offset, design, positive, level, neutral = linear.arrays
            fits = fit_linear(
                Candidates(
                    *(template[own_c, k], offset[own_c, k], design[own_c, k, used]),
                    *(positive[own_c, k], level[own_c, k, used], neutral[own_c, k, used]),
                ),
                problems.states[p, c, slot, used],
                exponential=bool(linear.exponential[own_c[0], k[0]]),
                rest=rest[p, c],
                slopes=slopes[p, c],
                counts=counts[p % len(counts), c],
                tolerance=tolerance,
            )
            out.beta[p, c, slot, used], out.follow[p, c, slot, used] = fits.beta, fits.follow
            for whole, part in zip(out[1:5], fits[1:5], strict=True):
                whole[p, c, slot] = part
        return out

    def _batches(self, c: Ints, k: Ints, step: int) -> Iterator[tuple[Ints, tuple[Ints, Ints]]]:
        """Yield the fits of each batch, and their categories and candidates.

        A candidate with many fits has batches of its own, and is named once. The others share
        batches by their kind, in the order of their numbers of coefficients.
        """
        widths, tags = self._linear.widths[c, k], c * self._linear.widths.shape[1] + k
        alone = np.bincount(tags)[tags] >= settings.FITS_OF_ONE_CANDIDATE
        groups = np.where(alone, 4 + tags, 2 * self._linear.exponential[c, k] + (widths == 0))
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            members = members[np.argsort(widths[members], kind="stable")]
            for piece in (members[first : first + step] for first in range(0, len(members), step)):
                named = piece[:1] if alone[piece[0]] else piece
                yield piece, (c[named], k[named])

    def solution(self, problems: Problems) -> tuple[Floats, Ints]:
        """See `Sweeper`."""
        names = list(self._forms.choices)
        indices = np.tile(list(self._forms.indices.values()), (len(problems.points), 1))
        for c, category in enumerate(self.partition.categories):
            made = [names.index(name) for name in category.candidates[0]]
            table = np.array([list(candidate.values()) for candidate in category.candidates])
            indices[:, made] = table[problems.candidates[:, c, 0]]
        return problems.points, indices


def linear_sweeper(fitter: Searcher, forms: Forms) -> LinearSweeper | None:
    """Return the quick sweeper, if it applies. Related fitters share its arrays."""
    if fitter.settings.backend != "newton":
        return None
    categories = partition(fitter.model, forms, one_remainder=False)
    if (key := ("linear", id(categories))) not in forms.prepared:
        forms.prepared[key] = linear_forms(fitter.model, forms, categories)
    linear, stated = forms.prepared[key], map(set_name, fitter.settings.fixed or {})
    if linear is None or not linear.coefficients.isdisjoint(stated):
        return None
    return LinearSweeper(fitter, forms, categories, linear)
