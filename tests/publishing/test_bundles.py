"""`publish` and `verify`."""

import json
import shutil
import subprocess
import sys
from functools import partial
from operator import mul
from pathlib import Path

import pytest
from helpers.bundle_edits import edit, read

import bernhf

RELEASED = Path(__file__).parent / "bundle_format_1"
MASK = [False] * 5 + [True]


def tree(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def originals(search, background, points, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    how = {"toys": 0, "max_order": 2}
    assert not bernhf.publish(search, folder / "search", **how).failures
    assert not bernhf.publish(background, folder / "grid", patchset=points, **how).failures
    return folder


@pytest.fixture
def bundle(originals, tmp_path):
    return Path(shutil.copytree(originals / "search", tmp_path / "search"))


@pytest.fixture
def gridded(originals, tmp_path):
    return Path(shutil.copytree(originals / "grid", tmp_path / "grid"))


@pytest.mark.slow
def test_the_readme_of_a_background_alone_has_a_command_that_works(gridded):
    readme, record = (gridded / "README.md").read_text(), read(gridded / "record.json")
    assert "Neither" not in readme
    (command,) = (line.strip() for line in readme.splitlines() if "pyhf fit" in line)
    last = read(gridded / "pyhf-workspace.json")["measurements"][-1]
    command = command.replace("NAME", last["name"])
    command = command.replace("pyhf fit", f"{Path(sys.executable).with_name('pyhf')} fit")
    printed = subprocess.run(command, shell=True, cwd=gridded, capture_output=True, check=True)
    minimum = record["results"]["fit"]["twice_nll"]
    assert json.loads(printed.stdout)["twice_nll"] == pytest.approx(minimum, abs=0.01)


def test_a_bundle_of_the_first_format_still_verifies():
    result = bernhf.verify(RELEASED)
    assert result.failures == ()
    compared = {check.name: check.compared for check in result.checks}
    assert compared["likelihood in pyhf"] == 12
    assert all(compared[f"results/{step}"] for step in ("selection", "fit", "limit", "grid"))


def test_pyhf_alone_reproduces_the_recorded_cls(bundle, pyhf_alone):
    results = read(bundle / "record.json")["results"]
    assert results["fit"]["parameters"]["mu"]["value"] < -0.1
    found = pyhf_alone("cls", bundle / "pyhf-workspace.json")
    for key in ("CLs_obs", "CLs_exp"):
        assert found[key] == pytest.approx(results["cls"][key], abs=2e-4)


@pytest.mark.slow
def test_pyhf_alone_applies_the_patchset(gridded, pyhf_alone):
    files = gridded / "pyhf-workspace.json", gridded / "pyhf-patchset.json"
    found = pyhf_alone("cls", stdin=pyhf_alone("patchset", "apply", *files, "--name", "peak_2"))
    recorded = read(gridded / "record.json")["results"]["grid"]["results"]["peak_2"]
    for key in ("CLs_obs", "CLs_exp"):
        assert found[key] == pytest.approx(recorded[key], abs=2e-4)


@pytest.mark.slow
def test_the_same_input_gives_the_same_bytes(cli, search, tmp_path):
    bernhf.save(search, tmp_path / "ws.json")
    how = ("--toys", 30, "--max-order", 1, "--seed", 5)
    assert cli("publish", tmp_path / "ws.json", "-o", tmp_path / "a", *how).exit_code == 0
    for _ in range(2):
        bernhf.publish(search, tmp_path / "b", toys=30, max_order=1, seed=5)
    assert tree(tmp_path / "a") == tree(tmp_path / "b")
    assert cli("verify", tmp_path / "a").exit_code == 0


def test_nothing_is_overwritten_or_left_behind(search, bundle, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    before = tree(tmp_path)
    for folder in (tmp_path, tmp_path / "notes.txt", bundle, tmp_path / "no" / "parent"):
        with pytest.raises(bernhf.InputError):
            bernhf.publish(search, folder, toys=0, max_order=1)
    with pytest.raises(bernhf.InputError, match="rule"):
        bernhf.publish(search, tmp_path / "new", rule="guardd")
    assert tree(tmp_path) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "search"]


@pytest.mark.slow
def test_no_byte_depends_on_a_masked_count(background, signal, tmp_path):
    for count in (79, 7919):
        counts = [281, 230, 171, 149, 108, count]
        hidden = background.with_mask("sr", MASK).with_observation("sr", counts)
        guard = {"op": "test", "path": "/observations/0/data", "value": counts}
        again = {"op": "replace", "path": "/observations/0/data", "value": [280, *counts[1:]]}
        patches = {"a": (1, [guard, *signal(1)]), "b": (2, [again, *signal(2)])}
        patchset = bernhf.PatchSet.create(hidden, patches, "bin")
        bernhf.publish(hidden, tmp_path / str(count), patchset=patchset, toys=0, max_order=1)
    assert tree(tmp_path / "79") == tree(tmp_path / "7919")
    assert bernhf.verify(tmp_path / "79").verified


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "remove", "path": "/channels/0/mask"},
        {"op": "copy", "from": "/observations/0/data/5", "path": "/metadata/count"},
    ],
)
def test_a_patch_that_would_reveal_masked_counts_is_refused(background, tmp_path, operation):
    hidden = background.with_mask("sr", MASK).with_metadata(title="blind")
    patchset = bernhf.PatchSet.create(hidden, {"a": (1, [operation])}, "bin")
    with pytest.raises(bernhf.InputError, match="would publish masked counts"):
        bernhf.publish(hidden, tmp_path / "out", patchset=patchset)


