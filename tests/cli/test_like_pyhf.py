"""The commands that pyhf has too, beside pyhf's own."""

import json

import pyhf
import pytest
from click.testing import CliRunner
from pyhf.cli import cli as pyhf_cli


@pytest.fixture(scope="module")
def text():
    model = pyhf.simplemodels.uncorrelated_background([18, 29], [500, 280], [14, 13])
    return json.dumps(pyhf.Workspace.build(model, [525, 316]))


def theirs(text, *words):
    return json.loads(CliRunner().invoke(pyhf_cli, words, text).stdout)


@pytest.mark.parametrize("flags", [["--value"], ["--json"], ["--value", "--json"]])
def test_fit_gives_pyhfs_keys_from_standard_input(cli, text, flags):
    wanted = theirs(text, "fit", "--value")
    found = json.loads(cli("fit", *flags, stdin=text).stdout)
    assert found["twice_nll"] == pytest.approx(wanted["twice_nll"], abs=1e-5)
    assert found["mle_parameters"].keys() == wanted["mle_parameters"].keys()
    for name, values in wanted["mle_parameters"].items():
        assert found["mle_parameters"][name] == pytest.approx(values, abs=2e-3)


def test_cls_reads_standard_input(cli, text):
    found, wanted = json.loads(cli("cls", "--json", stdin=text).stdout), theirs(text, "cls")
    for key, value in wanted.items():
        assert found[key] == pytest.approx(value, abs=1e-4)


def test_inspect_reads_standard_input(cli, text):
    assert "uncorr_bkguncrt" in cli("inspect", stdin=text).stdout


@pytest.mark.parametrize("verb", ["fit", "cls", "inspect"])
def test_empty_standard_input_is_named(cli, verb):
    run = cli(verb, stdin="")
    assert run.exit_code == 2
    assert "standard input" in run.stderr
