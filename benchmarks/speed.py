"""Times each tuned path beside its baseline, in one process and so with equal threads."""

import csv
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks.finetuning import time_finetune, time_grid
from benchmarks.layers import molecules, sentences, time_layers
from benchmarks.timing import processor
from pipeline.jobs.atomic import atomic_file
from pipeline.jobs.manifest import read_manifest, write_json
from pipeline.jobs.process import PROGRESS, log
from pipeline.model.device import choose_device
from pipeline.plan.plan import with_upstream
from tests.support import build_all, plan_for

TASK = "qnli"
# Head-only cells get the same epochs as the others: more would flatter the cache.
SIZES: dict[str, Any] = {
    "train_rows": 640,
    "eval_rows": 128,
    "held_out_rows": 64,
    "pretrain": {"train_rows": 128, "valid_rows": 32, "epochs": 1},
    "finetune": {"epochs": 3, "head_only_epochs": 3, "batch_size": 32},
}


def measure(csv_file: str, details_file: str, data_dir: str, encoder: str, parser: str, device: str) -> None:
    """`encoder` and `parser` are the manifests of their artifacts."""
    chosen, output = choose_device(device), Path(csv_file).absolute()
    config = {
        "preset": "cpu",
        "tasks": [TASK],
        "device": chosen.type,
        "data_dir": str(Path(data_dir).absolute()),
        "encoder": str(Path(encoder).absolute().with_name("encoder")),
        "text": {"parser": str(Path(parser).absolute().with_name("pipeline")), **SIZES},
    }
    cases: dict[str, list[float]] = {}
    log.log(PROGRESS, "timing the layers")
    cases["gvp_text_768"] = time_layers(sentences(), 768, chosen, repeats=7)
    cases["gvp_text_128"] = time_layers(sentences(), 128, chosen, repeats=21)
    cases["gvp_molecule_300"] = time_layers(molecules(), 300, chosen, repeats=15)
    cases["gvp_molecule_300_compiled"] = time_layers(molecules(), 300, chosen, repeats=15, compiled=True)

    with TemporaryDirectory(dir=output.parent) as scratch, chdir(scratch):
        plan = plan_for(config)
        runs = plan.runs[TASK]
        build_all(each for each in with_upstream(runs) if each.stage not in ("runs", "encoded"))
        (plain,) = (run.job() for run in runs if run.settings["cell"] == "none-fm-fm")
        log.log(PROGRESS, "timing one fine-tune")
        padded, grouped, tuned = time_finetune(plain, plan.settings.text.max_pieces, repeats=3)
        cases["finetune"], cases["finetune_length_grouped"] = [padded, tuned], [grouped, tuned]
        log.log(PROGRESS, "timing the grid")
        cells = time_grid(runs)
        cases["grid"] = np.sum(list(cells.values()), axis=0).tolist()
        pieces = read_manifest(plain.input("pieces"))

    if pieces["data"] == "sample":
        log.warning(
            "the sample's rows are short and alike, unlike real ones. Set data_dir for telling figures."
        )
    hardware = torch.cuda.get_device_name() if chosen.type == "cuda" else processor()
    details = {
        "hardware": hardware,
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "task": TASK,
    }
    write_json(
        Path(details_file),
        {**details, "data": pieces["data"], "rows": pieces["counts"], "grid_seconds": cells},
    )
    with atomic_file(output) as partial, partial.open("w", newline="") as file:
        rows = [
            [case, f"{slow:.4f}", f"{fast:.4f}", f"{slow / fast:.2f}"] for case, (slow, fast) in cases.items()
        ]
        csv.writer(file).writerows([["case", "baseline_s", "tuned_s", "ratio"], *rows])
