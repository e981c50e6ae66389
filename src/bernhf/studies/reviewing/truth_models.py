"""Truths: variants fitted to the data, from which expected data and toys are then generated."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.backends import Minima
from bernhf.errors import ResultError
from bernhf.infer.curvature.covariance import covariance_at
from bernhf.infer.minimization.datasets import blinded
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.toy_mc.toy_run import ToyRun, Work
from bernhf.model import Data
from bernhf.model.model import translated
from bernhf.spec.editing.spurious_signal import SPURIOUS_SIGNAL
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.plan import BiasPlan, CoveragePlan
from bernhf.studies.reviewing import settings
from bernhf.studies.reviewing.context import STORED_ENVELOPE, StudyContext
from bernhf.studies.signal_hypotheses import STATED_SIGNAL, SignalHypotheses, SignalHypothesis


@dataclass(frozen=True)
class InjectedTruth:
    """A truth with some signal injected: a `point` of the `generator`, which has every bin."""

    truth: Variant
    generator: Fitter
    point: Floats
    injected: float

    @cached_property
    def asimov(self) -> Data:
        """The expected data."""
        try:
            return self.generator.expected_data(self.point)
        except ResultError as error:
            where = f"truth {self.truth.name} with the POI at {self.injected:g}"
            raise ResultError(f"{where}: {error}") from None

    def seen_by(self, fitter: Fitter) -> Fitter:
        """Return a model's fitter for the expected data."""
        return replace(fitter, data=translated(self.asimov, self.generator.model, fitter.model))

    def closest(self, fitter: Fitter) -> Minima:
        """Fit a model to the expected data, with the POI at its true value."""
        hold = {} if fitter.model.poi is None else {fitter.model.poi_index(): self.injected}
        closest = self.seen_by(fitter).search(hold=hold)
        closest.values[~closest.converged] = fitter.start
        return closest

    def toys(self, work: Work, stream: Sequence[int], study: str) -> ToyRun:
        """Return a run of toys of this truth."""
        label = f"{study}: {self.truth.name}"
        return ToyRun(self.generator, self.point, work, stream=stream, label=label)

    def inside(self, model: Variant, closest: Minima) -> bool:
        """Say whether a model contains the truth, by its orders or by its `closest` fit."""
        if model.name == STORED_ENVELOPE:  # it may prefer a wrong form to the true one
            return False
        reached = closest.converged[0] and closest.deviance[0] < self._floor + settings.CONTAINS
        return self.truth.within(model) or bool(reached)

    @cached_property
    def _floor(self) -> float:
        """The truth's own deviance on its expected data."""
        model, data = self.generator.model, self.asimov
        return float(model.twice_nll(self.point, data) - model.deviance_offset(data)[0])


class Truth:
    """A variant's parameters, from its fit to the data.

    The POI floats in that fit, so that a real signal does not bend the background. It is held at
    0 if the signal is hidden, or if the background alone would otherwise be negative somewhere.
    Whatever else the masks hide is held at its start.
    """

    def __init__(self, context: StudyContext, variant: Variant, with_signal: bool = True) -> None:
        self._context, self.variant = context, variant
        self._values: dict[str, float] = {}
        if not variant.fitted:
            return
        if (key := (context.fitter(variant), with_signal)) not in context.truth_fits:
            self._fit_to_data(context.fitter(variant), with_signal)
            context.truth_fits[key] = self._values
        self._values = context.truth_fits[key]

    def _fit_to_data(self, fitter: Fitter, with_signal: bool) -> None:
        context = self._context
        if (term := fitter.model.parameters.positions.get(SPURIOUS_SIGNAL)) is not None:
            fitter = fitter.holding({term: 0})
        if fitter.model.signal.proportional and not fitter.fixed[poi := fitter.model.poi_index()]:
            floats = with_signal and not context.hidden and not context.flat(fitter).touches(poi)
            if floats and self._serves(fitter):
                return
            fitter = fitter.holding({poi: 0, **{i: fitter.start[i] for i in fitter.signal_shape()}})
        self._fit(fitter)

    def _fit(self, fitter: Fitter) -> None:
        try:
            values = blinded(fitter).valid_best_fit().values.tolist()
        except ResultError as error:
            raise ResultError(f"truth {self.variant.name}: {error}") from None
        self._values = dict(zip(fitter.model.parameters.names, values, strict=True))

    def _serves(self, fitter: Fitter) -> bool:
        try:
            self._fit(fitter)
            return self.inject().asimov.size == 1
        except ResultError:
            return False

    def template(self, signals: SignalHypotheses) -> InjectedTruth:
        """Return the truth with no signal, and with no other peak that moves when it is scanned."""
        injection = self.inject()
        model = injection.generator.model
        scanned = {model.parameters.positions.get(name) for name in signals.batched[0].held}
        moving = {f.sample.index for f in model.formulas if not scanned.isdisjoint(f.indices)}
        for index, strength in model.strengths.items():
            moves = all(sample.index in moving for sample in strength.samples)
            if moves and not injection.generator.fixed[index]:
                injection.point[index] = 0
        return injection

    def inject(
        self, signal: SignalHypothesis = STATED_SIGNAL, injected: float = 0
    ) -> InjectedTruth:
        """Return the truth with a signal. Parameters that the fit lacked are at their starts."""
        generator = self._context.fitter(self.variant, signal, True)
        starts = zip(generator.model.parameters.names, generator.start, strict=True)
        fitted = [self._values.get(name, start) for name, start in starts]
        point = np.where(generator.fixed, generator.start, fitted)
        if generator.model.poi is not None:
            point[generator.model.poi_index()] = injected
        return InjectedTruth(self.variant, generator, point, injected)


