"""The gated network on words. Each has few links, so messages follow a list of them, not every pair."""

import torch
from torch import Tensor
from torch_geometric.data import Batch

from pipeline.model.gated import GatedNetwork, GatedShape
from pipeline.model.gated_layer import Pairs
from pipeline.shard.records import FIRST_ARC_LINK


class GatedWords(GatedNetwork):
    """A batch has the fields of `batch.links`."""

    def _feature_sizes(self) -> list[int]:
        """Then the label of the word's own arc, and which sentence of a pair it is in."""
        return [*self.shape.features, self.shape.bonds, 2]

    def _feature_codes(self, graph: Batch) -> Tensor:
        codes = graph.node_features
        if self.shape.control != "chain":
            return codes
        return torch.cat([torch.zeros_like(codes[..., :-1]), codes[..., -1:]], -1)

    def _filter_sizes(self) -> Tensor:
        """One more label stands for a hidden one."""
        count = {"mlp": 0, "gcn": 1}.get(
            self.shape.control or "", FIRST_ARC_LINK + 2 * (self.shape.bonds + 1)
        )
        return torch.full((count,), 0.5)

    def _pairs(self, graph: Batch, like: Tensor) -> Pairs:
        types, (source, target) = graph.link_types, graph.links
        if self.shape.control == "gcn":
            degree = like.new_zeros(graph.filled.numel()).index_add_(0, target, like.new_ones(len(target)))
            return Pairs((degree[source] * degree[target]).rsqrt()[None], links=graph.links)
        if "hidden" in graph:
            is_up = (types - FIRST_ARC_LINK) % 2
            is_withheld = (types >= FIRST_ARC_LINK) & graph.hidden.flatten()[
                torch.where(is_up > 0, source, target)
            ]
            types = torch.where(is_withheld, FIRST_ARC_LINK + 2 * self.shape.bonds + is_up, types)
        features = like.new_zeros(FIRST_ARC_LINK + 2 * (self.shape.bonds + 1), len(types))
        return Pairs(features.scatter_(0, types[None], 1.0), links=graph.links)


def gated_network(shape: GatedShape) -> GatedNetwork:
    return (GatedNetwork if shape.relations else GatedWords)(shape)
