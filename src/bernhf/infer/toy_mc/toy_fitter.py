"""Each toy's free fit, and its fits with one parameter held: what every test of toys is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.local_fitter import keep_lower
from bernhf.infer.toy_mc.settings import INCONSISTENT, TIE
from bernhf.model import Data
from bernhf.model.data import take


class ToyProfiles(NamedTuple):
    """The profile of each toy: the `fitted` value, its `minimum`, and (toys, values) `deviance`.

    Where several models compete, `model` has the name of each toy's best. Where there is one,
    `free` has its free fits in full.
    """

    fitted: Floats
    minimum: Floats
    deviance: Floats
    converged: Bools
    model: Any = None
    free: Minima | None = None

    @property
    @np.errstate(invalid="ignore")
    def ratio(self) -> Floats:
        """-2 ln of the profile likelihood ratio, (toys, values), with NaN where a fit failed."""
        rise = (self.deviance - self.minimum[:, None]).clip(0)
        return np.where(self.converged[:, None], rise, np.nan)

    @np.errstate(invalid="ignore")
    def signed_roots(self, values: Sequence[float]) -> Floats:
        """Return the root of `ratio`, which is negative where the fit is below the tested value."""
        return np.sign(self.fitted[:, None] - np.array(values)) * np.sqrt(self.ratio)


@dataclass(frozen=True)
class ToyFitter:
    """Profiles batches of toys of one model, at some `values` of the parameter at `index`.

    The free fits begin at `start`. Each held fit goes on from its toy's free fit, unless that may
    be on another branch: then give `held_starts`, (values, parameters). With `only_above_fit`, the
    minimum stands in for the profile below each toy's fit.
    """

    fitter: Fitter
    index: int
    values: Sequence[float]
    start: Floats
    held_starts: Floats | None = None
    only_above_fit: bool = False

    def __call__(self, toys: Data) -> ToyProfiles:
        """Fit each toy freely, and then at each value. All pairs of the two share batches."""
        free, forms = self.fitter.search_with_names(self.start, toys)
        values = np.array(self.values, dtype=float)
        fitted = free.values[:, [self.index]]
        needed = fitted < values if self.only_above_fit else fitted != values
        needed &= free.converged[:, None]
        deviance = np.tile(free.deviance[:, None], len(values))
        converged = np.ones(toys.size, dtype=bool)
        # With no signal, its shape does nothing. Held, it leaves the fit no flat direction.
        is_strength = self.index == self.fitter.model.signal.strength
        idle = self.fitter.signal_shape() if is_strength and (values == 0).any() else []
        without_signal = (values == 0) & bool(idle)
        step = max(toys.size, self.fitter.model.batch_size(toys))
        for wanted, also_held in ((needed & without_signal, idle), (needed & ~without_signal, [])):
            pairs = np.argwhere(wanted)
            for first in range(0, len(pairs), step):
                toy, value = pairs[first : first + step].T
                start = free.values[toy] if self.held_starts is None else self.held_starts[value]
                hold = {self.index: values[value]} | {i: start[:, i] for i in also_held}
                warm = self.held_starts is None
                held = self.fitter.search(start, hold, toys=take(toys, toy), warm=warm)
                deviance[toy, value] = held.deviance
                # An infinite deviance is an answer: that toy rules the value out.
                converged[toy[~held.converged & np.isfinite(held.deviance)]] = False
                self._follow_lower_fits(toys, free, held, toy)
        lowest_held = deviance.min(axis=1, initial=np.inf)
        converged &= free.converged & (lowest_held > free.deviance - INCONSISTENT)
        return ToyProfiles(
            free.values[:, self.index], free.deviance, deviance, converged, forms, free
        )

    def _follow_lower_fits(self, toys: Data, free: Minima, held: Minima, toy: Ints) -> None:
        """Repeat each free fit that missed a minimum, from its toy's lowest held fit."""
        below = np.flatnonzero(held.converged & (held.deviance < free.deviance[toy] - TIE))
        if len(below):
            below = below[np.argsort(held.deviance[below])]
            which, lowest = np.unique(toy[below], return_index=True)
            again = self.fitter.refit(held.values[below[lowest]], take(toys, which))
            keep_lower(free, again, which)
