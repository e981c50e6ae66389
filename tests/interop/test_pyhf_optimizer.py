"""pyhf's own inference on our optimizer, against the same on pyhf's optimizers."""

import gc
import pickle
import weakref

import numpy as np
import pyhf
import pytest
from helpers.random_workspaces import random_workspace
from pyhf.infer import hypotest, mle

import bernhf


@pytest.fixture(autouse=True)
def ours():
    pyhf.set_backend("numpy", bernhf.Optimizer())
    yield
    pyhf.set_backend("numpy", "scipy")


def stock(workspace, **options):
    workspace = pyhf.Workspace(bernhf.Workspace(workspace).to_dict())
    model = workspace.model(**options)
    return model, workspace.data(model)


@pytest.fixture
def example(examples):
    return bernhf.compile(bernhf.load(examples / "multi_channel.json")).spec


def use_minuit():
    pyhf.set_backend("numpy", pyhf.optimize.minuit_optimizer(tolerance=1e-5, strategy=2))


def test_values_errors_and_correlations_are_minuits():
    model = pyhf.simplemodels.correlated_background([12, 11], [50, 52], [45, 57], [55, 47])
    data = [68, 60, *model.config.auxdata]
    flags = {"return_uncertainties": True, "return_correlations": True, "return_fitted_val": True}
    flags["par_bounds"] = [(-100, 100)] * 2  # MINUIT's errors are distorted near a bound
    *found, result = mle.fit(data, model, return_result_obj=True, **flags)
    held = mle.fixed_poi_fit(0.5, data, model, **flags)
    assert result.success
    assert np.sqrt(np.diag(result.hess_inv)) == pytest.approx(result.unc)
    use_minuit()
    theirs = (*mle.fit(data, model, **flags), *mle.fixed_poi_fit(0.5, data, model, **flags))
    for one, other in zip((*found, *held), theirs, strict=True):
        assert np.shape(one) == np.shape(other)
        assert one == pytest.approx(other, abs=2e-3)


def test_hypotest_and_limit_are_pyhfs():
    model = pyhf.simplemodels.uncorrelated_background([12, 11], [50, 52], [3, 7])
    data = [51, 48, *model.config.auxdata]

    def results():
        observed, band = hypotest(1.0, data, model, return_expected_set=True)
        limit, limits = pyhf.infer.intervals.upper_limits.upper_limit(
            data, model, np.linspace(0.1, 3, 6)
        )
        return np.array([observed, *band, limit, *limits])

    found = results()
    pyhf.set_backend("numpy", "scipy")
    assert found == pytest.approx(results(), rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_callers_data_bounds_and_fixed_values_are_honoured(seed):
    model, data = stock(random_workspace(seed, polynomials=False, masks=False, shapes=False))
    rng, config = np.random.default_rng(seed), model.config
    data = np.array(data) * rng.uniform(0.97, 1.03, len(data))
    data[config.nmaindata :] += 0.02
    start, fixed = config.suggested_init(), config.suggested_fixed()
    fixed[seed % config.npars] = True
    bounds = [(x - 0.05, x + 0.08) for x in start]
    best, value = mle.fit(data, model, start, bounds, fixed, return_fitted_val=True)
    assert value == pytest.approx(mle.twice_nll(best, data, model)[0], rel=1e-9)
    assert (best[fixed] == np.array(start)[fixed]).all()
    assert all(lo <= x <= hi for x, (lo, hi) in zip(best, bounds, strict=True))
    pyhf.set_backend("numpy", "scipy")
    polished = mle.fit(data, model, best.tolist(), bounds, fixed, return_fitted_val=True)[1]
    assert polished > value - 1e-6


def test_1lbb_is_as_published(shared):
    folder = shared / "corpus" / "atlas-1lbb"
    patchset = bernhf.load_patchset(folder / "patchset.json.gz")
    model, data = stock(patchset.apply(bernhf.load(folder / "BkgOnly.json.gz"), (1000, 0)))
    assert hypotest(1.0, data, model) == pytest.approx(0.585681, abs=1e-4)


def test_pyhfs_likelihood_is_evaluated_once_and_the_model_is_not_kept(example):
    class Counting(pyhf.Model):
        calls = 0

        def logpdf(self, pars, data):
            self.calls += 1
            return super().logpdf(pars, data)

    plain, data = stock(example)
    model = Counting(plain.spec)
    assert hypotest(1.0, data, model) == hypotest(1.0, data, model)
    assert model.calls == 1
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None
    assert pickle.loads(pickle.dumps(pyhf.get_backend()[1])).name == "bernhf"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"clip_bin_data": 0}, "clips"),
        ({"clip_sample_data": 0}, "clips"),
        ({"batch_size": 2}, "batched"),
        ({"modifier_settings": {"histosys": {"interpcode": "code4p"}}}, "normsys by code1"),
        ({"modifier_settings": {"normsys": {"interpcode": "code4"}}}, "histosys by code0"),
    ],
)
def test_what_we_cannot_represent_is_refused(example, options, cause):
    model, data = stock(example, **options)
    with pytest.raises(bernhf.InputError, match=cause):
        mle.fit(data, model)


def test_another_code_is_accepted_where_it_changes_nothing():
    spec = pyhf.simplemodels.correlated_background([12, 11], [50, 52], [45, 57], [55, 47]).spec
    linear = pyhf.Model(spec, modifier_settings={"histosys": {"interpcode": "code0"}})
    assert mle.fit([68, 60, 0], linear) == pytest.approx(mle.fit([68, 60, 0], pyhf.Model(spec)))


def test_custom_modifiers_likelihoods_and_objectives_are_refused(example):
    class Factor(pyhf.modifiers.normfactor_combined):
        pass

    class Penalised(pyhf.Model):
        def logpdf(self, pars, data):
            return super().logpdf(pars, data) - 0.01 * sum(pars)

    model, data = stock(example)
    custom = {**pyhf.modifiers.histfactory_set}
    custom["normfactor"] = (custom["normfactor"][0], Factor)
    with pytest.raises(bernhf.InputError, match="custom modifier"):
        mle.fit(data, pyhf.Model(model.spec, modifier_set=custom))
    with pytest.raises(bernhf.InputError, match="does not have the likelihood"):
        mle.fit(data, Penalised(model.spec))
    start, bounds = model.config.suggested_init(), model.config.suggested_bounds()
    with pytest.raises(bernhf.InputError, match="twice_nll"):
        pyhf.get_backend()[1].minimize(lambda *_: 0, data, model, start, bounds)


def test_failures_are_pyhfs_exceptions(cases):
    model, data = stock(bernhf.load(cases / "negative_yield_region.json"))
    assert mle.fit(data, model, maxiter=10, tolerance=0.1) == pytest.approx([-0.25], abs=1e-6)
    with pytest.raises(pyhf.exceptions.FailedMinimization):
        mle.fixed_poi_fit(-4, data, model)
    with pytest.raises(pyhf.exceptions.InvalidPdfData):
        mle.fit(data[:1], model)
    with pytest.raises(pyhf.exceptions.Unsupported):
        mle.fit(data, model, tolerence=0.1)


def test_pyhfs_default_bound_is_kept_and_reported(cases, caplog):
    model, data = stock(bernhf.load(cases / "nuisance_at_default_bound.json"))
    assert mle.fit(data, model)[model.config.par_slice("norm")] == pytest.approx([10])
    assert "norm ended on pyhf's default bound" in caplog.text
