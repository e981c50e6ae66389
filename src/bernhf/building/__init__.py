"""Workspaces from histograms, tables and event lists.

`options` checks the recipe. `sources` and `readers` turn each source into a `Histogram` or
`EventList`. `observed` and `samples` write the parts of a channel, `fit_shape` fits and freezes a
formula background, and `builder` puts them together.
"""

from bernhf.building.builder import build
from bernhf.building.summary import summarize_build

__all__ = ["build", "summarize_build"]
