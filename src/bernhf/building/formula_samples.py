"""A sample that is a formula: one that is stated, or one that is fitted to simulation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bernhf.building import options
from bernhf.building.formulas import as_workspace_value, names_in, parse_formula, product, quantity
from bernhf.building.histogram import Axis
from bernhf.building.mass_points import MassModel, central_mass, fit_masses, mass_place
from bernhf.building.options import filled, items, number, parse_entries, positive, scale_factor
from bernhf.building.peak_variations import Effect, measured_effect
from bernhf.building.simulation import Simulated
from bernhf.building.sources import Sources, overridden
from bernhf.shapes import SHAPES
from bernhf.spec.problems import gather, input_error, quote, within

Json = dict[str, Any]

#: The keys of a sample that ask for a fit to simulation.
FIT_KEYS = ("fit", "masses", "mass")
_MASS = "mass"  # the parameter's name, unless the recipe gives one


@dataclass(frozen=True)
class FormulaSample:
    """A shape whose keys are numbers, expressions as text, or tables; and its yield.

    `settings` are defaults for its parameters. One from simulation has its `model`.
    """

    shape: Json
    total: Any
    settings: list[Json] = field(default_factory=list)
    model: MassModel | None = None

    def body(self) -> Json:
        """Return the sample's `shape` and `yield` as a workspace has them."""
        shape = {
            key: value if key in ("type", "expr") else as_workspace_value(value)
            for key, value in self.shape.items()
        }
        total = {"expr": self.total} if isinstance(self.total, str) else self.total
        return {"shape": shape, "yield": total}

    def fits(self) -> list[Json]:
        """Describe the fit to each simulated sample."""
        return [
            {
                "mass": mass or None,
                "type": fit.peak.kind,
                "effective_events": None if fit.sample.exact else fit.sample.effective_events,
                "yield": fit.total,
                "mean": fit.peak.mean,
                "sigma": fit.peak.sigma,
                "p_value": fit.p_value,
                "misfit": fit.misfit if fit.significant else None,
            }
            for mass, fit in (self.model.fits if self.model else {}).items()
        ]


def _only_axis(axes: tuple[Axis, ...]) -> tuple[float, float]:
    if len(axes) > 1:
        raise input_error("a formula needs data with one axis", "Give a histogram.")
    return float(axes[0].edges[0]), float(axes[0].edges[-1])


def stated_formula(keys: Json, axes: tuple[Axis, ...]) -> FormulaSample:
    """Read a formula. A peak whose position is a parameter starts in the middle of the axis."""
    if others := keys.keys() - {"source", "scale"}:
        raise input_error(f"a formula has no {quote(min(others))}", "Remove it.")
    source = keys["source"]
    is_free_form = isinstance(source, Mapping) and source["type"] == "formula"
    if is_free_form:  # the workspace's own checks judge its keys
        shape = parse_entries(source, {"yield": _total})
    else:
        shape = parse_formula(source, {"yield": _total})
    total, scale = shape.pop("yield", 1.0), positive(keys.get("scale", 1))
    if isinstance(total, Mapping):
        if total.keys() != {"of", "at", "values"}:
            raise input_error("a table has the keys 'of', 'at' and 'values'", "", "yield")
        total = {**total, "values": [scale * number(v) for v in items(total["values"])]}
    elif scale != 1:
        total = product(scale, total)
    lo, hi = _only_axis(axes)
    if is_free_form:
        return FormulaSample(shape, total)
    definition = SHAPES[shape["type"]]
    if missing := [key for key in definition.keys if key not in shape]:
        example = ",".join(f"{key}=..." for key in (*definition.keys, "yield"))
        raise input_error(
            f"the formula lacks {', '.join(missing)}", f"Write {shape['type']}:{example}"
        )
    peak = shape.get(definition.location or "")
    if isinstance(peak, float) and not lo <= peak <= hi:
        cause = f"the peak at {peak:g} is outside the range {lo:g}:{hi:g}"
        raise input_error(cause, "Check its unit, or give the tail as a histogram.")
    if isinstance(peak, str) and peak.isidentifier():
        # A width that grows with the mass goes with an axis that is logarithmic.
        relative = lo > 0 and any(peak in names_in(shape[key]) for key in definition.widths)
        start = float(np.sqrt(lo * hi)) if relative else (lo + hi) / 2
        return FormulaSample(shape, total, [{"name": peak, "inits": [start]}])
    return FormulaSample(shape, total)


