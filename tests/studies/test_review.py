"""The whole review: its plan, its verdicts, and the workspaces that it takes."""

import json
from functools import partialmethod

import numpy as np
import pytest
from helpers.review_models import CONTINUUM, X, peak, put, spectrum
from helpers.stored_envelopes import stored_envelope

import bernhf
from bernhf.studies.plan import STUDIES

QUICK = {
    "toys": 40,
    "envelope": {"toys": 0},
    "signals": "nominal",
    "selection": {"max_order": 4, "toys": 0},
}
STRONG = spectrum((1.9, 0.2, 1.1), width=0.03, mu=1, seed=2)


def verdicts(result):
    return {criterion.name: criterion.verdict for criterion in result.criteria}


def truths(result):
    return list(dict.fromkeys(curve.truth for curve in result.spurious.curves))


def as_text(result):
    return json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.slow
def test_the_recorded_plan_repeats_the_review_without_its_files(tmp_path, cli):
    (tmp_path / "wider.json").write_text(
        json.dumps(put(f"{CONTINUUM}/data", peak(0.4, 0.33, 5000)))
    )
    plan = {"seed": 7, "toys": 3e1, "truths": [3, "wider.json"], "bias": {"injection_sigmas": [1]}}
    plan |= {"default_truths": False, "selection": {"max_order": 3}, "skip": ["absorption"]}
    (tmp_path / "plan.json").write_text(
        json.dumps({**plan, "envelope": {"alternatives": ["wider.json"], "families": False}})
    )
    bernhf.save(STRONG, path := tmp_path / "w.json")
    run = cli(
        "review", path, "--plan", tmp_path / "plan.json", "--json", "--save-plan", tmp_path / "all"
    )
    first = json.loads(run.stdout)
    (tmp_path / "wider.json").unlink()
    assert json.loads((tmp_path / "all").read_text()) == first["plan"]
    again = json.loads(as_text(bernhf.review(STRONG, first["plan"])))
    assert again["next_step"]["sentence"] == first["next_step"]["sentence"]
    assert again | {"next_step": None} == first | {"next_step": None}
    assert (first["bias"]["seed"], first["bias"]["truths"][-1]) == (7, "wider")
    assert 1 < len(first["bias"]["signals"]) <= 5 < len(first["spurious"]["signals"])
    assert bernhf.review(STRONG, {**first["plan"], "toys": 5}).coverage.toys == 5
    assert "mean = 0.6" in first["bias"]["signals"]
    other = json.loads(
        cli("review", path, "--plan", tmp_path / "all", "--json", "--seed", 0).stdout
    )
    assert other["plan"]["seed"] == 0
    assert other["bias"]["cells"] != first["bias"]["cells"]


def test_workers_do_not_change_the_result():
    plan = {**QUICK, "toys": 1100, "truths": [3], "skip": ["envelope", "spurious", "absorption"]}
    plan.update(bias={"injections": [0]}, coverage={"injections": [0]})
    assert as_text(bernhf.review(STRONG, plan, jobs=2)) == as_text(bernhf.review(STRONG, plan))


@pytest.mark.slow
def test_a_failed_criterion_is_exit_1_and_an_undecided_one_is_not(cli, tmp_path):
    bernhf.save(STRONG, path := tmp_path / "w.json")
    for reviewed, code, verdict in ((1, 1, "fail"), (3, 0, "undecided")):
        (tmp_path / "plan.json").write_text(
            json.dumps({**QUICK, "reviewed": reviewed, "truths": [4]})
        )
        run = cli("review", path, "--plan", tmp_path / "plan.json")
        assert run.exit_code == code
        assert f"Review of order {reviewed}: {verdict}" in run.stdout


def test_without_a_selection_the_stated_order_is_judged():
    found = bernhf.review(STRONG, {**QUICK, "selection": {"max_order": 1}, "skip": ["coverage"]})
    assert (found.reviewed, verdicts(found)["order selection"]) == ("order 2", "fail")
    assert found.bias is not None
    with pytest.raises(bernhf.ResultError, match="--reviewed"):
        bernhf.bias(STRONG, max_order=1)


@pytest.mark.parametrize(
    ("name", "ran", "why"),
    [("note_example", ["selection"], "no POI"), ("unbinned_peak", ["absorption"], "no polynomial")],
)
def test_it_says_what_it_left_out(examples, name, ran, why):
    found = bernhf.review(bernhf.load(examples / f"{name}.json"))
    assert list(found.studies) == ran
    assert len(found.left_out) == 5
    assert why in found.left_out["bias"]
    assert (verdicts(found)["bias"], found.failures) == ("not tested", ())


