"""Each control changes the one thing that it names."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch

import pipeline
from pipeline.batch.examples import Examples, as_batch
from pipeline.jobs.manifest import input_folders
from pipeline.model.network import Network, NetworkShape
from pipeline.settings.load import merge
from pipeline.shard.store import stream_rows
from pipeline.specs.networks import GvpSpec
from tests.support import build_all, plan_for

ROWS = list(range(12))


@pytest.fixture
def twin(shared_folder, small_text, small_molecules, monkeypatch):
    monkeypatch.chdir(shared_folder)
    plan = plan_for(merge(small_text, small_molecules))
    return lambda task, control, cell="none-sae-sae": plan.domain_of(task).runs_of(task, cell, control)[0]


def examples_of(run):
    build_all(run.needs())
    return Examples.of_job(run.job(), "train", arcs=True)


def pairs(*ends):
    return set(zip(*(each.tolist() for each in ends), strict=True))


def test_a_chain_of_words_has_no_trace_of_the_parse(twin):
    true, chain = (examples_of(twin("mrpc", control)).batch(ROWS) for control in (None, "chain"))
    kept = true.edge_types[:, :3].any(1)
    assert not kept.all() and torch.equal(chain.edge_index, true.edge_index[:, kept])
    assert torch.equal(chain.edge_types, true.edge_types[kept] * torch.tensor([1, 1, 1, 0, 0]))
    assert torch.equal(chain.arc_node - chain.arc_head, chain.has_next.roll(1).long())
    assert not chain.arc_label.any() and torch.equal(chain.node_label, true.node_label)


def test_a_shuffled_sentence_is_a_tree_and_its_arcs_are_the_targets(twin):
    true, examples = examples_of(twin("mrpc", None)).batch(ROWS), examples_of(twin("mrpc", "shuffled"))
    batch = examples.batch(ROWS)
    roots = batch.arc_head
    for _ in range(batch.longest_component):
        roots = batch.arc_head[roots]
    assert torch.equal(batch.arc_head[roots], roots) and len(roots.unique()) == batch.num_components
    assert torch.equal(batch.slot[roots] // batch.longest_component, batch.slot // batch.longest_component)
    assert (batch.arc_head == true.arc_head).float().mean() < 0.3
    assert pairs(*batch.edge_index[:, batch.edge_types[:, 3] == 1]) == pairs(batch.arc_head, batch.arc_node)
    # The same in any batch, and in a loader's worker.
    alone = pickle.loads(pickle.dumps(examples)).batch([5])
    assert torch.equal(alone.arc_head, batch.arc_head[batch.batch == 5] - batch.ptr[5])


def test_the_molecule_controls(twin):
    true, chain, shuffled = (
        examples_of(twin("smp", control)).batch(ROWS) for control in (None, "chain", "shuffled")
    )
    assert pairs(*chain.edge_index) == pairs(true.arc_node, true.arc_head) and not chain.pos.any()
    assert sorted(shuffled.pos.tolist()) == sorted(true.pos.tolist())
    assert (shuffled.pos != true.pos).any(1).float().mean() > 0.8
    assert torch.equal(shuffled.node_label, true.node_label)
    near = (torch.cdist(shuffled.pos, shuffled.pos) <= 4.5) & (true.batch[:, None] == true.batch)
    assert pairs(*shuffled.edge_index) == pairs(*near.fill_diagonal_(False).nonzero().T)
    lengths = [(each.pos[each.arc_node] - each.pos[each.arc_head]).norm(dim=1) for each in (true, shuffled)]
    torch.testing.assert_close(*lengths)
    for batch in (chain, shuffled):
        assert (batch.edge_index[1].diff() >= 0).all()


@pytest.mark.parametrize(
    ("control", "hears_neighbours", "sees_distances", "sees_angles"),
    [
        (None, True, True, True),
        ("scalar", True, True, False),
        ("gcn", True, False, False),
        ("mlp", False, False, False),
    ],
)
def test_what_each_network_can_see(control, hears_neighbours, sees_distances, sees_angles):
    """On three atoms in a row, of which the outer two share no edge."""
    torch.manual_seed(0)
    network, x = Network(NetworkShape(16, 0, 2, 3, 0.0, control), 4.5).eval(), torch.randn(3, 16)

    def middle(x, last):
        fields = {"edge_index": np.array([[1, 0, 2, 1], [0, 1, 1, 2]]), "degree": np.array([1, 2, 1])}
        fields |= {"edge_types": np.zeros((4, 0), np.float32), "has_next": np.array([True, True, False])}
        return network(
            x, as_batch(fields | {"pos": np.array([[-1, 0, 0], [0, 0, 0], last], np.float32)})
        ).embedding[1]

    usual = middle(x, [1, 0, 0])
    others = [
        middle(x * torch.tensor([[2.0], [1], [1]]), [1, 0, 0]),
        middle(x, [2, 0, 0]),
        middle(x, [0, 1, 0]),
    ]
    assert [not torch.equal(usual, other) for other in others] == [
        hears_neighbours,
        sees_distances,
        sees_angles,
    ]


@pytest.mark.parametrize(("width", "edge_types"), [(32, 0), (128, 5), (768, 5)])
def test_the_mlp_has_about_as_many_parameters(width, edge_types):
    with torch.device("meta"):
        networks = [Network(NetworkShape(width, edge_types, 2, 2, 0.1, control)) for control in (None, "mlp")]
    gvp, mlp = (sum(each.numel() for each in network.parameters()) for network in networks)
    assert mlp == pytest.approx(gvp, rel=0.01)


@pytest.mark.parametrize(
    ("task", "control"),
    [*(("stsb", each) for each in GvpSpec.controls), ("smp", "chain"), ("smp", "shuffled")],
)
def test_a_twin_pretrains_fine_tunes_and_predicts_as_a_twin(task, control, twin):
    true, folder = build_all([twin(task, each, "sae-sae-sae") for each in (None, control)])
    split = "dev" if task == "stsb" else "test"
    saved, other = (
        pd.read_parquet(each / f"predictions/{split}.parquet").filter(like="prediction")
        for each in (folder, true)
    )
    assert np.isfinite(saved.to_numpy()).all() and not np.allclose(saved, other)
    model = pipeline.load(folder)
    rows = stream_rows([input_folders(input_folders(folder, "shards")[0], "rows")[0] / f"{split}.arrow"])
    again = pd.DataFrame(
        record for chunk in model.predict_rows(row | {"given": []} for row in rows) for record in chunk
    )
    np.testing.assert_allclose(again[saved.columns].dropna().to_numpy(float), saved, rtol=1e-4, atol=1e-4)
