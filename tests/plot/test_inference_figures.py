"""Profiles, limits, nuisance parameters and toys."""

import numpy as np
import pytest
from helpers.figures import bars, extent, labelled, overlapping, tick_texts

import bernhf
from bernhf import plot


def test_a_scan_is_sorted_and_keeps_its_values(peak):
    result = bernhf.scan(peak, values=[2, 0, 1])
    x, y = labelled(plot.scan(result).axes[0], "Profile").get_data()
    assert x.tolist() == [0, 1, 2]
    assert y.tolist() == [result.delta[i] for i in (1, 2, 0)]


def test_contours_are_closed(peak):
    result = bernhf.contour(peak, "mu", "shape[1]", points=8)
    (ax,) = plot.contour(result).axes
    for label, line in zip(("68.3% CL", "95.4% CL"), result.contours, strict=True):
        assert labelled(ax, label).get_xydata().tolist() == [
            *map(list, line.points + line.points[:1])
        ]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mu", "shape[1]")


def test_cls_curves_cross_the_level_at_the_limits(peak):
    result = bernhf.limit(peak, cl=0.9)
    (ax,) = plot.cls_bands(result).axes
    assert np.interp(result.observed, *labelled(ax, "Observed").get_data()) == pytest.approx(
        0.1, 0.02
    )
    assert np.interp(result.expected[2], *labelled(ax, "Expected:").get_data()) == pytest.approx(
        0.1, 0.02
    )
    for size in (1, 2):
        ends = extent(labelled(ax, f"Expected ±{size}"), result.expected[2 - size :: 2 * size][:2])
        assert ends.diagonal() == pytest.approx(0.1, 0.03)
    assert labelled(ax, "90% CL").get_ydata()[0] == pytest.approx(0.1)


def test_pulls_are_in_units_of_each_kind_of_constraint(regions):
    fit = bernhf.fit(regions)
    (ax,) = plot.pulls(fit).axes
    shifts, _, _, high = bars(ax.containers[0], "x")
    drawn = dict(zip(tick_texts(ax.yaxis), zip(shifts, high - shifts, strict=True), strict=True))
    fakes = next(s for s in regions["channels"][0]["samples"] if s["name"] == "fakes")
    own = next(m for m in fakes["modifiers"] if m["type"] == "shapesys")
    lumi = next(p for p in regions.measurement()["config"]["parameters"] if p["name"] == "lumi")
    priors = {
        "jet_scale": (0, 1),
        "lumi": (lumi["auxdata"][0], lumi["sigmas"][0]),
        f"{own['name']}[4]": (1, own["data"][4] / fakes["data"][4]),
    }
    for name, (centre, width) in priors.items():
        expected = (fit.values[name] - centre) / width, fit.errors[name] / width
        assert drawn[name] == pytest.approx(expected)
    assert "mu" not in drawn


def test_hundreds_of_pulls_are_paged_and_legible(shared):
    fit = bernhf.fit(bernhf.load(shared / "corpus" / "atlas-4top.json.gz"))
    pages = [plot.pulls(fit, page=page) for page in (1, 2, 3)]
    rows = sum(len(ax.get_yticks()) for page in pages for ax in page.axes)
    assert rows == (~fit.fitter.fixed[fit.model.parameters.constrained]).sum() > 200
    pages[0].draw_without_rendering()
    assert not overlapping(pages[0].axes[0].get_yticklabels())
    names = tick_texts(plot.correlations(fit).axes[0].yaxis)
    assert (len(names), names[0]) == (25, fit.model.poi)


def test_ranking_bars_are_the_impacts(regions):
    result = bernhf.ranking(regions)
    left, _ = plot.ranking(result, top=5, per_bin=True).axes
    shown = result.impacts[:5]
    assert tick_texts(left.yaxis) == [one.name for one in shown]
    assert [bar.get_width() for bar in labelled(left, "Post-fit, +")] == [
        i.postfit_up for i in shown
    ]
    prefit = {round(bar.get_center()[1]): bar.get_width() for bar in labelled(left, "Pre-fit, +")}
    assert prefit == {row: i.prefit_up for row, i in enumerate(shown) if i.prefit_up is not None}
    widths = [bar.get_width() for bar in plot.error_groups(result).axes[0].containers[0]]
    assert widths == [result.error, result.statistical, result.systematic, *result.groups.values()]


def test_correlations_follow_the_names(regions):
    fit, names = bernhf.fit(regions), ["shape[1]", "mu", "jet_scale"]
    ax = plot.correlations(fit, names).axes[0]
    index = [fit.names.index(name) for name in names]
    assert ax.images[0].get_array().data == pytest.approx(fit.correlation[np.ix_(index, index)])
    assert tick_texts(ax.xaxis) == tick_texts(ax.yaxis) == names


def test_toy_histograms_hold_every_toy(peak):
    result = bernhf.toys(peak, 200)
    values, own = result.values["shape[0]"], result.parameters["shape[0]"]
    samples = values, (values - own.truth) / result.errors["shape[0]"]
    for draw, sample in zip((plot.estimators, plot.toy_pulls), samples, strict=True):
        (ax,) = draw(result, ["shape[0]"]).axes
        counts, edges, _ = labelled(ax, "Mean").get_data()
        assert counts.tolist() == np.histogram(sample.clip(*edges[[0, -1]]), edges)[0].tolist()
        x, y = ax.lines[0].get_data()
        assert np.trapezoid(y, x) / np.diff(edges)[0] == pytest.approx(200, 0.02)
    means = bars(plot.toy_summary(result).axes[0].containers[0], "x")[0]
    assert means.tolist() == [one.pull_mean for one in result.parameters.values()]
    assert list(plot.figures(bernhf.toys(peak, 5, errors=False))) == ["Estimators"]
