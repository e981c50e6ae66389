"""The bias study: toys from each truth, fitted by each model."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from bernhf.arrays import Floats
from bernhf.infer.fitter import Fitter
from bernhf.infer.toy_engine import run_toys, too_many_failed
from bernhf.model import Data, Model
from bernhf.studies.context import Subject, translated
from bernhf.studies.model_variants import Variant
from bernhf.studies.outcomes import BiasCell, BiasResult, Linearity
from bernhf.studies.signal_hypotheses import Signal
from bernhf.studies.truth_models import Scene, Truth, injections, poi_errors
from bernhf.studies.verdicts import FAIL, NOT_TESTED, PASS, UNDECIDED, gravest

_MOST_SIGNALS = 5
_STREAM = 1001


class _Entrant(NamedTuple):
    """A model, the start of its fits, and the anchors of its flat directions."""

    fitter: Fitter
    start: Floats
    anchors: list[int]


def _fit_toys(source: Model, entrants: list[_Entrant], toys: Data) -> dict[str, Any]:
    """Return the POI and its error, (toys, models). The error is NaN where a toy failed."""
    values, errors = [], []
    for fitter, start, anchors in entrants:
        own = translated(toys, source, fitter.model)
        found = fitter.search(start, toys=own)
        values.append(found.values[:, fitter.model.poi_index()])
        error = poi_errors(fitter, found.values, anchors, own)
        errors.append(np.where(found.converged, error, np.nan))
    return {"values": np.column_stack(values), "errors": np.column_stack(errors)}


def _cell(
    subject: Subject,
    place: tuple[str, str, float, str],
    values: Floats,
    errors: Floats,
    tested: bool,
) -> BiasCell:
    ok = ~np.isnan(errors)
    values, failed = values[ok], int((~ok).sum())
    if len(values) < 2:
        verdict = UNDECIDED if tested else NOT_TESTED
        return BiasCell(*place, None, None, None, None, None, None, failed, verdict)
    pulls, root = (values - place[2]) / errors[ok], len(values) ** 0.5
    mean, width = float(pulls.mean()), float(pulls.std(ddof=1))
    excess = abs(mean) - subject.plan["bias"]["max_pull"]
    student = stdtrit(len(values) - 1, ndtr(subject.plan["standard_errors"]))
    clear = abs(excess) > student * width / root
    trusted = clear and width > 0 and not too_many_failed(failed, len(ok))
    verdict = (
        NOT_TESTED if not tested else UNDECIDED if not trusted else FAIL if excess > 0 else PASS
    )
    fit = float(values.mean()), float(values.std(ddof=1)) / root
    median = float(np.median(pulls))
    return BiasCell(*place, mean, width / root, median, width, *fit, failed, verdict)


def _row(
    subject: Subject, models: list[Variant], signal: Signal, scene: Scene, stream: list[int]
) -> Iterator[BiasCell]:
    """Fit every model to the same toys."""
    entrants, tested = [], []
    for model in models:
        closest = scene.closest(fitter := subject.fitter(model, signal, True))
        entrants.append(_Entrant(fitter, closest.values[0], subject.flat(fitter).anchors))
        tested.append(not scene.inside(model, closest))
    work, size = (
        partial(_fit_toys, scene.generator.model, entrants),
        subject.plan["bias"]["toys"],
    )
    place = signal.names[0], scene.truth.name, scene.injected
    drawn = run_toys(scene.generator, scene.point, size, work, stream, f"bias: {place[1]}")
    for k, model in enumerate(models):
        columns = drawn["values"][:, k], drawn["errors"][:, k]
        yield _cell(subject, (*place, model.name), *columns, tested[k])


def _linearity(cells: list[BiasCell]) -> Iterator[Linearity]:
    lines = defaultdict(list)
    for c in (cell for cell in cells if cell.mean_fit_error):
        lines[c.signal, c.truth, c.model].append((c.injected, c.mean_fit, c.mean_fit_error))
    for place, points in lines.items():
        if len(points) > 1:
            x, y, error = np.array(points, dtype=float).T
            (slope, offset), covariance = np.polyfit(x, y, 1, w=1 / error, cov="unscaled")
            errors = np.sqrt(np.diag(covariance)).tolist()
            yield Linearity(*place, float(slope), errors[0], float(offset), errors[1])


def _skew_notes(subject: Subject, cells: list[BiasCell]) -> list[str]:
    """Warn where even a model that contains the truth has pulls off centre."""
    z, most = subject.plan["standard_errors"], subject.plan["bias"]["max_pull"]
    closures = (c for c in cells if c.verdict == NOT_TESTED and c.mean_pull and c.mean_pull_error)
    pulls = [(c.mean_pull or 0, c.mean_pull_error or 0) for c in closures]
    if not (skewed := [mean for mean, error in pulls if abs(mean) - z * error > most]):
        return []
    return [
        f"A model that contains its truth has a mean pull of {max(skewed, key=abs):.2f}: pulls are "
        "skewed here, as at low counts, whatever the order. Compare with the coverage study."
    ]


def study_bias(subject: Subject) -> BiasResult:
    """Run the plan's bias study."""
    section, toys = subject.plan["bias"], subject.plan["bias"]["toys"]
    signals = subject.signals(section, _MOST_SIGNALS)
    poi = subject.require_poi(signals.each[0])
    truths = [Truth(subject, truth) for truth in subject.truths(section)]
    models, notes = subject.measurable(subject.models(section, True, 1), signals.each[0])
    cells: list[BiasCell] = []
    for s, signal in enumerate(signals.each):
        values = injections(subject, section, truths[0], signal)
        for t, truth in enumerate(truths):
            for i, value in enumerate(values):
                scene = truth.scene(signal, value)
                cells += _row(subject, models, signal, scene, [_STREAM, s, t, i])
    return BiasResult(
        poi=poi,
        reviewed=subject.reviewed.name,
        verdict=gravest(cell.verdict for cell in cells if cell.model == subject.reviewed.name),
        max_pull=section["max_pull"],
        toys=toys,
        seed=subject.plan["seed"],
        toy_fits=len(cells) * toys,
        signals=signals.names,
        truths=[truth.variant.name for truth in truths],
        models=[model.name for model in models],
        cells=cells,
        linearity=list(_linearity(cells)),
        notes=notes + _skew_notes(subject, cells) + subject.notes(),
    )
