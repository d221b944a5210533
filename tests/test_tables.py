"""Tables from made-up runs, whose right values are known."""

import json
import math
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pipeline.jobs.manifest import read_manifest, write_json
from pipeline.runs import RunKey
from pipeline.score.convergence import has_converged
from pipeline.tables.gather import runs_table
from pipeline.tables.write import write_table
from tests.released.pins import HERE


@pytest.fixture
def run(workdir):
    def made(task, cell, seed, metrics, data="full", constant_on=(), name="", **details):
        folder = workdir / f"{task}.{cell}.{seed}{name}"
        folder.mkdir()
        manifest = {
            "settings": {"task": task, "cell": cell, "seed": seed},
            "stage": "runs",
            "n_train": 9,
            "seconds": 1.5,
            "fingerprint": "",
            "data": data,
        }
        write_json(
            folder / "manifest.json",
            manifest | {"n_eval": dict.fromkeys(metrics, 4), "constant_on": constant_on} | details,
        )
        write_json(folder / "metrics.json", {"metrics": metrics})
        return folder.name

    return made


def test_score_tables_average_seeds_and_keep_the_weakest_data(run, workdir):
    def mnli(matched):
        return {
            "valid": {"accuracy": 0.1},
            "dev_matched": {"accuracy": matched},
            "dev_mismatched": {"accuracy": 0.2},
        }

    def stsb(pearson):
        return {"dev": {"pearson": pearson, "spearman": 0.3}}

    runs = [
        *(run("mnli", "sae-sae-all", seed, mnli(value)) for seed, value in enumerate([0.6, 0.8])),
        *(run("mnli", "all-fm-none", seed, mnli(0.5)) for seed in range(2)),
        *(run("stsb", "sae-sae-all", seed, stsb(0.9)) for seed in range(2)),
        run("stsb", "all-fm-none", 0, stsb(0.4), data="sample"),
        run("stsb", "all-fm-none", 1, stsb(None), constant_on=["dev"]),
    ]
    (workdir / "pieces").mkdir()
    write_json(
        workdir / "pieces/manifest.json",
        {"note": None, "fingerprint": "", "counts": {"dev": {"rejected": 2, "truncated": 3}}},
    )
    write_table("glue.csv", runs, {"stsb": "pieces"})
    assert (workdir / "glue.csv").read_text().splitlines() == [
        "pretrain,embedding,finetune,mnli,stsb,data",
        "sae,sae,all,0.7,0.9,full",
        "all,fm,none,0.5,,sample",
    ]
    markdown, latex = (workdir / "glue.md").read_text(), (workdir / "glue.tex").read_text()
    assert "0.7000 ± 0.1414 (2)" in markdown
    for note in (
        "synthetic sample data",
        "stsb all-fm-none (seed 1)",
        "2 row(s) of dev were rejected",
        "3 row(s)",
    ):
        assert note in markdown and note in latex
    assert (
        r"all & fm & none & 0.5000 $\pm$ 0.0000 (2) & n/a & sample \\" in latex and r"dev\_matched" in latex
    )

    write_table("runs.csv", runs, {})
    rows = json.loads(pd.read_csv("runs.csv").to_json(orient="split"))
    assert (
        ",".join(rows["columns"])
        == "task,cell,control,seed,split,metric,value,n_train,n_eval,seconds,path,data,"
        "network,encoder,size,fold,converged"
    )
    assert len(rows["data"]) == 4 * 3 + 4 * 2
    assert rows["data"][2] == [
        "mnli",
        "sae-sae-all",
        None,
        0,
        "dev_mismatched",
        "accuracy",
        0.2,
        9,
        4,
        1.5,
        runs[0],
        "full",
        *[None] * 5,
    ]


