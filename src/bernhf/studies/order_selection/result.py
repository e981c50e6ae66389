"""The result of order selection."""

from dataclasses import dataclass, field
from typing import Any

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.toy_mc.tail import Tail
from bernhf.results import Cell, Result, Table, to_jsonable
from bernhf.spec import Workspace
from bernhf.studies.order_selection.rules import describe
from bernhf.studies.order_selection.toy_calibration import Decision

_MOST_NOTES, _MOST_NAMES = 10, 8
#: How the note on a ladder's floor begins. Most categories have one, so their table omits it.
SEARCH_STARTS = "The search starts at"


@dataclass(frozen=True)
class OrderRow:
    """One model. `q` and `p` compare it with the next, which adds `q_dof` to the rank.

    `order` is as a workspace states it, or a mapping of those if there are several polynomials.
    `p` and `p_gof_asymptotic` are from chi-square, and `p_toys` is `p` from toys. Values
    are None where a fit failed or a test has no degrees of freedom. `toy_q` holds the step's
    statistic in each toy that was drawn.
    """

    order: Any
    n_par: int
    deviance: float | None
    dof: int
    p_gof_asymptotic: float | None
    pearson: float | None
    q: float | None
    q_dof: int | None
    p: float | None
    p_toys: float | None
    toys: Tail | None
    criterion: float | None
    poi: float | None
    poi_error: float | None
    low_counts: bool
    fit: FitResult = field(repr=False, compare=False)
    toy_q: Floats | None = field(repr=False, compare=False)

    @property
    def p_gof(self) -> float | None:
        """The goodness of fit's best p-value. It may need toys, so it is computed on first use."""
        return self.fit.goodness_of_fit.p_value if self.fit.goodness_of_fit else None

    @property
    def gof_method(self) -> str | None:
        """Where `p_gof` is from: "asymptotic", "moments" or "toys"."""
        return self.fit.goodness_of_fit.method if self.fit.goodness_of_fit else None


@dataclass(frozen=True)
class MarginCost:
    """The POI's error at both orders. With the signal masked, they are expected for every bin."""

    selected_error: float
    used_error: float
    ratio: float


