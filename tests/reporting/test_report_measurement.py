"""What a report adds for a measurement: parts, channels, contours, totals and labels."""

import json
import shlex

import numpy as np
import pytest
from helpers.report_pages import Page

import bernhf
from bernhf.results import Label, Result, Table, with_errors

EDGES = np.linspace(100, 160, 31)
SKIP = ["review", "ranking", "scan", "limit", "significance"]
LABELS = {"mu_a": r"$\mu_\mathrm{ggH}$", "a": "<b>gg</b> & $H$"}


@pytest.fixture(scope="module")
def workspace():
    def signal(mean):
        source = f"gaussian:mean={mean},sigma=3,yield=200"
        return {"source": source, "variations": {"lumi_error": {"rate": 0.1}}}

    x = (EDGES[1:] + EDGES[:-1]) / 2
    mean = 300 + 50 * (np.exp(-((x - 120) ** 2) / 18) + np.exp(-((x - 140) ** 2) / 18))
    rng = np.random.default_rng(0)
    return bernhf.build(
        channels={name: {"data": (rng.poisson(mean), EDGES)} for name in ("barrel", "endcap")},
        signals={"a": signal(120), "b": signal(140)},
        shape="uniform",
        order=0,
        labels=LABELS,
    )


@pytest.fixture(scope="module")
def report(workspace):
    options = {
        "derived": {"ratio": "mu_a / mu_b"},
        "window": (114, 126),
        "merge": {"all": ["a", "b"]},
    }
    return bernhf.report(workspace, skip=SKIP, toys=0, keep_order=True, **options)


def test_the_numbers_are_those_of_the_verbs(workspace, report):
    direct = bernhf.interval(workspace, ["mu_a", "mu_b"], breakdown=True, per_channel=True, toys=0)
    intervals = report.sections["interval"].result.parameters
    assert list(intervals) == ["mu_a", "mu_b", "ratio"]
    for name, one in direct.parameters.items():
        assert intervals[name].breakdown.syst.plus == pytest.approx(one.breakdown.syst.plus, 1e-3)
    assert intervals["ratio"].breakdown.syst.plus < 0.01  # the luminosity cancels
    channels = report.sections["channels"].result
    assert channels.compatibility.q == pytest.approx(direct.compatibility.q, abs=1e-4)
    assert report.sections["contour"].result.parameters == ("mu_a", "mu_b")
    totals = report.sections["yields"].result.totals["barrel"]
    assert totals.prefit.samples["all"].value == pytest.approx(200 * 0.9545, rel=1e-3)
    assert "(stat)" in report.summary.headlines["Observed mu_b, in two parts"]


@pytest.mark.slow
def test_the_page_sets_labels_and_shows_the_totals(report):
    page = Page(report.html)
    assert "could not be drawn" not in page.text
    alternatives = {attributes["alt"] for tag, attributes in page.tags if tag == "img"}
    assert {LABELS["mu_a"], "Fit: Weighted sum", "Intervals: Intervals"} <= alternatives
    assert "Compatibility of the channels: By channel" in alternatives
    yields = report.html.partition('<section id="yields">')[2]
    assert yields.index("Yields after") < yields.index("<details>") < yields.index("barrel, post")


def test_a_control_region_alone_gives_no_comparison_of_channels(examples):
    report = bernhf.report(
        bernhf.load(examples / "transfer_factor.json"), skip=[*SKIP, "yields"], toys=0, max_order=2
    )
    assert not {"channels", "contour"} & report.sections.keys()


@pytest.mark.slow
def test_the_quoted_command_has_the_new_options(cli, workspace, report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bernhf.save(workspace, "workspace.json")
    words = shlex.split(report.sections["provenance"].result.command)[1:]
    run = cli(*words, "--skip", "contour", "--skip", "channels", "--rebin", 10, "--json")
    sections = json.loads(run.stdout)["sections"]
    for key in ("interval", "yields"):
        assert sections[key]["result"] == report.sections[key].result.to_dict()


@pytest.mark.parametrize(
    "options", [{"derived": {"r": "mu_c"}}, {"merge": {"x": ["c"]}}, {"window": (2, 1)}]
)
def test_bad_options_are_refused(workspace, options):
    with pytest.raises(bernhf.InputError):
        bernhf.report(workspace, skip=SKIP, toys=0, keep_order=True, **options)


class OneCell(Result):
    def __init__(self, cell):
        self.cell = cell

    def tables(self):
        return [Table("t", ["c"], [[self.cell]])]


@pytest.mark.parametrize(
    ("cell", "latex"),
    [
        (Label(r"50% $t\bar{t}$ & co"), r"50\% $t\bar{t}$ \& co"),
        (Label(r"$\input{x}$"), r"\$\textbackslash{}input\{x\}\$"),
        (Label("$^^5cinput$"), r"\$\textasciicircum{}\textasciicircum{}5cinput\$"),
        (Label("$}{$"), r"\$\}\{\$"),
        (r"$\mu$", r"\$\textbackslash{}mu\$"),
        (
            with_errors(1.09, 0.12, (0.03, 0.05), names=("stat", "syst")),
            r"$1.09 \pm 0.12\,\textrm{(stat)}\,{}^{+0.05}_{-0.03}\,\textrm{(syst)}$",
        ),
        (with_errors(2e-9, 3e-10), r"$(2.00 \pm 0.30) \times 10^{-9}$"),
    ],
)
def test_latex_sets_only_the_plain_mathematics_of_labels(cell, latex):
    assert f"\n{latex} \\\\\n" in bernhf.to_latex(OneCell(cell))
