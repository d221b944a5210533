"""`effects.csv`: each comparison's difference in each metric, with its interval and verdict."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.controls import variant_name
from pipeline.errors import PipelineError
from pipeline.jobs.manifest import read_json, read_manifest, weakest
from pipeline.plan.comparisons import question
from pipeline.score.intervals import bootstrap_weights, discoveries, paired_effect
from pipeline.score.resampling import weighted_metrics
from pipeline.score.results import METRICS
from pipeline.tables.gather import Table, data_notes
from pipeline.tasks import Task, stored_task

COLUMNS = ["task", "metric", "a", "b", "delta", "low", "high", "verdict", "data"]
METHOD = (
    "delta is a minus b. low and high bound its 95% interval, from a paired bootstrap over the examples and "
    "the spread between seeds. The verdict is on a. It keeps the seeds' whole variance and is corrected for "
    "the number of comparisons in the task, so it can be unclear although the interval excludes 0."
)


def uncovered(seeds: int) -> str:
    """The variance that the intervals leave out."""
    note = "Pretraining ran once, so the intervals do not cover its variance."
    return note + (" Nor do they cover that between seeds, since there is only one." if seeds == 1 else "")


@dataclass
class _Row:
    """For each metric and seed: the score, and the score in each bootstrap sample."""

    scores: dict[str, dict[int, tuple[float, np.ndarray]]] = field(default_factory=lambda: defaultdict(dict))
    ids: list[str] = field(default_factory=list)
    data: str | None = None

    def add(self, task: Task, folder: Path, manifest: dict[str, Any]) -> None:
        settings, split = manifest["settings"], task.report_split
        saved = pd.read_parquet(folder / "predictions" / f"{split}.parquet")
        metrics = weighted_metrics(
            replace(task, labels=(settings["target"],)) if "target" in settings else task, saved
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            chunks = [
                [metric(weights) for metric in metrics.values()] for weights in bootstrap_weights(len(saved))
            ]
        observed = read_json(folder / METRICS)["metrics"][split]
        for name, resampled in zip(metrics, np.hstack(chunks), strict=True):
            self.scores[name][settings["seed"]] = (
                np.nan if observed[name] is None else observed[name],
                resampled,
            )
        self.ids, self.data = saved["id"].tolist(), weakest([self.data, manifest["data"]])


def _task_effects(
    task: Task, rows: dict[str, _Row], comparisons: Sequence[Sequence[str]]
) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for a, b in comparisons:
        if rows[a].ids != rows[b].ids:
            raise PipelineError(
                f"{a} and {b} were scored on different rows of {task.name}, so they cannot be paired. "
                "Add --forcerun finetune_cell to build them again."
            )
        for metric, seeds in rows[a].scores.items():
            pairs = [(scores, rows[b].scores[metric][seed]) for seed, scores in seeds.items()]
            differences, resampled = (
                np.array([one[at] - other[at] for one, other in pairs]) for at in (0, 1)
            )
            effect = paired_effect(differences, resampled, len(rows[a].ids))
            names = {"task": task.name, "metric": metric, "a": a, "b": b}
            found.append(names | effect._asdict() | {"data": weakest([rows[a].data, rows[b].data])})
    passed = discoveries([each["p"] for each in found], [question(each["a"], each["b"]) for each in found])
    for each, is_clear in zip(found, passed, strict=True):
        is_gain = (each["delta"] < 0) == task.is_error(each["metric"])
        each["verdict"] = "unclear" if not is_clear else "better" if is_gain else "worse"
    return found


def effects_table(runs: Sequence[str], comparisons: Mapping[str, Sequence[Sequence[str]]]) -> Table:
    manifests = {Path(folder): read_manifest(Path(folder)) for folder in runs}
    found = []
    for name, pairs in comparisons.items():
        rows: dict[str, _Row] = defaultdict(_Row)
        for folder, manifest in manifests.items():
            settings = manifest["settings"]
            if settings["task"] == name:
                task = stored_task(name, manifest)
                rows[variant_name(settings["cell"], settings.get("control"))].add(task, folder, manifest)
        found += _task_effects(task, rows, pairs) if pairs else []
    frame = pd.DataFrame(found, columns=COLUMNS)
    seeds = len({manifest["settings"]["seed"] for manifest in manifests.values()})
    notes = [METHOD, uncovered(seeds), *data_notes(frame)]
    if {"bf16", "fp32"} <= {each.get("precision") for each in manifests.values() if each["stage"] == "runs"}:
        notes.append("Some runs were trained in bf16 and some in fp32. The setting `precision` fixes one.")
    return Table(frame, notes=notes)
