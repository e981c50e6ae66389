"""A peak with a free mass on polynomials, in categories: a fit and a toy, beside RooFit's fit.

ROOT_PYTHON names a Python that can import ROOT. Our fit also scans the whole range of the mass,
and checks for flat directions and for a signal that the polynomial can imitate. RooFit's does not.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from helpers import diphoton
from measure import MISSING, agree, clock, table, versus

import bernhf

#: Each row has its target for a fit with errors. Those without one were not used for tuning.
_TARGETS = [
    ("12 categories of 320 bins", 15, (12, 10_000, 320), {}),
    ("1 category of 320 bins", 2, (1, 10_000, 320), {}),
    ("8 categories of 10,000 events", 25, (8, 10_000), {}),
]
_OTHERS = [
    ("4 of 80 bins, Gaussian, order 3", "-", (4, 3000, 80), {"order": 3, "peak": "gaussian"}),
    ("30 of 160 bins, order 2", "-", (30, 2000, 160), {"order": 2}),
    ("6 of 640 bins, mass in 105:170", "-", (6, 50_000, 640), {"order": 5, "masses": (105, 170)}),
    ("3 of 2,000 events, Gaussian", "-", (3, 2000), {"order": 3, "peak": "gaussian"}),
]
_TOYS = 100


def _roofit(numbers):
    if "ROOT_PYTHON" not in os.environ:
        return None
    script = Path(__file__).with_name("roofit_peak_fit.py")
    done = subprocess.run(
        [os.environ["ROOT_PYTHON"], script],
        input=json.dumps(numbers),
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def _fit_with_errors(model):
    result = bernhf.fit(model)
    assert result.valid
    assert result.errors["mu"]
    return result


def _seconds_for_a_toy(result):
    """Draw toys at the best fit, and find the lowest minimum of each."""
    fitter, truth = result.fitter, result.best.values
    count = _TOYS // 10 if fitter.data.events else _TOYS

    def run():
        toys = fitter.model.sample(truth, count, np.random.default_rng(0))
        assert fitter.search(truth, toys=toys, warm=True).converged.all()

    return clock(run)[0] / count


def _row(name, target, sizes, options):
    numbers = diphoton.numbers(*sizes, **options)
    model, peer = bernhf.Model(diphoton.workspace(numbers)), _roofit(numbers)
    seconds, result = clock(lambda: _fit_with_errors(model))
    if peer:  # RooFit takes a density at the bin's centre, and we integrate it
        for parameter in ("mu", "MH"):
            ours, error = result.values[parameter], result.errors[parameter]
            agree(f"{name}: {parameter}", ours, peer[parameter], 0.15 * error)
        agree(f"{name}: the error", result.errors["mu"], peer["error"], 0.05 * peer["error"])
    theirs = (peer["with_errors"], peer["fit"]) if peer else (MISSING, MISSING)
    toy = _seconds_for_a_toy(result)
    return [name, *versus(seconds, theirs[0]), target, *versus(toy, theirs[1])]


def _table(title, cases):
    columns = [
        "model",
        "fit, errors",
        "RooFit",
        "ratio",
        "target",
        "a toy",
        "RooFit's fit",
        "ratio",
    ]
    table(title, columns, (_row(*case) for case in cases))


def diphoton_fits():
    _table("A peak on polynomials, with a free mass (ms)", _TARGETS)


def other_peak_fits():
    _table("The same at sizes that were not tuned on (ms)", _OTHERS)
