"""Signal absorption: the expected error and limit of each model, from its own Asimov data."""

from dataclasses import replace

from bernhf.errors import ResultError
from bernhf.infer.asymptotics import UpperTest, band_separations, poi_profile
from bernhf.results import plain
from bernhf.studies.context import Subject
from bernhf.studies.model_variants import Variant
from bernhf.studies.outcomes import AbsorptionResult, AbsorptionRow
from bernhf.studies.signal_hypotheses import OWN
from bernhf.studies.truth_models import Truth, poi_errors


def _row(subject: Subject, model: Variant, n_par: int, cl: float) -> AbsorptionRow:
    scene = Truth(subject, model, with_signal=False).scene()
    fitter = replace(scene.generator, data=scene.asimov, start=scene.point)
    anchors = subject.flat(scene.generator).anchors
    error = poi_errors(fitter, scene.point[None], anchors, scene.asimov)[0]
    limits, signal = UpperTest(poi_profile(fitter), "qtilde").limits(1 - cl)[:5], scene.point.copy()
    signal[fitter.free_index()] = limits[2]
    held, floor = (fitter.model.twice_nll(point, scene.asimov) for point in (signal, scene.point))
    absorbed = max(round(1 - band_separations(1 - cl)[2] ** 2 / (held - floor), 4), 0)
    return AbsorptionRow(model.name, n_par, *plain([error, absorbed, limits]))


def study_absorption(subject: Subject) -> AbsorptionResult:
    """Run the plan's absorption study."""
    section, poi, rows = subject.plan["absorption"], subject.require_poi(), []
    models, notes = subject.measurable(subject.models(section, near=False), OWN)
    for model in models:
        n_par = subject.n_par(subject.fitter(model, generated=True))
        try:
            rows.append(_row(subject, model, n_par, section["cl"]))
        except ResultError as error:
            if model == subject.reviewed:
                raise
            rows.append(AbsorptionRow(model.name, n_par, None, None, None))
            notes.append(f"No result at {model.name}: {error}.")
    return AbsorptionResult(
        poi, subject.reviewed.name, section["cl"], rows, notes + subject.notes()
    )
