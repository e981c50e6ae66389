"""Edits by name."""

import numpy as np
import pyhf
import pytest
from helpers import expression_models as models
from scipy import stats

from bernhf import InputError, Model, Workspace, digest

FLAT = {"name": "flat", "data": np.ones(7)}
NORM = {"name": "norm", "type": "normsys", "data": {"hi": 1.1, "lo": 0.9}}


def config(workspace):
    return workspace.measurement()["config"]


def carriers(workspace, name):
    return [
        (channel["name"], sample["name"])
        for channel in workspace["channels"]
        for sample in channel["samples"]
        if any(modifier["name"] == name for modifier in sample["modifiers"])
    ]


def test_removing_undoes_adding(multi):
    grown = (
        multi.add_channel({"name": "new", "samples": [{**FLAT, "modifiers": []}]}, np.arange(7))
        .add_sample("sideband", FLAT)
        .add_modifier(["top", "flat"], NORM, channels=["sideband", "control"])
        .with_parameter("norm", fixed=True)
    )
    assert carriers(grown, "norm") == [("control", "top"), ("sideband", "flat")]
    assert grown["observations"][-1] == {"name": "new", "data": list(range(7))}
    back = grown.remove_modifier("norm").remove_sample("flat", "sideband").remove_channel("new")
    assert digest(back) == digest(multi)


def test_replacing(multi):
    wider = {"name": "diboson_xsec", "type": "normsys", "data": {"hi": 1.5, "lo": 0.5}}
    new = multi.replace_modifier("diboson", wider, "control")
    assert new["channels"][0]["samples"][1]["modifiers"][1] == wider
    assert new["channels"][2] is multi["channels"][2]
    held = multi.with_parameter("fakes_signal_region", fixed=True)
    new = held.replace_sample("signal_region", {**FLAT, "name": "fakes"})
    assert new["channels"][2]["samples"][2] == {"name": "fakes", "data": [1] * 7, "modifiers": []}
    assert config(new) == config(multi)


def test_replacing_a_channel_does_not_unblind_it(note):
    new = note.with_mask("spectrum", (0.1, 0.2)).replace_channel(note["channels"][0], [3] * 50)
    assert sum(new["channels"][0]["mask"]) == 5
    assert new["observations"][0]["data"] == [3] * 50


def test_a_polynomial_on_a_published_likelihood(stock):
    new = stock.add_polynomial("tilt", "top", 2, domain=(0, 1))
    assert carriers(new, "tilt") == [("control", "top"), ("signal_region", "top")]
    assert new.polynomials["tilt"].orders == (2,)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda w: w.add_sample("sidebnd", FLAT), "Did you mean 'sideband'"),
        (lambda w: w.add_sample("sideband", {**FLAT, "name": "multijet"}), "already exists"),
        (lambda w: w.add_sample("sideband", [1, 2]), "is a mapping"),
        (lambda w: w.add_sample("control", FLAT), "flat"),
        (lambda w: w.add_channel(w["channels"][0], [1] * 8), "already exists"),
        (lambda w: w.add_channel({"name": "new", "axes": 3}, [1]), "axes"),
        (lambda w: w.replace_channel({"name": "control"}), "samples"),
        (lambda w: w.replace_sample("sideband", FLAT), "'flat': not found"),
        (lambda w: w.replace_sample("control", {"name": "top", "modifiers": [1]}), "modifier"),
        (lambda w: w.remove_sample("signal"), "remove the POI 'mu'"),
        (lambda w: w.remove_sample("multijet"), "'sideband'.*all its samples"),
        (lambda w: w.remove_modifier("mu"), "remove the POI"),
        (lambda w: w.remove_modifier("lumi", ["top", "signal"]), "'top': has no modifier"),
        (lambda w: w.remove_modifier("lumi", modifier_type="normsys"), "not found"),
        (lambda w: w.add_polynomial("shape", "top"), "already has"),
        (lambda w: w.add_polynomial("p", []), "no sample is selected"),
        (lambda w: w.add_polynomial("p", "top", 1, ["control", "sideband"]), "has no sample 'top'"),
        (lambda w: w.with_parameter("mew", fixed=True), "'mew': not found"),
        (lambda w: w.with_parameter("mu", init=1), "Did you mean 'inits'"),
        (lambda w: w.with_parameter("mu", measurement="x", inits=1), "measurement 'x'"),
        (lambda w: w.with_parameter("mu[7]", inits=1), r"mu\[7\]"),
        (lambda w: w.with_parameter("shape[7]", inits=1), r"shape\[7\]"),
        (lambda w: w.with_poi("nu"), "not found"),
        (lambda w: w.with_poi("shape[7]"), r"shape\[7\]"),
        (lambda w: w.with_observation("control", [1, 2]), "control"),
        (lambda w: w.with_observation("control", [[1], [1, 2]]), "array of numbers"),
        (lambda w: w.with_mask("control", (5, 6)), "misses its axis"),
        (lambda w: w.with_mask("control", [0, 1, 0, 0, 0, 0, 0, 0]), "one boolean per bin"),
        (lambda w: w.with_mask("control", {"pt": (5, 6)}), "axis 'pt'"),
        (lambda w: w.with_mask("control", {}), "one boolean per bin"),
        (lambda w: w.bin_events({"control": 5}), "unbinned channel 'control'"),
        (lambda w: w.freeze_shapes({"mu": 1}), "shape parameter 'mu'"),
        (lambda w: w.add_spurious_signal(float("nan")), "finite"),
        (lambda w: w.add_spurious_signal(1, name="lumi"), "already exists"),
        (lambda w: w.add_spurious_signal(1, channels="sideband"), "has no sample"),
        (lambda w: w.with_poi(None).add_spurious_signal(1), "no POI"),
    ],
)
def test_refusals(multi, edit, cause):
    with pytest.raises(InputError, match=cause):
        edit(multi)


