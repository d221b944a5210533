"""Custom tasks: their settings, labels and splits."""

import csv

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from sklearn import metrics

from pipeline.errors import PipelineError
from pipeline.jobs.manifest import read_manifest
from pipeline.parse.given import GivenTrees
from pipeline.read.records import Layout, read_records
from pipeline.read.rejections import recorded
from pipeline.score.metrics import score
from pipeline.settings.load import load_settings
from pipeline.shard.store import stream_rows
from pipeline.tasks import Task, stored_task
from tests.support import build_all, plan_for

TEXT = {"domain": "text", "kind": "classification", "train": "a.csv", "input": "text", "label": "y"}
MOLECULE = TEXT | {"domain": "molecule", "input": "smiles"}


@pytest.mark.parametrize(
    ("custom", "message"),
    [
        ({"glue": TEXT}, "belongs to a built-in"),
        ({"a/b": TEXT}, "a letter and then"),
        ({"own": TEXT | {"lable": "y"}}, "custom.own.lable.*Did you mean 'label'"),
        ({"own": TEXT | {"kind": "classify"}}, "Did you mean 'classification'"),
        ({"own": {"domain": "text", "kind": "tagging"}}, "custom.own.train is missing"),
        ({"own": TEXT | {"label": []}}, "needs label"),
        ({"own": TEXT | {"input": []}}, "needs input"),
        ({"own": TEXT | {"label": "Text"}}, "both input and label"),
        ({"own": TEXT | {"split": "scaffold"}}, "for molecules"),
        ({"own": MOLECULE | {"kind": "tagging"}}, "cannot be tagging"),
    ],
)
def test_a_faulty_task_is_refused_in_one_line(custom, message):
    with pytest.raises(PipelineError, match=message) as error:
        load_settings({"custom": custom})
    assert "\n" not in str(error.value)


def test_a_custom_name_stands_wherever_a_task_does():
    settings = load_settings({"custom": {"own": TEXT}, "overrides": {"own": {"epochs": 9}}})
    assert settings.tasks[-1] == "own" and settings.finetune("own").epochs == 9
    with pytest.raises(PipelineError, match="Did you mean 'own'"):
        load_settings({"custom": {"own": TEXT}, "tasks": ["onw"]})


def table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def read(task):
    plan = plan_for({"custom": {"own": task}, "tasks": ["own"]})
    (folder,) = build_all([plan.domain_of("own").rows("own")])
    rows = {split: list(stream_rows([folder / f"{split}.arrow"])) for split in ("train", "valid", "test")}
    return folder, stored_task("own", read_manifest(folder)), rows


def test_no_preset_caps_the_rows_and_classes_are_in_order(workdir):
    table(
        workdir / "a.csv",
        ["text", "y"],
        [[f"row {at}", ["10", "2.0", "2", " 1"][at % 4]] for at in range(1000)],
    )
    _, task, rows = read(TEXT)
    assert task.labels == ("1", "2", "10") and [len(each) for each in rows.values()] == [800, 100, 100]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["Good", "good", "bad"], r"a\.csv:3: the label 'good' differs only in case from 'Good' at a\.csv:2"),
        (["x"], "has one class"),
        ([0, 1, "?"], r"a\.csv:4: the label '\?' stands among numbers"),
        ([at / 7 for at in range(30)], "set kind: regression"),
        (["pos", "neg"], r"b\.csv has the labels \['0', '1'\], and a\.csv has \['neg', 'pos'\]"),
    ],
)
def test_doubtful_classes_stop_the_run(labels, message, workdir):
    table(workdir / "a.csv", ["text", "y"], [[f"row {at}", labels[at % len(labels)]] for at in range(30)])
    table(workdir / "b.csv", ["text", "y"], [["a", 0], ["b", 1]])
    with pytest.raises(PipelineError, match=message):
        read(TEXT | ({"test": "b.csv"} if "pos" in labels else {}))


