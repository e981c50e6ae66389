"""What shares work between fits gives the numbers of fits that share none."""

import numpy as np
import pytest
from helpers.categories import categories
from helpers.counting import modifier, one_channel, polynomial, sample
from helpers.many_nuisances import many_nuisances
from helpers.random_workspaces import random_workspace

import bernhf
from bernhf.backends.newton import backend
from bernhf.infer.hypotests import settings
from bernhf.model.likelihood import Likelihood

SHIFTS = ("postfit_up", "postfit_down", "prefit_up", "prefit_down")


def impacts(workspace):
    found = bernhf.ranking(workspace, asimov=True)
    ordered = sorted(found.impacts, key=lambda one: one.name)
    return np.array([[getattr(one, key) for key in SHIFTS] for one in ordered], float) / found.error


def bounded_nuisances():
    workspace = many_nuisances(40, seed=1).with_parameter("rate0", bounds=[[0, 0.5]])
    return workspace.with_parameter("shape0", bounds=[[-0.1, 0.1]])


@pytest.mark.parametrize(
    "workspace",
    [
        pytest.param(many_nuisances(60), id="many"),
        pytest.param(bounded_nuisances(), id="bounds"),
        pytest.param(categories(14), id="categories"),
        *(pytest.param(random_workspace(s, shapefactors=False), id=str(s)) for s in range(4)),
    ],
)
def test_refits_that_share_a_hessian_end_where_newtons_do(monkeypatch, workspace):
    monkeypatch.setattr(backend, "_WORTH_SHARING", 0)
    found = impacts(workspace)
    monkeypatch.setattr(backend, "_WORTH_SHARING", np.inf)
    np.testing.assert_allclose(found, impacts(workspace), atol=1e-4)


@pytest.fixture
def hessians(monkeypatch):
    """The size of each batch of Hessians that is computed."""
    sizes, hessian = [], Likelihood.hessian

    def counted(self, point, *arguments, **keywords):
        sizes.append(len(point.x))
        return hessian(self, point, *arguments, **keywords)

    monkeypatch.setattr(Likelihood, "hessian", counted)
    return sizes


def test_a_ranking_needs_few_hessians(hessians):
    assert all(one.refitted for one in bernhf.ranking(many_nuisances(200)).impacts)
    assert sum(hessians) < 20


def test_a_flat_direction_does_not_throw_the_starts_of_a_limit_away(shared, hessians):
    """With no signal, one of this card's coefficients follows r with a slope of 1e30."""
    card = shared / "combine/cards/StephenChao-datacards/cards/0lepton/combined.txt"
    bernhf.limit(bernhf.from_datacard(card, mass=125), toys=0)
    assert sum(hessians) < 140


@pytest.mark.parametrize("seed", range(4))
def test_fits_that_follow_one_another_end_where_one_batch_does(monkeypatch, seed):
    workspace = many_nuisances(20, seed=seed)

    def results():
        limit = bernhf.limit(workspace, toys=0)
        return [limit.observed, *limit.expected, *bernhf.scan(workspace, points=9).delta]

    together = results()
    monkeypatch.setattr(bernhf.Model, "batch_size", lambda *_, **__: 1)
    assert results() == pytest.approx(together, abs=1e-6)


def few_events(signal=1.0):
    rate = modifier("rate", "normsys", {"hi": 1.3, "lo": 0.75})
    samples = [
        sample("b", [6, 2, 0.5], rate),
        sample("s", signal * np.array([1, 1.5, 1]), modifier("mu")),
    ]
    return one_channel(samples, [7, 2, 1], "mu")


@pytest.mark.slow
def test_a_band_is_that_of_toys_fitted_at_every_value(monkeypatch):
    found = bernhf.limit(few_events(), toys=20_000)
    monkeypatch.setattr(settings, "SAME_STATISTIC", 1)
    wanted = bernhf.limit(few_events(), toys=20_000)
    assert found.observed == pytest.approx(wanted.observed, rel=0.015)
    assert found.expected == pytest.approx(wanted.expected, rel=0.03)


def test_a_grid_draws_its_toys_near_the_contour():
    background = bernhf.Workspace(few_events())
    sizes = {"weak": 0.1, "near": 1.6, "strong": 7}
    points = {name: (size, few_events(size)) for name, size in sizes.items()}
    found = bernhf.grid(background, bernhf.PatchSet.create(background, points, "size")).results
    assert found["weak"].toys == found["strong"].toys < found["near"].toys
    for name, (_, workspace) in points.items():
        wanted = bernhf.cls(workspace, toys=5000)
        assert found[name].observed == pytest.approx(wanted.CLs_obs, abs=4 * found[name].error)


def test_a_normalized_polynomial_on_one_bin_changes_nothing():
    shape = polynomial(3)
    shape["data"]["normalized"] = True
    samples = [sample("b", [37.3], shape), sample("s", [5], modifier("mu"))]
    model = bernhf.Model(one_channel(samples, [30], "mu"))
    assert model.expected([0, 1e15, -1e15, 1e15]) == pytest.approx([37.3], rel=1e-14)
    found = bernhf.fit(random_workspace(35))
    assert found.twice_nll == pytest.approx(10.0506, abs=1e-3)  # iminuit's, with those held
