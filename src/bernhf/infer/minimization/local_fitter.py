"""A model, a dataset and a backend, and the fit that finds the nearest minimum.

A fit that fails starts again from flat shapes and from random points. `Fitter`, which is what
inferences use, builds the search for the lowest minimum on this.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Backend, FitBatch, Minima, make_backend
from bernhf.errors import InputError, Problem
from bernhf.infer.minimization.peaks import Peak, bounds_on_axis, find_peaks
from bernhf.infer.minimization.settings import (
    DATA_TOLERANCE,
    FACTOR_SCATTER,
    LOWER_DEVIANCE,
    RETRIES,
    RETRIES_OUTSIDE,
    RETRY_SCATTER,
    SCATTER,
    TOY_TOLERANCE,
)
from bernhf.infer.options import Settings
from bernhf.model import Data, Model
from bernhf.model.data import take

#: Parameters to hold, by index, with one value or one per problem.
Hold = Mapping[int, Any]


class Batch(NamedTuple):
    """Fits to do. `start` and `held` are (batch, parameters), and no `toys` means the data."""

    start: Floats
    held: Bools
    toys: Data | None


@dataclass(eq=False)
class LocalFitter:
    """`start` holds the values of the `fixed` parameters. Make variants with `replace`."""

    model: Model
    data: Data
    settings: Settings
    start: Floats
    fixed: Bools
    lower: Floats
    upper: Floats
    tolerance: float = DATA_TOLERANCE
    backend: Backend = field(default=None, repr=False)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.backend is None:
            self.backend = make_backend(self.model, self.settings.backend)

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel to a worker without the backend, which is made anew."""
        settings = replace(self.settings, data=None)
        parts = (self.start, self.fixed, self.lower, self.upper, self.tolerance)
        return type(self), (self.model, self.data, settings, *parts)

    @classmethod
    def of(cls, model: Model, data: Data, settings: Settings) -> Self:
        """Return a fitter with the workspace's starts and bounds, and the values to fix."""
        parameters = model.parameters
        start, fixed = parameters.start.copy(), parameters.fixed.copy()
        for name, value in (settings.fixed or {}).items():
            if model.is_of_other_forms(name):
                continue
            i = parameters.index(name)
            if not np.isfinite(value):
                raise InputError(Problem(f"parameter {name!r}", f"cannot be fixed at {value}"))
            model.layout.refuse_beyond_tables(parameters.names[i], value)
            start[i], fixed[i] = value, True
        return cls(model, data, settings, start, fixed, *bounds_on_axis(model))

    def holding(self, values: Mapping[int, float]) -> Self:
        """Return a fitter with more parameters fixed."""
        for index, value in values.items():
            self._refuse_beyond_tables(index, value)
        start, fixed = self.start.copy(), self.fixed.copy()
        start[list(values)], fixed[list(values)] = list(values.values()), True
        return replace(self, start=start, fixed=fixed)

    def _refuse_beyond_tables(self, index: int, values: Any) -> None:
        if self.model.layout.table_ranges:
            self.model.layout.refuse_beyond_tables(self.model.parameters.names[index], values)

    def bounded(self, index: int, lower: float, upper: float) -> Self:
        """Return a fitter with other bounds on one parameter."""
        lowers, uppers = self.lower.copy(), self.upper.copy()
        lowers[index], uppers[index] = lower, upper
        return replace(self, lower=lowers, upper=uppers)

    def free_index(self, name: str | None = None) -> int:
        """Return the index of a parameter, by default the POI, which must not be fixed."""
        index = self.model.poi_index() if name is None else self.model.parameters.index(name)
        if self.fixed[index]:
            place = f"parameter {self.model.parameters.names[index]!r}"
            raise InputError(Problem(place, "is fixed, and this needs it free", "Free it."))
        return index

    def signal_shape(self) -> list[int]:
        """Return the free, unconstrained shape parameters that only the signal measures."""
        return self.model.signal.free_shape(self.fixed, self.start)

    @cached_property
    def peaks(self) -> list[Peak]:
        """The peaks whose position or width is a parameter."""
        return find_peaks(self.model)

    def _batch(
        self, start: Floats | None, hold: Hold | None, toys: Data | None, fixed: Bools | None
    ) -> Batch:
        """Return one start for each problem, with what it holds."""
        start, hold = np.atleast_2d(self.start if start is None else start), hold or {}
        size = max([len(start), (toys or self.data).size, *map(np.size, hold.values())])
        held = self.fixed[None].repeat(size, axis=0)
        # What `fixed` holds keeps its start, also where that replaces one of this fitter's values.
        start = np.where(held if fixed is None else held & ~fixed, self.start, start)
        if fixed is not None:
            held |= fixed
        for index, values in hold.items():
            self._refuse_beyond_tables(index, values)
            start[:, index], held[:, index] = values, True
        return Batch(start, held, toys)

    def solve(
        self,
        start: Floats | None = None,
        hold: Hold | None = None,
        *,
        toys: Data | None = None,
        warm: bool = False,
        fixed: Bools | None = None,
        retry: bool = True,
        centre: Floats | None = None,
    ) -> Minima:
        """Fit the data, or a batch of toys, from one start or from one per problem.

        This finds the nearest minimum, not the lowest. `hold` fixes more parameters;
        `fixed`, (batch, parameters), does so at their starts. A problem that fails is tried again.
        `centre` is as in `FitBatch`.
        """
        start, held, _ = self._batch(start, hold, toys, fixed)
        problems = FitBatch(
            data=toys or self.data,
            start=start,
            fixed=held,
            lower=self.lower,
            upper=self.upper,
            warm=warm,
            explore=toys is None,
            tolerance=self.tolerance if toys is None else TOY_TOLERANCE,
            centre=centre,
        )
        minima = self.backend.minimize(problems)
        retried = ~minima.converged
        if retry and retried.any():
            _retry_failed(self, minima, problems)
        if retry and toys is None:
            _restart(self, minima, problems)
        return minima._replace(retried=retried)


