"""A frozen backbone's final embeddings, computed once, on which a head trains alone."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from torch import Tensor
from torch_geometric.data import Batch

from pipeline.batch.batches import by_row
from pipeline.batch.examples import Examples, as_batch, node_fields
from pipeline.train.loop import Trainer


class Featured(Protocol):
    def features(self, batch: Batch) -> Tensor:
        """A row for each node or for each graph."""


class Features:
    """Gives the head what `examples` would, without running the backbone."""

    def __init__(self, model: Featured, trainer: Trainer, examples: Examples) -> None:
        self.lengths, self._examples = examples.lengths, examples
        self._sizes = examples.sizes()
        batches = trainer.apply(lambda batch: (model.features(batch), batch.sizes), examples)
        self._features = by_row(batches)

    def batch(self, rows: Sequence[int]) -> Batch:
        features = np.concatenate([self._features[row] for row in rows])
        layout = node_fields(self._sizes[list(rows)])
        return as_batch({"features": features, **layout, **self._examples.label_fields(rows)})
