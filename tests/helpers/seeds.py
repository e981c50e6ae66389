"""Seeds of a property test, of which the quick tests run the first few."""

import pytest


def seeds(count, *, quick, slow=()):
    return [
        seed if seed < quick and seed not in slow else pytest.param(seed, marks=pytest.mark.slow)
        for seed in range(count)
    ]
