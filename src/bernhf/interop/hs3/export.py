"""Write one measurement of a workspace as HS3."""

from collections.abc import Iterator, Mapping
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.interop.hs3.original import seal, with_first
from bernhf.interop.hs3.writing.binned import CLIP_SIGMAS, axis_of, binned_samples
from bernhf.interop.hs3.writing.components import Components, Json
from bernhf.interop.hs3.writing.constraints import Constraints
from bernhf.interop.hs3.writing.known_keys import refuse_what_hs3_lacks
from bernhf.interop.hs3.writing.mixtures import is_mixture, mixtures, refuse_unless_formulas
from bernhf.keywords import public
from bernhf.model import Model
from bernhf.model.layout import Channel, Sample
from bernhf.spec import Workspace
from bernhf.spec.size_limits import MAX_HS3_PARAMETERS

#: Minuit's first step in an unconstrained parameter, as a share of its scale.
_FIRST_STEP = 0.1


class _Term(NamedTuple):
    """One distribution of the likelihood with its data. ROOT calls it a category, by `label`."""

    label: str
    distribution: str
    data: Json


class _Export:
    def __init__(self, model: Model) -> None:
        self.model, self.parameters = model, model.parameters
        if (size := len(self.parameters)) > MAX_HS3_PARAMETERS:
            cause = f"{size:,} parameters are over the limit of {MAX_HS3_PARAMETERS:,}"
            raise InputError(Problem("HS3", cause, "Merge bins, or prune per-bin modifiers."))
        self.out = out = Components(self.parameters.names)
        self.analysis = out.name(model.measurement)
        self.pdf, self.dataset, self.index = map(out.name, ("model", "observed", "channel"))
        self.notes: list[str] = []
        #: The axis in a domain of each observable of a mixture.
        self.observables: list[Json] = []
        self.constraints = Constraints(out, model)

    def _term(self, wish: str, kind: str, keys: Json, data: Json) -> _Term:
        label = self.out.name(wish)
        name = self.out.distribution(f"model_{label}", kind, **keys)
        return _Term(label, name, {"name": f"{self.dataset}_{label}", **data})

    def _binned(self, channel: Channel, samples: list[Sample]) -> _Term:
        parts = binned_samples(self.out, self.model, samples, self.constraints, self.notes)
        axes, counts = [axis_of(self.out, channel)], self.model.data.counts[0, channel.rows]
        data = {"type": "binned", "axes": axes, "contents": counts.tolist()}
        return self._term(channel.name, "histfactory_dist", {"axes": axes, "samples": parts}, data)

    def _at_centres(self, channel: Channel, samples: list[Sample]) -> _Term:
        refuse_unless_formulas(channel, samples, channel.name in self.model.layout.count_scales)
        axis, counts = axis_of(self.out, channel), self.model.data.counts[0, channel.rows]
        ends = {"name": axis["name"], "min": axis["edges"][0], "max": axis["edges"][-1]}
        (mixture,) = mixtures(self.out, self.model, samples, [ends], counts.sum(), self.notes)
        self.observables.append(ends)
        data = {"type": "binned", "axes": [axis], "contents": counts.tolist()}
        return self._term(channel.name, "mixture_dist", mixture, data)

    def _unbinned(self, channel: Channel, samples: list[Sample]) -> Iterator[_Term]:
        names = [other.name for other in self.model.unbinned_channels]
        seen = self.model.data.events[names.index(channel.name)]
        events, weights = seen.x[0], seen.weight[0]
        ends = np.union1d(channel.masked, channel.edges[0])
        axes = [
            {"name": self.out.name(f"obs_{channel.name}"), "min": float(lo), "max": float(hi)}
            for lo, hi in compress(pairwise(ends), channel.open_bins(ends))
        ]
        self.observables += axes
        in_ranges = mixtures(self.out, self.model, samples, axes, weights.sum(), self.notes)
        if seen.weighted:
            self.notes.append(
                f"The events of channel {channel.name!r} are weighted: errors need ROOT's "
                "AsymptoticError, and likelihood ratios are not chi-square."
            )
        if not channel.extended:
            self.notes.append(
                f"Channel {channel.name!r} is not extended. Here it always expects its observed "
                "number of events: fits are the same, but in toys that number varies."
            )
        for axis, mixture in zip(axes, in_ranges, strict=True):
            inside = (axis["min"] <= events) & (events <= axis["max"])
            data = {"type": "unbinned", "axes": [axis], "entries": events[inside, None].tolist()}
            if seen.weighted:
                data["weights"] = weights[inside].tolist()
            yield self._term(channel.name, "mixture_dist", mixture, data)

    def _terms(self) -> Iterator[_Term]:
        samples: dict[str, list[Sample]] = {}
        for sample in self.model.layout.samples:
            samples.setdefault(sample.channel.name, []).append(sample)
        for channel in self.model.layout.channels:
            if channel.unbinned:
                yield from self._unbinned(channel, samples[channel.name])
            elif len(channel.kept):
                write = self._at_centres if is_mixture(channel.spec) else self._binned
                yield write(channel, samples[channel.name])
        for i in self.constraints.as_counts:
            name = self.out.names[self.parameters.names[i]]
            factor = {"name": name, "type": "normfactor", "parameter": name}
            tau, aux = self.parameters.tau[i], self.parameters.aux[i]
            yield self._one_bin(f"{name}_constraint", tau, aux, [factor])

    def _one_bin(self, wish: str, rate: float, count: float, modifiers: list[Json]) -> _Term:
        axes = [{"name": self.out.name(f"obs_{wish}"), "edges": [0.0, 1.0]}]
        contents = {"contents": [float(rate)], "errors": [0.0]}
        samples = [{"name": "rate", "data": contents, "modifiers": modifiers}]
        data = {"type": "binned", "axes": axes, "contents": [float(count)]}
        return self._term(wish, "histfactory_dist", {"axes": axes, "samples": samples}, data)

    def _carrier(self, constraints: list[str]) -> _Term:
        """Return a category for ROOT alone: one constant bin, times the explicit constraints.

        ROOT draws auxiliary data only for constraints that are part of its model. It counts each
        once, though `aux_distributions` names it too.
        """
        term = self._one_bin("auxiliary", rate=1, count=1, modifiers=[])
        factors = [term.distribution, *constraints]
        product = self.out.distribution("auxiliary_terms", "product_dist", factors=factors)
        return term._replace(distribution=product)

    def _variables(self) -> Iterator[tuple[Json, Json]]:
        """Yield each parameter's value and its axis in a domain, where an open end is left out."""
        p = self.parameters
        for i, ours in enumerate(p.names):
            name = self.out.names[ours]
            step = p.sigma[i] or (p.tau[i] ** -0.5 if p.tau[i] else _FIRST_STEP * p.scale[i])
            value = {"name": name, "value": float(p.start[i]), "err": float(step)}
            ends = {"min": float(p.lower[i]), "max": float(p.upper[i])}
            axis = {"name": name} | {key: end for key, end in ends.items() if np.isfinite(end)}
            yield value | {"const": bool(p.fixed[i])}, axis

    def _for_root(self, terms: list[_Term], binned: list[str]) -> Json:
        labels = [term.label for term in terms]
        index = {"index_cat": self.index, "indices": list(range(len(terms))), "labels": labels}
        pdfs = [term.distribution for term in terms]
        tags = {"tags": ["BinnedLikelihood", "GenerateBinned"]}
        return {
            "ModelConfigs": {self.analysis: {"mcName": self.analysis, "pdfName": self.pdf}},
            "combined_distributions": {self.pdf: index | {"distributions": pdfs}},
            "combined_datasets": {self.dataset: index},
            "attributes": dict.fromkeys(binned, tags),
        }

    def _sums_of_samples(self) -> Iterator[str]:
        """Yield ROOT's name for each channel's sum, which differs if it has constraints."""
        for channel in self.out.distributions:
            if channel["type"] == "histfactory_dist":
                modifiers = (m for sample in channel["samples"] for m in sample["modifiers"])
                constrained = any("constraint" in modifier for modifier in modifiers)
                name = channel["name"]
                yield f"{name.removeprefix('model_')}_model" if constrained else name

    def _notes_on_root(self) -> Iterator[str]:
        kinds = {distribution["type"] for distribution in self.out.distributions}
        uses = self.model.layout.uses["histosys"]
        native = [sample for sample, m in uses if self.constraints.is_standard(sample, m)]
        if any(sample.spec.get("clip") for sample in native):
            yield "Samples with 'clip' rely on the reader to clip a histosys at 0, as ROOT does."
        if not all(sample.spec.get("clip") for sample in native):
            yield (
                "ROOT clips a sample with a histosys at 0, and bernhf does not. Here that happens "
                f"only where the pulls, added in quadrature, exceed {CLIP_SIGMAS}."
            )
        channels = (d for d in self.out.distributions if d["type"] == "histfactory_dist")
        modifiers = (m for c in channels for sample in c["samples"] for m in sample["modifiers"])
        if any(modifier["type"] == "shapefactor" for modifier in modifiers):
            yield "This file needs ROOT 6.40. Versions 6.32 and 6.36 cannot read its 'shapefactor'."
        elif "product_dist" in kinds:
            yield "This file needs ROOT 6.40. Version 6.32 misreads the widths of its constraints."
        if self.model.factors:
            yield "bernhf keeps each polynomial at or above 0 in a fit, and HS3's readers do not."
        if "generic_dist" in kinds:
            yield (
                "ROOT normalises some formulas to 1e-7, which can move -2 ln L by 2e-7 for "
                "each event. For less, lower the epsilons of RooAbsReal::defaultIntegratorConfig()."
            )
        if "product_dist" in kinds:
            yield (
                "So that ROOT's toys draw all auxiliary data, its model has one more category: a "
                "constant bin, times the explicit constraints. Take the observables from the data."
            )

    def document(self) -> Json:
        out, terms = self.out, list(self._terms())
        written, implied = self.constraints.written, self.constraints.implied
        explicit = [constraint for name, constraint in written.items() if name not in implied]
        categories = [*terms, self._carrier(explicit)] if explicit else terms
        variables = list(self._variables())
        values, axes = [value for value, _ in variables], [axis for _, axis in variables]
        values += [{"name": n, "value": x, "const": True} for n, x in out.constants.items()]
        poi = [out.names[self.model.poi]] if self.model.poi else []
        domains = {
            f"{self.analysis}_parameters_of_interest": [a for a in axes if a["name"] in poi],
            f"{self.analysis}_nuisance_parameters": [a for a in axes if a["name"] not in poi],
            f"{self.analysis}_global_observables": self.constraints.auxiliary,
        }
        analysis = {
            "name": self.analysis,
            "likelihood": self.dataset,
            "parameters_of_interest": poi,
            "domains": [name for name, members in domains.items() if members],
        }
        domains["default_domain"] = [*axes, *self.constraints.auxiliary, *self.observables]
        likelihood = {
            "name": self.dataset,
            "distributions": [term.distribution for term in terms],
            "data": [term.data["name"] for term in terms],
            "aux_distributions": explicit,
        }
        ours = {
            "notes": list(dict.fromkeys([*self.notes, *self._notes_on_root()])),
            "parameters": {name: theirs for name, theirs in out.names.items() if name != theirs},
            "workspace": self.model.workspace.to_dict(),
        }
        for_root = self._for_root(categories, list(self._sums_of_samples()))
        return {
            "metadata": {"hs3_version": "0.2"},
            "analyses": [analysis],
            "likelihoods": [likelihood],
            "distributions": out.distributions,
            "functions": out.functions,
            "data": [term.data for term in categories],
            "domains": [
                {"name": name, "type": "product_domain", "axes": members}
                for name, members in domains.items()
                if members
            ],
            "parameter_points": [{"name": "default_values", "parameters": values}],
            "misc": {"ROOT_internal": for_root, "bernhf": ours},
        }


@public
def to_hs3(workspace: Mapping[str, Any], *, measurement: str | None = None) -> dict[str, Any]:
    """Write a workspace as HS3, with the same differences of -2 ln L in ROOT.

    Masked counts and events are left out. What HS3 cannot hold exactly is refused, by name.

    Parameters
    ----------
    workspace
        A workspace, in any mapping.
    measurement
        The one to write, by default the first. ROOT holds one set of values and bounds.

    Returns
    -------
    dict
        The JSON, for `save`. Under `misc`, `bernhf` has `notes`, the `parameters` whose names had
        to change, and the `workspace` itself, for `from_hs3`.

    Examples
    --------
    >>> import bernhf
    >>> hs3 = bernhf.to_hs3(bernhf.load("workspaces/peak_search.json"))
    >>> hs3["analyses"][0]["parameters_of_interest"]
    ['mu']
    """
    blinded = with_first(Workspace(workspace).blinded(), measurement)
    refuse_what_hs3_lacks(blinded)
    with np.errstate(all="ignore"):
        return seal(_Export(Model(blinded)).document())
