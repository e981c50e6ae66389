"""The thresholds of local and global significances."""

# Precision goals

#: Default toys go on until a local z has this error, a fifth of the 0.15 that it must keep to.
Z_PRECISION = 0.03
#: Beyond this z, the weights of toys underflow. The formula's error, which falls as the count
#: grows, is no more than 0.03 there.
HIGHEST_Z = 35.0

#: With this many toys above a level, its p-value is good to 16%, and z to about 0.06.
IN_REACH = 40
#: The default toys of a global p-value. It gets the larger number if they can count it, and it is
#: small: between the two values of `COUNTABLE`.
FEW_TOYS, MANY_TOYS = 2000, 4000
COUNTABLE = (0.003, 0.1)
#: Chords this short, in a peak's widths, measure the length of its range to 1%.
STEPS_PER_WIDTH = 4

#: A shared shape is pinned if it leaves less than this of L_1 + L_2. The p-value is then within a
#: few per cent of the local one.
PINNED = 0.02
#: A peak that has moved by so many widths, or whose width has changed by such a factor, is
#: elsewhere: it overlaps little with what it was.
FAR_IN_WIDTHS, FAR_FACTOR = 3.0, 4.0

#: With fewer background events than this under a signal, the steps of q0 matter, and the tail is
#: measured with injected signals.
SPARSE = 5.0
#: Those are sized for these multiples of q0 on a known background. A free one absorbs a part.
INJECTED_MULTIPLES = (1.0, 2.0)
#: Beyond this z a step of one event is a small part of it, and the injections' weights scatter.
HIGHEST_INJECTED_Z = 15.0
#: A p-value from injections with a larger relative error rests on too few toys to trust that error.
LARGEST_ERROR = 0.3
#: Fits with no signal whose deviances agree to this are the same fit.
SAME_NULL = 1e-3

# Speed heuristics

#: Where the formula holds, toys cannot improve on a global p-value below this, and none are drawn.
OUT_OF_REACH = 1e-4
#: The small signal that predicts a toy's q0 at a point of a scan, in errors of the POI. That is
#: about the size of the excesses that matter.
PROBE = 2.0
#: The toys that are fitted at every point make about this many pairs, and are at least so many.
TRIAL_PAIRS, FEWEST_TRIAL_TOYS = 2000, 20
#: The prediction is trusted to this multiple of its worst shortfall in those, plus this much.
SAFETY_FACTOR, SAFETY_TERM = 1.5, 0.15
#: A scan's toys are fitted down to the level that the formula expects this many times `IN_REACH`
#: of them to pass.
SPARE = 4
