"""The GVP network, equation by equation: the oracle of the tests and the baseline of the benchmarks.

It is batched and idiomatic, and makes no use of the algebra that `pipeline.model` exploits. Vectors are
[M, C, D] in the full space. Parameter names are those of the tuned network, so weights carry over.
"""

import torch
from torch import nn
from torch_geometric.nn import MessagePassing

from pipeline.model.network import NetworkOutput


def norm(vectors, keepdim=False):
    return vectors.square().sum(-1, keepdim=keepdim).clamp(min=1e-8).sqrt()


def direction_and_length(differences):
    """Both are zero between coincident points."""
    length = norm(differences, keepdim=True)
    apart = length > 1.0001e-4
    return differences * (apart / length), length * apart


def over_channels(linear, vectors):
    return linear(vectors.transpose(-1, -2)).transpose(-1, -2)


class PlainGVP(nn.Module):
    def __init__(self, inputs, outputs, activate=True):
        super().__init__()
        hidden = max(inputs[1], outputs[1])
        self.activate = activate
        self.w_h = nn.Linear(inputs[1], hidden, bias=False)
        self.w_m = nn.Linear(inputs[0] + hidden, outputs[0])
        self.w_v = nn.Linear(hidden, outputs[1], bias=False)
        self.w_g = nn.Linear(outputs[0], outputs[1])

    def forward(self, s, v):
        v_h = over_channels(self.w_h, v)
        s_m = self.w_m(torch.cat([s, norm(v_h)], dim=-1))
        gate = torch.sigmoid(self.w_g(torch.sigmoid(s_m) if self.activate else s_m))
        return torch.relu(s_m) if self.activate else s_m, gate[..., None] * over_channels(self.w_v, v_h)


class PlainLayer(MessagePassing):
    def __init__(self, width, channels, edge_scalars, dropout):
        super().__init__(aggr="mean")
        self.width, self.channels = width, channels
        node, hidden = (width, channels), (4 * width, 2 * channels)
        self.message_in = PlainGVP((2 * width + edge_scalars, 2 * channels + 1), node)
        self.message_middle = PlainGVP(node, node)
        self.message_out = PlainGVP(node, node, activate=False)
        self.message_norm = nn.LayerNorm(width)
        self.forward_in = PlainGVP(node, hidden)
        self.forward_out = PlainGVP(hidden, node, activate=False)
        self.forward_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, s, v, edge_index, edge_s, edge_v):
        mean = self.propagate(edge_index, s=s, v=v.flatten(1), edge_s=edge_s, edge_v=edge_v)
        s, v = self.residual(
            self.message_norm, s, v, mean[:, : self.width], mean[:, self.width :].view(v.shape)
        )
        return self.residual(self.forward_norm, s, v, *self.forward_out(*self.forward_in(s, v)))

    def message(self, s_i, v_i, s_j, v_j, edge_s, edge_v):
        v_i, v_j = v_i.unflatten(1, (self.channels, -1)), v_j.unflatten(1, (self.channels, -1))
        h = torch.cat([s_j, edge_s, s_i], dim=-1), torch.cat([v_j, edge_v, v_i], dim=-2)
        s, v = self.message_out(*self.message_middle(*self.message_in(*h)))
        return torch.cat([s, v.flatten(1)], dim=-1)

    def residual(self, layer_norm, s, v, ds, dv):
        v = v + dv * self.dropout(torch.ones_like(dv[..., :1]))
        return layer_norm(s + self.dropout(ds)), v / norm(v, keepdim=True).square().mean(
            -2, keepdim=True
        ).sqrt()


def plain_features(positions, graph, radial_range):
    """Node vectors [N, 2, D], edge scalars [E, 32 + types] and edge vectors [E, 1, D]."""
    j, i = graph.edge_index
    direction, distance = direction_and_length(positions[j] - positions[i])
    like = {"dtype": positions.dtype, "device": positions.device}
    centres = radial_range * torch.linspace(0, 1, 16, **like)
    radial = torch.exp(-(((distance - centres) / (radial_range / 16)) ** 2).clamp(max=40))
    angles = (j - i)[:, None] / 10000 ** (torch.arange(0, 16, 2, **like) / 16)
    scalars = torch.cat([radial, angles.sin(), angles.cos(), graph.edge_types.to(positions.dtype)], dim=-1)

    steps = direction_and_length(positions[1:] - positions[:-1])[0] * graph.has_next[:-1, None]
    none = torch.zeros_like(positions[:1])
    chain = torch.stack([torch.cat([steps, none]), torch.cat([none, steps])], dim=1)
    return chain, scalars, direction[:, None]


class PlainNetwork(nn.Module):
    def __init__(self, shape, radial_range=1.0):
        super().__init__()
        self.shape = shape
        self.register_buffer("radial_range", torch.tensor(radial_range))
        channels = shape.vector_channels
        self.lift = nn.Linear(2, channels, bias=False) if channels != 2 else None
        self.layers = nn.ModuleList(
            PlainLayer(shape.width, channels, shape.edge_scalars, shape.dropout) for _ in range(shape.layers)
        )

    @classmethod
    def like(cls, tuned):
        plain = cls(tuned.shape).to(tuned.radial_range.dtype)
        plain.load_state_dict(tuned.state_dict())
        return plain.train(tuned.training)

    def forward(self, x, graph, need_vectors=False):
        v, edge_s, edge_v = plain_features(x if graph.pos is None else graph.pos, graph, self.radial_range)
        if self.lift is not None:
            v = over_channels(self.lift, v)
        embedding = s = x
        for layer in self.layers:
            s, v = layer(s, v, graph.edge_index, edge_s, edge_v)
            embedding = embedding + s
        return NetworkOutput(embedding, s, v.transpose(0, 1))
