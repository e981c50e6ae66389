"""The smooth shape that a spectrum gets, against fits made here with iminuit."""

import numpy as np
import pytest
from iminuit import Minuit
from scipy import stats
from scipy.special import xlogy

import bernhf
from bernhf.shapes import bin_fractions

EDGES = np.linspace(100, 200, 41)
PEAK = np.diff(stats.norm.cdf(EDGES, 150, 3))
SIGNAL = "gaussian:mean=150,sigma=3,yield=100"


def falling(slope, total):
    shares = np.diff(np.exp(slope * EDGES))
    return total * shares / shares.sum()


def continuum(built, channel=0):
    sample = built["channels"][channel]["samples"][0]
    return dict(sample["shape"]) | {"yield": sample["yield"]}


def assert_same(found, truth):
    numbers = dict(truth)
    assert found.pop("type") == numbers.pop("type")
    assert found == pytest.approx(numbers, rel=1e-4)


def exact(counts, **options):
    return bernhf.build((counts, EDGES), fractional=True, **options)


@pytest.mark.parametrize(
    ("counts", "truth"),
    [
        (np.full(40, 7.0), {"type": "uniform", "yield": 280}),
        (falling(-0.03, 1e5), {"type": "exponential", "slope": -0.03, "yield": 1e5}),
        (-1e12 * np.diff(EDGES**-3), {"type": "power_law", "exponent": -4, "yield": 875e3}),
        (1e4 * PEAK, {"type": "gaussian", "mean": 150, "sigma": 3, "yield": 1e4}),
    ],
)
def test_the_true_shape_is_chosen_and_frozen(counts, truth):
    built = exact(counts)
    assert_same(continuum(built), truth)
    fitted = len(truth) - 2  # all but the type and the yield
    assert built.polynomials["shape"].min_order == fitted
    assert built.polynomials["shape"].orders == (fitted + 3,)
    assert built.measurement()["config"] == {"poi": "", "parameters": []}


def test_a_signal_and_other_backgrounds_do_not_bend_the_shape():
    other = 500 * np.diff(stats.norm.cdf(EDGES, 120, 5))
    counts = falling(-0.02, 1e4) + other + 900 * PEAK
    built = exact(counts, backgrounds={"z": (other, EDGES)}, signal=SIGNAL, shape="auto")
    truth = {"type": "exponential", "slope": -0.02, "yield": 1e4}
    assert_same(continuum(built), truth)
    assert [len(sample["modifiers"]) for sample in built["channels"][0]["samples"]] == [1, 0, 1]


def test_channels_are_fitted_together():
    truths = {"a": (-0.02, 1e4), "b": (-0.04, 3e3)}
    channels = {k: {"data": (falling(*t) + 300 * PEAK, EDGES)} for k, t in truths.items()}
    built = bernhf.build(channels=channels, signal=SIGNAL, fractional=True)
    for i, (slope, total) in enumerate(truths.values()):
        truth = {"type": "exponential", "slope": slope, "yield": total}
        assert_same(continuum(built, i), truth)


def test_masked_counts_change_nothing_but_the_observation():
    counts = np.random.default_rng(0).poisson(falling(-0.02, 1e4))
    hidden = (EDGES[1:] > 140) & (EDGES[:-1] < 160)
    first, second = (
        bernhf.build((counts + extra * hidden, EDGES), signal=SIGNAL, mask=(140, 160)).to_dict()
        for extra in (0, 77_777)
    )
    assert first.pop("observations") != second.pop("observations")
    assert first == second
    assert continuum(first)["yield"] == pytest.approx(1e4, rel=0.04)


