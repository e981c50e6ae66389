"""What a bundle holds for others: pyhf's commands, the HS3 file and the HEPData submission."""

import gzip
import shlex
import sys
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
import yaml
from helpers.bundle_edits import edit, read
from hepdata_validator.full_submission_validator import (
    INDIVIDUAL_FILE_SIZE_LIMIT,
    FullSubmissionValidator,
)
from pyhf.contrib.utils import download

import bernhf
from bernhf.publishing import contents
from bernhf.publishing.hepdata import MAX_UPLOAD_BYTES, check_sizes

QUICK = {"toys": 0, "max_order": 1}


def submitted(workspace, folder, **how):
    """Publish, validate and verify. Return the record, and the submission's documents."""
    record = bernhf.publish(workspace, folder, hepdata=True, **QUICK | how).record
    validator = FullSubmissionValidator()
    assert validator.validate(directory=str(folder / "hepdata")), [
        message.message for messages in validator.get_messages().values() for message in messages
    ]
    checked = bernhf.verify(folder)
    assert checked.failures == ()
    assert {"hs3.json", "hepdata/"} <= {check.name for check in checked.checks if check.compared}
    return record, list(yaml.safe_load_all((folder / "hepdata/submission.yaml").read_text()))


def columns(path):
    variables = yaml.safe_load(path.read_text())["dependent_variables"]
    return {v["header"]["name"]: [row["value"] for row in v["values"]] for v in variables}


def rebuilt(cli, table, *options):
    out = table.parents[2] / "rebuilt.json"
    done = cli(
        "build", table, *(options or ("--background", f"b={table}")), "--order", 0, "-o", out
    )
    assert done.exit_code == 0, done.stderr
    return read(out)


@pytest.fixture(scope="module")
def peak(examples):
    return bernhf.load(examples / "peak_search.json")


