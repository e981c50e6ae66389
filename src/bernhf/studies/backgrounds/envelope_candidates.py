"""The candidates of each category, with the parameters that their penalties count."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from bernhf.errors import ResultError
from bernhf.infer.curvature.identifiability import Flatness, flatness, generic_point
from bernhf.infer.estimation.mle import unmeasurable
from bernhf.infer.minimization.fitter import Fitter
from bernhf.spec.forms import parameter_names
from bernhf.studies.backgrounds.function_families import CategoryFamilies
from bernhf.studies.backgrounds.model_variants import Variant


class Candidate(NamedTuple):
    """One category's `variant`, and the number of independent parameters that it adds."""

    variant: Variant
    size: int


def generic_flatness(fitter: Fitter) -> Flatness:
    """Return the flat directions that a model has at any values."""
    return flatness(fitter, generic_point(fitter, fitter.start))


def parameter_count(fitter: Fitter, flat: Flatness) -> int:
    """Count the independent unconstrained parameters, less a free signal strength."""
    strength = fitter.model.signal.strength
    return flat.rank - (strength is not None and not fitter.fixed[strength])


def obstacle(fitter: Fitter, flat: Flatness, wanted: Collection[str]) -> str:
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


class CandidateCounter:
    """Counts each candidate's parameters, and leaves out those that lack a `wanted` one."""

    def __init__(
        self, base: Fitter, categories: Sequence[CategoryFamilies], wanted: Collection[str]
    ) -> None:
        self._base, self._categories, self._wanted = base, categories, wanted
        self.notes: list[str] = []

    def count(self, families: bool) -> tuple[list[list[Candidate]], int]:
        """Return each category's candidates, and the number of all other parameters."""
        orders = [category.orders() for category in self._categories]
        highest = Variant.at(_highest_orders(orders))
        top = highest.fitter(self._base)
        flat = generic_flatness(top)
        candidates = []
        for category, variants in zip(self._categories, orders, strict=True):
            members = category.members() if families else []
            if flat.directions:
                counted = self._one_by_one(category, [*variants, *(m.variant for m in members)])
            else:  # no parameter is redundant at the highest orders, so none is below them
                counted = [Candidate(v, _coefficients(top, v)) for v in variants]
                kept = (m for m in members if self._has_wanted(category, m.variant))
                counted += [
                    Candidate(m.variant, m.rank - category.rank_without_polynomials) for m in kept
                ]
            least = min(0, *(size for _, size in counted))
            candidates.append([Candidate(variant, size - least) for variant, size in counted])
        if flat.directions:
            first = Variant.joined("", [counted[0].variant for counted in candidates])
            fitter = first.fitter(self._base)
            total = parameter_count(fitter, generic_flatness(fitter)) + first.n_tuned
        else:
            lowest = Variant.joined("", [counted[0].variant for counted in candidates])
            total = (
                parameter_count(top, flat)
                - _coefficients(top, highest)
                + _coefficients(top, lowest)
            )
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

    def _one_by_one(self, category: CategoryFamilies, variants: list[Variant]) -> list[Candidate]:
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
            flat = generic_flatness(fitter)
            if alone and (why := obstacle(fitter, flat, self._wanted)):
                self._leave_out(category, variant, why)
                index = next(i for i in map(fitter.free_index, self._wanted) if flat.touches(i))
                cause = cause or unmeasurable(fitter, flat, index)
            else:
                counted.append(Candidate(variant, flat.rank + variant.n_tuned))
        if len(counted) < 2 and cause:  # then the fault is the model's, not that of a high order
            raise ResultError(cause)
        least = min(size for _, size in counted)
        return [Candidate(variant, size - least) for variant, size in counted]


def _coefficients(top: Fitter, variant: Variant) -> int:
    """Count the free coefficients at some orders. Only the first can be fixed at every order."""
    model, count = top.model, 0
    for name, order in variant.orders.items():
        if order is not None:
            members = model.parameters.sets[name]
            normalized = next((f.mean is not None for f in model.factors if f.name == name), True)
            count += int(np.prod(np.add(order, 1))) - normalized - int(top.fixed[members].sum())
    return count
