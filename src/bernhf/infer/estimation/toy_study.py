"""The Monte Carlo study of the estimators: bias, spread, pulls and coverage."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtri

from bernhf import defaults
from bernhf.arrays import Bools, Floats
from bernhf.errors import InputError, Problem, ResultError
from bernhf.files import FilePath, write_atomic
from bernhf.infer.curvature.covariance import errors_at, expected_covariance
from bernhf.infer.curvature.identifiability import Flatness, flatness, generic_point
from bernhf.infer.estimation.mle import unmeasurable, without_flat
from bernhf.infer.estimation.settings import NUMBERS_AT_ONCE
from bernhf.infer.minimization.datasets import blinded, make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.infer.toy_mc.checkpoint import resuming
from bernhf.infer.toy_mc.tail import too_many_failed
from bernhf.infer.toy_mc.toy_fitter import ToyFitter
from bernhf.infer.toy_mc.toy_run import Columns, ToyRun
from bernhf.keywords import public
from bernhf.model import Data
from bernhf.options import TOY_LIMIT, Count
from bernhf.parallel import Scheduler
from bernhf.results import Result, Table, spreadsheet_text, to_jsonable
from bernhf.spec import save
from bernhf.spec.size_limits import MAX_TOY_VALUES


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

    `poi_coverage` is that of the POI's profile-likelihood interval. `resumed` counts the toys that
    an interrupted run had finished.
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
    resumed: int = field(default=0, repr=False, compare=False)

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
        if self.resumed:
            notes.append(f"{self.resumed} of these toys come from an interrupted run.")
        return [Table(f"Estimators in {self.n} toys (seed {self.seed})", columns, rows, notes)]

    def to_csv(self, path: FilePath | None = None) -> str | None:
        """Write one row per toy or, with no path, return the text. A missing value is left empty.

        A file is written piece by piece, and its text, which may be gigabytes, is not returned.
        """
        if path is None:
            return b"".join(self._csv_pieces()).decode()
        write_atomic(path, self._csv_pieces())
        return None

    def _csv_pieces(self) -> Iterator[bytes]:
        columns: dict[str, Any] = {"converged": self.converged.view(np.uint8), **self.values}
        columns.update({f"{name} error": errors for name, errors in self.errors.items()})
        yield _csv([["toy", *map(spreadsheet_text, columns)]])
        step = max(1, NUMBERS_AT_ONCE // len(columns))
        for first in range(0, self.n, step):
            block = (column[first : first + step].tolist() for column in columns.values())
            yield _csv(zip(range(first, self.n), *block, strict=False))


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _fit_toys(fit: ToyFitter, kept: list[int], flat: Flatness | None, toys: Data) -> Columns:
    """Return the estimates and, if the model's `flat` directions are given, their errors."""
    profiles = fit(toys)
    free = profiles.free
    assert free is not None
    out = {"values": free.values[:, kept], "converged": profiles.converged, "retried": free.retried}
    if flat is not None:
        out["errors"] = errors_at(fit.fitter, free.values, flat.anchors, toys)[:, kept]
    if fit.values:
        out["ratio"] = profiles.ratio[:, 0]
    return out


def _moments(pieces: Callable[[], Iterator[Floats]]) -> tuple[int, float, float]:
    """Return the size, mean and standard deviation of a sample that comes in pieces."""
    size = sum(map(len, pieces()))
    if size < 2:
        return size, np.nan, np.nan
    mean = sum(piece.sum() for piece in pieces()) / size
    squares = sum(((piece - mean) ** 2).sum() for piece in pieces())
    return size, mean, (squares / (size - 1)) ** 0.5


def _estimator(
    truth: float, values: Floats, errors: Floats | None, converged: Bools, bound: float, z: float
) -> Estimator:
    pieces = [slice(k, k + NUMBERS_AT_ONCE) for k in range(0, len(values), NUMBERS_AT_ONCE)]

    def estimates() -> Iterator[Floats]:
        return (values[piece][converged[piece]] for piece in pieces)

    def pulls() -> Iterator[Floats]:
        if errors is not None:
            for piece, fitted in zip(pieces, estimates(), strict=True):
                ratios = (fitted - truth) / errors[piece][converged[piece]]
                yield ratios[np.isfinite(ratios)]

    size, mean, spread = _moments(estimates)
    n_pulls, pull_mean, pull_width = _moments(pulls)
    coverage = sum((np.abs(piece) <= z).sum() for piece in pulls()) / n_pulls if n_pulls else np.nan
    numbers = [truth, mean, mean - truth, spread / max(size, 1) ** 0.5, spread, bound]
    return Estimator(*to_jsonable([*numbers, pull_mean, pull_width, coverage]))


