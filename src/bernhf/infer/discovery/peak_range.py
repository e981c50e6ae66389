"""The range over which a fit looks for a peak of free position or width.

The tail of its highest q0 follows from the mean number of separate excesses above a level z^2
(Gross and Vitells, arXiv:1005.1891):

    N(z) = exp(-z^2/2) sum over d of L_d He_(d-1)(z) / (2 pi)^((d+1)/2).

The L_d measure the range that is searched, with the angle between two peaks' scores as distance:
L_1 is a length or half a perimeter, and L_2 an area.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import eval_hermitenorm

from bernhf.arrays import Floats
from bernhf.infer.discovery import settings
from bernhf.infer.discovery.global_p_value import log_any_excess
from bernhf.infer.discovery.injected_toys import Injections, needs_injections, with_signals
from bernhf.infer.discovery.shared_shape import shared_shape, without_chance_excess
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.peak_scan import PeakScan
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.toy_mc.toy_fitter import ToyFitter, ToyProfiles
from bernhf.infer.toy_mc.toy_run import Columns, ToyRun
from bernhf.model import Data


def searched_shape(fitter: Fitter, null: Floats) -> list[int]:
    """Return the shape parameters over which a fit looks for the signal.

    They are the signal's own, and those that it shares with samples too weak to pin them.
    """
    unshared, shared = fitter.signal_shape(), shared_shape(fitter, null)
    if not shared.parameters:
        return unshared
    left_free = shared.freedom * range_sizes(fitter, null, shared.parameters)[1:].sum()
    return unshared if left_free < settings.PINNED else unshared + shared.parameters


class PeakRange:
    """The `SearchRange` of a signal whose shape floats, in a profile whose POI is at least 0."""

    def __init__(self, profile: FitProfile, many_events: bool) -> None:
        self._profile, self._null = profile, profile.point(0.0)
        fitter, null = profile.fitter, self._null
        unshared, shared = fitter.signal_shape(), shared_shape(fitter, null)
        self._sizes, self._truth = range_sizes(fitter, null, unshared), null
        if shared.parameters:
            whole = range_sizes(fitter, null, unshared + shared.parameters)
            self._truth = without_chance_excess(
                fitter, null, shared.cost, whole[1] - self._sizes[1]
            )
            self._sizes += shared.freedom * (whole - self._sizes)
        peaks = (peak for peak in fitter.peaks if profile.index in peak.strengths)
        counted_by_formula = {i for peak in peaks for i in (peak.position, *peak.widths)}
        self.formula_holds = (
            many_events
            and counted_by_formula.issuperset(unshared)
            and searched_shape(fitter, null) == unshared
        )

    def log_tail(self, q0: float) -> float:
        """See `SearchRange`."""
        z, orders = q0**0.5, np.arange(1, len(self._sizes))
        densities = eval_hermitenorm(orders - 1, z).clip(0) / (2 * np.pi) ** ((orders + 1) / 2)
        with np.errstate(divide="ignore"):
            return log_any_excess(np.log(self._sizes[1:] @ densities) - q0 / 2, z)

    def highest_q0(self, q0: float, toys: int) -> ToyRun:
        """See `SearchRange`. The fits start with no signal, and not at the data's excess."""
        fitter, null = self._profile.fitter, self._null
        fit = ToyFitter(fitter, self._profile.index, [0.0], start=null, held_starts=null[None])
        run = ToyRun(fitter, self._truth, partial(_q0_of, fit), label="global toys")
        run.grow(toys)
        return run

    @np.errstate(all="ignore")
    def injections(self, q0: float) -> list[Injections]:
        """See `SearchRange`. They are a width apart, over the range of one peak."""
        fitter, null, poi = self._profile.fitter, self._truth, self._profile.index
        scans = _signal_scans(fitter, null, searched_shape(fitter, null))
        if len(scans) != 1 or poi not in scans[0].peak.factors:
            return []
        (scan,) = scans
        background = scan.background(null[None])
        scale = scan.normalisation(background, scan.counts(fitter.data))[0]
        points, sparse = [], False
        for point in scan.points:
            positions = scan.positions(point, per_width=1)
            templates = scan.templates(point, positions, poi)
            rows = templates.rows
            yields = templates.events * scale[rows], (background[0] * scale)[rows]
            sparse |= needs_injections(*yields, q0)
            moved = scan.peak.motions[0].moved(point, positions)
            points.append(with_signals(fitter.model, moved, *yields, q0))
        return [Injections(fitter.model, null, np.vstack(points))] if sparse else []


