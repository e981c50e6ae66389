"""Unbinned channels with masked ranges: the likelihood, and that no masked event shows."""

import io
import json

import numpy as np
import pytest
from helpers.expression_models import modifier, sample, workspace
from scipy.optimize import minimize_scalar

import bernhf
from bernhf.publishing.blinding import blinded_patch

SLOPE = -0.03


def search(events, mask=((120, 130),), extended=True, mean=125, **settings):
    samples = [
        sample(
            {"type": "exponential", "slope": SLOPE},
            600,
            [modifier("poly", "bernstein", {"order": 1, "normalized": not extended})],
        ),
        sample({"type": "gaussian", "mean": mean, "sigma": 2}, 40, [modifier("mu")], "signal"),
    ]
    document = workspace(samples, events, unbinned=True, **settings)
    document["channels"][0]["extended"] = extended
    return bernhf.Workspace(document).with_mask("c", mask)


def spectrum(events, mask, extended=True):
    own = [sample({"type": "exponential", "slope": "slope"}, 1, [modifier("n")])]
    size = {"inits": [500], "fixed": not extended}
    document = workspace(own, events, unbinned=True, poi="n", slope=-0.01, n=size)
    document["channels"][0] |= {"mask": mask, "extended": extended}
    return bernhf.Workspace(document)


def draw(seed, count=600):
    return 100 + np.log1p(np.random.default_rng(seed).random(count) * np.expm1(SLOPE * 60)) / SLOPE


def test_the_sidebands_of_a_file_give_the_yield_of_the_whole_range(shared):
    events = np.loadtxt(shared / "faults/files/sidebands.csv", skiprows=1)
    fit = bernhf.fit(spectrum(events, [[120, 130]]))
    assert fit.values["slope"] == pytest.approx(-0.031706, abs=1e-6)
    assert fit.errors["slope"] == pytest.approx(0.00314, abs=1e-5)
    assert (fit.values["n"], fit.errors["n"]) == pytest.approx((408.1, 22.2), abs=0.05)


@pytest.mark.parametrize("extended", [True, False])
@pytest.mark.parametrize(
    ("mask", "left"),
    [
        ([[120, 130]], [(100, 120), (130, 160)]),
        ([[125, 140], [110, 130], [112, 113], [140, 141]], [(100, 110), (141, 160)]),
        ([[100, 105], [150, 160]], [(105, 150)]),
        ([[-50, 105], [150, 1e6]], [(105, 150)]),
    ],
)
def test_the_fit_is_that_of_a_truncated_exponential(mask, left, extended):
    events = np.append(draw(1), [100, 120, 130, 150, 160])
    kept = [events[(lo <= events) & ((events < hi) | (hi == 160))] for lo, hi in left]
    seen = np.concatenate(kept)

    def area(slope, ranges):
        return sum(np.exp(slope * hi) - np.exp(slope * lo) for lo, hi in ranges) / slope

    def nll(slope):
        return len(seen) * np.log(area(slope, left)) - slope * seen.sum()

    slope = minimize_scalar(nll, bounds=(-0.1, -0.001), options={"xatol": 1e-10}).x
    model = spectrum(events, mask, extended)
    fit = bernhf.fit(model)
    assert fit.values["slope"] == pytest.approx(slope, abs=1e-6)
    whole = len(seen) * area(slope, [(100, 160)]) / area(slope, left)
    assert not extended or fit.values["n"] == pytest.approx(whole, rel=1e-4)
    assert bernhf.inspect(model).channels[0].observed == len(seen)
    asimov = bernhf.yields(model, asimov=True, asimov_poi=fit.values["n"]).channels["c"].observed
    assert sum(asimov) == pytest.approx(whole, rel=1e-4)


@pytest.mark.slow
def test_asimov_data_fill_the_mask_and_hidden_parameters_are_held():
    blind = search(draw(2), mean="mass", mass={"inits": [125], "bounds": [[105, 155]]})
    sidebands = bernhf.fit(blind, fixed={"mu": 0, "mass": 125})
    asimov = bernhf.fit(blind, asimov=True, asimov_poi=0, fixed={"mass": 125})
    assert asimov.values["poly[0]"] == pytest.approx(sidebands.values["poly[0]"], rel=1e-5)
    assert bernhf.fit(blind, asimov=True).values["mass"] == pytest.approx(125, abs=1e-3)
    assert "mass, mu" in repr(bernhf.fit(blind)) or "mu, mass" in repr(bernhf.fit(blind))
    fixed = search(draw(2))
    found, binned = (bernhf.limit(w, asimov=True) for w in (fixed, fixed.bin_events(600)))
    assert found.expected == pytest.approx(binned.expected, rel=2e-3)
    for verb in (bernhf.limit, bernhf.significance, bernhf.interval):
        with pytest.raises(bernhf.InputError, match="a mask hides most of the signal"):
            verb(fixed)


def test_a_second_signal_is_hidden_though_its_tails_leave_the_mask():
    """The nominal yields are all 1, and the normfactors carry the sizes."""
    peaks = [{"type": "gaussian", "mean": mean, "sigma": 3} for mean in (124, 126)]
    shapes = zip([{"type": "exponential", "slope": SLOPE}, *peaks], ["b", "mu", "k"], strict=True)
    samples = [sample(shape, 1, [modifier(name)], name) for shape, name in shapes]
    model = bernhf.Workspace(workspace(samples, draw(2), unbinned=True, b=600, mu=20, k=20))
    asimov = bernhf.fit(model.with_mask("c", (120, 130)), asimov=True)
    assert asimov.values["k"] == pytest.approx(20, rel=1e-3)


