"""The other tools, each set up as its makers advise for speed on one core."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pyhf
from measure import MISSING

import bernhf


def stock(workspace):
    """Return pyhf's JSON for a workspace. Peers want a POI, so one is named if there is none."""
    spec = json.loads(json.dumps(bernhf.compile_workspace(workspace).spec))
    model = bernhf.Model(workspace)
    config = spec["measurements"][0]["config"]
    if model.poi is None:
        config["poi"] = model.parameters.names[0].partition("[")[0]
    used = {m["name"] for c in spec["channels"] for s in c["samples"] for m in s["modifiers"]}
    config["parameters"] = [entry for entry in config["parameters"] if entry["name"] in used]
    return spec


@contextmanager
def pyhf_jax(spec, optimizer="scipy"):
    """Yield a pyhf model on JAX, and its data."""
    pyhf.set_backend("jax", optimizer, precision="64b")
    try:
        workspace = pyhf.Workspace(spec, validate=False)
        model = workspace.model(validate=False)
        yield model, workspace.data(model)
    finally:
        pyhf.set_backend("numpy")


def nextstat_model(spec):
    import nextstat

    nextstat.set_threads(1)
    return nextstat.from_pyhf(json.dumps(spec))


def roofit(spec):
    """Return RooFit's seconds without and with HESSE, or twice the reason that there are none.

    ROOT_PYTHON names a Python that can import ROOT, with hist2workspace beside it.
    """
    if "ROOT_PYTHON" not in os.environ:
        return MISSING, MISSING
    python = Path(os.environ["ROOT_PYTHON"])
    env = {**os.environ, "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    steps = [
        [Path(sys.executable).with_name("pyhf"), "json2xml", "w.json", "--output-dir", "."],
        [python.with_name("hist2workspace"), "FitConfig.xml"],
        [python, Path(__file__).with_name("roofit_fit.py")],
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "w.json").write_text(json.dumps(spec))
        try:
            for step in steps:
                subprocess.run(
                    step, cwd=folder, env=env, check=True, capture_output=True, timeout=240
                )
        except subprocess.CalledProcessError:
            return "failed", "failed"
        except subprocess.TimeoutExpired:
            return "timed out", "timed out"
        return json.loads(Path(folder, "seconds.json").read_text())
