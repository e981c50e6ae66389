"""The maximum-likelihood fit, and its result."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bernhf import defaults
from bernhf.arrays import Bools, Floats
from bernhf.backends import Minima, Minimum
from bernhf.errors import InputError, Problem, ResultError, suggest
from bernhf.infer.curvature.covariance import (
    Covariance,
    at_bounds,
    covariance_within_bounds,
    errors_at,
)
from bernhf.infer.curvature.identifiability import Flatness, flatness
from bernhf.infer.curvature.imitation import imitated_signal
from bernhf.infer.estimation.settings import CORRELATIONS_SHOWN, ENDLESS_POWER, MOST_PER_BIN_SHOWN
from bernhf.infer.goodness.channel_goodness import ChannelGoodness, channel_goodness
from bernhf.infer.goodness.goodness_of_fit import GoodnessOfFit, goodness_of_fit
from bernhf.infer.goodness.goodness_p_value import calibrated
from bernhf.infer.minimization.datasets import blind_values, make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.infer.toy_mc.tail import Tail, too_many_failed
from bernhf.keywords import public
from bernhf.model import Model
from bernhf.model.densities import densities
from bernhf.model.domain import binding_polynomials, edge_places
from bernhf.options import TOY_LIMIT, Count
from bernhf.parallel import Scheduler
from bernhf.results import Cell, Result, Table, format_cell, join_names, to_jsonable
from bernhf.spec.size_limits import MAX_DENSE_PARAMETERS, MAX_WRITTEN_PARAMETERS


@dataclass(frozen=True, repr=False, eq=False)
class FitResult(Result):
    """A fit. Everything beyond the minimum itself is computed on first use.

    An error is None for a parameter that is fixed, lies on a flat direction, or has no curvature.
    A parameter on a bound is held for the errors of the others, and so is a yield that is 0.
    `toys` and `max_toys` are as in `fit`. A `rank` replaces the one at the fit in the degrees of
    freedom.
    """

    fitter: Fitter = field(repr=False)
    best: Minimum = field(repr=False)
    toys: int | None = field(default=None, repr=False)
    full_covariance: bool = field(default=False, repr=False)
    max_toys: int = field(default=defaults.MAX_TOYS, repr=False)
    rank: int | None = field(default=None, repr=False)

    @property
    def model(self) -> Model:
        """The model that was fitted."""
        return self.fitter.model

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in the order of `covariance`."""
        return self.model.parameters.names

    @property
    def converged(self) -> bool:
        """Whether the gradient and the curvature show a minimum."""
        return self.best.converged

    @cached_property
    def values(self) -> Mapping[str, float]:
        """The best fit, by name."""
        return MappingProxyType(dict(zip(self.names, self.best.values.tolist(), strict=True)))

    @property
    def mle_parameters(self) -> dict[str, list[float]]:
        """The best fit as pyhf prints it: a list of values for each modifier's name."""
        sets = self.model.parameters.sets
        return {name: self.best.values[members].tolist() for name, members in sets.items()}

    @property
    def forms(self) -> dict[str, str]:
        """For a stored envelope, the name of the form that the fit took in each choice."""
        return self.model.forms.chosen

    @cached_property
    def twice_nll(self) -> float:
        """-2 ln L, with pyhf's constants."""
        return self.best.deviance + float(self.model.deviance_offset(self.fitter.data)[0])

    @cached_property
    def flatness(self) -> Flatness:
        """The flat directions, by index."""
        return (
            flatness(self.fitter, self.best.values, fitted=True)
            if self.converged
            else Flatness.none(len(self.names))
        )

    @property
    def flat_directions(self) -> list[list[str]]:
        """The parameters on each direction that the data cannot measure."""
        return [[self.names[i] for i in members] for members in self.flatness.directions]

    @cached_property
    def failures(self) -> tuple[str, ...]:
        """Why the fit is not valid."""
        if not self.converged:
            return (f"the fit failed: {self.fitter.failure(self.best.deviance, self.best.values)}",)
        lost: tuple[str, ...] = ()
        if self.toys and self.toy_p:
            lost = too_many_failed(self.toy_p.failed, self.toys)
        if self.model.poi is not None and self.flatness.touches(poi := self.model.poi_index()):
            return (unmeasurable(self.fitter, self.flatness, poi), *lost)
        return (*imitated_signal(self.fitter, self.best.values), *lost)

    @property
    def valid(self) -> bool:
        """Whether the fit converged, and the data can tell the signal from all else."""
        return not self.failures

    @cached_property
    def covariance_operator(self) -> Covariance:
        """The covariance as an operator. Flat directions, bounds and edges are held."""
        return covariance_within_bounds(self.fitter, self.best.values[None], self.flatness.anchors)

    @cached_property
    def error_vector(self) -> Floats:
        """The errors in the model's order, with NaN where there is none."""
        if not self.converged:
            return np.full(len(self.names), np.nan)
        point, anchors = self.best.values[None], self.flatness.anchors
        errors = errors_at(self.fitter, point, anchors, within_bounds=self.covariance_operator)
        return np.where(self._exponential, np.nan, without_flat(errors, self.flatness)[0])

    @cached_property
    def errors(self) -> Mapping[str, float | None]:
        """The errors from the second derivatives, by name."""
        errors = [None if e != e else e for e in self.error_vector.tolist()]
        return MappingProxyType(dict(zip(self.names, errors, strict=True)))

    @cached_property
    def priors(self) -> tuple[Floats, Floats]:
        """The centre and the width of each parameter's constraint, NaN where it has none."""
        parameters = self.model.parameters
        centre = np.full(len(parameters), np.nan)
        centre[parameters.constrained] = self.model.constraint_centres(self.fitter.data)[0]
        return centre, np.where(parameters.is_constrained, parameters.width, np.nan)

    def blanked(self, matrix: Floats) -> Any:
        """Mask the rows and columns of free parameters that have no error."""
        unknown = (np.isnan(self.error_vector) & ~self.fitter.fixed)[: len(matrix)]
        return np.ma.array(matrix, mask=unknown | unknown[:, None]) if unknown.any() else matrix

    def _covariance(self, size: int) -> Floats:
        if size > MAX_DENSE_PARAMETERS:
            remedy = "Use `errors`, or `correlations()`, which leaves out the per-bin parameters."
            raise _too_dense("covariance", size, MAX_DENSE_PARAMETERS, remedy)
        if not self.converged:
            return self.blanked(np.zeros((size, size)))
        matrix = self.covariance_operator.matrix(size)
        # A parameter on a bound has an error, and no correlations.
        np.fill_diagonal(matrix, np.nan_to_num(self.error_vector[:size]) ** 2)
        return self.blanked(matrix)

    @cached_property
    def covariance(self) -> Floats:
        """The dense covariance: 0 for fixed parameters, and masked where there is no error."""
        return self._covariance(len(self.names))

    @cached_property
    def correlation(self) -> Floats:
        """The dense correlation matrix, with zeros and masks as in `covariance`."""
        return self._normalised(self.covariance)

    def _normalised(self, covariance: Floats) -> Floats:
        errors = np.nan_to_num(self.error_vector[: len(covariance)], nan=1)
        return covariance / errors / errors[:, None]

    def correlations(self, per_bin: bool = False) -> tuple[list[str], Floats, Floats]:
        """Return the names, covariance and correlation of the free parameters.

        Per-bin parameters, which may be tens of thousands, are left out unless asked for.
        """
        covariance = self._covariance(
            len(self.names) if per_bin else self.model.parameters.n_global
        )
        free = np.flatnonzero(~self.fitter.fixed[: len(covariance)])
        pairs = np.ix_(free, free)
        return [self.names[i] for i in free], covariance[pairs], self._normalised(covariance)[pairs]

    def density(self, channel: str, x: ArrayLike, sample: str | None = None) -> Floats:
        """Return the fitted events per unit of a channel's axis: of one sample, or of them all.

        `x` is a number or an array. A template is constant within each bin, and a formula is
        smooth. Off the axis the density is 0.
        """
        samples = [s.name for s in self.model.layout.samples if s.channel.name == channel]
        if samples and sample is not None and sample not in samples:
            cause = f"there is no sample {sample!r}"
            raise InputError(Problem(f"channel {channel!r}", cause, suggest(sample, samples)))
        if not self.converged:
            raise ResultError(*self.failures)
        places = np.asarray(x, dtype=float)
        each = densities(
            self.model, self.best.values[None], channel, places.ravel(), self.fitter.data
        )
        chosen = [sample in (None, name) for name in samples]
        return each[0, chosen].sum(axis=0).reshape(places.shape)[()]

    @cached_property
    def at_bound(self) -> list[str]:
        """The free parameters that ended on a bound."""
        return [self.names[i] for i in np.flatnonzero(at_bounds(self.fitter, self.best.values))]

    @property
    def _exponential(self) -> Bools:
        powers = self.model.tail_powers & ~self.fitter.fixed
        return (
            powers & (self.best.values > ENDLESS_POWER) & ~at_bounds(self.fitter, self.best.values)
        )

    @property
    def exponential_tails(self) -> list[str]:
        """The powers of tails that went to infinity, where a tail is exponential."""
        return [self.names[i] for i in np.flatnonzero(self._exponential)]

    @cached_property
    def on_edge(self) -> list[str]:
        """The empty bins whose yield ended at 0, the edge of the likelihood's domain."""
        return edge_places(self.model, self.best.values, self.fitter.data)

    @cached_property
    def polynomials_at_zero(self) -> dict[str, list[str]]:
        """For each polynomial that the fit would have taken below 0, the bins where it is 0."""
        return binding_polynomials(self.model, self.best.values)

    @cached_property
    def chi_square(self) -> GoodnessOfFit | None:
        """The goodness of fit by chi-square alone, which needs no toys.

        None if the fit failed, or events are weighted.
        """
        if not self.converged or self.fitter.data.has_weighted_events:
            return None
        values, deviance, _ = self.best
        found = Minima(values[None], np.array([deviance]), np.array([True]), np.array([False]))
        rank = self.flatness.rank if self.rank is None else self.rank
        return goodness_of_fit(self.fitter, found, rank)

    @cached_property
    def goodness_of_fit(self) -> GoodnessOfFit | None:
        """The deviance with its best p-value, and Pearson's statistic. None if the fit failed."""
        if self.chi_square is None:
            return None
        whole = calibrated(self.chi_square, self.fitter, self.best.values, self.toys, self.max_toys)
        return replace(whole, judge_channels=partial(_channel_goodness, self))

    @property
    def toy_p(self) -> Tail | None:
        """The toys of the goodness of fit, if it has any."""
        return self.goodness_of_fit.toys if self.goodness_of_fit else None

    @cached_property
    def doubts(self) -> list[str]:
        """The reasons not to trust chi-square for a likelihood ratio with this fit in it."""
        if self.chi_square is None:
            return []
        under_polynomial = self.model.shape_parameters_under_polynomial
        found = {
            "low counts": self.chi_square.low_counts,
            "a parameter on a bound": self.at_bound,
            "a yield of 0": self.on_edge,
            "a polynomial at 0": self.polynomials_at_zero,
            "a free shape under a polynomial": not self.fitter.fixed[under_polynomial].all(),
        }
        return [reason for reason, applies in found.items() if applies]

    def _written_covariance(self) -> dict[str, Any]:
        """Return the matrices for JSON, or None for each if they are too large to write."""
        size = len(self.names) if self.full_covariance else self.model.parameters.n_global
        names = [self.names[i] for i in np.flatnonzero(~self.fitter.fixed[:size])]
        if len(names) > MAX_WRITTEN_PARAMETERS:
            return {"names": names, "matrix": None, "correlation": None}
        _, covariance, correlation = self.correlations(self.full_covariance)
        return {"names": names, "matrix": covariance, "correlation": correlation}

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        bounded = set(self.at_bound)
        parameters = {
            name: {
                "value": value,
                "error": self.errors[name],
                "fixed": fixed,
                "at_bound": name in bounded,
            }
            for (name, value), fixed in zip(
                self.values.items(), self.fitter.fixed.tolist(), strict=True
            )
        }
        goodness = to_jsonable(self.goodness_of_fit) or dict.fromkeys(
            ("deviance", "dof", "p_value")
        )
        goodness["channels"] = self.goodness_of_fit.channels if self.goodness_of_fit else {}
        if self.toy_p:
            goodness["p_toys"] = self.toy_p.p
        return to_jsonable(
            {
                "valid": self.valid,
                "converged": self.converged,
                "reasons": self.failures,
                "twice_nll": self.twice_nll,
                "poi": self.model.poi,
                "parameters": parameters,
                "mle_parameters": self.mle_parameters,
                "goodness_of_fit": goodness,
                "forms": self.forms,
                "form_indices": self.model.forms.indices,
                "flat_directions": self.flat_directions,
                "on_edge": self.on_edge,
                "exponential_tails": self.exponential_tails,
                "polynomials_at_zero": self.polynomials_at_zero,
                "covariance": self._written_covariance(),
            }
        )

    def tables(self) -> list[Table]:
        """Describe the fit for people."""
        return _tables(self)


