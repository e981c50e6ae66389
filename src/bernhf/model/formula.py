"""A sample's formula: the one place that turns parameter values into a shape's arguments."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.layout import Sample
from bernhf.model.parameters import Parameters
from bernhf.shapes import SHAPES
from bernhf.shapes.autodiff import Jet, lift


class Formula:
    """A sample's `shape`, with the `indices` of the parameters that its arguments depend on."""

    def __init__(self, sample: Sample, parameters: Parameters) -> None:
        self.sample, self.shape = sample, SHAPES[sample.spec["shape"]["type"]]
        given = {key: value for key, value in sample.spec["shape"].items() if key != "type"}
        self._free = {k: parameters.positions[v] for k, v in given.items() if isinstance(v, str)}
        self._constants = {k: np.float64(v) for k, v in given.items() if k not in self._free}
        self._inverted = [key for key, i in self._free.items() if i in parameters.inverted]
        self.indices = list(dict.fromkeys(self._free.values()))

    @property
    def stated_location(self) -> str | float | None:
        """A peak's position in the workspace: a parameter's name or a number. None if no peak."""
        return self.sample.spec["shape"].get(self.shape.location)

    def indices_of(self, keys: Iterable[str | None]) -> list[int]:
        """Return the parameters that stand for any of these arguments."""
        return [self._free[key] for key in keys if key in self._free]

    def arguments(self, x: Floats) -> dict[str, Any]:
        """Return the arguments at x, (batch, parameters). Parameters are jets, keyed by index."""
        columns = x[0] if len(x) == 1 else x.T[:, :, None]  # numbers are quicker than arrays of one
        free = {key: Jet.variable(i, columns[i]) for key, i in self._free.items()}
        return self._constants | free | {key: free[key] ** -1.0 for key in self._inverted}

    def arguments_at(self, values: Floats) -> dict[str, float]:
        """Return the arguments at one point, as plain numbers."""
        return {key: lift(value).value for key, value in self.arguments(values[None]).items()}

    def flatten(self, values: Floats) -> None:
        """Change one point, in place, so that the formula covers its whole axis."""
        lo, *_, hi = self.sample.channel.edges[0]
        for key, value in self.shape.flat(lo, hi).items():
            values[self.indices_of([key])] = value
