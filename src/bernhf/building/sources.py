"""Sources: a histogram or an event list, maybe scaled, or a list of them to add up."""

import operator
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from bernhf.building import densities
from bernhf.building.histogram import EventList, Histogram
from bernhf.building.options import number, parse_entries, positive, scale_factor
from bernhf.building.readers import holds_events, read_events, read_histogram, sibling
from bernhf.spec.problems import gather, input_error, quote, within

SOURCE_NUMBERS = {"scale": scale_factor, "per": positive}
_SCALED = re.compile(r"\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*\*\s*(.+)", re.S)


@dataclass(frozen=True)
class Sources:
    """Reads sources from a folder. `adapt` brings each term to a common form before the sum."""

    folder: Path
    decimal: str | None
    adapt: Callable[[Histogram | EventList], Any] = lambda term: term

    def read(self, source: Any, scale: float = 1, per: float | None = None) -> Any:
        """Return the `Histogram` or `EventList` of a source."""
        if isinstance(source, list):
            return self._sum(source, scale, per)
        if isinstance(source, Mapping):
            return self._described(parse_entries(source, SOURCE_NUMBERS), scale, per)
        if isinstance(source, str) and (match := _SCALED.fullmatch(source)):
            scale, source = scale * number(match[1]), match[2]
        with within(_place(source)):
            is_branch = holds_events(source, self.folder)
        if is_branch:
            return self._described({"events": source}, scale, per)
        with within(_place(source)):
            histogram = read_histogram(source, self.folder, self.decimal)
            if per is None:
                densities.refuse_density(histogram, scale != 1)
            else:
                histogram = densities.from_density(histogram, per)
            return self.adapt(histogram.scaled(scale))

    def _sum(self, terms: list[Any], scale: float, per: float | None) -> Any:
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

    def _described(self, keys: dict[str, Any], scale: float, per: float | None) -> Any:
        scale *= keys.get("scale", 1)
        if "source" in keys and not keys.keys() & {"events", "weights"}:
            return self.read(keys["source"], scale, keys.get("per", per))
        if keys.keys() - {"scale"} == {"source", "weights"}:
            return self._weighted(keys["source"], keys["weights"], scale, per)
        if "events" not in keys or keys.keys() & {"source", "per"} or per is not None:
            remedy = "Give 'source' (and 'per'), or else 'events' (and 'weights')."
            raise input_error(f"the keys {quote(list(keys))} do not describe one source", remedy)
        events = self._events(keys["events"])
        if "weights" in keys:
            weights = self._events(self._weights(keys["events"], keys["weights"])).values
            if len(weights) != len(events.values):
                raise input_error(
                    f"there are {len(events.values)} events but {len(weights)} weights"
                )
            events = replace(events, weights=weights)
        return self.adapt(events.scaled(scale))

    def _weighted(self, source: Any, weights: Any, scale: float, per: float | None) -> Any:
        """Read a source as events, since only they have weights."""
        if isinstance(source, list) and self.names_column(weights):
            return self._sum([{"source": term, "weights": weights} for term in source], scale, per)
        if isinstance(source, str) and (match := _SCALED.fullmatch(source)):
            scale, source = scale * number(match[1]), match[2]
        return self._described({"events": source, "weights": weights}, scale, per)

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


def _place(source: Any) -> str:
    return str(source)[:300] if isinstance(source, str | Path) else ""
