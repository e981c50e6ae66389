"""Test statistics for an upper limit, and their large-sample distributions (arXiv:1007.1727)."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr, ndtri

from bernhf.arrays import Floats, Ints
from bernhf.errors import InputError, Problem, ResultError, suggest
from bernhf.infer.hypotests import settings
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.turning_points import require_steady_signal
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.profiling.rays import require_measurable
from bernhf.infer.profiling.root_finding import crossings
from bernhf.model.sample_yields import turning_parameters

#: The expected band, in pyhf's order: from the strongest exclusion to the weakest.
BAND = np.array([2.0, 1.0, 0.0, -1.0, -2.0])
#: A result has six numbers: the band, and then the observed one. These are their places.
MEDIAN, OBSERVED = 2, 5


def log_tails(q: Floats, q_asimov: Floats, tilde: bool) -> tuple[Floats, Floats]:
    """Return ln CLs and ln CLb. Far in the tails their ratio is taken analytically."""
    root, width = np.sqrt(q), np.sqrt(np.maximum(q_asimov, 1e-200))
    t = np.where((root > width) & tilde, (q - width**2) / (2 * width), root - width)
    far = np.maximum(t, 0)
    scaled = np.log(erfcx((far + width) / 2**0.5) / erfcx(far / 2**0.5)) - width * (far + width / 2)
    return np.where(t > 0, scaled, log_ndtr(-t - width) - log_ndtr(-t)), log_ndtr(-t)


def expected_cls(q_asimov: float) -> Floats:
    """Return CLs across the band."""
    return np.exp(log_ndtr(-BAND - q_asimov**0.5) - log_ndtr(-BAND))


def band_separations(alpha: float) -> Floats:
    """Return the sqrt(q) on Asimov data at which each expected CLs equals alpha."""
    return -ndtri(alpha * ndtr(-BAND)) - BAND


def poi_profile(fitter: Fitter) -> FitProfile:
    """Return the profile of the POI, as precise as tests need it."""
    poi = fitter.free_index()
    require_measurable(fitter, poi)
    require_steady_signal(fitter, poi)
    if fitter.tolerance != settings.TEST_TOLERANCE:  # a new fitter has to find its best fit anew
        fitter = replace(fitter, tolerance=settings.TEST_TOLERANCE)
    return FitProfile(fitter, poi)


class UpperTest:
    """qtilde or q, on the data and on the background-only Asimov data.

    qtilde holds the POI at or above 0, and q lets it go negative. Neither has an upper bound.
    """

    def __init__(self, profile: FitProfile, statistic: str) -> None:
        if statistic not in ("qtilde", "q"):
            remedy = suggest(statistic, ["qtilde", "q"])
            raise InputError(Problem("test statistic", f"{statistic!r} is unknown", remedy))
        self.statistic, self.tilde = statistic, statistic == "qtilde"
        model = profile.fitter.model
        self.poi = model.parameters.names[profile.index]
        stated = profile.fitter.lower[profile.index]
        lower = 0 if self.tilde else stated if stated < 0 else -np.inf
        self.profile = profile.bounded(lower, np.inf).at_best_forms()

    @cached_property
    def asimov(self) -> FitProfile:
        """The profile of the expected data with no signal."""
        return self.profile.asimov(0.0)

    def q(self, values: Floats) -> Floats:
        """Return the statistic on the data. It is 0 where the fitted POI is the larger."""
        profile, out = self.profile, np.zeros(len(values))
        if (above := values >= profile.fitted).any():
            out[above] = (profile.deviance(values[above]) - profile.minimum).clip(0)
        return out

    def q_asimov(self, values: Floats) -> Floats:
        """Return the statistic on the Asimov data, from 0, where they were generated."""
        origin, *held = self.asimov.deviance(np.append(0.0, values))
        return (np.array(held) - origin).clip(0)

    def at(self, value: float) -> tuple[float, float]:
        """Return q on the data and on the Asimov data."""
        self.profile.deviance(np.array([value, 0.0]))  # one batch is quicker than two fits
        q, q_asimov = (float(f(np.array([value]))[0]) for f in (self.q, self.q_asimov))
        if np.isinf(q + q_asimov):
            why = self.profile.fitter.failure(np.inf)
            raise ResultError(f"the fit with {self.poi} = {value:g} failed: {why}")
        return q, q_asimov

    def _excess(self, alpha: float, values: Floats, which: Ints) -> Floats:
        """Return functions that rise through 0 at the limits, `which` of the six."""
        q_asimov = self.q_asimov(values)
        out = np.sqrt(q_asimov) - np.append(band_separations(alpha), 0)[which]
        if (observed := which == OBSERVED).any():
            q, q_asimov = self.q(values[observed]), q_asimov[observed]
            with np.errstate(all="ignore"):
                log_cls = log_tails(q, q_asimov, self.tilde)[0]
            excess = np.sqrt((-2 * log_cls).clip(0)) - np.sqrt(-2 * np.log(alpha))
            out[observed] = np.where(np.isinf(q + q_asimov), np.inf, excess)
        return out

    def limits(self, alpha: float) -> Floats:
        """Return the highest POI at which CLs = alpha: five expected values, then the observed.

        Each stands alone. One that does not exist is infinite: CLs may level off above alpha, or a
        yield may turn negative first. It is an error only if none exists.
        """
        targets, sigma = band_separations(alpha), self.asimov.error
        parameters = self.profile.fitter.model.parameters
        if self.profile.index in turning_parameters(self.profile.fitter.model):
            # At a turning point the curvature vanishes, and says nothing of the distance.
            sigma = float(np.fmin(sigma, parameters.scale[self.profile.index]))
        origin, at_origin = np.zeros(6), -np.append(targets, np.sqrt(-2 * np.log(alpha)))
        # CLs may come back above alpha at another minimum, so each search starts past the last.
        highest = targets.max() ** 2
        minima = {*self.profile.local_minima(highest), *self.asimov.local_minima(highest)}
        if len(minima) > 2:
            for value in sorted(value for value in minima if value > 0):
                excess = self._excess(alpha, np.full(6, value), np.arange(6))
                origin[excess < 0], at_origin[excess < 0] = value, excess[excess < 0]
        guess = np.append(targets * sigma, max(self.profile.fitted, 0) + targets[MEDIAN] * sigma)
        roots = crossings(
            lambda t, which: self._excess(alpha, origin[which] + t, which),
            at_zero=at_origin,
            guess=np.maximum(guess - origin, 0.1 * sigma),
            reach=np.full(6, np.inf),
        )
        missing = roots.at_end | roots.at_edge
        if roots.at_end.all():
            raise ResultError(f"CLs stays above {alpha:.3g} however large {self.poi} is")
        if missing.all():
            where = (origin + roots.t)[roots.at_edge].min()
            raise ResultError(
                f"a yield turns negative at {self.poi} = {where:.5g}, before CLs is {alpha:.3g}"
            )
        return np.where(missing, np.inf, origin + roots.t)
