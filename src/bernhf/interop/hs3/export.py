"""Write one measurement of a workspace as HS3."""

from collections.abc import Iterator, Mapping
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import kl_div

from bernhf.errors import InputError, Problem
from bernhf.interop.hs3.original import seal, with_first
from bernhf.interop.hs3.writing.binned import CLIP_SIGMAS, BinnedSample, axis_of
from bernhf.interop.hs3.writing.components import Components, Json
from bernhf.interop.hs3.writing.unbinned import mixtures
from bernhf.keywords import public
from bernhf.model import Model
from bernhf.model.layout import Channel, Sample
from bernhf.spec import Workspace
from bernhf.spec.size_limits import MAX_HS3_PARAMETERS

#: Minuit's first step in an unconstrained parameter, as a share of its scale.
_FIRST_STEP = 0.1
#: ROOT takes the logarithm of a constraint's value, which underflows at 38 sigma. A Poisson
#: constraint that starts more than this far off becomes a bin, whose term ROOT has in logarithms.
_FAR_SIGMAS = 20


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
        #: The axis in a domain of each auxiliary datum.
        self.auxiliary: list[Json] = []
        p = self.parameters
        self.as_counts = np.flatnonzero(
            (p.tau > 0) & (2 * kl_div(p.aux, p.tau * p.start) > _FAR_SIGMAS**2)
        )
        self.constraints = {
            p.names[i]: self._constraint(i) for i in np.setdiff1d(p.constrained, self.as_counts)
        }
        self.implied = {
            name: self.constraints[name]
            for kind in ("normsys", "histosys")
            for sample, modifier in model.layout.uses[kind]
            if len(sample.channel.kept)
            and self.parameters.aux[self.parameters.index(name := modifier["name"])] == 0
        }

    def _constraint(self, i: int) -> str:
        out, parameters = self.out, self.parameters
        name = out.names[parameters.names[i]]
        aux, wish = out.constant(f"nom_{name}", parameters.aux[i]), f"{name}_constraint"
        if parameters.tau[i] > 0:
            self.auxiliary.append({"name": aux, "min": 0.0})
            mean = out.product(
                f"{name}_mean", [name, out.constant(f"{name}_tau", parameters.tau[i])]
            )
            return out.distribution(wish, "poisson_dist", x=aux, mean=mean, integer=False)
        self.auxiliary.append({"name": aux})
        sigma = out.constant(f"{name}_sigma", parameters.sigma[i])
        return out.distribution(wish, "gaussian_dist", x=aux, mean=name, sigma=sigma)

    def _term(self, wish: str, kind: str, keys: Json, data: Json) -> _Term:
        label = self.out.name(wish)
        name = self.out.distribution(f"model_{label}", kind, **keys)
        return _Term(label, name, {"name": f"{self.dataset}_{label}", **data})

    def _binned(self, channel: Channel, samples: list[Sample]) -> _Term:
        writers = (BinnedSample(self.out, self.model, s, self.implied) for s in samples)
        scale = self.model.layout.effective(np.ones(len(channel.kept)), channel.rows)
        if (scale != 1).any():
            self.notes.append(
                f"Channel {channel.name!r} is weighted, so it is in effective counts."
            )
        parts = [part for writer in writers for part in writer.samples(self.notes, scale)]
        axes, counts = [axis_of(self.out, channel)], self.model.data.counts[0, channel.rows]
        data = {"type": "binned", "axes": axes, "contents": counts.tolist()}
        return self._term(channel.name, "histfactory_dist", {"axes": axes, "samples": parts}, data)

    def _unbinned(self, channel: Channel, samples: list[Sample]) -> Iterator[_Term]:
        names = [other.name for other in self.model.unbinned_channels]
        seen = self.model.data.events[names.index(channel.name)]
        events, weights = seen.x[0], seen.weight[0]
        ends = np.union1d(channel.masked, channel.edges[0])
        axes = [
            {"name": self.out.name(f"obs_{channel.name}"), "min": float(lo), "max": float(hi)}
            for lo, hi in compress(pairwise(ends), channel.open_bins(ends))
        ]
        found = mixtures(self.out, self.model, samples, axes, weights.sum(), self.notes)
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
        for axis, mixture in zip(axes, found, strict=True):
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
                yield self._binned(channel, samples[channel.name])
        for i in self.as_counts:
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
        native = [s for s, m in self.model.layout.uses["histosys"] if m["name"] in self.implied]
        if any(sample.spec.get("clip") for sample in native):
            yield "Samples with 'clip' rely on the reader to clip a histosys at 0, as ROOT does."
        if not all(sample.spec.get("clip") for sample in native):
            yield (
                "ROOT clips a sample with a histosys at 0, and bernhf does not. Here that happens "
                f"only where the pulls, added in quadrature, exceed {CLIP_SIGMAS}."
            )
        if "generic_dist" in kinds:
            yield (
                "ROOT normalises the unbinned shapes to 1e-7, which can move -2 ln L by 2e-7 for "
                "each event. For less, lower the epsilons of RooAbsReal::defaultIntegratorConfig()."
            )
        if "product_dist" in kinds:
            yield (
                "So that ROOT's toys draw all auxiliary data, its model has one more category: a "
                "constant bin, times the explicit constraints. Take the observables from the data."
            )

    def document(self) -> Json:
        out, terms = self.out, list(self._terms())
        explicit = [c for name, c in self.constraints.items() if name not in self.implied]
        categories = [*terms, self._carrier(explicit)] if explicit else terms
        variables = list(self._variables())
        values, axes = [value for value, _ in variables], [axis for _, axis in variables]
        values += [{"name": n, "value": x, "const": True} for n, x in out.constants.items()]
        poi = [out.names[self.model.poi]] if self.model.poi else []
        domains = {
            f"{self.analysis}_parameters_of_interest": [a for a in axes if a["name"] in poi],
            f"{self.analysis}_nuisance_parameters": [a for a in axes if a["name"] not in poi],
            f"{self.analysis}_global_observables": self.auxiliary,
        }
        observables = [t.data["axes"][0] for t in terms if t.data["type"] == "unbinned"]
        analysis = {
            "name": self.analysis,
            "likelihood": self.dataset,
            "parameters_of_interest": poi,
            "domains": [name for name, own in domains.items() if own],
        }
        domains["default_domain"] = [*axes, *self.auxiliary, *observables]
        likelihood = {
            "name": self.dataset,
            "distributions": [term.distribution for term in terms],
            "data": [term.data["name"] for term in terms],
            "aux_distributions": explicit,
        }
        own = {
            "notes": list(dict.fromkeys([*self.notes, *self._notes_on_root()])),
            "parameters": {ours: theirs for ours, theirs in out.names.items() if ours != theirs},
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
                {"name": name, "type": "product_domain", "axes": own}
                for name, own in domains.items()
                if own
            ],
            "parameter_points": [{"name": "default_values", "parameters": values}],
            "misc": {"ROOT_internal": for_root, "bernhf": own},
        }


@public
def to_hs3(workspace: Mapping[str, Any], *, measurement: str | None = None) -> dict[str, Any]:
    """Write a workspace as HS3, with the same differences of -2 ln L in ROOT.

    Masked counts and events are left out.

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
    with np.errstate(all="ignore"):
        return seal(_Export(Model(blinded)).document())
