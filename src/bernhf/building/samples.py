"""One sample of a channel: its template or formula, and its modifiers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bernhf.building.fitted_samples import FIT_KEYS, Simulation
from bernhf.building.formula_samples import FormulaSample, stated_formula
from bernhf.building.formulas import is_formula
from bernhf.building.labelled_errors import CORRELATED, IGNORE, OTHERS
from bernhf.building.observed import ChannelData
from bernhf.building.options import items, number, parse_entries, positive, share, stated
from bernhf.building.peak_variations import Effect, stated_effect, with_effect
from bernhf.building.sources import SOURCE_NUMBERS, Sources, varied_source
from bernhf.spec.problems import gather, input_error, quote, within

Json = dict[str, Any]

_SAMPLE_KEYS = ("strength", "normfactor", "variations", "staterror", "modifiers")
#: The statistical error of a fitted sample's yield gets a parameter if it is above this.
_NOTABLE_ERROR = 0.02


def modifier(name: str, kind: str, data: Any = None) -> Json:
    """Return a workspace's entry for a modifier."""
    return {"name": name, "type": kind, "data": data}


@dataclass(frozen=True)
class Written:
    """A sample, default `settings` for its parameters, and a row for each fit to simulation.

    The `sample` is empty if it is left out, as it has no yield in this channel.
    """

    sample: Json
    settings: list[Json] = field(default_factory=list)
    fits: list[Json] = field(default_factory=list)
    read: Json = field(default_factory=dict)  # of a template: its errors, and what fell outside


