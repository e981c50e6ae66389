"""The spurious-signal test and signal absorption, against least squares and separate fits."""

import json
from itertools import pairwise

import numpy as np
import pyhf
import pytest
from helpers.review_models import (
    CONTINUUM,
    background,
    least_squares,
    peak,
    put,
    spectrum,
    unbounded,
)

import bernhf
from bernhf.spec.editing.spurious_signal import with_moving_term

BETA = (1, 0.95, 1.06, 0.97, 1.02)
WORKSPACE = spectrum(BETA)
MASSES = [0.35, 0.5, 0.65]
SCAN = {"parameter": "mean", "values": MASSES}
GIVEN = {"default_truths": False}


def curve(result, model):
    return next(one for one in result.curves if one.model == model)


def test_the_fitted_signal_is_that_of_least_squares():
    found = bernhf.spurious(
        WORKSPACE, reviewed=2, models=[1, 2, 3, 4], truths=[4], signals=SCAN, **GIVEN
    )
    for order in (1, 2, 3):
        theory = np.array(
            [least_squares(background(BETA), order, peak(m, 0.1, 100)) for m in MASSES]
        )
        own = curve(found, f"order {order}")
        assert own.fitted == pytest.approx(theory[:, 0], abs=2e-3)
        assert own.error == pytest.approx(theory[:, 1], rel=1e-2)
        worst = np.abs(theory[:, 0] / theory[:, 1]).max()
        assert found.model(own.model).to_error == pytest.approx(worst, rel=2e-2)
    assert min(curve(found, "order 2").fitted) < -0.01
    assert found.model("order 4").verdict == "not tested"


def test_either_threshold_passes_and_an_untested_model_does_not():
    def run(**thresholds):
        return bernhf.spurious(
            WORKSPACE, reviewed=2, truths=[4], signals=SCAN, **thresholds, **GIVEN
        )

    strict = run(max_to_error=0, max_to_expected=0)
    assert (strict.verdict, strict.lowest, len(strict.failures)) == ("fail", None, 1)
    with pytest.raises(bernhf.ResultError, match="no model passes"):
        _ = strict.workspace
    own = strict.model()
    assert run(max_to_error=1.01 * own.to_error, max_to_expected=0).verdict == "pass"
    assert run(max_to_error=0, max_to_expected=0.1, expected=10.1 * own.size).verdict == "pass"
    assert run(max_to_error=0, max_to_expected=0.1, expected=9.9 * own.size).verdict == "fail"


def test_a_scan_a_named_parameter_and_a_patchset_agree():
    named = WORKSPACE.patch(
        put("/channels/0/samples/1/shape/mean", "m0"),
        put("/measurements/0/config/parameters/-", {"name": "m0", "inits": [0.6], "fixed": True}),
    )
    bare = WORKSPACE.patch([{"op": "remove", "path": "/channels/0/samples/1"}])
    modifiers = [{"name": "mu", "type": "normfactor", "data": None}]
    samples = (
        {"name": "s", "data": peak(m, 0.1, 100).tolist(), "modifiers": modifiers} for m in MASSES
    )
    points = {
        f"m{k}": (MASSES[k], put("/channels/0/samples/0", sample))
        for k, sample in enumerate(samples)
    }
    patchset = bernhf.PatchSet.create(bare, points, "mass")
    cases = [(WORKSPACE, SCAN), (named, {**SCAN, "parameter": "m0"}), (bare, patchset)]
    how = {"reviewed": 2, "models": [2], "truths": [4], **GIVEN}
    first, *others = (bernhf.spurious(w, signals=s, **how) for w, s in cases)
    for other in others:
        assert other.values == MASSES
        assert other.curves[0].fitted == pytest.approx(first.curves[0].fitted, abs=1e-5)
    first, *others = (bernhf.bias(w, signals=s, toys=20, injections=[1], **how) for w, s in cases)
    for other in others:
        pulls = ([cell.mean_pull for cell in one.cells] for one in (first, other))
        assert next(pulls) == pytest.approx(next(pulls), abs=1e-3)
    with pytest.raises(bernhf.InputError, match="digest"):
        bernhf.spurious(WORKSPACE, signals=patchset)


