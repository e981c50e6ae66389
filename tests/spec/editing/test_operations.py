"""`prune`, `rename` and `combine`, against pyhf wherever it has an answer."""

import numpy as np
import pyhf
import pytest

import bernhf
from bernhf import InputError, combine, digest, prune, rename


def oracle(workspace):
    return pyhf.Workspace(workspace.to_dict())


def same(ours, theirs):
    return digest(ours) == pyhf.utils.digest(theirs)


def settings(workspace, measurement=None):
    return {s["name"]: s for s in workspace.measurement(measurement)["config"]["parameters"]}


@pytest.mark.parametrize(
    "options",
    [
        {"channels": ["control"]},
        {"samples": ["fakes", "top"]},
        {"modifiers": ["lumi", "jet_scale"]},
        {"modifier_types": ["staterror", "normsys"], "measurements": ["fit"]},
    ],
)
def test_prune_as_pyhf(stock, options):
    assert digest(prune(oracle(stock), **options)) == pyhf.utils.digest(
        oracle(stock).prune(**options)
    )


def test_prune_one_type_of_a_shared_name(cases):
    old = bernhf.load(cases / "prune_shared_name.json")
    for gone, stays in (("histosys", "normsys"), ("normsys", "histosys")):
        new = old.with_parameter("jes", fixed=True).prune(modifier_types=gone)
        assert [m["type"] for m in new["channels"][0]["samples"][1]["modifiers"]] == [stays]
        assert settings(new)["jes"]["fixed"]


def test_prune_keeps_our_extensions_and_drops_their_settings(peak, unbinned):
    old = peak.with_mask("spectrum", (120, 130)).with_parameter("shape[0]", fixed=True)
    new = old.prune(modifier_types="bernstein")
    assert list(settings(new)) == ["mu"]
    assert {**new["channels"][0], "samples": 0} == {**old["channels"][0], "samples": 0}
    assert new["metadata"] == old["metadata"]
    with pytest.raises(InputError, match="POI 's'"):
        unbinned.prune(samples="signal")
    new = unbinned.prune(samples="signal", background_only=True)
    assert list(settings(new)) == ["s", "b", "slope"]
    assert new.prune(modifiers="b").measurement()["config"]["poi"] == "s"


def test_every_unknown_name_is_reported(multi):
    with pytest.raises(InputError) as error:
        multi.prune("a", "b", "c", "d", "e")
    assert len(error.value.problems) == 5


def test_rename_as_pyhf(stock):
    options = {
        "modifiers": {"mu": "k", "jet_scale": "diboson_xsec", "diboson_xsec": "jet_scale"},
        "samples": {"top": "ttbar"},
        "channels": {"control": "z"},
        "measurements": {"other": "spare"},
    }
    assert digest(rename(stock, **options)) == pyhf.utils.digest(oracle(stock).rename(**options))


def test_rename_follows_our_extensions(unbinned):
    old = unbinned.add_polynomial("p", "background", 1).with_parameter("p[0]", fixed=True)
    new = old.with_poi("p[1]").rename({"p": "q", "mean": "m0"}, channels={"spectrum": "all"})
    assert list(settings(new)) == ["s", "b", "m0", "sigma", "slope", "q[0]"]
    assert new.measurement()["config"]["poi"] == "q[1]"
    assert new["channels"][0]["samples"][0]["shape"]["mean"] == "m0"
    assert new["observations"] == [{**old["observations"][0], "name": "all"}]


@pytest.mark.parametrize(
    "options",
    [
        {"samples": {"top": "fakes"}},
        {"channels": {"control": "x", "sideband": "x"}},
        {"measurements": {"fit": "other"}},
        {"modifiers": {"jet_scale": "diboson_xsec"}},
    ],
)
def test_rename_makes_no_duplicate(stock, options):
    with pytest.raises(InputError, match="renaming would give 2"):
        rename(stock, **options)


def test_correlating(stock):
    names = {"jet_scale": "diboson_xsec"}
    assert same(stock.rename(names, correlate=True), oracle(stock).rename(names))
    old = stock.with_parameter("jet_scale", inits=1).with_parameter("diboson_xsec", inits=2)
    with pytest.raises(InputError, match="two different settings"):
        old.rename(names, correlate=True)


def test_settings_of_a_staterror_stay_with_their_bins(stock):
    names = {"staterror_control": "mc", "staterror_signal_region": "mc"}
    old = stock.rename(names, correlate=True).with_parameter("mc", inits=1 + np.arange(15) / 50)

    def start_rates(workspace, channel):
        model = oracle(workspace).model()
        rates = model.expected_actualdata(model.config.suggested_init())
        return rates[model.config.channel_slices[channel]].tolist()

    moved = old.rename(channels={"control": "z"})
    assert start_rates(moved, "z") == start_rates(old, "control")
    for new in (moved, old.prune(channels="control")):
        assert start_rates(new, "signal_region") == start_rates(old, "signal_region")


@pytest.fixture
def halves(stock):
    return stock.prune(channels="control"), stock.prune(channels=["sideband", "signal_region"])


def test_combine_as_pyhf(halves):
    left, right = halves
    right = right.with_parameter("jet_scale", fixed=True)
    assert same(
        combine(left, right, "outer"), pyhf.Workspace.combine(oracle(left), oracle(right), "outer")
    )
    for join in ("left outer", "right outer"):
        with pytest.warns(UserWarning, match="measurement 'fit'"):
            ours = combine(left, right, join)
        assert same(ours, pyhf.Workspace.combine(oracle(left), oracle(right), join))
    right = right.rename(measurements={"fit": "a", "other": "b"})
    assert same(combine(left, right), pyhf.Workspace.combine(oracle(left), oracle(right)))


def test_combine_refuses_conflicts(halves):
    left, right = halves
    for other, join, cause in [
        (right, "none", "measurement 'fit': is in both"),
        (right, "inner", "join 'inner'"),
        (right.with_parameter("lumi", sigmas=0.1), "outer", "parameter 'lumi': differs"),
        (right.with_poi("lumi"), "outer", "has the POI"),
        (left.with_observation("sideband", [1] * 7), "outer", "observation 'sideband'"),
    ]:
        with pytest.raises(InputError, match=cause):
            combine(left, other, join)


def test_merging_channels(peak):
    background = peak.prune(samples="signal", background_only=True)
    signal = peak.prune(samples="continuum").with_mask("spectrum", (120, 130))
    merged = combine(background, signal, "outer", merge_channels=True)
    assert digest(merged) == digest(peak.with_mask("spectrum", (120, 130)))
    with pytest.raises(InputError, match="sample 'continuum': differs"):
        combine(peak, peak.with_order("shape", 1), "outer", merge_channels=True)
    with pytest.warns(UserWarning, match="right one was kept.*sample 'continuum'"):
        kept = combine(peak, peak.with_order("shape", 1), "right outer", merge_channels=True)
    assert kept.polynomials["shape"].orders == (1,)
    with pytest.raises(InputError, match="'mask' differs"):
        combine(signal, background.with_mask("spectrum", (0, 110)), "left outer", True)


def test_every_measurement_gets_the_settings_that_shapes_and_lumi_need(multi, unbinned):
    joined = combine(multi, unbinned.rename(measurements={"fit": "events"}))
    assert list(settings(joined, "fit")) == ["lumi", "mean", "sigma", "slope"]
    assert settings(joined, "events")["lumi"] == settings(multi)["lumi"]
    assert joined["metadata"] == {"combined": [multi["metadata"], unbinned["metadata"]]}
