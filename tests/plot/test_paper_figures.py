"""The figures that papers show, read back and compared with numbers worked out here."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.counting import formula, modifier, one_channel, sample
from helpers.figures import all_texts, bars, extent, labelled, legend_texts
from scipy import stats

import bernhf
from bernhf import plot
from bernhf.plot.resonance_search import excluded_ranges
from bernhf.studies.sweeps.resonance_search import SearchPoint

PEAK = "workspaces/peak_search.json"
LABEL = "A$_b$, <i>Internal, 138 /fb, 13 tev"


@pytest.fixture(scope="module")
def found():
    result = bernhf.search(bernhf.load(PEAK), "mean=112:140:8", toys=0)
    failed = SearchPoint("mean = 132", 132.0, failure="no fit")
    return replace(result, points=[*result.points[:5], failed, *result.points[6:]])


def test_limits_are_scaled_by_mass_and_a_failed_point_is_a_gap(found):
    (ax,) = plot.mass_limits(found, scale={100: 1, 150: np.exp(-5)}, limit_label="$x$ [pb]").axes
    masses = np.arange(112, 141, 4)
    wanted = np.array([[p.observed, *p.expected] for p in found.points], float).T
    wanted *= np.exp(-(masses - 100) / 10)
    assert labelled(ax, "Observed").get_ydata() == pytest.approx(wanted[0], nan_ok=True)
    assert extent(labelled(ax, "Expected ±2"), masses[:5]) == pytest.approx(wanted[[1, 5], :5])
    assert np.isnan(extent(labelled(ax, "Expected ±1"), [130, 134])).all()
    assert (ax.get_yscale(), ax.get_xlabel()) == ("log", "mean [GeV]")
    assert ax.get_ylabel() == "95% CL limit on $x$ [pb]"


def test_the_crossing_of_two_exponentials():
    masses = np.array([1.0, 2, 3, 4, 5, 6])
    limit, theory = np.exp(-masses), {0: np.exp(7.0), 2.5: np.exp(-0.5), 9: np.exp(-20.0)}
    assert excluded_ranges(masses, limit, theory) == [(1, pytest.approx(3.5))]
    limit[1] = np.nan
    assert excluded_ranges(masses, limit, theory) == [(3, pytest.approx(3.5))]
    assert excluded_ranges(masses, limit, {3.2: 1, 4.5: 1}) == [(3.2, 4.5)]
    assert excluded_ranges(masses, limit, 1e-9) == []


def test_the_legend_gives_what_is_excluded(found):
    (ax,) = plot.mass_limits(found, theory=100).axes
    assert legend_texts(ax)[0] == "Observed: excludes 112\N{EN DASH}128, 136\N{EN DASH}140 GeV"


def test_p0_with_sigma_lines_and_the_global_value(found):
    (ax,) = plot.local_p0(found).axes
    wanted = np.array([point.p0 for point in found.points], float)
    assert labelled(ax, "Observed").get_ydata() == pytest.approx(wanted, nan_ok=True)
    for z in (1, 2, 3):
        assert labelled(ax, f"_{z} sigma").get_ydata()[0] == pytest.approx(stats.norm.sf(z))
    assert f"global {found.global_.z:.1f}" in legend_texts(ax)[1]


@pytest.mark.parametrize("values", [[120.0], ["a$", "b"], [(1.0, 2.0), (1.0, 3.0)]])
def test_any_points_can_be_drawn(found, values):
    points = [replace(p, value=v, p0=0.0) for p, v in zip(found.points, values, strict=False)]
    for figure in plot.figures(replace(found, points=points, best=points[0])).values():
        assert plot.render(figure, "png")


def categories(unbinned, mask=None):
    """Two categories with flat, free backgrounds, and peaks of different widths."""
    rng, edges, parts, events = np.random.default_rng(2), np.linspace(100, 160, 121), [], []
    for name, background, signal, width in (("a", 3000, 60, 3.0), ("b", 300, 30, 1.5)):
        events.append(np.append(rng.uniform(100, 160, background), rng.normal(130, width, signal)))
        peak = {"type": "gaussian", "mean": 130, "sigma": width}
        samples = [
            formula("b", {"type": "uniform"}, background, modifier(f"n_{name}")),
            formula("s", peak, signal, modifier("mu")),
        ]
        axis = {"range": [100, 160]} if unbinned else {"edges": edges.tolist()}
        seen = events[-1] if unbinned else np.histogram(events[-1], edges)[0]
        parts.append(one_channel(samples, seen, "mu", axes=[{"name": "m", **axis}]))
        parts[-1]["channels"][0]["name"] = parts[-1]["observations"][0]["name"] = name
    for key in ("channels", "observations"):
        parts[0][key] += parts[1][key]
    workspace = bernhf.Workspace(parts[0])
    return workspace.with_mask("b", mask) if mask else workspace, events


@pytest.mark.parametrize("unbinned", [False, True])
def test_the_weighted_sum(unbinned):
    workspace, events = categories(unbinned)
    fit = bernhf.fit(workspace, toys=0)
    upper, lower = (
        plot.figures(fit)["Weighted sum"].axes if unbinned else plot.weighted_sum(fit).axes
    )
    background = np.array([3000 * fit.values["n_a"], 300 * fit.values["n_b"]])
    signal, widths = np.array([60, 30]), np.array([3.0, 1.5])
    purity = 0.6827 * signal / (0.6827 * signal + background * 2 * widths / 60)
    weights = purity * signal.sum() / (purity @ signal)
    x, heights, low, high = bars(labelled(upper, "Data"))
    counts = np.array([np.histogram(own, len(x), (100, 160))[0] for own in events])
    assert heights == pytest.approx(weights @ counts, rel=0.003)
    assert (high - low) / 2 == pytest.approx(np.sqrt(weights**2 @ counts), rel=0.25)
    subtracted = weights @ counts - weights @ background / len(x)
    assert bars(labelled(lower, "Data"))[1] == pytest.approx(subtracted, abs=0.05)
    drawn = np.trapezoid(*labelled(lower, "Signal").get_data()[::-1]) * len(x) / 60
    assert drawn == pytest.approx(90 * fit.values["mu"], rel=0.003)


def test_a_bin_that_one_category_masks_is_not_in_the_sum():
    fit = bernhf.fit(categories(False, mask=(125, 135))[0], toys=0)
    for figure in (plot.weighted_sum(fit, rebin=1), plot.subtracted(fit, "b", rebin=1)):
        for ax in figure.axes:
            x = bars(labelled(ax, "Data"))[0]
            assert (len(x), (np.abs(x - 130) < 5).any()) == (100, False)


def test_the_subtracted_panel_of_a_counting_model():
    """The signal fills the last bin alone, so the others measure the background: 100 +- 5."""
    samples = [sample("b", [90] * 5, modifier("n")), sample("s", [0, 0, 0, 0, 10], modifier("mu"))]
    counts = [95, 105, 110, 90, 130]
    _, lower = plot.subtracted(bernhf.fit(one_channel(samples, counts, "mu"), toys=0)).axes
    assert bars(labelled(lower, "Data"))[1] == pytest.approx([-5, 5, 10, -10, 30], abs=1e-3)
    assert labelled(lower, "Signal").get_ydata()[::2] == pytest.approx([0, 0, 0, 0, 30], abs=1e-3)
    for size in (1, 2):
        band = extent(labelled(lower, f"Background ±{size}"), [4]).ravel()
        assert band == pytest.approx([-5 * size, 5 * size], rel=1e-3)


def test_slices_are_on_the_real_axis():
    workspace = bernhf.load("workspaces/transfer_factor.json")
    figure = plot.slices(bernhf.fit(workspace, toys=0), "pass")
    counts = next(one["data"] for one in workspace["observations"] if one["name"] == "pass")
    edges = np.array(workspace["channels"][0]["axes"][0]["edges"])
    for ax, wanted in zip(figure.axes[::2], np.reshape(counts, (10, 5)).T, strict=True):
        x, heights, *_ = bars(labelled(ax, "Data"))
        assert (x, heights) == (pytest.approx((edges[1:] + edges[:-1]) / 2), pytest.approx(wanted))
    assert figure.axes[0].get_title("left") == "pass, 450 ≤ pt < 500 GeV"


def test_the_label_is_on_every_figure_as_text(found):
    for figure in plot.figures(found, label=LABEL).values():
        assert {r"A\$_b\$", "<i>Internal", "138 fb$^{-1}$ (13 TeV)"} <= set(all_texts(figure))
        assert plot.render(figure, "svg") == plot.render(figure, "svg")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"scale": 0}, "above 0"),
        ({"theory": {100: 1, 150: np.nan}}, "finite"),
        ({"scale": {100: 1, 130: 2}}, "does not reach mean = 132"),
        ({"theory": {0.1: 1, 0.16: 2}}, "scan's unit"),
        ({"label": "CMS, 13,6 TeV"}, "13 has no unit"),
        ({"label": " "}, "name"),
    ],
)
def test_bad_units_and_labels_are_refused(found, keywords, words):
    with pytest.raises(bernhf.InputError, match=words):
        plot.figures(found, **keywords)


def test_the_command_draws_in_the_units_of_a_table(cli, found, tmp_path):
    (tmp_path / "t.csv").write_text("mass [GeV],scale,theory\n100,2,9\n160,1,0.5\n")
    words = ["--scale", f"{tmp_path}/t.csv:scale", "--theory", f"{tmp_path}/t.csv:theory"]
    words += ["--label", LABEL, "--limit-label", "x", "--plot", tmp_path / "a.png"]
    cli("search", PEAK, "--scan", "mean=112:128:5", "--toys", 0, *words)
    wanted = {"scale": {100: 2, 160: 1}, "theory": {100: 9, 160: 0.5}, "limit_label": "x"}
    plot.save(replace(found, points=found.points[:5]), tmp_path / "b.png", label=LABEL, **wanted)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