def test_the_pyhf_backend_scans_too():
    how = {
        "reviewed": 2,
        "models": [2],
        "truths": [4],
        **GIVEN,
        "signals": {**SCAN, "values": MASSES[:2]},
    }
    ours, stock = (
        bernhf.spurious(WORKSPACE, backend=b, **how).curves[0] for b in ("newton", "pyhf")
    )
    assert stock.fitted == pytest.approx(ours.fitted, abs=1e-3)


def test_a_template_is_taken_as_it_is_and_a_signal_shaped_one_is_caught():
    bump = background((1, 1)) + peak(0.6, 0.1, 40)
    template = {"name": "bump", "patch": put(f"{CONTINUUM}/data", bump), "fitted": False}
    found = bernhf.spurious(WORKSPACE, reviewed=2, truths=[template], signals="nominal", **GIVEN)
    assert found.verdict == "fail"
    assert found.model().size == pytest.approx(0.4, abs=1e-5)


def test_a_real_signal_does_not_bend_the_truths():
    found = bernhf.spurious(spectrum((1.5, 0.3, 1.5), mu=5, width=0.05), signals="nominal")
    assert found.reviewed == "order 5"
    assert max(abs(curve(found, "order 2").fitted[0]), found.model().size or 0) < 0.01


def test_the_saved_workspace_has_the_term_and_stock_pyhf_reads_it(cli, tmp_path):
    bernhf.save(unbounded(WORKSPACE), path := tmp_path / "w.json")
    saved, how = tmp_path / "out.json", ["--reviewed", 3, "--truth", 4, "--scan", "mean=.4:.6:3"]
    run = cli("spurious", path, *how, "--json", "--save-workspace", saved)
    assert run.exit_code == 0
    size = next(m["size"] for m in json.loads(run.stdout)["models"] if m["name"] == "order 3")
    before = bernhf.fit(unbounded(WORKSPACE).with_order("shape", 3)).errors["mu"]
    after = bernhf.fit(bernhf.load(saved)).errors["mu"]
    assert after**2 - before**2 == pytest.approx(size**2, rel=1e-2)
    model, _ = bernhf.to_pyhf(bernhf.load(saved))
    assert isinstance(model, pyhf.Model)
    assert "spurious_signal" in model.config.par_order


@pytest.mark.parametrize(
    ("scan", "message"),
    [
        ("maen=1,2", "Did you mean 'mean'"),
        ("sigma=0:1:3", "above 0"),
        ("mean=1:2", "cannot read"),
        ("mean=125,500", "leaves the axis"),
    ],
)
def test_a_bad_scan_is_explained(cli, examples, scan, message):
    run = cli("spurious", examples / "peak_search.json", "--scan", scan)
    assert run.exit_code == 2
    assert message in run.stderr


def test_absorption_is_the_asimov_limit_at_each_order():
    rows = bernhf.absorption(WORKSPACE, reviewed=2, max_order=4).rows
    for order, row in enumerate(rows[1:]):
        own = bernhf.limit(WORKSPACE.with_order("shape", order), asimov=True)
        assert row.expected_limit == pytest.approx(own.expected, rel=1e-4)
    signal, truth = peak(0.6, 0.1, 100), background(BETA)
    error = least_squares(truth, 4, signal)[1]
    assert rows[-1].error == pytest.approx(error, rel=1e-4)
    signal *= rows[-1].expected_limit[2]
    rise = 2 * (signal - truth * np.log1p(signal / truth)).sum()
    assert rows[-1].absorbed == pytest.approx(1 - 1.959964**2 / rise, abs=1e-4)
    assert rows[0].absorbed == 0


