"""Sources: a histogram or an event list, maybe scaled, or a list of them to add up."""

import operator
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from bernhf.arrays import Bools
from bernhf.building import densities, labelled_errors
from bernhf.building.histogram import EventList, Histogram, Window
from bernhf.building.options import PER_BIN, number, parse_entries, per_width, scale_factor
from bernhf.building.readers import holds_events, read_events, read_histogram, sibling
from bernhf.errors import InputError
from bernhf.spec.problems import gather, input_error, quote, within

SOURCE_NUMBERS = {"scale": scale_factor, "per": per_width, "errors": labelled_errors.parse_rules}
_NO_WEIGHTS = ("none", "1")
_SCALED = re.compile(r"\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*\*\s*(?![-+]?[\d.]+\s*\*)(.+)", re.S)


@dataclass(frozen=True)
class Sources:
    """Reads the sources of one `sample`, or of the data, from a folder.

    `adapt` brings each term to a common form before the sum. Only bins in the `window`, and for
    the data outside the `masks`, decide what a source means. `data_per` serves samples that are
    labelled as densities, `rules` treat labelled errors, and `is_scaled` says that the user gave a
    factor.
    """

    folder: Path
    decimal: str | None
    adapt: Callable[[Histogram | EventList], Any] = lambda term: term
    sample: str = "data"
    is_data: bool = False
    window: Window = ()
    masks: tuple[Window, ...] = ()
    data_per: float | str | None = None
    rules: labelled_errors.Rules = field(default_factory=dict)
    is_scaled: bool = False

    def read(self, source: Any, scale: float = 1, per: float | str | None = None) -> Any:
        """Return the `Histogram` or `EventList` of a source."""
        if isinstance(source, list):
            return self._sum(source, scale, per)
        if isinstance(source, Mapping):
            return self._described(parse_entries(source, SOURCE_NUMBERS), scale, per)
        factor, bare = without_factor(source)
        if factor is not None:
            return replace(self, is_scaled=True).read(bare, scale * factor, per)
        with within(_place(source)):
            is_branch = holds_events(source, self.folder)
        if is_branch:
            return self._described({"events": source}, scale, per)
        with within(_place(source)):
            histogram = read_histogram(source, self.folder, self.decimal)
            return self.adapt(self._as_counts(histogram, per).scaled(scale))

    def used(self, histogram: Histogram) -> Bools:
        used = histogram.overlaps(self.window)
        for window in self.masks:
            used &= ~histogram.overlaps(window)
        return used

    def _as_counts(self, histogram: Histogram, per: Any) -> Histogram:
        """Settle what the contents and the errors mean, or refuse until the user says."""
        used = self.used(histogram)
        if per is None:
            in_range = histogram.overlaps(self.window)
            per = densities.density_width(histogram, in_range, self.data_per, self.sample)
        if per is None:
            densities.refuse_unit_area(histogram)
        elif per != PER_BIN:
            histogram = densities.from_density(histogram, per)
        if not self.is_scaled:
            densities.refuse_other_units(histogram)
        if not self.is_data:
            return labelled_errors.for_sample(histogram, self.rules, used, self.sample)
        histogram = labelled_errors.for_data(
            histogram, self.rules, used, per not in (None, PER_BIN)
        )
        if per is None and not self.rules:
            densities.refuse_widths_as_weights(histogram, used)
        return histogram

    def _sum(self, terms: list[Any], scale: float, per: float | str | None) -> Any:
        if not terms or any(isinstance(term, int | float) for term in terms):
            remedy = "Give the tuple (counts, edges), or {'events': values}."
            raise input_error("a list must hold sources to add up", remedy)
        total, *rest = gather(("", partial(self.read, term, scale, per)) for term in terms)
        if any(type(term) is not type(total) for term in rest):
            raise input_error("histograms and events cannot be added", "Give all in one form.")
        for source, term in zip(terms[1:], rest, strict=True):
            with within(_place(source)):
                total += term
        return total

    def _described(self, keys: dict[str, Any], scale: float, per: float | str | None) -> Any:
        rules = keys.pop("errors", {})
        inner = replace(
            self, rules={**self.rules, **rules}, is_scaled=self.is_scaled or "scale" in keys
        )
        content = inner._by_keys(keys, scale * keys.get("scale", 1), per)
        labelled_errors.check_labels(rules, getattr(content, "origins", ()))
        return content

    def _by_keys(self, keys: dict[str, Any], scale: float, per: float | str | None) -> Any:
        if "source" in keys and not keys.keys() & {"events", "weights"}:
            return self.read(keys["source"], scale, keys.get("per", per))
        if keys.keys() - {"scale"} == {"source", "weights"}:
            return self._weighted(keys["source"], keys["weights"], scale, per)
        if "events" not in keys or keys.keys() & {"source", "per"} or per is not None:
            remedy = "Give 'source' (and 'per'), or else 'events' (and 'weights')."
            raise input_error(f"the keys {quote(list(keys))} do not describe one source", remedy)
        events = self._events(keys["events"])
        if "weights" not in keys and events.weight_columns:
            raise self._unused_weights(keys["events"], events.weight_columns)
        if "weights" in keys and not _is_no_weights(keys["weights"]):
            weights = self._events(self._weights(keys["events"], keys["weights"])).values
            if len(weights) != len(events.values):
                raise input_error(
                    f"there are {len(events.values)} events but {len(weights)} weights"
                )
            events = replace(events, weights=weights)
        return self.adapt(events.scaled(scale))

    def _weighted(self, source: Any, weights: Any, scale: float, per: float | str | None) -> Any:
        """Read a source as events, since only they have weights."""
        if isinstance(source, list) and self.names_column(weights):
            return self._sum([{"source": term, "weights": weights} for term in source], scale, per)
        factor, source = without_factor(source)
        scale *= 1 if factor is None else factor
        return self._described({"events": source, "weights": weights}, scale, per)

    def _unused_weights(self, source: Any, names: tuple[str, ...]) -> InputError:
        shown = ", ".join(map(quote, names[:5])) + (", ..." if len(names) > 5 else "")
        flag = f"--weights {self.sample}="
        return input_error(
            f"the events may have weights, in {shown}",
            f"Say {flag}{names[0]}, or {flag}none. In a recipe: {{source: ..., weights: NAME}}.",
            _place(source),
        )

    def names_column(self, weights: Any) -> bool:
        """Say whether weights are a bare name: a branch or a column beside the events."""
        if not isinstance(weights, str) or ":" in weights or weights == "-":
            return False
        return not os.path.isfile(self.folder / os.path.expanduser(weights))

    def _weights(self, events: Any, weights: Any) -> Any:
        files = events if isinstance(events, list) else [events]
        if self.names_column(weights) and all(isinstance(file, str | Path) for file in files):
            return [sibling(file, self.folder, weights) for file in files]
        return weights

    def _events(self, source: Any) -> EventList:
        """Read an array or a file, or join a list of files."""
        files = isinstance(source, list) and source and isinstance(source[0], str | Path)
        read = partial(read_events, folder=self.folder, decimal=self.decimal)
        parts = gather((_place(s), partial(read, s)) for s in (source if files else [source]))
        return reduce(operator.add, parts)


def without_factor(source: Any) -> tuple[float | None, Any]:
    """Split `0.5*file` into its factor and the rest. Any other source has the factor None."""
    if isinstance(source, str) and (match := _SCALED.fullmatch(source)):
        return number(match[1]), match[2]
    return None, source


def overridden(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Put `changes` over the keys of a source. Their `source` or `events` replaces either."""
    replaced = ("source", "events") if changes.keys() & {"source", "events"} else ()
    return {key: value for key, value in keys.items() if key not in replaced} | dict(changes)


def varied_source(nominal: Mapping[str, Any], other: Any) -> dict[str, Any]:
    """Return a source that is like the nominal one, in all that `other` does not state.

    A scale factor of its own multiplies the nominal's.
    """
    if not isinstance(other, Mapping):
        other = {"events" if "events" in nominal else "source": other}
    scale = scale_factor(nominal.get("scale", 1)) * scale_factor(other.get("scale", 1))
    return overridden(nominal, other) | {"scale": scale}


def _is_no_weights(weights: Any) -> bool:
    return isinstance(weights, str | int) and str(weights).casefold() in _NO_WEIGHTS


def _place(source: Any) -> str:
    return str(source)[:300] if isinstance(source, str | Path) else ""
