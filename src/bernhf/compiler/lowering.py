"""Format 3's interpolations, bin errors and constraints, in pyhf's terms where that is exact.

`obstacles` says what has no equal in pyhf. `lower` rewrites the rest, in a workspace that has none.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bernhf.compiler.naming import Json
from bernhf.errors import Problem
from bernhf.modifiers import PARAMETER_KINDS, constraint_of
from bernhf.spec.locations import place_of
from bernhf.spec.nominal import at_centres, modifier_kinds

#: Two numbers that differ by less than this share are the same within a likelihood's round-off.
_SAME = 1e-10
#: For a symmetric normsys k, code4 is off k^alpha by up to this times ln(k)^7.
_CODE4_ERROR = 5e-5
#: A binshift becomes a histosys for each bin, whose lists then hold its bins squared.
_MOST_SHIFTED_BINS = 1000


class _Lack(NamedTuple):
    """Something that pyhf does not have, and how to get the nearest thing that it has."""

    feature: str
    nearest: str


_LOG_NORMAL = _Lack("a logarithmic normsys", "Remove 'interpolation' to take pyhf's code4")
_SMOOTHING = _Lack("a histosys with 'smoothing'", "Remove it to take pyhf's code4p")
_LOGARITHMIC = _Lack("logarithmic morphing", "Remove 'morphing' to morph linearly")
_FLOOR = _Lack("a floor under a template", "Remove 'morphing' to let the template go negative")
_NORMALIZED = _Lack("a template that keeps its total", "Remove 'morphing' to let the total change")
_CENTRES = _Lack("a formula that is taken at the bins' centres", "Remove 'in_bins' to integrate it")
_SHARED_SHIFT = _Lack("a binshift on a formula, or on unlike samples", "Make it a staterror")
_LONG_SHIFT = _Lack(f"a binshift of over {_MOST_SHIFTED_BINS:,} bins", "Make it a staterror")
_GAUSSIAN = _Lack("a Gaussian constraint on a free factor", "Remove it, and fix the parameter")
_FLAT = _Lack("a systematic with no constraint", "Remove 'constraint' to give it a unit Gaussian")
_WIDTH = _Lack("a systematic whose width is not 1", "Remove 'sigmas', and scale its variations")
_TWO_SIDED = _Lack("a two-sided constraint", "Remove 'sigmas_below'")
_CORRELATED = _Lack("a correlated constraint", "Remove it, and fix the coefficients")


def _is_code4(data: Json) -> bool:
    up, down = np.log(data["hi"]), -np.log(data["lo"])
    return abs(up - down) < _SAME and _CODE4_ERROR * abs(up) ** 7 < _SAME


def _sample_features(sample: Json) -> Iterator[tuple[_Lack, str | None]]:
    """Yield what pyhf lacks, each with the modifier that has it."""
    nominal, moves, total_moves = np.array(sample.get("data", [0])), False, False
    least = _SAME * np.abs(nominal).max()
    for modifier in sample["modifiers"]:
        kind, data = modifier["type"], modifier["data"]
        if kind == "normsys" and "interpolation" in data and not _is_code4(data):
            yield _LOG_NORMAL, modifier["name"]
        elif kind == "histosys" and ("smoothing" in data or "morphing" in sample):
            shifts = np.array([data["hi_data"], data["lo_data"]]) - nominal
            moves |= bool(shifts.any())
            total_moves |= np.abs(shifts.sum(axis=1)).max() > least
            if data.get("smoothing", 1) != 1 and np.abs(shifts.sum(axis=0)).max() > least:
                yield _SMOOTHING, modifier["name"]
    if at_centres(sample):  # its total is its integral, and in pyhf a total is the sum of the bins
        yield _CENTRES, None
    morphing = sample.get("morphing", {})
    if morphing.get("logarithmic") and (moves or nominal.min() < 0):
        yield _LOGARITHMIC, None
    if "floor" in morphing and (moves or nominal.min() < morphing["floor"]):
        yield _FLOOR, None
    elif morphing.get("normalized") and total_moves:
        yield _NORMALIZED, None


def _shifts(channel: Json) -> dict[str, list[tuple[Json, Json]]]:
    """Return the samples that carry each binshift of a channel, each with the modifier."""
    carriers = defaultdict(list)
    for sample in channel["samples"]:
        for modifier in (m for m in sample["modifiers"] if m["type"] == "binshift"):
            carriers[modifier["name"]].append((sample, modifier))
    return carriers


def _shift_feature(carriers: list[tuple[Json, Json]]) -> _Lack | None:
    """Several samples' errors add to a fixed one only if the same factors scale them all."""
    errors = np.array([modifier["data"] for _, modifier in carriers]) > 0
    if errors.any(axis=0).sum() > _MOST_SHIFTED_BINS:
        return _LONG_SHIFT
    if any("shape" in sample for sample, _ in carriers):
        return _SHARED_SHIFT
    kinds = ("normfactor", "lumi", "normsys", "factor", "bernstein")
    factors = [
        (
            sorted(repr(m) for m in sample["modifiers"] if m["type"] in kinds),
            sample.get("definitions"),
        )
        for sample, _ in carriers
    ]
    together = errors @ errors.T
    for i, j in zip(*np.nonzero(together), strict=True):
        if i < j and (factors[i] != factors[j] or "'normalized': True" in str(factors[i])):
            return _SHARED_SHIFT
    return None


