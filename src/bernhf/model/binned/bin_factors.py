"""Per-bin factors: shapefactor, shapesys, staterror and bincount.

Such a parameter couples to the others of its kind only through the bins that they share. So they
fall into small groups, and their corner of the Hessian is block diagonal. The parameters of
`bin_shifts` are in those groups too.
"""

from collections import Counter
from itertools import combinations

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.arrowhead import Blocks
from bernhf.linalg.scatter import ranks, scatter
from bernhf.model.layout import Layout
from bernhf.model.norm_factors import nonzero
from bernhf.model.parameters import Parameters
from bernhf.modifiers import PER_BIN

#: Blocks with up to this many places for each parameter are left as they are.
_MOST_PADDED = 2


def _layers(layout: Layout, parameters: Parameters, kinds: list[str]) -> Ints:
    """Return (layers, cells): the local index of each parameter on a cell, or one past the last."""
    depth: Counter[int] = Counter()
    layers: list[Ints] = [np.full(len(layout.nominal), len(parameters))]
    for sample, modifier in (use for kind in kinds for use in layout.uses[kind]):
        if depth[sample.index] == len(layers):
            layers.append(np.full(len(layout.nominal), len(parameters)))
        indices = parameters.bins[modifier["name"], sample.channel.name]
        layers[depth[sample.index]][sample.cells] = indices
        depth[sample.index] += 1
    return np.array(layers, dtype=np.intp) - parameters.n_global


def _groups(owner: Ints, row: Ints, size: int) -> Ints:
    """Number the groups of parameters that rows connect, given each link's parameter and row."""
    labels = row
    if len(owner) > size:  # some parameters are in several rows
        from scipy.sparse import coo_array, csgraph

        nodes = size + row.max() + 1
        graph = coo_array((np.ones(len(row)), (owner, size + row)), (nodes, nodes))
        labels = csgraph.connected_components(graph, directed=False)[1][:size]
    return _in_order(labels)


def _in_order(labels: Ints) -> Ints:
    """Number the labels in the order of their first parameters, which `Blocks` relies on."""
    _, first, group = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[group]


def _packed(group: Ints, channel: Ints) -> Ints:
    """Let the small groups of a channel share a block, if blocks would else be mostly padding.

    Blocks are as wide as the largest group. One sparse bin may have a parameter for each sample,
    where all other bins have one.
    """
    sizes = np.bincount(group)
    if len(sizes) * (width := sizes.max()) <= _MOST_PADDED * len(group):
        return group
    alike = channel[np.unique(group, return_index=True)[1]] * (width + 1) + sizes
    return _in_order((alike * len(sizes) + ranks(alike) // (width // sizes))[group])


class BinFactors:
    """The local parameters, and their links: a link is one of them in one row."""

    def __init__(
        self, layout: Layout, parameters: Parameters, in_functions: Ints | None = None
    ) -> None:
        """`in_functions` has the parameters and the rows of the links that bins' functions make."""
        self._first, n_rows = parameters.n_global, layout.n_rows
        self.size = len(parameters) - self._first
        self._layers = _layers(layout, parameters, [k for k in PER_BIN if k != "binshift"])
        keys = self._layers * n_rows + layout.cell_row
        shifts = _layers(layout, parameters, ["binshift"])
        shift_keys = (shifts * n_rows + layout.cell_row)[shifts < self.size]
        links = np.union1d(keys[self._layers < self.size], shift_keys)
        if in_functions is not None:
            links = np.union1d(links, in_functions[0] * n_rows + in_functions[1])
        self.n_links = len(links)
        #: (layers, cells): the link that each cell belongs to, or one past the last.
        self.cell_link = np.searchsorted(links, keys)
        self.owner, self.row = np.divmod(links, n_rows)
        self._owner_starts = np.searchsorted(self.owner, np.arange(self.size))

        ends = [channel.rows.stop for channel in layout.channels]
        channel = np.searchsorted(ends, self.row[self._owner_starts], side="right")
        group = _packed(_groups(self.owner, self.row, self.size), channel)
        rank = ranks(group)
        width = int(rank.max()) + 1
        self.blocks = Blocks(int(group.max()) + 1, width, group * width + rank)

        place = ranks(self.row)
        table = np.full((n_rows, place.max() + 1), -1)
        table[self.row, place] = np.arange(len(links))
        a, b = np.broadcast_arrays(table[:, :, None], table[:, None, :])
        both = (a >= 0) & (b >= 0)
        self._pair = a[both], b[both]
        self._pair_place = self.blocks.slot[self.owner[a[both]]] * width + rank[self.owner[b[both]]]
        self._pair_row = self.row[a[both]]

        stacked = []  # two factors on one cell give it a mixed second derivative
        for one, other in combinations(self._layers, 2):
            cell = np.flatnonzero((one < self.size) & (other < self.size))
            stacked += [[cell, one[cell], other[cell]], [cell, other[cell], one[cell]]]
        self._stacked = np.hstack([np.empty((3, 0), np.intp), *stacked])
        self._stacked_place = self.blocks.slot[self._stacked[1]] * width + rank[self._stacked[2]]

    def factors(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the parameters, with a trailing 1, and their product in each cell."""
        gamma = np.ones((len(x), self.size + 1))
        gamma[:, :-1] = nonzero(x[:, self._first :])
        product = gamma.take(self._layers[0], axis=1)
        for layer in self._layers[1:]:
            product *= gamma.take(layer, axis=1)
        return gamma, product

    def first_derivatives(self, gamma: Floats, cells: Floats) -> Floats:
        """Return each link's derivative of its row by its parameter."""
        total = scatter(cells, self.cell_link[0], self.n_links + 1)
        for layer in self.cell_link[1:]:
            total += scatter(cells, layer, self.n_links + 1)
        return total[:, :-1] / gamma.take(self.owner, axis=1)

    def by_owner(self, links: Floats) -> Floats:
        """Sum (batch, links, ...) to (batch, local parameters, ...)."""
        if self.n_links == self.size:
            return links
        return np.add.reduceat(links, self._owner_starts, axis=1)

    def hessian(
        self, gamma: Floats, derivatives: Floats, weight: Floats, cells: Floats | None
    ) -> Floats:
        """Return (batch, groups, width, width). `cells` holds yields times residuals."""
        count, width, _ = self.blocks
        a, b = self._pair
        terms = weight.take(self._pair_row, axis=1) * derivatives.take(a, axis=1)
        terms *= derivatives.take(b, axis=1)
        out = scatter(terms, self._pair_place, count * width * width)
        if cells is not None and self._stacked.size:
            cell, one, other = self._stacked
            terms = cells[:, cell] / gamma[:, one] / gamma[:, other]
            out += scatter(terms, self._stacked_place, count * width * width)
        return out.reshape(-1, count, width, width)
