"""Gather our scalar parameters into pyhf's parameter sets."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from bernhf.bernstein import coefficient_names
from bernhf.compiler.naming import Json, Namer
from bernhf.compiler.per_bin import PerBin
from bernhf.compiler.split_channels import Segment
from bernhf.modifiers import PER_BIN
from bernhf.spec import Workspace

Use = tuple[Segment, PerBin]


@dataclass(frozen=True)
class CompiledSet:
    """The pyhf parameter set `name`, of modifier type `kind`.

    It holds our parameters `members`, which are entries `indices` of the modifier `source`.
    `defaults` are the settings to write where a measurement states none. `tau` is set where a
    Poisson constraint needs a channel of its own, and `segments` carry a per-bin set.
    """

    name: str
    kind: str
    source: str
    members: tuple[str, ...]
    indices: tuple[int, ...] = (0,)
    defaults: Json = field(default_factory=dict)
    tau: list[float] | None = None
    segments: tuple[str, ...] = ()


def scalar_sets(channels: list[Json], poisson: Collection[str]) -> list[CompiledSet]:
    """Return the sets of the stock modifiers that have one parameter. They keep their names.

    A parameter that only functions name becomes a normfactor with no bound, as a coefficient does.
    Those named in `poisson` have Poisson constraints.
    """
    kinds = {
        modifier["name"]: modifier["type"]
        for channel in channels
        for sample in channel["samples"]
        for modifier in sample["modifiers"]
        if modifier["type"] not in (*PER_BIN, "bernstein", "factor")
    }
    products = (term for c in channels for s in c["samples"] for term in s.get("products", ()))
    kinds |= {name: "coefficient" for names, _ in products for name in names if name not in kinds}
    return [
        CompiledSet(name, kind, name, (name,), tau=[1.0] if name in poisson else None)
        for name, kind in kinds.items()
    ]


def coefficient_sets(workspace: Workspace, name_parameter: Namer) -> Iterator[CompiledSet]:
    """Yield one normfactor for each coefficient."""
    for name, polynomial in workspace.polynomials.items():
        if polynomial.orders is not None:
            members = coefficient_names(name, polynomial.orders, polynomial.normalized)
            defaults = {"inits": [0.0 if polynomial.normalized else 1.0]}
            for k, member in enumerate(members):
                stock_name = name_parameter(member)
                yield CompiledSet(stock_name, "coefficient", name, (member,), (k,), defaults)


def _indices(segment: Segment, modifier: PerBin) -> tuple[int, ...]:
    return tuple(modifier.offset + i for i in segment.bins)


def _can_span(uses: list[Use]) -> bool:
    """Say whether a staterror stays one set: pyhf needs the same samples in all its channels."""
    return len({modifier.carriers for _, modifier in uses}) == 1 and all(
        segment.name == segment.channel and not modifier.defaults for segment, modifier in uses
    )


def _groups(uses: list[Use]) -> list[list[Use]]:
    """Group the uses of one modifier by the set that serves them."""
    if uses[0][1].kind == "staterror" and _can_span(uses):
        return [uses]
    groups = defaultdict(list)
    for use in uses:
        groups[_indices(*use)].append(use)
    return list(groups.values())


def _per_bin_set(name: str, uses: list[Use]) -> CompiledSet:
    segment, modifier = uses[0]
    indices = tuple(sorted({i for use in uses for i in _indices(*use)}))
    bins = np.array(segment.bins)
    defaults = {key: values[bins].tolist() for key, values in modifier.defaults.items()}
    if modifier.dead is not None:
        defaults["fixed"] = bool(modifier.dead[bins[0]])
    return CompiledSet(
        name,
        modifier.kind,
        modifier.name,
        tuple(f"{modifier.name}[{i}]" for i in indices),
        indices,
        defaults,
        None if modifier.tau is None else modifier.tau[bins].tolist(),
        tuple(segment.name for segment, _ in uses),
    )


def per_bin_sets(
    segments: list[Segment], per_bin: dict[str, list[PerBin]], name_parameter: Namer
) -> Iterator[CompiledSet]:
    """Yield the sets of the per-bin modifiers. One that needs only one set keeps its name."""
    uses = defaultdict(list)
    for segment in segments:
        for modifier in per_bin[segment.channel]:
            if modifier.present is None or modifier.present[segment.bins[0]]:
                uses[modifier.name].append((segment, modifier))
    for name in uses:
        groups = _groups(uses[name])
        for n, group in enumerate(groups, 1):
            stock_name = name if len(groups) == 1 else name_parameter(f"{name}_part{n}")
            yield _per_bin_set(stock_name, group)
