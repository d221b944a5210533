"""Whether a run had stopped improving when it ended."""

import math
from collections.abc import Sequence

# The share of what was left to gain that the last epochs may still have won.
_NEGLIGIBLE = 0.05
# In fewer steps, a flat score means that learning has not begun.
LEAST_STEPS = 100


def has_converged(scores: Sequence[float]) -> bool:
    """Whether the last quarter of the epochs hardly beat those before it.

    `scores` has each epoch's validation score, higher being better. Errors and losses are negated, so they
    are at most 0, and other metrics are at most 1. Undefined scores are ignored.
    """
    defined = [float(score) for score in scores if math.isfinite(score)]
    if len(defined) < 2:
        return False
    last = max(1, len(defined) // 4)
    before, lately = max(defined[:-last]), max(defined[-last:])
    # A correlation that never rose above 0 passes for an error, which only makes the test stricter.
    perfect = 1.0 if max(defined) > 0 else 0.0
    return lately - before <= _NEGLIGIBLE * max(perfect - before, 0.0)
