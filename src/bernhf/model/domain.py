"""Where a point touches the edge of the likelihood's domain: a yield or a polynomial of 0."""

import numpy as np

from bernhf.arrays import NO_YIELD, Floats
from bernhf.model.data import Data
from bernhf.model.model import Model

_NEARLY_ZERO = 1e-4  # of what the yield would be if nothing in it cancelled


@np.errstate(all="ignore")
def edge_places(model: Model, values: Floats, data: Data) -> list[str]:
    """Name the empty bins, and the places in unbinned channels, whose yield has fallen to 0."""
    likelihood, x = model.variant(lowest=values)[0], values[None]
    state = likelihood.cells.at(x)
    sizes = np.abs(state.outer[0]) * np.maximum(np.abs(state.parts[0][0]), _templates(model))
    size = np.bincount(model.layout.cell_row, sizes, model.layout.n_rows)
    rates = state.rates[0]
    empty, has_size = data.counts[0] < 1e-6, size > NO_YIELD
    on_edge = empty & has_size & (rates < np.minimum(_NEARLY_ZERO * size, 1e-5))
    places = [model.bin_label(int(row)) for row in np.flatnonzero(on_edge)]
    for term in (term for term in likelihood.unbinned if len(term.positivity_points)):
        grid = term.positivity_positions(x)
        density = term.density.values(x, grid[None])[0].sum(axis=0)
        bare = np.abs(term.density.values(x, grid[None], bare=True)[0]).sum(axis=0)
        if (ratio := density / (bare + NO_YIELD) + (bare < NO_YIELD)).min() < _NEARLY_ZERO:
            places.append(f"{term.channel.name} at {grid[ratio.argmin()]:.5g}")
    return places


def _templates(model: Model) -> Floats:
    """Return each cell's nominal yield, or 0 for a formula, whose start may be far off."""
    formula = np.array(["shape" in sample.spec for sample in model.layout.samples])
    return np.abs(model.layout.nominal) * ~formula[model.layout.cell_sample]


@np.errstate(all="ignore")
def binding_polynomials(model: Model, values: Floats) -> dict[str, list[str]]:
    """Name, for each polynomial that has fallen to 0, the bins (or the range of x) where it has."""
    return model.positive_polynomials.places_at_zero(values)
