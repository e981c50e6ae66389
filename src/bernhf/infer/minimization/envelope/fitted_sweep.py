"""A sweep of any forms: each candidate is a model of its category's channels, with its fitter."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import InputError
from bernhf.infer.minimization.envelope import settings
from bernhf.infer.minimization.envelope.categories import Category, partition
from bernhf.infer.minimization.envelope.combinations import part_of
from bernhf.infer.minimization.envelope.searcher import Searcher, common_places
from bernhf.infer.minimization.envelope.sweep import Problems, Sweep, marked
from bernhf.infer.minimization.local_fitter import Batch
from bernhf.linalg.arrowhead import factorise
from bernhf.linalg.scatter import diagonal
from bernhf.model import Model
from bernhf.model.forms import Forms
from bernhf.model.linear_response import constraint_terms
from bernhf.model.model import restricted
from bernhf.model.sample_yields import turning_parameters
from bernhf.spec import Workspace
from bernhf.spec.editing.parameters import set_name


def category_workspace(model: Model, category: Category) -> Workspace:
    """Return the workspace of one category's channels, with the model's measurement alone."""
    workspace, wanted = model.workspace, {channel["name"] for channel in category.channels}
    if len(wanted) == len(workspace["channels"]):
        return workspace
    measurement = workspace.measurement(model.measurement)
    stated = measurement["config"]["parameters"]
    kept = [s for s in stated if not category.names.isdisjoint([s["name"], set_name(s["name"])])]
    config = {"poi": measurement["config"]["poi"], "parameters": kept}
    parts = {
        "channels": category.channels,
        "observations": [seen for seen in workspace["observations"] if seen["name"] in wanted],
        "measurements": [{**measurement, "config": config}],
    }
    try:
        return Workspace({**workspace, **parts})
    except InputError:  # an expression names a modifier of another channel, which pruning settles
        others = [c["name"] for c in workspace["channels"] if c["name"] not in wanted]
        return workspace.prune(channels=others, background_only=True)


class _Member(NamedTuple):
    """A candidate's `fitter`, whose parameters at `places` are the whole model's at `sources`.

    `shared` marks the fitter's shared parameters. Of those at `places`, the `common` ones start
    where the whole model has them.
    """

    fitter: Searcher
    places: Ints
    sources: Ints
    shared: Bools
    common: Bools


class _HeldFit(NamedTuple):
    """A fit with one parameter held some `way` from the free fit."""

    way: float
    deviance: float
    state: Floats


class _EarlierFits:
    """What the fits to the data of a model's only category say of later ones.

    Each candidate has its free fit: a point of the whole model, a state, and a penalised deviance.
    No fit inside the bounds is below that. And a profile that has one minimum rises from it, so a
    fit with one parameter held is no lower than those held nearer to the free fit.
    """

    def __init__(self, fitter: Searcher, points: Floats, states: Floats, deviances: Floats) -> None:
        self._fitter, self._points, self._states, self._deviances = (
            fitter,
            points,
            states,
            deviances,
        )
        self._one_minimum = not (fitter.signal_shape() or turning_parameters(fitter.model))
        self._held: dict[tuple[int, int], list[_HeldFit]] = defaultdict(list)

    def _ways(self, k: int, batch: Batch) -> Iterator[tuple[int, float, list[_HeldFit]]]:
        """Yield each problem that holds one parameter, its way, and the earlier fits like it."""
        extra = batch.held & ~self._fitter.fixed
        for row in np.flatnonzero((extra.sum(axis=1) == 1) & self._one_minimum).tolist():
            index = int(extra[row].argmax())
            yield row, batch.start[row, index] - self._points[k, index], self._held[k, index]

    def floors(self, k: int, batch: Batch) -> Floats:
        """Return a lower limit on one candidate's penalised deviance in each problem."""
        fitter, floors = self._fitter, np.full(len(batch.start), self._deviances[k])
        for row, way, earlier in self._ways(k, batch):
            nearer = (fit.deviance for fit in earlier if way * fit.way >= fit.way**2 > 0)
            floors[row] = max([floors[row], *nearer])
        inside = (batch.start >= fitter.lower) & (batch.start <= fitter.upper) | fitter.fixed
        return np.where(inside.all(axis=1), floors, -np.inf)

    def is_the_free_fit(self, k: int, batch: Batch) -> bool:
        """Say whether all problems just ask for a candidate's free fit again."""
        known = self._one_minimum and np.isfinite(self._deviances[k])
        return bool(known and (batch.held == self._fitter.fixed).all())

    def starts(self, k: int, batch: Batch) -> Floats | None:
        """Return states that are drawn from the nearest earlier fits, if all problems have some."""
        starts = []
        for _, way, earlier in self._ways(k, batch):
            if same_side := [fit for fit in earlier if way * fit.way > way**2 / 2]:
                fit = min(same_side, key=lambda fit: abs(fit.way - way))
                starts.append(self._states[k] + (fit.state - self._states[k]) * way / fit.way)
        return np.array(starts) if len(starts) == len(batch.start) else None

    def add(self, k: int, batch: Batch, deviances: Floats, states: Floats) -> None:
        """Remember some fits that converged. One that is below the free fit discredits that."""
        if (deviances < self._deviances[k] - settings.SAME_MINIMUM).any():
            self._deviances[k] = -np.inf
        for row, way, earlier in self._ways(k, batch) if np.isfinite(self._deviances[k]) else ():
            earlier.append(_HeldFit(way, deviances[row], states[row]))
            del earlier[: -settings.REMEMBERED_FITS]


