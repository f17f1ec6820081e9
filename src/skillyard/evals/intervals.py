"""A 95% interval for a mean of few values that lie in a known range."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, pstdev

from skillyard.evals.results import Interval

T_SERIES = (1.959964, 2.372271, 2.822499, 2.555850, 1.589534)
"""Student's 97.5% quantile, in powers of one over the degrees of freedom (Abramowitz and Stegun,
26.7.5). It is within 1% from two degrees up."""


def interval(values: Sequence[float], low: float, high: float) -> Interval:
    """Return a t interval, taken after one made-up value is added at each end of the range.

    A few cases often agree by chance, and a plain t interval then has no width. The two added
    values stand for the cases that were not seen, and weigh less as real ones are added.
    """
    if not values:
        return low, high
    padded = [low, *values, high]
    t = sum(term / (len(padded) - 1) ** power for power, term in enumerate(T_SERIES))
    middle, reach = fmean(padded), t * pstdev(padded) / sqrt(len(padded))
    return max(low, middle - reach), min(high, middle + reach)
