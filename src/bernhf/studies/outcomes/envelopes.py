"""The result of discrete profiling."""

from dataclasses import dataclass, field
from typing import Any

from bernhf.infer.discovery import SignificanceResult
from bernhf.infer.hypotest import LimitResult
from bernhf.infer.intervals import IntervalResult
from bernhf.infer.profile import Interval
from bernhf.results import Cell, Result, Table, plain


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

    `best` names the model at the lowest point. `significance` and `limit` are None unless the POI
    scales a signal.
    """

    poi: str
    penalty: float
    best: str
    cl: float
    interval: Interval
    limit_cl: float
    values: list[float]
    delta: list[float | None]
    winners: list[str | None]
    models: list[EnvelopeModel]
    notes: list[str]
    asymptotic_interval: Interval = field(repr=False)
    significance: SignificanceResult | None = field(repr=False)
    limit: LimitResult | None = field(repr=False)

    @property
    def p0(self) -> float | None:
        """The p-value of no signal."""
        return self.significance.p0 if self.significance else None

    @property
    def z(self) -> float | None:
        """The significance."""
        return self.significance.z if self.significance else None

    @property
    def observed_limit(self) -> float | None:
        """The upper limit at `limit_cl`."""
        return self.limit.observed if self.limit else None

    @property
    def expected_limit(self) -> list[float] | None:
        """The expected upper limits, from -2 to +2 sigma."""
        return self.limit.expected if self.limit else None

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints, with each result's method and its asymptotic value."""
        keys = ("p0", "z", "observed_limit", "expected_limit")
        method = {"interval": self.interval.method, "significance": None, "limit": None}
        asymptotic: dict[str, Any] = {"interval": self.asymptotic_interval, **dict.fromkeys(keys)}
        if self.significance and self.limit:
            method.update(significance=self.significance.method, limit=self.limit.method)
            discovery, limit = self.significance.asymptotic, self.limit.asymptotic
            asymptotic.update(
                p0=discovery.p0,
                z=discovery.z,
                observed_limit=limit.observed,
                expected_limit=limit.expected,
            )
        numbers = {key: getattr(self, key) for key in keys}
        return plain({**super().to_dict(), **numbers, "method": method, "asymptotic": asymptotic})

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
        interval = IntervalResult.of(
            self.cl, {self.poi: self.interval}, {self.poi: self.asymptotic_interval}
        )
        parts = [part for part in (interval, self.significance, self.limit) if part]
        own = Table(title, [*columns, ""], rows, self.notes)
        return [own, *(table for part in parts for table in part.tables())]
