"""A peak's shape, fitted to one simulated sample, and the test of whether it describes it.

The sample is counted in bins of equal weight, each with the sum of its squared weights as its
variance. So chi-square holds for any weights, negative ones too. A fit is bad only if its misfit is
both significant and large enough to matter: a huge sample shows every formula to be imperfect.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bernhf.arrays import NO_YIELD, Floats, Ints
from bernhf.building.formulas import shape_type
from bernhf.building.histogram import EventList, Histogram
from bernhf.errors import suggest
from bernhf.shapes import bin_fractions
from bernhf.spec.problems import input_error, quote


class FormKey(NamedTuple):
    """A key that sets a peak's form. A length is measured in units of the core's `sigma`."""

    start: float
    lower: float
    upper: float
    is_length: bool = False


# Beyond these bounds a tail no longer changes. The core is the narrowest Gaussian of a sum.
_ALPHA, _POWER = FormKey(1.5, 0.2, 6), FormKey(5, 1, 100)
_SHIFT = FormKey(0, -10, 10, is_length=True)
#: The shapes that can be fitted, from the simplest, with their keys besides `mean` and `sigma`.
FORMS: dict[str, dict[str, FormKey]] = {
    "gaussian": {},
    "crystal_ball_lo": {"alpha": _ALPHA, "n": _POWER},
    "double_gaussian": {
        "shift2": _SHIFT,
        "sigma2": FormKey(2, 1, 30, is_length=True),
        "fraction2": FormKey(0.25, 0.001, 0.95),
    },
    "crystal_ball": {"alpha_lo": _ALPHA, "n_lo": _POWER, "alpha_hi": _ALPHA, "n_hi": _POWER},
    "triple_gaussian": {
        "shift2": _SHIFT,
        "sigma2": FormKey(1.7, 1, 30, is_length=True),
        "fraction2": FormKey(0.3, 0.001, 0.7),
        "shift3": _SHIFT,
        "sigma3": FormKey(4, 1, 30, is_length=True),
        "fraction3": FormKey(0.08, 0.001, 0.29),
    },
}

_EVENTS_PER_BIN = 25  # effective events: enough for a bin's content to be Gaussian
_BINS_POWER = 0.45  # more bins than events to this power only dilute the test
_FEWEST_BINS, _MOST_BINS = 5, 80
#: A shape is fitted to a sample with the weight of this many events. A sparser one borrows one.
FEWEST_EVENTS = 20
# A misfit is refused if its p-value is below the first, over the number of fits in the whole build,
# and it is larger than the second.
_REFUSED_P, _REFUSED_MISFIT = 1e-3, 0.05
# Nothing more flexible is looked for if the p-value is above the first, or the misfit is smaller.
_GOOD_P, _GOOD_MISFIT = 0.01, 0.015
# In choosing a shape, a parameter must gain two sigma on a sample of at most this many events.
_PENALTY, _CHOICE_EVENTS = 4, 20_000


@dataclass(frozen=True)
class Simulated:
    """A sample inside a channel's `span`. `exact` says that it came without variances.

    It is one of `n_fits` that are tested, of which some will look poor by chance.
    """

    edges: Floats
    sums: Floats
    variances: Floats
    span: tuple[float, float]
    exact: bool = False
    n_fits: int = 1

    @classmethod
    def of(cls, sample: Histogram | EventList, span: tuple[float, float], n_fits: int = 1) -> Self:
        """Count a sample in bins of about equal weight."""
        if isinstance(sample, EventList):
            counted = _counted_events(sample, span)
        else:
            counted = _merged_bins(sample.merged([sample.axes[0].inside(*span)]))
        exact = not counted.variances.any()
        # Without variances, shapes are compared as if the sample had as many events as can count.
        assumed = np.abs(counted.values) * counted.values.sum() / _CHOICE_EVENTS
        variances = assumed if exact else counted.variances
        return cls(counted.axes[0].edges, counted.values, variances, span, exact, n_fits)

    @property
    def effective_events(self) -> float:
        """How many unweighted events would be as precise."""
        return np.inf if self.exact else _size(self.sums, self.variances).events

    @cached_property
    def quartiles(self) -> Floats:
        shares = np.append(0, np.cumsum(self.sums.clip(0)))
        return np.interp([0.25, 0.5, 0.75], shares / shares[-1], self.edges)

    @np.errstate(all="ignore")  # the squares of tiny weights underflow
    def pulls(self, expected: Floats) -> Floats:
        """Return each bin's residual in sigmas, on the square-root scale: there it is symmetric."""
        sums = self.sums.clip(0)
        per_event = self.variances.sum() / self.sums.sum()
        # One event of the usual weight is added, so that an empty bin has a precision too.
        precision = (sums + per_event) / (self.variances + per_event**2)
        return 2 * (np.sqrt(sums) - np.sqrt(expected.clip(0))) * np.sqrt(precision)


