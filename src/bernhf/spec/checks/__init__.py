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
from bernhf.spec.checks.expressions import expression_problems
from bernhf.spec.checks.forms import form_problems
from bernhf.spec.checks.formulas import formula_problems
from bernhf.spec.checks.observations import observation_problems
from bernhf.spec.checks.parameters import parameter_problems, parameter_sets
from bernhf.spec.checks.partial_workspace import (
    PartialWorkspace,
    partial_workspace,
    repeated_names,
    well_formed_part,
)
from bernhf.spec.checks.polynomials import polynomial_problems
from bernhf.spec.checks.settings import setting_problems
from bernhf.spec.checks.sizes import size_problems
from bernhf.spec.checks.uncertainties import uncertainty_problems
from bernhf.spec.frozen import freeze
from bernhf.spec.locations import Violation, refuse
from bernhf.spec.schema import conforms, schema_violations
from bernhf.spec.size_limits import MAX_PROBLEMS
from bernhf.spec.versions import FORMAT_VERSION, needed_version

_STAND_IN = {"name": "", "data": [0], "modifiers": []}


def validated(mapping: Any) -> Any:
    """Return a workspace's JSON frozen, or raise an InputError with every problem.

    It comes back stating the version of the format that it needs, whatever edit has made it.
    """
    document, violations = freeze(mapping)
    _refuse_other_formats(document)
    rejected: list[Violation] = []
    if not conforms(_without_passed_samples(document), "workspace"):
        rejected = schema_violations(document, "workspace")
    not_json = {violation.steps for violation in violations}
    shown = violations + [violation for violation in rejected if violation.steps not in not_json]
    structural = (violation.within(document) for violation in shown)
    if max(len(violations), len(rejected)) > MAX_PROBLEMS:
        refuse(structural)
    with np.errstate(all="ignore"):
        parts = partial_workspace(
            well_formed_part(document, violations + rejected), whole=not shown
        )
        refuse(chain(structural, _semantic_problems(parts)))
    for channel in parts.channels:
        for sample, summary in channel.samples:
            sample.summary = summary  # type: ignore[attr-defined]
    if document.get("bernhf", 1) != (version := needed_version(document)):
        document, _ = freeze({**document, "bernhf": version})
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


def _semantic_problems(parts: PartialWorkspace) -> Iterator[Problem]:
    for kind in ("channel", "observation", "measurement"):
        yield from repeated_names(parts.document[f"{kind}s"], kind)
    for channel in parts.channels:
        yield from channel_problems(channel)
        yield from formula_problems(channel)
        yield from uncertainty_problems(channel, parts)
    yield from observation_problems(parts)
    yield from polynomial_problems(parts)
    sets = parameter_sets(parts)
    yield from parameter_problems(parts, sets)
    yield from form_problems(parts, sets)
    yield from size_problems(parts, sets)
    yield from expression_problems(parts, sets)
    for measurement in parts.document["measurements"]:
        yield from setting_problems(measurement, sets, parts.whole)
