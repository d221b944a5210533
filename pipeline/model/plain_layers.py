"""The layers of the controls `mlp` and `gcn`: a GVP layer's two residual steps, without geometry."""

from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.nn import GCNConv

from pipeline.model.dropout import Dropout
from pipeline.model.geometry import Geometry

# The weights that a GVP layer has for norms and gates, for each scalar and vector channel.
_VECTOR_WEIGHTS = 26


def _perceptron(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))


class MLPLayer(nn.Module):
    """Each node on its own. A perceptron with about as many parameters stands in for the messages."""

    def __init__(self, width: int, channels: int, edge_scalars: int, dropout_rate: float) -> None:
        super().__init__()
        self.message = self._message_step(width, edge_scalars + _VECTOR_WEIGHTS * channels)
        self.feed_forward = _perceptron(width, 4 * width)
        self.message_norm, self.forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.drop = Dropout(dropout_rate)

    def _message_step(self, width: int, further: int) -> nn.Module:
        """A GVP layer's messages have 4 width² weights, and the layer has `further` × width besides."""
        return _perceptron(width, 2 * width + further // 2)

    def _messages(self, s: Tensor, graph: Batch) -> Tensor:
        return self.message(s)

    def forward(
        self, s: Tensor, v: Tensor, geometry: Geometry | None, graph: Batch, need_vectors: bool = True
    ) -> tuple[Tensor, Tensor]:
        s = self.message_norm(s + self.drop(self._messages(s, graph)))
        return self.forward_norm(s + self.drop(self.feed_forward(s))), v


class GCNLayer(MLPLayer):
    """The convolution of "Semi-Supervised Classification with Graph Convolutional Networks".

    It sees which nodes share an edge, but not the edge's type, length or direction.
    """

    def _message_step(self, width: int, further: int) -> nn.Module:
        return GCNConv(width, width)

    def _messages(self, s: Tensor, graph: Batch) -> Tensor:
        return self.message(s, graph.edge_index).relu()
