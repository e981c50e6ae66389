"""The default of each option that several functions, commands or studies share."""

from typing import Final

# Fits
BACKEND: Final = "newton"
RESTARTS: Final = 0
SEED: Final = 0
JOBS: Final = 1
#: A search of all orders together costs the cube of the categories. More are taken one by one.
MOST_CATEGORIES_TOGETHER: Final = 2
REFITS: Final = 1000  # of `ranking`

# Tests and intervals
TEST_STAT: Final = "qtilde"
LIMIT_CL: Final = 0.95
INTERVAL_CL: Final = 0.6826894921370859  # one sigma

# Order selection
MAX_ORDER: Final = 6
P_CUT: Final = 0.1
RULE: Final = "guarded"
MARGIN: Final = 3  # orders added to the selected one, at which intervals are too short

# Toys
MAX_TOYS: Final = 10_000  # the most that one p-value draws unasked
STUDY_TOYS: Final = 1000  # of `toys`
REVIEW_TOYS: Final = 2500  # per cell of `bias` and `coverage`

# Points on a curve
SCAN_POINTS: Final = 41
CONTOUR_POINTS: Final = 48
ENVELOPE_POINTS: Final = 61
