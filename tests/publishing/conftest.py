"""Stock pyhf, in a process of its own."""

import json
import subprocess
import sys

import pytest

_PYHF_ALONE = "import sys; sys.modules['bernhf'] = None; from pyhf.cli import cli; cli()"


@pytest.fixture(scope="session")
def pyhf_alone():
    """Run pyhf's command line where bernhf cannot be imported, and return its JSON."""

    def run(*arguments, stdin=None):
        command = [sys.executable, "-c", _PYHF_ALONE, *map(str, arguments)]
        done = subprocess.run(command, input=json.dumps(stdin), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
