"""A model as an `iminuit.Minuit`."""

from typing import TYPE_CHECKING, Unpack

import numpy as np

from bernhf.arrays import Floats
from bernhf.infer.datasets import make_fitter
from bernhf.infer.options import Options, Source

if TYPE_CHECKING:
    from iminuit import Minuit

_OUTSIDE = 1e30  # -2 ln L where a yield is negative: MINUIT cannot work with infinity
_NO_LIMIT = 1e12  # under a wider limit, its internal transformation has no digits left


def to_minuit(model: Source, **options: Unpack[Options]) -> "Minuit":
    """Return a Minuit on -2 ln L, with our names, starts, bounds and analytic gradient."""
    from iminuit import Minuit

    fitter = make_fitter(model, options)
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
