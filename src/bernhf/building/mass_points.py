"""A peak as a function of the mass, from its fits at one or more simulated masses.

Position and width are polynomials in the mass. The form (tails, fractions, ratios of widths) is the
same at all masses if that describes them: its parameters trade off against each other, so separate
fits of them scatter, and what lies between two such fits need not resemble either.

Nothing overshoots between two simulated masses: a polynomial that would swing there is replaced by
a monotone table through its values at those masses. The yield is always such a table, and it has no
value beyond them, so nothing is extrapolated either.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from bernhf.arrays import Floats
from bernhf.building.formulas import product
from bernhf.building.simulation import FORMS, Peak, PeakFit, Simulated, choose_peak, fit_peak
from bernhf.shapes.tables import Table
from bernhf.spec.problems import within

_HIGHEST_DEGREE, _HIGHEST_FORM_DEGREE = 5, 2
#: A polynomial may leave its neighbouring values by the first share of its scale, which is
#: rounding, and the monotone curve through them by the second.
_OVERSHOOT, _SWING = 1e-6, 0.02
#: Yields that change by more than this factor between two masses are interpolated in the logarithm.
_STEEP = 1.5


class Quantities(NamedTuple):
    """Numbers or expressions by key, and the tables that those expressions name."""

    values: dict[str, Any]
    definitions: dict[str, Any]


@dataclass(frozen=True)
class PolynomialTrend:
    """A polynomial in the distance from the central mass, or the exponential of one."""

    polynomial: Polynomial
    centre: float
    exponential: bool = False

    def __call__(self, mass: Any) -> Any:
        value = self.polynomial(mass - self.centre)
        return np.exp(value) if self.exponential else value

    def written(self, mass: str) -> float | str:
        """Return a constant, or an expression in the mass's parameter."""
        if self.polynomial.degree() == 0:
            return float(self(self.centre))
        x = f"({mass} {'+' if self.centre < 0 else '-'} {abs(self.centre):.15g})"
        first, *others = self.polynomial.coef.astype(float)
        text = f"{first:.9g}"
        for power, c in enumerate(others, 1):
            factor = "" if abs(c) == 1 else f"{abs(c):.9g} * "
            text += f" {'-' if c < 0 else '+'} {factor}{x}{f'**{power}' if power > 1 else ''}"
        return f"exp({text})" if self.exponential else text


@dataclass(frozen=True)
class MonotoneTrend:
    """A smooth curve through some values, which stays between each two neighbours."""

    masses: Floats
    values: Floats

    def __call__(self, mass: Any) -> Any:
        return Table([*self.masses], [*self.values], interpolation="monotone")(mass).value

    def written(self, mass: str) -> dict[str, Any]:
        """Return the workspace's table in the mass's parameter."""
        table = {"of": mass, "at": self.masses.tolist(), "values": self.values.tolist()}
        return table | {"interpolation": "monotone", "beyond": "refuse"}


Trend = PolynomialTrend | MonotoneTrend


def fit_trend(
    masses: Floats, values: Any, degree: int, *, scales: Any, weights: Any = None, log: bool = False
) -> Trend:
    """Fit a polynomial to some values, or to their `log`, unless it swings between the masses.

    A swing is measured in units of the `scales`, of which each mass has one.
    """
    centre, y = central_mass(masses), np.log(values) if log else values
    fitted = Polynomial.fit(masses - centre, y, degree, w=weights).convert()
    polynomial = PolynomialTrend(fitted, centre, log)
    monotone = MonotoneTrend(masses, polynomial(masses))
    between = np.linspace(masses[:-1], masses[1:], 33)  # (points, intervals)
    curve, scale = polynomial(between), np.interp(between, masses, np.abs(scales))
    overshoot = np.abs(curve - curve.clip(*np.sort(curve[[0, -1]], axis=0)))
    swing = np.abs(curve - monotone(between.ravel()).reshape(curve.shape))
    is_tame = (overshoot <= _OVERSHOOT * scale).all() and (swing <= _SWING * scale).all()
    return polynomial if is_tame else monotone


@dataclass(frozen=True)
class MassModel:
    """A peak at any mass. `fits` compares it with the sample at each simulated one."""

    kind: str
    trends: Mapping[str, Trend]  # of `mean`, `sigma` and the form's keys
    fits: Mapping[float, PeakFit]

    def shape(self, mass: float | str) -> Quantities:
        """Return the shape and its keys, at a number or as expressions in a parameter."""
        keys: dict[str, Any] = {"type": self.kind}
        tables = {}
        for key, trend in self.trends.items():
            keys[key] = trend.written(mass) if isinstance(mass, str) else float(trend(mass))
            if isinstance(keys[key], dict):  # by name, so that variations can multiply it
                tables[f"{key}_at_{mass}"], keys[key] = keys[key], f"{key}_at_{mass}"
        for key, facts in FORMS[self.kind].items():
            if facts.is_length:
                keys[key] = product(keys[key], keys["sigma"])
        return Quantities(keys, tables)


