"""The thresholds of the function families. Deviances are in -2 ln L."""

# Precision

#: The shares of a dijet function's end point that the axis may reach, if no end point is stated.
#: Nearer the axis, its logarithm would follow a fluctuation in the last bins.
DIJET_REACHES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
#: A sample has no structure that the data could see if a function of this order comes within this
#: deviance of it.
SMOOTH_ORDER, SMOOTH_DEVIANCE = 4, 1.0
#: An exponent is cut to this, so that nothing overflows.
LARGEST_EXPONENT = 200
#: The logarithm of a stored density is cut to this, to keep within a workspace's limits.
LARGEST_LOG_DENSITY = 30
#: The Gauss-Legendre nodes with which a function is integrated over each bin.
NODES_IN_A_BIN = 8

# Speed

#: The regression that gives a function its starts ends at a gain below this, or after this many
#: steps. It halves a step at most this often.
REGRESSION_GAIN, REGRESSION_STEPS, REGRESSION_HALVINGS = 1e-3, 40, 20
#: Where counts are low, a family's goodness of fit has at most this many toys: enough to reject.
MOST_GOODNESS_TOYS = 200
