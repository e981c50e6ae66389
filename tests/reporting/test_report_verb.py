"""`bernhf report`."""

import json
import re
import shlex

import pytest
from helpers.report_pages import Page, search

import bernhf

FEW = [word for s in ("review", "ranking", "scan", "limit") for word in ("--skip", s)]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bernhf.save(search(), "my search.json")
    return tmp_path


def test_a_spectrum_goes_to_a_report_in_two_commands(cli, shared, here):
    spectrum, peak = (
        shared / "spectra" / "atlas-diphoton.txt",
        "gaussian:mean=750,sigma=20,yield=10",
    )
    assert cli("build", spectrum, "--signal", peak, "-o", "diphoton.json").exit_code == 0
    slow = ["spurious", "bias", "coverage"]  # tests/reporting/test_page.py has those
    words = ["--max-toys", 200, *(word for study in slow for word in ("--skip", study))]
    run = cli("report", "diphoton.json", "-o", "r.html", *words, "--json")
    found, page = json.loads(run.stdout), Page((here / "r.html").read_text("utf-8"))
    assert run.exit_code == bool(found["failures"])
    verdicts = {one["check"]: one["verdict"] for one in found["summary"]["verdicts"]}
    assert verdicts["Fit"] == verdicts["Goodness of fit"] == "pass"
    assert found["sections"]["fit"]["result"]["goodness_of_fit"]["p_value"] > 0.1
    selection = bernhf.select_order(bernhf.load("diphoton.json"), max_toys=200)
    z = found["sections"]["significance"]["result"]["z"]
    assert z == pytest.approx(bernhf.significance(selection.workspace).z, abs=1e-3)
    assert 2.5 < bernhf.significance(selection.chosen.fit.model).z < 4  # the excess of 2015
    assert [key for key, one in found["sections"].items() if one["result"] is None] == slow
    assert "could not be drawn" not in page.text


@pytest.mark.slow
def test_the_quoted_command_writes_the_same_page(cli, here):
    bernhf.save([{"op": "replace", "path": "/observations/0/data/0", "value": 333}], "patch.json")
    bernhf.save({"seed": 4, "selection": {"max_order": 2}}, "plan.json")
    words = ["-p", "patch.json", "--plan", "plan.json", "--rule", "aic", "--fix", "mu=1", *FEW]
    run = cli("report", "my search.json", *words, "--title", "it's", "-o", "a.html", "--json")
    command = json.loads(run.stdout)["sections"]["provenance"]["result"]["command"]
    assert "--seed 4" in command
    assert cli(*shlex.split(command)[1:]).exit_code == run.exit_code == 0
    assert (here / "report.html").read_bytes() == (here / "a.html").read_bytes()


@pytest.mark.slow
def test_a_failed_check_gives_exit_1_after_the_files_are_written(cli, here):
    run = cli("report", "my search.json", "-o", "r.html", "--latex", "r.tex", "--keep-order", *FEW)
    assert run.exit_code == 1
    assert "failed: Goodness of fit" in run.stderr
    assert re.search(r"Checks: \d failed", Page((here / "r.html").read_text("utf-8")).text)
    assert "Goodness of fit & fail" in (here / "r.tex").read_text("utf-8")


@pytest.mark.parametrize(
    "words",
    [["-o", "my search.json"], ["-o", "absent/r.html"], ["-o", "r.html", "--latex", "r.html"]],
)
def test_bad_outputs_are_refused_and_nothing_is_written(cli, here, words):
    assert cli("report", "my search.json", *words).exit_code == 2
    assert [file.name for file in here.iterdir()] == ["my search.json"]
    assert bernhf.load("my search.json") == search()
