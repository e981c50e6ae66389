"""Rewrite a compiled polynomial in uncorrelated modes, where pyhf could not fit its coefficients.

pyhf's optimisers take derivatives by finite differences. With many events -2 ln L has a large
round-off, and strongly correlated coefficients amplify it until errors are wrong or fits fail.
The modes depend on the counts alone, so all signal points of one background share them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from bernhf.arrays import Floats
from bernhf.bernstein import coefficient_names
from bernhf.compiler import Compilation
from bernhf.compiler.naming import Json, Namer
from bernhf.compiler.settings import by_name
from bernhf.interop.pyhf_mapping import Modes
from bernhf.spec import Workspace
from bernhf.spec.geometry import basis_in_bins

#: Beyond this, the bins do not determine the coefficients, and no basis makes them uncorrelated.
_SINGULAR = 1e18


def _designs(workspace: Workspace) -> dict[str, Floats]:
    """Return each polynomial's terms in units of the bins' relative errors, (terms, bins)."""
    counts = {entry["name"]: entry["data"] for entry in workspace["observations"]}
    parts = defaultdict(list)
    for channel in workspace["channels"]:
        weights = np.maximum(counts[channel["name"]], 1.0)
        kept = np.logical_not(channel.get("mask", np.zeros(len(weights))))
        for modifier in (m for sample in channel["samples"] for m in sample["modifiers"]):
            if modifier["type"] == "bernstein" and kept.any():
                polynomial = workspace.polynomials[modifier["name"]]
                if polynomial.orders is None:
                    continue
                terms = basis_in_bins(channel, modifier)[:, kept]
                if polynomial.normalized:
                    terms = (terms - np.average(terms, 1, weights[kept])[:, None])[1:]
                parts[polynomial.name].append(terms * np.sqrt(weights[kept]))
    return {name: np.hstack(terms) for name, terms in parts.items()}


def _condition(design: Floats) -> float:
    """Return the condition number of the correlation matrix."""
    lengths = np.linalg.norm(design, axis=1, keepdims=True)
    if design.shape[1] < len(design) or not lengths.all():
        return np.inf
    return float(np.linalg.cond(design / lengths)) ** 2


def _decorrelating(design: Floats) -> Floats:
    """Return a matrix to uncorrelated modes of equal errors, whose rows each add up to 1.

    So the pieces of a sample keep their sum, to which pyhf refers a staterror.
    """
    root = np.linalg.qr(design.T, mode="r")
    root *= np.sign(np.diag(root))[:, None]
    size, whitened = len(root), root.sum(axis=1)
    length = np.linalg.norm(whitened)
    # This reflection takes the direction of the whitened (1, ..., 1) to that of -(1, ..., 1).
    normal = whitened / length + size**-0.5
    reflection = np.eye(size) - 2 * np.outer(normal, normal) / (normal @ normal)
    return -np.linalg.solve(root, reflection) * length / size**0.5


def needed_modes(
    workspace: Workspace, compiled: Compilation, kept: Collection[str], worst: float
) -> Iterator[tuple[str, Modes]]:
    """Yield the modes of each polynomial whose correlations have a condition number over `worst`.

    The coefficients `kept` stay out, and so do those that any measurement bounds, fixes, constrains
    or has as its POI.
    """
    kept = set(kept)
    for measurement in workspace["measurements"]:
        settings = by_name(measurement).items()
        kept |= {name for name, setting in settings if setting.keys() - {"name", "inits"}}
        kept.add(measurement["config"]["poi"])
    taken = [name for one in compiled.spec["measurements"] for name in by_name(one)]
    name_mode = Namer([*taken, *(name for name, _ in compiled.names.values())])
    for name, design in _designs(workspace).items():
        polynomial = workspace.polynomials[name]
        members = coefficient_names(name, polynomial.orders or (), polynomial.normalized)
        free = [k for k, member in enumerate(members) if member not in kept]
        if name in kept or len(free) < 2:
            continue
        if worst < _condition(design[free]) < _SINGULAR:
            names = [name_mode(f"{name}_mode[{k}]") for k in range(len(free))]
            matrix = _decorrelating(design[free]).tolist()
            yield name, Modes([members[k] for k in free], names, matrix)


def _mix_pieces(pieces: tuple[Json, ...], old: list[str], modes: Modes) -> None:
    """Turn the pieces of one sample, one for each coefficient, into one for each mode."""
    mixing = np.transpose(modes.matrix)
    for piece, data in zip(pieces, mixing @ [piece["data"] for piece in pieces], strict=True):
        piece["data"] = data.tolist()
    for copies in zip(*(piece["modifiers"] for piece in pieces), strict=True):
        if copies[0]["type"] == "histosys":
            for key in ("hi_data", "lo_data"):
                mixed = mixing @ [copy["data"][key] for copy in copies]
                for copy, data in zip(copies, mixed, strict=True):
                    copy["data"][key] = data.tolist()
        elif copies[0]["name"] == old[0]:
            for copy, name in zip(copies, modes.names, strict=True):
                copy["name"] = name
    for piece, coefficient, name in zip(pieces, modes.coefficients, modes.names, strict=True):
        piece["name"] = name.join(piece["name"].rsplit(coefficient, 1))


def rewrite(spec: Json, compiled: Compilation, all_modes: Collection[Modes]) -> None:
    """Put the modes in place of their coefficients in `spec`, a deep copy of the compiled one."""
    carriers = defaultdict(list)
    for sample in (sample for channel in spec["channels"] for sample in channel["samples"]):
        for modifier in sample["modifiers"]:
            carriers[modifier["name"]].append(sample)
    settings = [by_name(measurement) for measurement in spec["measurements"]]
    for modes in all_modes:
        old = [compiled.names[name][0] for name in modes.coefficients]
        # The n-th carriers of the coefficients are pieces of the same sample.
        for pieces in zip(*(carriers[name] for name in old), strict=True):
            _mix_pieces(pieces, old, modes)
        for entries in settings:
            starts = modes.values(np.array([entries[name]["inits"][0] for name in old]))
            room = max(entries[name]["bounds"][0][1] for name in old)
            for name, mode, start in zip(old, modes.names, starts.tolist(), strict=True):
                entries[name].update(
                    name=mode, inits=[start], bounds=[[start - room, start + room]]
                )
