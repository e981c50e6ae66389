"""The envelope study, and the interval and limit that have the choice of order inside them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.fitter import Fitter
from bernhf.infer.hypotheses import LimitResult
from bernhf.infer.options import Options, Source, check_fraction
from bernhf.infer.profiles import IntervalResult
from bernhf.infer.rays import require_measurable
from bernhf.results import plain
from bernhf.studies.outcomes import EnvelopeModel, EnvelopeResult
from bernhf.studies.reviewing.discrete import Envelope, EnvelopeTest
from bernhf.studies.reviewing.plan import read_plan
from bernhf.studies.reviewing.subject import Inapplicable, Subject, scales_signal

_THREE_SIGMA = 0.9973
_SHOWN = 25  # a model that stays this far above the envelope gets no curve


def _envelope(subject: Subject, parameters: Sequence[str]) -> tuple[Envelope, list[str]]:
    """Fit the candidates. One under which the data are impossible is left out, with a note."""
    if len(candidates := subject.candidates()) < 2:
        cause = "an envelope needs several models, and there is one"
        raise Inapplicable(Problem("", cause, "Add a polynomial, or alternatives as patches."))
    fitters: dict[str, Fitter] = {}
    notes = []
    for model in candidates:
        fitter = subject.fitter(model)
        if np.isinf(fitter.best.deviance):
            notes.append(f"Left out {model.name}, under which the data are impossible.")
            continue
        try:
            require_measurable(fitter, *map(fitter.free_index, parameters))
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
    envelope = Envelope(list(fitters), list(fitters.values()), penalties)
    if sizes[envelope.floors.argmin()] == sizes.max() > sizes.min():
        notes.append("The largest model is the best: a still larger one may change the result.")
    return envelope, notes


def _tests(envelope: Envelope, cl: float) -> dict[str, Any]:
    """Return the significance and the limits."""
    if not scales_signal(envelope.best):
        return dict.fromkeys(("p0", "z", "observed_limit", "expected_limit"))
    test = EnvelopeTest(envelope, "qtilde")
    *expected, observed = test.envelope.consistently(partial(test.limits, 1 - cl)).tolist()
    z = test.q0**0.5
    return {"p0": float(ndtr(-z)), "z": z, "observed_limit": observed, "expected_limit": expected}


def study_envelope(subject: Subject) -> EnvelopeResult:
    """Run the plan's discrete profiling."""
    section, poi = subject.plan["envelope"], subject.require_poi(scaling=False)
    envelope, notes = _envelope(subject, [poi])
    wide, _ = envelope.interval(poi, max(section["cl"], _THREE_SIGMA))
    size = max(abs(wide.value), 1)
    grid = np.linspace(
        wide.value - size if wide.lower is None else wide.lower,
        wide.value + size if wide.upper is None else wide.upper,
        section["points"],
    )
    curves = envelope.consistently(partial(envelope.curves, poi, grid, _SHOWN))
    interval, gaps = envelope.interval(poi, section["cl"])
    notes += ["The region has gaps, and the interval spans them."] * gaps
    notes += ["A mask hides most of the signal: try --asimov."] * subject.hidden
    if envelope.best.signal_shape():
        notes.append("The signal's shape floats, so p0 is local and too small. Fix it.")
    floors = envelope.floors
    curves = (curves - floors.min()).clip(0)
    models = [
        EnvelopeModel(
            name=name,
            n_par=subject.n_par(fitter),
            value=float(fitter.best.values[fitter.free_index()]),
            minimum=float(floors[k] - floors.min()),
            delta=plain(curves[k]),
        )
        for k, (name, fitter) in enumerate(zip(envelope.names, envelope.fitters, strict=True))
    ]
    return EnvelopeResult(
        poi=poi,
        penalty=section["penalty"],
        best=envelope.names[floors.argmin()],
        cl=section["cl"],
        interval=interval,
        limit_cl=section["limit_cl"],
        values=grid.tolist(),
        delta=plain(curves.min(axis=0)),
        winners=[envelope.names[c.argmin()] if np.isfinite(c.min()) else None for c in curves.T],
        models=models,
        notes=notes,
        **_tests(envelope, section["limit_cl"]),
    )


def envelope_interval(
    model: Source, parameters: str | Sequence[str] | None, cl: float, options: Options
) -> IntervalResult:
    """Return intervals from the default envelope, within the workspace's own bounds."""
    check_fraction("cl", cl)
    subject = Subject(model, read_plan(None), options, unbounded=False)
    names = [parameters] if isinstance(parameters, str) else list(parameters or ())
    if coefficients := [name for name in names if name.partition("[")[0] in subject.names]:
        cause = "means something else at each order, so it has no envelope"
        raise InputError(*(Problem(f"parameter {name!r}", cause) for name in coefficients))
    names = names or [subject.require_poi(scaling=False)]
    envelope, _ = _envelope(subject, names)
    return IntervalResult(cl, {name: envelope.interval(name, cl)[0] for name in names})


def envelope_limit(model: Source, cl: float, test_stat: str, options: Options) -> LimitResult:
    """Return the asymptotic CLs limits from the default envelope."""
    check_fraction("cl", cl)
    subject = Subject(model, read_plan(None), options, asimov_poi=0, unbounded=False)
    poi = subject.require_poi()
    envelope, notes = _envelope(subject, [poi])
    test = EnvelopeTest(envelope, test_stat)
    *expected, observed = test.envelope.consistently(partial(test.limits, 1 - cl)).tolist()
    about = f"From the envelope of {'; '.join(envelope.names)}."
    if max(observed, *expected) > (bound := envelope.best.upper[envelope.best.free_index()]):
        notes.append(f"This goes past the POI's stated upper bound of {bound:g}.")
    return LimitResult(observed, expected, poi, cl, test_stat, None, [about, *notes], test, [])
