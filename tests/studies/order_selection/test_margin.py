"""The margin: which orders results use, where it stops, and what it costs."""

import json

import numpy as np
import pytest
from helpers.counting import modifier, one_channel, polynomial, sample
from helpers.margin_battery import EVENTS, Case, cases, coverage

import bernhf
from bernhf.bernstein import basis


def curved(bins, *others, **options):
    """Exact data that need order 2, on a flat template."""
    counts = 5000 * np.array([1, 0.5, 1.5]) @ basis(2, (np.arange(bins) + 0.5) / bins)
    background = sample("b", [5000] * bins, polynomial(2))
    return one_channel([background, *others], counts, **options)


def searching(signal):
    free = [{"name": "mu", "bounds": [[-1000, 1000]]}]
    return curved(len(signal), sample("s", signal, modifier("mu")), poi="mu", parameters=free)


X = (np.arange(40) + 0.5) / 40
PEAK = 50 * np.exp(-0.5 * ((X - 0.4) / 0.05) ** 2)


@pytest.mark.parametrize("margin", [0, 1, 3, 8])
def test_results_are_at_the_selected_order_plus_the_margin(margin):
    found = bernhf.select_order(curved(40), margin=margin)
    assert (found.selected, found.used) == ({"shape": 2}, {"shape": 2 + margin})
    assert found.workspace.polynomials["shape"].orders == (2 + margin,)
    assert [row.order for row in found.ladder] == [None, *range(7)]
    assert (found.margin_stops, found.margin_cost) == ([], None)


@pytest.mark.parametrize("margin", [-1, 1.5, 41])
def test_a_margin_is_a_count(margin):
    with pytest.raises(bernhf.InputError, match="margin"):
        bernhf.select_order(curved(40), margin=margin)


def test_null_counts_as_minus_one():
    workspace = one_channel([sample("b", [100] * 20, polynomial(1))], [100] * 20)
    used = [bernhf.select_order(workspace, margin=m).used["shape"] for m in range(4)]
    assert used == [None, 0, 1, 2]


@pytest.mark.parametrize("masked", [False, True])
def test_the_cost_is_that_of_the_fisher_information(masked):
    workspace = bernhf.Workspace(searching(PEAK))
    variance = np.array(workspace["observations"][0]["data"])

    def error(order):
        columns = np.vstack([PEAK, basis(order, X)])
        return np.linalg.inv(columns / variance @ columns.T)[0, 0] ** 0.5

    if masked:
        workspace = workspace.with_mask(workspace["channels"][0]["name"], PEAK > 2)
    found = bernhf.select_order(workspace)
    assert found.poi_held == masked
    wanted = {"selected_error": error(2), "used_error": error(5), "ratio": error(5) / error(2)}
    assert found.to_dict()["margin_cost"] == pytest.approx(wanted, rel=1e-4)
    assert f"by {wanted['ratio']:.2f}" in repr(found)


@pytest.mark.parametrize(
    ("bins", "masked", "used"), [(12, 0, 5), (11, 0, 4), (12, 4, 3), (5, 0, 2)]
)
def test_it_stops_at_half_the_unmasked_bins(bins, masked, used):
    workspace = bernhf.Workspace(curved(bins))
    hidden = (np.arange(bins) >= 3) & (np.arange(bins) < 3 + masked)
    found = bernhf.select_order(workspace.with_mask(workspace["channels"][0]["name"], hidden))
    assert (found.selected, found.used) == ({"shape": 2}, {"shape": used})
    assert (f"half its unmasked bins ({bins - masked})" in repr(found)) == (used < 5)


def test_it_stops_before_the_polynomial_can_be_the_signal():
    found = bernhf.select_order(searching(100 * X**2 * (1 - X) ** 2))
    assert (found.selected, found.used) == ({"shape": 2}, {"shape": 3})
    assert "mu could not be measured" in found.margin_stops[0]
    assert bernhf.fit(found.workspace).valid


def test_each_axis_has_its_own_margin():
    x, y = np.linspace(0, 1, 21), np.linspace(0, 1, 7)
    counts = 1000 * np.outer(1 + x[1:], 2 - y[1:])
    found = bernhf.select_order(bernhf.build((counts, x, y), fractional=True, order=[2, 2]))
    assert (found.selected, found.used) == ({"shape": [1, 1]}, {"shape": [4, 2]})
    assert ["along axis 1" in stop for stop in found.margin_stops] == [True]


def test_each_polynomial_has_its_own_margin():
    workspace = curved(40)
    workspace["channels"].append(
        {"name": "d", "samples": [sample("b", PEAK + 9, polynomial(1, "p"))]}
    )
    workspace["observations"].append({"name": "d", "data": (PEAK + 9).tolist()})
    assert bernhf.select_order(workspace).used == {"shape": 5, "p": 2}
    assert bernhf.select_order(workspace, modifier="p").workspace.polynomials["shape"].orders == (
        2,
    )


def test_settings_in_an_unused_measurement_are_no_obstacle():
    workspace = curved(40)
    for name, coefficient in (("pinned", "shape[1]"), ("anchored", "shape[0]")):
        config = {"poi": "", "parameters": [{"name": coefficient, "fixed": True}]}
        workspace["measurements"].append({"name": name, "config": config})
    found = bernhf.select_order(workspace)
    assert found.used == {"shape": 5}
    assert [m["name"] for m in found.workspace["measurements"]][1:] == ["anchored"]
    assert any("'pinned'" in note for note in found.notes)
    with pytest.raises(bernhf.InputError, match=r"shape\[1\]"):
        bernhf.select_order(workspace, measurement="pinned")


@pytest.mark.parametrize(("flags", "order"), [((), 5), (("--margin", 0), 2)])
def test_what_follows_a_selection_uses_the_margin(cli, tmp_path, flags, order):
    bernhf.save(searching(PEAK), path := tmp_path / "w.json")
    cli("select-order", path, *flags, "--save-workspace", tmp_path / "out.json")
    assert bernhf.load(tmp_path / "out.json").polynomials["shape"].orders == (order,)
    covered = json.loads(cli("coverage", path, *flags, "--toys", 30, "--json").stdout)
    assert covered["reviewed"] == f"order {order}"
    chosen = next(cell["chosen"] for cell in covered["cells"] if cell["method"] == "selected")
    assert max(chosen, key=chosen.get) == f"order {order}"
    margin = {"margin": flags[1]} if flags else {}
    page = bernhf.report(searching(PEAK), skip=["review", "ranking", "scan"], **margin)
    assert page.sections["fit"].result.model.workspace.polynomials["shape"].orders == (order,)


@pytest.mark.slow
def test_the_margin_restores_coverage_in_a_slice_of_the_battery():
    case = Case("template", 0.1, "falling", "power law", size=0.03, events=30_000, position=0.6)
    found = coverage(case, 100, seed=0)
    assert found.selected < 0.55
    assert found.used == pytest.approx(0.683, abs=3 * found.error)
    assert (found.error < 0.05, found.refused < 5, found.failed) == (True, True, 0)


@pytest.mark.parametrize("kind", EVENTS)
def test_every_kind_in_the_battery_gives_intervals(kind):
    found = coverage(cases(kind, 1)[0], 4, seed=0)
    assert (found.failed, found.cost >= 1, found.used > 0) == (0, True, True)
