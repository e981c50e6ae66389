"""pyhf's two optimisers and cabinetry, with their defaults, fit high orders and steep spectra."""

import json
from dataclasses import replace

import cabinetry
import numpy as np
import pyhf
import pytest
from helpers.random_workspaces import random_workspace

import bernhf
from bernhf.interop.pyhf_mapping import Counterpart
from bernhf.interop.pyhf_modes import needed_modes, rewrite

ORDERS = range(3, 11)


@pytest.fixture(autouse=True)
def default_optimizer():
    yield
    pyhf.set_backend("numpy", "scipy")


@pytest.fixture(scope="module")
def peak(examples):
    return bernhf.load(examples / "peak_search.json")


@pytest.fixture
def dijet(cli, shared, tmp_path):
    form = ("--shape", "dijet:sqrt_s=13000", "--signal", "gaussian:mean=2000,sigma=100,yield=100")
    cli(
        "build",
        shared / "spectra/cms-dijet.csv",
        *form,
        "--order",
        2,
        "-o",
        path := tmp_path / "dijet.json",
    )
    return path


def check_readers(workspace, *, error_within, cls_with):
    """Each reader's fit, and CLs at the limit from the optimisers `cls_with`."""
    fit, limit = bernhf.fit(workspace, toys=0), bernhf.limit(workspace, toys=0).observed
    ours = bernhf.cls(workspace, limit, toys=0)
    model, data = cabinetry.model_utils.model_and_data(bernhf.compile(workspace).spec)
    poi, best = model.config.poi_index, pytest.approx(fit.values["mu"], abs=0.02 * fit.errors["mu"])
    values, twice_nll = pyhf.infer.mle.fit(data, model, return_fitted_val=True)
    assert (values[poi], twice_nll) == (best, pytest.approx(fit.twice_nll, abs=0.01))
    found = cabinetry.fit.fit(model, data)  # this is pyhf's fit with MINUIT
    assert found.bestfit[poi] == best
    assert found.best_twice_nll == pytest.approx(fit.twice_nll, abs=0.01)
    assert found.uncertainty[poi] == pytest.approx(fit.errors["mu"], rel=error_within)
    bounds = model.config.suggested_bounds()
    bounds[poi] = (0, bounds[poi][1])
    for optimizer in cls_with:
        pyhf.set_backend("numpy", optimizer)
        cls = pyhf.infer.hypotest(limit, data, model, par_bounds=bounds, return_expected_set=True)
        assert [cls[0], *cls[1]] == pytest.approx([ours.CLs_obs, *ours.CLs_exp], rel=0.01)


def test_pyhf_fits_the_dijet_export_as_built(cli, dijet):
    stock = pyhf.Workspace(json.loads((done := cli("compile", dijet)).stdout))
    model = stock.model()
    mu = pyhf.infer.mle.fit(stock.data(model), model)[model.config.poi_index]
    ours = bernhf.fit(bernhf.load(dijet), toys=0)
    assert mu == pytest.approx(ours.values["mu"], abs=0.01 * ours.errors["mu"])
    assert "--optimizer minuit" in done.stderr


@pytest.mark.parametrize("order", ORDERS)
def test_a_steep_spectrum_of_millions_of_events(dijet, order):
    # pyhf's round-off here limits HESSE to a few percent, and hides mu's slope from SLSQP.
    # With either strategy MINUIT calls about one CLs in 50 invalid, and round-off decides which.
    workspace = bernhf.load(dijet).with_order("shape", order)
    careful = pyhf.optimize.minuit_optimizer(strategy=2)
    try:
        check_readers(workspace, error_within=0.05, cls_with=[careful])
    except pyhf.exceptions.FailedMinimization:  # the export's note then says to try the default
        pyhf.set_backend("numpy", "scipy")
        check_readers(workspace, error_within=0.05, cls_with=["minuit"])


@pytest.mark.parametrize("order", ORDERS)
def test_high_orders(peak, order):
    check_readers(peak.with_order("shape", order), error_within=0.01, cls_with=["scipy", "minuit"])


def test_the_name_map_takes_modes_back_to_coefficients(peak):
    workspace = peak.with_order("shape", 8)
    export = bernhf.compile(workspace)
    model, data = export.pyhf_model_and_data()
    best = dict(zip(model.config.par_names, pyhf.infer.mle.fit(data, model), strict=True))
    modes, fit = export.name_map()["modes"]["shape"], bernhf.fit(workspace, toys=0)
    values = np.array(modes["matrix"]) @ [best[name] for name in modes["names"]]
    for name, value in zip(modes["coefficients"], values, strict=True):
        assert value == pytest.approx(fit.values[name], abs=0.02 * fit.errors[name])
    assert list(export.names) == ["mu"]


def test_an_easy_export_or_an_untuned_one_keeps_names_and_starts(cli, peak, tmp_path):
    assert bernhf.compile(peak).spec == bernhf.compile_workspace(peak).spec
    bernhf.save(high := peak.with_order("shape", 8), tmp_path / "high.json")
    untuned = json.loads(cli("compile", tmp_path / "high.json", "--no-tune").stdout)
    assert untuned == bernhf.compile_workspace(high).spec
    assert "shape[8]" in bernhf.to_pyhf(high, tune=False)[0].config.par_names


def test_a_coefficient_that_is_fixed_or_bounded_stays_a_parameter(peak):
    workspace = peak.with_order("shape", 10).with_parameter("shape[0]", fixed=True)
    model, _ = bernhf.to_pyhf(workspace, bounds={"shape[10]": (0, 3)})
    bounds = dict(zip(model.config.par_names, model.config.suggested_bounds(), strict=True))
    assert {"shape[0]", "shape_mode[8]"} < bounds.keys()
    assert list(bounds["shape[10]"]) == [0, 3]


@pytest.mark.parametrize("seed", range(20))
def test_modes_keep_the_likelihood(seed):
    for workspace in map(random_workspace, range(100 * seed, 100 * seed + 100)):
        compiled = bernhf.compile_workspace(workspace)
        if modes := dict(needed_modes(bernhf.Workspace(workspace), compiled, (), worst=1)):
            break
    assert modes
    rewrite(spec := json.loads(json.dumps(compiled.spec)), compiled, modes.values())
    replaced = {name for one in modes.values() for name in one.coefficients}
    names = {name: place for name, place in compiled.names.items() if name not in replaced}
    ours, (pdf, data) = bernhf.Model(workspace), replace(compiled, spec=spec).pyhf_model_and_data()
    pair = Counterpart(ours, pdf, names, modes.values())
    gaps = pair.gaps(pdf, data, None, ours.parameters.start, 3)
    assert gaps
    assert all(gap <= allowed for gap, allowed in gaps)
