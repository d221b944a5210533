"""A frozen backbone's final embeddings, computed once, on which a head trains alone."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from torch import Tensor
from torch_geometric.data import Batch

from pipeline.train.examples import Examples, as_batch
from pipeline.train.loop import Trainer


def by_row(
    batches: Iterable[tuple[list[int], tuple[Tensor, Tensor]]], per_node: bool
) -> dict[int, np.ndarray]:
    """Split each batch's (values, graph sizes) into [nodes, width] or [1, width] for each row."""
    found: dict[int, np.ndarray] = {}
    for rows, (values, sizes) in batches:
        cuts = np.cumsum(sizes.cpu().numpy())[:-1] if per_node else len(rows)
        found.update(zip(rows, np.split(values.float().cpu().numpy(), cuts), strict=True))
    return dict(sorted(found.items()))


class Featured(Protocol):
    per_node: bool

    def features(self, batch: Batch) -> Tensor: ...


class Features:
    """Gives the head what `examples` would, without running the backbone."""

    def __init__(self, model: Featured, trainer: Trainer, examples: Examples) -> None:
        self.lengths, self._examples = examples.lengths, examples
        self._sizes = examples.sizes()
        batches = trainer.apply(lambda batch: (model.features(batch), batch.sizes), examples)
        self._features = by_row(batches, model.per_node)

    def batch(self, rows: Sequence[int]) -> Batch:
        features = np.concatenate([self._features[row] for row in rows])
        return as_batch(
            {"features": features, "sizes": self._sizes[list(rows)], **self._examples.label_fields(rows)}
        )