@np.errstate(invalid="ignore")
def poi_errors(fitter: Fitter, values: Floats, anchors: list[int], data: Data) -> Floats:
    """Return the POI's error at a batch of points, or NaN where the curvature gives none."""
    poi = fitter.model.poi_index()
    variance = covariance_at(fitter, values, anchors, data).column(poi)[:, poi]
    return np.where((variance > 0) & np.isfinite(variance), np.sqrt(variance), np.nan)


def expected_error(
    context: StudyContext, injection: InjectedTruth, signal: SignalHypothesis
) -> float:
    """Return the reviewed model's error on the POI in a truth's expected data, or NaN.

    An envelope has no one curvature, so the truth's own model stands in for it. Where the
    curvature gives no error, the distance to the upper end of the profile's interval does.
    """
    if context.stores_envelope:
        fitter, values = injection.generator, injection.point[None]
    else:
        fitter = context.fitter(context.reviewed, signal, True)
        values = injection.closest(fitter).values
    anchors, fitter = context.flat(fitter).anchors, injection.seen_by(fitter)
    if np.isnan(error := float(poi_errors(fitter, values, anchors, fitter.data)[0])):
        with suppress(ResultError):
            profile = FitProfile(replace(fitter, start=values[0]), fitter.free_index())
            interval = profile.interval(defaults.INTERVAL_CL)
            error = np.nan if interval.upper is None else interval.upper - interval.value
    return error if np.isfinite(error) else np.nan


def injections(
    context: StudyContext, section: BiasPlan | CoveragePlan, truth: Truth, signal: SignalHypothesis
) -> list[float]:
    """Return the values of the POI to inject: those stated, or multiples of its expected error."""
    values = section.injections
    if values is None:
        if np.isnan(error := expected_error(context, truth.inject(signal), signal)):
            raise ResultError(f"the POI has no expected error at {signal.names[0]}: use --inject")
        values = [float(f"{multiple * error:.3g}") for multiple in section.injection_sigmas]
    return list(dict.fromkeys(map(float, values)))


def term_size(context: StudyContext, signal: SignalHypothesis) -> float:
    """Return how much of one signal hypothesis the workspace's spurious-signal term can stand for.

    That is the term's projection on the signal, in units of the POI: nothing, if it lies elsewhere.
    """
    if SPURIOUS_SIGNAL not in context.base.model.parameters.positions:
        return 0
    fitter = context.fitter(context.reviewed, signal, True)
    term, poi = fitter.model.parameters.index(SPURIOUS_SIGNAL), fitter.model.poi_index()

    def yields(poi_value: float, term_value: float) -> Floats:
        point = fitter.start.copy()
        point[[poi, term]] = poi_value, term_value
        data = fitter.expected_data(point)
        return np.concatenate([data.counts[0], *(events.weight[0] for events in data.events)])

    background = yields(0, 0)
    unit, shift = yields(1, 0) - background, yields(0, 1) - background
    return float(abs(shift @ unit) / (unit @ unit))
