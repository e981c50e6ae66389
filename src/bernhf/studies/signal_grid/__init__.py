"""CLs or limits at every point of a patchset."""

from bernhf.studies.signal_grid.outcome import GridPoint, GridResult
from bernhf.studies.signal_grid.sweep import grid

__all__ = ["GridPoint", "GridResult", "grid"]
