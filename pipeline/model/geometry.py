"""From positions and topology to the network's geometric features, always in float32 or better.

N counts nodes, E edges, C vector channels and D the dimension of the space. Vectors are stored channel first,
as [C, N, D], so that mixing channels is one matrix product.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import Batch

RADIAL_BASES = 16
POSITIONAL_FEATURES = 16
# Squared distances below this count as one point: the direction is zero and passes no gradient.
COINCIDENT = 1e-8


@dataclass(frozen=True)
class Geometry:
    node_vectors: Tensor  # [2, N, D] to the next node, and from the previous one
    edge_vectors: Tensor  # [1, E, D] from the target to the source
    edge_scalars: Tensor  # [E, 32 + edge types]


def build_geometry(positions: Tensor, graph: Batch, radial_range: Tensor) -> Geometry:
    source, target = graph.edge_index
    direction, distance = unit_vectors(positions.index_select(0, source) - positions.index_select(0, target))
    forward, _ = unit_vectors((positions.roll(-1, 0) - positions) * graph.has_next[:, None])
    scalars = [
        radial_basis(distance, radial_range),
        positional_encoding((source - target).to(positions.dtype)),
        graph.edge_types.to(positions.dtype),
    ]
    return Geometry(torch.stack([forward, forward.roll(1, 0)]), direction[None], torch.cat(scalars, dim=1))


def unit_vectors(differences: Tensor) -> tuple[Tensor, Tensor]:
    """Directions [M, D] and lengths [M]."""
    squared = differences.square().sum(-1)
    inverse = squared.clamp(min=COINCIDENT).rsqrt() * (squared > COINCIDENT)
    return differences * inverse[:, None], squared * inverse


def radial_basis(distance: Tensor, radial_range: Tensor) -> Tensor:
    """Gaussians with centres evenly spaced from 0 to the range, each a sixteenth of it wide."""
    centres = torch.linspace(0, 1, RADIAL_BASES, device=distance.device, dtype=distance.dtype)
    exponent = ((distance[:, None] / radial_range - centres) * RADIAL_BASES).square()
    return torch.exp(-exponent.clamp(max=40))  # Smaller values would be denormal, and slow on a CPU.


def positional_encoding(offset: Tensor) -> Tensor:
    """Eight sines and then eight cosines of the offset, at the Transformer's frequencies."""
    steps = torch.arange(0, POSITIONAL_FEATURES, 2, device=offset.device, dtype=offset.dtype)
    angles = offset[:, None] * 10000 ** (-steps / POSITIONAL_FEATURES)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def to_dense(nodes: Tensor, graph: Batch) -> Tensor:
    """[N, width] to [components, longest component, width], padded with zeros."""
    slots = nodes.new_zeros(graph.num_components * graph.longest_component, nodes.shape[1])
    return slots.index_copy(0, graph.slot, nodes).view(graph.num_components, graph.longest_component, -1)


def span_coordinates(positions: Tensor, graph: Batch) -> Tensor:
    """Positions in an orthonormal basis of their component's span: n dimensions for n words, not 768.

    Every vector that the network forms lies in that span, and its scalars depend on inner products alone.
    So the outputs are unchanged, and so are the gradients, which lie in the span too.
    """
    if graph.longest_component >= positions.shape[1]:
        return positions
    # Measured from the component's first word, an offset that all words share costs no precision.
    first = torch.arange(len(positions), device=positions.device) - graph.slot % graph.longest_component
    dense = to_dense(positions - positions.detach().index_select(0, first), graph)  # X: [components, n, D]
    with torch.no_grad():
        # With X Xᵀ + εI = L Lᵀ, the rows of L⁻¹ X are the basis. ε admits padding and repeated words.
        # It blurs only directions shorter than a millionth of the sentence's extent.
        # Unlike QR, Cholesky is batched and asynchronous on a GPU.
        exact = dense.double()
        gram = exact @ exact.mT
        diagonal = gram.diagonal(dim1=1, dim2=2)
        diagonal += 1e-14 * diagonal.sum(1, keepdim=True) + 1e-30
        lower = torch.linalg.cholesky_ex(gram).L
        basis = torch.linalg.solve_triangular(lower, exact, upper=False).to(dense.dtype)
    return (dense @ basis.mT).flatten(0, 1).index_select(0, graph.slot)
