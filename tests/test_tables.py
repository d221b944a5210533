"""Tables from made-up runs, whose right values are known."""

import json

import pandas as pd
import pytest

from pipeline.jobs.manifest import write_json
from pipeline.tables.write import write_table


@pytest.fixture
def run(workdir):
    def made(task, cell, seed, metrics, data="full", constant_on=()):
        folder = workdir / f"{task}.{cell}.{seed}"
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
            manifest | {"n_eval": dict.fromkeys(metrics, 4), "constant_on": constant_on},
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
        == "task,cell,control,seed,split,metric,value,n_train,n_eval,seconds,path,data"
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
    ]
