"""Tables as LaTeX."""

import re
import shutil
import subprocess
from dataclasses import dataclass

import pytest
from helpers.report_pages import search
from hypothesis import given, strategies

import bernhf
from bernhf.reporting.latex import escape
from bernhf.results import Result, Table

AWKWARD = r"[a]*b_c^d~e#f$g%h&i{j}\input{k}<l>|m--n"


@dataclass(frozen=True, repr=False)
class Given(Result):
    own: list

    def tables(self):
        return self.own


def test_numbers_are_set_as_mathematics():
    table = Table("T", ["a", "+-"], [[-1.5e-7, 12], [None, True], [float("inf"), "x_1"]])
    lines = bernhf.to_latex(Given([table])).splitlines()
    assert r"a & $\pm$ \\" in lines
    assert r"$-1.5 \times 10^{-7}$ & $12$ \\" in lines
    assert r"-- & yes \\" in lines
    assert r"inf & x\_1 \\" in lines


def test_a_long_table_keeps_every_row():
    text = bernhf.to_latex(Given([Table("T", ["n"], [[n] for n in range(101)], ["The end."])]))
    assert re.findall(r"^\$(\d+)\$", text, re.MULTILINE) == list(map(str, range(101)))
    assert (text.count("(continued)"), text.count("The end.")) == (2, 1)


def test_failures_are_kept(cases):
    result = bernhf.fit(bernhf.load(cases / "bernstein_redundant_norm.json"))
    assert "Failed:} k cannot be measured" in bernhf.to_latex(result)


@given(strategies.text(strategies.sampled_from(AWKWARD + "\n\r\x00\"`'")))
def test_no_text_becomes_a_command(text):
    rest = re.sub(r"\\text[a-z]+\{\}|\\[#$%&_{}]|\{[][*]?\}", "", escape(text))
    assert not set(rest) & set("\\#$%&_{}^~[]*\n\r")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="there is no pdftotext on PATH")
def test_it_compiles_and_prints_names_as_they_are(tmp_path):
    letters = "".join(map(chr, [*range(0x400), *range(0x2010, 0x2030), 0x4E2D, 0x1F600]))
    tables = [
        Table(AWKWARD, [AWKWARD], [[AWKWARD], ["*"]], [AWKWARD]),
        Table("Letters", ["text"], [[letters[i : i + 20]] for i in range(0, len(letters), 20)]),
        *[Table("Many", ["n"], [[1]] * 40)] * 70,
        *bernhf.report(search(), toys=3, max_order=2).tables(),
    ]
    (tmp_path / "t.tex").write_text(bernhf.to_latex(Given(tables), document=True), "utf-8")
    how = {"cwd": tmp_path, "capture_output": True, "text": True, "errors": "replace"}
    run = subprocess.run(["pdflatex", "-interaction=nonstopmode", "t.tex"], check=False, **how)
    assert run.returncode == 0, run.stdout[-2000:]
    printed = subprocess.run(["pdftotext", "t.pdf", "-"], check=True, **how).stdout
    assert printed.replace(" ", "").count(AWKWARD) == 4
