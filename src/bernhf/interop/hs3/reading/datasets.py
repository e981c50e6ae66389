"""The axes and the data of an HS3 file."""

from math import prod

import numpy as np

from bernhf.interop.hs3.reading.nodes import Node
from bernhf.interop.roofit.components import Axis, Events, Histogram
from bernhf.spec.locations import quoted
from bernhf.spec.size_limits import MAX_BINS

#: ROOT's number of bins for an observable that states none.
_DEFAULT_BINS = 100


def axes_of(node: Node, size: int | None = None) -> tuple[Axis, ...]:
    """Return an object's axes, which must have `size` bins in all if that is given."""
    axes: list[Axis] = []
    for axis in node.each("axes", "axis"):
        axis.accept("value", "min", "max", "nbins")
        if "edges" in axis:
            edges = axis["edges"].numbers()
        else:
            stated = axis["nbins"] if size else axis.get("nbins", _DEFAULT_BINS)
            if not 1 <= (count := stated.number()) <= (size or MAX_BINS) or count % 1:
                stated.refuse("does not fit the data")
            edges = np.linspace(axis["min"].number(), axis["max"].number(), int(count) + 1)
        if len(edges) < 2 or (np.diff(edges) <= 0).any():
            axis.refuse("its edges must increase")
        axes.append(Axis(axis["name"].text(), edges))
        if prod(len(axis.edges) - 1 for axis in axes) > (size or MAX_BINS**2):
            break
    if not axes or len({axis.name for axis in axes}) < len(list(node["axes"])):
        node.refuse("its axes are missing, are repeated, or have too many bins")
    if size is not None and prod(len(axis.edges) - 1 for axis in axes) != size:
        node.refuse(f"its axes do not have the {size:,} bins of its contents")
    return tuple(axes)


def histogram_of(node: Node, axes_from: Node | None = None) -> Histogram:
    """Return the `contents` of an object on its axes, or on another's if it has none."""
    node.accept("errors")  # RooFit's likelihood takes the contents for counts
    counts = node["contents"].numbers()
    axes = axes_of(axes_from if axes_from and "axes" not in node else node, len(counts))
    return Histogram(axes, counts, counts)


def data_of(node: Node, distribution: Node) -> Histogram | Events:
    """Return the data of a distribution."""
    if (kind := node["type"].text()) == "binned":
        return histogram_of(node, distribution if "axes" in distribution else None)
    if kind != "unbinned":
        node.refuse(f"bernhf reads 'binned' and 'unbinned' data, and no {quoted(kind)}")
    axes, entries = axes_of(node), node["entries"]
    try:
        flat = [x for entry in entries.value for x in entry if len(entry) == len(axes)]
        values = Node(flat, entries.place).numbers(len(entries.value) * len(axes))
    except (TypeError, ValueError):  # look again, slowly, to name the entry
        values = np.array([entry.numbers(len(axes)) for entry in entries])
    count = len(entries.value)
    weights = node["weights"].numbers(count) if "weights" in node else np.ones(count)
    return Events(axes, tuple(values.reshape(count, len(axes)).T), weights)
