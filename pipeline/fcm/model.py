"""Equation 2 of the FCM paper: score(y) = Σ_f T_y ⊙ (g_f ⊗ h_f), with h_f = σ(Σ_j e_{w_f,j} W_j).

g is binary, so a score is the sum of T[y, feature] · h_f over the ones of g. No outer product is formed.
K counts factors, t their words, I the ones of g, M tiles (see factors.py), G sentences and L labels.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from pipeline.fcm.factors import TILE
from pipeline.model.dropout import Dropout


@dataclass(frozen=True)
class FcmShape:
    features: int
    labels: int
    width: int
    words: int = 1
    # The hidden layer's width. None is the paper's special case: σ(x) = x and W_j = I.
    hidden: int | None = None
    dropout: float = 0.0


class Fcm(nn.Module):
    def __init__(self, shape: FcmShape, sparse: bool = False) -> None:
        """With `sparse`, the gradient of T holds the batch's features alone."""
        super().__init__()
        self.shape, self._sparse = shape, sparse
        # [features, hidden × L]
        self.T = nn.Parameter(torch.zeros(shape.features, shape.labels * (shape.hidden or shape.width)))
        self.W = None
        if shape.hidden:
            # Word vectors have about unit length, and so then has h.
            start = torch.randn(shape.words, shape.width, shape.hidden) / (shape.words * shape.hidden) ** 0.5
            self.W = nn.Parameter(start)
        self.dropout = Dropout(shape.dropout)

    def hidden(self, e: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """e [K, t, width] to h [K, hidden]. A word beyond the sentence's end is zero."""
        e = self.dropout(e * batch["factor_has_word"][..., None])
        return e.sum(1) if self.W is None else torch.tanh(e.flatten(1) @ self.W.flatten(0, 1))

    def forward(self, e: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """[G, L] scores."""
        h, owner = self.hidden(e, batch), batch["slot_owner"]
        ones = h.index_select(0, batch["one_factor"])
        bags = h.new_zeros(len(owner), h.shape[1]).index_add_(0, batch["one_slot"], ones)
        weights = embedding(batch["tile_feature"], self.T, sparse=self._sparse)
        scores = bags.unflatten(0, (-1, TILE)) @ weights.unflatten(1, (-1, self.shape.labels))
        totals = scores.new_zeros(len(batch["sizes"]), self.shape.labels)
        return totals.index_add_(0, owner, scores.flatten(0, 1))

    def shares(self, e: Tensor, batch: Mapping[str, Tensor], labels: Tensor) -> Tensor:
        """[I]: what each one of g adds to its sentence's score for `labels` [G]."""
        slot = batch["one_slot"]
        weights = self.T.unflatten(1, (-1, self.shape.labels))
        chosen = weights[batch["tile_feature"][slot // TILE], :, labels[batch["slot_owner"][slot]]]
        return (chosen * self.hidden(e, batch)[batch["one_factor"]]).sum(1)

    def explain(self, e: Tensor, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The scores, and the shares of each sentence's winning score."""
        scores = self(e, batch)
        return scores, self.shares(e, batch, scores.argmax(1))
