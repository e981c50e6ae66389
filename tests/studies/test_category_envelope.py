"""The envelope that is built for several categories, against fits of every combination."""

import itertools
import json

import numpy as np
import pytest
from helpers.categories import categories, falling
from helpers.review_models import put

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.studies.backgrounds.function_families import category_families
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.plan import SelectionPlan

QUICK = {"max_order": 2, "points": 5, "toys": 0}


def every_combination(workspace):
    """Return the plain workspace of each combination of the candidates, with its parameters."""
    fitter, plan = make_fitter(workspace, Settings()), SelectionPlan(max_order=2)
    lists = [
        [*one.orders()[2:], *(member.variant for member in one.members())]
        for one in category_families(fitter, list(workspace.polynomials), plan)
    ]
    for parts in itertools.product(*lists):
        # Each candidate here has its order and a level, and a dijet function its end point too.
        size = sum(int(one.name[-1]) + 1 + ("dijet" in one.name) for one in parts)
        yield Variant.joined("", parts).applied(workspace), size


@pytest.mark.slow
def test_the_curve_is_the_minimum_over_every_combination():
    workspace = categories(2, seed=1)
    result = bernhf.envelope(workspace, **QUICK)
    values = np.array([result.interval.lower, result.interval.upper, *result.values])
    floors, curves, sizes = [], [], []
    for plain, size in every_combination(workspace):
        fitter = make_fitter(plain, Settings())
        floors.append(fitter.best.deviance + size)
        curves.append(fitter.solve(hold={fitter.free_index(): values}).deviance + size)
        sizes.append(size)
    assert np.min(curves, axis=0) - min(floors) == pytest.approx([1, 1, *result.delta], abs=1e-4)
    assert len(set(result.winners)) > 1
    listed = {model.name: model for model in result.models}
    assert listed[result.best].n_par == sizes[np.argmin(floors)]
    for winner, k in zip(result.winners, np.argmin(curves, axis=0)[2:], strict=True):
        assert listed[winner].minimum == pytest.approx(floors[k] - min(floors), abs=1e-5)
        assert listed[winner].delta == pytest.approx(curves[k][2:] - min(floors), abs=0.05)


@pytest.mark.slow
def test_the_study_lists_combinations_beside_an_alternative():
    workspace = categories(2, seed=1)
    true = {"name": "true", "order": None, "patch": []}
    for k in range(2):
        true["patch"] += put(f"/channels/{k}/samples/0/data", falling(k, 4000))
    result = bernhf.envelope(workspace, alternatives=[true], families=False, **QUICK)
    alone = bernhf.fit(workspace.patch(true["patch"]).with_orders({"shape0": None, "shape1": None}))
    listed = {model.name: model for model in result.models}
    assert listed["true"].value == pytest.approx(alone.values["mu"], abs=1e-4)
    name = next(name for name in listed if name.startswith("cat0: order"))
    orders = [int(part[-1]) for part in name.split("; ")]
    other = bernhf.fit(workspace.with_orders({"shape0": orders[0], "shape1": orders[1]}))
    assert listed[name].n_par == sum(orders) + 2
    gap = other.twice_nll + listed[name].n_par - alone.twice_nll
    assert listed[name].minimum - listed["true"].minimum == pytest.approx(gap, abs=1e-5)
    assert bernhf.fit(result.workspace).model.forms.name == result.best


@pytest.mark.slow
def test_redundant_coefficients_are_not_counted():
    free = {"name": "level", "type": "normfactor", "data": None}
    workspace = categories(2, seed=1)
    plain = bernhf.envelope(workspace, families=False, **QUICK)
    doubled = bernhf.envelope(
        workspace.add_modifier("continuum", free, "cat0"), families=False, **QUICK
    )
    assert doubled.delta == pytest.approx(plain.delta, abs=1e-4)
    assert [model.n_par for model in doubled.models] == [model.n_par for model in plain.models]


@pytest.mark.slow
def test_a_saved_envelope_gives_every_verb_what_the_option_does(cli, tmp_path):
    bernhf.save(categories(2, seed=1), plain := tmp_path / "w.json")
    stored = tmp_path / "envelope.json"

    def run(*words):
        return json.loads(cli(*words, "--toys", 0, "--json").stdout)

    study = run("envelope", plain, "--points", 3, "--save-workspace", stored)
    assert json.loads(stored.read_text())["bernhf"] == 3
    assert bernhf.Model(bernhf.load(stored)).forms.name == study["best"]
    for verb, key in (("significance", "z"), ("limit", "observed"), ("cls", "CLs_obs")):
        assert run(verb, stored)[key] == pytest.approx(
            run(verb, plain, "--envelope")[key], rel=1e-4
        )
    assert run("interval", stored)["parameters"]["mu"] == pytest.approx(study["interval"], abs=1e-4)
    again = run("envelope", stored, "--points", 3)
    assert again["delta"] == pytest.approx(study["delta"], abs=1e-4)
    assert again["observed_limit"] == pytest.approx(study["observed_limit"], rel=1e-4)
