"""Run Combine's programs, which are beside the Python that COMBINE_PYTHON names."""

import os
import subprocess
from pathlib import Path

VARIABLE = "COMBINE_PYTHON"


def has_combine():
    return VARIABLE in os.environ


def run_combine(program, *arguments, cwd):
    """Run `combine`, `text2workspace.py` or that `python`, and return what it printed."""
    programs = Path(os.environ[VARIABLE]).parent
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    env["PATH"] = f"{programs}{os.pathsep}{env['PATH']}"
    for sysroot in programs.parent.glob("*-conda-linux-gnu/sysroot"):  # for ROOT's interpreter
        env["CONDA_BUILD_SYSROOT"] = str(sysroot)
    words = [str(word) for word in (programs / program, *arguments)]
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed: {done.stderr[-2000:]}")
    return done.stdout
