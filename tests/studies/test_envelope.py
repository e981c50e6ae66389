"""The envelope, against minima over separate fits."""

import json

import numpy as np
import pytest
from helpers.review_models import CONTINUUM, peak, put, spectrum, unbounded
from scipy.stats import norm

import bernhf

WORKSPACE = spectrum(mu=1.5, seed=3)
WIDER = {"name": "wider", "patch": put(f"{CONTINUUM}/data", peak(0.41, 0.32, 5000)), "order": 0}
ORDERS = [None, 0, 1, 2, 3]


def separate(workspace, penalty, alternative=None):
    """Return each model with its penalty."""
    models = {
        f"order {'null' if m is None else m}": (workspace.with_order("shape", m), size)
        for size, m in enumerate(ORDERS)
    }
    if alternative:
        models["wider"] = workspace.patch(alternative["patch"]).with_order("shape", 0), 1
    return {name: (bernhf.Model(one), penalty * size) for name, (one, size) in models.items()}


def lowest(models, mu=None, **how):
    fixed = {} if mu is None else {"mu": mu}
    return min(
        (bernhf.fit(model, fixed=fixed, **how).twice_nll + penalty, name)
        for name, (model, penalty) in models.items()
    )


@pytest.mark.parametrize("penalty", [1, 2])
def test_the_envelope_is_the_minimum_over_separate_fits(penalty):
    found = bernhf.envelope(
        WORKSPACE,
        max_order=3,
        alternatives=[WIDER],
        families=False,
        penalty=penalty,
        points=11,
        toys=0,
    )
    models = separate(unbounded(WORKSPACE), penalty, WIDER)
    floor, best = lowest(models)
    curve, winners = zip(*(lowest(models, mu) for mu in found.values), strict=True)
    assert found.best == best
    assert found.delta == pytest.approx(np.array(curve) - floor, abs=1e-6)
    assert found.winners == list(winners)
    assert len(set(winners)) > 1
    for end in (found.interval.lower, found.interval.upper):
        assert lowest(models, end)[0] - floor == pytest.approx(1, abs=1e-3)
    assert found.z**2 == pytest.approx(lowest(models, 0)[0] - floor, abs=1e-6)
    assert found.p0 == pytest.approx(norm.sf(found.z))


def test_the_limit_has_the_cls_of_separate_fits():
    found = bernhf.envelope(WORKSPACE, max_order=3, families=False, points=2, toys=0)
    models = separate(WORKSPACE, 1)
    floor, best = lowest(models)
    asimov = models[best][0].expected(bernhf.fit(models[best][0], fixed={"mu": 0}).values)

    def separation(mu):
        return (lowest(models, mu, data=asimov)[0] - lowest(models, 0, data=asimov)[0]) ** 0.5

    root = (lowest(models, found.observed_limit)[0] - floor) ** 0.5
    cls = norm.sf(root) / norm.cdf(separation(found.observed_limit) - root)
    assert cls == pytest.approx(0.05, rel=1e-3)
    assert separation(found.expected_limit[2]) == pytest.approx(norm.isf(0.025), rel=1e-4)


def test_one_dominant_model_gives_its_own_results():
    workspace = spectrum((1.5, 0.3, 1.5), mu=3, seed=1)
    found, limit = bernhf.envelope(workspace, models=[None, 2]), bernhf.limit(workspace)
    own = bernhf.interval(workspace).parameters["mu"]
    assert (found.interval.lower, found.interval.upper) == pytest.approx((own.lower, own.upper))
    assert found.observed_limit == pytest.approx(limit.observed, rel=1e-4)
    assert found.expected_limit == pytest.approx(limit.expected, rel=1e-4)
    assert found.z == pytest.approx(bernhf.significance(workspace).z)


def test_the_study_lets_the_poi_go_negative_and_interval_keeps_its_bound():
    deficit = spectrum(mu=-2)
    assert bernhf.envelope(deficit, points=2, toys=0).interval.upper < 0
    own = bernhf.interval(deficit, envelope=True).parameters["mu"]
    assert (own.lower, own.lower_end) == (0, "bound")


@pytest.mark.slow
def test_one_option_puts_the_envelope_into_interval_and_limit(cli, tmp_path):
    bernhf.save(workspace := unbounded(WORKSPACE), path := tmp_path / "w.json")
    study = json.loads(cli("envelope", path, "--toys", 0, "--json").stdout)
    interval = json.loads(cli("interval", path, "--envelope", "--toys", 0, "--json").stdout)
    limit = json.loads(cli("limit", path, "--envelope", "--toys", 0, "--json").stdout)
    assert interval["parameters"]["mu"] == pytest.approx(study["interval"])
    assert limit["observed"] == pytest.approx(study["observed_limit"])
    assert limit["observed"] != pytest.approx(bernhf.limit(workspace).observed, rel=1e-2)
    curve = bernhf.limit(workspace, envelope=True, toys=0).curve(8)
    formula = limit["asymptotic"]["observed"]
    assert [p.CLs_obs < 0.05 for p in curve] == [p.test_poi > formula for p in curve]
    assert bernhf.cls(bernhf.load("workspaces/peak_search.json"), envelope=True).method == "toys"
    assert limit["asymptotic"]["observed"] == pytest.approx(study["asymptotic"]["observed_limit"])
    assert cli("interval", path, "--envelope", "--parameter", "shape").exit_code == 2


def test_an_alternative_may_not_change_the_data():
    other = {"name": "cheat", "patch": put("/observations/0/data", [1] * 50)}
    with pytest.raises(bernhf.InputError, match="'cheat': changes the observations"):
        bernhf.envelope(WORKSPACE, alternatives=[other])


@pytest.mark.slow
def test_significance_cls_and_grid_take_the_envelope(cli, tmp_path):
    bernhf.save(WORKSPACE, path := tmp_path / "w.json")
    study = bernhf.envelope(WORKSPACE, points=2, toys=0)
    assert any("exponential" in model.name for model in study.models)

    def run(*words):
        return json.loads(cli(*words, "--envelope", "--toys", 0, "--json").stdout)

    assert run("significance", path)["z"] == pytest.approx(study.z)
    assert study.z != pytest.approx(bernhf.significance(WORKSPACE).z, rel=1e-2)
    cls = run("cls", path, "--test-poi", study.observed_limit)["CLs_obs"]
    assert cls == pytest.approx(0.05, rel=1e-3)
    background = bernhf.prune(WORKSPACE, samples="signal", background_only=True)
    patchset = bernhf.PatchSet.create(background, {"a": (1, WORKSPACE)}, "mass")
    grid = bernhf.grid(background, patchset, limits=True, envelope=True, toys=0)
    assert grid.results["a"].observed == pytest.approx(study.observed_limit, rel=1e-4)


def test_the_bias_study_judges_the_envelope():
    how = {"signals": "nominal", "injections": [0], "toys": 100, "envelope": True, "max_order": 3}
    found = bernhf.bias(WORKSPACE, truths=[2], default_truths=False, models=[0], **how)
    assert found.reviewed == found.models[-1] == "envelope"
    cells = {cell.model: cell for cell in found.cells}
    assert cells["envelope"].failed == 0
    assert abs(cells["envelope"].bias) < abs(cells["order 0"].bias) / 2
    assert found.verdict == cells["envelope"].verdict
