"""The envelope study: the curve over all candidates, and its interval, significance and limit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bernhf import defaults
from bernhf.errors import InputError
from bernhf.infer.discovery.significance import SignificanceResult, profile_significance
from bernhf.infer.envelopes.envelope_profile import OUT_OF_REACH, Envelope
from bernhf.infer.hypotests.hypotest import LimitResult, profile_limit
from bernhf.infer.hypotests.intervals import IntervalResult, calibrated_interval
from bernhf.infer.minimization.datasets import require_unblinded
from bernhf.infer.options import Counts, Source
from bernhf.infer.profiling.profile import Interval
from bernhf.infer.profiling.scans import scan_grid
from bernhf.keywords import public
from bernhf.results import Cell, Result, Table, to_jsonable
from bernhf.studies.plan import EnvelopePlan, ModelsLike, Plan, Reviewed
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.runner import Inapplicable


@dataclass(frozen=True)
class EnvelopeModel:
    """One candidate. `n_par` counts its independent unconstrained parameters, less the POI.

    With several categories it is a combination, and those are listed that are lowest somewhere.

    `minimum` and `delta` are its penalised -2 ln L above the envelope's lowest point: at its own
    best fit `value`, and at each of the result's `values`. `delta` is None outside the domain,
    and throughout for a model that stays far above the envelope.
    """

    name: str
    n_par: int
    value: float
    minimum: float
    delta: list[float | None]


@dataclass(frozen=True, repr=False)
class EnvelopeResult(Result):
    """The envelope `delta` at each of `values` of the POI, and in `winners` the lowest model.

    `best` names the model at the lowest point. `significance` and `limit` are None unless the POI
    scales a signal.
    """

    poi: str
    penalty: float
    best: str
    cl: float
    interval: Interval
    limit_cl: float
    values: list[float]
    delta: list[float | None]
    winners: list[str | None]
    models: list[EnvelopeModel]
    notes: list[str]
    asymptotic_interval: Interval = field(repr=False)
    significance: SignificanceResult | None = field(repr=False)
    limit: LimitResult | None = field(repr=False)

    @property
    def p0(self) -> float | None:
        """The p-value of no signal."""
        return self.significance.p0 if self.significance else None

    @property
    def z(self) -> float | None:
        """The significance."""
        return self.significance.z if self.significance else None

    @property
    def observed_limit(self) -> float | None:
        """The upper limit at `limit_cl`."""
        return self.limit.observed if self.limit else None

    @property
    def expected_limit(self) -> list[float] | None:
        """The expected upper limits, from -2 to +2 sigma."""
        return self.limit.expected if self.limit else None

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints, with each result's method and its asymptotic value."""
        keys = ("p0", "z", "observed_limit", "expected_limit")
        method = {"interval": self.interval.method, "significance": None, "limit": None}
        asymptotic: dict[str, Any] = {"interval": self.asymptotic_interval, **dict.fromkeys(keys)}
        if self.significance and self.limit:
            method.update(significance=self.significance.method, limit=self.limit.method)
            discovery, limit = self.significance.asymptotic, self.limit.asymptotic
            asymptotic.update(
                p0=discovery.p0,
                z=discovery.z,
                observed_limit=limit.observed,
                expected_limit=limit.expected,
            )
        numbers = {key: getattr(self, key) for key in keys}
        return to_jsonable(
            {**super().to_dict(), **numbers, "method": method, "asymptotic": asymptotic}
        )

    def tables(self) -> list[Table]:
        """Describe the candidates, the interval, the significance and the limit."""
        rows: list[list[Cell]] = []
        for model in self.models:
            won = [x for x, by in zip(self.values, self.winners, strict=True) if by == model.name]
            span = (min(won), max(won)) if won else (None, None)
            mark = "best" if model.name == self.best else ""
            rows.append([model.name, model.n_par, model.value, model.minimum, *span, mark])
        columns = ["model", "n_par", f"fitted {self.poi}", "above the best", "lowest from", "to"]
        title = f"Envelope for {self.poi}, with a penalty of {self.penalty:g} per parameter"
        interval = IntervalResult.of(
            self.cl, {self.poi: self.interval}, {self.poi: self.asymptotic_interval}
        )
        parts = [part for part in (interval, self.significance, self.limit) if part]
        own = Table(title, [*columns, ""], rows, self.notes)
        return [own, *(table for part in parts for table in part.tables())]


