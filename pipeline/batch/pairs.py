"""Graphs side by side in arrays of one size, for a network that looks at every pair of nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.shard.store import Shards

# Of one batch, padding included: 32 graphs of 64 nodes. A larger graph is a batch of its own.
MOST_PAIRS = 32 * 64**2


def is_described(graphs: Shards) -> bool:
    return "relations" in graphs.metadata


def pair_fields(graphs: Shards, rows: Sequence[int], masks: list[np.ndarray]) -> dict[str, Any]:
    """G graphs padded to n nodes, without those that `masks` leave out.

    node_features [G, n, f], node_values [G, n, v], relations [G, n, n] by target and source, filled [G, n],
    and each node's slot [N] among the G × n. Molecules have pos [N, 3], which is zero without a conformer.
    """
    sizes = np.array([np.count_nonzero(mask) for mask in masks])
    kept, filled = np.concatenate(masks), np.arange(sizes.max()) < sizes[:, None]

    def padded(column: str, dtype: type) -> np.ndarray:
        values = np.concatenate(graphs.take(column, rows)).reshape(len(kept), len(graphs.metadata[column]))
        dense: np.ndarray = np.zeros((*filled.shape, values.shape[1]), dtype)
        dense[filled] = values[kept]
        return dense

    relations = np.zeros((*filled.shape, filled.shape[1]), np.int64)
    for dense, values, mask, size in zip(
        relations, graphs.take("relations", rows), masks, sizes, strict=True
    ):
        square = values.reshape(len(mask), -1)
        dense[:size, :size] = square if size == len(mask) else square[mask][:, mask]
    fields = {
        "node_features": padded("node_features", np.int64),
        "node_values": padded("node_values", np.float32),
        "relations": relations,
        "filled": filled,
        "slot": np.flatnonzero(filled),
    }
    if "positions" in graphs.schema.names:
        placed = zip(graphs.take("positions", rows), masks, strict=True)
        fields["pos"] = np.concatenate(
            [each if len(each) else np.zeros(3 * len(mask), np.float32) for each, mask in placed]
        ).reshape(-1, 3)[kept]
    return fields
