"""The global p-value: how often no signal gives so high a q0 anywhere in the allowed range.

Toys that search the whole range count that directly. Further out, the tail follows from the mean
number of separate excesses above a level z^2 (Gross and Vitells, arXiv:1005.1891):

    N(z) = exp(-z^2/2) sum over d of L_d He_(d-1)(z) / (2 pi)^((d+1)/2).

The L_d measure the range that is searched, with the angle between two peaks' scores as distance:
L_1 is a length or half a perimeter, and L_2 an area. Where there are toys, they set the size of the
tail at the highest level that they reach, which takes in low counts and any other free parameter.
Over a sparse background the tail is not smooth, and toys with an injected signal measure it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import eval_hermitenorm, log_ndtr, ndtri_exp

from bernhf.arrays import Bools, Floats
from bernhf.errors import ResultError
from bernhf.infer.discovery.injected_toys import (
    Injections,
    injected_p,
    needs_injections,
    with_signals,
)
from bernhf.infer.discovery.shared_shape import shared_shape, without_chance_excess
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.peak_scan import PeakScan
from bernhf.infer.toy_mc.toy_engine import TIE, ToyP, Work, run_toys, too_many_failed
from bernhf.model import Data

#: With this many toys above a level, its p-value is good to 16%, and z to about 0.06.
IN_REACH = 40
#: Default toys: more where they can count the p-value itself, and it is small.
_FEW_TOYS, _MANY_TOYS = 2000, 4000
_COUNTABLE = (0.003, 0.1)
_OUT_OF_REACH = 1e-4
_STEPS_PER_WIDTH = 4  # chords this short measure a length to 1%

#: A shared shape is pinned if it leaves less than this of L_1 + L_2. The p-value is then within a
#: few per cent of the local one.
_PINNED = 0.02


@dataclass(frozen=True)
class GlobalP:
    """A global p-value, as `log_p0`, with its `relative_error` from the finite `toys`.

    `log_asymptotic` is the value from the formula alone. If `extrapolated`, too few toys reached
    the data, and they set the size of the formula's tail.
    """

    log_p0: float
    log_asymptotic: float
    relative_error: float = 0.0
    toys: ToyP | None = None
    extrapolated: bool = False

    @property
    def method(self) -> str:
        """How the p-value was found."""
        if self.toys is None:
            return "asymptotic"
        return "toys and upcrossings" if self.extrapolated else "toys"


def z_of(log_p: float) -> float:
    """Return the one-sided Gaussian equivalent of a p-value, and at least 0."""
    return max(-float(ndtri_exp(log_p)), 0.0)


def searched_shape(fitter: Fitter, null: Floats) -> list[int]:
    """Return the shape parameters over which a fit looks for the signal.

    They are the signal's own, and those that it shares with samples too weak to pin them.
    """
    own, shared = fitter.signal_shape(), shared_shape(fitter, null)
    if not shared.parameters:
        return own
    sizes = range_sizes(fitter, null, shared.parameters)
    return own if shared.freedom * sizes[1:].sum() < _PINNED else own + shared.parameters


def global_p(
    fitter: Fitter, null: Floats, q0: float, toys: int | None, many_events: bool
) -> GlobalP:
    """Return the p-value of a q0 that was maximised over the signal's free shape.

    The fitter holds the POI at or above 0, and `null` is its fit with the POI at 0. With `toys=0`
    the formula alone is used, and with None as many toys as z needs. It needs none if they could
    not reach the data, there are `many_events`, and the formula counts every free parameter.
    """
    own, shared = fitter.signal_shape(), shared_shape(fitter, null)
    sizes, truth = range_sizes(fitter, null, own), null
    if shared.parameters:
        whole = range_sizes(fitter, null, own + shared.parameters)
        truth = without_chance_excess(fitter, null, shared.cost, whole[1] - sizes[1])
        sizes += shared.freedom * (whole - sizes)
    tail = partial(log_tail, sizes)
    if toys is None:
        peaks = (peak for peak in fitter.peaks if fitter.model.poi_index() in peak.strengths)
        counted_by_formula = {i for peak in peaks for i in (peak.position, *peak.widths)}
        holds = many_events and counted_by_formula.issuperset(own)
        holds = holds and searched_shape(fitter, null) == own
        toys = default_toys(tail(q0), formula_holds=holds)
    if not toys:
        return GlobalP(tail(q0), tail(q0))
    work = partial(_highest_q0, fitter, null)
    drawn = run_toys(fitter, truth, toys, work, label="global toys")
    found = tail_from_toys(drawn["q0"], drawn["converged"], q0, tail)
    if not found.extrapolated:
        return found
    return tail_from_injections(found, fitter, _injections(fitter, truth, q0), work, q0, toys)


def tail_from_injections(
    extrapolated: GlobalP,
    fitter: Fitter,
    injections: Sequence[Injections],
    highest_q0: Work,
    q0: float,
    toys: int,
) -> GlobalP:
    """Replace an extrapolated p-value by one from toys with a signal, if those can measure it."""
    if not injections or not (found := injected_p(fitter, injections, highest_q0, q0, toys)):
        return extrapolated
    return GlobalP(found.log_p0, extrapolated.log_asymptotic, found.relative_error, found.toys)


@np.errstate(all="ignore")
def _injections(fitter: Fitter, null: Floats, q0: float) -> list[Injections]:
    """Return signals a width apart over the range of one peak, or none unless they are needed."""
    scans = _signal_scans(fitter, null, searched_shape(fitter, null))
    if len(scans) != 1:
        return []
    (scan,), poi = scans, fitter.model.poi_index()
    if poi not in scan.peak.factors:
        return []
    background = scan.background(null[None])
    scale = scan.normalisation(background, scan.counts(fitter.data))[0]
    points, sparse = [], False
    for point in scan.points:
        positions = scan.positions(point, per_width=1)
        rows, events = scan.templates(point, positions, poi)
        yields = events * scale[rows], (background[0] * scale)[rows]
        sparse |= needs_injections(*yields, q0)
        points.append(with_signals(scan.peak.motions[0].moved(point, positions), poi, *yields, q0))
    return [Injections(fitter.model, null, np.vstack(points))] if sparse else []


def default_toys(log_asymptotic: float, formula_holds: bool) -> int:
    """Return how many toys a global p-value of about this size needs."""
    p = np.exp(log_asymptotic)
    if formula_holds and p < _OUT_OF_REACH:
        return 0
    return _MANY_TOYS if _COUNTABLE[0] < p < _COUNTABLE[1] else _FEW_TOYS


def tail_from_toys(
    drawn: Floats, converged: Bools, q0: float, log_formula: Callable[[float], float]
) -> GlobalP:
    """Count the toys whose highest q0 reaches the data's, or scale the formula's tail to them."""
    toys, asymptotic = len(drawn), log_formula(q0)
    counted = ToyP.of(drawn, converged, q0)
    if failure := too_many_failed(counted.failed, toys):
        raise ResultError(*failure)
    highest = np.sort(drawn[converged])[-min(IN_REACH, 1 + toys // 5) :]
    highest = highest[highest > TIE]
    if counted.above and counted.above >= len(highest):
        error = ((1 - counted.p) / counted.above) ** 0.5
        return GlobalP(float(np.log(counted.p)), asymptotic, error, counted)
    if not len(highest):  # no toy has any excess, so they only cap the p-value
        return GlobalP(min(asymptotic, float(np.log(counted.p))), asymptotic, 1.0, counted, True)
    reached = ToyP.of(drawn, converged, highest[0])
    log_p = np.log(reached.above / reached.n) + asymptotic - log_formula(highest[0])
    # A tail that falls more slowly than the formula's shows in the toys that did reach the data.
    log_p = max(log_p, np.log(counted.lower)) if counted.above else log_p
    return GlobalP(float(log_p), asymptotic, reached.above**-0.5, counted, True)


def _highest_q0(fitter: Fitter, null: Floats, toys: Data) -> dict[str, Any]:
    poi = fitter.model.poi_index()
    idle = {i: null[i] for i in fitter.signal_shape()}
    held = fitter.search(null, {poi: 0.0, **idle}, toys=toys)
    free = fitter.search(np.where(held.converged[:, None], held.values, null), toys=toys)
    converged = held.converged & free.converged
    with np.errstate(invalid="ignore"):
        q0 = np.where(converged, held.deviance - free.deviance, 0)
    return {"q0": q0.clip(0), "converged": converged}


def log_tail(sizes: Floats, q0: float) -> float:
    """Return ln of the chance of an excess above q0: at one place, or in any of N(z) others."""
    z, orders = q0**0.5, np.arange(1, len(sizes))
    terms = sizes[1:] * eval_hermitenorm(orders - 1, z).clip(0) / (2 * np.pi) ** ((orders + 1) / 2)
    with np.errstate(divide="ignore"):
        return log_any_excess(np.log(terms.sum()) - q0 / 2, z)


def log_any_excess(log_excesses: float, z: float) -> float:
    """Return ln of the chance of an excess above z, at one place or among a mean number more."""
    if log_excesses < -20:  # two excesses at once are too rare to matter
        return float(np.logaddexp(log_ndtr(-z), log_excesses))
    return float(np.log(-np.expm1(log_ndtr(z) - np.exp(log_excesses))))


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

        rows, events = self._scan.templates(point, positions)
        places = np.indices(rows.shape)[0].ravel(), rows.ravel()
        shape = len(rows), self._scan.n_rows
        return csr_array(((events * self._scale[rows]).ravel(), places), shape)

    def _covariance(self, a: Any, b: Any) -> Floats:
        _, variance, modes = self._response
        return a.multiply(b) @ (1 / variance) - np.vecdot(a @ modes, b @ modes)

    def _angles(self, a: Any, b: Any) -> Floats:
        """Return the angle between each pair of scores, or 0 where one is wholly masked."""
        norms = np.sqrt(self._covariance(a, a) * self._covariance(b, b))
        return np.nan_to_num(np.arccos((self._covariance(a, b) / norms).clip(-1, 1)))

    def sizes(self) -> Floats:
        """Return 1, half the perimeter and the area. A line is a strip of no width."""
        scan, perimeter, area = self._scan, 0.0, 0.0
        for point in scan.points[[0, -1]]:
            line = self._at(point, scan.positions(point, _STEPS_PER_WIDTH))
            perimeter += self._angles(line[:-1], line[1:]).sum()
        for narrow, wide in pairwise(scan.points):
            positions = scan.positions(narrow, _STEPS_PER_WIDTH)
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