def yield_at(totals: Mapping[float, float], mass: float | str) -> Quantities:
    """Return the `yield` that has these totals at the simulated masses."""
    masses, values = np.array(sorted(totals.items())).T
    if len(masses) == 1:
        return Quantities({"yield": float(values[0])}, {})
    is_steep = values.all() and np.abs(np.diff(np.log(values))).max() > np.log(_STEEP)
    trend = MonotoneTrend(masses, np.log(values) if is_steep else values)
    if not isinstance(mass, str):
        return Quantities({"yield": float(np.exp(trend(mass)) if is_steep else trend(mass))}, {})
    if not is_steep:
        return Quantities({"yield": trend.written(mass)}, {})
    name = f"log_yield_at_{mass}"
    return Quantities({"yield": f"exp({name})"}, {name: trend.written(mass)})


def mass_place(mass: float, several: bool) -> str:
    return f"mass {mass:g}" if several else ""


def central_mass(masses: Any) -> float:
    return float(sorted(masses)[len(masses) // 2])


def fit_masses(samples: Mapping[float, Simulated], wanted: str) -> MassModel:
    """Choose a shape at the central mass, and carry it to the others. Refuse a bad fit at any."""
    centre, several = central_mass(samples), len(samples) > 1
    with within(mass_place(centre, several)):
        central = choose_peak(samples[centre], wanted)
    peak = central.peak
    if not several:
        trends = {"mean": PolynomialTrend(Polynomial([peak.mean, 1]), centre)}
        trends |= _constants({"sigma": peak.sigma, **peak.form})
        return MassModel(peak.kind, trends, {centre: central})
    tried = []
    for model in _models(dict(sorted(samples.items())), peak):
        if all(fit.good for fit in model.fits.values()):
            return model
        tried.append(model)
    best = min(tried, key=_badness)
    for mass, fit in sorted(best.fits.items(), key=lambda item: -item[1].misfit):
        with within(mass_place(mass, several)):
            fit.require_acceptable("Check this sample's mass, or fit another shape.")
    return best


def _badness(model: MassModel) -> tuple[bool, float]:
    fits = model.fits.values()
    return any(fit.bad for fit in fits), max(fit.misfit for fit in fits)


def _constants(values: Mapping[str, float]) -> dict[str, PolynomialTrend]:
    return {key: PolynomialTrend(Polynomial([value]), 0) for key, value in values.items()}


def _forms(samples: Mapping[float, Simulated], peak: Peak) -> Iterator[Mapping[str, Trend]]:
    """Yield ever more flexible trends for the keys of the form."""
    yield _constants(peak.form)
    if not peak.form:
        return
    masses = np.array(list(samples))
    forms = [fit_peak(sample, peak.kind, peak.form, True).peak.form for sample in samples.values()]
    for degree in range(min(_HIGHEST_FORM_DEGREE, len(masses) - 1) + 1):
        trends = {}
        for key, facts in FORMS[peak.kind].items():
            is_fraction = facts.upper < 1
            values = np.array([form[key] for form in forms])
            scales, log = np.maximum(np.abs(values), 1), facts.lower > 0 and not is_fraction
            trend = fit_trend(masses, values, degree, scales=scales, log=log)
            if is_fraction and not ((trend(masses) > 0) & (trend(masses) < 1)).all():
                trend = fit_trend(masses, values, 0, scales=scales)
            trends[key] = trend
        yield trends


def _models(samples: Mapping[float, Simulated], peak: Peak) -> Iterator[MassModel]:
    """Yield ever more flexible models. The last for each form meets the fit at every mass."""
    masses, kind = np.array(list(samples)), peak.kind
    events = np.array([sample.effective_events for sample in samples.values()])
    for form in _forms(samples, peak):
        forms = [{key: float(trend(mass)) for key, trend in form.items()} for mass in masses]
        pairs = list(zip(samples.values(), forms, strict=True))
        peaks = [fit_peak(sample, kind, held, False).peak for sample, held in pairs]
        means, sigmas = np.array([(one.mean, one.sigma) for one in peaks]).T
        # Both are measured to about sigma over the root of the number of events.
        weights = (np.sqrt(events) if np.isfinite(events).all() else 1) / sigmas
        for degree in range(min(2, len(masses) - 1), min(_HIGHEST_DEGREE + 2, len(masses))):
            mean, sigma = (
                fit_trend(masses, values, degree, scales=sigmas, weights=weights)
                if degree <= _HIGHEST_DEGREE
                else MonotoneTrend(masses, values)
                for values in (means, sigmas)
            )
            fits = {
                mass: PeakFit(
                    sample, Peak(kind, float(mean(mass)), abs(float(sigma(mass))), held), 3
                )
                for mass, (sample, held) in zip(samples, pairs, strict=True)
            }
            yield MassModel(kind, {"mean": mean, "sigma": sigma, **form}, fits)
