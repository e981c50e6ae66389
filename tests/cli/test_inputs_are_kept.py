"""An output never replaces an input of another kind."""

import json
import shutil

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


def test_a_workspace_may_be_edited_in_place(cli, folder):
    assert cli("rename", "in.json", "-m", "mu", "r", "-o", "in.json").exit_code == 0
    assert cli("select-order", "in.json", "--save-workspace", "in.json").exit_code == 0
    assert bernhf.Model(json.loads((folder / "in.json").read_text())).poi == "r"
