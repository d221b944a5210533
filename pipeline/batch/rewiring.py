"""The controls that change the graph. A row's new graph depends on that row alone, and is always the same."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pipeline.controls import CONTROLS
from pipeline.domain import domain_named
from pipeline.errors import PipelineError
from pipeline.shard.store import Shards

# A row's column, by name; and the columns that replace some of them.
Column = Callable[[str], np.ndarray]
Changes = dict[str, np.ndarray]
Rewiring = Callable[[Column], Changes]


def generator_for(*columns: np.ndarray) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(column.tobytes()) for column in columns])


_REWIRED = ("edge_source", "edge_target", "edge_types", "arc_node", "arc_head", "arc_label", "positions")


def rewired(graphs: Shards, control: str | None) -> Shards:
    """The graphs as a control sees them."""
    if not control or not CONTROLS[control].changes_graph:
        return graphs
    domain = domain_named(graphs.metadata["domain"])
    if control not in domain.rewirings():
        raise PipelineError(f"the domain {domain.name} has no control {control!r}. Leave it out of controls.")
    return _Rewired(graphs, domain.rewirings()[control])


class _Rewired(Shards):
    def __init__(self, graphs: Shards, rewire: Rewiring) -> None:
        vars(self).update(vars(graphs))
        self._true, self._rewire = graphs, rewire
        # A batch asks for the same rows column by column.
        self._recent: dict[int, Changes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Rewired, (self._true, self._rewire)

    def _changes(self, row: int) -> Changes:
        return self._recent.get(row) or self._rewire(lambda column: self._true.take(column, [row])[0])

    def take(self, column: str, rows: Sequence[int]) -> list[np.ndarray]:
        true = self._true.take(column, rows)
        if column not in _REWIRED:
            return true
        self._recent = {row: self._changes(row) for row in rows}
        return [self._recent[row].get(column, values) for row, values in zip(rows, true, strict=True)]
