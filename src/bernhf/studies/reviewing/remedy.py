"""What to use in place of a model that does not pass: a higher order, or else a term."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bernhf.errors import InputError, ResultError
from bernhf.parallel import progress
from bernhf.spec import Workspace
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.order_selection.ladder import Fits
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.reviewing import settings
from bernhf.studies.reviewing.bias_study import BiasResult, study_bias
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.coverage_study import CoverageResult, study_coverage
from bernhf.studies.reviewing.spurious_signal import SpuriousResult, study_spurious
from bernhf.studies.reviewing.verdicts import Verdict

#: The studies that judge a model, as a review runs them. The cheapest come first.
TESTS: Mapping[str, Callable[[StudyContext], SpuriousResult | BiasResult | CoverageResult]] = {
    "spurious": study_spurious,
    "bias": partial(study_bias, first_toys=settings.FIRST_BIAS_TOYS_IN_REVIEW),
    "coverage": study_coverage,
}


@dataclass(frozen=True)
class Remedy:
    """A `model` that passes against the same truths.

    `term` is None if the order is enough. Otherwise it has the size of a spurious-signal term, in
    units of the POI, at each signal hypothesis.
    """

    model: str
    term: dict[str, float] | None = None

    def __str__(self) -> str:
        if self.term is None:
            return self.model
        return f"{self.model} with a spurious-signal term of up to {max(self.term.values()):.3g}"


def _objection(context: StudyContext) -> object | None:
    """Return the first study that the reviewed model does not pass."""
    for name, study in TESTS.items():
        if name not in context.plan.skip:
            result = study(context)
            if result.failures or result.verdict == Verdict.UNDECIDED:
                return result
    return None


def _higher_orders(context: StudyContext) -> Iterator[Variant]:
    """Yield the models above the reviewed one, as far as a margin could go."""
    if not context.names:
        return
    nested, key = context.nested_models(context.reviewed), context.reviewed.key
    step, fits = Margin(nested, 1, poi_held=context.hidden), Fits(context.blinded_models)
    beyond = 0
    while beyond < settings.REMEDY_REACH and (higher := step.used(key, fits).key) != key:
        key, model = higher, Variant.at(nested.orders(higher))
        beyond += not model.within(context.used)
        yield model


def _enlarged(sizes: list[float], spurious: SpuriousResult, bias: BiasResult) -> list[float]:
    """Widen a term to each bias that it left, at that signal hypothesis and at its neighbours."""
    needed = dict.fromkeys(bias.signals, 0.0)
    for cell in bias.cells:
        if cell.verdict in (Verdict.FAIL, Verdict.UNDECIDED):
            size = abs(cell.bias or 0) * (cell.poi_error or 0)
            needed[cell.signal] = max(needed[cell.signal], size)
    if not (spurious.values and bias.values):
        return [max(size, *needed.values()) for size in sizes]
    places, extra = np.array(sorted(zip(bias.values, needed.values(), strict=True))).T
    return list(np.maximum(sizes, np.interp(spurious.values, places, extra)))


def _term(context: StudyContext) -> tuple[Remedy, Workspace] | None:
    """Size a term by the largest fake at each signal hypothesis, and review the result."""
    spurious = study_spurious(context)
    sizes = spurious.sizes()
    for _ in range(1 + settings.TERM_ENLARGEMENTS):
        workspace = spurious.with_term(context.saved(), sizes)
        objection = _objection(context.of_workspace(workspace))
        if objection is None:
            term = dict(zip(spurious.signals, map(float, sizes), strict=True))
            return Remedy(context.reviewed.name, term), workspace
        if isinstance(objection, BiasResult):
            sizes = _enlarged(sizes, spurious, objection)
        elif isinstance(objection, CoverageResult):
            sizes = [settings.TERM_GROWTH * size for size in sizes]
        else:
            break
    return None


@progress("looking for a model that passes")
def find_remedy(context: StudyContext) -> tuple[Remedy, Workspace] | str:
    """Return the lowest higher order that passes or, failing that, a term; or why there is none.

    Each candidate is judged as a review of its saved workspace will judge it, on the same toys.
    """
    if context.stores_envelope:
        return "The envelope needs more flexible forms, or a lower penalty."
    plan = context.plan
    for study in ("spurious", "bias"):
        plan = plan.with_section(study, models=None)
    context = context.with_plan(replace(plan, coverage=replace(plan.coverage, compare=False)))
    for model in _higher_orders(context):
        candidate = context.judging(model)
        try:
            if _objection(candidate) is None:
                return Remedy(model.name), candidate.saved()
        except ResultError:  # this order cannot be fitted, and no higher one will be easier
            break
    # The margin is what keeps intervals honest, so a term does not replace it.
    carrier = context.used if context.reviewed.within(context.used) else context.reviewed
    try:
        return _term(context.judging(carrier)) or "No higher order passes, nor does a term."
    except (InputError, ResultError) as error:
        return f"No higher order passes, and no spurious-signal term can be added: {error}"
