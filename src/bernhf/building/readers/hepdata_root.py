"""HEPData's ROOT files: `Hist1D_y2` holds a variable, and `Hist1D_y2_e1` its first error.

Their own Sumw2 means nothing, since each bin was filled once with its content as the weight. An
open bin is in the underflow or the overflow.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.histogram import Axis, Histogram
from bernhf.building.labelled_errors import canonical
from bernhf.building.readers import uhi_objects

_VARIABLE = re.compile(r"Hist(\d)D_y\d+")


def histogram_name(folder: Any, name: str) -> str | None:
    """Return the histogram that is meant by its name, its graph's, or its variable's header."""
    variables = _variables(folder)
    if (as_histogram := name.replace("Graph", "Hist")) in variables:
        return as_histogram
    titled = [key for key in variables if uhi_objects.content_title(folder[key]) == name]
    return titled[0] if len(titled) == 1 and name not in folder else None


def _variables(folder: Any) -> list[str]:
    return list(filter(_VARIABLE.fullmatch, folder.keys(cycle=False, recursive=False)))


def histogram(folder: Any, name: str) -> Histogram:
    """Read a variable, and the errors beside it."""
    stored = uhi_objects.histogram(folder[name])
    axes, kept = [], []
    siblings = [folder[key].values(flow=True) for key in _variables(folder)]
    siblings = [one for one in siblings if one.shape == tuple(n + 2 for n in stored.values.shape)]
    for i, axis in enumerate(stored.axes):
        below, above = (any(one.take(end, i).any() for one in siblings) for end in (0, -1))
        kept.append(slice(0 if below else 1, None if above else -1))
        axes.append(_opened(axis, below, above))

    def contents(key: str) -> Floats:
        """Return the shortest decimals that give the stored single-precision numbers."""
        return folder[key].values(flow=True)[tuple(kept)].astype(str).astype(float)

    errors = {}
    for key in folder.keys(cycle=False, recursive=False):
        if match := re.fullmatch(rf"({name}_e\d+)(plus)?", key):
            label = uhi_objects.content_title(folder[key]) or "error"
            up = contents(key)
            down = contents(f"{match[1]}minus") if match[2] else -up
            label = label.removesuffix("_plus") if match[2] else label
            errors[canonical(label)] = np.stack([up, down])
    values, missing = contents(name), None
    if len(axes) == 1 and (graph := name.replace("Hist", "Graph")) in folder:
        values, missing = _from_graph(folder[graph], axes[0], values)
    zeros = np.zeros_like(values)
    return Histogram(tuple(axes), values, zeros, stored.label, errors=errors, missing=missing)


def _opened(axis: Axis, below: bool, above: bool) -> Axis:
    if axis.labels:
        return replace(axis, name=re.sub(r"(?: \[.*\])? bin$", "", axis.name))
    ends = ([-np.inf] if below else [], axis.edges, [np.inf] if above else [])
    return replace(axis, edges=np.concatenate(ends))


def _from_graph(graph: Any, axis: Axis, values: Floats) -> tuple[Floats, Any]:
    """Return the contents in full precision, and mark the bins that have no point."""
    x, y = (np.asarray(graph.member(key), dtype=float) for key in ("fX", "fY"))
    # An open bin has its point on its one edge.
    index = np.where(x == axis.edges[1], 0, np.searchsorted(axis.edges, x, side="right") - 1)
    inside = (index >= 0) & (index < len(values))
    index, y = index[inside], y[inside]
    if not np.allclose(values[index], y, rtol=1e-6, atol=0):
        return values, None
    exact, missing = values.copy(), values == 0
    exact[index], missing[index] = y, False
    return exact, missing
