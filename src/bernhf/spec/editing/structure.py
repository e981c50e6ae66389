"""Adding, replacing and removing channels, samples and modifiers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from bernhf.errors import InputError, Problem
from bernhf.keywords import public
from bernhf.spec.editing.base import (
    Names,
    Part,
    as_list,
    each,
    each_sample,
    names_of,
    replaced,
    samples_of,
    unknown,
)
from bernhf.spec.editing.observations import observation_for
from bernhf.spec.editing.orders import Order, order_as_json
from bernhf.spec.editing.parameters import components_of, update_settings
from bernhf.spec.editing.pruning import PruningEdits, emptied
from bernhf.spec.frozen import freeze
from bernhf.spec.locations import refuse
from bernhf.spec.schema import check_schema


def _part(kind: str, given: Any, *keys: str, **defaults: Any) -> Part:
    """Return a user's channel, sample or modifier with what it may leave out filled in."""
    if not isinstance(given, Mapping) or not all(isinstance(given.get(key), str) for key in keys):
        wanted = " and ".join(map(repr, keys))
        raise InputError(f"a {kind} is a mapping with text under {wanted}, as in a workspace file")
    return {**given, **{key: value for key, value in defaults.items() if key not in given}}


class StructureEdits(PruningEdits):
    """Edits to channels, samples and modifiers.

    Parts are given as in a workspace file; arrays may be NumPy's. Where `channels` is optional, it
    defaults to every channel that has the sample. The settings of a parameter that vanishes go
    with it, and losing the POI is refused.
    """

    def add_channel(self, channel: Part, observation: ArrayLike) -> Self:
        """Add a channel, with its observed counts or, if it is unbinned, its events."""
        channel = _part("channel", channel, "name")
        if channel["name"] in names_of(self["channels"]):
            place = f"channel {channel['name']!r}"
            raise InputError(Problem(place, "already exists", "Use replace_channel."))
        self._check_form(channel)
        observations = [*self["observations"], observation_for(channel, observation)]
        channels = [*self["channels"], channel]
        return self._rebuilt({**self, "channels": channels, "observations": observations})

    def replace_channel(self, channel: Part, observation: ArrayLike | None = None) -> Self:
        """Replace the channel of the same name, and its observation if one is given.

        A mask stays unless the new channel states its own, so that no edit unblinds by omission.
        """
        channel = _part("channel", channel, "name")
        old = self._channel(channel["name"])
        for key in ("mask", "kinematic_mask"):
            if key in old:
                channel = {**channel, key: channel.get(key, old[key])}
        self._check_form(channel)
        edited = replaced(self, "channels", channel)
        if observation is not None:
            edited = replaced(edited, "observations", observation_for(channel, observation))
        return self._rebuilt(update_settings(edited, components_of(self)))

    def remove_channel(self, name: str) -> Self:
        """Remove a channel and its observation."""
        return self.prune(channels=name)

    def add_sample(self, channel: str, sample: Part) -> Self:
        """Add a sample to a channel."""
        old, sample = self._channel(channel), _part("sample", sample, "name", modifiers=[])
        if sample["name"] in names_of(old["samples"]):
            place = f"channel {channel!r}, sample {sample['name']!r}"
            raise InputError(Problem(place, "already exists", "Use replace_sample."))
        new = {**old, "samples": [*old["samples"], sample]}
        return self._rebuilt(replaced(self, "channels", new))

    def replace_sample(self, channel: str, sample: Part) -> Self:
        """Replace a channel's sample of the same name."""
        sample = _part("sample", sample, "name", modifiers=[])
        edited = self._on_samples(sample["name"], channel, lambda *_: sample)
        self._check_form({"name": channel, "samples": [sample]})
        return self._rebuilt(update_settings(edited, components_of(self)))

    def remove_sample(self, name: str, channels: Names | None = None) -> Self:
        """Remove a sample."""
        edited = self._on_samples(name, channels, lambda *_: None)
        refuse(emptied(edited))
        return self._rebuilt(update_settings(edited, components_of(self)))

    def add_modifier(self, samples: Names, modifier: Part, channels: Names | None = None) -> Self:
        """Add a modifier to the named samples."""
        modifier, problems = _part("modifier", modifier, "name", "type", data=None), []

        def add(channel: Part, sample: Part) -> Part:
            if any(_is(old, modifier["name"], modifier["type"]) for old in sample["modifiers"]):
                place = f"channel {channel['name']!r}, sample {sample['name']!r}"
                cause = f"already has the {modifier['type']} {modifier['name']!r}"
                problems.append(Problem(place, cause))
            return {**sample, "modifiers": [*sample["modifiers"], modifier]}

        edited = self._on_samples(samples, channels, add)
        refuse(problems)
        return self._rebuilt(edited)

    def replace_modifier(
        self, samples: Names, modifier: Part, channels: Names | None = None
    ) -> Self:
        """Replace the modifier of the same name and type on the named samples."""
        modifier = _part("modifier", modifier, "name", "type", data=None)
        name, kind = modifier["name"], modifier["type"]
        return self._rebuilt(self._swapping(name, kind, modifier, samples, channels))

    def remove_modifier(
        self,
        name: str,
        samples: Names | None = None,
        channels: Names | None = None,
        *,
        modifier_type: str | None = None,
    ) -> Self:
        """Remove a modifier, by default of any type and from every sample."""
        edited = self._swapping(name, modifier_type, None, samples, channels)
        return self._rebuilt(update_settings(edited, components_of(self)))

    @public
    def add_polynomial(
        self,
        name: str,
        samples: Names,
        order: Order = 0,
        channels: Names | None = None,
        *,
        domain: Sequence[Any] | None = None,
        normalized: bool = False,
    ) -> Self:
        """Multiply the named samples by one Bernstein polynomial, which starts at 1 everywhere.

        `domain` is (lo, hi), or one such pair per axis.
        """
        data = {"order": order_as_json(order)}
        if domain is not None:
            data["domain"] = domain
        if normalized:
            data["normalized"] = True
        modifier = {"name": name, "type": "bernstein", "data": data}
        return self.add_modifier(samples, modifier, channels)

    def _on_samples(
        self,
        samples: Names | None,
        channels: Names | None,
        edit: Callable[[Part, Part], Part | None],
    ) -> Part:
        """Edit the named samples. Every name, of sample or channel, must select something."""
        where = [self._channel(name) for name in as_list(channels)]
        present = names_of(samples_of(self if channels is None else {"channels": where}))
        wanted = present if samples is None else as_list(samples)
        if not wanted or (channels is not None and not where):
            raise InputError("no sample is selected: name at least one sample and channel")
        refuse(unknown("sample", wanted, present))
        chosen = set(wanted)
        refuse(
            Problem(f"channel {c['name']!r}", f"has no sample {' or '.join(map(repr, wanted))}")
            for c in where
            if chosen.isdisjoint(names_of(c["samples"]))
        )
        inside = set(names_of(where or self["channels"]))
        return each_sample(
            self, lambda c, s: edit(c, s) if c["name"] in inside and s["name"] in chosen else s
        )

    def _swapping(
        self,
        name: str,
        kind: str | None,
        new: Part | None,
        samples: Names | None,
        channels: Names | None,
    ) -> Part:
        """Put `new`, or nothing, in place of a modifier. Each named sample must have it."""
        seen: dict[str, list[str]] = {}

        def swap(_: Part, sample: Part) -> Part:
            fitting = [m for m in sample["modifiers"] if kind in (None, m["type"])]
            seen.setdefault(sample["name"], []).extend(names_of(fitting))
            return each(sample, "modifiers", lambda m: new if _is(m, name, kind) else m)

        edited, what = self._on_samples(samples, channels, swap), kind or "modifier"
        refuse(unknown(what, [name], {found: 0 for names in seen.values() for found in names}))
        refuse(
            Problem(f"sample {sample!r}", f"has no {what} {name!r}")
            for sample in as_list(samples)
            if name not in seen[sample]
        )
        return edited

    def _check_form(self, channel: Part) -> None:
        """Check a channel that holds a user's part against the schema, so that it can be walked."""
        document = {**self, "channels": [channel]}
        frozen, faults = freeze(document)
        check_schema(document if faults else frozen, "workspace")


def _is(modifier: Part, name: str, kind: str | None) -> bool:
    return modifier["name"] == name and kind in (None, modifier["type"])
