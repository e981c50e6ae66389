"""The parameters that shapes, yields and factors name, with their default bounds and scales."""

from dataclasses import dataclass

import numpy as np

from bernhf.model.layout import Layout, Sample
from bernhf.shapes.graph import Graph
from bernhf.shapes.program import Derivatives, Program
from bernhf.shapes.quantities import names_in, sensitivities
from bernhf.shapes.scales import argument_scales, function_scales
from bernhf.spec.nominal import shape_of

#: A shape's argument that must be positive stays above this share of its start.
_POSITIVE_FLOOR = 1e-6


@dataclass
class NamedParameter:
    """Its `kind` is "shape" or "factor". `scale` is a change over which the model stays linear."""

    kind: str
    lower: float = -np.inf
    upper: float = np.inf
    scale: float = np.inf

    def limit_scale(self, scale: float) -> None:
        """Take the smaller scale. One that is NaN says nothing."""
        self.scale = min(self.scale, scale) if scale >= 0 else self.scale


_Named = dict[str, NamedParameter]


def _add_shape(named: _Named, sample: Sample, layout: Layout) -> None:
    shape, given = shape_of(sample.spec, sample.channel.spec)
    at_start = {key: sensitivities(quantity, layout.starts) for key, quantity in given.items()}
    if not any(argument.names for argument in at_start.values()):
        return
    starts, edges = {key: a.value for key, a in at_start.items()}, sample.channel.edges[0]
    for key, scale in argument_scales(shape, starts, edges[0], edges[-1]).items():
        for name, slope in zip(at_start[key].names, at_start[key].slopes, strict=True):
            parameter = named.setdefault(name, NamedParameter("shape"))
            if name != given[key] or shape.free_form:
                parameter.limit_scale(scale / np.abs(slope))
                continue
            parameter.scale = scale
            if key in shape.positive:
                parameter.lower = _POSITIVE_FLOOR * starts[key]
            elif key in shape.fractions:
                parameter.lower, parameter.upper = 0, 1


def _add_bins(named: _Named, samples: list[Sample], layout: Layout) -> None:
    """Each parameter's scale is the change that would double the most sensitive of its bins."""
    quantities = [quantity for s in samples for bins in s.bin_functions for quantity in bins]
    names = list(dict.fromkeys(name for quantity in quantities for name in names_in(quantity)))
    if not names:
        return
    graph = Graph({name: index for index, name in enumerate(names)})
    program = Program(graph, [graph.quantity(quantity) for quantity in quantities])
    state = program.at(np.array([[layout.starts[name] for name in names]], dtype=float))
    derivatives = Derivatives(program, np.ones(len(names), dtype=bool))
    ratios = np.abs(state.outputs[0, derivatives.output] / derivatives.slopes(state).outputs[0])
    scales = np.full(len(names), np.inf)
    np.minimum.at(scales, derivatives.parameter[ratios > 0], ratios[ratios > 0])
    for name, scale in zip(names, scales.tolist(), strict=True):
        named.setdefault(name, NamedParameter("factor")).limit_scale(scale)


def named_parameters(layout: Layout) -> dict[str, NamedParameter]:
    """Return those of shapes, and then those of factors and yields. Some may be modifiers too."""
    named: _Named = {}
    for sample in (sample for sample in layout.samples if "shape" in sample.spec):
        _add_shape(named, sample, layout)
    for quantity in (quantity for sample in layout.samples for quantity in sample.functions):
        at_start = sensitivities(quantity, layout.starts)
        for name, scale in zip(at_start.names, function_scales(at_start), strict=True):
            named.setdefault(name, NamedParameter("factor")).limit_scale(scale)
    _add_bins(named, layout.samples, layout)
    for name, parameter in named.items():
        if not 0 < parameter.scale < np.inf:
            parameter.scale = abs(layout.starts[name]) or 1
    return named
