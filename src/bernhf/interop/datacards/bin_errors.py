"""`autoMCStats`: which parameters stand for the simulation's own uncertainty in each bin.

A bin that has more effective events than the threshold gets one Gaussian parameter for all its
processes. Any other gets one for each process: a Poisson term if that process's own effective
number of events is at or below the threshold, and otherwise a Gaussian.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.interop.datacards.card import BinErrorRule
from bernhf.interop.datacards.morphing import Json

#: A Poisson term needs one event or more, which is a content of at least this share of its error.
_ONE_EVENT = 0.999


class Simulated(NamedTuple):
    """A process's histogram, which `sample` has multiplied by `unit`.

    `factor` is the product of the sample's other factors at their starts.
    """

    sample: Json
    is_signal: bool
    contents: Floats
    errors: Floats
    unit: float
    factor: float


def _effective_events(contents: Floats, errors: Floats) -> Floats:
    ratio = np.divide(contents, errors, out=np.zeros(errors.shape), where=errors > 0)
    return np.floor(0.5 + ratio**2)


def add_bin_errors(
    channel: str, processes: list[Simulated], rule: BinErrorRule, new_name: Callable[[str], str]
) -> list[str]:
    """Add the modifiers to the samples of a channel, and return their names."""
    if rule.threshold < 0:
        return []
    contents, errors = (
        np.array([getattr(p, k) for p in processes]) for k in ("contents", "errors")
    )
    decides = [p.unit * p.factor * (rule.include_signal or not p.is_signal) for p in processes]
    weights = np.array(decides)[:, None]
    total_error = np.sqrt(((weights * errors) ** 2).sum(axis=0))
    few = _effective_events((weights * contents).sum(axis=0), total_error) <= rule.threshold
    together, apart = (total_error > 0) & ~few, (total_error > 0) & few
    events = _effective_events(contents, errors)
    counted = apart & (contents >= _ONE_EVENT * errors) & (events <= rule.threshold)
    shared = new_name(f"prop_bin{channel}")
    names: dict[str, None] = {}
    for process, process_errors, process_events, is_counted in zip(
        processes, errors, events, counted, strict=True
    ):
        stem, shifts = f"prop_bin{channel}_{process.sample['name']}", process.unit * process_errors
        for wish, kind, data in (
            (None, "binshift", shifts * together),
            (stem, "binshift", shifts * (apart & ~is_counted)),
            (f"{stem}_count", "bincount", process_events * is_counted),
        ):
            if data.any():
                name = shared if wish is None else new_name(wish)
                process.sample["modifiers"].append(
                    {"name": name, "type": kind, "data": data.tolist()}
                )
                names[name] = None
    return list(names)