class Size(NamedTuple):
    """A sample's sum of weights, and the number of unweighted events that would be as precise."""

    total: float
    events: float

    def require_enough(self) -> None:
        """Refuse a sample that is empty, or too small to fit."""
        if self.total <= 0:
            cause = "the sample has no positive yield inside the range"
            raise input_error(cause, "Check its unit, its weights and its scale.")
        if self.events < FEWEST_EVENTS:
            cause = f"the sample has the weight of {self.events:.3g} events inside the range"
            remedy = (
                f"A fit needs {FEWEST_EVENTS}, and the channel has no larger sample of the same "
                "peak to take the shape from. Simulate more, or give a formula."
            )
            raise input_error(cause, remedy)


def _size(weights: Floats, squares: Floats) -> Size:
    if (total := float(weights.sum())) < NO_YIELD:
        return Size(0.0, 0.0)
    return Size(total, total**2 / float(squares.sum()) if squares.any() else np.inf)


def size_inside(sample: Histogram | EventList, span: tuple[float, float]) -> Size:
    """Return the size of the part of a sample that lies in a range."""
    if isinstance(sample, EventList):
        weights = sample.weights[(sample.values >= span[0]) & (sample.values <= span[1])]
        return _size(weights, weights**2)
    if len(sample.axes) > 1:
        raise input_error("a shape is fitted on one axis only", "Give a projection.")
    edges = sample.axes[0].edges
    centres = (edges[:-1] + edges[1:]) / 2
    inside = (centres >= span[0]) & (centres <= span[1])
    return _size(sample.values[inside], sample.variances[inside])


def _cuts(weights: Floats, squares: Floats) -> Ints:
    """Return the indices of the entries after which to cut, for bins of equal weight."""
    events = _size(weights, squares).events
    bins = np.clip(min(events / _EVENTS_PER_BIN, events**_BINS_POWER), _FEWEST_BINS, _MOST_BINS)
    shares = np.cumsum(np.abs(weights))
    return np.searchsorted(shares, np.linspace(0, shares[-1], int(bins) + 1)[1:-1])


def _counted_events(events: EventList, span: tuple[float, float]) -> Histogram:
    inside = np.flatnonzero((events.values >= span[0]) & (events.values <= span[1]))
    inside = inside[np.argsort(events.values[inside])]
    values, weights = events.values[inside], events.weights[inside]
    last = values[_cuts(weights, weights**2)]
    # Cut halfway to the next value: rounded values then lie in the middle of their steps.
    following = np.append(values, span[1])[np.searchsorted(values, last, side="right")]
    return _enough_bins(events.binned(np.unique([*span, *(last + following) / 2])))


def _merged_bins(histogram: Histogram) -> Histogram:
    cuts = _cuts(histogram.values, histogram.variances)
    # Both edges of each bin at a cut stay, so that a full bin is not merged with an empty tail.
    full = cuts[histogram.values[cuts] > histogram.values.sum() / len(cuts)]
    kept = np.unique([0, *full, *(cuts + 1), len(histogram.values)])
    return _enough_bins(histogram.merged([kept]))


def _enough_bins(histogram: Histogram) -> Histogram:
    if (filled := np.count_nonzero(histogram.values)) < 3:
        cause = f"the sample fills only {filled} bins, which does not show its shape"
        raise input_error(cause, "Give finer bins, or leave out 'fit' to use it as a template.")
    return histogram


@dataclass(frozen=True)
class Peak:
    """A shape by its position, its core's width, and a `form` that has no unit."""

    kind: str
    mean: float
    sigma: float
    form: Mapping[str, float]

    def shares(self, edges: Floats) -> Floats:
        """Return the share of each bin."""
        keys = {"mean": self.mean, "sigma": self.sigma}
        for key, value in self.form.items():
            keys[key] = value * self.sigma if FORMS[self.kind][key].is_length else value
        return bin_fractions(self.kind, keys, edges)


