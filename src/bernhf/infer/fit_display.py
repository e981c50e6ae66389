"""A fit as tables and sentences."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bernhf.infer.datasets import blind_values
from bernhf.infer.goodness_of_fit import GoodnessOfFit
from bernhf.results import Cell, Table, format_cell

if TYPE_CHECKING:
    from bernhf.infer.mle import FitResult

_MOST_PER_BIN = 200
_STRONGEST = 10


def listed(names: Sequence[str], most: int = 8) -> str:
    """Join names, and count those that are too many to print."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def cautions(result: "FitResult") -> list[str]:
    """Return what a reader must know about a fit that converged."""
    notes = [
        f"Flat direction, so no errors: {listed(names)}." for names in result.flat_directions[:5]
    ]
    if len(result.flat_directions) > 5:
        notes.append(f"There are {len(result.flat_directions)} flat directions in all.")
    if result.at_bound:
        notes.append(f"On a bound: {listed(result.at_bound)}.")
    if result.exponential_tails:
        notes.append(f"Infinite, so that tail is exponential: {listed(result.exponential_tails)}.")
    if result.on_edge:
        notes.append(f"On the edge of the domain, with a yield of 0: {listed(result.on_edge)}.")
    notes += [
        f"{name} is negative in {listed(bins)}."
        for name, bins in result.negative_polynomials.items()
    ]
    return notes


def _parameters(result: "FitResult") -> Table:
    parameters, bounded = result.model.parameters, set(result.at_bound)
    flat = {name for names in result.flat_directions for name in names}
    hidden = len(parameters) - parameters.n_global
    hidden = hidden if hidden > _MOST_PER_BIN else 0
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
    if result.converged and (result.at_bound or result.on_edge):
        notes.append("Errors from second derivatives ignore bounds and edges: use `interval`.")
    if masked := list(blind_values(result.fitter)):
        notes.append(f"A mask hides most of what these act on: {listed(masked)}. Try --asimov.")
    if hidden:
        notes.append(f"The {hidden} per-bin parameters are in the JSON.")
    title = f"Fit: {'valid' if result.valid else 'NOT VALID'}, -2 ln L = {result.twice_nll:.4f}"
    return Table(title, ["parameter", "value", "error", ""], rows, notes)


def _correlations(result: "FitResult") -> list[Table]:
    names, _, matrix = result.correlations()
    values = np.ma.filled(matrix, 0)
    first, second = np.triu_indices(len(names), 1)
    order = np.argsort(-np.abs(values[first, second]), kind="stable")[:_STRONGEST]
    rows = [
        (names[i], names[j], round(float(values[i, j]), 3))
        for i, j in zip(first[order], second[order], strict=True)
        if values[i, j]
    ]
    return (
        [Table("Strongest correlations", ["parameter", "with", "correlation"], rows)]
        if rows
        else []
    )


def describe_p(goodness: GoodnessOfFit) -> str:
    """Give a goodness of fit's p-value, and its method."""
    if goodness.toys:
        return f"p = {goodness.toys}"
    source = "the deviance's exact moments" if goodness.method == "moments" else "chi-square"
    return f"p = {goodness.p_value:.3g} from {source}"


def fit_tables(result: "FitResult") -> list[Table]:
    """Return the parameters, the strongest correlations, and the goodness of fit."""
    if (goodness := result.goodness_of_fit) is None:
        return [_parameters(result)]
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
    return [_parameters(result), *_correlations(result), judged]
