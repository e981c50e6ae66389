"""The verbs that edit, and pyhf's own command line as their oracle."""

import json

import pytest
from click.testing import CliRunner
from pyhf.cli.cli import pyhf

import bernhf


@pytest.fixture
def folder(tmp_path, monkeypatch, stock):
    monkeypatch.chdir(tmp_path)
    bernhf.save(stock, "all.json")
    bernhf.save(stock.prune(channels="control"), "left.json")
    bernhf.save(stock.prune(channels=["sideband", "signal_region"]), "right.json")
    bernhf.save(stock.prune(samples="signal", background_only=True), "background.json")
    return tmp_path


@pytest.fixture
def run(cli, folder):
    def run_line(line, code=0, stdin=None):
        result = cli(*line.split(), stdin=stdin)
        assert result.exit_code == code, result.output
        return result

    return run_line


def by_pyhf(line):
    return CliRunner().invoke(pyhf, line.split(), catch_exceptions=False).stdout


@pytest.mark.parametrize(
    "line",
    [
        "prune all.json -c control -s fakes -m lumi -t histosys --measurement other",
        "rename all.json -c control a -c sideband b -s top t -m mu k --measurement fit f",
        "combine left.json right.json -j outer --no-merge-channels",
        "digest all.json -a md5 -a sha256 -j",
    ],
)
def test_pyhf_s_command_lines(run, line):
    assert json.loads(run(line).stdout) == json.loads(by_pyhf(line))


def test_digest_of_standard_input(run, folder):
    assert run("digest", stdin=(folder / "all.json").read_text()).stdout == by_pyhf(
        "digest all.json"
    )


def test_add_polynomial_diff_and_patch(run, stock):
    run(
        "add-polynomial all.json -s top -c control --order 2 --domain -1 2 --normalized -o new.json"
    )
    expected = stock.add_polynomial("shape", "top", 2, "control", domain=[(-1, 2)], normalized=True)
    assert bernhf.load("new.json") == expected
    run("diff all.json new.json -o change.json")
    for line in ("patch all.json change.json", "patch all.json -p change.json"):
        assert json.loads(run(line).stdout) == expected.to_dict()


def test_a_one_sided_join_says_what_it_drops(cli, folder):
    result = cli("combine", "all.json", "background.json", "--join", "left outer")
    assert "channel 'control'" in result.stderr
    assert json.loads(result.stdout) == bernhf.load("all.json").to_dict()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("prune all.json -s signal", "POI"),
        ("rename all.json -s top a -s top b", "renamed both"),
        ("combine all.json all.json", "in both"),
        ("add-polynomial all.json -s top --order two", "--order"),
        ("patch all.json", "at least one"),
        ("patch all.json left.json", "list of operations"),
        ("patchset inspect all.json", "not a patchset"),
    ],
)
def test_bad_input_writes_nothing(run, folder, line, cause):
    assert cause in run(f"{line} -o out.json", code=2).stderr
    assert not (folder / "out.json").exists()


def test_patchset_verbs(run):
    run("diff background.json all.json -o signal.json")
    points = "--point a -1,x all.json --point b 2.5,y signal.json"
    run(f"patchset create background.json --label m --label mode {points} -o set.json")
    listing = json.loads(run("patchset inspect set.json --json").stdout)
    assert listing["patches"] == {"a": [-1, "x"], "b": [2.5, "y"]}
    assert "2 patches" in run("patchset inspect set.json").stdout
    for line in (
        "patchset apply background.json set.json --name a",
        "patchset extract set.json --name b",
        "patchset extract set.json --name b --with-metadata",
    ):
        assert json.loads(run(line).stdout) == json.loads(by_pyhf(line))
    by_values = run("patchset apply background.json set.json --values 2.50,y").stdout
    assert json.loads(by_values) == bernhf.load("all.json").to_dict()
    run("patchset verify background.json set.json")
    run("patchset extract set.json", code=2)

    bernhf.save(bernhf.load("background.json").with_poi("lumi"), "stale.json")
    assert listing["digests"]["sha256"] in run("patchset verify stale.json set.json", code=1).stderr
    run("patchset apply stale.json set.json --name a", code=2)
    run("patchset apply stale.json set.json --name a --ignore-digest")
