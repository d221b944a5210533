"""AdaGrad that touches only the rows of a sparse gradient. torch's own is slower at this, and to import."""

from collections.abc import Sequence

import torch
from torch import Tensor

EPSILON = 1e-10


class AdaGrad:
    def __init__(self, rates: Sequence[tuple[Tensor, float, float]]) -> None:
        """Each parameter comes with its rate, and with the value at which its sums of squares start."""
        self._parts = [
            (parameter, rate, torch.full_like(parameter, start)) for parameter, rate, start in rates
        ]

    @torch.no_grad()
    def step(self) -> None:
        """Also clears the gradients."""
        for parameter, rate, squares in self._parts:
            gradient, parameter.grad = parameter.grad, None
            assert gradient is not None
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                rows, values = gradient.indices()[0], gradient.values()
                summed = squares.index_select(0, rows).addcmul_(values, values)
                squares.index_copy_(0, rows, summed)
                parameter.index_add_(0, rows, values.div_(summed.sqrt_().add_(EPSILON)), alpha=-rate)
            else:
                squares.addcmul_(gradient, gradient)
                parameter.addcdiv_(gradient, squares.sqrt().add_(EPSILON), value=-rate)