def test_a_poi_that_cannot_be_measured_is_a_failure():
    shape = {"name": "shape", "type": "bernstein", "data": {"order": 2}}
    scaled = STRONG.patch(
        put("/channels/0/samples/1/modifiers/-", shape),
        put(f"{CONTINUUM}/modifiers/-", {"name": "mu", "type": "normfactor", "data": None}),
    )
    found = bernhf.review(scaled, {**QUICK, "reviewed": 2})
    assert verdicts(found)["bias"] == "undecided"
    assert any(failure.startswith("bias") for failure in found.failures)


@pytest.mark.slow
def test_a_blinded_review_uses_every_bin_and_no_masked_count():
    mask = np.abs(X - 0.6) < 0.08
    blind = STRONG.patch(put("/channels/0/mask", mask))
    counts = np.where(mask, 12345, STRONG["observations"][0]["data"])
    found = bernhf.review(blind, QUICK)
    assert as_text(found) == as_text(
        bernhf.review(blind.with_observation("x", counts.tolist()), QUICK)
    )
    assert list(found.left_out) == ["envelope"]
    row = next(row for row in found.absorption.rows if row.model == "order 2")
    assert row.expected_limit == pytest.approx(bernhf.limit(blind, asimov=True).expected, rel=1e-4)
    assert bernhf.review(blind, QUICK, asimov=True).envelope.interval.value == pytest.approx(
        1, abs=1e-3
    )


@pytest.mark.slow
def test_two_axes_and_two_polynomials(examples):
    plan = {"toys": 10, "reviewed": "stated", "selection": {"max_order": 3, "toys": 0}}
    found = bernhf.review(bernhf.load(examples / "transfer_factor.json"), plan)
    assert not found.left_out
    assert truths(found)[:3] == ["order [2, 1]", "order [3, 2]", "order [4, 3]"]
    second = json.loads(
        json.dumps(STRONG["channels"][0]).replace('"shape", "type"', '"other", "type"')
    )
    both = spectrum((1.9, 0.2, 1.1), width=0.03).patch(
        put("/channels/-", {**second, "name": "y"}),
        put(
            "/observations/-",
            {"name": "y", "data": spectrum((1.3, 0.7))["observations"][0]["data"]},
        ),
    )
    found = bernhf.review(both, {**QUICK, "toys": 10})
    assert (found.reviewed, found.left_out) == ("shape 5, other 4", {})
    assert truths(found)[:3] == [f"shape {2 + k}, other {1 + k}" for k in range(3)]


@pytest.mark.slow
def test_an_unbinned_workspace_agrees_with_its_fine_binning():
    workspace = STRONG.to_dict()
    (channel,), rng = workspace["channels"], np.random.default_rng(5)
    channel["axes"] = [{"name": "x", "range": [0, 1]}]
    del channel["samples"][0]["data"]
    channel["samples"][0].update({"shape": {"type": "exponential", "slope": -1}, "yield": 400})
    channel["samples"][1]["yield"] = 10
    events = rng.random(400) ** 1.3
    unbinned = {**workspace, "observations": [{"name": "x", "events": events}]}
    counts, edges = np.histogram(events, 1000, (0, 1))
    binned = {**workspace, "observations": [{"name": "x", "data": counts}]}
    binned["channels"] = [{**channel, "axes": [{"name": "x", "edges": edges}]}]
    plan = {**QUICK, "toys": 20, "reviewed": 1, "selection": {"max_order": 3, "toys": 0}}
    plan["envelope"] = {**plan.get("envelope", {}), "toys": 0}
    found = bernhf.review(unbinned, plan)
    fine = bernhf.review(binned, {**plan, "skip": ["bias", "coverage"]})
    assert not found.left_out
    assert [m.verdict for m in found.spurious.models] == [m.verdict for m in fine.spurious.models]
    assert found.spurious.model().size == pytest.approx(fine.spurious.model().size, abs=5e-3)
    assert found.envelope.observed_limit == pytest.approx(fine.envelope.observed_limit, rel=1e-2)
    assert not any(cell.failed for cell in found.bias.cells + found.coverage.cells)


def test_a_bad_plan_is_refused_with_every_problem():
    plan = {"toys": 1, "bias": {"max_pul": 0.2}, "truths": [{"order": -1}], "reviewed": "best"}
    with pytest.raises(bernhf.InputError, match="Did you mean 'max_pull'") as caught:
        bernhf.review(STRONG, plan)
    assert len(caught.value.problems) == 4
    with pytest.raises(bernhf.InputError, match="max_pull"):
        bernhf.bias(STRONG, max_pull=float("nan"))
    with pytest.raises(bernhf.InputError, match="one order for each of its 1 axes"):
        bernhf.bias(STRONG, truths=[[2, 1]])


@pytest.mark.parametrize("verb", ["bias", "coverage", "absorption"])
def test_a_verb_prints_what_its_function_returns(cli, tmp_path, verb):
    bernhf.save(STRONG, path := tmp_path / "w.json")
    how = {} if verb == "absorption" else {"toys": 20, "truths": [4], "injections": [1.0]}
    words = ["--toys", 20, "--truth", "shape=4", "--inject", 1] * bool(how)
    if verb != "bias":
        how["cl"], words = 0.9, [*words, "--cl", 0.9]
    expected = getattr(bernhf, verb)(STRONG, reviewed=3, **how)
    assert (
        json.loads(cli(verb, path, "--reviewed", 3, *words, "--json").stdout) == expected.to_dict()
    )


