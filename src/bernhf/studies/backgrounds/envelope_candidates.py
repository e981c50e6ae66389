"""The envelope's candidates, fitted and put together as a `Profile`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.envelopes.category_choices import Candidate, Choice, Choices
from bernhf.infer.envelopes.category_envelope import CategoryEnvelope
from bernhf.infer.envelopes.envelope_profile import Envelope
from bernhf.infer.estimation.identifiability import flatness, generic_point
from bernhf.infer.hypotests.intervals import IntervalResult, calibrated_interval, set_members
from bernhf.infer.minimization.datasets import require_unblinded
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import check_fraction
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.profiling.rays import require_measurable
from bernhf.studies.backgrounds.function_families import (
    CategoryFamilies,
    category_families,
    left_out,
)
from bernhf.studies.backgrounds.model_variants import Variant as Continuum
from bernhf.studies.categories import Category, find_categories
from bernhf.studies.plan import EnvelopePlan, SelectionPlan
from bernhf.studies.runner import Inapplicable


class Candidates(NamedTuple):
    """The `continua` of each category of some `polynomials`, and `notes` on those left out."""

    polynomials: Sequence[str]
    continua: list[list[Continuum]]
    notes: list[str]

    @classmethod
    def of(cls, categories: Sequence[CategoryFamilies], families: bool = True) -> "Candidates":
        """Return the polynomial's orders and, with `families`, the functions that fit the data."""
        polynomials = [name for one in categories for name in one.category.polynomials]
        if not families:
            return cls(polynomials, [one.orders() for one in categories], [])
        return cls(polynomials, [one.candidates() for one in categories], left_out(categories))


def default_candidates(fitter: Fitter) -> Candidates:
    """Select the default candidates on a fitter's data."""
    polynomials = list(fitter.model.workspace.polynomials)
    return Candidates.of(category_families(fitter, polynomials, SelectionPlan()))


def parameter_count(fitter: Fitter) -> int:
    """Count the independent unconstrained parameters, less a POI that scales a signal."""
    model, rank = fitter.model, flatness(fitter, generic_point(fitter, fitter.start)).rank
    return rank - bool(model.signal.samples and not fitter.fixed[model.poi_index()])


def _obstacle(fitter: Fitter, parameter: str) -> str:
    """Say why a model can be no candidate, or return nothing. A fit that fails is an error."""
    if parameter not in fitter.model.parameters.positions:
        return f"which has no parameter {parameter}"
    if np.isinf(fitter.best.deviance):
        return "under which the data are impossible"
    try:
        require_measurable(fitter, fitter.free_index(parameter))
    except ResultError:
        return "in which the data cannot measure the parameter"
    return ""


def _usable(models: Sequence[Candidate], parameter: str, notes: list[str]) -> Envelope:
    """Fit some whole models. One that can be no candidate is left out, with a note."""
    kept = []
    for model in models:
        fitter = model.fitter
        if why := _obstacle(fitter, parameter):
            notes.append(f"Left out {model.name}, {why}.")
        elif not fitter.best.converged:
            why = fitter.failure(fitter.best.deviance, fitter.best.values)
            raise ResultError(f"the envelope cannot use {model.name}: {why}")
        else:
            kept.append(model)
    profiles = [FitProfile(one.fitter, one.fitter.free_index(parameter)) for one in kept]
    return Envelope([one.name for one in kept], profiles, [one.penalty for one in kept])


class _Joiner:
    """Builds the whole model of each combination, once."""

    def __init__(self, whole: Fitter, continua: list[list[Continuum]]) -> None:
        self._whole, self._continua = whole, continua
        self._built: dict[Choice, Fitter] = {}

    def __call__(self, choice: Choice) -> Fitter:
        if choice not in self._built:
            parts = [own[k] for own, k in zip(self._continua, choice, strict=True)]
            self._built[choice] = Continuum.joined("", parts).fitter(self._whole)
        return self._built[choice]


def _shared(whole: Fitter, categories: list[Category], parameter: str) -> tuple[list[str], bool]:
    """Return the parameters that act beyond one category, and whether the deviances add up."""
    inside = {name for one in categories for name in one.channels}
    rest = tuple(
        c.name
        for c in whole.model.layout.channels
        if c.name not in inside and (c.unbinned or len(c.kept))
    )
    parts = [*categories, Category(categories[0].whole, rest, ())] if rest else categories
    uses = Counter(name for part in parts for name in part.fitter.model.parameters.names)
    shared = [parameter, *(name for name, n in uses.items() if n > 1 and name != parameter)]
    parameters = whole.model.parameters
    constrained = {parameters.names[i] for i in parameters.constrained}
    return shared, not rest and constrained.isdisjoint(shared)


def _fit_category(
    category: Category,
    continua: Sequence[Continuum],
    shared: Mapping[str, float],
    penalty: float,
    notes: list[str],
) -> list[tuple[Continuum, Candidate, float]]:
    """Fit a category's candidates with the shared parameters held. Each gets its score."""
    found, parameter = [], next(iter(shared))
    own = set(category.fitter.model.parameters.names).intersection(shared)
    for continuum in continua:
        name, fitter = f"{category.name}: {continuum.name}", continuum.fitter(category.fitter)
        places = fitter.model.parameters.positions
        if not own.issubset(places):
            notes.append(f"Left out {name}, which has no parameter {parameter}.")
            continue
        held = fitter.holding({places[one]: shared[one] for one in own})
        if not held.best.converged:
            why = held.failure(held.best.deviance, held.best.values)
            if np.isfinite(held.best.deviance):
                raise ResultError(f"the envelope cannot use {name}: {why}")
            notes.append(f"Left out {name}, under which the data are impossible.")
            continue
        size = parameter_count(held) + continuum.n_tuned
        candidate = Candidate(name, replace(fitter, start=held.best.values), penalty * size)
        found.append((continuum, candidate, held.best.deviance + candidate.penalty))
    if not found:
        raise ResultError(
            f"every model of {category.name} failed: {category.fitter.failure(np.inf)}"
        )
    return found


