"""The sizes beyond which input is refused.

The limit on bytes is `files.MAX_FILE_BYTES`, and that on processes is `parallel.MAX_JOBS`. The
ranges of options are in `bernhf.options`.
"""

from bernhf.options import ORDER_LIMIT

MAX_NESTING = 64
MAX_CONTAINERS = 10_000_000  # lists and objects in one file
MAX_VALUES = 50_000_000  # entries in one file
MAX_COPIED_BYTES = 32 * 2**20  # JSON that the `copy` operations of patches may add
MAX_BINS = 2_000_000
MAX_CELLS = 10_000_000  # bins summed over all samples
MAX_BIN_PARAMETERS = 5_000_000  # of staterror, shapesys and shapefactor
MAX_OTHER_PARAMETERS = 5_000
MAX_ORDER = ORDER_LIMIT
MAX_EXPRESSION_NAMES = 50  # parameters in the shape, yield and factors of one sample
MAX_TERMS = 10_000  # in the product of the polynomials on one sample
MAX_BASIS_VALUES = 15_000_000  # bins times coefficients, summed over the uses of polynomials
MAX_EXPANDED = 30_000_000  # numbers in the samples with polynomials, written out term by term
MAX_MATRIX = 100_000_000  # numbers in any one table of derivatives
MAX_BLOCK_STEPS = 3_000_000_000  # to invert the blocks of coupled per-bin parameters once
MAX_DRAWN_BINS = 200_000  # in one panel of a figure
#: (sample, bin) cells for the review's studies and the envelope, which keep many models.
MAX_REVIEWED_CELLS = 50_000
MAX_MAGNITUDE = 1e15  # of yields, counts, factors, starts and constraints
MIN_SCALE = 1e-15  # of normsys factors, and the widths of constraints, shapes and axes
MAX_PROBLEMS = 100  # the search stops here
#: The largest weight of an event, and the inverse of the smallest mean weight in a bin.
MAX_WEIGHT = 1e15

# What a verb is asked for, and what it returns.
MAX_DENSE_PARAMETERS = 10_000  # in a covariance matrix
#: In a covariance matrix as JSON. With its correlations, that file is near the limit on bytes.
MAX_WRITTEN_PARAMETERS = 3_000
MAX_HS3_PARAMETERS = 250_000  # per-bin ones too: HS3 gives each its own objects
MAX_TOY_VALUES = 500_000_000  # the values and errors that a study of toys keeps
MAX_SCAN_POINTS = 100_000
MAX_CONTOUR_POINTS = 10_000  # on one contour
MAX_CONTOURS = 100
MAX_RESTARTS = 10_000
