"""The far tail of a search's highest q0, from toys that each have a signal injected somewhere.

Over a sparse background q0 moves in steps of one event, which no smooth formula follows. So each
toy gets a signal about as significant as the data's excess, at a random one of the places that are
searched, and stands for a toy with no signal with the weight

    L(toy | no signal) / mean over the injections of L(toy | injection).
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, xlog1py

from bernhf.arrays import Floats
from bernhf.infer.discovery import settings
from bernhf.infer.toy_mc.settings import TIE
from bernhf.infer.toy_mc.tail import Tail
from bernhf.infer.toy_mc.toy_run import Columns, ToyRun, ToySource, Work, require_few_failed
from bernhf.model import Data, Model
from bernhf.model.model import translated
from bernhf.model.rates import LogLikelihoods

_STREAM = [2, 0]  # apart from a search's plain toys, and from its trial toys


class Injections(NamedTuple):
    """One model's parameters with no signal, and (injections, parameters) with one."""

    model: Model
    null: Floats
    points: Floats


def needs_injections(signals: Floats, backgrounds: Floats, q0: float) -> bool:
    """Say whether the background is sparse under any signal. Both are (places, bins)."""
    with np.errstate(all="ignore"):
        under = np.vecdot(signals, backgrounds) * signals.sum(axis=1) / np.vecdot(signals, signals)
    return bool((under < settings.SPARSE).any()) and TIE < q0 < settings.HIGHEST_INJECTED_Z**2


def with_signals(
    model: Model, points: Floats, signals: Floats, backgrounds: Floats, q0: float
) -> Floats:
    """Return the points again with each strength to inject, but for those that have no signal.

    `signals` are the yields at each point for a POI of 1, (points, bins), as are `backgrounds`.
    """
    seen = signals.sum(axis=1) > 0
    signals, backgrounds = signals[seen], backgrounds[seen].clip(1e-100)
    injected, poi = [], model.poi_index()
    for multiple in settings.INJECTED_MULTIPLES:
        low, high = np.log([[1e-3], [1e9]] / signals.sum(axis=1))  # from so few to so many events
        for _ in range(20):
            middle = (low + high) / 2
            added = np.exp(middle)[:, None] * signals
            expected_q0 = 2 * (xlog1py(backgrounds + added, added / backgrounds) - added).sum(1)
            low, high = np.where(expected_q0 < multiple * q0, [middle, high], [low, middle])
        injected.append(points[seen])
        injected[-1][:, poi] = model.strengths[poi].value_for(np.exp(high))
    return np.vstack(injected)


def injected_tail(plain: ToyRun, injections: Sequence[Injections], q0: float) -> Tail | None:
    """Return the chance that no signal reaches q0, or None if these toys cannot tell.

    They are as many as the `plain` toys, and are searched in the same way.
    """
    sources = [ToySource(point, model=each.model) for each in injections for point in each.points]
    likelihoods = [
        (each.model, LogLikelihoods(each.model, np.vstack([each.null, each.points])))
        for each in injections
    ]
    work = partial(_weighted, plain.work, plain.fitter.model, likelihoods)
    run = ToyRun(plain.fitter, sources, work, stream=_STREAM, label="toys with a signal")
    run.grow(plain.size)
    tail = run.tail(q0)
    require_few_failed(tail.failed, run.size)
    return tail if tail.log_p > -np.inf and tail.relative_error <= settings.LARGEST_ERROR else None


def _weighted(
    search: Work, source: Model, likelihoods: Sequence[tuple[Model, LogLikelihoods]], toys: Data
) -> Columns:
    log_ratios = []
    for model, log_likelihoods in likelihoods:
        without, injected = np.hsplit(log_likelihoods(translated(toys, source, model)), [1])
        with np.errstate(invalid="ignore"):  # a toy that needs a signal has the weight 0
            log_ratios.append(np.where(np.isinf(without), np.inf, injected - without))
    each = np.hstack(log_ratios)
    return {**search(toys), "log_weight": np.log(each.shape[1]) - logsumexp(each, axis=1)}
