"""Masked counts reach nothing that a report writes."""

import json

import pytest
from helpers.report_pages import Page, search

import bernhf


def masked(bins, count):
    workspace = search(order=1)
    workspace["channels"][0]["mask"] = [i in bins for i in range(12)]
    for i in bins:
        workspace["observations"][0]["data"][i] = count
    return workspace


@pytest.mark.slow
def test_nothing_depends_on_the_masked_counts():
    one, other = (
        bernhf.report(masked((5, 6), count), toys=5, max_order=1, skip="ranking")
        for count in (98765, 400)
    )
    assert one.html == other.html
    assert bernhf.to_latex(one) == bernhf.to_latex(other)
    assert json.dumps(one.to_dict(), allow_nan=False) == json.dumps(other.to_dict())
    assert bernhf.digest(masked((5, 6), 0)) in one.html
    page = Page(one.html)
    assert "Blinded: 2 of 12 bins" in page.text
    assert not any(b"Observed" in image for image in page.images)
    assert any(b"Asimov" in image for image in page.images)


def test_a_hidden_signal_has_expected_results_only():
    workspace = masked((5, 6), 98765)
    report = bernhf.report(workspace, skip="review", keep_order=True)
    assert all(line.startswith("Expected") for line in report.summary.headlines)
    assert "limit" not in report.sections
    assert report.sections["fit"].result.values["mu"] == 0
    limit = report.sections["expected_limit"]
    assert limit.result.expected == pytest.approx(bernhf.limit(workspace, asimov=True).expected)
    assert "observed" not in limit.tables()[0].columns


def test_a_mask_away_from_the_signal_has_both():
    report = bernhf.report(masked((0,), 98765), skip="review")
    assert report.sections["limit"].result is not None
    assert report.sections["expected_limit"].result is not None


def test_asimov_data_are_never_called_observed_or_tested_for_goodness():
    report = bernhf.report(search(order=1), asimov=True, skip="review")
    assert all(line.startswith("Expected") for line in report.summary.headlines)
    assert "Goodness of fit" not in [one.check for one in report.summary.verdicts]
