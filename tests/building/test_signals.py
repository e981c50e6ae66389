"""Several signals, and a whole measurement on the diphoton events of Combine's tutorial."""

import json

import numpy as np
import pytest
from iminuit import Minuit
from scipy import stats

import bernhf

FIRST, SECOND = "gaussian:mean=140,sigma=2.5,yield=250", "gaussian:mean=115,sigma=2,yield=100"


def modifiers(workspace):
    samples = workspace["channels"][0]["samples"]
    return {sample["name"]: [m["name"] for m in sample["modifiers"]] for sample in samples}


def test_a_second_signal_leaves_the_continuum_and_its_polynomial(examples):
    spectrum = examples / "spectrum.csv"
    one = bernhf.build(spectrum, signals={"x": FIRST})
    two = bernhf.build(spectrum, signals={"x": FIRST, "y": {"source": SECOND, "strength": "r"}})
    assert modifiers(one) == {"continuum": ["shape"], "x": ["mu"]}
    assert modifiers(two) == {"continuum": ["shape"], "x": ["mu_x"], "y": ["r"]}
    assert bernhf.Model(two).poi == "mu_x"
    assert (
        bernhf.Model(bernhf.build(spectrum, signals={"x": FIRST, "y": SECOND}, poi="mu_y")).poi
        == "mu_y"
    )


def test_signals_that_one_category_cannot_tell_apart_are_built(examples):
    signals = {"x": FIRST, "y": FIRST}
    channels = {"a": {}, "b": {"signals": {"y": {"scale": 3}}}, "c": {"signals": {"x": None}}}
    workspace = bernhf.build(examples / "spectrum.csv", signals=signals, channels=channels)
    totals = [{s["name"]: s["yield"] for s in c["samples"][1:]} for c in workspace["channels"]]
    assert totals == [{"x": 250, "y": 250}, {"x": 250, "y": 750}, {"y": 250}]
    assert bernhf.fit(workspace).valid


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signal": FIRST, "signals": {"y": SECOND}}, "both signal and signals"),
        ({"signals": {"continuum": FIRST}}, "a signal is called 'continuum'"),
        ({"signals": {"x": FIRST, "y": SECOND}, "poi": "mu"}, "'mu': not found"),
        ({"backgrounds": {"z": {"source": FIRST, "strength": "r"}}}, "background has no strength"),
    ],
)
def test_bad_signals_are_refused(examples, options, message):
    with pytest.raises(bernhf.InputError, match=message):
        bernhf.build(examples / "spectrum.csv", **options)


RECIPE = """
data: {events: "FOLDER/data_part6.root:data_{channel}/CMS_hgg_mass", weights: weight}
range: [100, 180]
bins: 80
mask: [119, 131]
shape: exponential
signals:
  ggH:
    events: FOLDER/mc_part1.root:ggH_Tag0/CMS_hgg_mass
    weights: weight
    scale: 138000
    masses: 125
    mass: MH
    variations: {scale: {scale: 0.003}}
channels:
  Tag0: {}
  Tag1: {signals: {ggH: {scale: 138000 * 0.4, variations: {scale: {scale: 0.005}}}}}
"""
EDGES = np.linspace(100, 180, 81)


def hand_written(workspace, counts, seen):
    """Return MINUIT's fit. Only the frozen numbers and the orders are taken from the workspace."""
    fits = workspace["metadata"]["simulation_fits"]
    sizes = [workspace.polynomials[f"shape_{name}"].orders[0] + 1 for name in counts]
    centres = (np.arange(80) + 0.5) / 80

    def expected(x):
        mu, mass, scale, *coefficients = x
        parts = np.split(np.array(coefficients), sizes[:1])
        for channel, own, size in zip(workspace["channels"], parts, (0.003, 0.005), strict=True):
            continuum, (fit,) = channel["samples"][0], fits[channel["name"]]["ggH"]
            falling = np.diff(np.exp(continuum["shape"]["slope"] * EDGES))
            basis = stats.binom.pmf(np.arange(len(own)), len(own) - 1, centres[:, None])
            mean = (fit["mean"] + mass - 125) * (1 + size * scale)
            peak = np.diff(stats.norm.cdf(EDGES, mean, fit["sigma"]))
            yield (
                continuum["yield"] * falling / falling.sum() * (basis @ own)
                + mu * fit["yield"] * peak
            )

    def twice_nll(x):
        nu, n = np.array(list(expected(x)))[:, seen], np.array(list(counts.values()))[:, seen]
        return 2 * (nu - n + n * np.log(np.maximum(n, 1) / nu)).sum() + x[2] ** 2

    minuit = Minuit(twice_nll, [1, 125, 0] + [1] * sum(sizes))
    minuit.errors, minuit.strategy, minuit.tol = 0.1, 2, 1e-4
    if not seen.all():
        minuit.values[0], minuit.fixed[:2] = 0, True
    assert minuit.migrad().hesse().valid
    return minuit


