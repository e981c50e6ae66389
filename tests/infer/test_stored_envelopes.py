"""A workspace with alternative forms, against ordinary fits of every combination."""

import pickle

import numpy as np
import pytest
from helpers.stored_envelopes import FORMS, BruteForce, plain_workspaces, stored_envelope

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.model import Model

FEW = FORMS[1:4]
CASES = {
    "one category": (1, {}),
    "two": (2, {"forms": FEW}),
    "three, on a bound": (3, {"seed": 2, "lowest": 0, "mu": 0.2, "forms": FORMS[2:4]}),
    "few events": (2, {"events": 30, "forms": FEW}),
    "polynomials at zero": (2, {"events": 30, "mu": 0, "seed": 3, "forms": ((None, 0), (6, 0))}),
    "per-bin parameters": (2, {"kind": "staterror", "forms": FEW}),
    "one choice for two channels": (2, {"kind": "one choice"}),
    "events": (2, {"kind": "events", "events": 150, "forms": FORMS[2:4]}),
    "a free mass": (2, {"free_mass": True, "mu": 2, "forms": FORMS[1:3]}),
}
TWO = stored_envelope(2, forms=FEW, seed=1)


@pytest.mark.parametrize("case", CASES)
def test_data_asimov_data_and_toys_have_the_minimum_over_every_combination(case):
    count, options = CASES[case]
    workspace = stored_envelope(count, **options)
    fitter, every = make_fitter(workspace, Settings()), BruteForce(workspace)
    penalty, poi, best = fitter.model.forms.penalty, fitter.free_index(), fitter.best.values
    values = np.linspace(0.5, 3, 4)
    assert fitter.best.deviance + penalty == pytest.approx(every.deviance()[0], abs=2e-6)
    held = fitter.profile({poi: values}).deviance
    assert held + penalty == pytest.approx(every.deviance(mu=values), abs=2e-6)
    toys = fitter.model.sample(best, 3 if case == "events" else 12, np.random.default_rng(0))
    for data in (fitter.expected_data(best), toys):
        free, held = fitter.search(best, toys=data), fitter.search(best, {poi: 2.0}, toys=data)
        assert free.converged.all()
        assert held.converged.all()
        assert free.deviance + penalty == pytest.approx(every.deviance(data), abs=2e-5)
        assert held.deviance + penalty == pytest.approx(every.deviance(data, mu=2.0), abs=2e-5)


def best_plain_fit(workspace, **options):
    fits = [
        (bernhf.fit(plain, toys=0, **options), names, penalty)
        for names, plain, penalty in plain_workspaces(workspace)
    ]
    return min(fits, key=lambda one: one[0].twice_nll + one[2])


def test_a_fit_is_that_of_the_best_forms_alone():
    plain, names, penalty = best_plain_fit(TWO)
    fit = bernhf.fit(TWO, toys=0)
    assert fit.valid
    assert fit.model.forms.chosen == names
    assert fit.twice_nll == pytest.approx(plain.twice_nll + penalty, abs=1e-6)
    assert dict(fit.values) == pytest.approx(dict(plain.values), abs=1e-4)
    assert fit.error_vector == pytest.approx(plain.error_vector, rel=1e-4, nan_ok=True)
    assert fit.goodness_of_fit.dof == plain.goodness_of_fit.dof


def test_intervals_and_contours_end_where_the_envelope_has_risen():
    every = BruteForce(TWO)
    floor = every.deviance()[0]
    for name, one in bernhf.interval(
        TWO, ["mu", "resolution1"], cl=0.9545, toys=0
    ).parameters.items():
        ends = np.array([one.lower, one.upper])
        assert every.deviance(**{name: ends}) - floor == pytest.approx([4, 4], abs=1e-3)
    (line,) = bernhf.contour(TWO, "mu", "migration", cl=0.95, points=6).contours
    mu, migration = np.transpose(line.points)
    rises = every.deviance(mu=mu, migration=migration) - floor
    assert rises == pytest.approx(np.full(len(mu), line.delta), abs=1e-3)