def constraint_features(channels: Sequence[Json], settings: Mapping[str, Json]) -> dict[str, _Lack]:
    """Return, by parameter, the constraint of a modifier that pyhf lacks."""
    kinds, features = modifier_kinds(channels), {}
    for name, setting in settings.items():
        if (kind := kinds.get(name) or kinds.get(name.rpartition("[")[0])) is None:
            continue
        constraint = constraint_of(setting, PARAMETER_KINDS[kind])
        is_systematic = kind in ("normsys", "histosys")
        if constraint in ("two-sided", "correlated"):
            features[name] = _TWO_SIDED if constraint == "two-sided" else _CORRELATED
        elif is_systematic and constraint == "none":
            features[name] = _FLAT
        elif (is_systematic or kind == "binshift") and set(setting.get("sigmas", [1])) != {1}:
            features[name] = _WIDTH
        elif kind in ("normfactor", "bernstein") and constraint == "gaussian":
            features[name] = _GAUSSIAN
    return features


def obstacles(channels: Sequence[Json], settings: Mapping[str, Json]) -> Iterator[Problem]:
    """Yield one problem for each feature that pyhf lacks, at the first place that has it."""
    places = defaultdict(list)
    for channel in channels:
        for sample in channel["samples"]:
            for feature, modifier in _sample_features(sample):
                parts = {"channel": channel["name"], "sample": sample["name"], "modifier": modifier}
                places[feature].append(
                    {key: name for key, name in parts.items() if name is not None}
                )
        for name, carriers in _shifts(channel).items():
            if shift_feature := _shift_feature(carriers):
                places[shift_feature].append({"channel": channel["name"], "modifier": name})
    for name, feature in constraint_features(channels, settings).items():
        places[feature].append({"parameter": name})
    for (lacking, nearest), (first, *others) in places.items():
        place = place_of(**first) + (f", and {len(others):,} more" if others else "")
        remedy = f"{nearest}, which is an approximation."
        yield Problem(place, f"stock pyhf cannot hold {lacking}", remedy)


def lower(source: Json) -> None:
    """Rewrite a plain copy of a workspace that has no `obstacles`, in place."""
    members: dict[str, list[int]] = {}
    for channel in source["channels"]:
        for name, carriers in _shifts(channel).items():
            members[name] = _as_histosys(name, carriers, channel.get("mask"))
        for sample in channel["samples"]:
            sample["modifiers"] = [m for m in sample["modifiers"] if m["type"] != "binshift"]
            for modifier in sample["modifiers"]:
                if modifier["type"] in ("normsys", "histosys"):
                    modifier["data"].pop("interpolation", None)
                    modifier["data"].pop("smoothing", None)
    kinds = modifier_kinds(source["channels"])
    for config in (measurement["config"] for measurement in source["measurements"]):
        settings = [one for setting in config["parameters"] for one in _by_bin(setting, members)]
        for setting in settings:
            if kinds.get(setting["name"]) in ("normsys", "histosys") and setting.get("sigmas") == [
                1
            ]:
                del setting["sigmas"]
        config["parameters"] = settings


def _as_histosys(
    name: str, carriers: list[tuple[Json, Json]], mask: list[bool] | None
) -> list[int]:
    """Give each bin's shift to the first sample that has an error there. Return those bins."""
    errors = np.array([modifier["data"] for _, modifier in carriers], dtype=float)
    sizes = np.linalg.norm(errors, axis=0)
    bins = np.flatnonzero((sizes > 0) & np.logical_not(mask or False)).tolist()
    for i in bins:
        sample = carriers[np.argmax(errors[:, i] > 0)][0]
        step = sizes[i] * (np.arange(len(sizes)) == i)
        data = {
            "lo_data": (sample["data"] - step).tolist(),
            "hi_data": (sample["data"] + step).tolist(),
        }
        sample["modifiers"].append({"name": f"{name}[{i}]", "type": "histosys", "data": data})
    return bins


def _by_bin(setting: Json, members: Mapping[str, list[int]]) -> Iterator[Json]:
    if setting["name"] not in members:
        yield setting
    for i in members.get(setting["name"], ()):
        entries = {k: v[i : i + 1] if isinstance(v, list) else v for k, v in setting.items()}
        yield entries | {"name": f"{setting['name']}[{i}]"}
