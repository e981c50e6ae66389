"""One likelihood held twice, by us and by pyhf: translating between the two, and comparing them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import xlogy

from bernhf.arrays import Floats
from bernhf.model import Model

if TYPE_CHECKING:
    import pyhf

RELATIVE = 1e-9
ROUND_OFF = 4e-15  # pyhf's, in -2 ln L, for each unit of the sum of n ln n over its data
_SPREADS = (1.0, 0.3, 0.1, 1e-2, 1e-3, 1e-5, 0.0)


def as_array(tensor: Any) -> Floats:
    """Return a tensor of pyhf's current backend, or a list, as a NumPy array."""
    import pyhf

    tensors = pyhf.get_backend()[0]
    return np.array(tensors.tolist(tensors.astensor(tensor)), dtype=float)


def round_off(data: Floats) -> float:
    """Return a bound on pyhf's round-off in -2 ln L."""
    sizes = np.maximum(np.abs(data), 1)
    return ROUND_OFF * float(xlogy(sizes, sizes).sum())


def scattered(model: Model, centre: Floats, spread: float, rng: np.random.Generator) -> Floats:
    """Move every parameter, the fixed ones too. Systematics reach both sides of +-1."""
    noise = spread * rng.uniform(0.2, 1, len(centre)) * rng.choice([-1, 1], len(centre))
    size = np.where(centre == 0, 1, np.abs(centre))
    return centre + noise * np.where(model.parameters.linear, 0.2 * size, 1.6)


@dataclass(frozen=True)
class Modes:
    """pyhf's normfactors `names`, which stand for our `coefficients` = `matrix` @ their values."""

    coefficients: list[str]
    names: list[str]
    matrix: list[list[float]]

    def values(self, coefficients: Floats) -> Floats:
        """Return the modes' values, given the coefficients along the first axis."""
        return np.linalg.solve(self.matrix, coefficients).astype(float)


class Counterpart:
    """Where a pyhf model has the parameters of ours. `names` takes ours to (its set, index).

    It keeps no reference to the pyhf model.
    """

    def __init__(
        self,
        model: Model,
        pdf: "pyhf.Model",
        names: Mapping[str, Sequence[Any]],
        modes: Iterable[Modes] = (),
    ) -> None:
        self.model, ours = model, model.parameters.names
        self._start = np.array(pdf.config.suggested_init(), dtype=float)
        self._shared = np.array([name in names for name in ours], dtype=bool)
        places = (names[name] for name in ours if name in names)
        self.index = np.array([pdf.config.par_slice(s).start + i for s, i in places], dtype=int)
        self._modes = [
            (
                one,
                [model.parameters.index(name) for name in one.coefficients],
                [pdf.config.par_slice(name).start for name in one.names],
            )
            for one in modes
        ]
        self._varied = self._shared.copy()
        for _, coefficients, _ in self._modes:
            self._varied[coefficients] = True

    def theirs(self, values: Floats) -> Floats:
        """Return a point of ours in pyhf's order."""
        out = self._start.copy()
        out[self.index] = values[self._shared]
        for modes, coefficients, slots in self._modes:
            out[slots] = modes.values(values[coefficients])
        return out

    def _points(self, centre: Floats, count: int) -> Iterator[Floats]:
        """Yield seeded points about a centre, as far off as every yield stays above 0."""
        rng = np.random.default_rng(0)
        for _ in range(count):
            for spread in _SPREADS:
                point = np.where(self._varied, scattered(self.model, centre, spread, rng), centre)
                if (self.model.expected(point) >= 0).all():
                    yield point
                    break

    def gaps(
        self, pdf: "pyhf.Model", their_data: Any, our_data: Any, centre: Floats, count: int
    ) -> list[tuple[float, float]]:
        """Return at up to `count` points the difference in -2 ln L, and what rounding allows."""
        noise, gaps = round_off(as_array(their_data)), []
        for point in self._points(centre, count):
            if np.isfinite(ours := self.model.twice_nll(point, our_data)):
                with np.errstate(all="ignore"):
                    theirs = -2 * as_array(pdf.logpdf(self.theirs(point), their_data))[0]
                gap = float(np.nan_to_num(abs(theirs - ours), nan=np.inf, posinf=np.inf))
                gaps.append((gap, RELATIVE * max(abs(ours), 1) + noise))
        return gaps
