"""The likelihood against pyhf and a direct implementation, and its derivatives against itself."""

import json
from pathlib import Path

import numpy as np
import pyhf
import pytest
from helpers import direct_likelihood
from helpers.counting import formula, modifier, one_channel, polynomial, sample, starts
from helpers.matrices import to_dense
from helpers.random_workspaces import random_workspace
from scipy.special import xlogy

import bernhf
from bernhf.backends import make_backend

REFERENCE = Path(__file__).parents[3] / "shared" / "corpus" / "reference.json"
CORPUS = list(json.loads(REFERENCE.read_text())) if REFERENCE.exists() else ["missing"]


def random_point(model, rng, spread=1.0):
    """A point inside the domain, with some systematics beyond one sigma."""
    p = model.parameters
    while True:
        noise = spread * rng.normal(size=len(p))
        x = p.start + np.where(p.linear, 0.05, 0.8 * np.minimum(p.scale, 1)) * noise
        x = np.where(np.array(p.kinds) == "shape", p.start + 0.1 * p.scale * noise, x)
        x = x.clip(p.lower, p.upper)
        if np.isfinite(model.twice_nll(x)) and (model.expected(x) > 0).all():
            return x
        spread *= 0.8


@pytest.mark.parametrize("name", CORPUS)
def test_published_likelihoods_equal_pyhfs(shared, name):
    workspace = bernhf.load(shared / "corpus" / name)
    model, stock = bernhf.Model(workspace), pyhf.Workspace(workspace.to_dict(), validate=False)
    pdf = stock.model(poi_name=None, validate=False)
    data = np.array(stock.data(pdf))
    round_off = 2e-15 * np.abs(xlogy(data, np.abs(data))).sum()
    order = [model.parameters.index(name) for name in pdf.config.par_names]
    assert sorted(order) == list(range(len(model.parameters)))
    assert model.parameters.fixed[order].tolist() == pdf.config.suggested_fixed()
    rng = np.random.default_rng(1)
    for x in (model.parameters.start, *(random_point(model, rng) for _ in range(3))):
        theirs = -2 * pdf.logpdf(x[order], data)[0]
        assert abs(model.twice_nll(x) - theirs) <= 1e-8 * abs(theirs) + round_off


@pytest.mark.parametrize("seed", range(40))
def test_random_workspaces_equal_a_direct_implementation(seed):
    workspace = random_workspace(seed)
    model = bernhf.Model(workspace)
    x = random_point(model, np.random.default_rng(seed))
    values = dict(zip(model.parameters.names, x, strict=True))
    assert model.twice_nll(x) == pytest.approx(
        direct_likelihood.twice_nll(workspace, values), rel=1e-10
    )


