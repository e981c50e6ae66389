"""Polynomials, the ladder and its toys."""

import numpy as np
import pytest
from helpers.figures import extent, labelled, legend_texts
from scipy.stats import binom, chi2, f

import bernhf
from bernhf import plot


def test_the_polynomial_and_its_band_follow_from_the_covariance(note):
    fit = bernhf.fit(note)
    (ax,) = plot.polynomial(fit).axes
    x, s = labelled(ax, "Fit").get_data()
    design = binom.pmf(np.arange(3)[:, None], 2, x)
    error = np.einsum("ix,ij,jx->x", design, fit.covariance, design) ** 0.5
    assert s == pytest.approx([fit.values[f"shape[{k}]"] for k in range(3)] @ design)
    for size in (1, 2):
        band = extent(labelled(ax, f"±{size}"), x)
        assert band == pytest.approx(np.array([s - size * error, s + size * error]))
    curves = [line.get_data() for line in plot.basis(fit).axes[0].lines]
    for k, (x, y) in enumerate(curves):
        assert y == pytest.approx(binom.pmf(k, 2, x))
    assert len(curves) == 3


def test_a_normalized_polynomial_averages_to_one(note):
    spec = note.to_dict()
    sample = spec["channels"][0]["samples"][0]
    sample["modifiers"][0]["data"]["normalized"] = True
    x, s = labelled(plot.polynomial(bernhf.fit(spec)).axes[0], "Fit").get_data()
    at_centres = np.polyval(np.polyfit(x, s, 2), np.arange(0.01, 1, 0.02))
    assert np.average(at_centres, weights=sample["data"]) == pytest.approx(1)
    assert np.ptp(s) > 0.1


def test_coefficients_on_a_flat_direction_get_no_band(note):
    spec = note.to_dict()
    scale = {"name": "k", "type": "normfactor", "data": None}
    spec["channels"][0]["samples"][0]["modifiers"].append(scale)
    (ax,) = plot.polynomial(bernhf.fit(spec)).axes
    assert not ax.collections
    assert "no band" in legend_texts(ax)[0]


def test_a_polynomial_on_two_axes(transfer):
    fit = bernhf.fit(transfer)
    edges = [np.array(axis["edges"]) for axis in transfer["channels"][1]["axes"]]
    x, y = (((e[1:] + e[:-1]) / 2 - e[0]) / np.ptp(e) for e in edges)
    s = sum(
        fit.values[f"transfer[{i},{j}]"] * np.outer(binom.pmf(j, 1, y), binom.pmf(i, 2, x))
        for i in range(3)
        for j in range(2)
    )
    assert plot.polynomial(fit).axes[0].collections[0].get_array().data == pytest.approx(s)


def test_each_order_has_its_own_curve_and_pulls(note):
    result = bernhf.select_order(note, max_order=3)
    main, *strips = plot.orders(result).axes
    names = [
        "No polynomial",
        "Order 0",
        "Order 1",
        "Order 2 (selected)",
        "Order 3",
        "Order 5 (used)",
    ]
    assert legend_texts(main) == ["Data", *names]
    for name, order in zip(names, (None, 0, 1, 2, 3, 5), strict=True):
        fit = bernhf.fit(note.with_order("shape", order))
        expected = fit.model.expected(fit.values)
        assert labelled(main, name).get_ydata()[::2] == pytest.approx(expected, 1e-4)
    pulls = extent(labelled(strips[3], "Pull"), np.arange(0.01, 1, 0.02)).sum(axis=0)
    assert (pulls**2).sum() == pytest.approx(result.ladder[3].deviance)
    with pytest.raises(bernhf.InputError, match="drew no toys"):
        plot.toy_q(result)


def test_a_selection_that_failed_is_drawn_and_says_so(note):
    result = bernhf.select_order(note, max_order=1)
    (figure,) = plot.figures(result).values()
    assert figure.axes[0].get_title("right") == "No order selected"
    with pytest.raises(bernhf.InputError, match="no order was selected"):
        plot.polynomial(result)


@pytest.mark.parametrize("rule", ["guarded", "f-test"])
def test_the_main_figure_shows_toys_against_their_law(note, rule):
    result = bernhf.select_order(note, max_order=2, toys=100, rule=rule)
    ax, rung = next(iter(plot.figures(result).values())).axes[-1], result.ladder[-1]
    counts, edges, _ = labelled(ax, "100 toys").get_data()
    assert counts.tolist() == np.histogram(rung.toy_q.clip(0), edges)[0].tolist()
    law = chi2(1) if rule == "guarded" else f(1, 46)
    assert labelled(ax, "$").get_data().values == pytest.approx(100 * np.diff(law.cdf(edges)))
    observed = rung.q if rule == "guarded" else rung.q * 46 / (rung.deviance - rung.q)
    assert labelled(ax, "Observed").get_xdata()[0] == pytest.approx(observed)
