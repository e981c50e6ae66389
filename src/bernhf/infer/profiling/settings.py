"""The thresholds of profiles, contours and impacts."""

# Precision goals

#: In -ln L. It puts an impact within 1e-5 of the POI's error.
IMPACT_TOLERANCE = 1e-10
#: A line that is followed along a lattice has about this many points or more.
FEWEST_ON_A_SHORE = 48
#: Two fits are one minimum if both parameters agree to this share of their scale.
SAME_MINIMUM = 1e-3
#: A search for a crossing that takes more steps than this has failed.
MOST_ROOT_STEPS = 100
#: A function that is still negative at this multiple of its guess never crosses zero.
ENDLESS = 1e9
#: A bracket this narrow, relatively, holds a jump or the edge of the domain.
NARROWEST_BRACKET = 1e-7

# Speed heuristics

#: So many parameters are refitted in one batch, between updates of the progress bar.
IMPACTS_AT_ONCE = 50
#: A shore through more cells than this is taken not to close.
MOST_SHORE_CELLS = 20_000
#: No more minima than this are looked for.
MOST_MINIMA = 32
#: Values closer than this, relatively, give no usable slope between their fits.
DISTINCT = 1e-3
#: For more first fits than this, better starts repay the cost of a covariance.
WORTH_A_COVARIANCE = 2
#: Fits are done in pieces that hold this many values of parameters, which bounds the memory.
VALUES_AT_ONCE = 2_000_000

# Tables

#: A ranking's table lists this many impacts.
IMPACTS_SHOWN = 30
