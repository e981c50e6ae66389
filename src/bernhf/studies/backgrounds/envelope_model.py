"""The one way to build an envelope: its candidates, counted and stored as alternative forms."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.estimation.identifiability import Flatness, flatness, generic_point
from bernhf.infer.estimation.mle import unmeasurable
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model import Model
from bernhf.model.forms import Forms
from bernhf.spec import Workspace
from bernhf.spec.editing.parameters import set_name
from bernhf.spec.forms import parameter_names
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
    sizes: Mapping[str, Mapping[int, int]] | None = None
    other_parameters: int = 0

    def n_par(self, forms: Forms) -> int:
        """Count a combination's independent unconstrained parameters, less the signal strength."""
        if self.sizes is None:
            return _count(fitter := self.fitter.with_forms(forms.indices), _flatness(fitter))
        sizes = self.sizes
        return self.other_parameters + sum(
            sizes[name][forms.indices[name]] for name in forms.active
        )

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


class _Candidate(NamedTuple):
    variant: Variant
    size: int


def _flatness(fitter: Fitter) -> Flatness:
    return flatness(fitter, generic_point(fitter, fitter.start))


def _count(fitter: Fitter, flat: Flatness) -> int:
    strength = fitter.model.signal.strength
    return flat.rank - (strength is not None and not fitter.fixed[strength])


def _obstacle(fitter: Fitter, flat: Flatness, wanted: Collection[str]) -> str:
    """Say why a whole model can be no candidate, or return nothing."""
    places = fitter.model.parameters.positions
    if lacking := [name for name in wanted if name not in places]:
        return f"which has no parameter {lacking[0]}"
    if any(flat.touches(places[name]) for name in wanted):
        return "in which the data cannot measure the parameter"
    return ""


def _highest_orders(orders: Sequence[Sequence[Variant]]) -> dict[str, list[int] | None]:
    highest: dict[str, list[int] | None] = {}
    for name, order in (pair for variants in orders for v in variants for pair in v.orders.items()):
        if order is not None:
            highest[name] = np.maximum(highest.get(name) or 0, np.atleast_1d(order)).tolist()
    return highest


class _Counter:
    """Counts each candidate's parameters, and leaves out those that lack a `wanted` one."""

    def __init__(
        self, base: Fitter, categories: Sequence[CategoryFamilies], wanted: Collection[str]
    ) -> None:
        self._base, self._categories, self._wanted = base, categories, wanted
        self.notes: list[str] = []

    def count(self, families: bool) -> tuple[list[list[_Candidate]], int]:
        """Return each category's candidates, and the number of all other parameters."""
        orders = [category.orders() for category in self._categories]
        highest = Variant.at(_highest_orders(orders))
        top = highest.fitter(self._base)
        flat = _flatness(top)
        candidates = []
        for category, variants in zip(self._categories, orders, strict=True):
            members = category.members() if families else []
            if flat.directions:
                counted = self._one_by_one(category, [*variants, *(m.variant for m in members)])
            else:  # no parameter is redundant at the highest orders, so none is below them
                counted = [_Candidate(v, _coefficients(top, v)) for v in variants]
                kept = (m for m in members if self._has_wanted(category, m.variant))
                counted += [
                    _Candidate(m.variant, m.rank - category.rank_without_polynomials) for m in kept
                ]
            least = min(0, *(size for _, size in counted))
            candidates.append([_Candidate(variant, size - least) for variant, size in counted])
        if flat.directions:
            first = Variant.joined("", [counted[0].variant for counted in candidates])
            fitter = first.fitter(self._base)
            total = _count(fitter, _flatness(fitter)) + first.n_tuned
        else:
            lowest = Variant.joined("", [counted[0].variant for counted in candidates])
            total = _count(top, flat) - _coefficients(top, highest) + _coefficients(top, lowest)
        return candidates, total - sum(counted[0].size for counted in candidates)

    def _leave_out(self, category: CategoryFamilies, variant: Variant, why: str) -> None:
        where = f"{category.category.name}: " if len(self._categories) > 1 else ""
        self.notes.append(f"Left out {where}{variant.name}, {why}.")

    def _has_wanted(self, category: CategoryFamilies, variant: Variant) -> bool:
        """Say whether a candidate keeps the wanted parameters of the samples that it replaces."""
        for sample in category.category.fitter.model.layout.samples:
            if replacement := variant.samples.get((sample.channel.name, sample.name)):
                before, after = (
                    parameter_names(s, sample.channel.spec) for s in (sample.spec, replacement)
                )
                if lacking := sorted((before - after).intersection(self._wanted)):
                    self._leave_out(category, variant, f"which has no parameter {lacking[0]}")
                    return False
        return True

    def _one_by_one(self, category: CategoryFamilies, variants: list[Variant]) -> list[_Candidate]:
        """Count by the rank of each candidate's model, with what other categories share held."""
        alone = len(self._categories) == 1
        counted, cause = [], ""
        for variant in variants:
            if not self._has_wanted(category, variant):
                continue
            fitter = variant.fitter(self._base if alone else category.category.fitter)
            sets, shared = fitter.model.parameters.sets, () if alone else category.category.shared
            held = (
                i for name in shared if name in sets for i in range(len(fitter.start))[sets[name]]
            )
            fitter = fitter.holding({i: fitter.start[i] or 1.0 for i in held})
            flat = _flatness(fitter)
            if alone and (why := _obstacle(fitter, flat, self._wanted)):
                self._leave_out(category, variant, why)
                index = next(i for i in map(fitter.free_index, self._wanted) if flat.touches(i))
                cause = cause or unmeasurable(fitter, flat, index)
            else:
                counted.append(_Candidate(variant, flat.rank + variant.n_tuned))
        if len(counted) < 2 and cause:  # then the fault is the model's, not that of a high order
            raise ResultError(cause)
        least = min(size for _, size in counted)
        return [_Candidate(variant, size - least) for variant, size in counted]


