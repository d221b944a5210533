"""SchNetPack's PaiNN in the place of the gated network, so that all else in a run is the same."""

import torch
from schnetpack import properties
from schnetpack.nn import CosineCutoff, GaussianRBF
from schnetpack.representation import PaiNN
from torch import Tensor, nn
from torch_geometric.data import Batch

from pipeline.model.gated import GatedShape, padded
from pipeline.model.network import NetworkOutput

# SchNetPack's settings for QM9, in the terms of `molecules.gated`.
SIZES = {"width": 128, "vector_channels": 128, "layers": 3, "cutoff": 5.0}
_BASES = 20


class PaiNNNetwork(nn.Module):
    def __init__(self, shape: GatedShape) -> None:
        super().__init__()
        self.shape = shape
        self.painn = PaiNN(
            shape.own_width, shape.layers, GaussianRBF(_BASES, shape.cutoff), CosineCutoff(shape.cutoff)
        )

    def forward(self, x: Tensor, graph: Batch, need_vectors: bool = False) -> NetworkOutput:
        positions = padded(graph.pos, graph)
        is_pair = (
            graph.filled[:, None]
            & graph.filled[:, :, None]
            & ~torch.eye(positions.shape[1], dtype=torch.bool)
        )
        owner, i, j = (is_pair & (torch.cdist(positions, positions) < self.painn.cutoff)).nonzero(
            as_tuple=True
        )
        i, j = i + graph.ptr[owner], j + graph.ptr[owner]
        found = self.painn(
            {
                properties.Z: graph.node_features[graph.filled][:, 0],
                properties.Rij: graph.pos[j] - graph.pos[i],
                properties.idx_i: i,
                properties.idx_j: j,
            }
        )
        scalars = found["scalar_representation"]
        return NetworkOutput(scalars, scalars, found["vector_representation"].permute(2, 0, 1))
