"""Signal absorption: the expected error and limit of each model, from its own Asimov data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bernhf import defaults
from bernhf.errors import ResultError
from bernhf.infer.hypotests.asymptotics import UpperTest, band_separations, poi_profile
from bernhf.infer.options import Counts, Source
from bernhf.keywords import public
from bernhf.parallel import Scheduler, progress
from bernhf.results import Cell, Result, Table, to_jsonable
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.plan import AbsorptionPlan, ModelsLike, Plan, Reviewed
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.truth_models import Truth, poi_errors
from bernhf.studies.reviewing.verdicts import rounded
from bernhf.studies.signal_hypotheses import STATED_SIGNAL


@dataclass(frozen=True)
class AbsorptionRow:
    """One model on its own background-only Asimov data. Values are None if it has no result.

    `expected_limit` runs from -2 to +2 sigma, with None where there is no limit. A signal at the
    median limit raises -2 ln L, and `absorbed` is the share of that rise which refitting the other
    parameters takes away.
    """

    model: str
    n_par: int
    error: float | None
    absorbed: float | None
    expected_limit: list[float | None] | None


@dataclass(frozen=True, repr=False)
class AbsorptionResult(Result):
    """What each model costs in sensitivity to the POI. The limits are at level `cl`."""

    poi: str
    reviewed: str
    cl: float
    rows: list[AbsorptionRow]
    notes: list[str]

    def tables(self) -> list[Table]:
        """Describe each model's expected error and median limit."""
        reviewed = next(row.error for row in self.rows if row.model == self.reviewed)
        rows: list[list[Cell]] = []
        for row in self.rows:
            ratio = row.error / reviewed if row.error and reviewed else None
            median = row.expected_limit[2] if row.expected_limit else None
            numbers = row.error, rounded(ratio), rounded(row.absorbed), median
            mark = "reviewed" if row.model == self.reviewed else ""
            rows.append([row.model, row.n_par, *numbers, mark])
        columns = ["model", "n_par", "error", "to reviewed", "absorbed"]
        limit = f"{100 * self.cl:.4g}% limit"
        title = f"Expected sensitivity to {self.poi}, from Asimov data with no signal"
        return [Table(title, [*columns, limit, ""], rows, self.notes)]


def _row(context: StudyContext, model: Variant, n_par: int, cl: float) -> AbsorptionRow:
    injection = Truth(context, model, with_signal=False).inject()
    fitter = replace(injection.generator, data=injection.asimov, start=injection.point)
    anchors = context.flat(injection.generator).anchors
    error = poi_errors(fitter, injection.point[None], anchors, injection.asimov)[0]
    limits = UpperTest(poi_profile(fitter), "qtilde").limits(1 - cl)[:5]
    if np.isinf(limits[2]):  # there is no median limit, and so no signal to absorb
        return AbsorptionRow(model.name, n_par, *to_jsonable([error, None, limits]))
    signal = injection.point.copy()
    signal[fitter.free_index()] = limits[2]
    held = fitter.model.twice_nll(signal, injection.asimov)
    floor = fitter.model.twice_nll(injection.point, injection.asimov)
    absorbed = max(round(1 - band_separations(1 - cl)[2] ** 2 / (held - floor), 4), 0)
    return AbsorptionRow(model.name, n_par, *to_jsonable([error, absorbed, limits]))


def study_absorption(context: StudyContext) -> AbsorptionResult:
    """Run the plan's absorption study."""
    section, poi, rows = context.plan.absorption, context.require_poi(), []
    models, notes = context.measurable(context.models(section), STATED_SIGNAL)
    for model in models:
        n_par = context.n_par(context.fitter(model, generated=True))
        try:
            rows.append(_row(context, model, n_par, section.cl))
        except ResultError as error:
            if model == context.reviewed:
                raise
            rows.append(AbsorptionRow(model.name, n_par, None, None, None))
            notes.append(f"No result at {model.name}: {error}.")
    return AbsorptionResult(poi, context.reviewed.name, section.cl, rows, notes + context.notes())


@public
def absorption(
    model: Source,
    *,
    models: ModelsLike = None,
    cl: float = AbsorptionPlan.cl,
    reviewed: Reviewed = Plan.reviewed,
    modifier: str | Sequence[str] | None = None,
    max_order: int | None = None,
    p_cut: float = defaults.P_CUT,
    rule: str = defaults.RULE,
    margin: int = defaults.MARGIN,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> AbsorptionResult:
    """Return each model's expected error and limit, from its own background-only Asimov data.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    models
        By default every order up to `max_order`.
        Each is an order, a patch file, or a mapping with any of `name`, `order` and `patch`.
    cl
        The level of the limits.

    Returns
    -------
    AbsorptionResult
        A row for each model.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> low, high = bernhf.absorption(workspace, reviewed=2, models=[2, 5]).rows
    >>> low.error < high.error
    True
    """
    arguments = dict(locals())
    with progress("absorption"):
        return study_absorption(StudyContext.for_study("absorption", arguments))
