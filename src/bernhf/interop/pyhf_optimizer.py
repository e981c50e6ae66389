"""An optimizer for pyhf that runs its fits on the Newton backend."""

import logging
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyhf
from scipy.optimize import OptimizeResult

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Settings
from bernhf.interop.pyhf_import import OTHERWISE, Adopted
from bernhf.interop.pyhf_mapping import as_array
from bernhf.keywords import public
from bernhf.results import join_names

log = logging.getLogger(__name__)

# How pyhf's optimizers are tuned. Scripts pass these, and the Newton backend has no use for them.
_TUNING = frozenset(
    (
        "do_grad",
        "do_stitch",
        "maxiter",
        "method",
        "solver_options",
        "strategy",
        "tolerance",
        "verbose",
    )
)


class Optimizer:
    """Use as `pyhf.set_backend("numpy", bernhf.Optimizer())`.

    Each pyhf model is rebuilt as one of ours, and checked against it, on its first fit. One that
    cannot be rebuilt exactly raises an InputError. `restarts` and `seed` are as in `fit`.
    """

    name = "bernhf"

    @public
    def __init__(self, *, restarts: int = defaults.RESTARTS, seed: int = defaults.SEED) -> None:
        self._settings = Settings(restarts=restarts, seed=seed)
        self._adopted: WeakKeyDictionary[Any, Adopted] = WeakKeyDictionary()

    def __getstate__(self) -> Settings:
        return self._settings

    def __setstate__(self, settings: Settings) -> None:
        self._settings, self._adopted = settings, WeakKeyDictionary()

    def minimize(
        self,
        objective: Callable[..., Any],
        data: Any,
        pdf: pyhf.Model,
        init_pars: Sequence[float],
        par_bounds: Sequence[Sequence[float]],
        fixed_vals: Sequence[tuple[int, float]] | None = None,
        return_fitted_val: bool = False,
        return_result_obj: bool = False,
        return_uncertainties: bool = False,
        return_correlations: bool = False,
        **tuning: Any,
    ) -> Any:
        """Fit, and return what pyhf's own optimizers do. A failure raises FailedMinimization."""
        if unknown := sorted(tuning.keys() - _TUNING):
            raise pyhf.exceptions.Unsupported(
                f"bernhf.Optimizer has no option {join_names(unknown)}"
            )
        if objective is not pyhf.infer.mle.twice_nll:
            raise InputError(Problem("the objective", "is not pyhf's twice_nll", OTHERWISE))
        if pdf not in self._adopted:
            self._adopted[pdf] = Adopted(pdf)
        adopted, tensors = self._adopted[pdf], pyhf.get_backend()[0]
        fitter = self._fitter(adopted, as_array(data), init_pars, par_bounds, fixed_vals or ())
        fit = FitResult(fitter, fitter.best)
        result = _result(adopted, fit)
        if return_uncertainties or return_correlations or return_result_obj:
            result.unc, result.corr, result.hess_inv = map(tensors.astensor, _spread(adopted, fit))
        values = np.stack([result.x, as_array(result.unc)], 1) if return_uncertainties else result.x
        result.x, result.fun = tensors.astensor(values), tensors.astensor(result.fun)
        optional = (
            (result.corr, return_correlations),
            (result.fun, return_fitted_val),
            (result, return_result_obj),
        )
        extras = [value for value, wanted in optional if wanted]
        return (result.x, *extras) if extras else result.x

    def _fitter(
        self,
        adopted: Adopted,
        data: Floats,
        init_pars: Any,
        par_bounds: Any,
        fixed_vals: Sequence[tuple[int, float]],
    ) -> Fitter:
        size = len(adopted.index)
        if data.shape != (adopted.data_size,):
            raise pyhf.exceptions.InvalidPdfData(
                f"the data have the shape {data.shape}, and the model needs {adopted.data_size}"
            )
        start, bounds = np.array(init_pars, dtype=float), np.array(par_bounds, dtype=float)
        if start.shape != (size,) or bounds.shape != (size, 2):
            raise pyhf.exceptions.InvalidPdfParameters(
                f"the model needs a start and a pair of bounds for each of {size} parameters"
            )
        lower, upper = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds).T  # None is no bound
        fixed, start = lower == upper, start.clip(lower, upper)
        for index, value in fixed_vals:
            start[index], fixed[index] = value, True
        if not np.isfinite(start).all() or (lower > upper).any():
            raise InputError("the starts must be finite, and no lower bound above its upper one")
        start, fixed, lower, upper = (part[adopted.index] for part in (start, fixed, lower, upper))
        model, ours = adopted.model, adopted.data(data)
        return Fitter(
            model, ours, self._settings, start, fixed, lower, upper, backend=adopted.backend
        )


def _result(adopted: Adopted, fit: FitResult) -> OptimizeResult:
    """Return the minimum in pyhf's order, or raise as pyhf does."""
    fitter, (values, deviance, converged) = fit.fitter, fit.best
    message = "The fit converged." if converged else f"The fit failed: {fitter.failure(deviance)}."
    result = OptimizeResult(
        x=adopted.theirs(values), fun=fit.twice_nll, success=converged, message=message, corr=None
    )
    if not converged:
        raise pyhf.exceptions.FailedMinimization(result)
    parameters = fit.model.parameters
    default = np.where(parameters.linear, 10, 5)  # pyhf hands these over as it does stated bounds
    reached = np.where(values > 0, fitter.upper, -fitter.lower) == default
    reached &= np.isinf(parameters.upper) & ~fitter.fixed & (np.abs(values) > default - 1e-5)
    for bound in np.unique(default[reached]):
        names = join_names([fit.names[i] for i in np.flatnonzero(reached & (default == bound))])
        log.warning("%s ended on pyhf's default bound of %d, which shapes the fit", names, bound)
    return result


def _spread(adopted: Adopted, fit: FitResult) -> tuple[Floats, Floats, Floats]:
    """Return the errors, correlation and covariance in pyhf's order.

    As with MINUIT, all are 0 for a fixed parameter. One that has no error gets an infinite one.
    """
    errors = np.where(np.isnan(fit.error_vector), np.inf, fit.error_vector)
    errors[fit.fitter.fixed] = 0
    correlation, covariance = (np.ma.filled(m, 0.0) for m in (fit.correlation, fit.covariance))
    covariance = np.where(np.eye(len(errors), dtype=bool), errors**2, covariance)
    np.fill_diagonal(correlation, errors > 0)
    order = np.argsort(adopted.index)
    pairs = np.ix_(order, order)
    return errors[order], correlation[pairs], covariance[pairs]
