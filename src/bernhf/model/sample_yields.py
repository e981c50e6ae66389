"""Yields sample by sample, for those who need more than each bin's total.

`points` is always (points, parameters). `edges` gives, by name, the bins in which to count each
unbinned channel. Weighted bins are in effective counts. Call under `np.errstate(all="ignore")`.
"""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.linalg.scatter import scatter
from bernhf.model.data import Data
from bernhf.model.model import Model
from bernhf.shapes.quantities import degrees


def binned_yields(model: Model, points: Floats) -> list[Floats]:
    """Return (points, unmasked bins of its channel) for each of `model.layout.samples`."""
    cells = model.likelihood.cells.at(points).cells
    return [cells[:, sample.cells] for sample in model.layout.samples]


def event_yields(
    model: Model, points: Floats, edges: Mapping[str, Floats], like: Data
) -> dict[str, Floats]:
    """Return (points, samples, bins) for each unbinned channel.

    A channel that is not extended has as many events as in `like`.
    """
    out = {}
    for term, events in zip(model.likelihood.unbinned, like.events, strict=True):
        out[term.channel.name] = stack = term.density.integrals(points, edges[term.channel.name])
        if not term.extended:
            stack *= (events.weight.sum(axis=1) / stack.sum(axis=(1, 2)))[:, None, None]
    return out


def yields_without(
    model: Model, points: Floats, samples: Collection[int], edges: Mapping[str, Floats]
) -> Floats:
    """Return the yields of all other samples, (points, unmasked bins and then event bins).

    An event bin's yield comes from the density at its centre, so the bins must be narrow.
    """
    layout, parts = model.layout, []
    if layout.n_rows:
        cells = model.likelihood.cells.at(points).cells * ~np.isin(layout.cell_sample, [*samples])
        parts.append(scatter(cells, layout.cell_row, layout.n_rows))
    if (terms := model.likelihood.terms) and terms.unbinned:
        cuts = [edges[term.channel.name] for term in terms.unbinned]
        curves = terms.densities(points, [(ends[1:] + ends[:-1]) / 2 for ends in cuts], samples)
        for term, ends, curve in zip(terms.unbinned, cuts, curves, strict=True):
            parts.append(curve * (np.diff(ends) * term.channel.open_bins(ends)))
    return np.hstack(parts)


def norm_factors(model: Model, points: Floats, sample: int) -> Floats:
    """Return one sample's product of normfactors, lumi, normsys and functions at each point."""
    product = model.likelihood.scalars.at(points).product[:, sample]
    for function in (f for f in model.functions if f.sample.index == sample):
        product = product * function.value(points)
    return product


def attainable_yields(model: Model, values: Floats, fixed: Bools) -> Floats:
    """Return a size for each unmasked bin that is 0 only if no free parameter can fill the bin.

    No free factor may be 0 at `values`.
    """
    cells = model.likelihood.cells
    state = cells.at(values[None])
    sizes = np.abs(state.cells[0])
    # A histosys or a free shape can fill a cell that starts empty.
    movable = cells.base.cell[~fixed[cells.base.parameter]]
    sizes[movable] += state.outer[0, movable] != 0
    if functions := cells.functions:  # and so can a function that starts at 0
        movable = functions.cell[~fixed[functions.parameter]]
        sizes[movable] += np.abs(state.outer * state.parts[0])[0, movable]
    return scatter(sizes[None], model.layout.cell_row, model.layout.n_rows)[0]


def turning_parameters(model: Model) -> list[int]:
    """Return the unconstrained parameters in which a function is curved, and that shape nothing."""
    shaping = {i for formula in model.formulas for i in formula.indices}
    curved = set()
    for function in (function for function in model.functions if function.sample.functions):
        candidates = {
            name: i
            for name, i in function.parameters.items()
            if i not in shaping and not model.parameters.is_constrained[i]
        }
        if candidates:
            total = sum(map(degrees, function.sample.functions), Counter[str]())
            curved |= {i for name, i in candidates.items() if total[name] > 1}
    return sorted(curved)
