"""Grids whose exclusion is known in closed form."""

from itertools import product

import numpy as np
import pytest
from helpers.figures import extent, labelled, tick_texts
from scipy.stats import norm

import bernhf
from bernhf import plot
from bernhf.studies.sweeps.signal_grid.result import GridPoint, GridResult

PLANE = list(product(range(100, 1001, 150), (0, 1e-4, 2e-4, 4e-4)))


def cls_point(values):
    """Excluded at 95% below x + 5e5 y = 600, and expected to be below 700 -+ 50 per sigma."""
    reach = values[0] + 5e5 * values[1]
    cls = [norm.sf(norm.ppf(0.95) + (at - reach) / 300) for at in (600, 800, 750, 700, 650, 600)]
    return GridPoint(values, cls[0], cls[1:])


def grid_of(points, labels=("m", "g"), **settings):
    return GridResult({f"p{i}": point for i, point in enumerate(points)}, labels, **settings)


def reach(artist):
    return np.concatenate([path.vertices for path in artist.get_paths()]) @ [1, 5e5]


def test_contours_lie_where_cls_crosses_the_level():
    points = [*map(cls_point, PLANE), GridPoint((500, 3e-4), failure="no fit")]
    (ax,) = plot.exclusion(grid_of(points)).axes
    outer, inner, expected, observed = ax.collections
    assert reach(observed) == pytest.approx(600)
    assert reach(expected) == pytest.approx(700)
    assert (reach(outer).max(), reach(inner).max()) == pytest.approx((750, 650))
    assert labelled(ax, "Failed point").get_xydata().tolist() == [[500, 3e-4]]
    assert (labelled(ax, "Excluded point").get_xydata() @ [1, 5e5]).max() <= 600 + 1e-9


def test_a_grid_of_limits_excludes_below_one():
    def point(values):
        limit = np.exp((values[0] + 5e5 * values[1] - 620) / 200)
        return GridPoint(values, limit, [None, *[limit] * 4])

    (ax,) = plot.exclusion(grid_of(map(point, PLANE), limits=True)).axes
    assert reach(labelled(ax, "Observed")) == pytest.approx(620)


def test_a_third_label_gives_a_figure_per_plane():
    result = grid_of((cls_point((*xy, z)) for xy in PLANE for z in "ab"), ("m", "g", "kind"))
    assert list(plot.figures(result)) == ["Exclusion, kind = a", "Exclusion, kind = b"]
    with pytest.raises(bernhf.InputError, match="one plane"):
        plot.exclusion(result)
    (ax,) = plot.exclusion(result, "g", where={"kind": "a"}).axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("g", "m")


def test_one_varying_label_gives_curves():
    points = [cls_point((m, 0)) for m in (700, 400, 550)]
    (figure,) = plot.figures(grid_of(points)).values()
    x, y = labelled(figure.axes[0], "Observed").get_data()
    assert x.tolist() == [400, 550, 700]
    assert y.tolist() == [points[i].observed for i in (1, 2, 0)]
    band = extent(labelled(figure.axes[0], "Expected ±2"), [550])[:, 0]
    assert band == pytest.approx(points[2].expected[::4])


def test_points_on_a_diagonal_or_all_failed_get_a_row_each():
    points = [cls_point((m, m * 1e-7)) for m in (400, 500, 600)]
    (ax,) = plot.figures(grid_of(points))["Signal points"].axes
    assert labelled(ax, "Observed").get_xdata().tolist() == [point.observed for point in points]
    assert extent(labelled(ax, "Expected ±1"), [1], axis=1)[:, 0] == pytest.approx(
        points[1].expected[1:4:2]
    )
    (ax,) = plot.signal_points(grid_of([GridPoint((1, 2), failure="no fit")])).axes
    assert tick_texts(ax.yaxis) == ["p0 (failed)"]
