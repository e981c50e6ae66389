"""A shape that `build` fitted never counts as known, and rests on no invented constant."""

import numpy as np
import pytest
from scipy import stats

import bernhf
from bernhf.building import summarize_build
from bernhf.shapes import bin_fractions

EDGES = np.linspace(100, 200, 41)
X = (EDGES[:-1] + EDGES[1:]) / 2
FALLING = 1e5 * np.diff(stats.truncexpon(2, 100, 50).cdf(EDGES))
PEAK = 300 * np.diff(stats.norm.cdf(EDGES, 125, 8))
OTHER = 900 * np.diff(stats.norm.cdf(EDGES, 170, 9))


def fisher_error(expected, signal, *directions):
    columns = np.array([signal, *directions])
    return np.linalg.inv(columns / expected @ columns.T)[0, 0] ** 0.5


def error(workspace):
    result = bernhf.fit(workspace)
    assert result.valid
    return result.errors["mu"]


@pytest.mark.parametrize(
    "options",
    [
        {"order": 2},
        {"order": 0},
        {"normalized": True, "order": 2},
        {"normalized": True, "order": 0},
        {"polynomial": []},
        {"polynomial": ["z"], "order": 0},
        {"polynomial": ["continuum", "z"], "order": 0},
        {"polynomial": ["continuum", "z"], "order": 0, "normalized": True},
    ],
    ids=str,
)
def test_no_option_freezes_the_yield_or_the_slope(options):
    counts = FALLING + OTHER + PEAK
    built = bernhf.build(
        (counts, EDGES),
        backgrounds={"z": (OTHER, EDGES)},
        signal=(PEAK, EDGES),
        shape="exponential",
        fractional=True,
        **options,
    )
    assert error(built) > 0.999 * fisher_error(counts, PEAK, FALLING, X * FALLING)


def test_channels_that_share_a_polynomial_keep_their_own_freedom():
    channels = {name: {"data": (FALLING + PEAK, EDGES)} for name in "abc"}
    options = {"signal": (PEAK, EDGES), "shape": "exponential", "fractional": True}
    built = bernhf.build(channels=channels, polynomial_name="common", order=0, **options)
    assert bernhf.fit(built).goodness_of_fit.dof == 3 * (40 - 2) - 1
    assert error(built) > 0.999 * fisher_error(FALLING + PEAK, PEAK, FALLING, X * FALLING) / 3**0.5


@pytest.mark.parametrize("options", [{}, {"normalized": True}, {"polynomial": []}], ids=str)
def test_the_level_on_two_axes_is_never_known(options):
    signal, edges = np.zeros((6, 6)), np.arange(7.0)
    signal[1:5, 1:5] = 10
    data = (100 + signal, edges, edges)
    built = bernhf.build(data, signal=(signal, edges, edges), order=0, **options)
    assert error(built) == pytest.approx(fisher_error(data[0].ravel(), signal.ravel(), np.ones(36)))
    if "polynomial" not in options:
        assert bernhf.select_order(built, margin=0).selected == {"shape": [0, 0]}


@pytest.mark.parametrize("mean", [230, 300, 450])
def test_a_shape_that_polynomials_follow_badly_gets_more_orders(mean):
    edges = np.linspace(150, 1750, 81)
    shape = {"sqrt_s": 13000, "p1": 8, "p2": -5, "p3": 0}
    peak = 100 * np.diff(stats.norm.cdf(edges, mean, 0.1 * mean))
    data = (1e5 * bin_fractions("dijet", shape, edges) + peak, edges)
    options = {"signal": (peak, edges), "shape": "dijet:sqrt_s=13000,p3=0", "fractional": True}
    frozen, free = (
        bernhf.build(data, **options, **more) for more in ({"order": 0}, {"polynomial": []})
    )
    assert error(frozen) > 0.975 * error(free)


@pytest.mark.parametrize("options", [{"normalized": True, "order": 3}, {"order": 0}], ids=str)
def test_the_tutorial_limit_does_not_depend_on_these_options(examples, options):
    signal = "gaussian:mean=112,sigma=6,yield=250"
    built = bernhf.build(examples / "spectrum.csv", signal=signal, **options)
    plain = bernhf.limit(bernhf.build(examples / "spectrum.csv", signal=signal, order=3)).observed
    assert bernhf.limit(built).observed == pytest.approx(plain, rel=1e-4)
    assert 2 < plain < 3  # with a frozen yield it is 1.3
    assert ("order is raised to 3" in repr(summarize_build(built))) == (options["order"] == 0)


def test_order_null_is_refused(cli, examples):
    run = cli("build", examples / "spectrum.csv", "--order", "null")
    assert (run.exit_code, "order" in run.stderr) == (2, True)


@pytest.mark.parametrize(
    ("sqrt_s", "end"), [(7000, 4000), (13000, 8000), (13000, 6000), (1960, 1400)]
)
def test_the_end_point_comes_from_the_data(sqrt_s, end):
    edges = np.geomspace(end / 5, end, 41)
    counts = 1e8 * bin_fractions("dijet", {"sqrt_s": sqrt_s, "p1": 8, "p2": -5, "p3": 0}, edges)
    built = bernhf.build((counts, edges), fractional=True)
    assert built["channels"][0]["samples"][0]["shape"]["sqrt_s"] == pytest.approx(sqrt_s, rel=0.01)


@pytest.mark.parametrize("mean", [2500, 4000, 6000])
def test_the_cms_dijet_limit_is_that_of_the_true_collision_energy(shared, mean):
    path = shared / "spectra" / "cms-dijet.csv"
    signal = f"gaussian:mean={mean},sigma={mean / 20},yield=100"
    default, told = (
        bernhf.build(path, signal=signal, shape=s) for s in (None, "dijet:sqrt_s=13000,p3=0")
    )
    assert bernhf.fit(default).goodness_of_fit.p_value > 0.1
    told = told.with_order("shape", default.polynomials["shape"].orders)
    limits = [bernhf.limit(workspace).observed for workspace in (default, told)]
    assert limits[0] == pytest.approx(limits[1], rel=0.05)
