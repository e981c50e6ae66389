"""The whole procedure, done to each toy of a batch: select, add the margin, and profile the POI.

Each toy selects by chi-square. Where the events are many, all its fits are linear ones.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple, Self

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.toy_mc.toy_fitter import ToyFitter
from bernhf.model import Data
from bernhf.model.data import take
from bernhf.model.model import restricted
from bernhf.studies.order_selection.ladder import Direction, Fits, Orders
from bernhf.studies.order_selection.linearised import LinearFits, LinearLadder
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.rules import LikelihoodRatioTests, Rule, choose, describe
from bernhf.studies.order_selection.shared_distortion import (
    CategoryFits,
    lowest_model,
    shared_orders,
)


class _NoModel(Enum):
    """Why a toy has no model to use."""

    FAILED = "a fit failed"
    UNSELECTED = "it wants more than the maximum order"


class SelectedProfiles(NamedTuple):
    """What became of each toy.

    `shift` is the fitted POI less the true one in the toy's `model`, and `root` the signed root of
    its likelihood ratio there. That is NaN if a fit failed, or if the toy is `unselected`. `fits`
    counts the fits that were made to it.
    """

    shift: Floats
    root: Floats
    model: Any
    unselected: Bools
    fits: Ints


@dataclass(frozen=True)
class SelectionInToys:
    """Selects among the nested models of a `margin`, in toys that have the POI at `injected`.

    `linear` has the linear ladders, if they are accurate: that of the whole model under the name
    None, and that of each category which is selected alone. If the ladder `grows`, as it does for
    data when no maximum is stated, a toy that wants more than the maximum gets one order more.
    """

    margin: Margin
    rule: Rule
    injected: float
    linear: dict[str | None, LinearLadder]
    grows: bool = False

    def linearised(self, key: Orders, closest: Floats) -> Self:
        """Use linear fits if they are accurate. `closest` is the model `key`'s fit to the truth."""
        whole, reach = self.margin.nested, self.margin.size + self.grows
        model = whole.fitter(key).model
        values = dict(zip(model.parameters.names, closest, strict=True))
        orders = dict(zip(whole.names, key, strict=True))
        linear: dict[str | None, LinearLadder] = {}
        if ladder := LinearLadder.if_accurate(whole, key, closest, reach):
            linear[None] = ladder
        for name, nested in whole.categories.items() if linear else ():
            part = tuple(orders[polynomial] for polynomial in nested.names)
            point = np.array([values[n] for n in nested.fitter(part).model.parameters.names])
            linear[name] = LinearLadder(nested, part, point, reach)
        return replace(self, linear=linear)

    def _fits(self, name: str | None, nested: NestedModels, toys: Data) -> Fits | LinearFits:
        return LinearFits(self.linear[name], toys) if self.linear else Fits(nested, toys)

    def _used(
        self, margin: Margin, fits: Fits | LinearFits, starts: list[Orders]
    ) -> list[Orders | _NoModel]:
        """Choose each toy's orders from its start upwards, and add the margin."""
        tests, used = LikelihoodRatioTests(fits, self.rule), list[Orders | _NoModel]()
        for member, start in enumerate(starts):
            try:
                key = choose(tests, member, start, self.grows)
                used.append(margin.used(key, fits, member).key if key else _NoModel.UNSELECTED)
            except ResultError:
                used.append(_NoModel.FAILED)
        return used

    def shared_orders(
        self, categories: list[CategoryFits], size: int
    ) -> list[dict[Direction, int]]:
        """Return the orders below which each toy's categories may not go."""
        return shared_orders(categories, self.rule, size)

    def _used_by_category(self, toys: Data) -> tuple[list[Orders | _NoModel], int]:
        """Return each toy's model, and how many fits it took."""
        whole, margins, categories = self.margin.nested, self.margin.categories, []
        for name, nested in whole.categories.items():
            seen = restricted(toys, whole.base.model, nested.base.model)
            categories.append(CategoryFits(nested, self._fits(name, nested, seen)))
        shared = self.shared_orders(categories, toys.size)
        each = [
            self._used(margin, fits, [lowest_model(nested, orders) for orders in shared])
            for margin, (nested, fits) in zip(margins.values(), categories, strict=True)
        ]
        used = list[Orders | _NoModel]()
        for keys in zip(*each, strict=True):
            faults = [fault for fault in _NoModel if fault in keys]
            used.append(faults[0] if faults else whole.joined(keys))
        return used, sum(len(category.fits.done) for category in categories)

    def _profiles(
        self, key: Orders, fits: Fits | LinearFits, toys: Data, members: Ints
    ) -> tuple[Floats, Floats]:
        """Return the shift of the POI and the signed root, in one model, for some of the toys."""
        if isinstance(fits, LinearFits):
            return fits.shifts(key, members)
        if key in fits.done:
            fitter, start = fits.ladder.fitter(key), fits[key].values[members]
        else:  # few toys choose alike in many categories, so their model is not kept
            fitter = fits.ladder.new_fitter(key)
            start = fitter.start
        toy_fitter = ToyFitter(fitter, fitter.model.poi_index(), [self.injected], start)
        profiles = toy_fitter(take(toys, members))
        return profiles.fitted - self.injected, profiles.signed_roots([self.injected])[:, 0]

    def at_fixed_orders(self, key: Orders, toys: Data) -> Floats:
        """Return every toy's signed root in one model, with no selection."""
        fits = self._fits(None, self.margin.nested, toys)
        return self._profiles(key, fits, toys, np.arange(toys.size))[1]

    def __call__(self, toys: Data) -> SelectedProfiles:
        """Take a batch of toys of the nested models' base through the procedure."""
        nested, count = self.margin.nested, 0
        fits = self._fits(None, nested, toys)
        if nested.categories:
            used, count = self._used_by_category(toys)
        else:
            used = self._used(self.margin, fits, [nested.floor] * toys.size)
        choosing = defaultdict(list)
        for member, key in enumerate(used):
            choosing[key].append(member)
        (shift, root), names = np.full((2, toys.size), np.nan), np.full(toys.size, "", dtype=object)
        for key, members in choosing.items():
            if not isinstance(key, _NoModel):
                shift[members], root[members] = self._profiles(key, fits, toys, np.array(members))
                names[members] = describe(nested.orders(key))
        unselected = np.array([key is _NoModel.UNSELECTED for key in used])
        count += len(fits.done) + (2 if nested.categories else 1)
        return SelectedProfiles(shift, root, names, unselected, np.full(toys.size, count))
