"""Files, the command line, and what plotting leaves behind."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import pytest

import bernhf
from bernhf import plot


@pytest.fixture(scope="module")
def scan(peak):
    return bernhf.scan(peak, points=5)


@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_bytes_depend_on_neither_the_time_nor_the_callers_settings(scan, kind, monkeypatch):
    figure = plot.scan(scan)
    first = plot.render(figure, kind)
    assert plot.render(figure, kind) == first
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "savefig.bbox": "tight"}):
        assert plot.render(plot.scan(scan), kind) == first


def test_it_leaves_no_state_and_shows_in_notebooks(scan):
    from matplotlib import pyplot

    before, open_before = matplotlib.rcParams.copy(), pyplot.get_fignums()
    assert plot.scan(scan)._repr_png_().startswith(b"\x89PNG")
    assert matplotlib.rcParams.copy() == before
    assert pyplot.get_fignums() == open_before


@pytest.mark.slow
def test_a_pdf_has_a_page_per_figure_and_braces_give_a_file_each(note, tmp_path):
    result = bernhf.yields(note)
    plot.save(result, tmp_path / "all.PDF")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "all.PDF").read_bytes())) == 2
    plot.save(result, tmp_path / "main.svg")
    plot.save(result, tmp_path / "{}.svg")
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["01-post-fit.svg", "02-pre-fit.svg", "all.PDF", "main.svg"]
    assert (tmp_path / "main.svg").read_bytes() == (tmp_path / names[0]).read_bytes()


def test_markup_in_a_name_stays_out_of_the_svg(scan):
    name = "--><script>x</script>"
    tree = ElementTree.fromstring(
        plot.render(plot.scan(type(scan)(name, 1, [0, 2], [1, 1])), "svg")
    )
    assert not [node for node in tree.iter() if "script" in node.tag]


def test_a_result_with_no_figure_leaves_the_file_alone(peak, tmp_path):
    (path := tmp_path / "old.png").write_bytes(b"old")
    assert plot.figures(bernhf.cls(peak)) == {}
    with pytest.raises(bernhf.ResultError, match="nothing to draw"):
        plot.save(bernhf.cls(peak), path)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("name", "cause"), [("a.jpg", ".pdf, .png or .svg"), ("no/a.png", "folder")]
)
def test_a_bad_file_name_is_refused_before_any_fit(cli, examples, tmp_path, name, cause):
    outcome = cli("fit", examples / "peak_search.json", "--plot", tmp_path / name)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert cause in " ".join(outcome.stderr.split())


@pytest.mark.parametrize(
    ("verb", "words"),
    [
        (["fit"], "Post-fit"),
        (["yields"], "Post-fit"),
        (["scan", "--points", 5], "Profile likelihood"),
        (["contour", "mu", "shape[0]", "--points", 8], "Joint coverage"),
        (["limit"], "Asymptotic"),
        (["ranking"], "Impact on mu"),
        (["toys", "--toys", 20, "--parameter", "mu"], "Toys / bin"),
        (["select-order", "--max-order", 2, "--toys", 20], "20 toys"),
    ],
)
def test_each_verb_writes_its_main_figure(cli, examples, tmp_path, verb, words):
    path = tmp_path / "figure.svg"
    assert cli(verb[0], examples / "peak_search.json", *verb[1:], "--plot", path).exit_code == 0
    assert f"<!-- {words} -->" in path.read_text()


@pytest.mark.slow
def test_it_needs_no_display_and_prints_nothing_else(examples, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "tkagg")
    monkeypatch.delenv("DISPLAY", raising=False)
    command = ["fit", examples / "note_example.json", "--plot", tmp_path / "fit.png"]
    done = subprocess.run(
        [sys.executable, "-m", "bernhf", *command], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "Warning" not in done.stderr
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