def test_the_tutorial_measurement_blinded_and_then_not(shared, tmp_path, cli):
    uproot, folder = pytest.importorskip("uproot"), shared / "spectra" / "hgg-tutorial"
    recipe, built, blind, opened = (tmp_path / f for f in ("r.yaml", "a.json", "b.json", "c.json"))
    recipe.write_text(RECIPE.replace("FOLDER", str(folder)))
    assert cli("build", "--recipe", recipe, "-o", built).exit_code == 0
    assert cli("select-order", built, "--save-workspace", blind).exit_code == 0
    assert cli("interval", blind).exit_code == 2
    expected = ["--asimov", "--fix", "MH=125", "--json"]
    assert json.loads(cli("significance", blind, *expected).stdout)["z"] > 3
    assert cli("unblind", blind, "-o", opened).exit_code == 0

    workspace = bernhf.load(opened)
    with uproot.open(folder / "mc_part1.root") as file:
        mass, weight = file["ggH_Tag0"].arrays(library="np", how=tuple)
    (fit,) = workspace["metadata"]["simulation_fits"]["Tag0"]["ggH"]
    assert (fit["type"], fit["yield"]) == ("gaussian", pytest.approx(138_000 * weight.sum()))
    assert (fit["mean"], fit["sigma"]) == pytest.approx((mass.mean(), mass.std()), abs=0.005)
    with uproot.open(folder / "data_part6.root") as file:
        events = {c: file[f"data_{c}/CMS_hgg_mass"].array(library="np") for c in ("Tag0", "Tag1")}
    counts = {name: np.histogram(values, EDGES)[0] for name, values in events.items()}

    sidebands = (EDGES[1:] <= 119) | (EDGES[:-1] >= 131)
    for file, seen, fixed in [
        (blind, sidebands, {"mu": 0, "MH": 125}),
        (opened, np.ones(80, dtype=bool), None),
    ]:
        ours, theirs = (
            bernhf.fit(bernhf.load(file), fixed=fixed),
            hand_written(workspace, counts, seen),
        )
        names = ["mu", "MH", "scale", *(name for name in ours.values if name.startswith("shape"))]
        assert ours.valid
        for i in np.flatnonzero(~np.array(theirs.fixed)):
            error = theirs.errors[int(i)]
            assert ours.values[names[i]] == pytest.approx(theirs.values[int(i)], abs=0.01 * error)
            assert ours.errors[names[i]] == pytest.approx(error, rel=0.01)


def test_the_manual_shows_the_shipped_recipe(examples):
    page = (examples.parent / "docs" / "measurement.md").read_text()
    assert (examples / "diphoton" / "recipe.yaml").read_text() in page


def test_a_signal_may_be_any_density(examples):
    density = {"type": "formula", "expr": "exp(-(x - 140)**2 / 12.5)", "yield": 250}
    fits = [
        bernhf.fit(bernhf.build(examples / "spectrum.csv", signal=signal, shape="exponential"))
        for signal in (density, FIRST)
    ]
    assert fits[0].values["mu"] == pytest.approx(fits[1].values["mu"], rel=1e-4)


@pytest.mark.parametrize(
    ("yields", "truth"), [(("eff", "1 - eff"), 0.8), ((1, "eff"), 0.25)], ids=["share", "ratio"]
)
def test_an_efficiency_or_a_ratio_is_measured_across_channels(yields, truth):
    def channel(signal, background, total):
        peak = stats.norm.ppf((np.arange(signal) + 0.5) / signal, 5, 0.3)
        events = np.append(peak, 10 * (np.arange(background) + 0.5) / background)
        source = {"type": "gaussian", "mean": 5, "sigma": 0.3, "yield": total}
        return {"data": {"events": events}, "signal": {"source": source, "strength": "N"}}

    workspace = bernhf.build(
        channels={"pass": channel(800, 500, yields[0]), "fail": channel(200, 1500, yields[1])},
        range=(0, 10),
        parameters=[
            {"name": "eff", "inits": [0.5], "bounds": [[0, 1]]},
            {"name": "N", "inits": [900]},
        ],
        poi="eff",
    )
    assert not workspace.failures
    assert bernhf.fit(workspace).values["eff"] == pytest.approx(truth, abs=0.002)


def test_a_relative_width_follows_a_search_from_a_stated_position(examples):
    stated, named = (
        bernhf.build(
            examples / "spectrum.csv",
            signal=f"gaussian:mean={mean},sigma=2%,yield=99",
            order=3,
            **more,
        )
        for mean, more in (
            ("120.5", {}),
            ("M", {"parameters": {"name": "M", "inits": [120.5], "fixed": True}}),
        )
    )
    limits = [
        bernhf.search(workspace, {name: [160]}, toys=0).points[0].observed
        for workspace, name in ((stated, "mean"), (named, "M"))
    ]
    assert limits[0] == pytest.approx(limits[1], rel=1e-6)