def _coefficients(top: Fitter, variant: Variant) -> int:
    """Count the free coefficients at some orders. Only the first can be fixed at every order."""
    model, count = top.model, 0
    for name, order in variant.orders.items():
        if order is not None:
            members = model.parameters.sets[name]
            normalized = next((f.mean is not None for f in model.factors if f.name == name), True)
            count += int(np.prod(np.add(order, 1))) - normalized - int(top.fixed[members].sum())
    return count


def _with_fixed_coefficients(base: Fitter) -> Workspace:
    """Return the workspace with `--fix` of a coefficient as a setting, for every order."""
    workspace = own_measurement(base)
    for name, value in (base.settings.fixed or {}).items():
        if set_name(name) in workspace.polynomials:
            workspace = workspace.with_parameter(name, inits=value, fixed=True)
    return workspace


def _category_choices(
    workspace: Workspace,
    categories: Sequence[CategoryFamilies],
    candidates: list[list[_Candidate]],
    penalty: float,
) -> list[Alternatives]:
    """Return a choice for each category. One edit of the workspace serves all their k-th forms."""
    layers = [
        Variant.joined("", [own[k].variant for own in candidates if k < len(own)]).applied(
            workspace
        )
        for k in range(max(map(len, candidates), default=0))
    ]
    return [
        Alternatives(
            name=one.category.name if len(categories) > 1 else "background",
            channels=one.category.channels,
            polynomials=one.category.polynomials,
            edits=[
                Edit(c.variant.name, layer, penalty * c.size)
                for c, layer in zip(counted, layers, strict=False)
            ],
        )
        for one, counted in zip(categories, candidates, strict=True)
    ]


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
    workspace, counter = _with_fixed_coefficients(base), _Counter(base, categories, wanted)
    candidates, others = counter.count(plan.families) if categories else ([], 0)
    notes = [*(left_out(categories) if plan.families else ()), *counter.notes]
    choices = _category_choices(workspace, categories, candidates, plan.penalty)
    sizes = [[size for _, size in counted] for counted in candidates]

    rivals, rival_sizes, polynomials = [], [], set(workspace.polynomials)
    for name, fitter in (whole_models or {}).items():
        if why := _obstacle(fitter, flat := _flatness(fitter), wanted):
            notes.append(f"Left out {name}, {why}.")
            continue
        rivals.append(Edit(name, _with_fixed_coefficients(fitter), 0))
        rival_sizes.append(_count(fitter, flat) - others)
    if len(whole_models or ()) + sum(map(len, sizes)) < 2:
        cause = "an envelope needs several models, and there is one"
        raise Inapplicable(Problem("", cause, "Add a polynomial, or alternatives as patches."))
    if not rivals and not choices:
        raise ResultError(f"no model can measure {', '.join(wanted)}. {' '.join(notes)}")

    whole = None
    if rivals:
        # No penalty is negative: a rival with fewer other parameters moves some into the forms.
        surplus = -min(0, *rival_sizes)
        others, rival_sizes = others - surplus, [size + surplus for size in rival_sizes]
        if choices:
            sizes[0] = [size + surplus for size in sizes[0]]
            pairs = zip(choices[0].edits, sizes[0], strict=True)
            choices[0] = choices[0]._replace(
                edits=[e._replace(penalty=plan.penalty * n) for e, n in pairs]
            )
        edits = [
            e._replace(penalty=plan.penalty * n) for e, n in zip(rivals, rival_sizes, strict=True)
        ]
        if len(choices) == 1:  # then all are forms of one choice
            kept = [k for k, e in enumerate(choices[0].edits) if e.name not in (whole_models or ())]
            edits = [*(choices[0].edits[k] for k in kept), *edits]
            choices, sizes, rival_sizes = [], [], [*(sizes[0][k] for k in kept), *rival_sizes]
        channels = [channel["name"] for channel in workspace["channels"]]
        varied = {
            n
            for n in polynomials
            if any(e.workspace.polynomials.get(n) != workspace.polynomials[n] for e in edits)
        }
        whole = Alternatives(
            "model", channels, varied.union(*(c.polynomials for c in choices)), edits
        )
        sizes.append([0, *rival_sizes] if choices else rival_sizes)
    stored, names = with_alternatives(workspace, choices, whole)
    by_choice = {name: dict(enumerate(own)) for name, own in zip(names, sizes, strict=True)}
    stated = [_nearest_to_stated(counted, workspace) for counted in candidates]
    fitter = _at_best_forms(base, stored, dict(zip(names, stated if choices else (), strict=False)))
    if len(names) == 1:
        (own,), index = sizes, fitter.model.forms.indices[names[0]]
        if own[index] == max(own) > min(own):
            notes.append("The largest model is the best: a still larger one may change the result.")
    return Envelope(fitter, notes, by_choice, others)


def _nearest_to_stated(candidates: list[_Candidate], workspace: Workspace) -> int:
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