class FittedSweeper:
    """See `Sweeper`. A state is a candidate's parameters, and last the index of every choice."""

    is_quick = False

    def __init__(self, fitter: Searcher, forms: Forms) -> None:
        self._fitter, self._forms = fitter, forms
        self.partition = partition(fitter.model, forms, one_remainder=True)
        self._shared = marked(fitter.model, self.partition.shared)
        self._choices = list(forms.choices)
        self._settled = {*self.partition.choices, *self.partition.settled}
        self._members = [
            [self._member(c, k) for k in range(len(category.candidates))]
            for c, category in enumerate(self.partition.categories)
        ]
        members = [member for members in self._members for member in members]
        self._width = max(len(member.fitter.start) for member in members)

    def _model(self, c: int, k: int) -> Model:
        """Return a candidate's model. Related fitters use the same."""
        whole, category, prepared = (
            self._fitter.model,
            self.partition.categories[c],
            self._forms.prepared,
        )
        channels = tuple(channel["name"] for channel in category.channels)
        if ("workspace", channels) not in prepared:
            prepared["workspace", channels] = category_workspace(whole, category)
        workspace = prepared["workspace", channels]
        forms = self._forms.at(category.candidates[k], held=True)
        if workspace is not whole.workspace:
            forms = forms.carried_to(workspace, whole.measurement)
        key = ("model", channels, whole.masks, forms.held, *forms.indices.values())
        if key not in prepared:
            prepared[key] = Model(workspace, whole.measurement, masks=whole.masks, forms=forms)
        return prepared[key]

    def _member(self, c: int, k: int) -> _Member:
        whole, model = self._fitter.model, self._model(c, k)
        places, sources = common_places(model, whole)
        common = marked(model, self.partition.common)[places]
        common |= self.partition.categories[c].place_of(self._forms.indices) == k
        shared = marked(model, self.partition.shared)
        return _Member(self._fitter.for_model(model), places, sources, shared, common)

    @property
    def size(self) -> int:
        """See `Sweeper`."""
        slots = len(self._members) * max(map(len, self._members))
        return slots * (int(self._shared.sum()) ** 2 + 3 * self._width)

    @cached_property
    def _data_fits(self) -> tuple[Floats, Floats]:
        """Each candidate's state as it fits the data, and its deviance if that converged."""
        shape = len(self._members), max(map(len, self._members))
        states = np.zeros((*shape, self._width + len(self._choices)))
        floors = np.full(shape, -np.inf)
        whole = self._fitter
        batch = Batch(whole.start[None], whole.fixed[None], None)
        for c, members in enumerate(self._members):
            for k, member in enumerate(members):
                states[c, k, : len(member.shared)] = member.fitter.start
                deviance, converged, fitted = self._fit(member, batch, states[c, k][None].copy())
                if converged[0]:
                    states[c, k] = fitted[0]
                    floors[c, k] = deviance[0] + self.partition.categories[c].penalties[k]
        return states, floors

    @cached_property
    def _earlier(self) -> _EarlierFits:
        """For a model that is one category."""
        states, deviances = self._data_fits
        free = np.tile(self._fitter.start, (len(self._members[0]), 1))
        for point, state, member in zip(free, states[0], self._members[0], strict=True):
            point[member.sources] = state[member.places]
        return _EarlierFits(self._fitter, free, states[0], deviances[0])

    @property
    def starts(self) -> Floats:
        """See `Sweeper`."""
        return self._data_fits[0]

    def sweep(self, problems: Problems, tolerance: float, ceiling: Floats | None = None) -> Sweep:
        """See `Sweeper`."""
        whole, (points, held, toys, candidates, states, moving) = self._fitter, problems
        columns, shape = moving[self._shared[moving]], candidates.shape
        value, failed, size = np.full(shape, np.inf), np.zeros(shape, dtype=bool), len(columns)
        gradient, hessian = np.zeros((*shape, size)), np.zeros((*shape, size, size))
        states, floors, every = states.copy(), self._data_fits[1], Batch(points, held, toys)
        earlier = self._earlier if toys is None and len(self._members) == 1 else None
        limit = np.full(len(points), np.inf) if ceiling is None else ceiling.copy()
        for c, members in enumerate(self._members):
            for k in np.argsort(floors[c, : len(members)], kind="stable").tolist():
                wanted, member = candidates[:, c] == k, members[k]
                if earlier:
                    wanted &= (earlier.floors(k, every) < limit)[:, None]
                if not wanted.any():
                    continue
                which, slot = np.nonzero(wanted)
                at, batch = (which, c, slot), part_of(every, which)
                if earlier and earlier.is_the_free_fit(k, batch):
                    value[at], states[at] = floors[c, k], self.starts[c, k]
                    continue
                near = earlier.starts(k, batch) if earlier else None
                deviance, converged, states[at] = self._fit(
                    member, batch, states[at] if near is None else near, warm=near is not None
                )
                value[at] = deviance + self.partition.categories[c].penalties[k]
                failed[at] = ~converged & np.isfinite(deviance)
                if earlier:
                    good = np.flatnonzero(converged)
                    earlier.add(k, part_of(batch, good), value[at][good], states[at][good])
                    if ceiling is not None:
                        limit[which[good]] = np.minimum(limit[which], value[at])[good]
                if member.shared.any():
                    fitted = states[at][:, : len(member.shared)]
                    terms = _without_shared_constraints(
                        member, fitted, self._seen(member, batch), columns
                    )
                    shared_terms, gradient[at], hessian[at] = map(np.nan_to_num, terms)
                    value[at] -= shared_terms
                    gradient[at] *= np.isfinite(deviance)[:, None]
                    hessian[at] *= np.isfinite(deviance)[:, None, None]
        constraints = constraint_terms(whole.model, points, toys or whole.data, self._shared)
        return Sweep(
            value=value,
            score=value.copy(),
            error=settings.FAILED_MARGIN * failed,
            failed=failed,
            gradient=gradient,
            hessian=hessian,
            states=states,
            moves=np.zeros((*shape, 0, 1 + size)),
            base=constraints.parabola(columns),
            columns=columns,
            local=np.zeros((shape[1], 0), dtype=np.intp),
        )

    def _seen(self, member: _Member, batch: Batch) -> Batch:
        """Return problems of the whole model with a candidate's share of any toys."""
        models = self._fitter.model, member.fitter.model
        return batch._replace(toys=batch.toys and restricted(batch.toys, *models))

    def _fit(
        self, member: _Member, batch: Batch, states: Floats, *, warm: bool = False
    ) -> tuple[Floats, Bools, Floats]:
        """Fit a candidate to problems of the whole model. Return deviances, success and states.

        Unless the states are `warm`, the common parameters start where the whole model has them.
        """
        fitter, places, sources, shared, common = member
        start, held = states[:, : len(shared)], _held(member, batch.held)
        given = held[:, places] | (common & (not warm))
        start[:, places] = np.where(given, batch.start[:, sources], start[:, places])
        minima, indices = fitter.search_forms(
            Batch(start, held, self._seen(member, batch).toys), warm
        )
        forms = fitter.model.forms
        states[:, : len(shared)] = np.where(np.isfinite(minima.values), minima.values, start)
        states[:, [self._width + self._choices.index(name) for name in forms.choices]] = indices
        # The candidate's fitter makes any other choice, and counts from the penalty that it has.
        return minima.deviance + forms.penalty_without(self._settled), minima.converged, states

    def solution(self, problems: Problems) -> tuple[Floats, Ints]:
        """See `Sweeper`."""
        points, states = problems.points.copy(), problems.states[:, :, 0]
        indices = np.tile([self._forms.indices[name] for name in self._choices], (len(points), 1))
        for c, members in enumerate(self._members):
            for k in np.unique(chosen := problems.candidates[:, c, 0]):
                fitter, places, sources, shared, _ = members[k]
                which = np.flatnonzero(chosen == k)[:, None]
                local = ~shared[places]
                points[which, sources[local]] = states[which, c, places[local]]
                made = np.array([*map(self._choices.index, fitter.model.forms.choices)], np.intp)
                indices[which, made] = states[which, c, self._width + made]
        return points, indices


