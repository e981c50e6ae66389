"""Sources: a histogram or an event list, maybe scaled, or a list of them to add up."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from bernhf.building import densities
from bernhf.building.histogram import EventList, Histogram
from bernhf.building.options import number, parse_entries, positive
from bernhf.building.readers import read_events, read_histogram
from bernhf.spec.problems import gather, input_error, quote, within

SOURCE_NUMBERS = {"scale": number, "per": positive}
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
        if "events" not in keys or keys.keys() & {"source", "per"} or per is not None:
            remedy = "Give 'source' (and 'per'), or else 'events' (and 'weights')."
            raise input_error(f"the keys {quote(list(keys))} do not describe one source", remedy)
        events = self._events(keys["events"])
        if "weights" in keys:
            weights = self._events(keys["weights"]).values
            if len(weights) != len(events.values):
                raise input_error(
                    f"there are {len(events.values)} events but {len(weights)} weights"
                )
            events = replace(events, weights=weights)
        return self.adapt(events.scaled(scale))

    def _events(self, source: Any) -> EventList:
        """Read an array or a file, or join a list of files."""
        files = isinstance(source, list) and source and isinstance(source[0], str | Path)
        read = partial(read_events, folder=self.folder, decimal=self.decimal)
        parts = gather((_place(s), partial(read, s)) for s in (source if files else [source]))
        return reduce(operator.add, parts)


def _place(source: Any) -> str:
    return str(source)[:300] if isinstance(source, str | Path) else ""
