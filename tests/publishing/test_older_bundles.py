"""Bundles that release 0.1.0 wrote, with results that corrected methods have since changed."""

import shutil
from pathlib import Path

import pytest
from helpers.bundle_edits import edit, read
from helpers.counting import counting_experiment

import bernhf


@pytest.fixture
def released(tmp_path):
    def copy(name):
        return shutil.copytree(Path(__file__).parent / f"bundle_format_1_{name}", tmp_path / name)

    return copy


def superseded(result):
    return {
        line.split()[0]: (reason, line)
        for check in result.checks
        for reason, lines in check.superseded.items()
        for line in lines
    }


def test_a_result_that_a_default_bound_shaped_is_superseded(released, cli):
    folder = released("bound_normsys")
    result = bernhf.verify(folder)
    reason, line = superseded(result)["results/significance/z"]
    assert result.verified
    assert "default bounds" in reason
    assert "is 8.38" in line
    assert "gives 7.110" in line
    printed = cli("verify", folder)
    assert (printed.exit_code, "is superseded" in printed.stdout) == (0, True)


def test_a_local_significance_is_superseded(released):
    result = bernhf.verify(released("global_p_value"))
    assert result.verified
    assert "global" in superseded(result)["results/significance/z"][0]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("bound_normsys", ("significance", "z")),
        ("bound_normsys", ("limit", "observed")),
        ("global_p_value", ("significance", "z")),
        ("global_p_value", ("significance", "p0")),
        ("global_p_value", ("fit", "twice_nll")),
    ],
)
def test_a_correction_does_not_excuse_a_forgery(released, name, path):
    folder = released(name)
    edit(folder, "record.json", ("results", *path), lambda value: value * 1.01)
    assert any("/".join(path) in line for line in bernhf.verify(folder).failures)


def test_the_redefined_steps_of_a_review_are_superseded(released):
    folder = released("review")
    result = bernhf.verify(folder)
    assert result.verified
    assert "redefined" in superseded(result)["results/review/criteria/bias/value"][0]
    edit(folder, "record.json", ("results", "review", "absorption", "cl"), lambda _: 0.9)
    assert not bernhf.verify(folder).verified


def test_a_deleted_result_is_missed(released):
    folder = released("bound_normsys")
    rest = read(folder / "record.json")["results"]["limit"]
    del rest["observed"]
    edit(folder, "record.json", ("results", "limit"), lambda _: rest)
    assert any("limit/observed is nothing" in line for line in bernhf.verify(folder).failures)


@pytest.mark.parametrize(("toys", "limit"), [(None, 3.0), (0, 2.03)])
def test_a_new_bundle_has_the_default_tests_and_replays_its_own(tmp_path, toys, limit):
    record = bernhf.publish(counting_experiment(1, 0.5, 0), tmp_path / "out", toys=toys).record
    assert (record["format"], record["settings"]["margin"]) == (2, 3)
    found = record["results"]["limit"]
    assert found["observed"] == pytest.approx(limit, rel=0.1)
    assert (found["observed"] == found["asymptotic"]["observed"]) == (toys == 0)
    assert bernhf.verify(tmp_path / "out").verified


def test_the_joint_selection_of_three_categories_is_superseded(released):
    folder = released("categories")
    result = bernhf.verify(folder)
    assert result.verified
    assert any("one by one" in reason for reason, _ in superseded(result).values())
    edit(folder, "record.json", ("results", "fit", "twice_nll"), lambda value: value * 1.01)
    assert not bernhf.verify(folder).verified
