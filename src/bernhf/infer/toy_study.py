"""The Monte Carlo study of the estimators: bias, spread, pulls and coverage."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtri

from bernhf import defaults
from bernhf.arrays import Bools, Floats
from bernhf.errors import InputError, Problem, ResultError
from bernhf.files import FilePath, write_atomic
from bernhf.infer.covariance import covariance_at, expected_covariance
from bernhf.infer.datasets import blinded, make_fitter
from bernhf.infer.fitter import Fitter
from bernhf.infer.identifiability import Flatness, flatness, generic_point
from bernhf.infer.mle import unmeasurable, without_flat
from bernhf.infer.options import TOY_LIMIT, Counts, Settings, Source, check_count, check_fraction
from bernhf.infer.toy_engine import run_toys, too_many_failed
from bernhf.keywords import public
from bernhf.model import Data
from bernhf.results import Result, Table, spreadsheet_text, to_jsonable

_MOST_NUMBERS = 5 * 10**8


@dataclass(frozen=True)
class Estimator:
    """One parameter over the toys that converged.

    `spread` is the standard deviation, to compare with the Cramer-Rao `bound`. A pull is
    (fit - truth)/error, and `coverage` is that of fit +- z error.
    """

    truth: float
    mean: float | None
    bias: float | None
    bias_error: float | None
    spread: float | None
    bound: float | None
    pull_mean: float | None
    pull_width: float | None
    coverage: float | None


@dataclass(frozen=True, repr=False)
class ToysResult(Result):
    """`values[name]` and `errors[name]` are arrays over all toys, masked where there is none.

    `poi_coverage` is that of the POI's profile-likelihood interval.
    """

    n: int
    seed: int
    retried: int
    failed: int
    cl: float
    parameters: dict[str, Estimator]
    poi: str | None
    poi_coverage: float | None
    values: Mapping[str, Floats] = field(repr=False)
    errors: Mapping[str, Floats] = field(repr=False)
    converged: Bools = field(repr=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """Over 1% of the fits failed."""
        return too_many_failed(self.failed, self.n)

    def tables(self) -> list[Table]:
        """Describe each estimator for people."""
        columns = [
            "parameter",
            "truth",
            "bias",
            "+-",
            "spread",
            "Cramer-Rao",
            "pull mean",
            "pull width",
            "coverage",
        ]
        rows = [
            [
                name,
                e.truth,
                e.bias,
                e.bias_error,
                e.spread,
                e.bound,
                e.pull_mean,
                e.pull_width,
                e.coverage,
            ]
            for name, e in self.parameters.items()
        ]
        notes = [f"{self.retried} fits were retried, and {self.failed} failed."]
        if self.errors:
            noise = (self.cl * (1 - self.cl) / max(self.n - self.failed, 1)) ** 0.5
            notes.append(
                f"Nominal coverage is {self.cl:.4g}, and these toys measure it to {noise:.2g}."
            )
        if self.poi_coverage is not None:
            notes.append(
                f"The profile-likelihood interval of {self.poi} covers {self.poi_coverage:.4g}."
            )
        return [Table(f"Estimators in {self.n} toys (seed {self.seed})", columns, rows, notes)]

    def to_csv(self, path: FilePath) -> None:
        """Write one row per toy. A cell is empty where there is no value."""
        columns = {"converged": self.converged.astype(int), **self.values}
        columns.update({f"{name} error": errors for name, errors in self.errors.items()})
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["toy", *map(spreadsheet_text, columns)])
        for first in range(0, self.n, 10_000):
            block = (column[first : first + 10_000].tolist() for column in columns.values())
            writer.writerows(zip(range(first, self.n), *block, strict=False))
        write_atomic(path, text.getvalue().encode())


def _fit_toys(
    fitter: Fitter,
    truth: Floats,
    kept: list[int],
    flat: Flatness | None,
    poi: int | None,
    toys: Data,
) -> dict[str, Any]:
    found = fitter.search(truth, toys=toys)
    out = {"values": found.values[:, kept], "converged": found.converged, "retried": found.retried}
    if flat is not None:
        out["errors"] = covariance_at(fitter, found.values, flat.anchors, toys).errors()[:, kept]
    if poi is not None:
        held = fitter.search(truth, {poi: truth[poi]}, toys=toys)
        with np.errstate(invalid="ignore"):
            out["ratio"] = held.deviance - found.deviance
        out["converged"] = found.converged & held.converged
    return out


def _estimator(
    truth: float, values: Floats, errors: Floats | None, bound: float, z: float
) -> Estimator:
    def moments(sample: Floats) -> tuple[float, float]:
        return (sample.mean(), sample.std(ddof=1)) if len(sample) > 1 else (np.nan, np.nan)

    pulls = np.empty(0) if errors is None else (values - truth) / errors
    pulls = pulls[np.isfinite(pulls)]
    mean, spread = moments(values)
    coverage = (np.abs(pulls) <= z).mean() if len(pulls) else np.nan
    numbers = [truth, mean, mean - truth, spread / max(len(values), 1) ** 0.5, spread, bound]
    return Estimator(*to_jsonable([*numbers, *moments(pulls), coverage]))


def _truth(fitter: Fitter, stated: Mapping[str, float], prefit: bool) -> Floats:
    held = fitter.holding({fitter.model.parameters.index(k): v for k, v in stated.items()})
    return fitter.model.vector(held.start if prefit else blinded(held).valid_best_fit().values)


def _masked(array: Floats, missing: Bools) -> Any:
    return np.ma.array(np.where(missing, 0, array), mask=missing) if missing.any() else array


@public
def toys(
    model: Source,
    toys: int = defaults.STUDY_TOYS,
    *,
    truth: Mapping[str, float] | None = None,
    prefit: bool = False,
    parameters: Sequence[str] | None = None,
    errors: bool = True,
    cl: float = defaults.INTERVAL_CL,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: str | None = None,
) -> ToysResult:
    """Fit toys, counts and auxiliary data both, and study the estimators.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    toys
        How many to draw.
    truth
        Parameters to generate at stated values. The others are fitted to the data, in a fit that
        holds what masks hide.
    prefit
        Generate the others at their starts instead.
    parameters
        Those to keep; by default all free ones that are not per-bin.
    errors
        Also compute errors, and so pulls and coverage.
    cl
        The confidence level at which coverage is counted.

    Returns
    -------
    ToysResult
        Each estimator's bias, spread, pulls and coverage, and every toy's values.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.toys(w, 200, truth={"mu": 1})
    >>> round(result.parameters["mu"].spread, 1)
    0.4
    """
    check_count("toys", toys, 1, TOY_LIMIT)
    check_fraction("cl", cl)
    fitter = make_fitter(model, Settings.of(locals()))
    point, names = _truth(fitter, truth or {}, prefit), fitter.model.parameters.names
    flat = flatness(fitter, generic_point(fitter, point))
    poi_index = (
        None
        if fitter.model.poi is None or fitter.fixed[fitter.model.poi_index()]
        else fitter.free_index()
    )
    kept = [fitter.free_index(name) for name in parameters or ()]
    for index in (i for i in [*kept, poi_index] if i is not None and flat.touches(i)):
        raise ResultError(unmeasurable(fitter, flat, index))
    free = [int(i) for i in np.flatnonzero(~fitter.fixed) if not flat.touches(i)]
    kept = (
        kept or [i for i in free if i < fitter.model.parameters.n_global or i == poi_index] or free
    )
    if toys * len(kept) > _MOST_NUMBERS:
        cause = (
            f"{toys} toys of {len(kept)} parameters are over the limit of {_MOST_NUMBERS} values"
        )
        raise InputError(Problem("toys", cause, "Keep fewer with --parameter."))

    work = partial(_fit_toys, fitter, point, kept, *((flat, poi_index) if errors else (None, None)))
    drawn = run_toys(fitter, point, toys, work)
    ok, z = drawn["converged"], float(ndtri((1 + cl) / 2))
    bounds = without_flat(expected_covariance(fitter, point, flat.anchors).errors(), flat)[0]
    values = {names[i]: drawn["values"][:, k] for k, i in enumerate(kept)}
    sigmas = {names[i]: drawn["errors"][:, k] for k, i in enumerate(kept) if errors}
    estimators = {
        names[i]: _estimator(
            point[i], values[names[i]][ok], sigmas[names[i]][ok] if errors else None, bounds[i], z
        )
        for i in kept
    }
    covered = (
        float((drawn["ratio"][ok] <= chdtri(1, 1 - cl)).mean())
        if "ratio" in drawn and ok.any()
        else None
    )
    return ToysResult(
        toys,
        fitter.settings.seed,
        int(drawn["retried"].sum()),
        int((~ok).sum()),
        cl,
        estimators,
        fitter.model.poi,
        covered,
        {name: _masked(array, ~ok) for name, array in values.items()},
        {name: _masked(array, ~ok | np.isnan(array)) for name, array in sigmas.items()},
        ok,
    )
