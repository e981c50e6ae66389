"""Factors that scale a whole sample: normfactor, lumi and normsys.

Beyond one sigma a normsys is hi^alpha or lo^-alpha. Within it, pyhf's code4 joins the two by a
polynomial. The `logarithmic` interpolation joins their logarithms instead, within half a sigma, as
a histosys joins yields. If lo = 1/hi it is hi^alpha everywhere, which is a log-normal uncertainty.
"""

from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.scatter import scatter
from bernhf.model.layout import Layout
from bernhf.model.parameters import Parameters

#: Stands in for a factor that is exactly 0, so that dividing by it gives the product of the rest.
TINY = 1e-100

_POWERS = np.arange(7)
_ENDS = np.array([[1.0], [-1.0]])
#: Takes value, slope and curvature at +1 and -1 to the coefficients of alpha^1 ... alpha^6.
_MATCH = np.linalg.inv(
    np.vstack(
        [d * _ENDS ** (_POWERS - n) for n, d in enumerate([1, _POWERS, _POWERS**2 - _POWERS])]
    )[:, 1:]
)
#: How far the logarithmic interpolation reaches, and its even term's coefficients of alpha^0 ...
_LOG_REACH = 0.5
_LOG_EVEN = np.array([0, 0, 15, 0, -10, 0, 3]) / 16 * _LOG_REACH ** (1.0 - _POWERS)


def nonzero(x: Floats) -> Floats:
    """Replace exact zeros by `TINY`, which is lost in the rounding of any other value."""
    return x + TINY


class ScalarState(NamedTuple):
    """`product` is (batch, samples). The rest is per entry: the parameter, and the factor."""

    product: Floats
    alpha: Floats
    factor: Floats
    outside: Any


class Scalars:
    """Each entry is one factor f on one sample, a polynomial in its parameter.

    A normfactor is the polynomial f = x. With the logarithmic interpolation it is ln f that is a
    polynomial. Outside that polynomial's reach a normsys is an exponential.
    """

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        at = parameters.positions
        linear = [
            (s.index, at[m["name"]]) for k in ("normfactor", "lumi") for s, m in layout.uses[k]
        ]
        uses = layout.uses["normsys"]
        hi, lo = (np.array([m["data"][k] for _, m in uses], dtype=float) for k in ("hi", "lo"))
        live = (hi != 1) | (lo != 1)
        hi, lo = hi[live], lo[live]
        in_logs = np.array(["interpolation" in m["data"] for _, m in uses], dtype=bool)[live]
        curved = np.array([[s.index for s, _ in uses], [at[m["name"]] for _, m in uses]], np.intp)
        pairs = np.hstack([np.array(linear, np.intp).reshape(-1, 2).T, curved[:, live]])
        self.n_samples = len(layout.samples)
        self.n_linear = len({index for _, index in linear})
        self.size = self.n_linear + parameters.kinds.count("normsys")

        reach = np.append(np.full(len(linear), np.inf), np.where(in_logs, _LOG_REACH, 1))
        #: How far each parameter may go with all its entries within their reach.
        self._inside = np.full(self.size, np.inf)
        np.minimum.at(self._inside, pairs[1], reach)
        up, down = np.log(hi), -np.log(lo)
        coefficients = np.zeros((7, pairs.shape[1]))
        coefficients[1, : len(linear)] = coefficients[0, len(linear) :] = 1
        ends = [hi - 1, lo - 1, hi * up, lo * down, hi * up**2, lo * down**2]
        coefficients[1:, len(linear) :] = _MATCH @ ends
        of_logs = _LOG_EVEN[:, None] * (up - down)
        of_logs[1] = (up + down) / 2
        coefficients[:, len(linear) :][:, in_logs] = of_logs[:, in_logs]
        logs = np.hstack([np.zeros((2, len(linear))), [up, down]])

        order = np.argsort(pairs[0], kind="stable")
        self.sample: Ints = pairs[0, order]
        self.parameter: Ints = pairs[1, order]
        self._reach: Floats = reach[order]
        self._in_logs = self._reach == _LOG_REACH if in_logs.any() else None
        self._up: Floats = logs[0, order]
        self._down: Floats = logs[1, order]
        self._value = np.ascontiguousarray(coefficients[: 7 if len(hi) else 2, order])
        self._derivative = self._value[1:] * _POWERS[1 : len(self._value), None]
        self._second = self._derivative[1:] * _POWERS[1 : len(self._derivative), None]
        #: Each entry's coefficient of the even term, were it a histosys.
        self.even = np.append(np.zeros(len(linear)), (hi + lo - 2) / 16)[order]
        self._scaled, self._first = np.unique(self.sample, return_index=True)

    def at(self, x: Floats) -> ScalarState:
        """Evaluate the factors at x, (batch, parameters)."""
        head = nonzero(x[:, : self.size])
        alpha: Floats = head.take(self.parameter, axis=1)
        factor, outside = _horner(self._value, alpha) if len(self._second) else alpha, None
        if self._in_logs is not None:
            np.exp(factor, out=factor, where=self._in_logs)
        if self.size > self.n_linear and np.count_nonzero(np.abs(head) > self._inside):
            outside = np.abs(alpha) > self._reach
            np.exp(alpha * self._logs(alpha), out=factor, where=outside)
        if len(self._scaled) == self.n_samples:
            product = np.multiply.reduceat(factor, self._first, axis=1)
            return ScalarState(product, alpha, factor, outside)
        product = np.ones((len(x), self.n_samples))
        if len(self.sample):
            product[:, self._scaled] = np.multiply.reduceat(factor, self._first, axis=1)
        return ScalarState(product, alpha, factor, outside)

    def _logs(self, alpha: Floats) -> Floats:
        return np.where(alpha > 0, self._up, self._down)

    def _relative(self, coefficients: Floats, state: ScalarState) -> Floats:
        """Return a derivative of each polynomial, over f unless the polynomial is ln f."""
        divisor = (
            state.factor if self._in_logs is None else np.where(self._in_logs, 1, state.factor)
        )
        return _horner(coefficients, state.alpha) / divisor

    def first_derivatives(self, state: ScalarState) -> Floats:
        """Return f'/f for each entry."""
        ratio = self._relative(self._derivative, state)
        if state.outside is not None:
            np.copyto(ratio, self._logs(state.alpha), where=state.outside)
        return ratio

    def gather(self, entries: Floats, weights: Floats) -> Floats:
        """Sum entries by parameter, each times the weight of its sample, (batch, samples)."""
        return scatter(entries * weights.take(self.sample, axis=1), self.parameter, self.size)

    def second_derivatives(self, state: ScalarState) -> Floats:
        """Return f''/f for each entry."""
        if not len(self._second):
            return np.zeros(state.factor.shape)
        ratio = self._relative(self._second, state)
        if self._in_logs is not None:
            ratio += self._in_logs * _horner(self._derivative, state.alpha) ** 2
        if state.outside is not None:
            np.copyto(ratio, self._logs(state.alpha) ** 2, where=state.outside)
        return ratio


def _horner(coefficients: Floats, x: Floats) -> Floats:
    if len(coefficients) == 1:
        return coefficients
    out = x * coefficients[-1]
    for row in coefficients[-2:0:-1]:
        out += row
        out *= x
    out += coefficients[0]
    return out
