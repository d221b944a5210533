"""Each cell trains exactly what it names, from the weights that it names, and saves what it scored."""

from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from pipeline.batch.examples import Examples
from pipeline.cells import CELLS
from pipeline.errors import PipelineError
from pipeline.jobs.build import build
from pipeline.jobs.manifest import read_json, read_manifest
from pipeline.model.storage import load_run
from pipeline.plan.plan import with_upstream
from pipeline.train.loop import Trainer
from tests.support import build_all, make_roberta, plan_for

# Written out rather than derived, so that it checks the code: where the encoder and the network start
# from, and what trains.
EXPECTED = {
    "all-sae-all": ("all", "all", {"encoder", "network", "head"}),
    "all-sae-sae": ("all", "all", {"network", "head"}),
    "all-sae-none": ("all", "all", {"head"}),
    "all-fm-fm": ("all", None, {"encoder", "head"}),
    "all-fm-none": ("all", None, {"head"}),
    "sae-sae-all": ("original", "sae", {"encoder", "network", "head"}),
    "sae-sae-sae": ("original", "sae", {"network", "head"}),
    "sae-sae-none": ("original", "sae", {"head"}),
    "none-sae-all": ("original", "new", {"encoder", "network", "head"}),
    "none-sae-sae": ("original", "new", {"network", "head"}),
    "none-fm-fm": ("original", None, {"encoder", "head"}),
    "none-fm-none": ("original", None, {"head"}),
    "none-sae-none": ("original", "new", {"head"}),
}


def parts_of(model):
    parts = {"encoder": "backbone.encoder.transformer.", "network": "backbone.network.", "head": "head."}
    state = model.state_dict()
    return {
        part: {
            key.removeprefix(prefix): value.clone() for key, value in state.items() if key.startswith(prefix)
        }
        for part, prefix in parts.items()
    }


def same(one, other):
    return one.keys() == other.keys() and all(one[key].equal(other[key]) for key in one)


def network_in(folder):
    weights = load_file(Path(folder) / "weights.safetensors")
    return {
        key.removeprefix("network."): value for key, value in weights.items() if key.startswith("network.")
    }


@pytest.fixture(scope="module")
def grid(tmp_path_factory, small_text):
    """All thirteen cells with live encoders, and each job's model as its training began."""
    folder, starts, modes = tmp_path_factory.mktemp("cells"), {}, {}
    fit = Trainer.fit

    def watched(self, model, parts, dataset, validate, out):
        key = out.name.removeprefix(".").rsplit(".", 2)[0]
        starts[key] = parts_of(model)
        modes[key] = {name for name, part in model.train().backbone.named_children() if part.training}
        return fit(self, model, parts, dataset, validate, out)

    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "fit", watched)
        plan = plan_for(small_text, {"tasks": ["mrpc"], "cells": list(CELLS), "cache_gb": 0})
        build_all(plan.runs["mrpc"])
    return folder, plan, starts, modes


@pytest.mark.parametrize("cell", CELLS)
def test_the_right_parameters_change_from_the_right_weights(cell, grid, tiny_encoder, monkeypatch):
    folder, plan, starts, modes = grid
    monkeypatch.chdir(folder)
    runs = {run.settings["cell"]: run for run in plan.runs["mrpc"]}
    pretrained = {mode: plan.domains["text"].pretrained(mode).folder for mode in ("all", "sae")}
    encoders = {
        "original": load_file(tiny_encoder / "model.safetensors"),
        "all": load_file(f"{pretrained['all']}/encoder/model.safetensors"),
    }
    networks = {None: {}, "new": starts[runs["none-sae-sae"].key]["network"]}
    networks |= {mode: network_in(path) for mode, path in pretrained.items()}
    assert not same(encoders["original"], encoders["all"])
    assert not any(
        same(networks[a], networks[b]) for a, b in [("all", "sae"), ("all", "new"), ("sae", "new")]
    )

    encoder, network, trained = EXPECTED[cell]
    start, end = starts[runs[cell].key], parts_of(load_run(Path(runs[cell].folder))[0])
    assert same(start["encoder"], encoders[encoder])
    assert same(start["network"], networks[network])
    assert same(start["head"], starts[runs["none-fm-fm"].key]["head"])
    assert modes[runs[cell].key] == trained - {"head"}
    # Nothing reads the pooler or the last layer's vector outputs, and the radial range is no parameter.
    idle = ("pooler.", "radial_range", "layers.1.forward_out.w_v", "layers.1.forward_out.w_g")
    for part, weights in start.items():
        changed = {key for key in weights if not weights[key].equal(end[part][key])}
        assert changed == {key for key in weights if part in trained and not key.startswith(idle)}


