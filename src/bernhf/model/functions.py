"""Functions of parameters that scale whole samples: `factor` modifiers, and yields that vary."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.layout import Sample
from bernhf.model.parameters import Parameters
from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.quantities import is_derived, names_in, value_of


class Function(NamedTuple):
    """The product of one sample's functions. `parameters` gives the index of each of its names."""

    sample: Sample
    parameters: dict[str, int]

    @property
    def indices(self) -> list[int]:
        """The parameters that it depends on."""
        return list(self.parameters.values())

    def at(self, x: Floats) -> Jet:
        """Return the factor on the sample's nominal yield, (batch,), with derivatives by index."""
        values = {name: Jet.variable(i, x[:, i]) for name, i in self.parameters.items()}
        varies = is_derived(self.sample.spec.get("yield"))
        product = lift(np.full(len(x), 1 / self.sample.total if varies else 1.0))
        for quantity in self.sample.functions:
            product = product * value_of(quantity, values)
        return product


def functions_of(samples: Iterable[Sample], parameters: Parameters) -> list[Function]:
    """Return the function of each sample that has one."""
    return [
        Function(s, {n: parameters.positions[n] for q in s.functions for n in names_in(q)})
        for s in samples
        if s.functions
    ]
