"""One sample of a channel: its template or formula, and its modifiers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bernhf.building.formulas import is_formula, parse_formula
from bernhf.building.histogram import Axis, Histogram
from bernhf.building.options import items, number, parse_entries, positive
from bernhf.building.sources import SOURCE_NUMBERS, Sources
from bernhf.shapes import SHAPES
from bernhf.spec.problems import gather, input_error, quote

Json = dict[str, Any]

_SAMPLE_KEYS = ("normfactor", "variations", "staterror", "modifiers")


def modifier(name: str, kind: str, data: Any = None) -> Json:
    """Return a workspace's entry for a modifier."""
    return {"name": name, "type": kind, "data": data}


@dataclass(frozen=True)
class SampleWriter:
    """Writes the samples of one channel. `sources` gives histograms on its `axes`."""

    sources: Sources
    axes: tuple[Axis, ...]

    def write(self, name: str, given: Any, staterror: str, poi: str = "") -> Json:
        """Return a sample. Its variances join the set `staterror` unless it names another."""
        keys = {"source": given}
        if isinstance(given, Mapping) and "type" not in given:
            keys = parse_entries(given, SOURCE_NUMBERS)
        own = {key: keys.pop(key) for key in _SAMPLE_KEYS if key in keys}
        factors = dict.fromkeys(filter(None, [poi, own.get("normfactor")]))
        modifiers = [modifier(factor, "normfactor") for factor in factors]
        if is_formula(keys.get("source")):
            body, template = self._formula(keys), None
        else:
            template = self.sources.read(keys)
            body = {"data": template.values.ravel().tolist()}
        modifiers += gather(
            (f"variation {quote(key)}", partial(self._variation, key, sides, keys, template))
            for key, sides in own.get("variations", {}).items()
        )
        chosen = own.get("staterror", True)
        if chosen and template is not None and template.variances.any():
            errors = np.sqrt(template.variances).ravel().tolist()
            modifiers.append(
                modifier(chosen if isinstance(chosen, str) else staterror, "staterror", errors)
            )
        elif own.get("staterror"):
            remedy = "Give a histogram that stores them, or a column called 'error'."
            raise input_error("a staterror is asked for, but the source has no variances", remedy)
        return {"name": name, **body, "modifiers": modifiers + items(own.get("modifiers", []))}

    def _formula(self, keys: Json) -> Json:
        if others := keys.keys() - {"source", "scale"}:
            raise input_error(f"a formula has no {quote(min(others))}", "Remove it.")
        shape = parse_formula(keys["source"], {"yield": positive})
        total = shape.pop("yield", 1.0) * positive(keys.get("scale", 1))
        if missing := [key for key in SHAPES[shape["type"]].keys if key not in shape]:
            example = ",".join(f"{key}=..." for key in (*SHAPES[shape["type"]].keys, "yield"))
            raise input_error(
                f"the formula lacks {', '.join(missing)}", f"Write {shape['type']}:{example}"
            )
        if len(self.axes) > 1:
            raise input_error("a formula needs data with one axis", "Give a histogram.")
        (axis,) = self.axes
        lo, *_, hi = axis.edges
        peak = shape.get(SHAPES[shape["type"]].location or "")
        if isinstance(peak, float) and not lo <= peak <= hi:
            cause = f"the peak at {peak:g} is outside the range {lo:g}:{hi:g}"
            raise input_error(cause, "Check its unit, or give the tail as a histogram.")
        return {"shape": shape, "yield": total}

    def _variation(self, name: str, given: Any, nominal: Json, template: Histogram | None) -> Json:
        """Two factors make a normsys; two sources, scaled as the nominal is, make a histosys."""
        sides = parse_entries(given or {}, {"up": _factor_or_source, "down": _factor_or_source})
        factors = [isinstance(side, float) for side in sides.values()]
        if len(sides) != 2 or any(factors) != all(factors):
            raise input_error("it needs 'up' and 'down'", "Give two factors, or two histograms.")
        if all(factors):
            return modifier(name, "normsys", {"hi": sides["up"], "lo": sides["down"]})
        if template is None:
            raise input_error("a formula cannot vary by histograms", "Give two factors.")
        read = partial(self.sources.read, scale=nominal.get("scale", 1), per=nominal.get("per"))
        up, down = gather((key, partial(read, sides[key])) for key in ("up", "down"))
        data = {"hi_data": up.values.ravel().tolist(), "lo_data": down.values.ravel().tolist()}
        return modifier(name, "histosys", data)


def _factor_or_source(value: Any) -> Any:
    try:
        factor = number(value)
    except ValueError:
        return value
    return positive(factor)
