"""The example workspaces are what their script writes, and what their README says."""

import json
import runpy
import sys

import numpy as np
import pytest
from scipy import optimize, special, stats

import bernhf

NAMES = ["note_example", "peak_search", "multi_channel", "transfer_factor", "unbinned_peak"]


def rounded(path):
    return json.loads(path.read_bytes(), parse_float=lambda s: pytest.approx(float(s), abs=1.1e-4))


def test_the_script_reproduces_the_files(examples, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["generate.py", str(tmp_path)])
    runpy.run_path(str(examples / "generate.py"), run_name="__main__")
    assert {path.stem for path in tmp_path.iterdir()} == set(NAMES)
    for name in NAMES:
        assert bernhf.load(examples / f"{name}.json").to_dict() == rounded(
            tmp_path / f"{name}.json"
        )


def deviance(counts, rates):
    return 2 * special.kl_div(counts, rates).sum()


def lowest_deviance(counts, rows):
    found = optimize.minimize(
        lambda c: deviance(counts, np.maximum(c @ rows, 1e-9)),
        np.ones(len(rows)),
        jac=lambda c: 2 * rows @ (1 - counts / np.maximum(c @ rows, 1e-9)),
    )
    return found.fun


@pytest.mark.parametrize("name", ["note_example", "peak_search"])
def test_every_step_up_to_order_two_is_significant_and_none_after(examples, name):
    workspace = bernhf.load(examples / f"{name}.json")
    (channel,) = workspace["channels"]
    template = np.array(channel["samples"][0]["data"])
    counts = np.array(workspace["observations"][0]["data"])
    x = (np.arange(len(counts)) + 0.5) / len(counts)
    signals = [
        s["yield"]
        * np.diff(
            stats.norm.cdf(channel["axes"][0]["edges"], s["shape"]["mean"], s["shape"]["sigma"])
        )
        for s in channel["samples"][1:]
    ]
    ladder = [deviance(counts, template)] + [
        lowest_deviance(
            counts,
            np.array([*(template * stats.binom.pmf(k, m, x) for k in range(m + 1)), *signals]),
        )
        for m in range(7)
    ]
    p = stats.chi2.sf(-np.diff(ladder), 1)
    assert (p[:3] < 1e-4).all()
    assert (p[3:] > 0.2).all()
    assert stats.chi2.sf(ladder[3], len(counts) - 3 - len(signals)) > 0.1


def test_multi_channel_has_every_modifier(examples):
    channels = bernhf.load(examples / "multi_channel.json")["channels"]
    kinds = {m["type"] for c in channels for s in c["samples"] for m in s["modifiers"]}
    assert len(kinds) == 8