@pytest.mark.parametrize(("name", "order"), [("atlas-diphoton", 6), ("cms-4l", 2)])
def test_real_spectra(shared, name, order):
    plan = {"skip": ["envelope", "coverage", "absorption"], "bias": {"signals": "nominal"}}
    first = bernhf.review(bernhf.load(shared / "spectra" / f"{name}.json"), plan)
    again = bernhf.review(first.workspace, plan)
    assert (again.reviewed, again.verdict, again.failures) == (f"order {order}", "pass", ())


def test_the_cms_dijet_spectrum_passes_with_a_term(shared):
    built = bernhf.build(
        shared / "spectra" / "cms-dijet.csv",
        shape="dijet:sqrt_s=13000",
        signal="gaussian:mean=M,sigma=5%,yield=100",
        parameters=[{"name": "M", "inits": [4000], "fixed": True}],
        order=2,
    )
    plan = {"skip": ["envelope", "coverage", "absorption"], "bias": {"injection_sigmas": [0]}}
    first = bernhf.review(built, plan)
    assert (first.verdict, first.remedy.model) == ("fail", "order 6")
    assert bernhf.review(first.workspace, plan).verdict == "pass"
    with_term, without = (
        bernhf.search(workspace, "M=2000,3000,4000", toys=0, point_toys=0)
        for workspace in (first.workspace, bernhf.select_order(built).workspace)
    )
    assert not with_term.failures
    for wide, narrow in zip(with_term.points, without.points, strict=True):
        assert wide.expected[2] > narrow.expected[2]


def test_a_review_that_tested_no_bias_does_not_pass(cli, tmp_path):
    skipping = bernhf.review(STRONG, {**QUICK, "skip": list(STUDIES)})
    assert (skipping.verdict, skipping.failures, skipping.passing) == ("not tested", (), None)
    squared = {"name": "f", "type": "factor", "data": {"expr": "mu**2"}}
    coupling = STRONG.patch(
        [{"op": "replace", "path": "/channels/0/samples/1/modifiers/0", "value": squared}],
        put("/measurements/0/config/parameters/-", {"name": "mu", "inits": [1]}),
    )
    result = bernhf.review(coupling, {**QUICK, "skip": ["envelope"]})
    assert (result.verdict, result.passing) == ("not tested", None)
    assert result.failures[0].startswith("no bias was tested")


def test_a_strength_in_a_factor_fails_as_a_normfactor_does(shared):
    workspace = bernhf.load(shared / "faults/open/results/factor_poi.json")
    plan = {**QUICK, "skip": ["envelope", "coverage", "absorption"]}
    result = bernhf.review(workspace, plan, reviewed=0)
    assert [verdicts(result)[name] for name in ("spurious signal", "bias")] == ["fail", "fail"]


@pytest.mark.slow
def test_a_stored_envelope_is_judged_against_its_forms():
    workspace = stored_envelope(2)
    with pytest.raises(bernhf.InputError, match="envelope takes the place of a selected order"):
        bernhf.select_order(workspace)
    plan = {"toys": 30, "signals": "nominal", "skip": ["envelope"]}
    result = bernhf.review(
        workspace, plan | {"bias": {"injections": [0]}, "coverage": {"injections": [0]}}
    )
    assert (result.reviewed, list(result.left_out)) == (
        "the stored envelope",
        ["selection", "envelope", "spurious"],
    )
    assert 1 < len(result.bias.truths) <= 5
    assert all(abs(cell.bias) < 0.7 and not cell.failed for cell in result.bias.cells)


def test_an_interrupted_review_resumes(tmp_path, monkeypatch):
    plan = {**QUICK, "truths": [7], "skip": ["envelope", "spurious", "absorption"]}
    sample, draws = bernhf.Model.sample, []

    def counted(*arguments, most):
        if len(draws) == most:
            raise KeyboardInterrupt
        draws.append(1)
        return sample(*arguments)

    monkeypatch.setattr(bernhf.Model, "sample", partialmethod(counted, most=None))
    wanted, total = as_text(bernhf.review(STRONG, plan)), len(draws)
    draws.clear()
    monkeypatch.setattr(bernhf.Model, "sample", partialmethod(counted, most=total - 2))
    with pytest.raises(KeyboardInterrupt):
        bernhf.review(STRONG, plan, output=tmp_path / "review.json")
    draws.clear()
    assert as_text(bernhf.review(STRONG, plan, output=tmp_path / "review.json")) == wanted
    assert (len(draws), [path.name for path in tmp_path.iterdir()]) == (2, ["review.json"])
