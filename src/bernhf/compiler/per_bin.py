"""What pyhf must be told about a per-bin modifier once the samples that carry it are split."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.compiler.naming import Json
from bernhf.modifiers import MODIFIERS, PER_BIN


@dataclass(frozen=True)
class PerBin:
    """One per-bin modifier in one channel. Every array covers the masked bins too.

    `kind` is its type after compiling, and `offset` the index of its first bin's parameter.
    `defaults` are the settings that pyhf would no longer work out rightly by itself, and `dead`
    the bins that are fixed by default, if it would not. `tau` is set where Poisson constraints
    left a shapefactor behind, and `carriers` names the samples or pieces that have the modifier.
    """

    name: str
    kind: str
    carriers: frozenset[str]
    offset: int = 0
    defaults: dict[str, Floats] = field(default_factory=dict)
    dead: Bools | None = None
    tau: Floats | None = None
    #: For a bincount, the bins that have a parameter. The others are `dead` too.
    present: Bools | None = None


@dataclass(frozen=True)
class _Carrier:
    nominal: Floats
    modifier: Json
    pieces: list[Json]


def _totals(carriers: list[_Carrier]) -> tuple[Floats, Floats]:
    """Return the summed nominal yields, and their uncertainties."""
    errors = np.linalg.norm([carrier.modifier["data"] for carrier in carriers], axis=0)
    return np.sum([carrier.nominal for carrier in carriers], axis=0), errors


def _poisson(carriers: list[_Carrier]) -> Json:
    nominal, errors = _totals(carriers)
    live = (nominal > 0) & (errors > 0)
    tau = np.divide(nominal**2, errors**2, out=np.ones(len(live)), where=live)
    return _with_constraint_channel(tau, live)


def _with_constraint_channel(tau: Floats, live: Bools) -> Json:
    bounds = np.tile(MODIFIERS["shapesys"].pyhf_bounds, (len(live), 1))
    return {"kind": "shapefactor", "defaults": {"bounds": bounds}, "dead": ~live, "tau": tau}


def _staterror(carriers: list[_Carrier]) -> Json:
    """pyhf divides by the sum of the pieces, which a normalized polynomial moves off nominal."""
    nominal, errors = _totals(carriers)
    pieces = np.array([piece["data"] for carrier in carriers for piece in carrier.pieces])
    total, size = pieces.sum(axis=0), np.abs(pieces).sum(axis=0)
    sign_in_doubt = ((errors > 0) & (np.minimum(nominal, total) < 1e-9 * size)).any()
    if not sign_in_doubt and np.allclose(total, nominal, rtol=1e-13, atol=0):
        return {}
    live = (nominal > 0) & (errors > 0)
    sigmas = np.divide(errors, nominal, out=np.ones(len(live)), where=live)
    return {"defaults": {"sigmas": sigmas}, "dead": ~live if sign_in_doubt else None}


def _describe(name: str, carriers: list[_Carrier], offset: int, poisson: bool) -> PerBin:
    kind = carriers[0].modifier["type"]
    names = frozenset(piece["name"] for carrier in carriers for piece in carrier.pieces)
    facts: Json = {"kind": kind}
    if kind == "bincount":
        counts = np.array(carriers[0].modifier["data"], dtype=float)
        facts |= _with_constraint_channel(counts, counts > 0) | {"present": counts > 0}
    elif poisson:  # pyhf has no such staterror
        facts |= _poisson(carriers)
    elif len(names) > len(carriers) and kind != "shapefactor":
        facts |= _poisson(carriers) if kind == "shapesys" else _staterror(carriers)
    return PerBin(name, carriers=names, offset=offset, **facts)


def per_bin_modifiers(
    channels: list[Json], pieces: dict[str, list[list[Json]]], poisson: Collection[str]
) -> dict[str, list[PerBin]]:
    """Return each channel's per-bin modifiers, given the pieces of each of its samples.

    `poisson` names the staterrors that have Poisson constraints.
    """
    by_channel = {}
    offsets: Counter[str] = Counter()  # a staterror numbers its bins through the sorted channels
    for channel in sorted(channels, key=lambda channel: channel["name"]):
        carriers = defaultdict(list)
        for sample, split in zip(channel["samples"], pieces[channel["name"]], strict=True):
            for modifier in sample["modifiers"]:
                if modifier["type"] in PER_BIN:
                    nominal = np.array(sample["data"], dtype=float)
                    carriers[modifier["name"]].append(_Carrier(nominal, modifier, split))
        by_channel[channel["name"]] = [
            _describe(n, c, offsets[n], n in poisson) for n, c in carriers.items()
        ]
        for name, (first, *_) in carriers.items():
            if first.modifier["type"] == "staterror":
                offsets[name] += len(first.nominal)
    return by_channel
