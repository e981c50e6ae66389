"""Coverage of the whole procedure, beside that of a fixed order and of the envelope.

An interval holds the truth if -2 ln L, with the POI held there, is within the chi-square quantile
of its minimum. So a toy needs no end points: a free fit of each model, and a held fit of the few
that matter in it.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri

from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.fitter import Fitter, Solutions
from bernhf.infer.toy_engine import run_toys, too_many_failed
from bernhf.model import Data, Model
from bernhf.model.data import take
from bernhf.studies.context import Inapplicable, Subject, translated
from bernhf.studies.model_variants import Variant
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.nested_models import Family, Fits, Key
from bernhf.studies.order_selection.rules import Evidence, Rule, choose
from bernhf.studies.outcomes import CoverageCell, CoverageResult
from bernhf.studies.signal_hypotheses import OWN
from bernhf.studies.truth_models import Scene, Truth, injections
from bernhf.studies.verdicts import FAIL, NOT_TESTED, PASS, UNDECIDED, gravest

_STREAM = 1002
_FAILED, _UNSELECTED, _MISSED, _COVERED = range(4)


@dataclass(frozen=True)
class _Entrant:
    """A model. A member of the family has a `key`, and shares the family's fits."""

    name: str
    fitter: Fitter
    key: Key | None
    start: Floats
    penalty: float = 0


@dataclass(frozen=True)
class _Procedure:
    """All that is done to each toy."""

    source: Model
    injected: float
    rise: float
    family: Family | None
    rule: Rule
    margin: int
    fixed: _Entrant
    candidates: list[_Entrant]


class _Batch:
    """The fits to one batch of toys, each made once. `count` has the number made per toy."""

    def __init__(self, procedure: _Procedure, toys: Data) -> None:
        self.procedure, self.toys = procedure, toys
        self.count = np.zeros(toys.size, dtype=int)
        self._free: dict[str, Solutions] = {}
        self._held: dict[str, tuple[Bools, Floats]] = {}
        if (family := procedure.family) is not None:
            self.fits = Fits(family, translated(toys, procedure.source, family.base.model))

    def free(self, one: _Entrant) -> Solutions:
        if one.key is not None:
            return self.fits[one.key]
        if one.name not in self._free:
            own = translated(self.toys, self.procedure.source, one.fitter.model)
            self._free[one.name] = one.fitter.search(one.start, toys=own)
            self.count += 1
        return self._free[one.name]

    def held(self, one: _Entrant, wanted: Bools) -> Floats:
        """Return the deviance with the POI at its true value, for the toys that are wanted."""
        empty = np.zeros(self.toys.size, dtype=bool), np.full(self.toys.size, np.inf)
        done, deviance = self._held.setdefault(one.name, empty)
        if len(which := np.flatnonzero(wanted & ~done)):
            own = translated(take(self.toys, which), self.procedure.source, one.fitter.model)
            hold = {one.fitter.model.poi_index(): self.procedure.injected}
            found = one.fitter.search(self.free(one).values[which], hold, toys=own)
            done[which], deviance[which] = True, _deviance(found)
            self.count[which] += 1
        return np.where(wanted, deviance, np.inf)

    @np.errstate(invalid="ignore")
    def outcome(self, entrants: list[_Entrant], among: Bools | bool = True) -> tuple[Ints, Ints]:
        """Return what became of the interval of some models' envelope, and the best model."""
        free = np.array([_deviance(self.free(one)) + one.penalty for one in entrants])
        lowest = free.min(axis=0)
        near = (free <= lowest + self.procedure.rise) & np.isfinite(lowest) & among
        held = [self.held(one, own) + one.penalty for one, own in zip(entrants, near, strict=True)]
        rise = np.min(held, axis=0) - lowest
        inside = np.where(rise <= self.procedure.rise, _COVERED, _MISSED)
        return np.where(np.isnan(rise), _FAILED, inside), free.argmin(axis=0)

    def selected(self, family: Family) -> tuple[Ints, Any]:
        """Choose each toy's order by chi-square, add the margin, and judge the interval there."""
        evidence, outcome = (
            Evidence(self.fits, self.procedure.rule),
            np.full(self.toys.size, _FAILED),
        )
        margin = Margin(family, self.procedure.margin)
        members: dict[Key | None, list[int]] = {}
        for member in range(self.toys.size):
            try:
                key = choose(evidence, member)
            except ResultError:
                continue
            if key is not None:
                key = margin.used(key, self.fits, member).key
            members.setdefault(key, []).append(member)
        outcome[members.pop(None, [])] = _UNSELECTED
        names = np.full(self.toys.size, "", dtype=object)
        for key, which in members.items():
            assert key is not None
            fitter, among = family.fitter(key), np.isin(np.arange(self.toys.size), which)
            one = _Entrant(Variant.at(family.orders(key)).name, fitter, key, fitter.start)
            outcome[which], names[which] = self.outcome([one], among)[0][which], one.name
        return outcome, names


