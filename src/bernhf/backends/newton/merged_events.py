"""A rough copy of a large set of events, on which the first steps of a fit cost little.

The events in each narrow cell are merged into one at their mean, with their number for its weight.
A fit to those ends within a small part of an error of the real minimum.
"""

import numpy as np

from bernhf.arrays import Floats
from bernhf.backends.newton import settings
from bernhf.linalg.scatter import scatter
from bernhf.model import Data, Model
from bernhf.model.data import Events
from bernhf.model.peak_motion import peak_motions


def merged_events(model: Model, data: Data, starts: Floats) -> Data | None:
    """Return the rough copy for fits from some starts, or None if it would save too little."""
    count = sum(events.x.shape[1] for events in data.events)
    if count < settings.FEWEST_TO_MERGE or data.has_weighted_events:
        return None
    if peak_motions not in model.memo:
        model.memo[peak_motions] = peak_motions(model.formulas)
    ranges = {channel.name: channel.edges[0] for channel in model.unbinned_channels}
    cells = dict.fromkeys(ranges, float(settings.FEWEST_CELLS))
    for motion in model.memo[peak_motions]:
        if (name := motion.formula.sample.channel.name) in cells:
            widths = np.ptp(ranges[name]) / np.abs(motion.width(starts)).min()
            cells[name] = np.maximum(cells[name], settings.CELLS_PER_WIDTH * widths)
    if not sum(cells.values()) * settings.EVENTS_PER_CELL < count:
        return None
    pairs = zip(data.events, ranges, strict=True)
    return data._replace(events=tuple(_merged(e, ranges[n], int(cells[n])) for e, n in pairs))


def _merged(events: Events, ends: Floats, cells: int) -> Events:
    if events.x.shape[1] <= cells:
        return events
    lo, hi = ends
    cell = np.minimum(((events.x - lo) * (cells / (hi - lo))).astype(np.intp), cells - 1)
    places = (cell + cells * np.arange(len(cell))[:, None]).ravel()
    weight, moment = (
        scatter(values.reshape(1, -1), places, cells * len(cell)).reshape(-1, cells)
        for values in (events.weight, events.weight * events.x)
    )
    return Events(np.where(weight > 0, moment / weight, events.x[:, :1]), weight)
