"""Second derivatives of the deviance, by HESSE wherever HESSE can give them."""

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.pyhf_minuit.deviance import Deviance
from bernhf.backends.pyhf_minuit.finite_differences import Differences

SINGULAR = 1e-6  # the smallest eigenvalue, with a unit diagonal, that HESSE is trusted with
FEWEST_COUNTS = 1e-3  # HESSE's steps are too long for a bin with fewer, unless it has none


def _by_differences(differences: Differences, deviance: Deviance, point: Floats) -> Floats:
    expected, jacobian = differences.first(point)
    _, slope, curvature = deviance.terms(expected)
    return (jacobian * curvature) @ jacobian.T + differences.second(point, slope)


def _hesse(
    differences: Differences, deviance: Deviance, point: Floats, moves: Floats
) -> Floats | None:
    """Return HESSE's matrix for steps along the columns of `moves`, unless HESSE fails."""
    from iminuit import Minuit

    def terms(z: Floats) -> Floats:
        return deviance.terms(differences.model.expected((point + moves @ z)[None])[0])[0]

    here = np.zeros(moves.shape[1])
    level = terms(here)
    minuit = Minuit(lambda z: float((terms(z) - level).sum()), here)
    minuit.errordef, minuit.errors = 0.01, 0.1  # steps of about a thousandth of an error
    minuit.hesse()
    if not minuit.accurate or minuit.covariance is None:
        return None
    return 2 * minuit.errordef * np.linalg.inv(np.array(minuit.covariance))


def hessian(differences: Differences, deviance: Deviance, point: Floats, free: Bools) -> Floats:
    """Return the Hessian of the deviance, (parameters, parameters).

    Batched differences give a first matrix, and with it uncorrelated coordinates for HESSE. The
    first matrix stands if it is not clearly positive definite: HESSE would force it to be, and so
    hide a flat direction.
    """
    out = _by_differences(differences, deviance, point)
    block, counts = np.ix_(free, free), deviance.observed[deviance.sigmas == 0]
    diagonal = np.diag(out)[free]
    nearly_empty = ((counts > 0) & (counts < FEWEST_COUNTS)).any()
    if nearly_empty or not (free.any() and np.isfinite(out).all() and (diagonal > 0).all()):
        return out
    eigenvalues, axes = np.linalg.eigh(out[block] / np.sqrt(np.outer(diagonal, diagonal)))
    if eigenvalues[0] < SINGULAR:
        return out
    root = (axes * np.sqrt(eigenvalues)).T * np.sqrt(diagonal)  # out = root' root
    moves = np.eye(len(point))[:, free] @ np.linalg.inv(root)
    if (whitened := _hesse(differences, deviance, point, moves)) is not None:
        out[block] = root.T @ whitened @ root
    return out
