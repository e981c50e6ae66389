"""Worker processes that die, and a parent that is terminated."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import bernhf
from bernhf.parallel import Workers


def test_a_killed_worker_is_one_message():
    with pytest.raises(bernhf.ResultError, match="worker process was killed"):
        list(Workers(2).run(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0, 1]))


@pytest.mark.slow
def test_sigterm_leaves_no_worker_behind(examples):
    words = ["toys", examples / "note_example.json", "--toys", "20000000", "-j", "2"]
    with subprocess.Popen([sys.executable, "-m", "bernhf", *words], stderr=subprocess.PIPE) as run:
        parent = psutil.Process(run.pid)
        while sum(child.cpu_times().user > 1 for child in parent.children()) < 2:
            assert run.poll() is None
            time.sleep(0.1)
        children = parent.children()
        run.terminate()
        message = run.communicate(timeout=60)[1].decode()
    assert (run.returncode, "terminated" in message, "Traceback" in message) == (143, True, False)
    alive = psutil.wait_procs(children, timeout=20)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
