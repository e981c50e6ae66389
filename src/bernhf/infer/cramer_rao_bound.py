"""The Cramer-Rao bound: the covariance that the Fisher information allows."""

from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from bernhf.arrays import Floats
from bernhf.infer.covariance import Covariance, expected_covariance
from bernhf.infer.datasets import make_fitter
from bernhf.infer.fit_display import cautions
from bernhf.infer.mle import FitResult, without_flat
from bernhf.infer.options import Options, Source
from bernhf.results import Result, Table, plain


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
    spread: Covariance = field(repr=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """Those of the fit."""
        return self.fit.failures

    @property
    def covariance(self) -> Floats:
        """The dense expected covariance, in the order of `fit.names`."""
        return self.fit.blanked(self.spread.matrix())

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: the errors, and both covariances of global parameters."""
        names, observed, _ = self.fit.correlations()
        free = [self.fit.model.parameters.index(name) for name in names]
        expected = self.fit.blanked(self.spread.matrix(self.fit.model.parameters.n_global))
        both = {"names": names, "observed": observed, "expected": expected[np.ix_(free, free)]}
        return plain({"parameters": self.parameters, "covariance": both})

    def tables(self) -> list[Table]:
        """Describe both errors for people."""
        rows = [[name, e.value, e.observed, e.expected] for name, e in self.parameters.items()]
        columns = ["parameter", "value", "observed error", "Cramer-Rao bound"]
        return [Table("Observed and expected errors", columns, rows, cautions(self.fit))]


def cramer_rao(model: Source, **options: Unpack[Options]) -> CramerRaoResult:
    """Return the inverse of the Fisher information at the best fit, beside the observed errors."""
    fitter = make_fitter(model, options)
    fit = FitResult(fitter, fitter.trusted())
    spread = expected_covariance(fitter, fit.best.values, fit.flatness.anchors)
    bounds = plain(without_flat(spread.errors(), fit.flatness)[0])
    parameters = {
        name: Errors(fit.values[name], fit.errors[name], bound)
        for name, bound, fixed in zip(fit.names, bounds, fitter.fixed, strict=True)
        if not fixed
    }
    return CramerRaoResult(parameters, fit, spread)
