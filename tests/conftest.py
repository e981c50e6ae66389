"""Fixtures that every test folder uses."""

import gc
from pathlib import Path

import pytest
from helpers.small_search import background_only, peak_patch
from hypothesis import settings
from threadpoolctl import threadpool_limits

import bernhf

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")
threadpool_limits(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Keep the garbage collector from searching the collected tests again and again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The folder of published likelihoods and spectra beside the checkout. .ci/run needs it."""
    folder = ROOT.parent / "shared"
    if not (folder / "corpus").is_dir():
        pytest.skip("the published likelihoods and spectra in ../shared are not here")
    return folder


@pytest.fixture(scope="session")
def cases():
    """The folder of small workspaces that trip other tools."""
    return ROOT / "tests" / "cases"


@pytest.fixture(scope="session")
def examples():
    """The folder of example workspaces."""
    return ROOT / "workspaces"


@pytest.fixture
def cli():
    """Run the command line in this process: `cli("fit", path, "--json").exit_code`."""
    from typer.testing import CliRunner

    from bernhf.cli import app

    def run(*arguments, stdin=None):
        return CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)

    return run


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
