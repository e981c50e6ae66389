"""Read HS3: HistFactory models and RooFit's pdfs as ROOT writes them, and our own exports."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.files import FilePath
from bernhf.interop.hs3.original import is_export, is_unchanged, with_first
from bernhf.interop.hs3.reading.catalogue import Catalogue, resolved
from bernhf.interop.hs3.reading.clipping import clipped_samples
from bernhf.interop.hs3.reading.constraints import constraint_of
from bernhf.interop.hs3.reading.histfactory import ChannelReader, Use
from bernhf.interop.hs3.reading.nodes import Node
from bernhf.interop.hs3.reading.parameters import ImportedParameters
from bernhf.interop.hs3.reading.pdf_channels import pdf_channel, without_constraints
from bernhf.interop.roofit.channels import Translation
from bernhf.interop.roofit.components import Json
from bernhf.interop.roofit.finishing import finish
from bernhf.interop.roofit.translator import Parameters
from bernhf.keywords import public
from bernhf.spec import Workspace
from bernhf.spec.frozen import strict_json
from bernhf.spec.jsonio import read_json
from bernhf.spec.locations import counted, quoted

_MOST_SETTINGS = 2_000_000
_EDITED = "This file was edited after bernhf wrote it, so the workspace inside it does not apply"


def _likelihood(catalogue: Catalogue, analysis: Node) -> Node:
    return resolved(analysis["likelihood"], catalogue.likelihoods, "likelihood")


def _terms(catalogue: Catalogue, analysis: Node) -> list[Any]:
    """Return what an analysis fits. To look at this is not yet to use the analysis."""
    likelihood = _likelihood(catalogue, Node(analysis.value, analysis.place))
    likelihood = Node(likelihood.value, likelihood.place)
    return [likelihood.get(key, []).value for key in ("distributions", "data", "aux_distributions")]


def _chosen(catalogue: Catalogue, analyses: dict[str, Node], name: str | None) -> Node:
    """Return the analysis of that name. ROOT lists the one on its Asimov data first."""
    if name is not None:
        return resolved(Node(name, "analyses"), analyses, "analysis")
    observed = (
        a for a in analyses.values() if "asimov" not in str(_terms(catalogue, a)[1]).lower()
    )
    return next(observed, next(iter(analyses.values())))


def _channels(
    catalogue: Catalogue, reader: ChannelReader, translation: Translation, likelihood: Node
) -> Json:
    distributions, data = list(likelihood["distributions"]), list(likelihood["data"])
    if not distributions or len(distributions) != len(data):
        likelihood.refuse("needs one or more distributions, and data for each")
    if len({name.text() for name in distributions}) < len(distributions):
        likelihood.refuse("names a distribution twice")
    constraints, terms = list(likelihood.get("aux_distributions", [])), []
    for reference, datum in zip(distributions, data, strict=True):
        dataset = resolved(datum, catalogue.data, "data")
        observables = {axis["name"].text() for axis in dataset.each("axes", "axis")}
        model, factors = without_constraints(catalogue, reference, observables)
        terms.append((model, reference.text().removeprefix("model_") or reference.text(), dataset))
        constraints += factors
    # The modifiers come first, so that a pdf knows which parameters have a type already.
    is_binned = [model["type"].text() == "histfactory_dist" for model, _, _ in terms]
    pairs = {i: reader.channel(*term) for i, term in enumerate(terms) if is_binned[i]}
    in_modifiers = {name for use in reader.uses for name in use.parameters}
    translation.parameters.named |= in_modifiers
    for i, term in enumerate(terms):
        if not is_binned[i]:
            pairs[i] = pdf_channel(catalogue, translation, *term)
    reader.uses.append(Use(likelihood, "pdf", tuple(translation.parameters.variables), ""))
    parameters = in_modifiers | translation.parameters.variables.keys()
    for name in constraints:
        reader.constrain(name, *constraint_of(catalogue, name, parameters))
    channels, observations = zip(*(pairs[i] for i in range(len(terms))), strict=True)
    return {"channels": list(channels), "observations": list(observations)}


def _clip(samples: list[Json], unclipped: bool) -> list[str]:
    """Set `clip` on samples that can go negative, unless they are to, and return the notes."""
    if not samples:
        return []
    number = counted(len(samples), "sample")
    fact = f"ROOT clips a sample with a histosys at 0, which can affect {number}."
    if unclipped:
        return [f"{fact} Here yields go negative, as in pyhf, and the likelihoods then differ."]
    for sample in samples:
        sample["clip"] = True
    return [f"{fact} So does 'clip' here. Stock pyhf cannot: to compile, pass --unclipped."]


@np.errstate(all="ignore")
def _read(root: Node, measurement: str | None, unclipped: bool, notes: list[str]) -> Workspace:
    if "distributions" not in root:
        root.refuse("has no 'distributions', so it is not HS3")
    catalogue, analyses = Catalogue(root), root.named("analyses", "analysis")
    if not analyses:
        root.refuse("has no 'analyses', which say what to fit to which data")
    chosen, reader = _chosen(catalogue, analyses, measurement), ChannelReader(catalogue)
    translation = Translation(Parameters())
    document = _channels(catalogue, reader, translation, _likelihood(catalogue, chosen))
    parameters = ImportedParameters(catalogue, reader)
    if len(analyses) * len(parameters.names) > _MOST_SETTINGS:
        cause = f"times the parameters are over the limit of {_MOST_SETTINGS:,}"
        root["analyses"].refuse(cause, "Remove some.")
    measurements = [parameters.measurement(chosen)]
    for name, other in analyses.items():
        if _terms(catalogue, other) != _terms(catalogue, chosen):
            notes.append(f"Analysis {quoted(name)} has other data or channels, and is left out.")
        elif other is not chosen:
            other.accept("likelihood")
            measurements.append(parameters.measurement(other))
    root.refuse_unread_keys()
    finish(translation, document | {"measurements": measurements})
    notes = [*reader.notes, *translation.notes, *notes]
    notes = [*_clip(list(clipped_samples(document["channels"], measurements)), unclipped), *notes]
    changed = {ours: theirs for theirs, ours in parameters.names.items() if ours != theirs}
    metadata = {"hs3": {"notes": notes, "parameters": changed}}
    return Workspace(
        document | {"measurements": measurements, "version": "1.0.0", "metadata": metadata}
    )


@public
def from_hs3(
    hs3: Mapping[str, Any] | FilePath, *, measurement: str | None = None, unclipped: bool = False
) -> Workspace:
    """Read an HS3 model as a workspace. What cannot be held exactly is refused, by name.

    Parameters
    ----------
    hs3
        A file, or its JSON: a model of HistFactory channels or pdfs, or what `to_hs3` wrote.
        Nothing in it is executed.
    measurement
        The analysis to read, by default the first that is not on Asimov data. Others on the same
        channels and data become further measurements.
    unclipped
        Let the samples that ROOT clips at 0 go negative, as in pyhf, so that the result compiles.
        By default they get `clip`. An unchanged export comes back as it was in either case.

    Returns
    -------
    Workspace
        An unchanged export comes back as it was, with masked counts at 0. Otherwise `metadata` has
        `hs3`, with `notes` and the file's names for the `parameters` that we call otherwise.

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.from_hs3(bernhf.to_hs3(workspace)) == workspace
    True
    """
    document = strict_json(read_json(hs3) if isinstance(hs3, str | os.PathLike) else hs3)
    root = Node(document)
    if "misc" not in root or not is_export(document):
        return _read(root, measurement, unclipped, [])
    if is_unchanged(document):
        return with_first(Workspace(document["misc"]["bernhf"]["workspace"]), measurement)
    try:
        return _read(root, measurement, unclipped, [f"{_EDITED}."])
    except InputError as error:
        advice = Problem("", _EDITED, "Edit the workspace instead, and convert that.")
        raise InputError(*error.problems, advice) from None
