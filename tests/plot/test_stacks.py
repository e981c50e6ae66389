"""Data over the model: what is drawn is what was fitted."""

import numpy as np
import pytest
from helpers.figures import all_texts, bars, extent, labelled, legend_texts, overlapping, tick_texts
from matplotlib.figure import Figure
from scipy.stats import chi2, poisson

import bernhf
from bernhf import plot


def channel(name, samples, **extra):
    scale = [{"name": "k", "type": "normfactor", "data": None}]
    own = [{"name": n, "data": list(data), "modifiers": scale} for n, data in samples.items()]
    return {"name": name, "samples": own, **extra}


def workspace(channels, observed):
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": [
            {"name": one["name"], "data": list(data)}
            for one, data in zip(channels, observed, strict=True)
        ],
        "measurements": [{"name": "fit", "config": {"poi": "", "parameters": []}}],
    }


def spectrum(samples, observed, **extra):
    return bernhf.fit(workspace([channel("c", samples, **extra)], [observed]))


def test_uneven_bins_show_densities_with_garwood_bars_a_band_and_pulls():
    counts, template, edges = np.array([0, 3, 40, 7]), np.array([1, 4, 15, 5]), [0, 1, 3, 4, 8]
    axes = [{"name": "m", "unit": "GeV", "edges": edges}]
    fit = spectrum({"b": template.tolist()}, counts.tolist(), axes=axes)
    main, lower = plot.spectrum(fit, lower_panel="pull").axes
    widths, fitted = np.diff(edges), 2 * template
    x, y, low, high = bars(labelled(main, "Data"))
    assert x == pytest.approx([0.5, 2, 3.5, 6])
    assert y == pytest.approx(counts / widths)
    assert low * widths == pytest.approx(np.nan_to_num(chi2.ppf(0.158655, 2 * counts)) / 2, 1e-5)
    assert high * widths == pytest.approx(chi2.ppf(0.841345, 2 * counts + 2) / 2, 1e-5)
    assert extent(labelled(main, "b"), x)[1] == pytest.approx(fitted / widths, 1e-4)
    band = np.outer([1 - 50**-0.5, 1 + 50**-0.5], fitted / widths)
    assert extent(labelled(main, "Uncertainty"), x) == pytest.approx(band, 1e-4)
    squares = 2 * (poisson.logpmf(counts, counts) - poisson.logpmf(counts, fitted))
    pulls = np.sign(counts - fitted) * squares**0.5
    assert extent(labelled(lower, "Pull"), x).sum(axis=0) == pytest.approx(pulls, 1e-3)
    assert (main.get_ylabel(), lower.get_xlabel()) == ("Events / GeV", "m [GeV]")
    _, ratio = plot.spectrum(fit).axes
    drawn = np.array(bars(labelled(ratio, "Ratio"))[1:])
    assert drawn == pytest.approx(np.array([y, low, high]) * widths / fitted, 1e-4)
    assert extent(labelled(ratio, "Uncertainty"), x) == pytest.approx(band * widths / fitted, 1e-4)


def test_prefit_stack_has_the_nominal_yields_and_the_signal_on_top():
    spec = workspace(
        [channel("c", {"signal": [1, 2], "big": [50, 40], "small": [5, 6]})], [[70, 70]]
    )
    spec["channels"][0]["samples"][0]["modifiers"] = [
        {"name": "mu", "type": "normfactor", "data": None}
    ]
    spec["measurements"][0]["config"]["poi"] = "mu"
    for log, order, lowest in ((True, "small big", [5, 6]), (False, "big small", [50, 40])):
        main, _ = plot.spectrum(bernhf.fit(spec), prefit=True, log=log).axes
        tops = [extent(labelled(main, n), [0, 1])[1].tolist() for n in [*order.split(), "signal"]]
        assert tops == [lowest, [55, 46], [56, 48]]
    assert main.get_title("right") == "Pre-fit"


def test_a_negative_sample_is_cut_from_the_top():
    main, _ = plot.spectrum(spectrum({"b": [10, 10], "i": [2, -4]}, [12, 6])).axes
    assert extent(labelled(main, "i (negative)"), [1])[:, 0] == pytest.approx([6, 10], 1e-4)
    assert labelled(main, "Total").get_ydata() == pytest.approx([12, 12, 6, 6], 1e-4)


def test_many_samples_are_merged_without_loss_and_keep_distinct_colours():
    samples = {f"s{i}": [i + 1.0] * 2 for i in range(30)}
    main, _ = plot.spectrum(spectrum(samples, [465, 465]), log=True).axes
    names = legend_texts(main)[1:-1]
    assert names == [*(f"s{i}" for i in range(29, 21, -1)), "22 others"]
    assert extent(labelled(main, "s29"), [0])[1] == pytest.approx(465)
    assert len({tuple(labelled(main, name).get_facecolor()[0]) for name in names}) == 9


def test_a_sample_has_one_colour_in_every_channel(regions):
    control, _, _, _, signal, _ = plot.channels(bernhf.fit(regions)).axes
    for name in ("top", "diboson", "fakes", "signal"):
        colours = [labelled(ax, name).get_facecolor().tolist() for ax in (control, signal)]
        assert colours[0] == colours[1]


