"""The one way to build an envelope: its candidates, counted and stored as alternative forms."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model import Model
from bernhf.model.forms import Forms
from bernhf.spec import Workspace
from bernhf.spec.editing.base import names_of
from bernhf.spec.editing.parameters import set_name
from bernhf.studies.backgrounds.envelope_candidates import (
    Candidate,
    CandidateCounter,
    generic_flatness,
    obstacle,
    parameter_count,
)
from bernhf.studies.backgrounds.function_families import (
    CategoryFamilies,
    category_families,
    left_out,
)
from bernhf.studies.backgrounds.model_variants import Variant, stated_orders
from bernhf.studies.backgrounds.stored_forms import Alternatives, Edit, with_alternatives
from bernhf.studies.order_selection.nested_models import selectable
from bernhf.studies.plan import EnvelopePlan, SelectionPlan
from bernhf.studies.related_fitter import own_measurement
from bernhf.studies.runner import Inapplicable


class Envelope(NamedTuple):
    """The `fitter` of a stored envelope, at its best forms, and `notes` on its candidates.

    If it was built here, `sizes` counts the parameters of each form, by choice and index, and
    `other_parameters` those that no form has.
    """

    fitter: Fitter
    notes: list[str]
    sizes: Mapping[str, Sequence[int]] | None = None
    other_parameters: int = 0

    def n_par(self, forms: Forms) -> int:
        """Count a combination's independent unconstrained parameters, less the signal strength."""
        if self.sizes is None:
            fitter = self.fitter.with_forms(forms.indices)
            return parameter_count(fitter, generic_flatness(fitter))
        in_forms = (self.sizes[name][forms.indices[name]] for name in forms.active)
        return self.other_parameters + sum(in_forms)

    @property
    def workspace(self) -> Workspace:
        """The stored envelope, which starts at its best forms."""
        model = self.fitter.model
        measurement, indices = model.workspace.measurement(model.measurement), model.forms.indices
        settings = {setting["name"]: setting for setting in measurement["config"]["parameters"]}
        for name, index in indices.items():
            settings[name] = {**settings.get(name, {"name": name}), "inits": [index]}
        config = {**measurement["config"], "parameters": list(settings.values())}
        measurements = [
            {**one, "config": config} if one is measurement else one
            for one in model.workspace["measurements"]
        ]
        return Workspace({**model.workspace, "measurements": measurements})


def _with_fixed_coefficients(base: Fitter) -> Workspace:
    """Return the workspace with `--fix` of a coefficient as a setting, for every order."""
    workspace = own_measurement(base)
    for name, value in (base.settings.fixed or {}).items():
        if set_name(name) in workspace.polynomials:
            workspace = workspace.with_parameter(name, inits=value, fixed=True)
    return workspace


def _category_choices(
    workspace: Workspace, categories: Sequence[CategoryFamilies], candidates: list[list[Candidate]]
) -> list[Alternatives]:
    """Return a choice for each category. One edit of the workspace serves all their k-th forms."""
    layers = []
    for k in range(max(map(len, candidates), default=0)):
        parts = [listed[k].variant for listed in candidates if k < len(listed)]
        layers.append(Variant.joined("", parts).applied(workspace))
    choices = []
    for families, listed in zip(categories, candidates, strict=True):
        category = families.category
        edits = [Edit(one.variant.name, layers[k], one.size) for k, one in enumerate(listed)]
        name = category.name if len(categories) > 1 else "background"
        choices.append(Alternatives(name, category.channels, category.polynomials, edits))
    return choices


def _larger(edits: Sequence[Edit], more: int) -> list[Edit]:
    return [edit._replace(size=edit.size + more) for edit in edits]


def _with_rivals(
    workspace: Workspace, choices: list[Alternatives], rivals: list[Edit]
) -> tuple[list[Alternatives], Alternatives]:
    """Return the categories' choices that remain, and the choice among whole models.

    A single category's forms join those, unless one has the same name.
    """
    if len(choices) == 1:
        names = {rival.name for rival in rivals}
        choices, rivals = [], [*(e for e in choices[0].edits if e.name not in names), *rivals]
    stated, edited = workspace.polynomials, [rival.workspace.polynomials for rival in rivals]
    varied = {name for name in stated if any(one.get(name) != stated[name] for one in edited)}
    varied.update(*(choice.polynomials for choice in choices))
    return choices, Alternatives("model", names_of(workspace["channels"]), varied, rivals)


