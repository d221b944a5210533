"""From a user's files to runs, and from runs to predictions, embeddings, exports and pictures."""

import csv
import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.cli.main import main
from pipeline.errors import PipelineError
from pipeline.jobs.manifest import read_manifest
from pipeline.jobs.process import log
from pipeline.locations import SAMPLE_DATA
from pipeline.settings.load import merge
from pipeline.tables.write import write_table
from tests.support import build_all, make_roberta, plan_for

HOSTILE = '=cmd("<b>&amp;</b>") \x1b[31m [bold] 100% _x_'
MOLECULES = [f"{'C' * size}{end}" for size in range(1, 9) for end in ("O", "N", "F", "=O", "c1ccccc1", "Cl")]


def own_files(folder):
    def table(name, header, rows):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])

    reviews = [
        line.split("\t") for line in (SAMPLE_DATA / "glue/SST-2/train.tsv").read_text().splitlines()[1:80]
    ]
    names = {"0": "=bad|<i>", "1": "-1"}
    table(
        "reviews.csv",
        ["Review", "stars"],
        [[HOSTILE, "-1"], *([text, names[label]] for text, label in reviews)],
    )
    rows = [
        [each, len(each), "" if at % 3 else at, int("O" in each), "" if at % 4 == 1 else at % 2]
        for at, each in enumerate(MOLECULES)
    ]
    table("assay.csv", ["SMILES", "size", "<i>|$x_1$", "a", "b"], rows)
    sentences = (
        f"1\tThe\t_\tDET\t_\t_\t2\tdet\t_\t_\n2\tw{at}\t_\tNOUN\t_\t_\t0\troot\t_\t_\n" for at in range(30)
    )
    (folder / "trees.conllu").write_text("\n".join(sentences))
    table("spans.csv", ["words", "tags"], [[f"U.S. it's 1996-08-{at}", "B-LOC O O"] for at in range(30)])
    molecule = {"domain": "molecule", "train": "assay.csv", "input": "smiles", "held_out": 0.2}
    return {
        "reviews": {
            "domain": "text",
            "kind": "classification",
            "train": "reviews.csv",
            "input": "review",
            "label": "stars",
        },
        "sizes": molecule | {"kind": "regression", "label": ["size", "<i>|$x_1$"], "extensive": "size"},
        "flags": molecule | {"kind": "classification", "label": ["a", "b"], "split": "random"},
        "trees": {"domain": "text", "kind": "tagging", "train": "trees.conllu", "label": "upos"},
        "spans": {
            "domain": "text",
            "kind": "tagging",
            "train": "spans.csv",
            "input": "words",
            "label": "tags",
        },
        "links": {
            "domain": "text",
            "kind": "relation",
            "train": str(SAMPLE_DATA / "semeval2010/TRAIN_FILE.TXT"),
        },
    }


