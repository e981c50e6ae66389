"""The density of an unbinned channel, f(x) = sum over samples of a(theta) e(x; theta).

e is the bare formula times its polynomials. a holds the yield, the scalar factors, the
function and the formula's normalisation.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.linalg.scatter import diagonal
from bernhf.model.formula import Formula
from bernhf.model.functions import functions_of
from bernhf.model.layout import Sample
from bernhf.model.norm_factors import Scalars
from bernhf.model.parameters import Parameters
from bernhf.model.polynomials import Factor
from bernhf.model.unbinned.derivatives import Coefficients, TableIndex
from bernhf.shapes.autodiff import Jet, exp, lift
from bernhf.shapes.quadrature import knots, local_origin, measured_from, quadrature

_CURVED_PIECES = 8


class Density:
    """A channel's samples. Derivatives are by the parameters in `index`, in that order.

    `arguments`, `nodes`, `formulas` and `modified` measure x from `origin`.
    """

    def __init__(
        self, samples: list[Sample], parameters: Parameters, scalars: Scalars, factors: list[Factor]
    ) -> None:
        self.samples, self._scalars = samples, scalars
        lo, hi = samples[0].channel.edges[0].tolist()
        self.edges: tuple[float, float] = lo, hi
        self._rows = slice(samples[0].index, samples[-1].index + 1)
        self._formulas = [Formula(sample, parameters) for sample in samples]
        self.shapes = [formula.shape for formula in self._formulas]
        self._factors = [[f for f in factors if f.sample is sample] for sample in samples]
        self._yields = np.array([sample.total for sample in samples], dtype=float)
        entries = np.flatnonzero(np.isin(scalars.sample, [s.index for s in samples]))
        scaling = scalars.parameter[entries]
        self._functions = functions_of(samples, parameters)
        spans = [f.coefficients for own in self._factors for f in own]
        shaping = {i for formula in self._formulas for i in formula.indices}
        others = {i for function in self._functions for i in function.indices}
        #: Whether a function has a parameter that is free to take it below 0.
        self.functions_may_subtract = any(not parameters.sigma[i] for i in others - shaping)
        others.update(i for span in spans for i in range(span.start, span.stop))
        self.index = np.array(sorted({*scaling.tolist(), *shaping, *others}), dtype=np.intp)
        place = np.searchsorted(self.index, scaling)
        #: The places of the parameters that are both a scalar factor's and a shape's.
        self._shared = np.searchsorted(self.index, sorted(shaping.intersection(scaling.tolist())))
        self._local = {int(i): k for k, i in enumerate(self.index)}
        k = len(self.index)
        # Takes the scalar factors' entries to (sample, parameter), flattened.
        self._placement = np.zeros((len(scalars.sample), len(samples) * k))
        self._placement[entries, (scalars.sample[entries] - self._rows.start) * k + place] = 1
        self._not_own = 1.0 - np.diag(np.isin(self.index, scaling))
        self._tables: dict[str, TableIndex] = {}
        order = max((sum(f.orders[0] for f in own) for own in self._factors), default=0)
        self.origin = local_origin(self.shapes, lo, hi)
        self._pieces = np.linspace(lo - self.origin, hi - self.origin, 2 + order // 6)
        own_factors = [factor for own in self._factors for factor in own]
        if any(factor.exponential or factor.coordinates for factor in own_factors):
            # No rule is exact for these, and a logarithm changes fastest at the low end.
            even = np.linspace(lo, hi, _CURVED_PIECES + 1 + order // 2)
            rising = np.geomspace(lo, hi, 2 + int(np.log2(hi / lo)))[1:-1] if lo > 0 else even
            self._pieces = np.union1d(even, rising) - self.origin
        self._mask_ends = np.ravel(samples[0].channel.masked) - self.origin
        if len(self._mask_ends):
            self._pieces = np.union1d(self._pieces, self._mask_ends)
        self.has_polynomials = bool(spans)
        self.polynomials_may_subtract = any(not factor.exponential for factor in own_factors)
        #: The samples, by their place here, that are peaks with a free position or width.
        self.moving_peaks = [
            k
            for k, formula in enumerate(self._formulas)
            if formula.indices_of([formula.shape.location, *formula.shape.widths])
        ]

    def has_polynomial_on(self, sample: int) -> bool:
        """Say whether a polynomial may turn the sample at this place negative."""
        return any(not factor.exponential for factor in self._factors[sample])

    def arguments(self, x: Floats) -> list[Mapping[str, Any]]:
        """Return each formula's arguments at x."""
        return [measured_from(self.origin, f.shape, f.arguments(x)) for f in self._formulas]

    def nodes(
        self, arguments: list[Any], batch: int, edges: Floats | None = None
    ) -> tuple[Any, ...]:
        """Return a quadrature rule that suits every sample. See `shapes.quadrature`."""
        pairs = zip(self.shapes, arguments, strict=True)
        lo, hi = self._pieces[[0, -1]]
        cuts = [cut for shape, given in pairs for cut in knots(shape, lo, hi, given)]
        if edges is None:
            return quadrature(self._pieces, cuts, batch)
        return quadrature(edges - self.origin, [*cuts, self._pieces], batch)

    def unmasked(self, nodes: Floats, weight: Floats) -> Floats:
        """Return the weights of a quadrature rule that leaves out the masked ranges."""
        if not len(self._mask_ends):
            return weight
        return weight * (np.searchsorted(self._mask_ends, nodes) % 2 == 0)

    def formulas(
        self, arguments: list[Any], points: Floats | Jet, peaks: list[Floats]
    ) -> list[Jet]:
        """Return each bare formula, divided by e^peak. An empty `peaks` is filled in."""
        pairs = zip(self.shapes, arguments, strict=True)
        logs = [lift(shape.log_density(points, **given)) for shape, given in pairs]
        if not peaks:
            peaks += [np.maximum.reduce(log.value, axis=1, keepdims=True) for log in logs]
        return [exp(log - peak) for log, peak in zip(logs, peaks, strict=True)]

    def modified(self, formulas: list[Jet], x: Floats, points: Floats | Jet) -> list[Jet]:
        """Multiply each formula by its polynomials."""
        out = []
        for jet, factors in zip(formulas, self._factors, strict=True):
            for factor in factors:
                s = self._polynomial(factor, x, points)
                jet = jet * (exp(s) if factor.exponential else s)
            out.append(jet)
        return out

    def _polynomial(self, factor: Factor, x: Floats, points: Floats | Jet) -> Jet:
        span = factor.coefficients
        design = factor.at_points(lift(points).value + self.origin)
        if not isinstance(points, Jet):
            value = factor.offset + (design * x.T[span, :, None]).sum(axis=0)
            return Jet(value, dict(enumerate(design, span.start)), {})
        step = 1e-4 * np.ptp(self.edges)  # differences over this are good to 1e-8 for a polynomial
        below, above = (factor.at_points(points.value + self.origin + h) for h in (-step, step))
        first, second = (above - below) / (2 * step), (above + below - 2 * design) / step**2
        out = lift(factor.offset)
        for i, basis in enumerate(zip(design, first, second, strict=True), span.start):
            out = out + points.chain(*basis) * Jet.variable(i, x[:, i, None])
        return out

    def index_of(self, jets: list[Jet], kind: str) -> TableIndex:
        """Return where the lines of these jets' table belong. Each `kind` is worked out once."""
        if kind not in self._tables:
            self._tables[kind] = TableIndex(jets, self._local)
        return self._tables[kind]

    def coefficients(self, x: Floats, norms: Coefficients) -> Coefficients:
        """Return a = yield (scalar factors) / norm."""
        scalars, batch = self._scalars, len(x)
        state, inverse = scalars.at(x), 1 / norms.value
        value = state.product[:, self._rows] * self._yields * inverse
        relative = norms.first * inverse[:, :, None]
        logs = scalars.first_derivatives(state) @ self._placement
        scaled = logs.reshape(relative.shape)
        logs = scaled - relative
        # The scalar factors' own second derivatives are no square of their first.
        second = relative[..., None] * relative[..., None, :]
        second -= norms.second * inverse[..., None, None]
        second += logs[..., None] * logs[..., None, :] * self._not_own
        if scalars.size > scalars.n_linear:
            own = scalars.second_derivatives(state) @ self._placement
            diagonal(second)[...] += own.reshape(batch, len(self.samples), -1)
        if len(shared := self._shared):
            diagonal(second)[..., shared] += (relative * (relative - 2 * scaled))[..., shared]
        second *= value[..., None, None]
        a = Coefficients(value, value[:, :, None] * logs, second)
        for function in self._functions:
            a.multiply(function.sample.index - self._rows.start, function.at(x), self._local)
        return a

    def values(self, x: Floats, points: Floats, bare: bool = False) -> Floats:
        """Return each sample's density, (batch, samples, points); if `bare`, less polynomials."""
        given = [{k: lift(v).value for k, v in own.items()} for own in self.arguments(x)]
        nodes, weight, _ = self.nodes(given, len(x))
        peaks: list[Floats] = []
        norms = [(jet.value * weight).sum(axis=1) for jet in self.formulas(given, nodes, peaks)]
        a = self._scalars.at(x).product[:, self._rows] * self._yields / np.transpose(norms)
        for function in self._functions:
            a[:, function.sample.index - self._rows.start] *= function.at(x).value
        points = points - self.origin
        jets = self.formulas(given, points, peaks)
        jets = jets if bare else self.modified(jets, x, points)
        return np.stack(np.broadcast_arrays(*(jet.value for jet in jets)), axis=1) * a[:, :, None]

    def integrals(self, x: Floats, edges: Floats) -> Floats:
        """Return each sample's unmasked yield between edges, (batch, samples, bins)."""
        nodes, weight, first = self.nodes(self.arguments(x), len(x), edges)
        terms = self.values(x, nodes + self.origin) * self.unmasked(nodes, weight)[:, None]
        return np.array(
            [np.add.reduceat(t, at, axis=1) for t, at in zip(terms, first, strict=True)]
        )
