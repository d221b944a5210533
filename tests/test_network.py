"""The GVP network: its symmetries, its equations, and its agreement with the plain form."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pipeline.model.dropout import dropout
from pipeline.model.geometry import build_geometry
from pipeline.model.gvp import GVP
from pipeline.model.network import Network, NetworkShape
from pipeline.parse.text import text_edges
from tests.oracle.graphs import molecule_batch, parse_molecules, random_heads, text_batch, text_graph
from tests.oracle.plain_gvp import PlainNetwork


def sentences(*lengths):
    random = np.random.default_rng(0)
    return text_batch([text_graph(random_heads(length, random)) for length in lengths])


def network(width, edge_types=5, channels=2, layers=2, radial_range=None):
    torch.manual_seed(0)
    return Network(
        NetworkShape(width, edge_types, layers, channels, 0.1), radial_range or 2 * width**0.5
    ).eval()


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@pytest.mark.parametrize("dimensions", [3, 128])
@pytest.mark.parametrize("motion", ["rotation", "reflection", "translation"])
def test_equivariance(dimensions, motion):
    graph, model = sentences(9, 1, 14), network(16, radial_range=2 * dimensions**0.5).double()
    x, positions = torch.randn(24, 16).double(), torch.randn(24, dimensions).double()
    matrix = torch.linalg.qr(torch.randn(dimensions, dimensions).double()).Q
    matrix[:, 0] *= torch.linalg.det(matrix).sign() * (-1 if motion == "reflection" else 1)
    shift = 0
    if motion == "translation":
        matrix, shift = torch.eye(dimensions).double(), 10 * torch.randn(dimensions).double()

    def run(at):
        graph.pos = at
        return model(x, graph, need_vectors=True)

    before, after = run(positions), run(positions @ matrix + shift)
    assert_close(after.embedding, before.embedding)
    assert_close(after.vectors, before.vectors @ matrix)
    stretched = positions * torch.linspace(0.5, 2, dimensions)
    assert not torch.allclose(run(stretched).embedding, before.embedding, atol=1e-3)


@pytest.mark.parametrize("activate", [True, False])
def test_gvp_follows_algorithm_1(activate):
    gvp = GVP((1, 2), (2, 1), activate)
    weights = {
        "w_h.weight": [[1.0, 1.0], [0.0, 2.0]],
        "w_m.weight": [[1.0, 1.0, 0.0], [0.0, 0.0, -1.0]],
        "w_m.bias": [0.5, 1.0],
        "w_v.weight": [[1.0, -1.0]],
        "w_g.weight": [[0.2, 0.1]],
        "w_g.bias": [-0.3],
    }
    gvp.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    s, v = gvp(torch.tensor([[2.0]]), torch.tensor([[[3.0, 0.0]], [[0.0, 4.0]]]))
    # V_h = (3, 4) and (0, 8), of norms 5 and 8. So s_m = (2 + 5 + 0.5, -8 + 1), and W_v V_h = (3, -4).
    gate = sigmoid(0.2 * sigmoid(7.5) + 0.1 * sigmoid(-7) - 0.3) if activate else sigmoid(1.5 - 0.7 - 0.3)
    assert_close(s, torch.tensor([[7.5, 0.0 if activate else -7.0]]))
    assert_close(v, gate * torch.tensor([[[3.0, -4.0]]]))


def test_five_edge_types():
    # dogs <- bark -> (very <- loudly), then a second sentence of one word
    edges = text_edges(heads=[1, 1, 3, 1, 4], component=[0, 0, 0, 0, 1])
    previous, following, itself, head, dependent = 1, 2, 4, 8, 16
    assert edges["edge_target"] == sorted(edges["edge_target"])
    assert {
        (s, t): kind
        for s, t, kind in zip(edges["edge_source"], edges["edge_target"], edges["edge_types"], strict=True)
    } == {
        (0, 0): itself,
        (1, 1): itself | head | dependent,
        (2, 2): itself,
        (3, 3): itself,
        (4, 4): itself | head | dependent,
        (1, 0): following | head,
        (0, 1): previous | dependent,
        (2, 1): following,
        (1, 2): previous,
        (3, 2): following | head,
        (2, 3): previous | dependent,
        (1, 3): head,
        (3, 1): dependent,
    }


def test_edge_and_node_features():
    graph = text_batch([text_graph([1, 1, 2], component=[0, 0, 1])])
    positions = torch.tensor([[0.0, 0.0], [3.0, 4.0], [9.0, 9.0]])
    geometry = build_geometry(positions, graph, torch.tensor(15.0))
    edges = graph.edge_index.T.tolist()

    head_to_dependent = edges.index([1, 0])
    radial = [math.exp(-(((5 - centre) / (15 / 16)) ** 2)) for centre in range(16)]
    angles = [(1 - 0) / 10000 ** (k / 16) for k in range(0, 16, 2)]
    expected = [*radial, *map(math.sin, angles), *map(math.cos, angles), 0, 1, 0, 1, 0]
    assert len(expected) == 37
    assert_close(geometry.edge_scalars[head_to_dependent], torch.tensor(expected))
    assert_close(geometry.edge_vectors[0, head_to_dependent], torch.tensor([0.6, 0.8]))

    loop = edges.index([0, 0])
    assert geometry.edge_scalars[loop, 0] == 1
    assert geometry.edge_vectors[0, loop].tolist() == [0, 0]
    # No chain vector leaves its sentence.
    assert_close(
        geometry.node_vectors, torch.tensor([[[0.6, 0.8], [0, 0], [0, 0]], [[0, 0], [0.6, 0.8], [0, 0]]])
    )


def test_embedding_sums_the_input_and_both_layers():
    graph, model, x = sentences(5), network(16), torch.randn(5, 16)
    layers = []
    for layer in model.layers:
        layer.register_forward_hook(lambda module, inputs, output: layers.append(output[0]))
    embedding = model(x, graph).embedding
    assert_close(embedding, x + layers[0] + layers[1])


def repeat_words(x):
    x[1], x[4] = x[0], x[0]


def crowd_words(x):
    x[1] = x[0] + 0.05 * x[1]
    x += 100


CASES = {
    "sentences": (lambda: sentences(7, 12, 3), 32, None),
    "repeated words": (lambda: sentences(7, 5), 32, repeat_words),
    "close words far from the origin": (lambda: sentences(7, 5), 32, crowd_words),
    "one word": (lambda: sentences(1), 32, None),
    "more words than dimensions": (lambda: sentences(20, 4), 8, None),
    "a pair": (lambda: text_batch([text_graph([1, 1, 1, 3, 3], component=[0, 0, 0, 1, 1])]), 32, None),
    "molecules": (
        lambda: molecule_batch(parse_molecules([{"smiles": s} for s in ("CCO", "[Ne]", "c1ccccc1")])),
        32,
        None,
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("dtype", "channels", "layers"), [(torch.float64, 2, 2), (torch.float32, 2, 2), (torch.float64, 5, 3)]
)
def test_tuned_equals_plain(case, dtype, channels, layers):
    make, width, edit = CASES[case]
    graph = make()
    graph.pos = None if graph.pos is None else graph.pos.to(dtype)
    tuned = network(width, graph.edge_types.shape[1], channels, layers).to(dtype)
    plain = PlainNetwork.like(tuned)
    x, direction = torch.randn(2, graph.num_nodes, width, dtype=dtype)
    if edit:
        edit(x)

    def run(model):
        inputs = x.clone().requires_grad_()
        output = model(inputs, graph, need_vectors=True)
        inner_products = torch.einsum("cnd,end->nce", output.vectors, output.vectors)  # the same in any basis
        ((output.embedding * direction).sum() + inner_products[:, 0].sum()).backward()
        return (
            output.embedding,
            inner_products,
            inputs.grad,
            {name: p.grad for name, p in model.named_parameters()},
        )

    tolerance = 1e-8 if dtype == torch.float64 else 3e-4
    assert_close(run(tuned), run(plain), atol=tolerance, rtol=tolerance)
    assert_close(tuned(x, graph).embedding, plain(x, graph).embedding, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("case", ["no edges", "two atoms at one point", "repeated word"])
def test_degenerate_graphs_stay_finite(case, dtype):
    if case == "repeated word":
        graph = sentences(6)
    else:
        graph = molecule_batch(parse_molecules([{"smiles": "[Ne]" if case == "no edges" else "O"}]))
        graph.pos = torch.zeros_like(graph.pos)
    model = network(16, graph.edge_types.shape[1]).train()
    x = torch.randn(1, 16).repeat(graph.num_nodes, 1).requires_grad_()
    with torch.autocast("cpu", dtype=dtype, enabled=dtype != torch.float32):
        output = model(x, graph, need_vectors=True)
    (output.embedding.float().square().mean() + output.vectors.sum()).backward()
    assert output.vectors.dtype == torch.float32
    assert all(
        value.isfinite().all() for value in [output.embedding, x.grad, *(p.grad for p in model.parameters())]
    )


def test_a_sentence_alone_equals_itself_in_a_batch():
    random = np.random.default_rng(1)
    graphs = [text_graph(random_heads(length, random)) for length in (11, 4, 30)]
    model, x = network(48), torch.randn(45, 48)
    together = model(x, text_batch(graphs)).embedding
    assert_close(model(x[11:15], text_batch(graphs[1:2])).embedding, together[11:15], atol=1e-5, rtol=1e-5)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    values = torch.ones(1001, 403)
    dropped = dropout(values, 0.1, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert dropped.mean() == pytest.approx(1, abs=0.002)
    # Four elements share each 64-bit draw, and must still be independent.
    correlation = np.corrcoef(dropped.flatten()[:400000].view(-1, 4).T)
    assert np.abs(correlation - np.eye(4)).max() < 0.02
    assert dropout(values, 0.1, training=False) is values