def test_an_unbinned_shape_solves_the_likelihood_equation():
    events = np.random.default_rng(1).exponential(2, 3000)
    found = continuum(bernhf.build({"events": events}, range=(0, 5)))
    kept, scale = events[events <= 5], -1 / found["slope"]
    assert found["yield"] == pytest.approx(len(kept), rel=1e-5)
    assert stats.truncexpon(5 / scale, scale=scale).mean() == pytest.approx(kept.mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("atlas-diphoton.txt", None),
        ("cms-trijet.csv", None),
        ("cms-trijet.csv", "dijet:sqrt_s=13000,p3=0"),
    ],
)
def test_minuit_cannot_improve_on_real_spectra(shared, name, shape):
    built = bernhf.build(shared / "spectra" / name, shape=shape)
    edges, counts = built["channels"][0]["axes"][0]["edges"], built["observations"][0]["data"]
    found = continuum(built)
    kind, total = found.pop("type"), found.pop("yield")
    assert total == pytest.approx(sum(counts), rel=1e-5)

    def deviance(*values):
        expected = total * bin_fractions(kind, dict(zip(found, values, strict=True)), edges)
        return 2 * xlogy(counts, counts / expected).sum()

    minuit = Minuit(deviance, name=list(found), **found)
    if kind == "dijet":
        minuit.fixed["sqrt_s"], minuit.fixed["p3"] = True, found["p3"] == 0
    assert deviance(*found.values()) < min(minuit.migrad().fval + 1e-3, 1.5 * len(counts))
    assert shape is None or (found["sqrt_s"], found["p3"]) == (13000, 0)


@pytest.mark.parametrize(
    ("counts", "edges", "shape", "message"),
    [
        ([0, 0, 0], [0, 1, 2, 3], None, "no events"),
        ([3, 2, 1], [1, 2, 3, 4], "dijet", "too few"),
        ([3, 2, 1], [0, 1, 2, 3], "power_law", "above 0|positive"),
        ([3, 2, 1], [1, 2, 3, 4], "dijet:sqrt_s=2", "sqrt_s"),
        ([3, 2, 1], [1, 2, 3, 4], "expo", "Choose from|Did you mean"),
    ],
)
def test_shapes_that_cannot_be_fitted(counts, edges, shape, message):
    with pytest.raises(bernhf.InputError, match=message):
        bernhf.build((np.array(counts), np.array(edges)), shape=shape)


@pytest.mark.parametrize(("events", "kind"), [(2e4, "exponential"), (2e5, "dijet")])
def test_a_narrow_range_keeps_the_simpler_shape_unless_the_gain_is_clear(events, kind):
    edges = np.linspace(3.5, 3.9, 41)
    t = np.linspace(-1, 1, 40)
    counts = np.exp(-0.5 * t - 0.06 * t**2)
    built = bernhf.build((events * counts / counts.sum(), edges), fractional=True, order=0)
    tried = {row["type"]: row["delta_aic"] for row in built["metadata"]["shapes_tried"]["spectrum"]}
    assert tried["dijet"] == 0 < tried["exponential"]
    assert continuum(built)["type"] == kind


def test_coordinates_may_call_a_named_axis_x():
    first, second = (
        exact(falling(-0.02, 1e4), axis="mass", coordinates=text, order=2, signal=SIGNAL)
        for text in ("log(x)", "log(mass)")
    )
    assert bernhf.fit(first).errors["mu"] == pytest.approx(bernhf.fit(second).errors["mu"])


@pytest.mark.parametrize("coordinates", [None, "log(x)"])
def test_one_polynomial_spans_regions_of_different_ranges(coordinates):
    variable = np.log if coordinates else np.asarray
    distortion = 1 + 0.8 * (variable((EDGES[1:] + EDGES[:-1]) / 2) / variable(150) - 1)
    template = falling(-0.02, 1e5)
    built = exact(
        template * distortion,
        backgrounds={"simulated": (template, EDGES)},
        channels={"low": {"range": (100, 130)}, "high": {"range": (160, 200)}},
        polynomial_name="common",
        coordinates=coordinates,
    )
    assert built.selection.selected == {"common": 1}
    assert bernhf.fit(built.with_order("common", 1)).goodness_of_fit.deviance < 1e-6
