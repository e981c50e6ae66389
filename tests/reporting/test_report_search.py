"""A report that leads with a search."""

import pytest

import bernhf

PEAK, SCAN = "workspaces/peak_search.json", "mean=112:140:8"
QUICK = {"skip": ["review", "ranking", "scan", "yields"], "toys": 0, "keep_order": True}


@pytest.mark.slow
def test_the_search_leads_the_page_and_the_rest_is_at_its_largest_excess():
    workspace = bernhf.load(PEAK)
    page = bernhf.report(workspace, scan=SCAN, label="Demo, 13 TeV", theory=1.0, **QUICK)
    found = bernhf.search(workspace, SCAN, toys=0)
    assert page.sections["search"].result == found
    assert page.sections["significance"].result.z == pytest.approx(found.best.z, abs=1e-4)
    assert page.sections["limit"].result.observed == pytest.approx(found.best.observed, rel=1e-3)
    assert any(found.best.name in note for note in page.summary.notes)
    top = page.html.split('<section id="summary">')[0]
    assert f"global z = {found.global_.z:.2f}" in top
    assert (top.count("<img"), top.count("<tr>")) == (2, (1 + 8) + (1 + 2))
    assert "could not be drawn" not in page.html
    assert f"--scan {SCAN}" in page.sections["provenance"].result.command


def test_a_blinded_report_has_the_expected_search():
    page = bernhf.report(bernhf.load(PEAK).with_mask("spectrum", (120, 132)), scan=SCAN, **QUICK)
    assert page.sections["search"].result.asimov
    assert "Largest excess" not in page.summary.headlines
    assert not page.sections["search"].failures


def test_a_patchset_brings_the_signal():
    workspace = bernhf.load(PEAK)
    background = bernhf.prune(workspace, samples="signal", background_only=True)
    patchset = bernhf.PatchSet.create(background, {"p": (125, workspace)}, "m")
    page = bernhf.report(background, patchset=patchset, **QUICK | {"keep_order": False})
    assert page.sections["search"].result.best.z == pytest.approx(
        page.sections["significance"].result.z, abs=1e-4
    )
    assert "Observed upper limit on mu, at 95% CL" in page.summary.headlines
    with pytest.raises(bernhf.InputError, match="digest"):
        bernhf.report(workspace, patchset=patchset, **QUICK)
