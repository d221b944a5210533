"""A run's results: `metrics.json`, and `predictions/<split>.parquet` with a row for each example."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import PipelineError
from pipeline.jobs.job import Job
from pipeline.jobs.manifest import FORMAT_VERSION, write_json
from pipeline.jobs.process import log
from pipeline.score.metrics import score
from pipeline.tasks import TASKS, Task

METRICS = "metrics.json"


class Predictions(NamedTuple):
    ids: list[str]
    truth: list[np.ndarray]
    outputs: list[np.ndarray]


def task_of(job: Job) -> Task:
    return TASKS[job.settings["task"]]


def require_finite(outputs: Iterable[np.ndarray]) -> None:
    if not math.isfinite(sum(float(values.sum()) for values in outputs)):
        raise PipelineError(
            "the model's outputs are not finite. Nothing was saved. "
            "Lower this job's learning rates (the settings that end in _lr or rates)."
        )


def write_results(out: Path, task: Task, splits: dict[str, Predictions]) -> dict[str, Any]:
    """Returns the manifest's details. An undefined metric is stored as null."""
    (out / "predictions").mkdir()
    metrics, constant = {}, []
    for split, predictions in splits.items():
        table = pa.table(_columns(task, predictions), metadata={"format_version": str(FORMAT_VERSION)})
        pq.write_table(table, out / "predictions" / f"{split}.parquet")
        scores = score(task, predictions.truth, predictions.outputs)
        metrics[split] = {name: None if math.isnan(value) else value for name, value in scores.items()}
        log.info("%s: %s", split, scores)
        if _is_constant(task, predictions):
            constant.append(split)
    write_json(out / METRICS, {"metrics": metrics})
    return {"n_eval": {split: len(each.ids) for split, each in splits.items()}, "constant_on": constant}


def _is_constant(task: Task, predictions: Predictions) -> bool:
    outputs = np.concatenate(predictions.outputs)
    answers = outputs if task.kind == "regression" else outputs.argmax(1)
    return len(answers) > 1 and bool((answers == answers[0]).all())


def _columns(task: Task, predictions: Predictions) -> dict[str, Any]:
    ids, truth, outputs = predictions
    names = np.array(task.labels)
    if task.kind == "tagging":
        tags = [names[row.argmax(1)].tolist() for row in outputs]
        return {"id": ids, "label": [names[row].tolist() for row in truth], "prediction": tags}
    values = np.concatenate(outputs).astype(np.float64)
    if task.kind != "regression":
        odds = np.exp(values - values.max(1, keepdims=True))
        probabilities = odds / odds.sum(1, keepdims=True)
        return {
            "id": ids,
            "label": names[np.concatenate(truth)].tolist(),
            "prediction": names[values.argmax(1)].tolist(),
            **{
                f"probability_{name}": column
                for name, column in zip(task.labels, probabilities.T, strict=True)
            },
        }
    suffixes = [""] if len(task.labels) == 1 else [f"_{target}" for target in task.labels]
    return {
        "id": ids,
        **{f"label{suffix}": column for suffix, column in zip(suffixes, np.stack(truth).T, strict=True)},
        **{f"prediction{suffix}": column for suffix, column in zip(suffixes, values.T, strict=True)},
    }