def test_stray_classes_are_pointed_out(workdir, caplog):
    labels = [*["pos", "neg"] * 100, "pos.", "#VALUE!"]
    table(workdir / "a.csv", ["text", "y"], [[f"row {at}", label] for at, label in enumerate(labels)])
    assert read(TEXT)[1].labels == ("neg", "pos", "pos.")
    assert "check their spelling: 'pos.' at a.csv:202" in caplog.text and "spreadsheet's error" in caplog.text


def test_copies_stay_in_one_split_and_shared_rows_are_reported(workdir, caplog):
    chains = [["C" * size + "O", "O" + "C" * size, "[Na+]." + "C" * size + "O"] for size in range(1, 21)]
    table(
        workdir / "a.csv",
        ["smiles", "y"],
        [[each, at % 2] for at, group in enumerate(chains) for each in group] + [["C1C", 0]],
    )
    table(workdir / "b.csv", ["smiles", "y"], [["N", 1], *([group[1], 0] for group in chains)])
    folder, _, rows = read(MOLECULE | {"test": "b.csv"})
    sizes = {split: {row["smiles"].count("C") for row in each} for split, each in rows.items()}
    assert sizes["train"].isdisjoint(sizes["valid"]) and len(rows["valid"]) == 6
    assert read_manifest(folder)["shared"] == {"valid": 0, "test": 18}
    assert (folder / "shared.csv").read_text().count("test,b.csv:") == 18
    assert [row.source for row in recorded(folder)] == ["a.csv:62"]


def test_a_scaffold_split_shares_no_scaffold(real_data, workdir):
    task = MOLECULE | {"train": str(real_data / "moleculenet/BBBP.csv"), "label": "p_np", "split": "scaffold"}
    folder, _, rows = read(task)
    assert len(recorded(folder)) == 11 and [len(each) for each in rows.values()] == [1631, 204, 204]
    train, valid, test = (
        {MurckoScaffoldSmiles(row["smiles"]) for row in each if "." not in row["smiles"]}
        for each in rows.values()
    )
    assert not train & valid and not train & test and not valid & test


def test_sdf_and_xyz_name_their_labels_and_may_lack_some(workdir):
    blocks = [Chem.MolToMolBlock(Chem.MolFromSmiles("C" * size)) for size in range(1, 11)]
    records = [
        f"{block}> <A>\n{at}\n\n" + (f"> <b>\n{-at}\n\n" if at % 2 else "") + "$$$$\n"
        for at, block in enumerate(blocks)
    ]
    (workdir / "a.sdf").write_text("".join(records))
    (workdir / "b.xyz").write_text('2\nname="a b" a=1.5 b = 2\nH 0 0 0\nH 0 0 0.74\n')
    task = {
        "domain": "molecule",
        "kind": "regression",
        "train": "a.sdf",
        "test": "b.xyz",
        "label": ["a", "b"],
    }
    _, _, rows = read(task)
    found = sorted(row["label"] for row in rows["train"] + rows["valid"])
    np.testing.assert_array_equal(found, [[at, -at if at % 2 else np.nan] for at in range(10)])
    assert rows["test"][0]["label"] == [1.5, 2]
    with pytest.raises(PipelineError, match=r"a\.sdf has no property 'c'\. Its properties are 'A', 'b'"):
        read(task | {"label": "c"})


@pytest.mark.parametrize(
    "tags", ["I-A I-A B-A O I-B", "B-A I-A B-A O B-B", "B-A E-A S-A O S-B", "B-A L-A U-A O U-B"]
)
def test_every_tag_scheme_gives_the_same_entities(tags, workdir):
    sentences = [[f"w{at}{word}" for word in "abcde"] for at in range(10)]
    columns = (
        "".join(f"{word}\tX\t{tag}\n" for word, tag in zip(words, tags.split(), strict=True))
        for words in sentences
    )
    (workdir / "a.txt").write_text("\n".join(columns))
    table(workdir / "a.csv", ["text", "y"], [[words, tags] for words in sentences])
    for task in ({"domain": "text", "kind": "tagging", "train": "a.txt"}, TEXT | {"kind": "tagging"}):
        _, defined, rows = read(task)
        assert [defined.labels[int(tag)] for tag in rows["test"][0]["label"]] == [
            "B-A",
            "I-A",
            "B-A",
            "O",
            "B-B",
        ]
        assert len(rows["test"][0]["tokens"]) == 5 and defined.metrics == ("entity_f1", "token_f1")


