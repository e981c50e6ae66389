"""Bundles that earlier releases wrote verify, though methods and random streams have changed."""

import shutil
from pathlib import Path

import pytest
from helpers.bundle_edits import edit, read
from helpers.counting import counting_experiment

import bernhf
from bernhf.publishing.methods import METHODS

HERE = Path(__file__).parent
RELEASED = sorted(path.name.removeprefix("bundle_format_") for path in HERE.glob("bundle_format_*"))


@pytest.fixture
def released(tmp_path):
    return lambda name: shutil.copytree(HERE / f"bundle_format_{name}", tmp_path / name)


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_bundle_verifies(name):
    result = bernhf.verify(HERE / f"bundle_format_{name}")
    assert result.failures == ()
    compared = {check.name: check.compared for check in result.checks}
    assert compared["likelihood at the best fit"] == 1
    assert compared["results/fit"] > 5


def test_a_superseded_result_is_listed_with_both_numbers(cli):
    printed = cli("verify", HERE / "bundle_format_1_bound_normsys")
    assert (printed.exit_code, "is superseded" in printed.stdout) == (0, True)
    assert "results/significance/z is 8.38" in printed.stdout
    assert "but the replay gives 7.110" in printed.stdout


def test_an_excess_on_a_negative_background_is_superseded():
    checks = bernhf.verify(HERE / "bundle_format_2_negative_polynomial").checks
    lines = {check.name: str(check.superseded) for check in checks}
    assert "results/significance/z is 3.066" in lines["results/significance"]
    assert "gives inf" in lines["likelihood at the best fit"]


@pytest.mark.parametrize("name", ["1_bound_normsys", "1_global_p_value"])
@pytest.mark.parametrize("path", [("twice_nll",), ("parameters", "mu", "value")])
def test_no_newer_method_excuses_a_likelihood_that_is_not_the_recorded_one(released, name, path):
    folder = released(name)
    edit(folder, "record.json", ("results", "fit", *path), lambda value: value * 1.02)
    assert any("results/fit/twice_nll" in line for line in bernhf.verify(folder).failures)


@pytest.mark.parametrize(
    ("file", "path", "named"),
    [
        ("workspace.json", ("observations", 0, "data", 0), "twice_nll"),
        ("pyhf-workspace.json", ("channels", 0, "samples", 0, "data", 0), "pyhf's -2 ln L"),
        ("hs3.json", ("data", 0, "contents", 0), "hs3.json/"),
    ],
)
def test_no_newer_method_excuses_a_changed_likelihood_file(released, file, path, named):
    folder = released("2_toys")
    edit(folder, "record.json", ("settings", "toys"), lambda _: 0)  # for a quick replay
    edit(folder, file, path, lambda value: value + 1)
    assert any(named in line for line in bernhf.verify(folder).failures)


def test_a_changed_number_breaks_the_digest_of_an_old_bundle(released):
    folder = released("1_bound_normsys")
    edit(folder, "record.json", ("results", "limit", "observed"), lambda x: x * 1.01, forge=False)
    (failure,) = bernhf.verify(folder).failures
    assert failure.startswith("record.json has the digest")


@pytest.fixture
def new(tmp_path):
    bernhf.publish(counting_experiment(1, 0.5, 0), tmp_path / "new", toys=0)
    return tmp_path / "new"


def test_a_key_that_a_later_release_adds_is_no_difference(new):
    limit = read(new / "record.json")["results"]["limit"]
    del limit["test_stat"]
    edit(new, "record.json", ("results", "limit"), lambda _: limit)
    assert not bernhf.verify(new).verified
    edit(new, "record.json", ("versions", "bernhf"), lambda _: "0.2.9")
    assert bernhf.verify(new).verified
    edit(new, "record.json", ("results", "limit", "observed"), lambda value: value * 1.01)
    assert not bernhf.verify(new).verified


def test_a_record_names_its_methods_and_a_later_one_is_refused(new):
    record = read(new / "record.json")
    assert (record["format"], record["methods"]) == (3, dict(METHODS))
    assert record["results"].keys() <= METHODS.keys()
    edit(new, "record.json", ("methods", "limit"), lambda version: version + 1)
    with pytest.raises(bernhf.InputError, match=r"newer method .* limit"):
        bernhf.verify(new)


@pytest.mark.parametrize(("toys", "limit"), [(None, 3.0), (0, 2.03)])
def test_a_new_bundle_has_the_default_tests_and_replays_its_own(tmp_path, toys, limit):
    record = bernhf.publish(counting_experiment(1, 0.5, 0), tmp_path / "out", toys=toys).record
    recorded = record["results"]["limit"]
    assert recorded["observed"] == pytest.approx(limit, rel=0.1)
    assert (recorded["observed"] == recorded["asymptotic"]["observed"]) == (toys == 0)
    assert bernhf.verify(tmp_path / "out").verified
