"""The thresholds of drawing toys, and of the choice between toys and formulae."""

# Precision goals

#: Statistics this close are equal, as they are for equal counts. Toy fits are 50 times as precise.
TIE = 1e-5
#: A toy whose held fit stays this far below its free fit, in -2 ln L, has failed.
INCONSISTENT = 1e-3
#: A run in which a larger share of the toys could not be fitted has no result.
MOST_FAILED = 0.01
#: The confidence at which a p-value must be on one side of a cut before its toys stop.
DECISIVE_LEVEL = 0.99

#: The least effective counts at which the formulae meet their tolerance against exact Poisson
#: sums, 10% for each limit of the band and for an interval's length, and 0.15 for z.
FEWEST_FOR_TESTS = 55.0
FEWEST_FOR_INTERVALS = 100.0
#: Where the likelihood ratio has no steps, an interval far from any bound is off by about one part
#: in twelve times the effective count (Bartlett's correction). From here on toys cannot see that.
FEWEST_IF_SMOOTH = 10.0
#: A deficit next to a bound leaves a short interval, which one event more or less changes much.
FEWEST_NEAR_A_BOUND = 500.0

# Speed heuristics

#: A p-value that is only compared with a cut starts with this many toys, which settle most.
FIRST_DECISIVE_TOYS = 100
#: A batch holds this many of the pieces that a backend fits at once. What is done once for each
#: batch, such as laying out the scan of a peak, then costs little.
PIECES_PER_BATCH = 16
#: Larger batches gain nothing, and leave too few to share among workers.
MOST_TOYS_PER_BATCH = 1000
#: The most counts, events and second derivatives that the toys of one batch may have together.
MOST_NUMBERS_PER_BATCH = 2_000_000
#: A run is cut into at least this many tasks if it has the batches, so that workers share it
#: evenly, and into no more than the most, so that sending them costs little.
FEWEST_TASKS, MOST_TASKS = 32, 1024
#: Between those numbers a task has up to this many batches.
BATCHES_PER_TASK = 8
