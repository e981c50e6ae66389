"""The thresholds of the Newton method.

Gains and EDMs are in -ln L, where one sigma is 0.5. The EDM is MINUIT's estimated distance to the
minimum, g H^-1 g / 2. Lengths are in the trust region's metric, where 1 is a parameter's scale.
"""

# Convergence

#: A fit that needs more steps than this has failed.
MAX_STEPS = 400
#: A fit is slow after this many. If a polynomial is negative by then, it starts again without that.
SLOW_STEPS = 12
#: Within this EDM the Hessian hardly changes, so its factorisation can certify the minimum.
REUSE_EDM = 0.02
#: An old factorisation takes the next step only while each step cuts the EDM to this share.
REUSE_SHRINK = 0.02
#: Where round-off stops all progress, this EDM is close enough.
STALLED_EDM = 1e-6
#: The EDM that is close enough once steps fail, as on a kink, where each digit costs many steps.
ROUGH_EDM = 1e-9
#: A fit that gains less than `STALLED_EDM` in this many steps is creeping towards no minimum.
CREEPING_STEPS = 40
#: A trust region smaller than this moves no parameter by more than round-off.
MIN_RADIUS = 1e-12
#: Curvature above minus this, in the trust region's metric, is taken for round-off.
FLAT_CURVATURE = 1e-5

#: Fits that share a Hessian go on to Newton's method after this many steps.
MAX_QUASI_NEWTON_STEPS = 30
#: Their EDM is only an estimate, so it must be within this share of the tolerance.
EDM_SAFETY = 0.3

# Speed heuristics, which change no result

#: A fit that is not warm first fits merged events, if there are this many, and this many to a cell.
FEWEST_TO_MERGE, EVENTS_PER_CELL = 10_000, 6
#: The fewest cells of a channel, and the cells in one sigma of its narrowest peak.
FEWEST_CELLS, CELLS_PER_WIDTH = 128, 4
#: The EDM that is close enough for that first fit.
MERGED_EDM = 1e-3

# Kinks

#: A step that is cut, and then gains less than this, has run into a kink. The first number is for
#: models with floors on templates, in which kinks are common, and the second for all others.
KINK_GAIN, RARE_KINK_GAIN = 1e-2, 1e-7
#: A longer step may have failed for its length alone, and a shorter one is tried first.
KINK_LENGTH = 3
#: A fit may end on as many kinks as it has parameters, and gets this many more steps for each.
KINK_STEPS_EACH = 20
#: A slope from a distance d, in errors and in the metric, is lowered by at least this times d^2.
KINK_LOCALITY = 0.01
#: The Hessian is taken anew after steps that have gained this much.
KINK_REFRESH = 0.005
#: The least and the most damping of that Hessian.
KINK_DAMPING, MAX_KINK_DAMPING = 1e-7, 1e6
#: Slopes that are not in use are dropped once there are this many.
SPARE_SLOPES = 60

# The trust region

#: The most damping that is tried first. It is of the order of a constraint's own curvature.
FIRST_DAMPING = 0.3
#: Added, in the metric, to the first step's Fisher information, which may be singular.
SCORING_RIDGE = 0.02
#: Added to every Hessian, in the metric and as a share of its diagonal, to outweigh round-off.
METRIC_RIDGE, DIAGONAL_RIDGE = 1e-9, 1e-14
#: The radius grows by this factor after each step that the quadratic model predicted well.
RADIUS_GROWTH = 3
#: A step may be this many radii long: a closer match is not worth another factorisation.
RADIUS_SLACK = 1.3
#: The longest step where the Hessian is not positive definite, and so is no guide to length.
INDEFINITE_RADIUS = 3
#: One step takes at most this share off a width or a gamma, at whose 0 the likelihood diverges.
MAX_SHRINK = 0.8
#: A step with less gain and length than these has stalled, in a flat valley or on a saddle.
STALLED_GAIN, STALLED_LENGTH = 1e-4, 0.01
#: How far to go from a saddle: enough for a gradient, and still where the Hessian holds.
SADDLE_STEP = 0.25

# The line search

#: Armijo's condition: a step must gain this share of what the slope promises.
SUFFICIENT_DECREASE = 0.05
#: A step that fails is cut to this share, at most this often, which ends at 3e-6 of its length.
BACKTRACK, MAX_BACKTRACKS = 0.35, 12
#: The share of each yield that one step must leave; under a barrier, the most that it must.
YIELD_MARGIN, BARRIER_YIELD_MARGIN = 0.05, 0.02
#: A yield that would fall by this share has run into 0.
STEEP_FALL = 0.9
#: The quadratic model of n ln(nu) holds while nu changes by less than this share.
SMALL_CHANGE = 0.5

# The choice of Hessian, and the barrier

#: After a step with less gain and length than these, the exact Hessian is safe to use.
NEAR_GAIN, NEAR_LENGTH = 0.3, 0.5
#: A linear model is convex, so there it is safe from this gain on.
NEAR_GAIN_LINEAR = 10
#: After a long step with more gain than this, Fisher scoring is the better guide.
FAR_GAIN = 3
#: A count this small is too weak a barrier of its own. It is also the strongest barrier.
FAINT_COUNT = 0.01
#: The weakest barrier at the start, and at the end, where it shifts -ln L by this per empty row.
MIN_FIRST_BARRIER, MIN_BARRIER = 1e-6, 1e-8
