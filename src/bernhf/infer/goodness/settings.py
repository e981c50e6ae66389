"""The thresholds of the goodness of fit."""

# Precision goals

#: A yield below this is rounding, or a tail that no dataset will reach.
NEGLIGIBLE_YIELD = 1e-9
#: How far a formula's mean or width may be off, in widths. That moves a p-value by at most 0.04.
TOLERATED = 0.1
#: With low counts, the deviance is smooth only if this many bins hold events, beyond two for each
#: parameter.
FEWEST_FILLED = 10
#: The degrees of freedom by which a parameter on a bound may be miscounted.
ON_A_BOUND = 0.5
#: The same for a shape parameter under a polynomial, which can nearly stand in for it.
UNDER_A_POLYNOMIAL = 0.5
#: The same for a free peak, which goes to the largest of many fluctuations.
OF_THE_SIGNAL_SHAPE = 2.0
#: The same for a parameter that is fitted to events, and not to their counts in bins.
FITTED_TO_EVENTS = 0.1
#: A channel that the fit leaves fewer degrees of freedom than this tests nothing.
LEAST_CHANNEL_DOF = 0.25

# Speed heuristics

#: A formula's p-value below this is out of the reach of toys, and rejects the model beyond doubt.
CLEARLY_REJECTED = 1e-6
#: A claim takes a formula's p-value if even its least favourable reading is this factor above the
#: cut. With low counts the formulae are good to far better than that.
CLEAR_OF_THE_CUT = 20
#: Near a cut, toys stop once this many would be expected beyond it.
CUTS_OF_TOYS = 4
#: More modes are mixed at random into this many, which gives a channel's dof to about 0.2.
MOST_MODES = 400
