"""Dask clusters on loopback, whose workers come and go: the same result, or one clear error."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from helpers.counting import counting_experiment

import bernhf
from bernhf.parallel import Workers

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
SECONDS = 60  # no test waits longer for anything


@pytest.fixture
def cluster():
    """A scheduler with no workers yet. Those that it is scaled to are threads of this process."""
    options = {"threads_per_worker": 1, "processes": False, "protocol": "tcp", "silence_logs": 50}
    with (
        dask.config.set({"bernhf.worker-timeout": f"{SECONDS}s"}),
        distributed.LocalCluster(n_workers=0, **options, **ON_LOOPBACK) as started,
    ):
        yield started


@pytest.fixture
def in_background():
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


@pytest.fixture(scope="module")
def workspace(examples):
    return bernhf.load(examples / "note_example.json")


def wait_until(condition):
    deadline = time.monotonic() + SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def process(code, *words, path=None):
    """Run Python. A `path` goes first on its search path."""
    folders = [str(folder) for folder in (path, os.environ.get("PYTHONPATH")) if folder]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, *words], env=environment, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


WORKER = """
import asyncio, sys
from distributed import Worker
async def main():
    async with Worker(sys.argv[1], nthreads=1, host="127.0.0.1", dashboard_address=None) as worker:
        await worker.finished()
asyncio.run(main())
"""
SCHEDULER = """
import asyncio
from distributed import Scheduler
async def main():
    async with Scheduler(host="127.0.0.1", port=0, dashboard_address=None) as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()
asyncio.run(main())
"""


def same_toys(one, other):
    return all(np.array_equal(one.values[name], other.values[name]) for name in one.values)


def test_a_late_first_worker_is_waited_for(cluster, in_background, workspace, capfd):
    run = in_background(bernhf.toys, workspace, 3000, scheduler=cluster.scheduler_address)
    said = []
    wait_until(
        lambda: said.append(capfd.readouterr().err) or "waiting for workers" in "".join(said)
    )
    assert not run.done()
    cluster.scale(1)
    assert same_toys(run.result(SECONDS), bernhf.toys(workspace, 3000))


@pytest.mark.slow
def test_workers_that_join_are_used(cluster, in_background):
    def where(_):
        time.sleep(0.03)
        return distributed.get_worker().name

    cluster.scale(1)
    workers, outcomes = Workers(scheduler=cluster.scheduler_address), []
    run = in_background(lambda: outcomes.extend(workers.run(where, range(100))))
    wait_until(lambda: len(outcomes) > 2)
    cluster.scale(3)
    run.result(SECONDS)
    assert sorted(index for index, _ in outcomes) == list(range(100))
    assert np.bincount([name for _, name in outcomes], minlength=3).min() >= 5


@pytest.mark.slow
def test_the_last_worker_is_lost_and_replaced(cluster, in_background, workspace, tmp_path, capfd):
    options = {"toys": 60_000, "errors": False}
    checkpoint, address = tmp_path / "out.json.resume", cluster.scheduler_address
    with process(WORKER, address):
        output = tmp_path / "out.json"
        run = in_background(bernhf.toys, workspace, **options, scheduler=address, output=output)
        wait_until(lambda: checkpoint.exists() and checkpoint.stat().st_size)
    wait_until(lambda: not cluster.scheduler.workers)
    assert not run.done()
    cluster.scale(1)
    assert same_toys(run.result(SECONDS), bernhf.toys(workspace, **options))


def test_a_cluster_that_stays_empty_is_an_error(cluster):
    with (
        dask.config.set({"bernhf.worker-timeout": "0.5s"}),
        pytest.raises(bernhf.ResultError, match="has no workers"),
    ):
        list(Workers(scheduler=cluster.scheduler_address).run(abs, [1]))


@pytest.fixture(params=["has bernhf 0.0.1", "has no bernhf"])
def other_install(request, tmp_path):
    """A folder that gives a process another bernhf or none, and what is then said of it."""
    source = "raise ModuleNotFoundError" if "no" in request.param else "__version__ = '0.0.1'"
    (tmp_path / "bernhf.py").write_text(source)
    return tmp_path, request.param


def test_a_worker_with_another_install(cluster, other_install, cli, examples):
    folder, said = other_install
    with process(WORKER, cluster.scheduler_address, path=folder):
        done = cli("toys", examples / "note_example.json", "--scheduler", cluster.scheduler_address)
    (error,) = (line for line in done.stderr.splitlines() if line.startswith("error"))
    assert (done.exit_code, "worker tcp://127.0.0.1" in error, said in error) == (2, True, True)


def test_a_scheduler_with_another_install(other_install, workspace):
    folder, said = other_install
    with (
        process(SCHEDULER, path=folder) as scheduler,
        pytest.raises(bernhf.InputError, match=f"scheduler .*{said}"),
    ):
        bernhf.toys(workspace, scheduler=scheduler.stdout.readline().strip())


def test_every_claim_runs_on_a_client_and_leaves_it_open(cluster, examples):
    few, spectrum = counting_experiment(1, 3, 6), bernhf.load(examples / "peak_search.json")
    calls = [
        (verb, [few]) for verb in (bernhf.cls, bernhf.limit, bernhf.significance, bernhf.interval)
    ]
    calls += [(bernhf.fit, [spectrum]), (bernhf.search, [spectrum, "mean=120,130"])]
    cluster.scale(2)
    with distributed.Client(cluster, set_as_default=False) as client:
        for verb, arguments in calls:
            before = cluster.scheduler.n_tasks
            there = verb(*arguments, toys=200, scheduler=client).to_dict()
            assert cluster.scheduler.n_tasks > before
            assert there == verb(*arguments, toys=200).to_dict()
        assert client.submit(abs, -1).result() == 1
    with pytest.raises(bernhf.InputError, match="the client is closed"):
        bernhf.limit(few, toys=200, scheduler=client)


def test_what_is_no_client_is_refused(cluster, workspace):
    with pytest.raises(bernhf.InputError, match="is a LocalCluster"):
        bernhf.toys(workspace, scheduler=cluster)
