"""What masks hide is held in a blinded fit, and nothing else is."""

import numpy as np
import pytest
from helpers.counting import formula, modifier, one_channel, polynomial, sample

import bernhf
from bernhf.infer.minimization.datasets import blind_values, make_fitter
from bernhf.infer.options import Settings

EDGES = np.linspace(100, 160, 31)


def peak(name, mean, strength):
    return formula(name, {"type": "gaussian", "mean": mean, "sigma": 2}, 80, modifier(strength))


def two_signals(window=(118, 132), order=2):
    continuum = np.full(30, 400.0)
    samples = [
        sample("b", continuum, polynomial(order)),
        peak("s", "mass", "mu"),
        peak("other", 127, "r"),
    ]
    settings = [{"name": "mass", "inits": [124], "bounds": [[120, 130]]}]
    counts = np.random.default_rng(0).poisson(continuum)
    axes = [{"name": "m", "edges": EDGES.tolist()}]
    workspace = bernhf.Workspace(one_channel(samples, counts, "mu", settings, axes=axes))
    return workspace.with_mask("c", window)


def test_a_second_signal_and_the_mass_are_held():
    assert blind_values(make_fitter(two_signals(), Settings())) == {"mu": 0, "r": 1, "mass": 124}
    assert blind_values(make_fitter(two_signals((140, 150)), Settings())) == {}


def test_a_background_that_the_sidebands_measure_floats_under_a_wide_mask():
    assert set(blind_values(make_fitter(two_signals((106, 154), 4), Settings()))) == {
        "mu",
        "r",
        "mass",
    }


@pytest.mark.parametrize("template", [1.0, 1e-4])
def test_a_small_control_region_sets_the_asimov_background(template):
    background = sample("b", np.array([500, 50]) * template, modifier("k"))
    samples = [sample("s", [30, 0], modifier("mu")), background]
    workspace = one_channel(samples, [0, 100], "mu", mask=[True, False])
    counts = make_fitter(workspace, Settings(asimov=True)).data.counts[0]
    assert counts == pytest.approx([1030, 100], rel=1e-5)


def test_asimov_data_have_hidden_parameters_at_their_starts_and_the_test_frees_them():
    found = bernhf.fit(two_signals(), asimov=True)
    assert [found.values[name] for name in ("mu", "r", "mass")] == pytest.approx([1, 1, 124], 1e-4)
    assert all(found.errors[name] > 0 for name in ("mu", "r", "mass"))


def test_the_selection_the_toys_and_the_report_hold_them():
    workspace, held = two_signals(), {"mu": 0, "r": 1, "mass": 124}
    selection = bernhf.select_order(workspace, max_order=2)
    skip = ["review", "interval", "scan", "limit", "significance", "ranking"]
    reported = bernhf.report(workspace, skip=skip, keep_order=True, max_order=2).sections["fit"]
    for fit in (*(rung.fit for rung in selection.ladder), reported.result):
        assert {name: fit.values[name] for name in held} == held
    study = bernhf.toys(workspace, 2, fixed={"mu": 0, "mass": 124}, errors=False)
    assert study.parameters["r"].truth == 1


def test_a_search_keeps_the_values_at_which_it_holds_a_fixed_parameter():
    fitter = make_fitter(two_signals((140, 150)), Settings(fixed={"mass": 124}))
    mass = fitter.model.parameters.index("mass")
    assert fitter.search(hold={mass: [121, 129]}).values[:, mass].tolist() == [121, 129]


def test_the_tutorials_two_signals(shared):
    workspace = bernhf.load(shared / "faults" / "results" / "blinded_two_signals.json")
    found = bernhf.significance(workspace, asimov=True, toys=0)
    assert found.q0**0.5 == pytest.approx(4.68, abs=0.01)


@pytest.mark.parametrize(
    "verb", [bernhf.cls, bernhf.limit, bernhf.significance, bernhf.interval, bernhf.scan]
)
def test_a_masked_signal_has_no_observed_result(verb):
    with pytest.raises(bernhf.InputError, match="--asimov"):
        verb(two_signals())
