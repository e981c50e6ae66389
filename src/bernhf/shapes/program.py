"""A graph of expressions as a few array operations, with exact first and second derivatives.

Nodes of one kind at one level are evaluated together. Each `link`, from a node to an operand, has
a slope, and each `bend`, from a node to two operands, has a second derivative. From those:

- first derivatives go forwards, as one entry for each node and each parameter that reaches it;
- second derivatives are only ever wanted in a weighted sum over the outputs. The weights go
  backwards to every node, and each bend then adds weight x bend x the entries of its operands.

Arrays have the batch first. Call under `np.errstate(all="ignore")`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import InputError, Problem
from bernhf.linalg.scatter import runs, scatter
from bernhf.shapes.functions import COMPARISONS, UNARY, compared, power, takes_first
from bernhf.shapes.graph import Graph, Node, Term
from bernhf.shapes.tables import Table, in_pieces

#: The indices of so many terms take about a gigabyte.
_MOST_TERMS = 20_000_000

#: Takes the operands' values. Gives the value, a slope for each link, and one for the bend, if any.
_Kernel = Callable[..., tuple[Any, ...]]


def _extreme(function: str, a: Floats, b: Floats) -> tuple[Any, ...]:
    first = takes_first(function, a, b)
    return np.where(first, a, b), first, ~first


def _where(condition: Floats, yes: Floats, no: Floats) -> tuple[Any, ...]:
    holds = condition != 0
    return np.where(np.isnan(condition), np.nan, np.where(holds, yes, no)), holds, ~holds


def _tables(tables: Sequence[Table]) -> _Kernel:
    """Evaluate a different table in each column."""
    sizes = np.array([len(table.at) for table in tables])
    points = np.full((len(tables), sizes.max()), np.inf)
    points[np.arange(sizes.max()) < sizes[:, None]] = np.concatenate([t.at for t in tables])
    first_piece = np.cumsum(sizes + 1) - sizes - 1
    coefficients = np.vstack([table.coefficients for table in tables])
    origins = np.concatenate([table.origins for table in tables])
    lowest, highest = np.transpose([table.limits for table in tables])

    def kernel(x: Floats) -> tuple[Any, ...]:
        piece = first_piece + np.minimum((x[:, :, None] >= points).sum(axis=2), sizes)
        return in_pieces(x, coefficients[piece], origins[piece], lowest, highest)

    return kernel


def _kernel(kind: str, details: list[Any]) -> tuple[_Kernel, tuple[int, ...], tuple[int, ...]]:
    """Return a kind's kernel, the operands that it has links to, and the two of its bend."""
    if kind == "*":
        return lambda a, b: (a * b, b, a, 1.0), (0, 1), (0, 1)
    if kind in ("min", "max"):
        return partial(_extreme, kind), (0, 1), ()
    if kind == "where":
        return _where, (1, 2), ()
    if kind in COMPARISONS:
        return lambda a, b: (compared(kind, a, b),), (), ()
    if kind == "table":
        return _tables(details), (0,), (0, 0)
    if kind == "power" and set(details) == {2}:
        return lambda a: (a * a, 2 * a, 2.0), (0,), (0, 0)
    return (
        partial(power, exponent=np.array(details)) if kind == "power" else UNARY[kind],
        (0,),
        (0, 0),
    )


def _sums(weights: Floats, first: Ints, terms: Floats) -> tuple[Any, ...]:
    return (np.add.reduceat(terms * weights, first, axis=1),)


class _Step(NamedTuple):
    """One kernel. Its results fill these slices of a state: nodes, then links, then a bend."""

    kernel: _Kernel
    operands: tuple[Ints, ...]
    results: tuple[slice, ...]


class ProgramState(NamedTuple):
    """The `outputs`, and all `numbers`: the values of nodes, slopes of links, and bends."""

    outputs: Floats
    numbers: Floats


