"""Fits whose last steps are lost in round-off end at the minimum, and at once."""

import numpy as np
import pytest
from helpers.expression_models import EDGES, modifier, sample, workspace
from scipy.optimize import brentq

import bernhf
from bernhf.model.likelihood import Likelihood

CENTRES = (EDGES[1:] + EDGES[:-1]) / 2


def mean_of_exponential(slope, low=EDGES[0], width=EDGES[-1] - EDGES[0]):
    return low - 1 / slope - width / np.expm1(-slope * width)


@pytest.mark.parametrize("seed", range(6))
def test_a_billion_events_at_the_centres_of_bins(seed, monkeypatch):
    falling = np.exp(-CENTRES / 30)
    counts = np.random.default_rng(seed).poisson(1e9 * falling / falling.sum())
    formula = sample({"type": "exponential", "slope": "slope"}, 1e9, [modifier("mu")])
    document = workspace([formula | {"in_bins": "centre"}], counts, slope=-0.02) | {"bernhf": 3}
    evaluations, evaluate = [], Likelihood.at
    monkeypatch.setattr(Likelihood, "at", lambda *a: evaluations.append(1) or evaluate(*a))

    result = bernhf.fit(document, toys=0)

    mean = np.average(CENTRES, weights=counts)
    slope = brentq(lambda slope: mean_of_exponential(slope) - mean, -1, -0.001, xtol=1e-15)
    assert result.converged
    assert len(evaluations) <= 6
    assert result.values["slope"] == pytest.approx(slope, abs=0.01 * result.errors["slope"])
    assert result.values["mu"] == pytest.approx(counts.sum() / 1e9, abs=0.01 * result.errors["mu"])
