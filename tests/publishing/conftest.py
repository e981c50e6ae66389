"""A small search with a polynomial, its signal points, and stock pyhf in a process of its own."""

import json
import subprocess
import sys

import pytest

import bernhf

_PYHF_ALONE = "import sys; sys.modules['bernhf'] = None; from pyhf.cli import cli; cli()"


def _signal(peak, size=12.0):
    data = [size / (1 + 3 * (i - peak) ** 2) for i in range(6)]
    sample = {
        "name": "signal",
        "data": data,
        "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
    }
    return [{"op": "add", "path": "/channels/0/samples/0", "value": sample}]


@pytest.fixture(scope="session")
def signal():
    """Make the patch that adds a peak in some bin."""
    return _signal


@pytest.fixture(scope="session")
def background():
    continuum = {
        "name": "continuum",
        "data": [200, 170, 140, 120, 100, 80],
        "modifiers": [
            {"name": "shape", "type": "bernstein", "data": {"order": 1}},
            {"name": "stat", "type": "shapesys", "data": [4, 4, 3, 3, 2, 2]},
        ],
    }
    top = {
        "name": "top",
        "data": [20, 22, 24, 22, 20, 15],
        "modifiers": [{"name": "xs", "type": "normsys", "data": {"lo": 0.9, "hi": 1.15}}],
    }
    config = {"poi": "mu", "parameters": [{"name": "mu", "bounds": [[-10, 10]]}]}
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": [{"name": "sr", "samples": [continuum, top]}],
            "observations": [{"name": "sr", "data": [281, 230, 171, 149, 108, 79]}],
            "measurements": [{"name": "fit", "config": config}],
        }
    )


@pytest.fixture(scope="session")
def search(background):
    """A signal where the data have a deficit, so that the floor on the POI matters."""
    return background.patch(_signal(2))


@pytest.fixture(scope="session")
def points(background):
    peaks = {f"peak_{i}": ((i, 10.5 * i), _signal(i)) for i in (1, 2, 3)}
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
