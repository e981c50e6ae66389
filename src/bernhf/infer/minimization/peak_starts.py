"""Starts for a peak: the places at which a scan over its whole range gains most."""

from dataclasses import replace
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima
from bernhf.infer.minimization import settings
from bernhf.infer.minimization.background_response import Response
from bernhf.infer.minimization.local_fitter import Batch, LocalFitter
from bernhf.infer.minimization.peak_scan import PeakScan, gains
from bernhf.infer.minimization.peaks import Peak
from bernhf.model.data import take


@np.errstate(all="ignore")
def peak_starts(
    fitter: LocalFitter, peak: Peak, batch: Batch, minima: Minima
) -> tuple[Ints, Floats]:
    """Return the starts that may lead below some minima, and the problem that each belongs to."""
    base = np.where(minima.converged[:, None], minima.values, batch.start)
    base[:, peak.shape] = np.where(batch.held, batch.start, fitter.start)[:, peak.shape]
    scan = _scan_for(fitter, peak, batch, base[0])
    counts = scan.counts(batch.toys or fitter.data)
    background, response, normalisation = _without_peak(fitter, scan, batch, base, counts)
    heights, places = _local_maxima(
        fitter, scan, batch, counts, background, response, normalisation
    )

    floating = ~batch.held.all(axis=0) & ~fitter.model.parameters.is_constrained
    free_tails = any(floating[i] for i in peak.shape if i != peak.position and i not in peak.widths)
    unmistakable = heights.max(axis=1).min() > settings.UNMISTAKABLE_GAIN
    known_shape = not free_tails and (unmistakable or not scan.widths)
    shortlist = settings.ROUGH_SHORTLIST
    free_size = peak.can_vanish and not batch.held[:, peak.strengths].any()
    sparse = response.counting.min() <= settings.LEAST_VARIANCE
    on_edge = sparse and fitter.model.positive_polynomials.binds(base).any()
    if (batch.toys or known_shape) and free_size and not on_edge:
        shortlist = settings.TOY_SHORTLIST if batch.toys else settings.DATA_SHORTLIST
    owner, chosen = _highest(heights, shortlist)
    starts = base[owner]
    for index, values in places.items():
        starts[:, index] = values[owner, chosen]
    if batch.toys or known_shape:
        new = ~_already_fitted(scan, starts, scan.spacings[chosen], take(minima, owner))
        owner, starts = owner[new], starts[new]
    return owner, starts


def _scan_for(fitter: LocalFitter, peak: Peak, batch: Batch, values: Floats) -> PeakScan:
    """Return the peak's grid. Fits of one model mostly need the same, so the last one is kept."""
    model, held = fitter.model, np.logical_and.reduce(batch.held)
    # The pulls of constrained parameters change a peak too little to matter to a scan.
    pulled = model.parameters.is_constrained & ~held
    reference = np.where(peak.parameters & ~pulled, values, model.parameters.start)
    reference[peak.strengths] = 1
    key = b"".join(part.tobytes() for part in (reference, held, fitter.lower, fitter.upper))
    if (last := peak.last_scan.get(key)) is None:
        peak.last_scan.clear()
        last = PeakScan(model, peak, reference, held, fitter.lower, fitter.upper)
        peak.last_scan[key] = last
    return last


def _without_peak(
    fitter: LocalFitter, scan: PeakScan, batch: Batch, base: Floats, counts: Floats
) -> tuple[Floats, Response, Floats]:
    """Return the background as it would be fitted with the peak off, and how it can follow a peak.

    Also return the factor on each row's yield, which is 1 but in channels that are not extended.
    `base` has fits with the peak. Those that are far from the fits without it are replaced.
    """

    def at_base() -> tuple[Floats, Response, Floats]:
        background = scan.background(base)
        normalisation = scan.normalisation(background, counts)
        return (
            background * normalisation,
            scan.response(base[0], normalisation[0], settings.LEAST_VARIANCE),
            normalisation[0],
        )

    if not (scan.peak.can_vanish and scan.peak.has_background):
        return at_base()
    far, shift = np.ones(len(base), dtype=bool), None
    if scan.free_background.unconstrained and (batch.held == batch.held[0]).all():
        background, response, normalisation = at_base()
        shift = response.shift(counts - background)
        far[:] = ~(np.abs(shift) <= settings.LINEAR_BACKGROUND * background).all(axis=1)
        far |= background.min(axis=1) < settings.LEAST_VARIANCE
        if not far.any():
            return background + shift, response, normalisation
    base[far] = _fitted_without(fitter, scan.peak, take(batch, far), base[far])
    background, response, normalisation = at_base()
    if shift is not None:
        background[~far] += shift[~far]
    return background, response, normalisation


