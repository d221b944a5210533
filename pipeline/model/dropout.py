"""Dropout that draws 16 random bits an element on a CPU, where torch's own draws 64 and dominates a step."""

import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    if not training or rate == 0:
        return values
    if values.device.type != "cpu":
        return nn.functional.dropout(values, rate)
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    words = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: values.numel()].view(values.shape).float()
    mask = draws.ge_(dropped - _LEVELS // 2).mul_(_LEVELS / (_LEVELS - dropped))
    return (values * mask).to(values.dtype)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)
