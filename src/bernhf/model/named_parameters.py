"""The parameters that shapes, yields and factors name, with their default bounds and scales."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from bernhf.linalg.scatter import tied_together
from bernhf.model.layout import Layout, Sample
from bernhf.modifiers import PER_BIN
from bernhf.shapes.graph import Graph
from bernhf.shapes.program import Derivatives, Program
from bernhf.shapes.quantities import sensitivities
from bernhf.shapes.scales import argument_scales, function_scales

#: A shape's argument that must be positive stays above this share of its start.
_POSITIVE_FLOOR = 1e-6
#: Parameters of single bins are kept apart if there are this many: fewer are quicker in the dense
#: matrix. Their blocks are padded to one size, so those that bins tie in larger groups are not.
_WORTH_KEEPING_APART, _LARGEST_BLOCK = 100, 16


@dataclass
class NamedParameter:
    """Its `kind` is "shape" or "factor". `scale` is a change over which the model stays linear.

    One that is `local` acts on single bins, as a per-bin modifier's does. One that is `idle` acts
    only on masked bins, and is therefore fixed.
    """

    kind: str
    lower: float = -np.inf
    upper: float = np.inf
    scale: float = np.inf
    local: bool = False
    idle: bool = False

    def limit_scale(self, scale: float) -> None:
        """Take the smaller scale. One that is NaN says nothing."""
        self.scale = min(self.scale, scale) if scale >= 0 else self.scale


_Named = dict[str, NamedParameter]


def _add_shape(named: _Named, sample: Sample, layout: Layout) -> None:
    if not any(sample.names_in_shape.values()):
        return
    shape, given = sample.stated_shape
    at_start = {key: sensitivities(quantity, layout.starts) for key, quantity in given.items()}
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
    names = list(
        dict.fromkeys(name for s in samples for names in s.names_in_bins for name in names)
    )
    if not names:
        return
    graph = Graph({name: index for index, name in enumerate(names)})
    program = Program(graph, [graph.quantity(quantity) for quantity in quantities])
    state = program.at(np.array([[layout.starts[name] for name in names]], dtype=float))
    derivatives = Derivatives(program, np.ones(len(names), dtype=bool))
    ratios = np.abs(state.outputs[0, derivatives.output] / derivatives.slopes(state).outputs[0])
    scales = np.full(len(names), np.inf)
    np.minimum.at(scales, derivatives.parameter[ratios > 0], ratios[ratios > 0])
    elsewhere = {
        *named,
        *(m["name"] for kind, uses in layout.uses.items() if kind != "factor" for _, m in uses),
    }
    for name, scale in zip(names, scales.tolist(), strict=True):
        named.setdefault(name, NamedParameter("factor")).limit_scale(scale)
    _place_in_bins({name: named[name] for name in names if name not in elsewhere}, samples)


def _place_in_bins(named: _Named, samples: list[Sample]) -> None:
    """Say which of the parameters that only bins' functions have are idle, and which are local."""
    rows: dict[str, set[tuple[str, int]]] = defaultdict(set)
    beside_modifiers: set[str] = set()
    for sample in (sample for sample in samples if sample.bin_functions):
        per_bin = any(modifier["type"] in PER_BIN for modifier in sample.spec["modifiers"])
        for k in sample.channel.kept.tolist():
            beside_modifiers.update(sample.names_in_bins[k] if per_bin else ())
            for name in sample.names_in_bins[k]:
                rows[name].add((sample.channel.name, k))
    for name, parameter in named.items():
        parameter.idle = name not in rows
    candidates = [
        n for n in named if len({k for _, k in rows[n]}) == 1 and n not in beside_modifiers
    ]
    if len(candidates) >= _WORTH_KEEPING_APART:
        block = tied_together([rows[name] for name in candidates])
        for name, size in zip(candidates, np.bincount(block)[block], strict=True):
            named[name].local = bool(size <= _LARGEST_BLOCK)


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
