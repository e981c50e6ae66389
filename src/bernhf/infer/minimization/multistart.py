"""More starts for a fit, wherever the likelihood is known to have several minima.

A peak is tried at the best places of a scan over its whole range. A free shape under a polynomial
is moved along the valley in which the two stand in for each other. A curved factor is tried beyond
its turning points. Each function overwrites a batch of fits with any lower minima.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima
from bernhf.infer.minimization.local_fitter import Batch, LocalFitter, keep_lower
from bernhf.infer.minimization.peak_scan import PeakScan, gains
from bernhf.infer.minimization.peaks import Peak, has_background, has_no_floor
from bernhf.infer.minimization.turning_points import dips
from bernhf.linalg.arrowhead import factorise
from bernhf.model import Model
from bernhf.model.data import take
from bernhf.model.sample_yields import turning_parameters

_ROUNDS = 4  # of further starts, while they keep finding lower minima
_STEPS = (0.5, 1.3, 4.0)  # of a shape parameter, in units of its scale
_TILTS = (4.0, 1.5)  # of a polynomial: ln of the ratio of its ends
#: The most places at which a peak is fitted, and how far below the highest gain in ln L theirs
#: may be: by a margin, plus a share of that gain. A scan ranks places best where the peak's size
#: is free, so toys of that kind need few fits.
_FEW_PLACES, _MANY_PLACES = (4, 0.3, 0.2), (8, 2.0, 0.5)
#: So does a peak in the data that gains this much, which is ten sigma, unless its tails float.
_UNMISTAKABLE = 50
_COLLAPSED = 1e-3  # of its start: so narrow a peak has shrunk onto one event


def _try_starts(
    fitter: LocalFitter, batch: Batch, found: Minima, owner: Ints, starts: Floats, led: Any = None
) -> None:
    """Fit the problems `owner` from `starts`. A first fit holds the parameters that are `led`."""
    if not len(owner):
        return
    held, toys = batch.held[owner], batch.toys and take(batch.toys, owner)
    starts = np.where(held, batch.start[owner], starts.clip(fitter.lower, fitter.upper))
    if led is not None:
        starts = fitter.solve(starts, toys=toys, fixed=held | led, retry=False).values
    others = fitter.solve(starts, toys=toys, fixed=held, retry=False)
    usable = others.converged & ~_collapsed(fitter, others.values, held)
    order = np.lexsort((others.deviance, ~usable, owner))
    best = order[np.unique(owner[order], return_index=True)[1]]
    best = best[usable[best]]
    spike = _collapsed(fitter, found.values[owner[best]], held[best])
    found.converged[owner[best[spike]]] = False
    keep_lower(found, [part[best] for part in others], owner[best])


def _collapsed(fitter: LocalFitter, values: Floats, held: Bools) -> Any:
    """Say where a width has shrunk onto one event. There ln L grows without limit."""
    model = fitter.model
    unbinned = (peak for peak in fitter.peaks if any(s.channel.unbinned for s in peak.samples))
    formulas = (formula for peak in unbinned for formula in peak.formulas)
    widths = [
        i for f in formulas for i in f.plain_indices(list(f.shape.widths)[:1])
    ]  # of the cores
    narrow = (values < _COLLAPSED * model.parameters.start) & has_no_floor(model, fitter.lower)
    return (narrow & ~held)[:, widths].any(axis=1)


def scan_peaks(fitter: LocalFitter, batch: Batch, found: Minima) -> None:
    """Try each peak all over its range. Several peaks take turns, and trade places."""
    positions = [peak.position for peak in fitter.peaks if peak.position is not None]
    for _ in range(_ROUNDS):
        before = found.deviance.copy()
        for peak in fitter.peaks:
            wanted = _floats(peak, batch)
            if batch.toys and not has_background(peak):  # alone, a peak has one place to be
                wanted &= ~found.converged
            if len(which := np.flatnonzero(wanted)):
                owner, starts = _peak_starts(fitter, peak, take(batch, which), take(found, which))
                _try_starts(fitter, batch, found, which[owner], starts)
        for pair in map(list, combinations(positions, 2)):
            which = np.flatnonzero(~batch.held[:, pair].any(axis=1))
            starts = found.values[which]
            starts[:, pair] = starts[:, pair[::-1]]
            inside = ((starts >= fitter.lower) & (starts <= fitter.upper))[:, pair].all(axis=1)
            _try_starts(fitter, batch, found, which[inside], starts[inside])
        if len(fitter.peaks) < 2 or not (found.deviance < before - 1e-4).any():
            return


def cross_turning_points(fitter: LocalFitter, batch: Batch, found: Minima) -> None:
    """Try the other dips along each parameter in which a factor is curved."""
    turning = turning_parameters(fitter.model)
    for _ in range(_ROUNDS):
        before = found.deviance.copy()
        for i in turning:
            if len(which := np.flatnonzero(~batch.held[:, i])):
                origin = np.where(found.converged[:, None], found.values, batch.start)[which]
                owner, starts = dips(fitter, i, origin, take(batch.toys or fitter.data, which))
                _try_starts(fitter, batch, found, which[owner], starts)
        if len(turning) < 2 or not (found.deviance < before - 1e-4).any():
            return


def _floats(peak: Peak, batch: Batch) -> Any:
    """Say in which problems a peak can move or change its width, and is not switched off."""
    own = peak.widths if peak.position is None else [peak.position, *peak.widths]
    free = ~batch.held[:, own].all(axis=1)
    if None in peak.factors:
        return free
    return free & ~(batch.held & (batch.start == 0))[:, peak.strengths].all(axis=1)


def _without_peak(fitter: LocalFitter, peak: Peak, batch: Batch, found: Minima) -> Floats:
    """Return fits with the peak switched off, or failing that the best values that there are."""
    start = np.where(found.converged[:, None], found.values, batch.start)
    start[:, peak.shape] = np.where(batch.held, batch.start, fitter.start)[:, peak.shape]
    if None in peak.factors or not has_background(peak):
        return start
    off, held = start.copy(), batch.held.copy()
    off[:, peak.strengths] = 0
    held[:, peak.strengths] = True
    for one in fitter.peaks:
        if one is peak or has_background(one):
            held[:, one.shape] = True
    released = replace(fitter, fixed=np.zeros_like(fitter.fixed), start=off[0])
    base = released.solve(off, toys=batch.toys, fixed=held)
    return np.where(base.converged[:, None], base.values, start)


@np.errstate(all="ignore")
def _peak_starts(
    fitter: LocalFitter, peak: Peak, batch: Batch, found: Minima
) -> tuple[Ints, Floats]:
    """Return starts at the best places of a scan, and the problem that each belongs to."""
    model, base = fitter.model, _without_peak(fitter, peak, batch, found)
    data, parameters = batch.toys or fitter.data, model.parameters
    scan = PeakScan(
        model, peak, base[0], np.asarray(batch.held.all(axis=0)), fitter.lower, fitter.upper
    )
    background = scan.background(base)
    counts = np.broadcast_to(scan.counts(data), background.shape)
    normalisation = scan.normalisation(background, counts)
    response = scan.response(base[0], normalisation[0])
    background *= normalisation
    least = np.where(batch.held, batch.start, fitter.lower)
    most = np.where(batch.held, batch.start, fitter.upper)

    heights, places = [], []
    columns: list[Any] = [*scan.widths, *peak.strengths, peak.position]
    for point in scan.points:
        positions = scan.positions(point)
        gain = np.zeros((len(base), len(positions)))
        moved = {i: point[i] for i in scan.widths} | {peak.position: positions}
        for factor in set(peak.factors):
            templates = scan.templates(point, positions, factor)
            templates.events[:] *= normalisation[0, templates.rows]
            ends = np.ones((2, len(base)))
            if factor is not None:
                ends = model.strengths[factor].size_at(np.array([least.T[factor], most.T[factor]]))
            rise, size = gains(templates, counts, background, response, *ends)
            gain += rise
            if factor is not None:
                moved[factor] = model.strengths[factor].value_for(size)
        if peak.position is not None and (sigma := parameters.width[peak.position]):
            centres = model.likelihood.constraints.centres(data.aux)
            centre = centres[:, np.searchsorted(parameters.constrained, peak.position), None]
            gain -= 0.5 * ((positions - centre) / sigma) ** 2
        padded = np.pad(gain, [(0, 0), (1, 1)], constant_values=-np.inf)
        heights.append(np.where((gain > padded[:, :-2]) & (gain >= padded[:, 2:]), gain, -np.inf))
        places.append(np.stack([np.broadcast_to(moved[i], gain.shape) for i in columns], axis=2))

    summits = np.hstack(heights)
    has_tails = not set(peak.shape) <= {peak.position, *peak.widths}
    brief = batch.toys or (summits.max(axis=1).min() > _UNMISTAKABLE and not has_tails)
    few = brief and None not in peak.factors and not batch.held[:, peak.strengths].any()
    owner, chosen = _highest(summits, *(_FEW_PLACES if few else _MANY_PLACES))
    starts = base[owner]
    for index, values in zip(columns, np.hstack(places)[owner, chosen].T, strict=True):
        if index is not None:
            starts[:, index] = values
    if brief:
        new = ~_already_found(scan, starts, take(found, owner))
        owner, starts = owner[new], starts[new]
    return owner, starts


def _already_found(scan: PeakScan, starts: Floats, found: Minima) -> Any:
    """Say which starts are within a step of the grid of a minimum that has the peak on."""
    same = found.converged & (found.values[:, scan.peak.strengths] != 0).all(axis=1)
    same = same & (np.abs(np.log2(starts / found.values))[:, scan.widths] < 1).all(axis=1)
    if scan.peak.position is not None and len(starts):
        location = scan.peak.motions[0].location
        apart = np.abs(location(starts) - location(found.values))
        same = same & (apart < scan.peak.narrowest(starts) / 2)
    return same


def _highest(heights: Floats, most: int, margin: float, share: float) -> tuple[Ints, Ints]:
    """Return the problem and the place of each summit of a scan that deserves a fit."""
    order = np.argsort(-heights, axis=1)[:, :most]
    top = np.take_along_axis(heights, order, axis=1)
    owner, rank = np.nonzero(top > top[:, :1] - margin - share * np.abs(top[:, :1]))
    return owner, order[owner, rank]


def follow_valleys(fitter: LocalFitter, batch: Batch, found: Minima) -> None:
    """Move each free shape that a polynomial multiplies. Toys get one round, and the data more."""
    model, members = fitter.model, np.arange(len(found.values))
    shapes = [i for i in model.shape_parameters_under_polynomial if not batch.held[:, i].any()]
    for _ in range(_ROUNDS if shapes else 0):
        before = found.deviance.copy()
        origin = np.where(found.converged[:, None], found.values, fitter.start)
        starts, led = _valley_starts(model, origin, fitter.fixed, shapes, batch.toys is None)
        _try_starts(fitter, batch, found, np.resize(members, len(starts)), starts, led)
        if batch.toys or not (found.deviance < before - 1e-6).any():
            return


@np.errstate(all="ignore")
def _valley_starts(
    model: Model, origin: Floats, fixed: Bools, shapes: list[int], thorough: bool
) -> tuple[Floats, Bools]:
    """Return (starts x batch, parameters), and which parameters lead in each.

    Either one shape parameter is moved, or the polynomials are tilted. A first fit should hold the
    leaders, so that the others follow them along the valley.
    """
    steps = _STEPS[: 3 if thorough and len(shapes) > 1 else 2]
    pairs = [
        *_moved(model, origin, fixed, shapes, steps),
        *_tilted(model, origin, _TILTS[: 1 + thorough]),
    ]
    leaders = np.array([led for _, led in pairs]).repeat(len(origin), axis=0)
    return np.vstack([start for start, _ in pairs]), leaders


def _moved(
    model: Model, origin: Floats, fixed: Bools, shapes: list[int], steps: tuple[float, ...]
) -> Iterator[tuple[Floats, Bools]]:
    matrix, _ = model.information(origin[0], fixed)
    factor = factorise(matrix, held=fixed[None], ridge=1e-11 * matrix.diagonal() + 1e-30)
    for leader in shapes:
        led = np.arange(len(fixed)) == leader
        column = factor.solve(1.0 * led[None])[0] * model.parameters.shapes
        follow = np.nan_to_num(column / column[leader]) if factor.ok[0] else led
        for step in (*steps, *np.negative(steps)):
            yield origin + step * model.parameters.scale[leader] * follow, led


def _tilted(
    model: Model, origin: Floats, tilts: tuple[float, ...]
) -> Iterator[tuple[Floats, Bools]]:
    ramp = np.zeros(origin.shape[1])
    for factor in model.factors:
        if "shape" in factor.sample.spec and factor.mean is None and not factor.exponential:
            ramp[factor.coefficients] = np.linspace(0, 1, len(ramp[factor.coefficients]))
    if ramp.any():
        for tilt in (*tilts, *np.negative(tilts)):
            yield np.where(ramp > 0, np.abs(origin) * np.exp(tilt * ramp), origin), ramp > 0
