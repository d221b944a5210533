"""Mol-BERT, fine-tunes on SMP, and the invariance of a trained model's predictions."""

from contextlib import chdir
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem
from sklearn.linear_model import LinearRegression
from transformers import AutoModelForMaskedLM, AutoTokenizer

from pipeline.batch.examples import Examples
from pipeline.encode.morgan import atom_ids
from pipeline.encode.pieces import PieceCutter
from pipeline.errors import PipelineError
from pipeline.model.storage import load_run
from pipeline.model.targets import TargetScale, node_counts
from pipeline.parse.molecule import MoleculeParser
from pipeline.read import smp
from pipeline.read.qm9 import qm9pack_records
from pipeline.shard.records import PIECES
from pipeline.shard.store import Shards, ShardWriter
from pipeline.tables.write import write_table
from pipeline.tasks import TASKS
from pipeline.train.molbert import MaskedTokens
from tests.oracle.graphs import moved, parse_molecules
from tests.support import build_all, plan_for, snakemake

TARGETS = list(TASKS["smp"].labels)
SMALL = {
    "tasks": ["smp"],
    "cells": ["all-sae-all", "sae-sae-none", "none-fm-fm"],
    "device": "cpu",
    "molecules": {
        "molbert": {
            "width": 16,
            "layers": 1,
            "train_rows": 200,
            "valid_rows": 30,
            "epochs": 6,
            "encoder_lr": 0.01,
        },
        "pretrain": {"train_rows": 64, "valid_rows": 16, "epochs": 1, "node_width": 8, "arc_width": 8},
        "finetune": {"epochs": 2, "head_only_epochs": 2},
    },
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    records, folder = list(islice(qm9pack_records(), 300)), tmp_path_factory.mktemp("smp")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(smp, "qm9pack_records", lambda: iter(records))
        plan = plan_for(SMALL)
        build_all(plan.runs["smp"])
    return folder, plan, {record.id: record.row() for record in records}


@pytest.fixture
def plan(built, monkeypatch):
    monkeypatch.chdir(built[0])
    return built[1]


@pytest.fixture
def predict(plan, tmp_path):
    """From raw rows to physical units, through the saved `all-sae-all` run."""
    run = Path(plan.runs["smp"][0].folder)
    (model, scale), cutter = load_run(run), PieceCutter(run / "encoder", 1, 128, use_windows=True)

    def predicted(rows):
        with (
            ShardWriter(tmp_path / "graphs", MoleculeParser.schema, **MoleculeParser(4.5).metadata) as graphs,
            ShardWriter(tmp_path / "pieces", PIECES, pad_id=0) as pieces,
        ):
            for graph in parse_molecules(rows):
                graphs.add(graph)
                pieces.add(cutter.cut(graph))
        examples = Examples(Shards([tmp_path / "graphs"]), Shards([tmp_path / "pieces"]))
        with torch.no_grad():
            return scale.unscaled(
                model.outputs(examples.batch(range(len(rows)))).numpy(), node_counts(examples.graphs)
            )

    return predicted


@pytest.mark.parametrize("motion", ["rotate", "reflect", "shift", "renumber"])
def test_a_prediction_ignores_pose_and_numbering(motion, built, predict):
    rows, random = list(built[2].values())[:80], np.random.default_rng(0)
    expected = predict(rows)
    np.testing.assert_allclose(
        predict([moved(row, random, motion) for row in rows]), expected, rtol=0, atol=1e-4
    )
    stretched = predict([{**row, "positions": [1.05 * x for x in row["positions"]]} for row in rows])
    assert np.abs(stretched - expected).max(axis=1).min() > 1e-4


def test_a_prediction_ignores_the_spelling_of_a_smiles(predict):
    for smiles in ("C[C@H](N)C(=O)O", "Cc1ccc(O)cn1", "C/C=C/CO", "CC(C)(C)[N+](=O)[O-]", "CCN.O"):
        molecule = Chem.MolFromSmiles(smiles)
        spellings = {
            *Chem.MolToRandomSmilesVect(molecule, 4, randomSeed=1),
            Chem.MolToSmiles(Chem.AddHs(molecule)),
        }
        spellings.add(Chem.MolToSmiles(molecule, kekuleSmiles=True))
        first, *others = predict([{"smiles": spelling} for spelling in [smiles, *sorted(spellings)]])
        assert len(others) >= 3
        np.testing.assert_allclose(others, [first] * len(others), rtol=0, atol=1e-4)


def test_saved_predictions_belong_to_their_molecules(built, plan, predict):
    saved = pd.read_parquet(f"{plan.runs['smp'][0].folder}/predictions/test.parquet")
    rows = [built[2][key] for key in saved["id"]]
    assert saved[[f"label_{name}" for name in TARGETS]].values.tolist() == [row["label"] for row in rows]
    np.testing.assert_allclose(
        saved[[f"prediction_{name}" for name in TARGETS]], predict(rows), rtol=0, atol=1e-3
    )


def test_the_table_and_its_baselines(built, plan):
    runs, pieces = plan.table("smp")
    for name in ("smp", "runs"):
        write_table(f"{name}.csv", [run.folder for run in runs], {"smp": pieces["smp"].folder})
    table, scores = pd.read_csv("smp.csv"), pd.read_csv("runs.csv").query("split == 'test'")
    assert list(table.columns) == ["pretrain", "embedding", "finetune", *TARGETS, "data"]
    assert table["data"].tolist() == ["subset"] * 3
    assert all(
        word in Path("smp.md").read_text() for word in ("training-mean", "element-count", "seeded 80/10/10")
    )

    def split(name):
        rows = [built[2][key] for key in Examples.of_job(runs[0].job(), name).graphs.values("id")]
        return [[row["elements"].count(z) for z in (1, 6, 7, 8, 9)] for row in rows], np.array(
            [row["label"] for row in rows]
        )

    (x, y), (x_test, y_test) = split("train"), split("test")
    for name, guess in {
        "training-mean": y.mean(0),
        "element-count": LinearRegression().fit(x, y).predict(x_test),
    }.items():
        np.testing.assert_allclose(
            scores[scores["cell"] == name]["value"], np.abs(guess - y_test).mean(0), rtol=1e-6
        )


def test_one_job_for_each_target(plan):
    runs = plan_for(SMALL, {"cells": ["none-fm-none"], "molecules": {"per_target": True}}).runs["smp"]
    folders = build_all(runs)
    write_table("smp.csv", list(map(str, folders)), {})
    (row,) = pd.read_csv("smp.csv").to_dict("records")
    joint = pd.read_parquet(f"{plan.runs['smp'][0].folder}/predictions/test.parquet")
    for target, folder in zip(TARGETS, folders[:20], strict=True):
        saved = pd.read_parquet(folder / "predictions/test.parquet")
        assert saved["label"].equals(joint[f"label_{target}"])
        assert row[target] == pytest.approx((saved["label"] - saved["prediction"]).abs().mean())


def test_scaling_survives_outliers_and_keeps_a_millielectronvolt():
    random = np.random.default_rng(0)
    counts = random.integers(1, 10, (500, 2)).astype(float)
    targets = np.column_stack(
        [random.normal(3, 1, 500), counts @ [-1030.0, -2040.0] + random.normal(0, 0.5, 500)]
    )
    targets[0, 0] = 6e5
    scale = TargetScale.fit(targets, counts, extensive=[1])
    np.testing.assert_allclose(scale.scale, [1, 0.5], rtol=0.15)
    restored = scale.unscaled(scale.scaled(targets, counts).astype(np.float32), counts)
    np.testing.assert_allclose(restored[1:], targets[1:], rtol=0, atol=1e-6)


def test_size_dependent_targets_are_summed_and_others_averaged(plan):
    model, _ = load_run(Path(plan.runs["smp"][0].folder))
    batch = Examples.of_job(plan.runs["smp"][0].job(), "test").batch([0])
    atoms = model.head(model.backbone(batch))
    expected = [
        atoms[:, at].sum() / model.shape.typical_size if at == 4 or at > 7 else atoms[:, at].mean()
        for at in range(20)
    ]
    torch.testing.assert_close(model.outputs(batch)[0], torch.stack(expected))


def test_molbert_is_an_ordinary_transformers_folder(plan):
    folder = Path(plan.domains["molecule"].encoder().folder)
    tokenizer = AutoTokenizer.from_pretrained(folder / "encoder")
    model, report = AutoModelForMaskedLM.from_pretrained(folder / "encoder", output_loading_info=True)
    assert not report["missing_keys"]
    (graph,) = parse_molecules([{"smiles": "CCC"}])
    both = zip(graph["morgan_0"], graph["morgan_1"], strict=True)
    tokens = [f"r1_{fine}" if f"r1_{fine}" in tokenizer.vocab else f"r0_{coarse}" for coarse, fine in both]
    inputs = tokenizer(" ".join(tokens), return_tensors="pt")
    assert (
        inputs["input_ids"][0].tolist()
        == PieceCutter(folder / "encoder", 1, 128, True).cut(graph)["piece_ids"]
    )
    assert model(**inputs).logits.shape == (1, 11 + 2, len(tokenizer))
    losses = pd.read_csv(folder / "curve.csv").query("split == 'valid' and metric == 'loss'")["value"]
    assert losses.min() < np.log(len(tokenizer)) - 1


def test_rare_identifiers_fall_back_to_radius_0():
    known = {"r1_10": 0, "r0_1": 6, "r0_2": 7}
    assert atom_ids({"morgan_0": [1, 2, 3], "morgan_1": [10, 20, 30]}, known.get, unknown=1) == [0, 7, 1]


def test_masking_touches_only_the_chosen_atoms(plan):
    pieces = Shards([plan.domains["molecule"].encoder().job().input("pieces") / "train.arrow"])
    batch, original = (
        MaskedTokens(pieces, 0.15, 50).batch(range(200)),
        np.concatenate(pieces.take("piece_ids", range(200))),
    )
    ids = batch.piece_ids.flatten()
    assert len(batch.y) == round(0.15 * (len(original) - 400)) and not {0, 2, 3} & set(batch.y.tolist())
    assert 0.7 < (ids[batch.chosen] == 4).float().mean() < 0.9
    ids[batch.chosen] = batch.y
    assert ids[batch.piece_mask.flatten()].tolist() == original.tolist()


def test_a_given_molbert_is_used_and_a_text_encoder_is_refused(plan, tiny_encoder):
    def given(folder):
        return plan_for(SMALL, {"cells": ["none-fm-none"], "molecules": {"encoder": str(folder)}})

    other = given(f"{plan.domains['molecule'].encoder().folder}/encoder")
    assert not {"molbert", "vocabularies"} & {artifact.stage for artifact in other.artifacts.values()}
    assert (build_all(other.runs["smp"])[0] / "metrics.json").exists()
    with pytest.raises(PipelineError, match="unknown to the tokenizer"):
        build_all(given(tiny_encoder).runs["smp"])


def test_the_workflow_goes_from_zinc_and_qm9_to_the_table(tmp_path):
    (tmp_path / "data/zinc").mkdir(parents=True)
    smiles = [f"{'C' * size}{end}" for size in range(1, 7) for end in ("O", "N", "C#N", "C=O", "F")]
    (tmp_path / "data/zinc/some.smi").write_text("\n".join([*smiles, "C(C)(C)(C)(C)C", "C1#CC1"]))
    config = {**SMALL, "data_dir": "data", "cells": ["sae-sae-all"]}
    config["molecules"] = {**SMALL["molecules"], "train_rows": 40, "eval_rows": 10}
    status, output = snakemake(tmp_path, config, "results/tables/smp.csv", "results/tables/data.csv")
    assert status == 0, output
    assert "some.smi:31: invalid chemistry" in output
    assert pd.read_csv(tmp_path / "results/tables/smp.csv")[TARGETS].notna().values.tolist() == [[True] * 20]
    totals = (
        pd.read_csv(tmp_path / "results/tables/data.csv").groupby("task")[["read", "kept", "rejected"]].sum()
    )
    assert totals.T.to_dict("list") == {"molbert": [32, 31, 1], "smp": [60, 60, 0], "zinc": [32, 31, 1]}
