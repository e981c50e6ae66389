"""The spurious-signal test: fit signal and background to expected data that have no signal."""

from functools import partial

import numpy as np

from bernhf.arrays import Floats
from bernhf.results import plain
from bernhf.spec import Workspace
from bernhf.studies.context import Subject
from bernhf.studies.model_variants import Variant
from bernhf.studies.outcomes import SpuriousCurve, SpuriousModel, SpuriousResult
from bernhf.studies.plan import Plan
from bernhf.studies.signal_hypotheses import Signal, Signals
from bernhf.studies.truth_models import Scene, Truth, poi_errors
from bernhf.studies.verdicts import FAIL, NOT_TESTED, PASS, UNDECIDED

_MOST_SIGNALS = 41


def _fit(subject: Subject, model: Variant, scene: Scene, signal: Signal) -> Floats:
    """Return the fitted POI and its error, (2, hypotheses), with NaN where there are none."""
    own = subject.fitter(model, signal, True)
    fitter, flat, poi = scene.seen_by(own), subject.flat(own), own.free_index()
    start = fitter.start.copy()
    start[poi] = 0
    hold = {own.model.parameters.index(name): values for name, values in signal.held.items()}
    found = fitter.search(start, hold)
    error = poi_errors(fitter, found.values, flat.anchors, fitter.data)
    ok = found.converged & ~np.isnan(error) & (not flat.touches(poi))
    return np.where(ok, [found.values[:, poi], error], np.nan)


def _curve(subject: Subject, model: Variant, scene: Scene, signals: Signals) -> SpuriousCurve:
    tested = not scene.inside(model, scene.closest(subject.fitter(model, generated=True)))
    both = np.hstack([_fit(subject, model, scene, signal) for signal in signals.batched])
    return SpuriousCurve(model.name, scene.truth.name, tested, *plain(both))


def _judged(
    name: str, n_par: int, curves: list[SpuriousCurve], signals: list[str], section: Plan
) -> SpuriousModel:
    curves = [curve for curve in curves if curve.model == name and curve.tested]
    size = np.abs(np.array([curve.fitted for curve in curves], dtype=float))
    if (failed := int(np.isnan(size).sum())) == size.size:
        verdict = UNDECIDED if failed else NOT_TESTED
        return SpuriousModel(name, n_par, None, None, None, None, None, failed, verdict)
    ratios = size / np.array([curve.error for curve in curves], dtype=float)
    truth, signal = np.unravel_index(np.nanargmax(ratios), ratios.shape)
    largest, to_error = float(np.nanmax(size)), float(ratios[truth, signal])
    to_expected = largest / section["expected"]
    small = to_error < section["max_to_error"] or to_expected < section["max_to_expected"]
    verdict = FAIL if not small else UNDECIDED if failed else PASS
    where = signals[signal], curves[truth].truth
    return SpuriousModel(name, n_par, largest, to_error, to_expected, *where, failed, verdict)


def _with_term(
    workspace: Workspace, measurement: str, models: list[Variant], name: str, size: float
) -> Workspace:
    (model,) = (model for model in models if model.name == name)
    workspace = model.patched(workspace)
    for polynomial, order in model.orders.items():
        workspace = workspace.with_order(polynomial, order)
    return workspace.add_spurious_signal(size, measurement=measurement) if size else workspace


def study_spurious(subject: Subject) -> SpuriousResult:
    """Run the plan's spurious-signal test."""
    section = subject.plan["spurious"]
    signals = subject.signals(section, _MOST_SIGNALS)
    first = signals.batched[0]
    poi, truths = subject.require_poi(first), subject.truths(section)
    models, notes = subject.measurable(subject.models(section, near=True), first)
    scenes = [Truth(subject, truth).scene() for truth in truths]
    curves = [_curve(subject, model, scene, signals) for model in models for scene in scenes]
    sizes = {model.name: subject.n_par(subject.fitter(model, first, True)) for model in models}
    judged = {n: _judged(n, size, curves, signals.names, section) for n, size in sizes.items()}
    reviewed = judged[subject.reviewed.name]
    passing = sorted((n for n in sizes if judged[n].verdict == PASS), key=sizes.__getitem__)
    usable = [reviewed.name] * (reviewed.verdict == PASS)
    usable += [name for name in passing if sizes[name] > reviewed.n_par]
    return SpuriousResult(
        poi=poi,
        reviewed=reviewed.name,
        verdict=reviewed.verdict,
        lowest=next(iter(passing), None),
        adopted=next(iter(usable), None),
        max_to_error=section["max_to_error"],
        max_to_expected=section["max_to_expected"],
        expected=section["expected"],
        signals=signals.names,
        parameter=signals.parameter,
        values=signals.values,
        models=list(judged.values()),
        curves=curves,
        notes=notes + subject.notes(),
        with_term=partial(_with_term, subject.workspace, subject.base.model.measurement, models),
    )
