"""The part of `Fitter` that looks through a model's alternative forms."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima, Minimum
from bernhf.infer.minimization.envelope import settings
from bernhf.infer.minimization.envelope.search import Fits, Search, fitted_sweeper, linear_sweeper
from bernhf.infer.minimization.envelope.searcher import Searcher
from bernhf.infer.minimization.envelope.sweep import marked
from bernhf.infer.minimization.local_fitter import Batch
from bernhf.model.data import Data, take
from bernhf.spec.forms import names_of_some_forms


class FormFitter(Searcher):
    """A fitter to which the other forms of its model are further minima.

    Where other forms are lower, a fit's deviance is theirs plus the difference in penalty. Its
    values are theirs too, but for the parameters that only this model's forms have: those are
    fitted with all others held. So a point is always one of this model, and can generate data.
    """

    def search_own_forms(self, batch: Batch, warm: bool = False) -> Minima:
        """Return the lowest minimum of each problem with this model's forms."""
        raise NotImplementedError

    def search_batch(self, batch: Batch, warm: bool = False) -> Minima:
        """See `Searcher`."""
        return self.search_forms(batch, warm)[0]

    def search_forms(self, batch: Batch, warm: bool = False) -> tuple[Minima, Ints]:
        """See `Searcher`."""
        found = self.search_own_forms(batch, warm)
        return found, self.try_other_forms(batch, found)

    @cached_property
    def _free_fit(self) -> tuple[Minimum, Ints]:
        found, indices = self.search_forms(self._batch(None, None, None, None))
        return found.member(0), indices[0]

    @cached_property
    def best(self) -> Minimum:
        """The free fit to the data."""
        return self._free_fit[0]

    def best_values(self) -> Floats:
        """See `Searcher`."""
        return self.best.values if self.best.converged else self.start

    def search_with_names(self, start: Floats, toys: Data) -> tuple[Minima, Any]:
        """Return the free fits of toys, and the name of each one's forms if there is a choice."""
        found, indices = self.search_forms(self._batch(start, None, toys, None))
        return found, self.form_names(indices) if self.model.forms.free else None

    def form_names(self, indices: Ints) -> Any:
        """Name combinations of forms, (combinations, choices)."""
        forms = self.model.forms
        rows = (dict(zip(forms.choices, row, strict=True)) for row in indices.tolist())
        return np.array([forms.at(row).name for row in rows], dtype=object)

    def refit(self, start: Floats, toys: Data | None = None) -> Minima:
        """Return the minimum that is nearest to a point, with the best forms near that point."""
        found = self.solve(start, toys=toys, warm=True)
        batch = self._batch(start, None, toys, None)
        self.try_other_forms(batch, found, origin=batch.start)
        return found

    @cached_property
    def _own_parameters(self) -> dict[str, Bools]:
        """For each choice that is free, the parameters that some of its forms lack."""
        forms = self.model.forms
        if "partial" not in forms.prepared:
            forms.prepared["partial"] = names_of_some_forms(self.model.workspace)
        return {name: marked(self.model, forms.prepared["partial"][name]) for name in forms.free}

    @cached_property
    def common_parameters(self) -> Bools:
        """See `Searcher`."""
        return ~np.any([np.zeros(len(self.start), bool), *self._own_parameters.values()], axis=0)

    @cached_property
    def _searches(self) -> dict[tuple[frozenset[str], bool], Search | None]:
        return {}

    def form_search(self, kept: frozenset[str] = frozenset(), *, quick: bool = True) -> Search:
        """Return the search among all forms but those of the choices that are `kept`."""
        if (kept, quick) not in self._searches:
            forms = self.model.forms
            forms = forms.at({name: forms.indices[name] for name in kept}, held=True)
            sweeper = (linear_sweeper if quick else fitted_sweeper)(self, forms)
            self._searches[kept, quick] = sweeper and Search(self, forms, sweeper)
        return self._searches[kept, quick] or self.form_search(kept, quick=False)

    def try_other_forms(self, batch: Batch, found: Minima, origin: Floats | None = None) -> Ints:
        """Overwrite fits wherever other forms are lower. Return the indices, (problems, choices).

        The search starts at the fits, or at an `origin`. A problem that holds a parameter that only
        some forms have keeps that choice, since another form would just escape the hold.
        """
        forms = self.model.forms
        indices = np.tile(np.array(list(forms.indices.values()), np.intp), (len(found.values), 1))
        if not self._own_parameters:
            return indices
        if origin is None:
            origin = np.where(found.converged[:, None], found.values, batch.start)
        stated = self.model.parameters.fixed.copy()
        stated[
            [
                self.model.parameters.positions[n]
                for n in self.settings.fixed or {}
                if n in self.model.parameters.positions
            ]
        ] = True
        holds = (batch.held & ~stated) @ np.transpose(list(self._own_parameters.values()))
        for pattern in np.unique(holds, axis=0):
            if pattern.all():
                continue
            which = np.flatnonzero((holds == pattern).all(axis=1))
            kept = frozenset(
                name for name, held in zip(self._own_parameters, pattern, strict=True) if held
            )
            part = Batch(origin[which], batch.held[which], batch.toys and take(batch.toys, which))
            best = self._lowest(kept, part, Minima(*(array[which] for array in found)))
            moved = np.flatnonzero((best.indices != indices[which]).any(axis=1) & best.converged)
            best.points[moved] = self._with_own_forms(best.points[moved], part, moved)
            for whole, array in zip((*found[:3], indices), best, strict=True):
                whole[which] = array
        return indices

    def _lowest(self, kept: frozenset[str], batch: Batch, own: Minima) -> Fits:
        """Search quickly where that applies, and else with a model of each candidate.

        With one category and a peak that floats, each form may put the peak somewhere else, so the
        data get a whole search for each.
        """
        search = self.form_search(kept)
        floats = not batch.held[:, self.signal_shape()].all()
        if floats and batch.toys is None and len(self._own_parameters) - len(kept) == 1:
            search = self.form_search(kept, quick=False)
        best, failed = search.lowest(batch, own)
        if len(which := np.flatnonzero(failed)):
            part = Batch(
                batch.start[which], batch.held[which], batch.toys and take(batch.toys, which)
            )
            rest = Minima(*(array[which] for array in own))
            best.update(which, self.form_search(kept, quick=False).lowest(part, rest)[0])
        return best

    def _with_own_forms(self, points: Floats, batch: Batch, which: Ints) -> Floats:
        """Fit the parameters that only this model's forms have, with all others held."""
        held = batch.held[which] | self.common_parameters
        if not len(which) or held.all():
            return points
        toys = batch.toys and take(batch.toys, which)
        found = self.solve(points, toys=toys, fixed=held, warm=True, retry=False)
        return np.where(found.converged[:, None], found.values, points)

    def with_forms(self, indices: Mapping[str, float], *, held: bool = False) -> Self:
        """Return the fitter of the model with other forms, which it keeps if they are `held`."""
        model = self.model.with_forms(indices, held=held)
        return self if model is self.model else self.for_model(model)

    def best_forms(self) -> dict[str, int]:
        """Return the index of each choice at the free fit, or this model's if that failed."""
        forms = self.model.forms
        if not forms.free or not self._free_fit[0].converged:
            return dict(forms.indices)
        return dict(zip(forms.choices, self._free_fit[1].tolist(), strict=True))

    def at_best_forms(self) -> Self:
        """Return the fitter whose model has the best forms. Its parameters may be others."""
        fitter = self.with_forms(self.best_forms())
        if fitter is not self:
            known, values = self.model.parameters.positions, self._free_fit[0].values
            start = fitter.start.copy()
            for i in np.flatnonzero(fitter.common_parameters):
                start[i] = values[known[fitter.model.parameters.names[i]]]
            batch = fitter._batch(start, None, None, None)
            found = fitter.search_own_forms(batch)
            shift = fitter.model.forms.penalty - self.model.forms.penalty
            if (
                found.converged[0]
                and found.deviance[0] + shift < self._free_fit[0].deviance + settings.SAME_MINIMUM
            ):
                fitter._free_fit = (
                    found.member(0),
                    np.array(list(fitter.model.forms.indices.values())),
                )
        return fitter

    @property
    def forms_compete(self) -> bool:
        """Whether other forms come near enough to the best to be chosen in toys."""
        return bool(self.model.forms.free) and self.form_search().forms_compete()

    def minima_of_other_forms(self, index: int, below: float) -> Floats:
        """Return the fits with other forms that may be separate minima along a parameter."""
        if not self.model.forms.free or not self.common_parameters[index] or self.fixed[index]:
            return np.empty((0, len(self.start)))
        fits = self.form_search().separate_minima(index, below)
        other = fits.deviance > self.best.deviance + settings.SAME_MINIMUM
        return fits.points[fits.converged & (fits.deviance < below) & other]