def test_toys_and_goodness_of_fit_leave_out_the_mask():
    model = bernhf.Model(spectrum(draw(3), [[120, 131]]))
    point = {"n": 600, "slope": SLOPE}
    x, weight, _ = model.sample(point, 200, np.random.default_rng(3)).events[0]
    assert not ((x > 120) & (x < 131)).any()
    share = 1 - (np.exp(SLOPE * 31) - np.exp(SLOPE * 20)) / np.expm1(SLOPE * 60)
    assert weight.sum() == pytest.approx(200 * 600 * share, abs=3 * np.sqrt(200 * 600))
    found = bernhf.yields(model)
    own = found.channels["c"]
    edges, masked = np.array(own.edges[0]), np.array([n is None for n in own.observed])
    assert (edges[:-1][masked][0], edges[1:][masked][-1]) == (120, 131)
    assert found.fit.goodness_of_fit.dof == (~masked).sum() - 2
    assert found.fit.goodness_of_fit.p_value > 0.01


def test_a_peak_is_found_beside_a_mask():
    events = np.append(draw(4), np.random.default_rng(4).normal([125] * 90 + [146] * 40, 2))
    model = search(events, mean="mass", mass={"inits": [108], "bounds": [[104, 156]]})
    assert bernhf.fit(model).values["mass"] == pytest.approx(146, abs=1.5)


def picture(result, draw=bernhf.plot.spectrum):
    buffer = io.BytesIO()
    draw(result).savefig(buffer, format="raw", dpi=40)
    return buffer.getvalue()


def published(model, folder):
    bernhf.publish(model, folder, max_order=1, margin=0, toys=0, bin_events=12)
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def with_last_event(model, value):
    document = model.to_dict()
    document["observations"][0]["events"].append(value)
    return bernhf.Workspace(document)


OUTPUTS = {
    "repr": lambda w, _: repr(w) + repr(bernhf.Model(w)),
    "inspect": lambda w, _: bernhf.inspect(w),
    "validate": lambda w, _: bernhf.validate(w),
    "blinded": lambda w, _: bernhf.digest(w.blinded()),
    "binned": lambda w, _: bernhf.digest(w.bin_events(17).blinded()),
    "fit": lambda w, _: bernhf.fit(w, toys=10),
    "yields": lambda w, _: bernhf.yields(w),
    "limit": lambda w, _: bernhf.limit(w, asimov=True),
    "significance": lambda w, _: bernhf.significance(w, asimov=True),
    "select-order": lambda w, _: bernhf.select_order(w, max_order=1, toys=0, margin=1),
    "toys": lambda w, _: bernhf.toys(w, 5, jobs=1),
    "spurious": lambda w, _: bernhf.spurious(w, max_order=1, margin=0),
    "compile": lambda w, _: bernhf.compile(w, bin_events=17).spec,
    "spectrum": lambda w, _: picture(bernhf.fit(w)),
    "sum": lambda w, _: picture(bernhf.fit(w), bernhf.plot.weighted_sum),
    "report": lambda w, _: bernhf.report(w, toys=0, max_order=1, margin=0, skip=["review"]).html,
    "bundle": published,
}
ERRORS = {
    "observed limit": lambda w, _: bernhf.limit(w),
    "event outside": lambda w, _: with_last_event(w, 170),
    "event that is text": lambda w, _: with_last_event(w, "150"),
}


@pytest.mark.parametrize("name", [*OUTPUTS, *ERRORS])
def test_no_masked_event_changes_any_output(name, tmp_path):
    rng = np.random.default_rng(list(name.encode()))
    events = draw(5)
    sidebands = events[(events < 120) | (events >= 130)]
    others = np.append(120, rng.uniform(120, 130, rng.integers(1000, 5000)))
    changed = np.insert(sidebands, rng.integers(0, len(sidebands), len(others)), others)

    def output(events, folder):
        if name in ERRORS:
            with pytest.raises(bernhf.InputError) as caught:
                ERRORS[name](search(events), folder)
            return str(caught.value)
        found = OUTPUTS[name](search(events), folder)
        if isinstance(found, bernhf.Result):
            return repr(found), json.dumps(found.to_dict())
        return found

    assert output(changed, tmp_path / "one") == output(sidebands, tmp_path / "other")


def test_masked_weights_change_nothing():
    events = draw(6)
    masked = (events >= 120) & (events < 130)
    model = search(events)
    weighted = model.with_observation("c", events, weights=np.where(masked, -1e9, 1))
    assert bernhf.limit(weighted, asimov=True) == bernhf.limit(model, asimov=True)
    assert weighted.blinded()["observations"] == model.blinded()["observations"]


def test_unblinding_needs_the_masked_events():
    model = search(draw(7))
    assert bernhf.unblind(model) == model.with_mask("c", None)
    assert "mask" not in bernhf.unblind(model)["channels"][0]
    with pytest.raises(bernhf.InputError, match="erased"):
        bernhf.unblind(model.blinded())


def test_a_published_patch_may_widen_a_mask_but_not_narrow_it():
    model = search(draw(8))
    wider, narrower = (
        [{"op": "replace", "path": "/channels/0/mask/0/1", "value": v}] for v in (135, 128)
    )
    assert blinded_patch("wider", wider, model, model.patch(wider)) == wider
    with pytest.raises(bernhf.InputError, match="would publish masked"):
        blinded_patch("narrower", narrower, model, model.patch(narrower))