def keep_lower(kept: Any, others: Any, which: Any) -> None:
    """Overwrite the members `which` of one batch of fits where another has done better."""
    _, deviance, converged = others[:3]
    lower = deviance < kept.deviance[which] - LOWER_DEVIANCE
    better = np.where(kept.converged[which], converged & lower, converged | lower)
    for whole, part in zip(kept[:3], others[:3], strict=True):
        whole[which[better]] = part[better]


def _retry_failed(fitter: LocalFitter, minima: Minima, problems: FitBatch) -> None:
    """Give failed fits more starts: fewer, if they never reach the domain."""
    starts = [
        (_scattered(fitter, fitter.start, k, RETRY_SCATTER * k), k < RETRIES_OUTSIDE)
        for k in range(RETRIES)
    ]
    if fitter.model.parameters.shapes.any():
        starts.insert(1, (_flattened(fitter.model, fitter.start), True))
    for start, for_all in starts:
        hopeful = np.isfinite(minima.deviance) | for_all
        if not len(which := np.flatnonzero(~minima.converged & hopeful)):
            return
        _improve(fitter, minima, problems, which, start)


def _restart(fitter: LocalFitter, minima: Minima, problems: FitBatch) -> None:
    """Give every fit the random starts that the user asked for."""
    for attempt in range(fitter.settings.restarts):
        start = _scattered(fitter, minima.values, attempt, 1)
        _improve(fitter, minima, problems, np.arange(len(start)), start)


def _scattered(fitter: LocalFitter, centre: Floats, attempt: int, size: float) -> Floats:
    """Return a start with systematics and shape parameters drawn anew, and others jogged."""
    parameters = fitter.model.parameters
    rng = np.random.default_rng([fitter.settings.seed, attempt])
    noise = size * rng.normal(size=len(parameters))
    moved = fitter.start + SCATTER * noise * parameters.scale
    return np.where(parameters.linear, centre * np.exp(FACTOR_SCATTER * noise), moved)


def _flattened(model: Model, start: Floats) -> Floats:
    """Return a start at which every formula covers its whole axis, so that no event is lost."""
    out = start.copy()
    for formula in model.formulas:
        formula.flatten(out)
    return out


def _improve(
    fitter: LocalFitter, minima: Minima, problems: FitBatch, which: Ints, fresh: Floats
) -> None:
    fixed = problems.fixed[which]
    start = np.where(fixed, problems.start[which], fresh)
    data = take(problems.data, which)
    again = replace(problems, data=data, start=start, fixed=fixed, warm=False, centre=None)
    keep_lower(minima, fitter.backend.minimize(again), which)