def build_envelope(
    base: Fitter,
    categories: Sequence[CategoryFamilies],
    plan: EnvelopePlan,
    whole_models: Mapping[str, Fitter] | None = None,
    parameters: Collection[str] = (),
) -> Envelope:
    """Return the envelope of the candidates of some categories, and of some whole models.

    It has the data, the held values and the bounds of the `base`. Every candidate measures the
    `parameters`, by default the POI.
    """
    wanted = parameters or [base.model.parameters.names[base.free_index()]]
    workspace, counter = _with_fixed_coefficients(base), CandidateCounter(base, categories, wanted)
    candidates, others = counter.count(plan.families) if categories else ([], 0)
    if len(whole_models or ()) + sum(map(len, candidates)) < 2:
        cause = "an envelope needs several models, and there is one"
        raise Inapplicable(Problem("", cause, "Add a polynomial, or alternatives as patches."))
    notes = [*(left_out(categories) if plan.families else ()), *counter.notes]
    choices, rivals, whole = _category_choices(workspace, categories, candidates), [], None
    for name, fitter in (whole_models or {}).items():
        if why := obstacle(fitter, flat := generic_flatness(fitter), wanted):
            notes.append(f"Left out {name}, {why}.")
        else:
            size = parameter_count(fitter, flat) - others
            rivals.append(Edit(name, _with_fixed_coefficients(fitter), size))
    if rivals:
        # No size is negative: what a rival lacks of the other parameters is counted in the forms.
        lacking = -min(0, *(rival.size for rival in rivals))
        others -= lacking
        choices[:1] = [first._replace(edits=_larger(first.edits, lacking)) for first in choices[:1]]
        choices, whole = _with_rivals(workspace, choices, _larger(rivals, lacking))
    elif not choices:
        raise ResultError(f"no model can measure {', '.join(wanted)}. {' '.join(notes)}")

    stored, sizes = with_alternatives(workspace, choices, whole, plan.penalty)
    nearest = [_nearest_to_stated(listed, workspace) for listed in candidates if choices]
    fitter = _at_best_forms(base, stored, dict(zip(sizes, nearest, strict=False)))
    if len(sizes) == 1:
        ((name, by_index),) = sizes.items()
        if by_index[fitter.model.forms.indices[name]] == max(by_index) > min(by_index):
            notes.append("The largest model is the best: a still larger one may change the result.")
    return Envelope(fitter, notes, sizes, others)


def _nearest_to_stated(candidates: list[Candidate], workspace: Workspace) -> int:
    """Return the place of the polynomial candidate whose orders are nearest the workspace's."""
    polynomials = [variant for variant, _ in candidates if variant.orders]
    if not polynomials:
        return 0
    stated = Variant.at(stated_orders(workspace, polynomials[0].orders))

    def height(variant: Variant) -> int:
        return sum(sum(orders or (-1,)) for orders in variant.key)

    return int(np.argmin([abs(height(variant) - height(stated)) for variant in polynomials]))


def _at_best_forms(base: Fitter, stored: Workspace, first: Mapping[str, int]) -> Fitter:
    """Return the fitter of the best forms. The search starts at the `first` ones."""
    forms = Forms(stored, stored.measurement()).at(first)
    model = Model(stored, masks=base.model.masks, forms=forms)
    fitter = base.for_model(model).at_best_forms()
    if not fitter.best.converged:
        why = fitter.failure(fitter.best.deviance, fitter.best.values)
        raise ResultError(f"the envelope's fit failed: {why}")
    return fitter


def default_envelope(fitter: Fitter, parameters: Sequence[str] = ()) -> Envelope:
    """Return what `--envelope` profiles: the default candidates, selected on the fitter's data.

    A workspace that is a stored envelope keeps its own.
    """
    model = fitter.model
    if model.forms:
        return Envelope(fitter, [])
    polynomials = selectable(model)
    if coefficients := [name for name in parameters if set_name(name) in polynomials]:
        cause = "means something else at each order, so it has no envelope"
        raise InputError(*(Problem(f"parameter {name!r}", cause) for name in coefficients))
    wanted = [name for name in parameters if name in model.parameters.positions]
    categories = category_families(fitter, polynomials, SelectionPlan())
    envelope = build_envelope(fitter, categories, EnvelopePlan(), parameters=wanted)
    count = sum(len(choice.forms) for choice in envelope.fitter.model.forms.choices.values())
    return envelope._replace(notes=[f"From the envelope of {count} candidates.", *envelope.notes])
