"""`bernhf build`, and recipes."""

import json
import runpy
import shutil

import pytest

import bernhf
from bernhf.infer import fit

TABLE = "low,high,data,top,top_err,top_up,w,sig\n0,1,41,10,1,12,5,0\n1,2,7654,6,1,9,4,2\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "inputs").mkdir()
    (tmp_path / "inputs" / "t.csv").write_text(TABLE)
    monkeypatch.chdir(tmp_path / "inputs")
    return tmp_path


def test_options_and_a_recipe_elsewhere_give_one_workspace(cli, folder, monkeypatch):
    words = """build t.csv:data --background top=t.csv:top --background w=2*t.csv:w
    --background w=t.csv:w --up top:jes=t.csv:top_up --down top:jes=0.5*t.csv:top --float w
    --up w:k=1.2 --down w:k=0.9 --signal t.csv:sig --polynomial top --order 1 --unit GeV"""
    from_options = json.loads(cli(*words.split()).stdout)
    (folder / "inputs" / "recipe.yaml").write_text("""
        data: t.csv:data
        signal: t.csv:sig
        polynomial: top
        order: 4
        unit: GeV
        backgrounds:
          top:
            source: t.csv:top
            variations: {jes: {up: "t.csv:top_up", down: {source: "t.csv:top", scale: 5e-1}}}
          w: {source: 3*t.csv:w, normfactor: norm_w, variations: {k: {up: 1.2, down: 0.9}}}
    """)
    monkeypatch.chdir(folder)
    assert (
        cli("build", "--recipe", "inputs/recipe.yaml", "--order", 1, "-o", "w.json").exit_code == 0
    )
    assert bernhf.load("w.json").to_dict() == from_options
    top, w, _ = from_options["channels"][0]["samples"]
    assert [m["type"] for m in top["modifiers"]] == ["bernstein", "histosys", "staterror"]
    assert w["data"] == [15, 12]


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_the_summary_holds_no_masked_count(cli, folder, form):
    words = "build t.csv:data --background top=t.csv:top --mask 1:2 -o w.json"
    shown = cli(*words.split(), *form).stdout
    assert ("41" in shown, "7654" in shown, "7695" in shown) == (True, False, False)
    assert bernhf.load("w.json")["observations"][0]["data"] == [41, 7654]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "no data"),
        ("t.csv:data --background t.csv:top", "NAME=SOURCE"),
        ("t.csv:data --background top=t.csv:top --up top:a=1.1", "'up' and 'down'"),
        ("t.csv:data --background top=t.csv:top --float tp", "Did you mean 'top'"),
        ("t.csv:data --recipe r.yaml", "both a recipe and data"),
        ("--recipe r.yaml", "cannot be read"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, folder, words, message):
    result = cli("build", *words.split(), "-o", folder / "w.json")
    assert (result.exit_code, (folder / "w.json").exists()) == (2, False)
    assert message in result.stderr


def test_events_from_standard_input(cli):
    words = "build - --events --range 0:4 --bins 2 --background flat=uniform:yield=3"
    built = json.loads(cli(*words.split(), stdin="1\n3\n3.5\n9\n").stdout)
    assert built["observations"][0]["data"] == [1, 2]


def test_the_example_spectrum_is_what_its_script_writes(cli, examples, tmp_path):
    runpy.run_path(shutil.copy(examples / "generate_spectrum.py", tmp_path), run_name="__main__")
    assert (tmp_path / "spectrum.csv").read_text() == (examples / "spectrum.csv").read_text()
    (axis,) = json.loads(cli("build", examples / "spectrum.csv").stdout)["channels"][0]["axes"]
    assert axis == {"name": "mass", "unit": "GeV", "edges": list(range(100, 192, 2))}


def test_the_expected_counts_of_the_example_give_back_its_signal(examples):
    truth = runpy.run_path(examples / "generate_spectrum.py")
    signal = "gaussian:mean={MASS},sigma={WIDTH},yield={SIGNAL}".format(**truth)
    built = bernhf.build(
        (truth["expected_counts"](), truth["EDGES"]), signal=signal, fractional=True
    )
    result = fit(bernhf.Model(built))
    assert abs(result.values["mu"] - 1) < 0.1 * result.errors["mu"] < 0.03
