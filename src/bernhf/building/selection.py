"""The last step of `build`: the orders that the recipe does not state are selected."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bernhf.building.result import BuiltWorkspace
from bernhf.errors import InputError, Problem
from bernhf.spec import Workspace
from bernhf.spec.geometry import is_unbinned
from bernhf.spec.observed import seen_events
from bernhf.studies.order_selection import select_order

#: Weighted events are counted in bins of this many effective events on average, which measures
#: each bin's weight, but in no fewer and no more bins than the others.
_EVENTS_PER_BIN, _FEWEST_BINS, _MOST_BINS = 20, 30, 200


def with_selected_orders(
    workspace: Workspace, names: list[str], running: Mapping[str, Any]
) -> BuiltWorkspace:
    """Put some polynomials at their selected orders plus the margin, or as near as there is."""
    if not names:
        return BuiltWorkspace(workspace)
    bins = _bins_for_weighted_events(workspace)
    try:
        selection = select_order(
            workspace.bin_events(bins) if bins else workspace, modifier=names, **running
        )
    except InputError as error:
        remedy = "Or else state the 'order', which is then not selected."
        raise InputError(
            *(Problem(p.place, p.cause, f"{p.remedy} {remedy}".strip()) for p in error.problems)
        ) from None
    chosen = selection.best_attempt
    if bins:
        notes = [f"For the selection, {name} was counted in {n} bins." for name, n in bins.items()]
        selection = replace(selection, notes=selection.notes + notes)
        chosen = workspace.with_orders({name: chosen.polynomials[name].orders for name in names})
    return BuiltWorkspace(chosen, selection)


def _bins_for_weighted_events(workspace: Workspace) -> dict[str, int]:
    """Choose bins for each channel of weighted events, whose likelihood ratios test nothing."""
    bins = {}
    for channel, observation in zip(workspace["channels"], workspace["observations"], strict=True):
        if is_unbinned(channel) and np.any((weights := seen_events(channel, observation)[1]) != 1):
            effective = weights.sum() ** 2 / (weights @ weights or 1)
            bins[channel["name"]] = int(
                np.clip(effective / _EVENTS_PER_BIN, _FEWEST_BINS, _MOST_BINS)
            )
    return bins
