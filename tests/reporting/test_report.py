"""What a report holds, for each kind of workspace."""

import numpy as np
import pytest
from helpers.counting import counting_experiment
from helpers.report_pages import QUICK, search, verdicts
from scipy.stats import chi2

import bernhf
from bernhf.reporting.sections import attempt
from bernhf.studies.budget import default_budget

POI_STUDIES = ("interval", "scan", "limit", "significance", "ranking")


def ran(report):
    return [key for key, section in report.sections.items() if section.result is not None]


def test_results_are_at_the_used_order_and_say_so():
    report = bernhf.report(search(order=0), **QUICK)
    assert report.summary.notes[1:] == [
        "Results are for order 4: the selected order 1 and a margin. The workspace states order 0."
    ]
    limit = report.sections["limit"].result.observed
    assert limit == pytest.approx(bernhf.limit(search(order=4), backend="pyhf").observed, rel=1e-3)
    assert limit != pytest.approx(bernhf.limit(search(order=0)).observed, rel=1e-3)
    assert ran(report)[:7] == ["selection", "fit", *POI_STUDIES]
    assert bernhf.digest(search(order=0)) in report.sections["provenance"].result.digests.values()


@pytest.mark.parametrize(
    ("how", "size"), [({"keep_order": True}, 4), ({"plan": {"reviewed": 2}}, 3)]
)
def test_the_fit_is_of_the_model_that_the_review_judges(how, size):
    report = bernhf.report(search(order=3), **how, **QUICK)
    assert len(report.sections["fit"].result.names) == size + 1
    assert report.sections["spurious"].result.reviewed == f"order {size - 1}"
    assert f"order {size - 1}" in report.summary.notes[0]


def test_headlines_quote_the_sections():
    report = bernhf.report(search(), cl=0.9, skip="review", **QUICK)
    quoted = report.summary.headlines["Observed upper limit on mu, at 90% CL"]
    assert float(quoted) == pytest.approx(bernhf.limit(search(4), cl=0.9).observed, rel=5e-3)
    assert report.summary.left_out == {
        "Envelope, Spurious signal, Bias, Coverage, Signal absorption": "skipped on request"
    }


def without_polynomial(**how):
    workspace = search(**how)
    workspace["channels"][0]["samples"][0]["modifiers"] = []
    return workspace


def test_a_bad_fit_fails():
    report = bernhf.report(without_polynomial())
    goodness = report.sections["fit"].result.goodness_of_fit
    assert chi2.sf(goodness.deviance, 11) < 1e-6
    assert verdicts(report)["Goodness of fit"] == "fail"
    assert verdicts(report)["Order selection"] == "not tested"
    assert len(report.failures) == 1
    assert "limit" in ran(report)


@pytest.mark.parametrize("make", [search, without_polynomial])
def test_low_counts_do_not_rest_on_chi_square(make):
    workspace, how = make(level=2, slope=0), {"skip": ("review", *POI_STUDIES), "max_order": 1}
    report = bernhf.report(workspace, **how)
    assert report.sections["fit"].result.goodness_of_fit.method in ("moments", "toys")
    assert verdicts(report)["Goodness of fit"] == "pass"
    assert verdicts(bernhf.report(workspace, max_toys=0, **how))["Goodness of fit"] == "undecided"


@pytest.mark.parametrize("toys", [None, 0])
def test_results_at_low_counts_are_those_of_the_verbs(toys):
    workspace = counting_experiment(1, 0.5, 0)
    found = bernhf.report(workspace, skip="review", toys=toys).sections["limit"].result
    assert (found.method == "asymptotic") == (toys == 0)
    assert found.observed == bernhf.limit(workspace, toys=toys).observed


def test_without_a_poi_the_coefficients_get_intervals(examples):
    report = bernhf.report(bernhf.load(examples / "note_example.json"))
    assert list(report.sections["interval"].result.parameters) == [f"shape[{k}]" for k in range(6)]
    assert "no POI" in report.sections["limit"].left_out
    assert not report.failures


def test_a_background_only_workspace_asks_for_the_signal():
    workspace = search()
    del workspace["channels"][0]["samples"][1]
    report = bernhf.report(workspace, **QUICK)
    for key in (*POI_STUDIES, "bias"):
        assert report.sections[key].left_out
    assert "signal patch is missing" in report.sections["limit"].left_out
    assert ran(report) == ["selection", "fit", "yields", "model", "provenance"]


@pytest.mark.parametrize("name", ["unbinned_peak", "transfer_factor"])
def test_unbinned_and_two_axes(examples, name):
    workspace = bernhf.load(examples / f"{name}.json")
    report = bernhf.report(workspace, skip="review", max_toys=0, max_order=3)
    assert set(POI_STUDIES) < set(ran(report))
    assert not report.failures


