"""The POI with a value of its own in each channel, and all other parameters shared."""

from dataclasses import dataclass, replace
from functools import cached_property

from bernhf.errors import InputError, Problem
from bernhf.infer.curvature.identifiability import flatness, generic_point
from bernhf.infer.goodness.goodness_of_fit import chi2_p
from bernhf.infer.minimization.fitter import Fitter
from bernhf.spec import Workspace
from bernhf.spec.geometry import Json
from bernhf.spec.nominal import parameters_in, with_substitutes
from bernhf.studies.related_fitter import related_fitter


@dataclass(frozen=True)
class Compatibility:
    """What -2 ln L gains, `q`, when each channel has its own POI, and its chi-square p-value."""

    q: float
    dof: int
    p_value: float | None


def _has(channel: Json, parameter: str) -> bool:
    return any(
        parameter in parameters_in(sample, channel)
        or any(m["name"] == parameter and m["type"] != "factor" for m in sample["modifiers"])
        for sample in channel["samples"]
    )


def _renamed(channel: Json, old: str, new: str) -> Json:
    def in_sample(sample: Json) -> Json:
        sample = with_substitutes(sample, channel, {old: new})
        modifiers = [{**m, "name": new} if m["name"] == old else m for m in sample["modifiers"]]
        return {**sample, "modifiers": modifiers}

    return {**channel, "samples": [in_sample(sample) for sample in channel["samples"]]}


class SplitPoi:
    """`fitter` is that of the model in which each channel has its own copy of the POI."""

    def __init__(self, shared: Fitter) -> None:
        self._shared, model, poi = shared, shared.model, shared.free_index()
        name = model.parameters.names[poi]
        if model.parameters.is_constrained[poi] or name not in model.parameters.sets:
            cause = "is constrained, or one of a set, so it cannot differ between channels"
            raise InputError(Problem(f"the POI {name!r}", cause, "Choose another with --poi."))
        prefix = "poi_in_channel_"
        while any(taken.startswith(prefix) for taken in model.parameters.sets):
            prefix += "_"
        channels = [c["name"] for c in model.workspace["channels"] if _has(c, name)]
        self._copies = {channel: f"{prefix}{k}" for k, channel in enumerate(channels)}
        fitter = related_fitter(shared, self._workspace(name))
        best = dict(zip(model.parameters.names, shared.valid_best_fit().values, strict=True))
        best |= dict.fromkeys(self._copies.values(), best.pop(name))
        for copy in self._copies.values():
            index = fitter.model.parameters.index(copy)
            fitter = fitter.bounded(index, shared.lower[poi], shared.upper[poi])
        self.fitter = replace(fitter, start=fitter.model.vector(best))

    def _workspace(self, poi: str) -> Workspace:
        workspace, copies = self._shared.model.workspace, self._copies
        channels = [
            _renamed(channel, poi, copies[channel["name"]])
            if channel["name"] in copies
            else channel
            for channel in workspace["channels"]
        ]
        measurement = workspace.measurement(self._shared.model.measurement)
        settings = {setting["name"]: setting for setting in measurement["config"]["parameters"]}
        of_poi = settings.pop(poi, {})
        settings |= {copy: {**of_poi, "name": copy} for copy in copies.values() if of_poi}
        first = next(iter(copies.values()))
        config = {**measurement["config"], "poi": first, "parameters": list(settings.values())}
        measurements = [{**measurement, "config": config}]
        return Workspace({**workspace, "channels": channels, "measurements": measurements})

    @cached_property
    def indices(self) -> dict[str, int]:
        """The copy of the POI in each channel that can measure its own."""
        flat = flatness(self.fitter, generic_point(self.fitter, self.fitter.start))
        copies = {c: self.fitter.model.parameters.index(name) for c, name in self._copies.items()}
        return {channel: index for channel, index in copies.items() if not flat.touches(index)}

    @property
    def unmeasured(self) -> list[str]:
        """The channels that have the POI, and cannot measure their own."""
        return [channel for channel in self._copies if channel not in self.indices]

    def compatibility(self) -> Compatibility:
        """Compare the two models. The degrees of freedom are the rank that the copies add."""
        split, shared = self.fitter, self._shared
        q = max(shared.valid_best_fit().deviance - split.valid_best_fit().deviance, 0.0)
        ranks = [flatness(one, generic_point(one, one.start)).rank for one in (split, shared)]
        return Compatibility(q, ranks[0] - ranks[1], chi2_p(q, ranks[0] - ranks[1]))
