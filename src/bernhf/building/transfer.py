"""Pass and fail regions: the continuum that passes is the one that fails, times a polynomial.

Both regions get a `continuum` with one shared `shapefactor`, so each bin's yield is a free
parameter that the fail region measures. The templates, though made from its data, only set that
parameter's unit and start.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.channels import CONTINUUM, Draft, excess
from bernhf.building.samples import Json, modifier
from bernhf.errors import suggest
from bernhf.spec.problems import input_error, quote, within


def with_transfers(drafts: list[Draft], parameters: list[Json]) -> list[Draft]:
    """Give each channel that names a `transfer`, and the channel that it names, their continuum."""
    by_name = {draft.name: draft for draft in drafts}
    done = dict(by_name)
    for passing in drafts:
        if passing.options.transfer is None:
            continue
        with within(f"channel {quote(passing.name)}, transfer"):
            failing = _fail_region(passing, by_name)
            template = _filled_in(excess(failing, parameters), failing)
            seen = ~passing.observed.mask
            ratio = excess(passing, parameters)[seen].sum() / template[seen].sum()
        free = modifier(failing.continuum_parameter("bins"), "shapefactor")
        ratio = max(ratio, 1 / template.sum())  # an empty pass region starts at one event
        for draft, yields in ((failing, template), (passing, ratio * template)):
            sample = {"name": CONTINUUM, "data": yields.ravel().tolist(), "modifiers": [free]}
            done[draft.name] = replace(draft, backgrounds=[sample, *draft.backgrounds])
        # The ratio was taken from the data, so it must never count as known.
        done[passing.name] = replace(done[passing.name], min_order=0)
    return list(done.values())


def _fail_region(passing: Draft, drafts: Mapping[str, Draft]) -> Draft:
    name = str(passing.options.transfer)
    if name not in drafts:
        raise input_error(f"there is no channel {quote(name)}", suggest(name, drafts))
    failing = drafts[name]
    if failing.options.transfer is not None:
        cause = f"the fail region {quote(name)} has a transfer itself"
        raise input_error(cause, "Give 'transfer' to the pass regions alone.")
    if passing.observed.events is not None or failing.observed.events is not None:
        raise input_error("both regions need bins", "Bin the events, with bins.")
    passing.observed.counts.check_binning(failing.observed.counts, f"channel {quote(name)}")
    if (failing.observed.outside & ~passing.observed.outside).any():
        cause = f"it has bins that {quote(name)} does not keep"
        raise input_error(cause, "Give 'keep' outside 'channels', so that both regions have it.")
    return failing


def _filled_in(yields: Floats, failing: Draft) -> Floats:
    """Return a positive template that holds no masked count: those bins are interpolated.

    An empty bin gets half an event, so that its parameter can fill it.
    """
    volumes, seen = failing.observed.counts.volumes, ~failing.observed.mask
    density = np.log(np.maximum(yields, 0.5) / volumes)
    known = seen.copy()
    for axis in range(density.ndim):  # a wholly masked row is filled from its neighbours
        rows = [np.moveaxis(array, axis, -1) for array in (density, known)]
        places = np.arange(density.shape[axis])
        for index in np.ndindex(rows[0].shape[:-1]):
            row, has = rows[0][index], rows[1][index]
            if has.any():
                row[:], has[:] = np.interp(places, places[has], row[has]), True
    return np.where(seen, np.maximum(yields, 0.5), np.exp(density) * volumes)
