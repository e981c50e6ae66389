"""Ask ROOT and pyhs3, each in its own Python, about many HS3 files at once."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bernhf

READERS = {"root": "ROOT_PYTHON", "old_root": "OLD_ROOT_PYTHON", "pyhs3": "PYHS3_PYTHON"}


def needs(reader):
    variable = READERS[reader]
    reason = f"{variable} does not name a Python that has {reader}"
    return pytest.mark.skipif(variable not in os.environ, reason=reason)


def _run(reader, command, folder):
    programs = Path(os.environ[READERS[reader]]).parent
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    env["PATH"] = f"{programs}{os.pathsep}{env['PATH']}"
    for sysroot in programs.parent.glob("*-conda-*/sysroot"):  # ROOT 6.32 finds its headers by this
        env["CONDA_BUILD_SYSROOT"] = str(sysroot)
    with open(folder / f"{reader}.log", "w") as log:
        subprocess.run(command, cwd=folder, env=env, stdout=log, stderr=log, check=True)


def ask(reader, jobs, folder):
    """Return the reader's answer to each job, by name."""
    (folder / "jobs.json").write_text(json.dumps(jobs))
    script = Path(__file__).with_name(f"hs3_in_{reader.removeprefix('old_')}.py")
    _run(reader, [os.environ[READERS[reader]], "-P", script, "jobs.json", "answers.json"], folder)
    return json.loads((folder / "answers.json").read_text())


def through_histfactory(workspace, folder, edit=lambda xml: xml):
    """Return the file that `hist2workspace` makes. `edit` changes the XML of each channel."""
    folder.mkdir()
    (folder / "w.json").write_text(json.dumps(workspace))
    pyhf = Path(sys.executable).with_name("pyhf")
    _run("root", [pyhf, "json2xml", "w.json", "--output-dir", "."], folder)
    for path in folder.glob("config/*.xml"):
        path.write_text(edit(path.read_text()))
    _run("root", ["hist2workspace", "FitConfig.xml"], folder)
    return str(sorted(folder.glob("config/*_combined_*_model.root"))[0])


def points_of(model, centre=None, number=4, reach=1.0):
    """Return the centre, by default the start, and seeded valid points around it."""
    p, rng = model.parameters, np.random.default_rng(0)
    centre = p.start if centre is None else centre
    step = np.where(p.tau > 0, np.maximum(p.tau, 1) ** -0.5, p.sigma)
    step = np.where(p.fixed, 0, np.where(step > 0, step, 0.1 * p.scale)) * reach
    points = [centre]
    while len(points) <= number:
        point = np.clip(centre + step * rng.uniform(-2, 2, len(p)), p.lower, p.upper)
        if np.isfinite(model.twice_nll(point)):
            points.append(point)
        else:
            step = step * 0.7
    return points


def export_job(workspace, path, extra_points=(), **options):
    """Export a workspace. Return the job, and our -2 ln L at its points."""
    model, hs3 = bernhf.Model(workspace), bernhf.to_hs3(workspace)
    bernhf.save(hs3, path)
    changed = hs3["misc"]["bernhf"]["parameters"]
    names = [changed.get(name, name) for name in model.parameters.names]
    points = [*points_of(model), *map(model.vector, extra_points)]
    job = {
        "file": str(path),
        "config": hs3["analyses"][0]["name"],
        "data": hs3["likelihoods"][0]["name"],
        "points": [dict(zip(names, point.tolist(), strict=True)) for point in points],
    }
    return job | options, np.array([model.twice_nll(point) for point in points])


def largest_error(answer, ours):
    """Return the largest error in differences of -2 ln L."""
    assert "error" not in answer, answer["error"]
    offsets = np.array(answer["values"]) - ours
    return float(np.abs(offsets - offsets[0]).max())


def import_job(path, reach=0.45, **options):
    """Import a file that ROOT wrote. Return the job for ROOT, and our -2 ln L at its points."""
    workspace = bernhf.from_hs3(path, **options)
    model, changed = bernhf.Model(workspace), workspace["metadata"]["hs3"]["parameters"]
    names = [changed.get(name, name) for name in model.parameters.names]
    points = points_of(model, reach=reach)
    job = {
        "file": str(path),
        "config": "ModelConfig",
        "data": "obsData",
        "points": [dict(zip(names, point.tolist(), strict=True)) for point in points],
    }
    return job, np.array([model.twice_nll(point) for point in points])
