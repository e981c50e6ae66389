"""-ln L of a batch of datasets, with its gradient and Hessian.

Rows are the bins, then the positivity points of unbinned channels, and last, if a fit has asked for
them, the values of the polynomials. A row adds w nu - n ln nu, where a bin has w = 1 and the others
have w = n = 0: they only bound the domain. Derivatives take the `count_ratio` n/nu of each row as
an argument, which lets a minimiser add a barrier or use its own estimate.
Values leave out constants, so that in a binned model they are half the deviance.
"""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import NO_YIELD, Bools, Floats
from bernhf.linalg.arrowhead import Arrow
from bernhf.model.binned.linear import LinearCells, is_linear
from bernhf.model.binned.separable import SeparableCells, is_separable
from bernhf.model.binned.yields import Cells
from bernhf.model.column_groups import ColumnGroups
from bernhf.model.constraints import Constraints
from bernhf.model.data import Data, Events
from bernhf.model.formula import Formula
from bernhf.model.functions import functions_of
from bernhf.model.layout import Layout
from bernhf.model.norm_factors import Scalars
from bernhf.model.parameters import Parameters
from bernhf.model.poisson import poisson_constant, poisson_terms, reciprocal
from bernhf.model.polynomials import Factor
from bernhf.model.positive_polynomials import PositivePolynomials
from bernhf.model.unbinned.terms import BlockEvents, Terms, TermState, terms_of

#: Counts below this are 0 to the fit.
NEGLIGIBLE = 1e-10


class PreparedData(NamedTuple):
    """Data, prepared. `lift` is added to the rates: in an empty row it forgives round-off.

    `positive` marks the parameters at whose value 0 the likelihood breaks down.
    """

    weights: Floats
    counts: Floats
    inverse: Floats
    lift: Any
    constraints: Any
    positive: Bools | None
    events: tuple[BlockEvents, ...]


class Point(NamedTuple):
    """The likelihood at x. `value` is infinite outside the domain."""

    x: Floats
    value: Floats
    rates: Floats
    cells: Any
    terms: TermState | None


@dataclass
class _LastPoint:
    """The bins at the last single point, with their first derivatives once those are known."""

    key: Any = None
    state: Any = None
    derivatives: Any = None


@dataclass
class _KeptEvents:
    """One dataset's `events`, as they were `prepared`, and their terms at the last single point."""

    events: tuple[Events, ...] = ()
    prepared: tuple[BlockEvents, ...] = ()
    key: Any = None
    state: Any = None