def _tests(envelope: Envelope, cl: float, toys: int | None) -> dict[str, Any]:
    """Return the significance and the limits."""
    if not envelope.fitter.model.signal.proportional:
        return {"significance": None, "limit": None}
    return {
        "significance": profile_significance(envelope, toys),
        "limit": profile_limit(envelope, cl, "qtilde", toys),
    }


def study_envelope(context: StudyContext) -> EnvelopeResult:
    """Run the plan's discrete profiling."""
    section, poi = context.plan.envelope, context.require_poi(scaling=False)
    try:
        require_unblinded(context.base)
    except InputError as error:
        raise Inapplicable(*error.problems) from None
    envelope, notes = context.envelope()
    cl, toys, penalty = section.cl, section.toys, section.penalty
    grid = scan_grid(envelope, None, section.points)
    envelope.until_minimum_is_stable(partial(envelope.explore, grid))
    wilks = envelope.interval(cl)
    interval = calibrated_interval(envelope, wilks, cl, toys)
    tests = _tests(envelope, section.limit_cl, toys)
    # Last, since a choice in each category may have added combinations.
    curves = envelope.until_minimum_is_stable(partial(envelope.curves, grid, OUT_OF_REACH))
    if envelope.has_gaps(cl):
        notes.append("The region has gaps, and the interval spans them.")
    floors = envelope.floors
    curves = (curves - floors.min()).clip(0)
    models = [
        EnvelopeModel(
            name=name,
            n_par=round(envelope.penalties[k] / penalty)
            if penalty
            else context.n_par(profile.fitter),
            value=profile.fitted,
            minimum=float(floors[k] - floors.min()),
            delta=to_jsonable(curves[k]),
        )
        for k, (name, profile) in enumerate(zip(envelope.names, envelope.profiles, strict=True))
    ]
    return EnvelopeResult(
        poi=poi,
        penalty=section.penalty,
        best=envelope.best_name,
        cl=cl,
        interval=interval,
        asymptotic_interval=wilks,
        limit_cl=section.limit_cl,
        values=grid.tolist(),
        delta=to_jsonable(curves.min(axis=0)),
        winners=[envelope.names[c.argmin()] if np.isfinite(c.min()) else None for c in curves.T],
        models=models,
        notes=notes,
        **tests,
    )


@public
def envelope(
    model: Source,
    *,
    models: ModelsLike = None,
    alternatives: ModelsLike = None,
    families: bool = EnvelopePlan.families,
    penalty: float = EnvelopePlan.penalty,
    cl: float = EnvelopePlan.cl,
    limit_cl: float = EnvelopePlan.limit_cl,
    points: int = EnvelopePlan.points,
    toys: int | None = None,
    reviewed: Reviewed = Plan.reviewed,
    standard_errors: float = Plan.standard_errors,
    modifier: str | Sequence[str] | None = None,
    max_order: int = defaults.MAX_ORDER,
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
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: str | None = None,
) -> EnvelopeResult:
    """Profile the POI over several models.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    models
        The candidates of the envelope; by default every order up to `max_order`, and the families.
        Each is an order, a patch file, or a mapping with any of `name`, `order` and `patch`.
    alternatives
        Further candidates, such as patches with other shapes.
    families
        Whether the default candidates include the function families.
    penalty
        What each parameter adds to -2 ln L: 1, or 2 for AIC.
    cl
        The level of the interval.
    limit_cl
        The level of the limit.
    points
        The number of points on the curve.
    toys
        As for `limit`: by default they are drawn only where the formulae fail.

    Returns
    -------
    EnvelopeResult
        The curve, interval, significance and limit.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> [model.name for model in bernhf.envelope(workspace, models=[2, 3]).models]
    ['order 2', 'order 3']
    """
    return study_envelope(StudyContext.for_study("envelope", locals()))
