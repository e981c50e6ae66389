"""Read back what a matplotlib figure holds."""

from itertools import pairwise

import numpy as np
from matplotlib.text import Text


def labelled(ax, label):
    """Return the first artist or container whose label starts with `label`."""
    found = [
        a for a in (*ax.containers, *ax.get_children()) if str(a.get_label()).startswith(label)
    ]
    assert found, f"nothing is labelled {label!r}"
    return found[0]


def bars(container, axis="y"):
    """Return an error-bar plot's x, y, and the two ends of its bars along one axis."""
    line, _, collections = container
    ends = np.array(collections[-1 if axis == "y" else 0].get_segments())[:, :, "xy".index(axis)]
    return np.array(line.get_xdata(), float), np.array(line.get_ydata(), float), *ends.T


def extent(filled, places, axis=0):
    """Return where a filled region begins and ends above each place, or NaN where there is none."""
    out = []
    for place in places:
        crossings = []
        for path in filled.get_paths():
            (u, v), (u2, v2) = (
                path.vertices[part].T[:: 1 - 2 * axis] for part in (np.s_[:-1], np.s_[1:])
            )
            hit = (np.minimum(u, u2) <= place) & (place <= np.maximum(u, u2)) & (u != u2)
            crossings += list(v[hit] + (v2 - v)[hit] * (place - u[hit]) / (u2 - u)[hit])
        out.append((min(crossings), max(crossings)) if crossings else (np.nan, np.nan))
    return np.transpose(out)


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def tick_texts(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def all_texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def overlapping(labels):
    """Say whether any neighbours among some drawn labels touch."""
    boxes = [label.get_window_extent().padded(-1) for label in labels if label.get_text()]
    return any(a.overlaps(b) for a, b in pairwise(boxes))
