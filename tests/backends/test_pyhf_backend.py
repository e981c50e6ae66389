"""The pyhf backend, against known minima, closed forms, pyhf's logpdf and the direct likelihood."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyhf
import pytest
from helpers.direct_likelihood import expected, twice_nll
from helpers.matrices import to_dense
from helpers.random_workspaces import random_workspace
from iminuit import Minuit
from scipy.optimize import nnls
from scipy.special import ndtr

import bernhf
from bernhf.backends import FitBatch, make_backend
from bernhf.backends.pyhf_minuit import PyhfBackend

LADDERS = json.loads((Path(__file__).parent.parent / "cases" / "ladders.json").read_text())


def problems(model, **fixed):
    held = model.parameters.fixed | np.isin(model.parameters.names, list(fixed))
    bounds = model.parameters.lower, model.parameters.upper
    return FitBatch(model.data, model.vector(fixed)[None], held[None], *bounds)


def fit(workspace, **fixed):
    """Return the backend, the values by name and the deviance of a fit that must converge."""
    backend = PyhfBackend(bernhf.Model(workspace))
    minima = backend.minimize(problems(backend.model, **fixed))
    assert minima.converged.all()
    assert (backend.expected(minima.values) >= 0).all()
    values = dict(zip(backend.model.parameters.names, minima.values[0], strict=True))
    return backend, values, minima.deviance[0]


def curvature(backend, values):
    model = backend.model
    found = backend.curvature(model.vector(values)[None], model.data, model.parameters.fixed)
    return to_dense(found.matrix)[0]


def counting(counts, *samples, parameters=()):
    """A one-channel workspace from (yields, modifiers) pairs."""
    listed = [{"name": f"s{i}", "data": d, "modifiers": m} for i, (d, m) in enumerate(samples)]
    return {
        "version": "1.0.0",
        "channels": [{"name": "SR", "samples": listed}],
        "observations": [{"name": "SR", "data": counts}],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": list(parameters)}}],
    }


MU = {"name": "mu", "type": "normfactor", "data": None}


@pytest.mark.parametrize("path", LADDERS)
def test_ladders(path, cases, request):
    folder = cases.parent if path.startswith("cases") else request.getfixturevalue("shared")
    workspace = bernhf.load(folder / path)
    (name,) = workspace.polynomials
    for row in LADDERS[path]["ladder"]:
        _, values, deviance = fit(workspace.with_order(name, row["order"]))
        assert deviance == pytest.approx(row["deviance"], abs=2e-5)
        assert values.get("mu") == pytest.approx(row.get("mu", values.get("mu")), abs=2e-4)


@pytest.mark.parametrize(
    "path",
    [
        "atlas-sbottom/BkgOnly.json.gz",
        "atlas-3l-rjr/BkgOnly.json.gz",
        "atlas-displaced.json.gz",
        "atlas-dv-muon.json.gz",
        "atlas-2l-ewk.json.gz",
    ],
)
def test_published_minima(path, shared):
    reference = json.loads((shared / "corpus/reference.json").read_text())[path]
    backend, values, _ = fit(bernhf.load(shared / "corpus" / path))
    assert backend.model.twice_nll(values) == pytest.approx(
        reference["twice_nll_best_known"], abs=1e-4
    )


@pytest.mark.parametrize(
    ("case", "right"),
    [
        ("large_counts_false_minimum", {"k": 2.5}),
        ("negative_yield_region", {"k": -0.25}),
        ("nuisance_at_default_bound", {"norm": 14, "k": 0}),
        ("nan_cls_deep_deficit", {"k": 0}),
    ],
)
def test_cases_that_trip_pyhfs_own_fit(case, right, cases):
    _, values, _ = fit(bernhf.load(cases / f"{case}.json"))
    assert {name: values[name] for name in right} == pytest.approx(right, abs=1e-6)


def test_a_flat_direction_converges_and_shows_in_the_curvature(cases):
    backend, values, _ = fit(bernhf.load(cases / "bernstein_redundant_norm.json"))
    products = [values["k"] * values[name] for name in ("c0", "c1", "c2")]
    assert products == pytest.approx([1.3003, 0.7954, 1.1027], abs=1e-4)
    smallest, next_smallest, *_, largest = np.linalg.eigvalsh(curvature(backend, values))
    assert abs(smallest) < 1e-10 * largest < 1e-6 * next_smallest


def test_a_start_on_a_saddle_is_left():
    both_up = {"name": "a", "type": "normsys", "data": {"lo": 1.3, "hi": 1.3}}
    workspace = counting([140], ([100], [both_up]))
    backend, values, _ = fit(workspace)
    scan = min(twice_nll(workspace, {"a": a}) for a in np.linspace(0.5, 1.5, 201))
    assert scan - 1e-3 < backend.model.twice_nll(values) <= scan


def test_a_start_with_a_negative_yield_is_left():
    setting = {"name": "mu", "inits": [-4], "bounds": [[-5, 5]]}
    _, values, _ = fit(counting([7], ([2], [MU]), ([3], []), parameters=[setting]))
    assert values["mu"] == pytest.approx(2, abs=1e-8)


def test_no_minimum_is_claimed_where_a_yield_must_be_negative():
    model = bernhf.Model(counting([0, 27], ([8, 3], [MU]), ([2, 30], [MU | {"name": "b"}])))
    backend, stuck = PyhfBackend(model), problems(model, mu=-1)
    assert backend.minimize(stuck).values[0].tolist() == pytest.approx([-1, 4], abs=1e-6)
    assert not backend.minimize(replace(stuck, upper=np.array([9.0, 3.0]))).converged[0]
    assert not backend.minimize(problems(model, mu=-1, b=1)).converged[0]


def test_a_batch_has_its_own_data_and_fixed_parameters():
    model = bernhf.Model(counting([7], ([2], [MU]), ([3], [])))
    data = model.data._replace(counts=np.array([[7.0], [1], [9]]))
    fixed = np.array([[False], [False], [True]])
    batch = replace(problems(model), data=data, start=np.ones((3, 1)), fixed=fixed)
    minima = pickle.loads(pickle.dumps(PyhfBackend(model))).minimize(batch)
    assert minima.values[:, 0].tolist() == [pytest.approx(2), 0, 1]
    closed_form = [0, 2 * (2 - np.log(3)), 2 * (-4 + 9 * np.log(9 / 5))]
    assert minima.deviance == pytest.approx(closed_form, abs=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_random_workspaces(seed):
    workspace = random_workspace(seed)
    backend, values, deviance = fit(workspace)
    model, rates = backend.model, expected(workspace, values)
    in_order = np.concatenate([rates[channel["name"]][1] for channel in workspace["channels"]])
    assert backend.expected(model.vector(values)[None])[0] == pytest.approx(in_order, rel=1e-8)
    constant = model.deviance_offset(model.data)[0]
    assert deviance + constant == pytest.approx(twice_nll(workspace, values), abs=1e-7)
    x, limits = model.vector(values), model.parameters
    # At a minimum the gradient is a sum of the normals of the inequalities that bind.
    polynomials, unit = model.positive_polynomials, np.eye(len(x))
    at_zero = polynomials.change(unit)[:, polynomials.at(x[None])[0] < 1e-6]
    bounds = unit[:, x < limits.lower + 1e-3], -unit[:, x > limits.upper - 1e-3]
    normals = np.hstack([0 * unit[:, :1], at_zero, *bounds])[~limits.fixed]
    gradient = model.gradient(x)[~limits.fixed]
    assert np.abs(gradient - normals @ nnls(normals, gradient)[0]).max() < 1e-3


@pytest.mark.parametrize("seed", range(10))
def test_curvature_matches_differences_of_the_models_gradient(seed):
    backend, values, _ = fit(random_workspace(seed))
    model = backend.model
    x, free = model.vector(values), np.ix_(*[~model.parameters.fixed] * 2)
    rows = [model.gradient(x + h) - model.gradient(x - h) for h in 1e-6 * np.eye(len(x))]
    right = np.array(rows)[free] / 4e-6
    scale = np.sqrt(np.abs(np.diag(right))) + 1e-3
    assert np.abs((curvature(backend, values)[free] - right) / np.outer(scale, scale)).max() < 2e-3


def test_errors_match_plain_hesse_on_pyhfs_logpdf(examples):
    workspace = bernhf.load(examples / "peak_search.json")
    backend, values, _ = fit(workspace)
    errors = np.sqrt(np.diag(np.linalg.inv(curvature(backend, values))))
    model, data = bernhf.to_pyhf(workspace)
    names = model.config.par_names
    best = [values[name] for name in names]
    minuit = Minuit(lambda x: -2 * model.logpdf(x, data)[0], best, name=names)
    minuit.hesse()
    assert errors == pytest.approx([minuit.errors[name] for name in values], rel=3e-3)


def test_the_unmasked_model_has_every_bin():
    workspace = counting([7, 5], ([2, 4], [MU]))
    workspace["channels"][0]["mask"] = [False, True]
    model, point = bernhf.Model(workspace), np.array([[3.0]])
    assert PyhfBackend(model).expected(point).tolist() == [[6]]
    assert PyhfBackend(model.unmasked).expected(point).tolist() == [[6, 12]]


def test_a_fixed_shape_parameter_cannot_be_moved():
    workspace = counting(
        [7, 5], ([2, 4], [MU]), parameters=[{"name": "c", "inits": [-1], "fixed": True}]
    )
    falling = {"name": "b", "shape": {"type": "exponential", "slope": "c"}, "yield": 5}
    workspace["channels"][0]["samples"].append(falling | {"modifiers": []})
    backend, values, _ = fit(workspace)
    assert values["c"] == -1
    with pytest.raises(bernhf.InputError, match="only at its start"):
        backend.minimize(problems(backend.model, c=-2))


def test_pyhfs_global_backend_is_left_alone_and_32_bits_are_refused():
    workspace, before = counting([7], ([2], [MU])), pyhf.get_backend()
    fit(workspace)
    assert pyhf.get_backend() == before
    pyhf.set_backend("numpy", precision="32b")
    try:
        with pytest.raises(bernhf.InputError, match="64b"):
            fit(workspace)
    finally:
        pyhf.set_backend(*before)


def test_cls_of_a_published_signal_point(shared):
    folder = shared / "corpus/atlas-sbottom"
    (patch,) = folder.glob("*1400_950_60*")
    workspace = bernhf.load(folder / "BkgOnly.json.gz", [patch])
    backend, _, lowest = fit(workspace)
    model = backend.model
    tested, null = problems(model, **{model.poi: 1}), problems(model, **{model.poi: 0})
    background = backend.minimize(null).values
    asimov = model.asimov(background[0], backend.expected(background)[0])
    q = backend.minimize(tested).deviance[0] - lowest
    qa = backend.minimize(replace(tested, data=asimov)).deviance[0]
    z = q**0.5 if q <= qa else (q + qa) / (2 * qa**0.5)
    assert ndtr(-z) / ndtr(qa**0.5 - z) == pytest.approx(0.021373, abs=1e-5)
    assert 2 * ndtr(-(qa**0.5)) == pytest.approx(0.064971, abs=1e-5)


@pytest.mark.parametrize("seed", [61, 132, 162])
def test_degenerate_products_of_parameters_reach_newtons_minimum(seed):
    backend, _, deviance = fit(random_workspace(seed))
    newton = make_backend(backend.model, "newton").minimize(problems(backend.model))
    assert deviance == pytest.approx(newton.deviance[0], abs=1e-6)
