"""The Cramer-Rao bound: the covariance that the Fisher information allows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.infer.curvature.covariance import Covariance, expected_covariance
from bernhf.infer.estimation.mle import FitResult, cautions, without_flat
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.keywords import public
from bernhf.parallel import Scheduler
from bernhf.results import Result, Table, to_jsonable
from bernhf.spec.size_limits import MAX_OTHER_PARAMETERS, MAX_WRITTEN_PARAMETERS


@dataclass(frozen=True)
class Errors:
    """A parameter's error from the observed second derivatives, and from their expectation."""

    value: float
    observed: float | None
    expected: float | None


@dataclass(frozen=True, repr=False)
class CramerRaoResult(Result):
    """The bound at the best fit, beside the observed errors, for each free parameter."""

    parameters: dict[str, Errors]
    fit: FitResult = field(repr=False)
    covariance_operator: Covariance = field(repr=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """Those of the fit."""
        return self.fit.failures

    @property
    def covariance(self) -> Floats:
        """The dense expected covariance, in the order of `fit.names`."""
        return self.fit.blanked(self.covariance_operator.matrix())

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: the errors, and both covariances of global parameters."""
        n_global = self.fit.model.parameters.n_global
        names = [name for name in self.fit.names[:n_global] if name in self.parameters]
        if len(names) > MAX_WRITTEN_PARAMETERS:
            neither = {"names": names, "observed": None, "expected": None}
            return to_jsonable({"parameters": self.parameters, "covariance": neither})
        _, observed, _ = self.fit.correlations()
        free = [self.fit.model.parameters.index(name) for name in names]
        expected = self.fit.blanked(self.covariance_operator.matrix(n_global))
        both = {"names": names, "observed": observed, "expected": expected[np.ix_(free, free)]}
        return to_jsonable({"parameters": self.parameters, "covariance": both})

    def tables(self) -> list[Table]:
        """Describe both errors for people."""
        shown = islice(self.parameters.items(), MAX_OTHER_PARAMETERS)  # per-bin ones come last
        rows = [[name, e.value, e.observed, e.expected] for name, e in shown]
        notes = cautions(self.fit)
        if len(rows) < len(self.parameters):
            notes.append(f"All {len(self.parameters)} parameters are in the JSON.")
        columns = ["parameter", "value", "observed error", "Cramer-Rao bound"]
        return [Table("Observed and expected errors", columns, rows, notes)]


@public
def cramer_rao(
    model: Source,
    *,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> CramerRaoResult:
    """Return the Cramer-Rao bound: the inverse of the Fisher information at the best fit.

    Parameters
    ----------
    model
        A workspace, or a `Model`.

    Returns
    -------
    CramerRaoResult
        The bound on each free parameter, beside its observed error.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> round(bernhf.cramer_rao(w).parameters["mu"].expected, 2)
    0.37
    """
    fitter = make_fitter(model, Settings.of(locals()))
    fit = FitResult(fitter, fitter.valid_best_fit())
    covariance_operator = expected_covariance(fitter, fit.best.values, fit.flatness.anchors)
    bounds = to_jsonable(without_flat(covariance_operator.errors(), fit.flatness)[0])
    parameters = {
        name: Errors(fit.values[name], fit.errors[name], bound)
        for name, bound, fixed in zip(fit.names, bounds, fitter.fixed, strict=True)
        if not fixed
    }
    return CramerRaoResult(parameters, fit, covariance_operator)