class Program:
    """Evaluates some terms of a graph, its outputs, at a batch of points."""

    def __init__(self, graph: Graph, outputs: Sequence[Term]) -> None:
        wanted = [graph.node(term) for term in outputs]
        order = sorted(
            range(len(graph.nodes)), key=lambda i: (graph.nodes[i].level, graph.nodes[i].kind)
        )
        place = np.empty(len(order), np.intp)
        place[order] = np.arange(len(order))
        self.outputs: Ints = place[wanted]
        self.n_nodes = len(order)
        nodes = [graph.nodes[i] for i in order]
        numbers = [node.detail for node in nodes if node.kind == "number"]
        #: The parameters that any output may depend on. Their nodes follow the numbers.
        self.parameters = np.array([n.detail for n in nodes if n.kind == "parameter"], np.intp)
        self.inputs = slice(len(numbers), len(numbers) + len(self.parameters))
        self._constants = [np.array(numbers, float), np.zeros(self.n_nodes - len(numbers))]
        self._size, self._steps = self.n_nodes, list[_Step]()
        #: For each level, its nodes, and rows of (node, operand, place of the slope in a state).
        self.levels: list[tuple[slice, Ints]] = []
        self._bends = [np.empty((5, 0), np.intp)]
        first = self.inputs.stop
        for _, level in groupby(nodes[first:], key=lambda node: node.level):
            start, links = first, [np.empty((3, 0), np.intp)]
            for _, alike in groupby(level, key=lambda node: node.kind):
                members = list(alike)
                links += self._add_step(members, first, place)
                first += len(members)
            self.levels.append((slice(start, first), np.concatenate(links, axis=1)))
        #: Rows of (node, one operand, the other, place of the second derivative in a state,
        #: how often it occurs: twice if it is a mixed one).
        self.bends: Ints = np.concatenate(self._bends, axis=1)
        self._blank = np.concatenate(self._constants)[None]

    def _reserve(self, values: Floats) -> slice:
        self._constants.append(values)
        self._size += len(values)
        return slice(self._size - len(values), self._size)

    def _add_step(self, members: list[Node], first: int, place: Ints) -> list[Ints]:
        """Add the step for some nodes of one kind, and return their links."""
        kind, details = members[0].kind, [node.detail for node in members]
        index = np.arange(first, first + len(members))
        results = [slice(first, first + len(members))]
        operands = place[[i for node in members for i in node.operands]]
        if kind == "sum":
            weights = np.array([weight for weights in details for weight in weights])
            counts = np.array([len(weights) for weights in details])
            kernel: _Kernel = partial(_sums, weights, counts.cumsum() - counts)
            self._steps.append(_Step(kernel, (operands,), tuple(results)))
            return [np.array([index.repeat(counts), operands, _spanned(self._reserve(weights))])]
        operands = np.ascontiguousarray(operands.reshape(len(members), -1).T)
        kernel, linked, bent = _kernel(kind, details)
        links = []
        for k in linked:
            results.append(self._reserve(np.zeros(len(members))))
            links.append(np.array([index, operands[k], _spanned(results[-1])]))
        if bent:
            results.append(self._reserve(np.zeros(len(members))))
            times = np.full(len(members), len(set(bent)))
            self._bends.append(
                np.array([index, *operands[list(bent)], _spanned(results[-1]), times])
            )
        self._steps.append(_Step(kernel, tuple(operands), tuple(results)))
        return links

    def at(self, x: Floats) -> ProgramState:
        """Evaluate at x, (batch, parameters)."""
        numbers = self._blank.repeat(len(x), axis=0)
        numbers[:, self.inputs] = x.take(self.parameters, axis=1)
        for kernel, operands, results in self._steps:
            values = kernel(*[numbers.take(operand, axis=1) for operand in operands])
            for result, value in zip(results, values, strict=True):
                numbers[:, result] = value
        return ProgramState(numbers.take(self.outputs, axis=1), numbers)


def _spanned(span: slice) -> Ints:
    return np.arange(span.start, span.stop)