def test_a_hidden_signal_is_held_at_zero(search, tmp_path):
    hidden = search.with_mask("sr", [i == 2 for i in range(6)])
    record = bernhf.publish(hidden, tmp_path / "out", toys=0, max_order=1).record
    assert record["results"]["fit"]["parameters"]["mu"]["fixed"]
    assert "mask hides" in record["omitted"]["limit"]


def test_a_patchset_for_another_workspace_is_refused(background, points, tmp_path):
    other = background.with_order("shape", 0)
    with pytest.raises(bernhf.InputError, match="was made for"):
        bernhf.publish(other, tmp_path / "out", patchset=points)
    made = bernhf.publish(other, tmp_path / "out", patchset=points, ignore_digest=True, toys=0)
    assert "the rule and its margin give 2" in made.notes[0]
    assert bernhf.load_patchset(tmp_path / "out/patchset.json").check(other).matches


@pytest.mark.slow
def test_events_are_left_out_for_pyhf_or_marked(examples, pyhf_alone, tmp_path):
    workspace = bernhf.load(examples / "unbinned_peak.json")
    record = bernhf.publish(workspace, tmp_path / "exact", toys=0).record
    assert "unbinned events" in record["omitted"]["pyhf-workspace.json"]
    assert not (tmp_path / "exact/pyhf-workspace.json").exists()
    how = {"freeze_shapes": True, "bin_events": 40, "test_poi": 150, "toys": 0}
    record = bernhf.publish(workspace, tmp_path / "binned", **how).record
    assert "approximation" in (tmp_path / "binned/README.md").read_text()
    found = pyhf_alone("cls", "--test-poi", 150, tmp_path / "binned/pyhf-workspace.json")
    recorded = record["results"]["approximate_cls"]["CLs_obs"]
    assert found["CLs_obs"] == pytest.approx(recorded, abs=1e-3)
    assert all(bernhf.verify(tmp_path / name).verified for name in ("exact", "binned"))
    peak = ("channels", 0, "samples", 0, "data", 20)
    for factor, verified in ((1 + 1e-7, True), (1.01, False)):  # another machine's fit; an edit
        edit(tmp_path / "binned", "pyhf-workspace.json", peak, partial(mul, factor))
        assert bernhf.verify(tmp_path / "binned").verified == verified


@pytest.mark.slow
def test_a_review_is_recorded_with_its_files_and_replayed(cli, search, tmp_path):
    hidden = search.with_mask("sr", MASK)
    larger = [{"op": "replace", "path": "/channels/0/samples/0/data/2", "value": 15}]
    bernhf.save(hidden, tmp_path / "ws.json")
    bernhf.PatchSet.create(hidden, {"larger": (15, larger)}, "size").save(tmp_path / "points.json")
    selection = {"max_order": 1, "toys": 0}
    plan = {"toys": 20, "seed": 3, "signals": "points.json", "selection": selection}
    bernhf.save(plan, tmp_path / "plan.json")
    folder, how = tmp_path / "out", ("--max-order", 1, "--toys", 0)
    cli("publish", tmp_path / "ws.json", "-o", folder, "--plan", tmp_path / "plan.json", *how)
    review = read(folder / "record.json")["results"]["review"]
    assert review["criteria"] == bernhf.review(hidden, tmp_path / "plan.json").to_dict()["criteria"]
    assert bernhf.digest(hidden) not in (folder / "record.json").read_text()
    assert bernhf.verify(folder).verified
    edit(folder, "record.json", ("results", "review", "criteria", 2, "value"), lambda x: x + 0.01)
    (failure,) = bernhf.verify(folder).failures
    assert failure.startswith("results/review/criteria/bias/value")
    edit(folder, "record.json", ("settings", "plan", "signals"), lambda _: "../points.json")
    assert "names a file" in bernhf.verify(folder).failures[-1]


