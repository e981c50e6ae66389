"""The envelope over a choice of model in each category.

There are too many combinations to fit. This envelope holds those that `category_choices` has found
to be lowest somewhere, and looks for more wherever it is asked about.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.envelopes.category_choices import (
    Choice,
    Choices,
    bounded,
    holding,
    with_data,
)
from bernhf.infer.envelopes.category_toys import CategoryToys
from bernhf.infer.envelopes.envelope_profile import OUT_OF_REACH, Envelope, NamedToyFitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.profiling.profile import FitProfile, Interval, ToyProfiles
from bernhf.model import Data, Model
from bernhf.model.model import translated

T = TypeVar("T")

#: Where other combinations are looked for, in errors from the best fit.
_PROBES = np.array([-3, -2, -1.5, -1, -0.5, -0.25, 0.25, 0.5, 1, 1.5, 2, 3])
_MOST_ROUNDS = 20


@dataclass(frozen=True)
class CategoryEnvelope(Envelope):
    """An `Envelope` whose lists grow. `found` has the place in them of each combination.

    Models that are no combination, as the user's alternatives are, come first.
    """

    choices: Choices
    found: dict[Choice, int] = field(default_factory=dict)
    _explored: dict[float, float] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, choices: Choices, first: Choice, others: Envelope) -> "CategoryEnvelope":
        """Find the lowest point, starting from one combination."""
        envelope = cls([*others.names], [*others.profiles], [*others.penalties], choices)
        envelope._add(first)
        envelope._descend()
        return envelope

    @property
    def _others(self) -> Envelope:
        count = len(self.names) - len(self.found)
        return Envelope(self.names[:count], self.profiles[:count], self.penalties[:count])

    @property
    def _leader(self) -> Choice:
        floors = self.floors
        return min(self.found, key=lambda choice: floors[self.found[choice]])

    def _add(self, choice: Choice, shared: Floats | None = None) -> None:
        if choice in self.found:
            return
        fitter, parts = self.choices.joint(choice), self.choices.chosen(choice)
        places = [fitter.model.parameters.positions[name] for name in self.choices.shared]
        if shared is not None:
            start = fitter.start.copy()
            start[places] = shared
            fitter = replace(fitter, start=np.where(fitter.fixed, fitter.start, start))
        fitter.valid_best_fit()
        self.found[choice] = len(self.names)
        self.names.append(self.choices.name(choice))
        self.profiles.append(FitProfile(fitter, places[0]))
        self.penalties.append(sum(part.penalty for part in parts))

    def _descend(self) -> None:
        """Look around the best combination's fit, until no other has a lower one."""
        for _ in range(_MOST_ROUNDS):
            best = self.profiles[self.found[leader := self._leader]]
            bounds = best.fitter.lower[best.index], best.fitter.upper[best.index]
            self.explore(np.clip(best.fitted + best.error * np.append(0, _PROBES), *bounds))
            if self._leader == leader:
                return
        raise ResultError("the envelope keeps finding lower combinations of models")

    def _starts(self, values: Floats) -> Floats:
        """Return the shared parameters at some values, as the best combination fits them."""
        best = self.profiles[self.found[self._leader]]
        pairs = zip(values.tolist(), np.isfinite(best.deviance(values)), strict=True)
        points = np.array(
            [best.point(value) if ok else best.fitter.best.values for value, ok in pairs]
        )
        shared = self.choices.shared_values(best.fitter.model, points)
        shared[:, 0] = values
        return shared

    def explore(self, values: Floats) -> None:
        """Find the lowest combination at each value."""
        if not (new := sorted(set(values.tolist()) - set(self._explored))):
            return
        lowest = self.choices.lowest(self._starts(np.array(new)))
        for value, choice, shared, deviance in zip(new, *lowest, strict=True):
            if np.isnan(deviance):
                raise ResultError(
                    f"a fit of the envelope failed at {self.choices.shared[0]} = {value:g}"
                )
            if np.isfinite(deviance):
                self._add(tuple(choice.tolist()), shared)
            self._explored[value] = float(deviance)

    def deviance(self, values: Floats) -> Floats:
        """See `Profile`."""
        self.explore(values)
        lowest = np.array([self._explored[value] for value in values.tolist()])
        return np.minimum(lowest, self._others.deviance(values)) if self._others.names else lowest

    def _within_reach(self, values: Floats) -> list[list[int]]:
        """Return each category's candidates that come near its lowest, at the fit or a value."""
        shared = self._starts(np.append(self.fitted, values))
        scores = self.choices.sweep(shared).scores
        near = ((own < np.fmin.reduce(own) + OUT_OF_REACH).any(axis=1) for own in scores)
        return [np.flatnonzero(own).tolist() for own in near]

    @property
    def regular(self) -> bool:
        """See `Profile`."""
        return super().regular and all(len(own) == 1 for own in self._within_reach(np.empty(0)))

    def interval(self, cl: float) -> Interval:
        """See `Profile`. It grows for as long as another combination is lower at an end."""
        for _ in range(_MOST_ROUNDS):
            known, found = len(self.found), super().interval(cl)
            self.explore(np.array([end for end in (found.lower, found.upper) if end is not None]))
            if len(self.found) == known:
                return found
        raise ResultError("the envelope keeps finding lower combinations of models")

    def until_minimum_is_stable(self, work: Callable[[], T]) -> T:
        """See `Profile`."""
        for _ in range(_MOST_ROUNDS):
            leader, outcome = self._leader, super().until_minimum_is_stable(work)
            if self._leader == leader:
                return outcome
            self._descend()
        raise ResultError("the envelope keeps finding lower combinations of models")

    def _edited(self, edit: Callable[[Fitter], Fitter]) -> "CategoryEnvelope":
        others = self._others
        profiles = [FitProfile(edit(one.fitter), one.index) for one in others.profiles]
        return self.of(self.choices.edited(edit), self._leader, replace(others, profiles=profiles))

    def bounded(self, lower: float, upper: float) -> "CategoryEnvelope":
        """See `Profile`."""
        if (lower, upper) == (self.fitter.lower[self.index], self.fitter.upper[self.index]):
            return self
        return self._edited(partial(bounded, self.choices.shared[0], lower, upper))

    def holding(self, values: Mapping[str, float]) -> "CategoryEnvelope":
        """See `Profile`."""
        return self._edited(partial(holding, values))

    def asimov(self, value: float) -> "CategoryEnvelope":
        """See `Profile`."""
        data = self.fitter.expected_data(self.point(value))
        return self._edited(partial(with_data, data, self.fitter.model))

    def named_toy_fitter(
        self, values: Sequence[float], *, only_above_fit: bool = False
    ) -> NamedToyFitter:
        """See `Envelope`."""
        tested, others = np.array(values, dtype=float), self._others
        best = self.profiles[self.found[self._leader]]
        live = zip(self._within_reach(tested), self._leader, strict=True)
        own = CategoryToys(
            choices=self.choices,
            live=[sorted({*near, chosen}) for near, chosen in live],
            source=self.fitter.model,
            leader=self._leader,
            fitter=best.fitter,
            index=best.index,
            best=best.fitter.valid_best_fit().values,
            error=best.error,
            values=tested,
            only_above_fit=only_above_fit and not others.names,
        )
        if not others.names:
            return own
        models = self.fitter.model, others.fitter.model
        return partial(_lower_of, own, others.named_toy_fitter(values), *models)


def _lower_of(
    one: NamedToyFitter, other: NamedToyFitter, source: Model, target: Model, toys: Data
) -> tuple[ToyProfiles, Any]:
    """Return the envelope of two envelopes. The second takes toys as its `target` model does."""
    (a, a_names), (b, b_names) = one(toys), other(translated(toys, source, target))
    first = a.minimum <= b.minimum
    found = ToyProfiles(
        fitted=np.where(first, a.fitted, b.fitted),
        minimum=np.minimum(a.minimum, b.minimum),
        deviance=np.minimum(a.deviance, b.deviance),
        converged=a.converged & b.converged,
    )
    return found, np.where(first, a_names, b_names)