def _times_unless_zero(a: Floats, b: Floats) -> Floats:
    """Multiply, with 0 times anything as 0: a branch that is not taken may hold NaN."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _multiplier(state: ProgramState) -> Callable[[Floats, Floats], Floats]:
    finite = np.isfinite(np.add.reduce(state.numbers, axis=None))
    return np.multiply if finite else _times_unless_zero


def _refuse_too_many(terms: int) -> None:
    if terms > _MOST_TERMS:
        cause = f"their derivatives have {terms:,} terms, over the limit of {_MOST_TERMS:,}"
        raise InputError(Problem("expressions", cause, "Let each depend on fewer parameters."))


class Slopes(NamedTuple):
    """The first derivatives of the `outputs` and of all `nodes`, each (batch, entries)."""

    outputs: Floats
    nodes: Floats


class Derivatives:
    """A program's derivatives by the parameters that are `free`. The others cost nothing.

    Each entry of the outputs' first derivatives has an `output` and a `parameter`, sorted by both.
    Each term of the second derivatives has a pair of parameters in `pairs`, (2, terms), and
    belongs at that place and again at the mirrored one.
    """

    def __init__(self, program: Program, free: Bools) -> None:
        self._n_nodes, self._output_nodes = program.n_nodes, program.outputs
        count = np.zeros(program.n_nodes, np.intp)
        count[program.inputs] = free[program.parameters]
        parameter = program.parameters[free[program.parameters]]
        self._n_inputs = len(parameter)
        self._forwards: list[tuple[Ints, Ints, Ints, slice]] = []
        self._backwards: list[tuple[Ints, Ints, Ints, int]] = []
        for nodes, links in program.levels:
            node, operand, slope = links[:, count[links[1]] > 0]
            if not len(node):
                continue
            _refuse_too_many(len(parameter) + int(count[operand].sum()))
            link, source = runs((count.cumsum() - count)[operand], count[operand])
            keys, target = np.unique(
                node[link] * len(free) + parameter[source], return_inverse=True
            )
            entries = slice(len(parameter), len(parameter) + len(keys))
            self._forwards.append((slope[link], source, target, entries))
            parameter = np.append(parameter, keys % len(free))
            count[nodes] = np.bincount(keys // len(free) - nodes.start, minlength=len(count[nodes]))
            if (inner := operand >= program.inputs.stop).any():
                self._backwards.insert(0, (node[inner], operand[inner], slope[inner], nodes.start))
        first, self._n_entries = count.cumsum() - count, len(parameter)
        self.output, self._source = runs(first[program.outputs], count[program.outputs])
        self.parameter: Ints = parameter[self._source]
        self._bent, one, other, self._bend, occurrences = program.bends
        self._share = occurrences / 2
        _refuse_too_many(int(count[one] @ count[other]))
        bend, self._left = runs(first[one], count[one])
        term, self._right = runs(first[other[bend]], count[other[bend]])
        self._term_bend, self._left = bend[term], self._left[term]
        self.pairs: Ints = parameter[np.array([self._left, self._right])]

    def slopes(self, state: ProgramState) -> Slopes:
        """Return the first derivatives."""
        entries = np.ones((len(state.numbers), self._n_entries))
        times = _multiplier(state) if self._forwards else np.multiply
        for slope, source, target, span in self._forwards:
            terms = times(state.numbers.take(slope, axis=1), entries.take(source, axis=1))
            entries[:, span] = scatter(terms, target, span.stop - span.start)
        return Slopes(entries.take(self._source, axis=1), entries)

    def curvature(self, state: ProgramState, slopes: Slopes, weights: Floats) -> Floats:
        """Return the terms of the outputs' second derivatives, summed with (batch, outputs)."""
        times, numbers = _multiplier(state), state.numbers
        weights = scatter(weights, self._output_nodes, self._n_nodes)
        for node, operand, slope, earlier in self._backwards:
            terms = times(weights.take(node, axis=1), numbers.take(slope, axis=1))
            weights[:, :earlier] += scatter(terms, operand, earlier)
        bends = times(
            weights.take(self._bent, axis=1) * self._share, numbers.take(self._bend, axis=1)
        )
        left, right = slopes.nodes.take(self._left, axis=1), slopes.nodes.take(self._right, axis=1)
        return times(bends.take(self._term_bend, axis=1), times(left, right))
