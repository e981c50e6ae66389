"""Other families of functions for a continuum, each fitted and selected by itself.

They are the review's truths, which the data alone fix, and the envelope's candidates. In each
category a family takes the lowest order that the data do not reject, and it is kept only if it
then describes them. `family_forms` has the functions.

    categories = category_families(fitter, polynomials, plan.selection)
    truths, notes = family_variants(categories)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.goodness.goodness_of_fit import BAD_FIT, goodness_of_fit
from bernhf.infer.goodness.goodness_p_value import calibrated
from bernhf.infer.minimization.fitter import Fitter
from bernhf.spec.forms import parameter_names
from bernhf.studies.backgrounds import settings
from bernhf.studies.backgrounds.family_forms import Form, Function, forms
from bernhf.studies.backgrounds.model_variants import Variant, ladder, stated_orders
from bernhf.studies.budget import require_reviewable
from bernhf.studies.categories import Category, find_categories
from bernhf.studies.order_selection.ladder import Fits, ModelLadder, Orders, order_along
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.rules import Rule, select_on
from bernhf.studies.plan import SelectionPlan
from bernhf.studies.related_fitter import own_measurement, related_fitter


class Member(NamedTuple):
    """One function of a family, fitted to a category. `rank` counts its independent parameters."""

    variant: Variant
    fitter: Fitter
    rank: int


class Family(ModelLadder):
    """One family in one category. Each member is fitted when it is first needed."""

    guard_reach, forgiving = 2, True

    def __init__(
        self, form: Form, base: Fitter, polynomials: Sequence[str], plan: SelectionPlan
    ) -> None:
        axes = [len(orders or ()) for orders in form.lowest]
        super().__init__(base, polynomials, axes, form.lowest, plan.highest_order)
        self.name, self._form, self._plan = form.name, form, plan
        self._variants: dict[Orders, Variant] = {}
        self._fits = Fits(self)

    def _variant(self, key: Orders) -> Variant:
        if key not in self._variants:
            self._variants[key] = self._form.member(key)
        return self._variants[key]

    def new_fitter(self, key: Orders) -> Fitter:
        """See `ModelLadder`."""
        return self._variant(key).fitter(self.base)

    def n_tuned(self, key: Orders) -> int:
        """See `ModelLadder`."""
        return self._variant(key).n_tuned

    def rank(self, key: Orders) -> int:
        """See `ModelLadder`. Each order of a function adds a parameter, until the bins run out."""
        if key == self.floor or not isinstance(self._form, Function):
            return super().rank(key)
        added = order_along(key, (0, 0)) - order_along(self.floor, (0, 0))
        rank = super().rank(self.floor) + added
        return rank if rank < self.bins // 2 else super().rank(key)

    def _member(self, key: Orders) -> Member:
        return Member(self._variant(key), self.fitter(key), self.rank(key))

    def _fitted(self) -> list[Orders]:
        """Return the members up to the maximum order whose fits have converged."""
        done = sorted(self._fits.done.items())
        return [
            key for key, fit in done if fit.converged[0] and (self.within(key) or key == self.floor)
        ]

    @cached_property
    def _selected_key(self) -> Orders:
        try:
            key = select_on(self._fits, Rule(self._plan.rule, self._plan.p_cut))
        except ResultError:
            return self.floor
        return key or max(self._fitted(), key=self.rank)

    @property
    def selected(self) -> Member:
        """The member that the plan's rule selects or, if the data want more, the highest."""
        return self._member(self._selected_key)

    @cached_property
    def fault(self) -> str:
        """Why the family is left out, or nothing if it describes the data."""
        variant, fitter, rank = self.selected
        if not (fit := self._fits[self._selected_key]).converged[0]:
            return f"{variant.name}, whose fit failed"
        goodness = goodness_of_fit(fitter, fit, rank)
        toys = 0 if self._plan.toys == 0 else None
        try:
            p = calibrated(
                goodness, fitter, fit.values[0], toys, settings.MOST_GOODNESS_TOYS
            ).p_value
        except ResultError:
            return f"{variant.name}, whose fits to toys failed"
        if p is not None and p < BAD_FIT:
            return f"{variant.name}, which does not describe the data (p = {p:.2g})"
        return ""

    def members(self) -> list[Member]:
        """Return the selected member, those on the way to it, and those one order above."""
        top = self.selected.rank + 1
        return [self._member(key) for key in self._fitted() if self.rank(key) <= top]


