"""The result of the spurious-signal study."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bernhf.errors import ResultError
from bernhf.results import Cell, Result, Table
from bernhf.spec import Workspace
from bernhf.studies.verdicts import FAIL, rounded


@dataclass(frozen=True)
class SpuriousCurve:
    """One model fitted to one background-only truth: the POI and its error, per signal hypothesis.

    It is not `tested` if the model contains the truth. None marks a fit with no result.
    """

    model: str
    truth: str
    tested: bool
    fitted: list[float | None]
    error: list[float | None]


@dataclass(frozen=True)
class SpuriousModel:
    """One model's largest |S|, |S|/error and |S|/expected, over the truths that test it.

    `signal` and `truth` say where |S|/error is largest. `failed` counts fits with no result.
    """

    name: str
    n_par: int
    size: float | None
    to_error: float | None
    to_expected: float | None
    signal: str | None
    truth: str | None
    failed: int
    verdict: str


@dataclass(frozen=True, repr=False)
class SpuriousResult(Result):
    """The signal S, in units of the POI, that each model fits where there is none.

    `verdict` is that of the `reviewed` model, and `lowest` the simplest model that passes. If the
    `signals` lie along one number, `parameter` names it and `values` has it for each. `adopted`
    is the reviewed model if it passes, or else the simplest larger one that does.
    """

    poi: str
    reviewed: str
    verdict: str
    lowest: str | None
    adopted: str | None
    max_to_error: float
    max_to_expected: float
    expected: float
    signals: list[str]
    parameter: str | None
    values: list[float] | None
    models: list[SpuriousModel]
    curves: list[SpuriousCurve]
    notes: list[str]
    with_term: Callable[[str, float], Workspace] = field(repr=False, compare=False)

    def model(self, name: str | None = None) -> SpuriousModel:
        """Return one model's summary, by default the reviewed one's."""
        return {model.name: model for model in self.models}[name or self.reviewed]

    @property
    def workspace(self) -> Workspace:
        """The adopted model's workspace, with its largest |S| as a constrained term."""
        if self.adopted is None:
            raise ResultError("no model passes the spurious-signal test, so none can be adopted")
        return self.with_term(self.adopted, self.model(self.adopted).size or 0)

    @property
    def summary(self) -> str:
        """The reviewed model's outcome in a sentence."""
        own = self.model()
        if own.to_error is None:
            why = "could not be fitted" if own.failed else "contains every truth"
            return f"{own.name} {why}"
        return (
            f"{own.name} fakes up to {own.to_error:.3g} of the error ({own.signal}, truth "
            f"{own.truth}) and {own.to_expected:.3g} of the expected signal"
        )

    @property
    def failures(self) -> tuple[str, ...]:
        """The reviewed model fakes too much signal, or some of its fits failed."""
        lost = self.model().failed
        faults = [self.summary] * (self.verdict == FAIL)
        faults += [f"{lost} fits of {self.reviewed} failed"] * bool(lost)
        return tuple(f"spurious signal: {fault}" for fault in faults)

    def tables(self) -> list[Table]:
        """Describe each model's worst case."""
        rows: list[list[Cell]] = []
        for m in self.models:
            numbers = map(rounded, (m.size, m.to_error, m.to_expected))
            mark = "reviewed" * (m.name == self.reviewed)
            rows.append([m.name, m.n_par, *numbers, m.signal, m.truth, m.failed, m.verdict, mark])
        columns = ["model", "n_par", "max |S|", "|S|/error", "|S|/expected", "worst at", "truth"]
        notes = [
            f"A model passes below {self.max_to_error:g} of the error, or {self.max_to_expected:g}"
            f" of the expected {self.poi} = {self.expected:g}.",
            f"The lowest that passes is {self.lowest}." if self.lowest else "None passes.",
        ]
        title = f"Spurious signal S in units of {self.poi} (signal hypotheses: {len(self.signals)})"
        return [Table(title, [*columns, "failed", "verdict", ""], rows, notes + self.notes)]
