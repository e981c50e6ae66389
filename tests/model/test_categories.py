"""A block for each category gives what one dense matrix does."""

import numpy as np
import pytest
from helpers import expression_models as built
from helpers.categories import categories
from helpers.matrices import to_dense
from helpers.random_workspaces import random_workspace

import bernhf
from bernhf.backends import make_backend
from bernhf.linalg.arrowhead import factorise
from bernhf.model import column_groups as grouping

SHARED = ("mu", "lumi", "jes")


def combined(workspaces):
    """Return workspaces side by side, with no parameter in common but those of `SHARED`."""
    out = {"version": "1.0.0", "bernhf": 2, "channels": [], "observations": []}
    settings = {}
    for k, own in enumerate(workspaces):

        def renamed(part, k=k):
            return part if part["name"] in SHARED else {**part, "name": f"w{k}{part['name']}"}

        for channel in own["channels"]:
            samples = [
                {**s, "modifiers": list(map(renamed, s["modifiers"]))} for s in channel["samples"]
            ]
            out["channels"].append(renamed({**channel, "samples": samples}))
        out["observations"] += map(renamed, own["observations"])
        for setting in map(renamed, own["measurements"][0]["config"]["parameters"]):
            settings[setting["name"]] = setting
    config = {"poi": "mu", "parameters": list(settings.values())}
    return {**out, "measurements": [{"name": "fit", "config": config}]}


def with_formulas(k, unbinned):
    """A category with its own slope, factor and exponential polynomial, and a shared mass."""
    rng = np.random.default_rng(k)
    tilt = built.modifier("tilt", "bernstein", {"order": 1 + k % 2, "exponential": True})
    continuum = built.sample({"type": "exponential", "slope": f"w{k}slope"}, 300, [tilt])
    peak = {"type": "gaussian", "mean": "mass", "sigma": 3}
    factors = [built.modifier("mu"), built.factor(f"1 + mu*w{k}c**2"), built.modifier("k")]
    data = rng.uniform(100, 160, 200) if unbinned else rng.poisson(10, 30)
    samples = [continuum, built.sample(peak, 20, factors, "signal")]
    return built.workspace(samples, data, unbinned, slope=-0.01, c=0.3)


def formula_categories(unbinned):
    workspace = combined([with_formulas(k, own) for k, own in enumerate(unbinned)])
    workspace["measurements"][0]["config"]["parameters"].append({"name": "mass", "inits": [125]})
    return workspace


@pytest.fixture
def both(monkeypatch):
    """Return a workspace's model with blocks, and without, whatever they cost."""

    def models(workspace):
        monkeypatch.setattr(grouping, "_INDEXING", -np.inf)
        grouped = bernhf.Model(workspace)
        assert grouped.likelihood.cells.columns.grouped
        monkeypatch.setattr(grouping, "_INDEXING", np.inf)
        plain = bernhf.Model(workspace)
        assert not plain.likelihood.cells.columns.grouped
        return grouped, plain

    return models


CASES = {
    **{
        f"random {seed}": lambda seed=seed: combined(
            [random_workspace(4 * seed + k) for k in range(4)]
        )
        for seed in range(12)
    },
    "linear": lambda: categories(4, systematic=False),
    "binned formulas": lambda: formula_categories([False] * 3),
    "events": lambda: formula_categories([True] * 3),
    "bins and events": lambda: formula_categories([True, False, True, False]),
}


@pytest.mark.parametrize("case", CASES)
def test_derivatives_and_solutions_are_those_of_the_dense_matrix(both, case):
    grouped, plain = both(CASES[case]())
    rng, own = np.random.default_rng(0), plain.parameters
    x = own.start + 0.02 * own.scale * rng.normal(size=(3, len(own)))
    x[0, own.index("mu")] = 0
    held = np.ones(len(own), dtype=bool)
    found, wanted = (
        make_backend(model, "newton").curvature(x, model.data, held).matrix
        for model in (grouped, plain)
    )
    dense = to_dense(wanted)
    size = np.abs(dense).max(axis=2) + 1
    np.testing.assert_allclose(to_dense(found) / size[:, None], dense / size[:, None], atol=1e-12)
    np.testing.assert_allclose(grouped.gradient(x[1]), plain.gradient(x[1]), rtol=1e-9, atol=1e-9)

    ridge, right = np.abs(dense).sum(axis=2) + 1, rng.normal(size=x.shape)
    ridge[2, own.n_global - 1] *= -2
    factor = factorise(found, held=np.zeros(x.shape, dtype=bool), ridge=ridge)
    assert factor.ok.tolist() == [True, True, False]
    solved = np.linalg.solve(dense + ridge[:, None] * np.eye(len(own)), right[..., None])[..., 0]
    np.testing.assert_allclose(factor.solve(right)[:2], solved[:2], rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize("order", [2, 9])
@pytest.mark.parametrize("systematic", [False, True])
def test_fits_errors_and_toys_are_the_same(both, order, systematic):
    workspace = categories(5, systematic=systematic)
    for k in range(5):
        workspace = workspace.with_order(f"shape{k}", order + k % 2)
    grouped, plain = both(workspace)
    found, wanted = bernhf.fit(grouped), bernhf.fit(plain)
    assert found.valid
    assert found.twice_nll == pytest.approx(wanted.twice_nll, abs=1e-8)
    np.testing.assert_allclose(found.covariance, wanted.covariance, rtol=1e-4, atol=1e-9)
    limits = (bernhf.limit(model, toys=200).observed for model in (grouped, plain))
    assert next(limits) == pytest.approx(next(limits), rel=0.1)


def test_a_flat_direction_across_categories_is_found(both):
    workspace = categories(4, events=4e6).to_dict()
    for channel in workspace["channels"]:
        channel["samples"][0]["modifiers"].append(built.modifier("k"))
    found, wanted = map(bernhf.fit, both(workspace))
    assert found.valid
    assert found.flat_directions == wanted.flat_directions != []
    assert found.errors["mu"] == pytest.approx(wanted.errors["mu"], rel=1e-5)


def test_second_derivatives_grow_linearly_with_categories():
    assert bernhf.Model(categories(200)).hessian_size == 200 * (2 + 3) ** 2


def test_ties_are_transitive():
    ties = [{"a"}, {"b"}, set(), {"c"}, {"c", "a"}, {"b"}]
    assert grouping.tied_together(ties).tolist() == [0, 1, 2, 0, 0, 1]


def test_one_item_ties_a_long_chain_of_groups_together():
    ties = [("a",), ("b",), ("c",), ("d",), ("d", "c", "b", "a")]
    assert grouping.tied_together(ties).tolist() == [0, 0, 0, 0, 0]