def test_settings_reach_pyhf(stock):
    new = stock.with_parameter("multijet_yield", inits=2, bounds=(1, 3), measurement="other")
    new = new.with_parameter("lumi", sigmas=0.05).with_poi("jet_scale", measurement="other")
    found = pyhf.Workspace(new.to_dict()).model(measurement_name="other").config
    assert found.suggested_init()[found.par_slice("multijet_yield")] == [2] * 7
    assert found.suggested_bounds()[found.par_slice("multijet_yield")] == [[1, 3]] * 7
    assert found.param_set("lumi").sigmas == [0.05]
    assert (found.poi_name, config(new)["poi"]) == ("jet_scale", "mu")
    undone = new.with_parameter("multijet_yield", inits=None, bounds=None)
    assert undone.measurement("other")["config"]["parameters"] == config(new)["parameters"]


def test_metadata(note):
    new = note.with_metadata({"a b": 1}, truth=None, tags=("x",))
    assert new["metadata"] == {
        "description": note["metadata"]["description"],
        "a b": 1,
        "tags": ["x"],
    }


def masked(workspace, channel=0):
    return np.flatnonzero(workspace["channels"][channel]["mask"]).tolist()


def test_masks(peak, note, transfer):
    assert masked(peak.with_mask("spectrum", (120, 123))) == [20, 21, 22]
    assert masked(peak.with_mask("spectrum", {"m": (120.9, 122.1)})) == [20, 21, 22]
    assert masked(peak.with_mask("spectrum", np.arange(60) == 4)) == [4]
    assert masked(note.with_mask("spectrum", (0.1 + 0.2, 0.34))) == [15, 16]
    assert digest(peak.with_mask("spectrum", (120, 123)).with_mask("spectrum", None)) == digest(
        peak
    )
    assert masked(transfer.with_mask("pass", {"m": (65, 80)}), 1) == [5, 6, 7, 8, 9]
    assert masked(transfer.with_mask("pass", {"pt": (500, 560), "m": (0, 80)}), 1) == [1, 6]
    with pytest.raises(InputError, match="two axes"):
        transfer.with_mask("pass", (65, 80))


def test_a_transposed_observation_is_refused(transfer):
    counts = np.arange(50).reshape(10, 5)
    assert transfer.with_observation("pass", counts)["observations"][1]["data"] == list(range(50))
    with pytest.raises(InputError, match="does not match its axes"):
        transfer.with_observation("pass", counts.T)


def test_blinding_forgets_the_masked_counts(peak):
    counts = peak["observations"][0]["data"]
    blind = peak.with_mask("spectrum", (120, 123)).blinded()
    assert blind["observations"][0]["data"] == [*counts[:20], 0, 0, 0, *counts[23:]]
    assert masked(blind) == [20, 21, 22]


