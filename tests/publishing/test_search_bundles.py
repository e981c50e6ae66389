"""A bundle records a search whole, and `verify` replays it."""

import json

import pytest

import bernhf
from bernhf.publishing.contents import record_digest

PEAK, SCAN = "workspaces/peak_search.json", "mean=112:140:8"


@pytest.mark.slow
def test_every_point_and_the_global_p_value_are_replayed(cli, tmp_path):
    cli("publish", PEAK, "--scan", SCAN, "-o", folder := tmp_path / "bundle")
    record = json.loads((folder / "record.json").read_text())
    recorded = record["results"]["search"]
    assert recorded == json.loads(cli("search", PEAK, "--scan", SCAN, "--json").stdout)
    assert recorded["global"]["method"] == "toys"

    recorded["global"]["p0"] *= 0.9
    recorded["points"][2]["observed"] *= 0.99
    (folder / "record.json").write_text(json.dumps(record | {"digest": record_digest(record)}))
    assert [failure.split(" is ")[0] for failure in bernhf.verify(folder).failures] == [
        "results/search/points/mean = 120/observed",
        "results/search/global/p0",
    ]


def test_a_blinded_search_is_recorded_as_expected(tmp_path):
    workspace = bernhf.load(PEAK).with_mask("spectrum", (120, 132))
    bundle = bernhf.publish(workspace, tmp_path, scan=SCAN, toys=0)
    recorded = bundle.record["results"]["search"]
    assert (recorded["asimov"], recorded["global"], bundle.failures) == (True, None, ())


def test_a_patchset_can_be_a_grid_and_a_search(tmp_path):
    workspace = bernhf.load(PEAK)
    points = {f"p{i}": (i, workspace) for i in (1, 2)}
    patchset = bernhf.PatchSet.create(workspace, points, "m")
    bundle = bernhf.publish(workspace, tmp_path, patchset=patchset, search_patchset=True, toys=0)
    assert {"grid", "search"} <= bundle.record["results"].keys()
    assert bernhf.verify(tmp_path).verified


def test_a_bad_scan_writes_nothing(tmp_path):
    with pytest.raises(bernhf.InputError, match="mass"):
        bernhf.publish(bernhf.load(PEAK), tmp_path / "bundle", scan="mass=1:2:3")
    assert not list(tmp_path.iterdir())
