"""Other families of functions for a continuum, each fitted and selected by itself.

They are the review's truths, which the data alone fix, and the envelope's candidates. In each
category a family takes the lowest order that the data do not reject, and it is kept only if it
then describes them. `family_forms` has the functions.

    categories = category_families(fitter, polynomials, plan.selection)
    truths, notes = family_variants(categories, workspace)
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scipy.special import chdtrc

from bernhf.errors import ResultError
from bernhf.infer.estimation.goodness_of_fit import BAD_FIT, goodness_of_fit
from bernhf.infer.estimation.goodness_p_value import calibrated
from bernhf.infer.estimation.identifiability import flatness, generic_point
from bernhf.infer.minimization.fitter import Fitter
from bernhf.spec import Workspace
from bernhf.studies.backgrounds.continuum import Continuum
from bernhf.studies.backgrounds.family_forms import Form, forms
from bernhf.studies.backgrounds.model_variants import Variant, ladder, stated_orders
from bernhf.studies.budget import require_reviewable
from bernhf.studies.categories import Category, find_categories
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.nested_models import Fits, NestedModels, Orders
from bernhf.studies.order_selection.rules import GUARD, LikelihoodRatioTests, Rule, choose
from bernhf.studies.plan import SelectionPlan

#: Where counts are low, the goodness of fit comes from at most this many toys: enough to reject.
_MOST_TOYS = 200


class Member(NamedTuple):
    """One function of a family, fitted to a category. `rank` counts its independent parameters."""

    continuum: Continuum
    fitter: Fitter
    rank: int


class Family:
    """One family in one category. Each member is fitted when it is first needed."""

    def __init__(self, form: Form, base: Fitter, plan: SelectionPlan) -> None:
        self.name, self._form, self._base, self._plan = form.name, form, base, plan
        self._members: dict[Orders, Member] = {}

    def _member(self, key: Orders) -> Member:
        if key not in self._members:
            continuum = self._form.member(key)
            fitter = continuum.fitter(self._base)
            rank = flatness(fitter, generic_point(fitter, fitter.start)).rank + continuum.n_tuned
            self._members[key] = Member(continuum, fitter, rank)
        return self._members[key]

    def _above(self, key: Orders, step: int) -> Iterator[Orders]:
        """Yield the members that are some orders higher along one axis, up to the maximum."""
        for k, orders in enumerate(key):
            assert orders is not None
            for axis, order in enumerate(orders):
                if order + step <= self._plan.max_order:
                    higher = (*orders[:axis], order + step, *orders[axis + 1 :])
                    yield (*key[:k], higher, *key[k + 1 :])

    def _p_value(self, low: Orders, high: Orders) -> tuple[float, float]:
        """Return a step's p-value and minus its statistic. A failed fit rejects nothing."""
        small, large = self._member(low), self._member(high)
        if not large.fitter.best.converged or large.rank <= small.rank:
            return 1.0, 0.0
        q = max(small.fitter.best.deviance - large.fitter.best.deviance, 0)
        return float(chdtrc(large.rank - small.rank, q)), -q

    def _next(self, key: Orders) -> Orders | None:
        """Return the most significant step. As a guard, two orders are tried where one fails."""
        for step, cut in ((1, self._plan.p_cut), (2, GUARD)):
            tests = sorted((self._p_value(key, high), high) for high in self._above(key, step))
            if tests and tests[0][0][0] < cut:
                return tests[0][1]
        return None

    @cached_property
    def _selected_key(self) -> Orders:
        key = self._form.lowest
        while self._member(key).fitter.best.converged and (higher := self._next(key)):
            key = higher
        return key

    @property
    def selected(self) -> Member:
        """The lowest member that no higher one rejects."""
        return self._member(self._selected_key)

    @cached_property
    def fault(self) -> str:
        """Why the family is left out, or nothing if it describes the data."""
        continuum, fitter, rank = self.selected
        if not fitter.best.converged:
            return f"{continuum.name}, whose fit failed"
        found = goodness_of_fit(fitter, fitter.solve(fitter.best.values, warm=True), rank)
        toys = 0 if self._plan.toys == 0 else None
        try:
            p = calibrated(found, fitter, fitter.best.values, toys, _MOST_TOYS).p_value
        except ResultError:
            return f"{continuum.name}, whose fits to toys failed"
        if p is not None and p < BAD_FIT:
            return f"{continuum.name}, which does not describe the data (p = {p:.2g})"
        return ""

    def candidates(self) -> list[Continuum]:
        """Return the selected member, those on the way to it, and those one order above."""
        top = self.selected.rank + 1
        members = (self._members[key] for key in sorted(self._members))
        return [m.continuum for m in members if m.rank <= top and m.fitter.best.converged]


@dataclass(frozen=True)
class CategoryFamilies:
    """The polynomial and the other families in one category."""

    category: Category
    plan: SelectionPlan

    @cached_property
    def _fits(self) -> Fits:
        return Fits(NestedModels.of_category(self.category, self.plan.max_order))

    @cached_property
    def _selected_key(self) -> Orders:
        """The polynomial's order by chi-square tests or, if they select none, as it is stated."""
        try:
            key = choose(LikelihoodRatioTests(self._fits, Rule(self.plan.rule, self.plan.p_cut)))
        except ResultError:
            key = None
        workspace = self.category.fitter.model.workspace
        return key or Variant.at(stated_orders(workspace, self.category.polynomials)).key

    @property
    def polynomial(self) -> Continuum:
        """The polynomial at its selected order."""
        orders = self._fits.nested.orders(self._selected_key)
        return Continuum(Variant.at(orders).name, orders)

    @cached_property
    def families(self) -> list[Family]:
        """The families that apply, whether or not they describe the data."""
        nested = self._fits.nested
        if not nested.base.backend.varies_shapes:
            return []
        known = nested.base.model.workspace.polynomials
        pairs = zip(nested.names, self._selected_key, strict=True)
        # The forms need every polynomial on, with at least one coefficient.
        key = tuple(o if o and any(o) else (1,) * known[name].n_axes for name, o in pairs)
        fitter, found = nested.fitter(key), self._fits[key]
        values = found.values[0] if found.converged[0] else fitter.start
        return [Family(form, fitter, self.plan) for form in forms(fitter, values, nested.names)]

    def orders(self) -> list[Continuum]:
        """Return the polynomial at every order. With several axes, those next to the used one."""
        nested = self._fits.nested
        centre = nested.floor
        if len(nested.directions) > 1:
            centre = Margin(nested, self.plan.margin).used(self._selected_key, self._fits).key
        return [Continuum(one.name, one.orders) for one in ladder(nested, centre)]

    def candidates(self) -> list[Continuum]:
        """Return the envelope's candidates: the polynomial's orders, and the families' members."""
        kept = (family for family in self.families if not family.fault)
        return [*self.orders(), *(member for family in kept for member in family.candidates())]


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


def family_variants(
    categories: Sequence[CategoryFamilies], workspace: Workspace
) -> tuple[list[Variant], list[str]]:
    """Return each family as a variant of the workspace, and notes on those left out.

    It is at its own selected order in each category. Where it does not apply, or does not describe
    the data, that category keeps its polynomial, at the selected order.
    """
    variants = []
    kept = [
        {f.name: f.selected.continuum for f in one.families if not f.fault} for one in categories
    ]
    for name in dict.fromkeys(name for own in kept for name in own):
        parts = [own.get(name, one.polynomial) for one, own in zip(categories, kept, strict=True)]
        joined = Continuum.joined(name if len(parts) > 1 else parts[0].name, parts)
        variants.append(joined.variant(workspace))
    return variants, left_out(categories)