@dataclass(frozen=True)
class PeakFit:
    """A peak beside a sample. `n_fitted` counts the parameters that came from it, and the yield."""

    sample: Simulated
    peak: Peak
    n_fitted: int

    @cached_property
    def _expected(self) -> Floats:
        return self.sample.sums.sum() * self.peak.shares(self.sample.edges)

    @property
    def total(self) -> float:
        """The yield in the channel's range, of which a histogram may cover only a part."""
        (lo, hi), (first, *_, last) = self.sample.span, self.sample.edges
        edges = np.unique([lo, first, last, hi])
        covered = self.peak.shares(edges)[np.searchsorted(edges, first)]
        return float(self.sample.sums.sum() / covered)

    @cached_property
    def chi_square(self) -> float:
        """With the normalisation that suits best."""
        data = self.sample.pulls(np.zeros_like(self._expected))
        model = data - self.sample.pulls(self._expected)
        value = float(data @ data - (data @ model) ** 2 / (model @ model))
        return value if np.isfinite(value) else np.inf

    @property
    def dof(self) -> int:
        return len(self.sample.sums) - self.n_fitted

    @property
    def p_value(self) -> float | None:
        """None if there is nothing to test, or if the sample has no variances."""
        from scipy.special import chdtrc

        if self.sample.exact or self.dof < 1:
            return None
        return float(chdtrc(self.dof, max(self.chi_square, 0)))

    @cached_property
    def misfit(self) -> float:
        """The rms difference of the two densities over the fit's rms, less the sample's noise.

        On a large, flat background, it bounds the relative bias of a fitted signal yield.
        """
        sample, widths = self.sample, np.diff(self.sample.edges)
        squares = (sample.sums - self._expected) ** 2
        if not sample.exact:
            squares -= sample.variances * max(self.dof, 0) / len(widths)
        ratio = (squares / widths).sum() / (self._expected**2 / widths).sum()
        return float(np.sqrt(max(ratio, 0))) if np.isfinite(ratio) else np.inf

    def _worse_than(self, p_value: float, misfit: float) -> bool:
        significant = self.sample.exact or (self.p_value is not None and self.p_value < p_value)
        return significant and self.misfit > misfit

    @property
    def significant(self) -> bool:
        """Whether the misfit stands out from the sample's noise."""
        return self._worse_than(_GOOD_P, 0)

    @property
    def good(self) -> bool:
        """Whether there is no reason to try anything more flexible."""
        return not self._worse_than(_GOOD_P, _GOOD_MISFIT)

    @property
    def bad(self) -> bool:
        return self._worse_than(_REFUSED_P / self.sample.n_fits, _REFUSED_MISFIT)

    def require_acceptable(self, remedy: str) -> Self:
        """Refuse a bad fit."""
        if self.bad:
            test = f", chi-square {self.chi_square:.0f} for {self.dof} degrees of freedom"
            cause = (
                f"a {self.peak.kind} does not describe the sample: it is off by {self.misfit:.1%}"
                f"{'' if self.sample.exact else test}, and {_REFUSED_MISFIT:.0%} is allowed"
            )
            raise input_error(cause, remedy)
        return self


def fit_peak(sample: Simulated, kind: str, form: Mapping[str, float], free_form: bool) -> PeakFit:
    """Fit a peak's position and width. Its `form` is held, or is where the fit starts."""
    from scipy.optimize import least_squares

    lower, centre, upper = sample.quartiles
    width, total = (upper - lower) / 1.35, sample.sums.sum()  # a Gaussian's quartiles
    free = FORMS[kind] if free_form else {}

    def peak_at(x: Floats) -> Peak:
        fitted = dict(zip(free, x[3:].tolist(), strict=True))
        return Peak(kind, float(centre + width * x[1]), float(width * x[2]), {**form, **fitted})

    def pulls(x: Floats) -> Floats:
        return np.nan_to_num(sample.pulls(x[0] * total * peak_at(x).shares(sample.edges))).clip(
            -1e100, 1e100
        )

    keys = [FormKey(1, 0.1, 10), FormKey(0, -10, 10), FormKey(0.9, 0.01, 30)]
    keys += [limits._replace(start=form[key]) for key, limits in free.items()]
    start, lowest, highest, _ = np.array(keys, dtype=float).T
    solution = least_squares(pulls, start, bounds=(lowest, highest), ftol=1e-6, max_nfev=100)
    return PeakFit(sample, peak_at(solution.x), len(start))


def choose_peak(sample: Simulated, wanted: str) -> PeakFit:
    """Fit the shape that is named or, for "auto", the one that suits best. Refuse a bad fit."""
    kind = shape_type(wanted)
    if kind not in (*FORMS, "auto"):
        remedy = suggest(kind, [*FORMS, "auto"])
        raise input_error(f"{quote(wanted)} is no shape that can be fitted", remedy, "fit")

    def fitted(kind: str) -> PeakFit:
        return fit_peak(sample, kind, {k: key.start for k, key in FORMS[kind].items()}, True)

    def score(fit: PeakFit) -> tuple[bool, float]:
        share = 1 if sample.exact else min(1, _CHOICE_EVENTS / sample.effective_events)
        return fit.bad, share * fit.chi_square + _PENALTY * fit.n_fitted

    bins = len(sample.sums)
    possible = [name for name, form in FORMS.items() if not form or len(form) + 3 < bins]
    if kind != "auto":
        if kind not in possible:
            cause = f"the sample fills {bins} bins, too few for a {kind}"
            raise input_error(cause, "Give more events or finer bins, or fit a simpler shape.")
        return fitted(kind).require_acceptable("Name another shape, or 'auto'.")
    best = min((fitted(name) for name in possible if name != "triple_gaussian"), key=score)
    if not best.good and "triple_gaussian" in possible:  # the slowest fit, and seldom needed
        best = min(best, fitted("triple_gaussian"), key=score)
    return best.require_acceptable("No other shape does. Leave out 'fit' to use it as a template.")