def _q0_of(fit: Callable[[Data], ToyProfiles], toys: Data) -> Columns:
    return {"statistic": fit(toys).ratio[:, 0]}


def _signal_scans(fitter: Fitter, null: Floats, searched: list[int]) -> list[PeakScan]:
    """Return the grid of each of the signal's peaks, over the parameters that are searched."""
    poi, scans = fitter.model.poi_index(), []
    for peak in (peak for peak in fitter.peaks if poi in peak.strengths):
        held = fitter.fixed.copy()
        held[[poi, *(i for i in peak.shape if i not in searched)]] = True
        scans.append(PeakScan(fitter.model, peak, null, held, fitter.lower, fitter.upper))
    return scans


@np.errstate(all="ignore")
def range_sizes(fitter: Fitter, null: Floats, searched: list[int]) -> Floats:
    """Return L_0 = 1, L_1, ... for the positions and widths that are searched.

    The ranges of several peaks combine as a product of polynomials does.
    """
    sizes = np.ones(1)
    for scan in _signal_scans(fitter, null, searched):
        sizes = np.convolve(sizes, _Scores(scan, null, fitter.data).sizes())
    return sizes


class _Scores:
    """The scores of one peak over its grid, as vectors whose products are their covariances."""

    def __init__(self, scan: PeakScan, null: Floats, data: Data) -> None:
        self._scan = scan
        self._scale = scan.normalisation(scan.background(null[None]), scan.counts(data))[0]
        self._response = scan.response(null, self._scale)

    def _at(self, point: Floats, positions: Floats) -> Any:
        from scipy.sparse import csr_array

        templates = self._scan.templates(point, positions)
        rows, events = templates.rows, templates.events
        places = np.indices(rows.shape)[0].ravel(), rows.ravel()
        shape = len(rows), self._scan.n_rows
        return csr_array(((events * self._scale[rows]).ravel(), places), shape)

    def _covariance(self, a: Any, b: Any) -> Floats:
        variance, modes = self._response.variance, self._response.modes
        return a.multiply(b) @ (1 / variance) - np.vecdot(a @ modes, b @ modes)

    def _angles(self, a: Any, b: Any) -> Floats:
        """Return the angle between each pair of scores, or 0 where one is wholly masked."""
        norms = np.sqrt(self._covariance(a, a) * self._covariance(b, b))
        return np.nan_to_num(np.arccos((self._covariance(a, b) / norms).clip(-1, 1)))

    def sizes(self) -> Floats:
        """Return 1, half the perimeter and the area. A line is a strip of no width."""
        scan, perimeter, area = self._scan, 0.0, 0.0
        for point in scan.points[[0, -1]]:
            line = self._at(point, scan.positions(point, settings.STEPS_PER_WIDTH))
            perimeter += self._angles(line[:-1], line[1:]).sum()
        for narrow, wide in pairwise(scan.points):
            positions = scan.positions(narrow, settings.STEPS_PER_WIDTH)
            low, high = self._at(narrow, positions), self._at(wide, positions)
            across, slanted = self._angles(low, high), self._angles(low[1:], high[:-1])
            perimeter += across[0] + across[-1]
            area += _triangles(self._angles(low[:-1], low[1:]), across[:-1], slanted)
            area += _triangles(self._angles(high[:-1], high[1:]), across[1:], slanted)
        return np.array([1, perimeter / 2, area])


def _triangles(a: Floats, b: Floats, c: Floats) -> float:
    """Return the total area of triangles with these sides, by Heron's formula."""
    s = (a + b + c) / 2
    return float(np.sqrt((s * (s - a) * (s - b) * (s - c)).clip(0)).sum())
