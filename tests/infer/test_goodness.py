"""The goodness of fit against toys that are drawn and fitted here, in closed form."""

import numpy as np
import pytest
from helpers.counting import modifier, one_channel, polynomial, sample
from scipy.special import xlogy
from scipy.stats import chi2, poisson

import bernhf


def scaled(template, counts, *modifiers):
    return one_channel([sample("b", template, modifier("k"), *modifiers)], counts)


def deviances(template, counts):
    """A free normalisation makes the yields add up to the counts."""
    rates = template * counts.sum(axis=-1, keepdims=True) / template.sum()
    return 2 * (xlogy(counts, counts) - xlogy(counts, rates)).sum(axis=-1)


@pytest.mark.parametrize(
    ("template", "method"),
    [
        (np.full(20, 300.0), "asymptotic"),
        (np.full(400, 6.0), "moments"),
        (np.full(300, 0.2), "moments"),
        (np.full(20, 2.0), "moments"),
        (np.geomspace(300, 0.01, 60), "moments"),
        (np.array([3, 1, 0.5, 0.1]), "toys"),
    ],
)
def test_the_default_p_value_is_that_of_toys(template, method):
    rng = np.random.default_rng(1)
    for counts in rng.poisson(template, (4, len(template))):
        found = bernhf.fit(scaled(template, counts)).goodness_of_fit
        toys = rng.poisson(template * counts.sum() / template.sum(), (4000, len(template)))
        p = (deviances(template, toys) >= deviances(template, counts) - 1e-9).mean()
        assert found.method == method
        assert found.p_value == pytest.approx(p, abs=0.06)
        assert found.asymptotic["p_value"] == pytest.approx(chi2.sf(found.deviance, found.dof))


def test_many_half_filled_bins_do_not_reject_the_true_model(shared):
    workspace = bernhf.load(shared / "faults" / "results" / "many_bins.json")
    found = bernhf.select_order(workspace, max_order=2)
    assert not found.failures
    counts = np.arange(60)  # a toy is how many of the 10,000 bins of 6 events have each count
    toys = np.random.default_rng(0).multinomial(10_000, poisson.pmf(counts, 6), 20_000)
    drawn = toys @ (2 * (6 - counts + xlogy(counts, counts / 6)))
    assert found.chosen.p_gof == pytest.approx((drawn >= found.chosen.deviance).mean(), abs=0.01)
    assert found.chosen.p_gof_asymptotic == pytest.approx(0.0033, abs=1e-4)
    plain = bernhf.select_order(workspace, max_order=2, toys=0)
    assert plain.failures
    assert plain.chosen.p_gof == found.chosen.p_gof_asymptotic


def test_many_half_filled_bins_reject_a_wrong_model():
    counts = np.random.default_rng(2).poisson(np.tile([5.0, 7.0], 2000))
    assert bernhf.fit(scaled(np.full(4000, 6.0), counts)).goodness_of_fit.p_value < 1e-4


def test_loose_per_bin_parameters_at_low_counts_need_toys():
    template = np.full(100, 3.0)
    counts = np.random.default_rng(3).poisson(template)
    workspace = scaled(template, counts, modifier("g", "shapesys", [1.0] * 100))
    assert bernhf.fit(workspace).goodness_of_fit.method == "toys"
    assert bernhf.fit(workspace, toys=0).goodness_of_fit.method == "asymptotic"


@pytest.mark.parametrize("extra", [[], [polynomial(1, normalized=True)]])
def test_bins_that_can_hold_no_event_count_as_masked_ones(extra):
    template, counts = [50, 0, 40, 30, 0, 20, 1e-30, 25], [55, 0, 38, 25, 0, 24, 0, 20]
    whole = bernhf.Workspace(scaled(template, counts, *extra))
    masked = whole.with_mask("c", [count == 0 for count in counts])
    found, expected = (bernhf.fit(one).goodness_of_fit for one in (whole, masked))
    assert (found.dof, found.low_counts) == (4 - len(extra), False)
    assert found.p_value == pytest.approx(expected.p_value)


def test_an_empty_bin_that_the_signal_could_fill_is_a_degree_of_freedom():
    samples = [sample("b", [50, 40, 0]), sample("s", [0, 1, 2], modifier("mu"))]
    assert bernhf.fit(one_channel(samples, [50, 40, 0], "mu"), toys=0).goodness_of_fit.dof == 2
    held = bernhf.fit(one_channel(samples, [50, 40, 0], "mu"), toys=0, fixed={"mu": 0})
    assert held.goodness_of_fit.dof == 2


def test_impossible_bins_do_not_move_the_f_test(shared):
    workspace = bernhf.load(shared / "faults" / "results" / "impossible_bins.json")
    found = bernhf.select_order(workspace, rule="f-test", p_cut=0.05, max_order=4, margin=0)
    assert found.selected == {"shape_pass": [1, 3]}
