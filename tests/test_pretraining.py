"""The pretraining loss against its equations, and the hiding of arcs."""

import math

import pytest
import torch

from pipeline.batch.examples import Examples
from pipeline.jobs.manifest import read_json
from pipeline.model.backbone import Backbone
from pipeline.model.network import Network, NetworkShape
from pipeline.model.pretraining import PretrainingModel, StructureHeads
from pipeline.train.masking import MaskedArcs
from tests.oracle.graphs import molecule_batch, parse_molecules, text_batch, text_graph
from tests.support import build_all, plan_for


def model_for(graph, node_labels, arc_labels, l2):
    torch.manual_seed(0)
    graph.x = torch.randn(graph.num_nodes, 8)
    network = Network(NetworkShape(8, graph.edge_types.shape[1], 2, 2, 0.0), 6.0)
    return PretrainingModel(
        Backbone(None, network), StructureHeads((8, 2), 6, 4, node_labels, arc_labels), l2
    )


def two_sentences():
    first = text_graph([1, 1, 1], node_label=[0, 2, 1], arc_label=[3, 0, 1])
    return text_batch([first, text_graph([0, 0], node_label=[1, 1], arc_label=[0, 2])])


def test_loss_of_uniform_guesses():
    graph = two_sentences()
    model = model_for(graph, node_labels=3, arc_labels=4, l2=0.0)
    with torch.no_grad():
        for weight in (*model.head.w_node.parameters(), model.head.w_edge, model.head.w_label):
            weight.zero_()
    # Five words guess among 3 tags and 4 labels; three among 3 heads, and two among 2.
    total = 5 * math.log(3) + 5 * math.log(4) + 3 * math.log(3) + 2 * math.log(2)
    assert model(graph).item() == pytest.approx(total / 2)


def test_each_bond_counts_once_in_each_direction():
    graph = molecule_batch(parse_molecules([{"smiles": "C=O"}]))
    model = model_for(graph, node_labels=119, arc_labels=5, l2=0.0)
    with torch.no_grad():
        for weight in (*model.head.w_node.parameters(), model.head.w_edge, model.head.w_label):
            weight.zero_()
    assert model(graph).item() == pytest.approx(4 * math.log(119) + 6 * (math.log(4) + math.log(5)))


def test_loss_follows_the_papers_equations():
    graph = two_sentences()
    model = model_for(graph, node_labels=3, arc_labels=4, l2=0.5)
    head = model.head
    with torch.no_grad():
        head.w_edge.normal_()
        head.w_label.normal_()
    output = model.backbone.network(graph.x, graph, need_vectors=True)
    h = {
        name: getattr(head, name).scalars(output.scalars, output.vectors)
        for name in ("node", "edge_start", "edge_tail", "label_start", "label_tail")
    }
    total = 0
    for sentence in ([0, 1, 2], [3, 4]):
        for word in sentence:
            true_head = int(graph.arc_head[word])
            p_node = (head.w_node.weight @ h["node"][word] + head.w_node.bias).softmax(0)
            p_edge = (h["edge_start"][sentence] @ head.w_edge @ h["edge_tail"][word]).softmax(0)
            p_label = torch.stack(
                [h["label_start"][true_head] @ w @ h["label_tail"][word] for w in head.w_label]
            ).softmax(0)
            total -= p_node[graph.node_label[word]].log()
            total -= (p_edge[sentence.index(true_head)] * p_label[graph.arc_label[word]]).log()
    norm = torch.cat([weight.flatten() for weight in model.parameters() if weight.ndim > 1]).norm()
    assert model(graph).item() == pytest.approx((total / 2 + 0.5 * norm).item(), rel=1e-5)


def test_hidden_arcs_leave_the_input_and_stay_in_the_loss(workdir, small_text):
    plan = plan_for(small_text, {"text": {"pretrain": {"mask_arcs": 0.5}}})
    pretrained = plan.domains["text"].pretrained("sae")
    (folder,) = build_all([pretrained])
    examples = Examples.of_job(pretrained.job(), "train", arcs=True)
    whole, masked = examples.batch(range(20)), MaskedArcs(examples, 0.5).batch(range(20))

    def edges(batch, kind):
        return set(map(tuple, batch.edge_index.T[batch.edge_types[:, kind] == 1].tolist()))

    shown = torch.stack([masked.arc_head, masked.arc_node]).T[~masked.arc_hidden].tolist()
    assert 0.4 < masked.arc_hidden.float().mean() < 0.6
    assert edges(masked, 3) == {(head, word) for head, word in shown}
    assert edges(masked, 4) == {(word, head) for head, word in shown}
    assert all(edges(masked, kind) == edges(whole, kind) for kind in range(3))
    assert masked.edge_types.any(dim=1).all()
    assert masked.degree.sum() == masked.edge_index.shape[1] < whole.edge_index.shape[1]
    assert masked.arc_head.equal(whole.arc_head)
    curve = (folder / "curve.csv").read_text()
    assert "hidden_arc_accuracy" in curve and "arc_reconstruction" in curve
    assert read_json(folder / "model.json")["network"]["edge_types"] == 5
