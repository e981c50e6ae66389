"""A run that loses its workers, its scheduler or itself says so once, and keeps its points."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

import bernhf

POINTS = 40
#: A scheduler and its one worker, in a process of their own that can be killed.
CLUSTER = """
import sys
from distributed import LocalCluster
cluster = LocalCluster(
    n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1",
    dashboard_address=None, worker_dashboard_address=None,
)
print(cluster.scheduler_address, flush=True)
sys.stdin.read()
"""
#: The command line, with less patience for a cluster.
IMPATIENT = """
from bernhf.parallel import cluster
from bernhf.cli import main
cluster._CONNECT_SECONDS = 1
main()
"""


@contextmanager
def started(*words, **options):
    with subprocess.Popen([sys.executable, *map(str, words)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def cluster(tmp_path):
    """The process of a scheduler on loopback, and its address."""
    pytest.importorskip("distributed")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with started("-c", CLUSTER, cwd=tmp_path, **pipes) as process:
        yield process, process.stdout.readline().strip()


@pytest.fixture
def sweep(request, background, signal, tmp_path):
    """The words of a command that tests many points, and keeps them beside `out.json`."""
    peaks = {f"p{i}": (i, signal(5 * i / POINTS)) for i in range(POINTS)}
    bernhf.save(background, tmp_path / "ws.json")
    bernhf.PatchSet.create(background, peaks, "position").save(tmp_path / "points.json")
    words = [request.param, tmp_path / "ws.json"]
    if request.param == "search":
        words.append("--patchset")
    return [*words, tmp_path / "points.json", "--toys", 0, "-o", tmp_path / "out.json"]


def kept_points(folder):
    checkpoint = folder / "out.json.resume"
    return checkpoint.read_text().count("\n") if checkpoint.exists() else 0


def interrupted(words, under_way, interrupt):
    """Interrupt a command once it is under way. Return its exit code and its one message."""
    with started("-c", IMPATIENT, *words, stderr=subprocess.PIPE) as run:
        while not under_way():
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.005)
        process = psutil.Process(run.pid)
        children = process.children(recursive=True)
        interrupt(process)
        lines = run.communicate(timeout=60)[1].splitlines()
    alive = psutil.wait_procs(children, timeout=20)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    messages = [line for line in lines if not re.match(r"\[\d+ s\] ", line)]  # less the progress
    assert len(messages) == 1, "\n".join(messages)
    return run.returncode, messages[0]


def check_that_it_resumes(cli, sweep, folder):
    """Each kept point is marked, so that one computed again would show."""
    checkpoint = folder / "out.json.resume"
    kept = [json.loads(line) for line in checkpoint.read_text().splitlines()[1:]]
    assert 3 <= len(kept) < POINTS
    marked = [json.dumps([key, point | {"notes": ["kept"]}]) for key, point in kept]
    checkpoint.write_text("\n".join(marked))
    assert cli(*sweep).exit_code == 0
    result = json.loads((folder / "out.json").read_text())
    points = result["points"] if "points" in result else list(result["results"].values())
    assert len(points) == POINTS
    assert sum(point["notes"] == ["kept"] for point in points) == len(kept)
    assert not checkpoint.exists()


@pytest.mark.parametrize("sweep", ["grid"], indirect=True)
@pytest.mark.slow
def test_a_lost_scheduler_costs_no_finished_point(cli, sweep, cluster, tmp_path):
    scheduler, address = cluster
    code, message = interrupted(
        [*sweep, "--scheduler", address],
        under_way=lambda: kept_points(tmp_path) >= 3,
        interrupt=lambda _: scheduler.kill(),
    )
    assert (code, f"scheduler {address} was lost" in message) == (1, True)
    check_that_it_resumes(cli, sweep, tmp_path)


def kill_a_worker(process):
    max(process.children(), key=lambda child: child.cpu_times().user).kill()


@pytest.mark.parametrize(
    ("sweep", "interrupt", "exit_code", "words"),
    [
        ("search", kill_a_worker, 1, "process was killed"),
        ("grid", psutil.Process.terminate, 143, "terminated"),
    ],
    indirect=["sweep"],
)
@pytest.mark.slow
def test_a_signal_costs_no_finished_point(cli, sweep, tmp_path, interrupt, exit_code, words):
    code, message = interrupted([*sweep, "-j", 2], lambda: kept_points(tmp_path) >= 3, interrupt)
    assert (code, words in message) == (exit_code, True)
    check_that_it_resumes(cli, sweep, tmp_path)


@pytest.mark.parametrize("sweep", ["search"], indirect=True)
@pytest.mark.slow
def test_a_cluster_with_no_workers_costs_no_finished_point(cli, sweep, tmp_path):
    distributed = pytest.importorskip("distributed")
    interrupted(sweep, lambda: kept_points(tmp_path) >= 3, psutil.Process.terminate)
    with (
        pytest.importorskip("dask").config.set({"bernhf.worker-timeout": "0.5s"}),
        distributed.LocalCluster(n_workers=0, dashboard_address=None, host="127.0.0.1") as empty,
    ):
        done = cli(*sweep, "--scheduler", empty.scheduler_address)
    assert (done.exit_code, "has no workers" in done.stderr) == (1, True)
    check_that_it_resumes(cli, sweep, tmp_path)


@pytest.mark.slow
def test_a_scheduler_lost_before_the_global_toys_costs_no_point(cluster, examples, tmp_path):
    scheduler, address = cluster
    workspace, scan = bernhf.load(examples / "peak_search.json"), "mean=110:150:3"
    words = ["search", examples / "peak_search.json", "--scan", scan, "--toys", 10**7]
    code, message = interrupted(
        [*words, "-o", tmp_path / "out.json", "--scheduler", address],
        under_way=lambda: kept_points(tmp_path) >= 3,
        interrupt=lambda _: scheduler.kill(),
    )
    assert (code, f"scheduler {address}" in message) == (1, True)
    assert bernhf.search(workspace, scan, toys=100, output=tmp_path / "out.json").resumed == 3


@pytest.mark.slow
def test_interrupted_toys_go_on_to_the_same_result(cli, examples, tmp_path):
    words = ["toys", examples / "peak_search.json", "--toys", 40_000, "--no-errors"]
    output, checkpoint = tmp_path / "out.json", tmp_path / "out.json.resume"
    interrupted(
        [*words, "-o", output], lambda: kept_points(tmp_path) >= 3, psutil.Process.terminate
    )
    kept = checkpoint.read_bytes()[:-100]  # as if the last line had been cut short
    checkpoint.write_bytes(kept)
    assert "from an interrupted run" in cli(*words, "-o", output).stdout
    assert json.loads(output.read_text()) == json.loads(cli(*words, "--json").stdout)
    assert not checkpoint.exists()

    # Toys of another seed, or of other data, are not taken for these.
    workspace = bernhf.load(examples / "peak_search.json")
    same = {"model": workspace, "toys": 40_000, "errors": False, "output": output}
    for other in ({"seed": 1}, {"truth": {"mu": 3}}):
        checkpoint.write_bytes(kept)
        assert bernhf.toys(**same | other).resumed == 0
