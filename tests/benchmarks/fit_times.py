"""One fit, without and with its covariance, beside every peer."""

import json
from statistics import geometric_mean

import numpy as np
import peers
import pyhf
from helpers.hard_models import hard_workspace
from measure import CORPUS, MISSING, clock, installed, one_lepton, sbottom, table, versus

import bernhf


def _ours(model, errors):
    result = bernhf.fit(model)
    assert result.valid
    return (result.twice_nll, result.covariance if errors else None)[0]


def _jax(spec, value):
    """pyhf is quickest on its default, SLSQP, and then has errors from a compiled JAX Hessian.

    Its own way to them, MINUIT, is far slower.
    """
    import jax

    try:
        with peers.pyhf_jax(spec) as (model, data):
            seconds, (best, end) = clock(
                lambda: pyhf.infer.mle.fit(data, model, return_fitted_val=True)
            )
            hessian = jax.jit(jax.hessian(lambda x: -model.logpdf(x, data)[0]))
            free = np.ix_(*[~np.array(model.config.suggested_fixed())] * 2)
            extra, _ = clock(lambda: np.linalg.inv(np.asarray(hessian(best))[free]))
            return seconds, seconds + extra, float(end) - value
    except pyhf.exceptions.FailedMinimization:
        return "failed", "failed", np.nan


def _nextstat(spec, value):
    """It lets some fixed parameters float, so pyhf judges its end with those put back."""
    import nextstat

    model, estimator = peers.nextstat_model(spec), nextstat.MaximumLikelihoodEstimator()
    seconds, result = clock(lambda: estimator.fit_minimum(model))
    workspace = pyhf.Workspace(spec, validate=False)
    judge, ends = (
        workspace.model(validate=False),
        dict(zip(model.parameter_names(), result.parameters, strict=True)),
    )
    point = [ends.get(name, ends.get(name.removesuffix("[0]"))) for name in judge.config.par_names]
    point = np.where(judge.config.suggested_fixed(), judge.config.suggested_init(), point)
    end = -2 * judge.logpdf(point, workspace.data(judge))[0]
    return seconds, clock(lambda: estimator.fit(model), warm=False)[0], end - value


def _row(name, workspace):
    model, spec = bernhf.Model(workspace), peers.stock(workspace)
    (bare, value), (full, _) = (clock(lambda e=e: _ours(model, e), 0.5) for e in (False, True))
    absent = MISSING, MISSING, np.nan
    found = {
        "JAX": _jax(spec, value) if installed("jax") else absent,
        "NextStat": _nextstat(spec, value) if installed("nextstat") else absent,
    }
    gaps = {peer: gap for peer, (_, _, gap) in found.items() if np.isfinite(gap)}
    if min(gaps.values(), default=0) < -2e-3:
        raise SystemExit(f"{name}: a peer ends lower than we do: {gaps}")
    higher = ", ".join(f"{peer} +{gap:.2g}" for peer, gap in gaps.items() if gap > 0.01)
    times = [*found.values(), peers.roofit(spec)]
    cells = [
        cell for k, ours in enumerate((bare, full)) for cell in versus(ours, *(t[k] for t in times))
    ]
    return [name, len(model.parameters), *cells, higher]


def _report(title, inputs):
    each = ["pyhf + JAX", "NextStat", "RooFit", "ratio"]
    columns = [
        "workspace",
        "parameters",
        "fit",
        *each,
        "with covariance",
        *each,
        "peer ends higher",
    ]
    rows = table(f"{title} (ms)", columns, (_row(*pair) for pair in inputs))
    counted = [row for row in rows if row[6] != "-" and row[2] * row[6] > 10]
    for label, k in (("A fit", 6), ("With its covariance", 11)):
        if ratios := [row[k] for row in counted]:
            mean, least, over = geometric_mean(ratios), min(ratios), len(ratios)
            print(f"\n{label}: {mean:.1f}x in geometric mean, at least {least:.1f}x, over {over}.")


def corpus():
    names = json.loads((CORPUS / "reference.json").read_text())
    _report(
        "Fits of published likelihoods",
        ((n.split(".")[0].split("/")[0], bernhf.load(CORPUS / n)) for n in names),
    )


def fresh():
    """Signal points and generated models, which no tuning has seen."""
    seeds = (s for s in range(10**6, 10**7) if _ordinary(hard_workspace(s)))
    inputs = [("sbottom 1400_950_60", sbottom()), ("1Lbb point 77", one_lepton(77))]
    inputs += [
        (f"generated {seed}", bernhf.Workspace(hard_workspace(seed)))
        for _, seed in zip(range(4), seeds, strict=False)
    ]
    _report("Fits of other inputs", inputs)


def _ordinary(workspace):
    """Stock pyhf has our minimum only where no bin is empty."""
    counts = np.concatenate([observation["data"] for observation in workspace["observations"]])
    return 0 < counts.min() < 1e4 and len(bernhf.Model(workspace).parameters) > 60
