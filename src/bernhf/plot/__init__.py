"""Figures from results.

Each function takes a result and, as `ax`, optional axes, and returns the figure. `figures` gives
all that belong to a result, and `save` writes them. Nothing here goes through pyplot or changes
matplotlib's settings.
"""

from bernhf.plot.bias_study import bias, linearity
from bernhf.plot.coverage_study import coverage
from bernhf.plot.discrete_profiling import envelope
from bernhf.plot.experiment import label
from bernhf.plot.limits import cls_bands
from bernhf.plot.maps import pull_map
from bernhf.plot.measured_values import by_channel, intervals
from bernhf.plot.nuisances import correlations, error_groups, pulls, ranking
from bernhf.plot.order_selection import orders, selection, toy_q
from bernhf.plot.output import check_format, figures, render, save
from bernhf.plot.polynomials import basis, polynomial
from bernhf.plot.profiles import contour, scan
from bernhf.plot.resonance_search import local_p0, mass_limits
from bernhf.plot.signal_absorption import absorption
from bernhf.plot.signal_grid import exclusion, signal_points
from bernhf.plot.spurious_signal import spurious
from bernhf.plot.stacks import channels, overview, projection, slices, spectrum
from bernhf.plot.subtraction import subtracted, weighted_sum
from bernhf.plot.toy_study import estimators, toy_pulls, toy_summary

__all__ = [
    "absorption",
    "basis",
    "bias",
    "by_channel",
    "channels",
    "check_format",
    "cls_bands",
    "contour",
    "correlations",
    "coverage",
    "envelope",
    "error_groups",
    "estimators",
    "exclusion",
    "figures",
    "intervals",
    "label",
    "linearity",
    "local_p0",
    "mass_limits",
    "orders",
    "overview",
    "polynomial",
    "projection",
    "pull_map",
    "pulls",
    "ranking",
    "render",
    "save",
    "scan",
    "selection",
    "signal_points",
    "slices",
    "spectrum",
    "spurious",
    "subtracted",
    "toy_pulls",
    "toy_q",
    "toy_summary",
    "weighted_sum",
]