@pytest.fixture(scope="module")
def built(tmp_path_factory, small_relations):
    """A folder of runs, and each task's runs in it."""
    folder = tmp_path_factory.mktemp("own") / "my work"
    folder.mkdir()
    custom = own_files(folder)
    sizes = {"train_rows": 40, "valid_rows": 8, "epochs": 1}
    config = {
        "encoder": str(make_roberta(folder / "roberta")),
        "custom": custom,
        "tasks": [*custom, "cola", "stsb", "conll", "semeval"],
        "cells": ["sae-sae-sae"],
        "text": {
            "corpus": "trees.conllu",
            "max_pieces": 24,
            "train_rows": 60,
            "pretrain": {"train_rows": 20, "valid_rows": 8},
        },
        "molecules": {"corpus": "assay.csv", "molbert": sizes, "pretrain": sizes, "finetune": {"epochs": 1}},
        "relations": {
            "variants": ["log-quadratic/dep+wordnet"],
            "cells": ["none-sae-all"],
            "static": {"epochs": 2},
            "finetune": {"epochs": 1},
        },
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        plan = plan_for(merge(small_relations, config))
        build_all(plan.needed())
        for name in custom:
            runs, pieces = plan.table(name)
            write_table(
                f"results/tables/{name}.csv", [run.folder for run in runs], {name: pieces[name].folder}
            )
    return folder, {task: [folder / run.folder for run in runs] for task, runs in plan.runs.items()}


@pytest.fixture
def sae(monkeypatch, capsys, workdir):
    """Runs the command in this process. Returns its output, or its error if it is expected to fail."""
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, name, getattr(log, name))

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["sae", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        assert bool(stop.value.code) == fails, stop.value.code
        return str(stop.value.code) if fails else capsys.readouterr().out

    return run


def test_tables_have_the_tasks_metrics_and_a_constant_baseline(built):
    tables = built[0] / "results/tables"
    expected = {
        "reviews": ["accuracy", "macro_f1", "roc_auc"],
        "sizes": ["rmse_size", "rmse_<i>|$x_1$", "mae_size", "mae_<i>|$x_1$"],
        "flags": ["roc_auc", "roc_auc_a", "roc_auc_b"],
        "trees": ["accuracy", "macro_f1"],
    }
    for name, columns in expected.items():
        table = pd.read_csv(tables / f"{name}.csv")
        assert list(table.columns) == ["pretrain", "embedding", "finetune", *columns, "data"]
        assert (
            table.notna().all(axis=None) and "| baseline | training-" in (tables / f"{name}.md").read_text()
        )
    assert pd.read_csv(tables / "links.csv")["model"].tolist() == ["log-quadratic"] * 2
    assert r"rmse\_\<i\>\|" in (tables / "sizes.md").read_text()
    assert r"rmse\_\textless{}i\textgreater{}\textbar{}\$x\_1\$" in (tables / "sizes.tex").read_text()


@pytest.mark.parametrize(
    ("task", "run", "file", "split"),
    [
        ("reviews", 0, "reviews.csv", "test"),
        ("sizes", 0, "assay.csv", "test"),
        ("flags", 0, "assay.csv", "test"),
        ("trees", 0, "trees.conllu", "test"),
        ("spans", 0, "spans.csv", "test"),
        ("links", 0, SAMPLE_DATA / "semeval2010/TRAIN_FILE.TXT", "test"),
        ("cola", 0, SAMPLE_DATA / "glue/CoLA/dev.tsv", "dev"),
        ("stsb", 0, SAMPLE_DATA / "glue/STS-B/dev.tsv", "dev"),
        ("conll", 0, SAMPLE_DATA / "conll2003/eng.testb", "testb"),
        ("semeval", 0, SAMPLE_DATA / "semeval2010/TEST_FILE_FULL.TXT", "test"),
        ("semeval", 1, SAMPLE_DATA / "semeval2010/TEST_FILE_FULL.TXT", "test"),
    ],
    ids=lambda value: str(value)[-9:],
)
def test_a_run_and_its_export_reproduce_its_predictions(task, run, file, split, built, sae, tmp_path):
    folder = built[1][task][run]
    sae("export", folder, "first")
    shutil.move("first", "moved model")
    sae("predict", folder, built[0] / file, "-o", "run.parquet")
    hidden = built[0].with_name("hidden")
    source = shutil.copy(built[0] / file, tmp_path)
    built[0].rename(hidden)
    try:
        sae("predict", "moved model", source, "-o", "export.parquet")
    finally:
        hidden.rename(built[0])
    found, saved = pd.read_parquet("run.parquet"), pd.read_parquet(folder / f"predictions/{split}.parquet")
    pd.testing.assert_frame_equal(found, pd.read_parquet("export.parquet"))
    saved = saved.drop(columns=[name for name in saved if name.startswith("label")]).set_index("id")
    pd.testing.assert_frame_equal(found.set_index("id").loc[saved.index, saved.columns], saved, atol=1e-4)


def test_every_input_row_gives_a_row_and_stays_text(built, sae):
    Path("new.txt").write_text(f"{HOSTILE}\n\n{'a dull film ' * 30}\n")
    assert "3 row(s), of which 1 failed; the first has the id 2" in sae(
        "predict", built[1]["reviews"][0], "new.txt", "-o", "out.csv"
    )
    found = pd.read_csv("out.csv", keep_default_na=False, dtype=str)
    assert list(found.columns) == [
        "id",
        "input",
        "prediction",
        "probability_-1",
        "probability_=bad|<i>",
        "note",
        "error",
    ]
    assert found["input"][0] == f"'{HOSTILE}" and set(found["prediction"]) <= {"-1", "'=bad|<i>", ""}
    assert found["error"].tolist() == ["", "the row is blank", ""] and found["note"][2] == "cut to 24 pieces"


def test_the_python_interface(built):
    molecules = pipeline.load(built[1]["sizes"][0])
    found = molecules.predict(["CCO", "C1C", None, "OCC.[Na+]"])
    assert found["error"].notna().tolist() == [False, True, True, False]
    assert found["prediction_size"][0] == pytest.approx(found["prediction_size"][3])
    assert found["note"][3] == "largest_fragment_kept" and list(molecules.predict([])) == list(found)
    (atoms, vectors), failed = molecules.embed(["O", "xx"])
    assert (atoms, vectors.shape, failed.nodes) == (
        ["O", "H", "H"],
        (3, 32),
        [],
    ) and "cannot read" in failed.error

    reviews = pipeline.load(built[1]["reviews"][0])
    short, long = reviews.embed(["We can’t stay.", "a dull film " * 30])
    assert short.nodes == ["We", "ca", "n’t", "stay", "."] and long.vectors.shape == (90, 32)
    np.testing.assert_allclose(reviews.embed(["We can’t stay."])[0].vectors, short.vectors, atol=1e-5)
    tagged = pipeline.load(built[1]["conll"][0]).predict(["Oslo won.", ["New York", "lost"]])
    assert tagged["words"].tolist() == [["Oslo", "won", "."], ["New York", "lost"]]
    assert tagged["prediction"].map(len).tolist() == [3, 2]
    assert "takes 2" in pipeline.load(built[1]["stsb"][0]).predict([("a", "b"), "a"])["error"][1]
    shares = pipeline.load(built[1]["links"][0]).explain(["The <e1>fire</e1> caused the <e2>delay</e2>."])
    assert shares["share"].sum() == pytest.approx(shares["score"][0], abs=1e-4)
    with pytest.raises(PipelineError, match="Give a list"):
        reviews.predict("one text")


def test_missing_values_and_unknown_atoms_are_marked(built):
    found = pipeline.load(built[1]["reviews"][0]).predict(pd.Series(["good", None], dtype="string"))
    assert found["error"].isna().tolist() == [True, False]
    notes = pipeline.load(built[1]["sizes"][0]).predict(["CCO", "[He]"])["note"]
    assert notes.fillna("").tolist() == ["", "1 atom(s) unknown to the encoder"]


def test_an_own_corpus_that_is_used_whole_is_no_subset(workdir):
    Path("own.txt").write_text("".join(f"Sentence {at}.\n" for at in range(30)))
    for cap, grade in {100: "full", 10: "subset"}.items():
        text = plan_for(
            {"text": {"corpus": "own.txt", "pretrain": {"train_rows": cap, "valid_rows": 5}}}
        ).text
        assert read_manifest(*build_all([text.rows(text.corpus)]))["data"] == grade


def test_a_model_of_given_trees_takes_text_only_with_a_parser(built, spacy_pipeline):
    (pretrained,) = built[0].glob("results/pretrained/text.sae-*")
    with pytest.raises(PipelineError, match="Give CoNLL-U"):
        pipeline.load(pretrained).embed(["The pump failed."])
    assert (
        len(pipeline.load(pretrained, parser=str(spacy_pipeline)).embed(["The pump failed."])[0].nodes) == 4
    )


def test_embeddings_go_to_parquet(built, sae):
    (pretrained,) = built[0].glob("results/pretrained/molecule.sae-*")
    Path("a.smi").write_text("smiles name\nCO methanol\nC( broken\n")
    sae("embed", pretrained, "a.smi", "-o", "out.parquet")
    good, bad = pd.read_parquet("out.parquet").itertuples()
    np.testing.assert_allclose(np.stack(good.vectors), pipeline.load(pretrained).embed(["CO"])[0].vectors)
    assert (good.id, len(good.mean), len(bad.nodes)) == ("2", 32, 0) and "cannot read" in bad.error


def test_an_exported_encoder_loads_with_transformers(built, sae):
    from transformers import AutoModel, AutoTokenizer

    sae("export", built[1]["semeval"][1], "model")
    inputs = AutoTokenizer.from_pretrained("model/encoder")("a film", return_tensors="pt")
    assert AutoModel.from_pretrained("model/encoder")(**inputs).last_hidden_state.shape[2] == 32
    assert "exists already" in sae("export", built[1]["reviews"][0], "model", fails=True)
    assert "encoder" in sae("inspect", "model")


def test_mistakes_get_a_message_and_keep_the_old_output(built, sae):
    run = built[1]["reviews"][0]
    Path("a.csv").write_text("body,n\nfine,1\n")
    Path("out.csv").write_text("old")
    assert "Its columns are 'body', 'n'" in sae("predict", run, "a.csv", "-o", "out.csv", fails=True)
    assert "is the input file" in sae("predict", run, "a.csv", "-o", "a.csv", fails=True)
    assert "is no model" in sae("predict", ".", "a.csv", "-o", "out.csv", fails=True)
    Path("empty.txt").touch()
    assert "nothing is written" in sae("predict", run, "empty.txt", "-o", "out.csv", fails=True)
    assert Path("out.csv").read_text() == "old"
    Path("b.csv").write_text("review:n\nfine:1\n")
    assert "1 row(s)" in sae("predict", run, "b.csv", "-o", "out.csv", "--delimiter", ":")
    assert "1 row(s)" in sae("predict", run, "a.csv", "-o", "out.csv", "--input", "BODY")


def test_every_artifact_is_listed_and_can_be_inspected(built, sae):
    listed = json.loads(sae("ls", "--json", "-d", built[0]))
    assert {each["path"] for each in listed} == {
        str(file.parent) for file in built[0].glob("results/*/*/manifest.json")
    }
    assert [
        each["settings"] for each in listed if (each["kind"], each["name"]) == ("pieces", "semeval")
    ].count({"markers": True}) == 1
    assert listed[0]["path"] in sae("ls", "-d", built[0])
    for each in listed:
        assert each["kind"] in sae("inspect", each["path"])
        if each["kind"] not in ("parsers", "encoders", "vectors", "wordnet"):
            assert "source" in sae("inspect", each["path"], "--row", 0)


def test_a_row_is_shown_and_drawn_as_text(built, sae):
    run = built[1]["reviews"][0]
    (split,) = (
        name
        for name in ("train", "valid", "test")
        if "reviews.csv:2\n" in sae("inspect", run, "--split", name)
    )
    shown = sae("inspect", run, "--row", 0, "--split", split)
    assert r"\x1b[31m [bold]" in shown and "\x1b" not in shown and "0:self" in shown
    sae("inspect", run, "--row", 0, "--split", split, "--svg", "tree.svg")
    tree = ElementTree.parse("tree.svg").getroot()
    assert "<b>" in "".join(word.text for word in tree.iter() if word.get("class") == "displacy-word")
    sae("inspect", built[1]["sizes"][0], "--row", 1, "--svg", "molecule.svg")
    assert any("bond-0" in each.get("class", "") for each in ElementTree.parse("molecule.svg").iter())
    assert "there is no row 99" in sae("inspect", run, "--row", 99, fails=True)
