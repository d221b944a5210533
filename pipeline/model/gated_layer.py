"""One layer of the gated network, on G graphs that are padded to n nodes.

Scalars s are [G, n, W] and vectors v are [G, n, 3, C]. A message is a value of its source times a filter,
which is linear in the K features of the pair. So a layer's messages are matrix products, with no scatter.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from pipeline.model.dropout import Dropout

# This many channels share one filter, as those of an attention head do.
GROUP = 4
# Keeps the gradient of a zero vector's length finite.
_EPSILON = 1e-4
# A gate grows with the square of the vectors. Unlimited, each layer could cube them until they overflow.
_WIDEST_GATE = 8.0


class Pairs(NamedTuple):
    features: Tensor  # [K, G × source × target], zero for padding
    # Only where there are vectors: the features over the distance, and the positions with a 1 after them.
    per_length: Tensor | None = None
    places: Tensor | None = None  # [G, n, 4]
    # [2, E] sources and targets among the G × n, if only these pairs count. The features are then [K, E].
    links: Tensor | None = None


def _summed(filters: Tensor, features: Tensor, values: Tensor, links: Tensor | None = None) -> Tensor:
    """Σ_j filter_h(i, j) values[j, h]: [G, n, H, d] to the same. A mean would forget how many there are."""
    if links is not None:
        flat = values.flatten(0, 1)
        messages = flat.index_select(0, links[0]) * (filters @ features).T[..., None].to(flat.dtype)
        return torch.zeros_like(flat).index_add_(0, links[1], messages).view(values.shape)
    graphs, nodes = values.shape[:2]
    weights = (filters @ features).view(-1, graphs, nodes, nodes)
    return (values.permute(2, 0, 3, 1) @ weights).permute(1, 3, 0, 2)


class GatedLayer(nn.Module):
    def __init__(self, width: int, channels: int, filter_sizes: Tensor, rate: float, is_first: bool) -> None:
        """`filter_sizes` [K] are the filters' standard deviations at the start."""
        super().__init__()
        # Without filters, each node hears only itself.
        self._sizes, self._hears = [width, channels, channels], len(filter_sizes) > 0
        self.norm, self.drop = nn.LayerNorm(width), Dropout(rate)
        self.send = nn.Linear(width, width + 2 * channels)
        self.up = nn.Linear(2 * width + 2 * channels, 2 * width)
        self.down = nn.Linear(2 * width, width + channels)

        def filters(count: int, size: float) -> nn.Parameter:
            return nn.Parameter(torch.randn(count, len(filter_sizes)) * filter_sizes * size)

        self.scalar_filters = filters(width // GROUP, 1)
        if channels:
            self.mix = nn.Linear(channels, 2 * channels, bias=False)
            self.direction_filters = filters(channels, 2 / 3)
            self.vector_filters = None if is_first else filters(channels // GROUP, 1 / 3)

    def forward(self, s: Tensor, v: Tensor | None, pairs: Pairs) -> tuple[Tensor, Tensor | None]:
        """Vectors start at zero, which is None."""
        x = self.norm(s)
        values, amounts, gates = self.send(x).split(self._sizes, -1)
        if self._hears:
            groups = values.unflatten(-1, (-1, GROUP))
            values = _summed(self.scalar_filters, pairs.features, groups, pairs.links).flatten(2)
        if pairs.places is None:
            return s + self.drop(self.down(silu(self.up(torch.cat([x, values], -1))))), None

        with torch.autocast(s.device.type, enabled=False):  # Differences of positions need all their digits.
            v = self._gathered(v, amounts.to(pairs.places.dtype), gates.to(pairs.places.dtype), pairs)
            one, other = self.mix(v).chunk(2, -1)
            invariants = [((one * one).sum(2) + _EPSILON).sqrt(), (one * other).sum(2)]
        ds, gates = self.down(silu(self.up(torch.cat([x, values, *invariants], -1)))).split(
            self._sizes[:2], -1
        )
        return s + self.drop(ds), v + other * gates.clamp(-_WIDEST_GATE, _WIDEST_GATE)[:, :, None]

    def _gathered(self, v: Tensor | None, amounts: Tensor, gates: Tensor, pairs: Pairs) -> Tensor:
        """v, with the directions to the neighbours and their gated vectors added."""
        assert pairs.places is not None and pairs.per_length is not None
        # Σ_j w_ij (r_j - r_i) = Σ_j w_ij r_j - r_i Σ_j w_ij, so no pair's direction is ever formed.
        sums = _summed(
            self.direction_filters, pairs.per_length, amounts[..., None] * pairs.places[:, :, None]
        ).mT
        directions = sums[:, :, :3] - sums[:, :, 3:] * pairs.places[:, :, :3, None]
        if v is None or self.vector_filters is None:
            return directions.contiguous()
        grouped = (
            (v * gates[:, :, None]).unflatten(-1, (-1, GROUP)).transpose(2, 3).flatten(3)
        )  # [G, n, H, 3 × 4]
        heard = _summed(self.vector_filters, pairs.features, grouped)
        return v + directions + heard.unflatten(3, (3, GROUP)).transpose(2, 3).flatten(3)
