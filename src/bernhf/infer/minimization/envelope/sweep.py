"""What a sweep takes and gives. Its arrays have the problem first, then the category."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.infer.minimization.envelope.categories import Partition
from bernhf.model import Data, Model
from bernhf.model.data import take

#: Stands for no candidate in a list that is padded.
NONE = -1


class Problems(NamedTuple):
    """Fits at `points` with some parameters `held`, both (problems, the model's parameters).

    `toys` is None for the fitter's data. `candidates` is (problems, categories, slots), and lists
    those to fit. `states`, (problems, categories, slots, any), has their own parameters.
    Derivatives are by the parameters that are `moving`.
    """

    points: Floats
    held: Bools
    toys: Data | None
    candidates: Ints
    states: Floats
    moving: Ints

    def part(self, which: Ints) -> "Problems":
        """Return copies of some of the problems."""
        points, held, toys, candidates, states, moving = self
        toys = toys and take(toys, which)
        return Problems(points[which], held[which], toys, candidates[which], states[which], moving)


class Sweep(NamedTuple):
    """Each candidate's penalised deviance, with its own parameters fitted, as a parabola.

    The first arrays are (problems, categories, slots, ...). `value` is the deviance at the point,
    and is infinite for no candidate or impossible data. The category's other parameters may lower
    it to `score`, and the candidate's fit leaves an `error` on both. With the shared parameters,
    the model's `columns`, moved by d it is score + `gradient` d + d `hessian` d / 2.

    `moves` @ (1, d) is the step of the category's parameters, which are `local` in the model, and
    then that of the `states`. `base` is the parabola of the constraint terms that are left.
    """

    value: Floats
    score: Floats
    error: Floats
    failed: Bools
    gradient: Floats
    hessian: Floats
    states: Floats
    moves: Floats
    base: tuple[Floats, Floats, Floats]
    columns: Ints
    local: Ints

    @property
    def any_failed(self) -> Bools:
        """For each problem, whether the fit of any candidate has failed."""
        return np.asarray(self.failed.any(axis=(1, 2)))

    @property
    def total(self) -> Floats:
        """For each problem that has one slot, the deviance at its point."""
        return self.base[0] + self.value.sum(axis=(1, 2))

    def part(self, which: Ints) -> "Sweep":
        """Return a copy of the sweep of some problems."""
        value, gradient, hessian = (part[which] for part in self.base)
        by_slot: dict[str, Any] = {name: getattr(self, name)[which] for name in _BY_SLOT}
        return self._replace(base=(value, gradient, hessian), **by_slot)

    def update(self, which: Ints, other: "Sweep") -> None:
        """Overwrite some of the problems, in place."""
        for name in _BY_SLOT:
            getattr(self, name)[which] = getattr(other, name)
        for whole, part in zip(self.base, other.base, strict=True):
            whole[which] = part

    def slots(self, slots: Ints) -> "Sweep":
        """Return the sweep of some slots, (problems, categories, fewer slots)."""
        by_slot: dict[str, Any] = {name: in_slots(getattr(self, name), slots) for name in _BY_SLOT}
        return self._replace(**by_slot)


_BY_SLOT = Sweep._fields[: Sweep._fields.index("base")]


def in_slots(array: np.ndarray, slots: Ints) -> np.ndarray:
    """Pick slots out of an array that is (problems, categories, slots, ...)."""
    problems, categories = np.ogrid[: slots.shape[0], : slots.shape[1]]
    return array[problems[:, :, None], categories[:, :, None], slots]


def marked(model: Model, names: set[str]) -> Bools:
    """Mark the parameters that belong to some names."""
    marks = np.zeros(len(model.parameters), dtype=bool)
    for name, members in model.parameters.sets.items():
        marks[members] = name in names
    return marks


class Sweeper(Protocol):
    """Fits the candidates of a fitter's categories, with the shared parameters held."""

    partition: Partition
    #: Whether a sweep is so quick that a few toys can have every candidate.
    is_quick: bool

    @property
    def starts(self) -> Floats:
        """The state of each candidate, (categories, candidates, any), as it fits the data."""

    @property
    def size(self) -> int:
        """About how many numbers one problem takes."""

    def sweep(self, problems: Problems, tolerance: float, ceiling: Floats | None = None) -> Sweep:
        """Fit, to within a `tolerance`. What cannot get below a `ceiling` may be left out."""

    def solution(self, problems: Problems) -> tuple[Floats, Ints]:
        """Return the points of fits that have one slot, and the index of every choice."""


def every_candidate(partition: Partition) -> Ints:
    """Return the list of all candidates, (categories, slots)."""
    counts = np.array([len(category.candidates) for category in partition.categories])
    slots = np.arange(counts.max())
    return np.where(slots < counts[:, None], slots, NONE)
