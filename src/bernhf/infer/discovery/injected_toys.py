"""The far tail of a search's highest q0, from toys that each have a signal injected somewhere.

Over a sparse background q0 moves in steps of one event, which no smooth formula follows. So each
toy gets a signal about as significant as the data's excess, at a random one of the places that are
searched, and stands for a toy with no signal with the weight

    L(toy | no signal) / mean over the injections of L(toy | injection).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, xlog1py

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.toy_mc.toy_engine import TIE, ToyP, Work, too_many_failed
from bernhf.model import Model
from bernhf.model.data import stacked
from bernhf.model.model import translated
from bernhf.model.rates import LogLikelihoods
from bernhf.parallel import progress

#: With fewer background events than this under a signal, the steps of q0 matter.
_SPARSE = 5.0

#: Signals are sized for these multiples of q0 on a known background. A free one absorbs a part.
_MULTIPLES = (1.0, 2.0)

#: Beyond this q0 a step of one event is a small part of z, and the weights scatter widely.
_HIGHEST_Q0 = 15.0**2

#: A p-value with a larger relative error rests on too few toys to trust that error.
_LARGEST_ERROR = 0.3

_TOYS_AT_ONCE = 250
_STREAM = 2  # apart from a search's plain toys, and from its trial toys


class Injections(NamedTuple):
    """One model's parameters with no signal, and (injections, parameters) with one."""

    model: Model
    null: Floats
    points: Floats


class InjectedP(NamedTuple):
    """A p-value, with its relative error and the toys behind it."""

    log_p0: float
    relative_error: float
    toys: ToyP


def needs_injections(signals: Floats, backgrounds: Floats, q0: float) -> bool:
    """Say whether the background is sparse under any signal. Both are (places, bins)."""
    with np.errstate(all="ignore"):
        under = np.vecdot(signals, backgrounds) * signals.sum(axis=1) / np.vecdot(signals, signals)
    return bool((under < _SPARSE).any()) and TIE < q0 < _HIGHEST_Q0


def with_signals(
    points: Floats, poi: int, signals: Floats, backgrounds: Floats, q0: float
) -> Floats:
    """Return the points again with each strength to inject, but for those that have no signal.

    `signals` are the yields at each point for a POI of 1, (points, bins), as are `backgrounds`.
    """
    seen = signals.sum(axis=1) > 0
    signals, backgrounds = signals[seen], backgrounds[seen].clip(1e-100)
    injected = []
    for multiple in _MULTIPLES:
        low, high = np.log([[1e-3], [1e9]] / signals.sum(axis=1))  # from so few to so many events
        for _ in range(20):
            middle = (low + high) / 2
            added = np.exp(middle)[:, None] * signals
            expected_q0 = 2 * (xlog1py(backgrounds + added, added / backgrounds) - added).sum(1)
            low, high = np.where(expected_q0 < multiple * q0, [middle, high], [low, middle])
        injected.append(points[seen])
        injected[-1][:, poi] = np.exp(high)
    return np.vstack(injected)


def injected_p(
    fitter: Fitter, injections: Sequence[Injections], highest_q0: Work, q0: float, toys: int
) -> InjectedP | None:
    """Return the chance that no signal reaches q0, or None if these toys cannot tell.

    `highest_q0` gives "q0" and "converged" for toys of the fitter's model.
    """
    step = min(fitter.model.batch_size(fitter.data), _TOYS_AT_ONCE)
    batches = [(first, min(step, toys - first)) for first in range(0, toys, step)]
    ratios = [LogLikelihoods(own.model, np.vstack([own.null, own.points])) for own in injections]
    task = partial(_run_batch, fitter, injections, ratios, highest_q0)
    done = {}
    with progress("toys with a signal", toys) as advance:
        for index, arrays in fitter.settings.workers.run(task, batches):
            done[index] = arrays
            advance(batches[index][1])
    drawn = {key: np.concatenate([done[k][key] for k in sorted(done)]) for key in done[0]}
    converged = drawn["converged"]
    failed = int((~converged).sum())
    if failure := too_many_failed(failed, toys):
        raise ResultError(*failure)
    log_weights = drawn["log_weight"][converged & (drawn["q0"] >= q0 - TIE)]
    if not np.isfinite(log_weights).any():
        return None
    log_sum, kept = float(logsumexp(log_weights)), toys - failed
    error = max(float(np.exp(2 * (log_weights - log_sum)).sum()) - 1 / kept, 0) ** 0.5
    if error > _LARGEST_ERROR:
        return None
    log_p0 = min(log_sum - float(np.log(kept)), 0.0)
    p = float(np.exp(log_p0))
    counted = ToyP(
        p=p,
        lower=p * (1 - error),
        upper=min(p * (1 + error), 1.0),
        n=kept,
        above=len(log_weights),
        failed=failed,
    )
    return InjectedP(log_p0, error, counted)


def _run_batch(
    fitter: Fitter,
    injections: Sequence[Injections],
    log_likelihoods: Sequence[Callable[..., Floats]],
    highest_q0: Work,
    batch: tuple[int, int],
) -> dict[str, Any]:
    first, size = batch
    rng = np.random.default_rng([fitter.settings.seed, _STREAM, first])
    sources = [(own.model, point) for own in injections for point in own.points]
    parts = []
    chosen, numbers = np.unique(rng.integers(len(sources), size=size), return_counts=True)
    for k, number in zip(chosen.tolist(), numbers.tolist(), strict=True):
        model, point = sources[k]
        parts.append(translated(model.sample(point, number, rng, fitter.data), model, fitter.model))
    toys, log_ratios = stacked(parts), []
    for own, log_likelihood in zip(injections, log_likelihoods, strict=True):
        without, injected = np.hsplit(
            log_likelihood(translated(toys, fitter.model, own.model)), [1]
        )
        with np.errstate(invalid="ignore"):  # a toy that needs a signal has the weight 0
            log_ratios.append(np.where(np.isinf(without), np.inf, injected - without))
    log_weight = np.log(len(sources)) - logsumexp(np.hstack(log_ratios), axis=1)
    return {**highest_q0(toys), "log_weight": log_weight}
