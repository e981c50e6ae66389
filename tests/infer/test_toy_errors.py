"""Limits of which only some exist, islands, and errors that cover the scatter between seeds."""

import json

import numpy as np
import pytest
from helpers import exact_poisson
from helpers.counting import modifier, one_channel, sample
from scipy import optimize, stats
from scipy.special import xlogy

import bernhf


def with_systematics(signal, background, observed, on_background=1.0, on_signal=1.0):
    """Counts with two constraints, which rule out exact sums even if they do nothing."""

    def scale(name, factor):
        return modifier(name, "normsys", {"hi": factor, "lo": 1 / factor})

    samples = [
        sample("s", signal, modifier("mu"), scale("efficiency", on_signal)),
        sample("b", background, scale("rate", on_background)),
    ]
    return bernhf.Model(one_channel(samples, observed, "mu"))


def uncertain_signal(size=25.0, error=7.5, background=150.0, observed=141):
    """The signal's yield is Gaussian, so at enough sigma it may be 0, whatever mu is."""
    signal = sample("s", [size], modifier("mu"), modifier("mc", "staterror", [error]))
    rate = modifier("xs", "normsys", {"lo": 0.9, "hi": 1.1})
    return one_channel([signal, sample("b", [background], rate)], [observed], "mu")


def test_each_limit_stands_alone(cli, tmp_path):
    bernhf.save(bernhf.Workspace(uncertain_signal()), path := tmp_path / "w.json")
    done = cli("limit", path, "--toys", 0, "--json")
    limits = json.loads(done.stdout)
    assert done.exit_code == 0
    assert [limits["observed"], limits["expected"][2]] == pytest.approx([1.539, 1.840], abs=1e-3)
    assert limits["expected"][4] is None
    assert "no limit for +2 sigma" in cli("limit", path, "--toys", 0).stdout


@pytest.mark.parametrize("error", [7.5, 10.0, 14.0, 17.0])
def test_a_limit_exists_if_a_signal_of_zero_is_far_enough_away(error):
    """As mu grows, sqrt(q) on Asimov data tends to the signal's size over its error."""
    band = np.array([2, 1, 0, -1, -2])
    exists = 25 / error > stats.norm.isf(0.05 * stats.norm.sf(band)) - band
    limit = bernhf.limit(uncertain_signal(error=error), toys=0)
    assert [value is not None for value in limit.expected] == exists.tolist()
    assert np.isfinite([one.CLs_obs for one in limit.curve()]).all()


@pytest.mark.slow
def test_toys_leave_out_the_same_limits():
    formulae, toys = (bernhf.limit(uncertain_signal(error=10.0), toys=n) for n in (0, 2000))
    assert toys.expected[3:] == toys.expected_errors[3:] == [None, None]
    assert [toys.observed, toys.expected[2]] == pytest.approx(
        [formulae.observed, formulae.expected[2]], rel=0.1
    )


def test_no_limit_at_all_is_an_error():
    with pytest.raises(bernhf.ResultError, match="CLs stays above"):
        bernhf.limit(uncertain_signal(error=40.0, observed=150), toys=0)


def test_a_missing_limit_is_null_in_grids_and_searches(tmp_path):
    background = bernhf.Workspace(uncertain_signal(error=1.0))
    points = {f"e{error:.0f}": (error, uncertain_signal(error=error)) for error in (2.0, 7.5)}
    patchset = bernhf.PatchSet.create(background, points, "error")
    grid = bernhf.grid(background, patchset, limits=True, toys=0)
    search = bernhf.search(background, patchset=patchset, toys=0)
    for result, tested in ((grid, list(grid.results.values())), (search, search.points)):
        assert result.failures == ()
        assert [point.expected[4] is None for point in tested] == [False, True]
        assert tested[1].observed == pytest.approx(1.539, abs=1e-3)
        assert "None" not in result.to_csv() + str(result)
        bernhf.plot.save(result, tmp_path / "figures.pdf")


