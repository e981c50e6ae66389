"""The result of discrete profiling."""

from dataclasses import dataclass

from bernhf.infer.profiles import Interval, IntervalResult
from bernhf.results import Cell, Result, Table


@dataclass(frozen=True)
class EnvelopeModel:
    """One candidate. `n_par` counts its independent unconstrained parameters, less the POI.

    `minimum` and `delta` are its penalised -2 ln L above the envelope's lowest point: at its own
    best fit `value`, and at each of the result's `values`. `delta` is None outside the domain,
    and throughout for a model that stays far above the envelope.
    """

    name: str
    n_par: int
    value: float
    minimum: float
    delta: list[float | None]


@dataclass(frozen=True, repr=False)
class EnvelopeResult(Result):
    """The envelope `delta` at each of `values` of the POI, and in `winners` the lowest model.

    `best` names the model at the lowest point. `expected_limit` runs from -2 to +2 sigma. The
    significance and limits are None unless the POI scales a signal.
    """

    poi: str
    penalty: float
    best: str
    cl: float
    interval: Interval
    p0: float | None
    z: float | None
    limit_cl: float
    observed_limit: float | None
    expected_limit: list[float] | None
    values: list[float]
    delta: list[float | None]
    winners: list[str | None]
    models: list[EnvelopeModel]
    notes: list[str]

    def tables(self) -> list[Table]:
        """Describe the candidates, the interval, the significance and the limit."""
        rows: list[list[Cell]] = []
        for model in self.models:
            won = [x for x, by in zip(self.values, self.winners, strict=True) if by == model.name]
            span = (min(won), max(won)) if won else (None, None)
            mark = "best" * (model.name == self.best)
            rows.append([model.name, model.n_par, model.value, model.minimum, *span, mark])
        columns = ["model", "n_par", f"fitted {self.poi}", "above the best", "lowest from", "to"]
        title = f"Envelope for {self.poi}, with a penalty of {self.penalty:g} per parameter"
        tables = [
            Table(title, [*columns, ""], rows, self.notes),
            *IntervalResult(self.cl, {self.poi: self.interval}).tables(),
        ]
        if self.expected_limit is None:
            return tables
        band = ["-2 sigma", "-1 sigma", "expected", "+1 sigma", "+2 sigma"]
        title = f"Significance, and upper limit at {100 * self.limit_cl:.4g}% (CLs, asymptotic)"
        row = [self.p0, self.z, self.observed_limit, *self.expected_limit]
        return [*tables, Table(title, ["p0", "z", "observed", *band], [row])]
