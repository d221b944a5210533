"""How long a fit lasts, and Muon's step."""

import copy

import pytest
import torch

from pipeline.specs.training import Schedule
from pipeline.train.muon import MuonAdamW, layer_matrices


@pytest.mark.parametrize(("rows", "epochs"), [(100_000, 8), (450, 134), (10, 200)])
def test_a_small_set_gets_more_epochs(rows, epochs):
    shared = {"batch_size": 32, "batching": "length", "warmup": 0.1, "weight_decay": 0, "clip_norm": 1}
    assert Schedule(epochs=8, min_steps=2000, **shared).epochs_for(rows) == epochs
    assert Schedule(epochs=8, **shared).epochs_for(rows) == 8


def test_muon_takes_the_step_of_torchs_own():
    torch.manual_seed(0)
    start = torch.nn.Module()
    start.layers = torch.nn.Sequential(*(torch.nn.Linear(*shape) for shape in [(16, 40), (40, 16), (16, 40)]))
    ours, theirs = copy.deepcopy(start), copy.deepcopy(start)
    biases = [[layer.bias for layer in each.layers] for each in (ours, theirs)]
    options = {"lr": 0.01, "weight_decay": 0.1}
    optimizers = [
        MuonAdamW([{"params": layer_matrices(ours), "muon": True}, {"params": biases[0]}], **options),
        torch.optim.Muon(layer_matrices(theirs), adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW(biases[1], **options),
    ]
    for _ in range(4):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = torch.randn_like(other)
            one.grad = other.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for before, one, other in zip(start.parameters(), ours.parameters(), theirs.parameters(), strict=True):
        assert (one - other).norm() < 0.03 * (other - before).norm()  # torch's is in bf16
