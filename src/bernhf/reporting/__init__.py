"""The report: one page with every study that a workspace allows, and tables as LaTeX."""
