"""CLs, upper limits and confidence intervals, from formulae or from toys."""
