"""`verify` misses whatever has been removed from a record, though its digest is renewed."""

import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from helpers.bundle_edits import edit, read

import bernhf
from bernhf.publishing import contents
from bernhf.publishing.comparison import Comparison

HERE = Path(__file__).parent
RELEASED = sorted(path.name for path in HERE.glob("bundle_format_1*"))


def places(document, path=()):
    """Yield the path of every key and of every entry of a list."""
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(len(document)):
            yield (*path, key)
            yield from places(document[key], (*path, key))


def without(record, *paths):
    record = json.loads(json.dumps(record))
    for path in paths:
        del reduce(getitem, path[:-1], record)[path[-1]]
    return record


def rewrite(folder, record):
    bernhf.save(record | {"digest": contents.record_digest(record)}, folder / "record.json")


@pytest.fixture(scope="module")
def original(examples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    plan = {"toys": 20, "selection": {"max_order": 2, "toys": 0}, "skip": ["bias", "coverage"]}
    workspace = bernhf.load(examples / "peak_search.json")
    bernhf.publish(workspace, folder, scan="mean=120:130:2", plan=plan, toys=0, max_order=2)
    return folder


@pytest.fixture
def bundle(original, tmp_path):
    return shutil.copytree(original, tmp_path / "bundle")


@pytest.mark.slow
def test_every_place_in_the_results_is_missed(bundle):
    record = read(bundle / "record.json")
    assert bernhf.verify(bundle).verified
    # The record stands for its replay, which takes a second. A list's first entry stands for all.
    paths = [p for p in places(record["results"]) if all(k == 0 or isinstance(k, str) for k in p)]
    assert len(paths) > 300
    for step, *rest in paths:
        whole = record["results"][step]
        cut = without(whole, rest) if rest else None
        assert Comparison(step, cut, whole, "results").differences, (step, rest)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        (None, ("results", "limit", "asymptotic")),
        (None, ("results", "search", "points", 1)),
        (None, ("results", "review")),
        (None, ("settings", "search_patchset")),
        (None, ("notes", 0)),
        ("bundle_format_1", ("results", "selection", "ladder")),
        ("bundle_format_1", ("results", "grid", "results", "peak_1")),
        ("bundle_format_1", ("results", "fit", "parameters", "mu", "error")),
        ("bundle_format_1_bound_normsys", ("results", "significance", "z")),
        ("bundle_format_1_global_p_value", ("results", "limit")),
        ("bundle_format_1_global_p_value", ("results", "limit", "expected", 4)),
        ("bundle_format_1_global_p_value", ("results", "interval", "parameters", "mu")),
    ],
)
def test_a_removal_fails_even_where_a_method_is_superseded(original, tmp_path, name, path):
    folder = shutil.copytree(HERE / name if name else original, tmp_path / "bundle")
    rewrite(folder, without(read(folder / "record.json"), path))
    named = "/".join(key for key in path if isinstance(key, str))
    assert any(named in failure for failure in bernhf.verify(folder).failures)


@pytest.mark.parametrize(
    ("name", "setting", "step"),
    [(None, "scan", "search"), (None, "plan", "review"), (RELEASED[-1], "plan", "review")],
)
def test_edited_settings_do_not_hide_a_step(original, tmp_path, name, setting, step):
    folder = shutil.copytree(HERE / name if name else original, tmp_path / "bundle")
    record = without(read(folder / "record.json"), ("results", step))
    record["settings"][setting] = None
    record["failed"].pop(step, None)
    rewrite(folder, record)
    assert f"results/{step} has been removed" in "\n".join(bernhf.verify(folder).failures)


def test_a_record_cannot_pass_for_one_of_format_1(bundle):
    edit(bundle, "record.json", ("format",), lambda _: 1)
    assert "and the README another" in "\n".join(bernhf.verify(bundle).failures)


@pytest.mark.slow
def test_a_file_cannot_leave_the_folder_and_the_record(bundle):
    (bundle / "hs3.json").unlink()
    rewrite(bundle, without(read(bundle / "record.json"), ("files", "hs3.json")))
    assert "hs3.json is not in the record" in bernhf.verify(bundle).failures[0]
