"""CLs and its expected band from toys.

As in pyhf, each hypothesis is the fit to the data with the POI held there. One ensemble of toys
serves them all, at several values of the POI.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.hypotests import settings
from bernhf.infer.hypotests.asymptotics import BAND, MEDIAN, OBSERVED, UpperTest
from bernhf.infer.hypotests.toy_ensemble import Ensemble, all_outcomes, error_from_shifts
from bernhf.infer.toy_mc.settings import TIE
from bernhf.infer.toy_mc.tail import at_least, error_of_sum
from bernhf.infer.toy_mc.toy_run import ToySource

#: A probability is kept above this, so that it has a logarithm.
TINY = 1e-300


@dataclass(frozen=True)
class ToyCLs:
    """`cls` at one `value` of the POI: five expected, and then the observed, with its `clb`.

    Finite toys leave `errors` on each CLs at a given statistic. They also blur which statistic is,
    say, the median: `shifted`, (shifts, 6), has CLs again with the band's quantiles moved.
    """

    value: float
    cls: Floats
    clb: float
    errors: Floats
    shifted: Floats

    @property
    def total_errors(self) -> Floats:
        """The errors from both causes."""
        return np.hypot(self.errors, error_from_shifts(self.cls, self.shifted))


class _Truths(NamedTuple):
    """Where each hypothesis is among an ensemble's truths.

    At each value there is the signal as the data fit it, and as data with no signal would.
    """

    as_observed: range
    as_typical: range
    no_signal: int
    best_fit: int


class CLsToys:
    """Toys for CLs at some `values`, of which the first is that whose observed CLs matters most.

    Half the toys are drawn with no signal. The rest go mostly to the first value, and to the best
    fit, which for a deficit has a negative POI.
    """

    def __init__(self, test: UpperTest, values: Sequence[float], toys: int | None) -> None:
        self.test, self.values, profile, n = test, values, test.profile, len(values)
        profile.deviance(np.array(values))  # one batch is quicker than a fit at each
        as_observed = [profile.point(value) for value in values]
        as_typical = [_typical_signal(test, value) for value in values]
        null, best = profile.point(0.0), profile.fitter.valid_best_fit().values
        like_data = best
        if profile.fitted <= 0 and _is_deficit(test, values[0]):
            with suppress(ResultError):
                like_data = profile.bounded(-np.inf, np.inf).fitter.valid_best_fit().values
        sources = [ToySource(null, 0.5), ToySource(like_data, 0.15), ToySource(as_observed[0], 0.2)]
        sources += [ToySource(point, 0.15 / n) for point in as_typical]
        self._truths = _Truths(range(n), range(n, 2 * n), no_signal=2 * n, best_fit=2 * n + 1)
        points = np.array([*as_observed, *(source.point for source in sources)])
        exact = toys is None and all_outcomes(profile.fitter.model, points) is not None
        self.ensemble = Ensemble(
            profile,
            tested=_worth_fitting(test, values, exact),
            truths=[*as_observed, *as_typical, null, best],
            sources=sources,
            toys=toys,
            only_above_fit=True,
        )

    def points(self) -> list[ToyCLs]:
        """Return CLs at each value, in rising order, from the toys so far."""
        return sorted(map(self._cls, range(len(self.values))), key=lambda point: point.value)

    def precise(self, errors: Floats, wanted: Floats) -> bool:
        """Judge six errors: that of the observed number and, if toys are cheap, the median's."""
        fitter = self.test.profile.fitter
        pieces = (self.ensemble.size or 0) / fitter.model.batch_size(fitter.data)
        judged = [OBSERVED] if pieces > settings.PIECES_FOR_THE_MEDIAN else [MEDIAN, OBSERVED]
        return not (errors > wanted)[judged].any()

    def _statistics(self, value: float) -> tuple[Floats, float]:
        """Return each toy's statistic and the data's, from the nearest value that is fitted."""
        ensemble, profile = self.ensemble, self.test.profile
        nearest = int(np.abs(np.log(np.add(ensemble.tested, TINY)) - np.log(value + TINY)).argmin())
        held = ensemble.tested[nearest]
        q = _statistic(value, held, ensemble.fitted, ensemble.ratio[:, nearest])
        if profile.fitter.settings.asimov:  # expected counts are not whole: take the median toy
            return q, ensemble.median(q, self._truths.best_fit)
        return q, float(_statistic(value, held, profile.fitted, self.test.q(np.array([held]))[0]))

    def _cls(self, k: int) -> ToyCLs:
        ensemble, truths = self.ensemble, self._truths
        q, q_observed = self._statistics(self.values[k])
        columns = [truths.as_observed[k], truths.as_typical[k], truths.no_signal]
        as_observed, as_typical, background = np.exp(ensemble.log_weights[:, columns].T)
        tails = _Tails(q, background, 1 if ensemble.exact else settings.FEWEST_IN_TAIL)

        levels = ndtr(BAND)
        thresholds = np.append(tails.quantiles(levels), q_observed).clip(max=tails.reached)
        signals = [as_typical] * len(BAND) + [as_observed]
        cls, clb, errors, level_errors = np.empty((4, len(signals)))
        for i, (threshold, signal) in enumerate(zip(thresholds, signals, strict=True)):
            beyond = at_least(q, threshold)
            clb[i] = max(float(background @ beyond), TINY)
            cls[i] = 1 if beyond.all() else min(float(signal @ beyond) / clb[i], 1)
            terms = beyond * (signal - cls[i] * background) / clb[i]
            errors[i] = 0 if beyond.all() else error_of_sum(terms, ensemble.source)
        for i, (threshold, level) in enumerate(zip(thresholds, levels, strict=False)):
            # With ties, the level may lie at either end of a step of the distribution.
            sides = ~at_least(q, threshold), q <= threshold + TIE
            shares = [(side, background @ side / tails.total) for side in sides]
            below, share = min(shares, key=lambda pair: abs(pair[1] - level))
            level_errors[i] = (
                error_of_sum(background * (below - share), ensemble.source) / tails.total
            )

        moved = levels + np.outer(settings.SHIFTS, level_errors[:OBSERVED])
        shifted = np.maximum.accumulate(tails.cls(tails.quantiles(moved), as_typical), axis=1)
        for i in range(1, OBSERVED):  # the band rises, so a number may become its noisier neighbour
            if cls[i - 1] + errors[i - 1] > cls[i]:
                cls[i], errors[i] = cls[i - 1 : i + 1].max(), errors[i - 1 : i + 1].max()
        shifted = np.column_stack([shifted, np.full(len(shifted), cls[OBSERVED])])
        if ensemble.exact:
            shifted[:] = cls
        clb_observed = 1.0 if at_least(q, thresholds[OBSERVED]).all() else min(clb[OBSERVED], 1.0)
        return ToyCLs(self.values[k], cls, float(clb_observed), errors, shifted)