class Likelihood:
    """Call under `np.errstate(all="ignore")`: points outside the domain are expected."""

    def __init__(
        self,
        layout: Layout,
        parameters: Parameters,
        scalars: Scalars,
        factors: list[Factor],
        groups: ColumnGroups,
        negative_factors: bool = False,
    ) -> None:
        self.parameters, self.n_bins = parameters, layout.n_rows
        self.scalars, self.constraints = scalars, Constraints(parameters)
        self.cells = Cells(layout, parameters, scalars, factors, groups)
        self._linear_factors = is_linear(layout, self.cells)
        self._layout, self._factors = layout, factors
        #: The terms of unbinned channels, and of formulas at the centres of bins.
        self.terms = terms = terms_of(
            layout, parameters, scalars, factors, groups, negative_factors
        )
        self.unbinned = terms.unbinned if terms else []
        self._in_formulas = sorted(
            {*self.cells.in_expressions, *(terms.in_shapes if terms else ())}
        )
        self._held: frozenset[int] = frozenset()
        self._last_point, self._kept = _LastPoint(), _KeptEvents()
        self._last_held: tuple[list[float], Likelihood] | None = None
        self.linear_bins = self._linear_factors and not self.cells.in_expressions
        self._point_rows = slice(self.n_bins, self.n_bins + (terms.n_rows if terms else 0))
        nominal: Any = np.bincount(layout.cell_row, np.abs(layout.nominal), self.n_bins)
        #: The size of each row's nominal yields.
        self.sizes = np.append(layout.effective(nominal), np.zeros(terms.n_rows if terms else 0))
        self._weights = (np.arange(len(self.sizes)) < self.n_bins).astype(float)[None]
        templates = self.cells.base.templates
        #: Whether some template has a floor, at which the gradient jumps.
        self.has_floors = bool(templates.has_floors and templates.size)
        self._constrained = bool(len(self.constraints.index))
        self.has_shapes = bool(parameters.shapes.any() or parameters.exponents)
        #: The parameters that locate peaks, and the unconstrained powers of tails.
        self.positions, self.powers = np.zeros((2, len(parameters)), dtype=bool)
        formulas = [Formula(s, parameters) for s in layout.samples if "shape" in s.spec]
        for formula in formulas:
            self.positions[formula.indices_of([formula.shape.location])] = True
            self.powers[formula.plain_indices(formula.shape.tail_powers)] = True
        if self.powers.any():  # an expression takes the power itself, and not its inverse
            self.powers[[i for f in formulas for i in f.indices_in_expressions]] = False
            self.powers[
                [i for f in functions_of(layout.samples, parameters) for i in f.indices]
            ] = False
        self.powers &= ~parameters.is_constrained
        self._widths = (parameters.shapes & (parameters.lower > 0))[None]
        self._has_positive = self._widths.any() or self.constraints.counted.any()
        self.linear = self.linear_bins and not terms
        #: The polynomials whose values are rows, if any are, and those rows.
        self.polynomials: PositivePolynomials | None = None
        self.polynomial_rows = slice(len(self.sizes), None)

    @cached_property
    def binned(self) -> Any:
        """The quickest form of the `cells`."""
        if self.linear_bins:
            return LinearCells(self.cells, {})
        if is_separable(self._layout, self.cells):
            return SeparableCells(self.cells, self._layout, self.parameters, self._factors)
        return self.cells

    def specialised(self, start: Floats, fixed: Bools) -> "Likelihood":
        """Return a quicker equal of this likelihood for a batch of fits, if there is one.

        With a signal's mass held, its formula needs fewer derivatives, which are most of its cost.
        If it is then a template, the yields may be linear.
        """
        indices = self._in_formulas
        if not indices or not (held := fixed[:, indices].all(axis=0)).any():
            return self
        is_template = held.all() and (start[:, indices] == start[0, indices]).all()
        if self.terms or not (is_template and self._linear_factors):
            fewer = copy.copy(self)
            fewer.binned = self.binned
            fewer._held = frozenset(np.compress(held, indices).tolist())
            return fewer
        values = start[0, indices].tolist()
        if self._last_held is None or self._last_held[0] != values:
            linear = copy.copy(self)
            linear.binned = LinearCells(self.cells, dict(zip(indices, values, strict=True)))
            linear.linear, linear.has_shapes, linear._last_held = True, False, None
            self._last_held = values, linear
        return self._last_held[1]

    def with_rows_for(self, polynomials: PositivePolynomials) -> "Likelihood":
        """Return this likelihood on the domain where these polynomials are not negative."""
        bounded = copy.copy(self)
        bounded.binned, bounded.polynomials = self.binned, polynomials
        bounded.sizes = np.append(self.sizes, np.ones(polynomials.size))
        bounded._weights = np.pad(self._weights, [(0, 0), (0, polynomials.size)])
        return bounded

    def observe(self, data: Data) -> PreparedData:
        """Prepare data."""
        counts, lift = data.counts, None
        if len(self.sizes) > self.n_bins:
            counts = np.pad(counts, [(0, 0), (0, len(self.sizes) - self.n_bins)])
        if counts.size and counts.min() < NEGLIGIBLE:
            empty = counts < NEGLIGIBLE
            counts, lift = np.where(empty, 0, counts), empty * (1e-13 * self.sizes + NO_YIELD)
        inverse = 1 / counts if lift is None else reciprocal(counts)
        constraints = self.constraints.prepare(data.aux) if self._constrained else None
        positive = None
        if self._has_positive:
            positive = self._widths.repeat(data.size, axis=0)
            positive[:, self.constraints.index] |= (data.aux > 0) & self.constraints.counted
        events = self._prepared(self.terms, data.events) if self.terms else ()
        return PreparedData(self._weights, counts, inverse, lift, constraints, positive, events)

    def _prepared(self, terms: Terms, events: tuple[Events, ...]) -> tuple[BlockEvents, ...]:
        """Prepare events. One dataset is kept, unless the last was much larger and so dearer."""
        kept = self._kept
        if events is kept.events and kept.prepared:
            return kept.prepared
        prepared = terms.prepare(events)
        size, kept_size = (sum(one.x.size for one in both) for both in (events, kept.events))
        if all(len(one.x) == 1 for one in events) and 2 * size >= kept_size:
            kept.events, kept.prepared, kept.key = events, prepared, None
        return prepared

    def _terms_at(self, terms: Terms, x: Floats, events: tuple[BlockEvents, ...]) -> TermState:
        kept = self._kept
        if len(x) > 1 or events is not kept.prepared:
            return terms.at(x, events, self._held)
        if kept.key != (key := (x.tobytes(), self._held)):
            kept.key, kept.state = key, terms.at(x.copy(), events, self._held)
        return kept.state

    def constant(self, data: Data) -> Floats:
        """Return what `Point.value` leaves out of -ln L."""
        out = poisson_constant(data.counts) + self.constraints.constant(data.aux)
        return out + sum(t.constant(e) for t, e in zip(self.unbinned, data.events, strict=True))

    def at(self, x: Floats, observed: PreparedData) -> Point:
        """Evaluate at x, (batch, parameters)."""
        cells = self._bins_at(x) if self.n_bins else None
        rates = cells.rates if cells else np.empty((len(x), 0))
        terms = self._terms_at(self.terms, x, observed.events) if self.terms else None
        if len(self.sizes) > self.n_bins:
            parts = [rates, terms.rates] if terms else [rates]
            if self.polynomials:
                parts.append(self.polynomials.at(x))
            rates = np.concatenate(parts, axis=1)
        if observed.lift is not None:
            rates = rates + observed.lift
        value = np.zeros(len(x))
        if rates.size:
            value = poisson_terms(rates, observed.counts, observed.inverse) @ observed.weights[0]
        if self._constrained:
            value += self.constraints.value(x, observed.constraints)
        if terms:
            value += terms.value
        value[~np.isfinite(value)] = np.inf
        if rates.size and not np.minimum.reduce(rates, axis=None) > 0:
            value[(rates <= 0).any(axis=1)] = np.inf
        return Point(x, value, rates, cells, terms)

    def _bins_at(self, x: Floats) -> Any:
        """Evaluate the bins. A single point is kept: a fit ends on it, and its errors ask again."""
        if len(x) > 1 or self.linear:
            return self.binned.at(x, self._held)
        key = x.tobytes(), self._held
        if self._last_point.key != key:
            self._last_point = _LastPoint(key, self.binned.at(x.copy(), self._held))
        return self._last_point.state

    def bin_rates(self, x: Floats) -> Floats:
        """Return the bins' yields at x, (batch, bins)."""
        return self.binned.at(x, self._held).rates

    def misnormalised(self, point: Point, observed: PreparedData) -> Bools:
        """Say where the total yield of the bins, or of an extended channel, is off by over 2x."""
        ratios = list(point.terms.excess.T) if point.terms else []
        if self.n_bins:
            expected = point.rates[:, : self.n_bins].sum(axis=1)
            seen = observed.counts[:, : self.n_bins].sum(axis=1)
            ratios.append(expected / np.maximum(seen, 1))
        return (np.abs(np.log(ratios)) > np.log(2)).any(axis=0)

    def first_derivatives(self, point: Point) -> Any:
        """Return the first derivatives of the yields, which the methods below share."""
        last = self._last_point
        if not self.n_bins or point.cells is not last.state:
            return self.binned.first_derivatives(point.cells) if self.n_bins else None
        if last.derivatives is None:
            last.derivatives = self.binned.first_derivatives(point.cells)
        return last.derivatives

    def gradient_at(self, point: Point, observed: PreparedData) -> Floats:
        """Return the gradient, for a caller that needs the derivatives for nothing else."""
        derivatives = self.first_derivatives(point)
        return self.gradient(point, derivatives, observed, observed.counts / point.rates)

    def rate_gradient(
        self, point: Point, derivatives: Any, rows: Floats, *, with_terms: bool = False
    ) -> Floats:
        """Return the sum over rows of a number times d(rate); if asked, plus the terms' part."""
        if not self.n_bins:
            out = np.zeros(point.x.shape)
        else:
            out = self.binned.gradient(point.cells, derivatives, rows[:, : self.n_bins])
        if self.terms and point.terms:
            gradient = self.terms.gradient(
                point.terms, rows[:, self._point_rows], with_terms=with_terms
            )
            out[:, : self.parameters.n_global] += gradient
        if self.polynomials:
            self.polynomials.add_gradient(out, rows[:, self.polynomial_rows])
        return out

    def gradient(
        self, point: Point, derivatives: Any, observed: PreparedData, count_ratio: Floats
    ) -> Floats:
        """Return the gradient, (batch, parameters)."""
        out = self.rate_gradient(
            point, derivatives, observed.weights - count_ratio, with_terms=True
        )
        if self._constrained:
            out += self.constraints.gradient(point.x, observed.constraints)
        return out

    def hessian(
        self,
        point: Point,
        derivatives: Any,
        observed: PreparedData,
        count_ratio: Floats | None,
        use_scoring: Bools | None = None,
    ) -> tuple[Arrow, Any]:
        """Return the Hessian, and what `change` needs.

        With no `count_ratio` it is the scoring matrix instead: the Fisher information for bins, and
        never negative. Members of the batch that `use_scoring` take that for their events too.
        """
        residual = None if count_ratio is None or self.linear else observed.weights - count_ratio
        weight = (observed.weights if count_ratio is None else count_ratio) / point.rates
        if n := self.n_bins:
            in_bins = None if residual is None else residual[:, :n]
            matrix, jacobian = self.binned.hessian(point.cells, derivatives, weight[:, :n], in_bins)
        else:
            matrix, jacobian = self.cells.zeros(len(point.x)), None
        if self.terms and point.terms:
            at_points = None if residual is None else residual[:, self._point_rows]
            stack = self.terms.hessian(
                point.terms, weight[:, self._point_rows], at_points, use_scoring
            )
            matrix.dense += stack if self.cells.columns.grouped else stack[:, 0]
        if self.polynomials:
            in_rows = weight[:, self.polynomial_rows]
            self.polynomials.add_hessian(matrix.dense, self.cells.columns, in_rows)
        if self._constrained:
            columns = self.cells.columns
            self.constraints.add_curvature(matrix, columns, point.x, observed.constraints)
        return matrix, jacobian

    def excess_variance(self, point: Point, data: Data) -> Floats | None:
        """Return by how much the gradient's variance exceeds the Hessian, with weighted events."""
        if not (data.has_weighted_events and self.terms and point.terms):
            return None
        return self.cells.columns.expanded(
            self.terms.excess_variance(point.x, point.terms, data.events)
        )

    def change(self, point: Point, derivatives: Any, jacobian: Any, step: Floats) -> Floats:
        """Return the first-order change of the rates over a step."""
        parts = [self.binned.change(derivatives, jacobian, step)] if self.n_bins else []
        if self.terms and point.terms:
            parts.append(self.terms.change(point.terms, step))
        if self.polynomials:
            parts.append(self.polynomials.change(step))
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.empty((len(step), 0)), *parts], axis=1)
