"""Default tests, limits and intervals with few events, against exact Poisson sums."""

import json

import numpy as np
import pytest
from helpers import exact_poisson
from helpers.counting import counting_experiment, formula, modifier, one_channel, sample
from scipy import optimize, stats
from scipy.special import xlogy

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.infer.toy_mc.formulae_or_toys import effective_count


def in_bins(signal, background, observed, *modifiers):
    samples = [sample("s", signal, modifier("mu")), sample("b", background, *modifiers)]
    return one_channel(samples, observed, "mu")


def split(background, observed):
    """A counting experiment in eight like bins, which has too many outcomes to sum."""
    counts = np.bincount(np.arange(observed) % 8, minlength=8)
    return in_bins([1 / 8] * 8, [background / 8] * 8, counts)


def as_events(background, observed):
    """A counting experiment whose events' positions say nothing."""
    samples = [formula("s", {"type": "uniform"}, 1, modifier("mu"))]
    if background:
        samples.append(formula("b", {"type": "uniform"}, background))
    axes = [{"name": "x", "range": [0, 1]}]
    return one_channel(samples, np.linspace(0.1, 0.9, observed), "mu", axes=axes)


@pytest.mark.parametrize(
    ("background", "observed"), [(0.1, 0), (0, 0), (0, 3), (0.7, 1), (3, 9), (12, 0), (18.5, 14)]
)
def test_a_counting_limit_and_its_band_are_exact(background, observed):
    found = bernhf.limit(counting_experiment(1, background, observed))
    assert found.method == "exact"
    assert found.observed == pytest.approx(exact_poisson.limit(background, observed), rel=1e-4)
    assert found.expected == pytest.approx(exact_poisson.band(background), rel=1e-4)


@pytest.mark.parametrize("background", [26.5, 40, 47.3, 49, 51.5, 60, 100])
def test_limits_and_z_are_right_on_both_sides_of_the_switch(background):
    for observed in stats.poisson.isf(stats.norm.sf([-4, -2, 0, 2, 4, 6]), background):
        workspace = counting_experiment(1, background, observed)
        found = bernhf.limit(workspace)
        assert found.observed == pytest.approx(exact_poisson.limit(background, observed), rel=0.1)
        assert found.expected == pytest.approx(exact_poisson.band(background), rel=0.1)
        z = bernhf.significance(workspace).z
        assert z == pytest.approx(exact_poisson.z(background, observed), abs=0.15)


@pytest.mark.parametrize("make", [split, as_events])
@pytest.mark.parametrize(("background", "observed"), [(0.4, 0), (2.2, 2), (3, 14), (12, 1)])
def test_default_toy_limits(make, background, observed):
    found = bernhf.limit(make(background, observed))
    assert (found.method, found.toys > 0) == ("toys", True)
    assert found.observed == pytest.approx(exact_poisson.limit(background, observed), rel=0.1)
    assert found.expected[2] == pytest.approx(exact_poisson.band(background)[2], rel=0.1)


@pytest.mark.parametrize("make", [split, as_events])
@pytest.mark.parametrize(("background", "observed"), [(0.5, 4), (0.05, 5), (1, 12), (6, 26)])
def test_importance_sampling_reaches_six_sigma(make, background, observed):
    found = bernhf.significance(make(background, observed))
    assert found.toys.n <= 4000
    assert found.z == pytest.approx(exact_poisson.z(background, observed), abs=0.15)
    assert found.asymptotic.z > found.z


def test_the_stated_error_is_the_spread_over_seeds():
    found = [bernhf.cls(split(3, 3), 5, seed=seed, toys=300) for seed in range(60)]
    pulls = [(one.CLs_obs - exact_poisson.cls(5, 3, 3)) / one.error for one in found]
    assert abs(np.mean(pulls)) < 0.5
    assert 0.7 < np.std(pulls) < 1.35


@pytest.mark.parametrize(
    ("background", "observed", "paper"),
    [(0, 0, (0, 2.44)), (3, 6, (0.15, 8.47)), (0, 1, (0.11, 4.36))],
)
def test_feldman_and_cousins_table(background, observed, paper):
    workspace = counting_experiment(1, background, observed)
    exact = bernhf.interval(workspace, cl=0.9).parameters["mu"]
    assert (exact.lower, exact.upper) == pytest.approx(paper, abs=0.006)
    drawn = bernhf.interval(workspace, cl=0.9, toys=20_000).parameters["mu"]
    assert (drawn.lower, drawn.upper) == pytest.approx(paper, abs=4 * drawn.error + 0.005)
    assert drawn.error < 0.04