@pytest.mark.slow
def test_a_search_and_its_review_are_tabulated(peak, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = {"selection": {"max_order": 2, "toys": 0}, "skip": ["bias", "coverage"]}
    record, (head, *tables) = submitted(peak, tmp_path / "b", scan="mean=120:130:3", plan=plan)
    names = ["Spectrum 1", "Fit 1", "Parameters", "Limit", "Search", "Largest excess", "Review"]
    assert [table["name"] for table in tables] == names
    types = {one["location"]: one.get("type") for one in head["additional_resources"]}
    assert (types["pyhf-likelihood.tar.gz"], types["hs3.json"]) == ("HistFactory", "HS3")
    assert all(types.values())
    results, folder = record["results"], tmp_path / "b/hepdata"
    limits = [point["observed"] for point in results["search"]["points"]]
    assert columns(folder / "search.yaml")["Observed limit"] == pytest.approx(limits)
    assert columns(folder / "limit.yaml")["Expected limit, -2 sigma"] == pytest.approx(
        results["limit"]["expected"][:1]
    )
    total = sum(peak["observations"][0]["data"])  # a free polynomial fits the total exactly
    assert sum(columns(folder / "fit_1.yaml")["Total"]) == pytest.approx(total)
    assert results["review"]["verdict"] in (tmp_path / "b/README.md").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


@pytest.mark.slow
def test_pyhf_downloads_the_likelihood_as_one_archive(background, points, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    submitted(background, tmp_path / "b", patchset=points)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "b/hepdata")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/pyhf-likelihood.tar.gz"
        download(url, tmp_path / "downloaded", force=True)
    for name in ("pyhf-workspace.json", "pyhf-patchset.json", "pyhf-names.json"):
        assert read(tmp_path / "downloaded" / name) == read(tmp_path / "b" / name)


def test_a_damaged_archive_is_a_difference(search, tmp_path):
    bernhf.publish(search, tmp_path, hepdata=True, **QUICK)
    (tmp_path / "hepdata/pyhf-likelihood.tar.gz").write_bytes(gzip.compress(b"no archive" * 99))
    assert "is no archive" in bernhf.verify(tmp_path).failures[0]


@pytest.mark.slow
def test_a_submission_over_hepdatas_limits_is_refused():
    noise = np.random.default_rng(0).bytes(MAX_UPLOAD_BYTES // 2 + 1)
    check_sizes({"hepdata/a.tar.gz": noise, "workspace.json": noise})
    with pytest.raises(bernhf.InputError, match="when zipped"):
        check_sizes({"hepdata/a.tar.gz": noise, "hepdata/b.json": noise})
    with pytest.raises(bernhf.InputError, match=r"fit_1\.yaml"):
        check_sizes({"hepdata/fit_1.yaml": bytes(INDIVIDUAL_FILE_SIZE_LIMIT + 1)})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["peak_search", "transfer_factor", "multi_channel"])
def test_build_reads_each_spectrum_back(cli, examples, tmp_path, name):
    workspace = bernhf.load(examples / f"{name}.json")
    submitted(workspace, tmp_path / "b")
    counts = {one["name"]: list(one["data"]) for one in workspace["observations"]}
    for number, channel in enumerate(workspace["channels"], 1):
        again = rebuilt(cli, tmp_path / f"b/hepdata/spectrum_{number}.yaml")
        assert again["observations"][0]["data"] == counts[channel["name"]]
        for old, new in zip(channel.get("axes", ()), again["channels"][0]["axes"], strict=False):
            assert new["edges"] == pytest.approx(old["edges"], rel=1e-14)


def test_weighted_data_keep_their_errors(cli, peak, tmp_path):
    counts = np.array(peak["observations"][0]["data"])
    variances = {"op": "add", "path": "/observations/0/variances", "value": (4.0 * counts).tolist()}
    submitted(peak.patch([variances]), tmp_path / "b")
    assert "Neither" not in (tmp_path / "b/README.md").read_text()
    again = rebuilt(cli, tmp_path / "b/hepdata/spectrum_1.yaml", "--shape", "uniform")
    assert again["observations"][0]["variances"] == pytest.approx(4 * counts)


@pytest.mark.slow
def test_events_are_counted_in_bins(cli, examples, tmp_path):
    workspace = bernhf.load(examples / "unbinned_peak.json")
    _, (head, *_) = submitted(workspace, tmp_path / "b")
    assert [one["location"] for one in head["additional_resources"]] == [
        "workspace.json",
        "hs3.json",
    ]
    again = rebuilt(cli, tmp_path / "b/hepdata/spectrum_1.yaml")
    edges = again["channels"][0]["axes"][0]["edges"]
    counts, _ = np.histogram(workspace["observations"][0]["events"], edges)
    assert again["observations"][0]["data"] == counts.tolist()


@pytest.mark.slow
def test_signal_points_are_tabulated(background, points, tmp_path):
    record, _ = submitted(background, tmp_path / "b", patchset=points, search_patchset=True)
    recorded = [point["CLs_obs"] for point in record["results"]["grid"]["results"].values()]
    found = columns(tmp_path / "b/hepdata/signal_points.yaml")["Observed CLs"]
    assert found == pytest.approx(recorded)
    assert "pyhf patchset apply" in (tmp_path / "b/README.md").read_text()


@pytest.mark.parametrize("name", ["peak_search", "unbinned_peak"])
def test_no_byte_depends_on_what_a_mask_hides(cli, examples, tmp_path, name):
    workspace = bernhf.load(examples / f"{name}.json")
    (axis,), (seen,) = workspace["channels"][0]["axes"], workspace["observations"]
    low, high = axis.get("range") or (axis["edges"][0], axis["edges"][-1])
    window = (low + 0.3 * (high - low), low + 0.6 * (high - low))
    if "events" in seen:
        more = {"op": "add", "path": "/observations/0/events/-", "value": sum(window) / 2}
    else:
        more = {"op": "replace", "path": "/observations/0/data/25", "value": 7919}
    masked = workspace.with_mask(seen["name"], window)
    first, _ = submitted(masked, tmp_path / "a")
    second = bernhf.publish(masked.patch([more]), tmp_path / "b", hepdata=True, **QUICK).record
    assert first["digest"] == second["digest"]
    assert "Neither" not in (tmp_path / "a/README.md").read_text()
    dashes = [value == "-" for value in columns(tmp_path / "a/hepdata/spectrum_1.yaml")["Data"]]
    assert any(dashes)
    mask = ("--shape", "uniform", "--mask", "{}:{}".format(*window))
    again = rebuilt(cli, tmp_path / "a/hepdata/spectrum_1.yaml", *mask)
    assert again["channels"][0]["mask"] == dashes


def test_changes_to_the_hs3_file_and_the_tables_are_named(search, tmp_path):
    record = bernhf.publish(search, tmp_path, hepdata=True, **QUICK).record
    table = yaml.safe_load((path := tmp_path / "hepdata/limit.yaml").read_text())
    table["dependent_variables"][0]["values"][0]["value"] *= 0.99
    path.write_text(yaml.safe_dump(table))
    digest = contents.file_digest(path.read_text())
    edit(tmp_path, "record.json", ("files", "hepdata/limit.yaml"), lambda _: digest)
    assert record["files"]["hepdata/limit.yaml"] != digest
    (failure,) = bernhf.verify(tmp_path).failures
    assert failure.startswith("hepdata/limit.yaml/0/dependent_variables/0")
    edit(tmp_path, "hs3.json", ("data", 0, "contents", 1), lambda count: count + 1)
    assert any("hs3.json/data" in failure for failure in bernhf.verify(tmp_path).failures)


def test_a_missing_extra_is_named_before_any_work(cli, examples, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "hepdata_lib", None)
    done = cli("publish", examples / "peak_search.json", "--hepdata", "-o", tmp_path / "b")
    assert (done.exit_code, ".[hepdata]" in done.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


def test_the_commands_of_the_readme_work_on_a_steep_spectrum(cli, shared, pyhf_alone, tmp_path):
    form = ("--shape", "dijet:sqrt_s=13000", "--signal", "gaussian:mean=2000,sigma=100,yield=100")
    cli("build", shared / "spectra/cms-dijet.csv", *form, "-o", path := tmp_path / "dijet.json")
    workspace, folder = bernhf.load(path).with_order("shape", 7), tmp_path / "b"
    results = bernhf.publish(workspace, folder, test_poi=60, **QUICK).record["results"]
    readme = (folder / "README.md").read_text().replace("NAME", "fit")
    commands = (shlex.split(line) for line in readme.splitlines() if line.startswith("    pyhf"))
    fit, cls = (pyhf_alone(*words[1:-1], folder / words[-1]) for words in commands)
    assert fit["twice_nll"] == pytest.approx(results["fit"]["twice_nll"], abs=0.01)
    assert cls["CLs_exp"] == pytest.approx(results["cls"]["CLs_exp"], rel=0.01)
    assert "cls --optimizer minuit" in readme
    assert bernhf.verify(folder).failures == ()


def test_a_command_that_does_not_work_is_not_recommended(cases, tmp_path):
    made = bernhf.publish(bernhf.load(cases / "negative_yield_region.json"), tmp_path, toys=0)
    assert "    pyhf fit" not in (tmp_path / "README.md").read_text()
    assert any("Neither of pyhf's optimisers gives results/fit" in note for note in made.notes)
