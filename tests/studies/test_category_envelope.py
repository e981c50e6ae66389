"""The envelope with a choice in each category, against fits of every combination."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from helpers.categories import categories, falling
from helpers.review_models import put

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.studies.backgrounds.continuum import Continuum
from bernhf.studies.backgrounds.envelope_candidates import default_candidates, default_envelope

FEW = (
    "order 1",
    "order 3",
    "template x exponential, order 1",
    "power law, order 1",
    "dijet, order 2",
)


def both(workspace, names=FEW):
    """Return the envelope, and a fitter and a penalty for each combination of its candidates."""
    fitter = make_fitter(workspace, Settings())
    found = default_candidates(fitter)
    continua = [[one for one in own if not names or one.name in names] for own in found.continua]
    envelope, _ = default_envelope(fitter, candidates=found._replace(continua=continua))
    combinations = []
    for parts in itertools.product(*continua):
        own = make_fitter(Continuum.joined("", parts).applied(workspace), Settings())
        # Each candidate here has its order and a level, and a dijet function its end point too.
        size = sum(
            0 if "null" in one.name else int(one.name[-1]) + 1 + ("dijet" in one.name)
            for one in parts
        )
        combinations.append((own, size))
    return envelope, combinations


def brute_force(combinations, values):
    """Return the lowest point, and the profile at some values."""
    floor = min(own.best.deviance + size for own, size in combinations)
    held = [
        own.solve(hold={own.free_index(): values}).deviance + size for own, size in combinations
    ]
    return floor, np.min(held, axis=0)


@pytest.mark.parametrize(
    ("count", "systematic", "seed"), [(2, False, 0), (2, True, 1), (2, True, 2), (3, True, 3)]
)
def test_it_is_the_minimum_over_every_combination(count, systematic, seed):
    envelope, combinations = both(categories(count, seed=seed, systematic=systematic))
    interval = envelope.interval(0.6827)
    values = np.array([interval.lower, interval.upper, *np.linspace(-1, 3, 9)])
    floor, curve = brute_force(combinations, values)
    assert envelope.minimum == pytest.approx(floor, abs=1e-5)
    assert envelope.deviance(values) == pytest.approx(curve, abs=1e-5)
    assert curve[:2] - floor == pytest.approx([1, 1], abs=1e-3)
    assert 1 < len(envelope.names) < len(combinations)


def test_asimov_data_are_profiled_over_every_combination():
    envelope, combinations = both(categories(2, seed=1))
    values, generator = np.array([0.5, 2.0]), envelope.fitter
    asimov = generator.expected_data(envelope.point(0.0))
    _, curve = brute_force([(replace(own, data=asimov), n) for own, n in combinations], values)
    assert envelope.asimov(0.0).deviance(values) == pytest.approx(curve, abs=1e-5)


@pytest.mark.parametrize(
    ("count", "events", "mu", "systematic"),
    [(2, 4000, 1, False), (2, 4000, 1, True), (3, 4000, 1, True), (2, 150, 0.1, True)],
)
def test_toys_have_the_statistic_of_every_combination(count, events, mu, systematic):
    """Their envelope is interpolated, so it is judged by what moves a limit: sqrt(q) in sigmas."""
    envelope, combinations = both(categories(count, events=events, mu=mu, systematic=systematic))
    values = mu * np.array([0.5, 2.0])
    toys = envelope.fitter.model.sample(envelope.point(mu), 100, np.random.default_rng(0))
    free = np.min([own.solve(toys=toys).deviance + n for own, n in combinations], axis=0)
    held = [
        np.min(
            [f.solve(hold={f.free_index(): v}, toys=toys).deviance + n for f, n in combinations], 0
        )
        for v in values
    ]
    found = envelope.toy_fitter(values)(toys)
    assert found.converged.all()
    exact = np.sqrt((np.array(held) - free).T.clip(0))
    errors = np.sqrt(found.deviance - found.minimum[:, None]) - exact
    # A limit at two sigma moves by 1% for a shift of 0.02, and by 0.5% for noise of 0.1.
    assert np.abs(errors.mean(axis=0)).max() < 0.02
    assert errors.std() < 0.1


def test_one_category_skips_only_the_toy_fits_that_cannot_be_lowest():
    envelope, combinations = both(categories(1, seed=4), names=())
    values = np.linspace(-0.5, 3, 6)
    toys = envelope.fitter.model.sample(envelope.point(1.0), 50, np.random.default_rng(0))
    held = [
        np.min(
            [f.solve(hold={f.free_index(): v}, toys=toys).deviance + n for f, n in combinations], 0
        )
        for v in values
    ]
    assert envelope.toy_fitter(values)(toys).deviance == pytest.approx(np.array(held).T, abs=1e-4)


def test_the_study_lists_combinations_beside_an_alternative():
    workspace = categories(2, seed=1)
    true = {"name": "true", "order": None, "patch": []}
    for k in range(2):
        true["patch"] += put(f"/channels/{k}/samples/0/data", falling(k, 4000))
    how = {"max_order": 2, "families": False, "points": 5, "toys": 0}
    found = bernhf.envelope(workspace, alternatives=[true], **how)
    own = bernhf.fit(
        workspace.patch(true["patch"]).with_order("shape0", None).with_order("shape1", None)
    )
    listed = {model.name: model for model in found.models}
    assert listed["true"].value == pytest.approx(own.values["mu"], abs=1e-4)
    name = next(name for name in listed if name.startswith("cat0: order"))
    orders = [int(part[-1]) for part in name.split("; ")]
    other = bernhf.fit(workspace.with_order("shape0", orders[0]).with_order("shape1", orders[1]))
    assert listed[name].n_par == sum(orders) + 2
    gap = other.twice_nll + listed[name].n_par - own.twice_nll
    assert listed[name].minimum - listed["true"].minimum == pytest.approx(gap, abs=1e-5)


def test_large_combinations_take_turns_to_hold_their_arrays(monkeypatch):
    wanted = both(categories(2, seed=1))[0].interval(0.95)
    monkeypatch.setattr("bernhf.model.model._MANY_CELLS", 100)
    envelope, _ = both(categories(2, seed=1))
    assert envelope.interval(0.95) == wanted
    assert sum("layout" in vars(one.fitter.model) for one in envelope.profiles) <= 1
    assert len(envelope.profiles) > 1
