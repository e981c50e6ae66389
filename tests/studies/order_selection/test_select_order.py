"""Order selection against reference ladders, the published table, and its own statistics."""

import json
import subprocess
import sys

import numpy as np
import pytest
from helpers.counting import formula, modifier, one_channel, polynomial, sample, starts
from scipy import stats

import bernhf
from bernhf.bernstein import basis
from bernhf.infer.goodness.goodness_of_fit import chi2_p
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.studies.order_selection.ladder import Fits
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.rules import LikelihoodRatioTests, Rule, choose

X = (np.arange(50) + 0.5) / 50
CURVE = np.array([1, 0.5, 1.5]) @ basis(2, X)
LADDERS = [
    "cases/flat_template_early_stop.json",
    "cases/negative_coefficient.json",
    "spectra/atlas-diphoton.json",
    "spectra/cms-diphoton.json",
    "spectra/cms-4l.json",
]


def flat(*more, observed=None, **options):
    observed = np.random.default_rng(1).poisson(200 * CURVE) if observed is None else observed
    return one_channel([sample("b", [200] * 50, *(more or [polynomial(2)]))], observed, **options)


@pytest.mark.parametrize("name", LADDERS)
def test_reference_ladders(request, cases, name):
    path = (
        cases.parent / name
        if name.startswith("cases")
        else request.getfixturevalue("shared") / name
    )
    wanted, workspace = json.loads((cases / "ladders.json").read_text())[name], bernhf.load(path)
    for rule in ("sequential", "guarded"):
        found = bernhf.select_order(workspace, rule=rule, toys=0)
        assert found.selected == {"shape": wanted[rule]}
    for order_row, row in zip(found.ladder, wanted["ladder"], strict=True):
        assert order_row.order == row["order"]
        if order_row.fit.model.positive_polynomials.binds(order_row.fit.best.values[None])[0]:
            assert order_row.deviance > row["deviance"] - 1e-3  # the reference may be negative
            continue
        assert order_row.deviance == pytest.approx(row["deviance"], abs=1e-3)
        assert order_row.poi == pytest.approx(row.get("mu"), abs=1e-3)
    calibrated = bernhf.select_order(workspace)
    assert calibrated.selected == {"shape": wanted["guarded"]}
    by_toys = bernhf.select_order(workspace, toys=300, max_toys=300)
    assert by_toys.selected == calibrated.selected


def test_the_published_p_values_follow_from_their_statistics():
    deviances, p_gof = (
        [258.8, 159.9, 144.5, 32.5, 32.5, 32.2],
        [6.1e-30, 1.1e-13, 1.3e-11, 0.95, 0.93, 0.92],
    )
    steps, p = (
        [98.9, 15.4, 112.0, 0.0013, 0.26, 0.37],
        [2.6e-23, 8.9e-05, 3.5e-26, 0.97, 0.61, 0.54],
    )
    assert [chi2_p(d, 50 - k) for k, d in enumerate(deviances)] == pytest.approx(
        p_gof, rel=0.03, abs=0
    )
    assert [chi2_p(q, 1) for q in steps] == pytest.approx(p, rel=0.03, abs=0)


def test_the_table_and_the_saved_workspace(cli, examples, tmp_path):
    bernhf.save(
        bernhf.load(examples / "note_example.json").with_order("shape", None), tmp_path / "w.json"
    )
    run = cli(
        "select-order", tmp_path / "w.json", "--json", "--save-workspace", tmp_path / "out.json"
    )
    found = json.loads(run.stdout)
    assert (run.exit_code, found["selected"]) == (0, {"shape": 2})
    assert found["used"] == {"shape": 5}
    assert bernhf.load(tmp_path / "out.json").polynomials["shape"].orders == (5,)
    for k, (row, following) in enumerate(zip(found["ladder"], found["ladder"][1:], strict=False)):
        assert (row["n_par"], row["dof"]) == (k, 50 - k)
        assert row["q"] == pytest.approx(row["deviance"] - following["deviance"], abs=1e-8)
        assert (row["p"], row["p_gof"]) == pytest.approx(
            stats.chi2.sf([row["q"], row["deviance"]], [1, 50 - k])
        )


def test_the_default_path_imports_nothing_slow(examples):
    code = (
        "import sys; from bernhf.cli import app\n"
        f"app(['select-order', {str(examples / 'note_example.json')!r}], standalone_mode=False)\n"
        "assert not {'pyhf', 'scipy.stats', 'matplotlib', 'jsonschema'} & set(sys.modules)"
    )
    assert (
        "order 2"
        in subprocess.run(
            [sys.executable, "-c", code], check=True, capture_output=True, text=True
        ).stdout
    )