@pytest.mark.parametrize("mode", ["all", "sae"])
def test_pretraining_modes(mode, grid, tiny_encoder):
    folder, plan, starts, modes = grid
    pretrained = plan.domains["text"].pretrained(mode)
    start, end = starts[pretrained.key], network_in(folder / pretrained.folder)
    assert same(start["encoder"], load_file(tiny_encoder / "model.safetensors"))
    assert {key for key in end if end[key].equal(start["network"][key])} == {"radial_range"}
    assert modes[pretrained.key] == ({"encoder", "network"} if mode == "all" else {"network"})
    assert (folder / pretrained.folder / "encoder").exists() == (mode == "all")
    # Two 32-wide layer-normed vectors are at most 2 * sqrt(32) apart.
    assert 2 < end["radial_range"] < 1.1 * 2 * 32**0.5


@pytest.mark.parametrize("cell", CELLS)
def test_saved_weights_give_the_saved_predictions(cell, grid, monkeypatch):
    folder, plan, _, _ = grid
    monkeypatch.chdir(folder)
    (run,) = (run for run in plan.runs["mrpc"] if run.settings["cell"] == cell)
    model, _ = load_run(Path(run.folder))
    saved = pd.read_parquet(f"{run.folder}/predictions/dev.parquet")
    examples = Examples.of_job(run.job(), "dev")
    with torch.no_grad():  # one row at a time, where the run scored padded batches
        alone = torch.cat([model.outputs(examples.batch([row])) for row in range(len(examples))]).softmax(1)
    np.testing.assert_allclose(saved[["probability_0", "probability_1"]], alone, atol=1e-5)
    assert saved["id"].tolist() == examples.graphs.values("id")
    accuracy = read_json(Path(run.folder) / "metrics.json")["metrics"]["dev"]["accuracy"]
    assert accuracy == (saved["label"] == saved["prediction"]).mean()


@pytest.mark.parametrize("task", ["stsb", "conll"])
@pytest.mark.parametrize("cell", ["all-sae-sae", "sae-sae-none", "none-fm-none", "none-sae-sae"])
def test_cached_equals_live(task, cell, grid, small_text, monkeypatch):
    monkeypatch.chdir(grid[0])
    (run,) = plan_for(small_text, {"tasks": [task], "cells": [cell]}).runs[task]
    (cached,) = build_all([run])
    assert read_manifest(run.job().input("cache"))["cached"]
    live = cached.with_name("live")
    build(replace(run.job(), folder=str(live), options={**run.options, "cache_gb": 0}))
    torch.testing.assert_close(
        *(load_file(each / "weights.safetensors") for each in (cached, live)), atol=2e-4, rtol=0
    )
    for split, metrics in read_json(cached / "metrics.json")["metrics"].items():
        assert metrics == pytest.approx(read_json(live / "metrics.json")["metrics"][split], abs=1e-4)


def test_caches_stop_at_the_budget_and_runs_go_on(workdir, small_text):
    plan = plan_for(small_text, {"tasks": ["sst2", "cola"], "cells": ["none-sae-sae"], "cache_gb": 150e-6})
    runs = build_all(plan.runs["sst2"] + plan.runs["cola"])
    caches = [
        read_manifest(Path(each.folder))
        for each in with_upstream(plan.runs["sst2"] + plan.runs["cola"])
        if each.stage == "encoded"
    ]
    assert [cache["cached"] for cache in caches] == [True, False]
    assert all(cache["bytes"] < 150e3 for cache in caches)
    assert len(list(workdir.rglob("*.h5"))) == 1
    assert all((run / "metrics.json").exists() for run in runs)


def test_a_run_refuses_a_rebuilt_frozen_encoder(workdir, small_text):
    plan = plan_for(small_text, {"tasks": ["sst2"], "cells": ["none-fm-none"]})
    (run,) = build_all(plan.runs["sst2"])
    job = plan.domains["text"].encoder().job()
    build(replace(job, settings=job.settings | {"name": str(make_roberta(workdir / "other"))}))
    with pytest.raises(PipelineError, match="was rebuilt after"):
        load_run(run)
