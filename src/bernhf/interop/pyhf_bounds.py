"""The bounds that stock pyhf needs to reach our results, found by getting those results."""

import math
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import BernhfError
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.hypotests.asymptotics import UpperTest, poi_profile
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model.domain import binding_polynomials, edge_places
from bernhf.results import join_names

_IMPLICIT = 10.0  # pyhf's upper bound on a factor. The compiler gives a coefficient ten times that
_IMPLICIT_PULL = 5.0  # pyhf's bound, on either side, on a normsys or histosys
_ERRORS = 3  # how far from the best fit an interval or a scan may go


@dataclass(frozen=True)
class Reach:
    """Wider `bounds` by parameter, the bins that are `on_edge` in some fit, and what to say.

    `fit` is the best fit, and `ends` has a row for each fit of CLs and the limit, if there is one.
    """

    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    on_edge: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fit: FitResult | None = None
    ends: Floats = field(default_factory=lambda: np.empty((0, 0)))


def _room(size: float) -> float:
    """Return a power of ten, so that rounding in the fits does not show in the output."""
    return 10.0 ** math.ceil(math.log10(2 * size))


def _test_fits(fitter: Fitter, test_poi: float, cl: float) -> tuple[list[Floats], list[Floats]]:
    """Return where the fits of CLs and of a limit end: those to the data, and to Asimov data."""
    observed, expected, tested = [], [], [test_poi]
    with suppress(BernhfError):  # what we cannot compute, pyhf need not reach
        test = UpperTest(poi_profile(fitter), "qtilde")
        observed += [test.profile.fitter.valid_best_fit().values, test.profile.point(0.0)]
        with suppress(BernhfError):
            limits = test.limits(1 - cl)  # one that does not exist is infinite
            tested.append(float(limits[np.isfinite(limits)].max()))
        for value in tested:
            with suppress(BernhfError):
                observed.append(test.profile.point(value))
                expected.append(test.asimov.point(value))
    return observed, expected


def _lifted(fitter: Fitter, sizes: Floats) -> dict[str, tuple[float, float]]:
    """Give room to the parameters that we leave unbounded and that may need it."""
    bounds, parameters = {}, fitter.model.parameters
    for i in np.flatnonzero(np.isinf(fitter.upper)):
        name, kind, lower = parameters.names[i], parameters.kinds[i], float(fitter.lower[i])
        if kind in ("normsys", "histosys", "binshift"):
            if sizes[i] > _IMPLICIT_PULL:
                # The effect is exponential, so a power of ten could overflow in pyhf's first steps.
                room = 10.0 * math.ceil((sizes[i] + _ERRORS) / 10)
                bounds[name] = (-room, room)
        elif kind != "shape" and sizes[i] > (5 * _IMPLICIT if np.isinf(lower) else _IMPLICIT):
            room = _room(sizes[i])
            bounds[name] = (max(lower, -room), room)
    return bounds


def reach(fitter: Fitter, test_poi: float = 1.0, cl: float = 0.95) -> Reach:
    """Fit, test and find the limit, and see how far each parameter goes."""
    if not fitter.best.converged:
        why = fitter.failure(fitter.best.deviance)
        return Reach(notes=[f"The bounds may be too narrow, because our own fit failed: {why}."])
    model, best = fitter.model, fitter.best.values
    observed, expected = _test_fits(fitter, test_poi, cl)
    ends = np.abs([fitter.start, best, *observed, *expected]).max(axis=0)
    fit = FitResult(fitter, fitter.best)
    errors = np.nan_to_num(fit.error_vector, posinf=0)
    spread = np.abs(best) + _ERRORS * np.minimum(errors, 100 * np.maximum(ends, 1))
    bounds, notes = _lifted(fitter, np.maximum(ends, spread)), []
    if model.poi is not None and not fitter.fixed[poi := model.poi_index()]:
        lower, upper = float(fitter.lower[poi]), float(fitter.upper[poi])
        if (top := max(values[poi] for values in [best, *observed])) > upper:
            bounds[model.poi] = (lower, _room(top))
            notes.append(
                f"The stated upper bound of {model.poi}, {upper:g}, is raised to {_room(top):g}: "
                "CLs and the limit go past it."
            )
        if lower > 0 or best[poi] < 0:
            notes.append(
                f"pyhf's qtilde gives our CLs only if the lower bound of {model.poi} is 0, and in "
                f"the measurement {model.measurement!r} it is {lower:g}."
            )
    edges = (edge_places(model, values, fitter.data) for values in [best, *observed])
    if on_edge := list(dict.fromkeys(place for places in edges for place in places)):
        notes.append(
            f"A fit by stock pyhf would leave the domain: ours hold the yield at 0 in "
            f"{join_names(on_edge)}, where pyhf lets it go negative and reports a lower minimum."
        )
    binding = (binding_polynomials(model, values) for values in [best, *observed])
    if held := list(dict.fromkeys(name for names in binding for name in names)):
        notes.append(
            f"Our fits keep {join_names(held)} from going below 0. pyhf cannot, so its fits may "
            "end lower, with a negative background."
        )
    return Reach(bounds, on_edge, notes, fit, np.array([best, *observed, *expected]))
