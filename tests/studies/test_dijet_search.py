"""A whole search on CMS's dijet spectrum, from the table to the figures in two commands."""

import json

import numpy as np
import pytest
from helpers import brute_force_scan as brute

import bernhf

SIGNAL = "gaussian:mean=M,sigma=5%,yield=100"


def test_from_the_table_to_the_figures(cli, shared, tmp_path):
    built, spectrum = tmp_path / "w.json", shared / "spectra/cms-dijet.csv"
    commands = [
        ["build", spectrum, "--shape", "dijet:sqrt_s=13000", "--signal", SIGNAL, "-o", built],
        ["search", built, "--scan", "M=1800:8400:12", "--json", "--plot", tmp_path / "{}.png"],
    ]
    done = [cli(*words) for words in commands]
    assert [one.exit_code for one in done] == [0, 0]
    assert {path.name for path in tmp_path.glob("*.png")} == {"01-limits.png", "02-local-p0.png"}
    found, workspace = json.loads(done[-1].stdout), bernhf.load(built)
    points = found["points"]

    edges = np.array(workspace["channels"][0]["axes"][0]["edges"])
    counts = np.array(workspace["observations"][0]["data"], dtype=float)
    null = bernhf.yields(workspace, fixed={"mu": 0, "M": 4000}).channels["spectrum"]
    background = np.array(null.postfit.total.values)
    for point in points:
        # No limit can be stronger than that of a background that is known exactly.
        peak = 100 * brute.gaussian_peak(edges, point["value"], 0.05 * point["value"])
        known = 1.96 / np.sqrt((peak**2 / background).sum())
        assert known < point["expected"][2] < 4 * known
        assert point["expected"][0] / 1.5 < point["observed"] < 1.5 * point["expected"][4]
        # At the limit too, the background stays at or above 0 in every bin.
        at_limit = bernhf.yields(workspace, fixed={"mu": point["observed"], "M": point["value"]})
        assert min(at_limit.channels["spectrum"].postfit.samples["continuum"].values) > -1e-6
    assert counts[-3] == 0
    assert points[-1]["method"]["limit"] == "toys"
    assert 100 * points[-1]["observed"] > 2.99  # events: the limit if there were none at all
    assert found["global"]["z"] < 2 < found["best"]["z"]
    at_best = bernhf.significance(workspace, fixed={"M": found["best"]["value"]}, toys=0)
    assert found["best"]["z"] == pytest.approx(at_best.z, abs=1e-4)
