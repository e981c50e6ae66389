"""The sizes beyond which input is refused. The limit on bytes is `files.MAX_FILE_BYTES`."""

MAX_NESTING = 64
MAX_CONTAINERS = 10_000_000  # lists and objects in one file
MAX_VALUES = 50_000_000  # entries in one file, and bins summed over all samples
MAX_COPIED_BYTES = 32 * 2**20  # JSON that the `copy` operations of patches may add
MAX_BINS = 2_000_000
MAX_BIN_PARAMETERS = 5_000_000  # of staterror, shapesys and shapefactor
MAX_OTHER_PARAMETERS = 10_000
MAX_ORDER = 40
MAX_PROBLEMS = 100  # the search stops here
