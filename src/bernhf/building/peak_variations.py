"""Systematics of a formula: a parameter that moves its peak, widens it, or changes its yield."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bernhf.building.formulas import product
from bernhf.building.simulation import PeakFit, Simulated, fit_peak
from bernhf.shapes import SHAPES
from bernhf.spec.problems import gather, input_error, quote

#: A shift below this share of the width, or a change below this share of the yield, is left out.
_NEGLIGIBLE = 1e-3
#: So is a change of the width below this share. It moves a fitted yield by half as much.
_NEGLIGIBLE_STRETCH = 5e-3
#: Up and down count as opposite if their mean is below this share of half their difference.
_SYMMETRIC = 0.1


@dataclass(frozen=True)
class Effect:
    """What one parameter does to a peak: factors as expressions, and the yield's at -1 and +1."""

    position: str | None = None
    width: str | None = None
    rate: tuple[float, float] | None = None


def stated_effect(name: str, sizes: Mapping[str, float]) -> Effect:
    """Return the effect of a relative `scale`, `resolution` and `rate`, each at one sigma."""
    for key, size in sizes.items():
        if not -1 < size < 1:
            remedy = "Give the relative change at one sigma, such as 0.05 or 5%."
            raise input_error(f"{size:g} is not between -1 and 1", remedy, key)
    scale, resolution, rate = (sizes.get(key) for key in ("scale", "resolution", "rate"))
    return Effect(
        position=f"1 {_term(scale, name)}" if scale else None,
        width=f"{1 + resolution:.9g}**{name}" if resolution else None,
        rate=(1 / (1 + rate), 1 + rate) if rate else None,
    )


def measured_effect(name: str, nominal: PeakFit, down: Simulated, up: Simulated) -> Effect:
    """Fit position and width to two shifted samples, with the nominal peak's form."""

    def refit(sample: Simulated) -> PeakFit:
        return fit_peak(sample, nominal.peak.kind, nominal.peak.form, free_form=False)

    def checked(sample: Simulated) -> PeakFit:
        return refit(sample).require_acceptable("It must differ only in position, width and yield.")

    centre = refit(nominal.sample)
    sides = gather([("down", lambda: checked(down)), ("up", lambda: checked(up))])
    mean, sigma = centre.peak.mean, centre.peak.sigma
    shifts = [side.peak.mean / mean - 1 for side in sides]
    stretches = [math.log(side.peak.sigma / sigma) for side in sides]
    position = _through(name, shifts, _NEGLIGIBLE * sigma / abs(mean))
    width = _through(name, stretches, _NEGLIGIBLE_STRETCH)
    return Effect(
        position=f"1 {position}" if position else None,
        width=f"exp({width.removeprefix('+ ')})" if width else None,
        rate=rate_effect(*(side.total / centre.total for side in sides)),
    )


def rate_effect(down: float, up: float) -> tuple[float, float] | None:
    """Return the factors on a yield at -1 and +1, unless they are too small to matter."""
    return (down, up) if max(abs(down - 1), abs(up - 1)) > _NEGLIGIBLE else None


def _term(size: float, name: str) -> str:
    return f"{'-' if size < 0 else '+'} {abs(size):.6g} * {name}"


def _through(name: str, changes: list[float], negligible: float) -> str:
    """Return the terms of the line, or the parabola, with these changes at -1 and +1."""
    down, up = changes
    slope, curvature = (up - down) / 2, (up + down) / 2
    terms = [_term(slope, name)] if abs(slope) > negligible else []
    if abs(curvature) > max(negligible, _SYMMETRIC * abs(slope)):
        terms.append(_term(curvature, f"{name}**2"))
    return " ".join(terms)


def with_effect(shape: Mapping[str, Any], name: str, effect: Effect) -> dict[str, Any]:
    """Return a shape, whose keys are numbers or expressions, with its peak moved and widened."""
    varied = dict(shape)
    location = SHAPES[shape["type"]].location if shape["type"] in SHAPES else None
    if not (effect.position or effect.width):
        return varied
    if location is None:
        raise input_error(f"a {shape['type']} has no peak to move or widen", "Give only a rate.")
    if not (name.isidentifier() and name.isascii()):
        raise input_error(
            f"{quote(name)} cannot be part of a formula", "Use letters, digits and _."
        )
    # A Voigtian's `width` is the particle's own, and no matter of resolution.
    factors = {key: effect.width for key in shape if key.startswith(("sigma", "shift"))}
    for key, factor in (factors | {location: effect.position}).items():
        if factor is None:
            continue
        if isinstance(shape[key], Mapping):
            raise input_error(f"{key} is a table, which cannot vary", "Write it as an expression.")
        varied[key] = product(shape[key], factor)
    return varied
