"""How often a fit fails, and whether MINUIT can improve on one that did not."""

import json

import numpy as np
from helpers.hard_models import hard_workspace, minuit_gain
from measure import CORPUS, table

import bernhf
from bernhf.backends import Minimum

_FIRST_SEED = 500_000  # far from those that the tests use


def _row(name, results):
    gains = [minuit_gain(result) if result.converged else np.nan for result in results]
    return [
        name,
        len(gains),
        int(np.isnan(gains).sum()),
        int((np.array(gains) > 1e-3).sum()),
        f"{max(np.nanmax(gains), 0):.1g}",
    ]


def _toys(name):
    """Fit toys as the toy engine does, and hand each over as a result."""
    best = bernhf.fit(bernhf.load(CORPUS / name))
    toys = best.model.sample(best.values, 200, np.random.default_rng(_FIRST_SEED))
    for k, (values, deviance, converged, _) in enumerate(
        zip(*best.fitter.solve(best.best.values, toys=toys), strict=True)
    ):
        data = bernhf.Data(toys.counts[[k]], toys.aux[[k]])
        fitter = best.fitter.of(best.model, data, best.fitter.settings)
        yield bernhf.FitResult(fitter, Minimum(values, deviance, converged))


def _rows():
    seeds = range(_FIRST_SEED, _FIRST_SEED + 1000)
    yield _row("random hard models", (bernhf.fit(hard_workspace(seed)) for seed in seeds))
    for name in json.loads((CORPUS / "reference.json").read_text()):
        yield _row(f"toys of {name.split('.')[0].split('/')[0]}", _toys(name))


def reliability():
    table(
        "Reliability",
        ["fits", "number", "failed", "MINUIT goes over 1e-3 lower", "most it gains"],
        _rows(),
    )