def test_an_impact_is_the_shift_of_the_lowest_combination():
    ranking = bernhf.ranking(TWO)
    impact = next(one for one in ranking.impacts if one.name == "migration")
    shifted, _, _ = best_plain_fit(TWO, fixed={"migration": impact.value + impact.error})
    assert impact.postfit_up == pytest.approx(shifted.values["mu"] - ranking.value, abs=2e-4)


def two_minima():
    """Return one count, whose background is 100 or 140 with a penalty of 0.3: mu is 6 or 2."""
    samples = [
        {"name": "b", "data": [size], "modifiers": [], "form": form}
        for size, form in (
            (100, {"choice": "c", "index": 0}),
            (140, {"choice": "c", "index": 1, "penalty": 0.3}),
        )
    ]
    signal = {
        "name": "s",
        "data": [10],
        "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
    }
    return {
        "version": "1.0.0",
        "channels": [{"name": "one", "samples": [*samples, signal]}],
        "observations": [{"name": "one", "data": [160]}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
    }


def test_an_interval_spans_a_gap_between_forms():
    result = bernhf.interval(two_minima(), toys=0)

    def rise(mu, background):
        rate = background + 10 * mu
        return 2 * (rate - 160 - 160 * np.log(rate / 160))

    one, ((low, high),) = result.parameters["mu"], result.gaps["mu"]
    assert [rise(one.lower, 140), rise(low, 140)] == pytest.approx([0.7, 0.7], abs=1e-4)
    assert [rise(high, 100), rise(one.upper, 100)] == pytest.approx([1, 1], abs=1e-4)


def test_the_likelihood_at_a_point_has_the_stored_or_the_stated_forms():
    stored = bernhf.Model(TWO.with_parameter("choice1", inits=2))
    point = {"mu": 0.7, "p0_0[1]": 1.1, "p0_1[0]": 0.9, "p1_2[0]": 0.1}
    plain = {tuple(names.values()): (w, n) for names, w, n in plain_workspaces(TWO)}
    for stated, names in (({}, "order 2"), ({"choice0": 1}, "order 4")):
        workspace, penalty = plain[names, "exponential 1"]
        model = bernhf.Model(workspace)
        known = {name: x for name, x in point.items() if name in model.parameters.names}
        assert stored.twice_nll(point | stated) == pytest.approx(model.twice_nll(known) + penalty)
    with pytest.raises(bernhf.InputError, match="choice 'choice0': has no form 7"):
        stored.twice_nll({"choice0": 7})


def test_a_choice_and_a_parameter_of_any_form_can_be_fixed():
    fits = {
        tuple(names.values()): bernhf.fit(plain, toys=0).twice_nll + penalty
        for names, plain, penalty in plain_workspaces(TWO)
    }
    wanted = min(value for names, value in fits.items() if names[1] == "exponential 1")
    assert wanted > min(fits.values()) + 0.1
    assert bernhf.fit(TWO, fixed={"choice1": 2}).twice_nll == pytest.approx(wanted)
    assert bernhf.fit(
        TWO.with_parameter("choice1", inits=2, fixed=True)
    ).twice_nll == pytest.approx(wanted)
    spoilt = bernhf.fit(TWO, fixed={"p1_0[0]": 9, "p1_1[0]": 9})
    assert spoilt.twice_nll == pytest.approx(wanted)


def test_a_fitter_keeps_its_forms_in_a_worker():
    fitter = make_fitter(TWO, Settings(fixed={"choice0": 1}))
    copy = pickle.loads(pickle.dumps(fitter))
    assert copy.model.forms.chosen == fitter.model.forms.chosen
    assert copy.best.deviance == pytest.approx(fitter.best.deviance, abs=1e-8)


def test_the_work_is_linear_in_categories_and_builds_no_combination(monkeypatch):
    built, build = [], bernhf.Model.__init__
    monkeypatch.setattr(bernhf.Model, "__init__", lambda *a, **k: built.append(build(*a, **k)))
    fitter = make_fitter(stored_envelope(12), Settings())
    toys = fitter.model.sample(fitter.best.values, 20, np.random.default_rng(0))
    fits, names = fitter.search_with_names(fitter.best.values, toys)
    assert fits.converged.all()
    assert len(set(names)) == 20
    assert len(built) <= len(FORMS) + 3


def test_edits_keep_the_envelope():
    fit = bernhf.fit(TWO, toys=0)
    renamed = TWO.with_parameter("choice0", inits=1).rename(
        {"choice0": "first", "p0_1": "q"}, {"continuum": "background"}, {"cat0": "one"}
    )
    assert list(bernhf.fit(renamed).model.forms.chosen) == ["first", "choice1"]
    assert bernhf.fit(renamed).twice_nll == pytest.approx(fit.twice_nll)
    joined = bernhf.combine(TWO.prune(channels="cat1"), TWO.prune(channels="cat0"), join="outer")
    assert bernhf.fit(joined).twice_nll == pytest.approx(fit.twice_nll)
    assert [row.name for row in bernhf.inspect(TWO).forms[:2]] == ["order 2", "order 4"]
    _, first, _ = next(plain_workspaces(TWO))
    assert TWO.prune(other_forms=True)["channels"] == first["channels"]


@pytest.mark.parametrize("export", [bernhf.compile, bernhf.to_hs3])
def test_exports_say_that_they_cannot_hold_it(export):
    with pytest.raises(bernhf.InputError, match=r"alternative forms.*prune --other-forms"):
        export(bernhf.Workspace(two_minima()))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s, p: s[1]["form"].update(index=0), "2 samples are named 'b'"),
        (
            lambda s, p: s[1].update(name="other", form={"choice": "c", "index": 0, "penalty": 1}),
            "'penalty' differs",
        ),
        (
            lambda s, p: [one["form"].update(choice="mu") for one in s[:2]],
            "has the name of a parameter",
        ),
        (lambda s, p: p.append({"name": "c", "inits": [2]}), "not the index of a form"),
        (lambda s, p: p.append({"name": "c", "bounds": [[0, 1]]}), "does not apply to a choice"),
        (lambda s, p: s[0]["form"].update(penalty=-1), "penalty"),
    ],
)
def test_faulty_forms_are_refused(edit, message):
    spec = two_minima()
    edit(spec["channels"][0]["samples"], spec["measurements"][0]["config"]["parameters"])
    with pytest.raises(bernhf.InputError, match=message):
        bernhf.Workspace(spec)


