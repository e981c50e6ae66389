"""The thresholds of derived quantities."""

# Precision goals

#: The tie, in errors of the function. An end is short by half its square, in those errors.
TIE = 0.003
#: The events in the tying bin. Its Poisson term is then a parabola.
TIE_EVENTS = 1e6
#: At an end where f has stayed this many ties behind t, a bound has stopped f.
STOPPED_BY_BOUND = 0.5
