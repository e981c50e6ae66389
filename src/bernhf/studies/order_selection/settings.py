"""The thresholds of order selection, each with its reason. Users' options are in `defaults`."""

from typing import Final

# What is selected

#: The guard rejects a model if any higher order, tested against it, has a p-value below this. It
#: makes about five tests, so a stricter cut than a step's keeps its false alarms near 3%.
GUARD: Final = 0.01
#: The guard on the distortion that categories share. One that is missed biases all of them alike,
#: while a false alarm widens the error a little. With 10 categories and a 1% wave, intervals
#: cover 56% at a cut of 0.01 and 63% at this one, which costs 7% in the error if there is no wave.
SHARED_GUARD: Final = 0.1
#: Without a stated maximum, a ladder that ends too low grows by this factor, and is climbed again.
LADDER_GROWTH: Final = 2
#: The highest order that such a ladder reaches if it has several axes or polynomials. The number
#: of models on it grows as a power of the order.
HIGHEST_OF_SEVERAL: Final = 12
#: An axis has at least this many bins for each coefficient. With fewer, a polynomial follows
#: single bins.
BINS_PER_COEFFICIENT: Final = 2

# Precision

#: A higher order that ends this far above a lower one, in -2 ln L, has missed its minimum.
MISSED_MINIMUM: Final = 1e-5

# Speed

#: Chi-square serves for a step between polynomials if the fitted yield's relative variance,
#: averaged with each bin's leverage, is below this. It is the size of the first correction to
#: Wilks' theorem, which depends on the events per coefficient and not on the events per bin.
MOST_RELATIVE_VARIANCE: Final = 0.1
#: Where chi-square fails, the true critical value is within these factors of chi-square's, so toys
#: cannot change a decision on a statistic outside them. Toys of 10 to 3,000 events, on flat and on
#: steep spectra, gave 0.74 to 1.14.
CRITICAL_VALUE_RANGE: Final = (0.7, 1.2)
#: The same with a free shape under the polynomial, which acts like up to one more coefficient.
FREE_SHAPE_RANGE: Final = (0.5, 2.0)
#: Toys are fitted in the linear approximation only if the POI rests on this many events, as the
#: formulae for an interval need, and every bound is this many errors away.
FEWEST_EVENTS_FOR_POI: Final = 100
NEAREST_BOUND: Final = 4.0
#: The most parameters of a model whose toys are fitted in its linear approximation, which is dense.
MOST_LINEARISED_PARAMETERS: Final = 400
