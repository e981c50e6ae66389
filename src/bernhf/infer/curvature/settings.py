"""The thresholds of covariances and propagated errors."""

# Precision goals

#: An error of this many times a parameter's scale comes from round-off, and not from a curvature.
NO_CURVATURE = 1e6
#: An edge of the domain pins a parameter if holding the edge shrinks its error by this factor.
PINNED_BY_EDGE = 1e-3
#: Beyond this factor the polynomials reproduce all but 4% of the signal, in amplitude. What is left
#: is smaller than the errors that any model of a peak's shape has.
MOST_INFLATION = 25.0
#: A fitted peak that is this many errors above 0 has been found, whatever its start was.
CLEARLY_FOUND = 3.0
#: Relative to the diagonal. It gives a flat direction a large variance in place of none.
RIDGE = 1e-11
#: The step of central differences, in units of one error.
DIFFERENCE_STEP = 1e-4

# Speed heuristics

#: Yields are evaluated for so many (sample, bin) cells at once, which bounds the memory.
CELLS_AT_ONCE = 10**6
