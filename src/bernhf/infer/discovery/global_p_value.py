"""The global p-value: how often no signal gives so high a q0 anywhere in the range of a search.

Toys that search the whole range count that directly. Further out the tail follows a formula, and
the toys set its size at the highest level that they reach, which takes in low counts and any other
free parameter. Over a sparse background the tail is not smooth, and toys with an injected signal
measure it.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bernhf.infer.discovery import settings
from bernhf.infer.discovery.injected_toys import Injections, injected_tail
from bernhf.infer.toy_mc.settings import TIE
from bernhf.infer.toy_mc.tail import Tail
from bernhf.infer.toy_mc.toy_run import ToyRun, require_few_failed


class SearchRange(Protocol):
    """Where a search looks: the range of a free peak, or a list of points."""

    #: Whether `log_tail` needs no toys: events are many, and it counts every free parameter.
    formula_holds: bool

    def log_tail(self, q0: float) -> float:
        """Return ln of the chance that no signal exceeds q0 somewhere, by a formula."""

    def highest_q0(self, q0: float, toys: int) -> ToyRun:
        """Return so many toys with no signal, whose statistic is their highest q0 in the range."""

    def injections(self, q0: float) -> list[Injections]:
        """Return signals that would give about q0, or none unless the background is sparse."""


@dataclass(frozen=True)
class GlobalP:
    """A global p-value, as `log_p0`, with its `relative_error` from the finite `toys`.

    `log_asymptotic` is the value from the formula alone. If `extrapolated`, too few toys reached
    the data, and they set the size of the formula's tail.
    """

    log_p0: float
    log_asymptotic: float
    relative_error: float = 0.0
    toys: Tail | None = None
    extrapolated: bool = False

    @property
    def method(self) -> str:
        """How the p-value was found."""
        if self.toys is None:
            return "asymptotic"
        return "toys and upcrossings" if self.extrapolated else "toys"


def global_p(searched: SearchRange, q0: float, toys: int | None) -> GlobalP:
    """Return the p-value of the highest q0 in a range.

    With `toys=0` the formula alone is used, and with None as many toys as z needs.
    """
    asymptotic = searched.log_tail(q0)
    if toys is None:  # with no excess anywhere, there is none to calibrate
        toys = _default_toys(np.exp(asymptotic), searched.formula_holds) if q0 > TIE else 0
    if not toys:
        return GlobalP(asymptotic, asymptotic)
    run = searched.highest_q0(q0, toys)
    counted, statistics = run.tail(q0), run.drawn["statistic"]
    require_few_failed(counted.failed, toys)
    highest = np.sort(statistics[statistics > TIE])[-toys_in_reach(toys) :]
    if counted.above and counted.above >= len(highest):
        return GlobalP(counted.log_p, asymptotic, counted.relative_error, counted)
    if (injections := searched.injections(q0)) and (tail := injected_tail(run, injections, q0)):
        return GlobalP(tail.log_p, asymptotic, tail.relative_error, tail)
    if not len(highest):  # no toy has any excess, so they only cap the p-value
        return GlobalP(min(asymptotic, counted.log_p), asymptotic, 1.0, counted, extrapolated=True)
    reached = run.tail(highest[0])
    log_p = np.log(reached.above / reached.n) + asymptotic - searched.log_tail(highest[0])
    if counted.above:  # a tail that falls more slowly than the formula's shows in these
        log_p = max(log_p, np.log(counted.lower))
    return GlobalP(float(log_p), asymptotic, reached.above**-0.5, counted, extrapolated=True)


def _default_toys(p: float, formula_holds: bool) -> int:
    if formula_holds and p < settings.OUT_OF_REACH:
        return 0
    lowest, highest = settings.COUNTABLE
    return settings.MANY_TOYS if lowest < p < highest else settings.FEW_TOYS


def toys_in_reach(toys: int) -> int:
    """Return how many of so many toys must lie above a level, to measure its p-value."""
    return min(settings.IN_REACH, 1 + toys // 5)


def z_of(log_p: float) -> float:
    """Return the one-sided Gaussian equivalent of a p-value, and at least 0."""
    return max(-float(ndtri_exp(log_p)), 0.0)


def z_error(log_p: float, relative_error: float) -> float:
    """Return the error of z, given the relative error of its p-value."""
    return z_of(log_p) - z_of(min(log_p + float(np.log1p(relative_error)), 0))


def log_any_excess(log_excesses: float, z: float) -> float:
    """Return ln of the chance of an excess above z, at one place or among a mean number more."""
    if log_excesses < -20:  # two excesses at once are too rare to matter
        return float(np.logaddexp(log_ndtr(-z), log_excesses))
    return float(np.log(-np.expm1(log_ndtr(z) - np.exp(log_excesses))))
