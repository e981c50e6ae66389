"""The thresholds of fits and their yields."""

# Precision goals

#: No sample of events can tell a tail of a higher power than this from an exponential.
ENDLESS_POWER = 1e5
#: A yield has no error if a step along a flat direction changes it by this share of that error.
FLAT_DRIFT = 1e-3

# Speed heuristics

#: The CSV file of toys is written in pieces of so many numbers.
NUMBERS_AT_ONCE = 1_000_000

# Tables

#: A fit's table lists per-bin parameters up to this many.
MOST_PER_BIN_SHOWN = 200
#: A fit's table lists this many of the strongest correlations.
CORRELATIONS_SHOWN = 10
#: A table of yields lists this many bins of a channel.
BINS_SHOWN = 100
