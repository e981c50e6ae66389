"""What every inference starts from: the lowest minimum, free or with parameters held.

The fitter keeps the free fit honest: whenever a constrained fit lands below it, the free fit is
done again from there.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends import Minima, Minimum
from bernhf.errors import ResultError
from bernhf.infer.minimization import settings
from bernhf.infer.minimization.envelope.form_fitter import FormFitter
from bernhf.infer.minimization.local_fitter import Batch, Hold
from bernhf.infer.minimization.multistart import (
    cross_turning_points,
    follow_valleys,
    revive_factors,
    scan_peaks,
)
from bernhf.model import Data

T = TypeVar("T")


class Fitter(FormFitter):
    """A fitter that searches for the lowest minimum, and remembers the free fit."""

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
        starts. Then alternative forms are tried. A model with none of these costs nothing extra.
        """
        return self.search_batch(self._batch(start, hold, toys, None), warm)

    def search_own_forms(self, batch: Batch, warm: bool = False) -> Minima:
        """Return the lowest minima of the model as it is, with no other forms."""
        minima = self._solve_with_peaks(batch, warm)
        follow_valleys(self, batch, minima)
        return minima

    def _solve_with_peaks(self, batch: Batch, warm: bool, nearby: bool = False) -> Minima:
        centre = self.best.values if nearby else None
        minima = self.solve(
            batch.start, toys=batch.toys, warm=warm, fixed=batch.held, centre=centre
        )
        scan_peaks(self, batch, minima)
        if self.model.functions and not nearby:
            cross_turning_points(self, batch, minima)
        if not nearby:
            revive_factors(self, batch, minima)
        return minima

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
            if values is not None and self.model.positive_polynomials.negative(values[None])[0]:
                return "a polynomial is negative, and its fixed or bounded coefficients keep it so"
            return "no values were found at which all yields are >= 0 and the data are possible"
        parameters, far = self.model.parameters, []
        if values is not None:
            scale = np.maximum(np.abs(self.start), parameters.scale)
            moved = (
                np.abs(values - self.start)
                / scale
                / np.where(parameters.linear, settings.FACTOR_RUNAWAY, settings.RUNAWAY)
            )
            far = [i for i in np.argsort(-moved * ~self.fixed)[:3] if moved[i] > 1]
        if not far:
            return "it did not converge. Check the starts and bounds, or try --restarts"
        ran = ", ".join(f"{parameters.names[i]} = {values[i]:.3g}" for i in far)  # type: ignore[index]
        return f"it ran off to {ran}, and there may be no minimum. State bounds, or fix a parameter"

    def profile(
        self,
        hold: Hold,
        start: Floats | None = None,
        fixed: Bools | None = None,
        *,
        nearby: bool = False,
    ) -> Minima:
        """Return constrained fits to the data, whose deviance is infinite outside the domain.

        Fits that are `nearby` stay on the free fit's side of the turning points of curved factors,
        and may share its Hessian.
        """
        best = self.valid_best_fit()
        batch = self._batch(best.values if start is None else start, hold, None, fixed)
        minima = self._solve_with_peaks(batch, warm=True, nearby=nearby)
        self.try_other_forms(batch, minima)

        def describe(k: np.intp) -> str:
            held = {*hold, *(() if fixed is None else np.flatnonzero(fixed[k]))}
            names = self.model.parameters.names
            return "with " + ", ".join(
                f"{names[i]} = {minima.values[k, i]:.6g}" for i in sorted(held)
            )

        if (failed := ~minima.converged & np.isfinite(minima.deviance)).any():
            why = self.failure(0, minima.values[first := failed.argmax()])
            raise ResultError(f"the fit {describe(first)} failed: {why}")
        inside = (minima.values >= self.lower) & (minima.values <= self.upper) | self.fixed
        lowest = np.where(inside.all(axis=1), minima.deviance, np.inf).argmin()
        if inside[lowest].all() and minima.deviance[lowest] < best.deviance - settings.NEW_MINIMUM:
            again = self.refit(minima.values[lowest])
            if not (
                again.converged[0]
                and again.deviance[0] < minima.deviance[lowest] + settings.NEW_MINIMUM
            ):
                where = describe(lowest)
                raise ResultError(f"the fit {where} ends below the free fit, which cannot follow")
            self.best = again.member(0)
        return minima

    def until_minimum_is_stable(self, work: Callable[[], T]) -> T:
        """Run something that profiles, again and again until the free fit stays where it is."""
        for _ in range(settings.MOVES_OF_THE_MINIMUM):
            before = self.valid_best_fit()
            outcome = work()
            if self.best is before:
                return outcome
        raise ResultError("constrained fits keep finding lower minima. Try --restarts")

    def expected_data(self, values: Floats) -> Data:
        """Return the Asimov dataset at a point, from this backend's yields."""
        return self.model.asimov(values, self.backend.expected(values[None])[0])
