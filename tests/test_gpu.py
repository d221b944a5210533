"""What a CPU cannot show: the same numbers, jobs and checkpoints with CUDA."""

import copy
import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import pipeline
from pipeline.errors import PipelineError
from pipeline.jobs.build import build
from pipeline.jobs.manifest import read_manifest
from pipeline.model.device import autocast
from pipeline.model.network import Network, NetworkShape
from pipeline.plan.plan import with_upstream
from pipeline.train.loop import Trainer
from tests.oracle.graphs import molecule_batch, parse_molecules, random_heads, text_batch, text_graph
from tests.oracle.plain_gvp import PlainNetwork
from tests.support import build_all, plan_for, saved_outputs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CONTROLS = ["chain", "shuffled", "scalar", "mlp", "gcn"]
SMILES = ["CCO", "c1ccccc1N", "CC(=O)OC", "O"]
INPUTS = {
    "sst2": ["a dull film", "The cast is warm, and the story moves."],
    "smp": SMILES,
    "semeval": ["The <e1>pilot</e1> put it in the <e2>box</e2>."],
}


@pytest.fixture
def planned(shared_folder, small_relations, small_molecules, monkeypatch):
    monkeypatch.chdir(shared_folder)

    def plan(task, cell, *more):
        relations = {"variants": [], "cells": [cell] if task == "semeval" else ["none-fm-fm"]}
        choice = {"tasks": [task], "cells": [cell], "relations": relations, "device": "cuda"}
        sizes = {"text": {"train_rows": 70, "eval_rows": 20}}
        return plan_for(small_relations, small_molecules, sizes, choice, *more)

    return plan


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1)])
@pytest.mark.parametrize("domain", ["text", "molecule"])
def test_the_layers_equal_the_plain_ones_in_float64(domain, precision, tolerance):
    torch.manual_seed(0)
    if domain == "text":
        random = np.random.default_rng(0)
        graph, extent = text_batch([text_graph(random_heads(n, random)) for n in (30, 1, 14)]), 32.0
    else:
        graph, extent = molecule_batch(parse_molecules([{"smiles": each} for each in SMILES])), 4.5
    tuned = Network(NetworkShape(256, graph.edge_types.shape[1], 2, 2, 0.1), extent).eval()
    plain = PlainNetwork.like(copy.deepcopy(tuned).double())
    x, direction = torch.randn(2, graph.num_nodes, 256)

    def run(model, device, dtype, precision):
        inputs, placed = x.to(device, dtype, copy=True).requires_grad_(), copy.copy(graph).to(device)
        placed.pos = None if graph.pos is None else placed.pos.to(dtype)
        with autocast(torch.device(device), precision):
            embedding = model.to(device)(inputs, placed).embedding
        (embedding * direction.to(device)).sum().backward()
        weights = torch.cat(
            [p.grad.flatten() for _, p in sorted(model.named_parameters()) if p.grad is not None]
        )
        return [each.detach().cpu().double() for each in (embedding, inputs.grad, weights)]

    found, exact = run(tuned, "cuda", torch.float32, precision), run(plain, "cpu", torch.float64, "fp32")
    errors = [float((a - b).norm() / b.norm()) for a, b in zip(found, exact, strict=True)]
    assert max(errors) < tolerance, errors


@pytest.mark.parametrize("task", ["conll", "smp"])
def test_every_control_pretrains_and_fine_tunes_in_bf16(task, planned):
    needed = planned(task, "all-sae-all", {"controls": CONTROLS}).needed()
    trained = [each for each in with_upstream(needed) if "schedule" in each.settings]
    assert sum(each.stage == "pretrained" for each in trained) == 1 + len(CONTROLS)
    for manifest in map(read_manifest, build_all(trained)):
        assert (manifest["device"], manifest["precision"]) == (torch.cuda.get_device_name(), "bf16")


@pytest.mark.parametrize("cell", ["none-sae-all", "sae-sae-sae", "all-sae-none"])
@pytest.mark.parametrize("task", INPUTS)
def test_a_run_from_the_gpu_predicts_the_same_on_the_cpu(task, cell, planned):
    (folder,) = build_all(run for run in planned(task, cell).runs[task] if "schedule" in run.settings)
    on_gpu, on_cpu = (pipeline.load(folder, device).predict(INPUTS[task]) for device in ("cuda", "cpu"))
    assert on_cpu["error"].isna().all()
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("task", ["conll", "smp"])
def test_a_step_never_waits_for_the_gpu(task, planned, monkeypatch):
    step, taken = Trainer.step, []

    def watched(*arguments):
        # The first step sets up the optimiser and the libraries.
        torch.cuda.set_sync_debug_mode("error" if arguments[2] in taken else "default")
        taken.append(arguments[2])
        try:
            return step(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "step", watched)
    build_all(planned(task, "all-sae-all", {"seeds": [5], "text": {"network": {"layers": 1}}}).runs[task])
    assert len(taken) > len(set(taken))


@pytest.mark.parametrize("resumed_on", ["cuda", "cpu"])
def test_a_job_stopped_on_the_gpu_resumes(resumed_on, planned, monkeypatch):
    longer = {"precision": "fp32", "text": {"finetune": {"epochs": 3, "batch_size": 16}}}
    (run,) = planned("conll", "none-sae-all", longer).runs["conll"]
    (whole,) = build_all([run])
    job, step, taken = replace(run.job(), folder=f"{run.folder}.{resumed_on}"), Trainer.step, []

    def stopping(*arguments):
        taken.append(1)
        if len(taken) == 7:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(*arguments)

    monkeypatch.setattr(Trainer, "step", stopping)
    with pytest.raises(PipelineError, match="stopped by SIGTERM at step 7"):
        build(job)
    build(replace(job, options=job.options | {"device": resumed_on}))
    assert len(taken) == read_manifest(whole)["steps"]
    assert read_manifest(Path(job.folder))["resumed"]["steps"] == [7]
    if resumed_on == "cuda":  # The CPU draws other dropout masks.
        curves = (saved_outputs(folder)[2] for folder in (whole, Path(job.folder)))
        pd.testing.assert_frame_equal(*curves, rtol=1e-3)


def test_more_devices_than_gpus_are_refused(planned):
    count = torch.cuda.device_count() + 1
    (run,) = planned("conll", "none-sae-all", {"seeds": [9], "devices": {"conll": count}}).runs["conll"]
    with pytest.raises(PipelineError, match=f"set to use {count} GPUs"):
        build_all([run])


@pytest.mark.parametrize("task", ["sst2", "smp"])
def test_the_gated_network_trains_with_muon_and_predicts_the_same_on_the_cpu(task, planned):
    muon = {"pretrain": {"optimizer": "muon"}, "finetune": {"optimizer": "muon"}}
    plan = planned(
        task, "all-sae-all", {"network": "gated", "readout": "rich", "text": muon, "molecules": muon}
    )
    (folder,) = build_all(plan.runs[task][:1])
    assert read_manifest(folder)["device"] == torch.cuda.get_device_name()
    on_gpu, on_cpu = (pipeline.load(folder, device).predict(INPUTS[task]) for device in ("cuda", "cpu"))
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=1e-3, atol=1e-4)