@dataclass(frozen=True)
class CategoryFamilies:
    """The polynomial and the other families in one category."""

    category: Category
    plan: SelectionPlan

    @cached_property
    def _nested(self) -> NestedModels:
        return NestedModels.of_category(self.category, self.plan.highest_order)

    @cached_property
    def _fits(self) -> Fits:
        return Fits(self._nested)

    @cached_property
    def _selected_key(self) -> Orders:
        """The polynomial's order by chi-square tests or, if they select none, as it is stated."""
        try:
            key = select_on(self._fits, Rule(self.plan.rule, self.plan.p_cut))
        except ResultError:
            key = None
        workspace = self.category.fitter.model.workspace
        return key or Variant.at(stated_orders(workspace, self.category.polynomials)).key

    @property
    def polynomial(self) -> Variant:
        """The polynomial at its selected order."""
        return Variant.at(self._nested.orders(self._selected_key))

    @cached_property
    def rank_without_polynomials(self) -> int:
        """The rank of the category's model less its coefficients, if none of those is redundant."""
        return self._nested.rank(self._selected_key) - self._nested.n_par(self._selected_key)

    @cached_property
    def families(self) -> list[Family]:
        """The families that apply, whether or not they describe the data."""
        nested = self._nested
        if not nested.base.backend.varies_shapes:
            return []
        known = nested.base.model.workspace.polynomials
        pairs = zip(nested.names, self._selected_key, strict=True)
        # The forms need every polynomial on, with at least one coefficient.
        key = tuple(o if o and any(o) else (1,) * known[name].n_axes for name, o in pairs)
        fitter, fit = nested.fitter(key), self._fits[key]
        fitter, values = _with_frozen_peaks(
            fitter, fit.values[0] if fit.converged[0] else fitter.start
        )
        applicable = forms(fitter, values, nested.names)
        return [Family(form, fitter, nested.names, self.plan) for form in applicable]

    def orders(self) -> list[Variant]:
        """Return the polynomial at every order. With several axes, those next to the used one."""
        nested = self._nested
        centre = nested.floor
        if len(nested.directions) > 1:
            centre = Margin(nested, self.plan.margin).used(self._selected_key, self._fits).key
        return ladder(nested, centre)

    def members(self) -> list[Member]:
        """Return the envelope's candidates from the families that describe the data."""
        return [m for family in self.families if not family.fault for m in family.members()]


def _with_frozen_peaks(fitter: Fitter, values: Floats) -> tuple[Fitter, Floats]:
    """Make constants of the fixed or constrained shape parameters that no polynomial's sample has.

    A signal's scale and resolution hardly move with the background's function, and as constants
    they spare each member's fit most of its cost. Return that fitter, and the values in its model.
    """
    model, parameters = fitter.model, fitter.model.parameters
    frozen = parameters.shapes & (fitter.fixed | parameters.is_constrained)
    under = {
        name
        for f in model.factors
        for name in parameter_names(f.sample.spec, f.sample.channel.spec)
    }
    by_name = dict(zip(parameters.names, values.tolist(), strict=True))
    constants = {
        name: by_name[name]
        for name in compress(by_name, frozen)
        if name not in under and name != model.poi
    }
    if not constants:
        return fitter, values
    fitter = related_fitter(fitter, own_measurement(fitter).freeze_shapes(constants))
    return fitter, np.array([by_name[name] for name in fitter.model.parameters.names])


def category_families(
    fitter: Fitter, polynomials: Sequence[str], plan: SelectionPlan
) -> list[CategoryFamilies]:
    """Return the families of each category. Nothing is fitted until it is asked for."""
    require_reviewable(fitter.model)
    return [CategoryFamilies(one, plan) for one in find_categories(fitter, polynomials)]


def left_out(categories: Sequence[CategoryFamilies]) -> list[str]:
    """Return a note on each family that does not describe a category's data."""
    if categories and not categories[0].category.whole.fitter.backend.varies_shapes:
        return ["Left out the function families, which this backend cannot fit."]
    return [
        f"Left out {family.fault}{f' in {one.category.name}' if len(categories) > 1 else ''}."
        for one in categories
        for family in one.families
        if family.fault
    ]


def family_variants(categories: Sequence[CategoryFamilies]) -> tuple[list[Variant], list[str]]:
    """Return each family as a variant of the workspace, and notes on those left out.

    It is at its own selected order in each category. Where it does not apply, or does not describe
    the data, that category keeps its polynomial, at the selected order.
    """
    variants = []
    kept = [{f.name: f.selected.variant for f in one.families if not f.fault} for one in categories]
    for name in dict.fromkeys(name for by_name in kept for name in by_name):
        parts = [
            by_name.get(name, one.polynomial) for one, by_name in zip(categories, kept, strict=True)
        ]
        variants.append(Variant.joined(name if len(parts) > 1 else parts[0].name, parts))
    return variants, left_out(categories)
