"""A model, a dataset and a backend: what every inference starts from.

The fitter retries what fails, and keeps the free fit honest: whenever a constrained fit lands
below it, the free fit is done again from there.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends import Backend, FitBatch, Minima, Minimum, make_backend
from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.multistart import Batch, follow_valleys, restart, retry_failed, scan_peaks
from bernhf.infer.multistart import keep_lower as keep_lower
from bernhf.infer.options import Settings
from bernhf.infer.peaks import Peak, bounds_on_axis, find_peaks
from bernhf.model import Data, Model

T = TypeVar("T")

#: Parameters to hold, by index, with one value or one per problem.
Hold = Mapping[int, Any]

_TOY_TOLERANCE = 1e-7


@dataclass(eq=False)
class Fitter:
    """`start` holds the values of the `fixed` parameters. Make variants with `replace`."""

    model: Model
    data: Data
    settings: Settings
    start: Floats
    fixed: Bools
    lower: Floats
    upper: Floats
    tolerance: float = 1e-11
    backend: Backend = field(default=None, repr=False)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.backend is None:
            self.backend = make_backend(self.model, self.settings.backend)

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel to a worker without the backend, which is made anew."""
        settings = replace(self.settings, data=None)
        parts = (self.start, self.fixed, self.lower, self.upper, self.tolerance)
        return Fitter, (self.model, self.data, settings, *parts)

    @classmethod
    def of(cls, model: Model, data: Data, settings: Settings) -> "Fitter":
        """Return a fitter with the workspace's starts and bounds, and the values to fix."""
        parameters = model.parameters
        start, fixed = parameters.start.copy(), parameters.fixed.copy()
        for name, value in (settings.fixed or {}).items():
            i = parameters.index(name)
            if not np.isfinite(value):
                raise InputError(Problem(f"parameter {name!r}", f"cannot be fixed at {value}"))
            start[i], fixed[i] = value, True
        return cls(model, data, settings, start, fixed, *bounds_on_axis(model))

    def holding(self, values: Mapping[int, float]) -> "Fitter":
        """Return a fitter with more parameters fixed."""
        start, fixed = self.start.copy(), self.fixed.copy()
        start[list(values)], fixed[list(values)] = list(values.values()), True
        return replace(self, start=start, fixed=fixed)

    def bounded(self, index: int, lower: float, upper: float) -> "Fitter":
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
        """Return the free, unconstrained shape parameters that only the signal has."""
        parameters, signal = self.model.parameters, {s.index for s in self.model.signal_samples}
        formulas = self.model.formulas
        own = {i for f in formulas if f.sample.index in signal for i in f.indices}
        others = {i for f in formulas if f.sample.index not in signal for i in f.indices}
        return [i for i in sorted(own - others) if not self.fixed[i] and not parameters.sigma[i]]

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
    ) -> Minima:
        """Fit the data, or a batch of toys, from one start or from one per problem.

        This finds the nearest minimum, and `search` the lowest. `hold` fixes more parameters;
        `fixed`, (batch, parameters), does so at their starts. A problem that fails is tried again.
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
            tolerance=self.tolerance if toys is None else _TOY_TOLERANCE,
        )
        minima = self.backend.minimize(problems)
        retried = ~minima.converged
        if retry and retried.any():
            retry_failed(self, minima, problems)
        if retry and toys is None:
            restart(self, minima, problems)
        return minima._replace(retried=retried)

    def search(
        self,
        start: Floats | None = None,
        hold: Hold | None = None,
        *,
        toys: Data | None = None,
        warm: bool = False,
    ) -> Minima:
        """Like `solve`, but look for the lowest minimum.

        A free peak is tried over its whole range, and a free shape under a polynomial from more
        starts. A model with neither costs nothing extra.
        """
        batch = self._batch(start, hold, toys, None)
        found = self._solve_with_peaks(batch, warm)
        follow_valleys(self, batch, found)
        return found

    def _solve_with_peaks(self, batch: Batch, warm: bool) -> Minima:
        found = self.solve(batch.start, toys=batch.toys, warm=warm, fixed=batch.held)
        scan_peaks(self, batch, found)
        return found

    @cached_property
    def best(self) -> Minimum:
        """The free fit to the data."""
        return self.search().member(0)

    def valid_best_fit(self) -> Minimum:
        """Return the free fit, or refuse if it failed."""
        if not self.best.converged:
            raise ResultError(
                f"the fit failed: {self.failure(self.best.deviance, self.best.values)}"
            )
        return self.best

    def failure(self, deviance: float, values: Floats | None = None) -> str:
        """Say why a fit did not converge, and name any parameters that ran away."""
        if np.isinf(deviance):
            return "no values were found at which all yields are >= 0 and the data are possible"
        parameters, far = self.model.parameters, []
        if values is not None:
            scale = np.maximum(np.abs(self.start), parameters.scale)
            moved = np.abs(values - self.start) / scale / np.where(parameters.linear, 100, 5)
            far = [i for i in np.argsort(-moved * ~self.fixed)[:3] if moved[i] > 1]
        if not far:
            return "it did not converge. Check the starts and bounds, or try --restarts"
        ran = ", ".join(f"{parameters.names[i]} = {values[i]:.3g}" for i in far)  # type: ignore[index]
        return f"it ran off to {ran}, and there may be no minimum. State bounds, or fix a parameter"

    def profile(
        self, hold: Hold, start: Floats | None = None, fixed: Bools | None = None
    ) -> Minima:
        """Return constrained fits to the data, whose deviance is infinite outside the domain."""
        best = self.valid_best_fit()
        batch = self._batch(best.values if start is None else start, hold, None, fixed)
        found = self._solve_with_peaks(batch, warm=True)

        def describe(k: np.intp) -> str:
            held = {*hold, *(() if fixed is None else np.flatnonzero(fixed[k]))}
            names = self.model.parameters.names
            return "with " + ", ".join(
                f"{names[i]} = {found.values[k, i]:.6g}" for i in sorted(held)
            )

        if (failed := ~found.converged & np.isfinite(found.deviance)).any():
            why = self.failure(0, found.values[first := failed.argmax()])
            raise ResultError(f"the fit {describe(first)} failed: {why}")
        inside = (found.values >= self.lower) & (found.values <= self.upper) | self.fixed
        lowest = np.where(inside.all(axis=1), found.deviance, np.inf).argmin()
        if inside[lowest].all() and found.deviance[lowest] < best.deviance - 1e-5:
            again = self.solve(found.values[lowest], warm=True)
            if not (again.converged[0] and again.deviance[0] < found.deviance[lowest] + 1e-5):
                where = describe(lowest)
                raise ResultError(f"the fit {where} ends below the free fit, which cannot follow")
            self.best = again.member(0)
        return found

    def until_minimum_is_stable(self, work: Callable[[], T]) -> T:
        """Run something that profiles, again and again until the free fit stays where it is."""
        for _ in range(10):
            before = self.valid_best_fit()
            outcome = work()
            if self.best is before:
                return outcome
        raise ResultError("constrained fits keep finding lower minima. Try --restarts")

    trusted = valid_best_fit  # TEMP
    consistently = until_minimum_is_stable  # TEMP

    def expected_data(self, values: Floats) -> Data:
        """Return the Asimov dataset at a point, from this backend's yields."""
        return self.model.asimov(values, self.backend.expected(values[None])[0])


Solutions = Minima
Best = Minimum
