"""Limits on the products of sizes, which decide the memory that a fit or a compilation takes."""

from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from bernhf.errors import Problem
from bernhf.modifiers import MODIFIERS, PER_BIN
from bernhf.spec.checks.forms import widest_combination
from bernhf.spec.checks.parameters import DeclaredParameters
from bernhf.spec.checks.partial_workspace import ChannelView, PartialWorkspace
from bernhf.spec.checks.samples import SampleSummary
from bernhf.spec.nominal import parameters_in
from bernhf.spec.size_limits import (
    MAX_BASIS_VALUES,
    MAX_BIN_PARAMETERS,
    MAX_BLOCK_STEPS,
    MAX_EXPANDED,
    MAX_MATRIX,
    MAX_OTHER_PARAMETERS,
    MAX_TERMS,
)

_Sets = dict[str, DeclaredParameters]
_Size = tuple[int, int, str, str]  # a count, its limit, what is counted, and the remedy

_PRUNE = "Prune the modifiers that matter least."
_MERGE = "Merge bins, lower the orders, or prune the modifiers that matter least."
_MODIFIER_COST = 20  # a modifier's JSON takes as much memory as this many numbers


def size_problems(parts: PartialWorkspace, sets: _Sets) -> Iterator[Problem]:
    """Report the first limit that a workspace is over, since the later ones follow from it."""
    for count, limit, what, remedy in _sizes(parts, sets):
        if count > limit:
            shown = f"{count:,}" if count < 10**15 else "more than 1e15"
            yield Problem(
                "channels", f"there are {shown} {what}, over the limit of {limit:,}", remedy
            )
            return


def _sizes(all_forms: PartialWorkspace, all_sets: _Sets) -> Iterator[_Size]:
    parts, sets = widest_combination(all_forms, all_sets)
    per_bin = sum(entry.size for entry in sets.values() if entry.types[0] in PER_BIN)
    others = sum(entry.size for entry in sets.values()) - per_bin
    yield per_bin, MAX_BIN_PARAMETERS, "per-bin parameters", _PRUNE
    yield others, MAX_OTHER_PARAMETERS, "parameters other than per-bin ones", _PRUNE
    lines = sum(c.n_bins * (1 + _in_one_bin(c)) + len(c.samples) for c in parts.channels)
    yield lines * others, MAX_MATRIX, f"derivatives of bins by {others:,} parameters", _MERGE
    yield from _coupling_sizes(parts, others)
    yield from _polynomial_sizes(all_forms, all_sets)
    yield _coefficient_size(parts, sets)
    yield _unbinned_size(parts, sets)


def _per_bin_uses(channel: ChannelView) -> set[tuple[str, str]]:
    return {(m["name"], m["type"]) for _, s in channel.samples for m in s.of_type(*PER_BIN)}


def _in_one_bin(channel: ChannelView) -> int:
    """Return the most per-bin parameters that any one bin of a channel has."""
    present: dict[str, Any] = {}
    for modifier in (m for _, summary in channel.samples for m in summary.of_type(*PER_BIN)):
        sparse = MODIFIERS[modifier["type"]].sparse and len(modifier["data"]) == channel.n_bins
        bins = np.array(modifier["data"]) > 0 if sparse else True
        present[modifier["name"]] = present.get(modifier["name"], False) | bins
    return int(np.max(sum(present.values())))


def _coupling_sizes(parts: PartialWorkspace, others: int) -> Iterator[_Size]:
    """Size the blocks of per-bin parameters: one for each bin of the channels that share some."""
    parent = list(range(len(parts.channels)))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    first_user: dict[str, int] = {}
    names_in_bin: Counter[int] = Counter()
    pairs = 0
    for i, channel in enumerate(parts.channels):
        uses, most = _per_bin_uses(channel), _in_one_bin(channel)
        pairs += channel.n_bins * most**2
        names_in_bin[i] -= len(uses) - most
        for name, kind in uses:
            owner = first_user.setdefault(name, i) if kind == "shapefactor" else i
            names_in_bin[i] += owner == i
            parent[root(i)] = root(owner)
    widths = Counter(root(i) for i in names_in_bin.elements())
    width = max(widths.values(), default=0)
    blocks = sum(parts.channels[i].n_bins for i in widths)
    what = f"per-bin parameters, of which {width:,} are coupled in one bin"
    remedy = "Share shapefactors among fewer channels, or use one staterror for all samples."
    # The blocks are padded to one width, and a fit holds several copies and index tables.
    stored = blocks * width * (2 * width + others) + 8 * pairs
    yield stored, MAX_MATRIX, f"second derivatives of {what}", remedy
    yield blocks * width**3, MAX_BLOCK_STEPS, f"steps to solve for {what}", remedy


def _coefficients(summary: SampleSummary, sets: _Sets) -> list[int]:
    """Count the basis functions of each of a sample's polynomials that is switched on."""
    entries = (sets[modifier["name"]] for modifier in summary.of_type("bernstein"))
    return [e.size + e.polynomial.normalized for e in entries if e.polynomial and e.size]


def _polynomial_sizes(parts: PartialWorkspace, sets: _Sets) -> Iterator[_Size]:
    if not any(entry.polynomial for entry in sets.values()):
        return
    remedy = "Lower the orders, or put fewer polynomials on one sample."
    basis = expanded = 0
    for channel in parts.channels:
        for sample, summary in channel.samples:
            counts = _coefficients(summary, sets)
            if counts:
                what = f"terms in the product of the polynomials of {channel.place(sample)}"
                yield prod(counts), MAX_TERMS, what, remedy
                lists = 1 + 2 * _shifts(summary) + len(summary.of_type("staterror"))
                overhead = _MODIFIER_COST * len(summary.uses)
                expanded += prod(counts) * (channel.n_bins * lists + overhead)
                basis += channel.n_bins * sum(counts)
    yield basis, MAX_BASIS_VALUES, "values of basis functions in bins", _MERGE
    yield expanded, MAX_EXPANDED, "numbers in the terms of samples with polynomials", _MERGE


def _shifts(summary: SampleSummary) -> int:
    return sum(kind == "histosys" for _, kind in summary.uses)


def _coefficient_size(parts: PartialWorkspace, sets: _Sets) -> _Size:
    total = sum(entry.size for entry in sets.values() if entry.polynomial)
    cells = entries = depth = 0
    for channel in parts.channels if total else ():
        for _, summary in channel.samples:
            counts = _coefficients(summary, sets)
            cells += channel.n_bins
            entries += channel.n_bins * (_shifts(summary) + sum(sorted(counts)[1:]))
            depth = max(depth, len(counts))
    what = f"derivatives of samples by {total:,} coefficients"
    return total * max(cells * depth, entries), MAX_MATRIX, what, _MERGE


def _unbinned_size(parts: PartialWorkspace, sets: _Sets) -> _Size:
    """Each sample of an unbinned channel has second derivatives by all of its parameters."""
    total = 0
    for channel in (channel for channel in parts.channels if not channel.n_bins):
        names = {name for _, summary in channel.samples for name, _ in summary.uses}
        for sample, summary in channel.samples:
            names.update(parameters_in(sample, channel.json) if summary.readable else ())
        total += len(channel.samples) * sum(sets[n].size for n in names if n in sets) ** 2
    return total, MAX_MATRIX // 10, "second derivatives of unbinned samples", _PRUNE
