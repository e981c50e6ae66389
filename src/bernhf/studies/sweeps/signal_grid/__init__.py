"""CLs or limits at every point of a patchset."""

from bernhf.studies.sweeps.signal_grid.result import GridPoint, GridResult
from bernhf.studies.sweeps.signal_grid.run import grid

__all__ = ["GridPoint", "GridResult", "grid"]
