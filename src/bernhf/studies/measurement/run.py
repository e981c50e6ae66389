"""Add derived quantities, breakdowns and values by channel to the intervals of a fit."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from bernhf.infer.curvature.covariance import at_bounds
from bernhf.infer.hypotests.intervals import IntervalResult, calibrated_interval
from bernhf.infer.minimization.datasets import require_unblinded
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.profiling.groups import Patterns
from bernhf.infer.profiling.profile import FitProfile, Interval, profile_intervals
from bernhf.infer.profiling.rays import require_measurable
from bernhf.results import join_names
from bernhf.studies.measurement.breakdown import breakdown_of
from bernhf.studies.measurement.derived import Derived
from bernhf.studies.measurement.per_channel import SplitPoi
from bernhf.studies.measurement.result import BrokenDownInterval, MeasurementResult


def _field_values(instance: object) -> dict[str, Any]:
    return {one.name: getattr(instance, one.name) for one in fields(instance)}  # type: ignore[arg-type]


def measure(
    fitter: Fitter,
    plain: IntervalResult,
    *,
    toys: int | None,
    breakdown: bool,
    groups: Patterns,
    derived: Mapping[str, str],
    per_channel: bool,
) -> MeasurementResult:
    """Return the `plain` intervals of a fitter, with what else `interval` was asked for."""
    cl, notes = plain.cl, list(plain.notes)

    def with_parts(
        fitter: Fitter,
        index: int,
        interval: Interval,
        chi_square: Interval,
        converted: Callable[[Interval], Interval] = lambda same: same,
    ) -> Interval:
        if not (breakdown or groups):
            return interval
        parts = breakdown_of(fitter, index, chi_square, cl, groups, converted)
        return BrokenDownInterval(**_field_values(interval), breakdown=parts)

    asymptotic, index_of = dict(plain.asymptotic.parameters), fitter.model.parameters.index
    intervals = {
        name: with_parts(fitter, index_of(name), interval, asymptotic[name])
        for name, interval in plain.parameters.items()
    }
    if derived or per_channel:
        require_unblinded(fitter)
    for name, expression in derived.items():
        quantity = Derived(fitter, name, expression)
        tied, index = quantity.fitter, quantity.index
        require_measurable(tied, index)
        (of_tie,) = profile_intervals(tied, [index], cl)
        asymptotic[name] = chi_square = quantity.converted(of_tie)
        interval = calibrated_interval(FitProfile(tied, index), chi_square, cl, toys)
        intervals[name] = with_parts(tied, index, interval, chi_square, quantity.converted)

    channels = compatibility = None
    if per_channel:
        split = SplitPoi(fitter)
        own_values, indices = split.fitter, list(split.indices.values())
        channels = {}
        chi_squares = profile_intervals(own_values, indices, cl) if indices else []
        for channel, index, chi_square in zip(split.indices, indices, chi_squares, strict=True):
            interval = calibrated_interval(FitProfile(own_values, index), chi_square, cl, toys)
            channels[channel] = with_parts(own_values, index, interval, chi_square)
        compatibility = split.compatibility()
        if split.unmeasured:
            notes.append(f"No value of its own can be measured in {join_names(split.unmeasured)}.")
        if at_bounds(own_values, own_values.valid_best_fit().values)[indices].any():
            notes.append("A channel's value is on its bound, so the compatibility's p errs high.")

    everything = {**intervals, **(channels or {})}
    if (breakdown or groups) and any(one.method != "asymptotic" for one in everything.values()):
        notes.append("A breakdown is that of the asymptotic interval.")
    gathered = _field_values(IntervalResult.of(cl, intervals, asymptotic))
    changed = {key: gathered[key] for key in ("parameters", "method", "asymptotic")}
    changed["notes"] = notes
    return MeasurementResult(
        **_field_values(plain) | changed,
        poi=fitter.model.poi,
        channels=channels,
        compatibility=compatibility,
    )
