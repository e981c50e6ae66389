"""What discrete profiling asks of a fitter."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima
from bernhf.infer.minimization.local_fitter import Batch, LocalFitter
from bernhf.model import Model
from bernhf.model.model import restricted


class Searcher(LocalFitter):
    """A fitter that finds the lowest minimum, and can make the like of itself for other models."""

    def search_batch(self, batch: Batch, warm: bool = False) -> Minima:
        """Return the lowest minimum of each problem."""
        raise NotImplementedError

    def search_forms(self, batch: Batch, warm: bool = False) -> tuple[Minima, Ints]:
        """Return the same, and the index of each choice's form there: (problems, choices)."""
        raise NotImplementedError

    def best_values(self) -> Floats:
        """Return the free fit to the data, or the starts if that failed."""
        raise NotImplementedError

    @cached_property
    def common_parameters(self) -> Bools:
        """Which parameters the model has with any forms."""
        raise NotImplementedError

    def for_model(self, model: Model, renewed: Collection[str] = ()) -> Self:
        """Return the fitter of a model with other forms or orders, or with some of the channels.

        It has the same data. Each parameter keeps its start, its bounds and its fixed value, but
        for the `renewed` parameters and polynomials, which take theirs from the model.
        """
        places, known = model.parameters.positions, self.model.parameters.positions
        stated = {
            name: value
            for name, value in (self.settings.fixed or {}).items()
            if name in places or name in model.parameters.sets or model.forms.knows(name)
        }
        data = restricted(self.data, self.model, model)
        other = type(self).of(model, data, replace(self.settings, fixed=stated))
        kept = [name for name in places if name in known and name.partition("[")[0] not in renewed]
        new, old = [places[name] for name in kept], [known[name] for name in kept]
        columns = {key: getattr(other, key).copy() for key in ("start", "fixed", "lower", "upper")}
        for key, column in columns.items():
            column[new] = getattr(self, key)[old]
        return replace(other, tolerance=self.tolerance, **columns)


def common_places(model: Model, other: Model) -> tuple[Ints, Ints]:
    """Return where each of two models keeps the parameters that both have."""
    known = other.parameters.positions
    pairs = [(i, known[name]) for i, name in enumerate(model.parameters.names) if name in known]
    places, sources = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    return places, sources
