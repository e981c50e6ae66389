"""Long work shows where it is, in a log and on a terminal. Short work shows nothing."""

import os
import pty
import subprocess
import sys
import time

import pytest

from bernhf.parallel import progress

WORK = """
import time
from bernhf.parallel import progress
with progress("review", 6) as advance, progress("[red]bias\\x1b[2J", 100) as toys:
    advance(2), toys(40)
    time.sleep({seconds})
"""


def test_short_work_is_silent(capfd):
    with progress("fits", 3) as advance:
        advance(3)
    assert capfd.readouterr() == ("", "")


def test_a_log_gets_a_line_even_while_nothing_advances(capfd, monkeypatch):
    monkeypatch.setattr("bernhf.parallel.display._FIRST_LINE_SECONDS", 0.4)
    with progress("review", 6) as advance, progress("bias\x1b[2J"):
        advance(2)
        time.sleep(0.8)
    out, err = capfd.readouterr()
    assert out == ""
    assert err.endswith(" s] review 2/6 > bias\\x1b[2J\n")
    assert err.count("\n") == 1


@pytest.mark.slow
def test_a_terminal_gets_one_bar_for_all_steps():
    ours, theirs = pty.openpty()
    command, environment = [sys.executable, "-c", WORK.format(seconds=3)], {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=theirs, env=os.environ | environment):
        os.close(theirs)  # so that reading ends when the child does
        shown = b""
        while b"40/100" not in shown and len(shown) < 10_000:
            shown += os.read(ours, 1000)
    os.close(ours)
    assert b"review 2/6 > [red]bias\\x1b[2J 40/100" in shown
