"""Histograms in memory and in ROOT files, and what is made of them."""

import json

import boost_histogram as bh
import hist
import numpy as np
import pyhf
import pytest
import uproot
from helpers.dstar_model import dstar_workspace
from hypothesis import given, settings
from hypothesis import strategies as st

import bernhf

RNG = np.random.default_rng(3)
X, Y, Z = RNG.uniform(0, 12, (3, 500))
W = RNG.uniform(0.5, 1.5, 500)
DATA = np.histogram(X, 12, (0, 12))
MC = hist.Hist.new.Regular(12, 0, 12, label="m [GeV]").Weight().fill(Y, weight=W)


def parts(built):
    channel = built["channels"][0]
    return channel, built["observations"][0]["data"], {s["name"]: s for s in channel["samples"]}


def modifiers(sample):
    return {modifier["name"]: modifier["data"] for modifier in sample["modifiers"]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    path = tmp_path_factory.mktemp("root") / "a:b.root"
    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        file["sr/data"], file["sr/mc"], file["sr/mc_up"] = DATA, MC, MC * 1.5
        file["plane"] = np.histogram2d(X, Y, (4, 3), [(0, 12)] * 2)
        file.mktree("tree", {"x": float, "w": float}).extend({"x": Y, "w": W})
    return path


def test_every_kind_of_source_gives_the_same_counts(root):
    boost = bh.Histogram(bh.axis.Regular(12, 0, 12)).fill([*X, -1, 99])
    for source in (DATA, boost, hist.Hist(boost), f"{root}:sr/data", {"events": X}):
        channel, counts, _ = parts(bernhf.build(source, backgrounds={"mc": MC}, bins=DATA[1]))
        assert (channel["axes"][0]["edges"], counts) == (list(range(13)), DATA[0].tolist())


def test_sums_scales_ranges_and_rebinning_carry_the_variances(root):
    branch = {"events": f"{root}:tree/x", "weights": f"{root}:tree/w"}
    source = [f"0.5*{root}:sr/mc", {"source": MC, "scale": 2}, branch]
    built = bernhf.build(DATA, backgrounds={"mc": source}, range=(1.5, 11), rebin=3)
    channel, counts, samples = parts(built)
    edges = [2, 5, 8, 11]
    assert (channel["axes"][0]["edges"], counts) == (edges, np.histogram(X, edges)[0].tolist())
    assert samples["mc"]["data"] == pytest.approx(3.5 * np.histogram(Y, edges, weights=W)[0])
    variances = (0.25 + 4 + 1) * np.histogram(Y, edges, weights=W**2)[0]
    assert modifiers(samples["mc"])["staterror_spectrum"] == pytest.approx(np.sqrt(variances))


def test_stock_pyhf_reproduces_the_variations(root):
    variations = {
        "jes": {"up": f"{root}:sr/mc_up", "down": MC * 0.75},
        "xsec": {"up": 1.1, "down": 0.8},
    }
    mc = {"source": MC, "scale": 2, "variations": variations, "normfactor": "k"}
    built = bernhf.build(DATA, backgrounds={"mc": mc}, signal=MC * 0.1, polynomial=[]).to_dict()
    del built["channels"][0]["axes"], built["metadata"]
    model = pyhf.Workspace(built).model()
    assert model.config.poi_name == "mu"
    assert {"staterror_spectrum", "staterror_spectrum_signal"} < set(model.config.parameters)
    for name, value, factor in [("jes", 1, 3), ("jes", -1, 1.5), ("xsec", -1, 1.6), ("k", 2, 4)]:
        point = np.array(model.config.suggested_init())
        point[model.config.par_slice(name)] = value
        assert model.expected_actualdata(point) == pytest.approx((factor + 0.1) * MC.values())


def test_two_axes_flatten_in_c_order(root):
    built = bernhf.build(f"{root}:plane", rebin=(2, 1), mask="7:8,0:4", order=(1, 2))
    channel, counts, samples = parts(built)
    expected = np.histogram2d(X, Y, (2, 3), [(0, 12)] * 2)[0].ravel()
    assert counts == expected.tolist()
    assert channel["mask"] == [False, False, False, True, False, False]
    assert samples["continuum"]["data"] == pytest.approx([np.delete(expected, 3).mean()] * 6)
    assert built.polynomials["shape"].orders == (1, 2)


def test_three_axes_become_one():
    cube = np.histogramdd(np.column_stack([X, Y, Z]), (2, 3, 4))
    built = bernhf.build(cube, backgrounds={"mc": cube})
    channel, counts, _ = parts(built)
    assert (channel["axes"][0]["edges"], counts) == (list(range(25)), cube[0].ravel().tolist())
    assert not built.polynomials


def test_a_mask_covers_every_bin_that_it_touches():
    channel, _, _ = parts(bernhf.build(DATA, backgrounds={"mc": MC}, mask=[(1.9, 4), "11:"]))
    assert np.flatnonzero(channel["mask"]).tolist() == [1, 2, 3, 11]


def test_channels_share_defaults_and_may_share_a_polynomial():
    channels = {"sr": {"signal": "gaussian:mean=6,sigma=1,yield=5"}, "cr": {"rebin": 2}}
    common = {"backgrounds": {"a": MC, "b": MC}, "polynomial": "b", "channels": channels}
    built = bernhf.build(DATA, **common)
    assert [len(o["data"]) for o in built["observations"]] == [12, 6]
    assert set(built.polynomials) == {"shape_sr", "shape_cr"}
    a, b, signal = built["channels"][0]["samples"]
    assert ("shape_sr" in modifiers(a), "shape_sr" in modifiers(b)) == (False, True)
    assert (signal["shape"], signal["yield"]) == ({"type": "gaussian", "mean": 6, "sigma": 1}, 5)
    assert set(bernhf.build(DATA, polynomial_name="s", **common).polynomials) == {"s"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signal": np.histogram(X, 6, (0, 12))}, "binnings differ: 6 bins .* here, 12 bins"),
        ({"signal": np.histogram(X, 12, (0.5, 12))}, "binnings differ: edge 0 is 0.5 here and 0"),
        ({"data": [DATA, np.histogram(X, 6)]}, "binnings differ"),
        ({"signal": np.histogram(X, [0, 1, 12], density=True)}, "density, with an area of 1"),
        ({"data": MC.to_numpy()}, "not a whole number"),
        ({"data": MC, "fractional": True}, "weighted data or an Asimov template"),
        ({"data": [1, 2, 3]}, r"\(counts, edges\)"),
        ({"data": X}, "not a histogram"),
        ({"data": ([1, np.nan], [0, 1, 2])}, "bin 1:2: .* not a finite number"),
        ({"data": ([1, 2], [0, 1, 2, 3])}, "not a histogram|do not fit"),
        ({"data": hist.Hist.new.StrCat(["a", "b"]).Double()}, "binnings differ"),
        ({"data": hist.Hist.new.Regular(2, 0, 1).Mean()}, "profile"),
        ({"data": {"events": X}}, "events need a range"),
        ({"data": {"events": X}, "range": (0, 9)}, "unbinned channel cannot have a histogram"),
        ({"data": {"events": X}, "range": (0, 9), "bins": 10**9}, "1,000,000"),
        ({"rebin": 5}, "groups of 5"),
        ({"bins": [0, 2.5, 12]}, "2.5 is not an edge"),
        ({"mask": (100, 200)}, "touches none"),
        ({"polynomial": "mcc"}, "Did you mean 'mc'"),
        ({"signal": "gaussian:mean=600,sigma=1"}, "outside the range"),
        ({"signal": "gausian:mean=6"}, "Did you mean 'gaussian'"),
        ({"signal": "gaussian:mean=6"}, "lacks sigma"),
        ({"rebinn": 2}, "Did you mean 'rebin'"),
        ({"channels": {"a": {"rebinn": 2, "order": -1}}}, r"(?s)2 problems(?=.*'rebin').*a, order"),
        ({"channels": {"2016": {"range": 124}}}, r"channels, '2016', range: .* 120:130"),
        ({"channels": {"a": {"channels": {}}}}, "channels, a: unknown key 'channels'"),
        ({"channels": {}}, "channels: has 0 keys"),
        ({"backgrounds": {"mc": {"source": MC, "scal": 2}}}, "backgrounds, mc: .* mean 'scale'"),
        ({"backgrounds": {"": MC}}, "backgrounds: .* not empty"),
        ({"backgrounds": {1: MC}}, "the key 1 is not text"),
        ({"backgrounds": [MC]}, "backgrounds: must be an object, not a list"),
        (
            {"signal": {"source": MC, "variations": {"j": {"up": 1.1}}}},
            "'j': it needs 'up' and 'down'",
        ),
        ({"signal": {"source": "uniform", "per": 2}}, "a formula has no 'per'"),
        ({"signal": "gaussian:mean=6,sigmaa=1"}, "Did you mean 'sigma'"),
        ({"data": [{"source": DATA, "normfactor": "k"}]}, "unknown key 'normfactor'"),
        ({"normalized": "yes"}, "normalized: must be true or false"),
        ({"mask": [[]]}, "mask.*needs at least 1"),
        ({"rebin": "0"}, "rebin: '0' is not a whole number from 1"),
        ({"per": np.nan}, "per: nan is not a finite number"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(bernhf.InputError, match=message):
        bernhf.build(**{"data": DATA, "backgrounds": {"mc": MC}} | options)


def test_root_refusals(root, tmp_path):
    cut = tmp_path / "cut.root"
    cut.write_bytes(root.read_bytes()[:400])
    sources = [f"{root}:sr/dta", f"{root}:tree", f"{root}:sr", f"{cut}:sr/data", "absent.root:h"]
    with pytest.raises(bernhf.InputError) as caught:
        bernhf.build([*sources, {"events": f"{root}:tree/xx"}])
    words = ["mean 'sr/data'", "TTree", "folder", "cannot be read", "no such file", "mean 'x'"]
    for problem, word in zip(caught.value.problems, words, strict=True):
        assert word in str(problem)


KEYS = """data backgrounds signal order polynomial polynomial_name normalized range rebin bins mask
axis unit per fractional decimal channels parameters source scale events weights variations
staterror normfactor modifiers up down type mean name"""
LEAVES = [None, True, 0, 2, -1.5, 1e99, np.nan, "", "mc", "1:5", "uniform", DATA, MC, X]
VALUES = st.recursive(
    st.sampled_from(LEAVES),
    lambda v: (
        st.lists(v, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), v, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(KEYS.split()[:18]), VALUES, max_size=2), VALUES)
@pytest.mark.slow
def test_any_options_give_a_workspace_or_an_input_error(options, extra):
    sample = {"source": MC} | (extra if isinstance(extra, dict) else {})
    try:
        built = bernhf.build(**{"data": DATA, "backgrounds": {"mc": sample}, "order": 1} | options)
    except bernhf.InputError:
        return
    json.dumps(built.to_dict(), allow_nan=False)


def test_the_four_lepton_counts_are_rebuilt_from_root_files(shared):
    streams = [("DoubleMu", "4mu"), ("DoubleMu", "2mu2e"), ("DoubleE", "4e")]
    folder = shared / "spectra" / "cms-4l"
    data = [f"{folder}/{s}{y}.root:demo/mass{c}_8TeV_low" for s, c in streams for y in (11, 12)]
    zz = f"{folder}/ZZ4mu12.root:demo/mass4mu_8TeV_low"
    channel, counts, _ = parts(bernhf.build(data, backgrounds={"ZZ": f"1e-3*{zz}"}))
    published = json.loads((shared / "spectra" / "cms-4l.json").read_text())
    assert counts == published["observations"][0]["data"]
    assert channel["axes"][0]["edges"] == published["channels"][0]["axes"][0]["edges"]


@pytest.mark.parametrize(("every", "bins"), [(1, 5120), (10, 512)])
def test_the_wide_model_has_a_live_staterror_in_each_bin(shared, every, bins):
    _, counts, samples = parts(dstar_workspace(shared, every))
    with uproot.open(shared / "spectra" / "dstar-templates-5120-bins.root") as file:
        assert counts == file["h_data"].values()[::every].tolist()
    errors = np.array([modifiers(sample)["staterror"] for sample in samples.values()])
    assert errors.shape == (5, bins)
    assert errors.any(axis=0).all()
    assert set(modifiers(samples["signal"])) == {"mu", "v1", "v2", "v3", "v4", "staterror"}
