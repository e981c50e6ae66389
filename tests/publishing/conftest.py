"""A small search with a polynomial, its signal points, and stock pyhf in a process of its own."""

import json
import subprocess
import sys

import pytest
from helpers.small_search import background_only, peak_patch

import bernhf

_PYHF_ALONE = "import sys; sys.modules['bernhf'] = None; from pyhf.cli import cli; cli()"


@pytest.fixture(scope="session")
def signal():
    """Make the patch that adds a peak in some bin."""
    return peak_patch


@pytest.fixture(scope="session")
def background():
    return background_only()


@pytest.fixture(scope="session")
def search(background):
    """A signal where the data have a deficit, so that the floor on the POI matters."""
    return background.patch(peak_patch(2))


@pytest.fixture(scope="session")
def points(background):
    peaks = {f"peak_{i}": ((i, 10.5 * i), peak_patch(i)) for i in (1, 2, 3)}
    return bernhf.PatchSet.create(background, peaks, ["bin", "mass"])


@pytest.fixture(scope="session")
def pyhf_alone():
    """Run pyhf's command line where bernhf cannot be imported, and return its JSON."""

    def run(*arguments, stdin=None):
        command = [sys.executable, "-c", _PYHF_ALONE, *map(str, arguments)]
        done = subprocess.run(command, input=json.dumps(stdin), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
