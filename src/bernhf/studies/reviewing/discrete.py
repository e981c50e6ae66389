"""Discrete profiling (arXiv:1408.6865): the choice of model as one more nuisance parameter.

    E(x) = min over models k of [ D_k(x) + penalty * n_k ]

D_k is model k's profile deviance, and n_k its number of independent unconstrained parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from scipy.special import chdtr, chdtri

from bernhf.arrays import Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.asymptotics import UpperTest, band_separations, log_tails
from bernhf.infer.fitter import Fitter
from bernhf.infer.profiles import Interval, profile_curve, profile_intervals
from bernhf.infer.rays import linear_response
from bernhf.infer.roots import crossings
from bernhf.studies.reviewing.subject import translated

T = TypeVar("T")

_GRID = 24  # steps on which a limit's outermost crossing is bracketed


@dataclass(frozen=True)
class Envelope:
    """Models with one dataset, and what each adds to its deviance."""

    names: list[str]
    fitters: list[Fitter]
    penalties: Floats

    @property
    def floors(self) -> Floats:
        """Each model's lowest penalised deviance."""
        return np.array([fitter.best.deviance for fitter in self.fitters]) + self.penalties

    @property
    def best(self) -> Fitter:
        """The model at the lowest point."""
        return self.fitters[self.floors.argmin()]

    def consistently(self, work: Callable[[], T]) -> T:
        """Run something that profiles, until every model's free fit stays where it is."""
        for fitter in self.fitters:
            work = partial(fitter.consistently, work)
        return work()

    def curves(self, parameter: str, values: Floats, margin: float = 0) -> Floats:
        """Return the penalised profiles, (models, values).

        A model whose floor is over `margin` above the envelope everywhere is left infinite.
        """
        floors, out = self.floors, np.full((len(self.fitters), len(values)), np.inf)
        for k in np.argsort(floors, kind="stable"):
            if floors[k] <= out.min(axis=0).max() + margin:
                index = self.fitters[k].free_index(parameter)
                out[k] = profile_curve(self.fitters[k], index, values) + self.penalties[k]
        return out

    def interval(self, parameter: str, cl: float) -> tuple[Interval, bool]:
        """Return the span of the values within a quantile of the lowest point, and if it has gaps.

        Those values are the union of each model's own interval, at the rise that is left to it.
        """

        def pieces() -> list[Interval]:
            left = chdtri(1, 1 - cl) + self.floors.min() - self.floors
            return [
                profile_intervals(fitter, [fitter.free_index(parameter)], chdtr(1, rise))[0]
                for fitter, rise in zip(self.fitters, left, strict=True)
                if rise > 1e-6
            ]

        found = self.consistently(pieces)
        found.sort(key=lambda one: -np.inf if one.lower is None else one.lower)
        tops = np.array([np.inf if one.upper is None else one.upper for one in found])
        starts = np.array([one.lower for one in found[1:]], dtype=float)
        low, high = found[0], found[tops.argmax()]
        value = float(self.best.best.values[self.best.free_index(parameter)])
        whole = Interval(value, low.lower, high.upper, low.lower_end, high.upper_end)
        return whole, bool((starts > np.maximum.accumulate(tops)[:-1]).any())


class EnvelopeTest(UpperTest):
    """The test for an upper limit, with the envelope in place of one model's profile.

    The Asimov data come from the best model, fitted with no signal. The model that is lowest at 0
    would not do: it is the one that best mimics any signal in the data. Their statistic is
    measured from the envelope at 0, where they were generated.
    """

    def __init__(self, envelope: Envelope, statistic: str) -> None:
        tests = [UpperTest(fitter, statistic) for fitter in envelope.fitters]
        self.envelope = replace(envelope, fitters=[test.fitter for test in tests])
        self.name = str(envelope.best.model.poi)
        at_zero = self.envelope.consistently(partial(self.envelope.curves, self.name, np.zeros(1)))
        self._null, own = float(at_zero.min()), tests[self.envelope.floors.argmin()]
        self.poi, self.tilde, self.fitter = own.poi, own.tilde, own.fitter

    @cached_property
    def _expected(self) -> tuple[Envelope, float]:
        """The envelope on the Asimov data, and its value at 0."""
        data, source = self.asimov.data, self.fitter.model
        fitters = [
            replace(one, data=translated(data, source, one.model), start=one.best.values)
            for one in self.envelope.fitters
        ]
        envelope = replace(self.envelope, fitters=fitters)
        return envelope, float(envelope.curves(self.name, np.zeros(1)).min())

    @property
    def fitted(self) -> float:
        """The POI at the lowest point."""
        best = self.envelope.best
        return float(best.best.values[best.model.poi_index()])

    @property
    def q0(self) -> float:
        """The discovery statistic."""
        return max(self._null - float(self.envelope.floors.min()), 0) if self.fitted > 0 else 0.0

    def _q(self, values: Floats) -> Floats:
        rise = self.envelope.curves(self.name, values).min(axis=0) - self.envelope.floors.min()
        return np.where(self.fitted > values, 0, rise.clip(0))

    def _q_asimov(self, values: Floats) -> Floats:
        envelope, origin = self._expected
        return (envelope.curves(self.name, values).min(axis=0) - origin).clip(0)

    def at(self, value: float) -> tuple[float, float]:
        """Return q on the data and on the Asimov data."""
        return float(self._q(np.array([value]))[0]), float(self._q_asimov(np.array([value]))[0])

    @np.errstate(all="ignore")
    def _excess(self, alpha: float, values: Floats) -> Floats:
        """Return (6, values): functions that rise through 0 at each limit."""
        q, q_asimov = self._q(values), self._q_asimov(values)
        log_cls = np.where(np.isinf(q + q_asimov), -np.inf, log_tails(q, q_asimov, self.tilde)[0])
        observed = np.sqrt((-2 * log_cls).clip(0)) - np.sqrt(-2 * np.log(alpha))
        return np.vstack([np.sqrt(q_asimov) - band_separations(alpha)[:, None], observed])

    def _reach(self, alpha: float) -> float:
        """Return a POI beyond which, by their errors, no model is near the envelope's limits."""
        rise, ends = band_separations(alpha).max() ** 2, []
        above = self.envelope.floors - self.envelope.floors.min()
        for fitter, left in zip(self.envelope.fitters, 1.5 * rise - above, strict=True):
            if left > 0:
                ((_, variance),) = linear_response(fitter, [[poi := fitter.model.poi_index()]])
                ends.append(max(fitter.best.values[poi], 0) + (left * variance[0, 0]) ** 0.5)
        return float(max(ends))

    def limits(self, alpha: float) -> Floats:
        """Return the highest POI at which CLs = alpha: five expected values, then the observed."""
        grid = np.linspace(0, self._reach(alpha), _GRID + 1)
        table = self._excess(alpha, grid)
        last = _GRID - (table[:, ::-1] < 0).argmax(axis=1)

        def excess(t: Floats, which: Ints) -> Floats:
            return self._excess(alpha, grid[last[which]] + t)[which, np.arange(len(which))]

        at_zero = table[np.arange(6), last]
        found = crossings(excess, at_zero, np.full(6, grid[1]), np.full(6, np.inf))
        if (found.at_end | found.at_edge).any():
            raise ResultError(f"the envelope's CLs stays above {alpha:.3g} for any {self.name}")
        return grid[last] + found.t
