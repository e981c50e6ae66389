"""Asimov data that are made at the starts, with no look at the observed data."""

import numpy as np
import pytest
from helpers.expression_models import modifier, sample, workspace

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings

SAMPLES = [
    sample({"type": "uniform"}, 3000, [modifier("norm", "normsys", {"hi": 1.2, "lo": 0.8})]),
    sample({"type": "gaussian", "mean": 130, "sigma": 3}, 60, [modifier("mu")], "signal"),
]


def observing(count):
    return bernhf.Workspace(workspace(SAMPLES, [count] * 30))


@pytest.mark.parametrize("poi", [0.0, 2.0])
def test_prefit_data_are_the_yields_at_the_starts(poi):
    fitter = make_fitter(observing(160), Settings(asimov=True, prefit=True, asimov_poi=poi))
    assert fitter.data.counts[0] == pytest.approx(fitter.model.expected({"mu": poi}))
    assert fitter.data.aux.tolist() == [[0]]


def test_only_a_prefit_limit_is_the_same_for_all_data():
    def limits(**options):
        sources = observing(100), observing(160)
        return [bernhf.limit(source, asimov=True, toys=0, **options).observed for source in sources]

    assert np.ptp(limits(prefit=True)) == 0
    assert np.ptp(limits()) > 0.1


def test_prefit_data_fill_the_blinded_bins():
    blinded = observing(160).with_mask("c", (124, 136))
    fit = bernhf.fit(blinded, asimov=True, prefit=True, toys=0)
    assert [fit.values["mu"], fit.values["norm"]] == pytest.approx([1, 0], abs=1e-6)
