"""An output never replaces an input of another kind."""

import json
import shutil
import subprocess
import sys

import pytest

import bernhf


@pytest.fixture
def folder(examples, tmp_path, monkeypatch):
    shutil.copy(examples / "peak_search.json", tmp_path / "in.json")
    shutil.copy(examples / "spectrum.csv", tmp_path)
    (tmp_path / "patch.json").write_text("[]")
    (tmp_path / "link.json").symlink_to("in.json")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "fit in.json -o in.json",
        "fit in.json -o link.json",
        "limit in.json -p patch.json -o patch.json",
        "inspect in.json -o ./in.json",
        "compile in.json -o in.json",
        "search in.json --scan mean=125 -o in.json",
        "toys in.json --toys 10 --csv in.json",
        "diff in.json link.json -o in.json",
        "patch in.json patch.json -o patch.json",
        "select-order in.json -p patch.json --save-workspace patch.json",
        "build spectrum.csv -o spectrum.csv",
        "patchset inspect patch.json -o patch.json",
    ],
)
def test_an_input_is_not_replaced(cli, folder, command):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    run = cli(*command.split())
    assert (run.exit_code, "is an input" in run.stderr) == (2, True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_file_that_a_recipe_or_a_plan_names_is_not_replaced(cli, folder):
    (folder / "recipe.yaml").write_text("data: spectrum.csv\n")
    (folder / "plan.json").write_text('{"truths": [{"patch": "patch.json"}]}')
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for command in (
        "build --recipe recipe.yaml -o spectrum.csv",
        "review in.json --plan plan.json --save-plan patch.json",
    ):
        run = cli(*command.split())
        assert (run.exit_code, "is an input" in run.stderr) == (2, True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_standard_input_is_an_input_too(folder):
    before = (folder / "in.json").read_bytes()
    with (folder / "in.json").open() as stream:
        command = [sys.executable, "-m", "bernhf", "fit", "-o", "link.json"]
        run = subprocess.run(command, stdin=stream, capture_output=True, text=True)
    assert (run.returncode, (folder / "in.json").read_bytes()) == (2, before)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("toys missing.json --csv x -o x", "two outputs"),
        ("toys missing.json --csv - -o -", "two outputs"),
        ("review missing.json --save-workspace x -o ./x", "two outputs"),
        ("review missing.json --save-plan link.json -o in.json", "two outputs"),
        ("limit missing.json -o nowhere/limit.json", "folder does not exist"),
        ("search missing.json --plot nowhere/search.png", "folder does not exist"),
        ("build missing.csv -o nowhere/ws.json", "folder does not exist"),
        ("select-order missing.json --save-workspace .", "is a folder"),
    ],
)
def test_outputs_are_checked_before_anything_is_read(cli, folder, command, cause):
    run = cli(*command.split())
    assert (run.exit_code, cause in run.stderr) == (2, True)


def test_a_workspace_may_be_edited_in_place(cli, folder):
    assert cli("rename", "in.json", "-m", "mu", "r", "-o", "in.json").exit_code == 0
    assert cli("select-order", "in.json", "--save-workspace", "in.json").exit_code == 0
    assert bernhf.Model(json.loads((folder / "in.json").read_text())).poi == "r"
