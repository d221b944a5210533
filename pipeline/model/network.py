"""The GVP network: a graph and the encoder's node vectors in, structure-aware embeddings out."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from pipeline.model.geometry import (
    POSITIONAL_FEATURES,
    RADIAL_BASES,
    Geometry,
    build_geometry,
    span_coordinates,
)
from pipeline.model.gvp import GVPLayer, mix
from pipeline.model.plain_layers import GCNLayer, MLPLayer
from pipeline.specs.networks import GvpSpec

_CHAIN_VECTORS = 2
# The controls that have other layers. `chain` and `shuffled` change the graph, in batch/rewiring.py.
_PLAIN_LAYERS = {"mlp": MLPLayer, "gcn": GCNLayer}


@dataclass(frozen=True)
class NetworkShape:
    width: int
    edge_types: int
    layers: int
    vector_channels: int
    dropout: float
    control: str | None = None

    @classmethod
    def fitting(
        cls, spec: GvpSpec, encoder_width: int, metadata: dict[str, Any], control: str | None
    ) -> Self:
        types = len(metadata["edge_types"])
        return cls(encoder_width, types, spec.layers, spec.vector_channels, spec.dropout, control)

    def fits(self, metadata: dict[str, Any]) -> bool:
        """It reads no tag and no arc label."""
        return True

    @property
    def reads_coordinates(self) -> bool:
        return self.control != "chain"

    @property
    def edge_scalars(self) -> int:
        return RADIAL_BASES + POSITIONAL_FEATURES + self.edge_types


class NetworkOutput(NamedTuple):
    embedding: Tensor  # [N, width] v0 + v1 + v2
    scalars: Tensor  # [N, width] of the last layer
    vectors: Tensor | None  # [C, N, D] of the last layer, if asked for; for text, in the span's basis


class Network(nn.Module):
    radial_range: Tensor

    def __init__(self, shape: NetworkShape, radial_range: float = 1.0) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("radial_range", torch.tensor(radial_range))
        channels = shape.vector_channels
        self.lift = nn.Linear(_CHAIN_VECTORS, channels, bias=False) if channels != _CHAIN_VECTORS else None
        layer = _PLAIN_LAYERS.get(shape.control or "", GVPLayer)
        self.layers = nn.ModuleList(
            layer(shape.width, channels, shape.edge_scalars, shape.dropout) for _ in range(shape.layers)
        )

    def compile_messages(self) -> None:
        """Compilation happens at the first training step, so never for a frozen network."""
        # Without a C++ compiler or Triton, torch then warns and runs the layers as they are.
        torch._dynamo.config.suppress_errors = True
        for layer in self.modules():
            if isinstance(layer, GVPLayer):
                layer.compile_messages()

    def _geometry(self, x: Tensor, graph: Batch) -> Geometry:
        with torch.autocast(x.device.type, enabled=False):
            positions = span_coordinates(x, graph) if graph.pos is None else graph.pos
            geometry = build_geometry(positions, graph, self.radial_range)
        if self.shape.control != "scalar":
            return geometry
        # Vectors that start at zero stay there, and the other weights start as the twin's do.
        nodes, edges = (
            torch.zeros_like(each[:, :, :1]) for each in (geometry.node_vectors, geometry.edge_vectors)
        )
        return Geometry(nodes, edges, geometry.edge_scalars)

    def forward(self, x: Tensor, graph: Batch, need_vectors: bool = False) -> NetworkOutput:
        """Atoms lie at `graph.pos`. Words have no `pos`: they lie at their own vectors `x` [N, width]."""
        geometry = None if self.shape.control in _PLAIN_LAYERS else self._geometry(x, graph)
        v = geometry.node_vectors if geometry else x.new_zeros(_CHAIN_VECTORS, len(x), 1)
        v = v if self.lift is None else mix(self.lift.weight, v)
        embedding = s = x
        for depth, layer in enumerate(self.layers, start=1):
            s, v = layer(s, v, geometry, graph, need_vectors or depth < len(self.layers))
            embedding = embedding + s
        return NetworkOutput(embedding, s, v)