@pytest.mark.parametrize(("background", "observed"), [(10, 2), (24, 11), (5, 12), (120, 100)])
def test_intervals_are_the_neyman_belt(background, observed):
    found = bernhf.interval(counting_experiment(1, background, observed), cl=0.9).parameters["mu"]
    wanted = exact_poisson.feldman_cousins(background, observed, 0.9)
    tolerance = 0.01 if found.method == "exact" else 0.1
    assert (found.lower, found.upper) == pytest.approx(wanted, abs=tolerance * np.ptp(wanted))


@pytest.mark.parametrize(
    ("x", "cl", "paper"), [(-1, 0.6827, (0, 0.27)), (-2, 0.9, (0, 0.40)), (1, 0.6827, (0.24, 2.0))]
)
def test_many_events_near_a_bound_give_the_papers_gaussian_table(x, cl, paper):
    found = bernhf.interval(counting_experiment(1e3, 1e6, 1e6 + 1e3 * x), cl=cl).parameters["mu"]
    assert (found.method, found.toys) == ("asymptotic with bounds", None)
    assert (found.lower, found.upper) == pytest.approx(paper, abs=0.01)


def test_an_empty_far_tail_needs_no_toys():
    background = 3000 * np.exp(-np.arange(40) / 2)
    signal = 60 * stats.norm.pdf(np.arange(40), 3, 1)
    workspace = in_bins(signal, background, np.round(background + 2 * signal))
    for verb in (bernhf.cls, bernhf.limit, bernhf.significance, bernhf.interval):
        assert verb(workspace).method == "asymptotic"


def test_the_effective_count_of_one_bin_is_its_mean():
    fitter = make_fitter(counting_experiment(1, 7, 7), Settings())
    assert effective_count(fitter, np.array([0.0]), np.array([2.0])) == pytest.approx(8)


def test_a_sparse_control_sample_needs_toys():
    """The signal region has 50 events, but its background rests on two."""
    workspace = in_bins([1], [50], [50], modifier("g", "shapesys", [35]))
    assert bernhf.cls(workspace, 30).method == "toys"


@pytest.mark.slow
def test_an_event_where_only_the_signal_has_a_yield():
    signal, background, observed = np.array([[6, 2, 1], [15, 0, 9], [25, 3, 8]])
    workspace = in_bins(signal, background, observed)
    assert bernhf.limit(workspace, toys=0).observed == pytest.approx(2.58889, rel=1e-5)

    def statistic(counts, mu):
        means = np.linspace(0, mu, 401)[:, None] * signal + background
        log = xlogy(counts[:, None], means).sum(axis=2) - means.sum(axis=1)
        return 2 * (log.max(axis=1) - log[:, -1])

    def cls(mu):
        rng, seen = np.random.default_rng(1), statistic(observed[None], mu)[0] - 1e-9
        toys = (rng.poisson(m * signal + background, (8000, 3)) for m in (mu, 0))
        with_signal, without = ((statistic(t, mu) >= seen).mean() for t in toys)
        return with_signal / without

    wanted = optimize.brentq(lambda mu: cls(mu) - 0.05, 2, 3.5, xtol=0.01)
    assert bernhf.limit(workspace).observed == pytest.approx(wanted, rel=0.1)
    with pytest.raises(bernhf.ResultError, match="only the signal has a yield"):
        bernhf.significance(workspace)


def test_events_with_no_background_have_a_limit():
    assert bernhf.limit(as_events(0, 3)).observed == pytest.approx(7.7537, rel=0.1)


def test_a_signal_systematic_is_not_pulled_by_a_signal_only_event():
    def workspace(tiny):
        scale = modifier("x", "normsys", {"hi": 1.3, "lo": 0.7})
        samples = [sample("s", [6, 2], modifier("mu"), scale), sample("b", [15, tiny])]
        return one_channel(samples, [25, 3], "mu")

    limit, nearly = (bernhf.limit(workspace(tiny), toys=0) for tiny in (0, 1e-9))
    assert [limit.observed, *limit.expected] == pytest.approx(
        [nearly.observed, *nearly.expected], rel=1e-4
    )