def term_in_units_of_the_poi(workspace, **values):
    model = bernhf.Model(workspace)
    points = (
        {"mu": mu, "spurious_signal": theta, **values} for mu, theta in ((0, 0), (1, 0), (0, 1))
    )
    background, signal, term = (model.expected(point).sum() for point in points)
    return (term - background) / (signal - background)


STRENGTHS = {
    "normfactor": [],
    "factor": [
        ("modifiers/0", {"name": "f", "type": "factor", "data": {"expr": "3 * mu"}}),
    ],
    "yield": [("modifiers", []), ("yield", {"expr": "250 * mu"})],
}


@pytest.mark.parametrize("strength", STRENGTHS)
def test_a_term_stays_between_its_points_and_has_no_value_beyond(strength):
    edits = [
        {"op": "replace", "path": f"/channels/0/samples/1/{path}", "value": value}
        for path, value in STRENGTHS[strength]
    ]
    setting = put("/measurements/0/config/parameters/-", {"name": "mu", "inits": [0]})
    workspace = WORKSPACE.patch(edits, setting)
    assert term_in_units_of_the_poi(workspace.add_spurious_signal(0.3)) == pytest.approx(0.3)
    sizes = {0.3: 0.01, 0.4: 0.01, 0.45: 0.5, 0.7: 0.4}
    moving = with_moving_term(workspace, "fit", "mean", sizes)
    for (low, a), (high, b) in pairwise(sizes.items()):
        term = [term_in_units_of_the_poi(moving, signal_mean=m) for m in np.linspace(low, high, 6)]
        assert [term[0], term[-1]] == pytest.approx([a, b])
        assert min(a, b) - 1e-9 <= min(term) <= max(term) <= max(a, b) + 1e-9
    with pytest.raises(bernhf.InputError, match=r"0\.7"):
        bernhf.fit(moving, fixed={"signal_mean": 0.75})
    with pytest.raises(bernhf.InputError, match=r"0\.7"):
        bernhf.search(moving, "mean=0.5,0.75", toys=0)


def test_a_stored_term_is_not_continued_either(shared, cli):
    path = shared / "faults/open/results/reviewed_narrowly.json"
    for command in (["search", "--scan", "MH=136,150"], ["fit", "--fix", "MH=150"]):
        run = cli(command[0], path, *command[1:])
        assert (run.exit_code, "133" in run.stderr) == (2, True)
    assert cli("search", path, "--scan", "MH=121,133", "--toys", 0).exit_code == 0


@pytest.mark.parametrize(("signals", "inside"), [(SCAN, "0.4,0.65"), ("nominal", "0.6")])
def test_a_term_of_one_size_keeps_to_the_signals_that_measured_it(signals, inside):
    saved = bernhf.spurious(WORKSPACE, reviewed=3, truths=[4], signals=signals, **GIVEN).workspace
    assert not bernhf.search(saved, f"mean={inside}", toys=0).failures
    with pytest.raises(bernhf.InputError, match="where the spurious-signal term was measured"):
        bernhf.search(saved, "mean=0.6,0.7", toys=0)


def test_a_second_signal_at_the_scanned_mass_is_no_part_of_the_background():
    second = {
        "name": "second",
        "shape": {"type": "gaussian", "mean": "m0", "sigma": 0.06},
        "yield": 300,
        "modifiers": [{"name": "nu", "type": "normfactor", "data": None}],
    }
    workspace = spectrum(width=0.02).patch(
        put("/channels/0/samples/1/shape/mean", "m0"),
        put("/channels/0/samples/-", second),
        put("/measurements/0/config/parameters/-", {"name": "m0", "inits": [0.6]}),
    )
    counts = background((1, 0.85, 1.15)) + peak(0.6, 0.06, 300)
    how = {"reviewed": 4, "models": [4], "truths": [2], "signals": {**SCAN, "parameter": "m0"}}
    result = bernhf.spurious(workspace.with_observation("x", counts), **how, **GIVEN)
    assert result.curves[0].fitted == pytest.approx([0, 0, 0], abs=1e-4)
