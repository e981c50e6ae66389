"""The Monte Carlo study of the estimators: bias, spread, pulls and coverage."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtri

from bernhf import defaults
from bernhf.arrays import Bools, Floats
from bernhf.errors import InputError, Problem, ResultError
from bernhf.files import FilePath, write_atomic
from bernhf.infer.estimation.covariance import covariance_at, expected_covariance
from bernhf.infer.estimation.identifiability import Flatness, flatness, generic_point
from bernhf.infer.estimation.mle import unmeasurable, without_flat
from bernhf.infer.minimization.datasets import blinded, make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import TOY_LIMIT, Counts, Settings, Source, check_count, check_fraction
from bernhf.infer.toy_mc.toy_engine import run_toys, too_many_failed
from bernhf.keywords import public
from bernhf.model import Data
from bernhf.results import Result, Table, spreadsheet_text, to_jsonable
from bernhf.spec.size_limits import MAX_TOY_VALUES

#: Toys are summed and written in pieces of this many numbers, so that none is held twice.
_NUMBERS_AT_ONCE = 1_000_000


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
        write_atomic(path, self._csv_pieces())

    def _csv_pieces(self) -> Iterator[bytes]:
        columns: dict[str, Any] = {"converged": self.converged.view(np.uint8), **self.values}
        columns.update({f"{name} error": errors for name, errors in self.errors.items()})
        yield _csv([["toy", *map(spreadsheet_text, columns)]])
        step = max(1, _NUMBERS_AT_ONCE // len(columns))
        for first in range(0, self.n, step):
            block = (column[first : first + step].tolist() for column in columns.values())
            yield _csv(zip(range(first, self.n), *block, strict=False))


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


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
    pieces = [slice(k, k + _NUMBERS_AT_ONCE) for k in range(0, len(values), _NUMBERS_AT_ONCE)]

    def estimates() -> Iterator[Floats]:
        return (values[piece][converged[piece]] for piece in pieces)

    def pulls() -> Iterator[Floats]:
        if errors is not None:
            for piece, fitted in zip(pieces, estimates(), strict=True):
                found = (fitted - truth) / errors[piece][converged[piece]]
                yield found[np.isfinite(found)]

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
    # With errors, a toy also keeps the likelihood ratio at the true POI.
    per_toy = 2 * len(kept) + (poi_index is not None) if errors else len(kept)
    if toys * per_toy > MAX_TOY_VALUES:
        cause = f"{toys:,} toys of {per_toy:,} values are over the limit of {MAX_TOY_VALUES:,}"
        raise InputError(Problem("toys", cause, "Keep fewer with --parameter or --no-errors."))

    work = partial(_fit_toys, fitter, point, kept, *((flat, poi_index) if errors else (None, None)))
    drawn = run_toys(fitter, point, toys, work)
    ok, z = drawn["converged"], float(ndtri((1 + cl) / 2))
    bounds = without_flat(expected_covariance(fitter, point, flat.anchors).errors(), flat)[0]
    values = {names[i]: drawn["values"][:, k] for k, i in enumerate(kept)}
    sigmas = {names[i]: drawn["errors"][:, k] for k, i in enumerate(kept) if errors}
    estimators = {
        names[i]: _estimator(point[i], values[names[i]], sigmas.get(names[i]), ok, bounds[i], z)
        for i in kept
    }
    covered = (
        float((drawn["ratio"] <= chdtri(1, 1 - cl))[ok].mean())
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
