"""Which formula shapes to try on a spectrum, and where their fits start."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.shapes import SHAPES, bin_fractions
from bernhf.shapes.autodiff import lift

#: An end point this many times the axis's end is at infinity: (1 - z)^p1 is then an exponential.
FAR_END = 1000

_SMOOTH = ("uniform", "exponential", "power_law")
_PEAKS = ("gaussian", "voigtian", "crystal_ball")


@dataclass(frozen=True)
class Spectrum:
    """What a shape has to describe: the `counts` of the bins that are `seen`, and no others."""

    edges: Floats
    seen: Bools
    counts: Floats

    @property
    def centres(self) -> Floats:
        return ((self.edges[:-1] + self.edges[1:]) / 2)[self.seen]

    @property
    def density(self) -> Floats:
        return self.counts / np.diff(self.edges)[self.seen]

    def candidates(self, has_signal: bool, frozen: bool) -> list[str]:
        """Name the shapes worth a fit. A peak is not one if it could stand in for the signal."""
        ends = self.density[[0, -1]]
        peaked = not has_signal and ends.max() < self.density.max() / 2
        # Three parameters either way. A free end point can run off in later fits, so a shape that
        # is not to be frozen has it at infinity.
        dijet = "dijet:p3=0" if frozen else f"dijet:sqrt_s={FAR_END * float(self.edges[-1])}"
        kinds = (*_SMOOTH, dijet, *(_PEAKS if peaked else ()))
        if self.edges[0] > 0:
            return list(kinds)
        return [kind for kind in kinds if not SHAPES[kind.partition(":")[0]].positive_axis]

    def start(self, kind: str, held: Mapping[str, float]) -> dict[str, float]:
        """Return rough values of the parameters that are not held."""
        free = [key for key in SHAPES[kind].keys if key not in held]
        guess = SHAPES[kind].guess
        rough = guess(*self._centre_and_sigma()) if guess else self._log_linear(kind, held, free)
        return {key: rough[key] for key in free}

    def total(self, kind: str, parameters: Mapping[str, float]) -> float:
        """Return the yield in all bins that gives the right count in those that are seen."""
        share = bin_fractions(kind, parameters, self.edges)[self.seen].sum()
        return float(self.counts.sum() / max(share, 1e-3))

    def _centre_and_sigma(self) -> tuple[float, float]:
        shares = np.cumsum(self.counts) / self.counts.sum()
        lo, median, hi = np.interp([0.25, 0.5, 0.75], shares, self.edges[1:][self.seen])
        sigma = float(max(hi - lo, np.diff(self.edges).min()) / 1.5)
        return float(median), sigma

    def _log_linear(
        self, kind: str, held: Mapping[str, float], free: list[str]
    ) -> dict[str, float]:
        """Fit ln(density), which is linear in these shapes' parameters, with Poisson weights."""
        filled = self.counts > 0
        x, weight = self.centres[filled], np.sqrt(self.counts[filled])

        def log_density(raised: str) -> Floats:
            units = {key: float(key == raised) for key in free}
            return lift(SHAPES[kind].log_density(x, **held, **units)).value

        base = log_density("")
        terms = np.column_stack([np.ones_like(x), *(log_density(key) - base for key in free)])
        terms[:, 1:] -= np.average(terms[:, 1:], axis=0, weights=weight)
        target = np.log(self.density[filled]) - base
        solution = np.linalg.lstsq(terms * weight[:, None], target * weight)[0]
        return dict(zip(free, solution[1:].tolist(), strict=True))
