"""No bound that the user did not state shapes a result, here or in an export."""

import numpy as np
import pyhf
import pytest
from helpers.counting import modifier, one_channel, sample
from scipy.optimize import minimize_scalar
from scipy.special import xlogy

import bernhf

NORMSYS = modifier("x", "normsys", {"hi": 1.05, "lo": 1 / 1.05})
HISTOSYS = modifier("x", "histosys", {"hi_data": [2100], "lo_data": [1900]})


def search(background, systematic, observed, signal=100.0, parameters=()):
    samples = [sample("s", [signal], modifier("mu")), sample("b", [background], systematic)]
    return one_channel(samples, [observed], "mu", parameters)


def deviance(count, rate):
    return 2 * (rate - count + xlogy(count, count / rate))


def lowest(function, lower=1e-6):
    return minimize_scalar(function, bounds=(lower, 100), options={"xatol": 1e-9}).fun


#: Each workspace, with -2 ln L against the saturated model at mu = 0 as a function of x.
PULLED = {
    "normsys": (search(2000, NORMSYS, 2900), lambda x: deviance(2900, 2000 * 1.05**x) + x**2),
    "histosys": (search(2000, HISTOSYS, 2900), lambda x: deviance(2900, 2000 + 100 * x) + x**2),
    "shapesys": (
        search(0.4, modifier("x", "shapesys", [0.6]), 12, 1),
        lambda x: deviance(12, 0.4 * x) + deviance(4 / 9, 4 / 9 * x),
    ),
    "staterror": (
        search(0.4, modifier("x", "staterror", [2.0]), 20, 1),
        lambda x: deviance(20, 0.4 * x) + ((x - 1) / 5) ** 2,
    ),
}


@pytest.mark.parametrize("backend", ["newton", "pyhf"])
@pytest.mark.parametrize("kind", PULLED)
def test_a_nuisance_goes_as_far_as_the_data_pull_it(kind, backend):
    workspace, by_hand = PULLED[kind]
    found = bernhf.significance(workspace, toys=0, backend=backend)
    assert found.z == pytest.approx(lowest(by_hand) ** 0.5, abs=1e-4)


def test_a_deficit_pulls_below_minus_five():
    found = bernhf.fit(search(2000, NORMSYS, 1200))
    by_hand = lowest(lambda x: deviance(1200, 2000 * 1.05**x) + x**2, -100)
    assert found.values["x"] < -5
    assert found.best.deviance == pytest.approx(by_hand)


def test_a_stated_bound_is_kept():
    workspace = search(2000, NORMSYS, 2900, parameters=[{"name": "x", "bounds": [[-5, 5]]}])
    z = PULLED["normsys"][1](5) ** 0.5
    assert bernhf.significance(workspace, toys=0).z == pytest.approx(z)


@pytest.mark.parametrize("kind", PULLED)
def test_pyhf_reaches_the_same_fit_in_an_export(kind):
    workspace, by_hand = PULLED[kind]
    stock = pyhf.Workspace(bernhf.compile(workspace).spec)
    model = stock.model()
    _, held = pyhf.infer.mle.fixed_poi_fit(0, stock.data(model), model, return_fitted_val=True)
    assert held - bernhf.fit(workspace).twice_nll == pytest.approx(lowest(by_hand), abs=1e-3)


@pytest.mark.parametrize("start", [-7, 7])
def test_a_start_beyond_pyhfs_bounds_is_valid_and_compiles(start):
    workspace = search(2000, NORMSYS, 2000, parameters=[{"name": "x", "inits": [start]}])
    assert bernhf.fit(workspace).values["x"] == pytest.approx(0, abs=1e-4)
    config = pyhf.Workspace(bernhf.compile_workspace(workspace).spec).model().config
    lower, upper = np.transpose(config.suggested_bounds())
    assert ((lower <= config.suggested_init()) & (config.suggested_init() <= upper)).all()
