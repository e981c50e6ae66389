"""The lowest combination of one candidate for each category, without trying them all.

With the parameters that categories share held, the likelihood is a product, so each category
chooses by itself. A joint fit of that combination then moves the shared parameters, and the two
steps alternate. Neither can raise -2 ln L, and a round costs one fit for each candidate.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.infer.envelopes.envelope_profile import settled
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model import Data, Model
from bernhf.model.model import restricted

#: The place of the chosen candidate in each category's list.
Choice = tuple[int, ...]

_MOST_ROUNDS = 20
#: Held systematics favour the candidate that they were fitted with. So a few changes of one
#: category, which lose by less than this in -2 ln L, are given a joint fit too.
_MOST_SWAPS, _SWAP_REACH = 6, 3.0
_LOWER = 1e-6  # a smaller gain is rounding


class Candidate(NamedTuple):
    """A model of one category's channels, and what it adds to the deviance."""

    name: str
    fitter: Fitter
    penalty: float


class Lowest(NamedTuple):
    """For each problem: a `choice` by category, the `shared` values and the penalised `deviance`.

    That is infinite if the data are impossible, and NaN if a fit failed.
    """

    choice: Ints
    shared: Floats
    deviance: Floats

    def improve(self, which: Ints, other: "Lowest") -> Ints:
        """Overwrite those of the problems `which` that another does better. Return them."""
        better = other.deviance < self.deviance[which] - _LOWER
        for whole, part in zip(self, other, strict=True):
            whole[which[better]] = part[better]
        return which[better]


class Sweep(NamedTuple):
    """Each category's fits: penalised `scores`, (candidates, problems), and `values` for each."""

    scores: list[Floats]
    values: list[list[Floats]]


