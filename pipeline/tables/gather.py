"""Collect finished artifacts into the rows of each table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.cells import CELLS, Cell
from pipeline.jobs.manifest import read_json, read_manifest, weakest
from pipeline.score.results import METRICS
from pipeline.tasks import TASKS, Task, stored_task

_DATA_NOTES = {
    "sample": "Rows marked `sample` rest on synthetic sample data. They show that the workflow runs, and "
    "say nothing about the benchmarks.",
    "subset": "Rows marked `subset` rest on fewer rows than the whole task or corpus has.",
}


@dataclass
class Table:
    rows: pd.DataFrame
    # For the Markdown and LaTeX twins only: rows below the others, and sentences below the table.
    baselines: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: list[str] = field(default_factory=list)
    # Likewise: the standard deviation and number of seeds, by a row's first three values and the column.
    spreads: dict[Any, tuple[float, int]] = field(default_factory=dict)


def runs_table(runs: Sequence[str]) -> Table:
    rows = []
    for folder in runs:
        manifest = read_manifest(Path(folder))
        settings = manifest["settings"]
        for split, metrics in read_json(Path(folder) / METRICS)["metrics"].items():
            rows += [
                {
                    "task": settings["task"],
                    "cell": settings["cell"],
                    "control": settings.get("control"),
                    "seed": settings.get("seed"),
                    "split": split,
                    "metric": metric,
                    "value": value,
                    "n_train": manifest["n_train"],
                    "n_eval": manifest["n_eval"][split],
                    "seconds": manifest["seconds"],
                    "path": folder,
                    "data": manifest["data"],
                }
                for metric, value in metrics.items()
            ]
    frame = pd.DataFrame(rows).astype({"seed": "Int64", "value": float})
    return Table(frame, notes=data_notes(frame))


def data_table(pieces: dict[str, str]) -> Table:
    """`pieces` maps each task or corpus to its pieces artifact."""
    manifests = {name: read_manifest(Path(folder)) for name, folder in pieces.items()}
    rows = [
        {"task": name, "split": split, **counts}
        for name, manifest in manifests.items()
        for split, counts in manifest["counts"].items()
    ]
    synthetic = [name for name, manifest in manifests.items() if manifest["data"] == "sample"]
    return Table(
        pd.DataFrame(rows), notes=[f"Synthetic sample data: {', '.join(synthetic)}."] if synthetic else []
    )


def score_table(runs: Sequence[str], pieces: dict[str, str]) -> Table:
    """A row for each cell, in the order of `runs`: the reported split's scores, averaged over seeds."""
    scores = runs_table(runs).rows
    tasks = TASKS | _tasks(pieces)
    scores["column"] = [
        _column(tasks[task], *rest) for task, *rest in scores[["task", "split", "metric"]].values
    ]
    scores = scores.dropna(subset="column")
    rows, baselines, spreads = [], [], {}
    for cell, group in scores.groupby("cell", sort=False):
        # A seed with an undefined score makes the mean undefined, rather than leaving silently.
        means = group.groupby("column", sort=False)["value"].agg(lambda values: values.mean(skipna=False))
        values = {**means.to_dict(), "data": weakest(group["data"])}
        if cell in CELLS:
            rows.append(Cell.parse(str(cell))._asdict() | values)
            for column, seeds in group.groupby("column")["value"]:
                spreads[*Cell.parse(str(cell)), str(column)] = seeds.std(), len(seeds)
        else:
            baselines.append({"pretrain": "baseline", "embedding": cell, "finetune": ""} | values)
    frame = pd.DataFrame(rows)
    notes = [_method_note(scores, tasks), *data_notes(frame), *_loss_notes(pieces), *_constant_notes(runs)]
    return Table(frame, pd.DataFrame(baselines), notes, spreads)


def relation_table(runs: Sequence[str], pieces: dict[str, str]) -> Table:
    """A row for each of FCM's models, feature sets and sources of vectors."""
    scores = runs_table(runs).rows
    (task,) = _tasks(pieces).values()
    scores = scores[(scores["split"] == task.report_split) & (scores["metric"] == "macro_f1")]
    rows, spreads = [], {}
    for _, group in scores.groupby("cell", sort=False):
        settings = read_manifest(Path(group["path"].iloc[0]))["settings"]
        rows.append(
            {key: settings[key] for key in ("model", "features", "vectors")}
            | {"macro_f1": group["value"].mean(skipna=False), "data": weakest(group["data"])}
        )
        spreads[*list(rows[-1].values())[:3], "macro_f1"] = group["value"].std(), len(group)
    frame = pd.DataFrame(rows)
    method = (
        f"{_seed_note(scores)} {task.name}: macro-F1 on {task.report_split}, "
        "with direction counted and Other left out."
    )
    return Table(
        frame,
        notes=[method, *data_notes(frame), *_loss_notes(pieces), *_constant_notes(runs)],
        spreads=spreads,
    )


def _tasks(pieces: dict[str, str]) -> dict[str, Task]:
    return {name: stored_task(name, read_manifest(Path(folder))) for name, folder in pieces.items()}


def _column(task: Task, split: str, metric: str) -> str | None:
    """The column of the task's table that a score belongs in, if any."""
    if split != task.report_split:
        return None
    if task.table == task.name:
        return metric
    return task.name if metric == task.metrics[0] else None


def _method_note(scores: pd.DataFrame, tasks: dict[str, Task]) -> str:
    parts = []
    for task in (tasks[name] for name in scores["task"].unique()):
        metrics = task.metrics if task.table == task.name else task.metrics[:1]
        parts.append(f"{task.name}: {', '.join(metrics)} on {task.report_split}")
    return f"{_seed_note(scores)} {'; '.join(parts)}."


def _seed_note(scores: pd.DataFrame) -> str:
    return "One seed." if scores["seed"].nunique() == 1 else "Mean ± standard deviation (number of seeds)."


def data_notes(rows: pd.DataFrame) -> list[str]:
    return [note for grade, note in _DATA_NOTES.items() if (rows["data"] == grade).any()]


def _loss_notes(pieces: dict[str, str]) -> list[str]:
    """No evaluation row leaves a score, or loses words, silently."""
    notes = []
    for name, folder in pieces.items():
        manifest = read_manifest(Path(folder))
        split = stored_task(name, manifest).report_split
        counts = manifest["counts"][split]
        if manifest["note"]:
            notes.append(f"{name}: {manifest['note']}.")
        if shared := (manifest.get("shared") or {}).get(split):
            notes.append(f"{name}: {shared} row(s) of {split} also occur in train.")
        if counts["rejected"]:
            notes.append(f"{name}: {counts['rejected']} row(s) of {split} were rejected and are not scored.")
        if counts["truncated"]:
            notes.append(f"{name}: {counts['truncated']} row(s) of {split} were cut to the encoder's length.")
    return notes


def _constant_notes(runs: Sequence[str]) -> list[str]:
    flagged = []
    for folder in runs:
        manifest = read_manifest(Path(folder))
        settings = manifest["settings"]
        if (
            manifest["stage"] != "baselines"
            and stored_task(settings["task"], manifest).report_split in manifest["constant_on"]
        ):
            flagged.append(f"{settings['task']} {settings['cell']} (seed {settings['seed']})")
    return [f"The same prediction for every row: {', '.join(flagged)}."] if flagged else []
