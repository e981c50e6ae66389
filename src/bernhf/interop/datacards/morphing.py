"""A histogram with its `shape` variations, as a sample with Combine's yields.

Combine has two kinds of channel. In an ordinary one, a histogram is a pdf: each variation is
rescaled to the nominal total, the morphed bins are kept above a floor, and the result is normalised
again and multiplied by the card's rate. With `autoMCStats` a histogram keeps its own total, and is
not normalised after the floor. In both, what a variation does to the total is a log-normal factor.

Combine keeps histograms in single precision, and passes some numbers on as text with six digits.
In a bin of a million events that shows in the likelihood, so the same is done here.
"""

from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.spec.problems import input_error, quote

Json = dict[str, Any]

#: The least content of a bin: of a pdf's share, or with `autoMCStats` of the events.
FLOOR = 1e-9
#: A variation whose two totals are both this near the nominal one leaves the rate alone.
_SAME_TOTAL = 1e-3
#: A rescaled variation this near the nominal shape is that shape but for round-off.
_SAME_SHAPE = 1e-14


class Variation(NamedTuple):
    """A `shape` line on one process. Its histograms are at `scale` times the parameter's ±1."""

    name: str
    scale: float
    up: Floats
    down: Floats


def single_precision(values: Floats) -> Floats:
    """Round as a TH1F does."""
    return values.clip(-1e38, 1e38).astype(np.float32).astype(float)


def log_normal(name: str, lo: float, hi: float) -> Json:
    """Return the modifier that is Combine's lnN, and its AsymPow."""
    data = {"lo": lo, "hi": hi, "interpolation": "logarithmic"}
    return {"name": name, "type": "normsys", "data": data}


def rate_modifier(name: str, scale: float, nominal: float, up: float, down: float) -> Json | None:
    """Return what a variation does to the rate, given the three totals, unless that is nothing."""
    for side, total in (("nominal", nominal), ("Up", up), ("Down", down)):
        if not total > 0:
            cause = f"the {side} histogram of {quote(name)} adds up to {total:g}"
            raise input_error(cause, "A shape needs a total above 0.")
    if max(abs(up / nominal - 1), abs(down / nominal - 1)) < _SAME_TOTAL:
        return None
    lo, hi = (float(f"{np.float64(total / nominal) ** scale:f}") for total in (down, up))
    if min(lo, hi) == 0:
        raise input_error(
            f"a variation of {quote(name)} has under a millionth of the nominal total"
        )
    return log_normal(name, lo, hi)


def _histosys(
    start: Floats, nominal: Floats, variations: list[Variation], logarithmic: bool
) -> list[Json]:
    """Return modifiers that move `start` as the rescaled variations move `nominal`.

    Combine morphs in scale x parameter, and joins the sides within the smallest scale, at most 1.
    """
    reach = min(1, *(variation.scale for variation in variations))
    modifiers, least = [], _SAME_SHAPE * np.abs(nominal).max()
    for name, scale, up, down in variations:
        sides = np.array([down, up])
        if np.abs(sides - nominal).max() <= least:
            continue
        if logarithmic:
            positive = (sides > 0) & (nominal > 0)
            sides = start * np.divide(sides, nominal, np.ones(sides.shape), where=positive) ** scale
        elif scale != 1 or start is not nominal:
            sides = start + scale * (sides - nominal)
        data: Json = dict(zip(("lo_data", "hi_data"), sides.tolist(), strict=True))
        data |= {} if scale == reach else {"smoothing": reach / scale}
        modifiers.append({"name": name, "type": "histosys", "data": data})
    return modifiers


def _rescaled(values: Floats, total: float) -> Floats:
    if not (present := values.sum()) > 0:
        raise input_error(f"a histogram adds up to {present:g}", "A shape needs a total above 0.")
    return values * (total / present)


def pdf_sample(
    nominal: Floats,
    variations: list[Variation],
    rate: float,
    *,
    floor: float = FLOOR,
    logarithmic: bool = False,
    padded: bool = False,
) -> Json:
    """Return the sample of a histogram in an ordinary channel. `floor` is a share of the total.

    In a channel that is `padded`, as it has fewer bins than another, Combine applies the floor to
    the nominal histogram too, after it has taken the differences from it.
    """
    if variations:
        total = abs(rate)
        if padded and not logarithmic and nominal.min() < 0:
            total /= _rescaled(nominal, 1).clip(floor).sum()
        nominal = _rescaled(nominal, total)
        start = nominal if total == abs(rate) else nominal.clip(floor * total)
        variations = [
            v._replace(up=_rescaled(v.up, total), down=_rescaled(v.down, total)) for v in variations
        ]
        if modifiers := _histosys(start, nominal, variations, logarithmic):
            morphing: Json = {"logarithmic": True} if logarithmic else {"floor": floor * total}
            morphing["normalized"] = True
            if rate < 0:
                modifiers.append({"name": "negative", "type": "factor", "data": {"expr": "-1"}})
            return {"data": start.tolist(), "morphing": morphing, "modifiers": modifiers}
    shares = (nominal / total if (total := nominal.sum()) > 0 else nominal).clip(floor)
    return {"data": _rescaled(shares, rate).tolist(), "modifiers": []}


def yields_at_nominal(nominal: Floats, logarithmic: bool) -> Floats:
    """Return the bins of a histogram in a channel with `autoMCStats`, with its parameters at 0."""
    return (_rescaled(nominal.clip(0), nominal.sum()) if logarithmic else nominal).clip(FLOOR)


def counts_sample(
    nominal: Floats, variations: list[Variation], unit: float, *, logarithmic: bool, rescale: bool
) -> Json:
    """Return the sample of a histogram in a channel with `autoMCStats`, multiplied by `unit`."""

    def side(values: Floats) -> Floats:
        return unit * (single_precision(_rescaled(values, nominal.sum())) if rescale else values)

    start = unit * nominal
    variations = [v._replace(up=side(v.up), down=side(v.down)) for v in variations]
    if not (modifiers := variations and _histosys(start, start, variations, logarithmic)):
        return {"data": (unit * yields_at_nominal(nominal, logarithmic)).tolist(), "modifiers": []}
    morphing: Json = {"logarithmic": True, "normalized": True} if logarithmic else {}
    morphing["floor"] = FLOOR * unit
    return {"data": start.tolist(), "morphing": morphing, "modifiers": modifiers}
