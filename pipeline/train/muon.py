"""Muon for some matrices, and AdamW for everything else, as one optimiser.

`torch.optim.Muon` works in bf16 and on one matrix at a time, which is several times slower on a CPU
without bf16. This takes the same step in float32, for all matrices of one shape together.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
# The quintic Newton-Schulz iteration of "Muon: An optimizer for hidden layers in neural networks".
_COEFFICIENTS, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# About the root mean square of an AdamW update, so that both can have the same rate.
_UPDATE_SIZE = 0.2


def layer_matrices(part: nn.Module) -> list[Tensor]:
    """Those of a graph network's layers. Tables, read-outs and the encoder are left to AdamW."""
    layers = getattr(part, "layers", nn.ModuleList())
    return [each.weight for each in layers.modules() if isinstance(each, nn.Linear)]


def orthogonalised(matrices: Tensor) -> Tensor:
    """[count, rows, columns], with every singular value brought near 1."""
    is_tall, (a, b, c) = matrices.shape[1] > matrices.shape[2], _COEFFICIENTS
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


class MuonAdamW(torch.optim.AdamW):
    """A group with `muon` set takes Muon's step."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"] if group.get("muon") else ():
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for matrices in by_shape.values():
                self._update(matrices, group["lr"], group["weight_decay"])
        return super().step(closure)

    def _update(self, matrices: list[Any], rate: float, decay: float) -> None:
        for matrix in matrices:
            if not self.state[matrix]:  # AdamW expects a `step` in every state that it loads.
                self.state[matrix] = {"step": torch.zeros(()), "momentum": torch.zeros_like(matrix)}
        gradients, momenta = (
            [each.grad for each in matrices],
            [self.state[each]["momentum"] for each in matrices],
        )
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        updates = orthogonalised(torch.stack(gradients).lerp_(torch.stack(momenta), _MOMENTUM))
        torch._foreach_mul_(matrices, 1 - rate * decay)
        torch._foreach_add_(
            matrices, list(updates), alpha=-rate * _UPDATE_SIZE * max(updates.shape[1:]) ** 0.5
        )
        for matrix in matrices:
            matrix.grad = None  # so that AdamW passes it by
