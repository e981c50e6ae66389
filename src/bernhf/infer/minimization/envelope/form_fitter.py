"""The part of `Fitter` that looks through a model's alternative forms."""

from collections.abc import Mapping
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima, Minimum
from bernhf.infer.minimization.envelope import settings
from bernhf.infer.minimization.envelope.combinations import Fits, part_of
from bernhf.infer.minimization.envelope.fitted_sweep import FittedSweeper
from bernhf.infer.minimization.envelope.linear_sweep import linear_sweeper
from bernhf.infer.minimization.envelope.search import Search
from bernhf.infer.minimization.envelope.searcher import Searcher, common_places
from bernhf.infer.minimization.envelope.sweep import marked
from bernhf.infer.minimization.local_fitter import Batch
from bernhf.model.data import Data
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
        minima = self.search_own_forms(batch, warm)
        return minima, self.try_other_forms(batch, minima)

    @cached_property
    def _free_fit(self) -> tuple[Minimum, Ints]:
        minima, indices = self.search_forms(self._batch(None, None, None, None))
        return minima.member(0), indices[0]

    @cached_property
    def best(self) -> Minimum:
        """The free fit to the data."""
        return self._free_fit[0]

    def best_values(self) -> Floats:
        """See `Searcher`."""
        return self.best.values if self.best.converged else self.start

    def search_with_names(self, start: Floats, toys: Data) -> tuple[Minima, Any]:
        """Return the free fits of toys, and the name of each one's forms if there is a choice."""
        minima, indices = self.search_forms(self._batch(start, None, toys, None))
        return minima, self.form_names(indices) if self.model.forms.free else None

    def form_names(self, indices: Ints) -> Any:
        """Name combinations of forms, (combinations, choices)."""
        names = [self.model.forms.in_row(row).name for row in indices.tolist()]
        return np.array(names, dtype=object)

    def refit(self, start: Floats, toys: Data | None = None) -> Minima:
        """Return the minimum that is nearest to a point, with the best forms near that point."""
        minima = self.solve(start, toys=toys, warm=True)
        batch = self._batch(start, None, toys, None)
        self.try_other_forms(batch, minima, origin=batch.start)
        return minima

    @cached_property
    def _parameters_of_some_forms(self) -> dict[str, Bools]:
        """For each choice that is free, the parameters that some of its forms lack."""
        forms = self.model.forms
        if forms and "partial" not in forms.prepared:
            forms.prepared["partial"] = names_of_some_forms(self.model.workspace)
        return {name: marked(self.model, forms.prepared["partial"][name]) for name in forms.free}

    @cached_property
    def common_parameters(self) -> Bools:
        """See `Searcher`."""
        return ~np.any(
            [np.zeros(len(self.start), bool), *self._parameters_of_some_forms.values()], axis=0
        )

    @cached_property
    def _searches(self) -> dict[tuple[frozenset[str], bool], Search | None]:
        return {}

    def form_search(self, kept: frozenset[str] = frozenset(), *, quick: bool = True) -> Search:
        """Return the search among all forms but those of the choices that are `kept`."""
        if (kept, quick) not in self._searches:
            forms = self.model.forms
            forms = forms.at({name: forms.indices[name] for name in kept}, held=True)
            sweeper = linear_sweeper(self, forms) if quick else FittedSweeper(self, forms)
            self._searches[kept, quick] = Search(self, forms, sweeper) if sweeper else None
        return self._searches[kept, quick] or self.form_search(kept, quick=False)

    def try_other_forms(self, batch: Batch, minima: Minima, origin: Floats | None = None) -> Ints:
        """Overwrite fits wherever other forms are lower. Return the indices, (problems, choices).

        The search starts at the fits, or at an `origin`. A problem that holds a parameter that only
        some forms have keeps that choice, since another form would just escape the hold.
        """
        forms = self.model.forms
        indices = np.tile(np.array(list(forms.indices.values()), np.intp), (len(minima.values), 1))
        if not self._parameters_of_some_forms:
            return indices
        if origin is None:
            origin = np.where(minima.converged[:, None], minima.values, batch.start)
        parameters, partial = self.model.parameters, self._parameters_of_some_forms
        stated = parameters.fixed | np.isin(parameters.names, [*(self.settings.fixed or ())])
        holds = (batch.held & ~stated) @ np.transpose(list(partial.values()))
        fits = Fits(minima.values, minima.deviance, minima.converged, indices)
        for pattern in (pattern for pattern in np.unique(holds, axis=0) if not pattern.all()):
            which = np.flatnonzero((holds == pattern).all(axis=1))
            part, best = part_of(batch._replace(start=origin), which), fits.part(which)
            self._lower(frozenset(compress(partial, pattern)), part, best)
            moved = np.flatnonzero((best.indices != indices[which]).any(axis=1) & best.converged)
            best.points[moved] = self._with_own_forms(
                part_of(part._replace(start=best.points), moved)
            )
            fits.update(which, best)
        return indices

    def _lower(self, kept: frozenset[str], batch: Batch, best: Fits) -> None:
        """Search quickly where that applies, and else with a model of each candidate.

        With one choice and a peak that floats, each form may put the peak somewhere else, so the
        data get a whole search for each.
        """
        floats = batch.toys is None and not batch.held[:, self.signal_shape()].all()
        one_choice = len(self._parameters_of_some_forms) - len(kept) == 1
        first = best.part(np.arange(len(batch.start)))
        left = self.form_search(kept, quick=not (floats and one_choice)).lowest(batch, best)
        if len(which := np.flatnonzero(left)):
            again = first.part(which)
            self.form_search(kept, quick=False).lowest(part_of(batch, which), again)
            best.update(which, again)

    def _with_own_forms(self, batch: Batch) -> Floats:
        """Fit the parameters that only this model's forms have, with all others held."""
        if (held := batch.held | self.common_parameters).all():
            return batch.start
        fits = self.solve(batch.start, toys=batch.toys, fixed=held, warm=True, retry=False)
        return np.where(fits.converged[:, None], fits.values, batch.start)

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
        if fitter is self:
            return self
        # Its free fit is known but for its own forms' parameters, so it needs no second search.
        (places, sources), start = common_places(fitter.model, self.model), fitter.start.copy()
        start[places] = self._free_fit[0].values[sources]
        fit = fitter.search_own_forms(fitter._batch(start, None, None, None)).member(0)
        forms = fitter.model.forms
        rise = fit.deviance + forms.penalty - self._free_fit[0].deviance - self.model.forms.penalty
        if fit.converged and rise < settings.SAME_MINIMUM:
            fitter._free_fit = fit, np.array(list(forms.indices.values()))
        return fitter

    @property
    def forms_compete(self) -> bool:
        """Whether other forms come near enough to the best to be chosen in toys."""
        return bool(self.model.forms.free) and self.form_search().forms_compete()

    @property
    def has_costly_rivals(self) -> bool:
        """Whether forms compete, and each toy needs a fit of a large model for every one."""
        is_large = self.model.batch_size(self.data) < settings.LARGE_MODEL_PIECE
        return is_large and self.forms_compete and not self.form_search().sweeper.is_quick

    def minima_of_other_forms(self, index: int, below: float) -> Floats:
        """Return the fits with other forms that may be separate minima along a parameter."""
        if not self.model.forms.free or not self.common_parameters[index] or self.fixed[index]:
            return np.empty((0, len(self.start)))
        fits = self.form_search().separate_minima(index, below)
        other = fits.deviance > self.best.deviance + settings.SAME_MINIMUM
        return fits.points[fits.converged & (fits.deviance < below) & other]
