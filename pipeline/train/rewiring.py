"""The controls that change the graph. A row's new graph depends on that row alone, and is always the same."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pipeline.parse.words import text_edges
from pipeline.shard.store import Shards

# A row's column, by name; and the columns that replace some of them.
Column = Callable[[str], np.ndarray]
Changes = dict[str, np.ndarray]


def _random(*columns: np.ndarray) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(column.tobytes()) for column in columns])


def _tree(heads: np.ndarray, component: np.ndarray, with_arcs: bool) -> Changes:
    """All arcs get one label, since the parser's labels would teach syntax after all."""
    edges = text_edges(heads.tolist(), component.tolist(), with_arcs)
    return {name: np.array(values) for name, values in edges.items()} | {
        "arc_head": heads,
        "arc_label": np.zeros_like(heads),
    }


def _word_chain(column: Column) -> Changes:
    """Each word's head is the word before it."""
    component = column("component")
    follows = np.diff(component, prepend=-1) == 0
    return _tree(np.arange(len(component)) - follows, component, with_arcs=False)


def _random_tree(column: Column) -> Changes:
    """Words join in a random order, each below one that is already there. The parse has no say in it."""
    component, random = column("component"), _random(column("char_start"), column("char_stop"))
    heads = np.empty(len(component), dtype=np.int64)
    for sentence in np.unique(component):
        order = random.permutation(np.flatnonzero(component == sentence))
        heads[order] = order[(random.random(len(order)) * np.arange(len(order))).astype(np.int64)]
    return _tree(heads, component, with_arcs=True)


def _atom_edges(source: np.ndarray, target: np.ndarray) -> Changes:
    order = np.lexsort([source, target])
    return {"edge_source": source[order], "edge_target": target[order], "edge_types": np.zeros_like(source)}


def _bonds_only(column: Column) -> Changes:
    return _atom_edges(column("arc_head"), column("arc_node")) | {
        "positions": np.zeros_like(column("positions"))
    }


def _permuted_coordinates(column: Column) -> Changes:
    """Atom `moved[i]` takes the place of atom i, with that place's neighbours and bonds."""
    elements = column("node_label")
    moved = _random(elements, column("arc_head")).permutation(len(elements))
    return {
        **_atom_edges(moved[column("edge_source")], moved[column("edge_target")]),
        **{end: moved[column(end)] for end in ("arc_node", "arc_head")},
        "positions": column("positions").reshape(-1, 3)[np.argsort(moved)].ravel(),
    }


_REWIRINGS = {
    ("text", "chain"): _word_chain,
    ("text", "shuffled"): _random_tree,
    ("molecule", "chain"): _bonds_only,
    ("molecule", "shuffled"): _permuted_coordinates,
}
_REWIRED = ("edge_source", "edge_target", "edge_types", "arc_node", "arc_head", "arc_label", "positions")


def rewired(graphs: Shards, control: str | None) -> Shards:
    """The graphs as a control sees them."""
    return (
        _Rewired(graphs, control)
        if control and (graphs.metadata["domain"], control) in _REWIRINGS
        else graphs
    )


class _Rewired(Shards):
    def __init__(self, graphs: Shards, control: str) -> None:
        vars(self).update(vars(graphs))
        self._true, self._control = graphs, control
        # A batch asks for the same rows column by column.
        self._recent: dict[int, Changes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Rewired, (self._true, self._control)

    def _changes(self, row: int) -> Changes:
        rewire = _REWIRINGS[self.metadata["domain"], self._control]
        return self._recent.get(row) or rewire(lambda column: self._true.take(column, [row])[0])

    def take(self, column: str, rows: Sequence[int]) -> list[np.ndarray]:
        true = self._true.take(column, rows)
        if column not in _REWIRED:
            return true
        self._recent = {row: self._changes(row) for row in rows}
        return [self._recent[row].get(column, values) for row, values in zip(rows, true, strict=True)]
