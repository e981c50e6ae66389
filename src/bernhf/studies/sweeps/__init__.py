"""One test at many points of a signal: grids and searches."""