def _held(member: _Member, held: Bools) -> Bools:
    """Return what a candidate holds, given what the whole model does."""
    marks = np.tile(member.fitter.fixed | member.shared, (len(held), 1))
    marks[:, member.places] |= held[:, member.sources]
    return marks


@np.errstate(all="ignore")
def _without_shared_constraints(
    member: _Member, values: Floats, batch: Batch, columns: Ints
) -> tuple[Floats, Floats, Floats]:
    """Return the shared constraints' deviance, and the derivatives of the rest of the profile.

    At a fit the profile's gradient is the likelihood's. Its Hessian is the inverse of the shared
    parameters' covariance, which exists once they are given a stiffness that is taken off again.
    """
    fitter, places, sources, shared, _ = member
    model, data = fitter.model, batch.toys or fitter.data
    terms = constraint_terms(model, values, data, shared)
    gradient = np.zeros((len(values), len(columns)))
    hessian = np.zeros((*gradient.shape, len(columns)))
    _, here, there = np.intersect1d(sources, columns, return_indices=True)
    if not len(moving := places[here]):
        return terms.deviance, gradient, hessian
    gradient[:, there] = (model.gradients(values, data) - terms.gradient)[:, moving]
    still = _held(member, batch.held)
    unmixed = still.any(axis=0) & (~shared | (np.array(model.parameters.kinds) == "bernstein"))
    matrix = fitter.backend.curvature(values, data, unmixed, hold_edges=True).matrix
    still[:, moving] = False
    size = np.abs(matrix.diagonal()) + 1e-9 / model.parameters.scale**2
    stiffness = size * np.where(shared, len(moving), 1e-10)
    factor = factorise(matrix, held=still, ridge=stiffness)
    units = np.eye(len(shared))[moving][:, None].repeat(len(values), axis=1)
    covariance = np.stack([factor.solve(unit)[:, moving] for unit in units], axis=1)
    usable = factor.ok & np.isfinite(covariance).all(axis=(1, 2))
    profiled = np.linalg.inv(np.where(usable[:, None, None], covariance, np.eye(len(moving))))
    diagonal(profiled)[...] -= stiffness[:, moving] + terms.curvature[:, moving] / 2
    profiled[~usable] = size[~usable][:, moving, None] * np.eye(len(moving))
    hessian[:, there[:, None], there] = 2 * profiled
    return terms.deviance, gradient, hessian