@pytest.mark.parametrize(("on", "ratio"), [(6, 0.25), (2, 1.0), (15, 0.1)])
def test_an_empty_control_region(on, ratio):
    signal = [sample("s", [1, 0], modifier("mu")), sample("b", [ratio, 1], modifier("B"))]
    workspace = one_channel(signal, [on, 0], "mu")

    def rise(mu):
        def deviance(b):
            return 2 * (mu + ratio * b + b - on - xlogy(on, (mu + ratio * b) / on))

        return min(deviance(b) for b in np.linspace(0, 5, 2001)) - 1

    wanted = optimize.brentq(rise, 1e-3, on), optimize.brentq(rise, on, 10 * on)
    wilks = bernhf.interval(workspace, toys=0).parameters["mu"]
    assert (wilks.lower, wilks.upper) == pytest.approx(wanted, rel=1e-3)
    # Above the fit the background stays at 0, so that end is a plain counting experiment's.
    upper = exact_poisson.feldman_cousins(0, on, 0.6827)[1]
    assert bernhf.interval(workspace).parameters["mu"].upper == pytest.approx(upper, abs=0.01)


@pytest.mark.parametrize(
    ("background", "observed", "cl"),
    [(2.2, 0, 0.6827), (3.0, 0, 0.9), (4.5, 1, 0.6827), (6.1, 2, 0.9), (1.3, 0, 0.6827)],
)
def test_toys_find_the_outermost_island(background, observed, cl):
    wanted = exact_poisson.feldman_cousins(background, observed, cl)[1]
    for seed in range(2):
        model = with_systematics([1], [background], [observed])
        interval = bernhf.interval(model, cl=cl, seed=seed).parameters["mu"]
        assert interval.method == "toys"
        assert interval.upper == pytest.approx(wanted, abs=3.5 * interval.error + 0.003)
        if background == 2.2:  # the island ends at 0.349, and the mainland at 0.10
            assert interval.upper == pytest.approx(0.349, abs=0.01)


def test_the_error_of_a_median_on_a_knife_edge_says_so():
    """With b = 0.7 the median count is 1 by a margin of 0.3%. A count of 0 gives 3.0, not 4.3."""
    limits = [bernhf.limit(with_systematics([1], [0.7], [1]), seed=s, toys=1000) for s in range(8)]
    medians = np.array([(one.expected[2], one.expected_errors[2]) for one in limits])
    assert np.ptp(medians[:, 0]) > 1
    assert (np.abs(medians[:, 0] - exact_poisson.band(0.7)[2]) < 3.2 * medians[:, 1]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        with_systematics([1], [3], [0], 1.2, 1.3),
        with_systematics([1, 1.5, 1], [6, 2, 0.5], [7, 2, 1], 1.3),
    ],
)
def test_the_errors_of_all_six_limits_are_their_scatter(model):
    limits = [bernhf.limit(model, seed=seed) for seed in range(30)]
    scatter = np.std([[*one.expected, one.observed] for one in limits], axis=0, ddof=1)
    errors = np.mean([[*one.expected_errors, one.error] for one in limits], axis=0)
    assert scatter / errors == pytest.approx(1, abs=0.45)


@pytest.mark.slow
def test_a_smooth_likelihood_needs_no_toys_for_its_interval():
    """Forty events in unlike bins give a ratio with no steps. In one bin they do not."""
    signal, background = np.array([9.0, 7.3, 5.1, 2.2, 1.3]), np.array([1.0, 2.1, 3.7, 5.2, 8.0])
    smooth = with_systematics(signal, background, [11, 9, 8, 8, 9], 1.1)
    formula = bernhf.interval(smooth).parameters["mu"]
    toys = bernhf.interval(smooth, toys=30_000).parameters["mu"]
    assert formula.method == "asymptotic"
    assert (formula.lower, formula.upper) == pytest.approx(
        (toys.lower, toys.upper), abs=0.01 * toys.length
    )
    assert bernhf.interval(with_systematics([25], [15], [40])).method == "toys"
