"""A sample whose formula is fitted to simulation, or borrowed if it has too few events for that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import betainc

from bernhf.building.formula_samples import FormulaSample, Json, only_axis
from bernhf.building.histogram import Axis, EventList, Histogram
from bernhf.building.mass_points import MassModel, central_mass, fit_masses, mass_place, yield_at
from bernhf.building.options import comma_separated, filled, number, stated
from bernhf.building.peak_variations import Effect, measured_effect, rate_effect
from bernhf.building.simulation import FEWEST_EVENTS, PeakFit, Simulated, Size, size_inside
from bernhf.building.sources import Sources, varied_source
from bernhf.spec.problems import gather, input_error, within

#: The keys of a sample that ask for a fit to simulation.
FIT_KEYS = ("fit", "masses", "mass")
_MASS = "mass"  # the parameter's name, unless the recipe gives one
#: A sparse sample is not of the same peak if so few of its events lie within this many of the
#: lender's widths that a true sample would do so with less than this probability.
_NEAR_WIDTHS, _UNLIKE_P = 3, 1e-4
#: The sample of a higher mass may lie below that of a lower one by this many standard errors.
_CHANCE_SIGMAS = 5


def count_fits(sample: Any) -> int:
    """Return how many simulated samples are fitted and tested for one sample of a recipe."""
    if not isinstance(sample, Mapping) or not stated(sample).keys() & FIT_KEYS:
        return 0
    masses = sample.get("masses") or 1
    shifted = [v for v in (sample.get("variations") or {}).values() if v and "up" in v]
    return len(masses if isinstance(masses, Mapping) else comma_separated(masses)) + 2 * len(
        shifted
    )


@dataclass(frozen=True)
class Simulation:
    """The simulated samples of one process. `sources` leaves them in their own bins.

    `variations` are those that have two shifted samples. `n_fits` counts the whole build's fits.
    A sample that is too sparse to fit has the shape of its `lender`.
    """

    name: str
    keys: Json
    variations: Json
    sources: Sources
    axes: tuple[Axis, ...]
    n_fits: int
    lender: "Simulation | None" = None

    @cached_property
    def _masses(self) -> dict[float, tuple[str, Any]]:
        """Each mass in rising order, with its spelling and what is particular to its source."""
        given = self.keys.get("masses")
        if given is None:
            return {0.0: ("{mass}", None)}  # a mass that is not stated is 0
        if isinstance(given, Mapping):
            pairs = list(given.items())
        else:
            pairs = [(mass, None) for mass in comma_separated(given)]
        with within("masses"):
            masses = {number(mass): (str(mass).strip(), source) for mass, source in pairs}
            if not 0 < len(masses) == len(pairs):
                raise input_error("give each simulated mass once")
        return dict(sorted(masses.items()))

    @cached_property
    def _mass(self) -> float | str:
        """The mass's name, or its fixed value."""
        masses = list(self._masses)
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

    def _source_at(self, mass: float, variation: Any = None) -> Json:
        source = {key: value for key, value in self.keys.items() if key not in FIT_KEYS}
        label, particular = self._masses[mass]
        for changes in (particular, variation):
            source = source if changes is None else varied_source(source, changes)
        return filled(source, mass=label)

    def _at_each_mass(self, step: Any) -> dict[float, Any]:
        several = len(self._masses) > 1
        results = gather((mass_place(m, several), partial(step, m)) for m in self._masses)
        return dict(zip(self._masses, results, strict=True))

    @cached_property
    def _samples(self) -> dict[float, Histogram | EventList]:
        return self._at_each_mass(lambda mass: self.sources.read(self._source_at(mass)))

    @cached_property
    def _sizes(self) -> dict[float, Size]:
        span, samples = only_axis(self.axes), self._samples
        return self._at_each_mass(lambda mass: size_inside(samples[mass], span))

    @property
    def is_sparse(self) -> bool:
        """Whether some mass has too few events inside the range for a fit."""
        return any(size.events < FEWEST_EVENTS for size in self._sizes.values())

    @property
    def is_empty(self) -> bool:
        """Whether no mass has a yield inside the range."""
        return not any(size.total for size in self._sizes.values())

    def borrowing_from(self, others: Sequence["Simulation"]) -> "Simulation":
        """Take the shape of the largest of some samples that can be of the same peak, if any."""
        suitable = [
            other
            for other in others
            if list(other._masses) == list(self._masses) and self._is_like(other._model)
        ]
        centre = central_mass(self._masses)
        lender = max(suitable, key=lambda other: other._sizes[centre].total, default=None)
        return replace(self, lender=lender)

    def _is_like(self, model: MassModel) -> bool:
        """Test whether as many events lie near a model's peak as a sample of that peak has."""
        lo, hi = only_axis(self.axes)
        near = far = 0.0
        for mass, size in self._sizes.items():
            lower, median, upper = model.fits[mass].sample.quartiles
            reach = _NEAR_WIDTHS * (upper - lower) / 1.35  # a Gaussian's quartiles
            window = (max(lo, median - reach), min(hi, median + reach))
            share = min(size_inside(self._samples[mass], window).total / (size.total or 1), 1)
            events = min(size.events, FEWEST_EVENTS)
            near, far = near + share * events, far + (1 - share) * events
        # Even long tails hold no more than a tenth of a peak.
        return far < near or not far or betainc(far, near + 1, 0.1) > _UNLIKE_P

    @cached_property
    def _model(self) -> MassModel:
        if self.lender is not None:
            return self.lender._model
        sizes = self._sizes

        def counted(mass: float) -> Simulated:
            sizes[mass].require_enough()
            return Simulated.of(self._samples[mass], only_axis(self.axes), self.n_fits)

        samples = self._at_each_mass(counted)
        for (low, one), (high, other) in pairwise(samples.items()):
            rise = other.quartiles[1] - one.quartiles[1]
            # A median's standard error is about the distance of the quartiles over root n.
            error = np.hypot(*(np.ptp(s.quartiles) / s.effective_events**0.5 for s in (one, other)))
            if rise == 0 or rise < -_CHANCE_SIGMAS * error:
                cause = f"the sample for {high:g} does not lie above that for {low:g}"
                remedy = "Give each its own source, as with {mass} in the file's name."
                raise input_error(cause, remedy, "masses")
        return fit_masses(samples, self.keys.get("fit", "auto"))

    def formula(self) -> FormulaSample:
        """Fit the samples, and write the shape and the yield as functions of the mass."""
        masses, mass, model = list(self._masses), self._mass, self._model
        if self.lender is None:
            rows = [_described(m, fit) for m, fit in model.fits.items()]
        else:
            kind = None if self.is_empty else model.kind
            rows = [_borrowed(m, size, kind, self.lender.name) for m, size in self._sizes.items()]
        settings = []
        if isinstance(mass, str):
            bounds = {"bounds": [[masses[0], masses[-1]]]} if len(masses) > 1 else {}
            settings.append({"name": mass, "inits": [central_mass(masses)], **bounds})
        if len(masses) == 1 and mass != masses[0]:
            rows[0]["shifts_with"] = mass if isinstance(mass, str) else f"the mass, to {mass:g}"
        shape = model.shape(mass)
        total = yield_at({m: row["yield"] for m, row in zip(masses, rows, strict=True)}, mass)
        definitions = shape.definitions | total.definitions
        return FormulaSample(shape.values, total.values["yield"], settings, definitions, rows)

    def effect(self, name: str) -> Effect:
        """Measure a variation, at the simulated mass that its two samples are nearest to.

        A borrowed shape moves and widens as its lender's does, but has its own change of yield.
        """
        span, sides, fits = only_axis(self.axes), self.variations[name], self._model.fits

        def read(mass: float, count: Any) -> list[Any]:
            sources = {key: self._source_at(mass, sides[key]) for key in ("down", "up")}
            return gather(
                (key, partial(lambda source: count(self.sources.read(source), span), source))
                for key, source in sources.items()
            )

        def counted(sample: Histogram | EventList, span: tuple[float, float]) -> Simulated:
            # A shift may take an event or two out of a sample that is only just large enough.
            if (size := size_inside(sample, span)).events < FEWEST_EVENTS / 2:
                size.require_enough()
            return Simulated.of(sample, span, self.n_fits)

        centre = central_mass(fits)
        if self.lender is not None:
            return self._borrowed_effect(name, self.lender, read(centre, size_inside))
        shifted = read(centre, counted)
        middle = np.mean([sample.quartiles[1] for sample in shifted])
        nearest = min(fits, key=lambda m: abs(fits[m].sample.quartiles[1] - middle))
        if nearest != centre:
            shifted = read(nearest, counted)  # that mass may have its own scale factor
        return measured_effect(name, fits[nearest], *shifted)

    def _borrowed_effect(self, name: str, lender: "Simulation", shifted: list[Size]) -> Effect:
        effect = lender.effect(name) if name in lender.variations else Effect()
        nominal = self._sizes[central_mass(self._masses)].total
        if not (nominal and all(size.total for size in shifted)):
            return effect
        return replace(effect, rate=rate_effect(*(size.total / nominal for size in shifted)))


def _described(mass: float, fit: PeakFit) -> Json:
    return {
        "mass": mass or None,
        "type": fit.peak.kind,
        "effective_events": None if fit.sample.exact else fit.sample.effective_events,
        "yield": fit.total,
        "mean": fit.peak.mean,
        "sigma": fit.peak.sigma,
        "p_value": fit.p_value,
        "misfit": fit.misfit if fit.significant else None,
    }


def _borrowed(mass: float, size: Size, kind: str | None, lender: str) -> Json:
    return {
        "mass": mass or None,
        "type": kind,
        "effective_events": size.events if np.isfinite(size.events) else None,
        "yield": size.total,
        "borrowed_from": lender,
    }