def _channel_goodness(result: FitResult) -> Mapping[str, ChannelGoodness]:
    """Judge each channel. One that is the whole model has the p-value of the whole."""
    whole, (first, *others) = result.goodness_of_fit, result.model.layout.channels
    if whole and not others and not len(result.model.parameters.constrained):
        return {first.name: ChannelGoodness(whole.deviance, whole.dof, whole.p_value)}
    return channel_goodness(result.fitter, result.best.values, result.covariance_operator)


def _too_dense(place: str, parameters: int, limit: int, remedy: str) -> InputError:
    cause = f"a matrix of {parameters:,} parameters is over the limit of {limit:,}"
    return InputError(Problem(place, cause, remedy))


def without_flat(errors: Floats, flat: Flatness) -> Floats:
    """Blank, in place, the errors (batch, parameters) of the parameters on flat directions."""
    for members in flat.directions:
        errors[:, members] = np.nan
    return errors


def unmeasurable(fitter: Fitter, flat: Flatness, index: int) -> str:
    """Explain that a parameter lies on a flat direction."""
    names = fitter.model.parameters.names
    others = sorted(
        {i for members in flat.directions if index in members for i in members} - {index}
    )
    if not others:
        return f"{names[index]} cannot be measured: it has no effect on the bins that are fitted"
    joined = join_names([names[i] for i in others])
    return (
        f"{names[index]} cannot be measured: it lies on a flat direction with {joined}. Fix one of "
        'those, or give the polynomial "normalized": true so that it changes the shape alone'
    )


