"""A change of coordinates, x = T u, that mixes parameters only within a few small sets."""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints


class Transform(NamedTuple):
    """T is the identity but for its `blocks`: the members of each set, and their matrix.

    Each method takes vectors along the last axis.
    """

    blocks: tuple[tuple[Ints, Floats], ...]

    @property
    def mixed(self) -> Ints:
        """The parameters that differ from their coordinates."""
        return np.concatenate([members for members, _ in self.blocks])

    def parameters(self, coordinates: Floats) -> Floats:
        """Return T u."""
        out = coordinates.copy()
        for members, matrix in self.blocks:
            out[..., members] = coordinates[..., members] @ matrix.T
        return out

    def coordinates(self, parameters: Floats) -> Floats:
        """Return the u of a batch of points x."""
        out = parameters.copy()
        for members, matrix in self.blocks:
            out[:, members] = np.linalg.solve(matrix, parameters[:, members].T).T
        return out

    @property
    def transposed(self) -> "Transform":
        """T^T, which takes a gradient by x to one by u."""
        return Transform(tuple((members, matrix.T) for members, matrix in self.blocks))