def test_no_selection_and_a_bad_fit_exit_with_one(cli, tmp_path):
    bernhf.save(flat(), path := tmp_path / "w.json")
    run = cli(
        "select-order", path, "--max-order", 1, "--json", "--save-workspace", tmp_path / "out.json"
    )
    assert (run.exit_code, "selected" in json.loads(run.stdout)) == (1, False)
    assert not (tmp_path / "out.json").exists()
    bernhf.save(flat(observed=[170, 230] * 25), path)
    run = cli("select-order", path)
    assert (run.exit_code, "deviance" in run.stdout) == (1, True)
    assert "no order describes the data" in run.stderr


@pytest.mark.parametrize(
    "more", [[polynomial(2), modifier("k")], [polynomial(2, normalized=True), modifier("k")]]
)
def test_a_step_that_adds_no_rank_is_no_step(more):
    plain, found = (bernhf.select_order(w, rule="sequential") for w in (flat(), flat(*more)))
    assert found.selected == {"shape": 2}
    assert [order_row.dof for order_row in found.ladder[:3]] == [49, 49, 48]
    assert found.ladder[0].p is None
    assert [r.deviance for r in found.ladder[1:]] == pytest.approx(
        [r.deviance for r in plain.ladder[1:]]
    )


def test_a_poi_that_the_polynomial_absorbs_suggests_normalized():
    assert (
        "normalized" in bernhf.select_order(flat(polynomial(2), modifier("k"), poi="k")).failures[0]
    )
    found = bernhf.select_order(flat(polynomial(2, normalized=True), modifier("k"), poi="k"))
    total = sum(flat()["observations"][0]["data"])
    assert (found.chosen.poi, found.chosen.poi_error) == pytest.approx(
        (total / 1e4, total**0.5 / 1e4)
    )


def test_the_other_rules_follow_their_formulas(examples):
    workspace = bernhf.load(examples / "multi_channel.json")
    order_rows = bernhf.select_order(workspace, toys=0, max_order=4).ladder
    deviance, dof = np.array([[order_row.deviance, order_row.dof] for order_row in order_rows]).T
    p = stats.f.sf(-np.diff(deviance) / (deviance[1:] / dof[1:]), 1, dof[1:])
    bins = bernhf.Model(workspace).layout.n_rows
    wanted = {
        "f-test": (p >= 0.1).argmax(),
        "aic": (deviance - 2 * dof).argmin(),
        "bic": (deviance - np.log(bins) * dof).argmin(),
    }
    assert len(set(wanted.values())) > 1
    for rule, k in wanted.items():
        assert bernhf.select_order(workspace, rule=rule, toys=0, max_order=4).selected == {
            "shape": order_rows[k].order
        }


def test_q_follows_chi_square_at_and_above_the_true_order():
    for order_row in bernhf.select_order(flat(), max_order=4, toys=4000).ladder[3:]:
        assert stats.kstest(order_row.toy_q, stats.chi2(1).cdf).pvalue > 0.01
        assert order_row.p_toys == pytest.approx(order_row.p, abs=0.03)


def test_the_guarded_rule_finds_order_two_in_89_percent():
    fitter = make_fitter(flat(), Settings())
    toys = fitter.model.sample([1, 0.5, 1.5], 4000, np.random.default_rng(0))
    fits, shares = Fits(NestedModels(fitter), toys), {}
    for rule in ("guarded", "sequential"):
        evidence = LikelihoodRatioTests(fits, Rule(rule))
        chosen = [choose(evidence, k) for k in range(4000)]
        shares[rule] = np.mean([key == ((2,),) for key in chosen])
        assert rule == "sequential" or not {(None,), ((0,),), ((1,),)} & set(chosen)
    assert shares["guarded"] == pytest.approx(0.89, abs=0.02)
    assert shares["sequential"] == pytest.approx(0.09, abs=0.02)


def test_two_axes(examples):
    found = bernhf.select_order(bernhf.load(examples / "transfer_factor.json"))
    assert (found.selected, found.failures) == ({"transfer": [2, 1]}, ())


def test_several_polynomials_together_or_one_at_a_time():
    workspace = flat()
    other = sample("b", [300] * 50, polynomial(3, "slope"))
    workspace["channels"].append({"name": "d", "samples": [other]})
    workspace["observations"].append({"name": "d", "data": (300 * (0.8 + 0.4 * X)).tolist()})
    assert bernhf.select_order(workspace).selected == {"shape": 2, "slope": 1}
    alone = bernhf.select_order(workspace, modifier="slope")
    assert alone.selected == {"slope": 1}
    assert alone.workspace.polynomials["shape"].orders == (2,)


