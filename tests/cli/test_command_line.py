"""The base of the command line, `validate` and `inspect`."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import typer
from helpers.small_workspace import changed, modifier, put, small_workspace

import bernhf
from bernhf.cli.options import parse_fixed
from bernhf.cli.output import emit
from bernhf.cli.verbs import VERBS
from bernhf.results import Result, Table


@pytest.fixture
def path(tmp_path):
    bernhf.save(small_workspace(), tmp_path / "ws.json")
    return tmp_path / "ws.json"


def test_help_and_version(cli):
    assert cli("--version").stdout == f"bernhf {bernhf.__version__}\n"
    listing = cli("--help").stdout
    assert all(verb in listing for verb in VERBS)
    misspelt = cli("valdate")
    assert (misspelt.exit_code, "Did you mean 'validate'?" in misspelt.stderr) == (2, True)


def test_validate_reads_standard_input(cli, path):
    done = cli("validate", "-", "--json", stdin=path.read_bytes())
    expected = {"valid": True, "channels": 4, "bins": 9, "parameters": 17, "notes": []}
    assert (done.exit_code, json.loads(done.stdout)) == (0, expected)


def test_bad_input_is_a_message_and_exit_code_2(cli, path, tmp_path):
    bernhf.save([put("/observations/1/data/0", -1)], tmp_path / "patch.json")
    done = cli("validate", path, "-p", tmp_path / "patch.json", "--json")
    assert done.exit_code == 2
    assert json.loads(done.stdout)["problems"][0]["place"] == "observation 'cr', bin 0"
    assert done.stderr.startswith("error: observation 'cr', bin 0: the count is negative")
    for unreadable in (tmp_path, tmp_path / "absent.json"):
        done = cli("inspect", unreadable)
        assert (done.exit_code, done.stdout, "cannot be read" in done.stderr) == (2, "", True)


def test_inspect_does_not_depend_on_masked_counts(cli, path, tmp_path):
    done = cli("inspect", path, "-o", tmp_path / "out.json")
    other = json.dumps(changed(put("/observations/0/data/1", 3)))
    assert cli("inspect", "-", stdin=other).stdout == done.stdout
    written = json.loads((tmp_path / "out.json").read_text())
    assert written == bernhf.inspect(json.loads(other)).to_dict()
    assert written["channels"][0] == {
        "name": "sr",
        "bins": 3,
        "masked": 1,
        "samples": 2,
        "observed": 142,
    }
    assert {"name": "stat", "type": "staterror", "size": 2} in written["parameters"]


def test_names_stay_text_and_are_never_folded(cli):
    name = "[red]" + "x" * 300 + "\x1b[2J"
    document = changed(put("/channels/1/samples/0/name", name))
    printed = cli("inspect", "-", stdin=json.dumps(document)).stdout
    assert "[red]" + "x" * 300 + "\\x1b[2J" in printed


def test_what_has_no_effect_or_looks_like_a_slip_is_noted():
    document = changed(
        put("/measurements/0/config/poi", "mu_"),
        put("/measurements/0/config/parameters/-", {"name": "ploy[0]", "fixed": True}),
        put("/channels/1/samples/0/modifiers/-", modifier("JES ", "normfactor")),
        put("/observations/-", {"name": "vr", "data": [1]}),
    )
    text = repr(bernhf.validate(document))
    for words in ("or 'mu' is meant", "ignored: 'ploy[0]'", "'JES ', 'jes'", "ignored: 'vr'"):
        assert words in text


@dataclass(frozen=True, repr=False)
class Doubtful(Result):
    value: float

    @property
    def failures(self):
        return ("it did not converge",)

    def tables(self):
        return [Table("Doubtful", ["value"], [[self.value]])]


def test_failures_go_to_standard_error_with_exit_code_1(capsys):
    with pytest.raises(typer.Exit) as caught:
        emit(Doubtful(float("nan")), as_json=True)
    assert caught.value.exit_code == 1
    assert capsys.readouterr() == ('{"value": null}\n', "failed: it did not converge\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_a_result_is_still_shown_if_its_file_cannot_be_written(cli, path):
    done = cli("inspect", path, "-o", "/dev/full")
    assert (done.exit_code, "Channels" in done.stdout) == (2, True)


def test_fix():
    assert parse_fixed(["mu=0", "tf[1,0] = -2e1", "a=b=1"]) == {"mu": 0, "tf[1,0]": -20, "a=b": 1}
    with pytest.raises(bernhf.InputError) as caught:
        parse_fixed(["mu", "=1", "mu=nan", "mu=one", "k=1", "k=2"])
    assert len(caught.value.problems) == 5


def test_a_command_loads_only_what_it_needs(path):
    script = f"""
import os, sys
from bernhf.cli import main
assert "numpy" not in sys.modules
sys.argv = ["bernhf", "validate", {str(path)!r}]
try:
    main()
finally:
    print(os.environ["OPENBLAS_NUM_THREADS"], *sys.modules, file=sys.stderr)
"""
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment, check=True
    )
    threads, *modules = done.stderr.split()
    assert threads == "1"
    assert not {"pyhf", "scipy", "matplotlib", "jsonschema", "bernhf.model"} & set(modules)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_is_quiet(path, options):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "bernhf", "inspect", path, *options]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
