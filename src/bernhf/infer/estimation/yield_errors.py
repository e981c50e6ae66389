"""Each sample's yields at any point, and their errors before and after a fit."""

from collections.abc import Mapping

import numpy as np

from bernhf.arrays import Floats
from bernhf.backends import Curvature
from bernhf.infer.curvature.covariance import Covariance
from bernhf.infer.curvature.propagation import Modes, Sums, Yields, variances
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.estimation.settings import FLAT_DRIFT
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model.sample_yields import binned_yields, event_yields


@np.errstate(all="ignore")
def sample_stacks(fitter: Fitter, points: Floats, edges: Mapping[str, Floats]) -> list[Floats]:
    """Return (points, samples, bins) for each channel.

    The bins are the unmasked ones or, for an unbinned channel, those between its `edges`.
    """
    model = fitter.model
    samples: dict[str, list[Floats]] = {channel.name: [] for channel in model.layout.channels}
    for sample, in_bins in zip(model.layout.samples, binned_yields(model, points), strict=True):
        samples[sample.channel.name].append(model.layout.weighted(in_bins, sample.channel.rows))
    stacks = {name: np.stack(in_bins, axis=1) for name, in_bins in samples.items()}
    return list((stacks | event_yields(model, points, edges, like=fitter.data)).values())


def prefit_values(fitter: Fitter) -> Floats:
    """Return the workspace's starts, with the fixed parameters at their values."""
    return np.where(fitter.fixed, fitter.start, fitter.model.parameters.start)


def _prefit_modes(fitter: Fitter) -> Modes:
    """Return the modes that the constraints alone give."""
    parameters = fitter.model.parameters
    widths = np.where(fitter.fixed, 0, parameters.width)
    shared = np.eye(len(widths), parameters.n_global) * widths[: parameters.n_global]
    for members, cholesky in parameters.correlated:
        shared[np.ix_(members, members)] = cholesky * ~fitter.fixed[members, None]
    if not widths[parameters.n_global :].any():
        return Modes.along(shared)
    matrix = fitter.model.information(prefit_values(fitter), fitter.fixed)[0].emptied()
    matrix.add_diagonal(np.where(widths > 0, widths, np.inf)[None] ** -2.0)
    return Modes(shared, Covariance(Curvature(matrix), held=widths == 0).local_modes())


def errors_of(
    fit: FitResult, yields_at: Yields, sums: Sums = None, *, prefit: bool = False
) -> list[Floats]:
    """Return the errors of some yields, or of `sums` of them, with all correlations kept.

    They come from the fit's covariance or, with `prefit`, from the constraints alone. NaN marks a
    yield that a flat direction changes.
    """
    fitter, model, best = fit.fitter, fit.model, fit.best.values
    if prefit:
        before = variances(model, yields_at, prefit_values(fitter), _prefit_modes(fitter), sums)
        return [np.sqrt(variance) for variance in before]
    after = variances(model, yields_at, best, Modes.of(fit.covariance_operator), sums)
    errors = [np.sqrt(variance) for variance in after]
    if not fit.covariance_operator.ok[0]:
        return [error * np.nan for error in errors]
    drifts = variances(model, yields_at, best, Modes.along(fit.flatness.vectors.T), sums)
    for error, drift in zip(errors, drifts, strict=True):
        error[np.sqrt(drift) > FLAT_DRIFT * error + 1e-9] = np.nan
    return errors
