"""The wheel holds all that the main job needs, and declares every library that it imports."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import Distribution, packages_distributions

import pytest
from hatchling.builders.wheel import WheelBuilder

# One process runs every verb through the wheel's entry point, as if there were no extras.
DRIVER = """
import json, sys
from importlib.metadata import Distribution
sys.modules.update(uproot=None, dask=None, distributed=None)
(script,) = Distribution.at(sys.argv[1]).entry_points
main, codes = script.load(), []
for command in sys.argv[2:]:
    sys.argv = ["bernhf", *command.split()]
    try:
        main()
        codes.append(0)
    except SystemExit as stop:
        codes.append(stop.code)
files = [module.__file__ for name, module in sys.modules.items() if name.startswith("bernhf")]
with open("outcome.json", "w") as stream:
    json.dump({"codes": codes, "files": files}, stream)
"""
MAIN_JOB = [
    "build spectrum.csv --signal gaussian:mean=140,sigma=2.5,yield=250 -o search.json",
    "select-order search.json --save-workspace selected.json",
    "fit selected.json --plot fit.png",
    "limit selected.json -o limit.json",
    "compile selected.json -o stock.json",
    "publish selected.json -o bundle",
    "verify bundle",
    "report selected.json --toys 0 -o report.html",
]
NEED_EXTRAS = ["build data.root:mass -o other.json", "toys selected.json --scheduler nowhere"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory, pytestconfig):
    """The wheel, unpacked outside the checkout: its `.dist-info` folder."""
    folder = tmp_path_factory.mktemp("wheel")
    builder = WheelBuilder(str(pytestconfig.rootpath))
    (wheel,) = builder.build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return next((folder / "site").glob("*.dist-info"))


@pytest.mark.slow
def test_the_main_job_runs_from_the_wheel_without_extras(installed, examples, tmp_path):
    shutil.copy(examples / "spectrum.csv", tmp_path)
    (tmp_path / "data.root").write_bytes(b"root")
    run = subprocess.run(
        [sys.executable, "-c", DRIVER, installed, *MAIN_JOB, *NEED_EXTRAS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed.parent)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    outcome = json.loads((tmp_path / "outcome.json").read_text())
    assert outcome["codes"] == [0] * len(MAIN_JOB) + [2] * len(NEED_EXTRAS), run.stderr
    assert all(file.startswith(str(installed.parent)) for file in outcome["files"])
    assert re.findall(r"pip\s+install\s+\S*\[(\w+)\]", run.stderr) == ["root", "dask"]
    limit = json.loads((tmp_path / "limit.json").read_text())
    assert limit["observed"] == pytest.approx(1.06, abs=0.005)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert re.search("<img|<svg", (tmp_path / "report.html").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_dependencies_are_the_libraries_that_are_imported(installed):
    imported = set()
    for path in installed.parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"bernhf", "distributed"}  # Dask's own workers
    requirements = (line for line in Distribution.at(installed).requires if "extra" not in line)
    declared = {re.match(r"[\w-]+", line)[0] for line in requirements}
    # Add-ons share a namespace such as `ruamel`: the library itself has the shortest name.
    used = {min(owners[name], key=len) for name in libraries}
    assert {re.sub("[_.]", "-", name.lower()) for name in used} == declared
