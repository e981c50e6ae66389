"""The density of an unbinned channel, f(x) = sum over samples of a(theta) e(x; theta).

e is the bare formula times its polynomials. a holds the yield, the scalar factors and the
formula's normalisation. Every derivative of every e is one line of a table over the points, and
the derivatives of f are small matrices times that table.
"""

from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.layout import Sample
from bernhf.model.parameters import Parameters
from bernhf.model.parts import formula_arguments, free_indices
from bernhf.model.polynomials import Factor
from bernhf.model.scalars import Scalars
from bernhf.model.scatter import diagonal
from bernhf.shapes import SHAPES
from bernhf.shapes.integrals import knots, quadrature
from bernhf.shapes.jets import Jet, exp, lift


class Coefficients(NamedTuple):
    """Each sample's a, (batch, samples), with its derivatives along one and two more axes."""

    value: Floats
    first: Floats
    second: Floats


class Density:
    """A channel's samples. Derivatives are by the parameters in `index`, in that order."""

    def __init__(
        self, samples: list[Sample], parameters: Parameters, scalars: Scalars, factors: list[Factor]
    ) -> None:
        self.samples, self._scalars = samples, scalars
        lo, hi = samples[0].channel.edges[0].tolist()
        self.edges: tuple[float, float] = lo, hi
        self._rows = slice(samples[0].index, samples[-1].index + 1)
        self._shapes = [SHAPES[sample.spec["shape"]["type"]] for sample in samples]
        self._free = [free_indices(sample, parameters) for sample in samples]
        self._factors = [[f for f in factors if f.sample is sample] for sample in samples]
        self._yields = np.array([sample.spec["yield"] for sample in samples], dtype=float)
        self._scaling = np.unique(
            scalars.parameter[np.isin(scalars.sample, [s.index for s in samples])]
        )
        spans = [f.coefficients for own in self._factors for f in own]
        others = {i for free in self._free for i in free.values()}
        others.update(i for span in spans for i in range(span.start, span.stop))
        self.index = np.array([*self._scaling, *sorted(others)], dtype=np.intp)
        self._local = {int(i): k for k, i in enumerate(self.index)}
        order = max((sum(f.orders[0] for f in own) for own in self._factors), default=0)
        self._pieces = np.linspace(*self.edges, 2 + order // 6)
        self.has_polynomials = bool(spans)

    def arguments(self, x: Floats) -> list[dict[str, Any]]:
        """Return each formula's arguments at x."""
        pairs = zip(self.samples, self._free, strict=True)
        return [formula_arguments(sample, free, x) for sample, free in pairs]

    def nodes(
        self, arguments: list[Any], batch: int, edges: Floats | None = None
    ) -> tuple[Any, ...]:
        """Return a quadrature rule that suits every sample. See `shapes.integrals.quadrature`."""
        pairs = zip(self._shapes, arguments, strict=True)
        cuts = [cut for shape, given in pairs for cut in knots(shape, *self.edges, given)]
        if edges is None:
            return quadrature(self._pieces, cuts, batch)
        return quadrature(edges, [*cuts, self._pieces], batch)

    def formulas(self, arguments: list[Any], points: Floats, peaks: list[Floats]) -> list[Jet]:
        """Return each bare formula, divided by e^peak. An empty `peaks` is filled in."""
        pairs = zip(self._shapes, arguments, strict=True)
        logs = [lift(shape.log_density(points, **given)) for shape, given in pairs]
        if not peaks:
            peaks += [log.value.max(axis=1, keepdims=True) for log in logs]
        return [exp(log - peak) for log, peak in zip(logs, peaks, strict=True)]

    def modified(self, formulas: list[Jet], x: Floats, points: Floats) -> list[Jet]:
        """Multiply each formula by its polynomials."""
        out = []
        for jet, factors in zip(formulas, self._factors, strict=True):
            for factor in factors:
                design, span = factor.at_points(points), factor.coefficients
                value = factor.offset + (design * x.T[span, :, None]).sum(axis=0)
                jet = jet * Jet(value, dict(enumerate(design, span.start)), {})
            out.append(jet)
        return out

    @staticmethod
    def table(jets: list[Jet], batch: int) -> Floats:
        """Return (batch, lines, points): values, then first, then second derivatives."""
        lines = [jet.value for jet in jets]
        lines += [line for jet in jets for line in jet.first.values()]
        lines += [line for jet in jets for line in jet.second.values()]
        out = np.empty((batch, len(lines), lines[0].shape[-1]))
        for i, line in enumerate(lines):
            out[:, i] = line
        return out

    def places(self, jets: list[Jet]) -> tuple[Any, Any]:
        """Return (sample, i) for each first derivative in a table, (sample, i, j) for the rest."""
        at = self._local
        first = [(s, at[i]) for s, jet in enumerate(jets) for i in jet.first]
        second = [(s, at[i], at[j]) for s, jet in enumerate(jets) for i, j in jet.second]
        return np.array(first, np.intp).reshape(-1, 2).T, np.array(second, np.intp).reshape(-1, 3).T

    def unpack(self, sums: Floats, places: tuple[Any, Any]) -> Coefficients:
        """Turn weighted sums of a table's lines, (batch, lines), into dense derivatives."""
        (s1, i1), (s2, i2, j2) = places
        n, k = len(self.samples), len(self.index)
        first, second = np.zeros((len(sums), n, k)), np.zeros((len(sums), n, k, k))
        first[:, s1, i1] = sums[:, n : n + len(s1)]
        second[:, s2, i2, j2] = second[:, s2, j2, i2] = sums[:, n + len(s1) :]
        return Coefficients(sums[:, :n], first, second)

    def coefficients(self, x: Floats, norms: Coefficients) -> Coefficients:
        """Return a = yield (scalar factors) / norm."""
        scalars, n = self._scalars, len(self._scaling)
        state = scalars.at(x)
        slopes = scalars.slopes(state)
        value = state.product[:, self._rows] * self._yields / norms.value
        relative = norms.first / norms.value[:, :, None]
        logs = -relative
        logs[:, :, :n] = scalars.spread(slopes)[:, self._rows][:, :, self._scaling]
        first = value[:, :, None] * logs
        second = (
            relative[..., None] * relative[..., None, :]
            - norms.second / norms.value[..., None, None]
        )
        second *= value[..., None, None]
        second += first[..., None] * logs[..., None, :]
        bends = scalars.spread(scalars.bends(state))[:, self._rows][:, :, self._scaling]
        diagonal(second)[:, :, :n] = value[:, :, None] * bends
        return Coefficients(value, first, second)

    def mixer(self, a: Coefficients, places: tuple[Any, Any]) -> Floats:
        """Return the matrix that takes a table's values and first derivatives to (f, df)."""
        (sample, i), n = places[0], len(self.samples)
        out = np.zeros((len(a.value), 1 + len(self.index), n + len(i)))
        out[:, 0, :n], out[:, 1:, :n] = a.value, a.first.mT
        out[:, 1 + i, n + np.arange(len(i))] = a.value[:, sample]
        return out

    def bends(self, a: Coefficients, sums: Floats, places: tuple[Any, Any]) -> Floats:
        """Return sum r d2f over some points, from the sums of the table's lines times r."""
        e = self.unpack(sums, places)
        mixed = a.first.mT @ e.first
        own = a.second * e.value[..., None, None] + e.second * a.value[..., None, None]
        return own.sum(axis=1) + mixed + mixed.mT

    def values(self, x: Floats, points: Floats, bare: bool = False) -> Floats:
        """Return each sample's density, (batch, samples, points); if `bare`, less polynomials."""
        given = [{k: lift(v).value for k, v in own.items()} for own in self.arguments(x)]
        nodes, weight, _ = self.nodes(given, len(x))
        peaks: list[Floats] = []
        norms = [(jet.value * weight).sum(axis=1) for jet in self.formulas(given, nodes, peaks)]
        a = self._scalars.at(x).product[:, self._rows] * self._yields / np.transpose(norms)
        jets = self.formulas(given, points, peaks)
        jets = jets if bare else self.modified(jets, x, points)
        return np.stack(np.broadcast_arrays(*(jet.value for jet in jets)), axis=1) * a[:, :, None]

    def integrals(self, x: Floats, edges: Floats) -> Floats:
        """Return each sample's yield between edges, (batch, samples, bins)."""
        nodes, weight, first = self.nodes(self.arguments(x), len(x), edges)
        terms = self.values(x, nodes) * weight[:, None]
        return np.array(
            [np.add.reduceat(t, at, axis=1) for t, at in zip(terms, first, strict=True)]
        )
