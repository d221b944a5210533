"""Geometric vector perceptrons and the message-passing layer built from them.

Scalars s are [M, width] and vectors V are [C, M, D], for M nodes or edges. Vectors and their norms stay in
float32 under autocast. tests/oracle/plain_gvp.py has the same layer equation by equation, with the same
parameter names.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear
from torch_geometric.data import Batch

from pipeline.model.dropout import dropout
from pipeline.model.geometry import Geometry

# The least squared norm, which keeps the gradient at a zero vector finite.
EPSILON = 1e-8


def mix(weight: Tensor, vectors: Tensor) -> Tensor:
    """W V: linear combinations of the channels."""
    with torch.autocast(vectors.device.type, enabled=False):
        return (weight @ vectors.flatten(1)).view(len(weight), *vectors.shape[1:])


def norms(vectors: Tensor) -> Tensor:
    """‖V‖ as scalars [M, C]."""
    return vectors.square().sum(-1).clamp(min=EPSILON).sqrt().T


def gate(vectors: Tensor, logits: Tensor) -> Tensor:
    """σ(logits) ⊙ V, for logits [M, C]."""
    return vectors * logits.to(vectors.dtype).sigmoid().T[:, :, None]


class SegmentSum(torch.autograd.Function):
    """Sums consecutive runs of rows, of the given lengths. `owner` gives each row's run."""

    @staticmethod
    def forward(context: Any, rows: Tensor, owner: Tensor, lengths: Tensor) -> Tensor:
        context.save_for_backward(owner)
        every_row = torch.arange(len(rows), device=rows.device)
        return embedding_bag(every_row, rows.detach().contiguous(), lengths.cumsum(0) - lengths, mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, *context.saved_tensors), None, None


