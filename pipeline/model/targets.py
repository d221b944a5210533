"""Regression targets on a common scale, and back. All in float64: float32 loses 1 meV at 11,000 eV."""

from dataclasses import dataclass

import numpy as np

from pipeline.shard.store import Shards

# The median absolute deviation of a normal distribution, in standard deviations.
_NORMAL_MAD = 0.6745


@dataclass(frozen=True)
class TargetScale:
    """target = counts · coefficients + offset + scale × output, for T targets and K kinds of node."""

    coefficients: np.ndarray  # [K, T] zero except for size-dependent targets
    offset: np.ndarray  # [T]
    scale: np.ndarray  # [T]

    @classmethod
    def fit(cls, targets: np.ndarray, counts: np.ndarray, extensive: list[int]) -> "TargetScale":
        """Medians, not means, so that an outlier sets neither the offset nor the scale."""
        coefficients = np.zeros((counts.shape[1], targets.shape[1]))
        if extensive:
            coefficients[:, extensive] = count_regression(targets[:, extensive], counts)[0]
        residuals = targets - counts @ coefficients
        offset = np.nanmedian(residuals, axis=0)
        deviation = np.abs(residuals - offset)
        scale = np.nanmedian(deviation, axis=0) / _NORMAL_MAD
        tiny = 1e-9 * np.minimum(np.nanmax(np.abs(targets), axis=0), 1)  # A target may be in moles a litre.
        scale = np.where(scale > tiny, scale, np.nanmean(deviation, axis=0))  # more than half are equal
        return cls(coefficients, offset, np.where(scale > tiny, scale, 1.0))

    def scaled(self, targets: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return (targets - counts @ self.coefficients - self.offset) / self.scale

    def unscaled(self, outputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return outputs.astype(np.float64) * self.scale + self.offset + counts @ self.coefficients


def node_counts(graphs: Shards) -> np.ndarray:
    """[rows, node labels]: for molecules, how many atoms there are of each element."""
    kinds = len(graphs.metadata["node_labels"])
    labels = graphs.take("node_label", range(len(graphs)))
    return np.stack([np.bincount(row, minlength=kinds) for row in labels])


def count_regression(targets: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares on the counts and an intercept: coefficients [K, T] and intercepts [T]."""
    if np.isnan(targets).any():  # Each target is fitted on the rows that have it.
        fits = [count_regression(each[~np.isnan(each), None], counts[~np.isnan(each)]) for each in targets.T]
        return np.hstack([fit[0] for fit in fits]), np.hstack([fit[1] for fit in fits])
    present = counts.any(axis=0)
    design = np.column_stack([counts[:, present], np.ones(len(counts))])
    solution = np.linalg.lstsq(design, targets, rcond=None)[0]
    coefficients = np.zeros((counts.shape[1], targets.shape[1]))
    coefficients[present] = solution[:-1]
    return coefficients, solution[-1]