@pytest.mark.slow
def test_masked_counts_reach_no_figure(peak):
    def results(secret):
        spec = peak.to_dict()
        spec["channels"][0]["mask"] = [20 <= i < 30 for i in range(60)]
        spec["observations"][0]["data"][20:30] = [secret] * 10
        return bernhf.fit(spec, fixed={"mu": 0}), bernhf.select_order(spec, max_order=2, toys=0)

    (fit, selection), (other_fit, other_selection) = results(0), results(10**6)
    for draw, pair in (
        (plot.spectrum, (fit, other_fit)),
        (plot.orders, (selection, other_selection)),
    ):
        assert len({plot.render(draw(one), "svg") for one in pair}) == 1
    main, _ = plot.spectrum(fit).axes
    x = bars(labelled(main, "Data"))[0]
    assert len(x) == 50
    assert not ((x > 120) & (x < 130)).any()
    assert np.isnan(extent(labelled(main, "Masked"), [119.5, 125.2])[0]).tolist() == [True, False]
    assert main.get_yscale() == "linear"


def test_asimov_data_are_not_called_data(peak):
    assert legend_texts(plot.spectrum(bernhf.fit(peak, asimov=True)).axes[0])[0] == "Asimov data"


def test_a_steep_spectrum_in_growing_bins_gets_logarithmic_axes():
    edges, counts = np.geomspace(10, 1000, 9), [10**k for k in range(7, -1, -1)]
    fit = spectrum({"b": counts}, counts, axes=[{"name": "m", "edges": edges.tolist()}])
    main, _ = plot.spectrum(fit).axes
    assert (main.get_xscale(), main.get_yscale()) == ("log", "log")
    assert main.get_ylim()[0] < 1 / np.diff(edges)[-1]
    assert plot.spectrum(fit, log=False).axes[0].get_yscale() == "linear"


def test_squared_pulls_add_up_to_the_deviance(peak):
    spec = peak.to_dict()
    spec["channels"][0]["samples"][0]["modifiers"][0]["data"]["order"] = 0
    spec["measurements"][0]["config"]["parameters"] = []
    fit = bernhf.fit(spec)
    _, lower = plot.spectrum(fit, lower_panel="pull").axes
    pulls = extent(labelled(lower, "Pull"), np.arange(100.5, 160)).sum(axis=0)
    assert (pulls**2).sum() == pytest.approx(fit.goodness_of_fit.deviance)


def test_two_axes_are_unrolled_and_mapped(transfer):
    fit = bernhf.fit(transfer)
    seen = {o["name"]: o["data"] for o in transfer["observations"]}
    counts = np.reshape(seen["pass"], (10, 5))
    main, lower = plot.spectrum(fit, "pass").axes
    assert bars(labelled(main, "Data"))[1].tolist() == counts.T.ravel().tolist()
    assert tick_texts(lower.xaxis)[0] == "450\N{EN DASH}500"
    data = plot.pull_map(fit, "pass").axes[0]
    assert data.collections[0].get_array().tolist() == counts.T.tolist()
    assert (data.get_xlabel(), data.get_ylabel()) == ("m [GeV]", "pt [GeV]")


def test_an_unbinned_channel_shows_its_events(examples):
    spec = bernhf.load(examples / "unbinned_peak.json")
    main, _ = plot.spectrum(bernhf.fit(spec)).axes
    y = bars(labelled(main, "Data"))[1]
    events, span = spec["observations"][0]["events"], spec["channels"][0]["axes"][0]["range"]
    assert y.tolist() == np.histogram(events, len(y), span)[0].tolist()
    x, curve = labelled(main, "Signal +").get_data()
    assert np.trapezoid(curve, x) * len(y) / np.ptp(span) == pytest.approx(len(events), 1e-3)


def test_fifty_published_channels_are_all_named_and_apart(shared):
    spec = bernhf.load(shared / "corpus" / "atlas-ewkinos.json.gz")
    figure = plot.overview(bernhf.fit(spec))
    figure.draw_without_rendering()
    main, lower = figure.axes
    assert tick_texts(lower.xaxis) == [one["name"] for one in spec["channels"]]
    assert not overlapping(lower.get_xticklabels())
    highest = main.transData.transform((0, bars(labelled(main, "Data"))[3].max()))[1]
    assert main.get_legend().get_window_extent().y0 > highest


def test_five_thousand_bins_make_a_small_file():
    counts = np.random.default_rng(1).poisson(50, 5000).tolist()
    figure = plot.spectrum(spectrum({"b": [50] * 5000}, counts))
    assert bars(labelled(figure.axes[0], "Data"))[1].tolist() == counts
    assert len(plot.render(figure, "pdf")) < 1_500_000


@pytest.mark.parametrize("name", [r"$\frac{a$", "_hidden", r"a\$b$ <b>&", "cost $1 or $2", "x\\"])
def test_names_stay_text(name):
    axes = [{"name": name, "unit": name, "edges": [0, 1, 2]}]
    fit = bernhf.fit(workspace([channel(name, {name: [5, 5]}, axes=axes)], [[4, 6]]))
    figure = plot.spectrum(fit)
    figure.draw_without_rendering()
    main, lower = figure.axes
    for shown in (legend_texts(main)[1], main.get_title("left")):
        assert shown == name.replace("$", r"\$")  # the escape that matplotlib documents
    assert lower.get_xlabel() == f"{shown} [{shown}]"


def test_characters_without_a_glyph_are_spelt_out():
    figure = plot.spectrum(spectrum({"\u4fe1\x1b": [5]}, [4]))
    assert r"\u4fe1\x1b" in all_texts(figure)


def test_it_draws_on_the_callers_axes(peak):
    fit, figure = bernhf.fit(peak), Figure()
    axes = figure.subplots(3)
    assert plot.spectrum(fit, ax=axes[0]) is figure
    assert plot.spectrum(fit, ax=axes[1:]) is figure
    assert len(figure.axes) == 3
    assert labelled(axes[2], "Ratio")
    with pytest.raises(bernhf.InputError, match="needs 1 or 2 axes"):
        plot.spectrum(fit, ax=axes)
    with pytest.raises(bernhf.InputError, match="Did you mean 'spectrum'"):
        plot.spectrum(fit, "spectra")
