"""A review converges: right models pass, wrong ones fail, and its advice leads to a pass."""

import shlex

import numpy as np
import pytest
from helpers.review_battery import RIGHT_MODELS, TRIALS
from helpers.review_models import CONTINUUM, background, peak, put, spectrum

import bernhf

STRONG = spectrum((1.9, 0.2, 1.1), width=0.03, mu=1, seed=2)
NOMINAL = {"signals": "nominal"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["peak_search", "sparse"])
def test_a_slice_of_the_battery(name):
    workspace = RIGHT_MODELS[name](0)
    assert [trial(workspace) for trial in TRIALS.values()] == ["pass", "fail", "fail"]


def test_the_truths_do_not_move_with_the_judged_model():
    low, high = (bernhf.spurious(STRONG, reviewed=m, models=[m], **NOMINAL) for m in (1, 6))
    assert [c.truth for c in low.curves] == [c.truth for c in high.curves]
    assert [c.truth for c in low.curves][:3] == ["order 2", "order 3", "order 4"]


@pytest.mark.slow
def test_the_last_line_is_a_command_that_leads_to_a_pass(cli, tmp_path):
    bernhf.save(STRONG, path := tmp_path / "my search.json")
    bernhf.save(NOMINAL, plan := tmp_path / "plan.json")
    first = cli("review", path, "--plan", plan, "--reviewed", 0)
    assert first.exit_code == 1
    second = cli(*shlex.split(first.stdout.splitlines()[-1])[1:])
    assert second.stdout.splitlines()[-1].startswith("bernhf report")
    saved = bernhf.load(tmp_path / "my search-reviewed.json")
    found, (order,) = bernhf.review(saved, NOMINAL), saved.polynomials["shape"].orders
    assert (found.reviewed, found.verdict) == (f"order {order}", "pass")
    assert bernhf.review(saved, NOMINAL, reviewed=order - 1).verdict != "pass"
    assert bernhf.spurious(saved.with_order("shape", 0), **NOMINAL).reviewed == "order 5"


@pytest.mark.slow
def test_a_term_covers_what_no_order_can_at_each_mass():
    bump = background((1, 1)) + peak(0.6, 0.02, 40)
    plan = {
        "truths": [{"name": "bump", "patch": put(f"{CONTINUUM}/data", bump), "fitted": False}],
        "default_truths": False,
        "skip": ["envelope", "absorption"],
        "coverage": {"injections": [0]},
        "signals": {"parameter": "mean", "values": [0.3, 0.45, 0.6]},
    }
    found = bernhf.review(spectrum(width=0.02), plan, reviewed=5)
    term = found.remedy.term
    assert found.verdict == "fail"
    assert term["mean = 0.6"] >= 0.4
    assert term["mean = 0.3"] < 0.2 < term["mean = 0.6"] < 0.6
    assert bernhf.review(found.workspace, plan).verdict == "pass"
    for mass in (0.3, 0.6):
        without = bernhf.fit(found.workspace, fixed={"signal_mean": mass, "spurious_signal": 0})
        widened = bernhf.fit(found.workspace, fixed={"signal_mean": mass})
        added = np.sqrt(widened.errors["mu"] ** 2 - without.errors["mu"] ** 2)
        assert added == pytest.approx(term[f"mean = {mass}"], rel=0.02)
