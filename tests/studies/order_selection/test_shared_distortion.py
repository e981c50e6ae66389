"""Categories cover together: none is selected below the distortion that they share."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import shared_wave

import bernhf
from bernhf.studies.order_selection.ladder import Fits
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.shared_distortion import CategoryFits, _SharedFits


def test_thirty_categories_fake_no_peak(shared, cli, tmp_path):
    source, saved = shared / "faults/open/results/common_wave_30.json", tmp_path / "out.json"
    selection = json.loads(cli("select-order", source, "--save-workspace", saved, "--json").stdout)
    assert min(selection["selected"].values()) == selection["shared_order"] >= 3
    assert bernhf.significance(bernhf.load(saved)).z == pytest.approx(1.5, abs=0.25)


@pytest.mark.slow
def test_a_slice_of_the_benchmark():
    alone, together = shared_wave.outcomes(10, 0.02, toys=400, seed=0)
    assert (alone.covered < 0.45, alone.above_two > 0.15) == (True, True)
    assert together.covered == pytest.approx(0.683, abs=0.07)  # three toy errors
    assert together.above_two < 2 * 0.0228


def test_without_a_distortion_it_costs_little():
    alone, together = shared_wave.outcomes(10, 0, toys=200, seed=0)
    assert 1 <= together.error / alone.error < 1.08


@pytest.mark.parametrize("kind", [{}, {"normalized": True}, {"exponential": True}])
@pytest.mark.parametrize("signs", [(1, 1, 1, 1), (-1, -1, -1, -1), (1, -1, 1, -1)])
def test_distortions_add_up_by_their_sign(signs, kind):
    bow = 0.015 * np.polynomial.legendre.legval(2 * shared_wave.X - 1, [0, 0, 1])
    counts = np.array([shared_wave.template(0, 50_000) * (1 + sign * bow) for sign in signs])
    workspace = shared_wave.workspace(counts).to_dict()
    for channel in workspace["channels"]:
        channel["samples"][0]["data"] = shared_wave.template(0, 50_000).tolist()
        channel["samples"][0]["modifiers"][0]["data"].update(kind)
        del channel["samples"][1]
    result = bernhf.select_order(workspace, max_order=3)
    assert result.shared_order == (2 if sum(signs) else None)
    assert set(result.selected.values()) == {result.shared_order}


def test_a_shared_step_gains_what_one_shared_polynomial_does():
    counts = np.random.default_rng(0).poisson(np.tile(shared_wave.expected(1, 0.02), (4, 1)))
    separate = shared_wave.workspace(counts).to_dict()
    for channel in separate["channels"]:
        channel["samples"][0]["data"] = shared_wave.template(0, 20_000).tolist()
        del channel["samples"][1]
    base = bernhf.fit(separate, toys=0).fitter
    ladders = NestedModels(base).categories.values()
    fits = _SharedFits([CategoryFits(one, Fits(one)) for one in ladders], (0, 0), size=1)
    for channel in separate["channels"]:
        channel["samples"][0]["modifiers"][0]["name"] = "shared"
    for row in bernhf.select_order(separate, toys=0, max_order=4).ladder[1:]:
        gain = fits.q(((row.order,),), ((row.order + 1,),))[0]
        assert gain**0.5 == pytest.approx(row.q**0.5, abs=0.03)


@pytest.mark.slow
def test_toys_select_as_the_verb_does():
    truth = shared_wave.expected(4, 0.02)
    selection, model = shared_wave.procedure(truth)
    counts = np.random.default_rng(1).poisson(truth, (6, *truth.shape))
    toys = model.data._replace(counts=counts.reshape(6, -1) * 1.0, aux=np.empty((6, 0)))
    linear, in_full = selection(toys), replace(selection, linear={})(toys)
    assert (alike := linear.model == in_full.model).sum() >= 5  # a test may be close to its cut
    assert linear.root[alike] == pytest.approx(in_full.root[alike], abs=0.1)
    for k, toy in enumerate(counts):
        result = bernhf.select_order(shared_wave.workspace(toy), max_order=6)
        assert in_full.model[k] == result.label(result.used)
        assert in_full.shift[k] == pytest.approx(result.in_use.poi, abs=1e-3)