def test_a_large_model_gets_a_smaller_budget_that_can_be_raised():
    workspace = search(bins=2_600, level=30)
    assert default_budget(bernhf.Model(workspace)) == (100, 500)
    assert default_budget(bernhf.Model(search())) == (2500, 10_000)
    skip = ("envelope", "spurious", "absorption", "coverage", "yields", *POI_STUDIES)
    report = bernhf.report(workspace, skip=skip, max_order=2)
    assert report.sections["bias"].result.toys == 100
    assert (
        bernhf.report(workspace, skip=skip, max_order=2, toys=2).sections["bias"].result.toys == 2
    )


def test_the_plan_sets_toys_and_seed_unless_the_call_does():
    plan = {"toys": 7, "seed": 5, "skip": ["coverage"], "selection": {"max_order": 2}}
    bias = bernhf.report(search(), plan, skip=POI_STUDIES).sections["bias"].result
    assert (bias.toys, bias.seed) == (7, 5)
    bias = bernhf.report(search(), plan, skip=POI_STUDIES, toys=4, seed=0).sections["bias"].result
    assert (bias.toys, bias.seed) == (4, 0)


def test_no_selection_leaves_the_workspace_order():
    report = bernhf.report(search(order=2), toys=0, max_order=0)
    assert verdicts(report)["Order selection"] == "fail"
    assert "own order 2" in report.summary.notes[1]
    assert "limit" in ran(report)


def test_an_unmeasurable_poi_fails_and_is_never_quoted(cases):
    report = bernhf.report(bernhf.load(cases / "bernstein_redundant_norm.json"), keep_order=True)
    assert verdicts(report)["Fit"] == "fail"
    assert not report.summary.headlines
    assert report.sections["limit"].left_out == "the fit is not valid"


def test_a_poi_on_its_bound_is_ranked_on_asimov_data():
    workspace = search(order=1)
    workspace["observations"][0]["data"][5:7] = [350, 350]
    report = bernhf.report(workspace, skip="review", keep_order=True, max_toys=0)
    assert "cut short by a bound" in report.summary.headlines["Observed mu, at 68% CL"]
    assert "ranking" not in report.sections
    assert report.sections["expected_ranking"].result.impacts[0].postfit_up > 0.01


def test_a_study_without_a_result_costs_no_other():
    workspace = without_polynomial(slope=0)
    signal = workspace["channels"][0]["samples"][1]
    shifts = {
        "hi_data": [21 * s for s in signal["data"]],
        "lo_data": [-19 * s for s in signal["data"]],
    }
    signal["modifiers"].append({"name": "unknown", "type": "histosys", "data": shifts})
    report = bernhf.report(workspace, max_toys=0, skip=["ranking", "scan"])
    assert report.sections["limit"].error
    assert verdicts(report)["Upper limit"] == "fail"
    assert {"fit", "interval", "yields"} < set(ran(report))


def test_an_unforeseen_error_is_kept_to_its_section():
    section = attempt("key", "Title", lambda: np.linalg.inv(np.zeros((2, 2))))
    assert "Singular matrix" in section.failures[0]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"skip": "limits"}, "Did you mean 'limit'"),
        ({"cl": 95}, "cl"),
        ({"rule": "best"}, "rule"),
        ({"toys": -1}, "toys"),
        ({"fixed": {"mew": 1}}, "mew"),
        ({"jobs": 0}, "jobs"),
        ({"measurement": "other"}, "other"),
        ({"data": [1] * 12}, "digest"),
        ({"plan": {"toy": 3}}, "toy"),
        ({"plan": {"selection": {"modifier": "shap"}}}, "shap"),
    ],
)
def test_bad_options_are_refused(how, message):
    with pytest.raises(bernhf.InputError, match=message):
        bernhf.report(search(), **how)


def test_the_first_note_names_the_model_and_the_signals_mass(examples):
    def first_note(name, **how):
        workspace = bernhf.load(examples / f"{name}.json")
        page = bernhf.report(workspace, skip=["review", *POI_STUDIES], max_toys=0, **how)
        return page.summary.notes[0]

    note = first_note("peak_search")
    assert "continuum (template) times a polynomial of order 5" in note
    assert "a gaussian at m = 125 GeV." in note
    assert "= 3.1 GeV." in first_note("unbinned_peak", fixed={"mean": 3.1})
    assert "where the fit puts it" in first_note("unbinned_peak")
    assert "a template that peaks at" in first_note("multi_channel")