def _category_envelope(
    whole: Fitter,
    candidates: Candidates,
    parameter: str,
    penalty: float,
    others: Envelope,
    notes: list[str],
) -> CategoryEnvelope:
    categories = find_categories(whole, candidates.polynomials)
    shared, additive = _shared(whole, categories, parameter)
    values = whole.best.values if whole.best.converged else whole.start
    held = {name: float(values[whole.model.parameters.index(name)]) for name in shared}
    pairs = zip(categories, candidates.continua, strict=True)
    fitted = [_fit_category(category, own, held, penalty, notes) for category, own in pairs]
    continua = [[continuum for continuum, _, _ in own] for own in fitted]
    parts = [[candidate for _, candidate, _ in own] for own in fitted]
    first = tuple(int(np.argmin([score for _, _, score in own])) for own in fitted)
    join = _Joiner(whole, continua)
    require_measurable(join(first), join(first).free_index(parameter))
    # The first category also carries the penalty of the shared parameters.
    tuned = sum(own[k].n_tuned for own, k in zip(continua, first, strict=True))
    extra = penalty * (parameter_count(join(first)) + tuned)
    extra -= sum(own[k].penalty for own, k in zip(parts, first, strict=True))
    parts[0] = [one._replace(penalty=one.penalty + extra) for one in parts[0]]
    return CategoryEnvelope.of(Choices(whole, parts, join, shared, additive), first, others)


def build_envelope(
    fitter: Fitter,
    candidates: Candidates | None,
    parameter: str,
    penalty: float,
    others: Mapping[str, Fitter],
) -> tuple[Envelope, list[str]]:
    """Return the envelope of some candidates and of `others`, which are whole models, and notes."""
    continua, notes = (candidates.continua, [*candidates.notes]) if candidates else ([], [])
    models = [Candidate(name, one, penalty * parameter_count(one)) for name, one in others.items()]
    if candidates and len(continua) > 1:
        alternatives = _usable(models, parameter, notes)
        return _category_envelope(
            fitter, candidates, parameter, penalty, alternatives, notes
        ), notes
    own = [
        (one, one.fitter(fitter))
        for one in (continua[0] if continua else ())
        if one.name not in others
    ]
    models[:0] = [Candidate(c.name, f, penalty * (parameter_count(f) + c.n_tuned)) for c, f in own]
    if len(models) < 2:
        cause = "an envelope needs several models, and there is one"
        raise Inapplicable(Problem("", cause, "Add a polynomial, or alternatives as patches."))
    envelope = _usable(models, parameter, notes)
    if len(envelope.names) < 2:  # then the fault may be the model's, not that of a high order
        for one in (model.fitter for model in models):
            if parameter in one.model.parameters.positions and np.isfinite(one.best.deviance):
                require_measurable(one, one.free_index(parameter))
    if not envelope.names:
        raise ResultError(f"every model failed: {fitter.failure(np.inf)}")
    if (
        envelope.penalties[envelope.floors.argmin()]
        == max(envelope.penalties)
        > min(envelope.penalties)
    ):
        notes.append("The largest model is the best: a still larger one may change the result.")
    return envelope, notes


def default_envelope(
    fitter: Fitter, parameter: str | None = None, candidates: Candidates | None = None
) -> tuple[Envelope, list[str]]:
    """Return the profile of a parameter, by default the POI, and notes on the candidates.

    It has the fitter's data, held values and bounds. The `candidates` are selected on its data,
    unless they are given.
    """
    name = fitter.model.parameters.names[fitter.free_index(parameter)]
    candidates = candidates or default_candidates(fitter)
    envelope, notes = build_envelope(fitter, candidates, name, EnvelopePlan.penalty, {})
    count = sum(map(len, candidates.continua))
    about = f"From the envelope of {count} candidates. The best is {envelope.best_name}."
    return envelope, [about, *notes]


def envelope_intervals(
    fitter: Fitter, parameters: str | Sequence[str] | None, cl: float, toys: int | None
) -> IntervalResult:
    """Return the intervals of `bernhf.interval` from the default envelope."""
    check_fraction("cl", cl)
    model = fitter.model
    names = [parameters] if isinstance(parameters, str) else list(parameters or ())
    if coefficients := [n for n in names if n.partition("[")[0] in model.workspace.polynomials]:
        cause = "means something else at each order, so it has no envelope"
        raise InputError(*(Problem(f"parameter {name!r}", cause) for name in coefficients))
    indices = [i for name in names for i in set_members(fitter, name)] or [fitter.free_index()]
    members = [model.parameters.names[i] for i in indices]
    if model.poi in members:
        require_unblinded(fitter)
    candidates, intervals, asymptotic = default_candidates(fitter), {}, {}
    for name in members:
        envelope, _ = default_envelope(fitter, name, candidates)
        asymptotic[name] = envelope.interval(cl)
        intervals[name] = calibrated_interval(envelope, asymptotic[name], cl, toys)
    return IntervalResult.of(cl, intervals, asymptotic)
