"""Each kind of constraint, against SciPy's densities, closed forms and finite differences."""

import numpy as np
import pytest
from helpers.derivatives import assert_derivatives_match_differences
from helpers.small_workspace import modifier
from scipy import stats

import bernhf

COVARIANCE = [[0.04, 0.018, -0.005], [0.018, 0.09, 0.02], [-0.005, 0.02, 0.01]]
MEANS = [1.1, 0.9, 1.0]
SETTINGS = {
    "gaussian": {"name": "k", "auxdata": [1.2], "sigmas": [0.3]},
    "two-sided": {"name": "k", "auxdata": [1.2], "sigmas": [0.3], "sigmas_below": [0.1]},
    "poisson": {"name": "k", "constraint": "poisson", "auxdata": [4], "factors": [5]},
    "none": {"name": "jes", "constraint": "none", "bounds": [[-1, 1]]},
    "wide systematic": {"name": "jes", "auxdata": [0.5], "sigmas": [2]},
    "coefficients": {"name": "poly", "auxdata": MEANS, "sigmas": [0.1, 0.2, 0.3]},
    "one coefficient": {"name": "poly[1]", "auxdata": [0.9], "sigmas": [0.2]},
    "correlated": {"name": "poly", "auxdata": MEANS, "covariance": COVARIANCE},
}


def workspace(*settings, channels=1):
    def channel(i):
        polynomial = modifier(f"poly{i or ''}", "bernstein", {"order": 2})
        systematic = modifier("jes", "normsys", {"lo": 0.9, "hi": 1.2})
        samples = [
            {"name": "a", "data": [50, 40, 30, 20, 10], "modifiers": [polynomial]},
            {"name": "b", "data": [5, 9, 2, 7, 4], "modifiers": [modifier("k", "normfactor")]},
            {"name": "c", "data": [1, 5, 9, 5, 1], "modifiers": [systematic]},
        ]
        return {"name": f"c{i}", "samples": samples}

    return {
        "version": "1.0.0",
        "channels": [channel(i) for i in range(channels)],
        "observations": [{"name": f"c{i}", "data": [60, 50, 44, 30, 17]} for i in range(channels)],
        "measurements": [{"name": "m", "config": {"poi": "k", "parameters": list(settings)}}],
    }


def log_density(kind, values):
    k, jes = values["k"], values["jes"]
    poly = [values[f"poly[{i}]"] for i in range(3)]
    usual = stats.norm.logpdf(jes)
    side = 0.1 if k < 1.2 else 0.3
    return {
        "gaussian": stats.norm.logpdf(1.2, k, 0.3),
        "two-sided": stats.norm.logpdf(1.2, k, side) + np.log(2 * side / 0.4),
        "poisson": stats.poisson.logpmf(4, 5 * k),
        "none": -usual,
        "wide systematic": stats.norm.logpdf(0.5, jes, 2) - usual,
        "coefficients": stats.norm.logpdf(MEANS, poly, [0.1, 0.2, 0.3]).sum(),
        "one coefficient": stats.norm.logpdf(0.9, poly[1], 0.2),
        "correlated": stats.multivariate_normal.logpdf(MEANS, poly, COVARIANCE),
    }[kind]


@pytest.mark.parametrize("kind", SETTINGS)
@pytest.mark.parametrize("k", [0.8, 1.5])
def test_each_kind_adds_its_density(kind, k):
    model, plain = bernhf.Model(workspace(SETTINGS[kind])), bernhf.Model(workspace())
    values = {"k": k, "jes": 0.4, "poly[0]": 1.3, "poly[1]": 0.7, "poly[2]": 1.05}
    added = model.twice_nll(values) - plain.twice_nll(values)
    assert added == pytest.approx(-2 * log_density(kind, values), abs=1e-10)
    assert model.workspace["bernhf"] == 3
    assert_derivatives_match_differences(model, model.vector(values))


def test_a_correlated_constraint_in_one_of_many_categories():
    setting = {**SETTINGS["correlated"], "name": "poly7"}
    model = bernhf.Model(workspace(setting, channels=40))
    assert model.likelihood.cells.columns.grouped
    assert_derivatives_match_differences(model, model.parameters.start + 0.05)


def test_a_fit_that_sees_almost_nothing_returns_the_covariance():
    document = workspace(SETTINGS["correlated"], {"name": "k", "fixed": True})
    document["channels"][0]["samples"][0]["data"] = [1e-6] * 5
    result = bernhf.fit(document)
    assert [result.values[f"poly[{i}]"] for i in range(3)] == pytest.approx(MEANS, abs=1e-5)
    errors = [result.errors[f"poly[{i}]"] for i in range(3)]
    assert errors == pytest.approx(np.sqrt(np.diag(COVARIANCE)), rel=1e-5)


def test_auxiliary_data_are_drawn_from_their_densities():
    model = bernhf.Model(workspace(SETTINGS["correlated"], SETTINGS["two-sided"]))
    aux = model.sample(None, 40_000, np.random.default_rng(0)).aux
    place = model.parameters.aux_positions
    coefficients = aux[:, [place[f"poly[{i}]"] for i in range(3)]]
    np.testing.assert_allclose(np.cov(coefficients.T), COVARIANCE, atol=2e-3)
    gap = 1 - aux[:, place["k"]]  # the parameter less its auxiliary datum
    assert (gap < 0).mean() == pytest.approx(0.25, abs=0.01)
    assert stats.kstest(-gap[gap < 0] / 0.1, "halfnorm").pvalue > 1e-3
    assert stats.kstest(gap[gap > 0] / 0.3, "halfnorm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("kind", "name", "width"),
    [
        ("gaussian", "k", 0.3),
        ("two-sided", "k", 0.2),
        ("poisson", "k", 5**-0.5),
        ("none", "jes", 0),
        ("correlated", "poly[1]", 0.3),
    ],
)
def test_every_kind_has_a_width(kind, name, width):
    parameters = bernhf.Model(workspace(SETTINGS[kind])).parameters
    assert parameters.width[parameters.index(name)] == pytest.approx(width)
    assert parameters.is_constrained[parameters.index(name)] == (width > 0)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"name": "k", "auxdata": [1]}, "needs both 'auxdata' and 'sigmas'"),
        ({"name": "k", "sigmas_below": [1]}, "two-sided constraint needs"),
        ({"name": "k", "constraint": "poisson", "auxdata": [3]}, "'auxdata' and 'factors'"),
        ({**SETTINGS["poisson"], "bounds": [[-1, 5]]}, "cannot be negative"),
        ({"name": "k", "auxdata": [1], "covariance": [[1]]}, "'covariance' does not apply"),
        ({"name": "jes", "constraint": "none", "sigmas": [1]}, "normsys with no constraint"),
        ({"name": "jes", "constraint": "poisson"}, "'constraint' does not apply"),
        ({**SETTINGS["correlated"], "sigmas": [1, 1, 1]}, "'sigmas' does not apply"),
        ({**SETTINGS["correlated"], "covariance": [[1, 1, 1]] * 3}, "not positive definite"),
        ({**SETTINGS["correlated"], "covariance": np.tri(3)}, "not symmetric"),
        ({**SETTINGS["correlated"], "covariance": [[1]] * 3}, "not square"),
        ({**SETTINGS["correlated"], "covariance": -np.eye(3)}, "on its diagonal"),
        ({"name": "poly[0]", "auxdata": [1], "covariance": [[1]]}, "the whole polynomial"),
    ],
)
def test_an_incomplete_constraint_is_refused(setting, words):
    with pytest.raises(bernhf.InputError, match=words):
        bernhf.Workspace(workspace(setting))
