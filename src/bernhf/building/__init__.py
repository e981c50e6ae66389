"""Workspaces from histograms, tables and event lists.

`options` checks the keywords. `sources` and `readers` turn each source into a `Histogram` or
`EventList`. `observed` and `samples` write the parts of a channel, `smooth` fits and freezes a
formula background, and `assembly` puts them together.
"""

from bernhf.building.builder import build
from bernhf.building.summary import summarize_build

__all__ = ["build", "summarize_build"]