class GVP(nn.Module):
    """Algorithm 1 of the SAE paper, with the second map on the vector channels that it leaves out.

    V_h = W_h V;  s_m = W_m [s, ‖V_h‖] + b_m;  s' = ReLU(s_m);  V' = σ(W_g σ(s_m) + b_g) ⊙ W_v V_h.
    Without activation, s' = s_m and the gate is σ(W_g s_m + b_g).
    """

    def __init__(self, inputs: tuple[int, int], outputs: tuple[int, int], activate: bool = True) -> None:
        """`inputs` and `outputs` are (scalars, vector channels)."""
        super().__init__()
        self.scalars_in, self.activate = inputs[0], activate
        hidden = max(inputs[1], outputs[1])
        self.w_h = nn.Linear(inputs[1], hidden, bias=False)
        self.w_m = nn.Linear(inputs[0] + hidden, outputs[0])
        if outputs[1]:
            self.w_v = nn.Linear(hidden, outputs[1], bias=False)
            self.w_g = nn.Linear(outputs[0], outputs[1])

    def forward(self, s: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        v_h = mix(self.w_h.weight, v)
        return self.finish(self.w_m(torch.cat([s, norms(v_h).to(s.dtype)], dim=1)), v_h)

    def scalars(self, s: Tensor, v: Tensor) -> Tensor:
        """s' alone."""
        s_m = self.w_m(torch.cat([s, norms(mix(self.w_h.weight, v)).to(s.dtype)], dim=1))
        return s_m.relu() if self.activate else s_m

    def finish(self, s_m: Tensor, v_h: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.w_g(s_m.sigmoid() if self.activate else s_m)
        return s_m.relu_() if self.activate else s_m, gate(mix(self.w_v.weight, v_h), logits)


def normalise(vectors: Tensor) -> Tensor:
    """The vector half of layer normalisation: divide by the root mean square of the channels' norms."""
    return vectors * vectors.square().sum(-1, keepdim=True).clamp(min=EPSILON).mean(0).rsqrt()


class GVPLayer(nn.Module):
    """h ← LayerNorm(h + Dropout(mean of messages)), then h ← LayerNorm(h + Dropout(f(h)))."""

    def __init__(self, width: int, channels: int, edge_scalars: int, dropout_rate: float) -> None:
        super().__init__()
        self.width, self.dropout_rate = width, dropout_rate
        node, hidden = (width, channels), (4 * width, 2 * channels)
        # A message's input is the source, the edge and the target, in that order.
        self.message_in = GVP((2 * width + edge_scalars, 2 * channels + 1), node)
        self.message_middle = GVP(node, node)
        self.message_out = GVP(node, node, activate=False)
        self.message_norm = nn.LayerNorm(width)
        self.forward_in = GVP(node, hidden)
        self.forward_out = GVP(hidden, node, activate=False)
        self.forward_norm = nn.LayerNorm(width)
        self._compiled_messages: Callable[..., tuple[Tensor, Tensor]] | None = None

    def compile_messages(self) -> None:
        """Fuses the passes over edge-sized tensors. They hold no dropout, so only rounding changes."""
        self._compiled_messages = torch.compile(self._messages, dynamic=True)

    def forward(
        self, s: Tensor, v: Tensor, geometry: Geometry, graph: Batch, need_vectors: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        # Evaluation is short, and would need a compilation of its own.
        messages = self._compiled_messages if self.training and self._compiled_messages else self._messages
        ds, dv = messages(s, v, geometry, graph.edge_index, graph.degree)
        s = self.message_norm(s + self._drop(ds))
        v = normalise(v + self._drop_channels(dv))

        hidden = self.forward_in(s, v)
        if not need_vectors:
            return self.forward_norm(s + self._drop(self.forward_out.scalars(*hidden))), None
        ds, dv = self.forward_out(*hidden)
        return self.forward_norm(s + self._drop(ds)), normalise(v + self._drop_channels(dv))

    def _messages(
        self, s: Tensor, v: Tensor, geometry: Geometry, edges: Tensor, degree: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean of the messages that each node receives."""
        hidden = self.message_middle(*self._first_message(s, v, geometry, edges))
        return self._mean_message(hidden[0], hidden[1], edges[1], degree)

    def _first_message(
        self, s: Tensor, v: Tensor, geometry: Geometry, edges: Tensor
    ) -> tuple[Tensor, Tensor]:
        """W_m is linear in the source's and the target's scalars, so they are projected once a node."""
        gvp, (source, target) = self.message_in, edges
        by_node = v.transpose(0, 1).flatten(1)  # Whole rows are gathered and summed far faster than columns.
        ends = [by_node.index_select(0, end).unflatten(1, (len(v), -1)).transpose(0, 1) for end in edges]
        v_h = mix(gvp.w_h.weight, torch.cat([ends[0], geometry.edge_vectors, ends[1]]))
        w_source, w_edge, w_target, w_norm = gvp.w_m.weight.split(
            [self.width, geometry.edge_scalars.shape[1], self.width, len(v_h)], dim=1
        )
        projected = torch.cat([linear(s, w_source), linear(s, w_target, gvp.w_m.bias)])  # [2N, width]
        s_m = embedding_bag(torch.stack([source, target + len(s)], dim=1), projected, mode="sum")
        features = torch.cat([geometry.edge_scalars, norms(v_h)], dim=1)
        s_m = s_m.addmm_(features.to(s_m.dtype), torch.cat([w_edge, w_norm], dim=1).T.to(s_m.dtype))
        return gvp.finish(s_m, v_h)

    def _mean_message(self, s: Tensor, v: Tensor, target: Tensor, degree: Tensor) -> tuple[Tensor, Tensor]:
        """The last GVP has no activation, so its W_m follows the mean, and folds into the gate's W_g."""
        gvp = self.message_out
        v_h = mix(gvp.w_h.weight, v)
        lengths = norms(v_h)
        g_scalars, g_norms = (gvp.w_g.weight @ gvp.w_m.weight).split([self.width, len(v_h)], dim=1)
        logits = linear(s, g_scalars.contiguous()) + linear(lengths, g_norms, gvp.w_g(gvp.w_m.bias))
        vectors = gate(mix(gvp.w_v.weight, v_h), logits).transpose(0, 1).flatten(1)

        def mean(rows: Tensor) -> Tensor:
            """Edges are sorted by target, so each node's are one segment."""
            return SegmentSum.apply(rows.to(v.dtype), target, degree) / degree.clamp(min=1)[:, None]

        # A node without edges receives nothing, not even the bias.
        ds = gvp.w_m(torch.cat([mean(s), mean(lengths)], dim=1)) * (degree > 0)[:, None]
        return ds, mean(vectors).unflatten(1, (len(v), -1)).transpose(0, 1)

    def _drop(self, scalars: Tensor) -> Tensor:
        return dropout(scalars, self.dropout_rate, self.training)

    def _drop_channels(self, vectors: Tensor) -> Tensor:
        """Whole vectors are dropped, since dropping coordinates would not be equivariant."""
        return vectors * self._drop(torch.ones_like(vectors[:, :, :1])) if self.training else vectors
