"""The figures of a measurement's paper: curves, merged bins, sums, summaries and labels."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.counting import formula, modifier, one_channel, sample
from helpers.figures import all_texts, bars, extent, labelled, legend_texts, tick_texts
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy import stats

import bernhf
from bernhf import plot
from bernhf.infer.profiling.contours import Contour, ContourResult

EDGES = np.linspace(100, 180, 321)
AXES = [{"name": "m", "unit": "GeV", "edges": EDGES.tolist()}]
LABELS = {"m": r"$m_{\gamma\gamma}$", "mu": r"$\mu_\mathrm{ggH}$", "first": "ggH", "nu": r"$\nu$"}


def gaussian(name, mean, sigma, strength):
    return formula(
        name, {"type": "gaussian", "mean": mean, "sigma": sigma}, 400, modifier(strength)
    )


def two_peaks(sigma=2.0, labels=LABELS):
    """Asimov counts of two peaks, each with its strength, on 100 events per GeV."""
    samples = [gaussian("second", 150, sigma, "nu"), gaussian("first", 125, sigma, "mu")]
    samples.append(formula("flat", {"type": "uniform"}, 8000, modifier("n")))
    counts = 25 + 400 * np.diff(
        stats.norm.cdf(EDGES, 125, sigma) + stats.norm.cdf(EDGES, 150, sigma)
    )
    return bernhf.Workspace({**one_channel(samples, counts, "mu", axes=AXES), "labels": labels})


@pytest.fixture(scope="module")
def fit():
    return bernhf.fit(two_peaks(), toys=0)


def test_every_signal_is_a_smooth_curve_over_the_background(fit):
    upper, lower = plot.subtracted(fit).axes
    x, total = labelled(upper, "Total").get_data()
    signal = 400 * (stats.norm.pdf(x, 125, 2) + stats.norm.pdf(x, 150, 2))
    assert upper.get_ylabel() == "Events / 1 GeV"
    assert total == pytest.approx(100 + signal, rel=1e-4)
    assert labelled(upper, "flat").get_ydata() == pytest.approx(100, rel=1e-4)
    assert labelled(lower, "Signal").get_ydata() == pytest.approx(signal, abs=0.01)
    assert extent(labelled(upper, "second"), [150])[:, 0] == pytest.approx([100, 179.79], rel=1e-3)


@pytest.mark.parametrize(("sigma", "rebin", "bins"), [(2, None, 80), (0.3, None, 320), (2, 3, 107)])
def test_bins_are_merged_unless_that_would_blur_the_signal(sigma, rebin, bins):
    workspace = two_peaks(sigma)
    upper, _ = plot.spectrum(bernhf.fit(workspace, toys=0), rebin=rebin).axes
    heights = bars(labelled(upper, "Data"))[1]
    counts, merged = np.array(workspace["observations"][0]["data"]), -(-320 // bins)
    assert len(heights) == bins
    assert heights[:-1] == pytest.approx(counts[: (bins - 1) * merged].reshape(-1, merged).sum(1))
    assert heights[-1] == pytest.approx(25 * merged)  # a shorter bin is scaled to the others


def test_a_peak_that_is_narrower_than_its_bin_is_drawn_in_steps():
    upper, _ = plot.spectrum(bernhf.fit(two_peaks(0.3), toys=0), rebin=32).axes
    assert labelled(upper, "Total").get_ydata().max() == pytest.approx(800 + 400, rel=1e-3)


def test_the_band_of_merged_bins_keeps_the_correlations():
    """Before the fit each bin has 10% of its own and 5% in common."""
    common = {"name": "k", "type": "normsys", "data": {"hi": 1.05, "lo": 1 / 1.05}}
    separate = {"name": "mc", "type": "staterror", "data": [10] * 320}
    workspace = one_channel(
        [sample("b", [100] * 320, common, separate)], [100] * 320, "", axes=AXES
    )
    upper, _ = plot.spectrum(bernhf.fit(workspace, toys=0), prefit=True).axes
    low, high = extent(labelled(upper, "Uncertainty"), [130.5])[:, 0]
    assert (high - low) / 2 == pytest.approx(np.hypot(20, 400 * np.log(1.05)), rel=1e-3)


def test_a_merged_bin_that_reaches_under_the_mask_is_masked():
    blinded = two_peaks().with_mask("c", (120.3, 129.9))
    upper, _ = plot.spectrum(bernhf.fit(blinded, fixed={"mu": 0}, toys=0)).axes
    x = bars(labelled(upper, "Data"))[0]
    assert sorted(set(np.arange(100.5, 180)) - set(x)) == np.arange(120.5, 130).tolist()


def test_a_projection_has_the_sums_and_the_error_of_the_total(transfer):
    result = bernhf.yields(transfer, window=(transfer["channels"][0]["axes"][0]["edges"][:2]))
    counts = np.reshape(transfer["observations"][1]["data"], (10, 5))
    for axis, sums in (("m", counts.sum(axis=1)), ("pt", counts.sum(axis=0))):
        upper, _ = plot.projection(result, "pass", axis).axes
        widths = np.diff(transfer["channels"][1]["axes"][axis == "pt"]["edges"])
        heights = bars(labelled(upper, "Data"))[1]
        assert heights * (widths if np.ptp(widths) else 1) == pytest.approx(sums)
    upper, _ = plot.projection(result, "pass").axes
    low, high = extent(labelled(upper, "Uncertainty"), bars(labelled(upper, "Data"))[0][:1])[:, 0]
    assert (high - low) / 2 == pytest.approx(result.totals["pass"].postfit.total.error, rel=1e-3)


def test_negative_sums_are_drawn_with_the_errors_of_their_weights():
    sums = np.random.default_rng(0).normal(30, 20, 40)
    workspace = one_channel([sample("b", [30] * 40, modifier("n"))], sums, "")
    workspace["observations"][0]["variances"] = [400] * 40
    upper, lower = plot.spectrum(bernhf.fit(workspace, toys=0), lower_panel="pull").axes
    _, heights, low, high = bars(labelled(upper, "Data"))
    assert heights == pytest.approx(sums)
    assert upper.get_ylim()[0] < sums.min() < 0
    assert np.median(high - low) / 2 == pytest.approx(20, rel=0.15)
    pulls = extent(labelled(lower, "Pull"), np.arange(40)).sum(axis=0)
    assert pulls == pytest.approx((sums - sums.mean()) / 20, abs=0.35)


def test_labels_reach_every_figure_and_names_stay_text(fit):
    workspace = fit.model.workspace
    results = [
        fit,
        bernhf.scan(workspace, points=3),
        bernhf.contour(workspace, "mu", "nu", points=8),
        bernhf.limit(workspace, toys=0),
        bernhf.ranking(workspace),
        bernhf.interval(workspace, ["mu", "nu"], toys=0),
        bernhf.toys(workspace, 10),
    ]
    for result in results:
        for title, figure in plot.figures(result).items():
            words = " ".join(all_texts(figure))
            assert LABELS["m"] in words or LABELS["mu"] in words, title
            assert not {"mu", "first", "m"} & set(words.split()), title


@pytest.mark.parametrize("label", [r"$\frac{a$", r"$\nonsense$", "5$ each", "$" + "{" * 200 + "$"])
def test_mathematics_that_cannot_be_set_is_shown_as_text(label):
    figure = plot.spectrum(bernhf.fit(two_peaks(labels={"flat": label}), toys=0))
    assert label.replace("$", r"\$") in legend_texts(figure.axes[0])
    assert plot.render(figure, "png")


def test_correlations_start_with_what_is_measured(fit):
    assert tick_texts(plot.correlations(fit).axes[0].yaxis) == [LABELS["mu"], LABELS["nu"], "n"]


def test_a_ranking_has_one_row_for_the_bins_of_a_modifier(transfer):
    result = bernhf.ranking(transfer)
    left, _ = plot.ranking(result).axes
    (row,) = (i for i, text in enumerate(tick_texts(left.yaxis)) if "largest of 50 bins" in text)
    largest = next(one for one in result.impacts if one.name.endswith("]"))
    assert labelled(left, "Post-fit, +")[row].get_width() == largest.postfit_up
    assert not any("[" in text for text in tick_texts(left.yaxis))


def test_the_summary_has_both_parts_of_each_channel(regions):
    result = bernhf.interval(regions, breakdown=True, per_channel=True, toys=0)
    (ax,) = plot.figures(result, reference={"SM": 1})["By channel"].axes
    rows = [*result.channels.values(), result.parameters["mu"]]
    assert tick_texts(ax.yaxis) == [*result.channels, "Combined"]
    x = labelled(ax, "Value").get_xdata()
    low, high = np.array(labelled(ax, "Total").get_segments())[:, :, 0].T
    assert np.transpose([x, low, high])[1:] == pytest.approx(
        np.array([(r.value, r.lower, r.upper) for r in rows[1:]])
    )
    for label, key in (("Stat.", "stat"), ("Syst.", "syst")):
        part, box = getattr(rows[-1].breakdown, key), labelled(ax, label)[-1]
        assert (box.get_x(), box.get_width()) == pytest.approx(
            (x[-1] - part.minus, part.minus + part.plus)
        )
    assert labelled(ax, "SM").get_xdata()[0] == 1


def test_a_mass_gets_its_own_axis_beside_the_strengths(fit):
    result = bernhf.interval(fit.model, ["mu", "nu"], toys=0)
    mass = replace(result.parameters["mu"], value=125.1, lower=124.9, upper=None)
    figure = plot.intervals(replace(result, parameters=result.parameters | {"MH": mass}))
    assert [tick_texts(ax.yaxis) for ax in figure.axes] == [["mu", "nu"], ["MH"]]
    assert plot.render(figure, "png")


def circle(x, radius):
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    points = list(zip(x + radius * np.cos(angles), radius * np.sin(angles), strict=True))
    return Contour(0.68, 2.3, points, [False] * 24)


def test_a_contour_has_its_islands_its_holes_and_a_reference():
    result = ContourResult(("c", "d"), (0, 1.5), True, [circle(0, 2), circle(0, 1), circle(6, 1)])
    figure = plot.contour(result, reference={"SM": (3, 1)})
    (ax,) = figure.axes
    assert legend_texts(ax) == ["Best fit", "68% CL", "SM"]
    assert labelled(ax, "SM").get_xydata().tolist() == [[3, 1]]
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, 0]
    places = ax.transData.transform([(1.5, 0), (0, 0), (6, 0), (3.5, 0)]).astype(int)
    assert [pixels[y, x] < 255 for x, y in places] == [True, False, True, False]


def test_limits_of_which_some_do_not_exist(peak_limit):
    result = replace(peak_limit, expected=[*peak_limit.expected[:4], None], observed=None)
    assert legend_texts(plot.cls_bands(result).axes[0])[0] == "Observed: no limit"
    search = bernhf.search(bernhf.load("workspaces/peak_search.json"), "mean=120:130:3", toys=0)
    points = [replace(p, expected=[*p.expected[:4], None]) for p in search.points]
    (ax,) = plot.mass_limits(replace(search, points=points)).axes
    low, high = extent(labelled(ax, "Expected ±2"), [125])[:, 0]
    assert low == pytest.approx(points[1].expected[0])
    assert high > ax.get_ylim()[1] > points[1].expected[3]


@pytest.fixture
def peak_limit(examples):
    return bernhf.limit(bernhf.load(examples / "peak_search.json"))


def test_the_command_picks_a_figure_and_its_binning(cli, fit, tmp_path):
    bernhf.save(fit.model.workspace, path := tmp_path / "w.json")
    words = ["--figure", "subtracted", "--rebin", 8, "--log", "--plot", tmp_path / "a.png"]
    assert cli("fit", path, "--toys", 0, *words).exit_code == 0
    assert (tmp_path / "a.png").read_bytes() == plot.render(
        plot.subtracted(fit, rebin=8, log=True), "png"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit --rebin 0", "rebin"),
        ("fit --lower-panel pulls", "Did you mean 'pull'"),
        ("fit --figure weighted", "They are Post-fit"),
        ("interval --reference SM=x", "is no point"),
        ("interval --reference 1,2,3", "one finite number"),
    ],
)
def test_bad_figure_options_are_refused(cli, examples, tmp_path, words, message):
    verb, *options = words.split()
    run = cli(verb, examples / "peak_search.json", *options, "--plot", tmp_path / "a.png")
    assert (run.exit_code, message in " ".join(run.stderr.split())) == (2, True)


def test_a_channel_that_measures_little_does_not_squeeze_the_others(regions):
    result = bernhf.interval(regions, per_channel=True, toys=0)
    vague = replace(result.parameters["mu"], value=300, lower=0, upper=500)
    (ax,) = plot.by_channel(
        replace(result, channels={"a": result.parameters["mu"], "b": vague})
    ).axes
    assert ax.get_xlim()[1] < 5
    assert "300" in all_texts(ax.figure)
