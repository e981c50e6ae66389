"""The thresholds of the search for the lowest minimum.

Gains are rises in ln L, and deviances are -2 ln L. Those of a single fit are in
`backends.newton.settings`.
"""

from typing import NamedTuple

# Precision goals

#: The distance to the minimum, in -ln L, at which a fit to the data, or to a toy, has converged. A
#: toy's statistic is only compared with others.
DATA_TOLERANCE, TOY_TOLERANCE = 1e-11, 1e-7
#: One fit replaces another if its deviance is lower by this. Less is round-off.
LOWER_DEVIANCE = 1e-9
#: A round of further starts has found a new minimum if it lowers the deviance by this.
NEW_MINIMUM = 1e-5
#: So narrow a peak, as a share of its width's start, has shrunk onto one event.
COLLAPSED_WIDTH = 1e-3
#: A lower bound below this share of the start does no more than keep a width positive.
NO_FLOOR = 1e-4

# How far the search reaches, which trades speed against the chance of missing a lower minimum

#: The most rounds of further starts, while they keep finding lower minima.
ROUNDS = 4
#: The most times that constrained fits may move the free fit.
MOVES_OF_THE_MINIMUM = 10
#: A fit that fails gets random starts, each scattered by this share of the scales more than the
#: last. One that never reached the domain gets only the first few.
RETRIES, RETRIES_OUTSIDE, RETRY_SCATTER = 4, 2, 0.1
#: At a scatter of 1, a start moves by this share of its scale, and a factor by that of itself.
SCATTER, FACTOR_SCATTER = 0.5, 0.05
#: A fit that failed has run away if a parameter has moved by this many scales; for a factor, more.
RUNAWAY, FACTOR_RUNAWAY = 5, 100


class Shortlist(NamedTuple):
    """The places of a peak scan that get a fit.

    They are the `most` highest, if their gain is within `margin` plus a `share` of the best.
    """

    most: int
    margin: float
    share: float


#: A scan ranks places well if the peak's size is free, its shape is known, and no polynomial is at
#: 0. Toys of that kind need few fits, and the data a few more. Otherwise the scan is a rough guide.
TOY_SHORTLIST = Shortlist(most=4, margin=0.3, share=0.2)
DATA_SHORTLIST = Shortlist(most=8, margin=1.0, share=0.25)
ROUGH_SHORTLIST = Shortlist(most=8, margin=2.0, share=0.5)
#: A peak that gains this much, which is ten sigma, is ranked well even if its width is free.
UNMISTAKABLE_GAIN = 50
#: A constrained position is looked for within this many sigma of its constraint.
PLAUSIBLE_PULL = 5.0
#: A width with no lower bound is looked for down to this share of its start, and any width up to
#: this share of the axis. Fits may go further.
NARROWEST, BROADEST = 0.25, 0.25
#: The positions, and the cells for events, in one sigma of a peak. That loses 3% of a gain at most.
PER_WIDTH = 2
#: The fewest cells of an unbinned channel, and the most cells or positions. A narrower peak is
#: looked for as if it were that wide.
FEWEST_CELLS, MOST_CELLS = 128, 50_000
#: The positions at which a width that changes along the way is measured.
FINE_POSITIONS = 257
#: The share of a peak, on each side, that its template may leave out, and the most sigma it spans.
TEMPLATE_TAIL, TEMPLATE_REACH = 1e-3, 12.0
#: A scan takes each row to vary by at least this many events. Where a polynomial has fallen to 0,
#: a row would otherwise seem to measure the peak, and the background's response, without limit.
LEAST_VARIANCE = 0.1
#: A peak's size at each place gets this many Newton steps, but stops once a step changes no
#: yield by this share. What is left then is of the order of its square.
SIZE_STEPS, SIZE_PRECISION = 5, 0.3

#: The moves of a free shape under a polynomial, in units of its scale. Toys, and models with one
#: such parameter, get the first two.
VALLEY_STEPS = (0.5, 1.3, 4.0)
#: The tilts of that polynomial, as ln of the ratio of its ends. Toys get the first.
VALLEY_TILTS = (4.0, 1.5)

#: A curved factor is looked along from this share of its scale out to this many, in so many steps.
#: Steps of 1.4 cannot miss the barrier halfway to a second dip.
NEAREST_DIP, FURTHEST_DIP, DIP_STEPS = 1e-2, 1e3, 35
#: A dip is this far, as a share of the deviance or of 1, below the top before it.
DIP_DEPTH = 1e-7
#: The most dips that are followed from one point.
MOST_DIPS = 3

# Speed heuristics, which change no result

#: A scan needs the background without the peak. One linear step from a fit with the peak gives it,
#: if that changes no yield by more than this share. Otherwise it is fitted.
LINEAR_BACKGROUND = 0.2
#: The datasets times template entries that a scan works on at once, which fit the cache.
SCAN_PIECE = 60_000
#: Channels get their own blocks in the background's response if padding them to one length takes
#: no more than this many times the rows.
MOST_PADDING = 3
