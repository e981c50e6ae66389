"""Validation of a workspace: strict JSON, then the schema, then what the schema cannot say.

The parts that the schema rejects are set aside and the rest is still checked, so that one error
lists every problem. A sample that has passed keeps its summary, and the workspaces that share it
do not check it again.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.spec.checks.channels import channel_problems
from bernhf.spec.checks.formulas import formula_problems
from bernhf.spec.checks.observations import observation_problems
from bernhf.spec.checks.parameters import parameter_problems, parameter_sets
from bernhf.spec.checks.partial_workspace import Outline, outline_of, repeated_names, sound_part
from bernhf.spec.checks.polynomials import polynomial_problems
from bernhf.spec.checks.settings import setting_problems
from bernhf.spec.checks.sizes import size_problems
from bernhf.spec.checks.uncertainties import uncertainty_problems
from bernhf.spec.frozen import freeze
from bernhf.spec.locations import Fault, refuse
from bernhf.spec.schema import conforms, schema_faults
from bernhf.spec.size_limits import MAX_PROBLEMS

FORMAT_VERSION = 1
_STAND_IN = {"name": "", "data": [0], "modifiers": []}


def validated(mapping: Any) -> Any:
    """Return a workspace's JSON frozen, or raise an InputError with every problem."""
    document, faults = freeze(mapping)
    _refuse_other_formats(document)
    rejected: list[Fault] = []
    if not conforms(_without_passed_samples(document), "workspace"):
        rejected = schema_faults(document, "workspace")
    not_json = {fault.steps for fault in faults}
    shown = faults + [fault for fault in rejected if fault.steps not in not_json]
    structural = (fault.within(document) for fault in shown)
    if max(len(faults), len(rejected)) > MAX_PROBLEMS:
        refuse(structural)
    with np.errstate(all="ignore"):
        outline = outline_of(sound_part(document, faults + rejected), whole=not shown)
        refuse(chain(structural, _semantic_problems(outline)))
    for channel in outline.channels:
        for sample, summary in channel.samples:
            sample.summary = summary  # type: ignore[attr-defined]
    return document


def _refuse_other_formats(document: Any) -> None:
    """Say so once if this is no workspace that we know, where the schema would say much more."""
    if not isinstance(document, dict):
        is_patch = isinstance(document, list)
        remedy = "If it is a JSON Patch, apply it to a workspace with -p." if is_patch else ""
        cause = "a workspace must be an object with channels, observations and measurements"
        raise InputError(Problem("", cause, remedy))
    if "patches" in document and "channels" not in document:
        remedy = "Give the workspace that it patches."
        raise InputError(Problem("", "this is a patchset, not a workspace", remedy))
    version = document.get("bernhf")
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        cause = (
            f"version {version:g} of the format is newer than {FORMAT_VERSION}, which this reads"
        )
        raise InputError(Problem("bernhf", cause, "Upgrade bernhf."))


def _without_passed_samples(document: Any) -> Any:
    def lighter(channel: Any) -> Any:
        if not (isinstance(channel, dict) and isinstance(channel.get("samples"), list)):
            return channel
        samples = channel["samples"]
        fresh = [sample for sample in samples if not hasattr(sample, "summary")]
        return (
            channel if len(fresh) == len(samples) else {**channel, "samples": [*fresh, _STAND_IN]}
        )

    channels = document.get("channels")
    if not isinstance(channels, list):
        return document
    return {**document, "channels": [lighter(channel) for channel in channels]}


def _semantic_problems(outline: Outline) -> Iterator[Problem]:
    for kind in ("channel", "observation", "measurement"):
        yield from repeated_names(outline.document[f"{kind}s"], kind)
    for channel in outline.channels:
        yield from channel_problems(channel)
        yield from formula_problems(channel)
        yield from uncertainty_problems(channel, outline)
    yield from observation_problems(outline)
    yield from polynomial_problems(outline)
    sets = parameter_sets(outline)
    yield from parameter_problems(outline, sets)
    yield from size_problems(outline, sets)
    for measurement in outline.document["measurements"]:
        yield from setting_problems(measurement, sets, outline.whole)
