"""Each study on its own.

The keywords are the keys of the study's section of a review plan (schemas/review_plan.json), with
`reviewed`, `standard_errors`, the selection's `modifier`, `max_order`, `p_cut`, `rule` and
`margin`, and the options of every inference. A model or truth is an order, a patch file, or a
mapping with any of `name`, `order`, `patch` and `fitted`.
"""

from typing import Any, cast

from bernhf.infer.options import Options, Source
from bernhf.studies.bias_study import study_bias
from bernhf.studies.context import Subject
from bernhf.studies.coverage_study import study_coverage
from bernhf.studies.discrete_profiling import study_envelope
from bernhf.studies.outcomes import (
    AbsorptionResult,
    BiasResult,
    CoverageResult,
    EnvelopeResult,
    SpuriousResult,
)
from bernhf.studies.plan import read_plan
from bernhf.studies.signal_absorption import study_absorption
from bernhf.studies.spurious_signal import study_spurious


def _subject(study: str, workspace: Source, settings: dict[str, Any]) -> Subject:
    def taken(*keys: str) -> dict[str, Any]:
        return {key: settings.pop(key) for key in keys if key in settings}

    options = cast(Options, taken(*Options.__annotations__))
    plan = taken("reviewed", "standard_errors")
    plan["selection"] = taken("modifier", "max_order", "p_cut", "rule", "margin")
    if study == "coverage":
        plan["envelope"] = taken("models", "alternatives", "penalty")
    return Subject(workspace, read_plan({**plan, study: settings}), options)


def envelope(workspace: Source, **settings: Any) -> EnvelopeResult:
    """Profile the POI over several models: the curve, interval, significance and limit.

    models: the candidates; by default every order up to `max_order=6`.
    alternatives: further candidates, such as patches with other shapes.
    penalty=1: what each parameter adds to -2 ln L.
    cl=0.6827, limit_cl=0.95, points=61: of the interval, the limit and the curve.
    toys: as for `limit`; by default drawn only where the formulae fail.
    """
    return study_envelope(_subject("envelope", workspace, settings))


def spurious(workspace: Source, **settings: Any) -> SpuriousResult:
    """Fit signal and background to background-only templates, across signal hypotheses.

    models: by default every order up to two above the `reviewed` one, the selection's `used`.
    truths: the templates; by default the data fitted one and two orders above the reviewed one.
    signals: a patchset, `{"parameter": "mean", "values": [...]}` or "nominal"; by default a scan
        of the mean, if the signal is a formula that has one.
    max_to_error=0.2, max_to_expected=0.1, expected=1: a model passes if it meets either.
    """
    return study_spurious(_subject("spurious", workspace, settings))


def bias(workspace: Source, **settings: Any) -> BiasResult:
    """Fit each model to toys of each truth, at several injected signals, and average the pulls.

    models: by default the orders from one below the `reviewed` one to two above.
    truths, signals: as for `spurious`. A default scan has at most five points.
    injections: values of the POI; by default `injection_sigmas=(0, 2, 5)` expected errors.
    toys=2500, max_pull=0.14: per cell, and the largest mean pull that passes.
    """
    return study_bias(_subject("bias", workspace, settings))


def coverage(workspace: Source, **settings: Any) -> CoverageResult:
    """Measure the coverage with selection and margin in each toy, a fixed order, and profiled.

    truths: as for `spurious`. `models`, `alternatives` and `penalty` are the envelope's.
    injections: values of the POI; by default `injection_sigmas=(0, 2)` expected errors.
    toys=2500, cl=0.6827: per cell, and the level of the intervals.
    method="selected": the one that is judged; or "fixed" or "envelope".
    """
    return study_coverage(_subject("coverage", workspace, settings))


def absorption(workspace: Source, **settings: Any) -> AbsorptionResult:
    """Return each model's expected error and limit, from its own background-only Asimov data.

    models: by default every order up to `max_order=6`.
    cl=0.95: the level of the limits.
    """
    return study_absorption(_subject("absorption", workspace, settings))
