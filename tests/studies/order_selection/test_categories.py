"""Three or more categories are selected one by one."""

import json

import numpy as np
import pytest
from helpers.categories import categories
from helpers.counting import modifier

import bernhf


def alone(workspace, k):
    """Return one category as a workspace of its own, whose POI has no bounds that matter."""
    others = [channel["name"] for channel in workspace["channels"] if channel["name"] != f"cat{k}"]
    return bernhf.prune(workspace, channels=others)


def test_each_category_gets_the_ladder_that_it_has_alone():
    workspace = categories(4)
    found = bernhf.select_order(workspace, max_order=5)
    for k, own in enumerate(found.categories.values()):
        wanted = bernhf.select_order(alone(workspace, k), max_order=5)
        assert own.selected == {f"shape{k}": found.selected[f"shape{k}"]}
        assert found.selected[f"shape{k}"] == max(wanted.selected[f"shape{k}"], found.shared_order)
        assert found.used[f"shape{k}"] == found.selected[f"shape{k}"] + 3
        assert [row.q for row in own.ladder] == pytest.approx(
            [r.q for r in wanted.ladder], abs=1e-6
        )
    whole = bernhf.fit(workspace.with_orders(found.used))
    assert found.workspace == whole.model.workspace
    assert found.in_use.poi_error == pytest.approx(whole.errors["mu"], rel=1e-5)


@pytest.mark.parametrize("name", ["categories_5", "categories_20"])
def test_the_size_of_the_models_built_is_linear(shared, monkeypatch, name):
    workspace, sizes = bernhf.load(shared / f"faults/scale/{name}.json"), []

    relative = bernhf.Model.relative

    def counted(model, edited, **options):
        sizes.append(len(edited["channels"]))
        return relative(model, edited, **options)

    monkeypatch.setattr(bernhf.Model, "relative", counted)
    assert not bernhf.select_order(workspace).failures
    assert 0 < sum(sizes) < 20 * len(workspace["channels"])


def test_a_shared_factor_does_not_hide_that_normalisations_differ():
    workspace = categories(3, events=1e5).to_dict()
    rng = np.random.default_rng(0)
    for k, channel in enumerate(workspace["channels"]):
        channel["samples"][0]["modifiers"].append(modifier("k"))
        rates = (1 + 0.2 * k) * np.array(channel["samples"][0]["data"])
        workspace["observations"][k]["data"] = rng.poisson(rates).tolist()
    found = bernhf.select_order(workspace, margin=0, max_order=3)
    assert not found.failures
    assert None not in found.selected.values()


def test_a_category_that_no_order_describes_is_named(cli, tmp_path):
    workspace = categories(3)
    counts = np.array(workspace["observations"][1]["data"])
    counts[::2] += 60
    bernhf.save(workspace.with_observation("cat1", counts), path := tmp_path / "w.json")
    printed = cli("select-order", path, "--max-order", 4, "--json")
    assert printed.exit_code == 1
    assert [why[:8] for why in json.loads(printed.stdout)["reasons"]] == ["in cat1,"]


def test_a_category_without_signal_keeps_its_margin():
    workspace = categories(3).to_dict()
    workspace["channels"][1]["samples"][1]["data"] = [0] * 40
    found = bernhf.select_order(workspace, max_order=5)
    assert not found.failures
    assert found.margin_stops == []


def test_masked_counts_change_nothing():
    mask = (np.abs(np.arange(40) - 14.5) < 5).tolist()
    results = []
    for factor in (1, 7):
        workspace = categories(3).to_dict()
        for channel, seen in zip(workspace["channels"], workspace["observations"], strict=True):
            channel["mask"] = mask
            seen["data"] = (np.where(mask, factor, 1) * seen["data"]).tolist()
        results.append(bernhf.select_order(workspace, max_order=4).to_dict())
    assert results[0] == results[1]
    assert results[0]["poi_held"]


def test_coverage_repeats_the_selection_in_each_toy():
    workspace = categories(3, systematic=False)
    how = {"max_order": 4, "default_truths": False, "truths": [2], "injections": [1]}
    (cell,) = bernhf.coverage(workspace, toys=300, compare=False, **how).cells
    assert (cell.failed, len(cell.chosen) > 5) == (0, True)
    assert cell.coverage == pytest.approx(0.683, abs=3 * cell.error)


def test_the_ladders_of_a_review_move_together():
    workspace = categories(3).with_orders({"shape0": 1})
    rows = bernhf.absorption(workspace, reviewed="stated", max_order=3).rows
    assert [row.n_par for row in rows] == [0, 2, 5, 8, 11, 12]


def test_a_channel_is_drawn_with_its_own_ladder():
    found = bernhf.select_order(categories(3), max_order=3)
    assert len(bernhf.plot.orders(found).axes) == 1 + 2
    assert len(bernhf.plot.orders(found, "cat1").axes) > 1 + 4


def test_large_models_take_turns_to_hold_their_arrays(monkeypatch):
    workspace = alone(categories(2), 0)
    wanted = bernhf.select_order(workspace).to_dict()
    monkeypatch.setattr("bernhf.model.model._MANY_CELLS", 0)
    found = bernhf.select_order(workspace)
    assert found.to_dict() == wanted
    relatives = [row.fit.model for row in found.ladder if row.fit.model.workspace != workspace]
    assert sum("layout" in vars(model) for model in relatives) <= 1
