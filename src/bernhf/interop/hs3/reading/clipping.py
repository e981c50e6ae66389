"""Find the samples on which it matters that ROOT clips a sample with a `histosys` at 0."""

from collections.abc import Iterator

import numpy as np

from bernhf.interop.roofit.components import Json
from bernhf.spec.size_limits import MAX_MAGNITUDE

#: Clipping that moves a bin's yield by less than this share is round-off.
_NEGLIGIBLE = 1e-9
#: Within one sigma, code4p is below its two straight lines by at most this much of its even part.
_DEEPEST_DIP = 0.15


def _largest_pulls(measurements: list[Json]) -> dict[str, float]:
    """Return how far from 0 each parameter with settings may go, in any of the measurements."""
    largest: dict[str, float] = {}
    for setting in (s for m in measurements for s in m["config"]["parameters"]):
        ends = setting.get("bounds", [[MAX_MAGNITUDE]])[0]
        largest[setting["name"]] = max(largest.get(setting["name"], 0), *map(abs, ends))
    return largest


def clipped_samples(channels: list[Json], measurements: list[Json]) -> Iterator[Json]:
    """Yield each sample that its histosys may take below 0 within their parameters' bounds."""
    pulls = _largest_pulls(measurements)
    for channel in (c for c in channels if all("data" in sample for sample in c["samples"])):
        total = np.abs([sample["data"] for sample in channel["samples"]]).sum(axis=0)
        for sample in channel["samples"]:
            histosys = [m for m in sample["modifiers"] if m["type"] == "histosys"]
            lowest = nominal = np.array(sample["data"])
            for modifier in histosys:
                lo, hi = (modifier["data"][side] - nominal for side in ("lo_data", "hi_data"))
                pull = pulls.get(modifier["name"], MAX_MAGNITUDE)
                dip = (_DEEPEST_DIP * (hi + lo) / 2).clip(0, np.abs(hi - lo) / 2)
                lowest = lowest + pull * np.minimum(lo, hi).clip(max=0) - dip
            if histosys and (lowest < -_NEGLIGIBLE * total).any():
                yield sample