def test_a_channel_needs_a_sample_in_every_form():
    spec = two_minima()
    spec["channels"].append({"name": "two", "samples": spec["channels"][0]["samples"][:1]})
    spec["observations"].append({"name": "two", "data": [90]})
    with pytest.raises(bernhf.InputError, match="channel 'two': has no sample with some"):
        bernhf.Workspace(spec)


def test_the_size_limits_count_the_widest_form_of_each_choice(monkeypatch):
    widest = 3 * 5 + 3 + 4  # coefficients, resolutions, and the shared parameters
    monkeypatch.setattr("bernhf.spec.checks.sizes.MAX_OTHER_PARAMETERS", widest)
    stored_envelope(3)
    monkeypatch.setattr("bernhf.spec.checks.sizes.MAX_OTHER_PARAMETERS", widest - 1)
    with pytest.raises(bernhf.InputError, match=f"there are {widest} parameters"):
        stored_envelope(3)


@pytest.mark.slow
def test_rivals_that_are_fitted_one_by_one_draw_toys_unless_the_model_is_large(monkeypatch):
    workspace = stored_envelope(1, kind="staterror", forms=FEW, events=40_000)
    assert bernhf.cls(workspace, test_poi=1).method == "toys"
    monkeypatch.setattr(Model, "batch_size", lambda *_, **__: 1)
    large = bernhf.cls(workspace, test_poi=1)
    assert large.CLs_obs == bernhf.cls(workspace, test_poi=1, toys=0).CLs_obs
    assert "no rival form can follow" in " ".join(large.notes)
