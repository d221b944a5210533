"""Writes the JSON files and `project/` beside it. Run it only with the code of the release:

    git clone . ../release && git -C ../release checkout 020dfdc
    PYTHONPATH=../release python tests/released/record.py

`project/` is a working directory with its inputs and results. The models are random and tiny, the texts are
the synthetic sample's, and the molecules' labels are made up. The spaCy pipeline is left out of its artifact.
"""

import ast
import importlib
import inspect
import json
import os
import re
import shutil
import signal
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import yaml
from pins import CASES, HERE, answers_of, keys_of, make_named_files
from transformers import BertConfig, BertModel, BertTokenizer

from pipeline.errors import PipelineError
from pipeline.fetch.parser import find_pipeline
from pipeline.jobs.build import build
from pipeline.locations import PROJECT, SAMPLE_DATA
from pipeline.train.loop import Trainer
from pipeline.use.export import export
from tests.support import build_all, make_wordnet, plan_for

_SHORT = {"epochs": 2, "batch_size": 8}
_PRETRAIN = {**_SHORT, "train_rows": 12, "valid_rows": 4, "node_width": 4, "arc_width": 4}
SETTINGS = {
    "device": "cpu",
    "data_dir": "data",
    "encoder": "encoder",
    "custom": {
        "assay": {
            "domain": "molecule",
            "kind": "regression",
            "train": "assay.csv",
            "input": "smiles",
            "label": ["y", "z"],
            "extensive": "z",
            "held_out": 0.2,
            "shards": 1,
        }
    },
    "tasks": ["cola", "semeval", "assay"],
    "cells": ["sae-sae-all"],
    "controls": ["shuffled"],
    "text": {"network": {"layers": 1}, "pretrain": _PRETRAIN, "finetune": _SHORT},
    "molecules": {
        "corpus": "assay.csv",
        "molbert": {**_SHORT, "train_rows": 12, "valid_rows": 4, "layers": 1, "width": 8, "min_count": 1},
        "pretrain": _PRETRAIN,
        "finetune": _SHORT,
    },
    "relations": {
        "vectors": "vectors.txt",
        "wordnet": "wordnet",
        "variants": ["log-quadratic/dep+wordnet"],
        "cells": ["none-fm-fm"],
        "static": {"folds": 2, "epochs": 2},
        "finetune": _SHORT,
    },
}
SMILES = """C CC CCC CCO CCN CC=O CC#N COC CC(C)O CC(N)=O NCCO OCCO FCCF C1CC1 C1CCOC1 c1ccccc1 c1ccncc1
Oc1ccccc1 CC(=O)OC C=CC=C""".split()  # noqa: SIM905
SAMPLE_LINES = {
    "glue/CoLA/train.tsv": 30,
    "glue/CoLA/dev.tsv": 8,
    "lm1b/sentences.txt": 20,
    "semeval2010/TRAIN_FILE.TXT": 4 * 20,
    "semeval2010/TEST_FILE_FULL.TXT": 4 * 4,
    "SYNTHETIC": 3,
}


def write_inputs():
    text = ""
    for name, count in SAMPLE_LINES.items():
        lines = "".join((SAMPLE_DATA / name).read_text().splitlines(keepends=True)[:count])
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(lines)
        text += lines.lower()
    words, letters = sorted(set(re.findall(r"[a-z]{2,}", text))), "abcdefghijklmnopqrstuvwxyz"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words[::2], *letters, *".,$#"]
    tokens += [f"##{letter}" for letter in letters]
    BertTokenizer(vocab={token: at for at, token in enumerate(tokens)}).save_pretrained("encoder")
    torch.manual_seed(0)
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=len(tokens), max_position_embeddings=64, **shape)).save_pretrained(
        "encoder"
    )
    random = np.random.default_rng(0)
    vectors = (f"{word} {' '.join(map(str, random.normal(size=4).round(2)))}\n" for word in words)
    Path("vectors.txt").write_text("".join(vectors))
    make_wordnet(Path("wordnet"))
    rows = (f"{smiles},{random.normal():.2f},{len(smiles) + random.normal():.2f}\n" for smiles in SMILES)
    Path("assay.csv").write_text("smiles,y,z\n" + "".join(rows))
    Path("settings.yaml").write_text(yaml.safe_dump(SETTINGS, sort_keys=False))


def write_checkpoint(run):
    """Stops the run inside its second epoch, and keeps the checkpoint that it would resume from."""
    steps, original = [], Trainer.step

    def step(*arguments):
        steps.append(1)
        if len(steps) == 5:
            os.kill(os.getpid(), signal.SIGTERM)
        return original(*arguments)

    with patch.object(Trainer, "step", step), suppress(PipelineError):
        build(run.job())
    (file,) = Path("results/checkpoints").glob("*/*")
    file.rename("checkpoint.safetensors")


def write_project():
    write_inputs()
    plan = plan_for(SETTINGS)
    text, molecule = plan.runs["cola"][0], plan.runs["assay"][0]
    build_all(text.needs())
    write_checkpoint(text)
    twins = [run for runs in plan.references.values() for run in runs if "control" in run.settings]
    build_all([*(run for runs in plan.runs.values() for run in runs), *twins])
    export(Path(molecule.folder), Path("exports/assay"))
    models = [
        folder for stage in ("runs", "fcm", "pretrained") for folder in Path("results", stage).iterdir()
    ]
    parser = find_pipeline("en_core_web_sm")
    answers = {str(folder): answers_of(folder, parser) for folder in sorted([*models, Path("exports/assay")])}
    for folder in [*Path("results/parsers").glob("*/pipeline"), Path("results/.locks")]:
        shutil.rmtree(folder)
    return answers


def parameters(value):
    """The names in order. Those after `*` are given by keyword."""
    names = []
    with suppress(ValueError):  # Exceptions have no signature.
        for each in inspect.signature(value).parameters.values():
            if each.kind == each.KEYWORD_ONLY and "*" not in names:
                names.append("*")
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                names.append(each.name)
    return f"({','.join(names)})"


def defined(body, with_constants):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign) and with_constants:
            for target in getattr(node, "targets", None) or [node.target]:
                yield from ((each.id, node) for each in ast.walk(target) if isinstance(each, ast.Name))


def public_names(module):
    nodes = dict.fromkeys(getattr(module, "__all__", ()))
    nodes |= dict(defined(ast.parse(inspect.getsource(module)).body, with_constants=True))
    for name, node in nodes.items():
        if name.startswith("_"):
            continue
        value = getattr(module, name)
        yield name + (parameters(value) if isinstance(node, ast.FunctionDef | ast.ClassDef) else "")
        if isinstance(node, ast.ClassDef):
            for method in dict(defined(node.body, with_constants=False)):
                if not method.startswith("_"):
                    found = getattr(value, method)
                    yield f"{name}.{method}{parameters(found) if callable(found) else ''}"


def interface():
    files = sorted(file.relative_to(PROJECT) for file in PROJECT.glob("pipeline/**/*.py"))
    names = (".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files)
    return {name: " ".join(public_names(importlib.import_module(name))) for name in names}


def write_json(name, content):
    """One line for each entry."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    (HERE / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make_named_files()
        write_json("keys.json", {case: keys_of(case) for case in CASES})
    write_json("names.json", interface())
    shutil.rmtree(HERE / "project", ignore_errors=True)
    (HERE / "project").mkdir()
    with chdir(HERE / "project"):
        write_json("answers.json", write_project())


if __name__ == "__main__":
    main()
