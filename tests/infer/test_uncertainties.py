"""Ranking, yields and the Cramer-Rao bound against separate fits and dense linear algebra."""

import numpy as np
import pytest
from helpers.counting import modifier, one_channel, polynomial, sample

import bernhf


@pytest.fixture(scope="module")
def model(examples):
    return bernhf.Model(bernhf.load(examples / "multi_channel.json"))


def test_impacts_are_real_refits(model):
    best, impacts = bernhf.fit(model), {one.name: one for one in bernhf.ranking(model).impacts}
    for name, prior in {"jet_scale": 1, "lumi": 0.02}.items():
        value, error, one = best.values[name], best.errors[name], impacts[name]
        moves = [error, -error, prior, -prior]
        shifts = [
            bernhf.fit(model, fixed={name: value + move}).values["mu"] - best.values["mu"]
            for move in moves
        ]
        assert [one.postfit_up, one.postfit_down, one.prefit_up, one.prefit_down] == pytest.approx(
            shifts, abs=1e-5
        )
        centre = model.parameters.start[model.parameters.index(name)]
        assert (one.pull, one.constraint) == pytest.approx(
            ((value - centre) / prior, error / prior)
        )


def test_a_polynomial_is_one_group(model):
    best, found = bernhf.fit(model), bernhf.ranking(model, groups={"theory": ["*_xsec"]}, refits=3)

    def share(*names):
        held = bernhf.fit(model, fixed={name: best.values[name] for name in names})
        return (best.errors["mu"] ** 2 - held.errors["mu"] ** 2) ** 0.5

    assert found.groups["polynomial shape"] == pytest.approx(
        share("shape[0]", "shape[1]"), rel=1e-4
    )
    assert found.groups["theory"] == pytest.approx(share("diboson_xsec"), rel=1e-4)
    (shape,) = (one for one in found.impacts if one.name.startswith("shape"))
    assert (shape.postfit_up - shape.postfit_down) / 2 == pytest.approx(
        found.groups["polynomial shape"], rel=0.05
    )
    assert sum(one.refitted for one in found.impacts) == 3
    constrained = [model.parameters.names[i] for i in model.parameters.constrained]
    alone = bernhf.fit(model, fixed={name: best.values[name] for name in constrained})
    assert found.statistical == pytest.approx(alone.errors["mu"], rel=1e-4)


def jacobian(model, x):
    return (
        np.array([model.expected(x + h) - model.expected(x - h) for h in 1e-6 * np.eye(len(x))]).T
        / 2e-6
    )


def test_yield_errors_propagate_the_covariance(model):
    found, p = bernhf.yields(model), model.parameters
    prior = np.diag(
        (p.sigma**2 + np.divide(1, p.tau, out=np.zeros(len(p)), where=p.tau > 0)) * ~p.fixed
    )
    for stage, x, covariance in (
        ("prefit", p.start, prior),
        ("postfit", found.fit.best.values, found.fit.covariance),
    ):
        predictions, slopes = (
            [getattr(c, stage) for c in found.channels.values()],
            jacobian(model, x),
        )
        errors = np.concatenate([one.total.errors for one in predictions])
        np.testing.assert_allclose(
            errors, np.sqrt(np.diag(slopes @ covariance @ slopes.T)), rtol=1e-5
        )
        sums = [
            np.sum([band.values for band in one.samples.values()], axis=0) for one in predictions
        ]
        np.testing.assert_allclose(np.concatenate(sums), model.expected(x))


def test_yields_that_no_data_can_split_have_no_error():
    twins = [sample("a", [20, 10], modifier("p")), sample("b", [40, 20], modifier("q"))]
    found = bernhf.yields(one_channel(twins, [66, 33])).channels["c"].postfit
    assert found.samples["a"].errors == [None, None]
    assert found.total.errors == pytest.approx([66 / 99**0.5, 33 / 99**0.5])


def test_the_cramer_rao_bound_is_the_inverse_fisher_information():
    shift = modifier("j", "histosys", {"hi_data": [33, 21, 9, 6], "lo_data": [28, 19, 12, 5]})
    model = bernhf.Model(
        one_channel([sample("b", [30, 20, 10, 5], polynomial(1), shift)], [41, 14, 15, 2])
    )
    found = bernhf.cramer_rao(model)
    x = found.fit.best.values
    slopes = jacobian(model, x)
    information = slopes.T @ (slopes / model.expected(x)[:, None]) + np.diag(model.parameters.sigma)
    np.testing.assert_allclose(found.covariance, np.linalg.inv(information), rtol=1e-6)
    assert found.parameters["j"].observed != pytest.approx(found.parameters["j"].expected, rel=0.01)
