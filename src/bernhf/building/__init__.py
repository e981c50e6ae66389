"""Workspaces from histograms, tables and event lists.

`recipes` and `options` check the recipe. `sources` and `readers` turn each source into a
`Histogram` or `EventList`, after `densities` and `labelled_errors` have settled what it means.
`observed` and `samples` write the parts of a channel, `fit_shape` fits and freezes a
formula background, `transfer` ties pass regions to a fail region, and `polynomials` adds the
polynomials. `builder` puts them together, and selects the orders.

A sample from simulation goes through `simulation` (one fit), `mass_points` (its trend with the
mass) and `peak_variations` (its systematics), which `formula_samples` drives.
"""

from bernhf.building.builder import build
from bernhf.building.result import BuiltWorkspace
from bernhf.building.summary import summarize_build

__all__ = ["BuiltWorkspace", "build", "summarize_build"]