def test_min_order_is_a_floor():
    assert bernhf.select_order(flat(polynomial(2, min_order=3))).selected == {"shape": 3}
    with pytest.raises(bernhf.InputError, match="min_order"):
        bernhf.select_order(flat(polynomial(2, min_order=3)), max_order=2)


def test_settings_along_a_ladder():
    first = bernhf.select_order(flat(parameters=[{"name": "shape[0]", "fixed": True}]))
    assert [order_row.n_par for order_row in first.ladder[:4]] == [0, 0, 1, 2]
    assert first.chosen.fit.values["shape[0]"] == 1
    with pytest.raises(bernhf.InputError, match=r"shape\[1\]"):
        bernhf.select_order(flat(parameters=[{"name": "shape[1]", "fixed": True}]))
    with pytest.raises(bernhf.InputError, match=r"shape\[1\]"):
        bernhf.select_order(flat(), fixed={"shape[1]": 1})


@pytest.mark.parametrize(
    "command",
    [
        "select-order --toys 50",
        "fit",
        "yields",
        "limit --asimov",
        "toys --toys 20",
        "ranking --asimov",
    ],
)
def test_masked_counts_reach_nothing(cli, examples, tmp_path, command):
    workspace = bernhf.load(examples / "peak_search.json")
    signal = bernhf.Model(workspace).layout.samples[-1].nominal
    mask, counts = signal > 0.02 * signal.max(), np.array(workspace["observations"][0]["data"])
    verb, *rest = command.split()
    runs = []
    for hidden in (0, 987_654):
        changed = workspace.with_mask("spectrum", mask).with_observation(
            "spectrum", np.where(mask, hidden, counts)
        )
        bernhf.save(changed, tmp_path / "w.json")
        runs.append(cli(verb, tmp_path / "w.json", *rest, "--json"))
    assert runs[0].exit_code == 0
    assert runs[0].stdout == runs[1].stdout
    if verb == "select-order":
        found = json.loads(runs[0].stdout)
        assert (found["poi_held"], found["ladder"][0]["dof"]) == (True, (~mask).sum())


@pytest.mark.parametrize("unbinned", [False, True])
@pytest.mark.slow
def test_a_free_slope_under_a_polynomial_hides_no_gain(unbinned):
    edges, fine = np.linspace(0, 1, 41), np.linspace(0, 1, 4001)
    shape = np.cumsum(np.exp(-3 * fine) * (np.array([1, 0.2, 1.6]) @ basis(2, fine)))
    events = np.interp(np.random.default_rng(5).random(1500), shape / shape[-1], fine)
    smooth = formula("b", {"type": "exponential", "slope": "slope"}, 1500, polynomial(0))
    workspace = bernhf.Workspace(
        one_channel([smooth], events, "", starts(slope=-2), axes=[{"name": "x", "range": [0, 1]}])
    )
    workspace = workspace if unbinned else workspace.bin_events(edges)
    found = bernhf.select_order(workspace, max_order=2, max_toys=20)
    for test in (test for test in found.decisions if test.against):
        assert bool(test.toys) == (0.5 < test.statistic / stats.chi2.isf(test.cut, test.dof) < 2)
    for order_row in found.ladder[1:]:
        at_order = bernhf.Model(workspace.with_order("shape", order_row.order))
        profile = [
            bernhf.fit(at_order, fixed={"slope": slope}).twice_nll
            for slope in np.arange(-7, 2, 0.25)
        ]
        assert order_row.fit.twice_nll <= min(profile) + 1e-6


def test_null_is_not_compared_with_a_polynomial_that_cannot_be_one():
    settings = [{"name": "shape[0]", "inits": [1.15], "fixed": True}]
    assert bernhf.select_order(flat(observed=[230] * 50, parameters=settings)).selected == {
        "shape": 0
    }


def test_signal_in_an_unbinned_channel_is_not_hidden():
    workspace = flat(poi="mu", mask=[True] + [False] * 49)
    workspace["channels"][0]["samples"].append(sample("s", [2] + [0] * 49, modifier("mu")))
    assert bernhf.select_order(workspace, toys=0).poi_held
    signal = formula("s", {"type": "uniform"}, 50, modifier("mu"))
    workspace["channels"].append(
        {"name": "u", "axes": [{"name": "x", "range": [0, 1]}], "samples": [signal]}
    )
    workspace["observations"].append({"name": "u", "events": np.linspace(0, 1, 60).tolist()})
    assert bernhf.select_order(workspace, toys=0).chosen.poi == pytest.approx(1.2)
