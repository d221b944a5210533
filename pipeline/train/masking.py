"""Hide a share of the target arcs from the input graph, which turns reconstruction into prediction."""

from collections.abc import Sequence

import numpy as np
import torch
from torch_geometric.data import Batch

from pipeline.batch.examples import Examples

_ARC_TYPES = ("head", "dependent")


class MaskedArcs:
    """Batches gain `arc_hidden` [A]. Which arcs are hidden depends only on the rows of the batch."""

    def __init__(self, examples: Examples, share: float) -> None:
        self._examples, self._share = examples, share
        self.lengths = examples.lengths
        types = examples.graphs.metadata["edge_types"]
        self._arc_columns = [types.index(name) for name in _ARC_TYPES if name in types]

    def batch(self, rows: Sequence[int]) -> Batch:
        return self.part(rows, 0, len(rows))

    def _distinct_arcs(self, rows: Sequence[int]) -> int:
        nodes, heads = (self._examples.graphs.take(column, rows) for column in ("arc_node", "arc_head"))
        return sum(
            len(set(map(frozenset, zip(*ends, strict=True)))) for ends in zip(nodes, heads, strict=True)
        )

    def part(self, rows: Sequence[int], start: int, stop: int) -> Batch:
        """Some rows of a batch, with the arcs hidden that the whole batch would hide."""
        batch, earlier = self._examples.batch(rows[start:stop]), self._distinct_arcs(rows[:start])

        def pair(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
            """The same number for both directions."""
            return torch.minimum(one, other) * batch.num_nodes + torch.maximum(one, other)

        arcs = pair(batch.arc_node, batch.arc_head)
        distinct = arcs.unique()
        draws = np.random.default_rng(list(rows)).random(earlier + len(distinct))[earlier:]
        hidden = distinct[torch.from_numpy(draws < self._share)]
        batch.arc_hidden = torch.isin(arcs, hidden)

        # An edge stays if it also has another reason to exist, such as joining neighbouring words.
        affected = torch.isin(pair(*batch.edge_index), hidden)
        for column in self._arc_columns:
            batch.edge_types[affected, column] = 0
        stays = ~affected | batch.edge_types.any(dim=1)
        batch.edge_index, batch.edge_types = batch.edge_index[:, stays], batch.edge_types[stays]
        batch.degree = torch.bincount(batch.edge_index[1], minlength=batch.num_nodes)
        return batch
