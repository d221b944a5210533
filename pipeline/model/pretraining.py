"""The pretraining heads and loss: predict each node's label, and each arc with its label."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch

from pipeline.model.backbone import Backbone
from pipeline.model.geometry import to_dense
from pipeline.model.gvp import GVP


@dataclass(frozen=True)
class StructureScores:
    """Logits for N nodes and A arcs."""

    node: Tensor  # [N, node labels]
    arc: Tensor  # [A, longest component] over the candidate heads of each arc's node
    label: Tensor  # [A, arc labels] at the true head
    head: Tensor  # [A] the true head's position among the candidates

    def negative_log_likelihood(self, graph: Batch) -> Tensor:
        """J_node + J_edge. An arc's probability is that of its head times that of its label."""
        return (
            cross_entropy(self.node.float(), graph.node_label, reduction="sum")
            + cross_entropy(self.arc.float(), self.head, reduction="sum")
            + cross_entropy(self.label.float(), graph.arc_label, reduction="sum")
        )


class StructureHeads(nn.Module):
    def __init__(
        self, inputs: tuple[int, int], node_width: int, arc_width: int, node_labels: int, arc_labels: int
    ) -> None:
        super().__init__()
        self.node = GVP(inputs, (node_width, 0))
        self.edge_start, self.edge_tail = GVP(inputs, (arc_width, 0)), GVP(inputs, (arc_width, 0))
        self.label_start, self.label_tail = GVP(inputs, (arc_width, 0)), GVP(inputs, (arc_width, 0))
        self.w_node = nn.Linear(node_width, node_labels)
        self.w_edge = nn.Parameter(torch.randn(arc_width, arc_width) / arc_width)
        self.w_label = nn.Parameter(torch.randn(arc_labels, arc_width, arc_width) / arc_width)

    def forward(self, s: Tensor, v: Tensor, graph: Batch) -> StructureScores:
        """An arc starts at the head and ends at the node."""
        node, head, longest = graph.arc_node, graph.arc_head, graph.longest_component

        # H_start W_edge h_tail, for all pairs in a component at once: [components, tail, start].
        starts = to_dense(self.edge_start.scalars(s, v), graph)
        tails = to_dense(self.edge_tail.scalars(s, v) @ self.w_edge.T, graph)
        padding = to_dense(torch.ones_like(s[:, :1]), graph).mT == 0
        pairs = (tails @ starts.mT).masked_fill(padding, -torch.inf)
        arc = pairs.flatten(0, 1).index_select(0, graph.slot[node])

        # h_start W_l h_tail for each label l, at the true arcs alone.
        start = self.label_start.scalars(s, v).index_select(0, head)
        tail = self.label_tail.scalars(s, v).index_select(0, node)
        mapped = (tail @ self.w_label.flatten(0, 1).T).unflatten(1, self.w_label.shape[:2])
        label = (mapped * start[:, None]).sum(-1)
        return StructureScores(self.w_node(self.node.scalars(s, v)), arc, label, graph.slot[head] % longest)


class PretrainingModel(nn.Module):
    def __init__(self, backbone: Backbone, head: StructureHeads, l2: float) -> None:
        super().__init__()
        assert backbone.network is not None
        self.backbone, self.head, self.l2 = backbone, head, l2

    def scores(self, batch: Batch) -> StructureScores:
        assert self.backbone.network is not None
        output = self.backbone.network(self.backbone.encode(batch), batch, need_vectors=True)
        return self.head(output.scalars, output.vectors, batch)

    def penalty(self) -> Tensor:
        """λ‖W‖₂ over the new weight matrices. Pulling a pretrained encoder towards zero would harm it."""
        matrices = [
            weight
            for name, weight in self.named_parameters()
            if weight.ndim > 1 and not name.startswith("backbone.encoder.")
        ]
        return self.l2 * torch.stack([weight.square().sum() for weight in matrices]).sum().sqrt()

    def forward(self, batch: Batch) -> Tensor:
        """J_SAE, averaged over the graphs of the batch."""
        return self.scores(batch).negative_log_likelihood(batch) / batch.num_graphs + self.penalty()
