"""A staterror with Poisson constraints, in the model and in the compiled workspace."""

import numpy as np
import pytest
from scipy.stats import poisson

import bernhf
from bernhf.compiler import compile_workspace

POISSON = {"name": "stat", "constraint": "poisson"}


def sample(name, data, errors, *modifiers):
    stat = {"name": "stat", "type": "staterror", "data": errors}
    return {"name": name, "data": data, "modifiers": [stat, *modifiers]}


def two_channels(*settings, polynomial=False):
    mu = {"name": "mu", "type": "normfactor", "data": None}
    shape = [{"name": "shape", "type": "bernstein", "data": {"order": 1}}] * polynomial
    first = [sample("s", [2, 5, 1], [0.3, 0.4, 0], mu), sample("b", [8, 5, 4], [0.4, 0.3, 0])]
    second = [sample("b", [20, 10], [2, 2], *shape)]
    return {
        "version": "1.0.0",
        "channels": [{"name": "b", "samples": first}, {"name": "a", "samples": second}],
        "observations": [{"name": "b", "data": [12, 9, 6]}, {"name": "a", "data": [22, 7]}],
        "measurements": [
            {"name": f"fit{i}", "config": {"poi": "mu", "parameters": parameters}}
            for i, parameters in enumerate(settings)
        ],
    }


def test_the_likelihood_is_the_closed_form():
    model = bernhf.Model(two_channels([POISSON]))
    gamma = np.array([1.1, 0.8, 0.95, 1.05, 1])
    tau = np.array([100, 25, 400, 400, 1])
    main = poisson.logpmf([22, 7, 12, 9, 6], gamma * [20, 10, 12, 15, 6])
    wanted = -2 * (main.sum() + poisson.logpmf(tau, gamma * tau).sum())
    values = {"mu": 2} | {f"stat[{i}]": value for i, value in enumerate(gamma)}
    assert model.twice_nll(values) == pytest.approx(wanted, abs=1e-10)
    assert model.parameters.fixed.tolist() == [False] * 5 + [True]
    assert bernhf.Workspace(two_channels([POISSON]))["bernhf"] == 2


@pytest.mark.parametrize("polynomial", [False, True])
@pytest.mark.parametrize(
    "stated", [{}, {"auxdata": [90, 20, 7, 0, 1], "factors": [95, 9, 8, 2, 1]}]
)
def test_pyhf_has_the_same_likelihood(polynomial, stated):
    workspace = two_channels([POISSON | stated], polynomial=polynomial)
    workspace["channels"][0]["mask"] = [False, polynomial, False]
    compilation, ours = compile_workspace(workspace), bernhf.Model(workspace)
    model, data = compilation.pyhf_model_and_data()
    point = np.random.default_rng(1).uniform(0.8, 1.2, model.config.npars)
    where = {n: model.config.par_slice(s).start + i for n, (s, i) in compilation.names.items()}
    values = {name: point[i] for name, i in where.items()}
    assert ours.twice_nll(values) == pytest.approx(-2 * model.logpdf(point, data)[0], abs=1e-9)
    fixed = {name for name, i in where.items() if model.config.suggested_fixed()[i]}
    assert fixed == {"stat[4]"}


@pytest.mark.parametrize("settings", [([POISSON], []), ([], [POISSON])])
def test_a_measurement_with_other_constraints_is_left_out(settings):
    compilation = compile_workspace(two_channels(*settings))
    assert [m["name"] for m in compilation.spec["measurements"]] == ["fit0"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (POISSON | {"sigmas": [1] * 5}, "'sigmas' does not apply to a Poisson staterror"),
        (POISSON | {"auxdata": [-1] * 5}, "negative count"),
        (POISSON | {"name": "mu"}, "needs both 'auxdata' and 'factors'"),
    ],
)
def test_settings_that_do_not_fit_are_refused(setting, cause):
    with pytest.raises(bernhf.InputError, match=cause):
        bernhf.Workspace(two_channels([setting]))
