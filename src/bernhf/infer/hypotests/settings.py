"""The thresholds of CLs, limits and intervals."""

# Precision goals

#: CLs near 1 rests on the square root of a small difference of deviances, so tests fit to this.
TEST_TOLERANCE = 1e-14
#: Default toys go on until the observed and median limits have this relative error, a third of the
#: 10% that they must keep to. CLs alone is taken to the error that would give such a limit.
LIMIT_PRECISION = 0.033
#: Default toys go on until an end has this error, relative to the interval's length.
INTERVAL_PRECISION = 0.02
#: Near a bound, the chi-square interval stands while its length is right to within this.
BOUND_TOLERANCE = 0.07
#: An error is the largest of three: the change when a probability moves by its own error, and a
#: third of the change when it moves by three, up or down. So it covers a jump that is near.
SHIFTS = (-3.0, -1.0, 1.0, 3.0)

#: Default toys start with this many, and double until they are precise enough or reach the most.
FIRST_TOYS, MOST_TOYS = 1000, 64_000
#: A sum over all outcomes leaves out this probability in each tail of each source's counts.
TAIL_LEFT_OUT = 1e-9
#: A tail with fewer toys cannot be measured. CLs falls with q, so the tail that holds this many
#: gives an upper bound.
FEWEST_IN_TAIL = 5
#: A limit is interpolated from a tested value that is at most this far off, relative to the
#: limit's distance from the best fit. Exact sums are cheap, and are taken further.
NEAR, NEAR_IF_EXACT = 0.15, 1e-4
#: Where CLs is still above the level at this multiple of the least limit, it has levelled off, as
#: it does when the signal's efficiency may be 0. That limit does not exist.
FARTHEST_LIMIT = 300.0

#: An interval's end is looked for from so far inside a guess to so far outside it, in lengths of
#: the interval.
WINDOW_INSIDE, WINDOW_OUTSIDE = 0.4, 0.55
#: So much beyond an end must be rejected too. With few counts the p-value is a sawtooth, and its
#: next tooth, which may be an island, begins within this.
WINDOW_MARGIN = 0.35

# Speed heuristics

#: Outcomes are summed if there are no more than this, which costs about what toys would.
MOST_OUTCOMES = 4000
#: The toys that only find where a limit, or an interval's end, roughly is.
PILOT_TOYS = 250
#: A search that has moved its tested values this often has no answer to find.
MOST_ROUNDS = 20
#: Below this asymptotic CLb, toys with no signal seldom reach the data, and others are added.
DEFICIT = 0.1
#: Past this many of the backend's pieces of toys, only the observed number asks for more.
PIECES_FOR_THE_MEDIAN = 50
#: CLs that is this many errors beyond this factor from alpha cannot move an exclusion contour.
CLEAR_ERRORS, CLEAR_FACTOR = 3, 1.5
#: A test's power hardly changes if its statistic is that of a value within this factor.
SAME_STATISTIC = 1.6
#: A model is cheap if the backend fits this many toys at once.
CHEAP_PIECE = 1000
#: For an interval's end, the values at which each toy is fitted, and those at which its
#: interpolated statistic is tested: with exact sums, and with toys of a cheap and a costly model.
GRID_IF_EXACT, GRID_IF_CHEAP, GRID_IF_COSTLY = (25, 301), (9, 129), (4, 49)