def _fitted_without(fitter: LocalFitter, peak: Peak, batch: Batch, start: Floats) -> Floats:
    """Return fits with the peak switched off, or the `start` where those fail."""
    off, held = start.copy(), batch.held.copy()
    off[:, peak.strengths], held[:, peak.strengths] = 0, True
    for other in fitter.peaks:
        if other is peak or other.has_background:
            held[:, other.shape] = True
    released = replace(fitter, fixed=np.zeros_like(fitter.fixed), start=off[0])
    fits = released.solve(off, toys=batch.toys, fixed=held)
    return np.where(fits.converged[:, None], fits.values, start)


def _local_maxima(
    fitter: LocalFitter,
    scan: PeakScan,
    batch: Batch,
    counts: Floats,
    background: Floats,
    response: Response,
    normalisation: Floats,
) -> tuple[Floats, dict[int, Floats]]:
    """Return the gain at each place that beats its neighbours, or -inf, as (problems, places).

    Also return, by index, the peak's parameters at all places.
    """
    model, peak = fitter.model, scan.peak
    counts = np.broadcast_to(counts, background.shape)
    limits = np.where(batch.held, batch.start, np.array([fitter.lower, fitter.upper])[:, None])
    heights, values = [], []
    for point, positions, by_strength in scan.grid:
        gain = np.zeros((len(background), len(positions)))
        place: dict[Any, Any] = {i: point[i] for i in scan.widths}
        for index, templates in by_strength.items():
            if scan.not_extended:
                templates = templates._replace(
                    events=templates.events * normalisation[templates.rows]
                )
            if index is None:
                gain += gains(templates, counts, background, response, *np.ones((2, len(gain))))[0]
                continue
            strength = model.strengths[index]
            least, most = strength.size_at(limits[:, :, index])
            rise, size = gains(templates, counts, background, response, least, most)
            gain, place[index] = gain + rise, strength.value_for(size)
        if peak.position is not None:
            place[peak.position] = positions
            gain -= _constraint_cost(fitter, batch, peak.position, positions)
        height = gain.copy()
        height[:, 1:][gain[:, 1:] <= gain[:, :-1]] = -np.inf
        height[:, :-1][gain[:, :-1] < gain[:, 1:]] = -np.inf
        heights.append(height)
        values.append({index: value + np.zeros(gain.shape) for index, value in place.items()})
    places = {index: np.concatenate([one[index] for one in values], axis=1) for index in values[0]}
    return np.concatenate(heights, axis=1), places


def _constraint_cost(fitter: LocalFitter, batch: Batch, index: int, values: Floats) -> Any:
    """Return what a parameter's constraint takes off ln L at some values, (problems, values)."""
    parameters = fitter.model.parameters
    if not (width := parameters.width[index]):
        return 0.0
    centres = fitter.model.constraint_centres(batch.toys or fitter.data)
    centre = centres[:, np.searchsorted(parameters.constrained, index), None]
    return 0.5 * ((values - centre) / width) ** 2


def _highest(heights: Floats, shortlist: settings.Shortlist) -> tuple[Ints, Ints]:
    """Return the problem and the place of each local maximum that deserves a fit."""
    order = np.argsort(-heights, axis=1)[:, : shortlist.most]
    top = heights[np.arange(len(heights))[:, None], order]
    lowest = top[:, :1] - shortlist.margin - shortlist.share * np.abs(top[:, :1])
    owner, rank = np.nonzero(top > lowest)
    return owner, order[owner, rank]


def _already_fitted(scan: PeakScan, starts: Floats, spacings: Floats, minima: Minima) -> Bools:
    """Say which starts are within a step of the grid of a minimum that has the peak on."""
    peak, fitted = scan.peak, minima.values
    same = minima.converged & (fitted[:, peak.strengths] != 0).all(axis=1)
    same = same & (np.abs(np.log2(starts[:, scan.widths] / fitted[:, scan.widths])) < 1).all(axis=1)
    if peak.position is not None:
        same &= np.abs(starts[:, peak.position] - fitted[:, peak.position]) <= spacings
    return same
