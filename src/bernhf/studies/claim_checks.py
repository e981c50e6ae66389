"""Whether a model can bear a claim about a signal: a limit, a significance or an interval.

A result that fails these checks is still given, with its objections as its failures.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

from bernhf.infer.curvature.imitation import imitated_signal
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.goodness.goodness_of_fit import GoodnessOfFit
from bernhf.infer.goodness.goodness_p_value import against_a_cut
from bernhf.infer.hypotests.claims import Claim
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model import Model
from bernhf.spec.nominal import stated_quantities

AnyClaim = TypeVar("AnyClaim", bound=Claim)

#: Below this p-value, a model with a polynomial supports no claim. It is a tenth of the cut at
#: which an order is rejected, so that a model which passed its selection does not fail here by
#: chance.
UNFIT = 0.001


class ContinuedTable(NamedTuple):
    """A table that is continued beyond its points, from `low` to `high` of its `parameter`."""

    parameter: str
    low: float
    high: float
    sample: str

    def lacks(self, value: float) -> bool:
        """Say whether a value lies outside the points, by more than round-off."""
        slack = 1e-9 * (self.high - self.low)
        return not self.low - slack <= value <= self.high + slack

    def __str__(self) -> str:
        return (
            f"Sample {self.sample!r} has a table only for {self.parameter} from {self.low:g} to "
            f"{self.high:g}, which is continued in a straight line beyond that."
        )


def continued_tables(model: Model) -> Iterator[ContinuedTable]:
    """Yield the tables that do not say what lies beyond their points, and so are extrapolated."""
    for sample in model.layout.samples:
        for _, table in stated_quantities(sample.spec):
            if (
                "at" in table
                and "beyond" not in table
                and table["of"] in model.parameters.positions
            ):
                yield ContinuedTable(table["of"], table["at"][0], table["at"][-1], sample.name)


def goodness_for_a_claim(fitter: Fitter) -> tuple[GoodnessOfFit | None, list[str]]:
    """Return the goodness of the best fit, and the objection to it if there is one.

    Expected data have none. Toys are drawn only where they could change the verdict.
    """
    best = fitter.valid_best_fit()
    if fitter.settings.asimov or (goodness := FitResult(fitter, best).chi_square) is None:
        return None, []
    cut = UNFIT if fitter.model.workspace.polynomials else None
    goodness = against_a_cut(goodness, fitter, best.values, cut)
    if cut is None or goodness.p_value is None or goodness.p_value >= cut:
        return goodness, []
    return goodness, [
        f"the model does not describe the data (goodness of fit: p = {goodness.p_value:.2g}, below "
        f"{cut:g}), so this result cannot be trusted. Choose the polynomial's order with `bernhf "
        "select-order --save-workspace` or `bernhf review`. If no order will do, change the "
        "background's shape or narrow the range"
    ]


def judged(result: AnyClaim, fitter: Fitter, *, concerns_the_signal: bool = True) -> AnyClaim:
    """Return a result with the goodness of the fitter's best fit, and any objections to it."""
    model, values = fitter.model, fitter.valid_best_fit().values
    goodness, objections = goodness_for_a_claim(fitter)
    notes = []
    if concerns_the_signal:
        objections += imitated_signal(fitter, values)
    for table in continued_tables(model):
        if table.lacks(values[model.parameters.index(table.parameter)]):
            notes.append(str(table))
    if model.forms.free:
        notes.append(f"The best forms are {model.forms.name}.")
    return replace(
        result,
        goodness_of_fit=goodness,
        objections=list(dict.fromkeys(objections)),
        forms=model.forms.chosen or None,
        notes=list(dict.fromkeys([*result.notes, *notes])),
    )
