"""A whole recipe: read from keywords or a file, and split by channel."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from bernhf.building.options import check_recipe, filled, items, stated
from bernhf.building.readers.locations import Location
from bernhf.building.readers.yaml_files import parse_yaml
from bernhf.building.sources import overridden
from bernhf.files import FilePath
from bernhf.spec import read_json
from bernhf.spec.problems import input_error, within

Json = dict[str, Any]

SIGNAL = "signal"
_OF_THE_WHOLE_WORKSPACE = ("channels", "parameters", "poi", "labels", "groups")
_SOURCES = {"data", "backgrounds", "signal", "signals", "channels"}


@dataclass(frozen=True)
class Recipe:
    """Options of `build` that have passed the schema, and the folder that their paths start in."""

    options: Json
    folder: Path

    @classmethod
    def of(cls, recipe: FilePath | None = None, **keywords: Any) -> Self:
        """Check some keywords, and put them over those of a recipe file if there is one."""
        keywords = stated(keywords)
        check_recipe(keywords)
        if recipe is None:
            return cls(keywords, Path())
        if sources := sorted(keywords.keys() & _SOURCES):
            cause = f"both a recipe and {' and '.join(sources)} are given"
            raise input_error(cause, "Put all in the recipe.")
        return cls(_read(Path(recipe)) | keywords, Path(recipe).parent)

    @property
    def parameters(self) -> list[Json]:
        return items(self.options.get("parameters", []))

    @property
    def poi(self) -> str | None:
        return self.options.get("poi")

    @cached_property
    def channels(self) -> dict[str, Json]:
        """Each channel's options, completed by the recipe's, with its name filled in."""
        shared = {k: v for k, v in self.options.items() if k not in _OF_THE_WHOLE_WORKSPACE}
        return {
            name: filled(_channel_options(shared, options or {}), channel=name)
            for name, options in self.options.get("channels", {"spectrum": {}}).items()
        }

    @cached_property
    def fail_regions(self) -> set[str]:
        """The channels that some other channel names as its `transfer`."""
        return {
            options["transfer"] for options in self.channels.values() if options.get("transfer")
        }

    def samples(self) -> Iterator[Any]:
        """Yield each sample of each channel, with its name filled in."""
        for options in self.channels.values():
            signals = {SIGNAL: options.get("signal")} | dict(options.get("signals") or {})
            for group in (options.get("backgrounds") or {}, signals):
                yield from (filled(sample, sample=name) for name, sample in stated(group).items())


def _read(path: Path) -> Json:
    location = Location(path)
    content = read_json(path) if location.suffix == ".json" else None
    with within(str(path)):
        if content is None:
            content = parse_yaml(location.text())
        check_recipe(content)
    return stated(content)


def _channel_options(shared: Mapping[str, Any], particular: Mapping[str, Any]) -> Json:
    """Return a channel's options. Each replaces the recipe's, but its `signals` add to those."""
    options = {**shared, **particular}
    if particular.get("signals"):
        options["signals"] = signals = dict(shared.get("signals", {}))
        for name, signal in particular["signals"].items():
            signals[name] = _merged(signals.get(name), signal)
    return options


def _merged(shared: Any, particular: Any) -> Any:
    """Add a channel's keys, and its variations, to those of a signal. A formula is one value."""
    if shared is None or not isinstance(particular, Mapping) or "type" in particular:
        return particular
    if not isinstance(shared, Mapping) or "type" in shared:
        shared = {"source": shared}
    merged = overridden(shared, particular)
    if shared.get("variations") and particular.get("variations"):
        merged["variations"] = {**shared["variations"], **particular["variations"]}
    return merged
