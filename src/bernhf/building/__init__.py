"""Workspaces from histograms, tables and event lists.

`options` checks the recipe. `sources` and `readers` turn each source into a `Histogram` or
`EventList`, after `densities` and `labelled_errors` have settled what its numbers mean.
`observed` and `samples` write the parts of a channel, `fit_shape` fits and freezes a
formula background, `transfer` ties pass regions to a fail region, and `builder` puts them together.

A sample from simulation goes through `simulation` (one fit), `mass_points` (its trend with the
mass) and `peak_variations` (its systematics), which `formula_samples` drives.
"""

from bernhf.building.builder import build
from bernhf.building.summary import summarize_build

__all__ = ["build", "summarize_build"]
