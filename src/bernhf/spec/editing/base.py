"""What every edit needs: finding parts by name, and rebuilding only the path to a change."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from bernhf.errors import Problem, suggest
from bernhf.spec.geometry import Polynomial
from bernhf.spec.locations import refuse

Part = Mapping[str, Any]
Names = str | Iterable[str]


def as_list(names: Names | None) -> list[str]:
    """Accept one name where several may be given."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))


def names_of(parts: Iterable[Part]) -> list[str]:
    """Return the names of channels, samples, modifiers or settings, each once."""
    return list(dict.fromkeys(part["name"] for part in parts))


def unknown(kind: str, wanted: Iterable[str], known: Collection[str]) -> list[Problem]:
    """Report each wanted name that is not known."""
    return [
        Problem(f"{kind} {name!r}", "not found", suggest(str(name), known))
        for name in wanted
        if name not in known
    ]


def samples_of(workspace: Part) -> Iterator[Part]:
    """Yield the samples of every channel."""
    for channel in workspace["channels"]:
        yield from channel["samples"]


def modifiers_of(workspace: Part) -> Iterator[Part]:
    """Yield the modifiers of every sample."""
    for sample in samples_of(workspace):
        yield from sample["modifiers"]


def changed(part: Part, **values: Any) -> Part:
    """Return a part with new values, or the part itself if it already holds those very objects."""
    same = all(key in part and part[key] is value for key, value in values.items())
    return part if same else {**part, **values}


def each(part: Part, key: str, edit: Callable[[Part], Part | None]) -> Part:
    """Edit every item of the list `part[key]`. The edit returns None to drop an item."""
    old = part[key]
    new = [item for item in map(edit, old) if item is not None]
    same = len(new) == len(old) and all(a is b for a, b in zip(old, new, strict=True))
    return part if same else {**part, key: new}


def replaced(part: Part, key: str, new: Part) -> Part:
    """Put `new` in place of the item of the list `part[key]` that has its name."""
    return each(part, key, lambda item: new if item["name"] == new["name"] else item)


def each_sample(workspace: Part, edit: Callable[[Part, Part], Part | None]) -> Part:
    """Apply `edit(channel, sample)` to every sample."""
    return each(workspace, "channels", lambda c: each(c, "samples", lambda s: edit(c, s)))


def each_modifier(workspace: Part, edit: Callable[[Part], Part | None]) -> Part:
    """Apply `edit(modifier)` to every modifier."""
    return each_sample(workspace, lambda _, sample: each(sample, "modifiers", edit))


def each_config(workspace: Part, edit: Callable[[str, Part], Part]) -> Part:
    """Apply `edit(measurement name, config)` to every measurement."""
    return each(
        workspace, "measurements", lambda m: changed(m, config=edit(m["name"], m["config"]))
    )


if TYPE_CHECKING:
    _Host = Mapping[str, Any]
else:
    _Host = object


class Editable(_Host):
    """What the edits ask of the workspace class that inherits them."""

    if TYPE_CHECKING:

        @property
        def polynomials(self) -> Mapping[str, Polynomial]: ...

        def measurement(self, name: str | None = None) -> Part: ...

    def _rebuilt(self, mapping: Part) -> Self:
        build: Callable[[Part], Self] = type(self)
        return build(mapping)

    def _channel(self, name: str) -> Part:
        channels = {channel["name"]: channel for channel in self["channels"]}
        refuse(unknown("channel", [name], channels))
        return channels[name]
