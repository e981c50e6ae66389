"""The thresholds of the review, each with its reason. What a user may change is in the plan."""

from typing import Final

# What is judged, and what is advised

#: A model that comes this close to a truth, in -2 ln L of its expected data, contains it.
CONTAINS: Final = 1e-6
#: Orders to try above the selected one with its margin. Beyond them a term costs less.
REMEDY_REACH: Final = 4
#: A term is this much larger than the fake that it is sized by, which is known only so well.
TERM_HEADROOM: Final = 1.01
#: How often a term is enlarged, if the toys show a bias that it does not cover.
TERM_ENLARGEMENTS: Final = 3
#: A term that just equals a bias of several errors covers half the time. It then grows by this.
TERM_GROWTH: Final = 1.2
#: The orders to suggest beyond a stated maximum, if none up to it describes the data.
MORE_ORDERS: Final = 4

# Precision goals

#: The first toys of a cell of `bias`: enough to give the width of the pulls to 7%.
FIRST_BIAS_TOYS: Final = 100
#: The first toys of a coverage cell: enough to reach the plan's default resolution.
FIRST_COVERAGE_TOYS: Final = 400

# Speed heuristics

#: A review needs only the bias, which so few toys give to 0.01 where the counts are high.
FIRST_BIAS_TOYS_IN_REVIEW: Final = 20

# The random streams, which keep each study's toys apart from all others

BIAS_STREAM: Final = 1001
COVERAGE_STREAM: Final = 1002