@pytest.mark.parametrize("top", [2, 10])
def test_a_stated_upper_bound_does_not_cap_the_significance(top):
    found = bernhf.significance(counting_experiment(5, 1000, 1100, bounds=[[0, top]]))
    assert found.z == pytest.approx(np.sqrt(2 * (1100 * np.log(1.1) - 100)))


def test_the_capped_peak_search(cases):
    found = bernhf.significance(bernhf.load(cases / "poi_bound.json"))
    assert found.z == pytest.approx(2.43, abs=0.005)


def test_expected_results_are_medians():
    workspace = counting_experiment(3, 0.9, 0)
    assert bernhf.limit(workspace, asimov=True).observed == pytest.approx(
        exact_poisson.band(0.9)[2] / 3, rel=1e-4
    )
    median = stats.poisson.median(3.9)
    z = bernhf.significance(workspace, asimov=True).z
    assert z == pytest.approx(exact_poisson.z(0.9, median), abs=1e-4)


def test_the_sbottom_limit(shared):
    folder = shared / "corpus" / "atlas-sbottom"
    patch = folder / "patch.sbottom_1300_205_60.json.gz"
    found = bernhf.limit(bernhf.load(folder / "BkgOnly.json.gz", [patch]))
    assert found.observed == pytest.approx(2.41, rel=0.1)
    assert found.asymptotic.observed == pytest.approx(2.01, abs=0.005)


@pytest.mark.parametrize(
    ("verb", "key"), [("cls", "CLs_obs"), ("limit", "observed"), ("significance", "z")]
)
def test_each_verb_names_its_method_and_gives_the_formula(cli, tmp_path, verb, key):
    bernhf.save(bernhf.Workspace(split(0.5, 4)), path := tmp_path / "w.json")
    found, again, formulae, reseeded = (
        json.loads(cli(verb, path, "--json", *more).stdout)
        for more in ([], [], ["--toys", 0], ["--seed", 1])
    )
    assert (found["method"], formulae["method"]) == ("toys", "asymptotic")
    assert found["asymptotic"][key] == formulae[key] != found[key]
    assert found == again != reseeded
    assert "asymptotic" in cli(verb, path).stdout


def test_a_grid_chooses_at_each_point():
    background = bernhf.Workspace(in_bins([1, 0], [0.1, 500], [0, 500]))
    patches = [
        {
            "metadata": {"name": name, "values": [k]},
            "patch": [{"op": "replace", "path": "/channels/0/samples/0/data", "value": signal}],
        }
        for k, (name, signal) in enumerate({"sparse": [1, 0], "full": [0, 40]}.items())
    ]
    digests = {"sha256": bernhf.digest(background)}
    about = {
        "description": "",
        "digests": digests,
        "labels": ["k"],
        "references": {"hepdata": "ins1234567"},
    }
    patchset = {"metadata": about, "patches": patches, "version": "1.0.0"}
    found = bernhf.grid(background, patchset, limits=True).to_dict()["results"]
    assert found["sparse"]["observed"] == pytest.approx(2.996, rel=0.1)
    assert found["sparse"]["asymptotic"]["observed"] == pytest.approx(2.025, abs=1e-3)
    assert found["full"]["method"] == "asymptotic"


@pytest.mark.slow
def test_the_band_of_a_free_peak_does_not_follow_the_observed_one():
    """The signal is seen where the background is lowest, and could hide where it is highest."""
    edges = np.linspace(0, 12, 25)
    background = 4000 * np.exp(-edges[:-1] / 4)
    peak = formula("s", {"type": "gaussian", "mean": "m", "sigma": 0.5}, 100, modifier("mu"))

    def workspace(signal):
        seen = np.round(background + signal * np.diff(stats.norm.cdf(edges, 10, 0.5)))
        position = [{"name": "m", "inits": [6], "bounds": [[2, 10.5]]}]
        axes = [{"name": "x", "edges": edges.tolist()}]
        return one_channel([peak, sample("b", background)], seen, "mu", position, axes=axes)

    seen, not_seen = (bernhf.limit(workspace(signal)).expected[2] for signal in (250, 0))
    assert seen == pytest.approx(not_seen, rel=0.1)
    assert seen > 0.95 * bernhf.limit(workspace(250), fixed={"m": 2}).expected[2]
