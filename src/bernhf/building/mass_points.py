"""A peak as a function of the mass, from its fits at one or more simulated masses.

Position and width are polynomials in the mass. The form (tails, fractions, ratios of widths) is the
same at all masses if that describes them: its parameters trade off against each other, so separate
fits of them scatter, and what lies between two such fits need not resemble either.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from bernhf.building.formulas import product
from bernhf.building.simulation import FORMS, Peak, PeakFit, Simulated, choose_peak, fit_peak
from bernhf.shapes.evaluation import Spline
from bernhf.spec.problems import within

_HIGHEST_DEGREE = 5  # above it, a polynomial swings between the points
_HIGHEST_FORM_DEGREE = 2
# A spline through yields that change by more than this factor between points may overshoot.
_STEEP = 1.5
_STEEP_SUBDIVISIONS = 8


@dataclass(frozen=True)
class Trend:
    """A polynomial in the distance from the central mass, or the exponential of one."""

    polynomial: Polynomial
    exponential: bool = False

    @classmethod
    def through(cls, x: Any, values: Any, degree: int, exponential: bool = False) -> "Trend":
        """Fit values at the distances `x`."""
        y = np.log(values) if exponential else values
        return cls(Polynomial.fit(x, y, degree).convert(), exponential)

    def __call__(self, x: float) -> float:
        value = self.polynomial(x)
        return float(np.exp(value) if self.exponential else value)

    def written(self, x: str) -> float | str:
        """Return a constant, or an expression in `x`."""
        if self.polynomial.degree() == 0:
            return self(0)
        first, *others = self.polynomial.coef.astype(float)
        text = f"{first:.9g}"
        for power, c in enumerate(others, 1):
            factor = "" if abs(c) == 1 else f"{abs(c):.9g} * "
            text += f" {'-' if c < 0 else '+'} {factor}{x}{f'**{power}' if power > 1 else ''}"
        return f"exp({text})" if self.exponential else text


@dataclass(frozen=True)
class MassModel:
    """A peak at any mass. `fits` compares it with the sample at each simulated one."""

    kind: str
    centre: float
    trends: Mapping[str, Trend]  # of `mean`, `sigma` and the form's keys
    fits: Mapping[float, PeakFit]

    def keys(self, mass: float | str) -> dict[str, float | str]:
        """Return the shape's keys, at a number or as expressions in a parameter."""
        if not isinstance(mass, str):
            found: dict[str, Any] = {k: f(mass - self.centre) for k, f in self.trends.items()}
        else:
            x = f"({mass} {'+' if self.centre < 0 else '-'} {abs(self.centre):.15g})"
            found = {key: trend.written(x) for key, trend in self.trends.items()}
        for key, facts in FORMS[self.kind].items():
            if facts.is_length:
                found[key] = product(found[key], found["sigma"])
        return found

    def total(self, mass: float | str) -> float | dict[str, Any]:
        """Return the yield: a number, or a table in a parameter."""
        masses, totals = np.array([(m, fit.total) for m, fit in self.fits.items()]).T
        if len(masses) == 1:
            return float(totals[0])
        if np.abs(np.diff(np.log(totals))).max() > np.log(_STEEP):
            from scipy.interpolate import PchipInterpolator

            log_total = PchipInterpolator(masses, np.log(totals))
            steps = [np.linspace(*pair, _STEEP_SUBDIVISIONS + 1) for pair in pairwise(masses)]
            masses = np.unique(steps)
            totals = np.exp(log_total(masses))
        if isinstance(mass, str):
            return {"of": mass, "at": masses.tolist(), "values": totals.tolist()}
        return float(Spline(masses, totals)(mass).value)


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
        trends = {"mean": Trend(Polynomial([peak.mean, 1]))}
        trends |= {k: Trend(Polynomial([v])) for k, v in {"sigma": peak.sigma, **peak.form}.items()}
        return MassModel(peak.kind, centre, trends, {centre: central})
    tried = []
    for model in _models(dict(sorted(samples.items())), centre, peak):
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


def _forms(
    samples: Mapping[float, Simulated], centre: float, peak: Peak
) -> Iterator[dict[str, Trend]]:
    """Yield ever more flexible trends for the keys of the form."""
    yield {key: Trend(Polynomial([value])) for key, value in peak.form.items()}
    if not peak.form:
        return
    x = np.array(list(samples)) - centre
    between = np.linspace(x[0], x[-1], 100)
    own = [fit_peak(sample, peak.kind, peak.form, True).peak.form for sample in samples.values()]
    for degree in range(min(_HIGHEST_FORM_DEGREE, len(x) - 1) + 1):
        trends = {}
        for key, facts in FORMS[peak.kind].items():
            is_fraction = facts.upper < 1
            values = [form[key] for form in own]
            trends[key] = Trend.through(x, values, degree, facts.lower > 0 and not is_fraction)
            if is_fraction and not all(0 < trends[key](at) < 1 for at in between):
                trends[key] = Trend.through(x, values, 0)
        yield trends


def _models(samples: Mapping[float, Simulated], centre: float, peak: Peak) -> Iterator[MassModel]:
    """Yield ever more flexible models. Up to three masses, the polynomials meet every fit."""
    x, kind = np.array(list(samples)) - centre, peak.kind
    for form in _forms(samples, centre, peak):
        forms = [{key: trend(at) for key, trend in form.items()} for at in x]
        pairs = list(zip(samples.values(), forms, strict=True))
        peaks = [fit_peak(sample, kind, held, False).peak for sample, held in pairs]
        for degree in range(min(2, len(x) - 1), min(_HIGHEST_DEGREE, len(x) - 1) + 1):
            mean = Trend.through(x, [one.mean for one in peaks], degree)
            sigma = Trend.through(x, [one.sigma for one in peaks], degree)
            fits = {
                mass: PeakFit(sample, Peak(kind, mean(at), abs(sigma(at)), held), 3)
                for mass, at, (sample, held) in zip(samples, x, pairs, strict=True)
            }
            yield MassModel(kind, centre, {"mean": mean, "sigma": sigma, **form}, fits)
