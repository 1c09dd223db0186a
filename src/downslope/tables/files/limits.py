"""Input past these sizes is refused. Each is far above real use."""

MAX_COLUMNS = 20_000
MAX_LEVELS = 200_000  # of one category
MAX_CELL = 100_000  # characters
MAX_ROW = 16_000_000  # bytes
MAX_WORKBOOK = 2_000_000_000  # bytes, unpacked: a workbook is read whole
MAX_SHEET = 100_000_000  # cells
MAX_MODEL_FILE = 1_000_000_000  # bytes
MAX_PRODUCTS = 2_000  # among a formula's terms
MAX_FACTORS = 8  # of one product
MAX_SPLINE = 100  # coefficients
MAX_COEFFICIENTS = 1_000_000  # that a formula makes

#: Parameters with a standard error. With more, nothing is refused, but a model file goes without their covariance.
MOST_IN_SAVED_COVARIANCE = 300
