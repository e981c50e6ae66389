"""The result of order selection."""

from dataclasses import dataclass, field
from typing import Any

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.fitting import FitResult
from bernhf.infer.toy_engine import ToyP
from bernhf.results import Cell, Result, Table, plain
from bernhf.spec import Workspace
from bernhf.studies.selection.calibration import Decision
from bernhf.studies.selection.rules import describe


@dataclass(frozen=True)
class Rung:
    """One model. `q` and `p` compare it with the next, which adds `q_dof` to the rank.

    `order` is as a workspace states it, or a mapping of those if there are several polynomials.
    `p` and `p_gof` are always from chi-square; `low_counts` says when not to trust them. Values
    are None where a fit failed or a test has no degrees of freedom. `toy_q` holds the step's
    statistic in each toy that was drawn.
    """

    order: Any
    n_par: int
    deviance: float | None
    dof: int
    p_gof: float | None
    pearson: float | None
    q: float | None
    q_dof: int | None
    p: float | None
    p_toys: float | None
    toys: ToyP | None
    criterion: float | None
    poi: float | None
    poi_error: float | None
    low_counts: bool
    fit: FitResult = field(repr=False, compare=False)
    toy_q: Floats | None = field(repr=False, compare=False)


@dataclass(frozen=True, repr=False)
class SelectionResult(Result):
    """`selected` maps each polynomial to its order, where None means that the data need none.

    It is None itself if nothing could be selected. `decisions` lists the tests that decided.
    """

    selected: dict[str, Any] | None
    ladder: list[Rung]
    decisions: list[Decision]
    modifiers: tuple[str, ...]
    rule: str
    p_cut: float
    max_order: int
    seed: int
    poi: str | None
    poi_held: bool
    notes: list[str]
    reasons: tuple[str, ...]
    chosen: Rung | None = field(repr=False, compare=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """Why there is no order to use."""
        return self.reasons

    @property
    def workspace(self) -> Workspace:
        """The workspace at the selected order."""
        if self.chosen is None or self.reasons:
            raise ResultError(*self.reasons[:1])
        return self.chosen.fit.model.workspace

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints. `selected` is absent if nothing was."""
        out = super().to_dict()
        if self.selected is None:
            del out["selected"]
        return plain(out)

    def label(self, order: Any) -> str:
        """Name a rung for people."""
        return describe(order if isinstance(order, dict) else {"": order}).removeprefix("order ")

    def _ladder(self) -> Table:
        criterion = {"f-test": "p (F)", "aic": "AIC", "bic": "BIC"}.get(self.rule, "")
        rungs = self.ladder
        columns: dict[str, list[Cell]] = {
            "order": [self.label(rung.order) for rung in rungs],
            **{key: [getattr(rung, key) for rung in rungs] for key in ("n_par", "deviance", "dof")},
            "p_gof": [_rounded(rung.p_gof) for rung in rungs],
            "Pearson": [rung.pearson for rung in rungs],
            "q": [rung.q and round(rung.q, 4) for rung in rungs],
            "p": [_rounded(rung.p) for rung in rungs],
        }
        optional: dict[str, list[Cell]] = {
            "p_toys": [_rounded(rung.p_toys) for rung in rungs],
            criterion: [rung.criterion for rung in rungs],
            f"fitted {self.poi}": [rung.poi for rung in rungs],
            "error": [rung.poi_error for rung in rungs],
        }
        columns.update(
            {k: cells for k, cells in optional.items() if any(c is not None for c in cells)}
        )
        marks = (
            [("selected", rung is self.chosen), ("low counts", rung.low_counts)] for rung in rungs
        )
        columns[""] = [", ".join(word for word, applies in own if applies) for own in marks]
        title = f"Likelihood ratios for {', '.join(self.modifiers)}"
        return Table(title, list(columns), list(zip(*columns.values(), strict=True)))

    def _decisions(self) -> Table:
        rows: list[list[Cell]] = []
        for test in self.decisions:
            against = "goodness of fit" if test.against is None else self.label(test.against)
            verdict = ("rejected" if test.rejected else "kept") + ", close" * test.close
            decided: Cell = str(test.toys) if test.toys else _rounded(test.p)
            rows.append(
                [
                    self.label(test.model),
                    against,
                    round(test.statistic, 4),
                    test.dof,
                    decided,
                    test.cut,
                    verdict,
                ]
            )
        columns = ["model", "against", "statistic", "dof", "deciding p", "cut", "verdict"]
        return Table(f"The tests that decided ({self.rule} rule)", columns, rows)

    def tables(self) -> list[Table]:
        """Return the likelihood-ratio table, the deciding tests, and the verdict."""
        verdict = "No order was selected"
        if self.selected is not None:
            words = (
                f"{n}: {'no polynomial needed' if o is None else f'order {o}'}"
                for n, o in self.selected.items()
            )
            verdict = f"Selected{', but NOT usable' * bool(self.reasons)}: {'; '.join(words)}"
        decided = [self._decisions()] if self.decisions else []
        return [self._ladder(), *decided, Table(verdict, notes=self.notes)]


def _rounded(p: float | None) -> float | None:
    return None if p is None else float(f"{p:.3g}")
