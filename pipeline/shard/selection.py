"""Some of a split's rows, over shards that all selections share. Selecting parses and copies nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.shard.store import Shards


class Selected(Shards):
    """Reads like shards that hold just these rows."""

    def __init__(self, whole: Shards, rows: np.ndarray) -> None:
        self.schema, self.metadata = whole.schema, whole.metadata
        self._whole, self._rows = whole, rows

    def __reduce__(self) -> tuple[Any, ...]:
        return Selected, (self._whole, self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, column: str, rows: Sequence[int]) -> list[np.ndarray]:
        return self._whole.take(column, self._rows[list(rows)].tolist())

    def lengths(self, column: str) -> np.ndarray:
        return self._whole.lengths(column)[self._rows]

    def values(self, column: str) -> list[Any]:
        values = self._whole.values(column)
        return [values[row] for row in self._rows]


def selected(shards: Shards, rows: np.ndarray | None) -> Shards:
    """None is all rows."""
    return shards if rows is None else Selected(shards, rows)
