"""FCM as the head of a transformer or an SAE model, and its batches."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch

from pipeline.batch.examples import Examples
from pipeline.fcm.factors import Factors, factor_fields
from pipeline.fcm.model import Fcm
from pipeline.model.backbone import Backbone


class ContextualFcm(nn.Module):
    per_node = True

    def __init__(self, backbone: Backbone, head: Fcm) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def features(self, batch: Batch) -> Tensor:
        """[N, width]. Layer normalisation leaves a length of about √width, and FCM expects about 1."""
        if "features" in batch:
            return batch.features
        return self.backbone(batch).float() / math.sqrt(self.head.shape.width)

    def _factor_vectors(self, batch: Batch) -> Tensor:
        words = batch.factor_words
        return self.features(batch).index_select(0, words.flatten()).unflatten(0, words.shape)

    def explain(self, batch: Batch) -> tuple[Tensor, Tensor]:
        e = self._factor_vectors(batch)
        with torch.autocast(e.device.type, enabled=False):
            return self.head.explain(e, batch)

    def forward(self, batch: Batch) -> Tensor:
        """The loss."""
        e = self._factor_vectors(batch)
        with torch.autocast(e.device.type, enabled=False):
            return cross_entropy(self.head(e, batch), batch.y)


class RelationExamples(Examples):
    factors: list[Factors]

    def label_fields(self, rows: Sequence[int]) -> dict[str, np.ndarray]:
        return super().label_fields(rows) | factor_fields([self.factors[row] for row in rows])