def assert_exact_derivatives(model, x, steps=None):
    steps = np.diag(1e-5 * np.minimum(model.parameters.scale, 1) if steps is None else steps)
    sizes = 2 * steps.diagonal()
    likelihood = model.likelihood  # this goes on smoothly where a polynomial turns negative
    observed = likelihood.observe(model.data)
    with np.errstate(all="ignore"):
        above, below = (likelihood.at(x + sign * steps, observed).value for sign in (1, -1))
    slopes = 2 * (above - below) / sizes
    bends = (
        np.array([model.gradient(x + h) - model.gradient(x - h) for h in steps]) / sizes[:, None]
    )
    held = np.ones(len(x), dtype=bool)  # nothing is mixed, so the coordinates are the parameters
    hessian = (
        2 * to_dense(make_backend(model, "newton").curvature(x[None], model.data, held).matrix)[0]
    )
    scale = np.sqrt(np.abs(bends.diagonal())) + 1
    np.testing.assert_allclose(model.gradient(x) / scale, slopes / scale, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(
        hessian / scale / scale[:, None], bends / scale / scale[:, None], atol=1e-5
    )


@pytest.mark.parametrize("seed", range(40))
def test_derivatives_match_finite_differences(seed):
    model = bernhf.Model(random_workspace(seed))
    assert_exact_derivatives(model, random_point(model, np.random.default_rng(seed)))


def test_derivatives_where_factors_are_exactly_zero():
    shift = {"hi_data": [6, 7], "lo_data": [4, 4]}
    factors = [modifier("a"), modifier("b"), modifier("g", "shapefactor"), polynomial(1)]
    samples = [sample("s", [5, 5], *factors, modifier("j", "histosys", shift)), sample("b", [9, 7])]
    model = bernhf.Model(one_channel(samples, [12, 9]))
    for zeros in (["a"], ["a", "b"], ["g[0]", "a"], ["shape[0]", "shape[1]"]):
        assert_exact_derivatives(model, model.vector(dict.fromkeys(zeros, 0) | {"j": 0.3}))


@pytest.mark.parametrize("seed", range(8))
def test_derivatives_of_clipped_samples(seed):
    rng = np.random.default_rng(seed)
    ends = ({f"{s}_data": rng.normal(1, 6, 12).tolist() for s in ("lo", "hi")} for _ in range(3))
    shifts = [modifier(f"a{i}", "histosys", data) for i, data in enumerate(ends)]
    factors = modifier("mu"), polynomial(2), modifier("a0", "normsys", {"lo": 0.8, "hi": 1.1})
    rare = sample("rare", np.ones(12), *shifts, *factors, modifier("g", "shapefactor"))
    model = bernhf.Model(one_channel([rare | {"clip": True}, sample("b", [30] * 12)], [35] * 12))
    x = random_point(model, rng)
    assert 0 < (model.expected(x) == 30).sum() < 12
    assert_exact_derivatives(model, x)


def test_derivatives_with_many_channels():
    rng, workspace = np.random.default_rng(0), one_channel([], [])
    workspace["channels"], workspace["observations"] = [], []
    for k in range(150):
        own = [
            sample(
                f"s{i}",
                rng.uniform(5, 9, 3),
                modifier("k"),
                modifier(f"n{(k + i) % 4}", "normsys", {"hi": 1.2, "lo": 0.9}),
            )
            for i in range(3)
        ]
        workspace["channels"].append({"name": f"c{k}", "samples": own})
        workspace["observations"].append({"name": f"c{k}", "data": rng.poisson(21, 3).tolist()})
    model = bernhf.Model(workspace)
    assert_exact_derivatives(model, random_point(model, rng))


SHAPES = {
    "gaussian": {"mean": 4.0, "sigma": 0.7},
    "exponential": {"slope": -0.4},
    "power_law": {"exponent": -2.0},
    "dijet": {"sqrt_s": 20.0, "p1": 3.0, "p2": -1.0, "p3": -0.2},
    "voigtian": {"mean": 4.0, "sigma": 0.05, "width": 0.6},
    "crystal_ball": {
        "mean": 4.0,
        "sigma": 0.5,
        "alpha_lo": 1.1,
        "n_lo": 3.0,
        "alpha_hi": 1.6,
        "n_hi": 5.0,
    },
}


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("form", ["binned", "extended", "plain"])
def test_derivatives_of_formulas(kind, form):
    rng = np.random.default_rng(3)
    rate = modifier("rate", "normsys", {"hi": 1.2, "lo": 0.7})
    shape = {"type": kind} | {key: key for key in SHAPES[kind]}
    own = [modifier("k"), rate, polynomial(2), polynomial(1, "other", normalized=True)]
    samples = [
        formula("f", shape, 60, *own),
        formula("flat", {"type": "uniform"}, 30, modifier("u")),
    ]
    settings, events = starts(**SHAPES[kind]), rng.uniform(1, 9, 80)
    if form == "binned":
        edges = [1, 2, 3.5, 4, 4.3, 6, 9]
        samples[0]["modifiers"].append(modifier("mc", "staterror", [0.5] * 6))
        workspace = one_channel(
            samples,
            np.histogram(events, edges)[0],
            "",
            settings,
            axes=[{"name": "x", "edges": edges}],
        )
    else:
        axes = [{"name": "x", "range": [1, 9]}]
        workspace = one_channel(
            samples, events, "", settings, axes=axes, extended=form == "extended"
        )
    model = bernhf.Model(workspace)
    assert_exact_derivatives(model, random_point(model, rng))


@pytest.mark.parametrize(("seed", "batch"), [(s, b) for s in range(8) for b in (1, 3, 60)])
def test_a_batch_solves_like_dense_matrices(seed, batch):
    model, rng = bernhf.Model(random_workspace(seed)), np.random.default_rng(seed)
    points = np.array([random_point(model, rng) for _ in range(3)])[np.arange(batch) % 3]
    backend, held = make_backend(model, "newton"), np.ones(points.shape[1], dtype=bool)
    matrix = backend.curvature(points, model.data, held).matrix
    last = to_dense(backend.curvature(points[-1:], model.data, held).matrix)[0]
    np.testing.assert_allclose(
        to_dense(matrix)[-1], last, rtol=1e-9, atol=1e-9 * np.abs(last).max()
    )
    shift = np.full(points.shape, np.abs(last).sum())
    matrix, right = matrix.plus_diagonal(shift), rng.normal(size=points.shape)
    wanted = np.linalg.solve(to_dense(matrix), right[:, :, None])[:, :, 0]
    factor = matrix.factorised()
    assert factor.ok.all()
    np.testing.assert_allclose(factor.solve(right), wanted, rtol=1e-8, atol=1e-14)


def test_a_negative_yield_is_outside_the_domain(cases):
    model = bernhf.Model(bernhf.load(cases / "negative_yield_region.json"))
    assert np.isfinite(model.twice_nll({"k": -0.25}))
    assert model.twice_nll({"k": -0.2501}) == np.inf


def test_other_data_are_checked(examples):
    model = bernhf.Model(bernhf.load(examples / "note_example.json"))
    counts = model.expected()
    assert bernhf.fit(model, data=counts).goodness_of_fit.deviance == pytest.approx(0, abs=1e-9)
    assert model.twice_nll(data={"spectrum": counts}) == model.twice_nll(data=counts)
    for bad in (counts[1:], -counts, counts * np.nan, "many"):
        with pytest.raises(bernhf.InputError, match="data"):
            bernhf.fit(model, data=bad)


def test_a_held_formula_fits_as_its_constant_does(examples):
    """With its mass held, a peak takes the path of linear models."""
    constant = bernhf.load(examples / "peak_search.json")
    named = constant.patch(
        [
            {"op": "replace", "path": "/channels/0/samples/1/shape/mean", "value": "m"},
            {
                "op": "add",
                "path": "/measurements/0/config/parameters/-",
                "value": {"name": "m", "inits": [140]},
            },
        ]
    )
    model, wanted = bernhf.Model(named), bernhf.fit(constant)
    elsewhere, found = (bernhf.fit(model, fixed={"m": mass}) for mass in (110, 125))
    assert found.twice_nll == pytest.approx(wanted.twice_nll, abs=1e-8)
    assert found.errors["mu"] == pytest.approx(wanted.errors["mu"], rel=1e-6)
    assert elsewhere.twice_nll == pytest.approx(model.twice_nll(elsewhere.values), abs=1e-8)
