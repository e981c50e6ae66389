"""Per-bin uncertainties on negative yields, which pyhf drops without a word."""

from collections.abc import Iterator

import numpy as np

from bernhf.errors import Problem
from bernhf.spec.checks.formulas import formula_problems
from bernhf.spec.checks.partial_workspace import ChannelView, PartialWorkspace
from bernhf.spec.checks.samples import SampleSummary
from bernhf.spec.geometry import Json
from bernhf.spec.locations import flagged
from bernhf.spec.nominal import Starts, yields_at_start

_Carriers = list[tuple[Json, SampleSummary, Json]]

_REMEDIES = {
    "staterror": "Put the same staterror on the channel's positive samples too (with uncertainties"
    " of 0 if need be), or restate it as one histosys for each bin.",
    "shapesys": "Restate it as one histosys for each bin.",
}


def uncertainty_problems(channel: ChannelView, parts: PartialWorkspace) -> Iterator[Problem]:
    """Refuse an uncertainty that is relative to a negative yield, or to yields that cancel."""
    if not (parts.whole and channel.n_bins and any(s.negative for _, s in channel.samples)):
        return
    groups: dict[tuple[str, str], _Carriers] = {}
    for sample, summary in channel.samples:
        for modifier in summary.of_type(*_REMEDIES):
            key = modifier["name"], modifier["type"]
            groups.setdefault(key, []).append((sample, summary, modifier))
    for carriers in groups.values():
        summaries = [summary for _, summary, _ in carriers]
        if any(s.negative for s in summaries) and not any(s.problems for s in summaries):
            yield from _group_problems(carriers, channel, parts.document)


def _group_problems(carriers: _Carriers, channel: ChannelView, document: Json) -> Iterator[Problem]:
    formulas = any(summary.nominal is None for _, summary, _ in carriers)
    if formulas and any(formula_problems(channel)):
        return
    uncertain = np.array([m["data"] for *_, m in carriers], dtype=float).any(axis=0)
    measurements = document["measurements"]
    for measurement in measurements if formulas else measurements[:1]:
        starts = Starts(document["channels"], measurement["config"]["parameters"])
        yields = np.array(
            [yields_at_start(sample, channel.json, starts) for sample, *_ in carriers]
        )
        lost = (yields.sum(axis=0) <= 0) & yields.any(axis=0) & uncertain & channel.unmasked()
        if lost.any():
            sample, _, modifier = carriers[yields[:, lost.argmax()].argmin()]
            kind = modifier["type"]
            cause = f"the yield under this {kind} is not positive, so pyhf would ignore it"
            place = f"{channel.place(sample, modifier)}, {flagged(lost)}"
            yield Problem(place, cause, _REMEDIES[kind])
