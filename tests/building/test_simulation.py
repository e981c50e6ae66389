"""Signal models from simulation, against the densities that the samples were drawn from."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

import bernhf
from bernhf.building.histogram import EventList
from bernhf.building.simulation import Simulated, choose_peak

EDGES = np.linspace(100, 160, 121)
DATA = (np.full(120, 50), EDGES)
FLAT = {"flat": "uniform:yield=6000"}


def built(signal, **options):
    return bernhf.build(DATA, backgrounds=FLAT, signal=signal, polynomial=[], **options)


def signal_of(workspace):
    return workspace["channels"][0]["samples"][-1]


def yields(workspace, **values):
    model = bernhf.Model(workspace)
    return model.expected(values) - model.expected(values | {"mu": 0})


def gaussian(mean, sigma, size=20_000):
    """Return events with no fluctuations."""
    return stats.norm.ppf((np.arange(size) + 0.5) / size, mean, sigma)


def mixture(*parts):
    return lambda x: sum(share * stats.norm.cdf(x, mean, sigma) for share, mean, sigma in parts)


def two_tails(x):
    grid = np.linspace(100, 160, 60_001)
    t = (grid - 125) / 1.5
    density = np.where(
        t < 0, stats.crystalball.pdf(t, 1.2, 4) / stats.crystalball.pdf(0, 1.2, 4), 0
    )
    density += (t >= 0) * stats.crystalball.pdf(-t, 1.4, 3) / stats.crystalball.pdf(0, 1.4, 3)
    return np.interp(x, grid, np.cumsum(density))


TRUTHS = {
    "gaussian": stats.norm(125, 2).cdf,
    "crystal_ball_lo": stats.crystalball(1.1, 3, 125, 1.5).cdf,
    "double_gaussian": mixture((0.55, 125, 1), (0.45, 123.5, 3.5)),
    "crystal_ball": two_tails,
    "triple_gaussian": mixture((0.5, 125, 1), (0.3, 123, 2.5), (0.2, 132, 4)),
}


@pytest.mark.parametrize("kind", TRUTHS)
@pytest.mark.parametrize("form", ["events", "histogram"])
def test_auto_finds_the_shape_and_the_yield(kind, form):
    rng, grid = np.random.default_rng(1), np.linspace(100, 160, 6001)
    cdf = TRUTHS[kind](grid)
    events = np.interp(rng.uniform(cdf[0], cdf[-1], 100_000), cdf, grid)
    weights = rng.choice([2e-5, 1e-5, -1e-5], len(events), p=[0.3, 0.6, 0.1])
    source = {"events": events, "weights": weights}
    if form == "histogram":
        source = {"source": np.histogram(events, np.linspace(90, 170, 321), weights=weights)}
    workspace = built(source | {"fit": "auto", "scale": "100 * 1.38"})
    assert signal_of(workspace)["shape"]["type"] == kind
    assert signal_of(workspace)["yield"] == pytest.approx(138 * weights.sum())
    truth = np.diff(TRUTHS[kind](EDGES))
    found = yields(workspace)
    assert np.abs(np.cumsum(found / found.sum() - truth / truth.sum())).max() < 0.006


def test_a_histogram_of_part_of_the_peak_gives_the_whole_yield():
    edges = np.linspace(121, 129, 33)
    source = {"source": (100 * np.diff(stats.norm.cdf(edges, 125, 2)), edges), "fit": "gaussian"}
    assert signal_of(built(source))["yield"] == pytest.approx(100, rel=1e-4)


def test_p_values_are_uniform_for_weighted_events():
    rng, p_values = np.random.default_rng(2), []
    for _ in range(200):
        x = rng.normal(125, 2.5, 3000)  # reweighted to a sigma of 2, with a tenth negative
        weights = (
            stats.norm.pdf(x, 125, 2) / stats.norm.pdf(x, 125, 2.5) * rng.lognormal(0, 0.5, 3000)
        )
        weights *= rng.choice([1, -1], len(x), p=[0.9, 0.1])
        sample = Simulated.of(EventList(x, weights), (100, 160))
        p_values.append(choose_peak(sample, "gaussian").p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_a_slight_misfit_passes_however_large_the_sample():
    events = np.append(gaussian(125, 2, 970_000), gaussian(125, 4, 30_000))
    workspace = built({"events": events, "fit": "gaussian"})
    (fit,) = workspace["metadata"]["simulation_fits"]["spectrum"]["signal"]
    assert fit["p_value"] < 1e-20
    assert 0 < fit["misfit"] < 0.03


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        (np.append(gaussian(125, 1.5, 3500), gaussian(121, 4, 1500)), "gaussian"),
        (np.concatenate([gaussian(m, 1, 2000) for m in (110, 120, 130, 140)]), "auto"),
    ],
)
def test_a_bad_fit_is_refused_by_category(events, kind):
    good = {"events": gaussian(125, 2), "fit": kind}
    channels = {"good": {}, "poor": {"signal": {"events": events, "fit": kind}}}
    with pytest.raises(
        bernhf.InputError, match=r"^channel 'poor', signal: a \w+ does not describe"
    ):
        built(good, channels=channels)


def peak(mean, sigma, total):
    return total * np.diff(stats.norm.cdf(EDGES, mean, sigma))


def test_shifted_samples_become_one_parameter_each():
    def sample(mean, sigma, scale=1):
        return {"events": gaussian(mean, sigma), "scale": scale}

    variations = {
        "scale": {"up": sample(125.5, 2), "down": sample(124.5, 2)},
        "smear": {"up": sample(125, 2.2, 1.04), "down": sample(125, 1.9, 0.97)},
        "one_sided": {"up": sample(125.3, 2), "down": sample(125.3, 2)},
    }
    workspace = built(sample(125, 2, 0.005) | {"fit": "gaussian", "variations": variations})
    for values, wanted in [
        ({"scale": 1}, peak(125.5, 2, 100)),
        ({"scale": -2}, peak(124, 2, 100)),
        ({"smear": 1}, peak(125, 2.2, 104)),
        ({"smear": -1}, peak(125, 1.9, 97)),
        ({"one_sided": -1}, peak(125.3, 2, 100)),
    ]:
        np.testing.assert_allclose(yields(workspace, **values), wanted, atol=0.01)
    parameters = bernhf.Model(workspace).parameters
    assert {parameters.names[i] for i in parameters.constrained} == set(variations)


def test_stated_systematics_are_shared_by_categories_unless_named_for_each():
    variations = {"scale": {"scale": 0.003}, "smear_{channel}": {"resolution": "10%", "rate": 0.02}}
    signal = {"source": "gaussian:mean=MH,sigma=2%,yield=100", "variations": variations}
    channels = {"a": {}, "b": {"signals": {"h": {"variations": {"scale": {"scale": 0.01}}}}}}
    workspace = built(None, signals={"h": signal}, channels=channels)
    a, b = yields(workspace, MH=120, scale=2, smear_a=1).reshape(2, -1)
    np.testing.assert_allclose(a, peak(120 * 1.006, 2.4 * 1.1, 102), atol=1e-6)
    np.testing.assert_allclose(b, peak(120 * 1.02, 2.4, 100), atol=1e-6)


def at_mass(mass):
    return mass - 0.4, 0.015 * mass, 100 * (mass / 125) ** -4


def simulated(masses):
    return {m: {"events": gaussian(*at_mass(m)[:2]), "scale": at_mass(m)[2] / 2e4} for m in masses}


@pytest.mark.parametrize(
    "masses", [(120, 125, 130), (112, 116, 120, 127, 133, 140, 145), (115, 145)]
)
def test_mass_points_are_interpolated(masses):
    floating = built({"masses": simulated(masses), "mass": "MH"})
    fixed = built({"masses": simulated(masses), "mass": 123})
    np.testing.assert_allclose(yields(floating, MH=123), peak(*at_mass(123)), rtol=0.03, atol=0.01)
    np.testing.assert_allclose(yields(fixed), yields(floating, MH=123), atol=1e-5)
    (setting,) = floating.measurement()["config"]["parameters"]
    assert setting["bounds"] == [[masses[0], masses[-1]]]


def test_a_form_that_changes_with_the_mass_is_followed():
    def cdf(mass):
        share = 0.1 + (mass - 115) / 50
        return mixture((1 - share, mass, 1), (share, mass - 1, 3.5))(EDGES)

    masses = {m: {"source": (np.diff(cdf(m)), EDGES)} for m in (115, 125, 135)}
    found = yields(built({"masses": masses, "fit": "double_gaussian"}), mass=130)
    assert np.abs(np.cumsum(found) - cdf(130)[1:]).max() < 0.005


def test_one_mass_point_shifts_with_the_mass():
    signal = {"events": gaussian(124.6, 2), "scale": 0.005, "masses": 125, "mass": "MH"}
    np.testing.assert_allclose(yields(built(signal), MH=131), peak(130.6, 2, 100), atol=0.01)


def test_shifted_samples_belong_to_the_nearest_mass():
    mean, sigma, _ = at_mass(120)
    shifted = {"up": gaussian(1.002 * mean, sigma), "down": gaussian(0.998 * mean, sigma)}
    signal = {"masses": simulated([120, 125, 130]), "variations": {"scale": shifted}}
    mean, sigma, total = at_mass(130)
    found = yields(built(signal), mass=130, scale=1)
    np.testing.assert_allclose(found, peak(1.002 * mean, sigma, total), atol=0.01)


def test_a_small_sample_has_an_error_on_its_yield():
    (_, error) = signal_of(built({"events": gaussian(125, 2, 100), "fit": "auto"}))["modifiers"]
    assert error["data"]["hi"] == pytest.approx(1.1)


def test_a_fitted_signal_suits_unbinned_data():
    data = np.append(np.linspace(100, 160, 600), gaussian(126, 2, 200))
    signal = {"events": gaussian(125, 2), "scale": 0.005, "masses": 125, "mass": "MH"}
    workspace = bernhf.build({"events": data}, range=(100, 160), shape="uniform", signal=signal)
    values = bernhf.fit(workspace).values
    assert (values["mu"], values["MH"]) == pytest.approx((2, 126), abs=0.02)


PEAK = {"events": gaussian(125, 2, 2000)}


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        (PEAK | {"fit": "crystalball"}, "fit: 'crystalball' is no shape .* 'crystal_ball'"),
        (PEAK | {"fit": "gaussian", "scale": 1e-300}, "no positive yield"),
        (PEAK | {"mass": "MH"}, "mass at which the sample was simulated is not stated"),
        (PEAK | {"masses": [120, 125]}, "sample for 125 does not lie above that for 120"),
        ({"masses": simulated([120, 130]), "mass": 140}, "140 is outside the simulated 120:130"),
        ({"masses": {125: PEAK, 900: {"events": [900.0]}}}, "mass 900: .* no positive yield"),
        ({"events": [124.0, 125.0], "fit": "auto"}, "the weight of 2 events"),
        (PEAK | {"variations": {"s": {"scale": 0.01}}}, "variation 's': a template has no scale"),
        (PEAK | {"fit": "auto", "variations": {"s": {"scale": 1.003}}}, "'s', scale: 1.003 is not"),
        (PEAK | {"fit": "auto", "variations": {"a-b": {"scale": 0.1}}}, "'a-b' cannot be part"),
        (PEAK | {"fit": "auto", "variations": {"s": {"up": 1.1}}}, "needs 'up' and 'down'"),
        ("gaussian:mean=MH,sigma=0.05*MH^2", r"sigma: .*MH>>>\^2"),
    ],
)
def test_bad_input_names_its_place(signal, message):
    with pytest.raises(bernhf.InputError, match=message):
        built(signal)


def test_trees_with_a_weight_branch_are_samples_and_data(tmp_path, cli):
    uproot = pytest.importorskip("uproot")
    with uproot.recreate(tmp_path / "t.root") as file:
        file["data"] = {"m": np.linspace(100, 160, 600), "w": np.ones(600)}
        for mass in (120, 130):
            file[f"dir/h{mass}"] = {"m": gaussian(mass, 2, 4000), "w": np.full(4000, 0.01)}
    words = ["--range", "100:160", "--bins", 120, "--shape", "uniform", "-o", tmp_path / "w.json"]
    words += ["--weights", "data=w", "--weights", "signal=w", "--masses", "120,130", "--mass", "MH"]
    source = f"2*{tmp_path}/t.root:dir/h{{mass}}/m"
    run = cli("build", f"{tmp_path}/t.root:data/m", "--signal", source, *words)
    assert run.exit_code == 0, run.output
    workspace = bernhf.load(tmp_path / "w.json")
    assert sum(workspace["observations"][0]["data"]) == 600
    np.testing.assert_allclose(yields(workspace, MH=124), peak(124, 2, 80), atol=0.02)


UNEVEN = (104, 105, 106, 130, 156)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_overshoots_between_uneven_masses(seed):
    rng = np.random.default_rng(seed)
    masses = sorted(rng.choice(UNEVEN, rng.integers(3, 6), replace=False).tolist())
    sigmas, totals = (
        rng.uniform(0.5, 0.9, len(masses)),
        rng.uniform(10, 10 + 10 * seed + 4, len(masses)),
    )
    samples = {
        m: {"events": gaussian(m, sigma, 4000), "scale": total / 4000}
        for m, sigma, total in zip(masses, sigmas, totals, strict=True)
    }
    workspace = built(
        {"masses": samples, "fit": "gaussian", "variations": {"r": {"resolution": 0.1}}}
    )
    model, centres = bernhf.Model(workspace), (EDGES[:-1] + EDGES[1:]) / 2

    def moments(mass):
        counts = model.expected({"mass": mass}) - model.expected({"mass": mass, "mu": 0})
        mean = np.average(centres, weights=counts)
        return counts.sum(), mean, np.average((centres - mean) ** 2, weights=counts) ** 0.5

    for i, (low, high) in enumerate(pairwise(masses)):
        curve = np.array([moments(mass) for mass in np.linspace(low, high, 15)])
        ends = np.sort(curve[[0, -1]], axis=0)
        np.testing.assert_allclose(curve, curve.clip(*ends), atol=1e-4)
        np.testing.assert_allclose(curve[[0, -1], 0], totals[i : i + 2], rtol=1e-4)


@pytest.mark.parametrize(
    "verb",
    [partial(bernhf.fit, fixed={"MH": 140}), partial(bernhf.search, scan={"MH": [125, 140]})],
)
def test_a_mass_beyond_the_simulated_ones_is_refused_whatever_its_bounds(verb):
    wide = [{"name": "MH", "bounds": [[100, 160]]}]
    workspace = built({"masses": simulated([120, 130]), "mass": "MH"}, parameters=wide)
    with pytest.raises(bernhf.InputError, match=r"MH|yield"):
        verb(workspace)


def with_sparse(events, **keys):
    shifted = {"up": gaussian(125.5, 2, 2000), "down": gaussian(124.5, 2, 2000)}
    main = PEAK | {"scale": 0.1, "fit": "gaussian", "variations": {"scale": shifted}}
    minor = {"events": gaussian(125, 3, 100), "scale": 0.1, "fit": "gaussian"}
    sparse = {"events": np.array(events), "scale": 0.5, "fit": "auto"} | keys
    return built(None, signals={"sparse": sparse, "minor": minor, "main": main})


def test_a_sparse_signal_borrows_the_shape_of_the_main_one():
    events = np.array([121, 124, 125, 127])
    workspace = with_sparse(events, variations={"scale": {"up": events + 1, "down": events - 1}})
    model, alone = bernhf.Model(workspace), {"mu_main": 0, "mu_minor": 0, "scale": 1}
    counts = model.expected(alone) - model.expected(alone | {"mu_sparse": 0})
    np.testing.assert_allclose(counts, peak(125.5, 2, 2), atol=1e-3)
    assert workspace["channels"][0]["samples"][1]["modifiers"][-1]["data"]["hi"] == 1.5
    assert "sparse has too few events to fit, and borrows the shape of main" in repr(workspace)


def test_a_signal_with_no_event_in_a_category_is_left_out_of_it():
    channels = {"a": {}, "b": {"signals": {"rare": {"events": [90.0]}}}}
    signals = {name: PEAK | {"fit": "gaussian"} for name in ("main", "rare")}
    workspace = built(None, signals=signals, channels=channels)
    assert [len(channel["samples"]) for channel in workspace["channels"]] == [3, 2]
    assert "rare has no yield inside the range" in repr(workspace)


def test_a_sparse_signal_has_its_own_yield_at_each_mass():
    sparse = {120: {"events": [119.0, 121]}, 125: {"events": [90.0]}, 130: {"events": [130.0]}}
    signals = {"main": {"masses": simulated([120, 125, 130])}, "sparse": {"masses": sparse}}
    model = bernhf.Model(built(None, signals=signals))
    totals = [model.expected({"mu_main": 0, "mass": mass}).sum() - 6000 for mass in sparse]
    assert totals == pytest.approx([2, 0, 1], abs=1e-6)


def test_a_sparse_sample_of_another_peak_borrows_nothing():
    with pytest.raises(bernhf.InputError, match="'sparse': the sample has the weight of 6 events"):
        with_sparse(np.arange(147.0, 153))


def test_a_fit_that_is_poor_by_chance_is_refused_only_among_few():
    """This sample has p = 2e-4, as one in 144 has in 3% of builds."""
    poor = {
        "events": np.append(gaussian(125, 2, 872), gaussian(124, 0.3, 128)),
        "fit": "gaussian",
    }
    with pytest.raises(bernhf.InputError, match="does not describe"):
        built(poor)
    signals = {f"s{i}": PEAK | {"fit": "gaussian"} for i in range(20)} | {"poor": poor}
    (fit,) = built(None, signals=signals)["metadata"]["simulation_fits"]["spectrum"]["poor"]
    assert 5e-5 < fit["p_value"] < 1e-3
