"""`grid`: its numbers, its files, and what it does when a point fails or a run is killed."""

import csv
import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import bernhf


@pytest.fixture
def files(background, points, tmp_path):
    bernhf.save(background, tmp_path / "ws.json")
    points.save(tmp_path / "points.json")
    return tmp_path / "ws.json", tmp_path / "points.json"


def test_all_of_1lbb_is_as_published(shared):
    folder = shared / "corpus" / "atlas-1lbb"
    result = bernhf.grid(
        bernhf.load(folder / "BkgOnly.json.gz"), folder / "patchset.json.gz", toys=0
    )
    found = result.to_dict()["results"]
    published = json.loads((folder / "published-cls.json").read_text())
    assert len(found) == len(published) == 125
    for name, point in published.items():
        for key in ("CLs_obs", "CLs_exp"):
            assert found[name][key] == pytest.approx(point[key], abs=1e-3), name


def test_all_of_3l_rjr_is_valid(shared):
    folder = shared / "corpus" / "atlas-3l-rjr"
    result = bernhf.grid(bernhf.load(folder / "BkgOnly.json.gz"), folder / "patchset.json.gz")
    assert (len(result.results), result.failures) == (64, ())
    for point in result.results.values():
        assert 0 < point.observed <= 1
        assert (np.diff([0, *point.expected, 1]) >= 0).all()


def test_a_stale_digest_is_refused_unless_overridden(cli, shared):
    pair = [shared / "corpus/stale-digest" / f"{name}.json.gz" for name in ("BkgOnly", "patchset")]
    name = next(iter(bernhf.load_patchset(pair[1]))).name
    assert cli("grid", *pair, "--name", name).exit_code == 2
    done = cli("grid", *pair, "--name", name, "--ignore-digest", "--json")
    assert list(json.loads(done.stdout)["results"]) == [name]


def test_json_and_csv_hold_each_points_own_result(cli, files, background, points, tmp_path):
    patched = points.apply(background, "peak_2")
    printed = json.loads(cli("grid", *files, "--json", "--test-poi", 2).stdout)
    assert printed["labels"] == ["bin", "mass"]
    assert printed["results"]["peak_2"]["values"] == [2, 21]
    assert printed["results"]["peak_2"]["CLs_exp"] == pytest.approx(bernhf.cls(patched, 2).CLs_exp)
    assert cli("grid", *files, "--limits", "--cl", 0.9, "-o", tmp_path / "out.csv").exit_code == 0
    _, row, _ = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    limit = bernhf.limit(patched, cl=0.9)
    assert float(row["observed"]) == pytest.approx(limit.observed)
    assert float(row["expected_plus2"]) == pytest.approx(limit.expected[4])
    assert not list(tmp_path.glob("*.resume"))


def test_processes_give_the_same_result(background, points):
    assert bernhf.grid(background, points, jobs=2) == bernhf.grid(background, points)


def test_a_cluster_gives_the_same_result(background, points):
    distributed = pytest.importorskip("distributed")
    how = {"n_workers": 1, "processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(protocol="tcp", **how) as cluster:
        found = bernhf.grid(background, points, scheduler=cluster.scheduler_address)
    assert found == bernhf.grid(background, points)


def test_failed_points_are_reported_and_the_others_finish(cli, files, points, signal, tmp_path):
    document = points.to_dict()
    document["patches"][0]["patch"][0]["path"] = "/channels/7/samples/0"
    document["patches"][0]["metadata"]["values"][1] = "=1+1"
    document["patches"][1]["patch"] = signal(2, size=0.0)
    bernhf.save(document, files[1])
    done = cli("grid", *files, "--json", "-o", tmp_path / "out.csv")
    found = json.loads(done.stdout)["results"]
    assert done.exit_code == 1
    assert [point["CLs_obs"] is None for point in found.values()] == [True, True, False]
    assert "point peak_1" in done.stderr
    assert "point peak_2: mu cannot be measured" in done.stderr
    assert ",'=1+1," in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize(
    "option", [("--name", "peak_9"), ("--measurement", "x"), ("--fix", "x=1"), ("--test-stat", "t")]
)
def test_a_bad_option_is_bad_input_and_leaves_no_file(cli, files, tmp_path, option):
    assert cli("grid", *files, *option, "-o", tmp_path / "out.json").exit_code == 2
    assert not list(tmp_path.glob("out*"))


@pytest.mark.slow
def test_a_killed_run_resumes_only_with_its_own_inputs(background, signal, tmp_path):
    peaks = {f"p{i}": (i, signal(i / 20)) for i in range(100)}
    many = bernhf.PatchSet.create(background, peaks, "position")
    bernhf.save(background, tmp_path / "ws.json")
    many.save(tmp_path / "points.json")
    out, journal = tmp_path / "out.json", tmp_path / "out.json.resume"
    command = [sys.executable, "-m", "bernhf", "grid", "ws.json", "points.json", "-o", out]
    with subprocess.Popen(command, cwd=tmp_path) as run:
        while run.poll() is None and not (journal.exists() and journal.read_text().count("\n") > 3):
            time.sleep(0.001)
        run.kill()
    with journal.open("a") as stream:
        stream.write('\n["a line cut sh')
    kept = shutil.copy(journal, tmp_path / "kept")

    def again(workspace=background, patchset=many, **options):
        shutil.copy(kept, journal)
        names = ["p0", "p1", "p2", "p99"]
        return bernhf.grid(
            workspace, patchset, points=names, output=out, ignore_digest=True, **options
        )

    resumed = again()
    assert resumed.resumed == 3
    assert resumed == bernhf.grid(background, many, points=list(resumed.results))
    assert json.loads(out.read_text()) == resumed.to_dict()
    assert not journal.exists()
    for other in ({"test_poi": 2.0}, {"limits": True}, {"fixed": {"xs": 1}}, {"asimov": True}):
        assert again(**other).resumed == 0
    assert again(background.with_order("shape", 2)).resumed == 0
    changed = many.to_dict()
    changed["patches"][1]["patch"] = signal(0.06)
    assert again(patchset=changed).resumed == 2
