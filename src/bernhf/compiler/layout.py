"""The compiled channels and parameter sets: all that is the same for every measurement."""

from collections.abc import Iterator, Mapping
from copy import deepcopy

import numpy as np

from bernhf.compiler.naming import Json, Namer
from bernhf.compiler.parameter_sets import coefficient_sets, per_bin_sets, scalar_sets
from bernhf.compiler.per_bin import per_bin_modifiers
from bernhf.compiler.settings import by_name, poisson_constraint
from bernhf.compiler.split_channels import Segment, cut_channels
from bernhf.compiler.split_samples import split_sample
from bernhf.errors import InputError, Problem
from bernhf.modifiers import PER_BIN
from bernhf.spec import Workspace
from bernhf.spec.observed import count_scale


class PyhfLayout:
    """Where each sample, bin and parameter of a workspace goes.

    `source` is the workspace as a plain dict, with its templates filled in. `gone` holds the names
    whose settings must not be copied as they are, and `constraints` the sets whose Poisson
    constraints have a channel of their own, by that channel's name: pyhf cannot share a shapesys
    among pieces, and has no Poisson constraint for the staterrors and normfactors in `poisson`.
    """

    def __init__(self, workspace: Workspace, source: Json, poisson: set[str]) -> None:
        self.source, channels = source, source["channels"]
        samples = [sample for channel in channels for sample in channel["samples"]]
        modifiers = {modifier["name"] for sample in samples for modifier in sample["modifiers"]}
        mentioned = {name for m in source["measurements"] for name in by_name(m)}
        mentioned |= {m["config"]["poi"] for m in source["measurements"]}
        coefficients = {n for n in mentioned if n.rpartition("[")[0] in workspace.polynomials}
        self.gone = modifiers | coefficients
        self.name_parameter = Namer(modifiers | (mentioned - coefficients))
        self._name_sample = Namer(sample["name"] for sample in samples)
        name_channel = Namer(entry["name"] for entry in channels + source["observations"])

        observed = {observation["name"]: observation for observation in source["observations"]}
        scales = {c["name"]: count_scale(c, observed[c["name"]]) for c in channels}
        self._scales = {name: scale for name, scale in scales.items() if scale}
        self.count_weights = {name: scale.weights for name, scale in self._scales.items()}

        self.sets = list(coefficient_sets(workspace, self.name_parameter))
        normfactors = {group.members[0]: group.name for group in self.sets}
        self._pieces = {
            channel["name"]: [
                split_sample(workspace, channel, sample, normfactors, self._name_sample)
                for sample in channel["samples"]
            ]
            for channel in channels
        }
        per_bin = per_bin_modifiers(channels, self._pieces, poisson)
        self.segments = cut_channels(channels, per_bin, name_channel)
        if not self.segments:
            raise InputError(Problem("channels", "every bin is masked", "Unmask some of them."))
        self.sets += scalar_sets(channels, poisson)
        self.sets += per_bin_sets(self.segments, per_bin, self.name_parameter)
        self._per_bin = {(g.source, where): g for g in self.sets for where in g.segments}
        self.constraints = {
            name_channel(f"{g.name}_constraint"): g for g in self.sets if g.tau is not None
        }

    def _counts(self, segment: Segment, values: list[float]) -> list[float]:
        """Return a segment's yields or data. If those are weighted, it is in effective counts."""
        if (weights := self.count_weights.get(segment.channel)) is None:
            return segment.take(values)
        return [values[i] / float(weights[i]) for i in segment.bins]

    def _modifier(self, modifier: Json, segment: Segment) -> Json:
        name, data = modifier["name"], modifier["data"]
        if modifier["type"] in PER_BIN:
            group = self._per_bin[name, segment.name]
            if group.kind == "shapefactor":
                return modifier | {"name": group.name, "type": group.kind, "data": None}
            name, data = group.name, self._counts(segment, data)
        elif modifier["type"] == "histosys":
            data = {key: self._counts(segment, values) for key, values in data.items()}
        elif modifier["type"] == "normsys":
            data = dict(data)  # shared with no other piece, so that a patch changes only one
        return modifier | {"name": name, "data": data}

    def _sample(self, piece: Json, segment: Segment) -> Json:
        modifiers = [
            self._modifier(modifier, segment)
            for modifier in piece["modifiers"]
            if modifier["type"] != "bincount" or (modifier["name"], segment.name) in self._per_bin
        ]
        return piece | {"data": self._counts(segment, piece["data"]), "modifiers": modifiers}

    def _placeholder(self, channels: list[Json]) -> list[Json]:
        """Return an empty sample for the parameters that only wholly masked channels have."""
        used = {m["name"] for c in channels for s in c["samples"] for m in s["modifiers"]}
        inert: dict[str, Json] = {
            "lumi": {"type": "lumi", "data": None},
            "normsys": {"type": "normsys", "data": {"lo": 1, "hi": 1}},
            "histosys": {"type": "normsys", "data": {"lo": 1, "hi": 1}},
        }
        modifiers = [
            {"name": group.name} | inert.get(group.kind, {"type": "normfactor", "data": None})
            for group in self.sets
            if group.name not in used
        ]
        data = [0] * len(self.segments[0].bins)
        sample = {"name": self._name_sample("masked"), "data": data, "modifiers": modifiers}
        return [deepcopy(sample)] if modifiers else []

    def _pedestal(self, segment: Segment) -> list[Json]:
        """Return a sample for the counts that are added where some weights are negative."""
        if (scale := self._scales.get(segment.channel)) is None or scale.pedestal is None:
            return []
        data = self._counts(segment, scale.pedestal.tolist())
        return [{"name": self._name_sample("pedestal"), "data": data, "modifiers": []}]

    def _observed(self, name: str, counts: list[float], segments: list[Segment]) -> list[float]:
        """Return a channel's data with any pedestal, which leaves no negative sum of weights."""
        if (scale := self._scales.get(name)) is None or scale.pedestal is None:
            return counts
        sums, kept = np.array(counts, dtype=float), np.sort([i for s in segments for i in s.bins])
        sums[kept] = scale.shifted(sums[kept], kept)
        return sums.tolist()

    def channels(self, settings: Mapping[str, Json]) -> list[Json]:
        """Return the user's channels in their order, then those that hold constraints."""
        channels: list[Json] = []
        for segment in self.segments:
            pieces = [piece for split in self._pieces[segment.channel] for piece in split]
            samples = [self._sample(piece, segment) for piece in pieces]
            channels.append({"name": segment.name, "samples": samples + self._pedestal(segment)})
        channels[0]["samples"] += self._placeholder(channels)
        for name, group in self.constraints.items():
            sample = {
                "name": self._name_sample("constraint"),
                "data": poisson_constraint(group, settings)["factors"].copy(),
                "modifiers": [{"name": group.name, "type": group.kind, "data": None}],
            }
            channels.append({"name": name, "samples": [sample]})
        return channels

    def observations(self, settings: Mapping[str, Json]) -> Iterator[Json]:
        """Yield the unmasked counts in the user's order, then the constraints' auxiliary data."""
        segments: dict[str, list[Segment]] = {name: [] for name in self._pieces}
        for segment in self.segments:
            segments[segment.channel].append(segment)
        for observation in self.source["observations"]:
            if observation["name"] not in segments:
                yield {key: observation[key] for key in observation if key != "variances"}
            elif parts := segments[observation["name"]]:
                counts = self._observed(observation["name"], observation["data"], parts)
                yield from ({"name": s.name, "data": self._counts(s, counts)} for s in parts)
        for name, group in self.constraints.items():
            yield {"name": name, "data": poisson_constraint(group, settings)["auxdata"].copy()}

    def scales(self) -> dict[str, float]:
        """Return for each polynomial the most by which the unmasked counts exceed a template."""
        counts = {entry["name"]: entry["data"] for entry in self.source["observations"]}
        samples = {channel["name"]: channel["samples"] for channel in self.source["channels"]}
        scales: dict[str, float] = {}
        for segment in self.segments:
            observed = sum(segment.take(counts[segment.channel]))
            for sample in samples[segment.channel]:
                nominal = sum(map(abs, segment.take(sample["data"])))
                for modifier in sample["modifiers"]:
                    if modifier["type"] == "bernstein" and nominal:
                        name = modifier["name"]
                        scales[name] = max(scales.get(name, 1), observed / nominal)
        return scales
