"""A backbone with the read-out that every cell shares: the mean over nodes, then one linear layer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, l1_loss, mse_loss
from torch_geometric.data import Batch

from pipeline.model.backbone import Backbone


@dataclass(frozen=True)
class HeadShape:
    kind: str
    width: int
    outputs: int
    # The mean number of nodes in a training row.
    typical_size: float
    # Regression only: outputs that are summed over nodes, and whether the loss is the absolute error.
    summed: tuple[int, ...] = ()
    absolute_error: bool = False


class TaskModel(nn.Module):
    summed: Tensor

    def __init__(self, backbone: Backbone, shape: HeadShape) -> None:
        super().__init__()
        self.backbone, self.shape = backbone, shape
        self.per_node = shape.kind == "tagging"
        self.head = nn.Linear(shape.width, shape.outputs)
        nn.init.normal_(self.head.weight, std=0.02)
        nn.init.zeros_(self.head.bias)
        summed = torch.tensor([output in shape.summed for output in range(shape.outputs)])
        self.register_buffer("summed", summed, persistent=False)

    def features(self, batch: Batch) -> Tensor:
        """What the head sees: a vector for each node in tagging, else for each graph."""
        if "features" in batch:
            return batch.features
        nodes = self.backbone(batch).float()
        if self.per_node:
            return nodes
        totals = nodes.new_zeros(len(batch.sizes), nodes.shape[1]).index_add_(0, batch.batch, nodes)
        return totals / batch.sizes[:, None]

    def outputs(self, batch: Batch) -> Tensor:
        """Logits, or scaled regression targets."""
        features = self.features(batch)
        with torch.autocast(features.device.type, enabled=False):  # bf16 has too few digits for a prediction
            outputs = self.head(features)
        if self.shape.summed:
            outputs = outputs * torch.where(self.summed, batch.sizes[:, None] / self.shape.typical_size, 1.0)
        return outputs

    def forward(self, batch: Batch) -> Tensor:
        """The loss."""
        outputs = self.outputs(batch)
        if self.shape.kind in ("regression", "multilabel"):
            regression = l1_loss if self.shape.absolute_error else mse_loss
            loss = regression if self.shape.kind == "regression" else binary_cross_entropy_with_logits
            # A missing label adds nothing, so each known one weighs the same in whichever batch it is.
            return (loss(outputs, batch.y.nan_to_num(), reduction="none") * ~batch.y.isnan()).mean()
        # Every word weighs the same, whether its batch holds long or short sentences.
        rows = len(batch.sizes) * (self.shape.typical_size if self.shape.kind == "tagging" else 1)
        return cross_entropy(outputs, batch.y, reduction="sum") / rows
