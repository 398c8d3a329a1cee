"""The fixed settings and the limits of an evaluation. It imports nothing, so that `--help` can quote them."""

MIN_SCORE = 0.01
"""A detector's threshold. A classifier has none."""
CLASSES_KEPT = 5
"""The number of a classifier's results that are kept for each picture."""
TOLERANCE = 0.01
INT8_TOLERANCE = 0.05
"""The tolerance between two backends. A last digit can tip a rounding to int8, which changes all that follows."""
MAX_TOLERANCE = 0.5

MAX_PICTURES = 100_000
MAX_JSON_BYTES = 256 << 20
MAX_CLASS_LIST_BYTES = 4 << 20