@public
def fit(
    model: Source,
    *,
    toys: int | None = None,
    max_toys: int = defaults.MAX_TOYS,
    full_covariance: bool = False,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> FitResult:
    """Maximise the likelihood.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    toys
        Toys for the goodness of fit, which is computed on first use. By default they are drawn
        only where no formula is right. 0 gives plain chi-square.
    max_toys
        The most toys that the default draws.
    full_covariance
        Put per-bin parameters into the covariance of `to_dict`.

    Returns
    -------
    FitResult
        Values, errors, covariance and goodness of fit. Check `.valid`.

    Examples
    --------
    >>> result = bernhf.fit(bernhf.load("workspaces/note_example.json"))
    >>> result.valid
    True
    """
    Count(1, TOY_LIMIT)("max_toys", max_toys)
    fitter = make_fitter(model, Settings.of(locals()), weighted_events=not toys)
    if full_covariance and (size := len(fitter.start)) > MAX_WRITTEN_PARAMETERS:
        remedy = "Leave the option out: the JSON still has the error of each parameter."
        raise _too_dense("full_covariance", size, MAX_WRITTEN_PARAMETERS, remedy)
    return FitResult(
        fitter, fitter.best, toys=toys, full_covariance=full_covariance, max_toys=max_toys
    )


def cautions(result: FitResult) -> list[str]:
    """Return what a reader must know about a fit that converged."""
    notes = [
        f"Flat direction, so no errors: {join_names(names)}."
        for names in result.flat_directions[:5]
    ]
    if len(result.flat_directions) > 5:
        notes.append(f"There are {len(result.flat_directions)} flat directions in all.")
    if (forms := result.model.forms).free:
        notes.append(
            f"The best forms are {forms.name}, and -2 ln L includes their penalty of "
            f"{forms.penalty:g}. Errors are for these forms: `interval` profiles the choice too."
        )
    if result.at_bound:
        notes.append(f"On a bound: {join_names(result.at_bound)}.")
    if result.exponential_tails:
        notes.append(
            f"Infinite, so that tail is exponential: {join_names(result.exponential_tails)}."
        )
    if result.on_edge:
        notes.append(f"On the edge of the domain, with a yield of 0: {join_names(result.on_edge)}.")
    notes += [
        f"{name} may not be negative, and is 0 in {join_names(bins)}."
        for name, bins in result.polynomials_at_zero.items()
    ]
    return notes


def _parameters(result: FitResult) -> Table:
    parameters, bounded = result.model.parameters, set(result.at_bound)
    flat = {name for names in result.flat_directions for name in names}
    hidden = len(parameters) - parameters.n_global
    hidden = hidden if hidden > MOST_PER_BIN_SHOWN else 0
    rows: list[list[Cell]] = []
    for i, name in enumerate(result.names):
        if i < len(parameters) - hidden or name == result.model.poi:
            marks = {
                "POI": name == result.model.poi,
                "fixed": result.fitter.fixed[i],
                "at bound": name in bounded,
                "flat": name in flat,
            }
            note = ", ".join(mark for mark, applies in marks.items() if applies)
            rows.append([name, result.values[name], result.errors[name], note])
    notes = cautions(result) if result.converged else ["These values are not a minimum."]
    if result.converged and result.at_bound:
        notes.append("The other errors are with those held. For their own range, use `interval`.")
    if result.fitter.data.has_weighted_events:
        notes.append(
            "Events are weighted, so errors come from the sandwich formula, and differences of "
            "-2 ln L are not chi-square. For a goodness of fit or an interval, bin the events."
        )
    if masked := list(blind_values(result.fitter)):
        notes.append(f"A mask hides most of what these act on: {join_names(masked)}. Try --asimov.")
    if hidden:
        notes.append(f"The {hidden} per-bin parameters are in the JSON.")
    title = f"Fit: {'valid' if result.valid else 'NOT VALID'}, -2 ln L = {result.twice_nll:.4f}"
    return Table(title, ["parameter", "value", "error", ""], rows, notes)


def _correlations(result: FitResult) -> list[Table]:
    names, _, matrix = result.correlations()
    values = np.ma.filled(matrix, 0)
    first, second = np.triu_indices(len(names), 1)
    order = np.argsort(-np.abs(values[first, second]), kind="stable")[:CORRELATIONS_SHOWN]
    rows = [
        (names[i], names[j], round(float(values[i, j]), 3))
        for i, j in zip(first[order], second[order], strict=True)
        if round(values[i, j], 3)
    ]
    notes = []
    if len(names) > MAX_WRITTEN_PARAMETERS:
        notes.append(f"With over {MAX_WRITTEN_PARAMETERS:,} parameters, the JSON has no matrices.")
    columns = ["parameter", "with", "correlation"]
    return [Table("Strongest correlations", columns, rows, notes)] if rows else []


def describe_p(goodness: GoodnessOfFit) -> str:
    """Give a goodness of fit's p-value, and its method."""
    if goodness.toys:
        return f"p = {goodness.toys}"
    source = "the deviance's exact moments" if goodness.method == "moments" else "chi-square"
    return f"p = {goodness.p_value:.3g} from {source}"


def _tables(result: FitResult) -> list[Table]:
    """Return the parameters, the strongest correlations, and the goodness of fit."""
    if (goodness := result.goodness_of_fit) is None:
        return [_parameters(result), *(_correlations(result) if result.converged else [])]
    rows = [
        ("likelihood ratio", goodness.deviance, goodness.dof, goodness.p_value),
        ("Pearson", goodness.pearson, goodness.dof, goodness.p_pearson),
    ]
    notes = [
        f"{name} is counted in {format_cell(n)} equal bins."
        for name, n in goodness.event_bins.items()
    ]
    if goodness.method != "asymptotic":
        chi_square = format_cell(goodness.asymptotic["p_value"])
        notes.append(f"Likelihood ratio: {describe_p(goodness)}. Chi-square gives {chi_square}.")
    judged = Table("Goodness of fit", ["statistic", "value", "dof", "p"], rows, notes)
    by_channel = [(name, *astuple(one)) for name, one in goodness.channels.items()]
    many = len(by_channel) > 1
    channels = Table("Goodness of fit by channel", ["channel", "deviance", "dof", "p"], by_channel)
    return [_parameters(result), *_correlations(result), judged, *([channels] if many else [])]