def test_a_failed_step_is_recorded_and_exits_1(cli, cases, tmp_path):
    done = cli(
        "publish", cases / "bernstein_redundant_norm.json", "-o", tmp_path / "b", "--toys", 0
    )
    assert done.exit_code == 1
    assert "cannot be measured" in read(tmp_path / "b/record.json")["failed"]["limit"][0]
    assert "these steps failed" in cli("verify", tmp_path / "b").stdout


@pytest.mark.parametrize(
    ("name", "path", "named"),
    [
        ("record.json", ("results", "cls", "CLs_exp", 0), "results/cls/CLs_exp/0"),
        ("record.json", ("results", "limit", "observed"), "results/limit/observed"),
        ("record.json", ("results", "fit", "twice_nll"), "results/fit/twice_nll"),
        ("record.json", ("results", "fit", "parameters", "mu", "value"), "parameters/mu/value"),
        ("record.json", ("results", "selection", "ladder", 1, "q"), "selection/ladder/1/q"),
        ("record.json", ("settings", "p_cut"), "results/selection/p_cut"),
        ("record.json", ("tolerances", "result"), "tolerances/result"),
        ("workspace.json", ("observations", 0, "data", 3), "observations/sr/data/3"),
        ("pyhf-workspace.json", ("channels", 0, "samples", 0, "data", 1), "signal/data/1"),
        ("pyhf-names.json", ("names", "stat[2]", 1), "names/stat[2]/1"),
    ],
)
def test_a_changed_number_is_named_though_the_digests_match(cli, bundle, name, path, named):
    edit(bundle, name, path, lambda number: number * 1.002)
    done = cli("verify", bundle)
    assert done.exit_code == 1
    assert named in done.stderr
    assert "has the digest" not in done.stderr


def test_changes_to_a_grid_are_named(gridded):
    assert bernhf.verify(gridded).verified
    edit(gridded, "patchset.json", ("patches", 2, "patch", 0, "value", "data", 3), lambda x: x + 1)
    failures = "\n".join(bernhf.verify(gridded).failures)
    assert "results/grid/results/peak_3/CLs_obs" in failures
    assert "pyhf-patchset.json/patches/2" in failures
    assert "peak_1" not in failures


def test_a_change_within_tolerance_breaks_only_the_digest(bundle):
    path = ("results", "cls", "CLs_obs")
    edit(bundle, "record.json", path, lambda number: number * (1 + 1e-7), forge=False)
    (failure,) = bernhf.verify(bundle).failures
    assert failure.startswith("record.json has the digest")


def test_line_ends_and_indentation_do_not_count(bundle):
    for name, content in tree(bundle).items():
        (bundle / name).write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    (bundle / "workspace.json").write_text(
        json.dumps(read(bundle / "workspace.json"), sort_keys=True)
    )
    assert bernhf.verify(bundle).verified


def test_nothing_outside_the_folder_is_read(cli, bundle, tmp_path):
    (bundle / "workspace.json").rename(tmp_path / "outside.json")
    (bundle / "workspace.json").symlink_to(tmp_path / "outside.json")
    assert "leads outside the bundle" in bernhf.verify(bundle).failures[0]
    edit(bundle, "record.json", ("files",), lambda files: {**files, "../outside.json": "0" * 64})
    assert cli("verify", bundle).exit_code == 2


def test_damaged_missing_and_unlisted_files_fail(cli, bundle, tmp_path):
    (bundle / "pyhf-workspace.json").write_text("{")
    (bundle / "README.md").unlink()
    (bundle / "patchset.json").write_text("{}")
    failures = "\n".join(bernhf.verify(bundle).failures)
    for words in ("not valid JSON", "README.md: is missing", "patchset.json is not in the record"):
        assert words in failures
    assert cli("verify", tmp_path).exit_code == 2
    edit(bundle, "record.json", ("format",), lambda _: 4)
    assert "Upgrade" in cli("verify", bundle).stderr
