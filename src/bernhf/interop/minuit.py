"""A model as an `iminuit.Minuit`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.keywords import public

if TYPE_CHECKING:
    from iminuit import Minuit

_OUTSIDE = 1e30  # -2 ln L where a yield is negative: MINUIT cannot work with infinity
_NO_LIMIT = 1e12  # under a wider limit, its internal transformation has no digits left


@public
def to_minuit(
    model: Source,
    *,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: str | None = None,
) -> "Minuit":
    """Return the likelihood under MINUIT.

    Parameters
    ----------
    model
        A workspace, or a `Model`.

    Returns
    -------
    iminuit.Minuit
        On -2 ln L, with our names, starts, bounds and analytic gradient. It has not yet run.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> round(bernhf.to_minuit(w).migrad().values["mu"], 1)
    0.9
    """
    from iminuit import Minuit

    fitter = make_fitter(model, Settings.of(locals()))
    own, data, parameters = fitter.model, fitter.data, fitter.model.parameters

    def twice_nll(values: Floats) -> float:
        return min(own.twice_nll(values, data), _OUTSIDE) if np.isfinite(values).all() else _OUTSIDE

    def gradient(values: Floats) -> Floats:
        return np.nan_to_num(own.gradient(np.nan_to_num(values), data), posinf=0, neginf=0)

    minuit = Minuit(twice_nll, fitter.start, grad=gradient, name=parameters.names)
    minuit.errordef = Minuit.LEAST_SQUARES
    minuit.errors = 0.1 * np.where(parameters.sigma > 0, parameters.sigma, parameters.scale)
    limits = np.column_stack([fitter.lower, fitter.upper])
    limits[np.abs(limits) > _NO_LIMIT] *= np.inf
    for i, fixed in enumerate(fitter.fixed):
        if not fixed:
            minuit.limits[i] = limits[i]
    minuit.fixed = fitter.fixed
    return minuit
