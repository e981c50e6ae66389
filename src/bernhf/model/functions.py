"""Functions of parameters that scale samples: `factor` modifiers, and yields that vary."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.layout import Sample
from bernhf.model.parameters import Parameters
from bernhf.shapes.graph import Graph, Term
from bernhf.shapes.quantities import is_derived, number_of


class Function(NamedTuple):
    """The product of one sample's functions. `parameters` gives the index of each of its names.

    Those include the names in the functions of single bins.
    """

    sample: Sample
    parameters: dict[str, int]

    @property
    def indices(self) -> list[int]:
        """The parameters that it depends on."""
        return list(self.parameters.values())

    def value(self, x: Floats) -> Floats:
        """Return the factor on the whole sample's nominal yield, (batch,)."""
        values = {name: x[:, i] for name, i in self.parameters.items()}
        product = np.full(len(x), _unit(self.sample))
        for quantity in self.sample.functions:
            product = product * number_of(quantity, values)
        return product


def _unit(sample: Sample) -> float:
    """A yield that varies replaces the nominal one, by which it is therefore divided."""
    return 1 / sample.total if is_derived(sample.spec.get("yield")) else 1.0


def function_term(graph: Graph, sample: Sample) -> Term:
    """Add the factor on a whole sample's nominal yield to a graph."""
    return graph.product([_unit(sample), *map(graph.quantity, sample.functions)])


def functions_of(samples: Iterable[Sample], parameters: Parameters) -> list[Function]:
    """Return the function of each sample that has one."""
    functions = []
    for sample in samples:
        if sample.functions or sample.bin_functions:
            names = chain(sample.names_in_functions, *sample.names_in_bins)
            functions.append(Function(sample, {n: parameters.positions[n] for n in names}))
    return functions
