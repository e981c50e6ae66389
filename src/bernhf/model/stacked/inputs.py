"""The inputs of samples as one program: amplitudes, arguments of shapes, and coefficients."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.model.formula import Formula
from bernhf.model.functions import function_term
from bernhf.model.layout import Sample
from bernhf.model.norm_factors import Scalars
from bernhf.model.parameters import Parameters
from bernhf.model.polynomials import Factor
from bernhf.shapes.graph import Graph, Term
from bernhf.shapes.program import Program, ProgramState

#: The first two inputs are these constants.
ONE, ZERO = 0, 1


class SampleInputs(NamedTuple):
    """Where one sample's inputs are. A template has no `formula`, and no `arguments`.

    `constants` has the value of each argument that is a plain number, and None for the others.
    """

    sample: Sample
    formula: Formula | None
    polynomials: list[Factor]
    amplitude: int
    arguments: list[int]
    constants: list[float | None]
    coefficients: list[list[int]]


class InputState(NamedTuple):
    """The `values`, (batch, inputs). The product of its `normsys` factors is in each amplitude."""

    values: Floats
    program: ProgramState
    normsys: Any


class Inputs:
    """With no `scalars` the samples are bare shapes, each times its nominal yield."""

    def __init__(
        self,
        samples: Sequence[Sample],
        parameters: Parameters,
        scalars: Scalars | None = None,
        factors: Sequence[Factor] = (),
    ) -> None:
        self.parameters, self.scalars = parameters, scalars
        self._graph, self._terms = Graph(parameters.positions), list[Term]([1.0, 0.0])
        self._floors: dict[int, float] = {}
        self._linear: dict[int, list[int]] = defaultdict(list)
        curved = set()
        if scalars:
            for sample, index in zip(
                scalars.sample.tolist(), scalars.parameter.tolist(), strict=True
            ):
                if index < scalars.n_linear:
                    self._linear[sample].append(index)
                else:
                    curved.add(sample)
        polynomials = defaultdict(list)
        for factor in factors:
            polynomials[factor.sample.index].append(factor)
        self.of = {s.index: self._add_sample(s, polynomials[s.index]) for s in samples}
        self.program = Program(self._graph, self._terms)
        #: The samples that have any normsys, and their amplitudes.
        self.normsys_samples: Ints = np.array(sorted(curved.intersection(self.of)), np.intp)
        self.normsys_amplitudes = np.array(
            [self.of[s].amplitude for s in self.normsys_samples], np.intp
        )
        self._floored = np.array(list(self._floors), np.intp)
        self._lowest = np.array(list(self._floors.values()))

    def _add(self, term: Term) -> int:
        self._terms.append(term)
        return len(self._terms) - 1

    def _add_sample(self, sample: Sample, polynomials: list[Factor]) -> SampleInputs:
        graph = self._graph
        formula = Formula(sample, self.parameters) if "shape" in sample.spec else None
        scaling: list[Term] = [float(sample.total) if formula else 1.0]
        if self.scalars:
            scaling += [
                function_term(graph, sample),
                *map(graph.parameter, self._linear[sample.index]),
            ]
        amplitude, arguments, constants = self._add(graph.product(scaling)), [], []
        for key, term in formula.terms(graph).items() if formula else ():
            arguments.append(self._add(term))
            constants.append(term if isinstance(term, float) else None)
            if formula and key in formula.floors and constants[-1] is None:
                self._floors[arguments[-1]] = formula.floors[key]
        spans = (range(f.coefficients.start, f.coefficients.stop) for f in polynomials)
        coefficients = [[self._add(graph.parameter(index)) for index in span] for span in spans]
        return SampleInputs(
            sample, formula, polynomials, amplitude, arguments, constants, coefficients
        )

    def at(self, x: Floats) -> InputState:
        """Evaluate at x, (batch, parameters)."""
        program, normsys = self.program.at(x), None
        values = program.outputs
        if len(self._floored):  # no bound keeps an expression above its floor
            arguments = values.take(self._floored, axis=1)
            if np.count_nonzero(too_low := arguments <= self._lowest):
                values[:, self._floored] = np.where(too_low, np.nan, arguments)
        if self.scalars and len(self.normsys_samples):
            curved = x[:, : self.scalars.size].copy()
            curved[:, : self.scalars.n_linear] = 1
            normsys = self.scalars.at(curved)
            values[:, self.normsys_amplitudes] *= normsys.product.take(self.normsys_samples, axis=1)
        return InputState(values, program, normsys)