def _truth(fitter: Fitter, stated: Mapping[str, float], prefit: bool) -> Floats:
    held = fitter.holding({fitter.model.parameters.index(k): v for k, v in stated.items()})
    return fitter.model.vector(held.start if prefit else blinded(held).valid_best_fit().values)


def _masked(array: Floats, missing: Bools) -> Any:
    """Mask what is missing, and set it to 0 in place."""
    if not missing.any():
        return array
    array[missing] = 0
    return np.ma.array(array, mask=missing)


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
    output: FilePath | None = None,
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
    scheduler: Scheduler | None = None,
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
    output
        A JSON file for the result. Finished toys are kept beside it meanwhile, and the same call
        goes on from them if this one is interrupted.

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
    Count(1, TOY_LIMIT)("toys", toys)
    # Without Asimov data, `prefit` concerns the toys' truth alone.
    settings = Settings.of(locals() | {"prefit": prefit and asimov})
    fitter = make_fitter(model, settings)
    point = _truth(fitter, truth or {}, prefit)
    inputs = dict(fitter.model.workspace), settings, list(parameters or ()), errors
    with resuming(output, "toys", *inputs) as checkpoint:
        result = _study(fitter, point, toys, parameters or (), errors, cl)
        result = replace(result, resumed=checkpoint.resumed_toys if checkpoint else 0)
        if output is not None:
            save(result.to_dict(), output)
    return result


def _kept(fitter: Fitter, flat: Flatness, poi: int | None, parameters: Sequence[str]) -> list[int]:
    """Return the parameters to study, and refuse any that the data cannot measure."""
    asked = [fitter.free_index(name) for name in parameters]
    for index in (i for i in [*asked, poi] if i is not None and flat.touches(i)):
        raise ResultError(unmeasurable(fitter, flat, index))
    free = [int(i) for i in np.flatnonzero(~fitter.fixed) if not flat.touches(i)]
    return asked or [i for i in free if i < fitter.model.parameters.n_global or i == poi] or free


def _study(
    fitter: Fitter, truth: Floats, toys: int, parameters: Sequence[str], errors: bool, cl: float
) -> ToysResult:
    model, flat = fitter.model, flatness(fitter, generic_point(fitter, truth))
    poi = None if model.poi is None or fitter.fixed[model.poi_index()] else fitter.free_index()
    kept, names = _kept(fitter, flat, poi, parameters), model.parameters.names
    # With errors, a toy also keeps the likelihood ratio at the true POI.
    tested = [float(truth[poi])] if errors and poi is not None else []
    per_toy = (2 if errors else 1) * len(kept) + len(tested)
    if toys * per_toy > MAX_TOY_VALUES:
        cause = f"{toys:,} toys of {per_toy:,} values are over the limit of {MAX_TOY_VALUES:,}"
        raise InputError(Problem("toys", cause, "Keep fewer with --parameter or --no-errors."))

    fit = ToyFitter(fitter, poi or 0, tested, start=truth, held_starts=truth[None])
    work = partial(_fit_toys, fit, kept, flat if errors else None)
    drawn = ToyRun(fitter, truth, work).grow(toys)
    ok, z = drawn["converged"], float(ndtri((1 + cl) / 2))
    bounds = without_flat(expected_covariance(fitter, truth, flat.anchors).errors(), flat)[0]
    values = {names[i]: drawn["values"][:, k] for k, i in enumerate(kept)}
    sigmas = {names[i]: drawn["errors"][:, k] for k, i in enumerate(kept) if errors}
    estimators = {
        names[i]: _estimator(truth[i], values[names[i]], sigmas.get(names[i]), ok, bounds[i], z)
        for i in kept
    }
    covered = (drawn["ratio"] <= chdtri(1, 1 - cl))[ok].mean() if tested and ok.any() else None
    return ToysResult(
        n=toys,
        seed=fitter.settings.seed,
        retried=int(drawn["retried"].sum()),
        failed=int((~ok).sum()),
        cl=cl,
        parameters=estimators,
        poi=model.poi,
        poi_coverage=to_jsonable(covered),
        values={name: _masked(array, ~ok) for name, array in values.items()},
        errors={name: _masked(array, ~ok | np.isnan(array)) for name, array in sigmas.items()},
        converged=ok,
    )