def test_freezing_shapes(unbinned):
    new = unbinned.freeze_shapes({"mean": np.float64(3.1), "slope": -2})
    shapes = [sample["shape"] for sample in new["channels"][0]["samples"]]
    assert (shapes[0]["mean"], shapes[0]["sigma"], shapes[1]["slope"]) == (3.1, "sigma", -2)
    assert [s["name"] for s in config(new)["parameters"]] == ["s", "b", "sigma"]
    with pytest.raises(InputError, match="POI"):
        unbinned.with_poi("mean").freeze_shapes({"mean": 3.1})
    with pytest.raises(InputError, match="not a finite number"):
        unbinned.freeze_shapes({"mean": "sigma"})


def test_binning_events(unbinned):
    few = unbinned.with_observation("spectrum", [2.5, 2.7, 3.0, 3.4, 3.5])
    assert few.bin_events(2)["observations"] == [{"name": "spectrum", "data": [2, 3]}]
    new = few.bin_events({"spectrum": [2.5, 2.6, 3.2, 3.5]})
    assert new["observations"][0]["data"] == [1, 2, 2]
    assert new["channels"][0]["axes"] == [
        {"name": "m", "unit": "GeV", "edges": [2.5, 2.6, 3.2, 3.5]}
    ]
    for bins in ([2.6, 3.5], 0, 2.5, [2.5, 3, 3, 3.5], 10**12):
        with pytest.raises(InputError, match="channel 'spectrum'"):
            few.bin_events(bins)


def test_binning_without_the_poisson_term_frees_the_total(unbinned):
    old = unbinned.patch([{"op": "add", "path": "/channels/0/extended", "value": False}])
    new = old.with_parameter("b", fixed=True).bin_events(20)
    assert carriers(new, "spectrum_total") == [("spectrum", "signal"), ("spectrum", "background")]
    start = config(new)["parameters"][-1]["inits"][0]
    assert start * (100 + 1000) == pytest.approx(len(old["observations"][0]["events"]))


@pytest.mark.parametrize("theta", [-2.5, -0.4, 0.7])
def test_spurious_signal_is_a_shift_of_the_poi_in_stock_pyhf(stock, theta):
    scaled = stock.add_modifier("signal", {"name": "branching", "type": "normfactor"})
    model = pyhf.Workspace(scaled.add_spurious_signal(0.3).to_dict()).model()

    def rates(**values):
        start = dict(zip(model.config.par_names, model.config.suggested_init(), strict=True))
        return model.expected_actualdata(list((start | values).values()))

    others = {"branching": 0.2, "lumi": 1.03}
    shifted = rates(mu=1 + 0.3 * theta, **others)
    np.testing.assert_allclose(rates(mu=1, spurious_signal=theta, **others), shifted, rtol=1e-13)
    assert model.config.param_set("spurious_signal").pdf_type == "normal"


def test_spurious_signal_has_the_factors_and_default_starts_of_its_signal():
    peak = {"type": "gaussian", "mean": {"expr": "130 * (1 + 0.01 * scale)"}, "sigma": 3}
    scale = models.modifier("scale", "normsys", {"lo": 0.9, "hi": 1.1})
    signal = models.sample(
        peak, 50, [models.modifier("mu"), scale, models.factor("k**2")], "signal"
    )
    background = models.sample({"type": "exponential", "slope": -0.03}, 1000)
    model = Model(Workspace(models.workspace([background, signal], k=2)).add_spurious_signal(0.3))
    shifted = model.expected({"mu": 1.3, "k": 3})
    np.testing.assert_allclose(model.expected({"spurious_signal": 1, "k": 3}), shifted, rtol=1e-12)


def test_spurious_signal_of_a_formula(unbinned):
    with pytest.raises(InputError, match="is unbinned"):
        unbinned.add_spurious_signal(5)
    term = unbinned.bin_events(20).add_spurious_signal(5)["channels"][0]["samples"][-1]
    shares = np.diff(stats.norm.cdf(np.linspace(2.5, 3.5, 21), 3.08, 0.06))
    np.testing.assert_allclose(term["modifiers"][0]["data"]["hi_data"], 5 * shares, atol=1e-9)
