"""A jet against finite differences."""

import numpy as np
import pytest


def assert_derivatives(jet, function, point, step=1e-4):
    moves = step * np.eye(len(point))
    value = function(*point)
    noise = 1e-15 * abs(value) / step**2
    assert jet.value == pytest.approx(value, rel=1e-12)
    for i, u in enumerate(moves):
        slope = (function(*point + u) - function(*point - u)) / (2 * step)
        assert jet.first.get(i, 0) == pytest.approx(slope, rel=1e-6, abs=1e-7)
        for j, v in list(enumerate(moves))[i:]:
            corners = [s * t * function(*point + s * u + t * v) for s in (1, -1) for t in (1, -1)]
            wanted = sum(corners) / (4 * step**2)
            assert jet.second.get((i, j), 0) == pytest.approx(wanted, rel=1e-4, abs=1e-5 + noise)
