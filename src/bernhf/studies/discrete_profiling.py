"""The envelope study, and the interval and limit that have the choice of order inside them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.datasets import require_unblinded
from bernhf.infer.discovery import profile_significance
from bernhf.infer.envelope_profile import OUT_OF_REACH, Envelope
from bernhf.infer.fitter import Fitter
from bernhf.infer.hypotest import LimitResult, profile_limit
from bernhf.infer.intervals import IntervalResult, calibrated_interval, set_members
from bernhf.infer.options import Options, Source, check_fraction
from bernhf.infer.profile import FitProfile
from bernhf.infer.rays import require_measurable
from bernhf.infer.scans import scan_grid
from bernhf.results import plain
from bernhf.studies.context import Inapplicable, Subject, scales_signal
from bernhf.studies.outcomes import EnvelopeModel, EnvelopeResult
from bernhf.studies.plan import read_plan


def _envelope(subject: Subject, parameter: str) -> tuple[Envelope, list[str]]:
    """Fit the candidates. One under which the data are impossible is left out, with a note."""
    if len(candidates := subject.candidates()) < 2:
        cause = "an envelope needs several models, and there is one"
        raise Inapplicable(Problem("", cause, "Add a polynomial, or alternatives as patches."))
    if parameter == subject.base.model.poi:
        try:
            require_unblinded(subject.base)
        except InputError as error:
            raise Inapplicable(*error.problems) from None
    fitters: dict[str, Fitter] = {}
    notes = []
    for model in candidates:
        fitter = subject.fitter(model)
        if np.isinf(fitter.best.deviance):
            notes.append(f"Left out {model.name}, under which the data are impossible.")
            continue
        try:
            require_measurable(fitter, fitter.free_index(parameter))
        except ResultError as error:
            if len(fitters) < 2:  # then the fault is the model's, not that of a high order
                raise ResultError(f"the envelope cannot use {model.name}: {error}") from None
            notes.append(f"Left out {model.name}, in which the data cannot measure the parameter.")
            continue
        if not fitter.best.converged:
            why = fitter.failure(fitter.best.deviance, fitter.best.values)
            raise ResultError(f"the envelope cannot use {model.name}: {why}")
        fitters[model.name] = fitter
    if not fitters:
        raise ResultError(f"every model failed: {subject.base.failure(np.inf)}")
    sizes = np.array([subject.n_par(fitter) for fitter in fitters.values()])
    penalties = subject.plan["envelope"]["penalty"] * sizes
    profiles = [FitProfile(fitter, fitter.free_index(parameter)) for fitter in fitters.values()]
    envelope = Envelope(list(fitters), profiles, penalties)
    if sizes[envelope.floors.argmin()] == sizes.max() > sizes.min():
        notes.append("The largest model is the best: a still larger one may change the result.")
    return envelope, notes


def _tests(envelope: Envelope, cl: float, toys: int | None) -> dict[str, Any]:
    """Return the significance and the limits."""
    if not scales_signal(envelope.fitter):
        return {"significance": None, "limit": None}
    return {
        "significance": profile_significance(envelope, toys),
        "limit": profile_limit(envelope, cl, "qtilde", toys),
    }


def study_envelope(subject: Subject) -> EnvelopeResult:
    """Run the plan's discrete profiling."""
    section, poi = subject.plan["envelope"], subject.require_poi(scaling=False)
    envelope, notes = _envelope(subject, poi)
    cl, toys = section["cl"], section["toys"]
    grid = scan_grid(envelope, None, section["points"])
    curves = envelope.consistently(partial(envelope.curves, grid, OUT_OF_REACH))
    wilks = envelope.interval(cl)
    if envelope.has_gaps(cl):
        notes.append("The region has gaps, and the interval spans them.")
    floors = envelope.floors
    curves = (curves - floors.min()).clip(0)
    models = [
        EnvelopeModel(
            name=name,
            n_par=subject.n_par(profile.fitter),
            value=profile.fitted,
            minimum=float(floors[k] - floors.min()),
            delta=plain(curves[k]),
        )
        for k, (name, profile) in enumerate(zip(envelope.names, envelope.profiles, strict=True))
    ]
    return EnvelopeResult(
        poi=poi,
        penalty=section["penalty"],
        best=envelope.names[floors.argmin()],
        cl=cl,
        interval=calibrated_interval(envelope, wilks, cl, toys),
        asymptotic_interval=wilks,
        limit_cl=section["limit_cl"],
        values=grid.tolist(),
        delta=plain(curves.min(axis=0)),
        winners=[envelope.names[c.argmin()] if np.isfinite(c.min()) else None for c in curves.T],
        models=models,
        notes=notes,
        **_tests(envelope, section["limit_cl"], toys),
    )


def envelope_interval(
    model: Source,
    parameters: str | Sequence[str] | None,
    cl: float,
    toys: int | None,
    options: Options,
) -> IntervalResult:
    """Return intervals from the default envelope, within the workspace's own bounds."""
    check_fraction("cl", cl)
    subject = Subject(model, read_plan(None), options, unbounded=False)
    names = [parameters] if isinstance(parameters, str) else list(parameters or ())
    if coefficients := [name for name in names if name.partition("[")[0] in subject.names]:
        cause = "means something else at each order, so it has no envelope"
        raise InputError(*(Problem(f"parameter {name!r}", cause) for name in coefficients))
    base, intervals, asymptotic = subject.base, {}, {}
    members = [base.model.parameters.names[i] for name in names for i in set_members(base, name)]
    for name in members or [subject.require_poi(scaling=False)]:
        envelope, _ = _envelope(subject, name)
        asymptotic[name] = envelope.interval(cl)
        intervals[name] = calibrated_interval(envelope, asymptotic[name], cl, toys)
    return IntervalResult.of(cl, intervals, asymptotic)


def envelope_limit(
    model: Source, cl: float, test_stat: str, toys: int | None, options: Options
) -> LimitResult:
    """Return the CLs limits from the default envelope."""
    check_fraction("cl", cl)
    subject = Subject(model, read_plan(None), options, asimov_poi=0, unbounded=False)
    envelope, notes = _envelope(subject, subject.require_poi())
    found = profile_limit(envelope, cl, test_stat, toys)
    about = f"From the envelope of {'; '.join(envelope.names)}."
    return replace(found, notes=[about, *notes, *found.notes])
