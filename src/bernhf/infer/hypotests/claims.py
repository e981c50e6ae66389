"""What every claim about a signal carries: how well its model describes the data."""

from dataclasses import dataclass, field, fields
from typing import Any

from bernhf.infer.estimation.mle import describe_p
from bernhf.infer.goodness.goodness_of_fit import GoodnessOfFit
from bernhf.results import Result


@dataclass(frozen=True, repr=False, kw_only=True)
class Claim(Result):
    """A limit, a significance or an interval, with the `goodness_of_fit` of its best fit.

    Expected results have none. `objections` say why the model cannot bear the claim, and what to
    do. If samples have alternative `forms`, those of the best fit are named.
    """

    notes: list[str] = field(default_factory=list)
    goodness_of_fit: GoodnessOfFit | None = None
    objections: list[str] = field(default_factory=list)
    forms: dict[str, str] | None = None

    @property
    def failures(self) -> tuple[str, ...]:
        """The model does not describe the data, or cannot tell the signal from the background."""
        return tuple(self.objections)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: the claim itself, and then what every claim has."""
        shown = super().to_dict()
        common = {one.name: shown.pop(one.name) for one in fields(Claim)}
        return shown | common


def goodness_notes(goodness: GoodnessOfFit | None, fit: str = "the best fit") -> list[str]:
    """Describe a goodness of fit in one sentence, if it has a p-value."""
    if goodness is None or goodness.p_value is None:
        return []
    return [
        f"Goodness of {fit}: a deviance of {goodness.deviance:.4g} for {goodness.dof} degrees of "
        f"freedom, {describe_p(goodness)}."
    ]
