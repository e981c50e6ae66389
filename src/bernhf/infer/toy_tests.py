"""Hypothesis tests whose statistics are calibrated with toys.

As in pyhf, the toys of each hypothesis come from the fit to the data with the POI held there.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.asymptotics import BAND, UpperTest
from bernhf.infer.fitter import Fitter, keep_lower
from bernhf.infer.toy_engine import TIE, ToyP, run_toys, too_many_failed
from bernhf.model import Data
from bernhf.model.data import take

_FEWEST = 5  # toys expected in the tail that sets a limit


def likelihood_ratios(
    fitter: Fitter, poi: int, value: float, start: Floats, toys: Data
) -> dict[str, Any]:
    """Return -2 ln of each toy's profile likelihood ratio at `value`, and its fitted POI."""
    held, free = fitter.solve(start, {poi: value}, toys=toys), fitter.solve(start, toys=toys)
    if len(low := np.flatnonzero(held.converged & (held.deviance < free.deviance - TIE))):
        keep_lower(free, fitter.solve(held.values[low], toys=take(toys, low), warm=True), low)
    impossible = np.isinf(held.deviance) & free.converged  # these data rule the value out
    with np.errstate(invalid="ignore"):
        ratio = held.deviance - free.deviance
    converged = impossible | held.converged & free.converged & (ratio > -1e-3)
    return {
        "ratio": np.where(converged, ratio.clip(0), 0),
        "poi": free.values[:, poi],
        "converged": converged,
    }


@dataclass(frozen=True)
class ToyCLs:
    """CLs at one POI value. `error` is that of the observed CLs, from the finite toys."""

    observed: float
    error: float
    expected: Floats
    signal: ToyP
    background: ToyP


def toy_cls(test: UpperTest, value: float, size: int) -> ToyCLs:
    """Return CLs from `size` toys of each hypothesis."""
    fitter, (q_observed, _) = test.fitter, test.at(value)
    samples = []
    for stream, truth in enumerate((test.background, test.conditional(value)[0])):
        work = partial(likelihood_ratios, fitter, test.poi, value, truth)
        drawn = run_toys(fitter, truth, size, work, [stream], f"toys at {value:.4g}")
        if failure := too_many_failed(int((~drawn["converged"]).sum()), size):
            raise ResultError(*failure)
        samples.append((np.where(drawn["poi"] > value, 0, drawn["ratio"]), drawn["converged"]))

    def tails(q: float) -> list[ToyP]:
        return [ToyP.of(statistics, converged, q) for statistics, converged in samples]

    typical = np.quantile(samples[0][0][samples[0][1]], ndtr(BAND), method="inverted_cdf")
    expected = np.array([min(s.p / b.p, 1) for b, s in map(tails, typical)])
    background, signal = tails(q_observed)
    ratio = min(signal.p / background.p, 1)
    error = ratio * sum((1 - p.p) / (1 + p.above) for p in (signal, background)) ** 0.5
    return ToyCLs(ratio, error, expected, signal, background)


def toy_limits(
    test: UpperTest, alpha: float, size: int
) -> tuple[list[float | None], dict[float, ToyCLs]]:
    """Return five expected limits and the observed one, with the points that were tested.

    Points start around the asymptotic limits, spread until every limit is bracketed, and are then
    added inside the brackets. A limit is None if the toys are too few to reach so low a CLs.
    """
    rough = test.limits(alpha)
    tested: dict[float, ToyCLs] = {}
    wanted = set(np.geomspace(0.7 * rough.min(), 1.3 * rough.max(), 7).tolist())
    for _ in range(8):
        tested.update({value: toy_cls(test, value, size) for value in sorted(wanted)})
        values = np.array(sorted(tested))
        curves = np.log([[*tested[v].expected, tested[v].observed] for v in values]).T - np.log(
            alpha
        )
        found = [_crossing(values, curve) for curve in curves]
        # At a limit, CLs+b = alpha CLb: too few toys in that tail cannot place it.
        typical = np.append(ndtr(-BAND), max(point.background.p for point in tested.values()))
        found = [
            pair if size * alpha * clb >= _FEWEST else (None, None)
            for pair, clb in zip(found, typical, strict=True)
        ]
        wanted = {value for _, value in found if value is not None}
        if values[-1] > 4 * rough.max():
            wanted = {value for value in wanted if value < values[-1]}
        if not wanted:
            break
    return [limit for limit, _ in found], dict(sorted(tested.items()))


def _crossing(values: Floats, curve: Floats) -> tuple[float | None, float | None]:
    """Return where a falling curve first crosses 0, and a point to test next, if one is needed."""
    if not (curve < 0).any():
        return None, float(1.6 * values[-1])
    if (k := int((curve < 0).argmax())) == 0:
        return None, float(values[0] / 1.6)
    limit = float(np.interp(0, curve[[k, k - 1]], values[[k, k - 1]]))
    return limit, float(np.sqrt(values[k] * values[k - 1])) if values[k] > 1.15 * values[
        k - 1
    ] else None