@dataclass(frozen=True, repr=False)
class SelectionResult(Result):
    """`selected` maps each polynomial to its order, where None means that the data need none.

    It is None itself if nothing could be selected. `decisions` lists the tests that decided.
    `used` has the orders that results belong at: `margin` higher, but for the `margin_stops`. It
    is None if the selection failed. `chosen` and `in_use` are the rows of the two.

    If `categories` were selected one by one, it has each one's result, with its ladder. The
    `ladder` here is then the selected model alone. `shared_order` is the order of a distortion that
    they share, below which none is selected, or None if the data show none.

    `best_attempt` is `workspace` if the selection worked. Otherwise it is at the selected order
    with its margin or, if none was selected, at the highest order that was fitted.
    """

    selected: dict[str, Any] | None
    used: dict[str, Any] | None
    margin: int
    margin_stops: list[str]
    margin_cost: MarginCost | None
    ladder: list[OrderRow]
    decisions: list[Decision]
    categories: dict[str, "SelectionResult"]
    shared_order: int | None
    modifiers: tuple[str, ...]
    rule: str
    p_cut: float
    max_order: int
    seed: int
    poi: str | None
    poi_held: bool
    notes: list[str]
    reasons: tuple[str, ...]
    chosen: OrderRow | None = field(repr=False, compare=False)
    in_use: OrderRow | None = field(repr=False, compare=False)
    best_attempt: Workspace = field(repr=False, compare=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """Why there is no order to use."""
        return self.reasons

    @property
    def workspace(self) -> Workspace:
        """The workspace at the orders to use, which include the margin."""
        if self.in_use is None or self.reasons:
            raise ResultError(*self.reasons[:1])
        return self.in_use.fit.model.workspace

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints. `selected` and `used` are absent if there are none."""
        out = super().to_dict()
        for row, order_row in zip(out["ladder"], self.ladder, strict=True):
            row.update(p_gof=order_row.p_gof, gof_method=order_row.gof_method)
        for key in ("selected", "used"):
            if out[key] is None:
                del out[key]
        return to_jsonable(out)

    def label(self, order: Any) -> str:
        """Name a row for people."""
        return describe(order if isinstance(order, dict) else {"": order}).removeprefix("order ")

    def _ladder(self) -> Table:
        criterion = {"f-test": "p (F)", "aic": "AIC", "bic": "BIC"}.get(self.rule, "")
        order_rows = self.ladder
        columns: dict[str, list[Cell]] = {
            "order": [self.label(order_row.order) for order_row in order_rows],
            **{
                key: [getattr(order_row, key) for order_row in order_rows]
                for key in ("n_par", "deviance", "dof")
            },
            "p_gof": [_rounded(order_row.p_gof) for order_row in order_rows],
            "Pearson": [order_row.pearson for order_row in order_rows],
            "q": [order_row.q and round(order_row.q, 4) for order_row in order_rows],
            "p": [_rounded(order_row.p) for order_row in order_rows],
        }
        optional: dict[str, list[Cell]] = {
            "p_toys": [_rounded(order_row.p_toys) for order_row in order_rows],
            criterion: [order_row.criterion for order_row in order_rows],
            f"fitted {self.poi}": [order_row.poi for order_row in order_rows],
            "error": [order_row.poi_error for order_row in order_rows],
        }
        columns.update(
            {k: cells for k, cells in optional.items() if any(c is not None for c in cells)}
        )
        marks = (
            [
                ("selected", order_row is self.chosen),
                ("used", order_row is self.in_use),
                ("low counts", order_row.low_counts),
                (f"p_gof by {order_row.gof_method}", order_row.gof_method in ("moments", "toys")),
            ]
            for order_row in order_rows
        )
        columns[""] = [", ".join(word for word, applies in row if applies) for row in marks]
        title = f"Likelihood ratios for {', '.join(self.modifiers)}"
        return Table(title, list(columns), list(zip(*columns.values(), strict=True)))

    def _decisions(self) -> Table:
        rows: list[list[Cell]] = []
        for test in self.decisions:
            against = "goodness of fit" if test.against is None else self.label(test.against)
            verdict = ("rejected" if test.rejected else "kept") + (", close" if test.close else "")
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
        """Return the likelihood-ratio table, the deciding tests, the verdict and the margin."""
        verdict = "No order was selected"
        if self.selected is not None:
            verdict = (
                f"Selected{', but NOT usable' if self.reasons else ''}: {_words(self.selected)}"
            )
        if self.categories:
            return [self._categories(), Table(verdict, notes=self.notes), *self._margin()]
        decided = [self._decisions()] if self.decisions else []
        return [self._ladder(), *decided, Table(verdict, notes=self.notes), *self._margin()]

    def _categories(self) -> Table:
        """Return a line for each category: its selected model, and the step that it refused."""
        rows: list[list[Cell]] = []
        for name, category in self.categories.items():
            if (row := category.chosen) is None:
                rows.append([name, *[None] * 6])
                continue
            used = None if category.in_use is None else category.label(category.in_use.order)
            fit = row.deviance, row.dof, _rounded(row.p_gof)
            rows.append(
                [name, category.label(row.order), used, *fit, _rounded(row.p_toys or row.p)]
            )
        columns = ["category", "selected", "used", "deviance", "dof", "p_gof", "p of the next step"]
        notes = [
            f"{name}: {note}"
            for name, category in self.categories.items()
            for note in category.notes
            if not note.startswith(SEARCH_STARTS)
        ]
        notes[_MOST_NOTES:] = ["The JSON has each category's ladder, and all its notes."]
        return Table(f"Each category alone ({self.rule} rule)", columns, rows, notes)

    def _margin(self) -> list[Table]:
        if self.used is None or self.chosen is None or self.in_use is None:
            return []
        title = f"Used for results, with a margin of {self.margin}: {_words(self.used)}"
        if self.in_use is self.chosen:
            return [Table(title, notes=self.margin_stops)]
        order_rows, notes = (self.chosen, self.in_use), list(self.margin_stops)
        columns: dict[str, list[Cell]] = {
            "": ["selected", "used"],
            "order": [self.label(order_row.order) for order_row in order_rows],
            **{
                key: [getattr(order_row, key) for order_row in order_rows]
                for key in ("n_par", "deviance", "dof")
            },
        }
        if self.categories:  # their own table has the orders
            del columns["order"]
        if self.in_use.poi is not None:
            columns[f"fitted {self.poi}"] = [order_row.poi for order_row in order_rows]
        if cost := self.margin_cost:
            error = "expected error" if self.poi_held else "error"
            columns[error] = [cost.selected_error, cost.used_error]
            notes.append(f"The margin multiplies the {error} on {self.poi} by {cost.ratio:.2f}.")
        return [Table(title, list(columns), list(zip(*columns.values(), strict=True)), notes)]


def _words(orders: dict[str, Any]) -> str:
    words = [
        f"{name}: {'no polynomial needed' if order is None else f'order {order}'}"
        for name, order in orders.items()
    ]
    more = f"; and {len(words) - _MOST_NAMES} more" if len(words) > _MOST_NAMES else ""
    return "; ".join(words[:_MOST_NAMES]) + more


def _rounded(p: float | None) -> float | None:
    return None if p is None else float(f"{p:.3g}")
