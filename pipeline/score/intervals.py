"""How sure a difference between two rows is, given the draw of the examples and of the seeds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit
from scipy.stats import false_discovery_control

RESAMPLES = 400
ALPHA = 0.05
_RESAMPLES_AT_ONCE = 50


class Effect(NamedTuple):
    delta: float
    low: float
    high: float
    p: float


def bootstrap_weights(rows: int) -> Iterator[np.ndarray]:
    """How often each row is drawn, [B, rows], in chunks. Every run gets the same, which pairs them."""
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        draws = random.integers(rows, size=(_RESAMPLES_AT_ONCE, rows))
        yield np.stack([np.bincount(each, minlength=rows) for each in draws]).astype(np.float64)


def paired_effect(differences: np.ndarray, resampled: np.ndarray, rows: int) -> Effect:
    """`differences` [seeds] are those observed, and `resampled` [seeds, B] those in each bootstrap sample."""
    seeds, delta = len(differences), float(np.mean(differences))
    resampled = resampled[:, np.isfinite(resampled).all(0)]
    if np.isnan(delta) or resampled.shape[1] < RESAMPLES / 2 or rows < 2:
        return Effect(delta, np.nan, np.nan, 1.0)
    of_examples = resampled.mean(0).var(ddof=1)
    between_seeds = differences.var(ddof=1) if seeds > 1 else 0.0

    def half_width(alpha: float, of_seeds: float) -> float:
        """Each source has its own t quantile, as in Banerjee's interval. A pooled one undercovers."""
        quantiles = -stdtrit([rows - 1, max(seeds - 1, 1)], alpha / 2)
        return float(np.sqrt(quantiles**2 @ [of_examples, of_seeds / seeds]))

    # Seeds also differ in which examples they get right, and the bootstrap has counted that already.
    # Taking it out brings the coverage down to 95%. That is unsafe with two seeds, and in a verdict's tails.
    counted = (resampled - resampled.mean(0)).var(axis=1, ddof=1).sum() / (seeds - 1) if seeds > 2 else 0.0
    margin = half_width(ALPHA, max(0.0, between_seeds - counted))

    def excess(log_alpha: float) -> float:
        return half_width(np.exp(log_alpha), between_seeds) - abs(delta)

    least = np.log(1e-12)
    log_p = (
        0.0 if abs(delta) < 1e-12 else least if excess(least) <= 0 else brentq(excess, least, 0, xtol=1e-4)
    )
    return Effect(delta, delta - margin, delta + margin, float(np.exp(log_p)))


def discoveries(p_values: Sequence[float], questions: Sequence[str]) -> np.ndarray:
    """Which tests pass Benjamini and Hochberg's rule, both among all and among those of their question.

    Real effects loosen the first threshold. The second keeps them from answering a question that has none.
    """
    p, asked = np.asarray(p_values), np.asarray(questions)
    passed = false_discovery_control(p) <= ALPHA
    for name in set(questions):
        passed[asked == name] &= false_discovery_control(p[asked == name]) <= ALPHA
    return passed