def _total(value: Any) -> Any:
    total = quantity(value)
    return positive(value) if isinstance(total, float) else total


@dataclass(frozen=True)
class Simulation:
    """The simulated samples of one process. `sources` leaves them in their own bins."""

    keys: Json
    sources: Sources
    axes: tuple[Axis, ...]

    def _source_at(self, mass: float) -> Json:
        """Return the source of one mass. A mass that is not stated is 0."""
        source = {key: value for key, value in self.keys.items() if key not in FIT_KEYS}
        label, own = self._masses()[mass]
        return filled(source if own is None else varied_source(source, own), mass=label)

    def _masses(self) -> dict[float, tuple[str, Any]]:
        """Return each mass, with its spelling and what is particular to its source."""
        given = self.keys.get("masses")
        if given is None:
            return {0.0: ("{mass}", None)}
        if isinstance(given, Mapping):
            pairs = list(given.items())
        else:
            pairs = [(mass, None) for mass in options.comma_separated(given)]
        with within("masses"):
            masses = {number(mass): (str(mass).strip(), own) for mass, own in pairs}
            if not 0 < len(masses) == len(pairs):
                raise input_error("give each simulated mass once")
        return masses

    def _read(self, source: Json) -> Simulated:
        return Simulated.of(self.sources.read(source), _only_axis(self.axes))

    def fitted(self) -> FormulaSample:
        """Fit the samples, and write the shape as a function of the mass."""
        masses = sorted(self._masses())
        several, mass = len(masses) > 1, self._mass(masses)
        samples = gather(
            (mass_place(m, several), partial(self._read, self._source_at(m))) for m in masses
        )
        by_mass = dict(zip(masses, samples, strict=True))
        for (low, one), (high, other) in pairwise(by_mass.items()):
            if one.quartiles[1] >= other.quartiles[1]:
                cause = f"the sample for {high:g} does not lie above that for {low:g}"
                remedy = "Give each its own source, as with {mass} in the file's name."
                raise input_error(cause, remedy, "masses")
        model = fit_masses(by_mass, self.keys.get("fit", "auto"))
        settings = []
        if isinstance(mass, str):
            bounds = {"bounds": [[min(masses), max(masses)]]} if several else {}
            settings.append({"name": mass, "inits": [model.centre], **bounds})
        shape = {"type": model.kind, **model.keys(mass)}
        return FormulaSample(shape, model.total(mass), settings, model)

    def _mass(self, masses: list[float]) -> float | str:
        """Return the mass's name, or its fixed value."""
        given = self.keys.get("mass", _MASS if len(masses) > 1 else None)
        if given is None:
            return masses[0]
        if "masses" not in self.keys:
            remedy = "Say so with 'masses', as in masses: 125."
            raise input_error("the mass at which the sample was simulated is not stated", remedy)
        if isinstance(given, str) and given.isidentifier():
            return given
        with within("mass"):
            mass = number(given)
            if len(masses) > 1 and not min(masses) <= mass <= max(masses):
                cause = f"{mass:g} is outside the simulated {min(masses):g}:{max(masses):g}"
                raise input_error(cause, "Add a sample beyond it.")
        return mass

    def effect(self, name: str, sides: Json, model: MassModel) -> Effect:
        """Measure a variation, at the simulated mass that its two samples are nearest to."""

        def read(mass: float) -> list[Simulated]:
            nominal, label = self._source_at(mass), self._masses()[mass][0]
            sources = {key: filled(varied_source(nominal, sides[key]), mass=label) for key in sides}
            return gather((key, partial(self._read, sources[key])) for key in ("down", "up"))

        centre = central_mass(model.fits)
        shifted = read(centre)
        middle = np.mean([sample.quartiles[1] for sample in shifted])
        nearest = min(model.fits, key=lambda m: abs(model.fits[m].sample.quartiles[1] - middle))
        if len(model.fits) > 1 and nearest != centre:
            shifted = read(nearest)  # that mass may have its own scale factor
        return measured_effect(name, model.fits[nearest], *shifted)


def varied_source(nominal: Json, other: Any) -> Json:
    """Return a source that is like the nominal one, in all that `other` does not state.

    A scale factor of its own multiplies the nominal's.
    """
    if not isinstance(other, Mapping):
        other = {"events" if "events" in nominal else "source": other}
    scale = scale_factor(nominal.get("scale", 1)) * scale_factor(other.get("scale", 1))
    return overridden(nominal, other) | {"scale": scale}