def test_a_plain_run_stands_beside_each_network_and_their_pieces_are_counted_apart(run, workdir):
    def pieces(name, rejected):
        (workdir / name).mkdir()
        counts = {"dev": {"rejected": rejected, "truncated": 3}}
        write_json(
            workdir / name / "manifest.json",
            {"note": None, "fingerprint": "", "data": "full", "counts": counts},
        )
        return name

    def scored(cell, value, name=""):
        return run("rte", cell, 0, {"dev": {"accuracy": value}}, name=name)

    plain = scored("none-fm-fm", 0.5)
    runs = [scored("none-sae-all", 0.6), plain, scored("none-sae-all", 0.7, "other"), plain]
    keys = [
        RunKey("rte", cell, seed=0, network=network, encoder="bert", size=100)
        for network in ("one", "two")
        for cell in ("none-sae-all", "none-fm-fm")
    ]
    apart = [("rte", "one", "bert", pieces("first", 2)), ("rte", "two", "bert", pieces("second", 0))]
    write_table("glue.csv", runs, {}, None, keys, apart)
    assert Path("glue.csv").read_text().splitlines() == [
        "pretrain,embedding,finetune,rte,data,network",
        "none,sae,all,0.6,full,one",
        "none,fm,fm,0.5,full,one",
        "none,sae,all,0.7,full,two",
        "none,fm,fm,0.5,full,two",
    ]
    notes = Path("glue.md").read_text()
    assert "rte (network one): 2 row(s) of dev were rejected" in notes and "network two" not in notes
    assert notes.count("3 row(s)") == 1 and "\nrte: 3 row(s)" in notes

    write_table("data.csv", [], {}, all_pieces=apart)
    assert Path("data.csv").read_text().splitlines()[1:] == ["rte,dev,2,3,one", "rte,dev,0,3,two"]
    write_table("data.csv", [], {}, all_pieces=[(*each[:3], "first") for each in apart])
    assert Path("data.csv").read_text().splitlines() == ["task,split,rejected,truncated", "rte,dev,2,3"]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([], False),
        ([math.nan, 0.9], False),
        ([0.8, 0.809], True),
        ([0.8, 0.811], False),
        ([0.98, 0.985], False),
        ([-2.0, -1.91], True),
        ([-2.0, -1.89], False),
        ([0.9, 0.5], True),
        ([1.0, 1.0], True),
        ([0.5, math.nan, 0.8, 0.8, math.nan], True),
        # Of eight epochs the last two count, and of seven the last alone.
        ([0.5] * 6 + [0.8, 0.8], False),
        ([0.5] * 5 + [0.8, 0.8], True),
    ],
)
def test_a_run_has_converged_if_its_last_epochs_won_little_of_what_was_left(scores, expected):
    assert has_converged(scores) is expected


def test_converged_comes_from_the_manifest_or_else_from_the_curve(run):
    def curved(task, name, first, values, **details):
        folder = run(task, "none-fm-fm", 0, {"dev": {"any": 0}}, name=name, **details)
        lines = ["epoch,step,seconds,split,metric,value"]
        for epoch, value in enumerate(values, start=1):
            lines += [f"{epoch},1,0,train,loss,{1 / epoch}", f"{epoch},1,0,valid,{first},{value}"]
            lines += [f"{epoch},1,0,valid,later,{epoch / 4}"]
        Path(folder, "curve.csv").write_text("\n".join(lines))
        return folder

    runs = [
        curved("rte", "rising", "accuracy", [0.5, 0.8]),
        curved("rte", "falling", "accuracy", [0.8, 0.5, "nan"]),
        curved("stsb", "falling", "scaled_rmse", [0.8, 0.5]),
        curved("smp", "rising", "scaled_mae", [0.5, 0.8]),
        curved("rte", "recorded", "accuracy", [0.5, 0.8], converged=True),
        curved("rte", "baseline", "accuracy", [], stage="baselines"),
    ]
    write_table("runs.csv", runs, {})
    written = [line.rpartition(",")[2] for line in Path("runs.csv").read_text().splitlines()]
    assert written == ["converged", "False", "True", "False", "True", "True", ""]


def test_the_releases_folders_give_their_keys_and_convergence(workdir, monkeypatch):
    shutil.copytree(HERE / "project/results", "results")

    def row(pattern):
        (folder,) = Path("results").glob(pattern)
        values = runs_table([str(folder)]).rows.loc[0, ["network", "encoder", "converged"]]
        return [None if pd.isna(value) else value for value in values]

    # Their scores are flat, but after only a few steps.
    assert row("runs/assay.sae-sae-all.seed0-*") == ["gvp", "molbert", False]
    assert row("runs/cola.sae-sae-all.seed0-*") == ["gvp", "encoder", False]
    monkeypatch.setattr("pipeline.tables.finished.LEAST_STEPS", 1)
    assert row("runs/assay.sae-sae-all.seed0-*")[2] and row("runs/cola.sae-sae-all.seed0-*")[2]
    assert row("baselines/assay.training-mean-*") == [None, None, None]
    # Cross-validation chose the second of two epochs.
    assert row("fcm/semeval.log-quadratic*") == [None, None, False]
    (tuning,) = Path("results/tunings").iterdir()
    manifest = read_manifest(tuning)
    write_json(tuning / "manifest.json", manifest | {"settings": manifest["settings"] | {"epochs": 3}})
    assert row("fcm/semeval.log-quadratic*") == [None, None, True]