class _Tails:
    """The distribution of a statistic with no signal. `reached` is as far as it is measured."""

    def __init__(self, q: Floats, background: Floats, fewest: int) -> None:
        self._order = np.argsort(q, kind="stable")
        self._q, self._background = q[self._order], background[self._order]
        self._cumulative = self._background.cumsum()
        self.total = float(self._cumulative[-1])
        self.reached = float(self._q[self._background > 0][-fewest:][0])

    def quantiles(self, levels: Floats) -> Floats:
        places = np.searchsorted(self._cumulative, levels * self.total)
        return self._q[places.clip(max=len(self._q) - 1)]

    def cls(self, thresholds: Floats, signal: Floats) -> Floats:
        first = np.searchsorted(self._q, thresholds.clip(max=self.reached) - TIE)
        with_signal, without = (
            weights[::-1].cumsum()[::-1][first]
            for weights in (signal[self._order], self._background)
        )
        return np.where(first == 0, 1, (with_signal / without.clip(TINY)).clip(max=1))


def _typical_signal(test: UpperTest, value: float) -> Floats:
    """Return the hypothesis that data with no signal would test at a value.

    Fitted to those, a signal of free shape goes where it is hardest to see. The band must test
    that one, wherever the observed data would put it.
    """
    profile, expected = test.profile, test.asimov
    names = expected.fitter.model.parameters.names
    shape = {names[i]: float(expected.point(value)[i]) for i in expected.fitter.signal_shape()}
    held = profile.holding(shape) if shape else profile
    return held.point(value)


def _worth_fitting(test: UpperTest, values: Sequence[float], exact: bool) -> list[float]:
    """Return the values at which toys are fitted. The others order toys as the nearest does.

    That saves half of the held fits. It needs a signal that keeps its shape and is proportional to
    the POI. Exact sums are cheap, and are fitted at every value.
    """
    profile, model = test.profile, test.profile.fitter.model
    if exact or not (profile.regular and model.signal.proportional):
        return list(values)
    fitted: list[float] = []
    for value in [values[0], *sorted(values[1:])]:
        if all(max(value, other) > settings.SAME_STATISTIC * min(value, other) for other in fitted):
            fitted.append(value)
    return fitted


def _is_deficit(test: UpperTest, value: float) -> bool:
    q, q_asimov = test.at(value)
    return q > q_asimov and bool(
        ndtr(-(q - q_asimov) / (2 * q_asimov**0.5 + TINY)) < settings.DEFICIT
    )


def _statistic(value: float, held: float, fitted: Floats | float, ratio: Floats) -> Floats:
    """Return what orders datasets in a test of a value, given their ratio at the `held` one.

    If those are the same, it is q. Otherwise it goes on falling for fits between the two.
    """
    beyond = (value - np.clip(fitted, min(held, value), value)) / (value or 1)
    return np.where(fitted > min(held, value), 0, ratio) + beyond


def _far_from(alpha: float, point: ToyCLs) -> bool:
    """Say whether the observed CLs and the one-sigma band are clearly away from a level."""
    judged = [MEDIAN - 1, MEDIAN, MEDIAN + 1, OBSERVED]
    cls = point.cls[judged].clip(TINY)
    distance = np.abs(np.log(cls / alpha)) - settings.CLEAR_ERRORS * point.errors[judged] / cls
    return bool((distance > np.log(settings.CLEAR_FACTOR)).all())


def toy_cls(test: UpperTest, value: float, toys: int | None, alpha: float | None) -> CLsToys:
    """Return the toys of CLs at one value: `toys` with a signal, and as many without.

    Given the `alpha` below which a point is excluded, default toys stop early far from it.
    """
    drawn = CLsToys(test, [value], toys)
    if alpha is not None and toys is None:
        drawn.ensemble.grow(settings.PILOT_TOYS)
        if _far_from(alpha, drawn.points()[0]):
            return drawn

    def precise() -> bool:
        # ln CLs falls at least in proportion to the POI, and is -3 at a limit.
        (point,) = drawn.points()
        cls = point.cls.clip(TINY)
        wanted = settings.LIMIT_PRECISION * np.maximum(-np.log(cls), 3) * cls
        return drawn.precise(point.total_errors, wanted)

    drawn.ensemble.grow_until(precise, toys and 2 * toys)
    return drawn
