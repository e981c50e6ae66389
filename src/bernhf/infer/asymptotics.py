"""Test statistics for an upper limit, and their large-sample distributions (arXiv:1007.1727)."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr, ndtri

from bernhf.arrays import Floats, Ints
from bernhf.errors import InputError, Problem, ResultError, suggest
from bernhf.infer.fitter import Best, Fitter
from bernhf.infer.rays import Rays, linear_response, require_measurable
from bernhf.infer.roots import crossings

#: The expected band, in pyhf's order: from the strongest exclusion to the weakest.
BAND = np.array([2.0, 1.0, 0.0, -1.0, -2.0])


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


class UpperTest:
    """qtilde or q, on the data and on the background-only Asimov data.

    qtilde holds the POI at or above 0, and q lets it go negative. Neither has an upper bound.
    """

    def __init__(self, fitter: Fitter, statistic: str) -> None:
        if statistic not in ("qtilde", "q"):
            remedy = suggest(statistic, ["qtilde", "q"])
            raise InputError(Problem("test statistic", f"{statistic!r} is unknown", remedy))
        self.poi, self.tilde = fitter.free_index(), statistic == "qtilde"
        require_measurable(fitter, self.poi)
        stated = fitter.lower[self.poi]
        lower = 0 if self.tilde else stated if stated < 0 else -np.inf
        self.fitter = replace(fitter.bounded(self.poi, lower, np.inf), tolerance=1e-14)

    @cached_property
    def _conditionals(self) -> dict[float, tuple[Floats, float]]:
        return {}

    def conditional(self, value: float) -> tuple[Floats, float]:
        """Return the fit to the data with the POI at a value, and its deviance."""
        wanted = [one for one in {value: None, 0.0: None} if one not in self._conditionals]
        if wanted:  # every test needs the fit with no signal too, and a batch is quicker
            found = self.fitter.profile({self.poi: wanted})
            self._conditionals.update(
                zip(wanted, zip(found.values, found.deviance.tolist(), strict=True), strict=True)
            )
        if np.isinf(self._conditionals[value][1]):
            why = self.fitter.failure(np.inf)
            raise ResultError(f"the fit with {self.fitter.model.poi} = {value:g} failed: {why}")
        return self._conditionals[value]

    @property
    def background(self) -> Floats:
        """The fit to the data with no signal."""
        return self.conditional(0)[0]

    @cached_property
    def asimov(self) -> Fitter:
        """The fitter of the expected data with no signal, which starts at its minimum."""
        data = self.fitter.expected_data(self.background)
        asimov = replace(self.fitter, data=data, start=self.background)
        asimov.best = Best.of(asimov.solve(warm=True))
        return asimov

    def statistic(self, fitter: Fitter, values: Floats, deviance: Floats) -> Floats:
        """Return q from constrained deviances. It is 0 where the fitted POI is the larger."""
        best = fitter.trusted()
        return np.where(best.values[self.poi] > values, 0, (deviance - best.deviance).clip(0))

    def at(self, value: float) -> tuple[float, float]:
        """Return q on the data and on the Asimov data."""
        (held, deviance), asimov, values = self.conditional(value), self.asimov, np.array([value])
        deviances = deviance, asimov.profile({self.poi: value}, held).deviance[0]
        if np.isinf(deviances[1]):
            raise ResultError(f"the Asimov fit at {value:g} failed: {asimov.failure(np.inf)}")
        pairs = zip((self.fitter, asimov), deviances, strict=True)
        q, q_asimov = (float(self.statistic(f, values, np.array([d]))[0]) for f, d in pairs)
        return q, q_asimov

    def _rays(self, fitter: Fitter, count: int) -> tuple[Rays, float]:
        """Return rays on which t is the POI itself, and the POI's error."""
        ((follow, variance),) = linear_response(fitter, [[self.poi]])
        origin = fitter.best.values - fitter.best.values[self.poi] * follow[0]
        origin[self.poi], follow[0, self.poi] = 0, 1
        held = np.full((count, 1), self.poi)
        return Rays(fitter, held, follow.repeat(count, axis=0), origin), variance[0, 0] ** 0.5

    def limits(self, alpha: float) -> Floats:
        """Return the POI where CLs = alpha: five expected values, then the observed one."""
        asimov, targets = self.asimov, band_separations(alpha)
        (expected, sigma), (observed, _) = self._rays(asimov, 6), self._rays(self.fitter, 1)

        def excess(values: Floats, which: Ints) -> Floats:
            q_asimov = self.statistic(asimov, values, expected.deviance(values, which))
            out = np.sqrt(q_asimov) - np.append(targets, 0)[which]
            if which[-1] == 5:
                mu = values[-1:]
                q = self.statistic(self.fitter, mu, observed.deviance(mu, np.array([0])))
                if np.isinf(q[0] + q_asimov[-1]):
                    out[-1] = np.inf
                else:
                    log_cls = log_tails(q, q_asimov[-1:], self.tilde)[0][0]
                    out[-1] = np.sqrt(max(-2 * log_cls, 0)) - np.sqrt(-2 * np.log(alpha))
            return out

        fitted = max(self.fitter.best.values[self.poi], 0)
        guess = np.append(targets * sigma, fitted + targets[2] * sigma)
        at_zero = -np.append(targets, np.sqrt(-2 * np.log(alpha)))
        found = crossings(excess, at_zero, guess, np.full(6, np.inf))
        name = self.fitter.model.poi
        if found.at_end.any():
            raise ResultError(f"CLs stays above {alpha:.3g} however large {name} is")
        if found.at_edge.any():
            where = found.t[found.at_edge].min()
            raise ResultError(
                f"a yield turns negative at {name} = {where:.5g}, before CLs is {alpha:.3g}"
            )
        return found.t
