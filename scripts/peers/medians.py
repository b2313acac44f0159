"""The interval of a median, as psbench computes it."""

import math


def median_interval(values: list[float]) -> tuple[float, float, float]:
    """Low, high and the confidence, which is at least 95% from six values on."""
    ordered, n = sorted(values), len(values)

    def coverage(trimmed: int) -> float:
        return 1 - 2 * sum(math.comb(n, k) for k in range(trimmed + 1)) / (1 << n)

    trimmed = 0
    while coverage(trimmed + 1) >= 0.95:
        trimmed += 1
    return ordered[trimmed], ordered[-1 - trimmed], coverage(trimmed)