@dataclass(frozen=True)
class SampleWriter:
    """Writes one sample of a channel.

    Its variances join the set `staterror`, and a signal has a `strength`, unless the recipe names
    others for it. The strength is the first modifier. `n_fits` counts the whole build's fits.
    """

    name: str
    given: Any
    sources: Sources
    observed: ChannelData
    n_fits: int
    staterror: str
    strength: str = ""

    @cached_property
    def _entries(self) -> Json:
        if isinstance(self.given, Mapping) and "type" not in self.given:
            return parse_entries(self.given, SOURCE_NUMBERS)
        return {"source": self.given}

    @property
    def _source(self) -> Json:
        return {key: value for key, value in self._entries.items() if key not in _SAMPLE_KEYS}

    @property
    def _variations(self) -> Json:
        return stated(self._entries.get("variations", {}))

    @cached_property
    def simulation(self) -> Simulation | None:
        """The simulated samples, if a formula is to be fitted to them."""
        keys = self._source
        if is_formula(keys.get("source")) or not keys.keys() & FIT_KEYS:
            return None
        if any(word.startswith(CORRELATED) for word in keys.get("errors", {}).values()):
            remedy = f"Say {IGNORE}, and state its effect under 'variations'."
            raise input_error("a fitted sample cannot have a correlated error", remedy)
        shifted = {
            name: given for name, given in self._variations.items() if _has_samples(name, given)
        }
        return Simulation(self.name, keys, shifted, self.sources, self.observed.axes, self.n_fits)

    def write_unless_sparse(self) -> Written | None:
        """Return the sample, or None if it has to wait for a shape to borrow."""
        return None if self.simulation and self.simulation.is_sparse else self.write([])

    def write(self, lenders: Sequence[Simulation]) -> Written:
        """Return the sample. One with too few events to fit takes the shape of a lender."""
        entries, simulation = self._entries, self.simulation
        if "strength" in entries and not self.strength:
            raise input_error("a background has no strength", "Give it a normfactor.")
        if simulation is not None:
            simulation = simulation.borrowing_from(lenders) if lenders else simulation
            formula = simulation.formula()
            if simulation.is_empty:
                return Written({}, fits=formula.fits)
            written = self._formula(formula, simulation)
            written.sample["modifiers"] += self._yield_error(written.fits)
        elif is_formula(self._source.get("source")):
            written = self._formula(
                stated_formula(self._source, self.observed.axes, bool(self.strength)), None
            )
        else:
            written = self._template(self._source)
        factors = dict.fromkeys(
            filter(None, [entries.get("strength", self.strength), entries.get("normfactor")])
        )
        modifiers = [modifier(factor, "normfactor") for factor in factors]
        further = items(entries.get("modifiers", []))
        if not all(isinstance(one.get("name"), str) for one in further):
            raise input_error("a modifier has no name", "Give each a 'name', as text.")
        modifiers += written.sample["modifiers"] + further
        sample = {"name": self.name, **written.sample, "modifiers": modifiers}
        return replace(written, sample=sample)

    def _template(self, keys: Json) -> Written:
        template = self._binned(keys)
        modifiers = gather(
            (f"variation {quote(key)}", partial(self._template_variation, key, given, keys))
            for key, given in self._variations.items()
        )
        for name, shifts in template.errors.items():
            up, down = (template.values + shifts).reshape(2, -1).tolist()
            modifiers.append(modifier(name, "histosys", {"hi_data": up, "lo_data": down}))
        chosen = self._entries.get("staterror", True)
        if chosen and template.variances.any():
            errors = np.sqrt(template.variances).ravel().tolist()
            modifiers.append(
                modifier(chosen if isinstance(chosen, str) else self.staterror, "staterror", errors)
            )
        elif self._entries.get("staterror"):
            raise _no_variances()
        origins = [
            [label, IGNORE if fate == "independent" and not chosen else fate]
            for label, fate in template.origins
        ]
        return Written(
            {"data": template.values.ravel().tolist(), "modifiers": modifiers},
            read={"errors": origins, "outside": template.outside},
        )

    def _binned(self, source: Any, **how: Any) -> Any:
        return replace(self.sources, adapt=self.observed.adapt).read(source, **how)

    def _template_variation(self, name: str, given: Json, nominal: Json) -> Json:
        """Numbers make a normsys; two sources, scaled as the nominal is, make a histosys."""
        if (effect := _effect_of_numbers(name, given)) is not None:
            if effect.position or effect.width:
                remedy = "Give shifted samples as up and down, or fit a shape with 'fit'."
                raise input_error("a template has no scale or resolution to vary", remedy)
            return _normsys(name, effect.rate or (1, 1))

        # Only the contents of a varied sample count.
        sources = replace(self.sources, rules={OTHERS: IGNORE}, is_scaled="scale" in nominal)
        binned = replace(self, sources=sources)._binned
        nominal = {key: value for key, value in nominal.items() if key != "errors"}

        def read(side: Any) -> list[float]:
            if self.sources.names_column(nominal.get("weights")):
                return binned(varied_source(nominal, side)).values.ravel().tolist()
            varied = binned(side, scale=nominal.get("scale", 1), per=nominal.get("per"))
            return varied.values.ravel().tolist()

        up, down = gather((key, partial(read, given[key])) for key in ("up", "down"))
        return modifier(name, "histosys", {"hi_data": up, "lo_data": down})

    def _formula(self, formula: FormulaSample, simulation: Simulation | None) -> Written:
        if self._entries.get("staterror") and simulation is None:
            raise _no_variances()
        shape, settings, modifiers = formula.shape, list(formula.settings), []
        for name, given in self._variations.items():
            with within(f"variation {quote(name)}"):
                effect = _effect_of_numbers(name, given)
                if effect is None:
                    if simulation is None:
                        remedy = "Give two factors, or a scale, a resolution or a rate."
                        raise input_error("a formula cannot vary by histograms", remedy)
                    effect = simulation.effect(name)
                shape = with_effect(shape, name, effect)
            if effect.rate:
                modifiers.append(_normsys(name, effect.rate))
            elif effect.position or effect.width:
                settings.append({"name": name, "inits": [0], "auxdata": [0], "sigmas": [1]})
        body = replace(formula, shape=shape).body()
        return Written(body | {"modifiers": modifiers}, settings, formula.fits)

    def _yield_error(self, fits: list[Json]) -> list[Json]:
        """Return the normsys for a fitted sample's statistical error, if it is to have one."""
        events = [fit["effective_events"] for fit in fits if fit["effective_events"]]
        error = max(min(events), 1) ** -0.5 if events else 0
        chosen = self._entries.get("staterror", error > _NOTABLE_ERROR)
        if not chosen:
            return []
        if not events:
            raise _no_variances()
        name = chosen if isinstance(chosen, str) else f"{self.staterror}_yield_{self.name}"
        return [_normsys(name, (1 / (1 + error), 1 + error))]


def _no_variances() -> Exception:
    remedy = "Give a histogram that stores them, or a column called 'error'."
    return input_error("a staterror is asked for, but the source has no variances", remedy)


def _has_samples(name: str, given: Json) -> bool:
    with within(f"variation {quote(name)}"):
        return _effect_of_numbers(name, given) is None


def _normsys(name: str, factors: tuple[float, float]) -> Json:
    return modifier(name, "normsys", {"hi": factors[1], "lo": factors[0]})


def _effect_of_numbers(name: str, given: Json) -> Effect | None:
    """Return the effect of a variation that is stated in numbers, or None if it has two sources."""
    parsers = dict.fromkeys(("scale", "resolution", "rate"), share)
    entries = parse_entries(given, parsers | {"up": _factor_or_source, "down": _factor_or_source})
    if entries and entries.keys() <= parsers.keys():
        return stated_effect(name, entries)
    factors = [isinstance(side, float) for side in entries.values()]
    if entries.keys() != {"up", "down"} or any(factors) != all(factors):
        remedy = "Give two factors, or two samples; or else only scale, resolution and rate."
        raise input_error("it needs 'up' and 'down'", remedy)
    return Effect(rate=(entries["down"], entries["up"])) if all(factors) else None


def _factor_or_source(value: Any) -> Any:
    try:
        factor = number(value)
    except ValueError:
        return value
    return positive(factor)
