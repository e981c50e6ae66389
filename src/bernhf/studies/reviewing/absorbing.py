"""Signal absorption: the expected error and limit of each model, from its own Asimov data."""

from dataclasses import replace

import numpy as np

from bernhf.errors import ResultError
from bernhf.infer.asymptotics import UpperTest
from bernhf.results import plain
from bernhf.studies.outcomes import AbsorptionResult, AbsorptionRow
from bernhf.studies.reviewing.signals import OWN
from bernhf.studies.reviewing.subject import Subject
from bernhf.studies.reviewing.truths import Truth, poi_errors
from bernhf.studies.reviewing.variants import Variant


def _row(subject: Subject, model: Variant, n_par: int, cl: float) -> AbsorptionRow:
    scene = Truth(subject, model, with_signal=False).scene()
    fitter = replace(scene.generator, data=scene.asimov, start=scene.point)
    alone = replace(fitter, fixed=np.arange(len(scene.point)) != fitter.free_index())
    anchors = subject.flat(scene.generator).anchors
    error, least = (
        poi_errors(one, scene.point[None], anchors, scene.asimov)[0] for one in (fitter, alone)
    )
    limits = UpperTest(fitter, "qtilde").limits(1 - cl)[:5]
    absorbed = np.maximum(1 - (least / error) ** 2, 0)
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
