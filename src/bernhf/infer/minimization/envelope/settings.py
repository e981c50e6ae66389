"""The thresholds of discrete profiling. Deviances are in -2 ln L."""

# Precision

#: A combination's fit ends when Newton's method promises less than this. That last gain is taken
#: from the parabola, which leaves an error some ten times smaller.
CONVERGED_GAIN, CONVERGED_GAIN_OF_TOYS = 2e-6, 1e-5
#: The error that a candidate's own fit may leave, as a share of those.
CANDIDATE_SHARE = 0.1
#: Another combination is better only if it is lower by more than rounding.
LOWER = 1e-7
#: Two fits that differ by less than this have found the same minimum.
SAME_MINIMUM = 1e-4
#: A parabola's promise is in doubt by this share. Every combination that could be lowest within
#: that doubt is fitted.
DOUBT = 0.25
#: The curves of single combinations are for the eye, and may be in doubt by this much.
DOUBT_OF_A_CURVE = 0.05
#: A separate minimum is fitted if its parabola comes within this much of the level in question.
NEAR_A_LEVEL = 1.0
#: A fit that fails within this much of the lowest could have been lowest, so the whole fit fails.
FAILED_MARGIN = 0.1
#: A form this far above the envelope on the data reaches it in under 1% of toys.
OUT_OF_REACH = 25

# Speed

#: The errors that the first sweep and later ones may leave. They only rank the candidates.
FIRST_SWEEP, LATER_SWEEP = 0.3, 1e-3
#: The parabolas are made anew once the shared parameters have moved by this much in deviance.
STALE = 0.03
#: Several categories may change together when the shared parameters move. That is looked for at
#: these distances, in errors, along the directions in which candidates pull hardest.
PROBES, PROBED_DIRECTIONS = (0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3), 2
#: A candidate is dropped if it still loses by 1 after the others have moved the shared parameters
#: by this many errors in its favour.
HELP_FROM_OTHERS = 2
#: A quick sweep leaves out the forms that are out of reach if it has this many toys, which repay
#: the sweeps of the data that find them.
MANY_TOYS = 30
#: Separate minima along a parameter are looked for within this many errors, in this many steps.
MINIMA_REACH, MINIMA_STEPS = 6, 121
#: This many of a form's latest held fits are kept, as lower limits on later ones.
REMEMBERED_FITS = 50
#: A combination that needs more steps, or halvings of one, gets a model and the ordinary fitter.
MOST_STEPS, MOST_HALVINGS = 20, 4
#: The search for one problem gives up after fitting this many combinations.
MOST_COMBINATIONS = 200
#: Problems are swept in pieces of about this many numbers, and linear fits in pieces of this many.
NUMBERS_IN_A_SWEEP, NUMBERS_IN_LINEAR_FITS = 4_000_000, 150_000
#: So many fits of one candidate repay a batch of their own, which shares its arrays.
FITS_OF_ONE_CANDIDATE = 100
#: Choices that share a channel or a parameter are listed in all combinations, up to this many.
MOST_CANDIDATES = 1000

# Linear fits

#: A fit that needs more steps than this is left to the ordinary fitter.
MOST_LINEAR_STEPS = 80
#: A fit whose steps run into a polynomial's zero this often goes on with a barrier.
MOST_BLOCKED_STEPS = 2
#: The first barrier, in counts for each bin, and the factor by which each good step lowers it.
FIRST_BARRIER, BARRIER_SHRINK = 1e-3, 0.05
#: A step goes at most this share of the way to the edge: without a barrier, and with one.
TO_THE_EDGE, TO_THE_EDGE_WITH_BARRIER = 0.7, 0.995
#: A step that raises the deviance is cut to this share.
BACKTRACK = 0.3
#: One step changes an exponent by no more than this.
LONGEST_EXPONENT_STEP = 3.0
#: A start on or past the edge is moved inside by this share of the polynomial's size.
START_MARGIN = 0.02
#: A model is large if the backend fits fewer toys than this at once. If its forms must be fitted
#: one by one, a toy takes a good part of a second, and a limit from toys most of an hour.
LARGE_MODEL_PIECE = 4
