"""Sizes past which input is refused, since it is more likely a slip than a wish."""

MOST_FILE_BYTES = 4 * 2**20  # Of a zoo, a job or a lock.
MOST_MODELS = 10_000  # With grids expanded.
MOST_IN_GRID = 1_000  # Of a builder's arguments, of points or of settings.
MOST_CASES = 100_000  # In one run: models by variants by points by settings.
MOST_FEED_BYTES = 2 * 2**30  # Of all inputs at one point.
LARGEST_DIM = 2**31 - 1
