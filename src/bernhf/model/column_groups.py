"""Groups of channels that have parameters of their own, and so can share a Jacobian's columns."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Ints
from bernhf.linalg.columns import SHARED, Columns, Members
from bernhf.linalg.scatter import tied_together
from bernhf.model.formula import Formula
from bernhf.model.functions import functions_of
from bernhf.model.layout import Layout, Sample
from bernhf.model.parameters import Parameters
from bernhf.modifiers import PER_BIN

#: Against one large matrix product, each multiplication costs this much in many small ones, and
#: this much in the blocks' own Cholesky factors. Indexing costs as much as a million of them.
_SMALL_PRODUCTS, _SMALL_FACTORS, _INDEXING = 4, 30, 1e6


class ColumnGroups(NamedTuple):
    """The Jacobian's `columns`, and the group in them of each sample and of each row."""

    columns: Columns
    samples: Members
    rows: Members


def _channel_groups(layout: Layout, parameters: Parameters) -> Ints:
    """Tie channels by per-bin parameters, and by polynomials that most channels do not have."""
    ties: dict[str, set[Hashable]] = {channel.name: set() for channel in layout.channels}
    for kind in (*PER_BIN, "bernstein"):
        for sample, modifier in layout.uses[kind] if kind != "staterror" else ():
            ties[sample.channel.name].add((kind, modifier["name"]))
    for function in functions_of((s for s in layout.samples if s.bin_functions), parameters):
        ties[function.sample.channel.name].update(
            i for i in function.indices if i >= parameters.n_global
        )
    users = Counter(tie for channel in ties.values() for tie in channel)
    common = {("bernstein", m["name"]) for _, m in layout.uses["bernstein"]}
    common = {tie for tie in common if 2 * users[tie] > len(ties)}
    return tied_together([channel - common for channel in ties.values()])


def parameter_uses(
    layout: Layout, parameters: Parameters
) -> Iterator[tuple[Sample, Collection[int]]]:
    """Yield samples, each with some of the global parameters that act on it."""
    for kind in ("normfactor", "lumi", "normsys", "histosys", "bernstein"):
        for sample, modifier in layout.uses[kind]:
            members = parameters.sets[modifier["name"]]
            yield sample, range(members.start, members.stop)
    for sample in (sample for sample in layout.samples if "shape" in sample.spec):
        yield sample, Formula(sample, parameters).indices
    for function in functions_of(layout.samples, parameters):
        yield function.sample, function.indices


def _cheapest(layout: Layout, parameters: Parameters) -> tuple[Columns, Ints]:
    """Return the Jacobian's columns, and each channel's group in them."""
    n, rows = parameters.n_global, np.array([len(c.kept) or 1 for c in layout.channels])
    plain = Columns.plain(n), np.zeros(len(rows), dtype=np.intp)
    dense_cost = rows.sum() * n**2 + n**3 / 3
    if dense_cost < _INDEXING or not (layout.uses["bernstein"] or parameters.shapes.any()):
        return plain
    groups = _channel_groups(layout, parameters)
    group_of = {channel.name: group for channel, group in zip(layout.channels, groups, strict=True)}
    owners: dict[int, int] = {}
    for sample, indices in parameter_uses(layout, parameters):
        group = group_of[sample.channel.name]
        for index in indices:
            if owners.setdefault(index, group) != group:
                owners[index] = SHARED
    columns = Columns(np.array([owners.get(i, SHARED) for i in range(n)]), int(groups.max()) + 1)
    products = np.bincount(groups, rows).max() * columns.width**2
    factors = (columns.width - columns.n_shared) ** 2 * columns.width
    cost = columns.n_groups * (_SMALL_PRODUCTS * products + _SMALL_FACTORS * factors) + _INDEXING
    return (columns, groups) if factors and cost < dense_cost else plain


def column_groups_of(layout: Layout, parameters: Parameters) -> ColumnGroups:
    """Return the groups: just one, unless several make the second derivatives cheaper."""
    columns, groups = _cheapest(layout, parameters)
    samples = groups.repeat([len(channel.spec["samples"]) for channel in layout.channels])
    rows = groups.repeat([len(channel.kept) for channel in layout.channels])
    return ColumnGroups(
        columns, Members(samples, columns.n_groups), Members(rows, columns.n_groups)
    )