def _deviance(found: Solutions) -> Floats:
    """Return the deviance: infinite if the data are impossible, and NaN if the fit failed."""
    return np.where(found.converged | np.isinf(found.deviance), found.deviance, np.nan)


def _run_batch(procedure: _Procedure, toys: Data) -> dict[str, Any]:
    batch, out = _Batch(procedure, toys), {}
    if procedure.family is not None:
        out["selected"], out["selected model"] = batch.selected(procedure.family)
    for method, entrants in (("fixed", [procedure.fixed]), ("envelope", procedure.candidates)):
        if entrants:
            out[method], best = batch.outcome(entrants)
            out[f"{method} model"] = np.array([one.name for one in entrants], dtype=object)[best]
    return {**out, "fits": batch.count + (len(batch.fits.done) if procedure.family else 0)}


def _verdict(subject: Subject, covered: float, used: int) -> str:
    """Pass within toy error of nominal, if that error is small. Fail one standard error further."""
    section, z = subject.plan["coverage"], subject.plan["standard_errors"]
    error = (section["cl"] * (1 - section["cl"]) / used) ** 0.5
    shortfall = (section["cl"] - covered) / error
    if shortfall > z + 1:
        return FAIL
    return PASS if shortfall <= (z if z * error < section["resolution"] else -z) else UNDECIDED


def _cell(subject: Subject, scene: Scene, method: str, drawn: Any, tested: bool) -> CoverageCell:
    failed, unselected, missed, covered = np.bincount(drawn[method], minlength=4).tolist()
    chosen = dict(sorted(Counter(drawn[f"{method} model"][drawn[method] >= _MISSED]).items()))
    share, error, verdict = None, None, UNDECIDED
    if used := missed + covered:
        share = covered / used
        error = (share * (1 - share) / used) ** 0.5
        if not too_many_failed(failed, len(drawn[method])):
            verdict = _verdict(subject, share, used)
    place, verdict = (scene.truth.name, scene.injected, method), verdict if tested else NOT_TESTED
    return CoverageCell(*place, share, error, chosen, unselected, failed, verdict)


def _procedure(subject: Subject, scene: Scene, candidates: list[Variant]) -> _Procedure:
    plan = subject.plan
    family = subject.family(subject.stated, generated=True) if subject.names else None

    def entrant(model: Variant) -> _Entrant:
        fitter = subject.fitter(model, generated=True)
        penalty = plan["envelope"]["penalty"] * subject.n_par(fitter)
        if family is not None and not model.patch and tuple(model.orders) == family.names:
            name = Variant.at(model.orders).name
            return _Entrant(name, fitter, model.key, fitter.start, penalty)
        return _Entrant(model.name, fitter, None, scene.closest(fitter).values[0], penalty)

    return _Procedure(
        source=scene.generator.model,
        injected=scene.injected,
        rise=float(chdtri(1, 1 - plan["coverage"]["cl"])),
        family=family,
        rule=Rule(plan["selection"]["rule"], plan["selection"]["p_cut"]),
        margin=plan["selection"]["margin"],
        fixed=entrant(subject.reviewed),
        candidates=[entrant(model) for model in candidates] if len(candidates) > 1 else [],
    )


def study_coverage(subject: Subject) -> CoverageResult:
    """Run the plan's coverage study."""
    section, poi = subject.plan["coverage"], subject.require_poi()
    toys = subject.plan["coverage"]["toys"]
    truths = [Truth(subject, truth) for truth in subject.truths(section)]
    subject.measurable([subject.reviewed], OWN)
    candidates, notes = subject.measurable(subject.candidates(), OWN)
    if section["method"] == "selected" and not subject.names:
        section["method"] = "fixed"
    if section["method"] == "envelope" and len(candidates) < 2:
        raise Inapplicable("the envelope is to be judged, but it has only one model")
    values, cells, fits = injections(subject, section, truths[0], OWN), [], 0
    for t, truth in enumerate(truths):
        for i, value in enumerate(values):
            procedure = _procedure(subject, scene := truth.scene(OWN, value), candidates)
            inside = scene.inside(subject.reviewed, scene.closest(procedure.fixed.fitter))
            how = partial(_run_batch, procedure), [_STREAM, t, i], f"coverage: {scene.truth.name}"
            drawn = run_toys(scene.generator, scene.point, toys, *how)
            fits += int(drawn["fits"].sum())
            tested = {"selected": True, "fixed": not inside, "envelope": True}
            cells += [_cell(subject, scene, m, drawn, tested[m]) for m in tested if m in drawn]
    return CoverageResult(
        poi=poi,
        reviewed=subject.reviewed.name,
        method=section["method"],
        verdict=gravest(cell.verdict for cell in cells if cell.method == section["method"]),
        cl=section["cl"],
        toys=toys,
        seed=subject.plan["seed"],
        toy_fits=fits,
        cells=cells,
        notes=notes + subject.notes(),
    )
