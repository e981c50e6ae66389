"""More starts for a fit, wherever the likelihood is known to have several minima.

A peak is tried at the best places of a scan over its whole range. A free shape under a polynomial
is moved along the valley in which the two stand in for each other. A curved factor is tried beyond
its turning points, and a factor that has ended at 0 is switched on again. Each function overwrites
a batch of fits with any lower minima.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from bernhf.arrays import NO_YIELD, Bools, Floats, Ints
from bernhf.backends import Minima
from bernhf.infer.minimization import settings
from bernhf.infer.minimization.local_fitter import Batch, LocalFitter, keep_lower
from bernhf.infer.minimization.peak_starts import peak_starts
from bernhf.infer.minimization.peaks import Peak, has_no_floor
from bernhf.infer.minimization.turning_points import dips
from bernhf.linalg.arrowhead import factorise
from bernhf.model import Model
from bernhf.model.data import take
from bernhf.model.sample_yields import turning_parameters

#: As a share of the diagonal, this gives a flat direction a large variance in place of none.
_RIDGE = 1e-11


def _try_starts(
    fitter: LocalFitter,
    batch: Batch,
    minima: Minima,
    owner: Ints,
    starts: Floats,
    held_first: Bools | None = None,
) -> None:
    """Fit the problems `owner` from `starts`, after a fit that keeps any `held_first` there."""
    if not len(owner):
        return
    held, toys = batch.held[owner], batch.toys and take(batch.toys, owner)
    starts = np.where(held, batch.start[owner], starts.clip(fitter.lower, fitter.upper))
    if held_first is not None:
        starts = fitter.solve(starts, toys=toys, fixed=held | held_first, retry=False).values
    others = fitter.solve(starts, toys=toys, fixed=held, retry=False)
    usable = others.converged & ~_collapsed(fitter, others.values, held)
    order = np.lexsort((others.deviance, ~usable, owner))
    best = order[np.unique(owner[order], return_index=True)[1]]
    best = best[usable[best]]
    spike = _collapsed(fitter, minima.values[owner[best]], held[best])
    minima.converged[owner[best[spike]]] = False
    keep_lower(minima, [part[best] for part in others], owner[best])


def _has_fallen(minima: Minima, before: Floats) -> bool:
    return bool((minima.deviance < before - settings.NEW_MINIMUM).any())


def _collapsed(fitter: LocalFitter, values: Floats, held: Bools) -> Any:
    """Say where a width has shrunk onto one event. There ln L grows without limit."""
    model = fitter.model
    unbinned = (peak for peak in fitter.peaks if any(s.channel.unbinned for s in peak.samples))
    formulas = (formula for peak in unbinned for formula in peak.formulas)
    cores = [i for f in formulas for i in f.plain_indices(list(f.shape.widths)[:1])]
    narrow = (values < settings.COLLAPSED_WIDTH * model.parameters.start) & has_no_floor(
        model, fitter.lower
    )
    return (narrow & ~held)[:, cores].any(axis=1)


def scan_peaks(fitter: LocalFitter, batch: Batch, minima: Minima) -> None:
    """Try each peak all over its range. Several peaks take turns, and trade places."""
    positions = [peak.position for peak in fitter.peaks if peak.position is not None]
    for _ in range(settings.ROUNDS):
        before = minima.deviance.copy()
        for peak in fitter.peaks:
            wanted = _floats(peak, batch)
            if batch.toys and not peak.has_background:  # alone, a peak has one place to be
                wanted &= ~minima.converged
            if len(which := np.flatnonzero(wanted)):
                owner, starts = peak_starts(fitter, peak, take(batch, which), take(minima, which))
                _try_starts(fitter, batch, minima, which[owner], starts)
        for pair in map(list, combinations(positions, 2)):
            which = np.flatnonzero(~batch.held[:, pair].any(axis=1))
            starts = minima.values[which]
            starts[:, pair] = starts[:, pair[::-1]]
            inside = ((starts >= fitter.lower) & (starts <= fitter.upper))[:, pair].all(axis=1)
            _try_starts(fitter, batch, minima, which[inside], starts[inside])
        if len(fitter.peaks) < 2 or not _has_fallen(minima, before):
            return


def cross_turning_points(fitter: LocalFitter, batch: Batch, minima: Minima) -> None:
    """Try the other dips along each parameter in which a factor is curved."""
    turning = turning_parameters(fitter.model)
    for _ in range(settings.ROUNDS):
        before = minima.deviance.copy()
        for i in turning:
            if len(which := np.flatnonzero(~batch.held[:, i])):
                origin = np.where(minima.converged[:, None], minima.values, batch.start)[which]
                owner, starts = dips(fitter, i, origin, take(batch.toys or fitter.data, which))
                _try_starts(fitter, batch, minima, which[owner], starts)
        if len(turning) < 2 or not _has_fallen(minima, before):
            return


def _floats(peak: Peak, batch: Batch) -> Any:
    """Say in which problems a peak can move or change its width, and is not switched off."""
    moving = peak.widths if peak.position is None else [peak.position, *peak.widths]
    free = ~batch.held[:, moving].all(axis=1)
    if not peak.can_vanish:
        return free
    return free & ~(batch.held & (batch.start == 0))[:, peak.strengths].all(axis=1)


def revive_factors(fitter: LocalFitter, batch: Batch, minima: Minima) -> None:
    """Fit again with any free factor that has ended at 0 held at its start, and then released.

    At 0 a factor switches off its samples' systematics, and so hides what those could gain.
    """
    model = fitter.model
    if batch.toys or not model.has_systematics:
        return
    parameters = model.parameters
    factors = parameters.free_factors & (fitter.lower == 0) & (fitter.start > 0)
    factors[parameters.n_global :] = False
    if model.poi is not None:
        factors[model.poi_index()] = False
    off = factors & (minima.values == 0) & ~batch.held & minima.converged[:, None]
    if len(which := np.flatnonzero(off.any(axis=1))):
        starts = np.tile(fitter.start, (len(which), 1))
        _try_starts(fitter, batch, minima, which, starts, held_first=off[which])


def follow_valleys(fitter: LocalFitter, batch: Batch, minima: Minima) -> None:
    """Move each free shape that a polynomial multiplies. Toys get one round, and the data more."""
    model, members = fitter.model, np.arange(len(minima.values))
    shapes = [i for i in model.shape_parameters_under_polynomial if not batch.held[:, i].any()]
    for _ in range(settings.ROUNDS if shapes else 0):
        before = minima.deviance.copy()
        origin = np.where(minima.converged[:, None], minima.values, fitter.start)
        starts, held_first = _valley_starts(model, origin, fitter.fixed, shapes, batch.toys is None)
        _try_starts(fitter, batch, minima, np.resize(members, len(starts)), starts, held_first)
        if batch.toys or not _has_fallen(minima, before):
            return


@np.errstate(all="ignore")
def _valley_starts(
    model: Model, origin: Floats, fixed: Bools, shapes: list[int], thorough: bool
) -> tuple[Floats, Bools]:
    """Return (starts x batch, parameters), and which parameters a first fit should hold in each.

    Either one shape parameter is moved, or the polynomials are tilted. With those held, the
    other parameters follow them along the valley.
    """
    steps = settings.VALLEY_STEPS[: 3 if thorough and len(shapes) > 1 else 2]
    pairs = [
        *_moved(model, origin, fixed, shapes, steps),
        *_tilted(model, origin, settings.VALLEY_TILTS[: 1 + thorough]),
    ]
    held_first = np.array([held for _, held in pairs]).repeat(len(origin), axis=0)
    return np.vstack([start for start, _ in pairs]), held_first


def _moved(
    model: Model, origin: Floats, fixed: Bools, shapes: list[int], steps: tuple[float, ...]
) -> Iterator[tuple[Floats, Bools]]:
    matrix, _ = model.information(origin[0], fixed)
    factor = factorise(matrix, held=fixed[None], ridge=_RIDGE * matrix.diagonal() + NO_YIELD)
    for index in shapes:
        held = np.arange(len(fixed)) == index
        column = factor.solve(1.0 * held[None])[0] * model.parameters.shapes
        follow = np.nan_to_num(column / column[index]) if factor.ok[0] else held
        for step in (*steps, *np.negative(steps)):
            yield origin + step * model.parameters.scale[index] * follow, held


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
