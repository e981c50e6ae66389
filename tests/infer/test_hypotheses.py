"""CLs, limits and significance against pyhf, published numbers and exact Poisson sums."""

import json

import numpy as np
import pyhf
import pytest
from helpers.counting import counting_experiment
from scipy import optimize, stats

import bernhf

SBOTTOM = {
    "1300_205_60": [0.244436, 0.090225, 0.193784, 0.384323, 0.655776, 0.891042],
    "1400_950_60": [0.021373, 0.002645, 0.013976, 0.064971, 0.236440, 0.574479],
    "1500_850_60": [0.045367, 0.005984, 0.026102, 0.100936, 0.310192, 0.655362],
}


@pytest.mark.parametrize("point", SBOTTOM)
def test_sbottom(shared, cli, point):
    folder = shared / "corpus" / "atlas-sbottom"
    patch = folder / f"patch.sbottom_{point}.json.gz"
    run = cli("cls", folder / "BkgOnly.json.gz", "-p", patch, "--toys", 0, "--json")
    found = json.loads(run.stdout)
    assert [found["CLs_obs"], *found["CLs_exp"]] == pytest.approx(SBOTTOM[point], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "poi", "wanted"),
    [
        ("large_counts_false_minimum", 20, 0.0189084),
        ("nan_cls_weak_signal", 1, 0.999842),
        ("nan_cls_deep_deficit", 1, 0.135065),
    ],
)
def test_cls_where_others_give_nan(cases, name, poi, wanted):
    assert bernhf.cls(bernhf.load(cases / f"{name}.json"), poi).CLs_obs == pytest.approx(
        wanted, abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "cl", "wanted"),
    [
        ("large_counts_false_minimum", 0.95, 17.05746),
        ("limit_beyond_poi_bound", 0.95, 34.2173),
        ("limit_level_ignored", 0.95, 2.69167),
        ("limit_level_ignored", 0.90, 2.26268),
        ("limit_level_ignored", 0.68, 1.39337),
        ("nan_cls_deep_deficit", 0.95, 1.49609),
    ],
)
def test_limits_where_others_fail(cases, name, cl, wanted):
    assert bernhf.limit(
        bernhf.load(cases / f"{name}.json"), cl=cl, toys=0
    ).observed == pytest.approx(wanted, rel=1e-5)


def test_a_limit_goes_past_a_stated_bound_and_says_so(cases):
    workspace = bernhf.load(cases / "limit_beyond_poi_bound.json").with_parameter(
        "k", bounds=[[0, 3]]
    )
    found = bernhf.limit(workspace, toys=0)
    assert found.observed == pytest.approx(34.2173, rel=1e-5)
    assert "stated upper bound of 3" in repr(found)


def test_no_false_excess_from_an_implicit_bound(cases):
    assert bernhf.significance(
        bernhf.load(cases / "nuisance_at_default_bound.json")
    ).p0 == pytest.approx(0.5)


@pytest.mark.parametrize("observed", [[40, 22], [55, 36]])
@pytest.mark.parametrize(("statistic", "lower"), [("qtilde", 0), ("q", -3)])
def test_against_pyhf(observed, statistic, lower):
    pdf = pyhf.simplemodels.uncorrelated_background([8, 9], [50, 28], [4, 3])
    stock = pyhf.Workspace.build(pdf, observed)
    bounds, data = [(lower, 10), (1e-10, 10), (1e-10, 10)], stock.data(pdf)
    workspace = bernhf.Workspace(stock).with_parameter("mu", bounds=[[lower, 10]])
    theirs, band = pyhf.infer.hypotest(
        1.3, data, pdf, par_bounds=bounds, test_stat=statistic, return_expected_set=True
    )
    ours = bernhf.cls(workspace, 1.3, test_stat=statistic)
    assert [ours.CLs_obs, *ours.CLs_exp] == pytest.approx(
        [float(x) for x in (theirs, *band)], abs=1e-5
    )
    if statistic == "qtilde":
        p0 = float(pyhf.infer.hypotest(0, data, pdf, test_stat="q0"))
        assert bernhf.significance(workspace).p0 == pytest.approx(p0, abs=1e-5)


def test_cls_at_each_limit_is_the_level(examples):
    model = bernhf.Model(bernhf.load(examples / "multi_channel.json"))
    found = bernhf.limit(model, cl=0.9)
    assert bernhf.cls(model, found.observed).CLs_obs == pytest.approx(0.1, rel=1e-4)
    band = [bernhf.cls(model, value).CLs_exp[k] for k, value in enumerate(found.expected)]
    assert band == pytest.approx([0.1] * 5, rel=1e-4)
    expected = bernhf.limit(model, cl=0.9, asimov=True)
    assert expected.observed == pytest.approx(found.expected[2], rel=1e-4)


def test_the_expected_significance_in_closed_form():
    s, b = 12, 40
    found = bernhf.significance(counting_experiment(s, b, 0), asimov=True, toys=0)
    assert found.z == pytest.approx(np.sqrt(2 * ((s + b) * np.log(1 + s / b) - s)))


def test_no_signal_and_no_events():
    assert bernhf.cls(counting_experiment(3, 5, 4), 0).CLs_obs == pytest.approx(1)
    root = stats.norm.isf(0.025)  # q = 2 mu s on the data and on the Asimov data alike
    assert bernhf.limit(counting_experiment(1, 0, 0), toys=0).observed == pytest.approx(
        root**2 / 2, rel=1e-4
    )


def exact_cls(signal, background, observed):
    return stats.poisson.cdf(observed, signal + background) / stats.poisson.cdf(
        observed, background
    )


@pytest.mark.parametrize(("signal", "background", "observed"), [(4, 3, 2), (3, 0.5, 0), (6, 8, 10)])
def test_toy_cls_is_the_exact_poisson_sum(signal, background, observed):
    n, wanted = 40_000, exact_cls(signal, background, observed)
    found = bernhf.cls(counting_experiment(signal, background, observed), toys=n)
    tails = stats.poisson.cdf(observed, [signal + background, background])
    assert abs(found.CLs_obs - wanted) < 4 * wanted * np.sqrt(((1 - tails) / tails).sum() / n)
    median = exact_cls(signal, background, stats.poisson.median(background))
    assert found.CLs_exp[2] == pytest.approx(median, rel=0.1)


def test_a_toy_limit_and_significance_are_the_exact_ones():
    wanted = optimize.brentq(lambda s: exact_cls(s, 1.2, 3) - 0.05, 0, 30)
    assert bernhf.limit(counting_experiment(1, 1.2, 3), toys=10_000).observed == pytest.approx(
        wanted, rel=0.03
    )
    found = bernhf.significance(counting_experiment(1, 1.2, 4), toys=40_000)
    assert found.p0 == pytest.approx(stats.poisson.sf(3, 1.2), rel=0.1)


@pytest.mark.parametrize("verb", ["cls", "limit", "significance", "ranking", "scan"])
def test_a_missing_poi_says_what_to_do(cli, examples, verb):
    run = cli(verb, examples / "note_example.json")
    assert run.exit_code == 2
    assert "signal patch" in run.stderr


def test_too_few_toys_give_no_limit():
    with pytest.raises(bernhf.ResultError, match="too few"):
        bernhf.limit(counting_experiment(5, 20, 22), toys=30)
