"""The toy engine, and the study of the estimators."""

import csv

import numpy as np
import pytest
from helpers.counting import counting_experiment, modifier, one_channel, sample
from scipy import stats

import bernhf
from bernhf.infer.toy_mc.tail import Tail


@pytest.fixture(scope="module")
def note(examples):
    return bernhf.Model(bernhf.load(examples / "note_example.json"))


def test_estimators_are_unbiased_and_efficient(note):
    truth = {"shape[0]": 1, "shape[1]": 0.5, "shape[2]": 1.5}
    found = bernhf.toys(note, 20_000, truth=truth)
    assert found.failed == 0
    for name, one in found.parameters.items():
        assert one.truth == truth[name]
        assert abs(one.bias) < 4 * one.bias_error
        assert one.spread == pytest.approx(one.bound, rel=0.02)
        assert (one.pull_width, one.coverage) == pytest.approx((1, 0.6827), abs=0.02)


def test_auxiliary_data_are_drawn_too():
    rate = modifier("rate", "normsys", {"hi": 1.02, "lo": 0.98})
    samples = [
        sample("s", [1000], modifier("mu")),
        sample("b", [1e4], rate, modifier("mc", "shapesys", [300])),
    ]
    found = bernhf.toys(one_channel(samples, [12_000], "mu"), 4000)
    assert found.parameters["mu"].spread == pytest.approx(
        (12_000 + 200**2 + 300**2) ** 0.5 / 1000, rel=0.04
    )
    assert found.poi_coverage == pytest.approx(0.6827, abs=0.025)


def test_a_toy_is_fitted_as_data_would_be(examples):
    model = bernhf.Model(bernhf.load(examples / "multi_channel.json"))
    best = bernhf.fit(model)
    toys = model.sample(best.values, 12, np.random.default_rng(0))
    found = best.fitter.solve(best.best.values, toys=toys)
    for k in range(12):
        alone = bernhf.fit(model, data=bernhf.Data(toys.counts[[k]], toys.aux[[k]]))
        assert found.deviance[k] == pytest.approx(alone.best.deviance, abs=1e-5)


@pytest.mark.parametrize("name", ["cms-diphoton", "cms-4l"])
def test_sparse_spectra_hardly_ever_fail(shared, name):
    found = bernhf.toys(bernhf.load(shared / "spectra" / f"{name}.json"), 10_000, errors=False)
    assert found.failed < 10


def same(one, other):
    return all(np.array_equal(one.values[name], other.values[name]) for name in one.values)


@pytest.mark.slow
def test_a_seed_gives_the_same_toys_for_any_jobs(note):
    alone = bernhf.toys(note, 5500, seed=3)
    assert same(alone, bernhf.toys(note, 5500, seed=3, jobs=2))
    assert not same(alone, bernhf.toys(note, 5500, seed=4))
    assert len(np.unique(alone.values["shape[0]"])) == 5500


def test_the_csv_holds_every_toy_and_no_formula(cli, tmp_path):
    workspace = bernhf.rename(
        bernhf.Workspace(counting_experiment(5, 20, 30)), modifiers={"mu": "=mu"}
    )
    bernhf.save(workspace, tmp_path / "w.json")
    assert (
        cli("toys", tmp_path / "w.json", "--toys", 50, "--csv", tmp_path / "t.csv").exit_code == 0
    )
    with (tmp_path / "t.csv").open() as stream:
        head, *rows = csv.reader(stream)
    assert head == ["toy", "converged", "'=mu", "'=mu error"]
    assert [float(row[2]) for row in rows] == bernhf.toys(workspace, 50).values["=mu"].tolist()


def test_failed_toys_widen_the_interval_of_a_p_value():
    statistics = np.arange(100.0)
    clean = Tail.counted(statistics, 90)
    assert (clean.p, clean.lower, clean.upper) == pytest.approx(
        (11 / 101, *stats.binomtest(10, 100).proportion_ci(0.6827))
    )
    statistics[:5] = np.nan
    dirty = Tail.counted(statistics, 90)
    assert dirty.upper == pytest.approx(stats.binomtest(15, 100).proportion_ci(0.6827).high)
    assert "5 failed" in str(dirty)


def test_goodness_of_fit_by_toys_is_the_exact_sum():
    rates, counts = np.array([0.4, 1.5]), np.arange(25)
    grid = np.stack(np.meshgrid(counts, counts), axis=-1).reshape(-1, 2)
    deviance = 2 * (stats.poisson.logpmf(grid, grid) - stats.poisson.logpmf(grid, rates)).sum(
        axis=1
    )
    found = bernhf.fit(one_channel([sample("b", rates)], [2, 0]), toys=20_000).goodness_of_fit
    wanted = stats.poisson.pmf(grid, rates).prod(axis=1)[deviance >= found.deviance - 1e-9].sum()
    assert found.low_counts
    assert found.toys.p == pytest.approx(wanted, rel=0.1)