@dataclass(frozen=True)
class Choices:
    """The `candidates` of each category, and `join`, which gives the fitter of a combination.

    `whole` is any model of all channels. `shared` names the parameters that act beyond one
    category, the profiled one first. The categories are `additive` if their deviances sum to the
    whole. `edits` are applied to each combination's fitter, as they have been to the others.
    """

    whole: Fitter
    candidates: list[list[Candidate]]
    join: Callable[[Choice], Fitter]
    shared: list[str]
    additive: bool
    edits: tuple[Callable[[Fitter], Fitter], ...] = ()
    _joint: dict[Choice, Fitter] = field(default_factory=dict, init=False, repr=False)

    def edited(self, edit: Callable[[Fitter], Fitter]) -> "Choices":
        """Return the choices with a change to every fitter."""
        candidates = [[c._replace(fitter=edit(c.fitter)) for c in own] for own in self.candidates]
        return replace(
            self, whole=edit(self.whole), candidates=candidates, edits=(*self.edits, edit)
        )

    def joint(self, choice: Choice) -> Fitter:
        """Return the fitter of a combination."""
        if choice not in self._joint:
            fitter = self.join(choice)
            for edit in self.edits:
                fitter = edit(fitter)
            self._joint[choice] = fitter
        return self._joint[choice]

    def chosen(self, choice: Choice) -> list[Candidate]:
        """Return the candidates of a combination."""
        return [own[k] for own, k in zip(self.candidates, choice, strict=True)]

    def shared_values(self, model: Model, points: Any) -> Any:
        """Pick the shared parameters out of points of a whole model."""
        return points[..., [model.parameters.positions[name] for name in self.shared]]

    def name(self, choice: Choice) -> str:
        """Return the name of a combination."""
        return "; ".join(part.name for part in self.chosen(choice))

    def sweep(
        self,
        shared: Floats,
        live: Sequence[Sequence[int]] | None = None,
        toys: Data | None = None,
        source: Model | None = None,
    ) -> Sweep:
        """Fit the `live` candidates, by default all, with the shared parameters held.

        Each row of `shared` is for the data, or for one of the `toys` of a `source` model.
        """
        found = Sweep([], [])
        for c, own in enumerate(self.candidates):
            scores, values = np.full((len(own), len(shared)), np.inf), [np.empty(0)] * len(own)
            for k in range(len(own)) if live is None else live[c]:
                fitter = own[k].fitter
                places = fitter.model.parameters.positions
                columns = zip(self.shared, shared.T, strict=True)
                hold = {places[name]: column for name, column in columns if name in places}
                seen = restricted(toys, source, fitter.model) if toys and source else None
                fits = fitter.search(np.tile(fitter.start, (len(shared), 1)), hold, toys=seen)
                scores[k], values[k] = settled(fits) + own[k].penalty, fits.values
            found.scores.append(scores)
            found.values.append(values)
        return found

    def _fit(self, choice: Ints, shared: Floats, sweep: Sweep, rows: Ints) -> Lowest:
        """Fit a combination for each of the `rows` of a sweep. Those alike share a batch."""
        found = Lowest(choice, shared.copy(), np.full(len(rows), np.inf))
        for combination in np.unique(choice, axis=0):
            alike = np.flatnonzero((choice == combination).all(axis=1))
            key = tuple(combination.tolist())
            fitter, parts = self.joint(key), self.chosen(key)
            places = fitter.model.parameters.positions
            start = np.tile(fitter.start, (len(alike), 1))
            for part, values, k in zip(parts, sweep.values, key, strict=True):
                own = [places[name] for name in part.fitter.model.parameters.names]
                start[:, own] = values[k][rows[alike]]
            start[:, [places[name] for name in self.shared]] = shared[alike]
            fits = fitter.search(start, {places[self.shared[0]]: shared[alike, 0]})
            found.shared[alike] = self.shared_values(fitter.model, fits.values)
            found.deviance[alike] = settled(fits) + sum(part.penalty for part in parts)
        return found

    @property
    def _is_a_sum(self) -> bool:
        """Whether the categories' own fits are the joint fit, as nothing shared is free."""
        fixed = self.shared_values(self.whole.model, self.whole.fixed)
        return self.additive and bool(fixed[1:].all())

    def lowest(self, shared: Floats) -> Lowest:
        """Alternate from each row of shared values, of which the first stays put."""
        size, n_categories = len(shared), len(self.candidates)
        found = Lowest(np.full((size, n_categories), -1), shared.copy(), np.full(size, np.inf))
        active = np.arange(size)
        for _ in range(_MOST_ROUNDS):
            sweep = self.sweep(found.shared[active])
            # NaN is the least, so a candidate that failed is chosen, and its failure is seen.
            choice = np.column_stack([scores.argmin(axis=0) for scores in sweep.scores])
            if self._is_a_sum:
                return Lowest(choice, shared, np.sum([s.min(axis=0) for s in sweep.scores], axis=0))
            changed = (choice != found.choice[active]).any(axis=1)
            at = active[rows := np.flatnonzero(changed)]
            joint = self._fit(choice[rows], found.shared[at], sweep, rows)
            found.deviance[at[np.isnan(joint.deviance)]] = np.nan
            moved = [found.improve(at, joint)]
            for swapped, rows in _swaps(sweep, choice, np.flatnonzero(~changed)):
                at = active[rows]
                moved.append(found.improve(at, self._fit(swapped, found.shared[at], sweep, rows)))
            if not len(active := np.unique(np.concatenate(moved))):
                return found
        found.deviance[active] = np.nan
        return found


@np.errstate(invalid="ignore")
def _swaps(sweep: Sweep, choice: Ints, rows: Ints) -> list[tuple[Ints, Ints]]:
    """Return the nearest changes of one category: combinations, and the rows that they are for."""
    options = np.array([(c, k) for c, own in enumerate(sweep.scores) for k in range(len(own))])
    losses = np.vstack([scores - scores.min(axis=0) for scores in sweep.scores])[:, rows]
    losses[choice[rows].T[options[:, 0]] == options[:, 1:]] = np.inf
    found = []
    for option in np.argsort(losses, axis=0)[:_MOST_SWAPS]:
        near = losses[option, np.arange(len(rows))] < _SWAP_REACH
        swapped, (category, candidate) = choice[rows[near]], options[option[near]].T
        swapped[np.arange(len(swapped)), category] = candidate
        found.append((swapped, rows[near]))
    return found


def bounded(name: str, lower: float, upper: float, fitter: Fitter) -> Fitter:
    """An edit: other bounds on a parameter, in a model that has it."""
    places = fitter.model.parameters.positions
    return fitter.bounded(places[name], lower, upper) if name in places else fitter


def holding(values: Mapping[str, float], fitter: Fitter) -> Fitter:
    """An edit: fix those of some parameters that a model has."""
    places = fitter.model.parameters.positions
    return fitter.holding({places[name]: value for name, value in values.items() if name in places})


def with_data(data: Data, source: Model, fitter: Fitter) -> Fitter:
    """An edit: another dataset, or a category's share of it."""
    return replace(fitter, data=restricted(data, source, fitter.model))