def test_conllu_gives_its_own_trees(tmp_path):
    def line(key, form, head, relation, misc="_"):
        return f"{key}\t{form}\t_\tVERB\t_\t_\t{head}\t{relation}\t_\t{misc}\n"

    good = (
        line("1-2", "can't", "_", "_") + line(1, "ca", 3, "aux:x", "SpaceAfter=No") + line(2, "n't", 3, "odd")
    )
    good += line(3, "go", 0, "root") + line("3.1", "x", "_", "_")
    (tmp_path / "a.conllu").write_text(
        f"# text = x\n{good}\n{line(1, 'a', 2, 'dep')}{line(2, 'b', 1, 'dep')}"
    )
    row, cycle = read_records(tmp_path / "a.conllu", Layout("text", None))
    (graph,) = GivenTrees().parse([row])
    assert (graph["text"], graph["char_start"], graph["arc_head"]) == (["can't go"], [0, 2, 6], [2, 2, 2])
    assert [GivenTrees.metadata["arc_labels"][label] for label in graph["arc_label"]] == [
        "aux",
        "dep",
        "root",
    ]
    assert "cycle" in cycle["error"] and cycle["id"] == "8"


def test_a_real_treebank_has_its_published_counts(real_data):
    (file,) = (real_data / "ud").glob("*.conllu*")
    graphs = list(GivenTrees().parse(read_records(file, Layout("text", None))))
    assert (len(graphs), sum(len(graph["nodes"]) for graph in graphs)) == (2077, 25094)


def scored(kind, names, labels, truth, outputs):
    task = Task("own", "text", kind, "own", names, {}, "test", labels=labels)
    return score(task, list(truth), list(outputs[:, None]))


@pytest.mark.parametrize("classes", [2, 4])
def test_class_metrics_are_scikit_learns(classes):
    random = np.random.default_rng(0)
    truth, logits = random.integers(classes, size=200), random.normal(size=(200, classes)).round(1)
    odds = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    found = scored("classification", ("roc_auc", "macro_f1"), tuple("abcd"[:classes]), truth[:, None], logits)
    auc = metrics.roc_auc_score(
        truth, logits[:, 1] - logits[:, 0] if classes == 2 else odds, multi_class="ovr"
    )
    assert found == pytest.approx(
        {"roc_auc": auc, "macro_f1": metrics.f1_score(truth, logits.argmax(1), average="macro")}, abs=1e-4
    )


def test_each_target_is_scored_on_the_rows_that_have_it():
    random = np.random.default_rng(0)
    truth, outputs = random.integers(2, size=(50, 3)).astype(float), random.normal(size=(50, 3))
    truth[:20, 0], truth[:, 2] = np.nan, 1
    a, b = (
        metrics.roc_auc_score(truth[20:, 0], outputs[20:, 0]),
        metrics.roc_auc_score(truth[:, 1], outputs[:, 1]),
    )
    expected = {"roc_auc": (a + b) / 2, "roc_auc_a": a, "roc_auc_b": b, "roc_auc_c": np.nan}
    assert scored("multilabel", ("roc_auc",), ("a", "b", "c"), truth, outputs) == pytest.approx(
        expected, nan_ok=True
    )
    errors = scored("regression", ("rmse", "mae"), ("a", "b", "c"), truth, outputs)
    assert errors["rmse_a"] == pytest.approx(metrics.root_mean_squared_error(truth[20:, 0], outputs[20:, 0]))
