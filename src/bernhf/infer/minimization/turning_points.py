"""Further minima along a parameter on which yields depend through a curved function.

A factor such as 1 + 0.3 c + 0.1 c^2 takes most values twice, so the likelihood has two minima in
c. With all else held, -2 ln L along c has a dip at each, and a fit from there finds its bottom.
"""

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.errors import InputError, Problem
from bernhf.infer.minimization import settings
from bernhf.infer.minimization.envelope.form_fitter import FormFitter
from bernhf.infer.minimization.local_fitter import LocalFitter
from bernhf.model import Data
from bernhf.model.sample_yields import turning_parameters

#: In units of a parameter's scale.
_SIDE = np.geomspace(settings.NEAREST_DIP, settings.FURTHEST_DIP, settings.DIP_STEPS)
_OFFSETS = np.concatenate([-_SIDE[::-1], [0], _SIDE])


def dips(fitter: LocalFitter, index: int, values: Floats, data: Data) -> tuple[Ints, Floats]:
    """Return the other dips along one parameter: for each, its row of `values`, and the point.

    `data` has one dataset, or one for each row.
    """
    model = fitter.model
    grid = values[:, [index]] + _OFFSETS * model.parameters.scale[index]
    grid = grid.clip(fitter.lower[index], fitter.upper[index])
    along = np.arange(values.shape[1]) == index
    if data.size == 1:
        lines = (
            np.where(along, line[:, None], row) for line, row in zip(grid, values, strict=True)
        )
        heights = np.array([model.deviances(points, data) for points in lines])
    else:
        columns = (np.where(along, line[:, None], values) for line in grid.T)
        heights = np.transpose([model.deviances(points, data) for points in columns])
    bottoms = np.full(heights.shape, np.inf)
    for outwards in (slice(len(_SIDE), None), slice(len(_SIDE), None, -1)):
        line = heights[:, outwards]
        beyond = np.pad(line[:, 2:], [(0, 0), (0, 1)], constant_values=np.inf)
        fallen = (
            line[:, 1:] + settings.DIP_DEPTH * np.maximum(np.abs(line[:, 1:]), 1) < line[:, :-1]
        )
        bottoms[:, outwards][:, 1:] = np.where(
            fallen & (line[:, 1:] <= beyond), line[:, 1:], np.inf
        )
    lowest = np.argsort(bottoms, axis=1)[:, : settings.MOST_DIPS]
    owner, rank = np.nonzero(np.isfinite(np.take_along_axis(bottoms, lowest, axis=1)))
    return owner, np.where(along, grid[owner, lowest[owner, rank], None], values[owner])


def other_minima(fitter: FormFitter, index: int, best: Floats, below: float) -> Floats:
    """Return the fits to the data, beside the `best`, that have a deviance `below` some value.

    They lie beyond a turning point, or have other forms.
    """
    turned = _beyond_turning_points(fitter, index, best, below)
    return np.vstack([turned, fitter.minima_of_other_forms(index, below)])


def _beyond_turning_points(fitter: LocalFitter, index: int, best: Floats, below: float) -> Floats:
    none = np.empty((0, len(best)))
    if index not in turning_parameters(fitter.model) or fitter.fixed[index]:
        return none
    if not len(starts := dips(fitter, index, best[None], fitter.data)[1]):
        return none
    minima = fitter.solve(starts, retry=False)
    distance = np.abs(minima.values[:, index] - best[index]) / fitter.model.parameters.scale[index]
    return minima.values[minima.converged & (minima.deviance < below) & (distance > _SIDE[0] / 10)]


def require_steady_signal(fitter: LocalFitter, poi: int) -> None:
    """Refuse a one-sided test of a POI that, as it rises from 0, brings the yields back again."""
    model = fitter.model
    if poi not in turning_parameters(model):
        return
    null = np.where(np.arange(len(fitter.start)) == poi, 0.0, fitter.start)
    rising = fitter.bounded(poi, 0, np.inf)
    if len(again := dips(rising, poi, null[None], model.asimov(null))[1]):
        name, value = model.parameters.names[poi], again[0, poi]
        cause = (
            f"the yields turn back towards those of {name} = 0 near {name} = {value:.2g}, so "
            "CLs, an upper limit and a one-sided significance have no meaning"
        )
        raise InputError(Problem(f"the POI {name!r}", cause, "Use interval, or scan."))
